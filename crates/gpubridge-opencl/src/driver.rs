//! Calls into the driver, its status codes as errors, and ownership of its objects.
//!
//! `opencl3`'s owning types panic when a release fails, so this crate uses its plain functions.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpubridge_abstractions::{Error, FloatMode, NativeHandle, Result};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, error_text};
use parking_lot::ReentrantMutex;

static ONE_AT_A_TIME: AtomicBool = AtomicBool::new(false);

/// From now on, makes one call at a time in this process, for a driver that is not thread-safe.
pub(crate) fn serialize_calls() {
    ONE_AT_A_TIME.store(true, Relaxed);
}

/// Makes the driver call that is named `name`.
pub(crate) fn call<T>(name: &'static str, call: impl FnOnce() -> Result<T, i32>) -> Result<T> {
    static LOCK: ReentrantMutex<()> = ReentrantMutex::new(());
    let _lock = ONE_AT_A_TIME.load(Relaxed).then(|| LOCK.lock());
    // Some drivers run kernels on the thread that calls them.
    let _mode = FloatMode::standard();
    call().map_err(|code| error(name, code))
}

/// Runs calls in which a driver may start its compiler, and undoes their effect on signals.
pub(crate) fn keeping_signal_handlers<T>(calls: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    return crate::signals::preserve(calls);
    #[cfg(not(unix))]
    calls()
}

/// A string from the driver, up to its terminator. Some drivers give a longer buffer, with anything in the rest.
pub(crate) fn text(answer: impl Into<String>) -> String {
    answer.into().split('\0').next().unwrap_or_default().trim().to_owned()
}

pub(crate) fn error(call: &'static str, code: i32) -> Error {
    Error::Driver { call, code, message: error_text(code).into() }
}

/// Reports a lack of memory as such. A driver may find it in any call that uses an object, here of so
/// many `bytes`.
pub(crate) fn as_out_of_memory(error: Error, bytes: u64) -> Error {
    match error {
        Error::Driver {
            code: CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY, ..
        } => Error::OutOfMemory { requested: bytes.into(), available: None },
        error => error,
    }
}

/// One reference to an object of the driver's. An object keeps its context alive by itself.
#[derive(Debug)]
pub(crate) struct Handle {
    raw: *mut c_void,
    release: unsafe fn(*mut c_void) -> Result<(), i32>,
}

// SAFETY: every call is thread-safe but `clSetKernelArg`, which is made under a lock.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// Owns what the call named `name` makes.
    ///
    /// # Safety
    /// `create` gives a new reference, which `release` gives up.
    pub(crate) unsafe fn new(
        name: &'static str,
        create: impl FnOnce() -> Result<*mut c_void, i32>,
        release: unsafe fn(*mut c_void) -> Result<(), i32>,
    ) -> Result<Self> {
        call(name, create).map(|raw| Self { raw, release })
    }

    pub(crate) fn raw(&self) -> *mut c_void {
        self.raw
    }

    pub(crate) fn native(&self) -> Option<NativeHandle> {
        Some(NativeHandle(self.raw as usize))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `new` took.
        if let Err(error) = call("a release", || unsafe { (self.release)(self.raw) }) {
            tracing::debug!(%error, "an OpenCL object was not released");
        }
    }
}
