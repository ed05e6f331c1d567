//! A file for each workload. The data is random, and on the device before timing starts.

mod checked;
mod compile;
mod fused;
mod launch;
pub(crate) mod mandelbrot;
pub(crate) mod nbody;
mod operations;
mod saxpy;
pub(crate) mod stencil;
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
    ("sum", operations::sum),
    ("scan", operations::scan),
    ("histogram", operations::histogram),
    ("launch", launch::run),
    ("compile", compile::run),
    ("checked", checked::run),
];
