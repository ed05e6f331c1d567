//! What the code that `#[kernel]` generates refers to. None of it is for users.

#![allow(missing_docs)]

mod plain;
mod slot;
mod syntax;

pub use std::convert::identity;
pub use std::result::Result::{Err, Ok};

pub use crate::ir::{BinaryOp, Comparison, Element};
use crate::ir::{MAX_BLOCK, Type};
pub use gpubridge_macros::{a_kernel_can_call_only_functions_marked_kernel, facade_kernel};

pub use self::plain::*;
pub use self::slot::*;
pub use self::syntax::*;
pub use super::stage::build;
use crate::{Arg, Call};

/// The methods of numbers and slices, which are in scope in every body.
pub mod methods {
    pub use crate::lang::methods::*;
}

/// A parameter of a kernel.
pub enum Parameter {
    Value { name: &'static str, zeros: Data },
    Buffer { name: &'static str, ty: Type, mutable: bool },
}

impl Parameter {
    pub fn value<T: Plain<Kind>, Kind>(name: &'static str) -> Self {
        Self::Value { name, zeros: T::data(None) }
    }

    pub fn buffer<T: Element>(name: &'static str, mutable: bool) -> Self {
        Self::Buffer { name, ty: T::TYPE, mutable }
    }
}

/// Adds the numbers of `value` to a call, as an argument each.
pub fn push<T: Plain<Kind>, Kind>(call: &mut Call<'_>, value: &T) {
    T::data(Some(value)).each(&mut |scalar| call.push(Arg::scalar(scalar)));
}

/// Checks the sizes in `#[kernel(block = ..)]`, at compile time.
pub const fn block_shape([x, y, z]: [usize; 3]) -> [u32; 3] {
    let threads = x.saturating_mul(y).saturating_mul(z);
    assert!(threads >= 1 && threads <= MAX_BLOCK as usize, "a block has from 1 to 1024 threads");
    [x as u32, y as u32, z as u32]
}
