//! The kernels of `scan` in which a thread works alone, to the bits that a warp would give.

use gpubridge_core::prelude::*;

use super::kernels::nothing;
use crate::segments::{NARROW, Rows, SEGMENT, Segment};

/// A run that is being scanned.
///
/// A warp's scan puts in front of an element the sum of one aligned block of earlier elements for each
/// bit that is set in the element's position, the smallest block first.
#[kernel]
struct Run<A> {
    /// For each size, the sum of the latest block that is the first half of a larger one.
    blocks: [A; warp::SIZE.ilog2() as usize],
}

#[kernel]
impl<A: Number> Run<A> {
    fn new() -> Self {
        Self { blocks: [nothing::<A>(); warp::SIZE.ilog2() as usize] }
    }

    /// Takes the next element, which has this position, and gives its sum.
    fn add(&mut self, position: usize, element: A) -> A {
        if const { A::TYPE.is_int() } {
            // Integers have the same sums in any order, so one block holds them all.
            self.blocks[0] += element;
            return self.blocks[0];
        }
        let mut sum = element;
        #[unroll]
        for level in 0..warp::SIZE.ilog2() as usize {
            if position & (1 << level) != 0 {
                sum = self.blocks[level] + sum;
            } else {
                // The last element of the block replaces this, before it is used.
                self.blocks[level] = sum;
            }
        }
        sum
    }
}

/// Calls `give` with each position from `start` and its sum, for a run of `width` elements, a
/// constant, that stops early at `end`. It gives the last sum.
#[kernel]
pub(super) fn scan_run<A: Number>(
    x: impl Fn(usize) -> A,
    start: usize,
    end: usize,
    width: usize,
    mut give: impl FnMut(usize, A),
) -> A {
    let (mut run, mut sum) = (Run::<A>::new(), nothing::<A>());
    #[unroll]
    for i in 0..width {
        if start + i >= end {
            break;
        }
        sum = run.add(i, x(start + i));
        give(start + i, sum);
    }
    sum
}

/// A thread scans each narrow row, and stores the sums `shift` places on. `LEN` is 0, or else it is `len`
/// and there is no shift, which lets a CPU load and store whole vectors.
#[kernel]
pub(super) fn scan_narrow<A: Number, R: Element, const LEN: usize>(
    x: &[A],
    len: usize,
    shift: usize,
    y: &mut [R],
) {
    let (len, shift) = if LEN > 0 { (LEN, 0) } else { (len, shift) };
    let start = thread::global_x() * len;
    if shift > 0 {
        y[start] = A::ZERO.cast();
    }
    // The stores come together, so that a CPU can join them.
    let mut sums = [A::ZERO; NARROW];
    scan_run(|i| x[start + i], 0, len - shift, NARROW, |i, sum| sums[i] = sum);
    #[unroll]
    for i in 0..NARROW {
        if i < len - shift {
            y[start + i + shift] = sums[i].cast();
        }
    }
}

/// A thread scans each row of at most one run, and stores the sums `shift` places on. This is [`scan_run`]
/// as a plain loop, for which the JIT loads and stores whole vectors, and transposes them.
#[kernel]
pub(super) fn scan_along<A: Number, R: Element>(x: &[A], len: usize, shift: usize, y: &mut [R]) {
    let start = thread::global_x() * len;
    let (mut run, mut before) = (Run::<A>::new(), A::ZERO);
    for i in 0..len {
        let sum = run.add(i, x[start + i]);
        y[start + i] = (if shift > 0 { before } else { sum }).cast();
        before = sum;
    }
}

/// The offsets of a segment in its group, of the group in its tier, and of the tier in its row.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Offsets<A>(pub(super) [A; 3]);

#[kernel]
impl<A: Number> Offsets<A> {
    /// Those of a row's first segment.
    pub(super) fn none() -> Self {
        Self([nothing::<A>(); 3])
    }

    pub(super) fn added_to(self, sum: A) -> A {
        sum + self.0[0] + self.0[1] + self.0[2]
    }

    /// Those of the `next` segment of the row, given the `sum` of this one.
    pub(super) fn advanced(self, next: usize, sum: A) -> Self {
        let (segment, group, tier) = (self.0[0] + sum, self.0[1], self.0[2]);
        Self(if next % warp::SIZE != 0 {
            [segment, group, tier]
        } else if next % SEGMENT != 0 {
            [nothing::<A>(), group + segment, tier]
        } else {
            [nothing::<A>(), nothing::<A>(), tier + (group + segment)]
        })
    }
}

/// Calls `give` with each position of a segment and its sum, less the offsets. It gives the last sum.
#[kernel]
pub(super) fn scan_segment<A: Number>(
    x: impl Fn(usize) -> A,
    start: usize,
    end: usize,
    mut give: impl FnMut(usize, A),
) -> A {
    // Integers have the same sums in any order, so their runs are single elements.
    let width = if const { A::TYPE.is_int() } { 1 } else { warp::SIZE };
    let mut carry = nothing::<A>();
    for at in (start..end).step_by(width) {
        carry += scan_run(&x, at, end, width, |i, sum| give(i, carry + sum));
    }
    carry
}

/// A thread scans `span` segments, and stores the sums `shift` places on. If it starts within a row,
/// it finds its offsets from the `sums` of the segments before, which a launch with `only_sums` has left.
///
/// One kernel does both, since a driver for a CPU takes half a second for even a small one.
#[kernel(block = 1)]
pub(super) fn scan_alone<A: Number, R: Element>(
    x: &[A],
    rows: Rows,
    span: usize,
    only_sums: bool,
    sums: &mut [A],
    shift: usize,
    y: &mut [R],
) {
    let first = block::id_x() * span;
    let mut offsets = Offsets::<A>::none();
    for earlier in 0..if only_sums { 0 } else { first % rows.segments } {
        offsets = offsets.advanced(earlier + 1, sums[first - first % rows.segments + earlier]);
    }
    for position in first..rows.all_segments().min(first + span) {
        let Segment { start, end, row_start } = rows.segment(position);
        if start == row_start {
            offsets = Offsets::<A>::none();
            if shift > 0 {
                y[start] = A::ZERO.cast();
            }
        }
        let give = |i: usize, sum: A| {
            if !only_sums {
                y[i + shift] = offsets.added_to(sum).cast();
            }
        };
        let sum = scan_segment(|i| x[i], start, end.min(row_start + rows.len - shift), give);
        if only_sums {
            sums[position] = sum;
        }
        offsets = offsets.advanced((start - row_start) / SEGMENT + 1, sum);
    }
}
