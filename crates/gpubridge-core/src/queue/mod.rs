//! The scheduler: one first-in, first-out queue of jobs for each stream.
//!
//! A job is one call's command list. It gets a sequence number when it is **enqueued**, and learns
//! then which jobs of other queues it has a hazard with. It is **submitted** to the back end once
//! nothing stands in its way, and **retired** when it is known to be done; each happens in order.
//! Until then it owns all that it uses. On a synchronous back end, submitting runs it and retires it.
//!
//! Any thread may push a queue forward: an enqueuer submits what costs it nothing, a waiter does the
//! work that it would otherwise wait for, and the queue's own worker does the rest.
//!
//! Locks are taken in this order: a device's `order` (two by address); `raw` or `retiring`; `state`;
//! a buffer's history; its restrictions. A graph's lock is taken under `raw`, and nothing is locked
//! under the pool's. No thread holds the locks of two queues, and none is held during a callback.

mod backpressure;
mod dispatch;
mod execute;
mod failures;
mod job;
mod position;
mod replay;
mod retire;
mod traced;
mod worker;

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};
#[cfg(not(shuttle))]
use std::{sync::atomic::AtomicU64, thread::Thread};

use gpubridge_abstractions::ir::Type;
use gpubridge_abstractions::{Error, NativeHandle, RawEvent, RawStream, Result};
use parking_lot::Mutex;
#[cfg(shuttle)]
use shuttle::{sync::atomic::AtomicU64, thread::Thread};

use self::backpressure::Full;
use self::dispatch::Role;
use self::failures::Failures;
pub(crate) use self::failures::Owner;
use self::job::Job;
pub(crate) use self::job::{Commands, HostWork, Outcome, Work};
pub(crate) use self::position::{Position, drain, is_in_callback};
pub(crate) use self::replay::Replay;
use crate::cancel::CancelToken;
use crate::memory::{Memory, QueueKey, View};
use crate::state::{DeviceState, Progress};

/// How long an allocation that does not fit waits for pending jobs to let go of dropped buffers.
const RECLAIM_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Queue {
    pub(crate) id: u64,
    pub(crate) is_async: bool,
    pub(crate) native_handle: Option<NativeHandle>,
    device: Arc<DeviceState>,
    memory: Arc<Memory>,
    // The number of the last job to reach each stage. They count from 1.
    enqueued: AtomicU64,
    submitted: AtomicU64,
    retired: AtomicU64,
    /// Bytes that were allocated for pending jobs.
    allocated: AtomicU64,
    /// Cancelled when a shutdown runs out of time.
    abandoned: CancelToken,
    state: Mutex<State>,
    raw: Mutex<Box<dyn RawStream>>,
    /// Held while one job of an asynchronous stream is retired.
    retiring: Mutex<()>,
    worker: OnceLock<Thread>,
}

#[derive(Default)]
struct State {
    /// Enqueued, and not yet submitted.
    waiting: VecDeque<Box<Job>>,
    /// Submitted, and not yet retired.
    in_flight: VecDeque<Box<Job>>,
    /// Events in the back end's stream, each with the last job before it.
    fences: VecDeque<(u64, Arc<dyn RawEvent>)>,
    /// Who to wake when which job retires. The rest of the key tells wakers apart.
    wakers: BTreeMap<(u64, [usize; 2]), Waker>,
    failures: Failures,
    /// The last job that the host can hold up: a callback, or one that waits for a signal or
    /// for another queue.
    last_gate: u64,
    /// The callback that is running.
    calling: Option<u64>,
    /// What that callback waits for, or has polled.
    awaited: Vec<Position>,
    full: Option<Full>,
    /// Whether a timer is about to wake all of `wakers`.
    timer_set: bool,
    /// Whether some thread is submitting.
    dispatching: bool,
    /// Whether the worker will sleep until it is woken.
    worker_parked: bool,
    closed: bool,
}

impl State {
    fn check_open(&self) -> Result<()> {
        if self.closed { Err(Error::ShutDown("stream")) } else { Ok(()) }
    }
}

impl Queue {
    /// A queue over one of the device's raw streams.
    pub(crate) fn new(memory: &Arc<Memory>, raw: Box<dyn RawStream>) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        let queue = Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            is_async: raw.is_async(),
            native_handle: raw.native_handle(),
            device: memory.device.clone(),
            memory: memory.clone(),
            enqueued: AtomicU64::new(0),
            submitted: AtomicU64::new(0),
            retired: AtomicU64::new(0),
            allocated: AtomicU64::new(0),
            abandoned: CancelToken::new(),
            state: Mutex::default(),
            raw: Mutex::new(raw),
            retiring: Mutex::new(()),
            worker: OnceLock::new(),
        });
        queue.start_worker()?;
        memory.device.add_queue(Arc::<Self>::downgrade(&queue));
        Ok(queue)
    }

    fn of(progress: Arc<dyn Progress>) -> Arc<Self> {
        let any: Arc<dyn Any + Send + Sync> = progress;
        any.downcast().expect("only queues have progress")
    }

    /// All the queues of a device.
    pub(crate) fn all(device: &DeviceState) -> impl Iterator<Item = Arc<Self>> {
        device.queues().into_iter().map(Self::of)
    }

    /// Allocates `len` elements, which hold old data. If they are `for_a_job` of this queue to
    /// overwrite, earlier jobs may still be using them; otherwise nothing is.
    #[inline]
    pub(crate) fn allocate(&self, ty: Type, len: usize, for_a_job: bool) -> Result<View> {
        let is_busy = self.enqueued.load(Relaxed) > self.retired();
        let reuse = (for_a_job && is_busy).then(|| QueueKey::of(self));
        let allocate = || self.memory.allocate(ty, len, reuse);
        let pool = &self.memory.pool;
        let returns = pool.returns();
        match allocate() {
            // A job that has just finished is no longer pending, but its memory is back.
            Err(Error::OutOfMemory { requested, .. })
                if requested <= pool.limit().into()
                    && (self.reclaim() || pool.returns() != returns) =>
            {
                allocate()
            }
            result => result,
        }
    }

    /// Gives the device's pending jobs a moment to finish, and says whether there were any.
    #[cold]
    fn reclaim(&self) -> bool {
        let start = Instant::now();
        let mut ends: Vec<_> = Self::all(&self.device).map(|queue| queue.end()).collect();
        ends.retain(|end| !end.is_done());
        for end in &ends {
            _ = end.wait(Some(RECLAIM_TIMEOUT.saturating_sub(start.elapsed())), None);
        }
        !ends.is_empty()
    }

    /// The position after all that has been enqueued so far.
    pub(crate) fn end(self: &Arc<Self>) -> Position {
        Position { queue: self.clone(), seq: self.enqueued.load(Acquire) }
    }

    /// Succeeds unless the queue has been closed.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.state.lock().check_open()
    }

    /// Appends a job, whose buffers are this device's, except for one of a transfer's.
    #[inline(always)]
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        mut work: Work,
        owner: &Owner,
        cancel: Option<&CancelToken>,
    ) -> Result<(Position, Arc<Outcome>)> {
        work.timed |= self.device.config.profiling;
        let outcome = Arc::<Outcome>::default();
        let mut job = Box::new(Job {
            seq: 0,
            cancel: cancel.cloned(),
            allocated: work.allocated(),
            outcome: outcome.clone(),
            error: None,
            is_clean: false.into(),
            is_paced: false.into(),
            traced: self.device.tracer.now(),
            submitted: Vec::new(),
            queue: self.clone(),
            work,
        });
        let work = &mut job.work;
        let mut after = std::mem::take(&mut work.after);
        after.retain(|position| !Arc::ptr_eq(&position.queue, self));

        // With one enqueue at a time on a device, dependencies point back in time and form no cycle.
        let own = &self.device;
        let peer = work.host.as_ref().and_then(|_| {
            let mut devices = work.commands().buffers().map(|(view, _)| view.device());
            devices.find(|device| !Arc::ptr_eq(device, own))
        });
        let order = match peer {
            Some(peer) if Arc::as_ptr(peer) < Arc::as_ptr(own) => {
                (peer.order.lock(), Some(own.order.lock()))
            }
            peer => (own.order.lock(), peer.map(|peer| peer.order.lock())),
        };
        let mut state = self.state.lock();
        state.check_open()?;
        if !work.all_buffers(|view, _| !view.is_restricted()) {
            work.commands().buffers().try_for_each(|(view, mode)| view.check_access(mode))?;
        }
        let seq = self.enqueued.load(Relaxed) + 1;
        work.all_buffers(|view, mode| {
            view.access(self, seq, mode, |queue, seq| {
                Position::of(queue, seq).merge_into(&mut after)
            });
            true
        });
        drop(order);

        if matches!(work.host, Some(HostWork::Callback(_) | HostWork::Await(_)))
            || !after.is_empty()
        {
            state.last_gate = seq;
        }
        work.after = after;
        job.seq = seq;
        state.failures.attribute(seq, owner, || self.retired());
        self.allocated.store(self.allocated.load(Relaxed) + job.allocated, Relaxed);
        self.enqueued.store(seq, Release);
        if self.is_async {
            job.work.unclaim();
        }
        state.waiting.push_back(job);
        self.dispatch(&mut state, Role::Enqueuer, if self.is_async { u64::MAX } else { seq });
        // A synchronous stream has often run and dropped the job by now, which leaves nothing to unclaim.
        if let Some(job) = state.waiting.iter_mut().rev().find(|job| job.seq <= seq) {
            job.work.unclaim();
        }
        Ok((Position { queue: self.clone(), seq }, outcome))
    }

    /// The oldest failure that nobody has seen, of those that are for `asker`. It now counts as seen.
    pub(crate) fn report(&self, asker: Option<&Owner>) -> Result<()> {
        self.device.check_alive()?;
        self.state.lock().failures.report(asker).map_or(Ok(()), Err)
    }

    /// Refuses further work, and gives the position after all that there is.
    pub(crate) fn close(self: &Arc<Self>) -> Position {
        self.state.lock().closed = true;
        self.end()
    }

    /// Fails the work that has not been submitted, and stops what can be stopped.
    fn abandon(&self) {
        self.abandoned.cancel();
        self.wake_worker();
    }
}

impl Progress for Queue {
    #[inline]
    fn retired(&self) -> u64 {
        self.retired.load(Acquire)
    }

    fn is_in_flight(&self) -> bool {
        self.submitted.load(Acquire) > self.retired()
    }

    fn wake(&self) {
        self.wake_worker();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.wake_worker();
    }
}
