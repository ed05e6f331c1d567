//! Reaching another device's memory without passing through the host's.

use std::fmt;

use crate::{Context, RawStream, Result, Span};

/// What joins two devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LinkKind {
    /// They are one device, which may have been opened twice.
    SameDevice,
    /// One of them keeps its buffers in the host's memory, which the other's driver reads and writes.
    HostMemory,
    /// They share an OpenCL context, and the way is the driver's choice.
    SharedContext,
    /// PCI Express.
    Pcie,
    /// NVIDIA's NVLink.
    NvLink,
}

impl fmt::Display for LinkKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SameDevice => "same device",
            Self::HostMemory => "host memory",
            Self::SharedContext => "shared context",
            Self::Pcie => "PCIe",
            Self::NvLink => "NVLink",
        })
    }
}

settings! {
    /// What a driver says of the direct path from one device to another.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct PeerLink {
        /// What joins them, if the driver tells.
        kind: Option<LinkKind> as LinkKind = None,
        /// Whether the first device's atomics work on the second's memory, if the driver tells.
        native_atomics: Option<bool> as bool = None,
    }
}

/// Keeps access to a peer enabled, until it is dropped.
pub type PeerGrant = Box<dyn Send + Sync>;

/// A [context](Context::peer_access)'s access to the memory of others of its accelerator kind.
///
/// A back end only passes on what its driver claims. Core sends a test pattern across before it
/// believes that, and measures whether the path is worth taking.
///
/// # Safety
/// [`copy`](Self::copy) is an operation of the stream, in the sense of [`RawStream`].
pub unsafe trait PeerAccess: Send + Sync {
    /// Describes the path to `peer`'s memory. If there is none, the error says why.
    fn query(&self, peer: &dyn Context) -> Result<PeerLink>;

    /// Enables that path for as long as any grant for it lives, in any runtime. Access that
    /// something else had enabled is left enabled.
    fn enable(&self, peer: &dyn Context) -> Result<PeerGrant>;

    /// Copies a span of this context to one of a peer, of the same length.
    ///
    /// # Safety
    /// As for [`RawStream::copy`]. The stream is this context's, and a grant for the peer lives
    /// until the copy is done.
    unsafe fn copy(&self, stream: &mut dyn RawStream, to: Span<'_>, from: Span<'_>) -> Result<()>;
}
