//! A kernel made ready for this processor: machine code, or the IR itself for the interpreter.

mod host;
mod isa;
mod scratch;

use std::{ops::Range, sync::Arc, sync::atomic::AtomicBool};

use gpubridge_ir::{Fault, Inst, Kernel, interpret::Interpreter};

pub(crate) use self::host::RawHost;
pub use self::isa::Isa;
pub(crate) use self::scratch::Scratch;
use crate::jit::Code;

/// What to compile for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) isa: Isa,
    /// A cap on the registers of each class. Caps too low to work with are raised.
    pub(crate) registers: Option<u32>,
    /// Whether neighbouring elements may be moved by one access. If not, each lane moves its own.
    pub(crate) vector_access: bool,
    /// Whether threads that need not run side by side run one at a time. By default, if that looks faster.
    pub(crate) scalar: Option<bool>,
    /// Whether the listing shows source lines.
    pub(crate) line_info: bool,
}

impl Target {
    pub(crate) fn new(isa: Isa) -> Self {
        Self { isa, registers: None, vector_access: true, scalar: None, line_info: false }
    }
}

/// An argument, as generated code reads it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Arg {
    /// A scalar's bits, or a buffer's address.
    pub(crate) word: u64,
    /// A buffer's length in elements.
    pub(crate) len: u64,
}

/// What all the parts of one launch share.
pub(crate) struct Launch<'a> {
    /// Threads along each axis, none of them zero.
    pub(crate) threads: [u64; 3],
    pub(crate) args: &'a [Arg],
    /// Ends loops, and so the launch, early.
    pub(crate) stop: &'a AtomicBool,
    /// Takes each line that the kernel prints.
    pub(crate) print: &'a (dyn Fn(&str) + Sync),
}

#[derive(Debug)]
pub(crate) struct Program {
    kernel: Arc<Kernel>,
    /// None if it is interpreted.
    code: Option<Code>,
    cost: Option<u64>,
}

impl Program {
    /// Compiles a kernel that [`Kernel::optimize`] gave. Any target can be compiled for and listed;
    /// only an available one can be run.
    pub(crate) fn compile(kernel: &Arc<Kernel>, target: Target) -> Result<Self, String> {
        let code = (target.isa != Isa::Interpreter).then(|| Code::compile(kernel, target));
        let code = code.transpose().map_err(|error| {
            format!(
                "cannot make executable code ({error}); GPUBRIDGE_CPU_ISA=interpreter needs none"
            )
        })?;
        let threads: u32 = kernel.block().unwrap_or([1; 3]).iter().product();
        let loops = kernel.any(|inst| matches!(inst, Inst::Loop { .. }));
        let cost = (!loops).then(|| kernel.size() as u64 * u64::from(threads));
        Ok(Self { kernel: kernel.clone(), code, cost })
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// The assembly, or the IR if it is interpreted.
    pub(crate) fn listing(&self) -> String {
        self.code
            .as_ref()
            .map_or_else(|| self.kernel.to_string(), |code| code.listing(&self.kernel))
    }

    /// About how many bytes it occupies.
    pub(crate) fn size(&self) -> usize {
        self.kernel.size() * size_of::<Inst>() + self.code.as_ref().map_or(0, Code::size)
    }

    /// A bound on the IR instructions that one unit runs, unless there are loops.
    pub(crate) fn cost(&self) -> Option<u64> {
        self.cost
    }

    /// The bytes of [`Scratch`] that a thread needs: a multiple of 64.
    pub(crate) fn scratch_bytes(&self) -> usize {
        self.code.as_ref().map_or(0, |code| code.scratch_bytes(&self.kernel))
    }

    /// Runs some `units` (see [`Kernel::grid`]) of a launch, up to the first fault. Ranges of threads
    /// run fastest if they begin at multiples of 64.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters. Each buffer is aligned to its element, and is
    /// valid for its length, and for writing if the kernel may write it. The floating-point mode is
    /// the default one, and the target is available.
    pub(crate) unsafe fn run(
        &self,
        launch: &Launch<'_>,
        units: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<(), Fault> {
        if let Some(code) = &self.code {
            // SAFETY: the caller's promise.
            return unsafe { code.run(&self.kernel, launch, units, scratch) };
        }
        // SAFETY: the caller's promise.
        let mut host = unsafe { RawHost::new(&self.kernel, launch) };
        Interpreter::new(&self.kernel).run(&mut host, launch.threads, units)
    }
}
