//! Calls generated code: once for each row of a launch by count, and for each block.
//!
//! A block with barriers has a frame for each gang. They run in turn, each up to its next barrier,
//! which splits the kernel into loops over the block's threads without copying any code.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use gpubridge_ir::{Fault, Index, Kernel, ParamKind, Scalar};

use super::Code;
use super::abi::{Context, Exit, Frame};
use crate::program::{Arg, Launch};

/// A launch whose buffers hold more than this writes past the caches, which could not keep it.
const STREAMING_BYTES: u64 = 32 << 20;

/// The most threads of a row that run between two looks at the stop flag.
const STRETCH: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "generated code reads it")] [u8; 64]);

/// One thread's memory for the context, the arguments, shared memory and the frames.
#[derive(Debug, Default)]
pub(crate) struct Scratch(Vec<Line>);

/// How a call ended, faults aside.
#[derive(PartialEq)]
enum Pause {
    Done,
    Barrier,
    Stopped,
}

struct Run<'a> {
    code: &'a Code,
    kernel: &'a Kernel,
    launch: &'a Launch<'a>,
    context: *mut Context,
    frames: *mut u8,
}

impl Code {
    /// # Safety
    /// As for [`Program::run`](crate::program::Program::run), with the `kernel` that this was
    /// compiled from, for an instruction set that the processor has.
    pub(crate) unsafe fn run(
        &self,
        kernel: &Kernel,
        launch: &Launch<'_>,
        units: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        let block = kernel.block().map(|shape| u64::from(shape.iter().product::<u32>()));
        let gangs = block
            .filter(|_| self.has_barriers)
            .map_or(1, |threads| threads.div_ceil(self.lanes)) as usize;
        let shared = (size_of::<Context>() + size_of_val(launch.args)).next_multiple_of(64);
        let frames = shared + self.shared_size;
        let lines = (frames + gangs * self.frame_size) / size_of::<Line>();
        scratch.0.resize(lines.max(scratch.0.len()), Line([0; 64]));

        let buffers = kernel
            .params()
            .iter()
            .zip(launch.args)
            .filter(|(param, _)| param.kind != ParamKind::Scalar);
        let touched = |len: u64| len.min(launch.threads.iter().product());
        let streams =
            buffers.map(|(param, arg)| touched(arg.len) * param.ty.size() as u64).sum::<u64>()
                > STREAMING_BYTES;
        let (grid, shape) = (kernel.grid(launch.threads), kernel.block().unwrap_or([1; 3]));
        let mut indices = [[0; 3]; 4];
        indices[Index::GlobalSize as usize] =
            std::array::from_fn(|axis| grid[axis] * u64::from(shape[axis]));

        let memory = scratch.0.as_mut_ptr().cast::<u8>();
        // SAFETY: the scratch memory is aligned to 64, and was just sized for all these parts. The
        // caller vouches for the arguments and the processor.
        unsafe {
            let context = memory.cast::<Context>();
            let cached = if streams { 0 } else { u64::MAX };
            context.write(Context {
                indices,
                shared: memory.add(shared),
                tables: self.tables.as_ptr(),
                stop: launch.stop,
                cached,
                reported: 0,
            });
            context
                .add(1)
                .cast::<Arg>()
                .copy_from_nonoverlapping(launch.args.as_ptr(), launch.args.len());
            let result = Run { code: self, kernel, launch, context, frames: memory.add(frames) }
                .units(grid, block, gangs, units);
            if streams {
                // Streaming stores are not ordered with the release that publishes the results.
                std::arch::x86_64::_mm_sfence();
            }
            result
        }
    }
}

/// Every method needs what [`Code::run`] does, and the memory that it prepares.
impl Run<'_> {
    unsafe fn units(
        &self,
        grid: [u64; 3],
        block: Option<u64>,
        gangs: usize,
        units: Range<u64>,
    ) -> Result<(), Fault> {
        let (row, x) = (units.start / grid[0], units.start % grid[0]);
        let (mut at, mut left) = ([x, row % grid[1], row / grid[1]], units.end - units.start);
        while left > 0 && !self.launch.stop.load(Relaxed) {
            let count = if block.is_some() { 1 } else { left.min(grid[0] - at[0]).min(STRETCH) };
            let (index, threads) = block.map_or((Index::Global, at[0]..at[0] + count), |threads| {
                (Index::Block, 0..threads)
            });
            // SAFETY: see above.
            unsafe {
                (*self.context).indices[index as usize] = at;
                self.row(threads, gangs)?;
            }
            left -= count;
            at[0] += count;
            for axis in 0..2 {
                if at[axis] == grid[axis] {
                    (at[axis], at[axis + 1]) = (0, at[axis + 1] + 1);
                }
            }
        }
        Ok(())
    }

    unsafe fn row(&self, threads: Range<u64>, gangs: usize) -> Result<(), Fault> {
        let frames = (0..gangs)
            .map(|gang| self.frames.wrapping_add(gang * self.code.frame_size).cast::<Frame>());
        let (resume, each) = (
            self.code.pages[self.code.start..].as_ptr(),
            if gangs == 1 { threads.end - threads.start } else { self.code.lanes },
        );
        for (frame, first) in frames.clone().zip(threads.clone().step_by(each as usize)) {
            // SAFETY: see above.
            unsafe { frame.write(Frame { resume, first, end: threads.end.min(first + each) }) };
        }
        // Barriers are uniform, so all the gangs end in the same round. A data race can make some
        // end sooner; the block then ends with them, as none of them can be resumed.
        loop {
            let mut ended = false;
            for frame in frames.clone() {
                // SAFETY: see above; the frame is new, or paused.
                match unsafe { self.resume(frame) }? {
                    Pause::Stopped => return Ok(()),
                    pause => ended |= pause == Pause::Done,
                }
            }
            if ended {
                return Ok(());
            }
        }
    }

    unsafe fn resume(&self, frame: *mut Frame) -> Result<Pause, Fault> {
        type Entry = unsafe extern "sysv64" fn(*mut Context, *mut Frame) -> u32;
        // SAFETY: the entry is the start of such a function, and what an exit names is in the frame.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(
                self.code.pages[self.code.entry..].as_ptr(),
            );
            loop {
                return match self.code.exits[entry(self.context, frame) as usize] {
                    Exit::Done => Ok(Pause::Done),
                    Exit::Barrier => Ok(Pause::Barrier),
                    Exit::Stopped => Ok(Pause::Stopped),
                    Exit::OutOfBounds(memory, site) => {
                        Err(Fault::OutOfBounds { memory, index: (*self.context).reported, site })
                    }
                    Exit::Assert(site) => Err(Fault::Assert { site }),
                    Exit::Print(site, offset, ref types) => {
                        let words = std::slice::from_raw_parts(
                            frame.byte_add(offset as usize).cast::<u64>(),
                            types.len(),
                        );
                        let args: Vec<Scalar> = types
                            .iter()
                            .zip(words)
                            .map(|(&ty, &bits)| Scalar::from_bits(ty, bits))
                            .collect();
                        (self.launch.print)(&self.kernel.site(site).format(&args));
                        continue;
                    }
                };
            }
        }
    }
}
