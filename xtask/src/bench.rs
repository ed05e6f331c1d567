//! `cargo xtask bench`: builds the benchmarks with optimisation, and runs them.

use anyhow::Result;
use xshell::{Shell, cmd};

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let cargo = cmd!(sh, "cargo run --release --package gpubridge-bench");
    let cargo = if args.iter().any(|arg| arg == "--gpu") {
        let ptx = crate::cuda::reference_ptx(sh, &sh.create_dir("target/ptx")?)?;
        cargo.args(["--features", "cuda", "--", "--cuda-c"]).arg(ptx)
    } else {
        cargo.arg("--")
    };
    Ok(cargo.args(args.iter().filter(|&arg| arg != "--gpu")).run()?)
}
