//! The product on a CPU, in the manner of GotoBLAS. A block is one gang, whose lanes lie along a row
//! of `c`. It packs a slab of `b` that stays in the second-level cache, and multiplies that by one
//! strip of `a` after another, which stays in the first.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::Sizes;
use crate::products::Product;

/// Rows in a strip. With two vectors to a gang on AVX2, or four on AVX-512, their sums fill three
/// quarters of the registers.
const ROWS: usize = 6;
/// Steps of `k` in a slab.
const DEPTH: usize = 256;
/// The most columns in a slab.
const WIDTH: usize = 256;

pub(super) fn launch<T: Product>(
    plan: &mut Plan<'_>,
    sizes: Sizes,
    a: Slice<'_, T>,
    b: Slice<'_, T>,
    c: SliceMut<'_, T>,
) -> Result<()> {
    let Sizes { m, n, count, .. } = sizes;
    let device = plan.device();
    let (vector, gang) =
        if device.architecture.as_deref() == Some("avx512") { (16, 256) } else { (8, 64) };
    let lanes = n.min(gang / size_of::<T>()).next_power_of_two().max(vector);

    // Each block packs its own slab, so cut no finer than will keep the cores evenly busy.
    let cores = device.compute_units.unwrap_or(1) as usize;
    let wanted = (cores * 4).div_ceil(count);
    let part = |len: usize, parts: usize, unit| len.div_ceil(parts).next_multiple_of(unit);
    let across = n.div_ceil(WIDTH * 4 / size_of::<T>());
    let height = part(m, wanted.div_ceil(across), ROWS).max(16 * ROWS);
    let width = part(n, across.max(cores.div_ceil(count * m.div_ceil(height))), lanes);
    let grid = Grid::blocks([n.div_ceil(width), m.div_ceil(height), count]).block(lanes);
    plan.launch(grid, matmul(sizes, height, width, a, b, c))
}

#[kernel]
fn matmul<T: Product>(sizes: Sizes, height: usize, width: usize, a: &[T], b: &[T], c: &mut [T]) {
    let Sizes { m, k, n, a_step, .. } = sizes;
    let (lane, lanes) = (thread::local_x(), block::size_x());
    // The slab is a run of panels, each as wide as the gang.
    let slab = block::shared::<[T; DEPTH * WIDTH]>();
    let strip = block::shared::<[[T; DEPTH]; ROWS]>();

    let (top, left, z) = (block::id_y() * height, block::id_x() * width, block::id_z());
    let panels = width.min(n - left).div_ceil(lanes).min(WIDTH / lanes);
    for start in (0..k).step_by(DEPTH) {
        let depth = DEPTH.min(k - start);
        for step in 0..depth {
            let row = (z * k + start + step) * n;
            for panel in 0..panels {
                let column = left + panel * lanes + lane;
                slab[(panel * DEPTH + step) * lanes + lane] =
                    if column < n { b[row + column] } else { T::ZERO };
            }
        }
        for top in (top..m.min(top + height)).step_by(ROWS) {
            block::barrier();
            for part in 0..depth.div_ceil(lanes).min(DEPTH / lanes) {
                let step = part * lanes + lane;
                if step < depth {
                    #[unroll]
                    for i in 0..ROWS {
                        strip[i][step] = a[z * a_step + (top + i).min(m - 1) * k + start + step];
                    }
                }
            }
            block::barrier();
            for panel in 0..panels {
                let column = left + panel * lanes + lane;
                let corner = (z * m + top) * n + column;
                let mut sums = [T::ZERO; ROWS];
                if start > 0 && column < n {
                    #[unroll]
                    for i in 0..ROWS {
                        if top + i < m {
                            sums[i] = c[corner + i * n];
                        }
                    }
                }
                for step in 0..depth {
                    let b = slab[(panel * DEPTH + step) * lanes + lane];
                    #[unroll]
                    for i in 0..ROWS {
                        sums[i] = sums[i].add_product(strip[i][step], b);
                    }
                }
                if column < n {
                    #[unroll]
                    for i in 0..ROWS {
                        if top + i < m {
                            c[corner + i * n] = sums[i];
                        }
                    }
                }
            }
        }
    }
}
