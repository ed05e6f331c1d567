//! Values that pass from the host into a kernel.

use std::ops::Range;

use gpubridge_ir::{Element, Scalar, Type};

/// How a type is made of numbers.
#[derive(PartialEq)]
pub enum Shape {
    Scalar(Type),
    /// A tuple or a struct, with its fields in the order of declaration.
    Record(Vec<(&'static str, Shape)>),
    Array(Box<Shape>, usize),
}

/// A value, taken apart.
#[derive(PartialEq)]
pub struct Data {
    pub(crate) shape: Shape,
    /// Its numbers as the host stores them, in the order of declaration and with no padding.
    pub(crate) bytes: Vec<u8>,
}

impl Data {
    pub(crate) fn new(shape: Shape, numbers: Vec<Scalar>) -> Self {
        let mut bytes = Vec::new();
        numbers.into_iter().for_each(|number| Self::put_number(&mut bytes, number));
        Self { shape, bytes }
    }

    fn put_number(bytes: &mut Vec<u8>, number: Scalar) {
        bytes.extend(&number.bits().to_ne_bytes()[low_bytes(number.ty())]);
    }

    /// Removes the first number from `bytes`, and gives its bits.
    pub(crate) fn take_number(bytes: &mut &[u8], ty: Type) -> u64 {
        let mut bits = [0; 8];
        let (number, rest) = bytes.split_at(ty.size());
        bits[low_bytes(ty)].copy_from_slice(number);
        *bytes = rest;
        u64::from_ne_bytes(bits)
    }
}

/// The value of a constant that a function names.
pub struct Constant {
    pub(crate) name: &'static str,
    pub(crate) data: Data,
    /// Whether the constant is a reference to the data.
    pub(crate) borrowed: bool,
}

/// `Kind` is always inferred. It keeps the `impl` for every `Element` apart from the others.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass from the host into a kernel",
    note = "arguments and shared memory are numbers, `bool`s, \
            and arrays, tuples and `#[kernel]` structs of those"
)]
pub trait Plain<Kind>: Sized {
    fn shape() -> Shape;

    /// Calls `visit` on each number, in the order of declaration.
    fn numbers(&self, visit: &mut impl FnMut(Scalar));

    /// Appends the numbers of all the `values`, as [`Data`] holds them.
    fn extend(values: &[Self], bytes: &mut Vec<u8>) {
        for value in values {
            value.numbers(&mut |number| Data::put_number(bytes, number));
        }
    }
}

/// The types of constants. `Kind` is as for [`Plain`].
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use a constant of type `{Self}`",
    note = "constants are numbers, `bool`s, and arrays, slices, tuples and `#[kernel]` structs of those",
    note = "to pass a function, wrap it in a closure"
)]
pub trait Constants<Kind> {
    /// The value, and whether `self` is a reference to it.
    fn data(&self) -> (Data, bool);
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind> Constants<(Kind,)> for T {
    fn data(&self) -> (Data, bool) {
        (Data { shape: T::shape(), bytes: bytes(std::slice::from_ref(self)) }, false)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind> Constants<[Kind; 1]> for &[T] {
    fn data(&self) -> (Data, bool) {
        (Data { shape: Shape::Array(Box::new(T::shape()), self.len()), bytes: bytes(self) }, true)
    }
}

fn bytes<T: Plain<Kind>, Kind>(values: &[T]) -> Vec<u8> {
    let mut bytes = Vec::new();
    T::extend(values, &mut bytes);
    bytes
}

/// The bytes of a `u64` that hold a number of this type.
fn low_bytes(ty: Type) -> Range<usize> {
    if cfg!(target_endian = "big") { 8 - ty.size()..8 } else { 0..ty.size() }
}

pub enum Leaf {}
pub enum Struct {}

#[diagnostic::do_not_recommend]
impl<T: Element> Plain<Leaf> for T {
    fn shape() -> Shape {
        Shape::Scalar(T::TYPE)
    }

    #[inline]
    fn numbers(&self, visit: &mut impl FnMut(Scalar)) {
        visit((*self).into());
    }

    fn extend(values: &[Self], bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(bytemuck::cast_slice(values));
    }
}

#[diagnostic::do_not_recommend]
impl<T: Plain<Kind>, Kind, const N: usize> Plain<[Kind; 1]> for [T; N] {
    fn shape() -> Shape {
        Shape::Array(Box::new(T::shape()), N)
    }

    fn numbers(&self, visit: &mut impl FnMut(Scalar)) {
        for element in self {
            element.numbers(visit);
        }
    }

    fn extend(values: &[Self], bytes: &mut Vec<u8>) {
        T::extend(values.as_flattened(), bytes);
    }
}

macro_rules! tuples {
    ($(($($position:tt $T:ident $Kind:ident),+))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($T: Plain<$Kind>, $Kind),+> Plain<($($Kind,)+)> for ($($T,)+) {
            fn shape() -> Shape {
                Shape::Record(vec![$((stringify!($position), $T::shape())),+])
            }

            fn numbers(&self, visit: &mut impl FnMut(Scalar)) {
                $(self.$position.numbers(visit);)+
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
