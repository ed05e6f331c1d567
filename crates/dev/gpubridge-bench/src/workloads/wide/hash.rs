//! The finaliser of SplitMix64: 64-bit multiplies and shifts.

use anyhow::Result;
use gpubridge::prelude::*;

use super::{Piece, compare, noise};
use crate::measure::{Bench, Reference};
use crate::simd::Vector;

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const FACTORS: [u64; 2] = [0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb];

#[kernel]
fn hash(keys: &[u64], out: &mut [u64]) {
    let i = thread::global_x();
    let z = keys[i] + STEP;
    let z = (z ^ (z >> 30)) * FACTORS[0];
    let z = (z ^ (z >> 27)) * FACTORS[1];
    out[i] = z ^ (z >> 31);
}

#[inline(always)]
fn mix(key: u64) -> u64 {
    let round = |z: u64, shift: u32, factor: u64| (z ^ (z >> shift)).wrapping_mul(factor);
    round(round(round(key.wrapping_add(STEP), 30, FACTORS[0]), 27, FACTORS[1]), 31, 1)
}

pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let keys = noise(N, |i, random| (i as u64) << 24 | u64::from(random))?;
    let keys: &[u64] = bytemuck::cast_slice(&keys);
    let reference = Reference::exact(keys.iter().map(|&key| mix(key) as f64).collect());
    let stream = bench.device.default_stream();
    let uploaded = stream.upload(keys)?;
    compare(bench, &reference, |out| stream.launch(N, hash(&uploaded, out))?.wait(), Hash(keys))
}

struct Hash<'a>(&'a [u64]);

impl Piece<u64> for Hash<'_> {
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [u64]) {
        for (out, &key) in out.iter_mut().zip(&self.0[start..]) {
            *out = mix(key);
        }
    }
}
