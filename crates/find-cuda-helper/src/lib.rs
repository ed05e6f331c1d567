//! Takes the place of `find_cuda_helper`, which the build scripts of `cust` call.
//!
//! The original fails without NVIDIA's toolkit, and links `libcuda`. `gpubridge-cuda` needs
//! neither, since it loads the driver at run time.

#![forbid(unsafe_code)]

/// Links nothing.
pub fn include_cuda() {}
