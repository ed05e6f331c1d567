//! A kernel made ready for this processor: machine code, or the IR itself for the interpreter.

#[cfg(test)]
mod tests;
pub(crate) mod tuner;
mod variants;

use std::{ops::Range, sync::Arc};

use gpubridge_abstractions::Activity;
use gpubridge_ir::{Fault, Inst, Kernel};

pub(crate) use self::variants::Role;
use self::variants::{Team, Variants};
use crate::host::interpret;
use crate::invocation::{Invocation, Scratch};
use crate::target::{Choice, Isa, Target};
use crate::threads::Pace;

/// The most scratch memory that a worker keeps between launches. A kernel that needs more borrows it
/// from the device's pool, where it counts towards the memory limit.
pub(crate) const KEPT_SCRATCH: usize = 128 << 10;

#[derive(Debug)]
pub(crate) struct Program {
    kernel: Arc<Kernel>,
    /// `None` if the kernel is interpreted.
    code: Option<Variants>,
    cost: Option<u64>,
    scratch_bytes: usize,
    /// How long a unit took in the latest launches that could have been shared.
    pub(crate) pace: Box<Pace>,
}

/// Ranges of a kernel's units run fastest if they begin at multiples of this.
fn step(kernel: &Kernel) -> u64 {
    if kernel.block().is_some() { 1 } else { 64 }
}

impl Program {
    /// Compiles a kernel that [`Kernel::optimize`] returned. Code for an instruction set that this
    /// processor lacks can be compiled and listed, but must not be run.
    pub(crate) fn compile(
        kernel: &Arc<Kernel>,
        target: Target,
        choice: &Choice,
    ) -> Result<Self, String> {
        Self::compile_from(kernel, target, choice, None)
    }

    /// Compiles the same kernel for a similar target, starting from the variant that is best here.
    pub(crate) fn recompile(&self, target: Target, choice: &Choice) -> Result<Self, String> {
        let best = self.code.as_ref().map(|code| code.best_variant().to_string());
        Self::compile_from(&self.kernel, target, choice, best.as_deref())
    }

    /// Compiles the best variant again, so that it counts what it does. The interpreter cannot.
    pub(crate) fn counting(&self) -> Option<Self> {
        self.recompile(Target { counts: true, ..self.code.as_ref()?.target }, &Choice::First).ok()
    }

    /// What a [counting](Self::counting) program has counted in all its runs.
    pub(crate) fn activity(&self) -> Option<Activity> {
        let code = self.code.as_ref()?;
        let mut activity = code.best().activity(&self.kernel)?;
        activity.variant = code.best_variant().to_string();
        [activity.lanes, activity.vector_lanes] = code.best_variant().lanes();
        Some(activity)
    }

    fn compile_from(
        kernel: &Arc<Kernel>,
        target: Target,
        choice: &Choice,
        likeliest: Option<&str>,
    ) -> Result<Self, String> {
        let is_compiled = target.isa != Isa::Interpreter;
        let code = is_compiled.then(|| Variants::new(kernel, target, choice, likeliest));
        let code = code.transpose().map_err(|error| {
            format!(
                "cannot make executable code ({error}); GPUBRIDGE_CPU_ISA=interpreter needs none"
            )
        })?;
        let threads: u32 = kernel.block().unwrap_or([1; 3]).iter().product();
        let loops = kernel.any(|inst| matches!(inst, Inst::Loop { .. }));
        let cost = (!loops).then(|| kernel.size() as u64 * u64::from(threads));
        let scratch_bytes = code.as_ref().map_or(0, Variants::scratch_bytes);
        Ok(Self { kernel: kernel.clone(), code, cost, scratch_bytes, pace: Box::default() })
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// The assembly of the variant that runs now, or the IR if it is interpreted.
    pub(crate) fn listing(&self) -> String {
        self.code
            .as_ref()
            .map_or_else(|| self.kernel.to_string(), |code| code.best().listing(&self.kernel))
    }

    /// The approximate size of the program in memory, in bytes.
    pub(crate) fn size(&self) -> usize {
        self.kernel.size() * size_of::<Inst>() + self.code.as_ref().map_or(0, Variants::size)
    }

    /// An upper bound on the IR instructions that one unit runs, or `None` if the kernel has loops.
    pub(crate) fn cost(&self) -> Option<u64> {
        self.cost
    }

    /// The bytes of [`Scratch`] that each core needs. It is a multiple of 64.
    pub(crate) fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    pub(crate) fn step(&self) -> u64 {
        step(&self.kernel)
    }

    /// Begins a launch that so many threads share.
    pub(crate) fn team(&self, threads: usize) -> Team<'_> {
        Team::new(self.code.as_ref(), threads)
    }

    /// Runs some `units` (see [`Kernel::grid`]) of a launch, up to the first fault.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters. Each buffer is aligned to its element, and is
    /// valid for its length, and for writing if the kernel may write it. The floating-point mode is
    /// the default one, and the target is available. No other thread uses a buffer that has atomics,
    /// unless it is among the target's locks.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        launch: &Invocation<'_>,
        units: Range<u64>,
        scratch: &mut Scratch,
        role: Role<'_>,
    ) -> Result<(), Fault> {
        if let Some(code) = &self.code {
            // SAFETY: the caller's promise.
            return unsafe { code.run(launch, units, scratch, role) };
        }
        // SAFETY: the caller's promise.
        unsafe { interpret(&self.kernel, launch, units) }
    }
}
