//! Black-Scholes prices of calls, in `f64`, with the normal distribution of Abramowitz and Stegun.
//!
//! The hand-written `exp` and `log` are for this data only: they have no special cases.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use anyhow::Result;
use gpubridge::prelude::*;
use rayon::prelude::*;

use super::{Piece, compare, noise};
use crate::measure::{Bench, Reference};
use crate::simd::Vector;

const RATE: f64 = 0.02;
const VOLATILITY: f64 = 0.3;
/// The polynomial's coefficients, over √(2π).
const TAIL: [f64; 5] =
    [0.127_414_796, -0.142_248_368, 0.710_706_871, -0.726_576_013, 0.530_702_714];

#[kernel]
fn normal(d: f64) -> f64 {
    let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
    let tail = (-0.5 * d * d).exp()
        * k
        * (TAIL[0] + k * (TAIL[1] + k * (TAIL[2] + k * (TAIL[3] + k * TAIL[4]))));
    if d > 0.0 { 1.0 - tail } else { tail }
}

#[kernel]
fn price(spot: f64, strike: f64, years: f64) -> f64 {
    let spread = VOLATILITY * years.sqrt();
    let d = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
    spot * normal(d) - strike * (-RATE * years).exp() * normal(d - spread)
}

#[kernel]
fn prices(spot: &[f64], strike: &[f64], years: &[f64], out: &mut [f64]) {
    let i = thread::global_x();
    out[i] = price(spot[i], strike[i], years[i]);
}

pub(in crate::workloads) fn run<const N: usize>(bench: &Bench) -> Result<()> {
    let spread = |i: usize, random: u32| {
        [(5.0, 30.0), (5.0, 100.0), (0.25, 10.0)]
            .map(|(low, high)| low + (high - low) * f64::from(random) / 16_777_216.0)[i / N]
    };
    let all = noise(3 * N, spread)?;
    let inputs @ [spot, strike, years] =
        [0, 1, 2].map(|i| &bytemuck::cast_slice::<_, f64>(&all)[i * N..][..N]);
    let exact = (spot, strike, years)
        .into_par_iter()
        .map(|(&spot, &strike, &years)| price(spot, strike, years));
    let reference = Reference { values: exact.collect(), tolerance: 1e-13 };
    let stream = bench.device.default_stream();
    let (spot, strike, years) =
        (stream.upload(spot)?, stream.upload(strike)?, stream.upload(years)?);
    compare(
        bench,
        &reference,
        |out| stream.launch(N, prices(&spot, &strike, &years, out))?.wait(),
        Prices(inputs),
    )
}

struct Prices<'a>([&'a [f64]; 3]);

impl Piece<f64> for Prices<'_> {
    /// Short loops, so that the iterations of each overlap.
    #[inline(always)]
    fn run<V: Vector>(&self, start: usize, out: &mut [f64]) {
        const LEN: usize = 512;
        let [spot, strike, years] = self.0.map(|input| &input[start..][..LEN]);
        let (mut upper, mut lower, out) = ([0.0; LEN], [0.0; LEN], &mut out[..LEN]);
        for i in 0..LEN {
            let spread = VOLATILITY * years[i].sqrt();
            upper[i] = years[i]
                .mul_add(RATE + 0.5 * VOLATILITY * VOLATILITY, log(spot[i] / strike[i]))
                / spread;
            lower[i] = upper[i] - spread;
        }
        for d in upper.iter_mut() {
            *d = fused_normal(*d);
        }
        for d in lower.iter_mut() {
            *d = fused_normal(*d);
        }
        for i in 0..LEN {
            out[i] = spot[i].mul_add(upper[i], -strike[i] * exp(-RATE * years[i]) * lower[i]);
        }
    }
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[i]);
    }
    sum
}

#[inline(always)]
fn fused_normal(d: f64) -> f64 {
    let k = d.abs().mul_add(0.231_641_9, 1.0).recip();
    let tail = exp(-0.5 * d * d) * k * polynomial(k, TAIL);
    if d > 0.0 { 1.0 - tail } else { tail }
}

/// Adding it rounds to an integer, and leaves that integer in the low bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;

#[inline(always)]
fn exp(x: f64) -> f64 {
    const TAYLOR: [f64; 12] = {
        let (mut terms, mut i) = ([1.0; 12], 1);
        while i < 12 {
            (terms[i], i) = (terms[i - 1] / i as f64, i + 1);
        }
        terms
    };
    let rounded = x.mul_add(LOG2_E, ROUNDER + 1023.0);
    let r = (rounded - (ROUNDER + 1023.0)).mul_add(-LN_2, x);
    polynomial(r, TAYLOR) * f64::from_bits(rounded.to_bits() << 52)
}

/// Twice the inverse hyperbolic tangent of `(m - 1) / (m + 1)`, for the factor `m` near 1.
#[inline(always)]
fn log(x: f64) -> f64 {
    let offset = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(ROUNDER.to_bits() | offset >> 52) - (ROUNDER + 1023.0);
    let m = f64::from_bits((offset & (u64::MAX >> 12)) + FRAC_1_SQRT_2.to_bits());
    let s = (m - 1.0) / (m + 1.0);
    exponent.mul_add(
        LN_2,
        s * polynomial(s * s, [1, 3, 5, 7, 9, 11, 13, 15, 17].map(|odd| 2.0 / f64::from(odd))),
    )
}
