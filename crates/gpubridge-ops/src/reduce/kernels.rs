//! The kernels of the reductions. The first parameter of each is there to be fused.

use gpubridge_core::prelude::*;

use crate::segments::{Rows, SEGMENT, global_warp};

// What a kernel folds with.
pub(super) const SUM: u8 = 0;
pub(super) const MIN: u8 = 1;
pub(super) const MAX: u8 = 2;

/// Elements that a lane loads before it needs any of them.
const DEPTH: usize = 8;
const GROUP: usize = DEPTH * warp::SIZE;

/// The longest row that one thread takes, where there are many.
pub(super) const NARROW: usize = 16;

#[kernel]
fn identity<A: Number, const OP: u8>() -> A {
    match OP {
        SUM => A::ZERO,
        MIN => A::GREATEST,
        _ => A::LEAST,
    }
}

#[kernel]
fn combine<A: Number, const OP: u8>(a: A, b: A) -> A {
    match OP {
        SUM => a + b,
        MIN => a.minimum(b),
        _ => a.maximum(b),
    }
}

/// The elements that one thread combines: `count` of them, `stride` apart from `first` on.
#[kernel]
#[derive(Clone, Copy)]
struct Leaves {
    first: usize,
    stride: usize,
    count: usize,
    /// Whether some may lie at or past `end`, and so stand for the identity.
    ragged: bool,
    end: usize,
}

/// Combines up to `width` leaves from number `from` on: neighbours, then pairs of pairs. Going depth
/// first keeps few values alive.
#[kernel]
fn tree<A: Number, const OP: u8>(x: &[A], leaves: Leaves, from: usize, width: usize) -> A {
    if width == 1 {
        let i = leaves.first + from * leaves.stride;
        return if !leaves.ragged || i < leaves.end { x[i] } else { identity::<A, OP>() };
    }
    let (left, middle) = (tree::<A, OP>(x, leaves, from, width / 2), from + width / 2);
    if middle < leaves.count {
        combine::<A, OP>(left, tree::<A, OP>(x, leaves, middle, width / 2))
    } else {
        left
    }
}

/// A warp folds each segment: every lane its own column of it, and then the lanes together. One warp
/// takes `STREAMS` runs of `span` segments, and reads them side by side.
#[kernel]
pub(super) fn fold_segments<A: Number, const OP: u8, const STREAMS: usize>(
    x: &[A],
    rows: Rows,
    span: usize,
    folded: &mut [A],
) {
    let (first, stride) = (global_warp() * STREAMS * span, warp::SIZE);
    for position in first..folded.len().min(first + span) {
        let (mut starts, mut ends, mut groups) = ([0; STREAMS], [0; STREAMS], SEGMENT / GROUP);
        #[unroll]
        for s in 0..STREAMS {
            if position + s * span < folded.len() {
                let segment = rows.segment(position + s * span);
                starts[s] = segment.start;
                ends[s] = segment.end;
            }
            groups = groups.min((ends[s] - starts[s]) / GROUP);
        }
        let mut totals = [identity::<A, OP>(); STREAMS];
        for group in 0..groups {
            #[unroll]
            for s in 0..STREAMS {
                let mut at = starts[s] + group * GROUP;
                if STREAMS == 1 {
                    // The limit never bites. It lets a GPU's host prove the launch.
                    at = at.min((rows.count * rows.len).max(GROUP) - GROUP);
                }
                let first = at + warp::lane();
                let leaves = Leaves { first, stride, count: DEPTH, ragged: false, end: 0 };
                totals[s] = combine::<A, OP>(totals[s], tree::<A, OP>(x, leaves, 0, DEPTH));
            }
        }
        #[unroll]
        for s in 0..STREAMS {
            let (mut total, end) = (totals[s], ends[s]);
            for at in (starts[s] + groups * GROUP..end).step_by(GROUP) {
                let (first, count) = (at + warp::lane(), (end - at).div_ceil(stride));
                let leaves = Leaves { first, stride, count, ragged: true, end };
                total = combine::<A, OP>(total, tree::<A, OP>(x, leaves, 0, DEPTH));
            }
            let total = warp::reduce(total, |a, b| combine::<A, OP>(a, b));
            if warp::lane() == 0 && end > 0 {
                folded[position + s * span] = total;
            }
        }
    }
}

/// A thread folds each narrow row, to the bits that a warp would.
#[kernel]
pub(super) fn fold_narrow<A: Number, const OP: u8>(x: &[A], len: usize, folded: &mut [A]) {
    let row = thread::global_x();
    let leaves = Leaves { first: row * len, stride: 1, count: len, ragged: false, end: 0 };
    let total = tree::<A, OP>(x, leaves, 0, NARROW);
    folded[row] = combine::<A, OP>(identity::<A, OP>(), total);
}

/// Whether an element is the extreme that was found. If it is a NaN, so was that.
#[kernel]
#[allow(clippy::eq_op, reason = "it is the test for NaN that integers have too")]
fn is_extreme<A: Number>(x: A, extreme: A) -> bool {
    (x == extreme) | (x != x)
}

/// A warp finds where each row first has its extreme. If a row has several segments, `segments` says
/// in which.
#[kernel]
pub(super) fn locate<A: Number>(
    x: &[A],
    rows: Rows,
    extremes: &[A],
    segments: &[u64],
    places: &mut [u64],
) {
    let row = global_warp();
    if row >= rows.count {
        return;
    }
    let segment = if rows.segments > 1 { segments[row] as usize } else { 0 };
    let (start, mut column) = (row * rows.len, segment * SEGMENT);
    let mut found = 0;
    while found == 0 && column < rows.len {
        let own = column + warp::lane();
        found = warp::ballot(own < rows.len && is_extreme(x[start + own], extremes[row]));
        column += warp::SIZE;
    }
    if warp::lane() == 0 {
        places[row] = (column - warp::SIZE + found.trailing_zeros() as usize) as u64;
    }
}

/// [`locate`], with a thread for each narrow row.
#[kernel]
pub(super) fn locate_narrow<A: Number>(x: &[A], len: usize, extremes: &[A], places: &mut [u64]) {
    let (row, mut place) = (thread::global_x(), 0);
    for column in (0..len).rev() {
        if is_extreme(x[row * len + column], extremes[row]) {
            place = column;
        }
    }
    places[row] = place as u64;
}
