//! The methods of numbers, against the standard library's.

use gpubridge_core::Result;
use gpubridge_core::ir::math;
use gpubridge_core::prelude::*;

use super::{Tests, run};
use crate::Fixture;

/// Evaluates expressions of each pair of `values`, as a kernel and as ordinary Rust.
macro_rules! like_std {
    ($t:expr, $ty:ty as $wide:ty, $values:expr, |$a:ident, $b:ident| $($kernel:expr $(=> $host:expr)?),+ $(,)?) => {{
        const NAMES: &[&str] = &[$(stringify!($kernel)),+];
        const COUNT: usize = NAMES.len();

        #[kernel]
        fn evaluate(x: &[$ty], y: &mut [$wide]) {
            let i = thread::global_x();
            let ($a, $b) = (x[i / x.len()], x[i % x.len()]);
            y[i * COUNT..][..COUNT].copy_from_slice(&[$(($kernel).cast()),+]);
        }

        let values: &[$ty] = &$values;
        let pairs = values.len().pow(2);
        let got = run($t, pairs, values, pairs * COUNT, |x, y| evaluate(x, y))?;
        for (i, got) in got.chunks(COUNT).enumerate() {
            let ($a, $b) = (values[i / values.len()], values[i % values.len()]);
            let expected = [$(widen::<$wide>(last!($kernel $(, $host)?))),+];
            for ((name, got), expected) in NAMES.iter().zip(got).zip(expected) {
                assert_eq!(format!("{got:?}"), format!("{expected:?}"), "{name} of {:?}", ($a, $b));
            }
        }
    }};
}

macro_rules! last {
    ($only:expr) => {
        $only
    };
    ($first:expr, $second:expr) => {
        $second
    };
}

fn widen<W: Element>(x: impl Element) -> W {
    W::from_raw(gpubridge_core::ir::Scalar::from(x).cast(W::TYPE).bits())
}

macro_rules! integers {
    ($t:expr, $($ty:ident)*, |$a:ident, $b:ident| $($more:tt)*) => {
        integers!(@each $t, [$($ty)*], $a, $b, [$($more)*])
    };
    (@each $t:expr, [$($ty:ident)*], $a:ident, $b:ident, $more:tt) => {{
        $(integers!(@one $t, $ty, $a, $b, $more);)*
    }};
    (@one $t:expr, $ty:ident, $a:ident, $b:ident, [$($more:tt)*]) => {
        like_std!($t, $ty as i64, [0, 1, 2, 7, 64, 100, !0, !6, $ty::MIN, $ty::MAX, $ty::MAX / 3], |$a, $b|
            $a.min($b), $a.max($b), $a.clamp($b.min(9), 9), $a.abs_diff($b), $a.midpoint($b),
            $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(),
            $a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32),
            $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b),
            $a.overflowing_add($b).1, $a.overflowing_sub($b).1, $a.overflowing_mul($b).1,
            $a.wrapping_pow(5), $a.wrapping_pow($b as u8 as u32),
            $a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.leading_ones(),
            $a.trailing_zeros(), $a.trailing_ones(), $a.swap_bytes(), $a.reverse_bits(),
            $a.rotate_left($b as u32), $a.rotate_right($b as u32),
            $a.max(1).ilog2(), $a.max(0).isqrt(),
            ($a | 1).rem_euclid($b | 2), ($a | 1).div_euclid($b | 2),
            $a.overflowing_shl($b as u32).1, $a.overflowing_shr($b as u32).0,
            $a.overflowing_div($b | 1).1, $a.overflowing_rem($b | 1).0, $a.saturating_div($b | 1),
            $a.wrapping_div_euclid($b | 1), $a.wrapping_rem_euclid($b | 1),
            $a.checked_ilog($b).unwrap_or(99), $a.checked_ilog10().unwrap_or(99),
            $ty::from_be($a.to_le()), $ty::from_ne_bytes($a.to_be().to_ne_bytes()),
            $($more)*
        )
    };
}

fn signed_integers(t: &Fixture) -> Result<()> {
    integers!(t, i8 i64, |a, b|
        a.wrapping_abs(), a.unsigned_abs(), a.signum(), b.is_negative(), b.is_positive(), a.cast_unsigned(),
        a.overflowing_abs().1, a.saturating_add_unsigned(b as _), a.saturating_sub_unsigned(b as _),
        a.checked_add_unsigned(b as _).is_none(), a.wrapping_sub_unsigned(b as _)
    );
    Ok(())
}

fn unsigned_integers(t: &Fixture) -> Result<()> {
    integers!(t, u16 u32 usize, |a, b|
        a.div_ceil(b | 1), (a / 4).next_multiple_of((b / 4) | 1), a.is_multiple_of(b),
        a.is_power_of_two(), (a / 2).next_power_of_two(), a.cast_signed(),
        a.saturating_add_signed(b as _), a.saturating_sub_signed(b as _), a.wrapping_sub_signed(b as _),
        a.carrying_add(b, true).1, a.borrowing_sub(b, true).1, a.checked_next_multiple_of(b).unwrap_or(5)
    );
    Ok(())
}

fn exact_floats(t: &Fixture) -> Result<()> {
    like_std!(t, f32 as f64, [0.0, -0.0, 0.5, -2.5, 3.0, 1e-40, 7e20, f32::INFINITY, f32::NAN], |a, b|
        a.abs(), a.sqrt(), a.floor(), a.ceil(), a.trunc(), a.round(), a.round_ties_even(), a.fract(),
        a.recip(), a.copysign(b), a.signum(), a.mul_add(b, 0.1), a.clamp(-1.0, 1.0),
        a.is_nan(), a.is_finite(), a.is_infinite(), a.is_sign_negative(), a.is_sign_positive(),
        a.to_degrees(), a.to_radians(), a.rem_euclid(b), a.div_euclid(b), a.to_bits(),
        a.is_normal(), a.is_subnormal(), a.next_up(), a.next_down(), (a * 4e17).midpoint(b * 4e17),
        a.midpoint(b), f32::from_be_bytes(a.to_le_bytes()).to_bits(),
        a.powi(3) => a * (a * a), a.powi(-2) => 1.0 / (a * a), a.powi(0) => 1.0,
    );
    Ok(())
}

fn the_math_library(t: &Fixture) -> Result<()> {
    like_std!(t, f64 as f64, [0.3, -0.7, 1.0, 12.5], |a, b|
        a.exp() => math::exp(a), a.exp2() => math::exp2(a), a.exp_m1() => math::expm1(a),
        a.ln() => math::log(a), a.log2() => math::log2(a), a.log10() => math::log10(a),
        a.ln_1p() => math::log1p(a), a.log(b) => math::log(a) / math::log(b),
        a.sin_cos().0 => math::sin(a), a.cos() => math::cos(a), a.tan() => math::tan(a),
        a.asin() => math::asin(a), a.acos() => math::acos(a), a.atan() => math::atan(a),
        a.sinh() => math::sinh(a), a.cosh() => math::cosh(a), a.tanh() => math::tanh(a),
        a.asinh() => math::asinh(a), a.acosh() => math::acosh(a), a.atanh() => math::atanh(a),
        a.cbrt() => math::cbrt(a), a.erf() => math::erf(a), a.hypot(b) => math::hypot(a, b),
        a.atan2(b) => math::atan2(a, b), a.powf(b) => math::pow(a, b),
    );
    Ok(())
}

pub(super) const TESTS: Tests =
    tests![signed_integers, unsigned_integers, exact_floats, the_math_library];
