//! Reductions, alone and in expressions.

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::ir::text::{self, Binding, Formula, Reduction};
use gpubridge_core::{Arguments, Config, KernelManager, Result, Scalar, Stream, Type};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{self as ops, max, mean, sum};

use super::{assert_refused, assert_same, download, is_thorough, streams, types, upload, values};
use crate::Fixture;
use crate::kit::read;
use crate::suite::Tests;

/// Around a thread's row, a run, a lane's eight loads and a segment.
pub(super) const LENGTHS: [usize; 15] =
    [1, 2, 15, 16, 17, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 3000];

const ALL: [(&str, Reduction); 9] = {
    use Reduction::*;
    [
        ("sum", Sum),
        ("mean", Mean),
        ("min", Min),
        ("max", Max),
        ("argmin", ArgMin),
        ("argmax", ArgMax),
        ("any", Any),
        ("all", All),
        ("dot", Dot),
    ]
};

/// The type that a result of type `ty` is computed in.
pub(in crate::suite) fn computed(ty: Type) -> Type {
    match ty {
        Type::Bool => Type::U32,
        Type::F16 | Type::BF16 => Type::F32,
        _ => ty,
    }
}

/// The sum of a segment, in the order of the manual.
fn segment_sum(x: &[Scalar]) -> Scalar {
    fn tree(x: &[Scalar]) -> Scalar {
        let (left, right) = x.split_at(x.len() / 2);
        if left.is_empty() { right[0] } else { BinaryOp::Add.apply(tree(left), tree(right)) }
    }
    let zero = Scalar::zero(x[0].ty());
    let lane = |lane: usize| {
        let eight = |group: &[Scalar]| {
            tree(&[0, 1, 2, 3, 4, 5, 6, 7].map(|run| *group.get(32 * run + lane).unwrap_or(&zero)))
        };
        x.chunks(256).map(eight).fold(zero, |total, part| BinaryOp::Add.apply(total, part))
    };
    tree(&std::array::from_fn::<_, 32, _>(lane))
}

fn ordered_sum(x: &[Scalar]) -> Scalar {
    if !x[0].ty().is_float() {
        return x[1..].iter().fold(x[0], |total, &x| BinaryOp::Add.apply(total, x));
    }
    match &x.chunks(1024).map(segment_sum).collect::<Vec<_>>()[..] {
        [total] => *total,
        sums => ordered_sum(sums),
    }
}

pub(in crate::suite) fn reference(reduction: Reduction, x: &[Scalar], y: &[Scalar]) -> Scalar {
    use Reduction::*;
    let ty = reduction.result_type(x[0].ty());
    let widen = |x: &Scalar| x.cast(ty).cast(computed(ty));
    let total = || ordered_sum(&x.iter().map(widen).collect::<Vec<_>>());
    let place = |wanted| {
        let order = |a: Scalar, b: Scalar| match a.ty() {
            ty if ty.is_unsigned() => Some(a.bits().cmp(&b.bits())),
            ty if ty.is_signed() => Some(a.extended().cmp(&b.extended())),
            _ => a.cast(Type::F64).get::<f64>().partial_cmp(&b.cast(Type::F64).get()),
        };
        let better =
            |best: usize, i: usize| if order(x[i], x[best]) == Some(wanted) { i } else { best };
        x.iter().position(|x| x.is_nan()).unwrap_or_else(|| (0..x.len()).fold(0, better))
    };
    let [least, greatest] = [std::cmp::Ordering::Less, std::cmp::Ordering::Greater];
    let is_true = |x: &Scalar| x.cast(Type::Bool).bits() != 0;
    let result = match reduction {
        Sum => total(),
        Mean => BinaryOp::Div.apply(total(), Scalar::from(x.len() as u64).cast(computed(ty))),
        Min => x[place(least)],
        Max => x[place(greatest)],
        ArgMin => (place(least) as i64).into(),
        ArgMax => (place(greatest) as i64).into(),
        Any => x.iter().any(is_true).into(),
        All => x.iter().all(is_true).into(),
        Dot => {
            let products = x.iter().zip(y).map(|(x, y)| BinaryOp::Mul.apply(widen(x), widen(y)));
            ordered_sum(&products.collect::<Vec<_>>())
        }
        _ => unreachable!("unknown to this release"),
    };
    result.cast(ty)
}

fn check(
    stream: &Stream,
    reductions: &[(&str, Reduction)],
    x: &[Scalar],
    shape @ [_, len]: [usize; 2],
) -> Result<()> {
    let (ty, y) = (x[0].ty(), x.iter().rev().copied().collect::<Vec<_>>());
    let (xs, ys) = (upload(stream, ty, x)?, upload(stream, ty, &y)?);
    for &(name, reduction) in reductions {
        let axes = &shape[usize::from(shape[0] == 1)..];
        let mut arguments = Arguments::new().shaped(&xs, axes).set("by_row", shape[0] > 1);
        if reduction == Reduction::Dot {
            arguments = arguments.shaped(&ys, axes);
        }
        let result = &stream.run(stream.device().operation(name)?, arguments)?.outputs[0];
        assert_eq!(result.shape, &shape[..usize::from(shape[0] > 1)]);
        let rows = x.chunks(len).zip(y.chunks(len));
        let expected: Vec<_> = rows.map(|(x, y)| reference(reduction, x, y)).collect();
        let case = format_args!("{name} of {ty} {shape:?}, for {:?}", stream.schedule());
        assert_same(&download(stream, result)?, &expected, case);
    }
    Ok(())
}

fn every_length(t: &Fixture) -> Result<()> {
    for stream in streams(t)? {
        for len in LENGTHS {
            check(&stream, &ALL, &values(Type::F32, len, len as u64), [1, len])?;
        }
    }
    Ok(())
}

/// Around the longest rows that take one launch, under each schedule.
pub(super) const ONE_LAUNCH: [usize; 4] = [8 << 10, (8 << 10) + 1, 32 << 10, (32 << 10) + 1];

fn rows_that_take_one_launch_have_the_same_bits(t: &Fixture) -> Result<()> {
    for stream in streams(t)? {
        for &len in &ONE_LAUNCH[..if is_thorough(t) { 4 } else { 2 }] {
            let mut x = values(Type::F32, len, 5);
            x[len - 1] = 5f32.into();
            check(&stream, &[ALL[0], ALL[5], ALL[8]], &x, [1, len])?;
        }
        let x = stream.zeros::<f32>(4096)?;
        let recorder = stream.recorder();
        recorder.eval(ops::dot(&x, &x))?;
        recorder.argmax(&x)?;
        assert!(format!("{:?}", recorder.finish()?).starts_with("Recording(2 launches"));
    }
    Ok(())
}

/// Steepest descent on a diagonal system, whose step size never leaves the device.
fn a_result_serves_later_expressions_and_replays(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    let weights = stream.upload(&[1f32, 3.0])?;
    let (mut residual, mut norm) = (stream.upload(&[4f32, 4.0])?, stream.upload(&[32f32])?);
    let recorder = stream.recorder();
    let image = weights.expr() * residual.expr();
    let next = residual.expr() - norm.expr() / ops::dot(&residual, &image) * image;
    recorder.eval_into(&mut residual, next)?;
    recorder.eval_into(&mut norm, ops::dot(&residual, &residual))?;
    let step = recorder.finish()?;
    for expected in [8.0, 2.0, 0.5] {
        stream.replay(&step)?;
        assert_eq!(stream.item(&norm)?, expected);
    }
    assert_eq!(stream.item(sum(residual.expr().abs() * norm.expr()))?, 0.5);
    // A reduction may replace an element that it reads.
    let total = sum(residual.expr().abs());
    stream.eval_into(residual.slice_mut(1..)?, total)?;
    assert_eq!(read(stream, &residual)?, [0.5, 1.0]);
    Ok(())
}

fn every_type(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    for ty in types(t, &[Type::I8]) {
        check(stream, &ALL, &values(ty, 1300, 1), [1, 1300])?;
        if is_thorough(t) && ty.size() >= 4 {
            check(stream, &[ALL[0], ALL[4]], &values(ty, ONE_LAUNCH[3], 1), [1, ONE_LAUNCH[3]])?;
        }
    }
    Ok(())
}

fn by_row(t: &Fixture) -> Result<()> {
    for stream in streams(t)? {
        for shape in [
            [70, 1],
            [33, 3],
            [32, 16],
            [31, 16],
            [33, 17],
            [139, 65],
            [32, 192],
            [9, 257],
            [3, 1025],
        ] {
            let x = values(Type::F32, shape[0] * shape[1], 2);
            check(&stream, &[ALL[0], ALL[5]], &x, shape)?;
        }
    }
    Ok(())
}

/// Rows whose second level is narrow, enough segments for a core to read two streams, and three levels.
fn long_rows(t: &Fixture) -> Result<()> {
    let shapes = [[33, 1030], [545, 1300], [1, (1 << 20) + 1]];
    for &shape in &shapes[..1 + 2 * usize::from(is_thorough(t))] {
        let mut x = values(Type::F32, shape[0] * shape[1], 3);
        *x.last_mut().expect("it has elements") = 5f32.into();
        check(&streams(t)?[0], &[ALL[0], ALL[5]], &x, shape)?;
    }
    Ok(())
}

fn nans_and_ties_are_as_in_numpy(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    for (value, places) in [
        (f32::NAN, &[0][..]),
        (f32::NAN, &[512]),
        (f32::NAN, &[512, 1024]),
        (f32::NAN, &[1024]),
        (f32::INFINITY, &[33, 40, 1024]),
        (0.0, &[1023, 1024]),
        (1.0, &[]),
    ] {
        let mut x = vec![Scalar::from(1f32); 1025];
        places.iter().for_each(|&place| x[place] = value.into());
        check(stream, &ALL, &x, [1, 1025])?;
    }
    let zeros = stream.upload(&[-0.0f32, 0.0, -0.0])?;
    assert_eq!(read(stream, &stream.argmax(&zeros)?)?, [0]);
    assert_eq!(read(stream, &stream.sum(zeros.slice(..1)?)?)?[0].to_bits(), 0);
    assert_eq!(read(stream, &stream.any(&zeros)?)?, [false]);
    let lowest = stream.full(1100, f32::NEG_INFINITY)?;
    assert_eq!(read(stream, &stream.argmax(&lowest)?)?, [0]);
    Ok(())
}

fn nothing_gives_the_identity(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let x = stream.upload::<f32>(&[])?;
    assert_eq!(read(&stream, &stream.sum(&x)?)?, [0.0]);
    assert_eq!(read(&stream, &stream.dot_by_row(&x, &x, [2, 0])?)?, [0.0; 2]);
    assert_eq!(read(&stream, &stream.any(&x)?)?, [false]);
    assert_eq!(read(&stream, &stream.all(&x)?)?, [true]);
    assert_eq!(read(&stream, &stream.argmax_by_row(&x, [0, 2000])?)?, []);
    assert_refused(stream.max(&x), "`max` needs at least one element");
    assert_refused(stream.eval(x.expr() - mean(&x)), "`mean` needs at least one element");
    stream.synchronize()
}

/// NumPy's other reductions take a matrix as one list, but its `dot` is then a product of matrices.
fn dot_does_not_flatten(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let x = stream.upload(&[1, 2, 3, 4])?;
    for shape in [&[2, 2][..], &[1, 4], &[4, 1], &[2, 1, 2]] {
        let both = Arguments::new().shaped(&x, shape).shaped(&x, shape);
        assert_refused(stream.run(&ops::DOT, both), "`dot` takes arrays of one axis");
    }
    assert_eq!(read(&stream, &stream.dot_by_row(&x, &x, [2, 2])?)?, [5, 25]);
    Ok(())
}

/// A running sum of ones would stop at 2²⁴, and one of tenths be wrong in the third digit.
fn sums_keep_their_precision(t: &Fixture) -> Result<()> {
    let (stream, len) = (&streams(t)?[0], if is_thorough(t) { 1 << 25 } else { 1 << 17 });
    for (value, tolerance) in [(1f32, 0.0), (0.1, 3e-7)] {
        let same = Arguments::new().shaped(gpubridge_core::Expr::scalar(value), &[len]);
        let total = read(stream, &stream.run(&ops::SUM, same)?.take::<f32>()?)?[0];
        let exact = f64::from(value) * len as f64;
        assert!((f64::from(total) - exact).abs() <= exact * tolerance, "{total} is not {exact}");
    }
    Ok(())
}

fn an_expression_is_reduced_in_one_pass(t: &Fixture) -> Result<()> {
    // There is room for the inputs, but not for their product.
    const LEN: usize = 1 << 16;
    let stream = t.fresh(Config::default().pool_limit(11 * LEN as u64))?.default_stream();
    let (x, y) = (stream.full(LEN, 3f32)?, stream.full(LEN, 0.5f32)?);
    let total = stream.eval(sum(x.expr() * y.expr()))?;
    assert_eq!(read(&stream, &total)?, [1.5 * LEN as f32]);
    assert_refused(stream.eval(x.expr() * y.expr()), "out of memory");
    Ok(())
}

fn reductions_are_terms(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    let host: Vec<_> = (0..2500).map(|i| (i % 17) as f32 - 9.0).collect();
    let centre = host.iter().sum::<f32>() / 2500.0;
    let expected: Vec<_> = host.iter().map(|x| (x - centre) / 9.0).collect();
    let mut x = stream.upload(&host)?;

    let formula = Formula::parse("(x - mean(x)) / max(abs(x)) + 0 * sum(x > mean(x)) * sin(1)");
    let lowered = formula.unwrap().lower([("x", Binding::Array(Type::F32))]).unwrap();
    let reductions =
        lowered.steps.iter().filter(|step| matches!(step.operation, text::Operation::Reduce(_)));
    assert_eq!(reductions.count(), 3, "the two means are one");
    let text = ops::from_text(&lowered, |_| x.expr().untyped())?.cast::<f32>();
    assert_eq!(read(stream, &stream.eval(text)?)?, expected);

    let scaled = (x.expr() - mean(&x)) / max(x.expr().abs());
    stream.eval_into(&mut x, scaled)?;
    assert_eq!(read(stream, &x)?, expected);

    // A reduction's arrays can have a length of their own.
    let short = stream.upload(&[1f32, 2.0])?;
    let nested = short.expr() * sum(short.expr() + max(x.expr() * 0.0 + 4.0));
    assert_eq!(read(stream, &stream.eval(nested)?)?, [11.0, 22.0]);
    let endless = (0..1000).fold(short.expr(), |x, _| max(x) + 1.0);
    assert_refused(stream.eval(endless), "operations within each other");
    Ok(())
}

/// The inlined kernel has a loop and an assertion.
fn text_keeps_its_meaning_within_a_reduction(t: &Fixture) -> Result<()> {
    let stream = &streams(t)?[0];
    let formula = Formula::parse("sum(2 ** n)").unwrap();
    let lowered = formula.lower([("n", Binding::Array(Type::I32))]).unwrap();
    let total = |exponents: &[i32]| {
        let n = stream.upload(exponents)?;
        let total = ops::from_text(&lowered, |_| n.expr().untyped())?.typed::<i64>()?;
        read(stream, &stream.eval(total)?)
    };
    assert_eq!(total(&[0, 5, 30, 30])?, [33 + (1 << 31)]);
    assert_refused(total(&[1, -1]), "negative");
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    every_length,
    rows_that_take_one_launch_have_the_same_bits,
    a_result_serves_later_expressions_and_replays,
    every_type,
    by_row,
    long_rows,
    nans_and_ties_are_as_in_numpy,
    nothing_gives_the_identity,
    dot_does_not_flatten,
    sums_keep_their_precision,
    an_expression_is_reduced_in_one_pass,
    reductions_are_terms,
    text_keeps_its_meaning_within_a_reduction,
];
