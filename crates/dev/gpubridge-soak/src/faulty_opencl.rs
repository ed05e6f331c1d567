//! Stands before the system's OpenCL loader, fails the calls that a hook picks, and counts objects.
//!
//! It exports only what the back end uses, so a call that is missing here fails at once. Every
//! argument of OpenCL is an integer or a pointer, which is passed on as a word.

#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(non_snake_case, reason = "these are the driver's functions")]

use std::ffi::CStr;
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

/// Is given a call's name and its length. 0 lets the call pass, and a negative code fails it. A
/// positive one has a command accepted, and then fail with that code negated.
type Hook = extern "C" fn(*const u8, usize) -> i32;

static HOOK: OnceLock<Hook> = OnceLock::new();
static LIVE: AtomicI64 = AtomicI64::new(0);

#[unsafe(no_mangle)]
extern "C" fn intercept(hook: Hook) {
    _ = HOOK.set(hook);
}

/// The objects that have been made and not released.
#[unsafe(no_mangle)]
extern "C" fn live() -> i64 {
    LIVE.load(SeqCst)
}

fn verdict(name: &str) -> i32 {
    HOOK.get().map_or(0, |hook| hook(name.as_ptr(), name.len()))
}

fn find(name: &str) -> *mut libc::c_void {
    static LOADER: OnceLock<usize> = OnceLock::new();
    let name = CStr::from_bytes_with_nul(name.as_bytes()).expect("it has a terminator");
    // SAFETY: both names are C strings.
    unsafe {
        let open = || libc::dlopen(c"libOpenCL.so.1".as_ptr(), libc::RTLD_NOW) as usize;
        let loader = *LOADER.get_or_init(open);
        assert_ne!(loader, 0, "the OpenCL loader is missing");
        libc::dlsym(loader as _, name.as_ptr())
    }
}

/// Calls the loader's function.
macro_rules! real {
    ($name:ident($($arg:ident),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($arg: usize),*) -> $result;
        transmute::<*mut libc::c_void, Function>(find(concat!(stringify!($name), "\0")))($($arg),*)
    }};
}

/// Exports functions that give a status. `$body` has the hook's verdict, and the loader's call.
macro_rules! export {
    (|$verdict:ident, $call:ident| $body:block $($name:ident($($arg:ident),*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: usize),*) -> i32 {
            // SAFETY: the caller follows OpenCL's specification.
            let ($verdict, $call) = (verdict(stringify!($name)), || unsafe { real!($name($($arg),*) -> i32) });
            $body
        }
    )*};
}

export! {
    |code, call| { if code < 0 { code } else { call() } }
    clGetPlatformIDs(a, b, c)
    clGetPlatformInfo(a, b, c, d, e)
    clGetDeviceIDs(a, b, c, d, e)
    clGetDeviceInfo(a, b, c, d, e)
    clBuildProgram(a, b, c, d, e, f)
    clGetProgramInfo(a, b, c, d, e)
    clGetProgramBuildInfo(a, b, c, d, e, f)
    clGetKernelInfo(a, b, c, d, e)
    clGetKernelWorkGroupInfo(a, b, c, d, e, f)
    clSetKernelArg(a, b, c, d)
    clFlush(a)
    clFinish(a)
    clWaitForEvents(a, b)
    clGetEventInfo(a, b, c, d, e)
    clGetEventProfilingInfo(a, b, c, d, e)
}

// A release takes effect whatever it returns, since nothing else could be done about it.
export! {
    |code, call| {
        let status = call();
        LIVE.fetch_sub(1, SeqCst);
        status.min(code)
    }
    clReleaseContext(a)
    clReleaseCommandQueue(a)
    clReleaseMemObject(a)
    clReleaseProgram(a)
    clReleaseKernel(a)
    clReleaseEvent(a)
}

macro_rules! makers {
    ($($name:ident($($arg:ident),*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: usize,)* status: usize) -> usize {
            // SAFETY: the caller follows OpenCL's specification, and always asks for the status.
            unsafe {
                if let code @ ..0 = verdict(stringify!($name)) {
                    (status as *mut i32).write(code);
                    return 0;
                }
                let object = real!($name($($arg,)* status) -> usize);
                LIVE.fetch_add((object != 0).into(), SeqCst);
                object
            }
        }
    )*};
}

makers! {
    clCreateContext(a, b, c, d, e)
    clCreateCommandQueue(a, b, c)
    clCreateBuffer(a, b, c, d)
    clCreateSubBuffer(a, b, c, d)
    clCreateProgramWithSource(a, b, c, d)
    clCreateProgramWithBinary(a, b, c, d, e, f)
    clCreateKernel(a, b)
}

/// Gives a command, whose turn in the queue has come, an event that has failed with `code`.
unsafe fn fail_later(queue: usize, event: usize, code: i32) -> i32 {
    const QUEUE_CONTEXT: usize = 0x1090;
    let (mut context, size, none) = (0usize, size_of::<usize>(), 0);
    // SAFETY: the queue is alive, and there is room for the context and the event.
    unsafe {
        let (to, code) = (&raw mut context as usize, code as usize);
        real!(clFinish(queue) -> i32);
        real!(clGetCommandQueueInfo(queue, QUEUE_CONTEXT, size, to, none) -> i32);
        let failed = real!(clCreateUserEvent(context, none) -> usize);
        (event as *mut usize).write(failed);
        real!(clSetUserEventStatus(failed, code) -> i32)
    }
}

macro_rules! commands {
    ($($name:ident($($arg:ident),*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(queue: usize, $($arg: usize,)* event: usize) -> i32 {
            // SAFETY: the caller follows OpenCL's specification, and always asks for the event.
            let status = unsafe {
                match verdict(stringify!($name)) {
                    0 => real!($name(queue, $($arg,)* event) -> i32),
                    code @ ..0 => code,
                    code => fail_later(queue, event, -code),
                }
            };
            LIVE.fetch_add((status == 0).into(), SeqCst);
            status
        }
    )*};
}

commands! {
    clEnqueueBarrierWithWaitList(a, b)
    clEnqueueMarkerWithWaitList(a, b)
    clEnqueueCopyBuffer(a, b, c, d, e, f, g)
    clEnqueueFillBuffer(a, b, c, d, e, f, g)
    clEnqueueReadBuffer(a, b, c, d, e, f, g)
    clEnqueueWriteBuffer(a, b, c, d, e, f, g)
    clEnqueueNDRangeKernel(a, b, c, d, e, f, g)
}
