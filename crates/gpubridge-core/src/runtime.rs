//! The registry of providers, and the choice of a device.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gpubridge_abstractions::ir::Kernel;
use gpubridge_abstractions::{
    AcceleratorKind, Capabilities, CompileOptions, Config, DeviceClass, DeviceInfo, Error,
    GenerationContext, Provider, Result, Source,
};
use parking_lot::Mutex;

use crate::compile::{generate, probe};
use crate::device::{Device, Shared};
use crate::environment::variable;
use crate::state::DeviceState;
use crate::timeline;

/// A device, which is opened when it is first asked for.
struct Slot {
    provider: Arc<dyn Provider>,
    index: usize,
    info: DeviceInfo,
    open: Mutex<Option<Device>>,
}

/// A provider, whose driver is loaded when its devices are first asked for.
struct Entry {
    provider: Arc<dyn Provider>,
    slots: OnceLock<Result<Vec<Slot>>>,
}

/// A set of back ends, and the devices that have been opened on them.
///
/// ```
/// use gpubridge_core::{Capabilities, Config, Runtime};
///
/// let config = Config::default().pool_limit(1 << 30);
/// let runtime = Runtime::with_config(config).with(gpubridge_cpu::CpuProvider::new());
/// let choice = runtime.select(Capabilities::default().f64(true))?;
/// assert_eq!(choice.device, runtime.device(choice.device.id())?);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
#[derive(Default)]
pub struct Runtime {
    config: Arc<Config>,
    entries: Vec<Entry>,
    shared: Arc<Shared>,
}

/// A chosen device, and why it was not a better one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Selection {
    /// The device.
    pub device: Device,
    /// The providers and devices that were passed over, by name, each with its reason.
    pub skipped: Vec<(String, Error)>,
}

impl Runtime {
    /// What a device needs to be the default. Without these, most of its `f32` arithmetic is emulated, so
    /// it is used only when it is named.
    pub fn default_requirements() -> Capabilities {
        Capabilities::default().fma(true).subnormals(true)
    }

    /// A runtime with no providers.
    pub fn new() -> Self {
        Self::default()
    }

    /// A runtime with no providers, and these settings.
    pub fn with_config(config: Config) -> Self {
        Self { config: Arc::new(config), ..Self::default() }
    }

    /// Adds a provider, in place of any with the same id. No driver is loaded yet.
    #[must_use]
    pub fn with(mut self, provider: impl Provider) -> Self {
        self.register(Arc::new(provider));
        self
    }

    /// Like [`with`](Self::with), for a provider that is shared.
    pub fn register(&mut self, provider: Arc<dyn Provider>) {
        self.entries.retain(|entry| entry.provider.id() != provider.id());
        self.entries.push(Entry { provider, slots: OnceLock::new() });
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its providers, available or not.
    pub fn providers(&self) -> impl Iterator<Item = &Arc<dyn Provider>> {
        self.entries.iter().map(|entry| &entry.provider)
    }

    /// The devices of the provider with this id, or the reason why it has none.
    pub fn devices_of(&self, provider: &str) -> Result<Vec<DeviceInfo>> {
        Ok(self.slots(self.entry(provider)?)?.iter().map(|slot| slot.info.clone()).collect())
    }

    /// The devices of every available provider, in the order in which they are preferred: discrete GPUs
    /// and then integrated ones, with CUDA before OpenCL; `cpu`; CPUs behind a driver; and devices for debugging.
    pub fn devices(&self) -> Vec<DeviceInfo> {
        self.ranked(&self.entries).into_iter().map(|slot| slot.info.clone()).collect()
    }

    /// Opens the device with this name, or fails: it is never replaced by another. A provider's id
    /// alone stands for its first device. No other provider's driver is loaded.
    pub fn device(&self, name: &str) -> Result<Device> {
        let owners = self.entries.iter().filter(|entry| {
            let rest = name.strip_prefix(entry.provider.id());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        });
        if let Some(entry) = owners.max_by_key(|entry| entry.provider.id().len()) {
            let slots = self.slots(entry)?;
            let first = slots.first().filter(|_| name == entry.provider.id());
            if let Some(slot) = slots.iter().find(|slot| slot.info.id == name).or(first) {
                return self.open(slot);
            }
        }
        let known: Vec<_> =
            self.ranked(&self.entries).iter().map(|slot| slot.info.id.as_str()).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ").into() };
        Err(Error::UnknownDevice { name: name.into(), known })
    }

    /// The device that the configuration or `GPUBRIDGE_DEVICE` names, else the best healthy one
    /// that meets the [default requirements](Self::default_requirements).
    pub fn default_device(&self) -> Result<Device> {
        let best = || self.select(Self::default_requirements()).map(|selection| selection.device);
        self.named_device().unwrap_or_else(best)
    }

    /// [`default_device`](Self::default_device), for one of several processes or threads that
    /// share this machine: they take the GPUs of the best sort and back end in turn, and open no other.
    pub fn default_device_for(&self, worker: usize) -> Result<Device> {
        if let Some(named) = self.named_device() {
            return named;
        }
        let suits = |info: &DeviceInfo| check_capable(info, Self::default_requirements()).is_ok();
        let mut gpus = self.ranked(self.entries.iter().filter(|e| !e.provider.is_last_resort()));
        gpus.retain(|Slot { info, .. }| info.class == DeviceClass::Gpu && suits(info));
        let Some(&best) = gpus.first() else { return self.default_device() };
        gpus.retain(|slot| rank(&slot.info) == rank(&best.info));
        let device = self.open(gpus[worker % gpus.len()])?;
        if !suits(device.info()) {
            return self.default_device();
        }
        device.check_healthy().map(|()| device)
    }

    /// The device that the configuration or `GPUBRIDGE_DEVICE` names, if either does.
    pub fn named_device(&self) -> Option<Result<Device>> {
        let from_env = || Some(variable("GPUBRIDGE_DEVICE")?.to_string_lossy().into_owned());
        let name = self.config.device.clone().or_else(from_env).filter(|name| !name.is_empty())?;
        Some(self.device(name.trim()))
    }

    /// Like [`default_device`](Self::default_device), for a device that has these capabilities,
    /// whatever else it lacks. One that was named and lacks them is an error.
    pub fn select(&self, required: Capabilities) -> Result<Selection> {
        self.select_with(required, |_| Ok(()))
    }

    /// Like [`select`](Self::select), but each device that would do is first offered to `accept`, and is
    /// passed over if that gives an error.
    pub fn select_with(
        &self,
        required: Capabilities,
        mut accept: impl FnMut(&Device) -> Result<()>,
    ) -> Result<Selection> {
        if let Some(device) = self.named_device().transpose()? {
            check_capable(device.info(), required)?;
            return accept(&device).map(|()| Selection { device, skipped: Vec::new() });
        }
        let mut examine = |slot: &Slot| {
            // The driver's claim spares opening most devices that will not do. An open one may prove to
            // have less than was claimed.
            check_capable(&slot.info, required)?;
            let device = self.open(slot)?;
            check_capable(device.info(), required)?;
            device.check_healthy()?;
            accept(&device).map(|()| device)
        };

        let mut skipped = Vec::new();
        for last in [false, true] {
            let entries =
                self.entries.iter().filter(|entry| entry.provider.is_last_resort() == last);
            for entry in entries.clone() {
                if let Err(reason) = self.slots(entry) {
                    tracing::info!(provider = entry.provider.id(), %reason, "passing over a back end");
                    skipped.push((entry.provider.id().to_owned(), reason));
                }
            }
            for slot in self
                .ranked(entries)
                .into_iter()
                .filter(|slot| slot.info.class != DeviceClass::Debug)
            {
                let device = &slot.info.id;
                let reason = match examine(slot) {
                    Ok(device) => return Ok(Selection { device, skipped }),
                    Err(Error::Forked) => return Err(Error::Forked),
                    Err(reason) => reason,
                };
                // Only a device that is out of order deserves a warning.
                if matches!(reason, Error::Unsupported { .. }) {
                    tracing::info!(device, %reason, "passing over a device");
                } else {
                    tracing::warn!(device, %reason, "passing over a device");
                }
                skipped.push((device.clone(), reason));
            }
        }
        let reasons: Vec<_> = skipped.iter().map(|(name, why)| format!("{name}: {why}")).collect();
        let reason =
            if reasons.is_empty() { "no provider offers one".into() } else { reasons.join("; ") };
        Err(Error::unavailable("a suitable device", reason))
    }

    /// The code that the provider with this id generates for a kernel. It needs no driver.
    pub fn generate(
        &self,
        provider: &str,
        kernel: &Kernel,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Source> {
        let generator = self.entry(provider)?.provider.generator();
        generate(&*generator, kernel, context, options).map(|(source, _)| source)
    }

    /// [Shuts down](Device::shutdown) the open devices of the provider with this id, and then the
    /// provider. It gives the first error, after doing all that it can.
    pub async fn shutdown_provider(&self, provider: &str, timeout: Duration) -> Result<()> {
        Self::shut_down(self.entry(provider)?, Ok(()), timeout).await
    }

    /// Shuts a provider down, as part of a shutdown that has had `result` so far.
    async fn shut_down(entry: &Entry, mut result: Result<()>, timeout: Duration) -> Result<()> {
        let Some(Ok(slots)) = entry.slots.get() else { return result };
        let start = Instant::now();
        for slot in slots {
            let Some(device) = slot.open.lock().clone() else { continue };
            let left = timeout.saturating_sub(start.elapsed());
            result = result.clone().and(device.shutdown_after(result, left).await);
        }
        result.and(entry.provider.shutdown().await)
    }

    /// [Shuts down](Self::shutdown_provider) every provider, within one time limit.
    pub async fn shutdown(&self, timeout: Duration) -> Result<()> {
        let (mut result, start) = (Ok(()), Instant::now());
        for entry in &self.entries {
            let left = timeout.saturating_sub(start.elapsed());
            result = Self::shut_down(entry, result, left).await;
        }
        result
    }

    pub(crate) fn open_devices(&self) -> Vec<Device> {
        let slots = self.entries.iter().filter_map(|entry| entry.slots.get()?.as_ref().ok());
        slots.flatten().filter_map(|slot| slot.open.lock().clone()).collect()
    }

    fn entry(&self, id: &str) -> Result<&Entry> {
        let entry = self.entries.iter().find(|entry| entry.provider.id() == id);
        entry.ok_or_else(|| Error::unavailable(id, "no such back end is registered"))
    }

    fn slots<'a>(&self, Entry { provider, slots }: &'a Entry) -> Result<&'a [Slot]> {
        let list = || {
            provider.initialize(&self.config)?;
            provider.availability()?;
            let slot =
                |(index, info)| Slot { provider: provider.clone(), index, info, open: None.into() };
            Ok(provider.device_manager().devices()?.into_iter().enumerate().map(slot).collect())
        };
        slots.get_or_init(list).as_deref().map_err(Error::clone)
    }

    fn ranked<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a Slot> {
        let available = entries.into_iter().filter_map(|entry| self.slots(entry).ok());
        let mut slots: Vec<_> = available.flatten().collect();
        slots.sort_by_key(|slot| rank(&slot.info));
        slots
    }

    fn open(&self, slot: &Slot) -> Result<Device> {
        let mut open = slot.open.lock();
        if let Some(device) = &*open {
            return device.state().process.check().map(|()| device.clone());
        }
        let (context, mut info) = (slot.provider.create_context(slot.index)?, slot.info.clone());
        // SAFETY: the provider has just opened that device.
        unsafe { probe(&*slot.provider, &*context, &mut info, &self.config) }?;
        let state = DeviceState::new(&slot.provider, context, info, &self.config);
        let device = Device::new(state, &self.shared)?;
        timeline::from_environment().inspect(|timeline| timeline.watch(&device));
        Ok(open.insert(device).clone())
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let providers: Vec<_> = self.providers().map(|provider| provider.id()).collect();
        f.debug_struct("Runtime")
            .field("providers", &providers)
            .field("config", &self.config)
            .finish()
    }
}

/// A device's place in the order of preference. Those with the same keep their driver's order.
fn rank(info: &DeviceInfo) -> (u8, AcceleratorKind) {
    let tier = match (info.class, info.kind) {
        (DeviceClass::Gpu, _) if info.integrated == Some(true) => 1,
        (DeviceClass::Gpu, _) => 0,
        (DeviceClass::Debug, _) => 4,
        (_, AcceleratorKind::Cpu) => 2,
        _ => 3,
    };
    (tier, info.kind)
}

fn check_capable(info: &DeviceInfo, required: Capabilities) -> Result<()> {
    let missing = info.capabilities.missing(required);
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::Unsupported { device: info.id.as_str().into(), feature: missing.join(", ").into() })
}
