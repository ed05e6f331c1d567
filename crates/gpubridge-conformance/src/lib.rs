//! The test suite that every gpubridge back end passes.
//!
//! A back end adopts it in a test binary with `harness = false`:
//!
//! ```no_run
//! use gpubridge_conformance::Target;
//! # use gpubridge_cpu::CpuProvider;
//!
//! gpubridge_conformance::main([Target::new("cpu", "cpu", CpuProvider::new)]);
//! ```
//!
//! The tests of a device that is missing, or that lacks what they need, are reported as ignored.
//!
//! | Variable | Effect |
//! |---|---|
//! | `GPUBRIDGE_REQUIRE` | Names of targets or ids of providers, with commas between. Their tests fail if the device is missing. |
//! | `GPUBRIDGE_TEST_SCALE` | Multiplies each target's [scale](Target::scale). |
//!
//! The [`random`] kernels can also be used alone, to test a compiler that has no device yet.

#![deny(unsafe_code)]

mod fixture;
#[doc(hidden)]
pub mod kit;
pub mod random;
mod suite;
mod target;

pub use fixture::Fixture;
pub use suite::Tests;
pub use suite::peers::check_pair;
pub use target::{Target, main, run};
