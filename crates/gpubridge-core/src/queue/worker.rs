//! The thread that keeps a queue moving when nobody else does.
//!
//! Waking a thread costs more than a small launch. So while a stream is in use its worker only dozes,
//! and finds new work by itself; enqueuers wake it after a pause, and waiters when they go to sleep.

use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use gpubridge_abstractions::task::{park_until, spawn, thread_waker};

use super::Queue;
use super::dispatch::Role;
use crate::Result;

/// The longest that work which nobody waits for goes unnoticed.
const DOZE: Duration = Duration::from_micros(500);

impl Queue {
    pub(super) fn start_worker(self: &Arc<Self>) -> Result<()> {
        self.state.lock().worker_parked = true;
        let queue = Arc::downgrade(self);
        let worker = spawn("stream", move || work(&queue))?;
        _ = self.worker.set(worker.thread().clone());
        Ok(())
    }

    pub(crate) fn wake_worker(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }

    fn progress(&self) -> [u64; 3] {
        [&self.enqueued, &self.submitted, &self.retired].map(|stage| stage.load(Acquire))
    }
}

/// Pending operations keep their queue alive, so this ends when it is both idle and dropped.
fn work(queue: &Weak<Queue>) {
    let waker = thread_waker();
    let mut seen = [0; 3];
    while let Some(queue) = queue.upgrade() {
        let mut state = queue.state.lock();
        let shut_out = state.dispatching;
        let mut obstacle = queue.dispatch(&mut state, Role::Worker, u64::MAX);
        drop(state);
        queue.settle(queue.submitted.load(Acquire));
        if obstacle.as_mut().is_some_and(|obstacle| obstacle.is_gone(&waker)) {
            continue;
        }
        // After a whole round without news, whoever brings some must wake this thread.
        let mut state = queue.state.lock();
        // A thread that has stopped submitting meanwhile took this one to be awake, and left it the rest.
        let left_to_us = shut_out && !state.dispatching;
        let quiet = std::mem::replace(&mut seen, queue.progress()) == seen && !left_to_us;
        state.worker_parked = quiet;
        drop(state);
        drop(queue);
        park_until((!quiet).then(|| Instant::now() + DOZE));
    }
}
