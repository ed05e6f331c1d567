//! Owning the driver's objects. Each keeps its context alive, and makes it current to be used.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use gpubridge_abstractions::Result;

use super::device::Device;
use super::driver::{self, insist, recover};

/// A device's primary context, which other libraries in the process share.
pub(super) struct Primary {
    pub(super) device: &'static Device,
    pub(super) raw: cust::context::Context,
}

/// Keeps a context current on this thread, and then restores the one that was.
pub(super) struct Current(std::marker::PhantomData<*const ()>);

impl Primary {
    pub(super) fn retain(device: &'static Device) -> Result<Arc<Self>> {
        let mut before = ptr::null_mut();
        // SAFETY: it writes the context that is put back below, which `cust` replaces by its own.
        unsafe { driver::cuCtxGetCurrent(&mut before) }?;
        let raw = recover(cust::context::Context::new(device.raw))?;
        // SAFETY: see above.
        unsafe { driver::cuCtxSetCurrent(before) }?;
        Ok(Arc::new(Self { device, raw }))
    }

    pub(super) fn bind(&self) -> Result<Current> {
        // SAFETY: the context is retained.
        unsafe { driver::cuCtxPushCurrent_v2(self.raw.as_raw()) }?;
        Ok(Current(std::marker::PhantomData))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context for it.
        _ = unsafe { driver::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

/// An object of the driver, such as a stream or an allocation.
pub(super) struct Handle<T: Copy> {
    pub(super) raw: T,
    pub(super) primary: Arc<Primary>,
    /// Taken when the object is destroyed.
    destroy: Option<unsafe fn(T) -> Result<()>>,
}

// SAFETY: the driver takes any of its objects on any thread where their context is current.
unsafe impl<T: Copy> Send for Handle<T> {}
// SAFETY: it also serialises calls itself.
unsafe impl<T: Copy> Sync for Handle<T> {}

impl<T: Copy> Handle<T> {
    /// # Safety
    /// If `create` succeeds it has written a new object, which `destroy` is the end of.
    pub(super) unsafe fn new(
        primary: &Arc<Primary>,
        create: impl FnOnce(*mut T) -> Result<()>,
        destroy: unsafe fn(T) -> Result<()>,
    ) -> Result<Self> {
        let (_current, mut raw) = (primary.bind()?, MaybeUninit::uninit());
        create(raw.as_mut_ptr())?;
        // SAFETY: the caller's guarantee.
        let raw = unsafe { raw.assume_init() };
        Ok(Self { raw, primary: primary.clone(), destroy: Some(destroy) })
    }

    /// Calls `call` with the object, while its context is current.
    pub(super) fn with<R>(&self, call: impl FnOnce(T) -> Result<R>) -> Result<R> {
        let _current = self.primary.bind()?;
        call(self.raw)
    }

    /// Drops it, and tells how that went.
    pub(super) fn release(mut self) -> Result<()> {
        self.destroy()
    }

    fn destroy(&mut self) -> Result<()> {
        let Some(destroy) = self.destroy.take() else { return Ok(()) };
        let _current = insist(|| self.primary.bind())?;
        // SAFETY: it is the object's own function, which runs once.
        unsafe { destroy(self.raw) }
    }
}

impl<T: Copy> Drop for Handle<T> {
    fn drop(&mut self) {
        _ = self.destroy();
    }
}
