//! Sifting the common keys out of a long row, at the speed of vectors. Keys without values need only be
//! counted, and written out again where they belong. The others are packed together, to be sorted.

use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{OnDevice, Result};

use super::survey::{COMMON, Splitters, Survey};

/// The runs of 32 keys that are compared with each common key together. Their marks fill a `u64`.
const RUNS: usize = 2;
const STEP: usize = RUNS * warp::SIZE;
/// The steps that are marked before any is packed. Packing mispredicts branches, which would hold up the loads.
const BATCH: usize = 64;

/// What sifting has found in each part of a row.
pub(super) struct Sifting {
    part: usize,
    left: Buffer<usize>,
    tallies: Buffer<u32>,
    is_mixed: Buffer<bool>,
}

impl Sifting {
    /// Sifts each `part` of `keys` into its own place in `rest`, unless they have values to be moved.
    pub(super) fn of<K: Integer, const PAIRS: bool>(
        plan: &mut Plan<'_>,
        survey: &Survey<K>,
        part: usize,
        keys: Slice<'_, K>,
        rest: SliceMut<'_, K>,
    ) -> Result<Self> {
        let parts = if PAIRS { 0 } else { keys.len().div_ceil(part) };
        let (mut left, mut is_mixed) = (plan.scratch(parts)?, plan.scratch(parts)?);
        let mut tallies = plan.scratch(parts * COMMON)?;
        if !PAIRS {
            let splitters = survey.splitters();
            let call = sift(splitters, part, keys, rest, &mut left, &mut tallies, &mut is_mixed);
            plan.launch(Grid::blocks(parts), call)?;
        }
        Ok(Self { part, left, tallies, is_mixed })
    }

    pub(super) fn parts<'a, K: Integer>(
        &'a self,
        keys: Slice<'a, K>,
        rest: Slice<'a, K>,
    ) -> OnDevice<'a, Parts<'a, K>> {
        Parts::on_device(self.part, keys, rest, &self.left, &self.tallies, &self.is_mixed)
    }
}

/// The parts of a row, which have been sifted if it has common keys and no values.
#[kernel]
pub(super) struct Parts<'a, K> {
    /// The length of each part but the last.
    pub(super) len: usize,
    keys: &'a [K],
    /// The keys that are left, from the start of each part on, and how many each part has.
    rest: &'a [K],
    left: &'a [usize],
    /// How often each part has each common key.
    tallies: &'a [u32],
    /// Whether some of those differ in their bits, as zeros and NaNs can.
    is_mixed: &'a [bool],
}

#[kernel]
impl<K: Integer> Parts<'_, K> {
    /// How many common keys have been sifted out.
    pub(super) fn sifted(&self, splitters: &Splitters<'_, K>) -> usize {
        if self.left.is_empty() { 0 } else { splitters.common_count() }
    }

    /// Where a part's keys begin and end that still have to be dealt.
    pub(super) fn range(&self, is_sifted: bool, part: usize) -> (usize, usize) {
        let start = part * self.len;
        (
            start,
            if is_sifted { start + self.left[part] } else { self.keys.len().min(start + self.len) },
        )
    }

    /// The key at a position in such a range.
    pub(super) fn key(&self, is_sifted: bool, i: usize) -> K {
        if is_sifted { self.rest[i] } else { self.keys[i] }
    }

    /// How often common key `number` was sifted out of a part.
    pub(super) fn tally(&self, part: usize, number: usize) -> usize {
        self.tallies[part * COMMON + number] as usize
    }

    /// Writes those keys again, from `start` on.
    pub(super) fn restore(
        &self,
        splitters: &Splitters<'_, K>,
        part: usize,
        number: usize,
        to: &mut [K],
        start: usize,
    ) {
        let (order, common) = (splitters.order, splitters.common[number]);
        let (end, size) = (start + self.tally(part, number), common & !order.sign);
        if !self.is_mixed[part] || size != K::ZERO && size <= order.infinity {
            let rest = end - (end - start) % 8;
            for first in (start..rest).step_by(8) {
                #[unroll]
                for i in 0..8 {
                    to[first + i] = common;
                }
            }
            to[rest..end].fill(common);
            return;
        }
        // Equal keys keep their order. This copies every key, and moves on only past the equal ones.
        let (mut from, mut place) = (part * self.len, start);
        while place < end {
            let key = self.keys[from];
            to[place] = key;
            place += (order.float_rank(key) == order.float_rank(common)) as usize;
            from += 1;
        }
    }
}

/// A warp sifts each part. It leaves the last few keys as they are, common or not, and those follow
/// their equals into the same bucket.
#[kernel(block = 32)]
fn sift<K: Integer>(
    splitters: Splitters<'_, K>,
    part: usize,
    keys: &[K],
    rest: &mut [K],
    left: &mut [usize],
    tallies: &mut [u32],
    is_mixed: &mut [bool],
) {
    let (order, count, lane) = (splitters.order, splitters.common_count(), warp::lane());
    if count == 0 {
        return;
    }
    let own_tallies = block::shared::<[[u32; warp::SIZE]; COMMON]>();
    for number in 0..count {
        own_tallies[number][lane] = 0;
    }
    let start = block::id_x() * part;
    let end = keys.len().min(start + part);
    let whole = end - (end - start) % STEP;
    let (mut to, mut differences) = (start, K::ZERO);
    // Tallies the common keys of a step, and gives a bit for each of its others.
    let mut mark = |at: usize| {
        // The common key that each key equals. It stays the key's complement, which never does, if there is none.
        let (mut own, mut ranks, mut found) = ([K::ZERO; RUNS], [K::ZERO; RUNS], [K::ZERO; RUNS]);
        #[unroll]
        for run in 0..RUNS {
            own[run] = keys[at + run * warp::SIZE + lane];
            ranks[run] = order.rank(own[run]);
            found[run] = !own[run];
        }
        for number in 0..count {
            let (common, mut tally) = (splitters.common[number], own_tallies[number][lane]);
            let rank = order.rank(common);
            #[unroll]
            for run in 0..RUNS {
                if ranks[run] == rank {
                    found[run] = common;
                    tally += 1;
                }
            }
            own_tallies[number][lane] = tally;
        }
        let mut marks = 0u64;
        #[unroll]
        for run in 0..RUNS {
            let is_left = found[run] == !own[run];
            differences |= if is_left { K::ZERO } else { found[run] ^ own[run] };
            marks |= (warp::ballot(is_left) as u64) << (run * warp::SIZE);
        }
        marks
    };
    let batch = block::shared::<[u64; BATCH]>();
    for first in (start..whole).step_by(BATCH * STEP) {
        let (steps, mut place) = (((whole - first) / STEP).min(BATCH), to);
        for step in 0..steps {
            let marks = mark(first + step * STEP);
            to += marks.count_ones() as usize;
            if lane == 0 {
                batch[step] = marks;
            }
        }
        if lane == 0 {
            for step in 0..steps {
                let mut marks = batch[step];
                while marks != 0 {
                    rest[place] = keys[first + step * STEP + marks.trailing_zeros() as usize];
                    marks &= marks - 1;
                    place += 1;
                }
            }
        }
    }
    for i in (lane..end - whole).step_by(warp::SIZE) {
        rest[to + i] = keys[whole + i];
    }
    for number in 0..count {
        let tally = warp::sum(own_tallies[number][lane]);
        if lane == 0 {
            tallies[block::id_x() * COMMON + number] = tally;
        }
    }
    let differs = warp::any(differences != K::ZERO);
    if lane == 0 {
        left[block::id_x()] = to - start + end - whole;
        is_mixed[block::id_x()] = differs;
    }
}
