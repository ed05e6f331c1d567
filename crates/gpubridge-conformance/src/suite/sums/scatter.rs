//! `scatter_add`, and `bincount` in text.

use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Result};
use gpubridge_ops::prelude::*;
use gpubridge_ops::{Reducible, SCATTER_ADD};

use super::{Rng, *};
use crate::Fixture;
use crate::kit::{read, refusal};
use crate::suite::named::is_thorough;

/// Spreads the sums over `len` places, of which the last has one.
fn check<T: Float + Reducible<Sum = T>>(s: &Stream, sums: &[Vec<T>], len: usize) -> Result<()> {
    let place = |sum: usize| sum * (len - 1) / (sums.len() - 1);
    let (numbers, terms) = shuffled(sums, &mut Rng::new(len as u64));
    let places = Vec::from_iter(numbers.iter().map(|&sum| place(sum as usize) as i64));
    let found = read(s, &s.scatter_add(&s.upload(&places)?, &s.upload(&terms)?, len)?)?;
    let mut expected = vec![T::ZERO; len];
    sums.iter().enumerate().for_each(|(sum, terms)| expected[place(sum)] = true_sum(terms));
    assert_sums(&found, expected, &format!("{len} places"));
    Ok(())
}

/// A long result takes several passes for values of all sizes, and one for those of a narrow range.
fn floats_are_summed_exactly(t: &Fixture) -> Result<()> {
    fn all<T: Float + Reducible<Sum = T>>(t: &Fixture, lens: &[usize]) -> Result<()> {
        let s = &t.stream()?;
        let mut sums = hard_sums::<T>(12 + t.scaled(100), &mut Rng::new(6));
        for &len in lens {
            check(s, &sums, len)?;
        }
        let is_ordinary = |x: f64| !x.is_normal() || (1e-12..1e6).contains(&x.abs());
        for terms in &mut sums {
            terms.retain(|&x| is_ordinary(widen(x)) && !widen(x).is_subnormal());
        }
        check(s, &sums, lens[0])?;
        check(s, &[vec![T::ZERO], vec![T::INFINITY]], lens[0])?;
        check::<T>(s, &[vec![], vec![]], lens[0])
    }
    all::<f64>(t, &[3500, 150])?;
    if is_thorough(t) { all::<f32>(t, &[20_001, 150]) } else { Ok(()) }
}

fn an_index_can_stand_for_a_row(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let places = s.upload(&[2u8, 0, 2])?;
    let rows = s.upload(&[100i8, -2, 3, 4, 100, -6])?.into_shape([3, 2])?;
    let sums = s.scatter_add(&places, &rows, 4)?;
    assert_eq!((sums.shape(), read(s, &sums)?), (&[4, 2][..], vec![3, 4, 0, 0, 200, -8, 0, 0]));
    if is_thorough(t) {
        let sums = s.scatter_add(&places, rows.expr().cast::<f16>(), 3)?;
        assert_eq!(read(s, &sums)?, [3.0, 4.0, 0.0, 0.0, 200.0, -8.0].map(f16::from_f32));
    }

    let problem = refusal(s.scatter_add(&places, &rows, 2).and_then(|sums| read(s, &sums)));
    assert!(problem.contains("index 2 is out of range for 2 places"), "{problem}");
    assert!(refusal(s.scatter_add(&places, &rows, 0)).contains("`len` is 0"));
    assert!(refusal(s.scatter_add(&places, rows.t(), 4)).contains("[3], but got [2, 3]"));
    assert!(
        refusal(s.run(&SCATTER_ADD, Arguments::new().input(&places).input(&rows)))
            .contains("needs `len`")
    );
    Ok(())
}

fn bincount_takes_weights(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (i, w) = (s.upload(&[2i64, 0, 2, 2, -1])?, s.upload(&[1e300, 0.5, 1.0, -1e300, 0.0])?);
    let arrays = [("i", i.slice(..4)?.expr().untyped()), ("w", w.slice(..4)?.expr().untyped())];
    let formula =
        |text| s.formula(text, arrays.iter().cloned().chain([("all", i.expr().untyped())]));
    let floats = |text| read(s, &s.eval(formula(text)?.typed::<f64>()?)?);
    assert_eq!(floats("bincount(i, weights=w)")?, [0.5, 0.0, 1.0]);
    assert_eq!(floats("bincount(i, w, minlength=4)")?, [0.5, 0.0, 1.0, 0.0]);
    assert_eq!(floats("bincount(i[:0], w[:0])")?, [0.0; 0]);
    if is_thorough(t) {
        assert_eq!(floats("bincount(i, i) / bincount(i).clip(1, 9)")?, [0.0, 0.0, 2.0]);
    }
    for (text, cause) in [
        ("bincount(all)", "an element is -1"),
        ("bincount(i, w[1:])", "4 elements, but weights of the shape [3]"),
        ("bincount(i[None])", "the shape is [1, 4]"),
        ("bincount(w)", "must be integers"),
    ] {
        let problem = refusal(formula(text));
        assert!(problem.contains(cause), "{problem}");
    }
    Ok(())
}

pub(super) const TESTS: Tests =
    tests![floats_are_summed_exactly, an_index_can_stand_for_a_row, bincount_takes_weights];
