//! The driver's result codes.

use std::ffi::CStr;

/// A `CUresult`.
pub type Code = i32;

macro_rules! codes {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        $(#[doc = concat!("`CUDA_ERROR_", stringify!($name), "`")] pub const $name: Code = $code;)*

        /// The name and the description of a code.
        pub(crate) fn describe(code: Code) -> Option<(&'static CStr, &'static CStr)> {
            let name = |text: &'static str| CStr::from_bytes_with_nul(text.as_bytes()).ok();
            match code {
                SUCCESS => Some((c"CUDA_SUCCESS", c"no error")),
                $($code => Some((name(concat!("CUDA_ERROR_", stringify!($name), "\0"))?, $text)),)*
                _ => None,
            }
        }
    };
}

/// `CUDA_SUCCESS`
pub const SUCCESS: Code = 0;

codes! {
    INVALID_VALUE = 1, c"invalid argument";
    OUT_OF_MEMORY = 2, c"out of memory";
    NOT_INITIALIZED = 3, c"the driver is not initialised";
    DEINITIALIZED = 4, c"the driver is shutting down";
    STUB_LIBRARY = 34, c"the driver is a stub library";
    DEVICE_UNAVAILABLE = 46, c"the device is busy or unavailable";
    NO_DEVICE = 100, c"no CUDA device was found";
    INVALID_DEVICE = 101, c"invalid device ordinal";
    INVALID_IMAGE = 200, c"the kernel image is invalid";
    INVALID_CONTEXT = 201, c"invalid device context";
    NO_BINARY_FOR_GPU = 209, c"no kernel image suits the device";
    ECC_UNCORRECTABLE = 214, c"uncorrectable ECC error";
    UNSUPPORTED_LIMIT = 215, c"the limit is not supported";
    PEER_ACCESS_UNSUPPORTED = 217, c"these devices cannot access each other";
    INVALID_PTX = 218, c"the PTX failed to compile";
    UNSUPPORTED_PTX_VERSION = 222, c"the PTX is newer than the driver";
    FILE_NOT_FOUND = 301, c"file not found";
    INVALID_HANDLE = 400, c"invalid resource handle";
    NOT_FOUND = 500, c"named symbol not found";
    NOT_READY = 600, c"device not ready";
    ILLEGAL_ADDRESS = 700, c"a kernel or copy used an illegal address";
    LAUNCH_OUT_OF_RESOURCES = 701, c"the launch needs too many resources";
    LAUNCH_TIMEOUT = 702, c"the launch timed out";
    PEER_ACCESS_ALREADY_ENABLED = 704, c"peer access is already enabled";
    PEER_ACCESS_NOT_ENABLED = 705, c"peer access is not enabled";
    CONTEXT_IS_DESTROYED = 709, c"the context is destroyed";
    ASSERT = 710, c"an assertion failed on the device";
    HOST_MEMORY_ALREADY_REGISTERED = 712, c"the host memory is already registered";
    HOST_MEMORY_NOT_REGISTERED = 713, c"the host memory is not registered";
    ILLEGAL_INSTRUCTION = 715, c"a kernel executed an illegal instruction";
    MISALIGNED_ADDRESS = 716, c"misaligned address";
    INVALID_ADDRESS_SPACE = 717, c"the operation is not allowed in that address space";
    LAUNCH_FAILED = 719, c"unspecified launch failure";
    NOT_PERMITTED = 800, c"operation not permitted";
    NOT_SUPPORTED = 801, c"operation not supported";
    SYSTEM_DRIVER_MISMATCH = 803, c"the display driver and the CUDA driver do not match";
    UNKNOWN = 999, c"unknown error";
}

/// Why a call or a piece of queued work failed.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) code: Code,
    /// Set when no correct program could have caused it; running out of memory is no violation.
    pub(crate) violation: Option<String>,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self { code, violation: None }
    }
}

pub(crate) fn violation(code: Code, message: impl Into<String>) -> Failure {
    Failure { code, violation: Some(message.into()) }
}

pub(crate) fn ensure(condition: bool, code: Code) -> Result {
    if condition { Ok(()) } else { Err(code.into()) }
}
