//! Darts at a quarter circle, from a generator for each thread: a loop of integers and floats.

use anyhow::Result;
use gpubridge::prelude::*;
use rayon::prelude::*;

use super::{Piece, compare, noise};
use crate::measure::{Bench, Reference};
use crate::simd::Vector;

const DARTS: u32 = 64;

/// Marsaglia's 32-bit xorshift.
#[kernel]
fn advance(state: u32) -> u32 {
    let state = state ^ (state << 13);
    let state = state ^ (state >> 17);
    state ^ (state << 5)
}

#[kernel]
fn hits(state: u32) -> bool {
    let (x, y) = ((state >> 16) as f32, (state & 0xffff) as f32);
    x * x + y * y < 4_294_967_296.0
}

#[kernel]
fn score(seed: u32) -> u32 {
    let (mut state, mut score) = (seed, 0);
    for _ in 0..DARTS {
        state = advance(state);
        if hits(state) {
            score += 1;
        }
    }
    score
}

#[kernel]
fn darts(seeds: &[u32], out: &mut [u32]) {
    let i = thread::global_x();
    out[i] = score(seeds[i]);
}

pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let seeds = noise(N, |_, random| random | 1)?;
    let seeds: &[u32] = bytemuck::cast_slice(&seeds);
    let reference = Reference::new(seeds.par_iter().map(|&seed| score(seed).into()).collect());
    let stream = bench.device.default_stream();
    let uploaded = stream.upload(seeds)?;
    compare(bench, &reference, |out| stream.launch(N, darts(&uploaded, out))?.wait(), Darts(seeds))
}

struct Darts<'a>(&'a [u32]);

impl Piece<u32> for Darts<'_> {
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [u32]) {
        // The threads go in the inner loop, where the compiler can make vectors of them.
        const GROUP: usize = 32;
        let groups =
            out.as_chunks_mut::<GROUP>().0.iter_mut().zip(self.0[start..].as_chunks::<GROUP>().0);
        for (out, seeds) in groups {
            let (mut states, mut scores) = (*seeds, [0; GROUP]);
            for _ in 0..DARTS {
                for i in 0..GROUP {
                    states[i] = advance(states[i]);
                    scores[i] += u32::from(hits(states[i]));
                }
            }
            *out = scores;
        }
    }
}
