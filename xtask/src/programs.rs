//! `cargo xtask programs`: builds `gpubridge-programs` and its peers with optimisation, and runs it.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;
use crate::peers;

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    peers::build(sh)?;
    Ok(cmd!(sh, "cargo run --release --package gpubridge-programs -- {args...}").run()?)
}

/// The step of `ci`: each program must agree with its plain Rust, and reproducible sums with themselves.
pub(crate) fn check(sh: &Shell) -> Result<()> {
    let built = Artifacts::beside_tests(sh, "--bin gpubridge-programs --bin gpubridge-peers")?;
    let scratch = sh.create_temp_dir()?;
    let folder = scratch.path();
    peers::copy_binary(sh, &built, folder)?;
    let program = built.find("gpubridge-programs", "gpubridge-programs")?;
    let check = cmd!(sh, "{program} --peers {folder} --size small --threads all --seconds 0");
    check.env("GPUBRIDGE_DEVICE", "cpu").run()?;
    check_hashes(sh, &program, &[("cpu", 2), ("cpu", 3), ("opencl:0", 1)])
}

/// Checks that the programs with accumulators give the bits of one thread of `cpu` on each of these
/// `devices`. Each comes with the number of threads that `cpu` is to have.
pub(crate) fn check_hashes(sh: &Shell, program: &Path, devices: &[(&str, u32)]) -> Result<()> {
    let hashes = |(device, threads): (&str, u32)| {
        let options = "--hash --alone --size small --threads all --seconds 0".split(' ');
        let run = cmd!(sh, "{program} mpm-exact mpm-bounded {options...}");
        let run = run.env("GPUBRIDGE_DEVICE", device).env("GPUBRIDGE_THREADS", threads.to_string());
        let printed = run.read()?;
        let lines = printed.lines().filter(|line| line.contains(" hash "));
        anyhow::Ok(Vec::from_iter(lines.map(str::to_owned)))
    };
    let expected = hashes(("cpu", 1))?;
    ensure!(expected.len() == 2, "two programs printed these hashes: {expected:?}");
    for &(device, threads) in devices {
        let found = hashes((device, threads))?;
        ensure!(
            found == expected,
            "`{device}` with GPUBRIDGE_THREADS={threads} gives {found:?}, not {expected:?}"
        );
    }
    Ok(())
}
