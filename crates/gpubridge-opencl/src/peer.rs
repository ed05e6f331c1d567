//! Copies between the devices of one platform, which share a context for that.
//!
//! A queue of either device can then name the memory objects of both. OpenCL does not say which path
//! the bytes take, or that only the range is moved. So core measures such a copy before it prefers it.

use std::ops::Deref;
use std::ptr;
use std::sync::{Arc, Weak};

use gpubridge_abstractions::{
    Context, Error, LinkKind, PeerAccess, PeerGrant, PeerLink, RawStream, Result, Span, downcast,
};
use opencl3::context::context::{CL_CONTEXT_PLATFORM, create_context, release_context};
use parking_lot::Mutex;

use crate::context::OpenClContext;
use crate::device::Device;
use crate::driver::{Handle, call};

/// A context of the driver's, for one device or for all of a platform's.
pub(crate) struct DriverContext {
    handle: Handle,
    /// Held from when a command looks up the last users of its memory until it is recorded as one.
    pub(crate) submitting: Mutex<()>,
}

impl Deref for DriverContext {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl DriverContext {
    /// The context for `device`, which is among `all`. It has one to itself if it is alone on its
    /// platform, or if the driver refuses one for them all.
    pub(crate) fn join(device: &Device, all: &[Device]) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<(isize, Weak<DriverContext>)>> = Mutex::new(Vec::new());
        let platform = platform_of(device)?;
        let siblings: Vec<_> = all.iter().filter(|one| platform_of(one) == Ok(platform)).collect();
        if siblings.len() < 2 {
            return Self::create(platform, &[device]);
        }
        let mut open = OPEN.lock();
        open.retain(|(_, context)| context.strong_count() > 0);
        let mut known = open.iter().filter(|(known, _)| *known == platform);
        if let Some(context) = known.find_map(|(_, context)| context.upgrade()) {
            return Ok(context);
        }
        let shared = Self::create(platform, &siblings);
        shared.inspect(|context| open.push((platform, Arc::downgrade(context)))).or_else(|reason| {
            tracing::info!(device = device.info.id, %reason, "its platform shares no context");
            Self::create(platform, &[device])
        })
    }

    fn create(platform: isize, devices: &[&Device]) -> Result<Arc<Self>> {
        let ids: Vec<_> = devices.iter().map(|device| device.raw.id()).collect();
        let properties = [CL_CONTEXT_PLATFORM, platform, 0];
        let create = || create_context(&ids, properties.as_ptr(), None, ptr::null_mut());
        // SAFETY: it makes a context.
        let handle = unsafe { Handle::new("clCreateContext", create, release_context) }?;
        Ok(Arc::new(Self { handle, submitting: Mutex::new(()) }))
    }
}

fn platform_of(device: &Device) -> Result<isize> {
    call("clGetDeviceInfo", || device.raw.platform().map(|id| id as isize).map_err(|error| error.0))
}

// SAFETY: a copy is the stream's own.
unsafe impl PeerAccess for OpenClContext {
    fn query(&self, peer: &dyn Context) -> Result<PeerLink> {
        let (own, peer) = (&self.0, &downcast::<Self>(peer)?.0);
        if !Arc::ptr_eq(&own.handle, &peer.handle) {
            let same = platform_of(own.device)? == platform_of(peer.device)?;
            let reason = if same { "share no context" } else { "are of different platforms" };
            return Err(Error::unavailable("peer access", format!("the devices {reason}")));
        }
        let same = ptr::eq(own.device, peer.device);
        Ok(PeerLink::default().kind(if same {
            LinkKind::SameDevice
        } else {
            LinkKind::SharedContext
        }))
    }

    fn enable(&self, peer: &dyn Context) -> Result<PeerGrant> {
        self.query(peer).map(|_| Box::new(()) as PeerGrant)
    }

    unsafe fn copy(&self, stream: &mut dyn RawStream, to: Span<'_>, from: Span<'_>) -> Result<()> {
        // SAFETY: the caller's guarantees, and both spans are of the driver's one context.
        unsafe { stream.copy(to, from) }
    }
}
