//! The `gpubridge` command. Results go to standard output, and all else to standard error.

#![forbid(unsafe_code)]

mod array;
mod bindings;
mod cache;
mod choice;
mod completions;
mod devices;
mod doctor;
mod emit;
mod job;
mod list;
mod npz;
mod op;
mod output;
mod print;
mod profile;
mod progress;
mod run;
mod topology;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use gpubridge::abstractions::SLOW_COMPILE_LOG;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

const EXAMPLES: &str = "Examples:
  gpubridge run 'sqrt(x*x + y*y)' x=3,5,8 y=4,12,15
  gpubridge run 'where(x > 0, x, 0)' x=x.npy -o out.npy
  gpubridge run 'x - x.mean(axis=0)' x=x.npy
  gpubridge op sort 3,1,2
  gpubridge devices

`gpubridge help COMMAND` has each command's options, and more examples.";

/// Runs NumPy expressions as fused kernels, with the same bits on every device.
#[derive(Parser)]
#[command(name = "gpubridge", version, after_help = EXAMPLES)]
enum Command {
    /// Evaluates an expression
    Run(run::Args),
    /// Runs a named operation, such as sum, sort or matmul
    Op(op::Args),
    /// Times an expression, and finds its bottleneck
    Profile(profile::Args),
    /// Shows the code that an expression becomes
    Emit(emit::Args),
    /// Lists the devices
    Devices(devices::Args),
    /// Checks each back end and device, and says what to install
    #[command(after_help = "Examples:\n  gpubridge doctor")]
    Doctor,
    /// Tests and measures the links between the devices
    Topology(topology::Args),
    /// Shows or clears the disk cache of compiled kernels
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  gpubridge cache stats --json\n  gpubridge cache clear")]
    Cache(cache::Action),
    /// Prints a script that makes a shell complete these commands
    Completions(completions::Args),
}

/// The stack of the main thread on Linux and macOS. Windows gives it 1 MiB, which is too little for the
/// deepest formulas in a build without optimisation.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    if !cfg!(windows) {
        return execute();
    }
    match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(execute) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => execute(),
    }
}

fn execute() -> ExitCode {
    start_log();
    let command = Command::parse();
    let out = &mut BufWriter::new(io::stdout().lock());
    let result = output::check_environment().and_then(|()| match command {
        Command::Run(args) => run::run(args, out),
        Command::Op(args) => op::run(args, out),
        Command::Profile(args) => profile::run(args, out),
        Command::Emit(args) => emit::run(args, out),
        Command::Devices(args) => devices::run(args, out),
        Command::Cache(action) => cache::run(action, out),
        Command::Completions(args) => completions::run(args, out),
        Command::Doctor => doctor::run(out),
        Command::Topology(args) => topology::run(args, out),
    });
    match result.and_then(|()| Ok(out.flush()?)) {
        Err(error) if !is_broken_pipe(&error) => {
            // If standard error is closed too, only the exit status can report the error.
            let _ = writeln!(io::stderr(), "error: {}", describe(&error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// The error and its causes. Every kernel here is our own, and its assertions are about the user's
/// input, so they are shown without the kernel's name and line.
fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| match cause.downcast_ref() {
        Some(gpubridge::Error::Assertion { message, .. }) => message.to_string(),
        _ => cause.to_string(),
    });
    causes.collect::<Vec<_>>().join(": ")
}

/// Logs what `RUST_LOG` asks for, and otherwise warnings, and slow compiles if someone is watching.
/// The choice of a device is explained only by `--verbose` and `doctor`.
fn start_log() {
    let wanted = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter = wanted.map(|text| text.parse::<Targets>()).transpose();
    let slow = io::stderr().is_terminal().then_some((SLOW_COMPILE_LOG, LevelFilter::INFO));
    let warnings = Targets::new().with_default(LevelFilter::WARN).with_targets(slow);
    let warnings = warnings.with_target("gpubridge_core::runtime", LevelFilter::OFF);
    let (filter, mistake) = match filter {
        Ok(filter) => (filter.unwrap_or(warnings), None),
        Err(mistake) => (warnings, Some(mistake)),
    };
    let log = fmt::layer().with_writer(io::stderr).without_time().with_target(false);
    tracing_subscriber::registry().with(log).with(filter).init();
    if let Some(mistake) = mistake {
        tracing::warn!("RUST_LOG is ignored: {mistake}");
    }
}

/// Whether the output's reader, such as `head`, has stopped reading. That is not a failure.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
