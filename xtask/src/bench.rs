//! `cargo xtask bench`: builds the benchmarks with optimisation, and runs them.

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    Ok(cmd!(sh, "cargo run --release --package gpubridge-bench -- {args...}").run()?)
}
