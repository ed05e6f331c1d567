//! Choosing the buckets of a long row, from a sample of its keys.
//!
//! Equal ranges of keys would leave skewed keys nearly all in one bucket. So a sample decides, as in a
//! sample sort, and a table takes the place of the search among splitters. A key's *cell* in that table
//! is its distance from a *pivot*, as a float with a few digits. Cells are thus fine where keys crowd,
//! whether those are spread evenly or over many orders of magnitude.
//!
//! A key that makes up much of the sample is *common*. It gets a bucket to itself, which needs no sorting.
//!
//! Rounding never reverses the order of two keys, so any sample and any pivot give the same result.

use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{OnDevice, Result};

use super::Order;
use super::spans::{self, Spans};

/// The most buckets. A core cannot keep up more streams of writes to memory.
pub(super) const BUCKETS: usize = 512;
/// The fewest keys that a bucket is meant to hold.
pub(super) const BUCKET: usize = 1 << 13;
/// The keys that are sampled for each bucket.
const SAMPLES: usize = 16;
/// A common key is over one in so many, and so there are fewer than this. A rarer one would not repay
/// comparing every key with it.
pub(super) const COMMON: usize = 64;

/// What a sample has told of a row.
pub(super) struct Survey<K> {
    pub(super) buckets: usize,
    order: Order<K>,
    cell_bits: u32,
    pivot: Buffer<K>,
    table: Buffer<u32>,
    common: Buffer<K>,
    common_count: Buffer<usize>,
}

impl<K: Integer> Survey<K> {
    pub(super) fn of(plan: &mut Plan<'_>, order: Order<K>, keys: Slice<'_, K>) -> Result<Self> {
        let buckets = (keys.len() / BUCKET).next_power_of_two().clamp(2, BUCKETS);
        let len = SAMPLES * buckets;
        let (mut sample, mut spare) = (plan.scratch(len)?, plan.scratch(len)?);
        let mut none = (plan.scratch(0)?, plan.scratch(0)?);
        plan.launch(len, draw(keys, &mut sample))?;
        let own = (sample.as_mut_slice(), none.0.as_mut_slice());
        let spare = (spare.as_mut_slice(), none.1.as_mut_slice());
        spans::sort::<K, u32, false>(plan, order, Spans::Rows(len), own, spare)?;

        // The sign, the exponent, and digits enough for half the buckets to lie within a factor of two.
        let cell_bits = 9 + (buckets / 2).ilog2();
        let (mut pivot, mut table) = (plan.scratch(1)?, plan.scratch(1 << cell_bits)?);
        let (mut common, mut common_count) = (plan.scratch(COMMON)?, plan.scratch(1)?);
        let call = divide(
            order,
            cell_bits,
            &mut sample,
            &mut pivot,
            &mut table,
            &mut common,
            &mut common_count,
        );
        plan.launch(Grid::blocks(1), call)?;
        Ok(Self { buckets, order, cell_bits, pivot, table, common, common_count })
    }

    pub(super) fn splitters(&self) -> OnDevice<'_, Splitters<'_, K>> {
        let Self { order, cell_bits, pivot, table, common, common_count, .. } = self;
        Splitters::on_device(*order, *cell_bits, pivot, table, common, common_count)
    }
}

/// A [`Survey`], as a kernel sees it.
#[kernel]
pub(super) struct Splitters<'a, K> {
    pub(super) order: Order<K>,
    cell_bits: u32,
    pivot: &'a [K],
    /// Each cell's bucket, if there were no common keys.
    table: &'a [u32],
    /// The common keys in order, and how many there are.
    pub(super) common: &'a [K],
    common_count: &'a [usize],
}

#[kernel]
impl<K: Integer> Splitters<'_, K> {
    pub(super) fn common_count(&self) -> usize {
        self.common_count[0].min(COMMON)
    }

    /// Each common key cuts its cell's bucket in three: the keys below it, those equal, and those above.
    pub(super) fn bucket(&self, key: K) -> usize {
        let mut bucket = self.table[cell(self.order, key, self.pivot[0], self.cell_bits)];
        let rank = self.order.rank(key);
        for i in 0..self.common_count() {
            let common = self.order.rank(self.common[i]);
            bucket += (rank >= common) as u32 + (rank > common) as u32;
        }
        bucket as usize
    }
}

/// A number of so many `bits` that never falls as `key` rises. The zeros share one, and NaNs are last.
/// The pivot is finite.
#[kernel]
fn cell<K: Integer>(order: Order<K>, key: K, pivot: K, bits: u32) -> usize {
    let distance = if order.is_float() && K::BITS == 32 {
        f32::from_bits(key.cast()) - f32::from_bits(pivot.cast())
    } else if order.is_float() && K::BITS == 64 {
        (f64::from_bits(key.cast()) - f64::from_bits(pivot.cast())) as f32
    } else {
        let (key, pivot) = (order.rank(key), order.rank(pivot));
        let size = (key.max(pivot) - key.min(pivot)).cast::<f32>();
        if key < pivot { -size } else { size }
    };
    // Adding +0 turns −0 into +0.
    let distance = distance + 0.0;
    let rank = if distance < 0.0 { !distance.to_bits() } else { distance.to_bits() | 1 << 31 };
    (if distance.is_nan() { u32::MAX } else { rank } >> (32 - bits)) as usize
}

/// Steps of the golden ratio cover the keys evenly, and fall in with no period of theirs.
#[kernel]
fn draw<K: Integer>(keys: &[K], sample: &mut [K]) {
    let i = thread::global_x();
    let fraction = (i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    sample[i] = keys[fraction.mul_high(keys.len() as u64) as usize];
}

/// The end of the run of equal keys that begins at `first`.
#[kernel]
fn run_end<K: Integer>(order: Order<K>, sorted: &[K], first: usize) -> usize {
    let mut end = first + 1;
    while end < sorted.len() && order.rank(sorted[end]) == order.rank(sorted[first]) {
        end += 1;
    }
    end
}

/// Moves the common keys of a sorted `sample` to `common`, and the others to the front. It gives how
/// many there are of each.
#[kernel]
fn set_apart<K: Integer>(order: Order<K>, sample: &mut [K], common: &mut [K]) -> (usize, usize) {
    // A common key adds two buckets, so it must take away the samples of more than two.
    let often = (sample.len() / COMMON).max(2 * SAMPLES);
    let (mut first, mut covered) = (0, 0);
    while first < sample.len() {
        let end = run_end(order, sample, first);
        if end - first > often {
            covered += end - first;
        }
        first = end;
    }
    // Sifting the keys costs about a quarter as much as sorting them.
    if covered < sample.len() / 4 {
        return (0, sample.len());
    }
    let (mut first, mut count, mut others) = (0, 0, 0);
    while first < sample.len() {
        let end = run_end(order, sample, first);
        if end - first > often {
            common[count] = sample[first];
            count += 1;
        } else {
            for i in first..end {
                sample[others] = sample[i];
                others += 1;
            }
        }
        first = end;
    }
    (count, others)
}

/// Finds the common keys of a sorted `sample`. From the others it chooses the pivot, and gives each
/// cell its bucket.
#[kernel(block = 1)]
fn divide<K: Integer>(
    order: Order<K>,
    cell_bits: u32,
    sample: &mut [K],
    pivot: &mut [K],
    table: &mut [u32],
    common: &mut [K],
    common_count: &mut [usize],
) {
    let (count, len) = set_apart(order, sample, common);
    common_count[0] = count;

    // The pivot is the point nearest zero in the sample's range, less the outliers at each end.
    let mut origin = K::ZERO;
    if len > 0 {
        let (low, high) = (sample[len / 8], sample[len - 1 - len / 8]);
        if order.rank(low) > order.rank(origin) {
            origin = low;
        } else if order.rank(high) < order.rank(origin) {
            origin = high;
        }
    }
    if order.is_float() && origin & !order.sign >= order.infinity {
        origin = K::ZERO;
    }
    pivot[0] = origin;

    table.fill(0);
    for i in 0..len {
        table[cell(order, sample[i], origin, cell_bits)] += 1;
    }
    // A cell goes by its middle sample, so that one with a bucket's worth has that bucket to itself.
    let last = (sample.len() / SAMPLES - 2 * count - 1) as u32;
    let mut before = 0;
    for cell in table {
        let samples = *cell;
        *cell = ((before + samples / 2) / SAMPLES as u32).min(last);
        before += samples;
    }
}
