//! Arguments: hard cases, and seeded samples.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use gpubridge_ir::{MathFn, MathFn::*};

use crate::measure::Format;
use crate::wide::scale;

/// The float that is `steps` further from zero than `value`.
fn step<T: Format>(value: f64, steps: i64) -> T {
    T::from_raw(T::nearest(value).to_raw().wrapping_add_signed(steps))
}

/// Values at which some function has a special case, changes method, overflows or underflows.
fn landmarks<T: Format>() -> Vec<f64> {
    let (top, bottom) = (T::OVERFLOW, 2 - T::OVERFLOW);
    let least = bottom + 1 - T::DIGITS;
    let mut values = vec![0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, 20.0, f64::INFINITY];
    values.extend([f64::NAN, FRAC_1_SQRT_2, SQRT_2, SQRT_2 - 1.0, FRAC_PI_2, 2.0 * FRAC_PI_2]);
    values.extend([least, bottom, 17, T::DIGITS - 1, T::DIGITS, 40, 60].map(|n| scale(1.0, n)));
    for n in [least - 1, least, bottom, top - 3, top, top + 1] {
        values.extend([f64::from(n), f64::from(n) * LN_2]);
    }
    // The `f32` and the `f64` that come nearest to a multiple of π/2.
    values.extend([scale(16367173.0, 72), scale(6381956970095103.0, 797)]);
    values.iter().flat_map(|&value| [value, -value]).collect()
}

/// The landmarks and their neighbours, in every combination.
pub(crate) fn hard<T: Format>(function: MathFn) -> Vec<[T; 2]> {
    let around = |reach: i64| {
        let near = |value| (-reach..=reach).map(move |steps| step::<T>(value, steps));
        // Only quiet NaNs: C leaves the others open.
        let quiet = |x: T| if x.into().is_nan() { T::nearest(f64::NAN) } else { x };
        landmarks::<T>().into_iter().flat_map(near).map(quiet).collect::<Vec<T>>()
    };
    if function.arity() == 1 {
        return around(8).into_iter().map(|x| [x, x]).collect();
    }
    let values = around(1);
    values.iter().flat_map(|&x| values.iter().map(move |&y| [x, y])).collect()
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    fn below(&mut self, count: i32) -> i32 {
        (self.bits() % count as u64) as i32
    }

    /// Uniform between −1 and 1, with all its digits random.
    fn signed(&mut self) -> f64 {
        scale(self.bits() as i64 as f64, -63)
    }

    /// One argument, from a mixture of the places where errors are large.
    fn argument<T: Format>(&mut self) -> T {
        T::nearest(match self.below(8) {
            0 => return T::from_raw(self.bits()),
            1 => {
                let multiple = scale(self.signed(), self.below(44)).round();
                return step(multiple * FRAC_PI_2, self.below(3).into());
            }
            2 => scale(self.signed(), -self.below(T::DIGITS)) + self.signed().signum(),
            3 => scale(self.signed(), self.below(100) - 50),
            4 => scale(self.signed(), self.below(9) + 3),
            _ => scale(self.signed(), self.below(4) - 1),
        })
    }
}

/// An endless run of arguments, the same each time.
pub(crate) fn random<T: Format>(function: MathFn) -> impl Iterator<Item = [T; 2]> {
    let mut random = Random(function as u64);
    std::iter::repeat_with(move || {
        let x: T = random.argument();
        let wide: f64 = x.into();
        // The largest errors of a power come with results near the ends of the range.
        let reach = f64::from(T::OVERFLOW + T::DIGITS) / wide.abs().log2();
        match (function, random.below(4)) {
            (Pow, 0) => [x, T::nearest((reach * random.signed()).round())],
            (Pow, 1 | 2) => [T::nearest(wide.abs()), T::nearest(reach * random.signed())],
            (_, 0 | 1) => [x, T::nearest(wide * scale(random.signed(), random.below(6) - 2))],
            _ => [x, random.argument()],
        }
    })
}
