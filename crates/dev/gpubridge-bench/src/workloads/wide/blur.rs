//! A 3 × 3 Gaussian filter on bytes: narrow integers.

use anyhow::Result;
use gpubridge::prelude::*;

use super::{Piece, compare, noise};
use crate::measure::{Bench, Reference};
use crate::simd::Vector;

/// The output's width. The input has a border of one pixel.
const WIDTH: usize = 4096;
const STRIDE: usize = WIDTH + 2;
const WEIGHTS: [u16; 3] = [1, 2, 1];

#[kernel]
fn blur(image: &[u8], out: &mut [u8]) {
    let (x, y) = (thread::global_x(), thread::global_y());
    let mut sum = 8;
    for dy in 0..3 {
        for dx in 0..3 {
            sum += image[(y + dy) * STRIDE + x + dx] as u16 * (WEIGHTS[dy] * WEIGHTS[dx]);
        }
    }
    out[y * WIDTH + x] = (sum >> 4) as u8;
}

/// It has four pixels for each of `N`, so that it takes as much memory as floats would.
pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let height = 4 * N / WIDTH;
    let image = noise((height + 2) * STRIDE, |_, random| random as u8)?;
    let image: &[u8] = bytemuck::cast_slice(&image);
    let pixel = |at: usize| {
        let term = |k: usize| {
            u16::from(image[(at / WIDTH + k / 3) * STRIDE + at % WIDTH + k % 3])
                * WEIGHTS[k / 3]
                * WEIGHTS[k % 3]
        };
        f64::from(((0..9).map(term).sum::<u16>() + 8) / 16)
    };
    let reference = Reference::exact((0..height * WIDTH).map(pixel).collect());
    let stream = bench.device.default_stream();
    let uploaded = stream.upload(image)?;
    compare(
        bench,
        &reference,
        |out| stream.launch([WIDTH, height], blur(&uploaded, out))?.wait(),
        Blur(image),
    )
}

struct Blur<'a>(&'a [u8]);

impl Piece<u8> for Blur<'_> {
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [u8]) {
        let rows = &self.0[start / WIDTH * STRIDE..][..3 * STRIDE];
        for (x, out) in out[..WIDTH].iter_mut().enumerate() {
            let mut sum = 8;
            for k in 0..9 {
                sum +=
                    u16::from(rows[k / 3 * STRIDE + x + k % 3]) * (WEIGHTS[k / 3] * WEIGHTS[k % 3]);
            }
            *out = (sum >> 4) as u8;
        }
    }
}
