//! What needs a process of its own: a driver is loaded once, and printing is to standard output.

use std::path::Path;
use std::process::Command;
use std::sync::Barrier;

use gpubridge_conformance::kit::{hold, read, refusal};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::prelude::*;
use gpubridge_core::{Capabilities, Config, Error, Result, Runtime};
use gpubridge_cpu::CpuProvider;
use gpubridge_opencl::OpenClProvider;

pub(super) const SCENARIO: &str = "GPUBRIDGE_OPENCL_SCENARIO";

pub(super) fn runtime(config: Config) -> Runtime {
    Runtime::with_config(config).with(CpuProvider::new()).with(OpenClProvider::new())
}

/// In a process that a test has started, runs the scenario and exits.
pub(super) fn run_scenario_if_asked() {
    let Ok(name) = std::env::var(SCENARIO) else { return };
    #[cfg(target_os = "linux")]
    if let Some((_, scenario)) = crate::pocl::SCENARIOS.iter().find(|(known, _)| *known == name) {
        scenario().unwrap();
        std::process::exit(0)
    }
    let scenario = match name.as_str() {
        "list" => list,
        "print" => print,
        "race" => race,
        "weak" => weak,
        "lazy" => lazy,
        "dying" => dying,
        #[cfg(target_os = "linux")]
        "liar" | "remembered" => crate::liars::scenario,
        _ => panic!("there is no scenario {name}"),
    };
    scenario(&runtime(Config::default())).unwrap();
    std::process::exit(0)
}

/// Runs a scenario that must succeed, and gives its standard output and error.
fn run(scenario: &str, driver: Option<&Path>) -> [String; 2] {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(SCENARIO, scenario).env_remove("GPUBRIDGE_DEVICE");
    let output = command.envs(driver.map(|path| ("OPENCL_DYLIB_PATH", path))).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{scenario}: {}", texts[1]);
    texts
}

fn list(_: &Runtime) -> Result<()> {
    let start = Barrier::new(16);
    let list = || (start.wait(), runtime(Config::default()).devices()).1;
    let lists = std::thread::scope(|s| [(); 16].map(|()| s.spawn(list)).map(|t| t.join().unwrap()));
    assert!(lists.iter().all(|list| *list == lists[0]));
    assert!(["cpu", "opencl:0"].iter().all(|id| lists[0].iter().any(|info| info.id == *id)));
    Ok(())
}

fn threads_of_a_new_process_list_the_same_devices(_: &Fixture) -> Result<()> {
    assert_eq!(run("list", None), ["", ""]);
    Ok(())
}

fn an_empty_path_means_the_usual_loader(_: &Fixture) -> Result<()> {
    // A loader that was named for this whole run may be the only one.
    let named = std::env::var_os("OPENCL_DYLIB_PATH").unwrap_or_default();
    assert_eq!(run("list", Some(named.as_ref())), ["", ""]);
    Ok(())
}

#[kernel]
fn report(x: &[f32], lines: usize) {
    let i = thread::global_x();
    if i == 1 {
        println!("%s \"*/ \\ {{é}} {} {} {}", x[i], -3i8, i == 1);
    }
    for _ in 0..lines {
        println!("again");
    }
}

fn print(runtime: &Runtime) -> Result<()> {
    let stream = runtime.device("opencl")?.default_stream();
    let x = stream.upload(&[0.0, 0.1])?;
    assert!(!stream.compile(&report(&x, 0))?.listing().contains("again"));
    stream.launch(2, report(&x, 0))?;
    // A launch that reads a failed buffer prints nothing, as on the CPU, where it never runs.
    let mut failed = stream.zeros(2)?;
    stream.launch(3, third(&mut failed))?;
    stream.launch(2, report(&failed, 1))?;
    stream.launch(1, report(&x, 32770))?.wait()
}

fn text_is_printed_as_text_until_the_log_is_full(_: &Fixture) -> Result<()> {
    let [out, errors] = run("print", None);
    let expected = String::from("%s \"*/ \\ {é} 0.1 -3 true\n") + &"again\n".repeat(32768);
    assert!(out == expected, "{:.200}", out);
    assert_eq!(errors, "kernel `report` printed 2 more lines than a launch has room for\n");
    Ok(())
}

#[kernel]
fn collide(y: &mut [usize]) {
    y[0] = thread::global_x();
}

fn race(runtime: &Runtime) -> Result<()> {
    let stream = runtime.device("opencl")?.default_stream();
    stream.launch(2, collide(&mut stream.zeros(1)?))?.wait()
}

/// Shows that Oclgrind's silence on the other tests means something.
fn only_oclgrind_s_checks_report_a_race(_: &Fixture) -> Result<()> {
    let [_, errors] = run("race", None);
    let checking = std::env::var_os("OCLGRIND_DATA_RACES").is_some();
    assert_eq!(errors.contains("data race"), checking, "{errors}");
    Ok(())
}

#[kernel]
fn third<T: Float>(y: &mut [T]) {
    y[thread::global_x()] /= T::ONE + T::ONE + T::ONE;
}

#[kernel(block = 128)]
fn wide(y: &mut [u64]) {
    y[thread::global_x()] = 1;
}

#[kernel]
fn count(y: &mut [u64]) {
    y[1] = atomic::add(&mut y[0], 1);
}

#[kernel]
fn total(term: u64, y: &mut [u64]) {
    atomic::add(&mut y[0], term * thread::global_x() as u64);
}

/// A GPU with no `f64`, exact division, subnormals or 64-bit atomics, and with low limits.
fn weak(runtime: &Runtime) -> Result<()> {
    assert_eq!(runtime.devices()[0].id, "opencl:0");
    assert_eq!(runtime.default_device()?.id(), "cpu");
    let doubles = Capabilities::default().f64(true);
    let choice = runtime.select(doubles)?;
    let reasons = Vec::from_iter(choice.skipped.iter().map(|(_, reason)| reason.to_string()));
    assert_eq!((choice.device.id(), &*reasons[0]), ("cpu", "`opencl:0` does not support f64"));
    let named = self::runtime(Config::default().device(String::from("opencl:0")));
    assert_eq!(named.default_device()?.id(), "opencl:0");
    assert!(matches!(named.select(doubles), Err(Error::Unsupported { .. })));

    // This runs the health check, in blocks that the device can take.
    let device = runtime.select(Capabilities::default())?.device;
    assert_eq!(device.info().capabilities, Capabilities::default().strict_math(true));
    let stream = device.default_stream();
    let (mut singles, mut longs) = (stream.full(1, 1e-38f32)?, stream.zeros::<u64>(128)?);
    let refusals = [
        (stream.compile(&third(&mut stream.zeros::<f64>(1)?)), "does not support f64"),
        (stream.compile(&count(&mut longs)), "does not support 64-bit atomics"),
        (stream.compile(&wide(&mut longs)), "threads in a block: 128, and the limit is 64"),
    ];
    for (result, cause) in refusals {
        let error = refusal(result);
        assert!(error.contains(cause), "{error}");
    }
    let error = refusal(stream.alloc::<u8>((1 << 26) + 1));
    assert!(error.contains("67108865, and the limit is 67108864"), "{error}");

    stream.launch(1000, total(0x1_fedc_ba98, &mut longs))?;
    assert_eq!(read(&stream, &longs)?[0], 0x1_fedc_ba98 * 499_500);

    stream.launch(1, third(&mut singles))?;
    assert_eq!(read(&stream, &singles)?, [1e-38 / 3.0]);
    let loose = stream.with_options(CompileOptions::default().fast_math(true));
    let emulates =
        |on: &Stream| on.compile(&third(&mut singles)).map(|it| it.listing().contains("clz"));
    assert_eq!([&stream, &loose].map(emulates).map(Result::unwrap), [true, false]);
    Ok(())
}

/// A driver that makes any buffer, and finds at its use that there is no room: in the call for one
/// of 64 MiB or more, and only in the command's event for a write of 1000 bytes.
fn lazy(runtime: &Runtime) -> Result<()> {
    let stream = runtime.device("opencl")?.default_stream();
    assert!(matches!(stream.alloc::<u8>(1 << 26), Err(Error::OutOfMemory { .. })));
    // A timed event follows the write at once, and must not take its failure away.
    let held = hold(&stream);
    let (unwritten, _timed) = (stream.upload(&[7u8; 1000])?, stream.record_event()?);
    drop(held);
    assert!(matches!(read(&stream, &unwritten), Err(Error::OutOfMemory { .. })));
    assert_eq!(read(&stream, &stream.upload(&[7u8; 1024])?)?, [7; 1024]);
    Ok(())
}

/// A GPU on which kernels die.
fn dying(runtime: &Runtime) -> Result<()> {
    let stream = runtime.device("opencl")?.default_stream();
    let (mut y, signal) = (stream.zeros(1)?, hold(&stream));
    let pending = [(); 3].map(|()| stream.launch(1, collide(&mut y)));
    drop(signal);
    for completion in pending {
        let error = completion?.wait().unwrap_err();
        assert!(matches!(error, Error::DeviceLost(_)) && error.to_string().contains("code -5"));
    }
    let choice = self::runtime(Config::default()).select(Capabilities::default())?;
    assert!(matches!(&choice.skipped[0], (name, Error::DeviceLost(_)) if name == "opencl:0"));
    let stream = choice.device.default_stream();
    assert_eq!((choice.device.id(), read(&stream, &stream.full(1, 3)?)?), ("cpu", vec![3]));
    Ok(())
}

/// Builds `mock.rs`, a library that stands before the system's loader.
#[cfg(target_os = "linux")]
fn mock(folder: &tempfile::TempDir) -> std::path::PathBuf {
    let library = folder.path().join("libmock.so");
    let built = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/opencl/mock.rs"))
        .args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings"])
        .args(["-Clink-args=-Wl,--no-as-needed -l:libOpenCL.so.1", "-o"])
        .arg(&library)
        .status();
    assert!(built.unwrap().success());
    library
}

#[cfg(target_os = "linux")]
fn lying_drivers_are_caught_and_remembered(_: &Fixture) -> Result<()> {
    crate::liars::check_all(&mock(&tempfile::tempdir().unwrap()));
    Ok(())
}

#[cfg(target_os = "linux")]
fn weak_lazy_and_dying_drivers_give_typed_errors(_: &Fixture) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let library = mock(&folder);
    for scenario in ["weak", "lazy", "dying"] {
        assert_eq!(run(scenario, Some(&library)), ["", ""]);
    }
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    threads_of_a_new_process_list_the_same_devices,
    an_empty_path_means_the_usual_loader,
    text_is_printed_as_text_until_the_log_is_full,
    only_oclgrind_s_checks_report_a_race
];

#[cfg(target_os = "linux")]
pub(super) const MOCKED: Tests =
    tests![weak_lazy_and_dying_drivers_give_typed_errors, lying_drivers_are_caught_and_remembered];
