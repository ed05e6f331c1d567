//! The benchmarks, which `cargo xtask bench` runs.
//!
//! Each workload runs three ways: through gpubridge's public API with default options, as plain
//! Rust with rayon, and as hand-written intrinsics, which show what the processor can do. The
//! programs on arrays with shapes run beside Python's libraries instead.

mod baseline;
mod data;
mod gpu;
mod measure;
mod opencl;
mod simd;
mod sweep;
mod transfers;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use tracing::Level;

use crate::baseline::Baseline;
use crate::measure::Bench;
use crate::workloads::shaped::PROGRAMS;
use crate::workloads::sorts::{self, SORTS};
use crate::workloads::{WORKLOADS, gpt2, products, transforms};

/// Times gpubridge beside plain Rust and hand-written intrinsics.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Prints one JSON object a line
    #[arg(long)]
    json: bool,
    /// Compares with a run that was saved from `--json`
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    baseline: Option<PathBuf>,
    /// The device for gpubridge's side [default: the default device]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Times copies from one device to another, by each method, instead of the workloads
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"], conflicts_with_all = ["device", "workloads"])]
    transfers: Vec<String>,
    /// Times these operations, or all, on extreme shapes and skewed data, instead of the workloads
    #[arg(long, num_args = 0.., value_name = "OPERATION", conflicts_with = "workloads")]
    sweep: Option<Vec<String>>,
    /// Times a CUDA device beside this PTX of `cuda/reference.cu`, as `--gpu` has it do
    #[arg(long, value_name = "FILE")]
    cuda_c: Option<PathBuf>,
    /// With that, uses tiny sizes, which only show that everything runs
    #[arg(long, requires = "cuda_c")]
    quick: bool,
    /// For `build-ptx`: writes the PTX of the shipped kernels there, and times nothing
    #[arg(long, hide = true, requires = "architecture")]
    write_ptx: Option<PathBuf>,
    #[arg(long, hide = true)]
    architecture: Option<String>,
    /// For `build-opencl`: the same for their OpenCL C, as a GPU gets it that lacks some capabilities
    #[arg(long, hide = true)]
    write_opencl: Option<PathBuf>,
    #[arg(long, hide = true, requires = "write_opencl")]
    lacks: Vec<String>,
    /// For `figures`: makes this process gpubridge's side of a contest
    #[arg(long, hide = true)]
    serve: bool,
    /// Where `cargo xtask figures` has installed Python, for the programs on arrays with shapes
    #[arg(long, value_name = "FOLDER", default_value = "target/peers")]
    peers: PathBuf,
    /// Times those programs without Python
    #[arg(long)]
    alone: bool,
    /// A folder with GPT-2's published files, for `prefill-1`, `prefill-8`, `decode-1` and `decode-8`
    #[arg(long, value_name = "FOLDER")]
    gpt2: Option<PathBuf>,
    /// What to time; `shaped` stands for those programs, `products` for each `matmul`, `ffts` for each `fft`, and `gpt2` for those four [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = PossibleValuesParser::new(names()))]
    workloads: Vec<String>,
}

fn names() -> impl Iterator<Item = &'static str> {
    let programs = PROGRAMS.iter().map(|program| program.name);
    let programs = programs.chain(products::CASES.iter().map(|case| case.0)).chain(["products"]);
    let programs = programs.chain(transforms::CASES.iter().map(|case| case.0)).chain(["ffts"]);
    let programs = programs.chain(gpt2::CASES.iter().map(|case| case.0)).chain(["gpt2"]);
    let programs = programs.chain(SORTS.map(|sort| sort.0)).chain(["sorts"]);
    WORKLOADS.iter().map(|w| w.0).chain(programs).chain(["shaped", "operations"])
}

fn main() -> Result<()> {
    let level = std::env::var("RUST_LOG").map_or(Ok(Level::INFO), |level| level.parse())?;
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level);
    log.without_time().with_target(false).init();
    let args = Args::parse();
    if let [from, to, ..] = &args.transfers[..] {
        return transfers::run(&gpubridge::device(from)?, &gpubridge::device(to)?, args.json);
    }
    if let Some((folder, architecture)) = args.write_ptx.zip(args.architecture) {
        return gpu::shipped::write_ptx(&folder, architecture);
    }
    if let Some(folder) = &args.write_opencl {
        return gpu::shipped::write_opencl(folder, &args.lacks);
    }
    let wanted = |name: &str| args.workloads.is_empty() || args.workloads.iter().any(|w| w == name);
    if let Some(path) = args.cuda_c {
        let ptx = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let device = gpubridge::device(args.device.as_deref().unwrap_or("cuda:0"))?;
        tracing::info!("{} ({})", device.id(), device.info().name);
        let gpu = gpu::Gpu { device, ptx, quick: args.quick, json: args.json };
        return gpu::WORKLOADS.iter().filter(|w| wanted(w.0)).try_for_each(|(_, run)| run(&gpu));
    }
    let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
    let baseline = Box::leak(Box::new(baseline.unwrap_or_default()));
    // `compile` times the compiler, not the disk.
    let runtime = gpubridge::new_runtime(gpubridge::Config::default().disk_cache_limit(0));
    let device = match &args.device {
        Some(name) => runtime.device(name)?,
        None => runtime.default_device()?,
    };
    if let Some(operations) = &args.sweep {
        return sweep::run(&device, operations, args.json);
    }
    let info = device.info();
    let code = info.architecture.as_deref().unwrap_or("unknown");
    let bits = simd::Isa::beside(&device).map_or(0, simd::Isa::vector_bits);
    tracing::info!("{} ({}), {code} code; intrinsics of {bits} bits", info.id, info.name);
    let bench = |workload| Bench {
        workload,
        json: args.json,
        serves: args.serve,
        device: device.clone(),
        baseline,
    };
    for &(workload, run) in WORKLOADS.iter().filter(|w| wanted(w.0)) {
        run(&bench(workload))?;
    }
    let python = Some(args.peers.join("python/bin/python")).filter(|it| it.exists() && !args.alone);
    for (name, keys) in SORTS.into_iter().filter(|sort| wanted(sort.0) || wanted("sorts")) {
        sorts::run(&bench(name), keys, python.as_deref())?;
    }
    for program in PROGRAMS.iter().filter(|program| wanted(program.name) || wanted("shaped")) {
        program.run(&bench(program.name), python.as_deref())?;
    }
    let product = |name| (wanted(name) || wanted("products")).then(|| bench(name));
    products::sweep(product, python.as_deref())?;
    let transform = |name| (wanted(name) || wanted("ffts")).then(|| bench(name));
    transforms::sweep(transform, python.as_deref())?;
    for &(name, batch, count) in gpt2::CASES.iter().filter(|it| wanted(it.0) || wanted("gpt2")) {
        match &args.gpt2 {
            Some(folder) => gpt2::run(&bench(name), [batch, count], folder, python.as_deref())?,
            None => anyhow::ensure!(args.workloads.is_empty(), "{name} needs --gpt2 FOLDER"),
        }
    }
    Ok(())
}
