//! A back end that behaves like a GPU's driver, and computes with the CPU's.
//!
//! Its memory is out of the host's reach, its compiler is slow, its faults come by receipt, and its
//! streams start nothing until an event is recorded. Tests can pause it, and make it fail.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use gpubridge_core::abstractions::task::{Promise, block_on};
use gpubridge_core::abstractions::*;
use gpubridge_core::{Scalar, Source};
use gpubridge_cpu::CpuProvider;
use parking_lot::Mutex;

/// The test's hold on the driver.
#[derive(Default)]
pub(crate) struct Controls {
    /// While this is locked, no stream makes progress.
    pub(crate) device: Mutex<()>,
    /// While this is locked, no compile ends.
    pub(crate) compiler: Mutex<()>,
    /// Once this is set, every event fails with it.
    pub(crate) failure: OnceLock<Error>,
    /// Makes launches do nothing.
    pub(crate) broken: AtomicBool,
    /// So many allocations will fail.
    pub(crate) refusals: AtomicUsize,
    /// The next of them drops this.
    pub(crate) parting: Mutex<Option<Box<dyn Send>>>,
    pub(crate) compiles: AtomicUsize,
    pub(crate) events: AtomicUsize,
    pub(crate) event_waits: AtomicUsize,
    pub(crate) live_allocations: AtomicUsize,
}

#[derive(Clone)]
pub(crate) struct Deferred {
    pub(crate) info: Result<DeviceInfo>,
    id: &'static str,
    cpu: Arc<CpuProvider>,
    context: Arc<dyn Context>,
    controls: Arc<Controls>,
}

impl Deferred {
    pub(crate) fn new(id: &'static str, controls: Arc<Controls>) -> Self {
        let cpu = Arc::new(CpuProvider::new().threads(1));
        let info = DeviceInfo::default().id(format!("{id}:0")).kind(AcceleratorKind::Other(id));
        let info = Ok(info.class(DeviceClass::Gpu).capabilities(Capabilities::BASELINE));
        Self { info, id, context: cpu.create_context(0).unwrap(), cpu, controls }
    }
}

// SAFETY: here and below, each part defers to the CPU's, and events follow the work before them.
unsafe impl Provider for Deferred {
    fn id(&self) -> &str {
        self.id
    }
    fn display_name(&self) -> &str {
        "a mock driver"
    }
    fn version(&self) -> &str {
        "1"
    }
    fn availability(&self) -> Result<()> {
        self.info.clone().map(drop)
    }
    fn create_context(&self, _: usize) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(self.clone()))
    }
    fn device_manager(&self) -> &dyn DeviceManager {
        self
    }
    fn generator(&self) -> Arc<dyn Generator> {
        self.cpu.generator()
    }
    fn compiler(&self) -> Arc<dyn Compiler> {
        Arc::new(self.clone())
    }
    fn executor(&self) -> Arc<dyn Executor> {
        Arc::new(self.clone())
    }
    fn allocator(&self) -> Arc<dyn Allocator> {
        Arc::new(self.clone())
    }
    fn counters(&self) -> &Counters {
        self.cpu.counters()
    }
}

impl DeviceManager for Deferred {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(vec![self.info.clone()?])
    }
}

// SAFETY: see above.
unsafe impl Context for Deferred {
    fn create_stream(&self) -> Result<Box<dyn RawStream>> {
        let (mut inner, controls) = (self.context.create_stream()?, self.controls.clone());
        let (device, commands) = mpsc::channel::<Command>();
        std::thread::spawn(move || {
            for command in commands {
                drop(controls.device.lock());
                command(&mut *inner);
            }
        });
        Ok(Box::new(LateStream { unflushed: Vec::new(), device, controls: self.controls.clone() }))
    }

    fn stages_transfers(&self) -> bool {
        true
    }
}

struct Remote(Arc<dyn Allocation>, Arc<Controls>);

// SAFETY: see above.
unsafe impl Allocation for Remote {}

impl Drop for Remote {
    fn drop(&mut self) {
        assert_eq!(Arc::strong_count(&self.0), 1, "memory was freed while a command used it");
        self.1.live_allocations.fetch_sub(1, SeqCst);
    }
}

// SAFETY: see above.
unsafe impl Allocator for Deferred {
    fn allocate(&self, _: &dyn Context, bytes: u64, at: Placement) -> Result<Box<dyn Allocation>> {
        if self.controls.refusals.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok() {
            self.controls.parting.lock().take();
            return Err(Error::OutOfMemory { requested: bytes.into(), available: None });
        }
        let memory = self.cpu.allocator().allocate(&*self.context, bytes, at)?;
        if at == Placement::Pinned {
            return Ok(memory);
        }
        self.controls.live_allocations.fetch_add(1, SeqCst);
        Ok(Box::new(Remote(memory.into(), self.controls.clone())))
    }
}

/// A span that a command owns.
struct Owned(Arc<dyn Allocation>, u64, u64);

impl Owned {
    fn new(span: Span<'_>) -> Self {
        Self(downcast::<Remote>(span.allocation).unwrap().0.clone(), span.offset, span.bytes)
    }

    fn filled(span: Span<'_>) -> Self {
        assert_ne!(span.bytes, 0, "empty work reached the driver");
        Self::new(span)
    }

    fn span(&self) -> Span<'_> {
        Span { allocation: &*self.0, offset: self.1, bytes: self.2 }
    }
}

type Command = Box<dyn FnOnce(&mut dyn RawStream) + Send>;

struct LateStream {
    unflushed: Vec<Command>,
    device: mpsc::Sender<Command>,
    controls: Arc<Controls>,
}

impl LateStream {
    fn defer(
        &mut self,
        run: impl FnOnce(&mut dyn RawStream) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.unflushed.push(Box::new(|inner| run(inner).unwrap()));
        Ok(())
    }
}

// SAFETY: see above.
#[allow(clippy::undocumented_unsafe_blocks, reason = "each passes its caller's promise on")]
unsafe impl RawStream for LateStream {
    fn is_async(&self) -> bool {
        true
    }

    unsafe fn copy(&mut self, to: Span<'_>, from: Span<'_>) -> Result<()> {
        let (to, from) = (Owned::filled(to), Owned::filled(from));
        self.defer(move |inner| unsafe { inner.copy(to.span(), from.span()) })
    }

    unsafe fn fill(&mut self, to: Span<'_>, value: Scalar) -> Result<()> {
        let to = Owned::filled(to);
        self.defer(move |inner| unsafe { inner.fill(to.span(), value) })
    }

    unsafe fn write(&mut self, to: Span<'_>, from: *const u8) -> Result<()> {
        let (to, from) = (Owned::filled(to), from as usize);
        self.defer(move |inner| unsafe { inner.write(to.span(), from as _) })
    }

    unsafe fn read(&mut self, to: *mut u8, from: Span<'_>) -> Result<()> {
        let (to, from) = (to as usize, Owned::filled(from));
        self.defer(move |inner| unsafe { inner.read(to as _, from.span()) })
    }

    fn record(&mut self, _: bool) -> Result<Arc<dyn RawEvent>> {
        self.controls.events.fetch_add(1, SeqCst);
        let reached = Arc::new(Promise::default());
        let event = LateEvent(reached.clone(), self.controls.clone());
        self.unflushed.push(Box::new(move |_| reached.set(Instant::now())));
        self.unflushed.drain(..).for_each(|command| self.device.send(command).unwrap());
        Ok(Arc::new(event))
    }

    fn synchronize(&mut self) -> Result<()> {
        self.record(false)?.wait()
    }

    fn wait_event(&mut self, event: &dyn RawEvent) -> Result<()> {
        self.controls.event_waits.fetch_add(1, SeqCst);
        let reached = downcast::<LateEvent>(event)?.0.clone();
        self.unflushed.push(Box::new(move |_| _ = block_on(reached.wait())));
        Ok(())
    }
}

struct LateEvent(Arc<Promise<Instant>>, Arc<Controls>);

// SAFETY: see above.
unsafe impl RawEvent for LateEvent {
    fn wait(&self) -> Result<()> {
        block_on(self.0.wait());
        self.1.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn is_complete(&self) -> bool {
        self.0.get().is_some()
    }

    fn elapsed_since(&self, earlier: &dyn RawEvent) -> Result<Duration> {
        let time = |event: &Self| *event.0.get().expect("an unfinished event was timed");
        Ok(time(self).saturating_duration_since(time(downcast(earlier)?)))
    }
}

struct Module(Arc<dyn Executable>);

impl Executable for Module {
    fn listing(&self) -> String {
        self.0.listing()
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

// SAFETY: see above.
unsafe impl Compiler for Deferred {
    fn compile(
        &self,
        _: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        self.controls.compiles.fetch_add(1, SeqCst);
        drop(self.controls.compiler.lock());
        let inner = self.cpu.compiler().compile(&*self.context, source, generation, options)?;
        Ok(Arc::new(Module(inner)))
    }
}

struct Slot(mpsc::Receiver<Result<(), LaunchError>>);

impl Receipt for Slot {
    fn redeem(self: Box<Self>) -> Result<(), LaunchError> {
        self.0.try_recv().expect("a receipt was redeemed early")
    }
}

// SAFETY: see above.
unsafe impl Executor for Deferred {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        assert!(!launch.threads.contains(&0), "empty work reached the driver");
        if self.controls.broken.load(SeqCst) {
            return Ok(None);
        }
        let own = |arg: &RawArg<'_>| match *arg {
            RawArg::Scalar(value) => Err(value),
            RawArg::Buffer { span, len } => Ok((Owned::new(span), len)),
        };
        let args: Vec<_> = launch.args.iter().map(own).collect();
        let (executor, code) = (self.cpu.executor(), downcast::<Module>(executable)?.0.clone());
        let (Launch { threads, block, limits: &limits, .. }, (report, slot)) =
            (*launch, mpsc::channel());
        let stream: &mut LateStream = (stream as &mut dyn Any).downcast_mut().unwrap();
        stream.defer(move |inner| {
            let args = args.iter().map(|arg| match arg {
                Err(value) => RawArg::Scalar(*value),
                Ok((buffer, len)) => RawArg::Buffer { span: buffer.span(), len: *len },
            });
            let (args, stop) = (&args.collect::<Vec<_>>(), &AtomicBool::new(false));
            let mut launch = Launch::new(threads, args, &limits, stop);
            launch.block = block;
            // SAFETY: the caller's promise.
            _ = report.send(unsafe { executor.launch(inner, &*code, &launch) }.map(drop));
            Ok(())
        })?;
        Ok(Some(Box::new(Slot(slot))))
    }
}
