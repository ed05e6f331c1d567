//! What an operation is made of: its work, its arguments and its outcome.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpubridge_abstractions::task::Promise;
use gpubridge_abstractions::{RawArg, RawEvent};

use super::Failure;
use crate::Result;
use crate::ir::Scalar;
use crate::kernel::Compiled;
use crate::memory::{Lease, Mode, View};
use crate::p2p::Method;

/// What an operation leaves for its completion. It is final once the operation has retired.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) failure: OnceLock<Failure>,
    /// The timed event after it.
    pub(crate) stamp: OnceLock<Arc<dyn RawEvent>>,
    /// The device's time for a timed launch.
    pub(crate) elapsed: OnceLock<Duration>,
}

/// An argument that an operation owns.
#[derive(Clone)]
pub(crate) enum Bound {
    Scalar(Scalar),
    Buffer(View, Mode),
}

/// Arguments pass through several hands, which costs less on the heap than inline.
pub(crate) type Bounds = Vec<Bound>;

/// Room for the arguments of most launches.
pub(crate) const USUAL_ARGS: usize = 8;

impl Bound {
    pub(crate) fn buffer(&self) -> Option<(&View, Mode)> {
        match self {
            Self::Scalar(_) => None,
            Self::Buffer(view, mode) => Some((view, *mode)),
        }
    }

    /// A scalar's value, or a buffer's length.
    pub(crate) fn number(&self) -> Scalar {
        match self {
            Self::Scalar(value) => *value,
            Self::Buffer(view, _) => (view.len as u64).into(),
        }
    }

    pub(super) fn raw(&self) -> RawArg<'_> {
        match self {
            Self::Scalar(value) => RawArg::Scalar(*value),
            Self::Buffer(view, _) => RawArg::Buffer { span: view.span(), len: view.len as u64 },
        }
    }
}

impl std::fmt::Debug for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Scalar(value) => value.fmt(f),
            Self::Buffer(view, Mode::Read) => write!(f, "&[{}; {}]", view.ty, view.len),
            Self::Buffer(view, _) => write!(f, "&mut [{}; {}]", view.ty, view.len),
        }
    }
}

/// Host memory that a transfer passes through.
pub(crate) enum Staging {
    Pinned(Lease),
    /// The spare capacity of a vector of words, so that it is aligned for every element type.
    Heap(Vec<u64>),
}

impl Staging {
    pub(crate) fn address(&mut self) -> *mut u8 {
        match self {
            Self::Pinned(lease) => {
                lease.span(0, 0).host_address().expect("pinned memory has a host address")
            }
            Self::Heap(words) => words.as_mut_ptr().cast(),
        }
    }
}

/// Where a download ends up.
///
/// # Safety
/// The address has room for the download, and nothing else uses it until the download has retired.
pub(crate) unsafe trait Landing: Send + Sync {
    fn address(&self) -> *mut u8;
}

#[derive(Clone)]
pub(crate) struct Launching {
    pub(crate) kernel: Arc<Compiled>,
    pub(crate) threads: [u64; 3],
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) shared_bytes: u32,
    pub(crate) timed: bool,
}

impl Launching {
    /// Its number of threads.
    pub(crate) fn count(&self) -> u64 {
        self.threads.iter().product()
    }
}

/// What an operation does to its arguments. A transfer's first one is its buffer, or its target.
pub(crate) enum Work {
    /// Only takes its turn, and inherits the failures of what it reads.
    Nothing,
    Launch(Launching),
    Copy,
    /// A copy from or to another device, which the host sees through once all before it has retired.
    Transfer(Option<Method>),
    Fill(Scalar),
    Clear,
    Write(Staging),
    Read(Arc<dyn Landing>, Option<Staging>),
    Record,
    /// Holds the stream until the host signals.
    Await(Arc<Promise<Result<()>>>),
    Callback(Box<dyn FnOnce() + Send>),
}
