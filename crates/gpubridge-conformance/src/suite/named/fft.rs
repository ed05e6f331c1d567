//! `fft` and `ifft`. A reference bounds their error, and a digest pins their bits.

use std::f64::consts::TAU;

use gpubridge_core::{Result, Type};
use gpubridge_ops::{FFT, IFFT};

use super::array::{Array, run};
use crate::Fixture;
use crate::kit::refusal;
use crate::suite::Tests;

/// The transform by halves, turning in the direction of `sign`.
fn reference(x: &[[f64; 2]], sign: f64) -> Vec<[f64; 2]> {
    if x.len() == 1 {
        return x.to_vec();
    }
    let half = |first: usize| Vec::from_iter(x[first..].iter().step_by(2).copied());
    let (even, odd) = (reference(&half(0), sign), reference(&half(1), sign));
    let point = |k: usize| {
        let (sin, cos) = (sign * TAU * k as f64 / x.len() as f64).sin_cos();
        let ([a, b], [c, d]) = (even[k % even.len()], odd[k % even.len()]);
        [a + c * cos - d * sin, b + c * sin + d * cos]
    };
    (0..x.len()).map(point).collect()
}

/// Checks both directions at these sizes, and gives a digest of all the results.
fn check(t: &Fixture, ty: Type, epsilon: f64, sizes: &[(usize, usize)]) -> Result<u64> {
    let mut digest = 0u64;
    for &(rows, len) in sizes {
        let x = Array::random(ty, &[rows, len, 2], 1);
        for (operation, sign, scale) in [(&FFT, -1.0, 1.0), (&IFFT, 1.0, len as f64)] {
            let y = &run(t, operation, &[&x], &[], None)?[0];
            assert_eq!((y.ty, &y.shape), (ty, &x.shape));
            let x = x.floats();
            let exact = x.as_chunks().0.chunks(len).flat_map(|row| reference(row, sign)).flatten();
            let (error, norm) =
                exact.zip(y.floats()).fold((0.0, 0.0), |(error, norm), (want, got)| {
                    (error + (got * scale - want).powi(2), norm + want * want)
                });
            let allowed = epsilon * f64::from(len.ilog2()).sqrt();
            assert!(
                f64::sqrt(error) <= allowed * f64::sqrt(norm),
                "{operation:?} of {rows} × {len}"
            );
            digest = y
                .values
                .iter()
                .fold(digest, |sum, y| (sum ^ y.bits()).wrapping_mul(0x100_0000_01b3));
        }
    }
    Ok(digest)
}

fn short_rows(t: &Fixture) -> Result<()> {
    let sizes = [(0, 8), (3, 1), (65, 2), (17, 4), (16, 8), (15, 32), (9, 256), (3, 1024)];
    assert_eq!(check(t, Type::F32, f32::EPSILON.into(), &sizes)?, 0x46aa_2260_c401_d8ef);
    Ok(())
}

fn two_passes(t: &Fixture) -> Result<()> {
    assert_eq!(check(t, Type::F32, f32::EPSILON.into(), &[(3, 2048)])?, 0xa702_41ae_11b5_bfa8);
    Ok(())
}

/// A pure tone needs no reference, which is slow at this length.
fn three_passes(t: &Fixture) -> Result<()> {
    let (len, pitch) = (1 << 17, 54_321);
    let x = Array::from_fn(Type::F32, &[len, 2], |i| {
        let (sin, cos) = (TAU * (i / 2 * pitch % len) as f64 / len as f64).sin_cos();
        [cos, sin][i % 2].into()
    });
    let mut y = run(t, &FFT, &[&x], &[], None)?[0].floats();
    y[2 * pitch] -= len as f64;
    assert!(y.iter().map(|y| y * y).sum::<f64>().sqrt() < 4e-7 * len as f64);
    Ok(())
}

fn doubles(t: &Fixture) -> Result<()> {
    // Here the reference errs more than what it checks.
    assert_eq!(
        check(t, Type::F64, 3.0 * f64::EPSILON, &[(2, 1024), (1, 2048)])?,
        0x01cb_7563_3938_b22f
    );
    Ok(())
}

fn real_input(t: &Fixture) -> Result<()> {
    let x = Array::from_fn(Type::U8, &[4], |i| (i + 1).into());
    let y = &run(t, &FFT, &[&x], &[("real", "true")], Some(Type::F32))?[0];
    assert_eq!((y.ty, &y.shape[..]), (Type::F32, &[4, 2][..]));
    assert_eq!(y.floats(), [10.0, 0.0, -2.0, 2.0, -2.0, 0.0, -2.0, -2.0]);
    Ok(())
}

fn wrong_shapes(t: &Fixture) -> Result<()> {
    let fft = |shape| refusal(run(t, &FFT, &[&Array::random(Type::F32, shape, 1)], &[], None));
    assert!(fft(&[12, 2]).contains("a power of two, not 12"));
    assert!(fft(&[0, 2]).contains("a power of two, not 0"));
    assert!(fft(&[8]).contains("[.., n, 2], or [.., n] with real=true, not [8]"));
    Ok(())
}

pub(crate) const TESTS: Tests =
    tests![short_rows, two_passes, three_passes, doubles, real_input, wrong_shapes];
