//! Lays out the memory that generated code works in, and calls it.

use std::ops::Range;

use gpubridge_ir::{Fault, Kernel, ParamKind, Scalar, Type};

use super::abi::{Context, Exit, Frame, Interface};
use super::arch;
use super::code::Code;
use super::counters::Counters;
use crate::host::interpret;
use crate::invocation::{Arg, Invocation, Scratch};

/// A launch that accesses more bytes than this uses non-temporal stores, since the caches could not
/// keep its results anyway. This crate's tests use a limit that their small launches exceed.
const NON_TEMPORAL_BYTES: u64 = if cfg!(any(test, fuzzing)) { 2 << 10 } else { 32 << 20 };

/// The fewest threads in a row for which they pay, in a launch with several rows.
const NON_TEMPORAL_ROW: u64 = if cfg!(any(test, fuzzing)) { 1 } else { 4096 };

/// Where shared memory starts in a thread's scratch: after the context and the arguments.
fn shared_offset(kernel: &Kernel) -> usize {
    (size_of::<Context>() + kernel.params().len() * size_of::<Arg>()).next_multiple_of(64)
}

impl Code {
    /// The bytes for the context, the arguments, shared memory and the frames.
    pub(crate) fn scratch_bytes(&self, kernel: &Kernel) -> usize {
        let Interface { shared_size, frames, .. } = self.interface;
        (shared_offset(kernel) + shared_size + frames * self.image.frame_size).next_multiple_of(64)
    }

    /// # Safety
    /// As for `Program::run`, with the `kernel` that this was compiled from. The processor must have
    /// the instruction set that it was compiled for.
    pub(crate) unsafe fn run(
        &self,
        kernel: &Kernel,
        launch: &Invocation<'_>,
        units: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        if units.is_empty() {
            return Ok(());
        }
        if !self.fits(launch) {
            // SAFETY: the caller's promise, and it is the same kernel for the same target.
            return unsafe {
                match self.wide(kernel) {
                    Some(wide) => wide.run(kernel, launch, units, scratch),
                    None => interpret(kernel, launch, units),
                }
            };
        }
        let memory = scratch.get(self.scratch_bytes(kernel));
        let shared = shared_offset(kernel);
        let Interface { ref tables, shared_size, frames, lanes, .. } = self.interface;
        let frame = |gang: usize| {
            let offset = shared + shared_size + gang * self.image.frame_size;
            memory.wrapping_add(offset).cast::<Frame>()
        };

        let grid = kernel.grid(launch.threads);
        let block = kernel.block().unwrap_or([1; 3]).map(u64::from);
        let threads = block.iter().product();
        // Divisions would be a good part of a small launch, which never leaves its first row.
        let start = if units.start < grid[0] {
            [units.start, 0, 0]
        } else {
            let row = units.start / grid[0];
            [units.start % grid[0], row % grid[1], row / grid[1]]
        };
        let is_large = outgrows_caches(kernel, launch, self.has_loops);
        let mut counts = self.counters.as_ref().map_or(Vec::new(), Counters::zeros);
        let context = Context {
            frame: frame(0),
            size: std::array::from_fn(|axis| grid[axis] * block[axis]),
            grid,
            start,
            units: units.end - units.start,
            shared: memory.wrapping_add(shared),
            tables: tables.as_ptr(),
            stop: launch.stop,
            cached_stores: if is_large { 0 } else { u64::MAX },
            fault_index: 0,
            counters: counts.as_mut_ptr(),
        };
        // SAFETY: the scratch memory is aligned to 64, and was just sized for all these parts. The
        // caller vouches for the arguments and the processor.
        unsafe {
            let resume = self.pages[self.image.start..].as_ptr();
            for gang in 0..frames {
                let first = (gang * lanes) as u64;
                // The last frame takes the rest of the block, which is all of it without barriers.
                let is_last = gang + 1 == frames;
                let end = if is_last { threads } else { first + lanes as u64 };
                let next = frame(if is_last { 0 } else { gang + 1 });
                frame(gang).write(Frame { resume, next, first, end });
            }
            let at = memory.cast::<Context>();
            at.write(context);
            let args = at.add(1).cast::<Arg>();
            args.copy_from_nonoverlapping(launch.args.as_ptr(), launch.args.len());
            for &(column, first) in &self.interface.columns {
                (*args.add(first)).len = (*args.add(first)).len.min(launch.args[column].len);
            }
            self.call(kernel, launch, at)?;
        }
        self.counters.iter().for_each(|counters| counters.collect(&counts));
        Ok(())
    }

    /// # Safety
    /// As for [`run`](Self::run), with the context that it prepares.
    unsafe fn call(
        &self,
        kernel: &Kernel,
        launch: &Invocation<'_>,
        context: *mut Context,
    ) -> Result<(), Fault> {
        // SAFETY: the entry is the start of such a function, and what an exit names is in the frame.
        unsafe {
            let entry: arch::Entry = std::mem::transmute(self.pages[self.image.entry..].as_ptr());
            let read = |offset: u32, types: &[Type]| -> Vec<Scalar> {
                let words = (*context).frame.byte_add(offset as usize).cast::<u64>();
                (0..).zip(types).map(|(i, &ty)| Scalar::from_bits(ty, *words.add(i))).collect()
            };
            loop {
                match self.interface.exits[arch::call(entry, context) as usize] {
                    Exit::Done => return Ok(()),
                    Exit::OutOfBounds(memory, site) => {
                        let index = (*context).fault_index;
                        return Err(Fault::OutOfBounds { memory, index, site });
                    }
                    Exit::Assert(site) => return Err(Fault::Assert { site, values: Vec::new() }),
                    Exit::AssertWithValues(offset, ref types) => {
                        let mut values = read(offset, types);
                        let site = kernel.site_at(values.remove(0).bits() as usize);
                        return Err(Fault::Assert { site: site.expect("it was passed"), values });
                    }
                    Exit::Print(site, offset, ref types) => {
                        (launch.print)(&kernel.site(site).format(&read(offset, types)));
                    }
                }
            }
        }
    }
}

/// Estimates whether a launch accesses more than the caches hold. It assumes that each thread accesses
/// one element of each buffer, and that a kernel which `loops` fills its outputs.
fn outgrows_caches(kernel: &Kernel, launch: &Invocation<'_>, loops: bool) -> bool {
    let threads = launch.threads.iter().product::<u64>();
    // Most small launches are ruled out without a look at their arguments.
    if !loops && threads.saturating_mul(8 * launch.args.len() as u64) <= NON_TEMPORAL_BYTES {
        return false;
    }
    // Each row would begin and end with a part of a cache line, which costs more than the rest saves.
    if launch.threads[0] < threads.min(NON_TEMPORAL_ROW) && kernel.block().is_none() {
        return false;
    }
    let ranges = kernel.params().iter().zip(launch.args).map(|(param, arg)| {
        let fills = loops && param.kind == ParamKind::Output;
        let bytes = param.ty.size() as u64 * if fills { arg.len } else { arg.len.min(threads) };
        (arg.word, bytes)
    });
    if ranges.clone().map(|(_, bytes)| bytes).sum::<u64>() <= NON_TEMPORAL_BYTES {
        return false;
    }
    // The terms of a stencil are views of one buffer, whose bytes count once.
    let mut ranges = Vec::from_iter(ranges.filter(|&(_, bytes)| bytes > 0));
    ranges.sort_unstable();
    let mut reached = 0;
    let new_bytes = ranges.into_iter().map(|(start, bytes)| {
        let from = start.max(reached);
        reached = reached.max(start + bytes);
        reached - from
    });
    new_bytes.sum::<u64>() > NON_TEMPORAL_BYTES
}
