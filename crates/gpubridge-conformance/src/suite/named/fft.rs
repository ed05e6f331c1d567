//! Fourier transforms. A reference bounds their error, and a digest pins their bits.

use std::f64::consts::TAU;

use gpubridge_core::{Operation, Result, Type};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{FFT, IFFT, IRFFT, RFFT};
use num_complex::{Complex, Complex64};

use super::array::{Array, run};
use super::is_thorough;
use crate::Fixture;
use crate::kit::{read, refusal};
use crate::suite::Tests;

/// The transform by its least factor, turning in the direction of `sign`.
fn reference(x: &[Complex64], sign: f64) -> Vec<Complex64> {
    let len = x.len();
    let Some(radix) = (2..=len).find(|&radix| len.is_multiple_of(radix)) else { return x.to_vec() };
    let part = |first: usize| Vec::from_iter(x[first..].iter().step_by(radix).copied());
    let parts = Vec::from_iter((0..radix).map(|first| reference(&part(first), sign)));
    let roots = Vec::from_iter((0..len).map(|k| Complex::cis(sign * TAU * k as f64 / len as f64)));
    let point = |k| (0..radix).map(|r| parts[r][k % (len / radix)] * roots[r * k % len]).sum();
    (0..len).map(point).collect()
}

/// What NumPy's function of the operation's name makes of a line, for a length of `len`.
fn expected(operation: &Operation, line: &[Complex64], len: usize) -> Vec<Complex64> {
    let given = |k: usize| line.get(k).copied().unwrap_or_default();
    let is_mirrored = |k: usize| operation.name == "irfft" && 2 * k > len;
    let whole = (0..len).map(|k| if is_mirrored(k) { given(len - k).conj() } else { given(k) });
    let (sign, divisor) = if operation.name.starts_with('i') { (1.0, len) } else { (-1.0, 1) };
    let result = reference(&Vec::from_iter(whole), sign).into_iter().map(|z| z / divisor as f64);
    match operation.name {
        "rfft" => result.take(len / 2 + 1).collect(),
        "irfft" => result.map(|z| z.re.into()).collect(),
        _ => result.collect(),
    }
}

/// The elements of an array, which are pairs unless it has three axes.
fn points(array: &Array) -> Vec<Complex64> {
    let point = |parts: &[f64]| Complex::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
    array.floats().chunks(array.shape.len() - 2).map(point).collect()
}

/// An operation along the middle axis of an array of this shape, and its attribute `n`.
type Case = (&'static Operation, [usize; 3], usize);

/// Checks each case, and gives a digest of all the results.
fn check(t: &Fixture, ty: Type, cases: &[Case]) -> Result<u64> {
    // In `f64` the reference errs more than what it checks.
    let epsilon = if ty == Type::F32 { f32::EPSILON.into() } else { 4.0 * f64::EPSILON };
    let mut digest = 0u64;
    for case @ (operation, shape @ [rows, given, inner], len) in cases.iter().copied() {
        let parts: &[usize] = if operation.name == "rfft" { &[] } else { &[2] };
        let x = Array::random(ty, &[&shape, parts].concat(), 1);
        let y = &run(t, operation, &[&x], &[("axis", "1"), ("n", &len.to_string())], None)?[0];
        assert_eq!((y.ty, y.shape[0], y.shape[2]), (ty, rows, inner));

        let (x, found) = (points(&x), points(y));
        let (mut error, mut norm) = (0.0, 0.0);
        for (row, column) in (0..rows * inner).map(|line| (line / inner, line % inner)) {
            let line = |all: &[Complex64], len: usize| {
                Vec::from_iter((0..len).map(|k| all[(row * len + k) * inner + column]))
            };
            let wanted = expected(operation, &line(&x, given), len);
            assert_eq!(wanted.len(), y.shape[1], "{case:?}");
            if operation.name == "rfft" {
                let spectrum = line(&found, wanted.len());
                assert!(
                    spectrum[0].im == 0.0 && (len % 2 == 1 || spectrum[len / 2].im == 0.0),
                    "{case:?}"
                );
            }
            for (found, wanted) in line(&found, wanted.len()).into_iter().zip(wanted) {
                error += (found - wanted).norm_sqr();
                norm += wanted.norm_sqr();
            }
        }
        assert!(error <= epsilon * epsilon * (len as f64).log2() * norm, "{case:?}");
        digest =
            y.values.iter().fold(digest, |sum, y| (sum ^ y.bits()).wrapping_mul(0x100_0000_01b3));
    }
    Ok(digest)
}

/// Checks `cases` against their `digest`. Each case is a kernel of its own, so only a target that compiles
/// quickly gets `more`.
fn check_f32(t: &Fixture, cases: &[Case], digest: u64, more: &[Case]) -> Result<()> {
    check(t, Type::F32, if is_thorough(t) { more } else { &[] })?;
    assert_eq!(check(t, Type::F32, cases)?, digest);
    Ok(())
}

fn short_rows(t: &Fixture) -> Result<()> {
    let radices =
        [1, 2, 4 * 5, 8 * 9, 11 * 13, 14 * 15, 12 * 16].map(|len| (&FFT, [17, len, 1], len));
    // There may be no rows, or nothing but padding.
    let cases = [(&FFT, [35, 60, 1], 60), (&FFT, [0, 8, 1], 8), (&FFT, [2, 0, 1], 3)];
    check_f32(t, &cases, 0x0ba2_69d2_643e_4eac, &radices)
}

fn columns(t: &Fixture) -> Result<()> {
    let more = [(&IFFT, [2, 8, 3], 8), (&FFT, [1, 19, 20], 19), (&RFFT, [2, 30, 3], 30)];
    check_f32(t, &[(&IRFFT, [2, 7, 9], 12)], 0x8359_c05c_7fab_618e, &more)
}

fn two_passes(t: &Fixture) -> Result<()> {
    let more = [(&RFFT, [2, 1000, 1], 1024), (&FFT, [1, 1000, 1], 900)];
    check_f32(t, &[(&IFFT, [1, 5120, 1], 5120)], 0x04e9_8f49_fc56_5832, &more)
}

fn prime_lengths(t: &Fixture) -> Result<()> {
    let more = [(&IRFFT, [1, 70, 1], 127), (&RFFT, [3, 34, 1], 34)];
    check_f32(t, &[(&RFFT, [3, 17, 1], 17)], 0x1e8d_67af_880d_afca, &more)
}

/// Every point of an impulse's spectrum is the impulse. Bluestein's method must not overflow on the way.
fn a_prime_length_takes_large_numbers(t: &Fixture) -> Result<()> {
    let x = Array::from_fn(Type::F32, &[3, 17, 1], |i| if i % 17 == 0 { 1e38 } else { 0.0 }.into());
    let y = &run(t, &RFFT, &[&x], &[("axis", "1")], None)?[0];
    assert!(points(y).iter().all(|z| (z / 1e38 - 1.0).norm() < 1e-5), "{:?}", y.floats());
    Ok(())
}

fn doubles(t: &Fixture) -> Result<()> {
    assert_eq!(check(t, Type::F64, &[(&FFT, [19, 21, 1], 21)])?, 0x51b9_761a_0483_ff20);
    Ok(())
}

/// A pure tone needs no reference, which is slow at a length whose last twiddle factors have no table.
fn a_long_row(t: &Fixture) -> Result<()> {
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

fn real_input(t: &Fixture) -> Result<()> {
    let x = Array::from_fn(Type::U8, &[4], |i| (i + 1).into());
    let y = &run(t, &FFT, &[&x], &[("real", "true"), ("norm", "ortho")], Some(Type::F32))?[0];
    assert_eq!((y.ty, &y.shape[..]), (Type::F32, &[4, 2][..]));
    assert_eq!(y.floats(), [5.0, 0.0, -1.0, 1.0, -1.0, 0.0, -1.0, -1.0]);
    Ok(())
}

/// The layout changes no bit, so neither does the order of the axes in memory.
fn arrays_and_text(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let values = Vec::from_iter((0..9 * 10).map(|i| (i * i % 23) as f32));
    let x = s.upload(&values)?.into_shape([9, 10])?;
    let spectrum = s.eval(x.rfft([0, 1]))?;
    assert_eq!(spectrum.shape(), [9, 6]);
    let found = s.download(&spectrum).wait()?;
    assert_eq!(found[0], values.iter().sum::<f32>().into());
    let text = s.formula("np.fft.rfft2(x)", [("x", x.expr().untyped())])?;
    assert_eq!(s.download(&s.eval(text.assume::<Complex<f32>>())?).wait()?, found);

    if is_thorough(t) {
        assert_eq!(s.download(&s.eval(x.t().rfft([1, 0]).t())?).wait()?, found);
        let back = read(s, &s.eval(spectrum.irfft(.., 10))?)?;
        assert!(back.iter().zip(&values).all(|(back, value)| (back - value).abs() < 1e-4));
    }
    Ok(())
}

fn mistakes_are_named(t: &Fixture) -> Result<()> {
    let refused = |operation, shape, attributes| {
        refusal(run(t, operation, &[&Array::random(Type::F32, shape, 1)], attributes, None))
    };
    assert!(refused(&FFT, &[0, 2], &[]).contains("needs a point, but axis 0 is empty"));
    assert!(refused(&IRFFT, &[1, 2], &[]).contains("needs a length, since axis 0 has only one"));
    assert!(refused(&RFFT, &[8], &[("n", "0")]).contains("cannot have the length 0"));
    assert!(refused(&FFT, &[8], &[]).contains("[.., n, 2], or [.., n] with real=true, not [8]"));
    assert!(refused(&RFFT, &[8], &[("n", "4,4")]).contains("each of the axes [0], but got 2"));
    assert!(refused(&RFFT, &[8], &[("n", "3000000000")]).contains("points in a Fourier transform"));
    assert!(refused(&RFFT, &[4, 4], &[("axis", "1,-1")]).contains("twice"));
    assert!(refused(&RFFT, &[8], &[("norm", "both")]).contains("backward, ortho or forward"));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    short_rows,
    columns,
    two_passes,
    prime_lengths,
    a_prime_length_takes_large_numbers,
    doubles,
    a_long_row,
    real_input,
    arrays_and_text,
    mistakes_are_named
];
