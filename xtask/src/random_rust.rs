//! `cargo xtask random-rust`: builds and runs batch after batch of `gpubridge-random-rust`.

use std::ops::Range;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;

/// The modules of a whole run. Each has 25 helpers.
const SEEDS: Range<u64> = 0..800;

/// The modules in one build.
const BATCH: u64 = 20;

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let (seeds, devices) = match args {
        [flag, seeds, devices @ ..] if flag == "--seeds" => {
            let parse = |(first, end): (&str, &str)| Some(first.parse().ok()?..end.parse().ok()?);
            (seeds.split_once("..").and_then(parse).context("--seeds takes FIRST..END")?, devices)
        }
        devices => (SEEDS, devices),
    };
    let cpu = ["cpu".to_owned()];
    batches(sh, seeds, if devices.is_empty() { &cpu } else { devices })
}

fn batches(sh: &Shell, seeds: Range<u64>, devices: &[String]) -> Result<()> {
    // No two batches share any code.
    let _incremental = sh.push_env("CARGO_INCREMENTAL", "0");
    for first in seeds.clone().step_by(BATCH as usize) {
        let batch = format!("{first}..{}", seeds.end.min(first + BATCH));
        tracing::info!("seeds {batch}");
        let _seeds = sh.push_env("RANDOM_RUST_SEEDS", batch);
        let packages = "--package gpubridge-random-rust --package gpubridge-cuda-sim";
        let built = Artifacts::build(sh, &format!("--locked {packages} --features cuda"))?;
        let program = built.find("gpubridge-random-rust", "gpubridge-random-rust")?;
        let simulator = built.find("gpubridge-cuda-sim", "gpubridge_cuda_sim")?;
        // The simulator is the CUDA driver, unless the caller has named another.
        let driver = sh.var_os("GPUBRIDGE_CUDA_DRIVER").unwrap_or(simulator.into());
        cmd!(sh, "{program} {devices...}").env("GPUBRIDGE_CUDA_DRIVER", driver).quiet().run()?;
    }
    Ok(())
}
