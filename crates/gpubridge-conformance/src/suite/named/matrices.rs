//! `matmul` and `transpose`.

use gpubridge_core::prelude::*;
use gpubridge_core::{DeviceClass, GenerationContext, Result, Schedule, Type, Untyped, f16};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{MATMUL, TRANSPOSE};

use super::array::{Array, chain, run};
use super::{is_thorough, streams, upload, values};
use crate::Fixture;
use crate::kit::refusal;
use crate::suite::Tests;

/// Checks the product of arrays that hold matrices of these sizes.
fn check(
    t: &Fixture,
    a: &Array,
    b: &Array,
    [m, k, n]: [usize; 3],
    ty: Type,
    shape: &[usize],
) -> Result<()> {
    let expected = Array::from_fn(ty, shape, |at| {
        let (row, matrix) = (at / n, at / n / m);
        let [a, b] = [a, b].map(|array| |at: usize| array.values[at % array.values.len()]);
        chain(ty, (0..k).map(|step| (a(row * k + step), b((matrix * k + step) * n + at % n))))
    });
    run(t, &MATMUL, &[a, b], &[], None)?[0].assert_is(&expected, (ty, m, k, n));
    Ok(())
}

fn check_random(t: &Fixture, ty: Type, [m, k, n]: [usize; 3]) -> Result<()> {
    let (a, b) = (Array::random(ty, &[m, k], 1), Array::random(ty, &[k, n], 2));
    check(t, &a, &b, [m, k, n], ty, &[m, n])
}

fn products_around_every_tile(t: &Fixture) -> Result<()> {
    #[rustfmt::skip]
    let sizes = [
        [1, 1, 1], [5, 63, 7], [6, 64, 8], [7, 65, 9], [15, 255, 17], [16, 256, 16], [17, 257, 15],
        [1, 513, 33], [33, 300, 1], [63, 15, 65], [64, 16, 64], [65, 17, 63], [127, 7, 129],
        [128, 8, 128], [129, 9, 127], [97, 2, 257], [2, 3, 1025], [4, 19, 257],
        [9, 70, 32], [13, 513, 70], [19, 300, 17], [32, 257, 47],
        [3, 0, 4], [0, 3, 4], [3, 4, 0],
    ];
    sizes.into_iter().try_for_each(|sizes| check_random(t, Type::F32, sizes))
}

fn products_of_doubles(t: &Fixture) -> Result<()> {
    [[7, 257, 9], [65, 17, 129]].into_iter().try_for_each(|sizes| check_random(t, Type::F64, sizes))
}

fn products_of_other_types(t: &Fixture) -> Result<()> {
    for ty in [Type::Bool, Type::I8, Type::I32, Type::U64, Type::F16] {
        check_random(t, ty, [7, 19, 9])?;
    }
    let (a, b) = (Array::random(Type::U8, &[3, 4], 1), Array::random(Type::I8, &[4, 5], 2));
    check(t, &a, &b, [3, 4, 5], Type::I16, &[3, 5])
}

fn products_of_vectors_and_stacks(t: &Fixture) -> Result<()> {
    let cases: [(&[usize], &[usize], _, &[usize]); 9] = [
        (&[2, 9, 5], &[2, 5, 1], [9, 5, 1], &[2, 9, 1]),
        (&[2, 1, 9], &[2, 9, 256], [1, 9, 256], &[2, 1, 256]),
        (&[5], &[5], [1, 5, 1], &[]),
        (&[3, 5], &[5], [3, 5, 1], &[3]),
        (&[5], &[5, 4], [1, 5, 4], &[4]),
        (&[5], &[2, 5, 4], [1, 5, 4], &[2, 4]),
        (&[2, 3, 5], &[5, 4], [3, 5, 4], &[2, 3, 4]),
        (&[3, 5], &[2, 5, 4], [3, 5, 4], &[2, 3, 4]),
        (&[3, 2, 7, 5], &[3, 2, 5, 4], [7, 5, 4], &[3, 2, 7, 4]),
    ];
    cases.into_iter().try_for_each(|(a, b, sizes, shape)| {
        let (a, b) = (Array::random(Type::I32, a, 1), Array::random(Type::I32, b, 2));
        check(t, &a, &b, sizes, Type::I32, shape)
    })
}

/// A stream for each schedule. The serial one is added on the checking device, which finds its races.
fn schedules(t: &Fixture) -> Result<Vec<Stream>> {
    let mut all = streams(t)?;
    if t.device().info().class == DeviceClass::Debug {
        all.push(all[0].with_context(GenerationContext::default().schedule(Schedule::Serial)));
    }
    Ok(all)
}

/// A view of a stack of matrices.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Rows,
    Columns,
    /// Backwards along one axis, with gaps along the other.
    Scattered,
}

/// Random elements of type `ty`, stored in this layout, and their values in row-major order.
fn stored(
    s: &Stream,
    ty: Type,
    layout: Layout,
    shape: [usize; 3],
    seed: u64,
) -> Result<(Expr<Untyped>, Vec<f32>)> {
    let [count, rows, columns] = shape;
    let whole = match layout {
        Layout::Rows => [count, rows, columns + 1],
        Layout::Columns => [count, columns, rows],
        Layout::Scattered => [count, rows, 2 * columns],
    };
    let elements = values(ty, whole.iter().product(), seed);
    let x = upload(s, ty, &elements)?.expr().reshape(whole);
    let view = match layout {
        Layout::Rows => x.slice(s![.., .., 1..]),
        Layout::Columns => x.swap_axes(1, 2),
        Layout::Scattered => x.slice(s![.., ..;-1, ..;2]),
    };
    let in_order = (0..count * rows * columns).filter_map(|at| {
        let (matrix, row, column) = (at / columns / rows, at / columns % rows, at % columns);
        let (i, j) = match layout {
            Layout::Rows => (row, column + 1),
            Layout::Columns => (column, row),
            Layout::Scattered => (rows - 1 - row, 2 * column),
        };
        elements[(matrix * whole[1] + i) * whole[2] + j].cast(Type::F32).get()
    });
    Ok((view, in_order.collect()))
}

/// Evaluates an expression, and checks that this takes so many launches.
fn in_launches<T: Element>(s: &Stream, launches: usize, expr: Expr<T>) -> Result<Vec<T>> {
    let mut result = s.zeros::<T>(expr.shape()?.iter().product())?.into_shape(expr.shape()?)?;
    let recorder = s.recorder();
    recorder.eval_into(&mut result, expr)?;
    let recording = recorder.finish()?;
    assert_eq!(recording.kernels().len(), launches);
    s.replay(&recording)?;
    s.download(&result).wait()
}

/// Checks the product in `f32` of stacks with these layouts and types, which must need no copy.
fn check_views(
    s: &Stream,
    [count, m, k, n]: [usize; 4],
    layouts: [Layout; 2],
    types: [Type; 2],
) -> Result<()> {
    let (a_view, a) = stored(s, types[0], layouts[0], [count, m, k], 1)?;
    let (b_view, b) = stored(s, types[1], layouts[1], [count, k, n], 2)?;
    let found = in_launches(s, 1, a_view.cast::<f32>().dot(b_view.cast::<f32>()))?;
    let expected = (0..count * m * n).map(|at| {
        let (row, column) = (at / n * k, at / n / m * k * n + at % n);
        (0..k).fold(0.0, |sum, step| a[row + step].mul_add(b[column + step * n], sum))
    });
    let is_same = found.into_iter().eq(expected);
    assert!(is_same, "{count} × {m} × {k} × {n}, in {layouts:?} and {types:?}");
    Ok(())
}

fn views_and_narrow_weights_need_no_copy(t: &Fixture) -> Result<()> {
    use Layout::*;
    use Type::{BF16, F16, F32, I8};
    let mut cases = vec![
        ([2, 17, 19, 20], [Columns, Scattered], [F32, F16]),
        ([1, 3, 35, 70], [Scattered, Columns], [F32, I8]),
    ];
    if is_thorough(t) {
        // Each shape has a kernel of its own on `cpu`, and the long ones pass the end of a slab.
        let shapes = [[1, 50, 261, 35], [1, 1, 275, 270], [2, 7, 37, 67], [1, 133, 20, 2]];
        let layouts = [[Rows, Columns], [Columns, Rows], [Scattered, Scattered]];
        let types = [[F32, F32], [F32, F16], [BF16, I8], [F16, BF16]];
        for (i, shape) in shapes.into_iter().enumerate() {
            cases.extend((i..).zip(layouts).map(|(i, layouts)| (shape, layouts, types[i % 4])));
        }
        cases.extend([2, 6, 7, 11, 16].map(|m| ([1, m, 9, 270], [Rows; 2], [F32; 2])));
    }
    for s in &schedules(t)? {
        cases
            .iter()
            .try_for_each(|&(sizes, layouts, types)| check_views(s, sizes, layouts, types))?;
    }
    Ok(())
}

/// A CPU compiles the sizes of these in, so each shape and layout must get a kernel of its own.
fn many_small_products(t: &Fixture) -> Result<()> {
    use Layout::*;
    let s = &streams(t)?[0];
    let cases = [
        ([1, 8200, 3, 4], [Rows, Columns], Type::F32),
        ([1, 11_000, 2, 3], [Rows, Columns], Type::F32),
        ([2, 4100, 4, 4], [Columns, Scattered], Type::F16),
        ([2050, 4, 4, 4], [Columns, Rows], Type::F32),
        ([5500, 3, 1, 2], [Scattered, Rows], Type::I8),
    ];
    for (sizes, layouts, ty) in cases.into_iter().take(if is_thorough(t) { 5 } else { 1 }) {
        check_views(s, sizes, layouts, [ty, Type::F32])?;
    }
    // A number in the tail stays an argument, however small it is.
    let (points, turn) =
        (whole_numbers(s, &[11_000, 3])?.expr().cast::<u32>(), whole_numbers(s, &[3, 3])?);
    let product = s.eval(points.dot(turn.expr().cast::<u32>()))?;
    for offset in [1u32, 2] {
        let fused = in_launches(s, 1, points.dot(turn.expr().cast::<u32>()) + offset)?;
        assert_eq!(fused, s.download(&s.eval(&product + offset)?).wait()?);
    }
    Ok(())
}

/// Small whole numbers, whose sums are exact.
fn whole_numbers(s: &Stream, shape: &[usize]) -> Result<Buffer<f32>> {
    let numbers = (0..shape.iter().product()).map(|i: usize| (i * i % 7) as f32 - 2.0);
    s.upload(&Vec::from_iter(numbers))?.into_shape(shape)
}

fn stacks_with_strides_of_their_own(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (a, b) = (whole_numbers(s, &[2, 3, 2, 3, 2, 5])?, whole_numbers(s, &[2, 1, 3, 5, 3])?);
    let a = a.expr().permuted_axes([3, 2, 1, 0, 4, 5]).swap_axes(2, 3);
    // Three axes are read in place, and four are copied.
    for (a, is_copied) in [(a.row(1), false), (a, true)] {
        let expected = s.eval((a.insert_axis(-1) * b.insert_axis(-3)?).sum_axis(-2))?;
        let found = match is_copied {
            true => s.download(&s.eval(a.dot(&b))?).wait()?,
            false => in_launches(s, 1, a.dot(&b))?,
        };
        assert_eq!(found, s.download(&expected).wait()?);
    }
    Ok(())
}

fn element_wise_tails_are_fused(t: &Fixture) -> Result<()> {
    let shapes: &[[usize; 3]] =
        if is_thorough(t) { &[[19, 9, 70], [2, 9, 70], [70, 17, 2]] } else { &[[19, 9, 18]] };
    for (s, &[m, k, n]) in schedules(t)?.iter().flat_map(|s| shapes.iter().map(move |it| (s, it))) {
        let (a, b) = (whole_numbers(s, &[2, m, k])?, whole_numbers(s, &[k, n])?);
        let (bias, gain) = (whole_numbers(s, &[n])?, whole_numbers(s, &[m, 1])?);
        let stored = s.eval(a.dot(&b))?;
        let tail = |product: Expr<f32>| {
            let x = (product + &bias) * &gain;
            (&x * (&x * 0.125).exp()).cast::<f16>()
        };
        let expected = s.download(&s.eval(tail(stored.expr()))?).wait()?;
        assert_eq!(in_launches(s, 1, tail(a.dot(&b)))?, expected);

        // A residual connection reads each element that it writes, here through a view.
        let mut sums = whole_numbers(s, &[n, m, 2])?;
        let expected = s.eval(&sums + stored.t())?;
        let update = sums.t() + a.dot(&b);
        s.eval_into(sums.t_mut(), update)?;
        assert_eq!(s.download(&sums).wait()?, s.download(&expected).wait()?);
    }
    Ok(())
}

fn a_product_that_is_needed_elsewhere_is_stored(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let mut x = s.upload(&[1.0f32, 2.0, 3.0, 4.0])?.into_shape([2, 2])?;
    let square = x.dot(&x);
    assert_eq!(in_launches(s, 2, &square + square.t())?, [14.0, 25.0, 25.0, 44.0]);
    if is_thorough(t) {
        let long_tail = (0..150).fold(square.clone(), |sum, _| sum + 1.0);
        assert_eq!(in_launches(s, 2, long_tail)?, [157.0, 160.0, 165.0, 172.0]);
    }
    let cube = &square + square.dot(&x);
    s.eval_into(&mut x, cube)?;
    assert_eq!(s.download(&x).wait()?, [44.0, 64.0, 96.0, 140.0]);
    // The operands are what it overwrites.
    s.eval_into(&mut x, square / 4.0)?;
    assert_eq!(s.download(&x).wait()?, [2020.0, 2944.0, 4416.0, 6436.0]);
    Ok(())
}

fn padding_keeps_negative_zeros_and_infinities(t: &Fixture) -> Result<()> {
    let a = Array::from_fn(Type::F32, &[2, 1], |i| [-1e-30, f32::INFINITY][i].into());
    let b = Array::from_fn(Type::F32, &[1, 2], |_| 1e-30f32.into());
    check(t, &a, &b, [2, 1, 2], Type::F32, &[2, 2])
}

fn transposes(t: &Fixture) -> Result<()> {
    let sides = [[1, 1], [0, 5], [1, 70], [70, 11], [11, 70], [12, 31], [32, 32], [33, 65]];
    let others = [(Type::Bool, [40, 13]), (Type::BF16, [5, 40]), (Type::I64, [33, 31])];
    for (ty, [rows, columns]) in sides.map(|sides| (Type::F32, sides)).into_iter().chain(others) {
        let x = Array::random(ty, &[3, rows, columns], 1);
        let expected = Array::from_fn(ty, &[3, columns, rows], |at| {
            let (matrix, column, row) = (at / rows / columns, at / rows % columns, at % rows);
            x.values[(matrix * rows + row) * columns + column]
        });
        run(t, &TRANSPOSE, &[&x], &[], None)?[0].assert_is(&expected, (ty, rows, columns));
    }
    Ok(())
}

fn wrong_shapes(t: &Fixture) -> Result<()> {
    let array = |shape: &[usize]| Array::random(Type::F32, shape, 1);
    let product = |a, b| refusal(run(t, &MATMUL, &[&array(a), &array(b)], &[], None));
    assert!(product(&[2, 3], &[4, 5]).contains("as rows in `b`, not [2, 3] and [4, 5]"));
    assert!(product(&[2, 3, 3], &[4, 3, 3]).contains("stacks that broadcast together"));
    assert!(product(&[], &[1]).contains("vectors and matrices"));
    assert!(refusal(run(t, &TRANSPOSE, &[&array(&[4])], &[], None)).contains("not [4]"));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    products_around_every_tile,
    products_of_doubles,
    products_of_other_types,
    products_of_vectors_and_stacks,
    views_and_narrow_weights_need_no_copy,
    many_small_products,
    stacks_with_strides_of_their_own,
    element_wise_tails_are_fused,
    a_product_that_is_needed_elsewhere_is_stored,
    padding_keeps_negative_zeros_and_infinities,
    transposes,
    wrong_shapes,
];
