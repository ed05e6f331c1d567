//! `sort`.

use gpubridge_core::ir::Scalar;
use gpubridge_core::{DeviceClass, Result, Schedule, Type};
use gpubridge_ops::SORT;

use super::array::{Array, run};
use super::is_thorough;
use crate::Fixture;
use crate::kit::refusal;
use crate::suite::Tests;

/// Checks the sort of each row of `keys`, with values of this type if there is one.
fn check(t: &Fixture, keys: &Array, values: Option<Type>) -> Result<()> {
    let values = values.map(|ty| Array::random(ty, &keys.shape, 9));
    let inputs: Vec<_> = [keys].into_iter().chain(&values).collect();
    // A pair that orders as its key should.
    let rank = |(key, float): (&Scalar, f64)| match keys.ty {
        ty if ty.is_signed() => (i128::from(key.extended()), 0.0),
        ty if ty.is_unsigned() => (key.bits().into(), 0.0),
        _ if float.is_nan() => (1, 0.0),
        _ => (0, float),
    };
    let ranks = Vec::from_iter(keys.values.iter().zip(keys.floats()).map(rank));
    let mut order = Vec::from_iter(0..keys.values.len());
    for row in order.chunks_mut(keys.shape[keys.shape.len() - 1].max(1)) {
        row.sort_by(|&a, &b| ranks[a].partial_cmp(&ranks[b]).expect("no rank is a NaN"));
    }
    let outputs = run(t, &SORT, &inputs, &[], None)?;
    assert_eq!(outputs.len(), inputs.len());
    for (output, input) in outputs.iter().zip(inputs) {
        let expected = Array::from_fn(input.ty, &input.shape, |i| input.values[order[i]]);
        output.assert_is(&expected, (keys.ty, &keys.shape));
    }
    Ok(())
}

/// A length that a CPU's cores share, unless the target is too slow for that.
fn long(t: &Fixture) -> Result<usize> {
    Ok(if is_thorough(t) || t.stream()?.schedule() == Schedule::Serial { 33_001 } else { 500 })
}

fn keys_around_every_tile(t: &Fixture) -> Result<()> {
    let lens = [0, 1, 33, 255, 256, 257, 3071, 3072, 3073, 6145];
    lens.into_iter().try_for_each(|len| check(t, &Array::random(Type::I16, &[len], 1), None))?;
    check(t, &Array::random(Type::I64, &[1793], 1), Some(Type::F64))
}

fn pairs_are_stable_across_parts(t: &Fixture) -> Result<()> {
    check(t, &Array::random(Type::U8, &[t.scaled(1 << 15) * 2 + 1], 1), Some(Type::U32))
}

fn every_width(t: &Fixture) -> Result<()> {
    let types = [(Type::Bool, Type::F32), (Type::U32, Type::U8), (Type::I64, Type::F64)];
    types.into_iter().try_for_each(|(k, v)| check(t, &Array::random(k, &[300], 1), Some(v)))
}

fn zeros_tie_and_nans_come_last(t: &Fixture) -> Result<()> {
    let special = [f64::NAN, 0.0, -0.0, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1e-40];
    for (ty, values) in
        [(Type::F16, None), (Type::BF16, None), (Type::F32, None), (Type::F64, Some(Type::U64))]
    {
        let mut keys = Array::random(ty, &[200], 1);
        for (key, value) in keys.values.iter_mut().step_by(3).zip(special.into_iter().cycle()) {
            let sign = u64::from(value.is_sign_negative()) << (ty.bits() - 1);
            *key = Scalar::from_bits(ty, Scalar::from(value.abs()).cast(ty).bits() | sign);
        }
        check(t, &keys, values)?;
    }
    Ok(())
}

/// The CPU's buckets depend on the range of the keys, and on their signs.
fn keys_of_many_buckets(t: &Fixture) -> Result<()> {
    let len = long(t)?;
    let narrow = Array::random(Type::I16, &[len], 1).values;
    check(t, &Array::from_fn(Type::I32, &[len], |i| narrow[i]), None)?;
    let mut floats = Array::random(Type::F32, &[len], 1);
    check(t, &floats, None)?;
    floats.values[..3].copy_from_slice(&[f32::NAN, 0.0, -0.0].map(Scalar::from));
    check(t, &floats, None)
}

/// These crowd into few buckets, defeat the choice of a pivot, or differ only in bits that a CPU's
/// radix passes skip at first: in a few keys, which insertion mends, or in too many for that.
fn skewed_keys(t: &Fixture) -> Result<()> {
    let len = long(t)?;
    let random = Array::random(Type::U64, &[len], 1).values;
    let keys = |ty, key: fn(u64) -> u64| {
        Array::from_fn(ty, &[len], |i| Scalar::from_bits(ty, key(random[i].bits())))
    };
    type Key = fn(u64) -> u64;
    let shapes: [(Type, Key); _] = [
        (Type::F64, |bits| bits),
        (Type::F64, |bits| bits & 0x8030_0000_0000_00ff | 0x3fc0 << 48),
        (Type::F64, |bits| if bits % 8 == 0 { bits } else { f64::NEG_INFINITY.to_bits() }),
        (Type::U64, |bits| bits >> (bits % 64)),
        (Type::I64, |bits| (bits % 5000) ^ i64::MIN as u64),
    ];
    let mut chosen = shapes.into_iter().take(if is_thorough(t) { 5 } else { 2 });
    chosen.try_for_each(|(ty, key)| check(t, &keys(ty, key), Some(Type::U64)))
}

/// A CPU counts the keys that fill much of a long row, and sorts only the others. Zeros and NaNs must
/// still keep their own bits and their order, and so must the neighbours of a common key.
fn common_keys(t: &Fixture) -> Result<()> {
    // The checking device is slow, but only a row of several parts shows it any races among those.
    let finds_races = t.device().info().class == DeviceClass::Debug;
    let len = if is_thorough(t) || finds_races { 40_001 } else { long(t)? };
    let random = Array::random(Type::U64, &[len], 1).values;
    type Key = fn(u64) -> u64;
    let shapes: [(Type, Key); _] = [
        (Type::F32, |bits| {
            [0, 0, 1 << 31, 0x7fc0_0000 | bits >> 60, 0x7fc0_0001, bits >> 32][bits as usize % 6]
        }),
        (Type::I32, |bits| if bits % 10 == 0 { 990 + (bits >> 59) } else { 1000 }),
        (Type::U64, |bits| [0, u64::MAX, 1 << 63][bits as usize % 3]),
        (Type::F16, |bits| [0x3c00, 0x8000, bits >> 48][bits as usize % 3]),
        (Type::I8, |bits| if bits % 2 == 0 { 0x80 } else { bits >> 56 }),
    ];
    for (ty, key) in shapes.into_iter().take(if is_thorough(t) { 5 } else { 1 }) {
        let keys = Array::from_fn(ty, &[len], |i| Scalar::from_bits(ty, key(random[i].bits())));
        check(t, &keys, None)?;
        if ty.size() == 4 {
            check(t, &keys, Some(Type::U32))?;
        }
    }
    Ok(())
}

fn rows_of_every_length(t: &Fixture) -> Result<()> {
    let shapes = [[70, 3], [33, 128], [5, 129], [2, long(t)?]];
    for shape in shapes.into_iter().step_by(if is_thorough(t) { 1 } else { 2 }) {
        // These have many ties.
        let coarse = Array::random(Type::I8, &shape, 1).values;
        check(t, &Array::from_fn(Type::F64, &shape, |i| coarse[i]), Some(Type::U64))?;
    }
    Ok(())
}

fn ordered_keys(t: &Fixture) -> Result<()> {
    let len = t.scaled(20_000);
    for step in [0, 1, -1i64] {
        check(t, &Array::from_fn(Type::I32, &[len], |i| (i as i64 * step).into()), None)?;
    }
    Ok(())
}

fn wrong_shapes(t: &Fixture) -> Result<()> {
    let [matrix, three, four] = [&[2, 2][..], &[3], &[4]].map(|s| Array::random(Type::U8, s, 1));
    let beyond = refusal(run(t, &SORT, &[&matrix], &[("axis", "2")], None));
    assert!(beyond.contains("no axis 2 in the shape [2, 2]"), "{beyond}");
    assert!(refusal(run(t, &SORT, &[&three, &four], &[], None)).contains("[3] and [4]"));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    keys_around_every_tile,
    pairs_are_stable_across_parts,
    every_width,
    zeros_tie_and_nans_come_last,
    keys_of_many_buckets,
    skewed_keys,
    common_keys,
    rows_of_every_length,
    ordered_keys,
    wrong_shapes,
];
