//! Sorting many spans of an array, each in place and by one thread. A span is a row, or a bucket.
//!
//! Radix passes go from the least significant digit, over the range that the span's own keys cover.
//! They skip the low bits if the high ones should tell nearly all keys apart, and an insertion sort
//! then settles the few ties. So keys of 64 bits take no more passes than keys of 32. If the ties turn
//! out to be many, the passes run again on every bit, which keeps the work linear.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::{Order, PairsMut, in_fours};
use crate::segments::cores;

/// The most bits in a digit, at which its counts still fit the first-level cache.
const BITS: u32 = 12;
const DIGITS: usize = 1 << BITS;

/// A span with more keys than this outgrows the second-level cache. Its digits have `FAR_BITS`, since
/// a core cannot keep up more streams of writes to memory.
const NEAR: usize = 1 << 18;
const FAR_BITS: u32 = 9;

/// The moves that insertion may take for each key, before it gives up.
const MOVES: usize = 4;

/// About how many keys a block takes. All its spans use the same scratch memory, which so stays cached.
const SHARE: usize = 1 << 19;

/// Where the spans lie. They are in order, and do not overlap.
#[derive(Clone, Copy)]
pub(super) enum Spans<'a> {
    /// Rows of this length.
    Rows(usize),
    /// The start and the end of each.
    Buckets(&'a Buffer<usize>),
}

/// Sorts each span of `pairs`. `spare` is as long as those.
pub(super) fn sort<K: Integer, V: Element, const PAIRS: bool>(
    plan: &mut Plan<'_>,
    order: Order<K>,
    spans: Spans<'_>,
    (keys, values): PairsMut<'_, K, V>,
    spare: PairsMut<'_, K, V>,
) -> Result<()> {
    let (count, len, listed) = match spans {
        Spans::Rows(len) => (keys.len() / len, len, plan.placeholder()?),
        Spans::Buckets(bounds) => (bounds.len() / 2, 0, bounds.as_slice()),
    };
    let blocks = (keys.len() / SHARE).max(cores(plan) * 4);
    let layout = Layout { count, len, each: count.div_ceil(blocks) };
    let grid = Grid::blocks(count.div_ceil(layout.each));
    let call = sort_spans::<K, V, PAIRS>(order, layout, listed, keys, values, spare.0, spare.1);
    plan.launch(grid, call)
}

#[kernel]
#[derive(Clone, Copy)]
struct Layout {
    count: usize,
    /// The length of every span, unless their bounds are listed.
    len: usize,
    /// The most spans that a block takes.
    each: usize,
}

/// A warp finds the range of each of its spans, and then its first thread sorts that.
#[kernel(block = 32)]
fn sort_spans<K: Integer, V: Element, const PAIRS: bool>(
    order: Order<K>,
    layout: Layout,
    listed: &[usize],
    keys: &mut [K],
    values: &mut [V],
    spare_keys: &mut [K],
    spare_values: &mut [V],
) {
    let next = block::shared::<[u32; DIGITS]>();
    let bound = |span: usize, side: usize| {
        if listed.is_empty() { (span + side) * layout.len } else { listed[2 * span + side] }
    };
    // Buckets go to the blocks in turn, since those that need sorting may all lie together.
    let (first, step, end) = match listed.is_empty() {
        true => {
            (block::id_x() * layout.each, 1, layout.count.min((block::id_x() + 1) * layout.each))
        }
        false => (block::id_x(), block::count_x(), layout.count),
    };
    // The place of the longest span has room for any.
    let (mut room, mut longest) = (0, 0);
    for span in (first..end).step_by(step) {
        if bound(span, 1) - bound(span, 0) > longest {
            (room, longest) = (bound(span, 0), bound(span, 1) - bound(span, 0));
        }
    }
    let mut sorter = Sorter::<K, V, PAIRS> {
        own: (keys, values),
        spare: (spare_keys, spare_values),
        next,
        room,
    };
    for span in (first..end).step_by(step) {
        sorter.sort(order, bound(span, 0), bound(span, 1));
    }
}

/// The keys, with their values if there are `PAIRS`, and the memory that sorting a span takes.
#[kernel]
struct Sorter<'a, K, V, const PAIRS: bool> {
    own: (&'a mut [K], &'a mut [V]),
    spare: (&'a mut [K], &'a mut [V]),
    /// Where this block's part of `spare` begins.
    room: usize,
    /// For each digit, where its next key goes.
    next: &'a mut [u32; DIGITS],
}

/// How the keys of one span are ordered: as `rank` of each, less `least`, or else in reverse.
#[kernel]
#[derive(Clone, Copy)]
struct Range {
    least: usize,
    /// How many bits those differences have.
    bits: u32,
    is_reversed: bool,
}

#[kernel]
impl<K: Integer, V: Element, const PAIRS: bool> Sorter<'_, K, V, PAIRS> {
    /// Integers serve as their own ranks. So do floats of one sign with no NaN among them, which saves
    /// several instructions at every look at a key.
    fn sort(&mut self, order: Order<K>, start: usize, end: usize) {
        let Order { sign, infinity } = order;
        let (least, greatest) = bounds(self.own.0, start, end, |key| key ^ sign);
        if least >= greatest {
            return;
        }
        let range = |least: K, width: K, is_reversed| Range {
            least: least.cast(),
            bits: K::BITS - width.leading_zeros(),
            is_reversed,
        };
        let is_negative = order.is_float() && greatest <= infinity;
        let is_positive = least >= sign && greatest <= sign + infinity;
        if !order.is_float() || is_negative || is_positive {
            let range = range(least ^ sign, greatest - least, is_negative);
            if warp::lane() == 0 {
                self.sort_by(start, end, range, |key| key);
            }
        } else {
            let rank = |key| order.float_rank(key);
            let (least, greatest) = bounds(self.own.0, start, end, rank);
            if warp::lane() == 0 {
                self.sort_by(start, end, range(least, greatest - least, false), rank);
            }
        }
    }

    fn sort_by(&mut self, start: usize, end: usize, range: Range, rank: impl Fn(K) -> K) {
        let (len, bits) = (end - start, range.bits);
        // There is no sense in more counts than keys.
        let widest = if len > NEAR { FAR_BITS } else { len.max(32).ilog2().min(BITS) };
        // With sixteen values for each key, ties are few. Passes come in pairs, there and back.
        let enough = (len.ilog2() + 4).next_multiple_of(2 * widest);
        let mut skipped = bits.saturating_sub(enough);
        loop {
            let (mut shift, mut passes) = (skipped, (bits - skipped).div_ceil(widest));
            while passes > 0 {
                let (own, spare) = (&mut self.own, &mut self.spare);
                let digit = Digit { range, shift, width: (bits - shift).div_ceil(passes) };
                digit.pass::<K, V, PAIRS>((own, start), (spare, self.room), len, self.next, &rank);
                shift += digit.width;
                if passes == 1 {
                    own.0[start..end].copy_from_slice(&spare.0[self.room..self.room + len]);
                    if PAIRS {
                        own.1[start..end].copy_from_slice(&spare.1[self.room..self.room + len]);
                    }
                    break;
                }
                let digit = Digit { range, shift, width: (bits - shift).div_ceil(passes - 1) };
                digit.pass::<K, V, PAIRS>((spare, self.room), (own, start), len, self.next, &rank);
                (shift, passes) = (shift + digit.width, passes - 2);
            }
            let flip = if range.is_reversed { K::GREATEST } else { K::ZERO };
            let exact = |key| rank(key).wrapping_sub(range.least.cast()) ^ flip;
            if skipped == 0 || self.insert(start, end, exact) {
                return;
            }
            skipped = 0;
        }
    }

    /// An insertion sort, which stops and gives `false` once it has made too many moves. Equal keys
    /// keep their order either way.
    fn insert(&mut self, start: usize, end: usize, rank: impl Fn(K) -> K) -> bool {
        let (keys, values) = (&mut *self.own.0, &mut *self.own.1);
        let (mut greatest, mut moves) = (K::ZERO, 0);
        for from in start..end {
            let key = keys[from];
            if rank(key) >= greatest {
                greatest = rank(key);
            } else if moves <= MOVES * (end - start) {
                let mut to = from;
                while to > start && rank(keys[to - 1]) > rank(key) {
                    keys[to] = keys[to - 1];
                    if PAIRS {
                        values.swap(to - 1, to);
                    }
                    to -= 1;
                }
                keys[to] = key;
                moves += from - to;
            } else {
                return false;
            }
        }
        true
    }
}

/// The least and the greatest rank of the keys in `start..end`.
#[kernel]
fn bounds<K: Integer>(keys: &[K], start: usize, end: usize, rank: impl Fn(K) -> K) -> (K, K) {
    let (mut least, mut greatest) = (K::GREATEST, K::ZERO);
    let mut include = |i: usize| {
        (least, greatest) = (least.min(rank(keys[i])), greatest.max(rank(keys[i])));
    };
    let rest = end - (end - start) % warp::SIZE;
    for at in (start..rest).step_by(warp::SIZE) {
        include(at + warp::lane());
    }
    if rest + warp::lane() < end {
        include(rest + warp::lane());
    }
    // This is a barrier too, after which the first thread may overwrite what the others have read.
    block::broadcast((warp::min(least), warp::max(greatest)), 0)
}

/// The `width` bits from `shift` on, of a key's place in its span's `range`.
#[kernel]
#[derive(Clone, Copy)]
struct Digit {
    range: Range,
    shift: u32,
    width: u32,
}

#[kernel]
impl Digit {
    /// A counting sort of `len` pairs, between two arrays that each come with the first place.
    fn pass<K: Integer, V: Element, const PAIRS: bool>(
        self,
        (from, start): (&(&mut [K], &mut [V]), usize),
        (to, first): (&mut (&mut [K], &mut [V]), usize),
        len: usize,
        next: &mut [u32; DIGITS],
        rank: impl Fn(K) -> K,
    ) {
        let mask = ((1usize << self.width) - 1) % DIGITS;
        let digit = |key: K| {
            (rank(key).cast::<usize>().wrapping_sub(self.range.least) >> self.shift) & mask
        };
        for digit in 0..mask + 1 {
            next[digit] = 0;
        }
        in_fours(from.0, start, start + len, |_, key, _| next[digit(key)] += 1);
        let (flip, mut place) = (if self.range.is_reversed { mask } else { 0 }, first as u32);
        for digit in 0..mask + 1 {
            let count = &mut next[(digit ^ flip) & mask];
            (*count, place) = (place, place + *count);
        }
        in_fours(from.0, start, start + len, |i, key, _| {
            let place = next[digit(key)];
            to.0[place as usize] = key;
            next[digit(key)] = place + 1;
            if PAIRS {
                to.1[place as usize] = from.1[i];
            }
        });
    }
}
