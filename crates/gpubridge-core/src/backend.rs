//! What a device's queues and buffers share: its context, its pools and its health.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpubridge_abstractions::{Context, Placement, Process, Provider, RawEvent, RawStream};
use parking_lot::Mutex;

use crate::memory::{Lease, Pool};
use crate::p2p::Links;
use crate::profile::Peaks;
use crate::queue::{Point, Queue, Staging};
use crate::timeline::{self, Watch};
use crate::{Config, DeviceInfo, DiskCache, Error, Result};

/// The most page-locked memory that a device keeps. Transfers past it use ordinary memory.
const PINNED_LIMIT: u64 = 512 << 20;

/// How long an allocation that does not fit waits for pending work to let go of dropped buffers.
const RECLAIM_PATIENCE: Duration = Duration::from_secs(1);

/// How the work of a stream ended, which stands for an event that could not be recorded.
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

pub(crate) struct Backend {
    pub(crate) info: Arc<DeviceInfo>,
    pub(crate) config: Arc<Config>,
    pub(crate) process: Process,
    pub(crate) memory: Arc<Pool>,
    pinned: Option<Arc<Pool>>,
    /// Held while an operation finds its place among those of all the device's streams.
    pub(crate) order: Mutex<()>,
    queues: Mutex<Vec<Weak<Queue>>>,
    pub(crate) links: Links,
    lost: OnceLock<Error>,
    closed: OnceLock<()>,
    disk_cache: OnceLock<Option<Arc<DiskCache>>>,
    pub(crate) peaks: Peaks,
    pub(crate) watch: Watch,
    pub(crate) context: Arc<dyn Context>,
    pub(crate) provider: Arc<dyn Provider>,
}

impl Backend {
    pub(crate) fn open(
        provider: &Arc<dyn Provider>,
        index: usize,
        mut info: DeviceInfo,
        config: &Arc<Config>,
    ) -> Result<Arc<Self>> {
        if let Some(grid) = config.max_grid {
            info.limits.grid = std::array::from_fn(|axis| grid[axis].min(info.limits.grid[axis]));
        }
        let context = provider.create_context(index)?;
        let limit = config.pool_limit.or(info.limits.memory).unwrap_or(u64::MAX);
        let pool = |placement, limit| Pool::new(provider, &context, placement, limit);
        let watch = Watch::default();
        timeline::from_environment().inspect(|timeline| watch.set(timeline, true));
        Ok(Arc::new(Self {
            info: Arc::new(info),
            config: config.clone(),
            process: Process::current(),
            memory: pool(Placement::Device, limit),
            pinned: context.stages_transfers().then(|| pool(Placement::Pinned, PINNED_LIMIT)),
            order: Mutex::new(()),
            queues: Mutex::default(),
            links: Links::default(),
            lost: OnceLock::new(),
            closed: OnceLock::new(),
            disk_cache: OnceLock::new(),
            peaks: Peaks::default(),
            watch,
            context,
            provider: provider.clone(),
        }))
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

    /// Passes on what the back end returned, and notices if that was fatal.
    #[inline]
    pub(crate) fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::DeviceLost(_) => self.lose(error),
            error => self.lost.get().cloned().unwrap_or(error),
        })
    }

    /// Marks the device as lost, and gives the first cause.
    #[cold]
    fn lose(&self, cause: Error) -> Error {
        if self.lost.set(cause.clone().fatal()).is_ok() {
            tracing::error!(device = self.info.id, %cause, "the device is lost");
            self.queues().iter().for_each(|queue| queue.wake_worker());
        }
        self.lost.get().cloned().unwrap_or(cause)
    }

    /// An event after all the work of `stream`. If the driver has none to give, this waits for that
    /// work, since there is no other way to tell when its memory is free.
    pub(crate) fn fence(&self, stream: &mut dyn RawStream) -> Arc<dyn RawEvent> {
        self.watch(stream.record(false)).unwrap_or_else(|_| Arc::new(Drained(stream.synchronize())))
    }

    /// An error of this device, as another's stream gives it: that one must not count as lost.
    pub(crate) fn as_peer(&self, error: Error) -> Error {
        let Error::DeviceLost(cause) = error else { return error };
        Error::PeerLost { device: self.info.id.as_str().into(), cause }
    }

    pub(crate) fn compiler_threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.config.concurrency.unwrap_or_else(cores)
    }

    /// The disk cache, unless it is switched off or cannot be set up.
    pub(crate) fn disk_cache(&self) -> Option<&Arc<DiskCache>> {
        let open = || {
            let disk = DiskCache::new(&self.config).inspect_err(|error| tracing::warn!("{error}"));
            disk.ok().filter(|disk| disk.limit() > 0).map(Arc::new)
        };
        self.disk_cache.get_or_init(open).as_ref()
    }

    pub(crate) fn adopt(&self, queue: &Arc<Queue>) {
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(queue));
    }

    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        self.queues.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Refuses further work, and gives the end of each queue.
    pub(crate) fn close(&self) -> Vec<Point> {
        _ = self.closed.set(());
        self.queues().iter().map(Queue::close).collect()
    }

    /// Leases device memory.
    pub(crate) fn lease(&self, bytes: u128) -> Result<Lease> {
        if bytes > self.memory.limit().into() {
            return Err(self.memory.exhausted(bytes));
        }
        let bytes = bytes as u64;
        Error::check_limit("bytes in one buffer", bytes, self.info.limits.allocation)?;
        let returns = self.memory.returns();
        match self.watch(self.memory.lease(bytes)) {
            // Work that has just finished is no longer pending, but its memory is back.
            Err(Error::OutOfMemory { .. })
                if self.reclaim() || self.memory.returns() != returns =>
            {
                self.watch(self.memory.lease(bytes))
            }
            result => result,
        }
    }

    /// Gives pending work a moment to finish, and says whether there was any.
    #[cold]
    fn reclaim(&self) -> bool {
        let start = Instant::now();
        let ends = self.queues().iter().map(Queue::end).collect::<Vec<_>>();
        let pending = ends.iter().filter(|end| !end.is_done());
        let waited = pending
            .map(|end| end.wait(Some(RECLAIM_PATIENCE.saturating_sub(start.elapsed())), None));
        waited.count() > 0
    }

    /// Page-locked memory for a transfer, if the device wants some and there is some.
    pub(crate) fn pinned(&self, bytes: u64) -> Option<Staging> {
        self.pinned.as_ref()?.lease(bytes).ok().map(Staging::Pinned)
    }

    pub(crate) fn count_upload(&self, bytes: u64) {
        self.provider.counters().bytes_uploaded.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn trim(&self) -> u64 {
        self.pinned.iter().for_each(|pool| _ = pool.trim());
        self.memory.trim()
    }
}
