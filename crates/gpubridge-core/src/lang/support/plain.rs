//! Values that pass from the host into a kernel.

use super::Hole;
use crate::ir::{Element, Scalar};

/// A value, taken apart into its numbers.
pub enum Data {
    Scalar(Scalar),
    Record(Vec<(&'static str, Data)>),
    Array(Vec<Data>),
}

impl Data {
    /// Calls `f` on each number, in the order of declaration.
    pub(super) fn each(&self, f: &mut impl FnMut(Scalar)) {
        match self {
            Self::Scalar(scalar) => f(*scalar),
            Self::Record(fields) => fields.iter().for_each(|(_, field)| field.each(f)),
            Self::Array(elements) => elements.iter().for_each(|element| element.each(f)),
        }
    }
}

/// `Kind` is always inferred. It keeps the `impl` for every `Element` apart from the others.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass from the host into a kernel",
    note = "arguments and shared memory are numbers, `bool`s, \
            and arrays, tuples and `#[kernel]` structs of those"
)]
pub trait Plain<Kind> {
    /// The parts of `this`, or zeros in their place.
    fn data(this: Option<&Self>) -> Data;
}

/// `Kind` is as for [`Plain`].
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a constant of type `{Self}`",
    note = "constants are numbers, `bool`s, and arrays, slices, tuples and `#[kernel]` structs of those",
    note = "to pass a function, wrap it in a closure"
)]
pub trait Constant<Kind> {
    fn hole(&self, name: &'static str) -> Hole;
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind> Constant<(Kind,)> for T {
    fn hole(&self, name: &'static str) -> Hole {
        Hole::Constant { name, data: T::data(Some(self)), borrowed: false }
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind> Constant<[Kind; 1]> for &[T] {
    fn hole(&self, name: &'static str) -> Hole {
        let data = Data::Array(self.iter().map(|element| T::data(Some(element))).collect());
        Hole::Constant { name, data, borrowed: true }
    }
}

pub enum Leaf {}
pub enum Struct {}

#[diagnostic::do_not_recommend]
impl<T: Element> Plain<Leaf> for T {
    fn data(this: Option<&Self>) -> Data {
        Data::Scalar(this.copied().unwrap_or_default().into())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind, const N: usize> Plain<[Kind; 1]> for [T; N] {
    fn data(this: Option<&Self>) -> Data {
        Data::Array((0..N).map(|i| T::data(this.map(|array| &array[i]))).collect())
    }
}

macro_rules! tuples {
    ($(($($position:tt $T:ident $Kind:ident),+))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($T: Plain<$Kind>, $Kind),+> Plain<($($Kind,)+)> for ($($T,)+) {
            fn data(this: Option<&Self>) -> Data {
                Data::Record(vec![
                    $((stringify!($position), $T::data(this.map(|tuple| &tuple.$position)))),+
                ])
            }
        }
    )*};
}

tuples! {
    (0 A K)
    (0 A K, 1 B L)
    (0 A K, 1 B L, 2 C M)
    (0 A K, 1 B L, 2 C M, 3 D N)
    (0 A K, 1 B L, 2 C M, 3 D N, 4 E O)
    (0 A K, 1 B L, 2 C M, 3 D N, 4 E O, 5 F P)
}
