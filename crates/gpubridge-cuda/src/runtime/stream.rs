//! A queue of the driver's, which never waits for its default stream.

use std::ptr;
use std::sync::Arc;

use cust::sys::CUstream;
use cust::sys::CUstream_flags::CU_STREAM_NON_BLOCKING;
use gpubridge_abstractions::ir::Scalar;
use gpubridge_abstractions::{Error, NativeHandle, RawEvent, RawStream, Result, Span, downcast};

use super::compiler::Function;
use super::context::Shared;
use super::event::CudaEvent;
use super::handle::{Handle, Primary};
use super::memory::address;
use super::{LaunchConfig, driver};

/// The most blocks that fill memory. Each thread of theirs takes as many values as it has to.
const FILL_BLOCKS: u64 = 1 << 14;

pub(super) struct CudaStream {
    pub(super) handle: Handle<CUstream>,
    pub(super) context: Arc<Shared>,
}

pub(super) fn create(primary: &Arc<Primary>) -> Result<Handle<CUstream>> {
    // SAFETY: it makes a stream.
    unsafe {
        let create = |out| driver::cuStreamCreate(out, CU_STREAM_NON_BLOCKING as u32);
        Handle::new(primary, create, driver::cuStreamDestroy_v2)
    }
}

/// Blocks until the work of a stream has stopped.
pub(super) fn synchronize(stream: &Handle<CUstream>) -> Result<()> {
    // SAFETY: the stream is alive.
    let wait = || stream.with(|stream| unsafe { driver::cuStreamSynchronize(stream) });
    driver::insist(wait).map_err(Error::fatal)
}

impl CudaStream {
    pub(super) fn new(context: &Arc<Shared>) -> Result<Self> {
        Ok(Self { handle: create(&context.primary)?, context: context.clone() })
    }

    /// Launches a function, each of whose parameters takes the low bytes of one of the `words`.
    ///
    /// # Safety
    /// The function is of this context, has as many parameters, and is sound to run with them.
    pub(super) unsafe fn launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        words: &[u64],
    ) -> Result<()> {
        let mut params: Vec<_> =
            words.iter().map(|word| ptr::from_ref(word).cast_mut().cast()).collect();
        let LaunchConfig { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared } = config;
        let (raw, params, extra) = (function.raw, params.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's guarantees, and the driver copies the words before it returns.
        self.handle.with(|on| unsafe {
            driver::cuLaunchKernel(raw, gx, gy, gz, bx, by, bz, shared, on, params, extra)
        })
    }
}

// SAFETY: a stream runs in order, and an event completes after all that came before it.
unsafe impl RawStream for CudaStream {
    fn is_async(&self) -> bool {
        true
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        Some(NativeHandle(self.handle.raw as usize))
    }

    unsafe fn copy(&mut self, to: Span<'_>, from: Span<'_>) -> Result<()> {
        let (bytes, to, from) = (to.bytes as usize, address(to)?, address(from)?);
        // SAFETY: the caller's guarantees are the same.
        self.handle.with(|on| unsafe { driver::cuMemcpyDtoDAsync_v2(to, from, bytes, on) })
    }

    unsafe fn fill(&mut self, to: Span<'_>, value: Scalar) -> Result<()> {
        let (bytes, to, bits) = (to.bytes as usize, address(to)?, value.bits());
        // SAFETY: the span is a whole number of values, and the kernel takes these three words.
        self.handle.with(|on| unsafe {
            match value.ty().size() {
                1 => driver::cuMemsetD8Async(to, bits as u8, bytes, on),
                2 => driver::cuMemsetD16Async(to, bits as u16, bytes / 2, on),
                8 if bits.rotate_left(32) != bits => {
                    let (function, count) = (&self.context.fill.functions[0], bytes as u64 / 8);
                    let most = FILL_BLOCKS.min(self.handle.primary.device.info.limits.grid[0]);
                    let blocks = count.div_ceil(function.best_threads.into()).min(most);
                    let config =
                        LaunchConfig::new([blocks as u32, 1, 1], [function.best_threads, 1, 1]);
                    self.launch(function, config, &[to, count, bits])
                }
                _ => driver::cuMemsetD32Async(to, bits as u32, bytes / 4, on),
            }
        })
    }

    unsafe fn write(&mut self, to: Span<'_>, from: *const u8) -> Result<()> {
        let (bytes, to) = (to.bytes as usize, address(to)?);
        // SAFETY: the caller's guarantees are the same.
        self.handle.with(|on| unsafe { driver::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, on) })
    }

    unsafe fn read(&mut self, to: *mut u8, from: Span<'_>) -> Result<()> {
        let (bytes, from) = (from.bytes as usize, address(from)?);
        // SAFETY: the caller's guarantees are the same.
        self.handle.with(|on| unsafe { driver::cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, on) })
    }

    fn record(&mut self, timed: bool) -> Result<Arc<dyn RawEvent>> {
        let event = CudaEvent::record(&self.handle, timed)?;
        // Windows holds work back in batches, until someone asks about it.
        if cfg!(windows) {
            event.is_complete();
        }
        Ok(Arc::new(event))
    }

    fn synchronize(&mut self) -> Result<()> {
        synchronize(&self.handle)
    }

    fn wait_event(&mut self, event: &dyn RawEvent) -> Result<()> {
        let event = downcast::<CudaEvent>(event)?.0.raw;
        // SAFETY: both are alive.
        self.handle.with(|stream| unsafe { driver::cuStreamWaitEvent(stream, event, 0) })
    }
}
