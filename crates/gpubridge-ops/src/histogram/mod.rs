//! Counting the elements in each bin.
//!
//! A block counts its share in shared memory, and adds that to the totals at the end. Only where the
//! bins do not fit there does each element go to the totals.

mod edges;

use std::ops::RangeInclusive;

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::operation::{Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Error, Operation, Result, Schedule, Type, Untyped};

use self::edges::{Range, spanning_edges};
use crate::types::{is_real, widened, with_type};

/// How many elements fall in each bin.
pub static HISTOGRAM: Operation =
    Operation::new("histogram", "How many elements have each value, or lie in each bin", histogram)
        .writes_everything()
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

/// Adds an element to its bin. With `BY_VALUE` it is its own bin, and there are no edges.
#[kernel(helper)]
fn tally<V: Number, const BY_VALUE: bool>(x: V, edges: &[V], bins: usize, counts: &mut [u32]) {
    if BY_VALUE {
        // A branch proves the index, which an assertion would not.
        if x.cast::<usize>() < bins {
            atomic::add(&mut counts[x.cast::<usize>()], 1);
        } else {
            panic!(
                "`histogram`: an element is negative, or not below `bins`, which is {bins}; \
                 give more `bins`, or `low` and `high`"
            );
        }
    } else if const { V::TYPE.is_int() } {
        // Distances from the first edge wrap, so they order signed and unsigned integers alike.
        let (low, mut bin, mut end) = (edges[0], 0, edges.len() - 1);
        if end > 0 && x - low <= edges[end] - low {
            while end - bin > 1 {
                let middle = (bin + end) / 2;
                if x - low < edges[middle] - low { end = middle } else { bin = middle }
            }
            atomic::add(&mut counts[bin], 1);
        }
    } else {
        let (low, high, last) = (edges[0], edges[bins], bins as u32 - 1);
        if (x >= low) & (x <= high) {
            // Rounding can put this estimate a few bins out, so the edges decide.
            let mut bin = ((x - low) / (high - low) * bins.cast()).cast::<u32>().min(last);
            loop {
                let below = x < edges[bin as usize];
                let above = (x >= edges[(bin + 1) as usize]) & (bin < last);
                // Both hold only if the launch that made the edges has failed, and left them in no
                // order. A GPU runs this one all the same, so the search must end for any edges.
                if below == above {
                    break;
                }
                bin = bin + above as u32 - below as u32;
            }
            atomic::add(&mut counts[bin as usize], 1);
        }
    }
}

/// Each block counts `share` of the elements `first..end`. A block of one thread takes its `COPIES` of
/// the bins in turn, so that an element seldom waits for an equal one before it.
#[kernel]
fn count_bins<V: Number, const BY_VALUE: bool, const CAPACITY: usize, const COPIES: usize>(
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
            tally::<V, BY_VALUE>(x[i], edges, counts.len(), counts);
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
                tally::<V, BY_VALUE>(x[i + k], edges, bins, &mut own[k % COPIES]);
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
                tally::<V, BY_VALUE>(elements[k], edges, bins, &mut own[0]);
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

fn histogram(plan: &mut Plan<'_>) -> Result<()> {
    let given = plan.ty(0);
    let range = Range::of(plan)?;
    let by_value = range.is_none() && !is_real(given);
    let bins = plan.number::<u32>("bins")?.unwrap_or(if by_value { 256 } else { 10 }) as usize;
    if bins == 0 {
        return Err(plan.error("takes at least 1 bin, not 0"));
    }
    let most = if by_value { i32::MAX as usize } else { MAX_RANGE_BINS };
    Error::check_limit("bins in a histogram", bins as u64, most as u64)?;
    let ty = plan.output_type(Type::I64, |ty| ty.is_int() && ty.size() >= 4)?;
    let totals = plan.output(ty, &[bins])?;
    // Other devices may lack `f64`. Integer edges give the same counts, by a search.
    let avoids_f64 = plan.schedule() != Schedule::Cpu;
    match (widened(given), range) {
        // A negative element becomes one that no bin has.
        (wide, _) if by_value => with_type!(wide.unsigned(), V in [u32, u64] => {
            let no_edges = plan.scratch::<V>(0)?;
            count::<V, true>(plan, &no_edges, totals)
        }),
        (wide, Some(range)) if wide.is_int() && (range.exceeds_exact_floats() || avoids_f64) => {
            let edges = range.integer_edges(plan, bins, wide.is_signed())?;
            count::<u64, false>(plan, &edges, totals)
        }
        (wide, _) => {
            with_type!(if wide.is_float() { wide } else { Type::F64 }, V in [f32, f64] => {
                let edges = match range {
                    Some(range) => range.edges::<V>(plan, bins).and_then(|edges| plan.upload(&edges))?,
                    None => spanning_edges::<V>(plan, bins)?,
                };
                count::<V, false>(plan, &edges, totals)
            })
        }
    }
}

fn count<V: Number, const BY_VALUE: bool>(
    plan: &mut Plan<'_>,
    edges: &Buffer<V>,
    totals: SliceMut<'_, Untyped>,
) -> Result<()> {
    let (x, len, bins) = (plan.expr(0), plan.len(0), totals.len());
    let mut counts = plan.scratch::<u32>(bins)?;
    // A share is large beside the bins, which its block clears and adds up.
    let (threads, share) = match plan.schedule() {
        Schedule::Cpu if BY_VALUE => (1, (16 * bins).clamp(1 << 16, 1 << 20)),
        Schedule::Cpu => (warp::SIZE, (16 * bins).clamp(1 << 16, 1 << 20)),
        _ => (256, 1 << 14),
    };
    for first in (0..len.max(1)).step_by(PIECE) {
        let (end, source) = (len.min(first + PIECE), plan.placeholder()?);
        plan.fill(&mut counts, 0u32);
        let kernel = match plan.schedule() {
            Schedule::Cpu if threads == 1 && bins <= FEW_BINS => {
                count_bins::<V, BY_VALUE, FEW_BINS, 4>
            }
            Schedule::Cpu => count_bins::<V, BY_VALUE, CPU_BINS, 1>,
            _ => count_bins::<V, BY_VALUE, GPU_BINS, 1>,
        };
        let call = kernel(source, first, end, share, edges, &mut counts);
        plan.launch_fused(Grid::blocks((end - first).div_ceil(share)).block(threads), call, &x)?;
        let mut sum = counts.expr().cast_to(totals.ty());
        if first > 0 {
            sum = sum.combine(BinaryOp::Add, totals.expr())?;
        }
        plan.eval(totals, sum)?;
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
    /// the last has both. NaNs, and elements outside, are not counted. Parts that are too fine for
    /// floats to tell their edges apart are refused.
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
