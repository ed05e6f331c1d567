//! Commands that have been enqueued, and events made of them.

use std::ptr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpubridge_abstractions::{
    Error, NativeHandle, RawEvent, Result, SLOW_COMPILE, SLOW_COMPILE_LOG, downcast,
};
use opencl3::command_queue::flush;
use opencl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END, CL_SUBMITTED,
    get_event_info, get_event_profiling_info, wait_for_events,
};

use crate::driver::{self, Handle, as_out_of_memory, call};

/// One command in a queue.
pub(crate) struct Command {
    pub(crate) event: Handle,
    /// The call that enqueued it.
    pub(crate) call: &'static str,
    /// The size of the largest memory object that it uses.
    pub(crate) bytes: u64,
    pub(crate) queue: Weak<Handle>,
    /// The name of its kernel, if it is a launch before which PoCL makes machine code.
    pub(crate) compiles: OnceLock<Arc<str>>,
}

impl Command {
    pub(crate) fn is_on(&self, queue: &Arc<Handle>) -> bool {
        ptr::eq(self.queue.as_ptr(), Arc::as_ptr(queue))
    }

    /// Makes sure that it will start, as another queue that waits for it needs. A queue that has been
    /// released was flushed then.
    pub(crate) fn flush(&self) -> Result<()> {
        self.queue.upgrade().map_or(Ok(()), |queue| call("clFlush", || flush(queue.raw())))
    }

    /// Positive while it is pending, `CL_COMPLETE`, or the code with which it failed.
    fn state(&self) -> Result<i32> {
        let query = || get_event_info(self.event.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        call("clGetEventInfo", query).map(Into::into)
    }

    /// Whether it has ended, well or not. Its state alone does not make its writes visible to other
    /// queues; a wait, which then returns at once, does.
    pub(crate) fn has_ended(&self) -> bool {
        let ended = !self.state().is_ok_and(|state| state > CL_COMPLETE);
        if ended {
            _ = self.wait();
        }
        ended
    }

    /// If PoCL compiles for it, blocks until it starts to run, and logs a compile that is slow. That
    /// happens on the driver's own thread, and shows only as a long stay in the state `CL_SUBMITTED`.
    fn watch_compile(&self) {
        let Some(kernel) = self.compiles.get().filter(|_| self.flush().is_ok()) else { return };
        let mut since = None;
        while let Ok(state @ CL_SUBMITTED..) = self.state() {
            if state == CL_SUBMITTED
                && since.get_or_insert_with(Instant::now).elapsed() >= SLOW_COMPILE
            {
                return tracing::info!(target: SLOW_COMPILE_LOG, "PoCL is still compiling `{kernel}`");
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Blocks until it has ended. What a context can do after a command has failed is up to the
    /// driver, so any failure but a lack of memory loses the device.
    pub(crate) fn wait(&self) -> Result<()> {
        let Err(error) = call("clWaitForEvents", || wait_for_events(&[self.event.raw()])) else {
            return Ok(());
        };
        // The wait itself may be what failed, with the command still running.
        let code = loop {
            match self.state().map_err(|_| error.clone().fatal())? {
                CL_COMPLETE => return Ok(()),
                code @ ..CL_COMPLETE => break code,
                _ => self.flush().map_err(Error::fatal)?,
            }
            std::thread::sleep(Duration::from_micros(100));
        };
        match as_out_of_memory(driver::error(self.call, code), self.bytes) {
            error @ Error::OutOfMemory { .. } => Err(error),
            error => Err(error.fatal()),
        }
    }
}

/// A stream's commands since its previous untimed event. OpenCL does not say that a command fails when an
/// earlier one of its queue did, so each is asked.
pub(crate) struct OpenClEvent {
    pub(crate) earlier: Vec<Arc<Command>>,
    pub(crate) last: Arc<Command>,
    pub(crate) platform: &'static str,
}

/// The length of a tick of a platform's profiling clock, as a fraction of nanoseconds. The specification
/// says 1, but Apple's counts in the units of `mach_absolute_time`, which are 125/3 on Apple silicon.
#[allow(clippy::match_single_binding, reason = "there is a second arm on macOS")]
fn tick(platform: &str) -> [u32; 2] {
    match platform {
        #[cfg(target_os = "macos")]
        "Apple" => {
            unsafe extern "C" {
                fn mach_timebase_info(fraction: *mut [u32; 2]) -> i32;
            }
            let mut fraction = [1, 1];
            // SAFETY: it writes a structure of two `u32`s, a numerator and a denominator.
            unsafe { mach_timebase_info(&mut fraction) };
            fraction
        }
        _ => [1, 1],
    }
}

impl OpenClEvent {
    fn ticks(&self) -> Result<u64> {
        let query = || get_event_profiling_info(self.last.event.raw(), CL_PROFILING_COMMAND_END);
        call("clGetEventProfilingInfo", query).map(Into::into)
    }
}

// SAFETY: `wait` waits for every command, whichever of them fails.
unsafe impl RawEvent for OpenClEvent {
    fn wait(&self) -> Result<()> {
        self.earlier.iter().chain([&self.last]).for_each(|command| command.watch_compile());
        // The last comes first, so that the thread sleeps once. The earliest failure is the cause.
        let last = self.last.wait();
        self.earlier.iter().rev().fold(last, |later, command| command.wait().and(later))
    }

    fn is_complete(&self) -> bool {
        self.last.has_ended()
    }

    fn elapsed_since(&self, earlier: &dyn RawEvent) -> Result<Duration> {
        let ticks = self.ticks()?.saturating_sub(downcast::<Self>(earlier)?.ticks()?);
        let [numerator, denominator] = tick(self.platform);
        Ok(Duration::from_nanos(ticks) * numerator / denominator)
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        self.last.event.native()
    }
}
