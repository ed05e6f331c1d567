//! `scan`, `filter` and `histogram`.

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::{Arguments, Result, Scalar, Stream, Type};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{FILTER, HISTOGRAM, SCAN};

use super::reductions::{LENGTHS, computed, segment_sum};
use super::{assert_refused, assert_same, download, is_thorough, streams, types, upload, values};
use crate::Fixture;
use crate::kit::read;
use crate::suite::Tests;

/// The running sums, in the order of the manual.
fn running_sums(x: &[Scalar]) -> Vec<Scalar> {
    let add = |a, b| BinaryOp::Add.apply(a, b);
    let nothing = Scalar::from(-0f32).cast(x[0].ty());
    if !nothing.ty().is_float() {
        let mut total = nothing;
        return x.iter().map(|&x| (total = add(total, x), total).1).collect();
    }
    let mut offsets = vec![nothing];
    if x.len() > 1024 {
        offsets.extend(running_sums(&x.chunks(1024).map(segment_sum).collect::<Vec<_>>()));
    }
    let mut sums = Vec::new();
    for (segment, offset) in x.chunks(1024).zip(offsets) {
        let mut carry = nothing;
        for mut run in segment.chunks(32).map(<[_]>::to_vec) {
            for distance in [1, 2, 4, 8, 16] {
                (distance..run.len()).rev().for_each(|i| run[i] = add(run[i - distance], run[i]));
            }
            sums.extend(run.iter().map(|&sum| add(offset, add(carry, sum))));
            carry = add(carry, run[run.len() - 1]);
        }
    }
    sums
}

fn check_scan(stream: &Stream, from: Type, to: Option<Type>, shape: [usize; 2]) -> Result<()> {
    let x = values(from, shape[0] * shape[1], 4);
    let (xs, ty) = (upload(stream, from, &x)?, to.unwrap_or(Reduction::Sum.result_type(from)));
    let wide: Vec<_> = x.iter().map(|x| x.cast(ty).cast(computed(ty))).collect();
    let mut expected: Vec<_> =
        wide.chunks(shape[1]).flat_map(running_sums).map(|x| x.cast(ty)).collect();
    for exclusive in [false, true] {
        let arguments = Arguments::new().shaped(&xs, &shape).set("by_row", true);
        let arguments = to.into_iter().fold(arguments, Arguments::output_type);
        let result = &stream.run(&SCAN, arguments.set("exclusive", exclusive))?.outputs[0];
        let case = format_args!("a scan of {from} {shape:?}, exclusive: {exclusive}");
        assert_same(&download(stream, result)?, &expected, case);
        for row in expected.chunks_mut(shape[1]) {
            row.rotate_right(1);
            row[0] = Scalar::zero(ty);
        }
    }
    Ok(())
}

fn scans_of_every_shape(t: &Fixture) -> Result<()> {
    for stream in streams(t)? {
        for shape in LENGTHS.map(|len| [1, len]).into_iter().chain([[33, 1], [9, 33], [3, 1025]]) {
            check_scan(&stream, Type::F32, None, shape)?;
        }
        assert_eq!(read(&stream, &stream.exclusive_scan(&stream.upload::<f32>(&[])?)?)?, []);
    }
    let len = if is_thorough(t) { (1 << 20) + 1 } else { 33 << 10 };
    check_scan(&streams(t)?[0], Type::U32, Some(Type::U32), [1, len])
}

fn scans_of_every_type(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    for ty in types(t, &[Type::I16]) {
        check_scan(stream, ty, None, [1, 1300])?;
        check_scan(stream, Type::I8, Some(ty).filter(|&ty| ty != Type::Bool), [1, 100])?;
    }
    Ok(())
}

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

pub(crate) const TESTS: Tests = tests![
    scans_of_every_shape,
    scans_of_every_type,
    filters,
    integers_are_counted_by_value,
    every_type_is_counted,
    ranges_are_cut_at_their_edges,
];
