//! A notation for building code: Rust's operators, on values of any type.

use std::cell::RefCell;
use std::ops;

use crate::{BinaryOp, Builder, Comparison, Type, UnaryOp, Value};

/// The fields of an `f32`.
pub(super) const SIGN: u32 = 1 << 31;
pub(super) const EXPONENT: u32 = 0xff << 23;
pub(super) const FRACTION: u32 = (1 << 23) - 1;
/// The leading bit of a significand, and also the bits of the least normal number.
pub(super) const LEADING: u32 = 1 << 23;

/// A value, and the builder that operations on it are added to.
#[derive(Clone, Copy)]
pub(super) struct Term<'a> {
    builder: &'a RefCell<&'a mut Builder>,
    value: Value,
}

/// A term, or a constant that takes the type of the term beside it.
pub(super) trait Operand<'a> {
    fn beside(self, other: Term<'a>) -> Term<'a>;
}

impl<'a> Operand<'a> for Term<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

macro_rules! constants {
    ($($ty:ty),*) => {$(
        impl<'a> Operand<'a> for $ty {
            fn beside(self, other: Term<'a>) -> Term<'a> {
                other.build(|b| b.constant_like(other.value, self))
            }
        }
    )*};
}

constants!(u32, f64);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'a, B: Operand<'a>> ops::$trait<B> for Term<'a> {
            type Output = Self;

            fn $method(self, other: B) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Term<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}

macro_rules! methods {
    ($operation:ident($set:ident): $($method:ident $op:ident),*) => {$(
        pub(super) fn $method(self, other: impl Operand<'a>) -> Self {
            self.$operation($set::$op, other)
        }
    )*};
}

impl<'a> Term<'a> {
    methods!(binary(BinaryOp): min Min, max Max, mul_high MulHigh);
    methods!(compare(Comparison): eq Eq, ne Ne, lt Lt, gt Gt, ge Ge);

    pub(super) fn new(builder: &'a RefCell<&'a mut Builder>, value: Value) -> Self {
        Self { builder, value }
    }

    pub(super) fn value(self) -> Value {
        self.value
    }

    pub(super) fn ty(self) -> Type {
        self.builder.borrow().ty(self.value)
    }

    /// Another value of the same builder.
    pub(super) fn build(self, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { value: build(&mut self.builder.borrow_mut()), ..self }
    }

    /// A constant of the same type.
    pub(super) fn constant(self, constant: impl Operand<'a>) -> Self {
        constant.beside(self)
    }

    pub(super) fn unary(self, op: UnaryOp) -> Self {
        self.build(|b| b.unary(op, self.value))
    }

    pub(super) fn binary(self, op: BinaryOp, other: impl Operand<'a>) -> Self {
        let other = other.beside(self);
        self.build(|b| b.binary(op, self.value, other.value))
    }

    pub(super) fn compare(self, op: Comparison, other: impl Operand<'a>) -> Self {
        let other = other.beside(self);
        self.build(|b| b.compare(op, self.value, other.value))
    }

    pub(super) fn cast(self, to: Type) -> Self {
        self.build(|b| b.cast(to, self.value))
    }

    pub(super) fn bitcast(self, to: Type) -> Self {
        self.build(|b| b.bitcast(to, self.value))
    }

    /// `yes` if this holds, or else `no`.
    pub(super) fn select(self, yes: Self, no: impl Operand<'a>) -> Self {
        let no = no.beside(yes);
        self.build(|b| b.select(self.value, yes.value, no.value))
    }

    /// What `arm` gives if this holds, or else `usual`. It is a branch, so the arm takes no time while
    /// no thread needs it.
    pub(super) fn rarely(self, usual: Self, arm: impl FnOnce() -> Self) -> Self {
        let b = || self.builder.borrow_mut();
        let known = b().known(self.value);
        if let Some(holds) = known {
            return if holds.bits() != 0 { arm() } else { usual };
        }
        let result = b().var(usual.value);
        b().begin_if(self.value);
        let rare = arm();
        b().set(result, rare.value);
        b().end();
        self.build(|b| b.get(result))
    }

    /// The bits of an `f32`.
    pub(super) fn bits(self) -> Self {
        self.bitcast(Type::U32)
    }

    /// The `f32` with these bits.
    pub(super) fn as_float(self) -> Self {
        self.bitcast(Type::F32)
    }

    /// The sign bit of an `f32`, in its place.
    pub(super) fn sign(self) -> Self {
        self.bits() & SIGN
    }

    /// The other bits.
    pub(super) fn magnitude(self) -> Self {
        self.bits() & !SIGN
    }
}
