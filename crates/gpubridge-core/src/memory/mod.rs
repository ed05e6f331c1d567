//! Device memory: the pool, what is known of each buffer's use, and the handles that users hold.

mod buffer;
mod host;
mod pool;
mod usage;
mod view;

pub use buffer::{AnyBuffer, Buffer, Slice, SliceMut, Untyped};
pub(crate) use host::host_vec;
pub(crate) use pool::{Lease, Pool};
pub(crate) use usage::Mode;
pub(crate) use view::View;
