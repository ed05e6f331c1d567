//! Opening the loader, which is the library that leads to the vendors' drivers.

use opencl3::platform::{Platform, get_platforms};

/// The value of `OPENCL_DYLIB_PATH`, with which `opencl3` opens another loader. An empty one means none.
pub(crate) fn named() -> Option<String> {
    std::env::var("OPENCL_DYLIB_PATH").ok().filter(|path| !path.is_empty())
}

/// Opens the loader, and lists its platforms. An error is OpenCL's code, or one of `opencl3`'s own.
pub(crate) fn platforms() -> Result<Vec<Platform>, i32> {
    // `opencl3` reads the variable itself, and removing it would race with other threads. It passes an
    // empty name to `dlopen`, which gives the program's global symbols, so the loader must be among
    // those. Windows refuses an empty name, and `opencl3` then opens the usual loader.
    #[cfg(unix)]
    if std::env::var_os("OPENCL_DYLIB_PATH").is_some_and(|path| path.is_empty()) {
        let usual = match cfg!(target_os = "macos") {
            true => c"/System/Library/Frameworks/OpenCL.framework/OpenCL",
            false => c"libOpenCL.so.1",
        };
        // SAFETY: it is the library that `opencl3` would open, and it is never closed.
        if unsafe { libc::dlopen(usual.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) }.is_null() {
            return Err(opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED);
        }
    }
    get_platforms().map_err(|error| error.0)
}
