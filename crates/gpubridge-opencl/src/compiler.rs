//! Building programs with the driver's compiler.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use gpubridge_abstractions::{
    CompileOptions, Compiler, Context, Error, Executable, GenerationContext, Language,
    NativeHandle, OptLevel, Result, Source, downcast,
};
use opencl3::error_codes::CL_INVALID_KERNEL_NAME;
use opencl3::kernel::{
    CL_KERNEL_COMPILE_WORK_GROUP_SIZE, CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_NUM_ARGS,
    CL_KERNEL_WORK_GROUP_SIZE, create_kernel, get_kernel_info, get_kernel_work_group_info,
    release_kernel, set_kernel_arg,
};
use opencl3::program::{
    CL_PROGRAM_BINARIES, CL_PROGRAM_BUILD_LOG, build_program, create_program_with_binary,
    create_program_with_source, get_program_build_info, get_program_info, release_program,
};
use parking_lot::Mutex;

use crate::codegen::Layout;
use crate::context::{OpenClContext, Shared};
use crate::device::{Device, NVIDIA, OCLGRIND, POCL};
use crate::driver::{self, Handle, call, keeping_signal_handlers};
use crate::exclusion::Exclusion;
use crate::executor::LaunchCache;
use crate::stack;

pub(crate) struct OpenClCompiler;

// SAFETY: the driver compiles the text as it is.
unsafe impl Compiler for OpenClCompiler {
    fn compile(
        &self,
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        Program::open(context, source, generation, options, None)
    }

    fn identity(
        &self,
        context: &dyn Context,
        source: &Source,
        options: &CompileOptions,
    ) -> Option<String> {
        let device = downcast::<OpenClContext>(context).ok()?.0.device;
        // Two kinds of program are not cached. A file that a user's code includes can change unseen, and
        // Oclgrind needs the source, to name lines in its reports.
        let includes = source.kernel.is_none() && source.text.contains("include");
        if includes || device.platform == OCLGRIND {
            return None;
        }
        let version =
            call("clGetDeviceInfo", || device.raw.version().map(driver::text).map_err(|e| e.0))
                .ok()?;
        Some(format!("{version}: {}", flags(device, options, source.kernel.is_some())))
    }

    unsafe fn load(
        &self,
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
        binary: &[u8],
    ) -> Result<Arc<dyn Executable>> {
        Program::open(context, source, generation, options, Some(binary))
    }
}

impl Program {
    /// Builds `source`, or the `binary` that was made from it.
    fn open(
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
        binary: Option<&[u8]>,
    ) -> Result<Arc<dyn Executable>> {
        let context = &downcast::<OpenClContext>(context)?.0;
        let device = context.device;
        if source.language != Language::OpenClC {
            let feature = format!("code in {:?}: it compiles OpenCL C", source.language).into();
            return Err(Error::Unsupported { device: device.info.id.as_str().into(), feature });
        }
        let layout = source.details.clone().and_then(|details| details.downcast::<Layout>().ok());
        if source.kernel.is_some() && layout.is_none() {
            return Err(Error::invalid("generated OpenCL C must have `OpenClGenerator`'s details"));
        }
        let names = match &layout {
            Some(layout) => {
                check_arguments(layout, device)?;
                layout.variants.iter().map(|(variant, _)| variant.entry()).collect()
            }
            None => vec![source.entry.as_str()],
        };

        #[cfg(unix)]
        if device.pocl_stack.is_some() && crate::signals::ignores_children() {
            let reason = "this process ignores SIGCHLD, so PoCL could not wait for its linker";
            return Err(Error::unavailable(device.info.id.as_str(), reason));
        }
        let stack_threads = match (&layout, device.pocl_stack) {
            (Some(layout), Some(bytes)) => stack::block_threads(&layout.kernel, bytes)?,
            _ => u32::MAX,
        };

        let program = build(context, source, binary, &flags(device, options, layout.is_some()))?;
        let entries = names.iter().map(|name| Entry::new(&program, device, source, name));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        let block_threads =
            entries.iter().map(|entry| entry.block_threads).fold(stack_threads, u32::min);
        if let Some(block) = source.kernel.as_ref().and_then(|kernel| kernel.block()) {
            let threads: u32 = block.iter().product();
            Error::check_limit(
                "threads in a block of this kernel",
                threads.into(),
                block_threads.into(),
            )?;
        }
        Ok(Arc::new(Self {
            name: source.name.clone(),
            text: source.text.clone(),
            layout,
            block: generation.block,
            block_threads,
            entries,
            launching: Mutex::default(),
            handle: program,
            exclusion: device.pocl_stack.map(|_| Exclusion::of(source)),
            is_pocl: device.platform == POCL,
        }))
    }
}

/// Refuses a kernel with more buffers than the driver takes as arguments.
fn check_arguments(layout: &Layout, device: &Device) -> Result<()> {
    let launch =
        if layout.launch_in_buffer { device.pointer_bytes } else { 8 * layout.words as u64 };
    let pointers = device.argument_bytes.saturating_sub(launch) / device.pointer_bytes.max(1);
    // One pointer is the status's.
    Error::check_limit("buffers as arguments", layout.buffers as u64, pointers.saturating_sub(1))
}

fn flags(device: &Device, options: &CompileOptions, generated: bool) -> String {
    let exact = !options.fast_math;
    // Oclgrind lacks some of the operations that its own optimiser brings in.
    let unoptimized = options.optimization == OptLevel::None || device.platform == OCLGRIND;
    let registers = options.max_registers.filter(|_| device.caps_registers);
    let registers = registers.map(|cap| format!("-cl-nv-maxrregcount={cap}"));
    let flags = [
        (generated, "-cl-std=CL1.2"),
        (exact && device.rounds_division, "-cl-fp32-correctly-rounded-divide-sqrt"),
        (device.platform == POCL, "-D POCL"),
        (device.platform == OCLGRIND, "-D OCLGRIND"),
        (options.fast_math, "-cl-mad-enable -cl-no-signed-zeros"),
        (unoptimized, "-cl-opt-disable"),
    ];
    let flags = flags.into_iter().filter_map(|(wanted, flag)| wanted.then_some(flag));
    flags.chain(registers.as_deref()).collect::<Vec<_>>().join(" ")
}

fn build(context: &Shared, source: &Source, binary: Option<&[u8]>, flags: &str) -> Result<Handle> {
    // A length of 0 would tell the driver to look for a terminator, which a `str` lacks.
    let text = if source.text.is_empty() { " " } else { &source.text };
    let (device, flags) = (context.device.raw.id(), CString::new(flags).unwrap_or_default());
    // SAFETY: each makes a program, for the context's device.
    let program = unsafe {
        if let Some(binary) = binary {
            let create = || create_program_with_binary(context.handle.raw(), &[device], &[binary]);
            Handle::new("clCreateProgramWithBinary", create, release_program)
        } else {
            let create = || create_program_with_source(context.handle.raw(), &[text]);
            Handle::new("clCreateProgramWithSource", create, release_program)
        }
    }?;
    let build = || build_program(program.raw(), &[device], &flags, None, ptr::null_mut());
    match keeping_signal_handlers(|| call("clBuildProgram", build)) {
        Err(Error::Driver { code, message, .. }) => {
            let query = || get_program_build_info(program.raw(), device, CL_PROGRAM_BUILD_LOG);
            let log = call("clGetProgramBuildInfo", query).map(driver::text).unwrap_or_default();
            let log = if log.is_empty() { message } else { log.into() };
            Err(Error::Compile { kernel: source.name.clone(), code: Some(code), log })
        }
        built => built.map(|()| program),
    }
}

/// A `kernel` function of a program, which it keeps alive.
pub(crate) struct Entry {
    pub(crate) handle: Handle,
    pub(crate) params: u32,
    /// The shape that its source requires.
    pub(crate) block: Option<[u32; 3]>,
    /// The local memory that it declares.
    pub(crate) shared_bytes: u64,
    block_threads: u32,
    /// The shapes of block that it has been launched with.
    launched: Mutex<Vec<Option<[u32; 3]>>>,
}

impl Entry {
    fn new(program: &Handle, device: &Device, source: &Source, name: &str) -> Result<Self> {
        let absent = |code| {
            let log = format!("the program has no kernel named {name:?}").into();
            Error::Compile { kernel: source.name.clone(), code, log }
        };
        let text = CString::new(name).map_err(|_| absent(None))?;
        let create = || create_kernel(program.raw(), &text);
        // SAFETY: it makes a kernel.
        let handle = match unsafe { Handle::new("clCreateKernel", create, release_kernel) } {
            Err(Error::Driver { code: code @ CL_INVALID_KERNEL_NAME, .. }) => {
                Err(absent(Some(code)))
            }
            created => created,
        }?;
        let query = |what| {
            let query = || get_kernel_work_group_info(handle.raw(), device.raw.id(), what);
            call("clGetKernelWorkGroupInfo", query)
        };
        let shared_bytes = query(CL_KERNEL_LOCAL_MEM_SIZE)?.into();
        let allowed = device.info.limits.shared_bytes;
        Error::check_limit("bytes of shared memory, with those for warps", shared_bytes, allowed)?;
        let block = match Vec::<usize>::from(query(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?)[..] {
            [x, y, z] if x > 0 => Some([x, y, z].map(|extent| extent as u32)),
            _ => None,
        };
        let block_threads = match block {
            // NVIDIA's driver answers 256 even for a kernel that it has compiled to fit a larger block.
            Some(block) if device.platform == NVIDIA => block.iter().product(),
            _ => usize::from(query(CL_KERNEL_WORK_GROUP_SIZE)?).try_into().unwrap_or(u32::MAX),
        };
        let params = call("clGetKernelInfo", || get_kernel_info(handle.raw(), CL_KERNEL_NUM_ARGS))?;
        Ok(Self {
            handle,
            params: params.into(),
            block,
            shared_bytes,
            block_threads,
            launched: Mutex::default(),
        })
    }

    /// Notes a launch, and tells whether it is the first with this shape of block.
    pub(crate) fn is_new_block(&self, block: Option<[u32; 3]>) -> bool {
        let mut launched = self.launched.lock();
        let is_new = !launched.contains(&block);
        launched.extend(is_new.then_some(block));
        is_new
    }

    /// Sets an argument to a copy of `value`.
    ///
    /// # Safety
    /// The program's `launching` is held until the launch is enqueued, and a pointer's value is a live
    /// memory object or null.
    pub(crate) unsafe fn set<T>(&self, index: usize, value: &[T]) -> Result<()> {
        // SAFETY: the caller's guarantees, and the size is the value's.
        unsafe { self.set_raw(index, size_of_val(value), value.as_ptr().cast()) }
    }

    /// As [`set`](Self::set). Without a value, it gives a `local` pointer so many bytes.
    pub(crate) unsafe fn set_raw(
        &self,
        index: usize,
        bytes: usize,
        value: *const u8,
    ) -> Result<()> {
        // SAFETY: the caller's guarantees.
        let set =
            || unsafe { set_kernel_arg(self.handle.raw(), index as u32, bytes, value.cast()) };
        call("clSetKernelArg", set)
    }
}

/// A built program.
pub(crate) struct Program {
    pub(crate) name: Arc<str>,
    text: String,
    /// None for a user's own code.
    pub(crate) layout: Option<Arc<Layout>>,
    /// The shape that was asked for when it was generated.
    pub(crate) block: Option<[u32; 3]>,
    /// The most threads in a block that all its entries can run with.
    pub(crate) block_threads: u32,
    /// One for each of the layout's variants, or the user's one.
    pub(crate) entries: Vec<Entry>,
    /// Held from setting an entry's arguments to enqueuing it.
    pub(crate) launching: Mutex<LaunchCache>,
    pub(crate) exclusion: Option<&'static Exclusion>,
    handle: Handle,
    is_pocl: bool,
}

impl Executable for Program {
    fn listing(&self) -> String {
        self.text.clone()
    }

    /// The driver's copy is taken to be as large as the text: asking for it can start a compilation.
    fn size(&self) -> usize {
        2 * self.text.len()
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        self.entries.first()?.handle.native()
    }

    fn binary(&self) -> Result<Option<Vec<u8>>> {
        // PoCL compiles each entry once more for the binary, and lists the result under the block
        // that its source requires, which is unsafe while the kernel runs. The binary is then given up,
        // since waiting for the launch could hold up the process's exit.
        let has_block = self.entries.iter().any(|entry| entry.block.is_some());
        let paused = self.exclusion.filter(|_| has_block).map(Exclusion::pause);
        if matches!(paused, Some(None)) {
            return Ok(None);
        }
        let query = || get_program_info(self.handle.raw(), CL_PROGRAM_BINARIES);
        // There is one for each of the context's devices, and it was built for one of them.
        let binaries = Vec::<Vec<u8>>::from(call("clGetProgramInfo", query)?);
        Ok(binaries.into_iter().find(|binary| !binary.is_empty()))
    }

    /// PoCL makes machine code for each shape of block when it meets it. A binary has those that it
    /// had met when one was first asked for.
    fn compiles_at_launch(&self) -> bool {
        self.is_pocl
    }
}
