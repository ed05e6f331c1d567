//! Counting the elements in each bin.
//!
//! A block counts its share in shared memory, and adds that to the totals at the end. Only where the
//! bins do not fit there does each element go to the totals.

use std::ops::RangeInclusive;

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::operation::{Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Error, Operation, Result, Schedule, Type, Untyped};

use crate::types::{is_real, widened, with_type};
use crate::{MAX, MIN};

/// How many elements fall in each bin.
pub static HISTOGRAM: Operation =
    Operation::new("histogram", "How many elements have each value, or lie in each bin", histogram)
        .inputs(&["x"])
        .attributes(&[
            ("bins", "how many; by default 256 for the integers from 0, and 10 in a range"),
            ("low", "where the range begins; for floats, by default at the least element"),
            ("high", "where it ends; for floats, by default at the greatest"),
        ]);

/// The most bins in a range, so that an `f32` can number them.
const MAX_RANGE_BINS: usize = 1 << 24;

/// The most elements in one launch, so that a `u32` can count them.
const PIECE: usize = 1 << 31;

/// Bins that a block can keep to itself: 16 KiB on a GPU, and a part of the second cache on a CPU.
const GPU_BINS: usize = 1 << 12;
const CPU_BINS: usize = 1 << 16;
/// So few bins that four copies stay in a CPU's first cache. The odd line staggers them over its sets.
const FEW_BINS: usize = (1 << 10) + 16;

/// The elements that a thread counts on each trip.
const UNROLL: usize = 8;

/// Adds an element to its bin. An integer is its own. A float's is estimated and then checked
/// against the edges, so that rounding cannot move it.
#[kernel(helper)]
fn tally<V: Number>(x: V, edges: &[V], bins: usize, counts: &mut [u32]) {
    let (bin, inside) = if const { V::TYPE.is_int() } {
        (x.cast::<usize>(), x.cast::<usize>() < bins)
    } else {
        let (low, high, last) = (edges[0], edges[bins], bins as u32 - 1);
        let bin = ((x - low) / (high - low) * bins.cast()).cast::<u32>().min(last);
        let below = x < edges[bin as usize];
        let above = (x >= edges[(bin + 1) as usize]) & (bin < last);
        ((bin + above as u32 - below as u32) as usize, (x >= low) & (x <= high))
    };
    if inside {
        atomic::add(&mut counts[bin], 1);
    } else if const { V::TYPE.is_int() } {
        panic!("an element is negative, or not below `bins`");
    }
}

/// Each block counts `share` of the elements `first..end`. A block of one thread takes its `COPIES` of
/// the bins in turn, so that an element seldom waits for an equal one before it.
#[kernel]
fn count_bins<V: Number, const CAPACITY: usize, const COPIES: usize>(
    x: &[V],
    first: usize,
    end: usize,
    share: usize,
    edges: &[V],
    counts: &mut [u32],
) {
    let mut start = first + block::id_x() * share + thread::local_x();
    let end = end.min(first + (block::id_x() + 1) * share);
    if counts.len() > CAPACITY {
        for i in (start..end).step_by(block::size()) {
            tally(x[i], edges, counts.len(), counts);
        }
        return;
    }
    let (own, bins) = (block::shared::<[[u32; CAPACITY]; COPIES]>(), counts.len().min(CAPACITY));
    for bin in (thread::local_x()..bins).step_by(block::size()) {
        #[unroll]
        for copy in 0..COPIES {
            own[copy][bin] = 0;
        }
    }
    block::barrier();
    if block::size() == 1 {
        let rest = end - (end - start) % UNROLL;
        for i in (start..rest).step_by(UNROLL) {
            #[unroll]
            for k in 0..UNROLL {
                tally(x[i + k], edges, bins, &mut own[k % COPIES]);
            }
        }
        start = rest;
    }
    // A GPU's thread starts several loads before it waits for one.
    let ahead = if block::size() > warp::SIZE { UNROLL } else { 1 };
    for i in (start..end).step_by(ahead * block::size()) {
        let mut elements = [V::ZERO; UNROLL];
        let is_there = |k: usize| k == 0 || i + k * block::size() < end;
        #[unroll]
        for k in 0..ahead {
            if is_there(k) {
                elements[k] = x[i + k * block::size()];
            }
        }
        #[unroll]
        for k in 0..ahead {
            if is_there(k) {
                tally(elements[k], edges, bins, &mut own[0]);
            }
        }
    }
    block::barrier();
    for bin in (thread::local_x()..bins).step_by(block::size()) {
        let mut count = 0;
        #[unroll]
        for copy in 0..COPIES {
            count += own[copy][bin];
        }
        if count > 0 {
            atomic::add(&mut counts[bin], count);
        }
    }
}

/// Spreads the edges evenly from the least element to the greatest, or around them if they are equal.
#[kernel]
fn spread_edges<V: Float>(least: &[V], greatest: &[V], edges: &mut [V]) {
    let (i, bins) = (thread::global_x(), edges.len() - 1);
    let margin = if least[0] == greatest[0] { 0.5.cast() } else { V::ZERO };
    let (low, high) = (least[0] - margin, greatest[0] + margin);
    assert!((high - low).is_finite(), "the elements' range is not finite: give `low` and `high`");
    edges[i] = if i == bins { high } else { i.cast::<V>() * ((high - low) / bins.cast()) + low };
}

fn histogram(plan: &mut Plan<'_>) -> Result<()> {
    let given = plan.ty(0);
    let range = match (plan.number::<f64>("low")?, plan.number::<f64>("high")?) {
        (Some(low), Some(high)) => Some((low, high)),
        (None, None) => None,
        _ => return Err(plan.error("takes both `low` and `high`, or neither")),
    };
    let by_value = range.is_none() && !is_real(given);
    let bins = plan.number::<u32>("bins")?.unwrap_or(if by_value { 256 } else { 10 }) as usize;
    if bins == 0 {
        return Err(plan.error("takes at least 1 bin, not 0"));
    }
    let most = if by_value { i32::MAX as usize } else { MAX_RANGE_BINS };
    Error::check_limit("bins in a histogram", bins as u64, most as u64)?;
    let ty = plan.output_type(Type::I64, |ty| ty.is_int() && ty.size() >= 4)?;
    let totals = plan.output(ty, &[bins])?;
    match widened(given) {
        // A negative element becomes one that no bin has.
        wide if by_value => with_type!(wide.unsigned(), V in [u32, u64] => {
            let no_edges = plan.scratch::<V>(0)?;
            count(plan, &no_edges, totals)
        }),
        wide => with_type!(if wide.is_float() { wide } else { Type::F64 }, V in [f32, f64] => {
            let edges = edges::<V>(plan, bins, range)?;
            count(plan, &edges, totals)
        }),
    }
}

fn edges<V: Float>(
    plan: &mut Plan<'_>,
    bins: usize,
    range: Option<(f64, f64)>,
) -> Result<Buffer<V>> {
    let Some((low, high)) = range.or((plan.len(0) == 0).then_some((0.0, 1.0))) else {
        let mut extreme = |operation| {
            let arguments = Arguments::new().shaped(plan.expr(0), &[plan.len(0)]);
            plan.run(operation, arguments.output_type(V::TYPE))?.remove(0).typed::<V>()
        };
        let (least, greatest, mut edges) =
            (extreme(&MIN)?, extreme(&MAX)?, plan.scratch(bins + 1)?);
        plan.launch(bins + 1, spread_edges(&least, &greatest, &mut edges))?;
        return Ok(edges);
    };
    let narrow = |edge: f64| V::from_raw(gpubridge_core::Scalar::from(edge).cast(V::TYPE).bits());
    let width = narrow(high) - narrow(low);
    if !(width > V::ZERO && width < V::INFINITY) {
        let problem =
            format_args!("takes a finite range with `low` below `high`, not {low} to {high}");
        return Err(plan.error(problem));
    }
    let inner = (0..bins).map(|i| i as f64 * ((high - low) / bins as f64) + low);
    plan.upload(&inner.chain([high]).map(narrow).collect::<Vec<_>>())
}

fn count<V: Number>(
    plan: &mut Plan<'_>,
    edges: &Buffer<V>,
    mut totals: SliceMut<'_, Untyped>,
) -> Result<()> {
    let (x, len, bins) = (plan.expr(0), plan.len(0), totals.len());
    let mut counts = plan.scratch::<u32>(bins)?;
    // A share is large beside the bins, which its block clears and adds up.
    let (threads, share) = match plan.schedule() {
        Schedule::Cpu if edges.is_empty() => (1, (16 * bins).clamp(1 << 16, 1 << 20)),
        Schedule::Cpu => (warp::SIZE, (16 * bins).clamp(1 << 16, 1 << 20)),
        _ => (256, 1 << 14),
    };
    for first in (0..len.max(1)).step_by(PIECE) {
        let (end, source) = (len.min(first + PIECE), plan.placeholder()?);
        plan.fill(&mut counts, 0u32);
        let call = match plan.schedule() {
            Schedule::Cpu if threads == 1 && bins <= FEW_BINS => {
                count_bins::<V, FEW_BINS, 4>(source, first, end, share, edges, &mut counts)
            }
            Schedule::Cpu => {
                count_bins::<V, CPU_BINS, 1>(source, first, end, share, edges, &mut counts)
            }
            _ => count_bins::<V, GPU_BINS, 1>(source, first, end, share, edges, &mut counts),
        };
        plan.launch_fused(Grid::blocks((end - first).div_ceil(share)).block(threads), call, &x)?;
        let mut sum = counts.expr().cast_to(totals.ty());
        if first > 0 {
            sum = sum.combine(BinaryOp::Add, totals.expr())?;
        }
        plan.eval(&mut totals, sum)?;
    }
    Ok(())
}

/// Counts of the elements of a buffer, a slice or an expression.
///
/// ```
/// # use gpubridge_ops::prelude::*;
/// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
/// let x = stream.upload(&[0u8, 3, 1, 3])?;
/// assert_eq!(stream.download(&stream.bincount(&x, 4)?).wait()?, [1, 1, 0, 2]);
/// assert_eq!(stream.download(&stream.histogram(&x, 2, 1.0..=3.0)?).wait()?, [1, 2]);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
pub trait Histograms: crate::sealed::Sealed {
    /// How many elements have each value below `bins`. Any other value fails the launch.
    fn bincount<'a, T: Integer>(
        &self,
        x: impl Into<Input<'a, T>>,
        bins: usize,
    ) -> Result<Buffer<i64>>;

    /// How many elements lie in each of `bins` equal parts of `range`. A part has its lower edge, and
    /// the last has both. NaNs, and elements outside, are not counted.
    fn histogram<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        bins: usize,
        range: RangeInclusive<f64>,
    ) -> Result<Buffer<i64>>;
}

impl Histograms for Stream {
    fn bincount<'a, T: Integer>(
        &self,
        x: impl Into<Input<'a, T>>,
        bins: usize,
    ) -> Result<Buffer<i64>> {
        self.run(&HISTOGRAM, Arguments::new().input(x).set("bins", bins as u64))?.take()
    }

    fn histogram<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        bins: usize,
        range: RangeInclusive<f64>,
    ) -> Result<Buffer<i64>> {
        let arguments = Arguments::new().input(x).set("bins", bins as u64);
        self.run(&HISTOGRAM, arguments.set("low", *range.start()).set("high", *range.end()))?.take()
    }
}
