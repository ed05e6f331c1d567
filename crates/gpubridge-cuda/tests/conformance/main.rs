//! The conformance suite and CUDA's own tests, through the simulated driver.
//!
//! With `GPUBRIDGE_TEST_DEVICE=cuda:N` they run on that device of the installed driver instead, as
//! `cargo xtask test-gpu` has them do.

mod compiled;
mod displays;
mod driver;
mod faults;
mod graphs;
mod hardware;
mod lent;
mod loops;
mod options;
mod peers;
mod ptx;
mod simulator;
mod vectors;

use std::process::ExitCode;

use gpubridge_conformance::Target;
use gpubridge_core::{CompileOptions, OptLevel};
use gpubridge_cuda::CudaProvider;

/// The scenarios that are tests by themselves.
const SCENARIOS: [&[simulator::Scenario]; 5] =
    [displays::SCENARIOS, driver::SCENARIOS, graphs::SCENARIOS, lent::SCENARIOS, peers::SCENARIOS];

/// Adds the tests that hold of every CUDA device.
fn with_own_tests(target: Target) -> Target {
    let add = if simulator::is_installed() { Target::ignored_tests } else { Target::tests };
    add(target, "hardware", hardware::TESTS)
        .tests("compiled", compiled::TESTS)
        .tests("faults", faults::TESTS)
        .tests("lent", lent::TESTS)
        .tests("loops", loops::TESTS)
        .tests("options", options::TESTS)
        .tests("vectors", vectors::TESTS)
}

fn main() -> ExitCode {
    let printing = [faults::SCENARIOS, graphs::PRINTING];
    let passed = match simulator::run_if_child(&[&SCENARIOS[..], &printing].concat()) {
        Some(outcome) => outcome.inspect_err(|error| eprintln!("{error}")).is_ok(),
        None => gpubridge_conformance::run(targets()),
    };
    simulator::await_release();
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn targets() -> Vec<Target> {
    let on = |name, device: &str| Target::new(name, device, CudaProvider::new);
    if let Ok(device) = std::env::var("GPUBRIDGE_TEST_DEVICE") {
        if simulator::is_installed() {
            simulator::install("");
        }
        return vec![with_own_tests(on("cuda", &device))];
    }
    simulator::install("devices=sm_90,sm_70,sm_50");
    let newest = with_own_tests(on("sm_90", "cuda:0").scale(0.5))
        .tests("graphs", graphs::TESTS)
        .tests("ptx", ptx::TESTS);
    let unoptimised = CompileOptions::default().optimization(OptLevel::None);
    vec![
        SCENARIOS.into_iter().flatten().fold(newest, simulator::add_scenario),
        on("sm_70", "cuda:1").scale(0.2).kernels_only().tests("faults", faults::TESTS),
        on("sm_50", "cuda:2").scale(0.05).kernels_only().options(unoptimised),
    ]
}
