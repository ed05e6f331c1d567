//! What is known of a value, for all the threads in a box at once.

use crate::{BinaryOp, Comparison, Pure, Scalar, Type, Value};

/// A set of the six coordinates of a thread: its block's three, then its own three.
pub(super) type Axes = u8;

#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// The same in every thread.
    Known(Scalar),
    /// It follows from these coordinates, so a smaller box tells more. An integer lies in the span.
    Varying(Axes, Option<[i128; 2]>),
    /// It depends on what memory holds.
    Data,
}

impl Fact {
    /// An integer between two bounds, unless it may wrap.
    pub(super) fn between(ty: Type, axes: Axes, [low, high]: [i128; 2]) -> Self {
        let fits = |n: i128| number(Scalar::from_bits(ty, n as u64)) == n;
        match fits(low) && fits(high) {
            true if low == high => Self::Known(Scalar::from_bits(ty, low as u64)),
            fits => Self::Varying(axes, fits.then_some([low, high])),
        }
    }

    pub(super) fn known(self) -> Option<Scalar> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    pub(super) fn span(self) -> Option<[i128; 2]> {
        match self {
            Self::Known(value) => value.ty().is_int().then(|| [number(value); 2]),
            Self::Varying(_, span) => span,
            Self::Data => None,
        }
    }

    /// The result, of type `ty`, of an operation that does not depend on the launch itself.
    pub(super) fn of(op: &Pure, ty: Type, fact: impl Fn(Value) -> Self) -> Self {
        if let Some(value) = op.evaluate(|value| fact(value).known()) {
            return Self::Known(value);
        }
        let is = |value, truth: bool| fact(value).known() == Some(truth.into());
        match *op {
            Pure::Select(test, yes, _) if is(test, true) => return fact(yes),
            Pure::Select(test, _, no) if is(test, false) => return fact(no),
            Pure::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if ty == Type::Bool => {
                let decisive = op == BinaryOp::Or;
                if is(a, decisive) || is(b, decisive) {
                    return Self::Known(decisive.into());
                }
            }
            _ => {}
        }
        let (mut axes, mut is_data) = (0, false);
        op.operands(|&value| match fact(value) {
            Self::Known(_) => {}
            Self::Varying(more, _) => axes |= more,
            Self::Data => is_data = true,
        });
        let spans = |a, b| fact(a).span().zip(fact(b).span());
        let narrowed = match *op {
            _ if is_data => Some(Self::Data),
            Pure::Compare(op, a, b) => {
                spans(a, b).and_then(|(a, b)| decide(op, a, b)).map(|is| Self::Known(is.into()))
            }
            _ if !ty.is_int() => None,
            Pure::Binary(op, a, b) => spans(a, b)
                .and_then(|(a, b)| apply(op, ty, a, b))
                .map(|span| Self::between(ty, axes, span)),
            Pure::Select(_, a, b) => {
                spans(a, b).map(|(a, b)| Self::between(ty, axes, [a[0].min(b[0]), a[1].max(b[1])]))
            }
            Pure::Cast(_, a) | Pure::Bitcast(_, a) => {
                fact(a).span().map(|span| Self::between(ty, axes, span))
            }
            _ => None,
        };
        narrowed.unwrap_or(Self::Varying(axes, None))
    }
}

pub(super) fn number(value: Scalar) -> i128 {
    if value.ty().is_signed() { value.extended().into() } else { value.bits().into() }
}

/// The result of a comparison, if it is the same for every pair of operands.
pub(super) fn decide(op: Comparison, [a, b]: [i128; 2], [c, d]: [i128; 2]) -> Option<bool> {
    let may_be_equal = a <= d && c <= b;
    let ends = [op.holds(a, d), op.holds(b, c)];
    (ends[0] == ends[1] && (!may_be_equal || op.holds(0, 0) == ends[0])).then_some(ends[0])
}

/// The span of the results, before any wrapping.
fn apply(op: BinaryOp, ty: Type, [a, b]: [i128; 2], [c, d]: [i128; 2]) -> Option<[i128; 2]> {
    let is_count = c == d && (0..ty.bits().into()).contains(&c);
    Some(match op {
        BinaryOp::Add => [a + c, b + d],
        BinaryOp::Sub => [a - d, b - c],
        BinaryOp::Min => [a.min(c), b.min(d)],
        BinaryOp::Max => [a.max(c), b.max(d)],
        _ if a < 0 || c < 0 => return None,
        BinaryOp::Mul => [a.checked_mul(c)?, b.checked_mul(d)?],
        BinaryOp::Div if c > 0 => [a / d, b / c],
        BinaryOp::Rem if c > 0 && c == d && a / c == b / c => [a % c, b % c],
        BinaryOp::Rem if c > 0 => [0, b.min(d - 1)],
        BinaryOp::And if c == d && (c + 1).count_ones() == 1 => {
            return apply(BinaryOp::Rem, ty, [a, b], [c + 1; 2]);
        }
        BinaryOp::And => [0, b.min(d)],
        BinaryOp::Shl if is_count => [a << c, b << c],
        BinaryOp::Shr if is_count => [a >> c, b >> c],
        _ => return None,
    })
}
