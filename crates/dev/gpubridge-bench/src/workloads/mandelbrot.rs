//! Escape times on 1024² points, up to 256 steps: a loop that neighbours leave at different times.

use anyhow::Result;
use gpubridge::prelude::*;
use rayon::prelude::*;

use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Work};

pub(crate) const SIDE: usize = 1024;
const STEPS: u32 = 256;
const PIXEL: f32 = 3.0 / SIDE as f32;

#[kernel]
pub(crate) fn mandelbrot(out: &mut [u32]) {
    let (col, row) = (thread::global_x(), thread::global_y());
    let (cr, ci) = (col as f32 * PIXEL - 2.0, row as f32 * PIXEL - 1.5);
    let (mut zr, mut zi, mut n) = (0.0f32, 0.0f32, 0u32);
    while n < STEPS && zr * zr + zi * zi <= 4.0 {
        let next = zr * zr - zi * zi + cr;
        zi = 2.0 * zr * zi + ci;
        zr = next;
        n += 1;
    }
    out[row * SIDE + col] = n;
}

/// The same loop on the host, in the given float type.
macro_rules! escape_time {
    ($float:ty, $at:expr) => {{
        let (col, row, pixel) = (($at % SIDE) as $float, ($at / SIDE) as $float, PIXEL as $float);
        let (cr, ci) = (col * pixel - 2.0, row * pixel - 1.5);
        let (mut zr, mut zi, mut n) = (0.0, 0.0, 0);
        while n < STEPS && zr * zr + zi * zi <= 4.0 {
            (zr, zi, n) = (zr * zr - zi * zi + cr, 2.0 * zr * zi + ci, n + 1);
        }
        n as $float
    }};
}

const OPENCL: &str = "
    kernel void k(global float *out) {
        const int col = get_global_id(0), row = get_global_id(1);
        const float cr = col * (3.0f / 1024) - 2.0f, ci = row * (3.0f / 1024) - 1.5f;
        float zr = 0.0f, zi = 0.0f;
        int n = 0;
        for (; n < 256 && zr * zr + zi * zi <= 4.0f; n++) {
            const float next = zr * zr - zi * zi + cr;
            zi = 2.0f * zr * zi + ci;
            zr = next;
        }
        out[row * 1024 + col] = n;
    }";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let exact = (0..SIDE * SIDE).into_par_iter().map(|at| escape_time!(f64, at));
    // Points on the boundary escape at other steps in `f32`.
    let reference = Reference { values: exact.collect(), tolerance: 3e-2 };

    let stream = bench.device.default_stream();
    let ours = |out: &mut Buffer<_>| stream.launch([SIDE, SIDE], mandelbrot(out))?.wait();
    bench.gpubridge(&reference, ours)?;

    // SAFETY: each thread writes its own point.
    unsafe { bench.opencl(&reference, ours, OPENCL, &[SIDE, SIDE], &[]) }?;

    bench.rayon(&reference, |out| {
        let points = out.par_iter_mut().enumerate().with_max_len(4 * SIDE);
        points.for_each(|(at, out)| *out = escape_time!(f32, at));
    })?;

    let cr: Vec<_> = (0..SIDE).map(|col| col as f32 * PIXEL - 2.0).collect();
    bench.intrinsics(&reference, ours, |isa, out| {
        out.par_chunks_mut(SIDE).enumerate().with_max_len(4).for_each(|(row, out)| {
            isa.run(Row { out, cr: &cr, ci: row as f32 * PIXEL - 1.5 });
        });
    })
}

struct Row<'a> {
    out: &'a mut [f32],
    cr: &'a [f32],
    ci: f32,
}

impl Work for Row<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        if V::REGISTERS > 16 { self.interleaved::<V, 4>() } else { self.interleaved::<V, 2>() }
    }
}

impl Row<'_> {
    /// `K` vectors at a time, to hide the latency of a step. A point that has escaped never comes
    /// back, so only the counts need the mask.
    #[inline(always)]
    fn interleaved<V: Vector, const K: usize>(self) {
        let [zero, one, four, ci] =
            [V::splat(0.0), V::splat(1.0), V::splat(4.0), V::splat(self.ci)];
        let width = K * V::LANES;
        for (out, cr) in self.out.chunks_exact_mut(width).zip(self.cr.chunks_exact(width)) {
            let (mut zr, mut zi, mut n) = ([zero; K], [zero; K], [zero; K]);
            for _ in 0..STEPS {
                let mut alive = 0;
                for k in 0..K {
                    let (rr, ii) = (zr[k] * zr[k], zi[k] * zi[k]);
                    let inside = (rr + ii).at_most(four);
                    n[k] = n[k].add_where(inside, one);
                    alive |= V::lanes(inside);
                    zi[k] = (zr[k] + zr[k]).mul_add(zi[k], ci);
                    zr[k] = rr - ii + V::load(&cr[k * V::LANES..]);
                }
                if alive == 0 {
                    break;
                }
            }
            for (n, out) in n.into_iter().zip(out.chunks_exact_mut(V::LANES)) {
                n.store(out);
            }
        }
    }
}
