//! The launch planner: from a count of threads to grids that a driver accepts.

use std::array::from_fn;
use std::ops::Range;

use crate::{Error, Limits, Result};

/// Threads in a block when nobody has a wish: enough to hide latency on any GPU.
const DEFAULT_BLOCK: u32 = 256;

/// Whole blocks that cover a launch's threads.
///
/// ```
/// use gpubridge_abstractions::{Limits, GridPlan};
/// let plan = GridPlan::new([5000, 1, 1], None, &Limits::default().grid([8, 1, 1]))?;
/// assert_eq!((plan.block, plan.blocks), ([256, 1, 1], [20, 1, 1]));
/// let pieces: Vec<_> = plan.pieces().map(|piece| (piece.first[0], piece.blocks[0])).collect();
/// assert_eq!(pieces, [(0, 8), (8, 8), (16, 4)]);
/// # Ok::<(), gpubridge_abstractions::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GridPlan {
    /// Threads in a block, along each axis.
    pub block: [u32; 3],
    /// Blocks in the whole launch, along each axis.
    pub blocks: [u64; 3],
    max_grid: [u64; 3],
}

/// A box of a plan's blocks that is small enough for one call of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// The place of its first block in the whole launch.
    pub first: [u64; 3],
    /// Its blocks along each axis.
    pub blocks: [u64; 3],
}

impl GridPlan {
    /// Covers `threads` with blocks of the shape `block`, or of one that suits them.
    pub fn new(threads: [u64; 3], block: Option<[u32; 3]>, limits: &Limits) -> Result<Self> {
        let block = block.unwrap_or_else(|| Self::choose_block(threads, DEFAULT_BLOCK, limits));
        Self::check_block(block, limits)?;
        let blocks = from_fn(|axis| threads[axis].div_ceil(block[axis].into()));
        let plan = Self { block, blocks, max_grid: limits.grid.map(|limit| limit.max(1)) };
        Self::count(plan.threads())?;
        Ok(plan)
    }

    /// A shape of at most `size` threads. Rows come first, so that accesses coalesce, but a launch
    /// with several rows gets tiles, whose threads share their neighbours in the cache.
    pub fn choose_block(threads: [u64; 3], size: u32, limits: &Limits) -> [u32; 3] {
        let mut left = size.min(limits.block_threads).max(1);
        let rows = threads[1].saturating_mul(threads[2]).clamp(1, 4) as u32;
        let widest = [(left >> rows.ilog2()).max(32), u32::MAX, u32::MAX];
        from_fn(|axis| {
            let needed = (threads[axis].min(left.into()) as u32).next_power_of_two();
            let extent = needed.min(left).min(widest[axis]).min(limits.block[axis]).max(1);
            left /= extent;
            extent
        })
    }

    /// Succeeds if a device with these limits can run blocks of this shape.
    pub fn check_block(block: [u32; 3], limits: &Limits) -> Result<()> {
        if block.contains(&0) {
            return Err(Error::invalid(format!("the block {block:?} has no threads")));
        }
        let threads = block.iter().fold(1, |n: u64, &extent| n.saturating_mul(extent.into()));
        Error::check_limit("threads in a block", threads, limits.block_threads.into())?;
        block.iter().zip(limits.block).try_for_each(|(&extent, limit)| {
            Error::check_limit("threads along one axis of a block", extent.into(), limit.into())
        })
    }

    /// The number of threads in a box, if a launch can have so many.
    #[inline]
    pub fn count(threads: [u64; 3]) -> Result<u64> {
        let count = threads[0].saturating_mul(threads[1]).saturating_mul(threads[2]);
        Error::check_limit("threads in a launch", count, i64::MAX as u64).map(|()| count)
    }

    /// The threads of its whole blocks, along each axis.
    pub fn threads(&self) -> [u64; 3] {
        from_fn(|axis| self.blocks[axis].saturating_mul(self.block[axis].into()))
    }

    /// The pieces that together hold each block once. There are none if there are no threads.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> + use<> {
        let Self { blocks, max_grid, .. } = *self;
        let [nx, ny, nz] = from_fn(|axis| blocks[axis].div_ceil(max_grid[axis]));
        (0..nx.saturating_mul(ny).saturating_mul(nz)).map(move |i| {
            let place = [i % nx, i / nx % ny, i / nx / ny];
            let first: [u64; 3] = from_fn(|axis| place[axis] * max_grid[axis]);
            Piece { first, blocks: from_fn(|axis| max_grid[axis].min(blocks[axis] - first[axis])) }
        })
    }

    /// The pieces that together hold each block in `range` once. Blocks are numbered along x first, and
    /// the range ends within the plan.
    pub fn pieces_of(&self, mut range: Range<u64>) -> impl Iterator<Item = Piece> + use<> {
        let Self { blocks: all @ [nx, ny, _], max_grid, .. } = *self;
        std::iter::from_fn(move || {
            let Range { start, end } = Some(range.clone()).filter(|range| !range.is_empty())?;
            let first = [start % nx, start / nx % ny, start / nx / ny];
            let (mut blocks, mut count) = ([1; 3], 1);
            // A piece takes several rows only if they are whole, and likewise several planes.
            for axis in 0..3 {
                let room = (all[axis] - first[axis]).min(max_grid[axis]);
                blocks[axis] = room.min((end - start) / count);
                count *= blocks[axis];
                if blocks[axis] < all[axis] {
                    break;
                }
            }
            range.start += count;
            Some(Piece { first, blocks })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of each block of the pieces, in order.
    fn numbers(plan: &GridPlan, pieces: impl Iterator<Item = Piece>) -> Vec<u64> {
        let ([nx, ny, _], mut numbers) = (plan.blocks, Vec::new());
        for Piece { first, blocks } in pieces {
            assert!(blocks.iter().zip(plan.max_grid).all(|(&n, limit)| (1..=limit).contains(&n)));
            for i in 0..blocks.iter().product() {
                let (x, y, z) =
                    (i % blocks[0], i / blocks[0] % blocks[1], i / blocks[0] / blocks[1]);
                numbers.push(first[0] + x + nx * (first[1] + y + ny * (first[2] + z)));
            }
        }
        numbers
    }

    #[test]
    fn pieces_hold_each_block_once() {
        let limits = Limits::default().grid([4, 3, 2]);
        let plan = GridPlan::new([70, 7, 5], Some([8, 1, 1]), &limits).unwrap();
        let mut seen = numbers(&plan, plan.pieces());
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..9 * 7 * 5));
    }

    #[test]
    fn the_pieces_of_a_range_hold_just_its_blocks() {
        for grid in [[2, 9, 9], [9, 3, 9], [9, 9, 2], [9; 3]] {
            let limits = Limits::default().grid(grid);
            let plan = GridPlan::new([3, 4, 5], Some([1; 3]), &limits).unwrap();
            for range in (0..=60).flat_map(|end| (0..=end).map(move |start| start..end)) {
                assert!(grid != [9; 3] || plan.pieces_of(range.clone()).count() <= 5);
                assert!(numbers(&plan, plan.pieces_of(range.clone())).into_iter().eq(range));
            }
        }
    }

    #[test]
    fn chosen_blocks_suit_the_launch_and_the_limits() {
        let block = |threads, limits| GridPlan::new(threads, None, &limits).unwrap().block;
        let limits = Limits::default();
        assert_eq!(block([1 << 40, 1, 1], limits), [256, 1, 1]);
        assert_eq!(block([5, 1, 1], limits), [8, 1, 1]);
        assert_eq!(block([4096, 4096, 1], limits), [64, 4, 1]);
        assert_eq!(block([1, 1, 9999], limits.block([1024, 1024, 64])), [1, 1, 64]);
        assert_eq!(block([9999, 1, 1], limits.block_threads(48)), [48, 1, 1]);
    }

    #[test]
    fn impossible_launches_are_errors_and_empty_ones_have_no_pieces() {
        let plan = |threads, block| GridPlan::new(threads, Some(block), &Limits::default());
        assert!(matches!(plan([u64::MAX, 2, 1], [2, 1, 1]), Err(Error::Limit { .. })));
        assert!(matches!(plan([1; 3], [64, 32, 1]), Err(Error::Limit { requested: 2048, .. })));
        assert!(matches!(plan([1; 3], [0, 1, 1]), Err(Error::Invalid(_))));
        assert_eq!(plan([9, 0, 1], [1; 3]).unwrap().pieces().count(), 0);
    }
}
