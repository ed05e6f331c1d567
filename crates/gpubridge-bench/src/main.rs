//! The benchmarks, which `cargo xtask bench` runs.
//!
//! Each workload runs three ways: through gpubridge's public API with default options, as plain
//! Rust with rayon, and as hand-written intrinsics, which show what the processor can do.

mod data;
mod measure;
mod opencl;
mod simd;
mod transfers;
mod workloads;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::measure::Bench;
use crate::workloads::WORKLOADS;

/// Times gpubridge beside plain Rust and hand-written intrinsics.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Prints one JSON object a line
    #[arg(long)]
    json: bool,
    /// The device for gpubridge's side [default: the default device]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Times copies from one device to another, by each method, instead of the workloads
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], conflicts_with_all = ["device", "workloads"])]
    transfers: Vec<String>,
    /// What to time [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|w| w.0)))]
    workloads: Vec<String>,
}

fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    let args = Args::parse();
    if let [from, to, ..] = &args.transfers[..] {
        return transfers::run(&gpubridge::device(from)?, &gpubridge::device(to)?, args.json);
    }
    // `compile` times the compiler, not the disk.
    let runtime = gpubridge::new_runtime(gpubridge::Config::default().disk_cache_limit(0));
    let device = match &args.device {
        Some(name) => runtime.device(name)?,
        None => runtime.default_device()?,
    };
    let info = device.info();
    let code = info.architecture.as_deref().unwrap_or("unknown");
    let bits = simd::Isa::best().map_or(0, simd::Isa::vector_bits);
    tracing::info!("{} ({}), {code} code; intrinsics of {bits} bits", info.id, info.name);
    for &(workload, run) in WORKLOADS {
        if args.workloads.is_empty() || args.workloads.iter().any(|name| name == workload) {
            run(&Bench { workload, json: args.json, device: device.clone() })?;
        }
    }
    Ok(())
}
