//! The methods of integers. Where Rust's would panic, these follow the IR's arithmetic.

use gpubridge_ir::{BinaryOp, UnaryOp};

use super::{binary, power, unary, with_operators};
use crate::support::Native;
use crate::{Integer, Number};

with_operators! {
    unary {
        wrapping_neg = Neg, wrapping_abs = Abs,
        own_count_ones = CountOnes, own_leading_zeros = LeadingZeros
    }
    binary {
        wrapping_add = Add, wrapping_sub = Sub, wrapping_mul = Mul, wrapping_div = Div,
        wrapping_rem = Rem, mul_high = MulHigh
    }
    math {}
    pub trait IntegerMethods: Integer {
        fn wrapping_shl(self, count: u32) -> Self {
            self << (count & (Self::BITS - 1))
        }

        fn wrapping_shr(self, count: u32) -> Self {
            self >> (count & (Self::BITS - 1))
        }

        fn overflowing_add(self, other: Self) -> (Self, bool) {
            let sum = self.wrapping_add(other);
            (sum, (sum < self) != other.is_negative())
        }

        fn overflowing_sub(self, other: Self) -> (Self, bool) {
            let difference = self.wrapping_sub(other);
            (difference, (difference > self) != other.is_negative())
        }

        fn overflowing_mul(self, other: Self) -> (Self, bool) {
            let low = self.wrapping_mul(other);
            let extension = if Self::SIGNED { low >> (Self::BITS - 1) } else { Self::ZERO };
            (low, self.mul_high(other) != extension)
        }

        fn saturating_add(self, other: Self) -> Self {
            let (sum, wrapped) = self.overflowing_add(other);
            if wrapped { limit(other.is_negative()) } else { sum }
        }

        fn saturating_sub(self, other: Self) -> Self {
            if !Self::SIGNED {
                self.max(other) - other
            } else {
                let (difference, wrapped) = self.overflowing_sub(other);
                if wrapped { limit(!other.is_negative()) } else { difference }
            }
        }

        fn saturating_mul(self, other: Self) -> Self {
            let (product, wrapped) = self.overflowing_mul(other);
            if wrapped { limit((self ^ other).is_negative()) } else { product }
        }

        fn pow(self, exponent: u32) -> Self {
            power(self, exponent, |a, b| a.wrapping_mul(b))
        }

        fn wrapping_pow(self, exponent: u32) -> Self {
            self.pow(exponent)
        }

        fn cast_unsigned(self) -> Self::Unsigned {
            self.cast()
        }

        fn cast_signed(self) -> Self::Signed {
            self.cast()
        }

        fn unsigned_abs(self) -> Self::Unsigned {
            self.abs().cast()
        }

        fn abs_diff(self, other: Self) -> Self::Unsigned {
            self.max(other).wrapping_sub(self.min(other)).cast()
        }

        fn is_negative(self) -> bool {
            Self::SIGNED && self < Self::ZERO
        }

        fn is_positive(self) -> bool {
            self > Self::ZERO
        }

        fn signum(self) -> Self {
            self.is_positive().cast::<Self>() - self.is_negative().cast()
        }

        fn midpoint(self, other: Self) -> Self {
            let (same, different) = (self & other, self ^ other);
            let floor = same + (different >> 1);
            floor + (different & floor.is_negative().cast())
        }

        fn rem_euclid(self, divisor: Self) -> Self {
            let rest = self.wrapping_rem(divisor);
            if rest.is_negative() { rest.wrapping_add(divisor.abs()) } else { rest }
        }

        fn div_euclid(self, divisor: Self) -> Self {
            let quotient = self.wrapping_div(divisor);
            if self.wrapping_rem(divisor).is_negative() { quotient - divisor.signum() } else { quotient }
        }

        fn div_ceil(self, divisor: Self) -> Self {
            let rest = self.wrapping_rem(divisor);
            let short = rest != Self::ZERO && rest.is_negative() == divisor.is_negative();
            self.wrapping_div(divisor) + short.cast()
        }

        fn next_multiple_of(self, divisor: Self) -> Self {
            self.div_ceil(divisor).wrapping_mul(divisor)
        }

        fn is_multiple_of(self, divisor: Self) -> bool {
            let rest = if divisor == Self::ZERO { self } else { self.wrapping_rem(divisor) };
            rest == Self::ZERO
        }

        fn count_ones(self) -> u32 {
            self.own_count_ones().cast()
        }

        fn count_zeros(self) -> u32 {
            (!self).count_ones()
        }

        fn leading_zeros(self) -> u32 {
            self.own_leading_zeros().cast()
        }

        fn leading_ones(self) -> u32 {
            (!self).leading_zeros()
        }

        fn trailing_zeros(self) -> u32 {
            (!self & self.wrapping_sub(Self::ONE)).count_ones()
        }

        fn trailing_ones(self) -> u32 {
            (!self).trailing_zeros()
        }

        fn rotate_left(self, count: u32) -> Self {
            let bits = self.cast_unsigned();
            (bits.wrapping_shl(count) | bits.wrapping_shr(count.wrapping_neg())).cast()
        }

        fn rotate_right(self, count: u32) -> Self {
            self.rotate_left(count.wrapping_neg())
        }

        fn swap_bytes(self) -> Self {
            mirror(self.cast_unsigned(), 3).cast()
        }

        fn reverse_bits(self) -> Self {
            mirror(self.cast_unsigned(), 0).cast()
        }

        fn is_power_of_two(self) -> bool {
            self.count_ones() == 1
        }

        fn next_power_of_two(self) -> Self {
            let bits = Self::BITS - (self.max(Self::ONE) - Self::ONE).leading_zeros();
            if bits < Self::BITS { Self::ONE << bits } else { Self::ZERO }
        }

        fn ilog2(self) -> u32 {
            assert!(self > Self::ZERO, "`ilog2` has the argument {}, which is not positive", self);
            (Self::BITS - 1).wrapping_sub(self.leading_zeros())
        }

        fn isqrt(self) -> Self {
            assert!(!self.is_negative(), "`isqrt` has the negative argument {}", self);
            let (square, mut root) = (self.cast_unsigned(), Self::Unsigned::ZERO);
            #[unroll]
            for bit in (0..Self::BITS / 2).rev() {
                let guess = root | Self::Unsigned::ONE << bit;
                root |= (guess * guess <= square).cast::<Self::Unsigned>() << bit;
            }
            root.cast()
        }
    }
}

/// Where a result saturates.
#[gpubridge_macros::library]
fn limit<T: Integer>(low: bool) -> T {
    if low { T::LEAST } else { T::GREATEST }
}

/// Reverses the groups of 2 to the power `finest` bits in the unsigned `x`.
#[gpubridge_macros::library]
fn mirror<T: Integer>(mut x: T, finest: u32) -> T {
    #[unroll]
    for level in finest..T::BITS.trailing_zeros() {
        let width = 1 << level;
        let evens = T::GREATEST / (T::ONE << width | T::ONE);
        x = (x & evens) << width | x >> width & evens;
    }
    x
}
