//! Many products of matrices whose sides are at most 4, on a CPU: a stack of transforms, or one
//! applied to many points. The sizes and strides are compiled in. So there is no loop, and the JIT can
//! load and store whole vectors.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::operands::{Job, Operands, Sizes};
use crate::products::Product;

const SIDE: usize = 4;

/// The fewest elements of a result that repay compiling a kernel for its shape.
const MANY: usize = 1 << 15;

/// Whether the product is such a one, with points for the rows of `a` if it has any.
pub(super) fn suits(job: &Job<'_>) -> bool {
    let Sizes { m, k, n, .. } = job.sizes;
    k <= SIDE && n <= SIDE && (m <= SIDE || m >= 2 * warp::SIZE) && job.count() * m * n >= MANY
}

pub(super) fn launch<T: Product>(mut job: Job<'_>) -> Result<()> {
    let (m, count) = (job.sizes.m, job.count());
    job.compile_in_numbers_up_to(SIDE * SIDE);
    if m <= SIDE {
        job.launch(count, |it| matmul_small::<T, SIDE>(it))
    } else {
        job.launch([m, count], |it| matmul_small::<T, 1>(it))
    }
}

/// A thread computes each row of the result if `ROWS` is 1, and otherwise each whole matrix.
#[kernel]
fn matmul_small<T: Product, const ROWS: usize>(mut it: Operands<'_, T>) {
    let Sizes { m, k, n, a, b, .. } = it.sizes;
    let (z, top, rows) = if ROWS == 1 {
        (thread::global_y(), thread::global_x(), 1)
    } else {
        (thread::global_x(), 0, m)
    };
    let (a_start, b_start) = it.sizes.starts(z);
    let mut sums = [[T::ZERO; SIDE]; ROWS];
    #[unroll]
    for at in 0..SIDE * ROWS * SIDE {
        let (step, i, j) = (at / (ROWS * SIDE), at / SIDE % ROWS, at % SIDE);
        if step < k && i < rows && j < n {
            let factor = it.a[a.line(a_start, top + i) + a.step(step)];
            sums[i][j] = sums[i][j].add_product(factor, it.b[b.line(b_start, j) + b.step(step)]);
        }
    }
    #[unroll]
    for at in 0..ROWS * SIDE {
        let (i, j) = (at / SIDE, at % SIDE);
        if i < rows && j < n {
            it.give(z, top + i, j, sums[i][j]);
        }
    }
}
