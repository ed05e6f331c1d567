//! Rust that would run code which a kernel's tree lacks.

use std::ops::Deref;

use gpubridge_core::prelude::*;

#[allow(non_upper_case_globals)]
const limit: u32 = 5;

#[kernel]
fn lower_case_constant(x: u32) -> u32 {
    match x {
        limit => 1,
        _ => 2,
    }
}

struct Counter<'a>(&'a mut u32);

impl Drop for Counter<'_> {
    fn drop(&mut self) {
        *self.0 += 1;
    }
}

#[kernel]
fn dropped(y: &mut [u32]) {
    let _counter = Counter(&mut y[0]);
}

struct Wrapper<T> {
    inner: T,
}

impl Deref for Wrapper<u32> {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &self.inner
    }
}

#[kernel]
fn wrapped<T>(inner: T) -> Wrapper<T> {
    Wrapper { inner }
}

#[kernel]
struct Argument(u32);

impl Drop for Argument {
    fn drop(&mut self) {}
}

#[kernel]
trait Shape {
    fn area(&self) -> u32 {
        1
    }
}

struct Overrides;

impl Shape for Overrides {
    fn area(&self) -> u32 {
        2
    }
}

struct Hides;

impl Hides {
    fn area(&self) -> u32 {
        3
    }
}

#[kernel]
impl Shape for Hides {
    fn area(&self) -> u32 {
        4
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ordered(u32);

#[kernel]
impl Ordered {
    fn max(&self, other: Self) -> Self {
        other
    }
}

#[kernel]
trait Pixel {
    fn to_f32(&self) -> f32;
}

#[kernel]
impl Pixel for u8 {
    fn to_f32(&self) -> f32 {
        *self as f32 / 255.0
    }
}

mod own {
    pub trait Neg {
        fn neg(self) -> u32;
    }
}

#[kernel]
impl own::Neg for Ordered {
    fn neg(self) -> u32 {
        5
    }
}

#[kernel]
fn moved_into_a_closure(x: u32) -> u32 {
    let mut value = Ordered(x);
    let take = || value;
    value = Ordered(0);
    take().0 + value.0
}

#[kernel]
fn hidden_parameter(f: impl Fn() -> u32) -> u32 {
    fn f() -> u32 {
        6
    }
    f()
}

#[allow(non_snake_case)]
fn Constructor(x: u32) -> (u32,) {
    (x + 1,)
}

#[kernel]
fn capitalised_function(x: u32) -> u32 {
    Constructor(x).0
}

fn main() {}
