//! The JIT, which runs a kernel's threads in the lanes of vectors.
//!
//! The threads that run together are a *gang*. What is true of a kernel on any device (definitions,
//! loops, affine forms, ranges and uniformity) comes from [`gpubridge_ir::analysis`]. The modules here
//! add only what depends on lanes.
//!
//! | Step | Module |
//! |---|---|
//! | flatten blocks, and expand casts of halves | [`prepare`] |
//! | list the ways to compile it: scalar code, and gangs of several sizes | [`variant`] |
//! | keep varying indices in 32 bits | [`narrow`] |
//! | find what can be decided once for many consecutive threads | [`segment`] |
//! | find the loops whose lanes can load the same elements | [`aligned`] |
//! | class values as uniform, linear or varying | [`shape`] |
//! | turn control flow into masks, and accesses into vectors | [`lower`], through [`gang`], into [`lir`] |
//! | assign registers, select and encode instructions | [`regalloc`], with [`arch`] |
//! | for the profiler, make the code count what it does | [`counters`] |
//! | make the code executable | [`pages`] |
//! | call the code | [`run`], by the rules of [`abi`] |

mod abi;
mod aligned;
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
mod arch;
mod code;
mod counters;
mod extremes;
mod gang;
mod lir;
mod lower;
mod narrow;
mod pages;
mod perf;
mod prepare;
mod regalloc;
mod run;
mod segment;
mod shape;
mod variant;

pub(crate) use self::code::Code;
pub(crate) use self::pages::denial;
pub(crate) use self::variant::Variant;
