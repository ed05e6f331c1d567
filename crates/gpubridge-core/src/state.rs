//! What all the parts of one open device share: its context, its description and its health.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use gpubridge_abstractions::{
    Config, Context, Counters, DeviceInfo, Error, Process, Provider, RawEvent, RawStream, Result,
};
use parking_lot::Mutex;

use crate::trace::Tracer;

/// What the layers below a queue know of it. Its jobs are numbered from 1, and retire in order.
pub(crate) trait Progress: Any + Send + Sync {
    /// The number of the last job that is known to be done.
    fn retired(&self) -> u64;

    /// Whether the driver has work of it that is not known to be done.
    fn is_in_flight(&self) -> bool;

    /// Makes it look again at whatever it is waiting for.
    fn wake(&self);
}

pub(crate) struct DeviceState {
    pub(crate) info: Arc<DeviceInfo>,
    pub(crate) config: Arc<Config>,
    pub(crate) process: Process,
    /// Held while a job finds its place among those of all the device's streams.
    pub(crate) order: Mutex<()>,
    queues: Mutex<Vec<Weak<dyn Progress>>>,
    lost: OnceLock<Error>,
    closed: OnceLock<()>,
    pub(crate) tracer: Tracer,
    pub(crate) context: Arc<dyn Context>,
    pub(crate) provider: Arc<dyn Provider>,
}

impl DeviceState {
    pub(crate) fn new(
        provider: &Arc<dyn Provider>,
        context: Arc<dyn Context>,
        mut info: DeviceInfo,
        config: &Arc<Config>,
    ) -> Arc<Self> {
        if let Some(grid) = config.max_grid {
            info.limits.grid = std::array::from_fn(|axis| grid[axis].min(info.limits.grid[axis]));
        }
        info.watchdog = config.watchdog.unwrap_or(info.watchdog);
        Arc::new(Self {
            context,
            info: Arc::new(info),
            config: config.clone(),
            process: Process::current(),
            order: Mutex::new(()),
            queues: Mutex::default(),
            lost: OnceLock::new(),
            closed: OnceLock::new(),
            tracer: Tracer::default(),
            provider: provider.clone(),
        })
    }

    pub(crate) fn counters(&self) -> &Counters {
        self.provider.counters()
    }

    /// Succeeds if the device takes new work.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.process.check()?;
        self.check_alive()?;
        self.closed.get().map_or(Ok(()), |()| Err(Error::ShutDown("device")))
    }

    /// Succeeds unless the device is lost.
    #[inline]
    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Succeeds if `what`, which belongs to this device, may be used on `user`.
    #[inline]
    pub(crate) fn check_same(&self, what: &'static str, user: &Self) -> Result<()> {
        if std::ptr::eq(self, user) {
            return Ok(());
        }
        let twin = if self.info.id == user.info.id { " of another runtime" } else { "" };
        let owner = format!("{}{twin}", self.info.id).into();
        Err(Error::WrongDevice { what, owner, user: user.info.id.as_str().into() })
    }

    /// Passes on a result of the back end. A fatal error marks the device as lost, and from then on
    /// every error is replaced by that first cause.
    #[inline]
    pub(crate) fn note_loss<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.first_cause(error))
    }

    /// [`note_loss`](Self::note_loss), for an error.
    #[cold]
    pub(crate) fn first_cause(&self, error: Error) -> Error {
        if matches!(error, Error::DeviceLost(_)) && self.lost.set(error.clone().fatal()).is_ok() {
            tracing::error!(device = self.info.id, cause = %error, "the device is lost");
            self.queues().iter().for_each(|queue| queue.wake());
        }
        self.lost.get().cloned().unwrap_or(error)
    }

    /// An error of this device, for another device's stream to give without counting as lost itself.
    pub(crate) fn as_peer(&self, error: Error) -> Error {
        let Error::DeviceLost(cause) = error else { return error };
        Error::PeerLost { device: self.info.id.as_str().into(), cause }
    }

    /// An event after all the work of `stream`. If the driver has none to give, this waits for that
    /// work, since there is no other way to tell when its memory is free.
    pub(crate) fn fence(&self, stream: &mut dyn RawStream) -> Arc<dyn RawEvent> {
        let event = self.note_loss(stream.record(false));
        event.unwrap_or_else(|_| Arc::new(Drained(stream.synchronize())))
    }

    pub(crate) fn add_queue(&self, queue: Weak<dyn Progress>) {
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(queue);
    }

    pub(crate) fn queues(&self) -> Vec<Arc<dyn Progress>> {
        self.queues.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Refuses further work.
    pub(crate) fn close(&self) {
        _ = self.closed.set(());
    }
}

/// How the work of a stream ended. It stands in for an event that could not be recorded.
struct Drained(Result<()>);

// SAFETY: the work had stopped when it was made.
unsafe impl RawEvent for Drained {
    fn wait(&self) -> Result<()> {
        self.0.clone()
    }

    fn is_complete(&self) -> bool {
        true
    }

    fn elapsed_since(&self, _: &dyn RawEvent) -> Result<Duration> {
        Err(Error::invalid("the event is not timed"))
    }
}
