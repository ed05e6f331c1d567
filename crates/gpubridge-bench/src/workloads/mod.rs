//! A file for each workload. The data is random, `f32`, and on the device before timing starts.

mod checked;
mod compile;
mod fused;
mod launch;
mod mandelbrot;
mod nbody;
mod saxpy;
mod stencil;

use crate::measure::Bench;

type Workload = fn(&Bench) -> anyhow::Result<()>;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("saxpy", saxpy::run),
    ("fused", fused::run),
    ("mandelbrot", mandelbrot::run),
    ("nbody", nbody::run),
    ("stencil", stencil::run),
    ("launch", launch::run),
    ("compile", compile::run),
    ("checked", checked::run),
];
