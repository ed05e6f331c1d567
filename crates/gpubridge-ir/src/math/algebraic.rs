//! `cbrt` and `hypot`, and the exact `round` and `fmod`.

use super::format::two_to;
use super::machine::{Machine, Real};

#[inline(always)]
pub(super) fn cbrt<M: Machine>(x: Real<M>) -> Real<M> {
    let (format, a) = (x.format(), x.abs());
    let one = x.constant(1.0).flip(x.sign());
    // The root is `factor` times that of a normal `a`.
    let [a, factor] = a.is_abnormal().rarely([a, one], || {
        let scaled = a * two_to(54);
        let special = scaled.is_abnormal();
        [special.select(1.0, scaled), special.select(x, one * two_to(-18))]
    });

    // A float's leading bits are nearly its logarithm, so a third of them, negated, is within 4%
    // of the inverse root.
    let (dropped, magic) = (u64::from(format.fraction - 8), format.magic());
    let leading = (a.bits() >> dropped | format.bits(magic)).as_float() - magic;
    let offset = (f64::from(format.bias) * 256.0 * 4.0 / 3.0 - 17.0).floor();
    let mut r = (leading.fma(-1.0 / 3.0, magic + offset).bits() << dropped).as_float();

    // Each step is the series of (1 − e)^(−1/3), and raises the error to its fourth power.
    for _ in 0..format.pick(1, 2) {
        let e = (-a * r).fma(r * r, 1.0);
        r = (r * e).fma(e.polynomial(&[1.0 / 3.0, 2.0 / 9.0, 14.0 / 81.0]), r);
    }
    let square = r * r;
    let y = a * square;
    (y * y).fma(y, -a).fma(square * (-1.0 / 3.0), y) * factor
}

#[inline(always)]
pub(super) fn hypot<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let (up, down) = (two_to(x.format().rescue()), two_to(-x.format().rescue()));
    let sum = x.fma(x, y * y);
    sum.outside(down).rarely([sum.sqrt()], || {
        let infinite = x.abs().eq(f64::INFINITY) | y.abs().eq(f64::INFINITY);
        let tiny = sum.lt(1.0);
        let scale = tiny.select(up, down);
        let (x, y) = (x * scale, y * scale);
        [infinite.select(f64::INFINITY, x.fma(x, y * y).sqrt() * tiny.select(down, up))]
    })[0]
}

#[inline(always)]
pub(super) fn round<M: Machine>(x: Real<M>) -> Real<M> {
    // A full half would carry the float just below a half up to 1.
    let nearly_half = x.sign() | (x.format().bits(0.5) - 1);
    (x + nearly_half.as_float()).trunc()
}

/// `a` modulo `b`, exactly, given their rounded quotient, which is below 2^fraction.
#[inline(always)]
fn remainder<M: Machine>(a: Real<M>, b: Real<M>, quotient: Real<M>) -> Real<M> {
    // Rounding can take the quotient up to the next integer, but never down past one.
    let r = (-quotient.trunc()).fma(b, a);
    r.lt(0.0).select(r + b, r)
}

#[inline(always)]
pub(super) fn fmod<M: Machine>(x: Real<M>, y: Real<M>) -> Real<M> {
    let (format, a, b) = (x.format(), x.abs(), y.abs());
    let (quotient, reach) = (a / b, format.fraction as i32 - 1);
    let usual = remainder(a, b.minimum(format.pick(f32::MAX.into(), f64::MAX)), quotient);
    let [r] = quotient.exceeds(two_to(reach)).rarely([usual], || {
        // Long division: each step reduces by b times a power of two, and removes `reach` bits.
        let normal = b.lt(1.0).select(b * two_to(54), b);
        let mantissa = (normal.bits() & format.fraction_mask() | format.bits(1.0)).as_float();
        let step = |a: Real<M>| {
            let power = (a.bits() & !format.fraction_mask()).as_float();
            let multiple = power * two_to(-reach) * mantissa;
            let divisor = multiple.gt(b).select(multiple, b);
            remainder(a, divisor, a / divisor)
        };
        let defined = a.lt(f64::INFINITY) & b.gt(0.0);
        [defined.select(a, f64::NAN).repeat(|a| a.ge(b), step)]
    });
    r.flip(x.sign())
}
