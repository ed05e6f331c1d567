//! A kernel that is compiled, or on its way to being.

use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use gpubridge_abstractions::ir::analysis::{Definitions, Loop};
use gpubridge_abstractions::ir::{Inst, Kernel, Param, Space};
use gpubridge_abstractions::task::Promise;
use gpubridge_abstractions::{Error, Executable, Executor, Result};

use super::forecast::Forecast;
use super::persist::Unsaved;
use super::postponed;
use super::toolchain::Toolchain;
use crate::cancel::{CancelToken, Listener, park_on};

/// What a launch must match. It is known before the kernel is compiled.
pub(crate) struct Signature {
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) params: Vec<Param>,
    /// Whether the kernel reads each parameter's buffer.
    pub(crate) reads: Vec<bool>,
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
}

pub(crate) struct Code {
    pub(crate) executable: Arc<dyn Executable>,
    pub(crate) executor: Arc<dyn Executor>,
    /// Whether the executor is the back end's own, whose launches its graphs can hold.
    pub(crate) has_own_executor: bool,
    /// What the generator was given, which its faults refer to.
    pub(crate) kernel: Option<Arc<Kernel>>,
    /// The kernel before its math functions were expanded, if it had any, for the profiler.
    pub(crate) with_math: Option<Box<Kernel>>,
    /// How long it took to make.
    pub(crate) time: Duration,
    /// Where it goes on disk after its first run.
    pub(super) unsaved: Option<Unsaved>,
}

impl Code {
    pub(super) fn new(executable: Arc<dyn Executable>, tools: Toolchain) -> Self {
        Self {
            executable,
            executor: tools.executor,
            has_own_executor: tools.has_own_executor,
            kernel: None,
            with_math: None,
            time: Duration::ZERO,
            unsaved: None,
        }
    }
}

pub(crate) struct Compiled {
    pub(crate) id: u64,
    pub(crate) name: Arc<str>,
    /// A user's own code has none.
    pub(crate) signature: Option<Signature>,
    pub(super) code: Promise<Result<Code>>,
    forecast: OnceLock<Forecast>,
    has_open_loop: OnceLock<bool>,
    runs: AtomicU64,
    timed_runs: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Compiled {
    pub(super) fn new(name: &str, signature: Option<Signature>) -> Arc<Self> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let (code, forecast, has_open_loop, runs, timed_runs, nanoseconds) = Default::default();
        let id = IDS.fetch_add(1, Relaxed);
        Arc::new(Self {
            id,
            name: name.into(),
            signature,
            code,
            forecast,
            has_open_loop,
            runs,
            timed_runs,
            nanoseconds,
        })
    }

    /// A kernel that a back end has compiled by itself.
    pub(crate) fn imported(
        name: &str,
        executable: Arc<dyn Executable>,
        tools: Toolchain,
    ) -> Arc<Self> {
        let compiled = Self::new(name, None);
        compiled.code.set(Ok(Code::new(executable, tools)));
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

    /// [`ready`](Self::ready), but blocking.
    pub(crate) fn wait(&self, cancel: Option<&CancelToken>) -> Result<()> {
        park_on(None, cancel, |waker| self.poll(waker))
    }

    /// The code, once it [is ready](Self::is_ready).
    #[inline]
    pub(crate) fn code(&self) -> Result<&Code> {
        self.code.get().expect("compiling has ended").as_ref().map_err(Error::clone)
    }

    /// The IR that its code was generated from.
    pub(crate) fn ir(&self) -> Option<&Kernel> {
        self.code.get()?.as_ref().ok()?.kernel.as_deref()
    }

    /// What is known of its launches' times. A user's own code has nothing, since it cannot run in pieces.
    pub(crate) fn forecast(&self) -> Option<&Forecast> {
        self.ir().map(|kernel| self.forecast.get_or_init(|| Forecast::new(kernel)))
    }

    /// Whether it has a loop that no counter bounds, and that may thus never end on the wrong data.
    pub(crate) fn has_open_loop(&self) -> bool {
        let Some(kernel) = self.ir() else { return false };
        *self.has_open_loop.get_or_init(|| {
            let definitions = Definitions::new(kernel);
            let is_open = |it: Loop<'_, '_>| it.counted().next().is_none();
            kernel.any(|inst| Loop::of(&definitions, inst).is_some_and(is_open))
        })
    }

    pub(crate) fn cost(&self) -> Option<u64> {
        self.code.get()?.as_ref().ok()?.executable.cost()
    }

    #[inline]
    pub(crate) fn count_run(&self, time: Option<Duration>) {
        if self.runs.fetch_add(1, Relaxed) == 0
            && let Ok(Code { unsaved: Some(unsaved), .. }) = self.code()
        {
            postponed::add(unsaved);
        }
        if let Some(time) = time {
            self.timed_runs.fetch_add(1, Relaxed);
            self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }

    pub(crate) fn run_count(&self) -> u64 {
        self.runs.load(Relaxed)
    }

    /// How many runs were timed, and their total time.
    pub(crate) fn run_time(&self) -> Option<(u64, Duration)> {
        let runs = self.timed_runs.load(Relaxed);
        (runs > 0).then(|| (runs, Duration::from_nanos(self.nanoseconds.load(Relaxed))))
    }
}
