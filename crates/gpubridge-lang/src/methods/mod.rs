//! The methods of numbers and slices, written in the kernel language over a few natives.
//!
//! These traits are in scope only within translated bodies, so they never compete with the standard
//! library's methods in host code. A helper that the host calls runs them too, and so gets the bits
//! that a device does. One that the standard library lacks on some type could hide a user's method,
//! and so must be listed in the macro's `guards::BY_VALUE`.

#![allow(
    missing_docs,
    reason = "they mean what the standard library's do, and the guide lists them"
)]

mod floats;
mod integers;

use gpubridge_ir::{BinaryOp, Element, Scalar, Type, UnaryOp, bf16, f16};
use gpubridge_macros::library;

pub use self::floats::FloatMethods;
pub use self::integers::IntegerMethods;
use super::support::Native;
use super::{Float, Number};

/// `op` as the IR has it for `ty`: integers have no NaN to propagate.
#[inline]
pub(super) fn on(op: BinaryOp, ty: Type) -> BinaryOp {
    match op {
        BinaryOp::Minimum if ty.is_int() => BinaryOp::Min,
        BinaryOp::Maximum if ty.is_int() => BinaryOp::Max,
        op => op,
    }
}

#[inline]
fn scalar<T: Element>(x: T) -> Scalar {
    Into::into(x)
}

#[inline]
fn unary<T: Element>(op: UnaryOp, x: T) -> T {
    T::from_raw(op.apply(scalar(x)).bits())
}

#[inline]
fn binary<T: Element>(op: BinaryOp, x: T, y: T) -> T {
    T::from_raw(on(op, T::TYPE).apply(scalar(x), scalar(y)).bits())
}

/// Declares a trait whose first methods each stand for an operator of the IR.
macro_rules! with_operators {
    (
        unary { $($unary:ident = $Unary:ident),* }
        binary { $($binary:ident = $Binary:ident),* }
        math { $($math:ident($($arg:ident)?) = $Math:ident $host:ident),* }
        pub trait $name:ident: $bound:ident { $($methods:tt)* }
    ) => {
        #[gpubridge_macros::library]
        pub trait $name: $bound {
            $(
                #[native(Native::Unary(UnaryOp::$Unary))]
                fn $unary(self) -> Self {
                    unary(UnaryOp::$Unary, self)
                }
            )*
            $(
                #[native(Native::Binary(BinaryOp::$Binary))]
                fn $binary(self, other: Self) -> Self {
                    binary(BinaryOp::$Binary, self, other)
                }
            )*
            $(
                #[native(Native::Math(MathFn::$Math))]
                fn $math(self $(, $arg: Self)?) -> Self {
                    math::$host(self $(, $arg)?)
                }
            )*
            $($methods)*
        }

        impl<T: $bound> $name for T {}
    };
}
use with_operators;

#[library]
pub trait ElementMethods: Element {
    /// `as`, for generic code and for `f16` and `bf16`.
    #[native(Native::Cast(U::TYPE))]
    fn cast<U: Element>(self) -> U {
        U::from_raw(scalar(self).cast(U::TYPE).bits())
    }

    fn from<U: Element + Into<Self>>(value: U) -> Self {
        value.cast()
    }

    fn into<U: Element + From<Self>>(self) -> U {
        self.cast()
    }

    fn from_f32(value: f32) -> Self {
        value.cast()
    }

    fn from_f64(value: f64) -> Self {
        value.cast()
    }

    fn to_f32(self) -> f32 {
        self.cast()
    }

    fn to_f64(self) -> f64 {
        self.cast()
    }
}

impl<T: Element> ElementMethods for T {}

with_operators! {
    unary { abs = Abs }
    binary { min = Min, max = Max, minimum = Minimum, maximum = Maximum }
    math {}
    pub trait NumberMethods: Number {
        fn clamp(self, low: Self, high: Self) -> Self {
            assert!(low <= high, "`clamp` has the bounds {low} and {high}, which are not in order");
            let x = if self < low { low } else { self };
            if x > high { high } else { x }
        }
    }
}

#[library]
pub trait BitMethods<Bits: Element>: Element {
    #[native(Native::Bitcast(Bits::TYPE))]
    fn to_bits(self) -> Bits {
        Bits::from_raw(self.to_raw())
    }

    #[native(Native::Bitcast(Self::TYPE))]
    fn from_bits(bits: Bits) -> Self {
        Self::from_raw(bits.to_raw())
    }
}

impl<T: Float> BitMethods<T::Word> for T {}
impl BitMethods<u16> for f16 {}
impl BitMethods<u16> for bf16 {}

#[library]
pub trait SliceMethods<T> {
    fn len(&self) -> usize;
    fn is_empty(&self) -> bool;
    fn split_at(&self, middle: usize) -> (&[T], &[T]);
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]);
    fn swap(&mut self, i: usize, j: usize);
    fn fill(&mut self, value: T);
    fn copy_from_slice(&mut self, source: &[T]);
}

#[library]
impl<T: Copy> SliceMethods<T> for [T] {
    #[native(Native::Len)]
    fn len(&self) -> usize {
        <[T]>::len(self)
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[native(Native::SplitAt)]
    fn split_at(&self, middle: usize) -> (&[T], &[T]) {
        <[T]>::split_at(self, middle)
    }

    #[native(Native::SplitAt)]
    fn split_at_mut(&mut self, middle: usize) -> (&mut [T], &mut [T]) {
        <[T]>::split_at_mut(self, middle)
    }

    fn swap(&mut self, i: usize, j: usize) {
        (self[i], self[j]) = (self[j], self[i]);
    }

    fn fill(&mut self, value: T) {
        for element in self {
            *element = value;
        }
    }

    fn copy_from_slice(&mut self, source: &[T]) {
        let (to, from) = (self.len(), source.len());
        assert!(to == from, "`copy_from_slice` has {from} elements for a slice of {to}");
        for i in 0..source.len() {
            self[i] = source[i];
        }
    }
}

#[library]
#[native(Native::IsConstant)]
fn is_constant(_value: u32) -> bool {
    false
}

/// `base` to the power `exponent`, by squaring. A constant exponent leaves only the products.
#[library]
fn power<T: Number>(mut base: T, exponent: u32, times: impl Fn(T, T) -> T) -> T {
    let mut result = T::ONE;
    let bits = 32 - exponent.leading_zeros();
    let mut step = |bit: u32| {
        if exponent >> bit & 1 == 1 {
            result = times(result, base);
        }
        base = times(base, base);
    };
    if is_constant(exponent) {
        #[unroll]
        for bit in 0..bits {
            step(bit);
        }
    } else {
        for bit in 0..bits {
            step(bit);
        }
    }
    result
}
