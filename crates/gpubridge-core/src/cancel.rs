//! Cancelling work, and waits that can be cut short.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use gpubridge_abstractions::task::{Promise, park_until, thread_waker};

use crate::{Error, Result};

/// Cancels the work of every stream handle that was made [`with_cancel`](crate::Stream::with_cancel)
/// from it or from a clone.
///
/// That ends waits, and stops work that no driver has yet, compiles that have not begun, and a
/// running kernel on the CPU. The outputs of such work give [`Error::Cancelled`] when read.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<(AtomicBool, Promise<()>)>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels, for good.
    pub fn cancel(&self) {
        self.flag().store(true, Release);
        self.0.1.set(());
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.flag().load(Acquire)
    }

    /// What a running kernel watches.
    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.0.0
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Whether it has been cancelled; if not, `waker` is woken when it is.
    pub(crate) fn poll(&self, waker: &Waker) -> bool {
        self.0.1.poll(waker).is_ready()
    }

    pub(crate) fn forget(&self, waker: &Waker) {
        self.0.1.forget(waker);
    }
}

/// Makes a poll end with [`Error::Cancelled`] when the token is cancelled first. A token can outlive
/// many tasks, so it keeps no waker of one that is done.
pub(crate) fn cancellable<T>(
    poll: Poll<Result<T>>,
    cancel: Option<&CancelToken>,
    waker: &Waker,
) -> Poll<Result<T>> {
    match cancel {
        Some(token) if poll.is_ready() => token.forget(waker),
        Some(token) if token.poll(waker) => return Poll::Ready(Err(Error::Cancelled)),
        _ => {}
    }
    poll
}

/// Blocks until `poll` is ready, the time is up or the token is cancelled.
pub(crate) fn park_on<T>(
    timeout: Option<Duration>,
    cancel: Option<&CancelToken>,
    mut poll: impl FnMut(&Waker) -> Poll<Result<T>>,
) -> Result<T> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let waker = thread_waker();
    loop {
        if let Poll::Ready(result) = cancellable(poll(&waker), cancel, &waker) {
            return result;
        }
        if !park_until(deadline) {
            return Err(Error::Timeout(timeout.unwrap_or_default()));
        }
    }
}
