//! Running compiled code.

use std::sync::atomic::AtomicBool;

use gpubridge_ir::{Fault, Scalar};

use crate::{Activity, Error, Executable, Limits, Pacer, RawStream, Span};

/// An argument of a launch.
#[derive(Clone, Copy)]
pub enum RawArg<'a> {
    /// A value.
    Scalar(Scalar),
    /// A buffer, which may be empty. One that is written overlaps no other argument.
    Buffer {
        /// Its memory.
        span: Span<'a>,
        /// Its number of elements.
        len: u64,
    },
}

/// One launch. [`GridPlan`](crate::GridPlan) turns it into calls that a driver accepts.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// Threads along each axis. None is 0, and their product fits in an `i64`.
    pub threads: [u64; 3],
    /// The shape of a block, which is within `limits`. If the kernel states a block, this is it, and
    /// it divides `threads`. Otherwise it is the user's wish, or `None` to let the back end choose;
    /// a generated kernel then runs exactly `threads`, and a user's own runs whole blocks.
    pub block: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory, for a user's own kernel.
    pub shared_bytes: u32,
    /// The arguments, in the order of the parameters.
    pub args: &'a [RawArg<'a>],
    /// The memory that [`Executable::scratch_bytes`] asks for, with any contents, if it asks for any.
    pub scratch: Option<Span<'a>>,
    /// The device's limits, as the configuration has lowered them.
    pub limits: &'a Limits,
    /// Set when the launch is cancelled. A synchronous back end then stops as soon as it can, and
    /// returns [`Error::Cancelled`].
    pub stop: &'a AtomicBool,
    /// Asks the launch to count what it does, however much slower that is, and to pass that here before
    /// it returns. It is set only if [`Executable::counts_activity`].
    pub report: Option<&'a dyn Fn(Activity)>,
    /// Asks for the launch to run in the pieces that this chooses, and to be done when the call returns.
    /// It is set only for a generated kernel, on a device with a [watchdog](field@crate::DeviceInfo::watchdog).
    pub pacer: Option<&'a Pacer<'a>>,
}

impl<'a> Launch<'a> {
    /// A launch with no wish for a block, and no dynamic shared memory.
    #[inline]
    pub fn new(
        threads: [u64; 3],
        args: &'a [RawArg<'a>],
        limits: &'a Limits,
        stop: &'a AtomicBool,
    ) -> Self {
        Self {
            threads,
            block: None,
            shared_bytes: 0,
            scratch: None,
            args,
            limits,
            stop,
            report: None,
            pacer: None,
        }
    }
}

/// Why a launch failed.
#[derive(Clone, Debug)]
pub enum LaunchError {
    /// The kernel faulted. Memories and sites are those of the kernel given to the generator; core
    /// turns them into names.
    Fault(Fault),
    /// Anything else.
    Other(Error),
}

impl From<Fault> for LaunchError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Error> for LaunchError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Launches compiled code on a stream.
///
/// # Safety
/// A launch is an operation of the stream, with the duties that [`RawStream`] states. It writes only
/// the arguments that the kernel declares as outputs.
pub unsafe trait Executor: Send + Sync {
    /// Runs or submits a launch. An asynchronous back end returns a receipt if the kernel can
    /// fault or print, or if the launch has something to keep alive.
    ///
    /// # Safety
    /// The stream, the executable and the buffers belong to one context, and the arguments match the
    /// kernel's parameters. The executable and the buffers stay alive, free of conflicting accesses,
    /// until the launch is done.
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError>;
}

/// The claim to one launch's outcome, such as a slot in a table of fault records.
///
/// Core holds it until an event recorded after the launch has been waited for. It then redeems a
/// stream's receipts in order, or drops them if the event failed.
pub trait Receipt: Send {
    /// Tells how the launch ended, and prints what it printed.
    fn redeem(self: Box<Self>) -> Result<(), LaunchError>;
}
