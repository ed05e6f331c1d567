//! Each operation along axes, as a method and by name.

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::operation::Attribute;
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Result, Scalar, Type, Untyped};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{arange, linspace, stack};
use num_complex::Complex;

use super::for_some;
use super::model::{Model, View};
use super::stored::{self, Layout};
use super::term::{Term, ascending, compare, float, reduced};
use crate::Fixture;
use crate::kit::read;
use crate::suite::Tests;

const SHAPE: [usize; 3] = [5, 37, 6];

/// Runs the operation that `call` names, as `roll shift=2 axis=1`, and compares its outputs.
fn check_named(stream: &Stream, call: &str, inputs: &[&Term], expected: &[&Model]) -> Result<()> {
    let mut words = call.split(' ');
    let operation = stream.device().operation(words.next().unwrap())?;
    let mut arguments = inputs.iter().map(|it| &it.expr).fold(Arguments::new(), Arguments::input);
    for (name, text) in words.map(|word| word.split_once('=').unwrap()) {
        arguments = arguments.set(name, Attribute::parse(text));
    }
    let outputs = stream.run(operation, arguments)?.outputs;
    assert_eq!(outputs.len(), expected.len(), "{call}");
    let mut pairs = outputs.iter().zip(expected);
    pairs.try_for_each(|(output, model)| stored::check(stream, output.buffer.view(), model, call))
}

/// Checks `result`, which a method has made of `x`, and that `call` gives the same.
fn check_both(stream: &Stream, call: &str, x: &Term, result: &Term) -> Result<()> {
    result.check(stream)?;
    check_named(stream, call, &[x], &[&result.model])
}

/// Few different values. Floats have zeros of both signs, and NaNs, which fill one lane along each axis.
fn awkward(stream: &Stream, ty: Type, shape: &[usize]) -> Result<Term> {
    let bits = Model::random(Type::U32, shape, 8);
    let model = Model::from_fn(ty, shape, |index| {
        let is_in_lane = index.len() > 1 && index.iter().filter(|&&i| i != 1).count() <= 1;
        let value = match bits.at(index).bits() % 23 {
            _ if is_in_lane => f64::NAN,
            0 | 1 => f64::NAN,
            2 => -0.0,
            other => other as f64 - 12.0,
        };
        Scalar::from(value).cast(ty)
    });
    Term::new(stream, model, Layout::Scattered(4))
}

fn plain_reductions(t: &Fixture) -> Result<()> {
    use Reduction::*;
    let reductions = [Sum, Mean, Min, Max, ArgMin, ArgMax, Any, All];
    let types = [Type::F32, Type::Bool, Type::I8, Type::F16, Type::U64];
    let cases = types.into_iter().flat_map(|ty| reductions.map(|reduction| (ty, reduction)));
    for_some(t, cases, |stream, &(ty, reduction)| {
        let x = awkward(stream, ty, &SHAPE)?;
        let name = format!("{reduction:?}");
        check_both(stream, &format!("{name} axis=-2"), &x, &x.reduce(reduction, &[1], false))?;
        let kept = x.reduce(reduction, &[0, 2], true);
        check_named(stream, &format!("{name} axis=0,2 keepdims=true"), &[&x], &[&kept.model])
    })
}

type Method = fn(&Expr<Untyped>, usize) -> Expr<Untyped>;

/// A NaN counts as zero in a sum, and so keeps the order of the others.
fn reductions_that_skip_nans(t: &Fixture) -> Result<()> {
    use Reduction::*;
    let cases: [(Reduction, Method); 6] = [
        (Sum, |x, axis| x.nansum_axis(axis)),
        (Mean, |x, axis| x.nanmean_axis(axis)),
        (Min, |x, axis| x.nanmin_axis(axis)),
        (Max, |x, axis| x.nanmax_axis(axis)),
        (ArgMin, |x, axis| x.nanargmin_axis(axis).untyped()),
        (ArgMax, |x, axis| x.nanargmax_axis(axis).untyped()),
    ];
    let cases = cases.into_iter().flat_map(|case| [(case, 1), (case, 2)]);
    for_some(t, cases, |stream, &((reduction, method), axis)| {
        let (x, ty) = (awkward(stream, Type::F32, &SHAPE)?, reduction.result_type(Type::F32));
        let model = x.model.reduce(&[axis], ty, |row| {
            let places = Vec::from_iter((0..row.len()).filter(|&i| !row[i].is_nan()));
            let numbers = Vec::from_iter(places.iter().map(|&i| row[i]));
            let zeroed =
                Vec::from_iter(row.iter().map(|&x| if x.is_nan() { 0f32.into() } else { x }));
            let sum = reduced(Sum, Type::F32, &zeroed);
            match reduction {
                Sum => sum,
                Mean => BinaryOp::Div.apply(sum, (numbers.len() as f32).into()),
                Min | Max if numbers.is_empty() => f32::NAN.into(),
                Min | Max => reduced(reduction, ty, &numbers),
                _ if numbers.is_empty() => (-1i64).into(),
                _ => (places[reduced(reduction, ty, &numbers).bits() as usize] as i64).into(),
            }
        });
        let call = format!("nan{reduction:?} axis={axis}");
        check_both(stream, &call, &x, &x.then(&call, method(&x.expr, axis), model))
    })
}

/// Products of powers of two are exact, and those of integers wrap, in any order.
fn products(t: &Fixture) -> Result<()> {
    for_some(t, [(Type::F32, 1), (Type::I16, 1), (Type::F64, 2)], |stream, &(ty, axis)| {
        let factor = |bits: Scalar| [0.5, -2.0, 1.0, -1.0, 4.0, f64::NAN][bits.bits() as usize % 6];
        let factors = Model::random(Type::U8, &SHAPE, 2).map(ty, |bits| match ty.is_float() {
            true => Scalar::from(factor(bits)).cast(ty),
            false => Scalar::from(bits.bits() | 1).cast(ty),
        });
        let x = Term::new(stream, factors, Layout::Fortran)?;
        let wide = Reduction::Sum.result_type(ty);
        for (name, expr) in
            [("prod", x.expr.product_axis(axis)), ("nanprod", x.expr.nanproduct_axis(axis))]
        {
            let model = x.model.reduce(&[axis], wide, |row| {
                let factors = row.iter().filter(|x| name == "prod" || !x.is_nan());
                let one = Scalar::from(1u8).cast(wide);
                factors.fold(one, |product, x| BinaryOp::Mul.apply(product, x.cast(wide)))
            });
            check_both(stream, &format!("{name} axis={axis}"), &x, &x.then(name, expr, model))?;
        }
        Ok(())
    })
}

/// Compares a result with what `f64` gives, and gives the result's own values.
fn check_close(stream: &Stream, expr: Expr<Untyped>, exact: &Model, case: &str) -> Result<Model> {
    let result = stream.eval(expr)?;
    assert_eq!((result.ty(), result.shape()), (Type::F32, &exact.shape[..]), "{case}");
    let values = stored::download(stream, result.view())?;
    for (&found, &exact) in values.iter().zip(&exact.values) {
        let is_close = (float(found) - float(exact)).abs() <= 1e-4 * float(exact).abs();
        assert!(is_close || found.is_nan() && exact.is_nan(), "{case} gave {found}, not {exact}");
    }
    Ok(Model { ty: Type::F32, shape: exact.shape.clone(), values })
}

/// Around 10,000, the mean of the squares less the square of the mean would have no correct digit.
fn variances_are_stable(t: &Fixture) -> Result<()> {
    let cases: [(&str, Method); 4] = [
        ("var", |x, axis| x.var_axis(axis, 1.0)),
        ("std", |x, axis| x.std_axis(axis, 1.0)),
        ("nanvar", |x, axis| x.nanvar_axis(axis, 1.0)),
        ("nanstd", |x, axis| x.nanstd_axis(axis, 1.0)),
    ];
    for_some(t, cases.into_iter().zip([2, 0, 1, 0]), |stream, &((name, method), axis)| {
        let x = awkward(stream, Type::F32, &SHAPE)?;
        let offset = Model::from_fn(Type::F32, &[], |_| 1e4f32.into());
        let x = x.combine(BinaryOp::Add, &Term::new(stream, offset, Layout::C)?)?;
        let exact = x.model.reduce(&[axis], Type::F64, |row| {
            let kept = row.iter().filter(|x| !(name.starts_with("nan") && x.is_nan()));
            let row = Vec::from_iter(kept.copied().map(float));
            let mean = row.iter().sum::<f64>() / row.len() as f64;
            let squares: f64 = row.iter().map(|x| (x - mean).powi(2)).sum();
            let variance = if row.len() > 1 { squares / (row.len() - 1) as f64 } else { f64::NAN };
            (if name.ends_with("std") { variance.sqrt() } else { variance }).into()
        });
        let found = check_close(stream, method(&x.expr, axis), &exact, name)?;
        check_named(stream, &format!("{name} axis={axis} ddof=1"), &[&x], &[&found])
    })
}

fn softmax_does_not_overflow(t: &Fixture) -> Result<()> {
    for_some(t, [1, 2], |stream, &axis| {
        let large = |x| BinaryOp::Add.apply(x, 500f32.into());
        let x = Term::new(
            stream,
            Model::random(Type::F32, &SHAPE, 1).map(Type::F32, large),
            Layout::C,
        )?;
        let exact = x.model.along(axis, (Type::F64, SHAPE[axis]), |lane| {
            let total: f64 = lane.iter().map(|&x| float(x).exp()).sum();
            lane.iter().map(|&x| (float(x).exp() / total).into()).collect()
        });
        let found = check_close(stream, x.expr.softmax(axis), &exact, "softmax")?;
        check_named(stream, &format!("softmax axis={axis}"), &[&x], &[&found])
    })
}

fn running_sums(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    check_both(stream, &format!("cumsum axis={axis}"), x, &x.cumsum(axis))
}

fn rolls(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    check_both(stream, &format!("roll shift=-40 axis={axis}"), x, &x.roll(-40, axis))
}

/// Taken five times, they leave nothing of the first axis.
fn differences(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let n = if axis == 0 { 5 } else { axis };
    let once =
        |lane: Vec<Scalar>| lane.windows(2).map(|it| BinaryOp::Sub.apply(it[1], it[0])).collect();
    let differences = |lane: &[Scalar]| (0..n).fold(lane.to_vec(), |lane, _| once(lane));
    let model = x.model.along(axis, (x.model.ty, SHAPE[axis] - n), differences);
    let call = format!("diff n={n} axis={axis}");
    check_both(stream, &call, x, &x.then(&call, x.expr.diff(n, axis), model))
}

fn taking(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let indices = Model::from_fn(Type::I16, &[2, 4], |at| ((at[0] * 4 + at[1]) as i16 - 3).into());
    let indices = Term::new(stream, indices, Layout::Scattered(1))?;
    let taken = x.take(&indices, axis);
    taken.check(stream)?;
    check_named(stream, &format!("take axis={axis}"), &[x, &indices], &[&taken.model])
}

fn joining(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let y = &x.roll(1, 0);
    let joined = x.concatenate(axis, y);
    joined.check(stream)?;
    check_named(stream, &format!("concatenate axis={axis}"), &[x, y], &[&joined.model])
}

fn stacking(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let y = &x.roll(1, 0);
    let with_axis = View::Reshape([&SHAPE[..axis], &[1], &SHAPE[axis..]].concat());
    let stacked = x.view(&with_axis).concatenate(axis, &y.view(&with_axis)).model;
    check_named(stream, &format!("stack axis={axis}"), &[x, y], &[&stacked])?;
    x.then("stack", stack(axis, [&x.expr, &y.expr]), stacked).check(stream)
}

fn moving_along_an_axis(t: &Fixture) -> Result<()> {
    let checks = [running_sums, rolls, differences, taking, joining, stacking];
    let arrays = [(Type::F32, 0), (Type::F64, 1), (Type::U8, 2)];
    let cases = checks.into_iter().flat_map(|check| arrays.map(|array| (check, array)));
    for_some(t, cases, |stream, &(check, (ty, axis))| {
        check(stream, &Term::random(stream, ty, &SHAPE, Layout::Scattered(6))?, axis)
    })
}

/// Many short rows are rolled as one long one.
fn rolling_short_rows(t: &Fixture) -> Result<()> {
    let cases: [(&[usize], isize, usize); 4] =
        [(&[1030, 5], 2, 1), (&[1024, 31], -1, 1), (&[1100, 4, 3], 3, 1), (&[1024, 2], 0, 1)];
    for_some(t, cases, |stream, &(shape, shift, axis)| {
        Term::random(stream, Type::F32, shape, Layout::C)?.roll(shift, axis).check(stream)
    })
}

/// Each column has its extreme several times: first in an early segment, in the last whole one, in the rest
/// after that, or as a NaN.
fn places_in_a_few_long_columns(t: &Fixture) -> Result<()> {
    const LEN: usize = (33 << 10) + 7;
    let firsts = [5000, (33 << 10) - 1, LEN - 2, 1024 + 31];
    for_some(t, [(1, 1.0), (2, -1.0)], |stream, &(count, sign)| {
        let element = |i: usize| {
            let (row, column) = (i / 4 % LEN, i % 4);
            match row.checked_sub(firsts[column]) {
                Some(0 | 1 | 31 | 2000) if column == 3 => f32::NAN,
                Some(0 | 1 | 31 | 2000) => 100.0 * sign,
                _ => (i % 61) as f32 - 30.0,
            }
        };
        let x = stream.upload(&Vec::from_iter((0..count * LEN * 4).map(element)))?;
        let x = x.into_shape([count, LEN, 4])?;
        let places = if sign > 0.0 { x.argmax_axis(1) } else { x.argmin_axis(1) };
        assert_eq!(
            read(stream, &stream.eval(places)?)?,
            firsts.map(|row| row as i64).repeat(count)
        );
        Ok(())
    })
}

fn positions(places: Vec<usize>) -> Vec<Scalar> {
    places.into_iter().map(|i| Scalar::from(i as i64)).collect()
}

fn sorting(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    check_both(stream, &format!("sort axis={axis}"), x, &x.sort(axis))
}

fn ordering(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let order =
        x.model.along(axis, (Type::I64, x.shape()[axis]), |lane| positions(ascending(lane)));
    let call = format!("argsort axis={axis}");
    check_both(stream, &call, x, &x.then(&call, x.expr.argsort_axis(axis).untyped(), order))
}

fn the_top_three(stream: &Stream, x: &Term, axis: usize) -> Result<()> {
    let top = |lane: &[Scalar]| {
        let mut places = Vec::from_iter(0..lane.len());
        places.sort_by(|&a, &b| compare(lane[b], lane[a]));
        places[..3].to_vec()
    };
    let values =
        x.model.along(axis, (x.model.ty, 3), |lane| top(lane).iter().map(|&i| lane[i]).collect());
    let places = x.model.along(axis, (Type::I64, 3), |lane| positions(top(lane)));
    check_named(stream, &format!("topk k=3 axis={axis}"), &[x], &[&values, &places])?;
    let (top_values, top_places) = x.expr.top_k(3, axis);
    x.then("top values", top_values, values).check(stream)?;
    x.then("top places", top_places.untyped(), places).check(stream)
}

fn sorting_along_an_axis(t: &Fixture) -> Result<()> {
    let arrays: [(Type, &[usize], usize); 7] = [
        (Type::F32, &SHAPE, 0),
        (Type::I8, &SHAPE, 1),
        (Type::F64, &[3, 300], 1),
        (Type::F32, &SHAPE, 1),
        (Type::F32, &[5000, 2], 0),
        (Type::U16, &[700], 0),
        (Type::F32, &[0, 4], 1),
    ];
    let checks = [ordering, sorting, the_top_three];
    let cases = checks.into_iter().flat_map(|check| arrays.map(|array| (check, array)));
    for_some(t, cases, |stream, &(check, (ty, shape, axis))| {
        check(stream, &awkward(stream, ty, shape)?, axis)
    })
}

fn selection_by_a_mask(s: &Stream) -> Result<()> {
    let x = s.upload(&[4, -1, 7, -2, 0, 9])?.into_shape([2, 3])?;
    assert_eq!(read(s, &s.select(x.t(), x.t().expr().ne(0))?)?, [4, -2, -1, 7, 9]);
    assert_eq!(s.select(&x, x.expr().gt(100))?.shape(), [0]);
    let rows = s.select(x.t(), &s.upload(&[true, false, true])?)?;
    assert_eq!((rows.shape(), read(s, &rows)?), (&[2, 2][..], vec![4, -2, 7, 9]));
    assert_eq!(read(s, &s.eval(x.compress(x.expr().lt(0), 2) * 10)?)?, [-10, -20]);
    Ok(())
}

fn ranges(s: &Stream) -> Result<()> {
    assert_eq!(read(s, &s.eval(arange(7, -2, -3))?)?, [7, 4, 1]);
    assert_eq!(read(s, &s.eval(arange(3, 3, 1))?)?, []);
    assert_eq!(read(s, &s.eval(arange(0.0f32, 1.1, 0.25))?)?, [0.0, 0.25, 0.5, 0.75, 1.0]);
    let table = s.eval(arange(1, 3, 1).insert_axis(1) * arange(1, 4, 1))?;
    assert_eq!(read(s, &table)?, [1, 2, 3, 2, 4, 6]);
    assert_eq!(read(s, &s.eval(linspace(2.0f32, -1.0, 4))?)?, [2.0, 1.0, 0.0, -1.0]);
    assert_eq!(read(s, &s.eval(linspace(2.0f32, 5.0, 1))?)?, [2.0]);
    assert_eq!(read(s, &s.eval(linspace(0.1f32, 0.7, 50))?)?[49], 0.7);

    let evens = Model::from_fn(Type::I64, &[4], |at| (2 + 2 * at[0] as i64).into());
    check_named(s, "arange start=2 stop=9 step=2", &[], &[&evens])?;
    let floats = evens.map(Type::F64, |x| x.cast(Type::F64));
    check_named(s, "linspace start=2 stop=8 num=4", &[], &[&floats])
}

/// The parts are small whole numbers, so every sum and product is exact.
fn complex_elements(s: &Stream) -> Result<()> {
    let number = |i: usize| Complex::new((i % 7) as f32 - 3.0, (i % 5) as f32 + 1.0);
    let z = s.upload(&Vec::from_iter((0..3 * 40).map(number)))?.into_shape([3, 40])?;
    let at = |row: usize, column: usize| number(row * 40 + column);

    let sums = s.eval((&z * z.row(-1)?.expr().conj()).sum_axis(1))?;
    let sum = |row| (0..40).map(|column| at(row, column) * at(2, column).conj()).sum();
    assert_eq!(read(s, &sums)?, [0, 1, 2].map::<_, Complex<f32>>(sum));

    let mut to = s.upload(&[Complex::new(0.0, 0.0); 80])?.into_shape([40, 2])?;
    s.eval_into(to.column_mut(1)?, z.row(0)? / z.slice(s![1, ..;-1])?)?;
    let pairs = (0..40).flat_map(|i| [Complex::new(0.0, 0.0), at(0, i) / at(1, 39 - i)]);
    assert_eq!(read(s, &to)?, Vec::from_iter(pairs));

    // Each part of the square reads both parts of what it replaces.
    let square = &to * &to;
    let before = read(s, &to)?;
    s.eval_into(&mut to, square)?;
    assert_eq!(read(s, &to)?, Vec::from_iter(before.iter().map(|z| z * z)));

    let norms = s.eval(z.take(&s.upload(&[5, 0])?, 1).norm_sqr())?;
    assert_eq!(read(s, &norms)?, [5, 0, 45, 40, 85, 80].map(|i| number(i).norm_sqr()));
    Ok(())
}

fn masks_ranges_and_complex_elements(t: &Fixture) -> Result<()> {
    for_some(t, [selection_by_a_mask, complex_elements, ranges], |stream, check| check(stream))
}

pub(super) const TESTS: Tests = tests![
    plain_reductions,
    reductions_that_skip_nans,
    products,
    variances_are_stable,
    softmax_does_not_overflow,
    moving_along_an_axis,
    rolling_short_rows,
    places_in_a_few_long_columns,
    sorting_along_an_axis,
    masks_ranges_and_complex_elements,
];
