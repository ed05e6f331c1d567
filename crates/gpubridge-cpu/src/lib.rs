//! The CPU back end of gpubridge.

#[allow(dead_code)]
mod program;

pub use program::Isa;
