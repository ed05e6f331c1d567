//! Subnormal `f32` values, on hardware that may flush them to zero.
//!
//! Arithmetic runs on the hardware, and then a test asks whether flushing could have changed the result.
//! Only then does a slow path compute it again. The cheaper operations work on the bits instead.

use super::softfloat;
use super::term::{EXPONENT, FRACTION, LEADING, SIGN, Term};
use crate::Type::{Bool, F32, F64, I32, U32, U64};
use crate::{BinaryOp, Comparison, Pure, UnaryOp, Value};

/// The least subnormal is 2 to the minus this.
const SCALE: u32 = 149;

/// What takes the place of `op`, if flushing could change it.
pub(super) fn lower<'a>(op: &Pure, term: &impl Fn(Value) -> Term<'a>) -> Option<Term<'a>> {
    let single = |value| Some(term(value)).filter(|term| term.ty() == F32);
    Some(match *op {
        Pure::Unary(op, a) => unary(op, single(a)?),
        Pure::Binary(op, a, b) => binary(op, single(a)?, term(b)),
        Pure::Compare(op, a, b) => compare(op, single(a)?, term(b)),
        Pure::MulAdd(a, b, c) => mul_add(single(a)?, term(b), term(c)),
        Pure::Cast(Bool, a) => single(a)?.magnitude().ne(0),
        Pure::Cast(F64, a) => widen(single(a)?),
        Pure::Cast(F32, a) if term(a).ty() == F64 => narrow(term(a)),
        _ => return None,
    })
}

fn is_subnormal(x: Term<'_>) -> Term<'_> {
    (x.magnitude() - 1).lt(FRACTION)
}

/// Whether a product or a quotient may come from flushing: it is not finite, or it is no larger than
/// the least normal number.
fn is_suspect(result: Term<'_>) -> Term<'_> {
    (result.magnitude() - (LEADING + 1)).ge(EXPONENT - (LEADING + 1))
}

/// `x` in units of the least subnormal, which is an integer. It must not overflow.
fn scale_up(x: Term<'_>) -> Term<'_> {
    let subnormal = x.magnitude().cast(F32).bits() | x.sign();
    x.magnitude().lt(LEADING).select(subnormal, x.bits() + (SCALE << 23)).as_float()
}

/// Undoes [`scale_up`].
fn scale_down(x: Term<'_>) -> Term<'_> {
    let size = x.magnitude().as_float();
    let subnormal = size.cast(U32) | x.sign();
    size.lt(LEADING).select(subnormal, x.bits() - (SCALE << 23)).as_float()
}

fn unary(op: UnaryOp, x: Term<'_>) -> Term<'_> {
    match op {
        UnaryOp::Neg => (x.bits() ^ SIGN).as_float(),
        UnaryOp::Abs => x.magnitude().as_float(),
        UnaryOp::Sqrt => {
            is_subnormal(x).rarely(x.unary(op), || (scale_up(x) * 2.0).unary(op) * 2f64.powi(-75))
        }
        // A subnormal rounds to the same integer as a tiny normal number does.
        _ => is_subnormal(x).select((x.bits() | LEADING).as_float(), x).unary(op),
    }
}

fn binary<'a>(op: BinaryOp, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let usual = a.binary(op, b);
    let is_nonzero = |x: Term<'a>| x.magnitude().ne(0);
    match op {
        BinaryOp::Add | BinaryOp::Sub => {
            // If either term is at least 2⁻⁹⁵, a subnormal beside it is lost in the rounding, and a
            // sum that cancels is zero or normal.
            let is_small = |x: Term<'a>| x.magnitude().lt(32 << 23);
            let is_rare = is_small(a) & is_small(b) & (a.magnitude() | b.magnitude()).ne(0);
            is_rare.rarely(usual, || scale_down(scale_up(a).binary(op, scale_up(b))))
        }
        BinaryOp::Mul => (is_suspect(usual) & is_nonzero(a) & is_nonzero(b))
            .rarely(usual, || softfloat::multiply(a, b)),
        BinaryOp::Div => {
            let is_rare = is_suspect(usual) & is_nonzero(a) | is_subnormal(b);
            is_rare.rarely(usual, || softfloat::divide(a, b))
        }
        _ => extreme(op, a, b),
    }
}

fn mul_add<'a>(a: Term<'a>, b: Term<'a>, c: Term<'a>) -> Term<'a> {
    let usual = a.build(|builder| builder.mul_add(a.value(), b.value(), c.value()));
    let underflows = is_suspect(usual) & a.magnitude().ne(0) & b.magnitude().ne(0);
    let is_rare = underflows | is_subnormal(a) | is_subnormal(b) | is_subnormal(c);
    is_rare.rarely(usual, || softfloat::mul_add(a, b, c))
}

/// Beside a normal number, a subnormal compares as zero does. So only two tiny operands need their bits.
fn compare<'a>(op: Comparison, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let integer = |x: Term<'a>| x.sign().ne(0).select(-x.magnitude(), x.magnitude()).cast(I32);
    let both_tiny = a.magnitude().lt(LEADING) & b.magnitude().lt(LEADING);
    both_tiny.select(integer(a).compare(op, integer(b)), a.compare(op, b))
}

/// The lesser or the greater of two floats.
fn extreme<'a>(op: BinaryOp, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    // These integers are in the order of the floats, with −0 below +0.
    let rank = |x: Term<'a>| x.bitcast(I32) ^ (x.bitcast(I32) >> 31 & !SIGN);
    let [a_is_nan, b_is_nan] = [a, b].map(|x| x.magnitude().gt(EXPONENT));
    let a_wins = match op {
        BinaryOp::Min | BinaryOp::Minimum => rank(a).lt(rank(b)),
        _ => rank(a).gt(rank(b)),
    };
    let takes_a = match op {
        BinaryOp::Min | BinaryOp::Max => b_is_nan | !a_is_nan & a_wins,
        _ => a_is_nan | !b_is_nan & a_wins,
    };
    takes_a.select(a.bits(), b.bits()).as_float()
}

fn widen(x: Term<'_>) -> Term<'_> {
    is_subnormal(x).rarely(x.cast(F64), || scale_up(x).cast(F64) * 2f64.powi(-(SCALE as i32)))
}

fn narrow(x: Term<'_>) -> Term<'_> {
    let size = x.unary(UnaryOp::Abs);
    size.lt(f64::from(f32::MIN_POSITIVE)).rarely(x.cast(F32), || {
        let units = (size * 2f64.powi(SCALE as i32)).unary(UnaryOp::RoundEven).cast(U32);
        (units | (x.bitcast(U64) >> 32).cast(U32) & SIGN).as_float()
    })
}
