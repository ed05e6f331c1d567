//! The OpenCL back end of gpubridge.
//!
//! [`OpenClProvider`] offers each device of each installed platform as `opencl:N`. The loader is
//! opened at run time, so a program that has this crate starts on a machine without OpenCL too.
//! [`OpenClGenerator`] turns the IR into OpenCL C 1.2, and needs no driver at all.
//!
//! ```
//! use gpubridge_abstractions::Provider;
//!
//! match gpubridge_opencl::OpenClProvider::new().device_manager().devices() {
//!     Ok(devices) => devices.iter().for_each(|device| println!("{}: {}", device.id, device.name)),
//!     Err(reason) => println!("{reason}"),
//! }
//! ```
//!
//! `docs/gpu-internals.md` in the repository lists what is assumed of a driver.

mod codegen;
mod compiler;
mod context;
mod device;
mod driver;
mod event;
mod exclusion;
mod executor;
mod import;
mod loader;
mod memory;
mod native;
mod partition;
mod peer;
mod probe;
mod provider;
#[cfg(unix)]
mod signals;
mod stack;
mod status;
mod stream;

pub use codegen::OpenClGenerator;
pub use provider::OpenClProvider;
