//! From a kernel to something that runs: the toolchain, and the caches in memory and on disk.

mod cache;
mod compiled;
mod disk;
mod forecast;
mod persist;
mod postponed;
mod threads;
mod toolchain;
mod verdict;

pub use self::cache::CacheStats;
pub(crate) use self::cache::{Cache, Identity, Recipe, Settings};
use self::compiled::Code;
pub(crate) use self::compiled::{Compiled, Signature};
pub use self::disk::DiskCache;
pub(crate) use self::forecast::Length;
pub(crate) use self::toolchain::{Toolchains, generate};
pub(crate) use self::verdict::probe;
