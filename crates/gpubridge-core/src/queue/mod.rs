//! The scheduler: one first-in, first-out queue for each stream.
//!
//! An operation gets a sequence number when it is **enqueued**. It is **submitted** to the back end
//! once nothing stands in its way, and **retired** when it is known to be done; each happens in order.
//! Until then it owns all that it uses. On a synchronous back end, submitting runs it and retires it.
//!
//! Any thread may push a queue forward: an enqueuer submits what costs it nothing, a waiter does the
//! work that it would otherwise wait for, and the queue's own worker does the rest.
//!
//! Locks are taken in the order `Backend::order` (two by address), `raw` or `retiring`, `state`, a buffer's usage.
//! No thread holds the locks of two queues, and none is held while a user's code runs.

mod cap;
mod dispatch;
mod failures;
mod op;
mod point;
mod retire;
mod work;
mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
#[cfg(not(shuttle))]
use std::{sync::atomic::AtomicU64, thread::Thread};

use gpubridge_abstractions::{RawEvent, RawStream};
use parking_lot::Mutex;
#[cfg(shuttle)]
use shuttle::{sync::atomic::AtomicU64, thread::Thread};

use self::cap::Full;
use self::dispatch::Role;
use self::failures::Failures;
pub(crate) use self::failures::{Failure, Owner};
use self::op::Op;
pub(crate) use self::point::Point;
pub(crate) use self::work::{
    Bound, Bounds, Landing, Launching, Outcome, Staging, USUAL_ARGS, Work,
};
use crate::backend::Backend;
use crate::{CancelToken, Completion, Error, NativeHandle, Result};

pub(crate) struct Queue {
    pub(crate) id: u64,
    pub(crate) is_async: bool,
    pub(crate) native_handle: Option<NativeHandle>,
    backend: Arc<Backend>,
    // The number of the last operation to reach each stage. They count from 1.
    enqueued: AtomicU64,
    submitted: AtomicU64,
    retired: AtomicU64,
    /// Bytes that were allocated for pending operations.
    weight: AtomicU64,
    /// Cancelled when a shutdown runs out of time.
    abandoned: CancelToken,
    state: Mutex<State>,
    raw: Mutex<Box<dyn RawStream>>,
    /// Held while one operation of an asynchronous stream is retired.
    retiring: Mutex<()>,
    worker: OnceLock<Thread>,
}

#[derive(Default)]
struct State {
    /// Enqueued, and not yet submitted.
    waiting: VecDeque<Box<Op>>,
    /// Submitted, and not yet retired.
    flight: VecDeque<Box<Op>>,
    /// Events in the back end's stream, each with the last operation before it.
    fences: VecDeque<(u64, Arc<dyn RawEvent>)>,
    /// Who to wake when which operation retires. The rest of the key tells wakers apart.
    wakers: BTreeMap<(u64, [usize; 2]), Waker>,
    failures: Failures,
    /// The last operation that the host can hold up: a callback, or one that waits for a signal or
    /// for another queue.
    last_gate: u64,
    /// The callback that is running.
    calling: Option<u64>,
    /// What that callback waits for, or has polled.
    awaited: Vec<Point>,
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
    pub(crate) fn new(backend: &Arc<Backend>) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(1);
        backend.check()?;
        let raw = backend.watch(backend.context.create_stream())?;
        let queue = Arc::new(Self {
            id: IDS.fetch_add(1, Relaxed),
            is_async: raw.is_async(),
            native_handle: raw.native_handle(),
            backend: backend.clone(),
            enqueued: AtomicU64::new(0),
            submitted: AtomicU64::new(0),
            retired: AtomicU64::new(0),
            weight: AtomicU64::new(0),
            abandoned: CancelToken::new(),
            state: Mutex::default(),
            raw: Mutex::new(raw),
            retiring: Mutex::new(()),
            worker: OnceLock::new(),
        });
        queue.start_worker()?;
        backend.adopt(&queue);
        Ok(queue)
    }

    #[inline]
    pub(crate) fn retired(&self) -> u64 {
        self.retired.load(Acquire)
    }

    /// Whether its driver has work of it that is not known to be done.
    pub(crate) fn is_in_flight(&self) -> bool {
        self.submitted.load(Acquire) > self.retired()
    }

    /// The point after everything enqueued so far.
    pub(crate) fn end(self: &Arc<Self>) -> Point {
        Point { queue: self.clone(), seq: self.enqueued.load(Acquire) }
    }

    /// Succeeds unless the queue has been closed.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.state.lock().check_open()
    }

    /// Appends an operation, whose buffers are this device's, but for one of a transfer's. It will
    /// follow `after`, and whatever work of other streams conflicts with it.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        work: Work,
        args: Bounds,
        after: Option<Point>,
        owner: &Owner,
        cancel: Option<&CancelToken>,
    ) -> Result<Completion> {
        let mut op = Op::new(self, work, args, cancel);
        let outcome = op.outcome.clone();
        op.after.extend(after.filter(|point| !Arc::ptr_eq(&point.queue, self)));

        // With one enqueue at a time on a device, dependencies point back in time and form no cycle.
        let (own, peer) = (&self.backend, op.peer().cloned());
        let order = match &peer {
            Some(peer) if Arc::as_ptr(peer) < Arc::as_ptr(own) => {
                (peer.order.lock(), Some(own.order.lock()))
            }
            peer => (own.order.lock(), peer.as_ref().map(|peer| peer.order.lock())),
        };
        let mut state = self.state.lock();
        state.check_open()?;
        if op.buffers().any(|(view, mode)| mode.writes() && view.is_lent()) {
            return Err(Error::invalid("a buffer cannot be written while `read_with` lends it"));
        }
        let seq = self.enqueued.load(Relaxed) + 1;
        op.seq = seq;
        for (view, mode) in op.args.iter().filter_map(Bound::buffer) {
            view.touch((self, seq), mode, &mut op.after);
        }
        drop(order);

        if matches!(op.work, Work::Callback(_) | Work::Await(_)) || !op.after.is_empty() {
            state.last_gate = seq;
        }
        state.failures.attribute(seq, owner, || self.retired());
        self.weight.store(self.weight.load(Relaxed) + op.weight, Relaxed);
        self.enqueued.store(seq, Release);
        state.waiting.push_back(op);
        self.dispatch(&mut state, Role::Enqueuer, if self.is_async { u64::MAX } else { seq });
        Ok(Completion::new(Point { queue: self.clone(), seq }, outcome, cancel))
    }

    /// The oldest failure that nobody has seen, of those that are for `asker`. It now counts as seen.
    pub(crate) fn report(&self, asker: Option<&Owner>) -> Result<()> {
        self.backend.check_alive()?;
        self.state.lock().failures.report(asker).map_or(Ok(()), Err)
    }

    /// Refuses further work, and gives the point after all that there is.
    pub(crate) fn close(self: &Arc<Self>) -> Point {
        self.state.lock().closed = true;
        self.end()
    }

    /// Fails the work that has not been submitted, and stops what can be stopped.
    pub(crate) fn abandon(&self) {
        self.abandoned.cancel();
        self.wake_worker();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.wake_worker();
    }
}
