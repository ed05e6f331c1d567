//! A back end as a whole, and one of its devices.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use crate::task::unblock;
use crate::{
    Allocation, Allocator, Capabilities, Compiler, Config, Counters, DeviceInfo, Error, Executor,
    Generator, Metrics, NativeHandle, PeerAccess, RawStream, Result,
};

/// A back end. Making one must be free: a driver is loaded when it is first asked about.
///
/// # Safety
/// Its parts belong together: the executor runs what the compiler makes from the generator's code,
/// on the contexts' streams and the allocator's memory.
#[async_trait]
pub unsafe trait Provider: Any + Send + Sync {
    /// The short name that its devices' ids begin with, such as `cuda`.
    fn id(&self) -> &str;

    /// Its name for people.
    fn display_name(&self) -> &str;

    /// The version of the back end itself.
    fn version(&self) -> &str;

    /// What it looks for on the machine, such as a library, if it needs anything.
    fn looks_for(&self) -> Option<String> {
        None
    }

    /// Succeeds if it has a device to offer. If not, the error is an
    /// [`Error::Unavailable`](crate::Error::Unavailable) that says what is missing, and what to install.
    fn availability(&self) -> Result<()>;

    /// [`availability`](Self::availability), without blocking while a driver loads.
    async fn availability_async(self: Arc<Self>) -> Result<()> {
        unblock(move || self.availability()).await?
    }

    /// Whether it knows, without loading a driver, that it has nothing to prefer to `cpu`. The choice
    /// of a device then leaves its driver alone until the other providers have failed.
    fn is_last_resort(&self) -> bool {
        false
    }

    /// What at least one of its devices can do.
    fn capabilities(&self) -> Result<Capabilities> {
        let devices = self.device_manager().devices()?;
        Ok(devices.iter().fold(Capabilities::default(), |all, one| all.union(one.capabilities)))
    }

    /// Takes what concerns it from the configuration. Core calls this once, before it lists devices.
    fn initialize(&self, _config: &Config) -> Result<()> {
        Ok(())
    }

    /// Opens the device at this position in the device manager's list.
    fn create_context(&self, index: usize) -> Result<Arc<dyn Context>>;

    /// What lists its devices.
    fn device_manager(&self) -> &dyn DeviceManager;

    /// What generates its code.
    fn generator(&self) -> Arc<dyn Generator>;

    /// What compiles that code.
    fn compiler(&self) -> Arc<dyn Compiler>;

    /// What launches the result.
    fn executor(&self) -> Arc<dyn Executor>;

    /// What allocates its memory.
    fn allocator(&self) -> Arc<dyn Allocator>;

    /// Runs a small kernel on one of its devices, and checks the result.
    ///
    /// # Safety
    /// The context is this provider's, and is open on `device`.
    unsafe fn health_check(&self, context: &dyn Context, device: &Arc<DeviceInfo>) -> Result<()> {
        // SAFETY: the caller's guarantees are the same.
        unsafe { crate::health::check(self, context, device) }
    }

    /// What tests its devices, if their drivers cannot be taken at their word.
    fn probe(&self) -> Option<&dyn Probe> {
        None
    }

    /// The counters that core keeps for it.
    fn counters(&self) -> &Counters;

    /// What it has done so far.
    fn metrics(&self) -> Metrics {
        self.counters().snapshot()
    }

    /// Releases what it holds itself. Core calls this after it has drained the provider's streams.
    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }
}

/// Lists a provider's devices.
pub trait DeviceManager: Send + Sync {
    /// The devices, always in the same order.
    fn devices(&self) -> Result<Vec<DeviceInfo>>;
}

/// Tests what a device can do. Core asks when it opens one, and keeps the verdict in the disk cache.
pub trait Probe: Send + Sync {
    /// Whatever a verdict depends on, beside the device's description and gpubridge's version.
    fn identity(&self) -> String;

    /// Those of the device's capabilities that it really has. If it lacks something that no kernel can
    /// do without, the error is an [`Error::Unsupported`].
    ///
    /// # Safety
    /// The context belongs to the provider that gave this probe, and is open on `device`.
    unsafe fn run(&self, context: &dyn Context, device: &DeviceInfo) -> Result<Capabilities>;
}

/// An open device. Streams, events, allocations and executables made from it keep it alive.
///
/// # Safety
/// [`copy_host`](Self::copy_host) copies, and what is imported stands for what its handle names.
pub unsafe trait Context: Any + Send + Sync {
    /// Makes a stream that runs independently of all others.
    fn create_stream(&self) -> Result<Box<dyn RawStream>>;

    /// Wraps a stream that the program made through the driver. Dropping the result leaves it open.
    ///
    /// # Safety
    /// The handle is a stream of this context's device, and outlives the result.
    unsafe fn import_stream(&self, _handle: NativeHandle) -> Result<Box<dyn RawStream>> {
        Err(Error::invalid("this back end cannot use a stream that it did not make"))
    }

    /// Wraps `bytes`, which is not 0, of memory that the program owns. Dropping the result frees
    /// nothing. Unlike the allocator's memory, it need be aligned only to `alignment`, the size of
    /// its elements. The back end refuses whatever it can tell is wrong.
    ///
    /// # Safety
    /// The handle names so many initialised bytes that this context's kernels can use. They stay
    /// valid while any work uses the result.
    unsafe fn import_memory(
        &self,
        _handle: NativeHandle,
        _bytes: u64,
        _alignment: u64,
    ) -> Result<Box<dyn Allocation>> {
        Err(Error::invalid("this back end cannot use memory that it did not allocate"))
    }

    /// Whether kernels can use any of the host's memory in place. If so,
    /// [`import_memory`](Self::import_memory) takes its address as the handle.
    fn shares_host_memory(&self) -> bool {
        false
    }

    /// Whether copies to and from the host are asynchronous only with
    /// [pinned](crate::Placement::Pinned) memory, which core then stages them through.
    fn stages_transfers(&self) -> bool {
        false
    }

    /// Its way to the memory of other devices, if the driver has one. Without it, copies to them go
    /// through the host.
    fn peer_access(&self) -> Option<&dyn PeerAccess> {
        None
    }

    /// Copies host memory, at once. A back end that has threads can share the work among them.
    ///
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    unsafe fn copy_host(&self, to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: the caller's guarantees are the same.
        unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) }
    }

    /// The driver's handle.
    fn native_handle(&self) -> Option<NativeHandle> {
        None
    }
}
