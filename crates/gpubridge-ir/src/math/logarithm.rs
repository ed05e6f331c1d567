//! The logarithms, the inverse hyperbolic functions and `pow`.
//!
//! Each splits its argument as (1 + f) / 2ᵏ, with √½ ≤ 1 + f < √2.

use std::f64::consts::FRAC_1_SQRT_2;

use super::exponential::exp_extended;
use super::format::{Format, two_to};
use super::machine::{Machine, Real, Word};

/// The k for a positive, normal `x`, in the place of an exponent field.
#[inline(always)]
fn shift<M: Machine>(x: Real<M>) -> Word<M> {
    let format = x.format();
    (format.bits(FRAC_1_SQRT_2) + format.fraction_mask() - x.bits()) & !format.fraction_mask()
}

/// k is kept as a float in these units: in `f32` that saves a shift, as constants absorb the factor.
#[inline(always)]
const fn unit(format: &Format) -> f64 {
    format.pick(two_to(-23), 1.0)
}

/// The k of a [`shift`], in [`unit`]s.
#[inline(always)]
fn count<M: Machine>(shift: Word<M>, format: &Format) -> Real<M> {
    match format.width {
        32 => shift.convert(),
        _ => ((shift >> 52) ^ format.bits(two_to(52) + 2048.0)).as_float() - (two_to(52) + 2048.0),
    }
}

/// The f and k of a positive, normal `x`.
#[inline(always)]
fn split_normal<M: Machine>(x: Real<M>) -> [Real<M>; 2] {
    let shift = shift(x);
    [(x.bits() + shift).as_float() - 1.0, count(shift, x.format())]
}

/// The k that makes the logarithm of a zero, negative, infinite or NaN `x` come out right.
#[inline(always)]
fn special_count<M: Machine>(x: Real<M>) -> Real<M> {
    x.eq(0.0).select(f64::INFINITY, -x.sqrt())
}

/// The f and k of any other `x`.
#[inline(always)]
fn split_abnormal<M: Machine>(x: Real<M>) -> [Real<M>; 2] {
    let format = x.format();
    let scaled = x * two_to(format.rescue());
    let [f, k] = split_normal(scaled);
    let k = k + f64::from(format.rescue()) / unit(format);
    [f, scaled.is_abnormal().select(special_count(x), k)]
}

#[inline(always)]
fn split<M: Machine>(x: Real<M>) -> [Real<M>; 2] {
    x.is_abnormal().unless_fast(split_normal(x), || split_abnormal(x))
}

/// The a and b of ln(1 + f) = f + ab.
#[inline(always)]
fn tail<M: Machine>(f: Real<M>) -> (Real<M>, Real<M>) {
    let coefficients = f.constants().log;
    if f.format().width == 32 {
        (f * f, f.polynomial(coefficients))
    } else {
        // A division costs less than the dozen terms that it saves.
        let s = f / (f + 2.0);
        let z = s * s;
        (s, z.fma(z.polynomial(coefficients), -f))
    }
}

#[inline(always)]
fn natural<M: Machine>([f, k]: [Real<M>; 2]) -> Real<M> {
    let (a, b) = tail(f);
    k.fma(-f.constants().ln_2[0] * unit(f.format()), a.fma(b, f))
}

#[inline(always)]
pub(super) fn log<M: Machine>(x: Real<M>) -> Real<M> {
    natural(split(x))
}

/// ln(1 + f) times a constant in two parts.
#[inline(always)]
fn times<M: Machine>(f: Real<M>, [high, low]: [f64; 2]) -> Real<M> {
    let (a, b) = tail(f);
    f.fma(high, (a * b).fma(high, f * low))
}

#[inline(always)]
pub(super) fn log2<M: Machine>(x: Real<M>) -> Real<M> {
    let [f, k] = split(x);
    k.fma(-unit(x.format()), times(f, x.constants().log2_e))
}

#[inline(always)]
pub(super) fn log10<M: Machine>(x: Real<M>) -> Real<M> {
    let [f, k] = split(x);
    let [high, low] = x.constants().log10_2.map(|part| -part * unit(x.format()));
    k.fma(high, k.fma(low, times(f, x.constants().log10_e)))
}

/// The f and k of 1 + `x`, without rounding that sum.
#[inline(always)]
fn split_1p<M: Machine>(x: Real<M>) -> [Real<M>; 2] {
    let (format, sum) = (x.format(), x + 1.0);
    let shift = shift(sum);
    // f = 2ᵏx − (1 − 2ᵏ). The factor 4 keeps the power normal.
    let power_by_4 = (shift + format.bits(4.0)).as_float();
    let f = (x.bits() + shift).as_float() - power_by_4.fma(-0.25, 1.0);
    let usual = [f, count(shift, format)];
    sum.is_abnormal().unless_fast(usual, || [x.constant(0.0), special_count(sum)])
}

#[inline(always)]
pub(super) fn log1p<M: Machine>(x: Real<M>) -> Real<M> {
    natural(split_1p(x))
}

/// ln(1 + `argument`), or ln 2`a` where `a` is so large that the argument may have overflowed.
#[inline(always)]
fn log1p_or_doubled<M: Machine>(argument: Real<M>, a: Real<M>) -> Real<M> {
    let huge = a.gt(two_to(60));
    let [f, k] = split_1p(huge.select(a, argument));
    natural([f, huge.select(k - 1.0 / unit(a.format()), k)])
}

#[inline(always)]
pub(super) fn asinh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    let argument = a.fma(a / (a.fma(a, 1.0).sqrt() + 1.0), a);
    log1p_or_doubled(argument, a).flip(x.sign())
}

#[inline(always)]
pub(super) fn acosh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.maximum(0.5); // so that the root is NaN for everything below 1
    log1p_or_doubled(a - 1.0 + a.fma(a, -1.0).sqrt(), a)
}

#[inline(always)]
pub(super) fn atanh<M: Machine>(x: Real<M>) -> Real<M> {
    let a = x.abs();
    (log1p((a + a) / (1.0 - a)) * 0.5).flip(x.sign())
}

/// The logarithm as a sum of two floats, good to about a dozen more bits than one.
#[inline(always)]
fn natural_extended<M: Machine>([f, k]: [Real<M>; 2]) -> [Real<M>; 2] {
    let constants = f.constants();
    // s = f / (1 + f/2), z = s², w = s³ and c = 1/12 + z P(z), each with its rounding error.
    let half = f * 0.5;
    let inverse = 1.0 / (half + 1.0);
    let s = f * inverse;
    let s_error = (-s).fma(half, f - s) * inverse;
    let z = s * s;
    let w = s * z;
    let w_error = s.fma(s.fma(s, -z), s.fma(z, -w));
    let p = z.polynomial(constants.log_extended);
    let c = z.fma(p, constants.twelfth[0]);
    let c_error = z.fma(p, constants.twelfth[0] - c) + constants.twelfth[1];

    let series = w.fma(c, s);
    let error = w.fma(c, s - series);
    let error = w.fma(c_error, w_error.fma(c, error));
    let error = s_error.fma(z.polynomial(&[1.0, 0.25, 0.0625]), error);

    let [high, low] = constants.ln_2.map(|part| -part * unit(f.format()));
    let sum = k.fma(high, series);
    [sum, k.fma(low, k.fma(high, -sum) + series + error)]
}

#[inline(always)]
pub(super) fn pow<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let a = x.abs();
    let parts = a.is_abnormal().rarely(split_normal(a), || split_abnormal(a));
    let [high, low] = natural_extended(parts);
    let product = y * high;
    let power = exp_extended(product, y.fma(low, y.fma(high, -product)));

    (x.sign_is_set() | product.ne(product)).rarely([power], || {
        let (whole, half) = (y.trunc().eq(y), y * 0.5);
        let power = (a.eq(1.0) & y.eq(y)).select(1.0, power);
        let power = (whole & half.trunc().ne(half)).select(power.flip(x.sign()), power);
        let undefined = x.lt(0.0) & x.gt(f64::NEG_INFINITY) & y.trunc().ne(y);
        [(x.eq(1.0) | y.eq(0.0)).select(1.0, undefined.select(f64::NAN, power))]
    })[0]
}
