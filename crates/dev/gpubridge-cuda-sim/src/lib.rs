//! A stand-in for `libcuda.so.1` that executes PTX on the CPU and is stricter than a GPU.
//!
//! It is written from NVIDIA's PTX and driver manuals and shares no code with the rest of
//! gpubridge, so that it can judge the CUDA back end. `docs/simulated-cuda.md` is its manual.
//!
//! Text goes through `ptx` (syntax), `decode` (type checks, inlining, one closure for each
//! operation) and `exec` (warps of 32 lanes). `driver` holds devices, memory and streams, and
//! [`api`] is the C interface.

pub mod api;
mod decode;
mod driver;
mod exec;
mod footprint;
mod heap;
mod layout;
mod program;
mod ptx;
mod random;
mod softfloat;
pub mod status;
