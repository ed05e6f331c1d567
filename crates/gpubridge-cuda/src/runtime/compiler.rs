//! Loading PTX, which the driver compiles for the device.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cust::sys::CUfunction_attribute::*;
use cust::sys::CUjit_option::*;
use cust::sys::{CUfunction, CUmodule};
use gpubridge_abstractions::{
    CompileOptions, Compiler, Context, Error, Executable, GenerationContext, Language,
    NativeHandle, OptLevel, Result, Source, downcast,
};

use super::context::{CudaContext, Shared};
use super::driver::{self, NOT_FOUND, OUT_OF_MEMORY};
use super::handle::{Handle, Primary};
use super::native;
use super::schedule::Proofs;
use crate::codegen::Layout;

const LOG_BYTES: usize = 16 << 10;

/// The largest block that is chosen for a generated kernel. A larger one occupies a multiprocessor
/// no better, and holds its place for as long as its slowest thread runs.
const GENERATED_THREADS: i32 = 256;

pub(super) struct CudaCompiler;

// SAFETY: the driver compiles the text as it is.
unsafe impl Compiler for CudaCompiler {
    fn compile(
        &self,
        context: &dyn Context,
        source: &Source,
        generation: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(Program::new(context, source, generation.block, options)?))
    }
}

/// A kernel that is ready to launch.
pub(super) struct Program {
    pub(super) id: u64,
    pub(super) name: Arc<str>,
    pub(super) text: String,
    pub(super) convention: Convention,
    /// The shape that was asked for when it was compiled.
    pub(super) block: Option<[u32; 3]>,
    pub(super) module: Module,
    pub(super) context: Arc<Shared>,
}

/// How a program takes its arguments.
pub(super) enum Convention {
    Generated(Arc<Layout>, Proofs),
    /// A user's own code, with the bytes of each parameter if the text was plain enough to tell.
    Native(Option<Vec<usize>>),
}

impl Program {
    pub(super) fn new(
        context: &dyn Context,
        source: &Source,
        block: Option<[u32; 3]>,
        options: &CompileOptions,
    ) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let context = downcast::<CudaContext>(context)?.0.clone();
        if source.language != Language::Ptx {
            return Err(Error::Unsupported {
                device: context.primary.device.info.id.as_str().into(),
                feature: format!("code in {:?}: it compiles PTX", source.language).into(),
            });
        }
        let layout = source.details.clone().and_then(|details| details.downcast::<Layout>().ok());
        if source.kernel.is_some() != layout.is_some() {
            return Err(Error::invalid(
                "generated PTX must have the details that `PtxGenerator` gave",
            ));
        }
        let module = Module::load(&context.primary, source, options, layout.as_deref())?;
        let convention = match layout {
            Some(layout) => Convention::Generated(layout, Proofs::default()),
            None => Convention::Native(native::parameters(&source.text, &source.entry)),
        };
        let (name, text) = (source.name.clone(), source.text.clone());
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            name,
            text,
            convention,
            block,
            module,
            context,
        })
    }
}

impl Executable for Program {
    fn listing(&self) -> String {
        self.text.clone()
    }

    /// The driver does not say how large its code is. It is taken to be as large as the text.
    fn size(&self) -> usize {
        2 * self.text.len()
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        Some(NativeHandle(self.module.functions[0].raw as usize))
    }
}

pub(super) struct Module {
    pub(super) handle: Handle<CUmodule>,
    /// One for each variant of a generated kernel, or else the source's entry.
    pub(super) functions: Vec<Function>,
}

/// An entry point of a module, and what the driver says of it.
pub(super) struct Function {
    pub(super) raw: CUfunction,
    /// The most threads in a block that its registers allow.
    pub(super) max_threads: u32,
    /// The size of block that keeps the most threads on a multiprocessor.
    pub(super) best_threads: u32,
    /// The shared memory that it declares.
    pub(super) shared_bytes: u32,
}

// SAFETY: as for the module that it is part of.
unsafe impl Send for Function {}
// SAFETY: likewise.
unsafe impl Sync for Function {}

impl Module {
    pub(super) fn load(
        primary: &Arc<Primary>,
        source: &Source,
        options: &CompileOptions,
        layout: Option<&Layout>,
    ) -> Result<Self> {
        let refusal = |code, log: String| Error::Compile {
            kernel: source.name.clone(),
            code,
            log: log.into(),
        };
        // NVRTC's output comes with its terminator.
        let text = CString::new(source.text.trim_end_matches('\0'))
            .map_err(|_| refusal(None, "PTX is text, but this has a zero byte in it".into()))?;
        let mut log = vec![0u8; LOG_BYTES];
        let cap = options.max_registers.filter(|_| layout.is_none());
        let settings = [
            Some((CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().expose_provenance())),
            Some((CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, LOG_BYTES)),
            (options.optimization == OptLevel::None).then_some((CU_JIT_OPTIMIZATION_LEVEL, 0)),
            options.line_info.then_some((CU_JIT_GENERATE_LINE_INFO, 1)),
            // Generated code states its cap itself.
            cap.map(|cap| (CU_JIT_MAX_REGISTERS, cap as usize)),
        ];
        let (mut keys, mut values): (Vec<_>, Vec<_>) =
            settings.into_iter().flatten().map(|(key, value)| (key, value as *mut c_void)).unzip();
        let (count, keys, values) = (keys.len() as u32, keys.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: it makes a module, from a C string, and the log has the size that is given.
        let handle = unsafe {
            let load =
                |out| driver::cuModuleLoadDataEx(out, text.as_ptr().cast(), count, keys, values);
            Handle::new(primary, load, driver::cuModuleUnload)
        };
        let handle = handle.map_err(|error| match error {
            Error::Driver { code: OUT_OF_MEMORY, .. } => {
                Error::OutOfMemory { requested: source.text.len() as u128, available: None }
            }
            Error::Driver { code, message, .. } => {
                let log =
                    String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or(&[]));
                refusal(Some(code), format!("{message}\n{log}").trim_end().into())
            }
            other => other,
        })?;

        let names = match layout {
            Some(layout) => layout.variants().map(|variant| variant.entry()).collect(),
            None => vec![source.entry.as_str()],
        };
        let find = |name: &str| {
            let absent = |code| refusal(code, format!("the PTX has no entry point named {name:?}"));
            let name = CString::new(name).map_err(|_| absent(None))?;
            Function::find(&handle, &name, layout).map_err(|error| match error {
                Error::Driver { code: NOT_FOUND, .. } => absent(Some(NOT_FOUND)),
                other => other,
            })
        };
        Ok(Self { functions: names.into_iter().map(find).collect::<Result<_>>()?, handle })
    }
}

impl Function {
    fn find(module: &Handle<CUmodule>, name: &CString, layout: Option<&Layout>) -> Result<Self> {
        let room = module.primary.device.info.limits.shared_bytes;
        // SAFETY: each call writes only the numbers that it is given, and the module is alive.
        module.with(|module| unsafe {
            let mut raw = std::ptr::null_mut();
            driver::cuModuleGetFunction(&mut raw, module, name.as_ptr())?;
            let ask = |which| {
                let mut value = 0;
                driver::cuFuncGetAttribute(&mut value, which, raw).map(|()| value as u32)
            };
            let max_threads = ask(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
            let shared_bytes = ask(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            // Beyond a default, dynamic shared memory has to be allowed before a launch asks for it.
            let dynamic = layout.map(Layout::dynamic_shared);
            let allowed = dynamic.unwrap_or(room.saturating_sub(shared_bytes.into()));
            let which = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            if allowed > ask(which)?.into() {
                driver::cuFuncSetAttribute(raw, which, allowed as i32)?;
            }
            let (mut blocks, mut best, dynamic) = (0, 0, dynamic.unwrap_or(0) as usize);
            let limit = layout.map_or(0, |_| GENERATED_THREADS);
            driver::cuOccupancyMaxPotentialBlockSize(
                &mut blocks,
                &mut best,
                raw,
                None,
                dynamic,
                limit,
            )?;
            Ok(Self { raw, max_threads, best_threads: best.max(1) as u32, shared_bytes })
        })
    }
}
