//! The project's own tasks: `cargo xtask TASK [ARGS...]`.
//!
//! Every contributor builds this crate, so it stays light: a task that needs the product or
//! optimised code starts `cargo run` on another package.

mod bench;
mod build_opencl;
mod ci;
mod cores;
mod cross;
mod cuda;
mod drivers;
mod emulate;
mod figures;
mod math;
mod oclgrind;
mod package;
mod peers;
mod programs;
mod random_rust;
mod released;
mod rustc_time;
mod soak;
mod soundness;
mod tools;

use std::process::ExitCode;

use anyhow::{Result, bail};
use xshell::Shell;

/// A task gets a shell in the workspace's root, and the arguments after its name.
type Task = fn(&Shell, &[String]) -> Result<()>;

/// How much of a long check runs. CI has time for only a sample, which is the same in every run.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    All,
    Sample,
}

/// Each task's usage, which starts with its name, its purpose and its code.
#[rustfmt::skip]
const TASKS: &[(&str, &str, Task)] = &[
    ("bench [--gpu] [--json] [--device D] [WORKLOAD...]", "time gpubridge beside plain Rust and intrinsics or, with --gpu, CUDA C", bench::run),
    ("programs [--size N] [--threads one|all] [--alone] [--listings DIR] [PROGRAM...]", "time whole programs beside plain Rust, and beside the other peers once `figures` has installed them", programs::run),
    ("figures [--prepare] [programs] [arrays] [shaped] [language]", "install the peers, time gpubridge beside them, and write the manual's tables and chart", figures::run),
    ("build-ptx [--arch sm_70,sm_90,sm_120] [--out DIR] [--deny-spills] [FOLDER]", "write and assemble the PTX of the shipped kernels and of a folder's CUDA C", cuda::build_ptx::run),
    ("check-cuda", "assemble all the PTX that the tests load or gpubridge ships, and run the examples on the simulated driver", |sh, _| cuda::check(sh, Coverage::All)),
    ("build-opencl [--only PREFIX] [gfx803] [gfx1030] [tgllp] [dg2]", "compile the shipped kernels for AMD's and Intel's GPUs, and list those that spill", build_opencl::run),
    ("test-gpu [--simulated | --bundle DIR]", "run the conformance suite on each GPU, or pack it for a machine that has one", cuda::test_gpu::run),
    ("ci [STEP...]", "run everything that a change has to pass", ci::run),
    ("package [crates] [git] [features]", "build and run the packages, and the last commit, outside the checkout", package::run),
    ("emulate [--package P] [--lib | --test NAME | --binary PATH] [--timeout SECONDS] [-- ARGS...]", "run tests on an emulated processor with AVX-512", emulate::run),
    ("test-arm [TEST...]", "run the NEON tests under qemu", cross::arm::run),
    ("test-windows [TEST...]", "check the workspace for Windows, and run the command's tests and the conformance suite under Wine", cross::windows::run),
    ("check-macos", "check the workspace for macOS, and link the command", cross::macos::run),
    ("test-driver intel|rusticl [ARGS...]", "run the conformance suite on Intel's OpenCL runtime, or on Mesa's Rusticl", drivers::run),
    ("oclgrind [FILTER]", "run the OpenCL tests on Oclgrind, with its race and API checks", oclgrind::run),
    ("fuzz [--seconds N] [TARGET...]", "fuzz expression text, values, the disk cache, the builder and the JIT", soundness::fuzz),
    ("random-rust [--seeds FIRST..END] [DEVICE...]", "compare random `#[kernel]` helpers with rustc's own results", random_rust::run),
    ("rustc-time [LINES...]", "time rustc on a long helper, with `#[kernel]` and without", rustc_time::run),
    ("valgrind [FILTER]", "run the CPU's tests under Valgrind, with AVX2", soundness::valgrind),
    ("model [SCHEDULES [SCENARIO]]", "check the streams' wake-ups under many schedules of their threads", soundness::model),
    ("soak [--short] [--seed N] [--only TEXT] [mixed | kernels | faults | limits | scaling]...", "run for long against a model, fail each driver call in turn, or try the limits", soak::run),
    ("ulp [--f32 | --f64] [--exhaustive] [--samples N] [FUNCTION...]", "measure the math functions' worst errors", math::ulp),
    ("coefficients [--check]", "derive the math library's constants, with Python and mpmath", math::coefficients),
];

fn main() -> Result<ExitCode> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_target(false).init();
    let args: Vec<String> = std::env::args().skip(1).collect();
    let name = args.first().map(String::as_str);
    let Some((.., task)) = TASKS.iter().find(|(usage, ..)| usage.split(' ').next() == name) else {
        eprintln!("Usage: cargo xtask TASK\n\nTasks:");
        for (usage, purpose, _) in TASKS {
            eprintln!("  {usage}\n      {purpose}");
        }
        let asked_for_help = matches!(name, Some("help" | "-h" | "--help"));
        return Ok(ExitCode::from(if asked_for_help { 0 } else { 2 }));
    };
    let shell = Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    task(&shell, &args[1..])?;
    Ok(ExitCode::SUCCESS)
}

/// The rows of `table` that `names` name, or all of them. Each is one `kind` of thing.
fn select<'a, T>(
    kind: &str,
    table: &'a [(&'a str, T)],
    names: &[String],
) -> Result<Vec<&'a (&'a str, T)>> {
    let known = Vec::from_iter(table.iter().map(|(name, _)| *name));
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no {kind} `{name}`; the {kind}s are {}", known.join(", "));
    }
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    Ok(table.iter().filter(|(name, _)| is_wanted(name)).collect())
}
