//! An open device.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpubridge_abstractions::task::unblock;
use gpubridge_abstractions::{Context, Executable, Provider};

use crate::backend::Backend;
use crate::kernel::{Cache, Compiled, Toolchains};
use crate::queue::Queue;
use crate::{CompiledKernel, DeviceInfo, Error, KernelSource, Result, Stream, stream};

struct Inner {
    default_queue: Arc<Queue>,
    kernels: Arc<Cache>,
    health: OnceLock<Result<()>>,
    backend: Arc<Backend>,
}

/// A device that a [`Runtime`](crate::Runtime) has opened. Clones are the same device, which stays
/// open while any of them, or any of its streams or buffers, lives.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

impl Device {
    pub(crate) fn new(backend: Arc<Backend>, toolchains: &Arc<Toolchains>) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            default_queue: Queue::new(&backend)?,
            kernels: Cache::new(&backend, toolchains),
            health: OnceLock::new(),
            backend,
        })))
    }

    pub(crate) fn backend(&self) -> &Arc<Backend> {
        &self.0.backend
    }

    pub(crate) fn kernels(&self) -> &Arc<Cache> {
        &self.0.kernels
    }

    pub(crate) fn default_queue(&self) -> &Arc<Queue> {
        &self.0.default_queue
    }

    /// Succeeds if `what`, which belongs to this device, may be used on `user`.
    #[inline]
    pub(crate) fn check_same(&self, what: &'static str, user: &Self) -> Result<()> {
        if self == user {
            return Ok(());
        }
        let twin = if self.id() == user.id() { " of another runtime" } else { "" };
        let owner = format!("{}{twin}", self.id()).into();
        Err(Error::WrongDevice { what, owner, user: user.id().into() })
    }

    /// What users call it, such as `cpu` or `cuda:0`.
    pub fn id(&self) -> &str {
        &self.info().id
    }

    /// Its description.
    pub fn info(&self) -> &Arc<DeviceInfo> {
        &self.0.backend.info
    }

    /// Its back end, which also has the [metrics](Provider::metrics).
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.backend.provider
    }

    /// The back end's context, for what only that back end offers.
    pub fn context(&self) -> &Arc<dyn Context> {
        &self.0.backend.context
    }

    /// The stream that all of the device's users share. It is not ordered with the others.
    ///
    /// Each call gives a new handle, to which [`Stream::synchronize`] reports the failures of its
    /// own work, and not those of another user's.
    pub fn default_stream(&self) -> Stream {
        Stream::new(self, self.default_queue().clone())
    }

    /// Makes a stream, whose work can overlap that of the others.
    pub fn create_stream(&self) -> Result<Stream> {
        Ok(Stream::new(self, Queue::new(self.backend())?))
    }

    /// [`Stream::compile`], with the default options.
    pub fn compile<'a>(&self, source: impl Into<KernelSource<'a>>) -> Result<CompiledKernel> {
        self.default_stream().compile(source)
    }

    /// Makes a neutral kernel of one that a back end has compiled by itself, for
    /// [`Stream::launch_unchecked`]. [`CompiledKernel::executable`] gives it back.
    pub fn import_kernel(&self, name: &str, executable: Arc<dyn Executable>) -> CompiledKernel {
        let executor = self.kernels().toolchain().executor;
        CompiledKernel::new(self, Compiled::imported(name, executable, executor))
    }

    /// Runs a small kernel and checks its result.
    pub fn health_check(&self) -> Result<()> {
        let backend = self.backend();
        backend.check()?;
        // SAFETY: `Backend::open` made the context from this provider, for this device.
        backend.watch(unsafe { backend.provider.health_check(&*backend.context, &backend.info) })
    }

    /// Whether it passed a health check once, and still takes work.
    pub(crate) fn check_fit(&self) -> Result<()> {
        self.0.health.get_or_init(|| self.health_check()).clone()?;
        self.backend().check()
    }

    /// Returns the pool's idle memory to the driver, and says how many bytes that was.
    pub fn trim(&self) -> u64 {
        self.backend().trim()
    }

    /// Shuts down all its streams, as [`Stream::shutdown`] does, and releases its idle memory and
    /// cached kernels. It takes no more work.
    pub async fn shutdown(&self, timeout: Duration) -> Result<()> {
        self.shutdown_after(Ok(()), timeout).await
    }

    /// [`shutdown`](Self::shutdown), as part of one that has had the result `so_far`.
    pub(crate) async fn shutdown_after(&self, so_far: Result<()>, timeout: Duration) -> Result<()> {
        self.backend().process.check()?;
        let (device, ends) = (self.clone(), self.backend().close());
        unblock(move || {
            let drained = stream::drain(so_far, &ends, None, timeout);
            device.backend().links.close();
            device.kernels().clear();
            device.trim();
            drained
        })
        .await?
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.id()).finish()
    }
}
