//! Complex numbers in kernels, and the points of the unit circle.

use std::f64::consts::TAU;
use std::ops::{Add, Mul, Sub};

use gpubridge_core::prelude::*;

#[kernel]
#[derive(Clone, Copy)]
pub(crate) struct Complex<T> {
    pub(crate) re: T,
    pub(crate) im: T,
}

/// The Taylor series of cos(2πt) and sin(2πt), interleaved.
const SERIES: [f64; 18] = {
    let (mut series, mut power) = ([1.0; 18], 1);
    while power < series.len() {
        let factor = if power % 2 == 0 { -TAU } else { TAU };
        series[power] = series[power - 1] * factor / power as f64;
        power += 1;
    }
    series
};

#[kernel]
impl<T: Float> Complex<T> {
    /// The point that lies `turns` of the way round the unit circle, from 0 to 1. Unlike an angle, a
    /// fraction of a turn comes down to an eighth without rounding, and the axes are hit exactly.
    pub(crate) fn turn(turns: T) -> Self {
        let quarters = (turns * 4.0f32.cast()).round_ties_even();
        let rest = quarters.mul_add((-0.25f32).cast(), turns);
        let (mut cos, mut sin) = (T::ZERO, T::ZERO);
        #[unroll]
        for term in (0..const { if size_of::<T>() == 4 { 5 } else { 9 } }).rev() {
            cos = cos.mul_add(rest * rest, SERIES[2 * term].cast());
            sin = sin.mul_add(rest * rest, SERIES[2 * term + 1].cast());
        }
        let (quarters, sin) = (quarters.cast::<i32>(), sin * rest);
        let (re, im) = if quarters & 1 == 0 { (cos, sin) } else { (-sin, cos) };
        if quarters & 2 == 0 { Self { re, im } } else { Self { re: -re, im: -im } }
    }

    /// Multiplies each part by its own factor.
    pub(crate) fn scale(self, by: Self) -> Self {
        Self { re: self.re * by.re, im: self.im * by.im }
    }
}

#[kernel]
impl<T: Float> Add for Complex<T> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

#[kernel]
impl<T: Float> Sub for Complex<T> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

#[kernel]
impl<T: Float> Mul for Complex<T> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: (-self.im).mul_add(other.im, self.re * other.re),
            im: self.im.mul_add(other.re, self.re * other.im),
        }
    }
}
