//! `uniform` and `normal`.

use std::f64::consts::TAU;

use gpubridge_core::ir::Scalar;
use gpubridge_core::{Operation, Result, Type};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{NORMAL, UNIFORM};

use super::array::{Array, run};
use super::{assert_refused, is_thorough};
use crate::Fixture;
use crate::kit::{read, refusal};
use crate::suite::Tests;

const SEED: u64 = 0x299f_31d0_a409_3822;

fn philox(mut x: [u32; 4], seed: u64) -> [u32; 4] {
    for round in 0..10u32 {
        let key = |part: u64, step| (part as u32).wrapping_add(round.wrapping_mul(step));
        let (p, q) = (u64::from(x[0]) * 0xd251_1f53, u64::from(x[2]) * 0xcd9e_8d57);
        x[0] = (q >> 32) as u32 ^ x[1] ^ key(seed, 0x9e37_79b9);
        x[2] = (p >> 32) as u32 ^ x[3] ^ key(seed >> 32, 0xbb67_ae85);
        (x[1], x[3]) = (q as u32, p as u32);
    }
    x
}

/// The random bits for element `i`, at the top of a word, if each takes so many 32-bit `words`.
fn bits(i: usize, words: usize) -> u64 {
    let count = 4 / words;
    let x = philox([(i / (32 * count) * 32 + i % 32) as u32, 0, 0, 0], SEED);
    x[i / 32 % count * words..][..words].iter().fold(0, |bits, &x| bits >> 32 | u64::from(x) << 32)
}

fn fraction(i: usize, digits: u32) -> f64 {
    (bits(i, digits.div_ceil(32) as usize) >> (64 - digits)) as f64 / (1u64 << digits) as f64
}

fn draw(
    t: &Fixture,
    operation: &Operation,
    ty: Type,
    len: usize,
    more: &[(&str, &str)],
) -> Result<Array> {
    let (seed, len) = (SEED.to_string(), len.to_string());
    let attributes = [&[("seed", &*seed), ("shape", &*len)], more].concat();
    Ok(run(t, operation, &[], &attributes, Some(ty))?.remove(0))
}

fn uniform_floats(t: &Fixture) -> Result<()> {
    // A known answer from Random123, the authors' library.
    let counter = [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344];
    assert_eq!(philox(counter, SEED), [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);

    let singles = [0, 1, 127, 128, 129, 5000].map(|len| (Type::F32, 24, len));
    for (ty, digits, len) in singles.into_iter().chain([(Type::F16, 11, 200), (Type::F64, 53, 65)])
    {
        let expected = Array::from_fn(ty, &[len], |i| fraction(i, digits).into());
        draw(t, &UNIFORM, ty, len, &[])?.assert_is(&expected, (ty, len));
    }
    let expected = Array::from_fn(Type::F32, &[99], |i| (fraction(i, 24) * 8.0 - 3.0).into());
    draw(t, &UNIFORM, Type::F32, 99, &[("low", "-3"), ("high", "5")])?
        .assert_is(&expected, "range");
    Ok(())
}

/// Each range holds so few floats that rounding would often reach an end.
fn uniform_floats_stay_within_their_range(t: &Fixture) -> Result<()> {
    for (ty, low, high, floats) in [
        (Type::F32, 8388608.0, 8388612.0, 4),
        (Type::F32, -1.000_000_31, -1.0, 2),
        (Type::F16, 100.0, 101.0, 16),
        (Type::F16, 100.01, 100.24, 3),
        (Type::F16, 100.0, 100.01, 1),
        (Type::BF16, 100.0, 101.0, 2),
        (Type::F64, 1e16, 1e16 + 8.0, 4),
    ] {
        let ends = [low, high].map(|end: f64| format!("{end:?}"));
        let mut y = draw(t, &UNIFORM, ty, 4000, &[("low", &ends[0]), ("high", &ends[1])])?.floats();
        y.sort_by(f64::total_cmp);
        assert!(y[0] >= low && y[3999] < high, "{ty} in {ends:?} has {} and {}", y[0], y[3999]);
        let counts = Vec::from_iter(y.chunk_by(|a, b| a == b).map(<[_]>::len));
        assert_eq!(counts.len(), floats, "{ty} in {ends:?}");
        if (low.fract(), high.fract()) == (0.0, 0.0) {
            let is_even = counts.iter().all(|count| (count * floats).abs_diff(4000) < 800);
            assert!(is_even, "{ty} in {ends:?} has the counts {counts:?}");
        }
    }
    if is_thorough(t) {
        let stream = t.stream()?;
        let y = read(&stream, &stream.uniform(1_000_000, 100f32..101.0, 0)?)?;
        assert!(y.iter().all(|y| (100.0..101.0).contains(y)));
    }
    Ok(())
}

fn values_that_the_type_cannot_hold_are_refused(t: &Fixture) -> Result<()> {
    for (operation, ty, attributes, cause) in [
        (&UNIFORM, Type::F16, &[("high", "100000")][..], "finite in f16"),
        (&UNIFORM, Type::F16, &[("low", "-70000")], "finite in f16"),
        (&UNIFORM, Type::BF16, &[("high", "3.4e38")], "finite in bf16"),
        (&UNIFORM, Type::F16, &[("low", "100.01"), ("high", "100.02")], "no f16"),
        (&NORMAL, Type::F16, &[("mean", "100000")], "finite in f16"),
        (&NORMAL, Type::F16, &[("std", "30000")], "finite in f16"),
        (&NORMAL, Type::F32, &[("mean", "-3e38"), ("std", "1e38")], "finite in f32"),
        (&NORMAL, Type::F64, &[("std", "1e308")], "finite in f64"),
    ] {
        assert_refused(draw(t, operation, ty, 1, attributes), cause);
    }
    Ok(())
}

fn uniform_integers(t: &Fixture) -> Result<()> {
    let range = [("low", "-3"), ("high", "4")];
    for (ty, range, low, span) in [
        (Type::I8, &range[..], -3, 7u128),
        (Type::Bool, &[], 0, 2),
        (Type::I64, &[], i64::MIN, 1 << 64),
    ] {
        let value =
            |i| Scalar::from(low.wrapping_add(((u128::from(bits(i, 2)) * span) >> 64) as i64));
        draw(t, &UNIFORM, ty, 130, range)?.assert_is(&Array::from_fn(ty, &[130], value), ty);
    }
    Ok(())
}

fn normals(t: &Fixture) -> Result<()> {
    for (ty, digits, error, digest) in
        [(Type::F32, 24, 4e-6, 0x65d_18ef_874d), (Type::F64, 53, 2e-14, 0x2e9e_da31_66b7_83f5)]
    {
        let y = draw(t, &NORMAL, ty, 4000, &[("mean", "1"), ("std", "2")])?;
        for (i, got) in y.floats().into_iter().enumerate() {
            let radius = (-2.0 * (1.0 - fraction(i & !32, digits)).ln()).sqrt();
            let (sin, cos) = (TAU * fraction(i | 32, digits)).sin_cos();
            let want = 1.0 + 2.0 * radius * [cos, sin][i / 32 % 2];
            assert!((got - want).abs() < error, "{ty} element {i} is {got}, not {want}");
        }
        let moment = |power| y.floats().iter().map(|y| (y - 1.0).powi(power)).sum::<f64>() / 4000.0;
        assert!(moment(1).abs() < 0.1 && (moment(2) - 4.0).abs() < 0.3);
        assert_eq!(y.values.iter().fold(0u64, |sum, y| sum.wrapping_add(y.bits())), digest);
    }
    Ok(())
}

fn wrong_attributes(t: &Fixture) -> Result<()> {
    let refused = |operation, ty, more| refusal(draw(t, operation, ty, 1, more));
    assert!(refused(&UNIFORM, Type::F32, &[("low", "2")]).contains("not 2.0..1.0"));
    assert!(refused(&UNIFORM, Type::F32, &[("high", "1e39")]).contains("finite"));
    assert!(refused(&UNIFORM, Type::U8, &[("high", "0")]).contains("not empty, not 0..0"));
    assert!(refused(&NORMAL, Type::F32, &[("std", "-1")]).contains("at least 0"));
    assert!(refused(&NORMAL, Type::I32, &[]).contains("not i32"));
    assert!(refusal(run(t, &NORMAL, &[], &[], None)).contains("needs a `shape`"));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    uniform_floats,
    uniform_floats_stay_within_their_range,
    values_that_the_type_cannot_hold_are_refused,
    uniform_integers,
    normals,
    wrong_attributes
];
