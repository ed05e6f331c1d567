//! Scanning the columns of a stack of matrices where they lie.
//!
//! Usually a thread takes each column, in one pass. A serial thread that walked down its column alone
//! would soon leave the cache, so it takes a *band*, which is one run of all the columns. The bands are
//! summed, those sums give each its offsets, and then each is scanned from those.

use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{Result, Schedule, Untyped};

use super::kernels::nothing;
use super::serial::{Offsets, scan_run, scan_segment};
use crate::segments::SEGMENT;

/// The most columns in a band. The rows of a wider one would compete for the same sets of the cache.
const WIDEST: usize = 256;

/// Matrices of `len` rows and `width` columns, whose sums are stored `shift` rows down.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub(super) len: usize,
    pub(super) width: usize,
    pub(super) shift: usize,
}

/// Whether columns of this size are better scanned here, than moved into rows first. They must be side by side
/// to fill vectors, and on a GPU also many or short, since each has only one thread.
pub(super) fn suits(schedule: Schedule, count: usize, len: usize, width: usize) -> bool {
    let is_quick = match schedule {
        Schedule::Cpu => width >= 8,
        Schedule::Serial if len > warp::SIZE => width <= WIDEST,
        Schedule::Serial => width >= 8,
        _ => width >= 8 && (len <= SEGMENT || count * width >= 1 << 14),
    };
    len > 0 && width > 0 && is_quick
}

/// Scans the columns of `count` matrices.
pub(super) fn scan<A: Number, R: Element>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    count: usize,
    columns: Columns,
    y: SliceMut<'_, R>,
) -> Result<()> {
    let (Columns { len, width, .. }, source) = (columns, plan.placeholder::<A>()?);
    if plan.schedule() != Schedule::Serial || len <= warp::SIZE {
        return plan.launch_fused([width, 1, count], scan_columns::<A, R>(source, columns, y), x);
    }
    let grid = Grid::blocks([columns.runs(), 1, count]);
    let mut runs = plan.scratch(count * columns.runs() * width)?;
    let mut offsets = plan.scratch(count * 3 * columns.segments() * width)?;
    plan.launch_fused(grid, sum_bands(source, columns, &mut runs), x)?;
    plan.launch([width, 1, count], offset_runs(columns, &mut runs, &mut offsets))?;
    plan.launch_fused(grid, scan_bands::<A, R>(source, columns, &runs, &offsets, y), x)
}

#[kernel]
impl Columns {
    fn runs(self) -> usize {
        self.len.div_ceil(warp::SIZE)
    }

    fn segments(self) -> usize {
        self.len.div_ceil(SEGMENT)
    }

    /// The place of an element of this thread's matrix, if each had so many `rows`.
    fn place(self, rows: usize, row: usize, column: usize) -> usize {
        (thread::global_z() * rows + row) * self.width + column
    }
}

/// A thread scans each column.
#[kernel]
fn scan_columns<A: Number, R: Element>(x: &[A], columns: Columns, y: &mut [R]) {
    let Columns { len, shift, .. } = columns;
    let place = |row: usize| columns.place(len, row, thread::global_x());
    if shift > 0 {
        y[place(0)] = A::ZERO.cast();
    }
    let mut offsets = Offsets::<A>::none();
    for start in (0..len - shift).step_by(SEGMENT) {
        let end = (start + SEGMENT).min(len - shift);
        let give = |row: usize, sum: A| y[place(row + shift)] = offsets.added_to(sum).cast();
        let sum = scan_segment(|row| x[place(row)], start, end, give);
        offsets = offsets.advanced(start / SEGMENT + 1, sum);
    }
}

/// A thread sums each column of each band, but for the last run, which nothing follows.
#[kernel(block = 1)]
fn sum_bands<A: Number>(x: &[A], columns: Columns, sums: &mut [A]) {
    let run = thread::global_x();
    if run + 1 == columns.runs() {
        return;
    }
    for column in 0..columns.width {
        let element = |row: usize| x[columns.place(columns.len, run * warp::SIZE + row, column)];
        let sum = scan_run(element, 0, warp::SIZE, warp::SIZE, |_, _| {});
        sums[columns.place(columns.runs(), run, column)] = sum;
    }
}

/// A thread takes each column. It replaces the sum of each of its `runs` by that of those before it in
/// the segment, and gives each segment its three `offsets`.
#[kernel]
fn offset_runs<A: Number>(columns: Columns, runs: &mut [A], offsets: &mut [A]) {
    let (column, count, segments) = (thread::global_x(), columns.runs(), columns.segments());
    let mut own = Offsets::<A>::none();
    for segment in 0..segments {
        #[unroll]
        for level in 0..3 {
            offsets[columns.place(3 * segments, 3 * segment + level, column)] = own.0[level];
        }
        let mut carry = nothing::<A>();
        for run in segment * warp::SIZE..count.min((segment + 1) * warp::SIZE) {
            let place = columns.place(count, run, column);
            let sum = if run + 1 < count { runs[place] } else { nothing::<A>() };
            runs[place] = carry;
            carry += sum;
        }
        own = own.advanced(segment + 1, carry);
    }
}

/// A thread scans each column of each band.
#[kernel(block = 1)]
fn scan_bands<A: Number, R: Element>(
    x: &[A],
    columns: Columns,
    runs: &[A],
    offsets: &[A],
    y: &mut [R],
) {
    let (Columns { len, width, shift }, run) = (columns, thread::global_x());
    for column in 0..columns.width {
        let place = |row: usize| columns.place(len, row, column);
        if shift > 0 && run == 0 {
            y[place(0)] = A::ZERO.cast();
        }
        let carry = runs[columns.place(columns.runs(), run, column)];
        let at = columns.place(3 * columns.segments(), run / warp::SIZE * 3, column);
        let own = Offsets([offsets[at], offsets[at + width], offsets[at + 2 * width]]);
        let give = |row: usize, sum: A| y[place(row + shift)] = own.added_to(carry + sum).cast();
        scan_run(|row| x[place(row)], run * warp::SIZE, len - shift, warp::SIZE, give);
    }
}
