//! Softmax by rows of 1024, with a warp for each row: reductions between passes.

use anyhow::Result;
use gpubridge::prelude::*;

use super::{PIECE as WIDTH, Piece, compare};
use crate::data::Floats;
use crate::measure::{Bench, Reference};
use crate::simd::Vector;
use crate::workloads::fused::exp;

#[kernel(block = 256)]
fn softmax(x: &[f32], out: &mut [f32]) {
    let first = thread::global_x() / warp::SIZE * WIDTH + warp::lane();
    let (mut most, mut sum) = (f32::MIN, 0.0f32);
    for i in (0..WIDTH).step_by(warp::SIZE) {
        most = most.max(x[first + i]);
    }
    let most = warp::max(most);
    for i in (0..WIDTH).step_by(warp::SIZE) {
        out[first + i] = (x[first + i] - most).exp();
        sum += out[first + i];
    }
    let scale = 1.0 / warp::sum(sum);
    for i in (0..WIDTH).step_by(warp::SIZE) {
        out[first + i] *= scale;
    }
}

pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let x = Floats::uniform(N, -4.0..4.0, 1)?;
    let exact = x.chunks(WIDTH).flat_map(|row| {
        let powers = row.iter().map(|&x| f64::from(x).exp());
        let sum: f64 = powers.clone().sum();
        powers.map(move |power| power / sum)
    });
    let reference = Reference::new(exact.collect());
    let stream = bench.device.default_stream();
    let uploaded = stream.upload(&x)?;
    compare(
        bench,
        &reference,
        |out| stream.launch(N / WIDTH * 32, softmax(&uploaded, out))?.wait(),
        Softmax(&x),
    )
}

struct Softmax<'a>(&'a [f32]);

impl Piece<f32> for Softmax<'_> {
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [f32]) {
        let (row, out, mut lanes) = (&self.0[start..][..WIDTH], &mut out[..WIDTH], [f32::MIN; 32]);
        for chunk in row.as_chunks::<32>().0 {
            for (most, &x) in lanes.iter_mut().zip(chunk) {
                *most = if x > *most { x } else { *most };
            }
        }
        let (most, mut sum) = (V::splat(lanes.into_iter().fold(f32::MIN, f32::max)), V::splat(0.0));
        for (x, out) in row.chunks_exact(V::LANES).zip(out.chunks_exact_mut(V::LANES)) {
            let power = exp(V::load(x) - most);
            power.store(out);
            sum = sum + power;
        }
        sum.store(&mut lanes);
        let scale = lanes[..V::LANES].iter().sum::<f32>().recip();
        for out in out {
            *out *= scale;
        }
    }
}
