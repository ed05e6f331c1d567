//! Compile errors for code that Rust runs where no syntax shows it, and that a tree therefore lacks.

use std::marker::PhantomData;
use std::ops::Deref;

use gpubridge_ir::Element;

use crate::Integer;

/// Asks whether `T` has a trait.
///
/// Each question is a method of [`Absent`], which does nothing. Where `T` has the trait, an inherent
/// method of the same name is chosen instead, and its bound, which never holds, carries the message.
pub struct Inquiry<T: ?Sized>(PhantomData<T>);

pub fn inquire<T: ?Sized>(_: &T) -> Inquiry<T> {
    Inquiry(PhantomData)
}

macro_rules! questions {
    ($($method:ident: $bound:path => $refusal:ident($($message:tt)*);)*) => {
        pub trait Absent: Sized {
            $(fn $method(self) {})*
        }

        impl<T: ?Sized> Absent for Inquiry<T> {}

        $(
            #[diagnostic::on_unimplemented($($message)*)]
            pub trait $refusal {}

            #[allow(drop_bounds)]
            impl<T: $bound + ?Sized> Inquiry<T> {
                pub fn $method(self)
                where
                    T: $refusal,
                {
                }
            }
        )*
    };
}

questions! {
    kernels_run_no_drop: Drop => WithoutDrop(
        message = "kernels cannot use `{Self}`, which implements `Drop`",
        label = "a kernel would not run its `drop`",
        note = "move the code of `drop` to a method, and call that"
    );
    kernels_run_no_deref: Deref => WithoutDeref(
        message = "kernels cannot use `{Self}`, which implements `Deref`",
        label = "a kernel would not run its `deref`",
        note = "give the kernel the inner value, or a struct without `Deref`"
    );
    ord_comes_first: Ord => WithoutOrd(
        message = "a call of this method on a `{Self}` would run the one of `Ord`",
        label = "`Ord`'s takes `self`, and so comes first",
        note = "take `self` by value here too, or rename the method"
    );
    number_methods_come_first: Element => NotANumber(
        message = "a kernel's call of this method on a `{Self}` would run the language's own",
        label = "the language's takes `self`, and so comes first",
        note = "take `self` by value here too, or rename the method"
    );
    signed_methods_come_first: SignedInteger => NotSigned(
        message = "a kernel's call of this method on a `{Self}` would run the language's own",
        label = "the language's takes `self`, and so comes first",
        note = "take `self` by value here too, or rename the method"
    );
    unsigned_methods_come_first: UnsignedInteger => NotUnsigned(
        message = "a kernel's call of this method on a `{Self}` would run the language's own",
        label = "the language's takes `self`, and so comes first",
        note = "take `self` by value here too, or rename the method"
    );
}

pub trait SignedInteger {}
pub trait UnsignedInteger {}

impl<T: Integer<Signed = T>> SignedInteger for T {}
impl<T: Integer<Unsigned = T>> UnsignedInteger for T {}

/// Requires two functions to be one.
pub fn same_function<F>(_: &F, _: &F) {}

/// Checks a place that is assigned to after a closure has captured its variable.
///
/// A closure takes a value that is not `Copy` by moving it, after which the two are independent.
/// A kernel's closures always share their variables.
pub fn reassigned<T: Shareable>(_: &T) {}

#[diagnostic::on_unimplemented(
    message = "kernels cannot assign a `{Self}` to a variable that a closure has captured",
    note = "derive `Clone` and `Copy` for it, or give the new value a variable of its own"
)]
pub trait Shareable {}

#[diagnostic::do_not_recommend]
impl<T: Copy> Shareable for T {}

/// What each parameter's name stands for until a body's items are declared.
pub struct ParameterThatNoItemHides;

/// What a name resolves to where a type has no inherent method of that name.
pub struct NoMethod;

/// The type in which to look for an unmarked method: `T`, or if its method is `MARKED`, one with none.
pub type Suspect<T, const MARKED: bool> = <Marked<MARKED> as Choose<T>>::Type;

pub struct Marked<const YES: bool>;

pub trait Choose<T: ?Sized> {
    type Type: ?Sized;
}

impl<T: ?Sized> Choose<T> for Marked<false> {
    type Type = T;
}

impl<T: ?Sized> Choose<T> for Marked<true> {
    type Type = NoMethod;
}

pub fn not_hidden(_: impl NotAMethod) {}

#[diagnostic::on_unimplemented(
    message = "an inherent method of the same name hides this one, and kernels cannot call it",
    label = "Rust would call the inherent method",
    note = "put `#[kernel]` on the `impl` that has it, or rename one of the two"
)]
pub trait NotAMethod {}

#[diagnostic::do_not_recommend]
impl NotAMethod for NoMethod {}

/// The macros that kernels understand. Beside a glob import of these, a user's own macro of the
/// same name is ambiguous.
pub mod macros {
    pub use std::{
        assert, assert_eq, assert_ne, cfg, debug_assert, debug_assert_eq, debug_assert_ne, matches,
        panic, println, unreachable,
    };
}
