//! Reads types back from rustc's inference.
//!
//! The typed copy of a body passes values through slots, which return them unchanged. That fixes
//! each slot's type, from which the slot then fills a [`Hole`].

use std::marker::PhantomData;

use crate::ir::{Element, Scalar};

use super::{Callee, Constant, Hole, Plain};
use crate::lang::Number;

pub struct Slot<T>(PhantomData<fn(T) -> T>);

pub struct Held<T> {
    pub value: T,
}

impl<T> Slot<T> {
    #[inline(always)]
    #[allow(clippy::new_without_default, reason = "only generated code makes one")]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    #[inline(always)]
    pub fn infer(&self, value: T) -> T {
        value
    }

    #[inline(always)]
    pub fn hold(&self, value: T) -> Held<T> {
        Held { value }
    }

    pub fn constant<Kind>(&self, value: T) -> Hole
    where
        T: Constant<Kind>,
    {
        constant("a constant", &value)
    }

    /// With [`unset`](Self::unset), in a branch that is never taken, this learns the type of a
    /// variable that has no value yet.
    pub fn set(&self) -> T {
        unreachable!("only rustc reads this branch")
    }

    pub fn unset(&self, _: T) -> ! {
        unreachable!("only rustc reads this branch")
    }

    pub fn zeros<Kind>(&self) -> Hole
    where
        T: Plain<Kind>,
    {
        Hole::Constant { name: "a variable", data: T::data(None), borrowed: false }
    }

    pub fn ty(&self) -> Hole
    where
        T: Element,
    {
        Hole::Type(T::TYPE)
    }

    #[inline(always)]
    pub fn call<R>(&self, called: Called<T, R>) -> R {
        called.0
    }

    pub fn callee(&self) -> Hole
    where
        T: Function,
    {
        Hole::Callee(overload::<T>())
    }
}

impl<T, const N: usize> Slot<[T; N]> {
    pub fn length(&self) -> Hole {
        Hole::Length(N)
    }
}

/// The operands of an operator.
impl<L, R> Slot<(L, R)> {
    #[inline(always)]
    pub fn left(&self, value: L) -> L {
        value
    }

    #[inline(always)]
    pub fn place<'a>(&self, place: &'a mut L) -> &'a mut L {
        place
    }

    #[inline(always)]
    pub fn right(&self, value: R) -> R {
        value
    }

    pub fn overload<const OP: usize>(&self) -> Hole
    where
        L: Operator<OP, R>,
    {
        Hole::Callee(L::OVERLOAD)
    }
}

/// The operand of a unary operator, whose missing partner is written `bool`.
impl<L> Slot<(L, bool)> {
    #[inline(always)]
    pub fn only(&self, value: L) -> L {
        value
    }
}

pub fn constant<T: Constant<Kind>, Kind>(name: &'static str, value: &T) -> Hole {
    value.hole(name)
}

/// Checks an operand of a comparison.
#[inline(always)]
pub fn scalar<T: Single>(value: T) -> T {
    value
}

/// A value in a message, which the host then prints as a device does.
pub fn shown<T: Single>(value: T) -> Scalar {
    value.scalar()
}

#[diagnostic::on_unimplemented(
    message = "kernels compare and print numbers and `bool`s, not `{Self}`",
    note = "dereference it with `*`, or take its fields one by one"
)]
pub trait Single {
    fn scalar(self) -> Scalar;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Single for T {
    fn scalar(self) -> Scalar {
        self.into()
    }
}

/// The marker type of a function that kernels can call.
pub trait Function {
    fn callee() -> Callee;
}

/// The result `R` of a call of `F`.
pub struct Called<F, R>(R, PhantomData<F>);

impl<F, R> Called<F, R> {
    #[inline(always)]
    pub fn new(result: R) -> Self {
        Self(result, PhantomData)
    }
}

/// What a marker's `run` gives when it has arguments.
#[inline(always)]
pub fn result<R>(outcome: Result<R, Callee>) -> R {
    outcome.unwrap_or_else(|_| unreachable!("a function with arguments runs"))
}

/// What a marker's `run` gives when it has none.
pub fn definition<R>(outcome: Result<R, Callee>) -> Callee {
    outcome.err().expect("a function without arguments cannot run")
}

pub type Overload = Option<fn() -> Callee>;

pub const fn overload<F: Function>() -> Overload {
    Some(F::callee)
}

#[diagnostic::on_unimplemented(
    message = "kernels cannot use this operator on `{Self}`",
    note = "`f16` and `bf16` are for storage: compute with `.to_f32()`",
    note = "for a struct, put `#[kernel]` on the `impl` of the operator"
)]
pub trait Operator<const OP: usize, Right> {
    const OVERLOAD: Overload;
}

#[diagnostic::do_not_recommend]
impl<const OP: usize, L: Operand, R: Operand> Operator<OP, R> for L {
    const OVERLOAD: Overload = None;
}

/// What the IR's own operators take.
pub trait Operand {}

impl Operand for bool {}
impl<T: Number> Operand for &T {}
