//! `f32` operations in integer arithmetic, without a branch.
//!
//! Each unpacks its operands, computes two more bits of the result than an `f32` has, and rounds. The
//! last of those bits is *sticky*: it is set if anything below it is, which is all that rounding needs.
//! Subnormals are no special case. If an operand is zero, infinite or NaN, the hardware answers.

use super::term::{EXPONENT, FRACTION, LEADING, SIGN, Term};
use crate::Type::{F32, I32, I64, U32, U64};
use crate::UnaryOp::{Abs, LeadingZeros, Sqrt};

const BIAS: u32 = 127;

/// A finite number other than zero.
#[derive(Clone, Copy)]
struct Unpacked<'a> {
    /// A `u32`, with at most the sign bit set.
    sign: Term<'a>,
    /// An `i32` with the usual bias, and with any range.
    exponent: Term<'a>,
    /// A `u32` whose leading bit stands for 1. That is bit 23 in an operand, and bit 25 in a result.
    significand: Term<'a>,
}

fn unpack(x: Term<'_>) -> Unpacked<'_> {
    // This moves a subnormal's leading bit into the exponent, which makes that 1.
    let shift = x.magnitude().unary(LeadingZeros).max(8) - 8;
    let normal = x.magnitude() << shift;
    Unpacked {
        sign: x.sign(),
        exponent: ((normal >> 23) - shift).cast(I32),
        significand: normal & FRACTION | LEADING,
    }
}

/// The nearest `f32` to a result, with ties to even.
fn round(Unpacked { sign, exponent, significand }: Unpacked<'_>) -> Term<'_> {
    // The leading bit will be added to the exponent's field, so that starts one short.
    let field = exponent - 1;
    // A subnormal has fewer digits. Dropping 27 leaves none, and nothing to round up.
    let dropped = (-field).max(0).min(25).cast(U32) + 2;
    let half = dropped.constant(1) << (dropped - 1);
    let odd = significand >> dropped & 1;
    let digits = (significand + half - 1 + odd) >> dropped;
    let magnitude = (field.max(0).min(254).cast(U32) << 23) + digits;
    (magnitude.min(EXPONENT) | sign).as_float()
}

/// Whether it is zero, infinite or NaN.
fn is_special(x: Term<'_>) -> Term<'_> {
    (x.magnitude() - 1).ge(EXPONENT - 1)
}

/// `x` if it is special, or else 1 with its sign. Beside a special operand, only that sign matters.
fn proxy(x: Term<'_>) -> Term<'_> {
    is_special(x).select(x, (x.sign() | 1f32.to_bits()).as_float())
}

/// `x >> count`, with its last bit sticky.
fn shift_sticky<'a>(x: Term<'a>, count: Term<'a>) -> Term<'a> {
    let kept = x >> count;
    kept | (kept << count).ne(x).cast(x.ty())
}

/// A result's significand, from the `estimate` of a number between 2²⁴ and 2²⁵.
///
/// `residual` of an integer is positive if the number is above it, and falls by about `1 / step` for each
/// unit. Its terms are far larger than 32 bits, but it is not, so it can be computed with wrapping.
fn refine<'a>(
    estimate: Term<'a>,
    step: Term<'a>,
    residual: impl Fn(Term<'a>) -> Term<'a>,
) -> Term<'a> {
    /// Adding this rounds a small float to an integer, which then stands in the low bits.
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let guess = estimate.cast(U32);
    let correction = residual(guess).cast(I32).cast(F32) * step + f64::from(ROUNDER);
    let nearest = guess + correction.bits() - ROUNDER.to_bits();
    // The number is now less than 1 away, and the residual's sign says on which side.
    let side = residual(nearest).cast(I32).min(1).max(u32::MAX);
    (nearest << 1) + side.cast(U32)
}

pub(super) fn multiply<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [x, y] = [a, b].map(unpack);
    // The upper half of this product has its leading bit at 25 or 26.
    let (left, right) = (x.significand << 8, y.significand << 3);
    let upper = left.mul_high(right) | (left * right).ne(0).cast(U32);
    let carry = upper >> 26;
    let product = round(Unpacked {
        sign: x.sign ^ y.sign,
        exponent: x.exponent + y.exponent - BIAS + carry.cast(I32),
        significand: upper >> carry | upper & 1,
    });
    (is_special(a) | is_special(b)).select(proxy(a) * proxy(b), product)
}

pub(super) fn divide<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [x, y] = [a, b].map(unpack);
    // Doubling a smaller dividend puts the quotient between 1 and 2.
    let borrow = x.significand.lt(y.significand).cast(U32);
    let (dividend, divisor) = (x.significand << borrow, y.significand);
    let reciprocal = a.constant(1.0) / divisor.cast(F32);
    let estimate = dividend.cast(F32) * f64::from(1 << 24) * reciprocal;
    let quotient = round(Unpacked {
        sign: x.sign ^ y.sign,
        exponent: x.exponent - y.exponent + BIAS - borrow.cast(I32),
        significand: refine(estimate, reciprocal, |quotient| (dividend << 24) - quotient * divisor),
    });
    (is_special(a) | is_special(b)).select(proxy(a) / proxy(b), quotient)
}

pub(super) fn sqrt(a: Term<'_>) -> Term<'_> {
    let x = unpack(a);
    // An odd power of two moves into the significand, which is then between 1 and 4.
    let exponent = x.exponent + BIAS;
    let square = x.significand << (exponent.cast(U32) & 1);
    let estimate = (square.cast(F32) * f64::from(1 << 25)).unary(Sqrt);
    let root = round(Unpacked {
        sign: x.sign,
        exponent: exponent >> 1,
        significand: refine(estimate, a.constant(0.5) / estimate, |root| {
            (square << 25) - root * root
        }),
    });
    a.bits().gt(SIGN).select(a.constant(f64::NAN), is_special(a).select(a, root))
}

pub(super) fn mul_add<'a>(a: Term<'a>, b: Term<'a>, c: Term<'a>) -> Term<'a> {
    let [x, y, z] = [a, b, c].map(unpack);
    // In both terms of the sum, bit 60 stands for 1. Their last 14 bits are clear, so one loses bits
    // only if it is far smaller than the other, and then too little cancels for that to show.
    let product = (x.significand.cast(U64) * y.significand.cast(U64)) << 14;
    let addend = c.magnitude().ne(0).select(z.significand, 0).cast(U64) << 37;
    let (product_sign, product_exponent) = (x.sign ^ y.sign, x.exponent + y.exponent - BIAS);

    let product_leads = product_exponent.ge(z.exponent);
    let distance = (product_exponent - z.exponent).unary(Abs).min(63).cast(U64);
    let leading = product_leads.select(product, addend);
    let aligned = shift_sticky(product_leads.select(addend, product), distance);
    let sum = (leading + product_sign.eq(z.sign).select(aligned, -aligned)).cast(I64);

    let magnitude = sum.unary(Abs).cast(U64);
    let zeros = magnitude.unary(LeadingZeros);
    let rounded = round(Unpacked {
        sign: product_leads.select(product_sign, z.sign) ^ ((sum >> 32).cast(U32) & SIGN),
        exponent: product_exponent.max(z.exponent) + 3 - zeros.cast(I32),
        significand: shift_sticky(magnitude << zeros, zeros.constant(38)).cast(U32),
    });
    let finite = sum.ne(0).select(rounded, 0.0);

    // With a product of zero, this gives the proxy of `c` in the place of `c`.
    let special = proxy(a) * proxy(b) + proxy(c);
    let special = is_special(special).select(special, c);
    (is_special(a) | is_special(b) | c.magnitude().ge(EXPONENT)).select(special, finite)
}
