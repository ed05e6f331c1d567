//! `filter` and `histogram`.

use gpubridge_core::{Arguments, Capabilities, Config, Result, Scalar, Stream, Type};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{FILTER, HISTOGRAM};

use super::array::{Array, run};
use super::reductions::LENGTHS;
use super::{assert_refused, assert_same, download, is_thorough, streams, types, upload, values};
use crate::Fixture;
use crate::kit::read;
use crate::suite::Tests;

/// `keep` says, from a random byte, whether to keep an element.
fn check_filter(stream: &Stream, ty: Type, len: usize, keep: fn(u64) -> bool) -> Result<()> {
    let x = values(ty, len, 5);
    let mask: Vec<_> = values(Type::U8, len, 6).iter().map(|byte| keep(byte.bits())).collect();
    let (xs, masks) = (upload(stream, ty, &x)?, stream.upload(&mask)?);
    let results = stream.run(&FILTER, Arguments::new().input(&xs).input(&masks))?.outputs;
    let mut kept: Vec<_> =
        x.iter().zip(&mask).filter(|(_, keep)| **keep).map(|(x, _)| *x).collect();
    assert_eq!(download(stream, &results[1])?, [Scalar::from(kept.len() as i64)]);
    kept.resize(len, Scalar::zero(ty));
    let case = format_args!("a filter of {len} {ty}, for {:?}", stream.schedule());
    assert_same(&download(stream, &results[0])?, &kept, case);
    Ok(())
}

fn filters(t: &Fixture) -> Result<()> {
    for stream in streams(t)? {
        for len in LENGTHS.into_iter().chain([0]) {
            check_filter(&stream, Type::F32, len, |byte| byte < 128)?;
        }
        for keep in [|_| false, |_| true, |byte| byte == 0] {
            check_filter(&stream, Type::F32, 2049, keep)?;
        }
        for ty in types(t, &[]) {
            check_filter(&stream, ty, 1300, |byte| byte < 200)?;
        }
        let x = stream.upload(&[1.0f32, f32::NAN, -2.0, 3.0])?;
        let kept = stream.filter(&x, x.expr().gt(0.0))?.wait()?;
        assert_eq!(read(&stream, &kept)?, [1.0, 3.0]);
    }
    Ok(())
}

/// Around a block's share of the elements, and the bins that it can keep to itself.
fn integers_are_counted_by_value(t: &Fixture) -> Result<()> {
    let small = [(0, 3), (1, 1), (257, 256), (16385, 7), (999, 4096), (999, 4097)];
    let large = [(65537, 256), (9000, 65536), (9000, 65537)];
    for stream in streams(t)? {
        for &(len, bins) in small.iter().chain(large.iter().filter(|_| is_thorough(t))) {
            let random = values(Type::U32, len, 7).into_iter();
            let mut x: Vec<_> = random.map(|x| (x.bits() % bins as u64) as i32).collect();
            x.last_mut().into_iter().for_each(|last| *last = bins as i32 - 1);
            let mut expected = vec![0; bins];
            x.iter().for_each(|&x| expected[x as usize] += 1);
            let counts = read(&stream, &stream.bincount(&stream.upload(&x)?, bins)?)?;
            assert!(counts == expected, "{len} in {bins} bins, for {:?}", stream.schedule());
        }
        for stray in [-1, 4] {
            let counts = stream.bincount(&stream.upload(&[1, stray])?, 4)?;
            assert_refused(read(&stream, &counts), "not below `bins`");
        }
    }
    Ok(())
}

fn every_type_is_counted(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    for ty in types(t, &[Type::I64]) {
        let x = upload(stream, ty, &[1u8, 0, 1].map(|x| Scalar::from(x).cast(ty)))?;
        let plain = || Arguments::new().input(&x).set("bins", 2);
        for arguments in [plain(), plain().set("low", -0.5).set("high", 2)] {
            assert_eq!(read(stream, &stream.run(&HISTOGRAM, arguments)?.take::<i64>()?)?, [1, 2]);
        }
    }
    let huge = stream.bincount(&stream.upload(&[1i64 << 32])?, 4)?;
    assert_refused(read(stream, &huge), "not below `bins`");
    Ok(())
}

fn ranges_are_cut_at_their_edges(t: &Fixture) -> Result<()> {
    let (low, high, bins) = (-0.3, 2.9, 49);
    let mut edges: Vec<_> =
        (0..bins).map(|i| (i as f64 * ((high - low) / bins as f64) + low) as f32).collect();
    edges.push(high as f32);
    let near = edges.iter().flat_map(|&edge| [edge.next_down(), edge, edge.next_up()]);
    let random = values(Type::F32, 2000, 8).into_iter().filter_map(Scalar::get);
    let x: Vec<_> = near.chain(random).chain([f32::NAN, f32::INFINITY, f32::MIN]).collect();
    let within = |bin: usize, x: f32| x < edges[bin + 1] || bin == bins - 1 && x == edges[bins];
    let count = |bin| x.iter().filter(|&&x| x >= edges[bin] && within(bin, x)).count() as i64;
    for stream in streams(t)? {
        let counts = stream.histogram(&stream.upload(&x)?, bins, low..=high)?;
        assert_eq!(read(&stream, &counts)?, (0..bins).map(count).collect::<Vec<_>>());
    }

    let stream = &streams(t)?[0];
    let of_itself = |x: &[f32]| {
        let x = stream.upload(x)?;
        let mut results = stream.run(&HISTOGRAM, Arguments::new().input(&x).set("bins", 4))?;
        read(stream, &results.take::<i64>()?)
    };
    assert_eq!(of_itself(&[9.0, 1.0, 3.0, 2.9])?, [2, 1, 0, 1]);
    assert_eq!(of_itself(&[7.0, 7.0])?, [0, 0, 2, 0]);
    assert_eq!(of_itself(&[])?, [0; 4]);
    assert_refused(of_itself(&[1.0, f32::NAN]), "not finite");
    assert_refused(stream.histogram(&stream.upload(&x)?, 4, 2.0..=1.0), "`low` below `high`");
    Ok(())
}

/// The counts of `x`, with attributes as text.
fn counts(t: &Fixture, x: &Array, attributes: &[(&str, &str)]) -> Result<Vec<u64>> {
    let counts = run(t, &HISTOGRAM, &[x], attributes, None)?.remove(0);
    Ok(counts.values.iter().map(|count| count.bits()).collect())
}

fn bins_that_floats_cannot_tell_apart_are_refused(t: &Fixture) -> Result<()> {
    t.require(Capabilities::default().f64(true))?;
    for (ty, least, step) in [(Type::F64, 1e16, 0.0), (Type::F32, 1e8, 8.0), (Type::F16, 1.0, 1e-3)]
    {
        let x = Array::from_fn(ty, &[3], |i| (least + i as f64 * step).into());
        let bins = ("bins", if ty == Type::F16 { "100000" } else { "10" });
        assert_refused(counts(t, &x, &[bins]), "too fine");
        let (low, high) =
            (least.to_string(), (least + (2.0 * step).max(2e-16 * least)).to_string());
        assert_refused(counts(t, &x, &[bins, ("low", &low), ("high", &high)]), "too fine");
    }
    Ok(())
}

/// The launch that refuses the bins leaves most edges unwritten, and a GPU still counts by them.
fn refused_edges_cannot_trap_the_count(t: &Fixture) -> Result<()> {
    let stream = t.fresh(Config::default())?.default_stream();
    let x = stream.upload(&[1e8f32, 1e8 + 8.0, 1e8 + 16.0])?;
    // The edges get the memory of one of these. The first element's bin is then 5, whose lower edge
    // is above it, and whose upper edge is below.
    let old = [1e8f32 - 16.0, 0.0, 0.0, 0.0, 0.0, 2e8, 0.0, 0.0, 0.0, 0.0, 0.0];
    drop((0..8).map(|_| stream.upload(&old)).collect::<Result<Vec<_>>>()?);
    stream.synchronize()?;
    let counts = stream.run(&HISTOGRAM, Arguments::new().input(&x))?.take::<i64>()?;
    assert_refused(read(&stream, &counts), "too fine");
    Ok(())
}

/// With bins of little more than one float each, the first estimate can be several bins out.
fn the_finest_bins_are_counted_by_their_edges(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    let (low, high, bins) = (-0.999_999_91, 0.999_999_97, t.scaled(16_000_000).min(16_000_000));
    let edge = |i: usize| (i as f64 * ((high - low) / bins as f64) + low) as f32;
    let marked = Vec::from_iter(bins.saturating_sub(3000)..bins);
    let x: Vec<_> = marked.iter().flat_map(|&bin| [edge(bin), edge(bin + 1).next_down()]).collect();
    let counts = stream.histogram(&stream.upload(&x)?, bins, low..=high)?;
    assert!(read(stream, counts.slice(marked[0]..)?)? == vec![2; marked.len()]);
    Ok(())
}

fn integers_beyond_the_floats_are_counted_exactly(t: &Fixture) -> Result<()> {
    let from =
        |ty, first: i128| Array::from_fn(ty, &[1000], |i| ((first + i as i128) as u64).into());
    let (big, top) = (1_700_000_000_000_000_000, i128::from(u64::MAX));
    for (ty, first) in [(Type::I64, big), (Type::I64, i64::MIN.into()), (Type::U64, top - 999)] {
        let (x, [low, high]) = (from(ty, first), [first, first + 999].map(|end| end.to_string()));
        assert_eq!(counts(t, &x, &[("low", &low), ("high", &high)])?, [100; 10], "from {first}");
    }
    for (x, low, high, bins, expected) in [
        (from(Type::I64, big - 1), "1.7e18", "1700000000000000002", "4", &[1, 0, 1, 1][..]),
        (from(Type::I64, (1 << 53) - 9), "0.5", "9007199254740992", "2", &[0, 10]),
        (from(Type::I64, big - 400), "0", "3.4e18", "2", &[400, 600]),
        (from(Type::I64, -300), "-1e300", "1e300", "4", &[0, 300, 700, 0]),
        (from(Type::U64, top - 999), "-3e19", "3e19", "6", &[0, 0, 0, 0, 1000, 0]),
        (from(Type::U64, 0), "-3e19", "-1", "2", &[0, 0]),
        (from(Type::I64, i128::from(i64::MAX) - 999), "1e19", "2e19", "2", &[0, 0]),
    ] {
        let attributes = [("low", low), ("high", high), ("bins", bins)];
        assert_eq!(counts(t, &x, &attributes)?, expected, "{attributes:?}");
    }
    let stream = &streams(t)?[0];
    let x = stream.upload(&Vec::from_iter(big as i64..big as i64 + 1000))?;
    let eighths = stream.histogram(&x, 8, 1.7e18..=1.7e18 + 1024.0)?;
    assert_eq!(read(stream, &eighths)?, [128, 128, 128, 128, 128, 128, 128, 104]);
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    filters,
    integers_are_counted_by_value,
    every_type_is_counted,
    ranges_are_cut_at_their_edges,
    bins_that_floats_cannot_tell_apart_are_refused,
    refused_edges_cannot_trap_the_count,
    the_finest_bins_are_counted_by_their_edges,
    integers_beyond_the_floats_are_counted_exactly,
];
