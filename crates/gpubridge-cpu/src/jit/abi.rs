//! What generated code and the Rust that calls it agree on.
//!
//! A kernel becomes `fn(context, frame) -> code`, which runs the threads `first..end` of one row: a
//! line along x of a launch by count, or a whole block, flattened. It calls nothing. For a barrier
//! or a print it returns, with all its state in the frame, and is called again.

use std::sync::atomic::AtomicBool;

use gpubridge_ir::{Memory, Site, Type};

/// What the gangs of a row share. The launch's arguments follow it in memory.
#[repr(C)]
pub(super) struct Context {
    /// By [`Index`](gpubridge_ir::Index) and axis; those that differ within a row are unused.
    pub(super) indices: [[u64; 3]; 4],
    pub(super) shared: *mut u8,
    pub(super) tables: *const u64,
    pub(super) stop: *const AtomicBool,
    /// All ones if stores should not bypass the caches, else zero.
    pub(super) cached: u64,
    /// The index that was out of bounds.
    pub(super) reported: u64,
}

/// The start of a frame. Local arrays, staged vectors and spilled registers follow.
#[repr(C, align(64))]
pub(super) struct Frame {
    /// The address at which the next call continues.
    pub(super) resume: *const u8,
    pub(super) first: u64,
    pub(super) end: u64,
}

/// Why generated code returned. The code is a position in the kernel's list of these.
#[derive(Clone, Debug)]
pub(super) enum Exit {
    Done,
    Barrier,
    Stopped,
    OutOfBounds(Memory, Site),
    Assert(Site),
    /// The values are in the frame from this offset, 8 bytes apart.
    Print(Site, u32, Vec<Type>),
}

impl Exit {
    /// How every list begins.
    pub(super) const FIXED: [Self; 3] = [Self::Done, Self::Barrier, Self::Stopped];
    pub(super) const DONE: u32 = 0;
    pub(super) const BARRIER: u32 = 1;
    pub(super) const STOPPED: u32 = 2;
}
