//! Where expression text follows NumPy, and so differs from Rust.

use gpubridge_core::ir::text::{Binding, Formula};
use gpubridge_core::prelude::f16;
use gpubridge_core::{Element, Expr, Result, Stream};
use gpubridge_ops::prelude::{ArrayOps, Formulas, Reductions};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

/// Evaluates `text` over arrays named `x` and `y`, which must give elements of type `R`.
fn value<T: Element, R: Element>(s: &Stream, text: &str, arrays: &[&[T]]) -> Result<Vec<R>> {
    let bindings = ["x", "y"].map(|name| (name, Binding::Array(T::TYPE)));
    let lowered = Formula::parse(text).and_then(|formula| formula.lower(bindings)).unwrap();
    let array = |i: usize| s.upload(arrays[i]).unwrap().expr().untyped();
    let expr: Expr<R> = gpubridge_ops::from_text(&lowered, array)?.typed()?;
    let mut result = s.alloc(arrays.first().map_or(1, |x| x.len()))?;
    s.eval_into(&mut result, expr)?;
    read(s, &result)
}

fn remainders_take_the_divisor_s_sign(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    assert_eq!(value(s, "x % y", &[&[-1, -7, 7, -7], &[3, 3, -3, -3]]), Ok(vec![2, 2, -2, -1]));
    assert_eq!(value::<i32, _>(s, "int32(7) % -3", &[]), Ok(vec![-2]));
    let edges: &[&[i64]] = &[&[i64::MIN, 5], &[-1, 0]];
    assert_eq!(value(s, "x // y + x % y", edges), Ok(vec![i64::MIN, 0]));
    Ok(())
}

fn a_shift_by_the_width_gives_zero(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    for len in 1..=33 {
        assert_eq!(value(s, "x << 32", &[&vec![1; len]]), Ok(vec![0; len]));
        assert_eq!(value(s, "x << y", &[&vec![1; len], &vec![32; len]]), Ok(vec![0; len]));
    }
    Ok(())
}

fn powers_bind_and_promote_as_in_python(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    assert_eq!(value::<i32, _>(s, "-2**2", &[]), Ok(vec![-4i64]));
    assert_eq!(value::<i32, _>(s, "2**3**2", &[]), Ok(vec![512i64]));
    assert_eq!(value(s, "-x**y**x", &[&[2], &[3]]), Ok(vec![-512]));
    assert_eq!(value(s, "x * 2.0", &[&[1.5f32]]), Ok(vec![3f32]));
    assert_eq!(value::<_, f64>(s, "x ** -1.0", &[&[2, 4]])?, [0.5f64, 0.25]);
    Ok(())
}

fn subscripts_gather_and_are_checked(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let x = s.upload(&[1, 2, 3, 4, 5, 9])?.into_shape([2, 3])?;
    let run =
        |text| read(s, &s.eval(s.formula(text, [("x", x.expr().untyped())])?.typed::<i32>()?)?);
    assert_eq!(run("x[[-1, 0], ::-2]")?, [9, 4, 3, 1]);
    assert_eq!(run("x[:, x.sum(0) > 5][[1, 0], [0, 1]]")?, [5, 3]);
    let problem = refusal(run("x[:, x[0]]"));
    assert!(problem.contains("index 3 is out of range for axis 1"), "{problem}");
    Ok(())
}

fn complex_roots_and_products_are_exact_where_they_can_be(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let x = s.upload(&[-4f32, 9.0, -1.0])?;
    let z = s.formula("z = sqrt(conj(x + 0j)); append(z, prod(z))", [("x", x.expr().untyped())])?;
    let parts = read(s, &s.eval(z.interleaved().typed::<f32>()?)?)?;
    assert_eq!(parts, [0.0, -2.0, 3.0, 0.0, 0.0, -1.0, -6.0, 0.0]);
    Ok(())
}

/// A chain of additions would lose each 1 after the first term, and `f16` cannot hold the result.
fn a_product_of_two_vectors_is_summed_as_a_tree(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let mut values = [1f32; 2048];
    values[0] = 4096.0;
    let (x, halves) = (s.upload(&values)?, s.upload(&values.map(f16::from_f32))?);
    let expected = s.item(&s.dot(&x, &x)?)?;
    assert!(expected >= 4096.0 * 4096.0 + 2040.0, "{expected}");
    assert_eq!(s.item(x.dot(&x))?, expected);
    for (text, x) in [("x @ x", x.expr().untyped()), ("dot(x, x)", halves.expr().untyped())] {
        assert_eq!(s.item(s.formula(text, [("x", x)])?.typed::<f32>()?)?, expected, "{text}");
    }
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    remainders_take_the_divisor_s_sign,
    a_shift_by_the_width_gives_zero,
    powers_bind_and_promote_as_in_python,
    subscripts_gather_and_are_checked,
    complex_roots_and_products_are_exact_where_they_can_be,
    a_product_of_two_vectors_is_summed_as_a_tree,
];
