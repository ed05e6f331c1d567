//! Learning that operations are done, and passing their failures on to the data.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Waker;

use gpubridge_abstractions::RawEvent;
use gpubridge_abstractions::task::wake;
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::{Failure, Op, Queue, State};
use crate::{Error, Result};

/// What is left of an operation whose resources have been released.
pub(super) struct Retired {
    seq: u64,
    weight: u64,
    failure: Option<Failure>,
}

/// An event of the back end, and the last operation before it.
type Fence = (u64, Arc<dyn RawEvent>);

impl Queue {
    /// The first fence after the submitted operation `seq`, recorded now if there is none; or
    /// nothing, if the operation has retired.
    pub(super) fn fence(&self, seq: u64) -> Option<Fence> {
        let known = || {
            let state = self.state.lock();
            if self.retired() >= seq {
                return Some(None);
            }
            state.fences.iter().find(|(last, _)| *last >= seq).cloned().map(Some)
        };
        if let Some(fence) = known() {
            return fence;
        }
        let mut raw = self.raw.lock();
        if let Some(fence) = known() {
            return fence;
        }
        let fence = (self.submitted.load(Acquire), self.backend.fence(&mut **raw));
        self.state.lock().fences.push_back(fence.clone());
        Some(fence)
    }

    /// Blocks until the device has finished the submitted operation `through`, and retires it.
    pub(super) fn settle(&self, through: u64) {
        while self.retired() < through {
            if let Some((last, event)) = self.fence(self.retired() + 1) {
                let status = self.backend.watch(event.wait());
                while self.retire_next(last.min(through), &status) {}
            }
        }
    }

    /// Retires what the device has finished, without blocking on it.
    pub(super) fn settle_finished(&self, seq: u64) {
        if self.is_async
            && self.submitted.load(Acquire) >= seq
            && self.fence(seq).is_some_and(|(_, event)| event.is_complete())
        {
            self.settle(seq);
        }
    }

    /// Takes a step towards retiring operation `last`, and says whether there was one to take.
    fn retire_next(&self, last: u64, status: &Result<()>) -> bool {
        let retiring = self.retiring.lock();
        let mut state = self.state.lock();
        let Some(op) = state.flight.pop_front_if(|op| op.seq <= last) else { return false };
        // The device has finished these too, but their failures have yet to reach the data.
        let earlier = op.after.iter().find(|point| !point.is_done());
        if let Some(point) = earlier.filter(|_| self.backend.check_alive().is_ok()).cloned() {
            state.flight.push_front(op);
            drop((state, retiring));
            point.queue.settle(point.seq);
            return true;
        }
        let retired = MutexGuard::unlocked(&mut state, || self.conclude(op, status.clone()));
        self.publish_then(&mut state, retired, || drop(retiring));
        true
    }

    /// Settles the fate of an operation that is done, and of its outputs, and releases all it owns.
    pub(super) fn conclude(&self, mut op: Box<Op>, status: Result<()>) -> Retired {
        let inherited = op.inherited();
        if inherited.is_some() {
            op.discard_lines();
        }
        let own = status.and_then(|()| op.error.take().map_or_else(|| op.collect(), Err));
        let own = self.backend.watch(own).err();
        let failure = match (own, inherited) {
            (Some(error @ Error::DeviceLost(_)), _) | (Some(error), None) => {
                self.backend.provider.counters().failures.fetch_add(1, Relaxed);
                Some(Failure::new(error))
            }
            // An error of its own may only come from having read the other's garbage.
            (_, inherited) => inherited,
        };
        op.mark_outputs(failure.as_ref());
        if let Some(failure) = &failure {
            _ = op.outcome.failure.set(failure.clone());
        }
        if let Some(traced) = op.traced.take() {
            traced.finish(&self.backend.watch, op.seq, &op.after, failure.is_some());
        }
        Retired { seq: op.seq, weight: op.weight, failure }
    }

    /// Tells everyone that an operation has retired.
    pub(super) fn publish(&self, state: &mut MutexGuard<'_, State>, retired: Retired) {
        self.publish_then(state, retired, || {});
    }

    /// Calls `unlock` between recording the news and waking those who wait for it.
    fn publish_then(
        &self,
        state: &mut MutexGuard<'_, State>,
        Retired { seq, weight, failure }: Retired,
        unlock: impl FnOnce(),
    ) {
        if let Some(failure) = failure {
            state.failures.add(seq, &failure);
        }
        self.weight.store(self.weight.load(Relaxed) - weight, Relaxed);
        self.retired.store(seq, Release);
        while state.fences.pop_front_if(|(last, _)| *last <= seq).is_some() {}
        unlock();
        if state.wakers.first_key_value().is_some_and(|((awaited, _), _)| *awaited <= seq) {
            let due = state.wakers.extract_if(..(seq + 1, [0; 2]), |_, _| true);
            let due: SmallVec<[Waker; 4]> = due.map(|(_, waker)| waker).collect();
            MutexGuard::unlocked(state, || due.into_iter().for_each(wake));
        }
    }
}
