//! Compiling a kernel, and running it on all the cores.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpubridge_abstractions::output::print_line;
use gpubridge_abstractions::{
    Activity, CompileOptions, Compiler, Context, Error, Executable, Executor, GenerationContext,
    Generator, Language, Launch, LaunchError, RawArg, RawStream, Receipt, Result, Source, downcast,
};
use gpubridge_ir::{Fault, Kernel};
use memmap2::MmapRaw;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::atomics::{Atomics, Way};
use crate::checked::{CheckedContext, CheckedKernel};
use crate::cores::Cores;
use crate::invocation::{Arg, Invocation, Scratch};
use crate::locks::{AtomicBuffers, Locks};
use crate::program::{KEPT_SCRATCH, Program};
use crate::provider::{Cpu, CpuContext, must_interpret};
use crate::stream::{CpuStream, address};
use crate::target::{Choice, Isa, Target};

struct CpuKernel {
    code: Code,
    cores: u64,
    isa: Isa,
    runnable: bool,
}

enum Code {
    /// One program, which any number of the device's threads can run at once.
    Plain(Program),
    /// A kernel with atomics on buffers, on a device with several threads.
    Atomics(Box<Atomics>),
}

impl Code {
    fn compile(kernel: &Arc<Kernel>, target: Target, context: &CpuContext) -> Result<Self, String> {
        let choice = &context.choice;
        let buffers = AtomicBuffers::new(kernel);
        let is_single = context.threads.count == 1 && *choice != Choice::Alternate;
        // The interpreter's atomics always take locks.
        if buffers.all == Locks::NONE || is_single || target.isa == Isa::Interpreter {
            return Program::compile(kernel, Target { locks: Locks::NONE, ..target }, choice)
                .map(Self::Plain);
        }
        Ok(Self::Atomics(Box::new(Atomics::compile(kernel, &buffers, target, choice)?)))
    }

    /// The program that was compiled first.
    fn program(&self) -> &Program {
        match self {
            Self::Plain(program) => program,
            Self::Atomics(atomics) => atomics.first(),
        }
    }

    /// The program that runs now and, if it has atomics on buffers, how it shares them.
    fn current(&self) -> (&Program, Option<Way>) {
        match self {
            Self::Plain(program) => (program, None),
            Self::Atomics(atomics) => {
                let (program, way) = atomics.last();
                (program, Some(way))
            }
        }
    }

    /// Runs a whole launch. If there is a `report`, the current program is compiled again so that it
    /// counts what it does. With atomics that have no locks, it then runs on one core.
    ///
    /// # Safety
    /// As for [`Atomics::run`], with the threads of the device that this was compiled for.
    unsafe fn run(
        &self,
        cores: &Cores<'_>,
        launch: &Invocation<'_>,
        spare: &Mutex<Option<MmapRaw>>,
        report: Option<&dyn Fn(Activity)>,
    ) -> Result<(), Fault> {
        let units = 0..self.program().kernel().grid(launch.threads).iter().product();
        let counting = report.and_then(|report| {
            let (program, way) = self.current();
            Some((program.counting()?, way, report))
        });
        let Some((program, way, report)) = counting else {
            // SAFETY: the caller's promise.
            return unsafe {
                match self {
                    Self::Plain(program) if Cores::is_short(program, &units) => {
                        cores.run_alone(program, launch, units)
                    }
                    Self::Plain(program) => cores.share(program, launch, units, |_| launch.args),
                    Self::Atomics(atomics) => atomics.run(cores, launch, &mut spare.lock()),
                }
            };
        };
        // SAFETY: the caller's promise, and cores share only a program that has all its locks.
        unsafe {
            match way {
                None | Some(Way::WithLocks) => {
                    cores.share(&program, launch, units, |_| launch.args)
                }
                Some(Way::Alone | Way::WithCopies) => cores.run_alone(&program, launch, units),
            }?;
        }
        let mut activity = program.activity().expect("it counts");
        activity.variant.extend(way.map(|way| format!(", {way}")));
        report(activity);
        Ok(())
    }
}

// SAFETY: the source is the kernel itself.
unsafe impl Generator for Cpu {
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        _: &GenerationContext,
        _: &CompileOptions,
    ) -> Result<Source> {
        Ok(Source::generated(kernel, Language::Ir, "", String::new()))
    }
}

// SAFETY: `Program` does what the kernel means.
unsafe impl Compiler for Cpu {
    fn is_slow(&self) -> bool {
        false
    }

    fn compile(
        &self,
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        let (Language::Ir, Some(kernel)) = (source.language, &source.kernel) else {
            let feature = format!("source code in {:?}", source.language).into();
            return Err(Error::Unsupported { device: "cpu".into(), feature });
        };
        if (context as &dyn Any).is::<CheckedContext>() {
            return Ok(Arc::new(CheckedKernel(kernel.clone())));
        }
        let refuse = |log: String| Error::Compile {
            kernel: source.name.clone(),
            code: None,
            log: log.into(),
        };
        let context = downcast::<CpuContext>(context)?;
        let isa = match &options.architecture {
            Some(name) => name.parse().map_err(|error: Error| refuse(error.to_string()))?,
            None => context.isa,
        };
        let mut target = Target::new(isa);
        target.registers = options.max_registers;
        target.vector_access = generation.vector_access;
        target.line_info = options.line_info;
        let mut code = Code::compile(kernel, target, context);
        // A program can enter its sandbox after it has opened the device.
        let is_named = context.is_isa_named || options.architecture.is_some();
        if code.is_err() && !is_named && must_interpret() {
            target.isa = Isa::Interpreter;
            code = Code::compile(kernel, target, context);
        }
        let (code, isa) = (code.map_err(refuse)?, target.isa);
        let cores = context.threads.count as u64;
        Ok(Arc::new(CpuKernel { code, cores, isa, runnable: isa.is_available() }))
    }
}

impl Executable for CpuKernel {
    fn listing(&self) -> String {
        self.code.current().0.listing()
    }

    fn size(&self) -> usize {
        match &self.code {
            Code::Plain(program) => program.size(),
            Code::Atomics(atomics) => atomics.size(),
        }
    }

    fn counts_activity(&self) -> bool {
        self.isa != Isa::Interpreter
    }

    fn cost(&self) -> Option<u64> {
        let threads =
            self.code.program().kernel().block().map_or(1, |block| block.iter().product());
        self.code.program().cost().map(|cost| cost.div_ceil(threads.into()))
    }

    fn scratch_bytes(&self, threads: [u64; 3]) -> u64 {
        match self.code.program().scratch_bytes() {
            ..=KEPT_SCRATCH => 0,
            bytes => {
                bytes as u64
                    * self.cores.min(self.code.program().kernel().grid(threads).iter().product())
            }
        }
    }
}

// SAFETY: the launch is done on return, and `Program` writes only to outputs.
unsafe impl Executor for Cpu {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        if let Some(kernel) = (executable as &dyn Any).downcast_ref::<CheckedKernel>() {
            // SAFETY: the caller's promise.
            return Ok(unsafe { kernel.launch(launch) }.map(|()| None)?);
        }
        let CpuStream { threads, spare } = downcast(stream as &dyn Any)?;
        let CpuKernel { code, isa, runnable, .. } = downcast(executable)?;
        let program = code.program();
        if !runnable {
            return Err(
                Error::Unsupported { device: "cpu".into(), feature: isa.name().into() }.into()
            );
        }
        let mut args = SmallVec::<[_; 8]>::new();
        for arg in launch.args {
            args.push(match *arg {
                RawArg::Scalar(value) => Arg { word: value.bits(), len: 0 },
                RawArg::Buffer { span, len } => Arg { word: address(span)? as u64, len },
            });
        }
        let Launch { threads: count, stop, scratch, report, .. } = *launch;
        let mut lent = None;
        if let Some(span) = scratch.filter(|_| program.scratch_bytes() > 0) {
            let (start, each) = (address(span)? as usize, program.scratch_bytes());
            // SAFETY: the span is this launch's and aligned, and these are disjoint parts of it.
            let part = |i| unsafe { Scratch::borrowed(start + i * each, each) };
            lent = Some(Mutex::new((0..span.bytes as usize / each).map(part).collect()));
        }
        let launch = Invocation { threads: count, args: &args, stop, print: &print_line };
        let cores = Cores { threads, lent };
        // SAFETY: the caller's promise, which includes that the kernel was compiled for this device,
        // and that nothing else uses the outputs.
        let result = unsafe { code.run(&cores, &launch, spare, report) };
        if stop.load(Relaxed) {
            return Err(Error::Cancelled.into());
        }
        Ok(result.map(|()| None)?)
    }
}
