//! The test suite that every gpubridge back end passes.

#![forbid(unsafe_code)]

pub mod random;
