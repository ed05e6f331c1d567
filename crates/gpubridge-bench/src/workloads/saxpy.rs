//! `2.5 * x + y`: the speed of memory.

use anyhow::Result;
use rayon::prelude::*;

use crate::data::{Floats, N};
use crate::measure::{Bench, Reference};
use crate::simd::{CHUNK, Vector, Work};

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (x, y) = (&*Floats::uniform(N, -1.0..1.0, 1)?, &*Floats::uniform(N, -1.0..1.0, 2)?);
    let exact = (x, y).into_par_iter().map(|(&x, &y)| 2.5 * f64::from(x) + f64::from(y));
    let reference = Reference::new(exact.collect());

    let stream = bench.device.default_stream();
    let (xs, ys) = (stream.upload(x)?, stream.upload(y)?);
    bench
        .gpubridge(&reference, |out| stream.eval_into(out, 2.5 * xs.expr() + ys.expr())?.wait())?;

    bench.rayon(&reference, |out| {
        (out, x, y).into_par_iter().for_each(|(out, x, y)| *out = 2.5 * x + y);
    })?;

    bench.intrinsics(&reference, |isa, out| {
        let chunks = (out.par_chunks_mut(CHUNK), x.par_chunks(CHUNK), y.par_chunks(CHUNK));
        chunks.into_par_iter().for_each(|(out, x, y)| isa.run(Chunk { out, x, y }));
    })
}

struct Chunk<'a> {
    out: &'a mut [f32],
    x: &'a [f32],
    y: &'a [f32],
}

impl Work for Chunk<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let inputs = self.x.chunks_exact(V::LANES).zip(self.y.chunks_exact(V::LANES));
        for (out, (x, y)) in self.out.chunks_exact_mut(V::LANES).zip(inputs) {
            V::load(x).mul_add(V::splat(2.5), V::load(y)).stream(out);
        }
    }
}
