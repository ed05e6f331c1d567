//! The kernel language. Each test is a function of a device, so that any back end can run it.

mod arithmetic;
mod collectives;
mod control;
mod data;
mod failures;
mod functions;
mod harness;
mod memory;
mod methods;

fn device() -> gpubridge_core::Device {
    let runtime = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new());
    runtime.default_device().unwrap()
}
