//! Loading the driver, and calling it.
//!
//! Each entry point of the driver is a function of the same name here, which returns a [`Result`].
//! The driver's codes are read as integers, because newer drivers have codes that the enum in
//! `cust::sys` lacks.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's functions")]

use std::cell::Cell;
use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use cust::error::CudaResult;
use cust::sys::{
    self, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction,
    CUfunction_attribute, CUgraph, CUgraphExec, CUgraphNode, CUjit_option, CUjitInputType,
    CUlinkState, CUmodule, CUoccupancyB2DSize, CUresult, CUstream,
};
use gpubridge_abstractions::{Error, Process, Result};
use libloading::Library;

/// Names a library to load in place of the installed driver.
const OVERRIDE: &str = "GPUBRIDGE_CUDA_DRIVER";
const INSTALLED: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

pub(super) const INVALID_VALUE: i32 = 1;
pub(super) const OUT_OF_MEMORY: i32 = 2;
const STUB_LIBRARY: i32 = 34;
pub(super) const NOT_FOUND: i32 = 500;
pub(super) const NOT_READY: i32 = 600;
pub(super) const NOT_SUPPORTED: i32 = 801;

/// Whether a context is unusable after this code. That is so if the driver is shutting down, after an
/// uncorrectable memory or link error, after a kernel crashed, timed out or leaked tensor memory, after
/// the Multi-Process Service ended its client, and for an unknown failure.
fn is_fatal(code: i32) -> bool {
    matches!(code, 4 | 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721 | 810 | 911 | 999)
}

/// Declares the entry points, in three groups. `cust` calls the `forwarded` ones for the back end,
/// so they are also defined as symbols. A driver must have those and the `required` ones. One that
/// lacks any of the `graphs` is used without graphs.
macro_rules! entry_points {
    (
        forwarded { $($name:ident($($arg:ident: $ty:ty),*);)* }
        required { $($required:tt)* }
        graphs { $($graphs:tt)* }
    ) => {
        entry_points!(RequiredCalls in required: $($name($($arg: $ty),*);)* $($required)*);
        entry_points!(GraphCalls in graphs: $($graphs)*);

        /// The symbols that `cust` would link from `libcuda`, so that a program starts without it.
        mod forwarders {
            use super::*;
            $(
                // If a shared library exported the symbol, it would capture the calls of others.
                #[cfg(target_os = "linux")]
                std::arch::global_asm!(concat!(".hidden ", stringify!($name)));

                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name($($arg: $ty),*) -> CUresult {
                    // SAFETY: the caller's guarantees are the same.
                    let Err(error) = (unsafe { super::$name($($arg),*) }) else {
                        return CUresult::CUDA_SUCCESS;
                    };
                    _ = FORWARDER_ERROR.try_with(|last| last.set(Some(error)));
                    CUresult::CUDA_ERROR_UNKNOWN
                }
            )*
        }
    };
    ($table:ident in $getter:ident: $($name:ident($($arg:ident: $ty:ty),*);)*) => {
        struct $table {
            $($name: unsafe extern "C" fn($($ty),*) -> i32,)*
        }

        impl $table {
            /// # Safety
            /// The library is a CUDA driver, and outlives the result.
            unsafe fn find(library: &Library) -> Result<Self, String> {
                // SAFETY: the caller's guarantee. The constants below check each signature against
                // the one that `cust` declares.
                unsafe { Ok(Self { $($name: symbol(library, stringify!($name))?,)* }) }
            }
        }

        $(
            const _: unsafe extern "C" fn($($ty),*) -> CUresult = sys::$name;

            /// # Safety
            /// As NVIDIA's manual says.
            pub(super) unsafe fn $name($($arg: $ty),*) -> Result<()> {
                let driver = driver()?;
                // SAFETY: the caller's guarantees are the same.
                match unsafe { (driver.$getter()?.$name)($($arg),*) } {
                    0 => Ok(()),
                    code => Err(driver.error(stringify!($name), code)),
                }
            }
        )*
    };
}

#[rustfmt::skip]
entry_points! {
    forwarded {
        cuInit(flags: c_uint);
        cuDriverGetVersion(version: *mut c_int);
        cuDeviceGetCount(count: *mut c_int);
        cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
        cuDeviceGetName(name: *mut c_char, room: c_int, device: CUdevice);
        cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
        cuDeviceGetAttribute(value: *mut c_int, which: CUdevice_attribute, device: CUdevice);
        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
        cuDevicePrimaryCtxRelease_v2(device: CUdevice);
        cuCtxSetCurrent(context: CUcontext);
    }
    required {
        cuCtxGetCurrent(context: *mut CUcontext);
        cuCtxPushCurrent_v2(context: CUcontext);
        cuCtxPopCurrent_v2(context: *mut CUcontext);
        cuDeviceCanAccessPeer(can: *mut c_int, device: CUdevice, peer: CUdevice);
        cuDeviceGetP2PAttribute(value: *mut c_int, which: sys::CUdevice_P2PAttribute,
            from: CUdevice, to: CUdevice);
        cuDeviceGetPCIBusId(id: *mut c_char, room: c_int, device: CUdevice);
        cuCtxEnablePeerAccess(peer: CUcontext, flags: c_uint);
        cuCtxDisablePeerAccess(peer: CUcontext);
        cuMemcpyPeerAsync(to: CUdeviceptr, target: CUcontext, from: CUdeviceptr, source: CUcontext,
            bytes: usize, on: CUstream);
        cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
        cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
        cuMemFree_v2(address: CUdeviceptr);
        cuPointerGetAttribute(value: *mut c_void, which: sys::CUpointer_attribute,
            address: CUdeviceptr);
        cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: c_uint);
        cuMemHostGetDevicePointer_v2(mapped: *mut CUdeviceptr, host: *mut c_void, flags: c_uint);
        cuMemFreeHost(address: *mut c_void);
        cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, on: CUstream);
        cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, on: CUstream);
        cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, on: CUstream);
        cuMemsetD8Async(to: CUdeviceptr, value: u8, count: usize, on: CUstream);
        cuMemsetD16Async(to: CUdeviceptr, value: u16, count: usize, on: CUstream);
        cuMemsetD32Async(to: CUdeviceptr, value: u32, count: usize, on: CUstream);
        cuStreamCreate(stream: *mut CUstream, flags: c_uint);
        cuStreamDestroy_v2(stream: CUstream);
        cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
        cuStreamSynchronize(stream: CUstream);
        cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
        cuEventCreate(event: *mut CUevent, flags: c_uint);
        cuEventDestroy_v2(event: CUevent);
        cuEventRecord(event: CUevent, on: CUstream);
        cuEventQuery(event: CUevent);
        cuEventSynchronize(event: CUevent);
        cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
        cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: c_uint,
            keys: *mut CUjit_option, values: *mut *mut c_void);
        cuLinkCreate_v2(count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void,
            linker: *mut CUlinkState);
        cuLinkAddData_v2(linker: CUlinkState, kind: CUjitInputType, data: *mut c_void, bytes: usize,
            name: *const c_char, count: c_uint, keys: *mut CUjit_option, values: *mut *mut c_void);
        cuLinkComplete(linker: CUlinkState, cubin: *mut *mut c_void, bytes: *mut usize);
        cuLinkDestroy(linker: CUlinkState);
        cuModuleUnload(module: CUmodule);
        cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
        cuFuncGetAttribute(value: *mut c_int, which: CUfunction_attribute, function: CUfunction);
        cuFuncSetAttribute(function: CUfunction, which: CUfunction_attribute, value: c_int);
        cuOccupancyMaxPotentialBlockSize(blocks: *mut c_int, threads: *mut c_int,
            function: CUfunction, shared_for: CUoccupancyB2DSize, shared: usize, limit: c_int);
        cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int, function: CUfunction,
            threads: c_int, shared: usize);
        cuLaunchKernel(function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
            block_x: c_uint, block_y: c_uint, block_z: c_uint, shared: c_uint, on: CUstream,
            params: *mut *mut c_void, extra: *mut *mut c_void);
    }
    graphs {
        cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
        cuGraphDestroy(graph: CUgraph);
        cuGraphAddKernelNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
            count: usize, params: *const sys::CUDA_KERNEL_NODE_PARAMS);
        cuGraphAddMemcpyNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
            count: usize, params: *const sys::CUDA_MEMCPY3D, context: CUcontext);
        cuGraphAddMemsetNode(node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode,
            count: usize, params: *const sys::CUDA_MEMSET_NODE_PARAMS, context: CUcontext);
        cuGraphInstantiate_v2(exec: *mut CUgraphExec, graph: CUgraph, culprit: *mut CUgraphNode,
            log: *mut c_char, room: usize);
        cuGraphExecKernelNodeSetParams(exec: CUgraphExec, node: CUgraphNode,
            params: *const sys::CUDA_KERNEL_NODE_PARAMS);
        cuGraphExecMemcpyNodeSetParams(exec: CUgraphExec, node: CUgraphNode,
            params: *const sys::CUDA_MEMCPY3D, context: CUcontext);
        cuGraphExecMemsetNodeSetParams(exec: CUgraphExec, node: CUgraphNode,
            params: *const sys::CUDA_MEMSET_NODE_PARAMS, context: CUcontext);
        cuGraphLaunch(exec: CUgraphExec, on: CUstream);
        cuGraphExecDestroy(exec: CUgraphExec);
    }
}

thread_local! {
    /// Why a forwarder last failed on this thread. `cust` is only told that it did, because its
    /// error type loses most codes.
    static FORWARDER_ERROR: Cell<Option<Error>> = const { Cell::new(None) };
}

/// The result of a call of `cust`, with the driver's own error in place of `cust`'s.
pub(super) fn from_cust<T>(result: CudaResult<T>) -> Result<T> {
    result.map_err(|error| {
        FORWARDER_ERROR.take().unwrap_or_else(|| Error::invalid(format!("{error:?}")))
    })
}

/// Repeats a call that fails, unless the context has died. This is for waiting and destroying, where
/// giving up would free memory that work still uses, or leak an object.
pub(super) fn retry_once<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    call().or_else(|error| if let Error::DeviceLost(_) = error { Err(error) } else { call() })
}

type Describe = unsafe extern "C" fn(i32, *mut *const c_char) -> i32;

struct Driver {
    required: RequiredCalls,
    /// The error names the first one that the driver lacks.
    graphs: Result<GraphCalls, String>,
    /// `cuGetErrorName` and `cuGetErrorString`.
    describe: [Describe; 2],
    /// The process that loaded it. A forked child cannot use its parent's driver.
    process: Process,
    library: Library,
}

/// # Safety
/// The symbol is a `T`, which is not used after the library has gone.
pub(super) unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller's guarantee.
    let symbol = unsafe { library.get::<T>(name.as_bytes()) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| format!("the driver lacks the function `{name}`; update it"))
}

/// The library that is loaded as the driver.
pub(super) fn path() -> OsString {
    std::env::var_os(OVERRIDE).filter(|path| !path.is_empty()).unwrap_or_else(|| INSTALLED.into())
}

fn driver() -> Result<&'static Driver> {
    static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(Driver::load);
    let driver = DRIVER.as_ref().map_err(|reason| Error::unavailable("CUDA", reason))?;
    driver.process.check().map(|()| driver)
}

/// Whether the driver has all the calls that graphs need.
pub(super) fn has_graphs() -> bool {
    driver().is_ok_and(|driver| driver.graphs.is_ok())
}

/// A function of the driver, if there is a driver and it has one of that name.
///
/// # Safety
/// The function is a `T`.
pub(super) unsafe fn find<T: Copy>(name: &str) -> Option<T> {
    // SAFETY: the caller's guarantee, and the driver is never unloaded.
    unsafe { symbol(&driver().ok()?.library, name) }.ok()
}

impl Driver {
    fn required(&self) -> Result<&RequiredCalls> {
        Ok(&self.required)
    }

    fn graphs(&self) -> Result<&GraphCalls> {
        self.graphs.as_ref().map_err(|reason| Error::unavailable("a CUDA graph", reason))
    }

    fn load() -> Result<Self, String> {
        // SAFETY: whatever has this name is taken to be a CUDA driver, and it is never unloaded.
        unsafe {
            let library = Library::new(path()).map_err(|error| {
                format!("{error}; install NVIDIA's driver (no toolkit is needed)")
            })?;
            Ok(Self {
                required: RequiredCalls::find(&library)?,
                graphs: GraphCalls::find(&library),
                describe: [
                    symbol(&library, "cuGetErrorName")?,
                    symbol(&library, "cuGetErrorString")?,
                ],
                process: Process::current(),
                library,
            })
        }
    }

    fn error(&self, call: &'static str, code: i32) -> Error {
        let texts = self.describe.iter().filter_map(|describe| {
            let mut text = ptr::null();
            // SAFETY: on success the text is a static C string.
            unsafe {
                let is_known = describe(code, &mut text) == 0 && !text.is_null();
                is_known.then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let message = match (code, texts.collect::<Vec<_>>().join(", ")) {
            (STUB_LIBRARY, _) => {
                "the library is the toolkit's stub for linking, not a driver".into()
            }
            (_, text) if text.is_empty() => "the driver has no text for this code".into(),
            (_, text) => text.into(),
        };
        let error = Error::Driver { call, code, message };
        if is_fatal(code) { error.fatal() } else { error }
    }
}
