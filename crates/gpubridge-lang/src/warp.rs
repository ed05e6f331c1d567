//! Warps: runs of 32 threads of a block, on every device, which exchange values directly.
//!
//! All the threads of a warp must make the same call together. The last warp of a block may have
//! fewer than 32, and everything here allows for that. Values can be numbers, or tuples, arrays and
//! structs of them.
//!
//! Reductions pair neighbours, then pairs of pairs, and so on. Scans follow the same tree
//! (Sklansky's): the last result of each first half is put in front of every result of the second.
//! So float sums of non-negative values never fall. Both keep operands in order, so an operation
//! must be associative but need not commute.

use gpubridge_ir::Shuffle;
use gpubridge_macros::library;

use super::support::Native;
use super::{Number, block, only_in_a_kernel, thread};

/// The threads in a full warp.
pub const SIZE: usize = gpubridge_ir::WARP as usize;

/// The thread's number in its warp.
#[library]
pub fn lane() -> usize {
    thread::local_index() % SIZE
}

/// The warp's number in its block.
#[library]
pub fn id() -> usize {
    thread::local_index() / SIZE
}

/// The number of warps in a block.
#[library]
pub fn count() -> usize {
    block::size().div_ceil(SIZE)
}

/// The number of threads in this warp.
#[library]
pub fn size() -> usize {
    if count() == 1 {
        block::size()
    } else if block::size() % SIZE == 0 {
        SIZE
    } else {
        (block::size() - id() * SIZE).min(SIZE)
    }
}

macro_rules! shuffles {
    ($($(#[$doc:meta])* $name:ident($operand:ident) = $mode:ident;)*) => {$(
        $(#[$doc])*
        /// Where there is no such lane, the thread gets its own.
        #[library]
        #[native(Native::Shuffle(Shuffle::$mode))]
        #[allow(unused_variables)]
        pub fn $name<T: Copy>(value: T, $operand: usize) -> T {
            only_in_a_kernel()
        }
    )*};
}

shuffles! {
    /// The `value` of `lane`, which is taken modulo 32.
    shuffle(lane) = Index;
    /// The `value` of the lane whose number differs from this one's in the bits of `mask`.
    shuffle_xor(mask) = Xor;
    /// The `value` of the lane `distance` before this one.
    shuffle_up(distance) = Up;
    /// The `value` of the lane `distance` after this one.
    shuffle_down(distance) = Down;
}

/// A bit for each lane, set where `condition` holds.
#[library]
#[native(Native::Ballot)]
#[allow(unused_variables)]
pub fn ballot(condition: bool) -> u32 {
    only_in_a_kernel()
}

/// Whether `condition` holds in any lane.
#[library]
pub fn any(condition: bool) -> bool {
    ballot(condition) != 0
}

/// Whether `condition` holds in every lane.
#[library]
pub fn all(condition: bool) -> bool {
    !any(!condition)
}

/// Combines the values of all lanes, and gives each the result.
#[library]
pub fn reduce<T: Copy>(value: T, combine: impl Fn(T, T) -> T) -> T {
    shuffle(fold(value, size(), combine), 0)
}

/// Gives lane 0 the combination of the first `lanes` lanes.
#[library]
pub(super) fn fold<T: Copy>(mut value: T, lanes: usize, combine: impl Fn(T, T) -> T) -> T {
    #[unroll]
    for level in 0..SIZE.ilog2() {
        let distance = 1 << level;
        // These tests fold away. The first depends on no warp's own size, as a shuffle requires.
        if distance < block::size() {
            let next = shuffle_down(value, distance);
            if lanes == SIZE || lane() + distance < lanes {
                value = combine(value, next);
            }
        }
    }
    value
}

/// Combines the values of the lanes up to and including this one.
#[library]
pub fn inclusive_scan<T: Copy>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    #[unroll]
    for level in 0..SIZE.ilog2() {
        let half: usize = 1 << level;
        let earlier = shuffle(value, (lane() | (half - 1)) & !half);
        if lane() & half != 0 {
            value = combine(earlier, value);
        }
    }
    value
}

/// Combines the values of the lanes before this one. Lane 0 gets `identity`.
#[library]
pub fn exclusive_scan<T: Copy>(value: T, identity: T, combine: impl Fn(T, T) -> T) -> T {
    let earlier = shuffle_up(inclusive_scan(value, combine), 1);
    if lane() == 0 { identity } else { earlier }
}

/// Defines the reductions and scans of numbers, from those of the module that it stands in.
macro_rules! arithmetic_collectives {
    () => {
        /// The sum of all threads' values.
        #[library]
        pub fn sum<T: Number>(value: T) -> T {
            reduce(value, |a, b| a + b)
        }

        /// The least of all threads' values, or a NaN if there is one.
        #[library]
        pub fn min<T: Number>(value: T) -> T {
            reduce(value, |a, b| a.minimum(b))
        }

        /// The greatest of all threads' values, or a NaN if there is one.
        #[library]
        pub fn max<T: Number>(value: T) -> T {
            reduce(value, |a, b| a.maximum(b))
        }

        /// The sum of the values of the threads up to and including this one.
        #[library]
        pub fn inclusive_sum<T: Number>(value: T) -> T {
            inclusive_scan(value, |a, b| a + b)
        }

        /// The sum of the values of the threads before this one.
        #[library]
        pub fn exclusive_sum<T: Number>(value: T) -> T {
            exclusive_scan(value, T::ZERO, |a, b| a + b)
        }
    };
}
pub(super) use arithmetic_collectives;

arithmetic_collectives!();
