//! `x + 1` on 64 elements, launched and waited for: the cost of a call.

use anyhow::Result;
use gpubridge::Buffer;
use rayon::prelude::*;

use crate::data::Floats;
use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Work};

const OPENCL: &str = "
    kernel void k(global float *out, global const float *x) {
        out[get_global_id(0)] = x[get_global_id(0)] + 1.0f;
    }";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let x = &*Floats::uniform(64, 0.0..1.0, 1)?;
    let reference = Reference::new(x.iter().map(|&x| f64::from(x) + 1.0).collect());

    let stream = bench.device.default_stream();
    let xs = stream.upload(x)?;
    let ours = |out: &mut Buffer<_>| stream.eval_into(out, xs.expr() + 1.0)?.wait();
    bench.gpubridge(&reference, ours)?;

    // SAFETY: each thread has an element of each.
    unsafe { bench.opencl(&reference, ours, OPENCL, &[x.len()], &[x]) }?;

    bench.rayon(&reference, |out| (out, x).into_par_iter().for_each(|(out, x)| *out = x + 1.0))?;

    // A plain call on this thread, so most of its time is that of reading the clock.
    bench.intrinsics(&reference, ours, |isa, out| isa.run(AddOne { out, x }))
}

struct AddOne<'a> {
    out: &'a mut [f32],
    x: &'a [f32],
}

impl Work for AddOne<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (out, x) in self.out.chunks_exact_mut(V::LANES).zip(self.x.chunks_exact(V::LANES)) {
            (V::load(x) + V::splat(1.0)).store(out);
        }
    }
}
