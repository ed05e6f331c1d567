//! The kernel IR of gpubridge.

#![forbid(unsafe_code)]

mod kernel;
mod op;
mod types;

pub use half::{bf16, f16};
pub use kernel::*;
pub use op::*;
pub use types::*;
