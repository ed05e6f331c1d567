//! The handle through which all work is enqueued.

mod across;
mod ahead;
mod launch;
mod transfer;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpubridge_abstractions::task::unblock;

use crate::event::Mark;
use crate::kernel::Settings;
use crate::queue::{Bounds, Owner, Point, Queue, Work};
use crate::{
    AcceleratorKind, CancelToken, CompileOptions, Completion, Device, DeviceClass, Error, Event,
    GenerationContext, NativeHandle, Result, Schedule,
};

/// A queue of work on one device, which runs in order.
///
/// Enqueuing waits for neither the device nor a slow compiler, but blocks while the stream is at its
/// [cap](Self::ready). Work on different streams may overlap, except where one writes what the other
/// touches: that runs in the order in which it was enqueued.
///
/// Errors follow the data. A call fails at once if it can never work. Otherwise a failure is given by
/// the work's [`Completion`], and by reading its outputs, or anything computed from them, until they
/// are overwritten. Other work goes on.
///
/// Clones are the same stream, and can be shared among threads. They also share their failures, as
/// [`synchronize`](Self::synchronize) explains.
#[derive(Clone)]
pub struct Stream {
    queue: Arc<Queue>,
    owner: Owner,
    cancel: Option<CancelToken>,
    settings: Option<Arc<Settings>>,
    device: Device,
}

impl Stream {
    pub(crate) fn new(device: &Device, queue: Arc<Queue>) -> Self {
        Self {
            queue,
            owner: Owner::default(),
            cancel: None,
            settings: None,
            device: device.clone(),
        }
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A number that no other stream in this process has.
    pub fn id(&self) -> u64 {
        self.queue.id
    }

    /// The driver's handle. Work that is still held back here has not reached the driver's stream.
    pub fn native_handle(&self) -> Option<NativeHandle> {
        self.queue.native_handle
    }

    /// Whether it is its device's [default stream](Device::default_stream).
    pub fn is_default(&self) -> bool {
        Arc::ptr_eq(&self.queue, self.device.default_queue())
    }

    /// Whether all the work enqueued so far has ended.
    pub fn is_completed(&self) -> bool {
        self.queue.end().query()
    }

    /// Whether the device runs work by itself, behind a driver. If not, host threads run it; the
    /// stream is used in the same way.
    pub fn supports_async(&self) -> bool {
        self.queue.is_async
    }

    /// A handle on the same stream, whose work and waits `token` cancels.
    #[must_use]
    pub fn with_cancel(&self, token: &CancelToken) -> Self {
        Self { cancel: Some(token.clone()), ..self.clone() }
    }

    /// A handle on the same stream, which compiles with these options.
    #[must_use]
    pub fn with_options(&self, options: CompileOptions) -> Self {
        self.with_settings(|settings| settings.options = options)
    }

    /// A handle on the same stream, which generates code for this context.
    #[must_use]
    pub fn with_context(&self, context: GenerationContext) -> Self {
        self.with_settings(|settings| settings.generation = context)
    }

    pub(crate) fn cancel_token(&self) -> Option<&CancelToken> {
        self.cancel.as_ref()
    }

    pub(crate) fn with_settings_of(&self, other: &Self) -> Self {
        Self { settings: other.settings.clone(), ..self.clone() }
    }

    /// How named operations lay out their work on this handle.
    pub fn schedule(&self) -> Schedule {
        let info = self.device.info();
        let is_jit = info.kind == AcceleratorKind::Cpu && info.class == DeviceClass::Cpu;
        let chosen = self.settings.as_ref().and_then(|settings| settings.generation.schedule);
        chosen.unwrap_or(if is_jit { Schedule::Cpu } else { Schedule::Gpu })
    }

    fn with_settings(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = self.settings.as_deref().cloned().unwrap_or_default();
        change(&mut settings);
        Self { settings: settings.normalize(self.device.backend()), ..self.clone() }
    }

    /// Waits until enqueuing would not block. A stream is at its cap when it holds
    /// [`max_pending`](field@crate::Config::max_pending) operations, or several that allocated more than
    /// an eighth of the pool's limit. While a [`Signal`](crate::Signal) or a callback stalls a full
    /// stream, its cap rises, since the producer may be what they wait for.
    pub async fn ready(&self) -> Result<()> {
        self.check()?;
        self.queue.room(self.cancel.as_ref()).await
    }

    /// Makes `event` stand for the moment when the work enqueued so far has ended.
    pub fn record(&self, event: &Event) -> Result<()> {
        self.admit()?;
        event.set(Mark::Stream(self.enqueue(Work::Record, Bounds::new())?, self.device.clone()));
        Ok(())
    }

    /// Makes an event, and [records](Self::record) it.
    pub fn record_event(&self) -> Result<Event> {
        let event = Event::new();
        self.record(&event).map(|()| event)
    }

    /// Holds back later work until `event`, which may be another device's, has completed.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        self.admit()?;
        let (work, after) = match event.mark()? {
            Mark::Stream(completion, _) => (Work::Nothing, Some(completion.point)),
            Mark::Host(signal) => (Work::Await(signal), None),
        };
        self.queue.enqueue(work, Bounds::new(), after, &self.owner, self.cancel.as_ref()).map(drop)
    }

    /// Calls `callback` after earlier work has ended and before later work begins, on a thread of
    /// the stream's own. It may enqueue work; waiting for later work of this stream, or for a callback
    /// that waits for this one, gives [`Error::Deadlock`]. If it panics, that is its completion's error.
    pub fn callback(&self, callback: impl FnOnce() + Send + 'static) -> Result<Completion> {
        self.admit()?;
        self.enqueue(Work::Callback(Box::new(callback)), Bounds::new())
    }

    /// Blocks until the work enqueued so far has ended, and reports the oldest failure of this
    /// handle's work that nobody has seen.
    ///
    /// Clones, and the handles that `with_cancel` and its like derive, count as this handle. Each
    /// call of [`Device::default_stream`] gives a separate one. When a handle and all that count as
    /// it have been dropped, its failures go to whichever handle of the stream asks next.
    pub fn synchronize(&self) -> Result<()> {
        self.wait_for_end()?;
        self.queue.report(Some(&self.owner))
    }

    pub(crate) fn wait_for_end(&self) -> Result<()> {
        self.queue.end().wait(None, self.cancel.as_ref())
    }

    /// [`synchronize`](Self::synchronize), as a future.
    pub async fn synchronize_async(&self) -> Result<()> {
        self.completion(self.queue.end()).await?;
        self.queue.report(Some(&self.owner))
    }

    /// Refuses further work on every handle of this stream, waits for what there is, and reports as
    /// [`synchronize`](Self::synchronize) does. After `timeout` it stops and fails what it can, and
    /// gives [`Error::Timeout`].
    pub async fn shutdown(&self, timeout: Duration) -> Result<()> {
        self.device.backend().process.check()?;
        let (end, owner) = (self.queue.close(), self.owner.clone());
        unblock(move || drain(Ok(()), &[end], Some(&owner), timeout)).await?
    }

    /// Succeeds if new work could be taken on.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.device.backend().check()?;
        self.cancel.as_ref().map_or(Ok(()), CancelToken::check)
    }

    /// What every call does before it allocates or enqueues.
    #[inline]
    pub(crate) fn admit(&self) -> Result<()> {
        self.check()?;
        self.queue.admit(self.cancel.as_ref())
    }

    #[inline]
    pub(crate) fn enqueue(&self, work: Work, args: Bounds) -> Result<Completion> {
        let mut buffers = args.iter().filter_map(|arg| arg.buffer());
        buffers.try_for_each(|(view, _)| view.check_device(&self.device))?;
        self.queue.enqueue(work, args, None, &self.owner, self.cancel.as_ref())
    }

    /// A completion that has no errors of its own.
    fn completion(&self, point: Point) -> Completion {
        Completion::new(point, Arc::default(), self.cancel.as_ref())
    }
}

/// Waits for the ends of closed queues, abandons those that are late, and gives the first error,
/// which may be in `result` already. Failures after that one stay unseen.
pub(crate) fn drain(
    mut result: Result<()>,
    ends: &[Point],
    asker: Option<&Owner>,
    timeout: Duration,
) -> Result<()> {
    let start = Instant::now();
    for end in ends {
        let left = timeout.saturating_sub(start.elapsed());
        if end.wait(Some(left), None).is_ok() {
            result = result.and_then(|()| end.queue.report(asker));
        } else {
            end.queue.abandon();
            result = result.and(Err(Error::Timeout(timeout)));
        }
    }
    result
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream(#{} on {})", self.id(), self.device.id())
    }
}
