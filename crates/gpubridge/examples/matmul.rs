//! A tiled matrix product: shared memory, barriers, generics and an unrolled loop.

use anyhow::{Result, ensure};
use gpubridge::ir::math::sin;
use gpubridge::prelude::*;

/// An element of a row-major matrix, or zero beyond its edges.
#[kernel]
fn element<T: Float>(matrix: &[T], [rows, columns]: [usize; 2], row: usize, column: usize) -> T {
    if row < rows && column < columns { matrix[row * columns + column] } else { T::ZERO }
}

/// `c = a b`, where `a` is m × k and `b` is k × n. Each block computes one tile of `c`.
#[kernel(block = [TILE, TILE])]
fn multiply<T: Float, const TILE: usize>(shape: [usize; 3], a: &[T], b: &[T], c: &mut [T]) {
    let [m, k, n] = shape;
    let a_tile = block::shared::<[[T; TILE]; TILE]>();
    let b_tile = block::shared::<[[T; TILE]; TILE]>();
    let (x, y) = (thread::local_x(), thread::local_y());
    let (column, row) = (thread::global_x(), thread::global_y());

    let mut sum = T::ZERO;
    for start in (0..k).step_by(TILE) {
        // Threads beyond the edge of `c` still help to load, and must reach the barriers.
        a_tile[y][x] = element(a, [m, k], row, start + x);
        b_tile[y][x] = element(b, [k, n], start + y, column);
        block::barrier();
        #[unroll]
        for i in 0..TILE {
            sum = a_tile[y][i].mul_add(b_tile[i][x], sum);
        }
        block::barrier();
    }
    if row < m && column < n {
        c[row * n + column] = sum;
    }
}

fn check(device: &Device, [m, k, n]: [usize; 3]) -> Result<Vec<f32>> {
    let matrix = |len: usize| Vec::from_iter((0..len).map(|i| sin(i as f32 * 0.7)));
    let (a, b) = (matrix(m * k), matrix(k * n));

    let stream = device.default_stream();
    let (left, right, mut c) = (stream.upload(&a)?, stream.upload(&b)?, stream.alloc(m * n)?);
    stream.launch([n, m], multiply::<f32, 16>([m, k, n], &left, &right, &mut c))?;

    let c = stream.download(&c).wait()?;
    for (i, &got) in c.iter().enumerate().step_by(m.div_ceil(40)) {
        let expected = (0..k).fold(0.0, |sum, j| a[i / n * k + j].mul_add(b[j * n + i % n], sum));
        ensure!(got == expected, "element {i} is {got}, not {expected}");
    }
    println!("a product of {m} × {k} and {k} × {n} has the host's bits");
    Ok(c)
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    check(&gpubridge::default_device()?, [1000, 700, 900]).map(drop)
}

#[cfg(test)]
mod golden;

#[test]
fn a_product_with_ragged_edges_is_right() -> Result<()> {
    check(&gpubridge::default_device()?, [19, 37, 21])?;
    golden::check(0x9754_12b7_6e15_1663, |device| check(device, [19, 37, 21]))
}
