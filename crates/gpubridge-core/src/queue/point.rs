//! A place in a queue, and the ways to wait for it.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Poll, Waker};
use std::time::Duration;

#[cfg(shuttle)]
use shuttle::thread_local;

use super::Queue;
use super::dispatch::{Obstacle, Role};
use crate::cancel::park_on;
use crate::{CancelToken, Error, Result};

/// Rounds of spinning, some microseconds in all, before a waiter goes to sleep. They cover the short
/// work of another thread that shares the stream.
const SPINS: u32 = 64;

thread_local! {
    /// The queue whose callback this thread is running.
    static CALLING: RefCell<Option<Arc<Queue>>> = const { RefCell::new(None) };
}

/// The queue whose callback this thread is running, if it is in one.
pub(super) fn calling() -> Option<Arc<Queue>> {
    CALLING.try_with(|calling| calling.borrow().clone()).ok()?
}

pub(super) fn as_callback<R>(queue: &Arc<Queue>, call: impl FnOnce() -> R) -> R {
    CALLING.with(|calling| calling.replace(Some(queue.clone())));
    let result = call();
    stop_awaiting();
    CALLING.with(RefCell::take);
    result
}

/// Notes that this thread's callback waits for nothing.
fn stop_awaiting() {
    drop(calling().map(|queue| std::mem::take(&mut queue.state.lock().awaited)));
}

/// The moment at which operation `seq` of a queue, and all before it, have retired.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) queue: Arc<Queue>,
    pub(crate) seq: u64,
}

impl Point {
    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.queue.retired() >= self.seq
    }

    /// Like [`is_done`](Self::is_done), but asks the device for news.
    pub(crate) fn query(&self) -> bool {
        if !self.is_done() && self.queue.backend.process.check().is_ok() {
            self.queue.settle_finished(self.seq);
        }
        self.is_done()
    }

    /// Adds it to a list that has at most one point for each queue.
    pub(crate) fn merge_into(self, points: &mut Vec<Self>) {
        match points.iter_mut().find(|point| Arc::ptr_eq(&point.queue, &self.queue)) {
            Some(point) => point.seq = point.seq.max(self.seq),
            None => points.push(self),
        }
    }

    /// Fails if this thread could wait for it for ever. A callback whose wait is `open_ended` says
    /// so first: of several that close a circle, the last to look then sees it.
    fn check_reachable(&self, open_ended: bool) -> Result<()> {
        self.queue.backend.process.check()?;
        let Some(own) = calling() else { return Ok(()) };
        if open_ended {
            self.clone().merge_into(&mut own.state.lock().awaited);
        }
        if self.needs(own.id, &mut Vec::new()) {
            stop_awaiting();
            return Err(Error::Deadlock("a callback waits for work that waits for the callback"));
        }
        Ok(())
    }

    /// Whether it comes after pending work of the queue with this id.
    fn needs(&self, id: u64, visited: &mut Vec<(u64, u64)>) -> bool {
        if self.is_done() || visited.iter().any(|&(q, seq)| q == self.queue.id && seq >= self.seq) {
            return false;
        }
        visited.push((self.queue.id, self.seq));
        self.queue.id == id || {
            let state = self.queue.state.lock();
            let ops = state.waiting.iter().take_while(|op| op.seq <= self.seq);
            let earlier: Vec<_> =
                ops.flat_map(|op| &op.after).chain(&state.awaited).cloned().collect();
            drop(state);
            earlier.iter().any(|point| point.needs(id, visited))
        }
    }

    /// Whether it has passed; if not, `waker` is woken when it has.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<Result<()>> {
        if self.is_done() {
            return Poll::Ready(Ok(()));
        }
        self.check_reachable(true)?;
        self.enlist(waker)
    }

    fn enlist(&self, waker: &Waker) -> Poll<Result<()>> {
        let mut state = self.queue.state.lock();
        if self.is_done() {
            return Poll::Ready(Ok(()));
        }
        let identity = [waker.data().addr(), std::ptr::from_ref(waker.vtable()).addr()];
        if let Entry::Vacant(place) = state.wakers.entry((self.seq, identity)) {
            place.insert(waker.clone());
            drop(state);
            self.queue.wake_worker();
        }
        Poll::Pending
    }

    /// Blocks until it has passed.
    #[inline]
    pub(crate) fn wait(
        &self,
        timeout: Option<Duration>,
        cancel: Option<&CancelToken>,
    ) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let (stream, watch) = (self.queue.id, &self.queue.backend.watch);
        let _span = tracing::trace_span!("wait", stream, operation = self.seq).entered();
        let start = watch.now();
        let waited = self.block(timeout, cancel);
        stop_awaiting();
        if let Some(start) = start {
            watch.host("wait", format!("wait for stream {stream}"), start, waited.is_err());
        }
        waited
    }

    fn block(&self, timeout: Option<Duration>, cancel: Option<&CancelToken>) -> Result<()> {
        self.check_reachable(timeout.is_none())?;
        // A thread that may have to leave early cannot take on work of unknown length.
        if timeout.is_none() && cancel.is_none() {
            for _ in 0..SPINS {
                if self.help() {
                    return Ok(());
                }
                (0..8).for_each(|_| std::hint::spin_loop());
            }
        }
        park_on(timeout, cancel, |waker| self.enlist(waker))
    }

    /// Does on this thread what can be done towards reaching it, and says whether that was enough.
    fn help(&self) -> bool {
        let queue = &self.queue;
        while !self.is_done() {
            let obstacle = queue.dispatch(&mut queue.state.lock(), Role::Waiter, self.seq);
            match obstacle {
                Some(Obstacle::Behind(earlier)) if earlier.help() => {}
                None if queue.submitted.load(Acquire) >= self.seq => queue.settle(self.seq),
                _ => return self.is_done(),
            }
        }
        true
    }
}
