//! The sort on a GPU: a pass for each byte, from the least significant. A block sorts each tile of its
//! part in shared memory, so that the keys with one digit go out together. It has a thread for each
//! digit.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::{Order, Pairs, PairsMut, accumulate};

const DIGITS: usize = 256;
const WARPS: usize = DIGITS / warp::SIZE;
/// Keys for each thread: the most at which 64-bit ones need no more than 32 KiB of shared memory.
const ITEMS: usize = 7;
const TILE: usize = DIGITS * ITEMS;
/// Enough to fill a device, and few enough for the counts to be small.
const PARTS: usize = 1024;

#[kernel]
#[derive(Clone, Copy)]
struct Pass<K> {
    order: Order<K>,
    /// Where the digit begins.
    shift: u32,
    /// Keys in each part but the last.
    part: usize,
}

#[kernel]
impl<K: Integer> Pass<K> {
    fn digit(self, key: K) -> usize {
        (self.order.rank(key) >> self.shift).cast::<usize>() % DIGITS
    }
}

pub(super) fn sort<'a, K: Integer, V: Element>(
    plan: &mut Plan<'_>,
    order: Order<K>,
    input: Pairs<'_, K, V>,
    spare: PairsMut<'a, K, V>,
    output: PairsMut<'a, K, V>,
) -> Result<()> {
    let part = input.0.len().div_ceil(PARTS).next_multiple_of(TILE).max(2 * TILE);
    let parts = input.0.len().div_ceil(part);
    let mut counts = plan.scratch::<usize>(DIGITS * (parts + 1))?;
    // The last pass must write the output.
    let (mut from, mut to) = if size_of::<K>() == 1 { (spare, output) } else { (output, spare) };
    for shift in (0..K::BITS).step_by(8) {
        let (keys, values) =
            if shift == 0 { input } else { (from.0.as_slice(), from.1.as_slice()) };
        let (pass, grid) = (Pass { order, shift, part }, Grid::blocks(parts));
        plan.launch(grid, count(pass, keys, &mut counts))?;
        plan.launch(Grid::blocks(DIGITS), accumulate(parts, &mut counts))?;
        plan.launch(grid, scatter(pass, &counts, keys, values, &mut to.0, &mut to.1))?;
        std::mem::swap(&mut from, &mut to);
    }
    Ok(())
}

#[kernel(block = 256)]
fn count<K: Integer>(pass: Pass<K>, keys: &[K], counts: &mut [usize]) {
    let (own, t) = (block::shared::<[u32; DIGITS]>(), thread::local_x());
    own[t] = 0;
    block::barrier();
    let start = block::id_x() * pass.part;
    for i in (start + t..keys.len().min(start + pass.part)).step_by(DIGITS) {
        atomic::add(&mut own[pass.digit(keys[i])], 1);
    }
    block::barrier();
    counts[t * (block::count_x() + 1) + block::id_x()] = own[t] as usize;
}

/// The lanes of this warp that have the same digit, as bits.
#[kernel]
fn peers(digit: usize) -> u32 {
    let mut peers = u32::MAX;
    for bit in 0..8u32 {
        let set = (digit >> bit) & 1 == 1;
        let votes = warp::ballot(set);
        peers &= if set { votes } else { !votes };
    }
    peers
}

#[kernel(block = 256)]
fn scatter<K: Integer, V: Element>(
    pass: Pass<K>,
    counts: &[usize],
    keys: &[K],
    values: &[V],
    to_keys: &mut [K],
    to_values: &mut [V],
) {
    let tile = block::shared::<[K; TILE]>();
    // For each warp and digit: how many keys it has, and later the slot of the first.
    let tallies = block::shared::<[[u32; DIGITS]; WARPS]>();
    // For each key, how many before it in its warp have its digit. For each slot, its key.
    let (ranks, order) = (block::shared::<[u16; TILE]>(), block::shared::<[u16; TILE]>());
    // For each digit, what takes a slot to a place in the output.
    let shifts = block::shared::<[usize; DIGITS]>();

    let (t, lane, own) = (thread::local_x(), warp::lane(), warp::id());
    let row = t * (block::count_x() + 1);
    let mut next =
        block::exclusive_sum(counts[row + block::count_x()]) + counts[row + block::id_x()];

    let first = block::id_x() * pass.part;
    for start in (first..keys.len().min(first + pass.part)).step_by(TILE) {
        let len = keys.len() - start;
        // A warp takes a run of the tile. Keys past the end take the last digit, and so the last slots.
        let index = |item: usize| (own * ITEMS + item) * warp::SIZE + lane;
        let digit = |i: usize, key: K| if i < len { pass.digit(key) } else { DIGITS - 1 };
        for warp in 0..WARPS {
            tallies[warp][t] = 0;
        }
        block::barrier();
        for item in 0..ITEMS {
            let i = index(item);
            tile[i] = if i < len { keys[start + i] } else { K::ZERO };
        }
        for item in 0..ITEMS {
            let i = index(item);
            let digit = digit(i, tile[i]);
            let peers = peers(digit);
            let (leader, mut seen) = (peers.trailing_zeros() as usize, 0);
            if lane == leader {
                seen = atomic::add(&mut tallies[own][digit], peers.count_ones());
            }
            let lower = peers & ((1 << lane) - 1);
            ranks[i] = (warp::shuffle(seen, leader) + lower.count_ones()) as u16;
        }
        block::barrier();

        let mut total = 0;
        for warp in 0..WARPS {
            total += tallies[warp][t];
        }
        let mut slot = block::exclusive_sum(total);
        shifts[t] = next - slot as usize;
        next += total as usize;
        for warp in 0..WARPS {
            let tally = tallies[warp][t];
            tallies[warp][t] = slot;
            slot += tally;
        }
        block::barrier();
        for item in 0..ITEMS {
            let i = index(item);
            order[tallies[own][digit(i, tile[i])] as usize + ranks[i] as usize] = i as u16;
        }
        block::barrier();
        for slot in (t..TILE.min(len)).step_by(DIGITS) {
            let i = order[slot] as usize;
            let place = shifts[pass.digit(tile[i])] + slot;
            to_keys[place] = tile[i];
            if !values.is_empty() {
                to_values[place] = values[start + i];
            }
        }
    }
}
