//! The workloads, by name. The data is random, and on the device before timing starts.

mod algorithms;
mod borrowed;
mod checked;
mod compile;
mod emulation;
mod fused;
pub(crate) mod gpt2;
mod iterators;
mod launch;
pub(crate) mod mandelbrot;
pub(crate) mod nbody;
mod operations;
pub(crate) mod products;
mod replay;
mod saxpy;
pub(crate) mod shaped;
pub(crate) mod sorts;
pub(crate) mod stencil;
mod structs;
pub(crate) mod transforms;
mod views;
mod wide;

use self::wide::{CACHE, MEMORY};
use crate::measure::Bench;

type Workload = fn(&Bench) -> anyhow::Result<()>;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("saxpy", saxpy::run),
    ("fused", fused::run),
    ("mandelbrot", mandelbrot::run),
    ("nbody", nbody::run),
    ("stencil", stencil::run),
    ("options-cache", wide::options::run::<CACHE>),
    ("options-memory", wide::options::run::<MEMORY>),
    ("softmax-cache", wide::softmax::run::<CACHE>),
    ("softmax-memory", wide::softmax::run::<MEMORY>),
    ("blur-cache", wide::blur::run::<CACHE>),
    ("blur-memory", wide::blur::run::<MEMORY>),
    ("hash-cache", wide::hash::run::<CACHE>),
    ("hash-memory", wide::hash::run::<MEMORY>),
    ("sparse-cache", wide::sparse::run::<CACHE>),
    ("sparse-memory", wide::sparse::run::<MEMORY>),
    ("darts-cache", wide::darts::run::<CACHE>),
    ("darts-memory", wide::darts::run::<MEMORY>),
    ("structs-cache", structs::run::<{ 1 << 17 }, false>),
    ("structs-memory", structs::run::<{ 1 << 21 }, false>),
    ("gathers-cache", structs::run::<{ 1 << 15 }, true>),
    ("gathers-memory", structs::run::<{ 1 << 21 }, true>),
    ("iterators-sum", iterators::run::<false>),
    ("iterators-min", iterators::run::<true>),
    ("views-cache", views::run::<1024>),
    ("views-memory", views::run::<4096>),
    ("sum", operations::sum),
    ("scan", operations::scan),
    ("histogram", operations::histogram),
    ("scatter-few", operations::scatter_add::<256>),
    ("scatter-many", operations::scatter_add::<{ 1 << 20 }>),
    ("sort", algorithms::sort),
    ("weights-f16", products::weights::<gpubridge::f16>),
    ("weights-bf16", products::weights::<gpubridge::bf16>),
    ("weights-i8", products::weights::<i8>),
    ("nearest", shaped::nearest::run::<1_000_000>),
    ("nearest-tenth", shaped::nearest::run::<100_000>),
    ("launch", launch::run),
    ("replay", replay::run),
    ("borrowed", borrowed::run),
    ("reuse", borrowed::reuse),
    ("compile", compile::run),
    ("checked", checked::run),
    ("emulation", emulation::run),
];
