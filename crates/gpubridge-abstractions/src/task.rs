//! Futures that need no particular executor.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
#[cfg(not(shuttle))]
use std::thread::{self, Thread, park_timeout};
use std::time::Instant;

use parking_lot::Mutex;
#[cfg(shuttle)]
use shuttle::{thread, thread::Thread, thread_local};

use crate::{Error, Result};

/// A value that is set once, and wakes whoever was waiting for it.
#[derive(Debug)]
pub struct Promise<T> {
    value: OnceLock<T>,
    wakers: Mutex<Vec<Waker>>,
}

impl<T> Default for Promise<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), wakers: Mutex::default() }
    }
}

impl<T> Promise<T> {
    /// Sets the value, unless it is set already.
    pub fn set(&self, value: T) {
        _ = self.value.set(value);
        let wakers = std::mem::take(&mut *self.wakers.lock());
        wakers.into_iter().for_each(wake);
    }

    /// The value, if it is set.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value if it is set; otherwise `waker` is woken when it is.
    pub fn poll(&self, waker: &Waker) -> Poll<&T> {
        if self.get().is_none() {
            let mut wakers = self.wakers.lock();
            if self.get().is_none() && !wakers.iter().any(|known| known.will_wake(waker)) {
                wakers.push(waker.clone());
            }
        }
        self.get().map_or(Poll::Pending, Poll::Ready)
    }

    /// Lets go of a waker that has stopped waiting.
    pub fn forget(&self, waker: &Waker) {
        self.wakers.lock().retain(|known| !known.will_wake(waker));
    }

    /// The value, once it is set.
    pub async fn wait(&self) -> &T {
        poll_fn(|context| self.poll(context.waker())).await
    }
}

/// Runs `work`, and turns a panic into an [`Error::Panicked`] that blames `what`.
pub fn catch<T>(what: &'static str, work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|mut payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let error = Error::Panicked { what, message: text.unwrap_or("no message").into() };
        // The payload is the user's too, and its drop may panic with another.
        while let Err(next) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            payload = next;
        }
        error
    })
}

/// Wakes a task, whose panic must not end the thread that others' work depends on.
pub fn wake(waker: Waker) {
    _ = catch("a waker", || waker.wake());
}

/// Starts a thread named `gpubridge-{role}`.
pub fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> Result<thread::JoinHandle<()>> {
    let builder = thread::Builder::new().name(format!("gpubridge-{role}"));
    builder.spawn(work).map_err(|error| Error::unavailable("a new thread", error))
}

/// Has the process call `handler` when it exits normally.
pub fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}

/// Runs blocking work on a thread of its own.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let shared = Arc::new((Promise::default(), Mutex::new(Err(Error::Cancelled))));
    let theirs = shared.clone();
    spawn("blocking", move || {
        *theirs.1.lock() = catch("a blocking call", work);
        theirs.0.set(());
    })?;
    shared.0.wait().await;
    std::mem::replace(&mut *shared.1.lock(), Err(Error::Cancelled))
}

/// A waker that unparks the calling thread.
pub fn thread_waker() -> Waker {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    fn new() -> Waker {
        Arc::new(Unpark(thread::current())).into()
    }
    thread_local!(static WAKER: Waker = new());
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new())
}

/// Parks the calling thread until it is woken. Returns false, at once, if `deadline` has passed.
pub fn park_until(deadline: Option<Instant>) -> bool {
    match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
        None => thread::park(),
        Some(Some(left)) => park_timeout(left),
        Some(None) => return false,
    }
    true
}

/// The model checker has no clock, so there the time may be up at any moment. As any park does,
/// this uses up a wake-up that came before it ends.
#[cfg(shuttle)]
fn park_timeout(_: std::time::Duration) {
    thread::yield_now();
    thread::current().unpark();
    thread::park();
}

/// Runs a future on the calling thread, for programs that have no executor.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let (mut future, waker) = (pin!(future.into_future()), thread_waker());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocking_work_gives_its_value_or_its_panic() {
        assert_eq!(block_on(unblock(|| 7)), Ok(7));
        let error = block_on(unblock(|| -> u8 { panic!("oh {}", "no") })).unwrap_err();
        assert_eq!(error.to_string(), "a blocking call panicked: oh no");
    }

    #[test]
    fn a_promise_keeps_its_first_value() {
        let promise = Promise::default();
        assert!(promise.poll(Waker::noop()).is_pending());
        promise.set(1);
        promise.set(2);
        assert_eq!(block_on(promise.wait()), &1);
    }
}
