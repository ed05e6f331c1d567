//! The conformance suite on the first OpenCL device, with the tests that only OpenCL needs.

mod drivers;
mod kernels;
mod native;

use gpubridge_conformance::Target;
use gpubridge_opencl::OpenClProvider;

fn main() {
    drivers::run_scenario_if_asked();
    let target = Target::new("opencl", "opencl:0", OpenClProvider::new)
        .scale(0.02)
        .tests("drivers", drivers::TESTS)
        .tests("kernels", kernels::TESTS)
        .tests("native", native::TESTS);
    #[cfg(target_os = "linux")]
    let target = target.tests("drivers", drivers::MOCKED);
    gpubridge_conformance::main([target])
}
