//! What is known of a value, for all the threads in a box at once.

use crate::interval::Interval;
use crate::{BinaryOp, Pure, Scalar, Type, Value};

/// A set of the six coordinates of a thread: its block's three, then its own three.
pub(super) type Axes = u8;

#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// The same in every thread.
    Known(Scalar),
    /// It follows from these coordinates, so a smaller box tells more. An integer lies in the span.
    Varying(Axes, Option<Interval>),
    /// It depends on what memory holds.
    Data,
}

impl Fact {
    /// An integer or a `bool` within a span.
    pub(super) fn within(ty: Type, axes: Axes, span: Interval) -> Self {
        match span.low == span.high {
            true => Self::Known(Scalar::from_bits(ty, span.low as u64)),
            false => Self::Varying(axes, Some(span)),
        }
    }

    pub(super) fn known(self) -> Option<Scalar> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    pub(super) fn span(self) -> Option<Interval> {
        match self {
            Self::Known(value) => value.ty().is_int().then(|| Interval::of(value)),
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
        if is_data {
            return Self::Data;
        }
        let spans = |a, b| fact(a).span().zip(fact(b).span());
        let span = match *op {
            Pure::Compare(op, a, b) => spans(a, b).map(|(a, b)| Interval::compare(op, a, b)),
            _ if !ty.is_int() => None,
            Pure::Binary(op, a, b) => spans(a, b).map(|(a, b)| Interval::binary(op, ty, a, b)),
            Pure::Select(_, a, b) => spans(a, b).map(|(a, b)| a.join(b)),
            Pure::Cast(_, a) | Pure::Bitcast(_, a) => fact(a).span().map(|span| span.wrap(ty)),
            _ => None,
        };
        span.map_or(Self::Varying(axes, None), |span| Self::within(ty, axes, span))
    }
}
