//! [`CudaCompiledKernel`]: loading and running PTX directly, without core's streams and checks.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gpubridge_abstractions::ir::{Element, Scalar};
use gpubridge_abstractions::task::unblock;
use gpubridge_abstractions::{
    CompileOptions, Context, Error, Executable, GridPlan, Language, LaunchError, Limits,
    NativeHandle, RawEvent, Receipt, Result, Source,
};

use super::compiler::{Convention, Program};
use super::dispatch::Request;
use super::event::CudaEvent;
use super::executor::submit;
use super::stream::{CudaStream, synchronize};
use super::{LaunchConfig, native};

/// An argument of a [`CudaCompiledKernel`]. Any element converts to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CudaArg {
    /// A value.
    Scalar(Scalar),
    /// Memory of the device.
    Buffer {
        /// The address of its first element. A user's own kernel is given only this.
        address: u64,
        /// Its number of elements.
        len: u64,
    },
}

impl CudaArg {
    /// A buffer of `len` elements, from what its `native_handle` gives.
    pub fn buffer((allocation, offset): (NativeHandle, u64), len: usize) -> Self {
        Self::Buffer { address: allocation.0 as u64 + offset, len: len as u64 }
    }
}

impl<T: Element> From<T> for CudaArg {
    fn from(value: T) -> Self {
        Self::Scalar(value.into())
    }
}

/// PTX that is loaded on a device: your own, or that of a generated kernel. Clones share it.
///
/// It can be [executed](Self::execute) by itself. To have a stream order it among other work and
/// keep its buffers alive, import its [neutral form](Self::to_neutral) into the device.
///
/// ```no_run
/// use gpubridge_core::{CompileOptions, Runtime};
/// use gpubridge_cuda::{CudaCompiledKernel, CudaProvider};
///
/// let device = Runtime::new().with(CudaProvider::new()).device("cuda:0")?;
/// let (ptx, options) = (std::fs::read("double.ptx")?, CompileOptions::default());
/// let kernel = CudaCompiledKernel::new(&**device.context(), "double", "twice", &ptx, &options)?;
///
/// let (stream, neutral) = (device.default_stream(), device.import_kernel("double", kernel.to_neutral()));
/// let mut x = stream.upload(&[1.0f32, 2.0])?;
/// // SAFETY: `twice` takes a count, and a pointer to so many floats.
/// unsafe { stream.launch_unchecked(2, neutral.call().arg(2u32).arg(&mut x)) }?.wait()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct CudaCompiledKernel(Arc<Program>);

impl CudaCompiledKernel {
    /// Has the driver compile your own `ptx` for a CUDA `context`, and finds its function `entry`.
    /// The `name` is for messages. Of the options, the optimisation level, line information and the
    /// cap on registers apply; the others are a generator's.
    pub fn new(
        context: &dyn Context,
        name: &str,
        entry: &str,
        ptx: &[u8],
        options: &CompileOptions,
    ) -> Result<Self> {
        let text = str::from_utf8(ptx).map_err(|error| Error::Compile {
            kernel: name.into(),
            code: None,
            log: format!("PTX is text, but this is not: {error}").into(),
        })?;
        let mut source = Source::native(Language::Ptx, entry, text);
        source.name = name.into();
        Self::from_source(context, &source, options)
    }

    /// Like [`new`](Self::new), but from a [`Source`], which may be one that [`PtxGenerator`](crate::PtxGenerator) made.
    pub fn from_source(
        context: &dyn Context,
        source: &Source,
        options: &CompileOptions,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Program::new(context, source, None, options, None)?)))
    }

    /// The CUDA kernel behind a back-end-neutral one, or `None` if another back end compiled it.
    pub fn from_neutral(kernel: &Arc<dyn Executable>) -> Option<Self> {
        (kernel.clone() as Arc<dyn Any + Send + Sync>).downcast().ok().map(Self)
    }

    /// The same kernel in its back-end-neutral form, which `Device::import_kernel` takes.
    pub fn to_neutral(&self) -> Arc<dyn Executable> {
        self.0.clone()
    }

    /// A number that no other CUDA kernel of this process has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Its name in messages.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its PTX text.
    pub fn ptx(&self) -> &str {
        &self.0.text
    }

    /// The driver's `CUfunction`.
    pub fn function(&self) -> NativeHandle {
        NativeHandle(self.0.module.functions[0].raw as usize)
    }

    fn limits(&self) -> &Limits {
        &self.0.context.primary.device.info.limits
    }

    /// The block that a generated kernel declares.
    fn declared_block(&self) -> Option<[u32; 3]> {
        match &self.0.convention {
            Convention::Generated(layout, _) => layout.kernel.block(),
            Convention::Native(_) => None,
        }
    }

    fn request<'a>(&'a self, elements: u64, args: &'a [CudaArg]) -> Request<'a> {
        let block = self.declared_block();
        Request {
            threads: [elements, 1, 1],
            block,
            shared_bytes: 0,
            args,
            limits: self.limits(),
            pacer: None,
        }
    }

    /// Blocks that cover so many elements, one for each thread. Their size is the one that the
    /// driver finds best for this function's occupancy, or smaller if that spreads a short launch
    /// over more multiprocessors.
    pub fn optimal_config(&self, elements: u64) -> Result<LaunchConfig> {
        native::configure(&self.0, &self.request(elements.max(1), &[]))
    }

    /// Succeeds if the device and this function can run a launch of this shape.
    pub fn check_config(&self, config: &LaunchConfig) -> Result<()> {
        if let Some(declared) = self.declared_block().filter(|&declared| declared != config.block) {
            let (name, given) = (self.name(), config.block);
            return Err(Error::invalid(format!(
                "the block of `{name}` is {declared:?}, not {given:?}"
            )));
        }
        self.0.module.functions[0].check(config, self.limits())
    }

    /// Runs a thread for each of so many elements, in blocks that it chooses, and waits. It gives
    /// the device's time. Your own PTX runs whole blocks: see [`optimal_config`](Self::optimal_config).
    ///
    /// # Safety
    /// The arguments are those that the kernel takes, and the buffers are alive on its device. The
    /// launch is ordered after no stream, so no work that conflicts with it is pending. Your own PTX
    /// touches nothing outside its buffers.
    pub unsafe fn execute(&self, elements: u64, args: &[CudaArg]) -> Result<Duration, LaunchError> {
        if elements == 0 {
            return Ok(Duration::ZERO);
        }
        // SAFETY: the caller's guarantees are the same.
        unsafe { self.run(&self.request(elements, args)) }
    }

    /// Runs a launch of this shape, once it has been [checked](Self::check_config), and waits.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute).
    pub unsafe fn execute_with(
        &self,
        config: &LaunchConfig,
        args: &[CudaArg],
    ) -> Result<Duration, LaunchError> {
        self.check_config(config)?;
        let LaunchConfig { grid, block, shared_bytes } = *config;
        let threads = std::array::from_fn(|axis| u64::from(grid[axis]) * u64::from(block[axis]));
        GridPlan::count(threads)?;
        let request = Request {
            threads,
            block: Some(block),
            shared_bytes,
            args,
            limits: self.limits(),
            pacer: None,
        };
        // SAFETY: the caller's guarantees are the same.
        unsafe { self.run(&request) }
    }

    /// Runs a launch on a stream of its own, and waits for it.
    ///
    /// # Safety
    /// As for [`execute`](Self::execute).
    unsafe fn run(&self, request: &Request<'_>) -> Result<Duration, LaunchError> {
        let stream = CudaStream::new(&self.0.context)?;
        let start = CudaEvent::record(&stream.handle, true)?;
        // SAFETY: the caller's guarantees, which hold until the stream has been waited for.
        let record = unsafe { submit(&stream, &self.0, request) }?;
        let end = CudaEvent::record(&stream.handle, true);
        synchronize(&stream.handle)?;
        record.map_or(Ok(()), |record| Box::new(record).redeem())?;
        Ok(end?.elapsed_since(&start)?)
    }

    /// Gives up this handle. If it was the last, the code is unloaded, which can wait for the
    /// device. Dropping does the same, but reports no error.
    pub fn release(self) -> Result<()> {
        Arc::into_inner(self.0).map_or(Ok(()), |program| program.module.handle.release())
    }

    /// [`release`](Self::release), without blocking.
    pub async fn release_async(self) -> Result<()> {
        unblock(move || self.release()).await?
    }
}

/// Two are equal if they are handles of the same loaded code.
impl PartialEq for CudaCompiledKernel {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for CudaCompiledKernel {}

impl fmt::Debug for CudaCompiledKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CudaCompiledKernel({:?}, {})", self.name(), self.id())
    }
}
