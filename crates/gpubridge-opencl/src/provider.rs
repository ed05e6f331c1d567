//! The back end as a whole.

use std::sync::{Arc, LazyLock, OnceLock};

use gpubridge_abstractions::{
    Allocator, Compiler, Context, Counters, DeviceInfo, DeviceManager, Error, Executor, Generator,
    Probe, Process, Provider, Result,
};

use crate::OpenClGenerator;
use crate::compiler::OpenClCompiler;
use crate::context::OpenClContext;
use crate::device::{self, Device, LOADER};
use crate::driver::keeping_signal_handlers;
use crate::executor::OpenClExecutor;
use crate::memory::OpenClAllocator;

/// Every OpenCL device of the machine, as `opencl:0`, `opencl:1` and so on.
///
/// Making one costs nothing: the loader is opened when devices are first asked for. See the
/// [crate's example](crate).
#[derive(Debug, Default)]
pub struct OpenClProvider {
    counters: Counters,
}

impl OpenClProvider {
    /// A provider that has not looked for a driver yet.
    pub fn new() -> Self {
        Self::default()
    }
}

/// The devices, found once for the process: drivers have crashed when several threads started them
/// at once, and their threads do not follow a `fork`.
fn devices() -> Result<&'static [Device]> {
    static FOUND: OnceLock<(Process, Result<Vec<Device>>)> = OnceLock::new();
    let (process, devices) =
        FOUND.get_or_init(|| (Process::current(), keeping_signal_handlers(device::discover)));
    let devices = devices.as_deref().map_err(Error::clone)?;
    let forked =
        |_| Error::unavailable("OpenCL", "its driver was started before this process forked");
    process.check().map(|()| devices).map_err(forked)
}

impl DeviceManager for OpenClProvider {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(devices()?.iter().map(|device| device.info.clone()).collect())
    }
}

// SAFETY: the parts are all this crate's, and share the calling convention of `codegen::Layout`.
unsafe impl Provider for OpenClProvider {
    fn id(&self) -> &str {
        "opencl"
    }

    fn display_name(&self) -> &str {
        "OpenCL"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    fn looks_for(&self) -> Option<String> {
        let first = crate::loader::named().map(|path| format!("{path}, or else "));
        Some(format!(
            "{}the loader {LOADER}, and a vendor's driver for OpenCL 1.2 or later",
            first.unwrap_or_default()
        ))
    }

    fn availability(&self) -> Result<()> {
        devices().map(drop)
    }

    fn is_last_resort(&self) -> bool {
        static ONLY_CPUS: LazyLock<bool> = LazyLock::new(device::only_cpus);
        *ONLY_CPUS
    }

    fn create_context(&self, index: usize) -> Result<Arc<dyn Context>> {
        let devices = devices()?;
        let device = devices.get(index).ok_or_else(|| {
            let known: Vec<_> = devices.iter().map(|device| device.info.id.as_str()).collect();
            let name = format!("opencl:{index}").into();
            Error::UnknownDevice { name, known: known.join(", ").into() }
        })?;
        Ok(Arc::new(OpenClContext::open(device, devices)?))
    }

    fn device_manager(&self) -> &dyn DeviceManager {
        self
    }

    fn generator(&self) -> Arc<dyn Generator> {
        Arc::new(OpenClGenerator)
    }

    fn compiler(&self) -> Arc<dyn Compiler> {
        Arc::new(OpenClCompiler)
    }

    fn executor(&self) -> Arc<dyn Executor> {
        Arc::new(OpenClExecutor)
    }

    fn allocator(&self) -> Arc<dyn Allocator> {
        Arc::new(OpenClAllocator)
    }

    fn probe(&self) -> Option<&dyn Probe> {
        Some(self)
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }
}
