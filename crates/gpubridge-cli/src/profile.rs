//! `gpubridge profile`.

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpubridge::ir::text::Formula;
use gpubridge::npy::{self, Order};
use gpubridge::{DeviceInfo, Profile, ProfileOptions, Tally, Timeline};
use serde_json::{Map, Value, json};

use crate::bindings;
use crate::choice::Choice;
use crate::job::Job;
use crate::output::Output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpubridge profile 'a*x + y' a=2.5 x=x.npy y=y.npy
  gpubridge profile 'exp(x)' x=x.npy --iterations 10 --json --trace trace.json")]
pub(crate) struct Args {
    /// The expression, as NumPy 2 reads it
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// A .npy file, DATA.npz:KEY, a number, or a list such as 1,2,3, for each name; or a .npz archive
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<OsString>,
    #[command(flatten)]
    device: Choice,
    /// Timed runs, after the warm-up
    #[arg(long, value_name = "N", default_value = "100")]
    iterations: NonZeroUsize,
    /// Prints one JSON object
    #[arg(long)]
    json: bool,
    /// Also saves a timeline, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub(crate) fn run(args: Args, out: &mut impl Write) -> Result<()> {
    let formula = Formula::parse(&args.expression)?;
    let values = bindings::bind(&formula, &args.values, bindings::Value::read)?;
    let trace = args.trace.as_deref().map(Output::trace).transpose()?;
    let uses_f64 = bindings::uses_f64(&formula, &values);
    let (device, timeline, profile) = args.device.run(uses_f64, |stream| {
        let timeline = Timeline::new();
        if trace.is_some() {
            timeline.watch(stream.device());
        }
        let expr = Job::new(&formula, &values, stream, true)?.expr()?;
        ensure!(!expr.shape()?.contains(&0), "the result is empty, so there is nothing to time");
        let options = ProfileOptions::default().iterations(args.iterations.get());
        let profile = stream.profile_expr(npy::stored(&expr, Order::C), options)?;
        Ok((stream.device().clone(), timeline, profile))
    })?;
    if let Some(mut file) = trace {
        let mut json = Vec::new();
        timeline.write(&mut json)?;
        file.write(&json)?;
        file.commit()?;
    }
    if args.json {
        return Ok(writeln!(out, "{:#}", object(&args.expression, device.info(), &profile))?);
    }
    let DeviceInfo { id, name, .. } = &**device.info();
    Ok(write!(out, "{:15}{id} ({name})\n{profile}", "device")?)
}

fn object(expression: &str, device: &DeviceInfo, p: &Profile) -> Value {
    let ms = |time: Duration| time.as_nanos() as f64 / 1e6;
    let estimates = p.estimates.iter().map(|&(cause, time)| (cause.to_string(), ms(time).into()));
    let activity = p.activity.as_ref();
    json!({
        "expression": expression,
        "device": device.id,
        "threads": p.threads,
        "iterations": p.kernel.sorted().len(),
        "median_ms": ms(p.kernel.median()),
        "mean_ms": ms(p.kernel.mean()),
        "min_ms": ms(p.kernel.min()),
        "max_ms": ms(p.kernel.max()),
        "stddev_ms": ms(p.kernel.deviation()),
        "p90_ms": ms(p.kernel.percentile(90.0)),
        "p95_ms": ms(p.kernel.percentile(95.0)),
        "p99_ms": ms(p.kernel.percentile(99.0)),
        "queue_ms": ms(p.queue.median()),
        "compile_ms": ms(p.compile_time),
        "empty_launch_ms": ms(p.empty_launch),
        "bytes": p.counts.bytes,
        "flops": p.counts.flops,
        "atomics": p.counts.atomics,
        "gb_per_s": p.gb_per_s(),
        "gflop_per_s": p.gflop_per_s(),
        "peak_gb_per_s": p.peak_gb_per_s,
        "peak_gflop_per_s": p.peak_gflop_per_s,
        "registers": p.registers,
        "occupancy": p.occupancy,
        "variant": activity.map(|it| &it.variant),
        "lanes": activity.map(|it| it.lanes),
        "activity": activity.map(|it| tally(&it.total)),
        "estimates_ms": Map::from_iter(estimates),
        "bound": p.bottleneck.map(|bound| bound.to_string()),
    })
}

fn tally(it: &Tally) -> Value {
    json!({
        "instructions": it.instructions,
        "operations": it.operations,
        "active_lanes": it.active_lanes(),
        "gathers": it.gathers,
        "scatters": it.scatters,
        "atomics": it.atomics,
        "locked_atomics": it.locked_atomics,
        "spills": it.spills,
    })
}
