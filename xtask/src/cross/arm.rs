//! `cargo xtask test-arm`: the CPU back end's NEON tests, cross-compiled and run under `qemu-user`.

use anyhow::Result;
use xshell::Shell;

use super::Cross;
use crate::tools;

/// Under qemu the tests mostly wait for the JIT, so optimising it saves more time than it takes. Its
/// assertions and overflow checks stay on.
const OPTIMISED: &str = "--config=profile.dev.package.gpubridge-cpu.opt-level=1";

/// `args` choose the tests of the conformance suite; by default those of `neon`, less the named
/// operations, which would double the time.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    tools::find("qemu-aarch64", "qemu-user")?;
    tools::find("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross")?;
    let arm = Cross::new(sh, "aarch64-unknown-linux-gnu")?;
    arm.set("LINKER", "aarch64-linux-gnu-gcc");
    arm.set("RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu");
    let default = ["neon::", "--skip", "named::"].map(String::from);
    let args = if args.is_empty() { &default } else { args };
    let suite = [OPTIMISED, "--package=gpubridge-cpu", "--test=conformance", "--"];
    Ok(arm.cargo("test").args(suite).args(args).env("GPUBRIDGE_REQUIRE", "neon").run()?)
}
