//! Programs that PoCL would end or disturb. Each runs in a process of its own, with cold caches.

use std::ffi::c_int;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use gpubridge_conformance::kit::{read, refusal, scale_by};
use gpubridge_conformance::{Fixture, Target, Tests, tests};
use gpubridge_core::ir::{Axis, BinaryOp, Builder, Index};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Device, DiskCache, Language, OptLevel, Result, Source, Type};
use tempfile::TempDir;

use crate::drivers::{SCENARIO, runtime};

/// Adds these tests, as ignored ones unless the first device is PoCL's.
pub(super) fn add_to(target: Target) -> Target {
    let devices = runtime(Config::default()).devices_of("opencl").unwrap_or_default();
    let first = devices.iter().find(|device| device.id == "opencl:0");
    let driver = first.and_then(|device| device.driver.as_deref());
    if driver.is_some_and(|driver| driver.starts_with("Portable Computing Language")) {
        target.tests("pocl", TESTS)
    } else {
        target.ignored_tests("pocl", TESTS)
    }
}

/// What a child process runs.
type Scenario = fn() -> Result<()>;

pub(super) const SCENARIOS: &[(&str, Scenario)] = tests![
    large_arrays,
    many_live_values,
    saved_later,
    saved_while_running,
    widening_launches,
    handlers,
    ignored_children,
];

fn open() -> Result<Device> {
    runtime(Config::default()).device("opencl:0")
}

/// Runs a scenario that must succeed, with both caches in `folder`.
fn run_in(folder: &Path, scenario: &str, variables: &[(&str, &str)]) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(SCENARIO, scenario).env("POCL_MAX_PTHREAD_COUNT", "4");
    command.env("POCL_CACHE_DIR", folder.join("pocl")).env("GPUBRIDGE_CACHE_DIR", folder);
    command.env_remove("GPUBRIDGE_CACHE_SIZE").envs(variables.iter().copied());
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{scenario}: {}\n{errors}", output.status);
}

fn run(scenario: &str) -> Result<()> {
    run_in(TempDir::new().unwrap().path(), scenario, &[]);
    Ok(())
}

/// Gives `at + 1` for thread `i`, by way of an array of 32 KiB.
#[kernel]
fn through_an_array(i: usize, at: usize) -> u32 {
    let mut array = [0u32; 8192];
    array[(at + i) % 8192] = at as u32 + 1;
    array[(2 * at + i - 7) % 8192]
}

fn large_arrays() -> Result<()> {
    #[kernel]
    fn any_block(at: usize, y: &mut [u32]) {
        y[thread::global_x()] = through_an_array(thread::global_x(), at);
    }
    #[kernel(block = 1024)]
    fn large_block(at: usize, y: &mut [u32]) {
        y[thread::global_x()] = through_an_array(thread::local_x(), at);
    }
    let s = &open()?.default_stream();
    let mut y = s.zeros(1024)?;
    s.launch(1024, any_block(7, &mut y))?;
    assert_eq!(read(s, &y)?, [8; 1024]);
    let error = refusal(s.compile(&large_block(7, &mut y)));
    assert!(error.contains("local arrays"), "{error}");
    Ok(())
}

fn large_local_arrays_give_the_result_or_the_limit(_: &Fixture) -> Result<()> {
    run("large_arrays")
}

/// PoCL keeps each thread's copy of a value on the stack, if a barrier lies between its uses.
fn many_live_values() -> Result<()> {
    let mut b = Builder::new("hoard");
    b.set_block([1024, 1, 1]);
    let (y, i) = (b.output("y", Type::U64), b.index(Index::Global, Axis::X));
    let load = |k: u64| {
        let at = b.binary_with(BinaryOp::Add, i, k);
        b.load(y, at)
    };
    let values: Vec<_> = (0..1100).map(load).collect();
    b.barrier();
    let sum = values.into_iter().reduce(|sum, value| b.binary(BinaryOp::Sub, value, sum));
    b.store(y, i, sum.unwrap());
    let s = &open()?.default_stream();
    let mut y = s.zeros::<u64>(4096)?;
    let run = s.compile(&b.finish()?).and_then(|k| s.launch(1024, k.call().arg(&mut y))?.wait());
    // It fits only where threads have more than the usual 8 MiB of stack.
    assert!(run.is_ok() || refusal(run).contains("across barriers"));
    Ok(())
}

fn so_do_many_values_that_live_across_a_barrier(_: &Fixture) -> Result<()> {
    run("many_live_values")
}

fn entries(config: &Config) -> Result<(usize, u64)> {
    DiskCache::new(config)?.stats().map(|stats| (stats.entries, stats.hits))
}

fn saved_later() -> Result<()> {
    let (before, _) = entries(&Config::default())?;
    let s = open()?.default_stream();
    let mut y = s.full(10, 2.0f32)?;
    s.launch(10, s.compile(&scale_by(3.0))?.call().arg(&mut y))?;
    assert_eq!(read(&s, &y)?, [6.0; 10]);
    assert_eq!(entries(&Config::default())?.0, before, "the result waited for the saving");
    // Like the device of a runtime in a `static`, it is never closed.
    std::mem::forget(s);
    Ok(())
}

fn no_result_waits_for_a_binary_to_be_saved(_: &Fixture) -> Result<()> {
    let folder = TempDir::new().unwrap();
    for hits in [0, 1] {
        run_in(folder.path(), "saved_later", &[]);
        assert_eq!(entries(&Config::default().cache_dir(folder.path().into()))?, (1, hits));
    }
    Ok(())
}

/// Keeps the first block busy for so many `trips`, which each take a few nanoseconds.
#[kernel(block = 2)]
fn busy(trips: u32, y: &mut [u32]) {
    let mut value = 1u32;
    for _ in 0..if thread::global_x() == 0 { trips } else { 0 } {
        value = value.wrapping_mul(value) ^ y[1];
    }
    if thread::global_x() == 0 {
        y[0] = value;
    }
}

const LONG: u32 = 100_000_000;

fn saved_while_running() -> Result<()> {
    let device = open()?;
    let s = &device.default_stream();
    let mut y = s.zeros(2)?;
    let short = s.launch(2, busy(1, &mut y))?;
    s.launch(2, busy(LONG, &mut y))?;
    short.wait()?;
    // This saves what it can.
    assert!(device.disk_cache().is_some());
    assert_eq!(read(s, &y)?, [1, 0]);
    Ok(())
}

fn saving_does_not_disturb_a_running_kernel(_: &Fixture) -> Result<()> {
    run("saved_while_running")
}

/// Each launch is wider than all before it, and starts while the last still runs.
fn widening_launches() -> Result<()> {
    let open = || runtime(Config::default().disk_cache_limit(0)).device("opencl:0");
    let (device, mut threads) = (open()?, 0);
    for one_runtime in [true, false] {
        let stream = |_| if one_runtime { device.create_stream() } else { open()?.create_stream() };
        // PoCL counts each launch twice, so two at once are not enough.
        let streams = (0..4).map(stream).collect::<Result<Vec<_>>>()?;
        // Small buffers would share a memory object, which orders the streams.
        let mut outputs = streams.iter().map(|s| s.zeros(1 << 16)).collect::<Result<Vec<_>>>()?;
        for trips in [1, LONG] {
            for (s, y) in streams.iter().zip(&mut outputs) {
                threads += 2;
                s.launch(threads, busy(trips, y))?;
            }
            for (s, y) in streams.iter().zip(&outputs) {
                assert_eq!(read(s, y.slice(..1)?)?, [1]);
            }
        }
    }
    Ok(())
}

fn streams_and_runtimes_can_run_one_kernel_at_different_sizes(_: &Fixture) -> Result<()> {
    run("widening_launches")
}

fn handlers() -> Result<()> {
    static CAUGHT: AtomicI32 = AtomicI32::new(0);
    extern "C" fn note(signal: c_int) {
        CAUGHT.store(signal, SeqCst);
    }
    let handler_of = |signal| {
        // SAFETY: zeros are a valid action, and the call only reads the signal's into it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    // PoCL needs to see SIGFPE first, so only its effect can be checked.
    let all = || Vec::from_iter((1..32).filter(|&signal| signal != libc::SIGFPE).map(handler_of));
    let handled = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGINT, libc::SIGQUIT, libc::SIGFPE];
    // SAFETY: the handler only stores to an atomic.
    unsafe {
        for signal in handled {
            libc::signal(signal, note as *const () as usize);
        }
        libc::signal(libc::SIGHUP, libc::SIG_IGN);
    }
    let before = all();

    let s = &open()?.default_stream();
    let mut y = s.full(1, 2.0f32)?;
    s.launch(1, s.compile(&scale_by(3.0))?.call().arg(&mut y))?.wait()?;
    for signal in handled {
        // SAFETY: it has a handler.
        unsafe { libc::raise(signal) };
        assert_eq!(CAUGHT.load(SeqCst), signal);
    }
    assert_eq!(all(), before);

    // In OpenCL C, dividing by zero gives some value. PoCL's handler is what skips the instruction.
    if std::env::var_os("POCL_SIGFPE_HANDLER").is_none() {
        let text = "kernel void divide(global int *y) { y[0] = 7 / y[1]; y[1] = 5; }";
        for level in [OptLevel::Full, OptLevel::None] {
            let s = &s.with_options(CompileOptions::default().optimization(level));
            let divide = s.compile(&Source::native(Language::OpenClC, "divide", text))?;
            let mut y = s.zeros::<i32>(2)?;
            // SAFETY: the argument matches the source, and has both elements.
            unsafe { s.launch_unchecked(1, divide.call().arg(&mut y)) }?;
            assert_eq!(read(s, &y)?[1], 5);
        }
    }
    Ok(())
}

fn the_program_keeps_its_signal_handlers(_: &Fixture) -> Result<()> {
    // Without PoCL's own handler, LLVM installs its ones later: in the first build.
    run_in(TempDir::new().unwrap().path(), "handlers", &[("POCL_SIGFPE_HANDLER", "0")]);
    run("handlers")
}

fn ignored_children() -> Result<()> {
    // Opening may compile the probe, which would meet the same error.
    let s = &open()?.default_stream();
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let y = s.eval(s.full(1, 2u32)?.expr() + 1)?;
    assert!(refusal(read(s, &y)).contains("ignores SIGCHLD"));
    Ok(())
}

fn a_process_that_ignores_sigchld_gets_an_error(_: &Fixture) -> Result<()> {
    run("ignored_children")
}

const TESTS: Tests = tests![
    large_local_arrays_give_the_result_or_the_limit,
    so_do_many_values_that_live_across_a_barrier,
    no_result_waits_for_a_binary_to_be_saved,
    saving_does_not_disturb_a_running_kernel,
    streams_and_runtimes_can_run_one_kernel_at_different_sizes,
    the_program_keeps_its_signal_handlers,
    a_process_that_ignores_sigchld_gets_an_error,
];
