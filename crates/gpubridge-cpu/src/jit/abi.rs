//! What generated code and the Rust that calls it agree on.
//!
//! A kernel becomes `fn(context) -> code`, which runs a range of units: threads, or whole blocks.
//! It calls nothing, so it is as fast in a debug build. To print it returns, with all its state in
//! a frame, and is called again.
//!
//! A block with barriers has a frame for each gang, linked in a ring. At a barrier a gang saves its
//! state and jumps into the next, which splits the kernel into loops without copying any code.

use std::sync::atomic::AtomicBool;

use gpubridge_ir::{Memory, Site, Type};

/// What all the gangs share. The launch's arguments follow it in memory.
#[repr(C)]
pub(super) struct Context {
    /// The frame of the gang that runs next.
    pub(super) frame: *mut Frame,
    /// The launch's threads, and its units, along each axis.
    pub(super) size: [u64; 3],
    pub(super) grid: [u64; 3],
    /// The first unit to run, and how many.
    pub(super) start: [u64; 3],
    pub(super) units: u64,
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
    /// The address at which the gang continues.
    pub(super) resume: *const u8,
    pub(super) next: *mut Frame,
    /// The threads of each block that it runs, flattened.
    pub(super) first: u64,
    pub(super) end: u64,
}

/// Why generated code returned. The code is a position in the kernel's list of these.
#[derive(Clone, Debug)]
pub(super) enum Exit {
    Done,
    OutOfBounds(Memory, Site),
    /// An assertion that shows nothing.
    Assert(Site),
    /// An assertion's site, as a number, and then its values are in the frame as a print's are.
    Show(u32, Vec<Type>),
    /// The values are in the frame from this offset, 8 bytes apart.
    Print(Site, u32, Vec<Type>),
}

impl Exit {
    /// How every list begins.
    pub(super) const FIXED: [Self; 1] = [Self::Done];
    /// It has run all its units, or has been asked to stop.
    pub(super) const DONE: u32 = 0;
}

/// Machine code that can run at any address that is a multiple of 64.
#[derive(Debug)]
pub(super) struct Image {
    pub(super) bytes: Vec<u8>,
    /// The offset of the function.
    pub(super) entry: usize,
    /// The offset at which a new frame resumes.
    pub(super) start: usize,
    pub(super) frame_size: usize,
    /// The offsets at which the code of source lines begins.
    pub(super) lines: Vec<(usize, Site)>,
}
