//! Picks the `u64` values that a lean variant keeps in 32 bits, where a GPU needs half the
//! registers and a third of the instructions.
//!
//! Most need no proof: an index that is in bounds is below 2³¹, and the low half of a sum or a
//! product follows from the low halves of its operands. Only a value that is compared, divided or
//! otherwise used whole has to be *claimed* to fit.

use self::Magnitude::*;
use super::{Claims, Dependencies, limits};
use crate::BinaryOp::*;
use crate::{Index, Inst, Kernel, Pure, Type, UnaryOp, Value};

/// The largest constant that is taken for a size or a stride, and not for part of a hash.
const SMALL: u64 = 1 << 20;

/// How much of a `u64` a lean variant keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Whole,
    /// The low half, which is all that is used.
    Low,
    /// The low half, since the other is claimed to be 0.
    Claimed,
}

/// What an unsigned value is likely to be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Magnitude {
    Any,
    /// Below 2³², but with no room to grow.
    Fits,
    /// A size or a place, as its sums and products then are.
    Small,
    /// A size that is the same for the whole launch, so that differences are too.
    Fixed,
}

/// Whether the low half of the result follows from the low halves of the operands.
pub fn is_modular(op: &Pure) -> bool {
    matches!(
        op,
        Pure::Binary(Add | Sub | Mul | And | Or | Xor | Shl, ..)
            | Pure::Unary(UnaryOp::Not | UnaryOp::Neg, _)
            | Pure::Select(..)
    )
}

/// Picks the widths, and adds what their proofs need to the `dependencies`.
pub(super) fn choose(
    kernel: &Kernel,
    claims: &Claims,
    definitions: &[Option<&Pure>],
    dependencies: &mut Dependencies<'_>,
) -> Vec<Width> {
    let incoming = kernel.incoming();
    let limits = limits(kernel, definitions, &claims.contested);
    // An argument is taken for a size if it reaches an index, a loop's limit or a division. Any other
    // may be a seed, which uses all its bits.
    kernel.body().walk(&mut |inst| match *inst {
        Inst::Let(value, Pure::Binary(Div, ..)) if kernel.ty(value) == Type::U64 => {
            dependencies.add(value);
        }
        Inst::Let(value, Pure::Binary(Rem, _, divisor)) if kernel.ty(value) == Type::U64 => {
            dependencies.add(divisor);
        }
        Inst::Loop { head, .. } => {
            let wide = kernel.label(head).iter().filter(|&&param| kernel.ty(param) == Type::U64);
            let limits = wide.flat_map(|param| &limits[param.index()]);
            limits.for_each(|&limit| dependencies.add(limit));
        }
        _ => {}
    });
    let sizes = &dependencies.params;
    let magnitudes = estimate(kernel, claims, definitions, &incoming, &limits, sizes);

    // The values that are used whole, whatever becomes of the results.
    let mut whole = Vec::new();
    kernel.body().walk(&mut |inst| match inst {
        Inst::Loop { .. } => {}
        Inst::Let(_, op) if is_modular(op) => {}
        Inst::Let(_, Pure::Cast(to, _)) if to.is_int() && to.size() < 8 => {}
        Inst::Let(_, Pure::Binary(Shr, value, _)) => whole.push(*value),
        _ => {
            let start = whole.len();
            inst.operands(|&operand| whole.push(operand));
            if inst.access().is_some() && (!inst.is_check() || claims.covers(inst)) {
                whole.swap_remove(start);
            }
        }
    });

    let mut widths = vec![Width::Low; kernel.value_count()];
    while let Some(value) = whole.pop() {
        let width = &mut widths[value.index()];
        if *width != Width::Low || kernel.ty(value) != Type::U64 {
            continue;
        }
        if magnitudes[value.index()] > Any {
            *width = Width::Claimed;
            // What only just fits does so by its type.
            if magnitudes[value.index()] > Fits {
                dependencies.add(value);
            }
            continue;
        }
        *width = Width::Whole;
        match definitions[value.index()] {
            Some(&Pure::Binary(Shl | Shr, shifted, _)) => whole.push(shifted),
            Some(op) => op.operands(|&operand| whole.push(operand)),
            None => whole.extend(&incoming[value.index()]),
        }
    }
    widths
}

/// An optimistic fixed point: assume that every value is small, and widen until nothing changes.
/// `sizes` says which arguments are likely to be small.
fn estimate(
    kernel: &Kernel,
    claims: &Claims,
    definitions: &[Option<&Pure>],
    incoming: &[Vec<Value>],
    limits: &[Vec<Value>],
    sizes: &[bool],
) -> Vec<Magnitude> {
    let mut all = vec![Fixed; kernel.value_count()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut lower = |all: &mut [Magnitude], value: Value, to: Magnitude| {
            let to = match kernel.ty(value) {
                Type::Bool | Type::U8 | Type::U16 => to.max(Small),
                Type::U32 => to.max(Fits),
                Type::U64 => to,
                _ => Any,
            };
            changed |= to < all[value.index()];
            all[value.index()] = all[value.index()].min(to);
        };
        kernel.body().walk(&mut |inst| {
            if let Some(result) = inst.result() {
                let derived = match definitions[result.index()] {
                    Some(&Pure::Arg(param)) if !sizes[param as usize] => Any,
                    Some(op) => derive(op, claims, definitions, &all),
                    None => Any,
                };
                lower(&mut all, result, derived);
            }
            for label in inst.labels() {
                for &param in kernel.label(label) {
                    let of = |value: &Value| all[value.index()];
                    let passed = incoming[param.index()].iter().map(of).min();
                    let limit = match *inst {
                        Inst::Loop { head, .. } if head == label => {
                            limits[param.index()].iter().map(of).max()
                        }
                        Inst::Loop { .. } => None,
                        _ => passed,
                    };
                    let is_small = passed.min(limit) >= Some(Small);
                    lower(&mut all, param, if is_small { Small } else { Any });
                }
            }
        });
    }
    all
}

fn derive(
    op: &Pure,
    claims: &Claims,
    definitions: &[Option<&Pure>],
    all: &[Magnitude],
) -> Magnitude {
    let of = |value: Value| all[value.index()];
    let known = |value: Value| match definitions[value.index()] {
        Some(&Pure::Const(constant)) => Some(constant),
        _ => None,
    };
    let mut least = Fixed;
    op.operands(|&operand| least = least.min(of(operand)));
    let derived = match *op {
        Pure::Const(constant) if constant.bits() > u32::MAX.into() => Any,
        Pure::Const(constant) if constant.bits() > SMALL => Fits,
        Pure::Const(_) | Pure::Arg(_) | Pure::Len(_) | Pure::Index(Index::GlobalSize, _) => Fixed,
        Pure::Index(..) | Pure::Unary(UnaryOp::CountOnes | UnaryOp::LeadingZeros, _) => Small,
        // Other differences are often computed ahead of the test that keeps them from wrapping.
        Pure::Binary(Sub, ..) if least == Fixed => Fixed,
        Pure::Binary(Add, a, b)
            if of(a) == Fixed && known(b).is_some_and(|b| b.bits().wrapping_neg() <= SMALL) =>
        {
            return Fixed;
        }
        Pure::Binary(Add | Mul, ..) if least >= Small => least,
        Pure::Binary(Shl, a, count) if of(a) >= Small && claims.bounded[count.index()] => {
            if known(count).is_some_and(|n| n.bits() > SMALL.ilog2().into()) { Any } else { of(a) }
        }
        Pure::Binary(Or | Xor | Max, a, b) | Pure::Select(_, a, b) => of(a).min(of(b)),
        Pure::Binary(And | Min | Rem, a, b) => of(a).max(of(b)),
        Pure::Binary(Div | Shr, a, _) | Pure::Cast(_, a) => of(a),
        _ => Any,
    };
    derived.min(least.max(Small))
}
