//! A kernel that is compiled, or on its way to being.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Duration;

use gpubridge_abstractions::task::Promise;
use gpubridge_abstractions::{Executable, Executor};

use super::Callee;
use super::persist::Unsaved;
use crate::cancel::Listener;
use crate::ir::{Fault, Inst, Kernel, Param, ParamKind, Space};
use crate::memory::Mode;
use crate::queue::Bound;
use crate::{Call, CancelToken, Device, Error, NativeHandle, Result};

/// What a launch must match. It is known before the kernel is compiled.
pub(crate) struct Signature {
    pub(crate) block: Option<[u32; 3]>,
    params: Vec<Param>,
    /// Whether the kernel reads each parameter's buffer.
    reads: Vec<bool>,
}

impl Signature {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let mut reads = vec![false; kernel.params().len()];
        kernel.body().walk(&mut |inst| {
            if let Some(at) = inst.access().filter(|_| !matches!(inst, Inst::Store { .. }))
                && let Space::Buffer(param) = kernel.memory(at.memory).space
            {
                reads[param as usize] = true;
            }
        });
        Self { block: kernel.block(), params: kernel.params().to_vec(), reads }
    }

    /// Checks the arguments of a launch, and notes how each buffer is used.
    pub(crate) fn bind(&self, kernel: &str, args: &mut [Bound]) -> Result<()> {
        if args.len() != self.params.len() {
            let (expected, found) = (self.params.len(), args.len());
            let message = format!("kernel `{kernel}` takes {expected} arguments, but got {found}");
            return Err(Error::invalid(message));
        }
        for ((param, &reads), arg) in self.params.iter().zip(&self.reads).zip(args) {
            match (param.kind, &mut *arg) {
                (ParamKind::Scalar, Bound::Scalar(value)) if value.ty() == param.ty => {}
                (ParamKind::Input, Bound::Buffer(view, mode)) if view.ty == param.ty => {
                    *mode = Mode::Read;
                }
                (ParamKind::Output, Bound::Buffer(view, mode))
                    if view.ty == param.ty && mode.writes() =>
                {
                    *mode = if reads { Mode::Update } else { Mode::Write };
                }
                (kind, _) => {
                    let Param { name, ty, .. } = param;
                    let wanted = match kind {
                        ParamKind::Scalar => format!("{ty}"),
                        ParamKind::Input => format!("&[{ty}]"),
                        ParamKind::Output => format!("&mut [{ty}]"),
                    };
                    return Err(Error::invalid(format!(
                        "kernel `{kernel}` takes `{name}: {wanted}`, but got {arg:?}"
                    )));
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Code {
    pub(crate) executable: Arc<dyn Executable>,
    pub(crate) executor: Arc<dyn Executor>,
    /// What the generator was given, which its faults refer to.
    pub(crate) kernel: Option<Arc<Kernel>>,
    /// The kernel before its math functions were expanded, if it had any, for the profiler.
    pub(crate) with_math: Option<Box<Kernel>>,
    /// What making it took.
    pub(crate) time: Duration,
    /// Where it goes on disk after its first run.
    pub(super) unsaved: Option<Unsaved>,
}

pub(crate) struct Compiled {
    pub(super) id: u64,
    pub(crate) name: Arc<str>,
    /// A user's own code has none.
    pub(crate) signature: Option<Signature>,
    pub(super) code: Promise<Result<Code>>,
    runs: AtomicU64,
    timed_runs: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Compiled {
    pub(super) fn new(name: &str, signature: Option<Signature>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (code, runs, timed_runs, nanoseconds) = Default::default();
        let id = IDS.fetch_add(1, Relaxed);
        Arc::new(Self { id, name: name.into(), signature, code, runs, timed_runs, nanoseconds })
    }

    pub(crate) fn imported(
        name: &str,
        executable: Arc<dyn Executable>,
        executor: Arc<dyn Executor>,
    ) -> Arc<Self> {
        let compiled = Self::new(name, None);
        let (kernel, with_math, time, unsaved) = Default::default();
        compiled.code.set(Ok(Code { executable, executor, kernel, with_math, time, unsaved }));
        compiled
    }

    /// Whether compiling has ended, well or badly.
    pub(crate) fn is_ready(&self) -> bool {
        self.code.get().is_some()
    }

    /// How compiling ended; or `waker` is woken when it does.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<Result<()>> {
        self.code.poll(waker).map(|_| self.code().map(drop))
    }

    /// How compiling ends, unless the token is cancelled first.
    pub(crate) async fn ready(&self, cancel: Option<&CancelToken>) -> Result<()> {
        let mut listener = Listener::new(cancel);
        poll_fn(|task| listener.guard(self.poll(task.waker()), task.waker())).await
    }

    /// The code, once it [is ready](Self::is_ready).
    #[inline]
    pub(crate) fn code(&self) -> Result<&Code> {
        self.code.get().expect("compiling has ended").as_ref().map_err(Error::clone)
    }

    pub(crate) fn cost(&self) -> Option<u64> {
        self.code.get()?.as_ref().ok()?.executable.cost()
    }

    pub(crate) fn count_run(&self, time: Option<Duration>) {
        if self.runs.fetch_add(1, Relaxed) == 0
            && let Ok(Code { unsaved: Some(unsaved), .. }) = self.code()
        {
            super::postponed::add(unsaved);
        }
        if let Some(time) = time {
            self.timed_runs.fetch_add(1, Relaxed);
            self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }

    /// Puts a fault of a launch with these arguments in the user's terms.
    #[cold]
    pub(crate) fn explain(&self, fault: Fault, args: &[Bound]) -> Error {
        let len = |param: usize| args[param].buffer().map_or(0, |(view, _)| view.len as u64);
        match self.code().ok().and_then(|code| code.kernel.as_ref()) {
            Some(kernel) => Error::from_fault(kernel, fault, len),
            None => Error::Check { kernel: self.name.clone(), report: fault.to_string().into() },
        }
    }
}

/// A kernel that is ready to run on one device, whichever back end that has. It works for as long
/// as it is held, whatever becomes of the cache.
#[derive(Clone)]
pub struct CompiledKernel {
    pub(crate) compiled: Arc<Compiled>,
    device: Device,
}

impl CompiledKernel {
    /// `compiled` has compiled successfully.
    pub(crate) fn new(device: &Device, compiled: Arc<Compiled>) -> Self {
        Self { compiled, device: device.clone() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.compiled.name
    }

    /// A number that no other compiled kernel in this process has.
    pub fn id(&self) -> u64 {
        self.compiled.id
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its parameters, unless it is a user's own code.
    pub fn params(&self) -> Option<&[Param]> {
        Some(&self.compiled.signature.as_ref()?.params)
    }

    /// How many of its launches have succeeded.
    pub fn run_count(&self) -> u64 {
        self.compiled.runs.load(Relaxed)
    }

    /// How many of those were timed, and the device's time for them all. Launches are timed by
    /// [`execute`](crate::KernelManager::execute), and under [`profiling`](field@crate::Config::profiling).
    pub fn run_time(&self) -> Option<(u64, Duration)> {
        let runs = self.compiled.timed_runs.load(Relaxed);
        (runs > 0).then(|| (runs, Duration::from_nanos(self.compiled.nanoseconds.load(Relaxed))))
    }

    /// The back end's own form of it.
    pub fn executable(&self) -> &Arc<dyn Executable> {
        &self.compiled.code().expect("only sound kernels get a handle").executable
    }

    /// Its code as people read it: assembly, PTX or OpenCL C.
    pub fn listing(&self) -> String {
        self.executable().listing()
    }

    /// The driver's handle for the function.
    pub fn native_handle(&self) -> Option<NativeHandle> {
        self.executable().native_handle()
    }

    /// A call of it, without arguments yet.
    pub fn call<'a>(&self) -> Call<'a> {
        Call::of(Callee::Compiled(self.clone()))
    }
}

impl fmt::Debug for CompiledKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CompiledKernel({:?}, #{} on {})", self.name(), self.id(), self.device.id())
    }
}
