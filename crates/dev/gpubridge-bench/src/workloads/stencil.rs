//! The mean of five neighbours over the inside of a 4096² grid: memory, with unaligned rows.

use anyhow::Result;
use gpubridge::prelude::*;
use rayon::prelude::*;

use crate::data::Floats;
use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Work};

const SIDE: usize = 4096;
pub(crate) const INNER: usize = SIDE - 2;

#[kernel]
pub(crate) fn stencil(a: &[f32], out: &mut [f32]) {
    let (col, row) = (thread::global_x(), thread::global_y());
    let i = (row + 1) * SIDE + col + 1;
    out[row * INNER + col] = 0.2 * (a[i] + a[i - SIDE] + a[i + SIDE] + a[i - 1] + a[i + 1]);
}

/// The five terms for each element of a row of the result.
fn terms(a: &[f32], row: usize) -> [&[f32]; 5] {
    let i = (row + 1) * SIDE + 1;
    [i, i - SIDE, i + SIDE, i - 1, i + 1].map(|start| &a[start..][..INNER])
}

#[inline(always)]
fn mean([a, b, c, d, e]: [&[f32]; 5], col: usize) -> f32 {
    0.2 * (a[col] + b[col] + c[col] + d[col] + e[col])
}

const OPENCL: &str = "
    kernel void k(global float *out, global const float *a) {
        const size_t col = get_global_id(0), row = get_global_id(1), i = (row + 1) * 4096 + col + 1;
        out[row * 4094 + col] = 0.2f * (a[i] + a[i - 4096] + a[i + 4096] + a[i - 1] + a[i + 1]);
    }";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let a = &*Floats::uniform(SIDE * SIDE, 0.0..1.0, 1)?;
    let exact = (0..INNER * INNER).into_par_iter().map(|at| {
        0.2 * terms(a, at / INNER).iter().map(|term| f64::from(term[at % INNER])).sum::<f64>()
    });
    let reference = Reference::new(exact.collect());

    let stream = bench.device.default_stream();
    let grid = stream.upload(a)?;
    let ours = |out: &mut Buffer<_>| stream.launch([INNER, INNER], stencil(&grid, out))?.wait();
    bench.gpubridge(&reference, ours)?;

    // SAFETY: an inner point's neighbours are all in the grid.
    unsafe { bench.opencl(&reference, ours, OPENCL, &[INNER, INNER], &[a]) }?;

    bench.rayon(&reference, |out| {
        out.par_chunks_exact_mut(INNER).enumerate().for_each(|(row, out)| {
            let terms = terms(a, row);
            out[..INNER].iter_mut().enumerate().for_each(|(col, out)| *out = mean(terms, col));
        });
    })?;

    bench.intrinsics(&reference, ours, |isa, out| {
        let bands = out.par_chunks_mut(BAND * INNER).enumerate();
        bands.for_each(|(band, out)| isa.run(Band { out, first: BAND * band, a }));
    })
}

/// Rows that one thread takes at a time.
const BAND: usize = 32;

struct Band<'a> {
    out: &'a mut [f32],
    first: usize,
    a: &'a [f32],
}

impl Work for Band<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (out, row) in self.out.chunks_exact_mut(INNER).zip(self.first..) {
            // Whole cache lines are streamed, and the ends of the row are stored one by one.
            let terms = terms(self.a, row);
            let start = out.as_ptr().align_offset(64).min(INNER);
            let end = INNER - (INNER - start) % 16;
            for col in (0..start).chain(end..INNER) {
                out[col] = mean(terms, col);
            }
            for col in (start..end).step_by(V::LANES) {
                let mut sum = V::load(&terms[0][col..]);
                for term in &terms[1..] {
                    sum = sum + V::load(&term[col..]);
                }
                (V::splat(0.2) * sum).stream(&mut out[col..]);
            }
        }
    }
}
