//! Write a kernel once. Test it on any CPU. Get the same bits on the GPU.
//!
//! ```
//! let device = gpubridge::default_device()?; // the best GPU, else the CPU
//! let stream = device.default_stream();
//! let x = stream.upload(&[3.0f32, 5.0, 8.0])?;
//! let y = stream.upload(&[4.0f32, 12.0, 15.0])?;
//! let z = stream.eval((x.expr() * x.expr() + y.expr() * y.expr()).sqrt())?; // one fused kernel
//! assert_eq!(stream.download(&z).wait()?, [5.0, 13.0, 17.0]); // or .await
//! # Ok::<(), gpubridge::Error>(())
//! ```
//!
//! This crate is [`gpubridge_core`] together with a back end for each of its features. A library
//! can depend on that alone, and leave the choice of back ends to programs.
//!
//! | Feature | Devices | Building needs |
//! |---|---|---|
//! | `cpu`, by default | `cpu`, `cpu:checked` | only cargo |
//! | `opencl`, by default | `opencl:N` | only cargo |
//! | `cuda` | `cuda:N` | NVIDIA's toolkit, or the two-line patch in the README of `gpubridge-cuda` |
//!
//! The features `glam` and `num-complex` let buffers and kernels use those crates' types, and `num-traits` lets
//! generic kernels use that crate's bounds. With `ndarray`, streams upload, download and borrow that crate's arrays.

#![forbid(unsafe_code)]

#[cfg(doctest)]
mod manual;
pub mod npy;

use std::sync::LazyLock;

// The glob has this too, but rustdoc leaves it out.
#[doc(no_inline)]
pub use gpubridge_core::abstractions;
pub use gpubridge_core::*;
#[cfg(feature = "cpu")]
pub use gpubridge_cpu as cpu;
#[cfg(feature = "cuda")]
pub use gpubridge_cuda as cuda;
#[cfg(feature = "opencl")]
pub use gpubridge_opencl as opencl;
pub use gpubridge_ops as ops;
#[doc(no_inline)]
pub use lang::kernel;

/// The kernel language.
pub mod lang {
    /// Makes a function a kernel. This is [`gpubridge_core::lang::kernel`], for crates that depend
    /// on this one.
    pub use gpubridge_core::lang::support::facade_kernel as kernel;
    pub use gpubridge_core::lang::*;
}

/// What most programs need.
pub mod prelude {
    pub use gpubridge_core::prelude::*;
    pub use gpubridge_ops::prelude::*;

    pub use crate::lang::kernel;
}

/// A new runtime with these settings, the named operations, and a provider for each enabled feature.
pub fn new_runtime(config: Config) -> Runtime {
    let runtime = Runtime::with_config(config).with_operations(ops::ALL);
    #[cfg(feature = "cpu")]
    let runtime = runtime.with(cpu::CpuProvider::new());
    #[cfg(feature = "cuda")]
    let runtime = runtime.with(cuda::CudaProvider::new());
    #[cfg(feature = "opencl")]
    let runtime = runtime.with(opencl::OpenClProvider::new());
    runtime
}

/// The runtime that the whole process shares, with the default settings.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| new_runtime(Config::default()));
    &RUNTIME
}

/// The device that `GPUBRIDGE_DEVICE` names; else the first healthy one of a discrete GPU, an integrated
/// one and the CPU. See [`Runtime::default_device`].
pub fn default_device() -> Result<Device> {
    runtime().default_device()
}

/// The device with this name, such as `cpu` or `cuda:0`. See [`Runtime::device`].
pub fn device(name: &str) -> Result<Device> {
    runtime().device(name)
}
