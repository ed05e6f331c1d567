//! Helpers, methods, operators, traits, closures and generics.

use std::ops::{Add, AddAssign, Mul, Neg};

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, generate, map};
use crate::Fixture;

mod elsewhere {
    use gpubridge_core::prelude::*;

    const BIAS: u32 = 1000;

    #[kernel]
    pub(super) fn first_above(values: &[u32], limit: u32) -> u32 {
        for &value in values {
            if value > limit {
                return value;
            }
        }
        BIAS
    }

    #[kernel(helper)]
    pub(super) fn order<T: Number>(a: &mut T, b: &mut T) {
        if *a <= *b {
            return;
        }
        (*a, *b) = (*b, *a);
    }

    #[kernel]
    pub(super) fn middle<T>(values: &mut [T; 3]) -> &mut T {
        &mut values[1]
    }
}

#[derive(Clone, Copy)]
struct Complex<T> {
    re: T,
    im: T,
}

#[kernel]
impl<T: Float> Complex<T> {
    fn turn(angle: T) -> Self {
        let (im, re) = angle.sin_cos();
        Self { re, im }
    }

    fn abs(&self) -> T {
        self.re.hypot(self.im)
    }

    fn conjugate(&mut self) {
        self.im = -self.im;
    }
}

#[kernel]
impl<T: Float> Add for Complex<T> {
    type Output = Self;

    fn add(mut self, other: Self) -> Self::Output {
        self += other;
        self
    }
}

#[kernel]
impl<T: Float> AddAssign for Complex<T> {
    fn add_assign(&mut self, other: Self) {
        self.re += other.re;
        self.im += other.im;
    }
}

#[kernel]
impl Mul<Complex<f32>> for f32 {
    type Output = Complex<f32>;

    fn mul(self, z: Complex<f32>) -> Complex<f32> {
        Complex { re: self * z.re, im: self * z.im }
    }
}

#[kernel]
impl Neg for Complex<f32> {
    type Output = Self;

    fn neg(self) -> Self {
        -1.0 * self
    }
}

#[kernel]
trait Monoid {
    const IDENTITY: i32;

    fn combine<T: Number>(a: T, b: T) -> T;

    fn fold(values: &[i32]) -> i32 {
        let mut result = Self::IDENTITY;
        for &value in values {
            result = Self::combine(result, value);
        }
        result
    }
}

struct Product;
struct Greatest;

#[kernel]
impl Monoid for Product {
    const IDENTITY: i32 = 1;

    fn combine<T: Number>(a: T, b: T) -> T {
        a * b
    }
}

#[kernel]
impl Monoid for Greatest {
    const IDENTITY: i32 = i32::MIN;

    fn combine<T: Number>(a: T, b: T) -> T {
        a.max(b)
    }
}

fn helpers_return_early_and_borrow(t: &Fixture) -> Result<()> {
    use elsewhere::{middle, order as sort_two};
    agree!(t, 0..12, |n: u32| -> u32 {
        let (mut values, mut other) = ([9, n, 4], 6);
        sort_two(middle(&mut values), &mut other);
        *middle::<u32>(&mut values) += 1;
        elsewhere::first_above(&values[1..], n) * 20 + other
    });
    Ok(())
}

fn methods_and_operators_give_the_hosts_bits(t: &Fixture) -> Result<()> {
    agree!(t, [0.0, 0.7, -2.0, 100.0], |angle: f32| -> f32 {
        let mut z = 2.0 * Complex::turn(angle) + -Complex::turn(1.0);
        z.conjugate();
        z += Complex { re: 0.5, im: angle.tanh() };
        z.abs() + (z + z).abs().abs()
    });
    Ok(())
}

fn closures_capture_and_pass(t: &Fixture) -> Result<()> {
    #[kernel(helper)]
    fn repeat(times: u32, mut action: impl FnMut(u32)) {
        for i in 0..times {
            action(i);
        }
    }

    #[kernel]
    fn twice<F: Fn(u32) -> u32>(f: F, x: u32) -> u32 {
        f(f(x))
    }

    agree!(t, 0..8, |n: u32| -> u32 {
        let mut sum = 0;
        let step = |x: u32| {
            if x % 2 == 0 {
                return x + n;
            }
            x * 3
        };
        repeat(n, |i| sum += twice(step, i));
        sum
    });
    Ok(())
}

fn each_instance_of_a_generic_is_its_own_kernel(t: &Fixture) -> Result<()> {
    #[kernel]
    fn scale<T, const N: usize>(offset: T, x: &[T], y: &mut [T])
    where
        T: Number,
    {
        let i = thread::global_x();
        y[i] = x[i] * N.cast() + offset + T::ONE;
    }
    assert_eq!(map(t, &[1u8, 100], |x, y| scale::<_, 3>(1, x, y))?, [5, 46]);
    assert_eq!(map(t, &[1u8, 100], |x, y| scale::<_, 2>(1, x, y))?, [4, 202]);
    assert_eq!(map(t, &[0.5f64], |x, y| scale::<_, 3>(0.25, x, y))?, [2.75]);

    #[kernel]
    fn set<T: Element>(value: T, y: &mut [T]) {
        y[thread::global_x()] = value;
    }
    assert_eq!(generate(t, 1, 2, |y| set(true, y))?, [true, false]);
    assert_eq!(generate(t, 1, 1, |y| set(f16::PI, y))?, [f16::PI]);
    Ok(())
}

fn a_helpers_body_is_part_of_the_kernel(t: &Fixture) -> Result<()> {
    // The two differ only in the sign of a zero: their names and lines are the same.
    macro_rules! reciprocals {
        ($($zero:literal),*) => {[$({
            #[kernel]
            fn zero() -> f32 {
                $zero
            }

            #[kernel]
            fn invert(y: &mut [f32]) {
                y[0] = zero().recip();
            }
            generate(t, 1, 1, |y| invert(y))?[0]
        }),*]};
    }
    assert_eq!(reciprocals!(0.0, -0.0), [f32::INFINITY, f32::NEG_INFINITY]);
    Ok(())
}

fn traits_choose_the_code(t: &Fixture) -> Result<()> {
    #[kernel]
    fn prefixes<M: Monoid>(x: &[i32], y: &mut [i32]) {
        y[thread::global_x()] = M::fold(&x[..=thread::global_x()]);
    }
    assert_eq!(map(t, &[2, -3, 4], |x, y| prefixes::<Product>(x, y))?, [2, -6, -24]);
    assert_eq!(map(t, &[2, -3, 4], |x, y| prefixes::<Greatest>(x, y))?, [2, 2, 4]);
    Ok(())
}

fn recursion_ends_on_a_constant(t: &Fixture) -> Result<()> {
    #[kernel]
    fn pairwise(values: &[f32]) -> f32 {
        if values.len() == 1 {
            return values[0];
        }
        let (front, back) = values.split_at(values.len() / 2);
        pairwise(front) + pairwise(back)
    }
    agree!(t, [1.0, 1e-3], |x: f32| -> f32 { pairwise(&[1e4, x, x, x, -1e4, x, x]) });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    helpers_return_early_and_borrow,
    methods_and_operators_give_the_hosts_bits,
    closures_capture_and_pass,
    each_instance_of_a_generic_is_its_own_kernel,
    a_helpers_body_is_part_of_the_kernel,
    traits_choose_the_code,
    recursion_ends_on_a_constant
];
