//! A sparse matrix, in compressed rows of 8 to 24 entries, times a vector: indirect loads.

use anyhow::Result;
use gpubridge::prelude::*;

use super::{Piece, compare, noise};
use crate::data::Floats;
use crate::measure::{Bench, Reference};
use crate::simd::Vector;

#[kernel]
fn product(starts: &[u32], columns: &[u32], values: &[f32], x: &[f32], out: &mut [f32]) {
    let row = thread::global_x();
    let mut sum = 0.0f32;
    for i in starts[row] as usize..starts[row + 1] as usize {
        sum += values[i] * x[columns[i] as usize];
    }
    out[row] = sum;
}

/// It has about `N` entries, near the diagonal.
pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let rows = N / 16;
    let starts = noise(rows + 1, |row, random| 16 * row as u32 + random % 9)?;
    let columns = noise(N + 16, |i, random| ((i / 16 + random as usize % 4096) % rows) as u32)?;
    let (values, x) =
        (Floats::uniform(N + 16, -1.0..1.0, 1)?, Floats::uniform(rows, -1.0..1.0, 2)?);
    let matrix = Matrix {
        starts: bytemuck::cast_slice(&starts),
        columns: bytemuck::cast_slice(&columns),
        values: &values,
        x: &x,
    };
    let term =
        |i: u32| f64::from(values[i as usize]) * f64::from(x[matrix.columns[i as usize] as usize]);
    let reference = Reference::new(
        matrix.starts.windows(2).map(|row| (row[0]..row[1]).map(term).sum()).collect(),
    );

    let stream = bench.device.default_stream();
    let (starts, columns) = (stream.upload(matrix.starts)?, stream.upload(matrix.columns)?);
    let (values, x) = (stream.upload(matrix.values)?, stream.upload(matrix.x)?);
    compare(
        bench,
        &reference,
        |out| stream.launch(rows, product(&starts, &columns, &values, &x, out))?.wait(),
        matrix,
    )
}

struct Matrix<'a> {
    starts: &'a [u32],
    columns: &'a [u32],
    values: &'a [f32],
    x: &'a [f32],
}

impl Piece<f32> for Matrix<'_> {
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [f32]) {
        for (out, row) in out.iter_mut().zip(self.starts[start..].windows(2)) {
            let row = row[0] as usize..row[1] as usize;
            let entries = self.values[row.clone()].iter().zip(&self.columns[row]);
            // SAFETY: every column was made as a remainder by the vector's length.
            *out = entries
                .map(|(value, &column)| value * unsafe { self.x.get_unchecked(column as usize) })
                .sum();
        }
    }
}
