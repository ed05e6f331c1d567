//! Numbers of about 104 bits, each the sum of two `f64`s.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// The second part is at most half an ULP of the first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wide(pub f64, pub f64);

impl From<f64> for Wide {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

/// `x * 2ⁿ`, for any n that takes one float to another.
pub(crate) fn scale(x: f64, n: i32) -> f64 {
    let power = |n: i32| f64::from_bits(((n.clamp(-1022, 1023) + 1023) as u64) << 52);
    x * power(n / 3) * power(n / 3) * power(n - n / 3 * 2)
}

/// The n with 2ⁿ ≤ |`x`| < 2ⁿ⁺¹. For zero it is below that of any other float.
pub(crate) fn exponent(x: f64) -> i32 {
    match x.abs().to_bits() {
        bits if bits >> 52 == 0 => -1011 - bits.leading_zeros() as i32,
        bits => (bits >> 52) as i32 - 1023,
    }
}

impl Wide {
    /// The exact sum.
    pub(crate) fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let from_b = high - a;
        Self(high, (a - (high - from_b)) + (b - from_b))
    }

    pub(crate) fn scale(self, n: i32) -> Self {
        Self(scale(self.0, n), scale(self.1, n))
    }

    pub(crate) fn sqrt(self) -> Self {
        let root = Self::from(self.0.sqrt());
        if root.0 == 0.0 { root } else { root + (self - root * root).0 / (2.0 * root.0) }
    }

    /// The sum of a series, in which `next` makes each term from the one before and its own number.
    pub(crate) fn series(first: Self, next: impl Fn(Self, f64) -> Self) -> Self {
        let (mut sum, mut term, mut number) = (first, first, 0.0);
        while term.0.abs() > sum.0.abs() * 1e-25 {
            number += 1.0;
            term = next(term, number);
            sum = sum + term;
        }
        sum
    }
}

impl Neg for Wide {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl<T: Into<Self>> Add<T> for Wide {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let (high, low) = (Self::sum(self.0, other.0), Self::sum(self.1, other.1));
        let partial = Self::sum(high.0, high.1 + low.0);
        Self::sum(partial.0, partial.1 + low.1)
    }
}

impl<T: Into<Self>> Sub<T> for Wide {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self.add(-other.into())
    }
}

impl<T: Into<Self>> Mul<T> for Wide {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        let high = self.0 * other.0;
        Self::sum(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl<T: Into<Self>> Div<T> for Wide {
    type Output = Self;

    fn div(self, other: T) -> Self {
        let other = other.into();
        let high = self.0 / other.0;
        Self::sum(high, (self - other * high).0 / other.0)
    }
}
