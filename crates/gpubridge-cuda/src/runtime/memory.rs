//! Memory on the device, and page-locked memory on the host.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;

use cust::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CUdeviceptr};
use gpubridge_abstractions::{
    Allocation, Allocator, Context, Error, NativeHandle, Placement, Result, Span, downcast,
};

use super::context::CudaContext;
use super::driver::{self, OUT_OF_MEMORY};
use super::handle::{Handle, Primary};

pub(super) struct CudaAllocator;

// SAFETY: the driver aligns device memory to 256 bytes, and host memory to at least as many.
unsafe impl Allocator for CudaAllocator {
    fn allocate(
        &self,
        context: &dyn Context,
        bytes: u64,
        placement: Placement,
    ) -> Result<Box<dyn Allocation>> {
        let primary = &downcast::<CudaContext>(context)?.0.primary;
        Ok(match placement {
            Placement::Device => Box::new(Memory::new(primary, bytes as usize)?),
            Placement::Pinned => Box::new(Pinned::new(primary, bytes as usize)?),
            _ => return Err(Error::invalid(format!("CUDA offers no {placement:?} memory"))),
        })
    }
}

/// Gives running out of memory its own type.
fn shortage(error: Error, bytes: usize, available: impl FnOnce() -> Option<u64>) -> Error {
    match error {
        Error::Driver { code: OUT_OF_MEMORY, .. } => {
            Error::OutOfMemory { requested: bytes as u128, available: available() }
        }
        other => other,
    }
}

pub(super) struct Memory(pub(super) Handle<CUdeviceptr>);

impl Memory {
    pub(super) fn new(primary: &Arc<Primary>, bytes: usize) -> Result<Self> {
        let free = || {
            let (mut free, mut total) = (0, 0);
            // SAFETY: it writes the two counts.
            unsafe { driver::cuMemGetInfo_v2(&mut free, &mut total) }.ok().map(|()| free as u64)
        };
        // SAFETY: it makes an allocation.
        unsafe {
            let create =
                |out| driver::cuMemAlloc_v2(out, bytes).map_err(|e| shortage(e, bytes, free));
            Handle::new(primary, create, driver::cuMemFree_v2).map(Self)
        }
    }
}

// SAFETY: it has no address on the host.
unsafe impl Allocation for Memory {
    fn native_handle(&self) -> Option<NativeHandle> {
        Some(NativeHandle(self.0.raw as usize))
    }
}

/// Where a span of the device's memory starts.
pub(super) fn address(span: Span<'_>) -> Result<CUdeviceptr> {
    Ok(downcast::<Memory>(span.allocation)?.0.raw + span.offset)
}

pub(super) struct Pinned(pub(super) Handle<*mut c_void>);

impl Pinned {
    pub(super) fn new(primary: &Arc<Primary>, bytes: usize) -> Result<Self> {
        let flags = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: it makes an allocation.
        let handle = unsafe {
            Handle::new(
                primary,
                |out| driver::cuMemHostAlloc(out, bytes, flags),
                driver::cuMemFreeHost,
            )
        };
        handle.map(Self).map_err(|error| shortage(error, bytes, || None))
    }

    /// Where kernels find it.
    pub(super) fn mapped(&self) -> Result<CUdeviceptr> {
        let mut address = 0;
        // SAFETY: the memory was mapped when it was made.
        let find = |host| unsafe { driver::cuMemHostGetDevicePointer_v2(&mut address, host, 0) };
        self.0.with(find)?;
        Ok(address)
    }
}

// SAFETY: the driver's pages are ordinary memory of the host, and stay where they are.
unsafe impl Allocation for Pinned {
    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.raw.cast())
    }
}
