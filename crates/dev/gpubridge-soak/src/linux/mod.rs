//! The command line, and what the parts share.

mod census;
mod drivers;
mod faults;
mod inject;
mod kernels;
mod limits;
mod mixed;
mod model;
mod scaling;
mod workload;

use std::ffi::OsStr;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// Mixed operations from 16 threads, against a sequential model.
    Mixed,
    /// Distinct kernels, through a cache that they overflow.
    Kernels,
    /// Each call of a driver or of the system fails in turn.
    Faults,
    /// What is past a limit is refused, under caps on memory and time.
    Limits,
    /// The cost of a usual size, and of ten times that.
    Scaling,
}

/// Runs gpubridge for long, and with failing drivers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// What to run; by default, `mixed` and `kernels`.
    parts: Vec<Part>,
    /// Runs a sample of each part, in seconds.
    #[arg(long)]
    short: bool,
    /// Chooses the operations and the sample. The threads' timing is not reproduced.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Runs only the faults, limits or sizes whose name has this text.
    #[arg(long, default_value = "")]
    only: String,
    /// Runs the one case with this name, in this process.
    #[arg(long)]
    case: Option<String>,
}

pub(crate) fn run() -> Result<()> {
    let options = Options::parse();
    drivers::install();
    // A panic that the runtime catches is a failure too.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        report(info);
        std::process::exit(101)
    }));
    let parts =
        if options.parts.is_empty() { &[Part::Mixed, Part::Kernels][..] } else { &options.parts };
    parts.iter().try_for_each(|part| match (part, &options.case) {
        (Part::Mixed, _) => mixed::run(&options),
        (Part::Kernels, _) => kernels::run(&options),
        (Part::Faults, None) => faults::run(&options),
        (Part::Faults, Some(case)) => faults::run_case(case),
        (Part::Limits, None) => limits::run(&options),
        (Part::Limits, Some(case)) => limits::run_case(case),
        (Part::Scaling, None) => scaling::run(&options),
        (Part::Scaling, Some(case)) => scaling::run_case(case),
    })
}

/// Runs one case in a process of its own, and gives what it printed, or how it failed.
fn in_child(part: &str, case: impl AsRef<OsStr>) -> Result<String> {
    let mut command = Command::new(std::env::current_exe()?);
    let Output { status, stdout, stderr } = command.args([part, "--case"]).arg(case).output()?;
    anyhow::ensure!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr).trim_end());
    Ok(String::from_utf8(stdout)?)
}

/// Counts the steps of a long run, so that the watchdog can tell it from a hang.
static PROGRESS: AtomicU64 = AtomicU64::new(0);

/// Ends the process after two minutes without progress. It counts naps, and not the clock, which
/// also runs while the process is suspended.
fn start_watchdog() {
    thread::spawn(|| {
        loop {
            let before = PROGRESS.load(Relaxed);
            (0..120).for_each(|_| thread::sleep(Duration::from_secs(1)));
            assert_ne!(PROGRESS.load(Relaxed), before, "nothing has happened for two minutes");
        }
    });
}

/// Whether `done` holds within a minute of naps. Threads let go of what they hold in their own time.
fn eventually(mut done: impl FnMut() -> bool) -> bool {
    for _ in 0..60_000 {
        if done() {
            return true;
        }
        thread::sleep(Duration::from_millis(1));
    }
    false
}
