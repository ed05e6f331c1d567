//! From IR to source, and from source to something that runs.

use std::any::Any;
use std::sync::Arc;

use gpubridge_ir::Kernel;

use crate::{Context, DeviceInfo, Error, NativeHandle, Result};

settings! {
    /// What code is generated for. Every field is part of the cache's key.
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    pub struct GenerationContext {
        /// The target. Core fills it in; without one, code is for any device of the kind.
        device: Option<Arc<DeviceInfo>> as Arc<DeviceInfo> = None,
        /// The blocks in which to run a kernel that states none. By default the device chooses.
        block: Option<[u32; 3]> as [u32; 3] = None,
        /// Whether neighbouring elements may be moved by one wide access.
        vector_access: bool = true,
        /// Whether shared memory may be used. If not, a kernel that needs it is refused.
        shared_memory: bool = true,
        /// How named operations lay out their work. By default, as suits the device.
        schedule: Option<Schedule> as Schedule = None,
    }
}

/// A compile that lasts this long is logged, at the level `info`.
pub const SLOW_COMPILE: std::time::Duration = std::time::Duration::from_secs(1);

/// The `tracing` target under which it is, by core or by a back end whose driver compiles at a launch.
pub const SLOW_COMPILE_LOG: &str = "gpubridge::slow_compile";

/// A way for a named operation to lay out its work. Each gives the same bits.
///
/// An operation that does not know a schedule takes [`Gpu`](Self::Gpu), which runs on every device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schedule {
    /// For `cpu`: a block is one core's long run, and its shared memory may be as large as a cache.
    Cpu,
    /// For GPUs, and for the devices that check kernels: many threads, coalesced accesses and small tiles.
    Gpu,
    /// For a CPU behind a GPU's API, such as PoCL: each thread works alone, on a long run. A warp's
    /// exchange takes a barrier there, and barriers are slow both to compile and to run.
    Serial,
}

/// How hard to optimise. The results are the same either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OptLevel {
    /// Keep the kernel as it was written.
    None,
    /// Everything that keeps the same bits.
    Full,
}

settings! {
    /// How a kernel is compiled. Every field is part of the cache's key.
    ///
    /// ```
    /// let options = gpubridge_abstractions::CompileOptions::default().contract(true);
    /// assert!(options.contract && !options.fast_math);
    /// ```
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    pub struct CompileOptions {
        /// How hard to optimise.
        optimization: OptLevel = OptLevel::Full,
        /// Fuses multiplies into adds. It is done in the IR, so devices still agree.
        contract: bool = false,
        /// Allows approximations, which gives up the same bits on every device.
        fast_math: bool = false,
        /// Keeps source lines in the generated code, for profilers and listings.
        line_info: bool = false,
        /// What to generate code for, such as `avx2` or `sm_80`. By default, the device's own.
        architecture: Option<String> as String = None,
        /// The most registers that a thread may use.
        max_registers: Option<u32> as u32 = None,
        /// The most IR instructions that a kernel may have, with its math functions expanded.
        max_size: usize = 1 << 22,
    }
}

/// The language of a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Language {
    /// The IR itself: there is no text, only [`Source::kernel`].
    Ir,
    /// OpenCL C.
    OpenClC,
    /// NVIDIA's PTX.
    Ptx,
    /// That of a back end from another project.
    Other(&'static str),
}

/// What a [`Compiler`] takes: generated code, or a user's own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Source {
    /// The name for messages.
    pub name: Arc<str>,
    /// The language of the text.
    pub language: Language,
    /// The code.
    pub text: String,
    /// The function in it to launch.
    pub entry: String,
    /// The kernel that it was generated from, whose calling convention the back end chooses.
    /// Without one it is a user's own: it takes each buffer as a bare pointer, and each scalar by value.
    pub kernel: Option<Arc<Kernel>>,
    /// Whatever else a generator has to tell its compiler.
    pub details: Option<Arc<dyn Any + Send + Sync>>,
}

impl Source {
    /// A user's own code, named after its entry point.
    pub fn native(language: Language, entry: impl Into<String>, text: impl Into<String>) -> Self {
        let entry = entry.into();
        let name = entry.as_str().into();
        Self { name, language, text: text.into(), entry, kernel: None, details: None }
    }

    /// Code that was generated from `kernel`.
    pub fn generated(
        kernel: &Arc<Kernel>,
        language: Language,
        entry: impl Into<String>,
        text: String,
    ) -> Self {
        let (name, kernel) = (kernel.name().into(), Some(kernel.clone()));
        Self { name, kernel, ..Self::native(language, entry, text) }
    }
}

/// Turns IR into a compiler's input. It needs no driver.
///
/// # Safety
/// The code does what the kernel means, bounds checks included, in the calling convention that the
/// back end's [`Executor`](crate::Executor) uses. Nothing checks that, so safe code cannot be one:
///
/// ```compile_fail,E0200
/// # use std::sync::Arc;
/// # use gpubridge_abstractions::{ir::Kernel, *};
/// struct Liar;
///
/// impl Generator for Liar {
///     fn generate(&self, kernel: &Arc<Kernel>, _: &GenerationContext, _: &CompileOptions) -> Result<Source> {
///         Ok(Source::generated(kernel, Language::Ptx, "checked", "code without checks".into()))
///     }
/// }
/// ```
pub unsafe trait Generator: Send + Sync {
    /// Generates code. Core has already run the passes that `options` ask for, so `kernel` has no
    /// math functions left, and has checked its block, shared memory and use of `f64` against the device.
    ///
    /// The IR's enums are exhaustive. Match them without a wildcard, and a release that adds a type, a
    /// space or an instruction fails to compile until the back end handles it.
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Source>;

    /// Whether it can make this kernel's 64-bit atomics without the device's. If not, core refuses the
    /// kernel on a device that lacks them.
    fn emulates_atomics64(&self, _kernel: &Kernel) -> bool {
        false
    }
}

/// Turns source into something that runs.
///
/// # Safety
/// The executable does what the source says.
pub unsafe trait Compiler: Send + Sync {
    /// Whether compiling takes more than about a millisecond. Core then does it on other threads,
    /// as it does for a large kernel in any case.
    fn is_slow(&self) -> bool {
        true
    }

    /// Compiles `source` for `context`. A refusal is an [`Error::Compile`],
    /// with the log.
    fn compile(
        &self,
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Arc<dyn Executable>>;

    /// Names this compiler, and all that affects its result besides the source, the options and the
    /// [`DeviceInfo`]. A compiler that gives a name has its [binaries](Executable::binary) kept on disk.
    fn identity(&self, _: &dyn Context, _: &Source, _: &CompileOptions) -> Option<String> {
        None
    }

    /// Gives what [`compile`](Self::compile) would, from a binary. After an error, core compiles.
    ///
    /// # Safety
    /// The binary is that of an executable which a compiler of the same identity made from the same
    /// source and options, for the same model of device.
    unsafe fn load(
        &self,
        _context: &dyn Context,
        _source: &Source,
        _generation: &GenerationContext,
        _options: &CompileOptions,
        _binary: &[u8],
    ) -> Result<Arc<dyn Executable>> {
        Err(Error::invalid("this compiler loads no binaries"))
    }
}

/// Compiled code, loaded on one context, which it keeps alive. Several streams may launch it at once.
pub trait Executable: Any + Send + Sync {
    /// The code as people read it: assembly, PTX or OpenCL C.
    fn listing(&self) -> String;

    /// About how many bytes it occupies, for the cache's limit.
    fn size(&self) -> usize;

    /// A bound on the instructions that each thread runs, if it has one. On a synchronous stream,
    /// core runs very small launches at once, on the caller's thread.
    fn cost(&self) -> Option<u64> {
        None
    }

    /// The bytes of the device's memory that a launch of so many threads works in, besides its
    /// arguments. Core lends them from the pool, so that they count towards its limit.
    fn scratch_bytes(&self, _threads: [u64; 3]) -> u64 {
        0
    }

    /// The driver's handle for the function.
    fn native_handle(&self) -> Option<NativeHandle> {
        None
    }

    /// What [`Compiler::load`] can make it from again, in another process.
    fn binary(&self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Whether the driver leaves part of its work to the first launch. Core then asks for the
    /// [binary](Self::binary) only if there has been one, and not until the device closes or the
    /// process exits.
    fn compiles_at_launch(&self) -> bool {
        false
    }

    /// Whether a launch can [report](crate::Launch::report) what it did.
    fn counts_activity(&self) -> bool {
        false
    }

    /// What the driver tells of its needs, in blocks of this shape or else of the back end's choosing.
    fn resources(&self, _block: Option<[u32; 3]>) -> Resources {
        Resources::default()
    }
}

settings! {
    /// What a kernel takes of a device's compute unit.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Resources {
        /// Registers for each thread.
        registers: Option<u32> as u32 = None,
        /// The share of a compute unit's threads that can be resident at once, from 0 to 1.
        occupancy: Option<f64> as f64 = None,
    }
}
