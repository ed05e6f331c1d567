//! Exact `f32` arithmetic on hardware that lacks some of it.
//!
//! Three things are asked of the hardware: that it adds, multiplies and converts normal numbers with
//! correct rounding, that it treats zeros, infinities and NaNs as IEEE 754 does, and that its division
//! and square root are within 8 ULP. It may flush a subnormal operand or result, or keep it.

mod softfloat;
mod subnormals;
mod term;

use std::cell::RefCell;

use self::term::Term;
use crate::{Axis, BinaryOp, Builder, Index, Kernel, Pure, Type, UnaryOp, Value, math};

/// What [`Kernel::emulate`] supplies. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Emulation {
    /// Correctly rounded division and square root.
    pub division: bool,
    /// A `mul_add` that rounds once.
    pub fma: bool,
    /// Subnormal operands and results.
    pub subnormals: bool,
    /// Each operation as it is written, from a compiler that would fuse, reorder or simplify.
    pub strict_math: bool,
}

impl Kernel {
    /// A kernel with the same results, whose `f32` operations do not rely on what `emulation` supplies.
    /// Its math functions are expanded. `None` means that nothing needs to change.
    ///
    /// Atomics are left to the back end.
    pub fn emulate(&self, emulation: Emulation) -> Option<Self> {
        let expanded = self.rewrite(|b, op| match op {
            Pure::Math(function, args) => Some(math::expand(b, *function, args, false)),
            _ => None,
        });
        let supplied = expanded.rewrite(|b, op| {
            let builder = RefCell::new(b);
            supply(emulation, op, |value| Term::new(&builder, value)).map(Term::value)
        });
        // This comes last, since what has been supplied needs it too.
        let hidden = if emulation.strict_math { supplied.rewrite(hide_operands) } else { supplied };
        (hidden.body != expanded.body).then_some(hidden)
    }
}

/// What takes the place of `op`, if anything has to.
fn supply<'a>(
    emulation: Emulation,
    op: &Pure,
    term: impl Fn(Value) -> Term<'a>,
) -> Option<Term<'a>> {
    use BinaryOp::{Div, Max, Maximum, Min, Minimum};
    let is_f32 = |value| term(value).ty() == Type::F32;
    match *op {
        Pure::Binary(Div, a, b) if emulation.division && is_f32(a) => {
            Some(softfloat::divide(term(a), term(b)))
        }
        Pure::Unary(UnaryOp::Sqrt, a) if emulation.division && is_f32(a) => {
            Some(softfloat::sqrt(term(a)))
        }
        Pure::MulAdd(a, b, c) if emulation.fma && is_f32(a) => {
            Some(softfloat::mul_add(term(a), term(b), term(c)))
        }
        // A back end makes these of several comparisons, which a compiler would see through. Their forms
        // for subnormals use only integers.
        Pure::Binary(Min | Max | Minimum | Maximum, ..) if emulation.strict_math => {
            subnormals::lower(op, &term)
        }
        _ => emulation.subnormals.then(|| subnormals::lower(op, &term))?,
    }
}

/// Hides from a compiler where the `f32` operands of `op` come from, which of them are constants and which
/// are equal. That leaves it no rule of algebra to apply.
///
/// Each operand's bits are combined with another zero: the top bit of a size of the launch.
fn hide_operands(b: &mut Builder, op: &Pure) -> Option<Value> {
    if matches!(op, Pure::Select(..) | Pure::Bitcast(..)) {
        return None;
    }
    let (mut op, mut axes) = (op.clone(), Axis::ALL.iter());
    let builder = RefCell::new(b);
    op.operands_mut(|operand| {
        let term = Term::new(&builder, *operand);
        if let (Type::F32, Some(&axis)) = (term.ty(), axes.next()) {
            let zero = term.build(|b| b.index(Index::GlobalSize, axis)) >> 63;
            *operand = (term.bits() ^ zero.cast(Type::U32)).as_float().value();
        }
    });
    Some(builder.borrow_mut().pure(op))
}
