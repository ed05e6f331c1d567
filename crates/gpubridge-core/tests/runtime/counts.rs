//! The work that the profiler counts in kernels.

use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::prelude::*;
use gpubridge_core::{Call, ProfileOptions, Result, Runtime};
use gpubridge_cpu::CpuProvider;

#[kernel]
fn saxpy(n: usize, x: &[f32], y: &mut [f32]) {
    let i = thread::global_x();
    if i < n {
        y[i] += 2.5 * x[i];
    }
}

#[kernel]
fn pairs(x: &[f32], y: &mut [f32]) {
    let (i, mut total) = (thread::global_x(), 0.0f32);
    for j in 0..i {
        total += x[j] * x[i];
    }
    y[i] = total;
}

#[kernel]
fn interior(width: usize, x: &[f32], y: &mut [f32]) {
    let (i, j) = (thread::global_x(), thread::global_y());
    if i > 0 && j > 0 && i + 1 < width && j != 29 {
        y[j * width + i] = x[j * width + i - 1] + x[j * width + i + 1];
    }
}

#[kernel(block = 64)]
fn leaders(x: &[f32], y: &mut [f32]) {
    if thread::local_x() % 16 == 3 {
        y[thread::global_x()] = x[thread::global_x()].mul_add(3.0, 1.0);
    }
}

#[kernel]
fn halvings(x: &[f32], y: &mut [f32]) {
    let mut value = x[thread::global_x()];
    while value > 1.0 {
        value *= 0.5;
    }
    y[thread::global_x()] = value;
}

#[kernel]
fn sparse(x: &[f32], y: &mut [f32]) {
    let value = x[thread::global_x()] + 1.0;
    if value > 2.0 {
        y[thread::global_x()] = value;
    }
}

#[kernel]
fn grow(x: &[f32], y: &mut [f32]) {
    y[thread::global_x()] = x[thread::global_x()].exp();
}

fn counts_are_exact_or_absent(_: &Fixture) -> Result<()> {
    let s = &Runtime::new().with(CpuProvider::new()).device("cpu")?.default_stream();
    let (x, mut y) = (s.full(1200, 3.0f32)?, s.zeros::<f32>(1200)?);
    let count = |grid: Grid, call: Call<'_>| {
        let counts = s.profile(grid, call, ProfileOptions::default().iterations(1)).unwrap().counts;
        [counts.flops, counts.bytes]
    };
    assert_eq!(count(100_000.into(), saxpy(999, &x, &mut y)), [Some(2 * 999), Some(12 * 999)]);
    assert_eq!(count(100.into(), pairs(&x, &mut y)), [Some(100 * 99), Some(800)]);
    assert_eq!(count([40, 30].into(), interior(40, &x, &mut y))[0], Some(38 * 28));
    assert_eq!(count(640.into(), leaders(&x, &mut y)), [Some(80), Some(320)]);
    assert_eq!(count(100.into(), halvings(&x, &mut y)), [None, Some(800)]);
    assert_eq!(count(100.into(), sparse(&x, &mut y)), [Some(100), None]);
    assert!(matches!(count(100.into(), grow(&x, &mut y)), [Some(1000..4000), Some(800)]));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![counts_are_exact_or_absent];
