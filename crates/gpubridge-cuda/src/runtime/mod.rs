//! Everything that needs the driver.

mod compiler;
mod context;
mod device;
mod driver;
mod event;
mod executor;
mod handle;
mod kernel;
mod memory;
mod native;
mod nvml;
mod peer;
mod provider;
mod schedule;
mod status;
mod stream;

pub use kernel::{CudaArg, CudaCompiledKernel, LaunchConfig};
pub use provider::CudaProvider;
