//! The CUDA back end of gpubridge.
//!
//! [`PtxGenerator`] turns the IR into PTX, and needs nothing of NVIDIA's. The rest comes with the
//! feature `driver`, which is on by default: `CudaProvider` offers each GPU as `cuda:N`, and
//! `CudaCompiledKernel` runs PTX, generated or your own. The driver is loaded at run time, so a
//! program that has this crate starts on a machine without one too.
//!
//! The build script of `cust`, which `driver` depends on, looks for NVIDIA's toolkit.
//! `docs/cuda.md` in the repository has the patch that makes this needless, and `docs/platforms.md`
//! says what has been tested where.

// Part of what the generator works out is only for launches.
#![cfg_attr(not(feature = "driver"), allow(dead_code))]

mod codegen;

pub use codegen::PtxGenerator;

#[cfg(feature = "driver")]
mod runtime;

#[cfg(feature = "driver")]
pub use runtime::{CudaArg, CudaCompiledKernel, CudaProvider, LaunchConfig};
