//! The provider, and its devices.

use std::sync::{Arc, Once, OnceLock};

use gpubridge_abstractions::{
    AcceleratorKind, Allocation, Allocator, Capabilities, Compiler, Config, Context, Counters,
    DeviceClass, DeviceInfo, DeviceManager, Error, Executor, Generator, Limits, NativeHandle,
    Provider, RawStream, Result,
};

use crate::memory::{Imported, PageAllocator};
use crate::stream::CpuStream;
use crate::target::{Choice, Isa};
use crate::threads::Threads;
use crate::{checked, jit, machine};

/// A setting that asks for more threads than this is refused as a mistake.
const MAX_THREADS: usize = 4096;

/// The back end for the host's own cores, whose devices are `cpu` and `cpu:checked`.
///
/// | Setting | If that is not set | Default |
/// |---|---|---|
/// | [`isa`](Self::isa) | `GPUBRIDGE_CPU_ISA` | the best that the processor has; the interpreter, if the system denies executable memory |
/// | [`threads`](Self::threads), or the runtime's `concurrency` | `GPUBRIDGE_THREADS` | one for each core that the process may use |
#[derive(Debug, Default)]
pub struct CpuProvider {
    isa: Option<Isa>,
    threads: OnceLock<usize>,
    variant: Option<String>,
    counters: Counters,
}

/// The generator, compiler and executor, none of which has any state.
pub(crate) struct Cpu;

pub(crate) struct CpuContext {
    pub(crate) isa: Isa,
    /// Whether the user named `isa`, and so wants an error rather than the interpreter in its place.
    pub(crate) is_isa_named: bool,
    pub(crate) choice: Choice,
    pub(crate) threads: Arc<Threads>,
}

/// The value of an environment variable, unless it is unset or empty.
fn setting<T: std::str::FromStr<Err: ToString>>(name: &str) -> Result<Option<T>> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    text.to_string_lossy().trim().parse().map(Some).map_err(|error: T::Err| {
        Error::unavailable("cpu", format!("{name} is {text:?}: {}", error.to_string()))
    })
}

/// Whether the system denies executable memory. The first time that it does, this warns.
pub(crate) fn must_interpret() -> bool {
    const REMEDY: &str = if cfg!(target_os = "macos") {
        "sign the app with the entitlement com.apple.security.cs.allow-jit"
    } else {
        "lift the policy that denies it, such as systemd's MemoryDenyWriteExecute"
    };
    static WARNING: Once = Once::new();
    let Some(error) = jit::denial() else { return false };
    WARNING.call_once(|| {
        tracing::warn!(
            "the system denies executable memory ({error}), so `cpu` interprets kernels, about a \
             hundred times slower; {REMEDY}, or set GPUBRIDGE_CPU_ISA=interpreter to accept this"
        );
    });
    true
}

impl CpuProvider {
    /// A provider with no settings of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the code path. If the processor lacks it or the system forbids it, the provider is not available.
    #[must_use]
    pub fn isa(self, isa: Isa) -> Self {
        Self { isa: Some(isa), ..self }
    }

    /// Sets how many threads share a kernel, counting the one that starts it.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// Runs every kernel in the variant of this name, or in all by turns for `alternate`, as
    /// `GPUBRIDGE_CPU_VARIANT` does. It is for this crate's tests.
    #[doc(hidden)]
    #[must_use]
    pub fn variant(self, name: &str) -> Self {
        Self { variant: Some(name.into()), ..self }
    }

    fn choice(&self) -> Result<Choice> {
        let name = self.variant.clone().or(setting("GPUBRIDGE_CPU_VARIANT")?);
        Ok(name.as_deref().map_or(Choice::Fastest, Choice::from))
    }

    fn named_isa(&self) -> Result<Option<Isa>> {
        if self.isa.is_some() { Ok(self.isa) } else { setting("GPUBRIDGE_CPU_ISA") }
    }

    fn chosen_isa(&self) -> Result<Isa> {
        let Some(isa) = self.named_isa()? else {
            return Ok(if must_interpret() { Isa::Interpreter } else { Isa::detect() });
        };
        if !isa.is_available() {
            return Err(Error::unavailable("cpu", format!("this processor does not have {isa}")));
        }
        match jit::denial().filter(|_| isa != Isa::Interpreter) {
            Some(error) => Err(Error::unavailable(
                "cpu",
                format!("{isa} needs executable memory, which the system denies: {error}"),
            )),
            None => Ok(isa),
        }
    }

    fn chosen_threads(&self) -> Result<usize> {
        let own = self.threads.get().copied();
        let threads = if own.is_some() { own } else { setting("GPUBRIDGE_THREADS")? };
        match threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
        {
            threads @ 1..=MAX_THREADS => Ok(threads),
            threads => Err(Error::unavailable(
                "cpu",
                format!("it was given {threads} threads, and takes 1 to {MAX_THREADS}"),
            )),
        }
    }
}

// SAFETY: all the parts are this crate's.
unsafe impl Provider for CpuProvider {
    fn id(&self) -> &str {
        "cpu"
    }

    fn display_name(&self) -> &str {
        "CPU"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    fn availability(&self) -> Result<()> {
        self.chosen_isa().and(self.chosen_threads()).map(drop)
    }

    fn initialize(&self, config: &Config) -> Result<()> {
        config.concurrency.inspect(|&threads| _ = self.threads.set(threads));
        Ok(())
    }

    fn create_context(&self, index: usize) -> Result<Arc<dyn Context>> {
        match index {
            0 => {
                let threads = Arc::new(Threads::new(self.chosen_threads()?));
                Ok(Arc::new(CpuContext {
                    isa: self.chosen_isa()?,
                    is_isa_named: self.named_isa()?.is_some(),
                    choice: self.choice()?,
                    threads,
                }))
            }
            1 => Ok(Arc::new(checked::CheckedContext)),
            _ => Err(Error::invalid(format!("the CPU back end has no device number {index}"))),
        }
    }

    fn device_manager(&self) -> &dyn DeviceManager {
        self
    }

    fn generator(&self) -> Arc<dyn Generator> {
        Arc::new(Cpu)
    }

    fn compiler(&self) -> Arc<dyn Compiler> {
        Arc::new(Cpu)
    }

    fn executor(&self) -> Arc<dyn Executor> {
        Arc::new(Cpu)
    }

    fn allocator(&self) -> Arc<dyn Allocator> {
        Arc::new(PageAllocator)
    }

    fn counters(&self) -> &Counters {
        &self.counters
    }
}

impl DeviceManager for CpuProvider {
    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let mut limits = Limits::default();
        // A tenth is left for the rest of the program, since Linux kills a process that takes it all.
        limits.memory = machine::memory().map(|bytes| bytes / 10 * 9);
        let (name, vendor) = machine::processor();
        let mut info = DeviceInfo::default()
            .id("cpu")
            .kind(AcceleratorKind::Cpu)
            .class(DeviceClass::Cpu)
            .name(name)
            .architecture(self.chosen_isa()?.to_string())
            .compute_units(self.chosen_threads()? as u32)
            .capabilities(Capabilities::BASELINE)
            .limits(limits);
        info.vendor = vendor;
        let checked = checked::info(&info);
        Ok(vec![info, checked])
    }
}

// SAFETY: `stream::copy` copies, and an imported handle is an address.
unsafe impl Context for CpuContext {
    fn create_stream(&self) -> Result<Box<dyn RawStream>> {
        Ok(Box::new(CpuStream::new(self.threads.clone())))
    }

    unsafe fn import_memory(
        &self,
        handle: NativeHandle,
        _: u64,
        alignment: u64,
    ) -> Result<Box<dyn Allocation>> {
        Ok(Box::new(Imported::new(handle.0, alignment)?))
    }

    fn shares_host_memory(&self) -> bool {
        true
    }

    unsafe fn copy_host(&self, to: *mut u8, from: *const u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { crate::stream::copy(&self.threads, to, from, bytes) }
    }
}
