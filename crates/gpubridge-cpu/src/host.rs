//! A launch's raw buffers, as the interpreter sees them.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use gpubridge_ir::interpret::{Host, Interpreter};
use gpubridge_ir::{Fault, Kernel, ParamKind};

use crate::invocation::Invocation;

/// Interprets some `units` of a launch, up to the first fault.
///
/// # Safety
/// As for `Program::run`.
pub(crate) unsafe fn interpret(
    kernel: &Kernel,
    launch: &Invocation<'_>,
    units: Range<u64>,
) -> Result<(), Fault> {
    // SAFETY: the caller's promise.
    let mut host = unsafe { RawHost::new(kernel, launch) };
    Interpreter::new(kernel).run(&mut host, launch.threads, units)
}

/// Every access is atomic, so that a data race in a kernel is not undefined behaviour in Rust.
pub(crate) struct RawHost<'a> {
    kernel: &'a Kernel,
    launch: &'a Invocation<'a>,
}

impl<'a> RawHost<'a> {
    /// # Safety
    /// As for `Program::run`, for as long as this lives.
    pub(crate) unsafe fn new(kernel: &'a Kernel, launch: &'a Invocation<'a>) -> Self {
        Self { kernel, launch }
    }

    fn element<T>(&self, param: usize, index: u64) -> &T {
        let arg = self.launch.args[param];
        assert!(index < arg.len && size_of::<T>() == self.size(param));
        // SAFETY: `new`'s caller vouches for the buffer, and `T` is an atomic of its element's size.
        unsafe { &*(arg.word as *const T).add(index as usize) }
    }

    fn size(&self, param: usize) -> usize {
        self.kernel.params()[param].ty.size()
    }
}

impl Host for RawHost<'_> {
    type Error = Fault;

    fn arg(&self, param: usize) -> u64 {
        let arg = self.launch.args[param];
        if self.kernel.params()[param].kind == ParamKind::Scalar { arg.word } else { arg.len }
    }

    fn read(&mut self, param: usize, index: u64) -> u64 {
        match self.size(param) {
            1 => self.element::<AtomicU8>(param, index).load(Relaxed).into(),
            2 => self.element::<AtomicU16>(param, index).load(Relaxed).into(),
            4 => self.element::<AtomicU32>(param, index).load(Relaxed).into(),
            _ => self.element::<AtomicU64>(param, index).load(Relaxed),
        }
    }

    fn write(&mut self, param: usize, index: u64, bits: u64) {
        match self.size(param) {
            1 => self.element::<AtomicU8>(param, index).store(bits as u8, Relaxed),
            2 => self.element::<AtomicU16>(param, index).store(bits as u16, Relaxed),
            4 => self.element::<AtomicU32>(param, index).store(bits as u32, Relaxed),
            _ => self.element::<AtomicU64>(param, index).store(bits, Relaxed),
        }
    }

    fn update(&mut self, param: usize, index: u64, change: impl Fn(u64) -> u64) -> u64 {
        if self.size(param) == 4 {
            let change = |old: u32| Some(change(old.into()) as u32);
            let (Ok(old) | Err(old)) =
                self.element::<AtomicU32>(param, index).fetch_update(Relaxed, Relaxed, change);
            old.into()
        } else {
            let change = |old| Some(change(old));
            let (Ok(old) | Err(old)) =
                self.element::<AtomicU64>(param, index).fetch_update(Relaxed, Relaxed, change);
            old
        }
    }

    fn print(&mut self, line: &str) {
        (self.launch.print)(line);
    }

    fn stopped(&self) -> bool {
        self.launch.stop.load(Relaxed)
    }
}
