//! Dealing a long row's keys into buckets of about equal size, in one pass over memory. Every key of
//! a bucket is below those of the next, so the buckets can be sorted apart, each within a core's cache.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::sift::{Parts, Sifting};
use super::survey::{BUCKET, BUCKETS, Splitters, Survey};
use super::{Order, Pairs, PairsMut, in_fours};
use crate::segments::cores;

/// Moves `input` to its buckets in `output`. It gives where each starts, and where the keys end that
/// still have to be sorted. `spare` is as long as the keys.
pub(super) fn deal<K: Integer, V: Element, const PAIRS: bool>(
    plan: &mut Plan<'_>,
    order: Order<K>,
    (keys, values): Pairs<'_, K, V>,
    (to_keys, to_values): PairsMut<'_, K, V>,
    spare: SliceMut<'_, K>,
) -> Result<Buffer<usize>> {
    let survey = Survey::of(plan, order, keys)?;
    let part = keys.len().div_ceil(2 * cores(plan)).max(4 * BUCKET);
    let count = keys.len().div_ceil(part);
    let sifting = Sifting::of::<K, PAIRS>(plan, &survey, part, keys, &mut *spare)?;
    let rest = spare.slice(..)?;
    let parts = || sifting.parts(keys, rest);

    let mut labels = plan.scratch(keys.len())?;
    let grid = Grid::blocks([part.div_ceil(LABELS), count]);
    plan.launch(grid, label(survey.splitters(), parts(), &mut labels))?;
    let (grid, mut counts) = (Grid::blocks(count), plan.scratch(count * survey.buckets)?);
    plan.launch(grid, count_labels(survey.splitters(), parts(), &labels, &mut counts))?;
    let mut bounds = plan.scratch(2 * survey.buckets)?;
    let call = scatter::<K, V, PAIRS>(
        survey.splitters(),
        parts(),
        &labels,
        &counts,
        &mut bounds,
        values,
        to_keys,
        to_values,
    );
    plan.launch(grid, call)?;
    Ok(bounds)
}

/// The keys that a block labels.
const LABELS: usize = 1 << 14;

/// Gives each key the number of its bucket. This is a launch of its own so that it runs on vectors.
#[kernel(block = 32)]
fn label<K: Integer>(splitters: Splitters<'_, K>, parts: Parts<'_, K>, labels: &mut [u16]) {
    let is_sifted = parts.sifted(&splitters) > 0;
    let (start, end) = parts.range(is_sifted, block::id_y());
    let first = start + block::id_x() * LABELS;
    let len = end.saturating_sub(first).min(LABELS);
    let mut label = |i: usize| labels[i] = splitters.bucket(parts.key(is_sifted, i)) as u16;
    // Whole runs need no masks.
    let rest = first + len - len % warp::SIZE;
    for at in (first..rest).step_by(warp::SIZE) {
        label(at + warp::lane());
    }
    if warp::lane() < len % warp::SIZE {
        label(rest + warp::lane());
    }
}

/// Counts how many keys of this thread's part each bucket gets.
#[kernel(block = 1)]
fn count_labels<K: Integer>(
    splitters: Splitters<'_, K>,
    parts: Parts<'_, K>,
    labels: &[u16],
    counts: &mut [u32],
) {
    let (own, buckets) = (block::id_x(), counts.len() / block::count_x());
    // Neighbours take turns at four tallies, so that a run of one label is no chain of additions.
    let tallies = block::shared::<[[u32; 4]; BUCKETS]>();
    for bucket in 0..buckets {
        tallies[bucket] = [0; 4];
    }
    let sifted = parts.sifted(&splitters);
    for number in 0..sifted {
        tallies[splitters.bucket(splitters.common[number])][0] = parts.tally(own, number) as u32;
    }
    let (start, end) = parts.range(sifted > 0, own);
    in_fours(labels, start, end, |_, label, turn| tallies[label as usize % BUCKETS][turn] += 1);
    for bucket in 0..buckets {
        counts[own * buckets + bucket] = tallies[bucket].iter().sum();
    }
}

/// Moves the pairs of this thread's part to their buckets. The first also notes the `bounds` of each.
#[kernel(block = 1)]
fn scatter<K: Integer, V: Element, const PAIRS: bool>(
    splitters: Splitters<'_, K>,
    parts: Parts<'_, K>,
    labels: &[u16],
    counts: &[u32],
    bounds: &mut [usize],
    values: &[V],
    to_keys: &mut [K],
    to_values: &mut [V],
) {
    let (own, buckets) = (block::id_x(), bounds.len() / 2);
    let next = block::shared::<[usize; BUCKETS]>();
    let mut end = 0;
    for bucket in 0..buckets {
        let start = end;
        for other in 0..block::count_x() {
            if other == own {
                next[bucket] = end;
            }
            end += counts[other * buckets + bucket] as usize;
        }
        if own == 0 {
            bounds[2 * bucket] = start;
            bounds[2 * bucket + 1] = end;
        }
    }
    let is_sifted = parts.sifted(&splitters) > 0;
    for number in 0..splitters.common_count() {
        let bucket = splitters.bucket(splitters.common[number]);
        if own == 0 {
            bounds[2 * bucket + 1] = bounds[2 * bucket];
        }
        if is_sifted {
            parts.restore(&splitters, own, number, to_keys, next[bucket]);
            next[bucket] += parts.tally(own, number);
        }
    }
    let (start, end) = parts.range(is_sifted, own);
    let mut deal = |is_sifted: bool| {
        in_fours(labels, start, end, |i, label, _| {
            let bucket = label as usize % BUCKETS;
            let place = next[bucket];
            to_keys[place] = parts.key(is_sifted, i);
            next[bucket] = place + 1;
            if PAIRS {
                to_values[place] = values[i];
            }
        });
    };
    // Each copy of the loop then has one source.
    if !PAIRS && is_sifted { deal(true) } else { deal(false) }
}
