//! An open device.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpubridge_abstractions::task::unblock;
use gpubridge_abstractions::{Context, DeviceInfo, Provider, Result};

use crate::compile::{Cache, Toolchains};
use crate::extensions::Extensions;
use crate::link::Endpoint;
use crate::memory::Memory;
use crate::queue::{Queue, drain};
use crate::sealed::Sealed;
use crate::state::DeviceState;

/// What all the devices of one runtime share.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) toolchains: Arc<Toolchains>,
    pub(crate) extensions: Extensions,
}

struct Inner {
    default_queue: Arc<Queue>,
    kernels: Arc<Cache>,
    endpoint: Arc<Endpoint>,
    health: OnceLock<Result<()>>,
    extensions: Extensions,
    shared: Arc<Shared>,
    state: Arc<DeviceState>,
}

/// A device that a [`Runtime`](crate::Runtime) has opened. Clones are the same device, which stays
/// open while any of them, or any of its streams or buffers, lives.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

impl Device {
    pub(crate) fn new(state: Arc<DeviceState>, shared: &Arc<Shared>) -> Result<Self> {
        let memory = Memory::new(&state);
        Ok(Self(Arc::new(Inner {
            default_queue: Queue::new(&memory, state.note_loss(state.context.create_stream())?)?,
            kernels: Cache::new(&state, &shared.toolchains),
            endpoint: Endpoint::new(memory),
            health: OnceLock::new(),
            extensions: Extensions::default(),
            shared: shared.clone(),
            state,
        })))
    }

    #[inline]
    pub(crate) fn state(&self) -> &DeviceState {
        &self.0.state
    }

    pub(crate) fn memory(&self) -> &Arc<Memory> {
        &self.0.endpoint.memory
    }

    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.0.endpoint
    }

    #[inline]
    pub(crate) fn kernels(&self) -> &Arc<Cache> {
        &self.0.kernels
    }

    pub(crate) fn default_queue(&self) -> &Arc<Queue> {
        &self.0.default_queue
    }

    pub(crate) fn extensions(&self) -> &Extensions {
        &self.0.extensions
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }

    /// Succeeds if `what`, which belongs to this device, may be used on `user`.
    #[inline]
    pub(crate) fn check_same(&self, what: &'static str, user: &Self) -> Result<()> {
        self.state().check_same(what, user.state())
    }

    /// What users call it, such as `cpu` or `cuda:0`.
    pub fn id(&self) -> &str {
        &self.info().id
    }

    /// Its description.
    pub fn info(&self) -> &Arc<DeviceInfo> {
        &self.0.state.info
    }

    /// Its back end, which also has the [metrics](Provider::metrics).
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.state.provider
    }

    /// The back end's context, for what only that back end offers.
    pub fn context(&self) -> &Arc<dyn Context> {
        &self.0.state.context
    }

    /// Runs a small kernel and checks its result.
    pub fn health_check(&self) -> Result<()> {
        let state = self.state();
        state.check()?;
        // SAFETY: `Runtime::open` made the context from this provider, for this device.
        state.note_loss(unsafe { state.provider.health_check(&*state.context, &state.info) })
    }

    /// Whether it passed a health check once, and still takes work.
    pub(crate) fn check_healthy(&self) -> Result<()> {
        self.0.health.get_or_init(|| self.health_check()).clone()?;
        self.state().check()
    }

    /// Returns the pool's idle memory to the driver, and says how many bytes that was.
    pub fn trim(&self) -> u64 {
        self.memory().trim()
    }

    /// Shuts down all its streams, as [`Stream::shutdown`](crate::Stream::shutdown) does, and releases its idle memory and
    /// cached kernels. It takes no more work.
    pub async fn shutdown(&self, timeout: Duration) -> Result<()> {
        self.shutdown_after(Ok(()), timeout).await
    }

    /// [`shutdown`](Self::shutdown), as part of one that has had the result `so_far`.
    pub(crate) async fn shutdown_after(&self, so_far: Result<()>, timeout: Duration) -> Result<()> {
        self.state().process.check()?;
        self.state().close();
        let ends: Vec<_> = Queue::all(self.state()).map(|queue| queue.close()).collect();
        let device = self.clone();
        unblock(move || {
            let drained = drain(so_far, &ends, None, timeout);
            device.endpoint().close();
            device.kernels().clear();
            device.trim();
            drained
        })
        .await?
    }
}

impl Sealed for Device {}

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
