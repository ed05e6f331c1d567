//! Starting and ending MPI, and which threads may call it.

use std::ffi::{CStr, c_char, c_int};
use std::mem;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, ThreadId};

use gpubridge_core::{Error, Result};
use mpi::environment::{self, Threading, Universe};
use mpi::ffi;

/// One thread's use of MPI, which all its links share. It ends MPI if it started it.
pub(crate) struct Session(Option<Universe>);

/// The session that was opened last.
struct Latest {
    /// Only its own thread upgrades this, so only that thread can end MPI.
    session: Weak<Session>,
    thread: ThreadId,
    started_mpi: bool,
}

impl Session {
    /// Calls `connect` with this thread's session. Threads take turns, since MPI allows only one
    /// collective call on the world at a time.
    pub(crate) fn enter<T>(connect: impl FnOnce(Arc<Self>) -> Result<T>) -> Result<T> {
        static LATEST: Mutex<Option<Latest>> = Mutex::new(None);
        let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        check_running()?;
        let thread = thread::current().id();
        let own = latest.as_ref().filter(|latest| latest.thread == thread);
        if let Some(session) = own.and_then(|latest| latest.session.upgrade()) {
            return connect(session);
        }
        let universe = mpi::initialize_with_threading(Threading::Funneled);
        let session = Arc::new(Self(universe.map(|(universe, _)| universe)));
        let started_mpi = session.0.is_some();
        if !started_mpi {
            check_thread(latest.as_ref())?;
        }
        *latest = Some(Latest { session: Arc::downgrade(&session), thread, started_mpi });
        connect(session)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if check_running().is_err() {
            mem::forget(self.0.take());
        }
    }
}

/// Fails if MPI has ended, after which it allows almost no call.
pub(crate) fn check_running() -> Result<()> {
    if environment::is_finalized() {
        return Err(Error::unavailable("MPI", "it has ended, and a process can start it once"));
    }
    Ok(())
}

/// Fails unless this thread may call an MPI that is already running.
fn check_thread(latest: Option<&Latest>) -> Result<()> {
    let refuse = |reason| Err(Error::unavailable("MPI", reason));
    if latest.is_some_and(|latest| latest.started_mpi) {
        return refuse("a `World` started it on another thread, and only that one may call it");
    }
    let mut is_main = 0;
    // SAFETY: any thread may ask this.
    check("MPI_Is_thread_main", unsafe { ffi::MPI_Is_thread_main(&mut is_main) })?;
    let is_taken = latest.is_some_and(|latest| latest.session.strong_count() > 0);
    match environment::threading_support() {
        Threading::Serialized if is_taken => {
            refuse("another thread has a `World`, and it was started for one thread at a time")
        }
        Threading::Single | Threading::Funneled if is_main == 0 => {
            refuse("it was started on another thread, without `MPI_THREAD_MULTIPLE`")
        }
        _ => Ok(()),
    }
}

/// Turns what a `call` returned into a result.
pub(crate) fn check(call: &'static str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let mut text = [0 as c_char; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: there is room for the longest message, and a zero after it.
    let message = unsafe {
        ffi::MPI_Error_string(code, text.as_mut_ptr(), &mut 0);
        CStr::from_ptr(text.as_ptr()).to_string_lossy().into()
    };
    Err(Error::Driver { call, code, message })
}
