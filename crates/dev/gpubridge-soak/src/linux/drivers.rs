//! The simulated CUDA driver and the faulty OpenCL loader, which cargo has put near this program.

use std::env;
use std::ffi::{CStr, c_char};
use std::path::PathBuf;

use gpubridge_core::{Config, Runtime};

use super::inject;

const SIMULATOR: &str = "libgpubridge_cuda_sim.so";
const LOADER: &str = "libfaulty_opencl.so";

fn path(library: &str) -> PathBuf {
    env::current_exe().expect("a program has a path").with_file_name("deps").join(library)
}

/// # Safety
/// The library has such a function, of type `T`.
unsafe fn function<T: Copy>(library: &str, name: &str) -> T {
    // SAFETY: the caller's promise, and the library is never unloaded.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(path(library)).unwrap());
        *library.get(name.as_bytes()).unwrap()
    }
}

pub(super) fn install() {
    // SAFETY: `main` calls this before it has started a thread.
    unsafe {
        env::set_var("GPUBRIDGE_CUDA_DRIVER", path(SIMULATOR));
        env::set_var("GPUBRIDGE_NVML", path(SIMULATOR));
        env::set_var("GPUBRIDGE_CUDA_SIM", "rounding=explicit latency_us=50");
        env::remove_var("GPUBRIDGE_DEVICE");
    }
}

/// A runtime with every back end.
pub(super) fn runtime(config: Config) -> Runtime {
    let config = if config.cache_dir.is_some() { config } else { config.disk_cache_limit(0) };
    Runtime::with_config(config)
        .with_operations(gpubridge_ops::ALL)
        .with(gpubridge_cpu::CpuProvider::new())
        .with(gpubridge_cuda::CudaProvider::new())
        .with(gpubridge_opencl::OpenClProvider::new())
}

/// Whether there is an OpenCL device. Its absence is an error if `GPUBRIDGE_REQUIRE` names it.
pub(super) fn has_opencl() -> anyhow::Result<bool> {
    let Err(reason) = runtime(Config::default()).devices_of("opencl") else { return Ok(true) };
    let required = env::var("GPUBRIDGE_REQUIRE").is_ok_and(|names| names.contains("opencl"));
    anyhow::ensure!(!required, "GPUBRIDGE_REQUIRE demands OpenCL: {reason}");
    println!("OpenCL is SKIPPED: {reason}");
    Ok(false)
}

extern "C" fn hook(name: *const u8, len: usize) -> i32 {
    // SAFETY: both libraries give a static string, and stay loaded.
    inject::verdict(unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(name, len)) })
}

type Intercept = extern "C" fn(extern "C" fn(*const u8, usize) -> i32);

pub(super) fn intercept_cuda() {
    // SAFETY: that is its signature.
    unsafe { function::<Intercept>(SIMULATOR, "cusimIntercept")(hook) }
}

/// # Safety
/// No other thread is running.
pub(super) unsafe fn intercept_opencl() {
    // SAFETY: the caller's promise, and that is its signature.
    unsafe {
        env::set_var("OPENCL_DYLIB_PATH", path(LOADER));
        function::<Intercept>(LOADER, "intercept")(hook);
    }
}

/// A counter of the simulator.
pub(super) fn cuda_count(name: &CStr) -> u64 {
    // SAFETY: that is its signature.
    unsafe {
        function::<extern "C" fn(*const c_char) -> u64>(SIMULATOR, "cusimCount")(name.as_ptr())
    }
}

/// The objects that have been made through the faulty loader, and not released.
pub(super) fn opencl_objects() -> i64 {
    // SAFETY: that is its signature.
    unsafe { function::<extern "C" fn() -> i64>(LOADER, "live")() }
}
