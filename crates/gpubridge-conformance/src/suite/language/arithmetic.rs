//! The results that differ between other runtimes, from buffers and from literals.

use gpubridge_core::prelude::*;
use gpubridge_core::{DeviceClass, Error, Result};

use super::{Tests, generate, map};
use crate::Fixture;

/// Checks an expression of `a` and `b`, with each pair in a buffer and then as literals.
macro_rules! gives {
    ($t:expr, |$a:ident, $b:ident: $from:ty| -> $to:ty $body:block, $(($x:expr, $y:expr) => $z:expr),+) => {{
        #[kernel]
        fn each($a: $from, $b: $from) -> $to $body

        #[kernel]
        fn loaded(x: &[$from], y: &mut [$to]) {
            let i = thread::global_x();
            y[i] = each(x[i & !1], x[i | 1]);
        }

        #[kernel]
        fn folded(y: &mut [$to]) {
            y.copy_from_slice(&[$(each($x, $y), each($x, $y)),+]);
        }

        let expected: &[$to] = &[$($z, $z),+];
        let from_buffer = map($t, &[$($x, $y),+], |x, y| loaded(x, y))?;
        let from_literals = generate($t, 1, expected.len(), |y| folded(y))?;
        // Printing tells the zeros apart, and no NaN from another.
        assert_eq!(format!("{from_buffer:?}"), format!("{expected:?}"));
        assert_eq!(format!("{from_literals:?}"), format!("{expected:?}"));
    }};
}

fn comparisons_with_nan_are_never_inverted(t: &Fixture) -> Result<()> {
    gives!(t, |x, one: f32| -> u8 {
        let below = x < one;
        (x == 0.0) as u8 * 8 + (x != 0.0) as u8 * 4 + (x >= one) as u8 * 2 + !below as u8
    }, (f32::NAN, 1.0) => 0b0101);
    Ok(())
}

fn division_truncates_and_never_traps(t: &Fixture) -> Result<()> {
    gives!(t, |a, b: i32| -> i32 { a % b },
        (-1, 3) => -1, (-7, 3) => -1, (7, -3) => 1, (-7, -3) => -1, (i32::MIN, -1) => 0);
    gives!(t, |a, b: i32| -> i32 { a / b }, (i32::MIN, -1) => i32::MIN);
    gives!(t, |a, b: i64| -> i64 { a / b + a % b }, (i64::MIN, -1) => i64::MIN);
    gives!(t, |a, b: f32| -> f32 { a % b }, (-7.5, 2.0) => -1.5, (1.0, 0.0) => f32::NAN);

    let by_zero = || {
        gives!(t, |a, b: i32| -> i32 { a % b }, (5, 0) => 0);
        gives!(t, |a, b: i32| -> i32 { a / b }, (5, 0) => 0);
        gives!(t, |a, b: i64| -> i64 { a / b + a % b }, (5, 0) => 0);
        Ok(())
    };
    if t.device().info().class != DeviceClass::Debug {
        return by_zero();
    }
    assert!(matches!(by_zero(), Err(Error::Assertion { .. })), "a checking device reports it");
    Ok(())
}

fn integers_wrap_and_shift_counts_are_masked(t: &Fixture) -> Result<()> {
    gives!(t, |a, b: u8| -> u8 { a * b + 200 }, (16, 20) => 8);
    gives!(t, |a, b: i32| -> i32 { a << b }, (1, 32) => 1, (1, 33) => 2, (1, -1) => i32::MIN);
    gives!(t, |a, b: i64| -> i8 { a as i8 >> b }, (-128, 257) => -64);

    #[kernel]
    fn shift(x: &[i32], y: &mut [i32]) {
        y[thread::global_x()] = 1 << x[thread::global_x()];
    }
    for len in 1..=33 {
        assert_eq!(map(t, &vec![32; len], |x, y| shift(x, y))?, vec![1; len]);
    }
    Ok(())
}

fn casts_saturate(t: &Fixture) -> Result<()> {
    gives!(t, |a, _b: f32| -> u32 { a as u32 },
        (-1.0, 0.0) => 0, (f32::NAN, 0.0) => 0, (5e9, 0.0) => u32::MAX);
    gives!(t, |a, _b: f32| -> i32 { a as i32 },
        (3e9, 0.0) => i32::MAX, (f32::NEG_INFINITY, 0.0) => i32::MIN, (f32::NAN, 0.0) => 0, (-1.9, 0.0) => -1);
    Ok(())
}

fn floats_keep_their_special_cases(t: &Fixture) -> Result<()> {
    gives!(t, |a, b: f32| -> f32 { a.powf(b) },
        (-1.0, 2.0) => 1.0, (-2.0, 3.0) => -8.0, (-4.0, 1.5) => f32::NAN, (0.0, 0.0) => 1.0);
    gives!(t, |a, _b: f32| -> f32 { a.exp() }, (89.0, 0.0) => f32::INFINITY, (-104.0, 0.0) => 0.0);
    gives!(t, |a, b: f32| -> u32 { (a * b).to_bits() }, (f32::MIN_POSITIVE, 0.5) => 0x0040_0000);
    gives!(t, |a, b: f32| -> f32 { a.min(b) }, (f32::NAN, 2.0) => 2.0, (0.0, -0.0) => -0.0);
    gives!(t, |a, b: f32| -> f32 { a.maximum(b) }, (f32::NAN, 2.0) => f32::NAN, (-0.0, 0.0) => 0.0);
    Ok(())
}

fn only_mul_add_fuses(t: &Fixture) -> Result<()> {
    const A: f32 = 1.0 + 1.0 / 4096.0;
    const C: f32 = -(1.0 + 1.0 / 2048.0);
    gives!(t, |a, c: f32| -> f32 { a * a + c }, (A, C) => 0.0);
    gives!(t, |a, c: f32| -> f32 { a.mul_add(a, c) }, (A, C) => 1.0 / 16_777_216.0);
    Ok(())
}

fn literals_take_the_types_that_rust_infers(t: &Fixture) -> Result<()> {
    agree!(t, [3, 200], |x: u8| -> f64 {
        let (late, default, wide) = (100, 1 << 30, 5_000_000_000);
        let (narrow, double) = (0.1, 0.1);
        let product: f32 = narrow * x as f32;
        let sum = x.wrapping_add(late) as u64 + wide + 3_000_000_000 as u64;
        sum as f64 + (default << 1) as f64 + f64::from(product) + double + -128i8 as f64
    });
    Ok(())
}

fn halves_are_stored_and_converted(t: &Fixture) -> Result<()> {
    #[kernel]
    fn halve(x: &[f16], y: &mut [bf16]) {
        let x = x[thread::global_x()];
        y[thread::global_x()] =
            if x > f16::ONE { bf16::from_f32(x.to_f32() * 0.5) } else { x.cast() };
    }
    let x = [0.333, -2.0, 1001.0, 6e-8].map(f16::from_f32);
    let expected = x.map(|x| bf16::from_f32(x.to_f32() * if x > f16::ONE { 0.5 } else { 1.0 }));
    assert_eq!(map(t, &x, |x, y| halve(x, y))?, expected);
    agree!(t, [0, 0x3c00, 0xfbff], |x: u16| -> u16 {
        bf16::from_f64(f16::from_bits(x).into()).to_bits()
    });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    comparisons_with_nan_are_never_inverted,
    division_truncates_and_never_traps,
    integers_wrap_and_shift_counts_are_masked,
    casts_saturate,
    floats_keep_their_special_cases,
    only_mul_add_fuses,
    literals_take_the_types_that_rust_infers,
    halves_are_stored_and_converted
];
