//! Kernels whose threads disagree about a value that they all load from one place, because they race
//! to overwrite it. Their results are undefined, but they must end, and stay within their buffers.

use gpubridge_core::ir::{BinaryOp, Builder, Comparison, Label, Memory, Shuffle, Value};
use gpubridge_core::{Error, Result, Type};

use crate::kit::*;
use crate::{Fixture, Tests};

/// The length of `y`, an index within it, and an index in the margin that follows it.
const LEN: usize = 32;
const NEAR: u64 = 3;
const FAR: u64 = 100;

/// What a kernel has after its race.
#[derive(Clone, Copy)]
struct Raced {
    /// [`NEAR`] in some threads, and [`FAR`] in the others.
    n: Value,
    y: Memory,
    /// [`LEN`], as an argument.
    limit: Value,
}

impl Raced {
    fn compare_with_len(self, b: &mut Builder, op: Comparison, value: Value) -> Value {
        let len = b.len(self.y);
        b.compare(op, value, len)
    }

    fn mark(self, b: &mut Builder, index: Value) {
        let one = b.constant(1u32);
        b.store(self.y, index, one);
    }

    /// Builds `for i in 0..n { body }`.
    fn repeat(self, b: &mut Builder, body: impl FnOnce(&mut Builder, Value)) {
        let zero = b.constant(0u64);
        let counter = b.var(zero);
        b.loop_(|b, _, end| {
            let i = b.get(counter);
            let done = b.compare(Comparison::Ge, i, self.n);
            b.jump_if(done, end);
            body(b, i);
            let next = b.binary_with(BinaryOp::Add, i, 1);
            b.set(counter, next);
        });
    }
}

/// Each thread loads `n` from a cell of a buffer or of `shared` memory, overwrites the cell, and runs
/// `body`. So the threads that run first see another value than the rest.
fn race(t: &Fixture, shared: bool, body: impl FnOnce(&mut Builder, Raced)) -> Result<()> {
    let mut b = Builder::new("racy");
    b.set_block([128, 1, 1]);
    let (mut cell, y) = (b.output("cell", Type::U64), b.output("y", Type::U32));
    let (later, limit) = (b.scalar("later", Type::U64), b.scalar("limit", Type::U64));
    let zero = b.constant(0u64);
    if shared {
        let first = b.load(cell, zero);
        cell = b.shared("copy", Type::U64, 1);
        b.store(cell, zero, first);
        b.barrier();
    }
    let n = b.load(cell, zero);
    b.store(cell, zero, later);
    body(&mut b, Raced { n, y, limit });

    let s = &t.stream()?;
    let kernel = s.compile(&b.finish()?)?;
    for (first, later) in [(NEAR, FAR), (FAR, NEAR)] {
        let (mut cell, mut y) = (s.full(1, first)?, s.zeros::<u32>(4 * LEN)?);
        let call = kernel.call().arg(&mut cell).arg(y.slice_mut(..LEN)?).arg(later).arg(LEN as u64);
        match s.launch(128, call)?.wait() {
            Ok(()) | Err(Error::OutOfBounds { .. } | Error::Check { .. }) => {}
            Err(error) => return Err(error),
        }
        assert_eq!(read(s, y.slice(LEN..)?)?, [0; 3 * LEN], "a store past the end of `y`");
    }
    Ok(())
}

fn a_branch_around_a_barrier(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        let inside = raced.compare_with_len(b, Comparison::Lt, raced.n);
        b.if_(inside, |b| {
            b.barrier();
            raced.mark(b, raced.n);
        });
    })
}

fn a_return_before_a_barrier(t: &Fixture) -> Result<()> {
    race(t, true, |b, raced| {
        let outside = raced.compare_with_len(b, Comparison::Ge, raced.n);
        b.jump_if(outside, Label::RETURN);
        b.barrier();
        raced.mark(b, raced.n);
    })
}

/// Only the launch's arguments show that the guard keeps the index in bounds.
fn a_branch_around_a_shuffle(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        let inside = b.compare(Comparison::Lt, raced.n, raced.limit);
        b.if_(inside, |b| {
            let (index, lane) = (b.binary_with(BinaryOp::And, raced.n, 127), b.local_index());
            let neighbour = b.shuffle(Shuffle::Down, lane, raced.limit);
            let value = b.cast(Type::U32, neighbour);
            b.store(raced.y, index, value);
        });
    })
}

fn a_loop_around_a_barrier(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        raced.repeat(b, |b, i| {
            b.barrier();
            let fits = raced.compare_with_len(b, Comparison::Le, raced.n);
            b.if_(fits, |b| raced.mark(b, i));
        });
    })
}

/// The loop has no barrier, but its length decides who returns.
fn a_return_from_a_loop_before_a_barrier(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        raced.repeat(b, |b, i| {
            let outside = raced.compare_with_len(b, Comparison::Ge, i);
            b.jump_if(outside, Label::RETURN);
        });
        b.barrier();
        raced.mark(b, raced.n);
    })
}

/// Across a barrier, a driver may keep one `n` for the block, and an index for each thread.
fn a_guard_after_a_barrier(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        let (low, lane) = (b.binary_with(BinaryOp::And, raced.n, 127), b.local_index());
        let odd = b.binary_with(BinaryOp::And, lane, 1);
        let index = b.binary(BinaryOp::Add, low, odd);
        let inside = raced.compare_with_len(b, Comparison::Lt, index);
        b.if_(inside, |b| raced.mark(b, index));
        b.barrier();
        let small = b.compare_with(Comparison::Lt, raced.n, 16);
        b.if_(small, |b| raced.mark(b, index));
    })
}

/// A driver may drop the check that the guard implies, and keep only the guard for each thread.
fn one_guard_on_both_sides_of_a_barrier(t: &Fixture) -> Result<()> {
    race(t, false, |b, raced| {
        let (inside, lane) = (raced.compare_with_len(b, Comparison::Lt, raced.n), b.local_index());
        let chosen = b.compare(Comparison::Lt, lane, raced.limit);
        let both = b.binary(BinaryOp::And, inside, chosen);
        b.if_(both, |b| raced.mark(b, raced.n));
        b.barrier();
        b.if_(both, |b| raced.mark(b, raced.n));
    })
}

/// A driver may put barriers of its own into a loop that all threads seem to run alike.
fn a_loop_after_a_barrier(t: &Fixture) -> Result<()> {
    race(t, true, |b, raced| {
        let fits = raced.compare_with_len(b, Comparison::Le, raced.n);
        b.if_(fits, |b| {
            raced.repeat(b, |b, i| {
                let (old, lane) = (b.load(raced.y, i), b.local_index());
                let lane = b.cast(Type::U32, lane);
                let new = b.binary(BinaryOp::Add, old, lane);
                b.store(raced.y, i, new);
            });
        });
    })
}

pub(super) const TESTS: Tests = tests![
    a_branch_around_a_barrier,
    a_return_before_a_barrier,
    a_branch_around_a_shuffle,
    a_loop_around_a_barrier,
    a_return_from_a_loop_before_a_barrier,
    a_guard_after_a_barrier,
    one_guard_on_both_sides_of_a_barrier,
    a_loop_after_a_barrier,
];
