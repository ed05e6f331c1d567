//! A file for each workload. The data is random, `f32`, and on the device before timing starts.

mod compile;
mod fused;
mod launch;
mod saxpy;

use crate::measure::Bench;

type Workload = fn(&Bench) -> anyhow::Result<()>;

pub(crate) const WORKLOADS: &[(&str, Workload)] = &[
    ("saxpy", saxpy::run),
    ("fused", fused::run),
    ("launch", launch::run),
    ("compile", compile::run),
];
