//! Submitting operations to the back end.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use gpubridge_abstractions::task::{Promise, catch};
use gpubridge_abstractions::{RawEvent, RawStream};
use parking_lot::MutexGuard;

use super::{Op, Point, Queue, State, Work, point};
use crate::cancel::Listener;
use crate::kernel::Compiled;
use crate::{CancelToken, Error, Result};

/// A fence is recorded at least this often, so that a full queue can drain in steps.
const FENCE_INTERVAL: u64 = 256;

/// Who is dispatching, which decides what they may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Must not wait for the device.
    Enqueuer,
    /// Would be waiting anyway, but may hold locks that a callback wants.
    Waiter,
    Worker,
}

/// What keeps the next operation from being submitted.
pub(super) enum Obstacle {
    Behind(Point),
    Host(Arc<Promise<Result<()>>>, Listener),
    Compile(Arc<Compiled>, Listener),
    /// It is not for this role to run.
    Role,
}

impl Obstacle {
    /// Whether it is gone. If not, `waker` is woken when it may be, provided that this lives.
    pub(super) fn is_gone(&mut self, waker: &Waker) -> bool {
        match self {
            Self::Behind(point) => point.poll(waker).is_ready(),
            Self::Host(signal, cancel) => {
                signal.poll(waker).is_ready() || cancel.is_cancelled(waker)
            }
            Self::Compile(kernel, cancel) => {
                kernel.poll(waker).is_ready() || cancel.is_cancelled(waker)
            }
            Self::Role => false,
        }
    }
}

impl Queue {
    /// Submits operations up to number `through`, unless another thread is already submitting.
    pub(super) fn dispatch(
        self: &Arc<Self>,
        state: &mut MutexGuard<'_, State>,
        role: Role,
        through: u64,
    ) -> Option<Obstacle> {
        let mut obstacle = None;
        if !state.dispatching {
            state.dispatching = true;
            while let Some(op) = state.waiting.pop_front_if(|op| {
                op.seq <= through && {
                    obstacle = self.obstacle(op, role);
                    obstacle.is_none()
                }
            }) {
                self.run(state, op);
            }
            state.dispatching = false;
        }
        if role != Role::Worker && !(state.waiting.is_empty() && state.flight.is_empty()) {
            let awaited =
                !state.wakers.is_empty() && !state.waiting.is_empty() && !state.dispatching;
            if std::mem::take(&mut state.worker_parked) || awaited {
                self.wake_worker();
            }
        }
        obstacle
    }

    /// Why `op` is not to run at all.
    #[inline]
    fn refusal(&self, op: &Op) -> Result<()> {
        self.backend.check_alive()?;
        if self.abandoned.is_cancelled() {
            return Err(Error::ShutDown("stream"));
        }
        op.cancel.as_ref().map_or(Ok(()), CancelToken::check)
    }

    fn obstacle(self: &Arc<Self>, op: &Op, role: Role) -> Option<Obstacle> {
        // Even work that will not run keeps its place, since it marks its outputs as failed.
        if let Some(point) = op.after.iter().find(|point| !self.can_follow(point)) {
            return self.backend.check_alive().is_ok().then(|| Obstacle::Behind(point.clone()));
        }
        if self.refusal(op).is_ok() {
            let cancel = || Listener::new(op.cancel.as_ref());
            match &op.work {
                Work::Await(signal) if signal.get().is_none() => {
                    return Some(Obstacle::Host(signal.clone(), cancel()));
                }
                Work::Launch(launch) if !launch.kernel.is_ready() => {
                    return Some(Obstacle::Compile(launch.kernel.clone(), cancel()));
                }
                Work::Callback(_) if role == Role::Worker => return self.unretired_before(op),
                Work::Transfer(_) if role == Role::Enqueuer => return Some(Obstacle::Role),
                Work::Transfer(_) => return self.unretired_before(op),
                _ => {}
            }
        }
        let allowed = match role {
            Role::Worker => true,
            _ if matches!(op.work, Work::Callback(_)) => false,
            Role::Waiter => true,
            Role::Enqueuer => self.is_async || op.is_tiny(),
        };
        (!allowed).then_some(Obstacle::Role)
    }

    /// What the host has to wait for before it does the work of `op` itself.
    fn unretired_before(self: &Arc<Self>, op: &Op) -> Option<Obstacle> {
        let own = Point { queue: self.clone(), seq: op.seq - 1 };
        op.after.iter().cloned().chain([own]).find(|point| !point.is_done()).map(Obstacle::Behind)
    }

    /// Whether `point` has passed, or the device can be left to wait for it.
    fn can_follow(&self, point: &Point) -> bool {
        point.is_done()
            || self.is_async
                && Arc::ptr_eq(&point.queue.backend, &self.backend)
                && point.queue.submitted.load(Acquire) >= point.seq
    }

    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, mut op: Box<Op>) {
        let seq = op.seq;
        let condemned = || op.buffers().find_map(|(view, _)| view.condemned()).cloned();
        op.error = self.refusal(&op).err().or_else(condemned);
        if matches!(op.work, Work::Transfer(_)) && op.error.is_none() {
            op.error = MutexGuard::unlocked(state, || op.transfer().err());
            // All before it has retired, and the stream's own driver has had no part in it.
            if op.error.is_none() {
                let retired = MutexGuard::unlocked(state, || self.conclude(op, Ok(())));
                self.publish(state, retired);
                if self.is_async {
                    self.submitted.store(seq, Release);
                }
                return;
            }
        }
        if matches!(op.work, Work::Callback(_)) {
            state.calling = Some(seq);
            MutexGuard::unlocked(state, || self.call_back(&mut op));
            state.calling = None;
        }
        if !self.is_async {
            let retired = MutexGuard::unlocked(state, || {
                self.submit(&mut op, &mut **self.raw.lock(), &[]);
                self.conclude(op, Ok(()))
            });
            return self.publish(state, retired);
        }

        // Work that someone still has a handle on gets a fence of its own, so that waiting for it
        // does not wait for what follows.
        let watched = state.flight.back().is_some_and(|last| Arc::strong_count(&last.outcome) > 1);
        let fenced = state.fences.back().map_or(self.retired(), |(last, _)| *last);
        MutexGuard::unlocked(state, || {
            if watched || seq.saturating_sub(fenced) > FENCE_INTERVAL {
                self.fence(seq - 1);
            }
            let earlier = op.after.iter().filter(|point| self.can_follow(point));
            let fences = earlier.filter_map(|point| point.queue.fence(point.seq));
            let events: Vec<_> = fences.map(|(_, event)| event).collect();
            let mut raw = self.raw.lock();
            self.submit(&mut op, &mut **raw, &events);
            self.state.lock().flight.push_back(op);
            self.submitted.store(seq, Release);
            drop(raw);
            if self.backend.config.debug {
                self.settle(seq);
            }
        });
    }

    fn call_back(self: &Arc<Self>, op: &mut Op) {
        let Work::Callback(callback) = std::mem::replace(&mut op.work, Work::Nothing) else {
            return;
        };
        // Dropping it runs the user's code too.
        let wanted = op.error.is_none();
        let call = || catch("a host callback", || wanted.then(callback));
        op.error = op.error.take().or(point::as_callback(self, call).err());
    }

    fn submit(&self, op: &mut Op, raw: &mut dyn RawStream, events: &[Arc<dyn RawEvent>]) {
        // Later work counts on this order too, so the host keeps it if the driver will not.
        for event in events.iter().filter(|event| raw.wait_event(&***event).is_err()) {
            _ = self.backend.watch(event.wait());
            op.error = self.backend.check_alive().err().or(op.error.take());
        }
        // What an asynchronous stream reads is only known to be sound once earlier work has retired.
        let doomed = !self.is_async && op.inherited().is_some();
        if op.error.is_none() && !doomed {
            if let Some(traced) = &mut op.traced {
                traced.begin(&self.backend, raw);
            }
            op.error = self.backend.watch(catch("a back end", || op.submit(raw)).flatten()).err();
            if let Some(traced) = &mut op.traced {
                traced.stamp(raw);
            }
        }
        if (doomed || op.error.is_some()) && self.backend.check_alive().is_ok() {
            op.scrub(raw);
        }
    }
}
