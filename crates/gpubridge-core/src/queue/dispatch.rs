//! Submitting jobs to the back end.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Waker;

use gpubridge_abstractions::task::{Promise, catch};
use gpubridge_abstractions::{RawEvent, RawStream, Result};
use parking_lot::MutexGuard;

use super::{Commands, HostWork, Job, Position, Queue, State, position};
use crate::cancel::Listener;
use crate::compile::Compiled;
use crate::state::Progress;

/// A fence is recorded at least this often, so that a full queue can drain in steps.
const FENCE_INTERVAL: u64 = 256;

/// Who is dispatching, which decides what they may run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A thread that is enqueuing, which must not wait for the device.
    Enqueuer,
    /// A thread that would be waiting anyway. It runs no callback, which may want a lock that it holds.
    Waiter,
    Worker,
}

/// What keeps the next job from being submitted.
pub(super) enum Obstacle {
    Behind(Position),
    Host(Arc<Promise<Result<()>>>, Listener),
    Compile(Arc<Compiled>, Listener),
    /// It is not for this role to run.
    Role,
}

impl Obstacle {
    /// Whether it is gone. If not, `waker` is woken when it may be, provided that this lives.
    pub(super) fn is_gone(&mut self, waker: &Waker) -> bool {
        match self {
            Self::Behind(position) => position.poll(waker).is_ready(),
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
    /// Submits jobs up to number `through`, unless another thread is already submitting.
    pub(super) fn dispatch(
        self: &Arc<Self>,
        state: &mut MutexGuard<'_, State>,
        role: Role,
        through: u64,
    ) -> Option<Obstacle> {
        let mut obstacle = None;
        if !state.dispatching {
            state.dispatching = true;
            while let Some(job) = state.waiting.pop_front_if(|job| {
                job.seq <= through && {
                    obstacle = self.obstacle(job, role);
                    obstacle.is_none()
                }
            }) {
                self.run(state, job);
            }
            state.dispatching = false;
        }
        if role != Role::Worker && !(state.waiting.is_empty() && state.in_flight.is_empty()) {
            let awaited =
                !state.wakers.is_empty() && !state.waiting.is_empty() && !state.dispatching;
            if std::mem::take(&mut state.worker_parked) || awaited {
                self.wake_worker();
            }
        }
        obstacle
    }

    fn obstacle(self: &Arc<Self>, job: &Job, role: Role) -> Option<Obstacle> {
        // Even a job that will not run keeps its place, since it poisons its outputs.
        if let Some(position) = job.work.after.iter().find(|position| !self.can_follow(position)) {
            return self.device.check_alive().is_ok().then(|| Obstacle::Behind(position.clone()));
        }
        if job.refusal().is_ok() {
            let cancel = || Listener::new(job.cancel.as_ref());
            match &job.work.host {
                None => {
                    if let Some(kernel) = job.work.compiling() {
                        return Some(Obstacle::Compile(kernel.clone(), cancel()));
                    }
                    let device = &self.device.info;
                    if device.watchdog
                        && self.is_async
                        && (job.is_paced.get() || job.work.may_be_long(device))
                    {
                        // Whoever submits it is busy until it is done, so the earlier jobs retire first.
                        job.is_paced.set(true);
                        return match role {
                            Role::Enqueuer => Some(Obstacle::Role),
                            Role::Waiter | Role::Worker => self.unretired_before(job),
                        };
                    }
                    // Only when the earlier jobs have retired is it known whether to skip it.
                    if self.is_async && job.work.needs_sound_input() {
                        return self.unretired_before(job);
                    }
                }
                Some(HostWork::Await(signal)) if signal.get().is_none() => {
                    return Some(Obstacle::Host(signal.clone(), cancel()));
                }
                Some(HostWork::Callback(_)) if role == Role::Worker => {
                    return self.unretired_before(job);
                }
                Some(HostWork::Transfer(_)) if role == Role::Enqueuer => {
                    return Some(Obstacle::Role);
                }
                Some(HostWork::Transfer(_)) => return self.unretired_before(job),
                Some(HostWork::Await(_) | HostWork::Callback(_)) => {}
            }
        }
        let allowed = match role {
            Role::Worker => true,
            _ if matches!(job.work.host, Some(HostWork::Callback(_))) => false,
            Role::Waiter => true,
            Role::Enqueuer => self.is_async || job.work.is_tiny(),
        };
        (!allowed).then_some(Obstacle::Role)
    }

    /// What the host has to wait for before it does the work of `job` itself.
    fn unretired_before(self: &Arc<Self>, job: &Job) -> Option<Obstacle> {
        let own = Position { queue: self.clone(), seq: job.seq - 1 };
        job.work
            .after
            .iter()
            .cloned()
            .chain([own])
            .find(|position| !position.is_done())
            .map(Obstacle::Behind)
    }

    /// Whether `position` has passed, or the device can be left to wait for it.
    fn can_follow(&self, position: &Position) -> bool {
        position.is_done()
            || self.is_async
                && Arc::ptr_eq(&position.queue.device, &self.device)
                && position.queue.submitted.load(Acquire) >= position.seq
    }

    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, mut job: Box<Job>) {
        let seq = job.seq;
        match &mut job.work.host {
            None | Some(HostWork::Await(_)) => {}
            Some(HostWork::Callback(callback)) => {
                let callback = callback.take();
                state.calling = Some(seq);
                job.error = MutexGuard::unlocked(state, || self.call_back(&job, callback).err());
                state.calling = None;
            }
            Some(HostWork::Transfer(_)) => match MutexGuard::unlocked(state, || job.transfer()) {
                // All before it has retired, and the stream's own driver has had no part in it.
                Ok(mut left) => {
                    let finish = || job.finish(&Ok(()), |_, _, _| left.take());
                    let retired = MutexGuard::unlocked(state, finish);
                    self.publish(state, retired, None);
                    if self.is_async {
                        self.submitted.store(seq, Release);
                    }
                    return;
                }
                Err(error) => job.error = Some(error),
            },
        }
        if !self.is_async {
            let retired = MutexGuard::unlocked(state, || {
                let stream = &mut **self.raw.lock();
                job.finish(&Ok(()), |job, _, command| job.submit(command, stream))
            });
            return self.publish(state, retired, None);
        }

        // A job whose completion someone still holds gets a fence of its own, so that waiting for it
        // does not wait for what follows.
        let is_held =
            state.in_flight.back().is_some_and(|last| Arc::strong_count(&last.outcome) > 1);
        let fenced = state.fences.back().map_or(self.retired(), |(last, _)| *last);
        MutexGuard::unlocked(state, || {
            if is_held || seq.saturating_sub(fenced) > FENCE_INTERVAL {
                self.fence(seq - 1);
            }
            let earlier = job.work.after.iter().filter(|position| self.can_follow(position));
            let fences = earlier.filter_map(|position| position.queue.fence(position.seq));
            let events: Vec<_> = fences.map(|(_, event)| event).collect();
            let mut raw = self.raw.lock();
            self.submit_after(&events, &mut job, &mut **raw);
            self.state.lock().in_flight.push_back(job);
            self.submitted.store(seq, Release);
            drop(raw);
            if self.device.config.debug {
                self.retire_through(seq);
            }
        });
    }

    /// Calls a job's callback unless the job is refused. Dropping one runs the user's code too.
    fn call_back(
        self: &Arc<Self>,
        job: &Job,
        callback: Option<Box<dyn FnOnce() + Send>>,
    ) -> Result<()> {
        let allowed = job.refusal();
        let call = || callback.filter(|_| allowed.is_ok()).map(|callback| callback());
        let called = position::as_callback(self, || catch("a host callback", call));
        allowed.and(called.map(drop))
    }

    /// Submits all of a job to an asynchronous stream, behind these events of other streams.
    fn submit_after(
        &self,
        events: &[Arc<dyn RawEvent>],
        job: &mut Job,
        stream: &mut dyn RawStream,
    ) {
        // Later work counts on this order too, so the host keeps it if the driver will not.
        for event in events.iter().filter(|event| stream.wait_event(&***event).is_err()) {
            _ = self.device.note_loss(event.wait());
        }
        if let Commands::Replay(replay) = &job.work.commands
            && let Some(submitted) = replay.submit(job, stream)
        {
            return job.submitted = submitted;
        }
        let commands = job.work.commands().iter();
        let submitted = commands.map(|command| job.submit(command, stream)).enumerate();
        job.submitted = submitted.filter(|(_, left)| left.is_some()).collect();
    }
}
