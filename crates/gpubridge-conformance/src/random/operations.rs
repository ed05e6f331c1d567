//! Single operations of one thread: arithmetic, conversions and the math library.

use gpubridge_ir::{BinaryOp, Comparison, MathFn, Scalar, Type, UnaryOp};

use super::sheet::{Sheet, operation};
use super::{Case, Draft, values};

pub(super) fn arithmetic(d: Draft, ty: Type) -> Case {
    let mut all =
        vec![operation("select", &[Type::Bool, ty, ty], |d, x| d.b.select(x[0], x[1], x[2]))];
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty], move |d, x| d.b.unary(op, x[0])));
    }
    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty; 2], move |d, x| d.b.binary(op, x[0], x[1])));
    }
    for &op in Comparison::ALL.iter().filter(|_| !ty.is_half()) {
        all.push(operation(op.name(), &[ty; 2], move |d, x| d.b.compare(op, x[0], x[1])));
    }
    if ty.is_float() {
        all.push(operation("mul_add", &[ty; 3], |d, x| d.b.mul_add(x[0], x[1], x[2])));
        // The rounding error of a product, which is zero unless `mul_add` rounds only once.
        all.push(operation("product_error", &[ty; 2], |d, x| {
            let product = d.b.binary(BinaryOp::Mul, x[0], x[1]);
            let negated = d.b.unary(UnaryOp::Neg, product);
            d.b.mul_add(x[0], x[1], negated)
        }));
        all.push(operation("mul_then_add", &[ty; 3], |d, x| {
            let product = d.b.binary(BinaryOp::Mul, x[0], x[1]);
            d.b.binary(BinaryOp::Add, product, x[2])
        }));
    }
    let mixes = d.size;
    Sheet::of_pairs(d, ty, 3).fill(&all, mixes)
}

pub(super) fn conversions(d: Draft, ty: Type) -> Case {
    let mut all = Vec::new();
    for &to in d.types.iter().filter(|&&to| to != ty) {
        all.push(operation(format!("cast_to_{to}"), &[ty], move |d, x| d.cast(to, x[0])));
        if to.bits() == ty.bits() {
            all.push(operation(format!("bitcast_to_{to}"), &[ty], move |d, x| d.bitcast(to, x[0])));
        }
    }
    // Rounding has its own edges, which pairs of corners do not reach.
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty], move |d, x| d.b.unary(op, x[0])));
    }
    let mixes = d.size;
    Sheet::of_edges(d, ty).fill(&all, mixes)
}

pub(super) fn constants(mut d: Draft, ty: Type) -> Case {
    use BinaryOp::{Div, Mul, MulHigh, Rem, Shl, Shr};
    let mut all = Vec::new();
    for op in [Div, Rem, Mul, MulHigh, Shl, Shr] {
        let mut constants = values::corners(ty);
        if matches!(op, Shl | Shr) {
            constants.extend((4..ty.bits().into()).map(|count| Scalar::from_bits(ty, count)));
        } else {
            let usual = [4, 5, 6, 10, 14, 32, 100, 255, 641, 1000, -3, -4, -10, 1_000_000_007];
            constants.extend(usual.map(|x| Scalar::from(x).cast(ty)));
            constants.extend(d.rng.wild(ty, 35));
        }
        for constant in d.rng.sample(constants, 1 + d.size) {
            let name = format!("{}_by_{constant:?}", op.name());
            all.push(operation(name, &[ty], move |d, x| d.b.binary_with(op, x[0], constant)));
        }
    }
    let mixes = d.size.min(1);
    Sheet::of_edges(d, ty).fill(&all, mixes)
}

pub(super) fn math(d: Draft, ty: Type) -> Case {
    let call = |&f: &MathFn| operation(f.name(), &[ty; 2][..f.arity()], move |d, x| d.b.math(f, x));
    let all: Vec<_> = MathFn::ALL.iter().map(call).collect();
    // Each call is a hundred instructions or so.
    let mixes = d.size / 32;
    Sheet::of_pairs(d, ty, 2).fill(&all, mixes)
}
