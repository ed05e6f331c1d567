//! The `gpubridge` command. Results go to standard output, and all else to standard error.

#![forbid(unsafe_code)]

mod array;
mod bindings;
mod devices;
mod doctor;
mod emit;
mod job;
mod npy;
mod op;
mod output;
mod print;
mod progress;
mod run;
mod topology;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;
use tracing::level_filters::LevelFilter;

/// Runs NumPy expressions as fused kernels, with the same bits on every device.
#[derive(Parser)]
#[command(name = "gpubridge", version)]
enum Command {
    /// Evaluates an expression
    Run(run::Args),
    /// Runs a named operation, such as sum, sort or matmul
    Op(op::Args),
    /// Shows the code that an expression becomes
    Emit(emit::Args),
    /// Lists the devices
    Devices(devices::Args),
    /// Checks each back end and device, and says what to install
    Doctor,
    /// Tests and measures the links between the devices
    Topology(topology::Args),
}

fn main() -> ExitCode {
    let level = std::env::var("GPUBRIDGE_LOG").ok().and_then(|level| level.parse().ok());
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    log.with_max_level(level.unwrap_or(LevelFilter::WARN)).init();

    let command = Command::parse();
    let out = &mut BufWriter::new(io::stdout().lock());
    let result = match command {
        Command::Run(args) => run::run(args, out),
        Command::Op(args) => op::run(args, out),
        Command::Emit(args) => emit::run(args, out),
        Command::Devices(args) => devices::run(args, out),
        Command::Doctor => doctor::run(out),
        Command::Topology(args) => topology::run(args, out),
    };
    match result.and_then(|()| Ok(out.flush()?)) {
        Err(error) if !reader_left(&error) => {
            // With standard error closed too, the status is all that is left.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whether the output's reader, such as `head`, has all that it wants.
fn reader_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
