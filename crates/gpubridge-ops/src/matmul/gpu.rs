//! The product on a GPU. A block of 16 × 16 threads computes a square tile of `c`, and each thread a
//! square of that in registers. Slabs of `a` and `b` pass through shared memory, and the next are
//! fetched while these are multiplied.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::Sizes;
use crate::products::Product;

const THREADS: usize = 256;
/// Elements in a slab: the narrower the tile, the deeper the slab.
const SLAB: usize = 1024;
const FETCHES: usize = SLAB / THREADS;
/// Spreads the writes that transpose `a` over the banks, and keeps its rows aligned for vectors.
const PADDING: usize = 4;

pub(super) fn launch<T: Product>(
    plan: &mut Plan<'_>,
    sizes: Sizes,
    a: Slice<'_, T>,
    b: Slice<'_, T>,
    c: SliceMut<'_, T>,
) -> Result<()> {
    let Sizes { m, n, count, .. } = sizes;
    let grid = |side: usize| [n.div_ceil(side), m.div_ceil(side), count];
    // A large tile is the most efficient, as long as it is mostly used and most of the device is too.
    let units = plan.device().compute_units.unwrap_or(1) as usize;
    let suits = |side| m.min(n) > side / 2 && grid(side).iter().product::<usize>() >= units / 2;
    let (side, call) = if size_of::<T>() == 4 && suits(128) {
        (128, matmul::<T, 8>(sizes, a, b, c))
    } else if suits(64) {
        (64, matmul::<T, 4>(sizes, a, b, c))
    } else {
        (16, matmul::<T, 1>(sizes, a, b, c))
    };
    plan.launch(Grid::blocks(grid(side)), call)
}

#[kernel(block = 256)]
fn matmul<T: Product, const OWN: usize>(sizes: Sizes, a: &[T], b: &[T], c: &mut [T]) {
    let Sizes { m, k, n, a_step, .. } = sizes;
    let (side, t) = (16 * OWN, thread::local_x());
    let depth = SLAB / side;
    let a_slab = block::shared::<[T; SLAB + SLAB / 16 * PADDING]>();
    let b_slab = block::shared::<[T; SLAB]>();
    let (top, left, z) = (block::id_y() * side, block::id_x() * side, block::id_z());

    // Where this thread's rows of `a` and column of `b` start. Beyond an edge of `c` any will do.
    let (mut rows, column) = ([0; FETCHES], z * k * n + (left + t % side).min(n - 1));
    #[unroll]
    for i in 0..FETCHES {
        rows[i] = z * a_step + (top + t / depth + i * THREADS / depth).min(m - 1) * k;
    }
    // Beyond `k` the product must be -0, which alone changes no sum.
    let fetch = |start: usize| {
        let mut next = [((-0.0f32).cast::<T>(), T::ZERO); FETCHES];
        #[unroll]
        for i in 0..FETCHES {
            let step = start + t % depth;
            if step < k {
                next[i].0 = a[rows[i] + step];
            }
            let step = start + t / side + i * THREADS / side;
            if step < k {
                next[i].1 = b[column + step * n];
            }
        }
        next
    };
    // A thread's rows and columns come in runs of four, each of which is one read of shared memory.
    let run = OWN.min(4);
    let own = |place: usize, i: usize| place * run + (i / run * 16 * run + i % run);

    let mut sums = [[T::ZERO; OWN]; OWN];
    let mut next = fetch(0);
    for start in (0..k).step_by(depth) {
        block::barrier();
        #[unroll]
        for i in 0..FETCHES {
            a_slab[t % depth * (side + PADDING) + t / depth + i * THREADS / depth] = next[i].0;
            b_slab[t + i * THREADS] = next[i].1;
        }
        block::barrier();
        next = fetch(start + depth);
        #[unroll]
        for step in 0..depth {
            let mut row = [T::ZERO; OWN];
            #[unroll]
            for j in 0..OWN {
                row[j] = b_slab[own(t % 16, j) + step * side];
            }
            #[unroll]
            for i in 0..OWN {
                let a = a_slab[own(t / 16, i) + step * (side + PADDING)];
                #[unroll]
                for j in 0..OWN {
                    sums[i][j] = sums[i][j].add_product(a, row[j]);
                }
            }
        }
    }
    #[unroll]
    for i in 0..OWN {
        #[unroll]
        for j in 0..OWN {
            let (row, column) = (top + own(t / 16, i), left + own(t % 16, j));
            if row < m && column < n {
                c[(z * m + row) * n + column] = sums[i][j];
            }
        }
    }
}
