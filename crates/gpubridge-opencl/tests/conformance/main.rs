//! The conformance suite on the first OpenCL device, with the tests that only OpenCL needs.

use gpubridge_conformance::Target;
use gpubridge_opencl::OpenClProvider;

fn main() {
    gpubridge_conformance::main(
        [Target::new("opencl", "opencl:0", OpenClProvider::new).scale(0.02)],
    )
}
