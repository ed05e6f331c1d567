//! Kernels: calling them, compiling them, and keeping them.

mod cache;
mod call;
mod compiled;
mod compiler_pool;
mod grid;
mod manager;
mod persist;
mod postponed;
mod source;
mod toolchain;

pub use cache::CacheStats;
pub(crate) use cache::{Cache, Identity, Recipe, Settings};
pub(crate) use call::Callee;
pub use call::{Arg, Call};
pub(crate) use compiled::Compiled;
pub use compiled::CompiledKernel;
pub use grid::{Extent, Grid};
pub use manager::{KernelManager, Timings};
pub use source::KernelSource;
pub(crate) use toolchain::{Toolchains, generate};
