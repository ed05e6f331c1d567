//! Where the running thread is, in its launch and in its block.

use gpubridge_ir::{Axis, Index};
use gpubridge_macros::library;

use super::only_in_a_kernel;
use super::support::Native;

/// Defines a function for each of the three axes.
macro_rules! along_axes {
    ($what:literal, [$x:ident, $y:ident, $z:ident], |$axis:ident| $native:expr) => {
        along_axes!($what, $x, "x", |$axis = X| $native);
        along_axes!($what, $y, "y", |$axis = Y| $native);
        along_axes!($what, $z, "z", |$axis = Z| $native);
    };
    ($what:literal, $name:ident, $letter:literal, |$axis:ident = $Axis:ident| $native:expr) => {
        #[doc = concat!($what, ", along ", $letter, ".")]
        #[library]
        #[native({ let $axis = Axis::$Axis; $native })]
        pub fn $name() -> usize {
            only_in_a_kernel()
        }
    };
}
pub(super) use along_axes;

along_axes!("The thread's position in the whole launch", [global_x, global_y, global_z], |axis| {
    Native::Index(Index::Global, axis)
});

along_axes!("The number of threads in the whole launch", [count_x, count_y, count_z], |axis| {
    Native::Index(Index::GlobalSize, axis)
});

along_axes!("The thread's position in its block", [local_x, local_y, local_z], |axis| {
    Native::Index(Index::Local, axis)
});

/// The thread's number in its block, counting along x first. Warps, reductions and scans follow
/// this order.
#[library]
#[native(Native::LocalIndex)]
pub fn local_index() -> usize {
    only_in_a_kernel()
}
