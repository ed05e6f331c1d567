//! `cargo xtask soak`: builds `gpubridge-soak` and runs it. The build is the tests' own, which has
//! every assertion and overflow check.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    build_and_run(sh, "--package gpubridge-soak", args)
}

/// The step of `ci`. With the tests' choice of packages, it reuses all that they have built.
pub(crate) fn short(sh: &Shell) -> Result<()> {
    let _required = sh.push_env("GPUBRIDGE_REQUIRE", "opencl");
    let args = ["--short", "faults", "limits", "kernels", "mixed"].map(String::from);
    build_and_run(sh, "--workspace --test conformance --lib --bin gpubridge-soak", &args)
}

fn build_and_run(sh: &Shell, targets: &str, args: &[String]) -> Result<()> {
    let built = Artifacts::build(sh, &format!("--locked {targets}"))?;
    let program = built.find("gpubridge-soak", "gpubridge-soak")?;
    Ok(cmd!(sh, "{program} {args...}").run()?)
}
