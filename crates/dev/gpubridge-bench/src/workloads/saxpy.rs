//! `2.5 * x + y`: the speed of memory.

use anyhow::Result;
use gpubridge::Buffer;
use rayon::prelude::*;

use crate::data::{Floats, N};
use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Zip};

const OPENCL: &str = "
    kernel void k(global float *out, global const float *x, global const float *y) {
        const size_t i = get_global_id(0);
        out[i] = 2.5f * x[i] + y[i];
    }";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (x, y) = (&*Floats::uniform(N, -1.0..1.0, 1)?, &*Floats::uniform(N, -1.0..1.0, 2)?);
    let exact = (x, y).into_par_iter().map(|(&x, &y)| 2.5 * f64::from(x) + f64::from(y));
    let reference = Reference::new(exact.collect());

    let stream = bench.device.default_stream();
    let (xs, ys) = (stream.upload(x)?, stream.upload(y)?);
    let ours = |out: &mut Buffer<_>| stream.eval_into(out, 2.5 * xs.expr() + ys.expr())?.wait();
    bench.gpubridge(&reference, ours)?;

    // SAFETY: each thread has an element of each.
    unsafe { bench.opencl(&reference, ours, OPENCL, &[N], &[x, y]) }?;

    bench.rayon(&reference, |out| {
        (out, x, y).into_par_iter().for_each(|(out, x, y)| *out = 2.5 * x + y);
    })?;

    bench.intrinsics(&reference, ours, |isa, out| isa.zip::<Saxpy>(out, x, y))
}

struct Saxpy;

impl Zip for Saxpy {
    #[inline(always)]
    fn run<V: Vector>(out: &mut [f32], x: &[f32], y: &[f32]) {
        let inputs = x.chunks_exact(V::LANES).zip(y.chunks_exact(V::LANES));
        for (out, (x, y)) in out.chunks_exact_mut(V::LANES).zip(inputs) {
            V::load(x).mul_add(V::splat(2.5), V::load(y)).stream(out);
        }
    }
}
