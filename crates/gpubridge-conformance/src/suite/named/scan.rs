//! `scan`, and the scans of a warp and of a block.

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, GenerationContext, Result, Scalar, Schedule, Type};
use gpubridge_ops::SCAN;
use gpubridge_ops::prelude::*;

use super::array::{Array, run};
use super::reductions::{LENGTHS, ONE_LAUNCH, computed};
use super::{assert_same, download, is_thorough, streams, types, upload, values};
use crate::Fixture;
use crate::kit::read;
use crate::suite::Tests;

/// The running sums, in the order of the manual: each part is scanned by itself, and then the last
/// result of the part before is added to its results.
pub(in crate::suite) fn running_sums(x: &[Scalar]) -> Vec<Scalar> {
    let sizes = [1 << 20, 1 << 15, 1 << 10, 32, 16, 8, 4, 2, 1];
    let Some(size) = sizes.into_iter().find(|&size| size < x.len()) else { return x.to_vec() };
    let mut sums = running_sums(&x[..size]);
    for part in x[size..].chunks(size) {
        let offset = sums[sums.len() - 1];
        sums.extend(running_sums(part).into_iter().map(|sum| BinaryOp::Add.apply(offset, sum)));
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
        for shape in LENGTHS.map(|len| [1, len]).into_iter().chain([
            [33, 1],
            [70, 3],
            [35, 7],
            [32, 16],
            [70, 31],
            [131, 33],
            [3, 1025],
        ]) {
            check_scan(&stream, Type::F32, None, shape)?;
        }
        assert_eq!(read(&stream, &stream.exclusive_scan(&stream.upload::<f32>(&[])?)?)?, []);
    }
    for &len in ONE_LAUNCH[2..].iter().filter(|_| is_thorough(t)) {
        check_scan(&streams(t)?[0], Type::F32, None, [1, len])?;
    }
    check_scan(&streams(t)?[0], Type::I16, None, [70, 9])?;
    let len = if is_thorough(t) { (1 << 20) + 1 } else { 33 << 10 };
    check_scan(&streams(t)?[0], Type::U32, Some(Type::U32), [1, len])?;
    check_scan(&streams(t)?[0], Type::F32, None, [2, (33 << 10) + 5])
}

/// Columns are scanned where they lie, or else moved into rows.
fn columns_have_the_bits_of_rows(t: &Fixture) -> Result<()> {
    let tall = if is_thorough(t) { (33 << 10) + 40 } else { 1060 };
    for (shape @ [_, len, width], exclusive) in
        [([2, 70, 35], true), ([1, tall, 8], false), ([2, 40, 3], false), ([1, 65, 2], true)]
    {
        let x = Array::random(Type::F32, &shape, 2);
        let attributes = [("axis", "1"), ("exclusive", if exclusive { "true" } else { "false" })];
        let sums = &run(t, &SCAN, &[&x], &attributes, None)?[0];
        assert_eq!(sums.shape, shape);
        for start in [0, x.values.len() - len * width + width - 1] {
            let column = |all: &[Scalar]| Vec::from_iter((0..len).map(|i| all[start + i * width]));
            let mut expected = running_sums(&column(&x.values));
            if exclusive {
                expected.rotate_right(1);
                expected[0] = 0f32.into();
            }
            assert_same(&column(&sums.values), &expected, format_args!("a column of {shape:?}"));
        }
    }
    Ok(())
}

/// A quick target takes a row of several tiers, which PoCL is not given.
fn the_serial_schedule_has_the_same_bits(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let serial = stream.with_context(GenerationContext::default().schedule(Schedule::Serial));
    let x =
        stream.uniform(if is_thorough(t) { (2 << 20) + 1100 } else { 2100 }, -1.0..1.0f32, 1)?;
    let differs = serial.scan(&x)?.expr().ne(&stream.scan(&x)?);
    assert!(!stream.item(differs.any_axis(0))?);
    let rows = x.len() / 5;
    let matrix = x.slice(..rows * 5)?.expr().reshape([rows, 5]);
    let differs = serial.eval(matrix.cumsum(0))?.expr().ne(&stream.eval(matrix.cumsum(0))?);
    assert!(!stream.item(differs.flatten().any_axis(0))?);
    assert_eq!(serial.item(&serial.sum(&x)?)?, stream.item(&stream.sum(&x)?)?);
    Ok(())
}

fn scans_of_every_type(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    for ty in types(t, &[Type::I16]) {
        check_scan(stream, ty, None, [1, 1300])?;
        check_scan(stream, Type::I8, Some(ty).filter(|&ty| ty != Type::Bool), [1, 100])?;
    }
    Ok(())
}

/// Positive values of many sizes, with a zero in every third place and in runs at the ends of parts.
fn weight(i: usize) -> f64 {
    let is_zero = i % 3 == 2 || (i + 2) % 512 < 5;
    if is_zero { 0.0 } else { (1 + i * i % 97) as f64 * 0.1f64.powi((i % 7) as i32 + 2) }
}

#[track_caller]
fn assert_monotone(x: &[f64], sums: &[f64], case: impl std::fmt::Debug) {
    for i in 1..x.len() {
        let (before, after) = (sums[i - 1], sums[i]);
        let is_right = if x[i] == 0.0 { after == before } else { after >= before };
        assert!(is_right, "{case:?}: adding {} at {i} takes {before} to {after}", x[i]);
    }
}

fn sums_of_weights_never_fall_and_stay_put_at_a_zero(t: &Fixture) -> Result<()> {
    let few = Array::from_fn(Type::F64, &[5], |i| [0.1, 0.2, 0.3, 0.0, 0.0][i].into());
    let mut inputs = vec![few, Array::from_fn(Type::F32, &[2, 34 << 10], |i| weight(i).into())];
    for ty in types(t, &[]).into_iter().filter(|ty| ty.is_float() || ty.is_half()) {
        inputs.push(Array::from_fn(ty, &[70 << 10], |i| weight(i).into()));
    }
    for x in inputs {
        let (len, sums) = (x.shape[x.shape.len() - 1], run(t, &SCAN, &[&x], BY_ROW, None)?);
        for (row, sums) in x.floats().chunks(len).zip(sums[0].floats().chunks(len)) {
            assert_monotone(row, sums, (x.ty, &x.shape));
        }
    }
    if is_thorough(t) {
        // Three parts at the highest level.
        let x: Vec<_> = (0..(2 << 20) + 9).map(|i| weight(i) as f32).collect();
        let stream = &streams(t)?[0];
        let sums = read(stream, &stream.scan(&stream.upload(&x)?)?)?;
        let [x, sums] = [x, sums].map(|all| Vec::from_iter(all.into_iter().map(f64::from)));
        assert_monotone(&x, &sums, "a long row");
        let (exact, found) = (x.iter().sum::<f64>(), sums[x.len() - 1]);
        assert!((found - exact).abs() < 1e-6 * exact, "the total is {found}, not {exact}");
    }
    Ok(())
}

const BY_ROW: &[(&str, &str)] = &[("by_row", "true")];

fn scans_within_a_kernel_are_monotone_too(t: &Fixture) -> Result<()> {
    #[kernel]
    fn sums(x: &[f32], in_warp: &mut [f32], in_block: &mut [f32], before: &mut [f32]) {
        let i = thread::global_x();
        in_warp[i] = warp::inclusive_sum(x[i]);
        in_block[i] = block::inclusive_sum(x[i]);
        before[i] = block::exclusive_sum(x[i]);
    }
    let stream = &streams(t)?[0];
    for size in [256, 235].into_iter().take(t.scaled(8)) {
        let len = 12 * size;
        let x: Vec<_> = (0..len).map(|i| weight(i) as f32).collect();
        let [mut a, mut b, mut c] = [stream.alloc(len)?, stream.alloc(len)?, stream.alloc(len)?];
        let grid = Grid::blocks(12).block(size);
        stream.launch(grid, sums(&stream.upload(&x)?, &mut a, &mut b, &mut c))?;
        let all = [x, read(stream, &a)?, read(stream, &b)?, read(stream, &c)?];
        let all = all.map(|values| Vec::from_iter(values.into_iter().map(f64::from)));
        for start in (0..len).step_by(size) {
            let [x, in_warp, in_block, before] = all.each_ref().map(|all| &all[start..][..size]);
            for (x, sums) in x.chunks(warp::SIZE).zip(in_warp.chunks(warp::SIZE)) {
                assert_monotone(x, sums, ("a warp", size, start));
            }
            assert_monotone(x, in_block, ("a block", size, start));
            assert_eq!(before[1..], in_block[..size - 1], "the exclusive sums of {size}");
        }
    }
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    scans_of_every_shape,
    columns_have_the_bits_of_rows,
    the_serial_schedule_has_the_same_bits,
    scans_of_every_type,
    sums_of_weights_never_fall_and_stay_put_at_a_zero,
    scans_within_a_kernel_are_monotone_too,
];
