//! `exp(-x*x) * sin(y) + log(y) * tanh(x)`: the speed of the math library.
//!
//! The intrinsics are right to a few ULP on this data only. They have no special cases and no
//! reduction of large arguments, both of which gpubridge pays for.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use anyhow::Result;
use gpubridge::Buffer;
use rayon::prelude::*;

use crate::data::{Floats, N};
use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Zip};

pub(super) fn data(len: usize) -> Result<(Floats, Floats, Reference)> {
    let (x, y) = (Floats::uniform(len, -4.0..4.0, 1)?, Floats::uniform(len, 0.1..9.0, 2)?);
    let wide = (&*x, &*y).into_par_iter().map(|(&x, &y)| (f64::from(x), f64::from(y)));
    let exact = wide.map(|(x, y)| (-x * x).exp() * y.sin() + y.ln() * x.tanh()).collect();
    Ok((x, y, Reference::new(exact)))
}

pub(super) fn evaluate(
    stream: &gpubridge::Stream,
    x: &Buffer<f32>,
    y: &Buffer<f32>,
    out: &mut Buffer<f32>,
) -> gpubridge::Result<()> {
    let (x, y) = (|| x.expr(), || y.expr());
    stream.eval_into(out, (-x() * x()).exp() * y().sin() + y().ln() * x().tanh())?.wait()
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (x, y, reference) = data(N)?;
    let (x, y) = (&*x, &*y);

    let stream = bench.device.default_stream();
    let (xs, ys) = (stream.upload(x)?, stream.upload(y)?);
    let ours = |out: &mut Buffer<_>| evaluate(&stream, &xs, &ys, out);
    bench.gpubridge(&reference, ours)?;

    bench.rayon(&reference, |out| {
        (out, x, y).into_par_iter().for_each(|(out, x, y)| {
            *out = (-x * x).exp() * y.sin() + y.ln() * x.tanh();
        });
    })?;

    bench.intrinsics(&reference, ours, |isa, out| isa.zip::<Fused>(out, x, y))
}

struct Fused;

impl Zip for Fused {
    #[inline(always)]
    fn run<V: Vector>(out: &mut [f32], x: &[f32], y: &[f32]) {
        // A pass for each function over a block in the cache: the constants of one fit the registers.
        const BLOCK: usize = 128;
        let inputs = x.as_chunks::<BLOCK>().0.iter().zip(y.as_chunks::<BLOCK>().0);
        let (mut left, mut right) = ([0.0; BLOCK], [0.0; BLOCK]);
        for (out, (x, y)) in out.as_chunks_mut::<BLOCK>().0.iter_mut().zip(inputs) {
            for i in (0..BLOCK).step_by(V::LANES) {
                tanh(V::load(&x[i..])).store(&mut right[i..]);
            }
            for i in (0..BLOCK).step_by(V::LANES) {
                (log(V::load(&y[i..])) * V::load(&right[i..])).store(&mut right[i..]);
            }
            for i in (0..BLOCK).step_by(V::LANES) {
                let x = V::load(&x[i..]);
                exp((x ^ V::splat(-0.0)) * x).store(&mut left[i..]);
            }
            for i in (0..BLOCK).step_by(V::LANES) {
                let (left, right) = (V::load(&left[i..]), V::load(&right[i..]));
                left.mul_add(sin(V::load(&y[i..])), right).stream(&mut out[i..]);
            }
        }
    }
}

/// Adding it rounds to an integer, and leaves that integer in the low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// The coefficients, lowest first, interpolate at Chebyshev nodes.
#[inline(always)]
fn polynomial<V: Vector>(x: V, coefficients: &[f32]) -> V {
    let mut sum = V::splat(coefficients[coefficients.len() - 1]);
    for &coefficient in coefficients.iter().rev().skip(1) {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// `s` and `p` such that `exp(x)` is `s * (1 + p)`, and `s` is a power of two.
#[inline(always)]
fn exp_parts<V: Vector>(x: V) -> (V, V) {
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER + 127.0));
    let r = (rounded - V::splat(ROUNDER + 127.0)).mul_add(V::splat(-LN_2), x);
    let rest = polynomial(r, &[0.5, 0.16666572, 0.04166608, 0.008364043, 0.0013977623]);
    (rounded.shift_left(23), (r * r).mul_add(rest, r))
}

#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    let (scale, p) = exp_parts(x);
    scale.mul_add(p, scale)
}

#[inline(always)]
fn tanh<V: Vector>(x: V) -> V {
    let (scale, p) = exp_parts(x + x);
    let expm1 = scale.mul_add(p, scale - V::splat(1.0));
    expm1 / (expm1 + V::splat(2.0))
}

#[inline(always)]
fn sin<V: Vector>(x: V) -> V {
    let rounded = x.mul_add(V::splat(FRAC_1_PI), V::splat(ROUNDER));
    let half_turns = rounded - V::splat(ROUNDER);
    let r = half_turns.mul_add(V::splat(8.742278e-8), half_turns.mul_add(V::splat(-PI), x));
    let rest = polynomial(r * r, &[-0.16666666, 0.0083332425, -0.0001982274, 2.6347564e-6]);
    (r * r * r).mul_add(rest, r) ^ rounded.shift_left(31)
}

#[inline(always)]
fn log<V: Vector>(x: V) -> V {
    const REST: [f32; 8] = [
        -0.49999997,
        0.3333367,
        -0.25001147,
        0.1997205,
        -0.16588488,
        0.14834787,
        -0.14159647,
        0.087872654,
    ];
    // Splits `x` into a power of two and a factor between √½ and √2.
    let low = FRAC_1_SQRT_2.to_bits();
    let offset = x.add_bits(V::splat(f32::from_bits(low.wrapping_neg())));
    let factor = (offset & V::splat(f32::from_bits(0x7f_ffff))).add_bits(V::splat(FRAC_1_SQRT_2));
    let f = factor - V::splat(1.0);
    offset.exponent().mul_add(V::splat(LN_2), (f * f).mul_add(polynomial(f, &REST), f))
}
