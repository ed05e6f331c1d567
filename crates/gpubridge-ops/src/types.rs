//! The types of results, which are NumPy's, and the step from a run-time type to a generic kernel.

use gpubridge_core::ir::text::{Reduction, promote};
use gpubridge_core::{Element, Scalar, Type, bf16, f16};

/// Evaluates `$body` with `$alias` standing for the listed Rust type that `$ty` names. The body is
/// compiled once for each, so keep it to a call of a generic function, and the list short:
/// `Slice::reinterpret` and `Plan::launch_fused` bring many types down to a few.
macro_rules! with_type {
    ($ty:expr, $alias:ident in [$($rust:ty),+] => $body:expr) => {
        match $ty {
            $(<$rust as gpubridge_core::Element>::TYPE => {
                type $alias = $rust;
                $body
            })+
            #[allow(unreachable_patterns)]
            other => unreachable!("{other} was accepted, but has no kernel"),
        }
    };
}
pub(crate) use with_type;

/// [`with_type`] for the unsigned integer of the size of `$ty`, in which to move its bits.
macro_rules! with_bits {
    ($ty:expr, $alias:ident => $body:expr) => {
        $crate::types::with_type!($ty.unsigned(), $alias in [u8, u16, u32, u64] => $body)
    };
}
pub(crate) use with_bits;

/// An element type, with the types that NumPy gives to results computed from it.
pub trait Reducible: Element {
    /// That of a sum or a scan: 64 bits for `bool` and integers.
    type Sum: Element;
    /// That of a mean or a quotient: `f64` for `bool` and integers.
    type Mean: Element;
    /// That in which a sum is computed: `Sum`, but `f32` for halves.
    type Partial: Element;
}

macro_rules! reducible {
    ($($($ty:ty)+ => $sum:ty, $mean:ty, $partial:ty;)*) => {$($(
        impl Reducible for $ty {
            type Sum = $sum;
            type Mean = $mean;
            type Partial = $partial;
        }
    )+)*};
}

reducible! {
    bool i8 i16 i32 i64 isize => i64, f64, i64;
    u8 u16 u32 u64 usize => u64, f64, u64;
    f16 => f16, f16, f32;
    bf16 => bf16, bf16, f32;
    f32 => f32, f32, f32;
    f64 => f64, f64, f64;
}

/// Whether it is a float of any width.
pub(crate) fn is_real(ty: Type) -> bool {
    ty.is_float() || ty.is_half()
}

/// The value of an integer of any type.
pub(crate) fn exact(integer: Scalar) -> i128 {
    if integer.ty().is_signed() { integer.extended().into() } else { integer.bits().into() }
}

/// See [`Reducible::Mean`].
pub(crate) fn mean_type(ty: Type) -> Type {
    Reduction::Mean.result_type(ty)
}

/// The type of a result computed from two arrays.
pub(crate) fn common_type(a: Type, b: Type) -> Type {
    let keeps = |half: Type, other: Type| half.is_half() && (other == half || other.size() == 1);
    match (keeps(a, b), keeps(b, a)) {
        (true, _) => a,
        (_, true) => b,
        _ => promote(a, b),
    }
}

/// The type of at least 32 bits in which values of `ty` are computed.
pub(crate) fn widened(ty: Type) -> Type {
    match ty {
        _ if ty.size() >= 4 => ty,
        _ if ty.is_half() => Type::F32,
        _ if ty.is_signed() => Type::I32,
        _ => Type::U32,
    }
}
