//! The conformance suite on an OpenCL device, with the tests that only OpenCL needs.
//!
//! By default it runs at a small scale on the first device, which is usually PoCL's. A device that
//! `GPUBRIDGE_TEST_DEVICE` names gets the full scale, and none of the tests about drivers.

mod drivers;
mod kernels;
mod native;

use gpubridge_conformance::Target;
use gpubridge_opencl::OpenClProvider;

fn main() {
    drivers::run_scenario_if_asked();
    let named = std::env::var("GPUBRIDGE_TEST_DEVICE").ok();
    let target = Target::new("opencl", named.as_deref().unwrap_or("opencl:0"), OpenClProvider::new)
        .tests("kernels", kernels::TESTS)
        .tests("native", native::TESTS);
    if named.is_some() {
        gpubridge_conformance::main([target])
    }
    #[cfg(target_os = "linux")]
    let target = target.tests("drivers", drivers::MOCKED);
    gpubridge_conformance::main([target.scale(0.02).tests("drivers", drivers::TESTS)])
}
