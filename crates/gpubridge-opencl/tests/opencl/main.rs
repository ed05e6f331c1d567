//! The conformance suite on an OpenCL device, with the tests that only OpenCL needs.
//!
//! By default it runs at a small scale on the first device, which is usually PoCL's. A device that
//! `GPUBRIDGE_TEST_DEVICE` names gets the full scale, and none of the tests about drivers.

mod drivers;
mod emulation;
mod kernels;
mod lent;
#[cfg(target_os = "linux")]
mod liars;
mod native;
#[cfg(target_os = "linux")]
mod pocl;

use std::process::Command;

use gpubridge_conformance::Target;
use gpubridge_opencl::OpenClProvider;

/// Filters that between them choose every test once.
const SHARDS: [&[&str]; 3] =
    [&["::named::"], &["::language::"], &["--skip", "::named::", "--skip", "::language::"]];

/// PoCL compiles one kernel at a time in a process, and that is nearly all that these tests wait for.
fn run_in_shards() -> ! {
    let program = std::env::current_exe().unwrap();
    let shards = SHARDS.map(|filter| Command::new(&program).args(filter).spawn().unwrap());
    let passed = shards.map(|mut shard| shard.wait().unwrap().success());
    std::process::exit(passed.contains(&false).into())
}

fn main() {
    drivers::run_scenario_if_asked();
    let named = std::env::var("GPUBRIDGE_TEST_DEVICE").ok();
    if named.is_none() && std::env::args_os().len() == 1 {
        run_in_shards();
    }
    let target = Target::new("opencl", named.as_deref().unwrap_or("opencl:0"), OpenClProvider::new)
        .tests("kernels", kernels::TESTS)
        .tests("lent", lent::TESTS)
        .tests("native", native::TESTS);
    if named.is_some() {
        let target = target.tests("emulation", emulation::ON_ANY_DEVICE);
        gpubridge_conformance::main([target.ignored_tests("emulation", emulation::LONG)])
    }
    let model = Target::new("model", "cpu", gpubridge_cpu::CpuProvider::new)
        .only(&[])
        .tests("emulation", emulation::ON_ANY_DEVICE)
        .tests("emulation", emulation::ON_THE_MODEL)
        .ignored_tests("emulation", emulation::LONG);
    #[cfg(target_os = "linux")]
    let target = pocl::add_to(target.tests("drivers", drivers::MOCKED));
    gpubridge_conformance::main([target.scale(0.02).tests("drivers", drivers::TESTS), model])
}
