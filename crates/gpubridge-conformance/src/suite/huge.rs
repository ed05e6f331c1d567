//! Sizes and counts that take too much memory or time for every run.

use gpubridge_core::{Expr, Result};
use gpubridge_ops::prelude::*;

use super::Tests;
use crate::Fixture;
use crate::kit::read;

fn the_last_of(t: &Fixture, len: usize) -> Result<()> {
    let stream = t.stream()?;
    let mut x = stream.full(len, 7u8)?;
    let sum = x.expr() + (Expr::index() % 251).cast::<u8>();
    stream.eval_into(&mut x, sum)?;
    let expected: Vec<u8> = (len - 9..len).map(|i| 7u8.wrapping_add((i % 251) as u8)).collect();
    assert_eq!(read(&stream, x.slice(len - 9..)?)?, expected);
    Ok(())
}

fn more_elements_than_an_i32_counts(t: &Fixture) -> Result<()> {
    the_last_of(t, (1 << 31) + 5)
}

fn more_elements_than_a_u32_counts(t: &Fixture) -> Result<()> {
    the_last_of(t, (1 << 32) + 1)
}

fn a_million_small_buffers(t: &Fixture) -> Result<()> {
    super::memory::hold_small_buffers(t, 1_000_000)
}

fn a_hundred_thousand_slices(t: &Fixture) -> Result<()> {
    super::launches::launch_on_chunks(t, 100_000)
}

fn more_ones_than_an_f32_counts(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    assert_eq!(read(&stream, &stream.sum(&stream.full(1 << 25, 1f32)?)?)?, [33_554_432.0]);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    more_elements_than_an_i32_counts,
    more_elements_than_a_u32_counts,
    a_million_small_buffers,
    a_hundred_thousand_slices,
    more_ones_than_an_f32_counts
];
