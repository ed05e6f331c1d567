//! A library that makes the system's OpenCL driver misbehave as the scenario asks. `drivers.rs`
//! builds it. It is linked to the loader, where the functions that it lacks are found.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{from_mut, null_mut};

type Object = *mut c_void;

const MEM_OBJECT_ALLOCATION_FAILURE: i32 = -4;
const OUT_OF_RESOURCES: i32 = -5;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Object;
    fn dlsym(library: Object, name: *const c_char) -> Object;
    fn clGetMemObjectInfo(memory: Object, what: u32, size: usize, to: Object, _: Object) -> i32;
    fn clGetCommandQueueInfo(queue: Object, what: u32, size: usize, to: Object, _: Object) -> i32;
    fn clCreateUserEvent(context: Object, code: *mut i32) -> Object;
    fn clSetUserEventStatus(event: Object, status: i32) -> i32;
}

fn scenario(name: &str) -> bool {
    std::env::var("GPUBRIDGE_OPENCL_SCENARIO").is_ok_and(|scenario| scenario == name)
}

/// Whether the driver is to have this fault, which it does not own up to.
fn fault(name: &str) -> bool {
    std::env::var("OCL_MOCK_FAULTS").is_ok_and(|faults| faults.split(',').any(|it| it == name))
}

/// The loader's function of this name.
unsafe fn real(name: &CStr) -> Object {
    unsafe { dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 1), name.as_ptr()) }
}

/// Rewrites a line of generated code, as a faulty compiler would.
fn miscompile(line: &str) -> String {
    let (is_single, is_double) = (line.contains("const float"), line.contains("const double"));
    let splits = is_single && fault("splits_fma_f32") || is_double && fault("splits_fma_f64");
    match line {
        "#pragma OPENCL FP_CONTRACT OFF" if fault("fuses") => "#pragma clang fp contract(fast)".into(),
        "#pragma OPENCL FP_CONTRACT OFF" if fault("reorders") => {
            format!("{line}\n#pragma clang fp reassociate(on)")
        }
        _ if is_single && fault("divides") => {
            line.replace(" / ", " * 0x1.000002p0f / ").replace(" sqrt(", " 0x1.000002p0f * sqrt(")
        }
        _ if is_single && fault("truncates") => line.replace("rint(", "trunc("),
        _ if splits && line.contains("fma(") => {
            line.replace("fma(", "(").replacen(',', " *", 1).replace(',', " +")
        }
        _ => line.into(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clCreateProgramWithSource(
    context: Object,
    _one: u32,
    text: *const *const u8,
    length: *const usize,
    code: *mut i32,
) -> Object {
    unsafe {
        let text = std::str::from_utf8_unchecked(std::slice::from_raw_parts(*text, *length));
        let text = Vec::from_iter(text.lines().map(miscompile)).join("\n");
        let real: unsafe extern "C" fn(Object, u32, &*const u8, &usize, *mut i32) -> Object =
            std::mem::transmute(real(c"clCreateProgramWithSource"));
        real(context, 1, &text.as_ptr(), &text.len(), code)
    }
}

/// Exports a function that returns what its body gives, or else what the loader's does for the
/// arguments, which the body may change.
macro_rules! intercept {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($(#[allow(unused_mut)] mut $arg: $ty),*) -> i32 {
            unsafe {
                let real = real(&CString::new(stringify!($name)).unwrap());
                let real: unsafe extern "C" fn($($ty),*) -> i32 = std::mem::transmute(real);
                let own: Option<i32> = $body;
                own.unwrap_or_else(|| real($($arg),*))
            }
        }
    )*};
}

/// Accepts a command, and gives it an event that has failed with `code`.
unsafe fn fail_later(queue: Object, event: *mut Object, code: i32) -> i32 {
    let mut context: Object = null_mut();
    unsafe {
        clGetCommandQueueInfo(queue, 0x1090, 8, from_mut(&mut context).cast(), null_mut());
        *event = clCreateUserEvent(context, null_mut());
        clSetUserEventStatus(*event, code)
    }
}

intercept! {
    fn clGetDeviceInfo(device: Object, what: u32, size: usize, to: *mut u8, needed: *mut usize) {
        let answer = match what {
            0x1000 => Some(4), // the type: a GPU
            _ if !scenario("weak") => None,
            0x1004 => Some(64), // work-items in a group
            0x1010 => Some(1 << 26), // bytes in a buffer
            0x101B => Some(6), // floats: only infinities, and rounding
            0x1030 => Some(0u64), // the extensions: an empty string
            _ => None,
        };
        answer.map(|answer| {
            to.cast::<[u8; 8]>().as_mut().into_iter().for_each(|to| *to = answer.to_ne_bytes());
            needed.as_mut().into_iter().for_each(|needed| *needed = 8);
            0
        })
    }

    fn clBuildProgram(
        program: Object, count: u32, devices: Object, flags: *const c_char, notify: Object,
        data: Object
    ) {
        if fault("flushes") {
            let own = CStr::from_ptr(flags).to_str().unwrap();
            flags = CString::new(format!("{own} -cl-denorms-are-zero")).unwrap().into_raw();
        }
        scenario("remembered").then_some(OUT_OF_RESOURCES)
    }

    fn clEnqueueFillBuffer(
        queue: Object, memory: Object, pattern: Object, width: usize, offset: usize, bytes: usize,
        count: u32, list: Object, event: *mut Object
    ) {
        if fault("fills") && width == 2 {
            bytes -= width;
        }
        let mut size = 0usize;
        clGetMemObjectInfo(memory, 0x1102, 8, from_mut(&mut size).cast(), null_mut());
        (scenario("lazy") && size >= 1 << 26).then_some(MEM_OBJECT_ALLOCATION_FAILURE)
    }

    fn clEnqueueWriteBuffer(
        queue: Object, memory: Object, blocks: u32, offset: usize, bytes: usize, from: Object,
        count: u32, list: Object, event: *mut Object
    ) {
        let fails = scenario("lazy") && bytes == 1000;
        fails.then(|| fail_later(queue, event, MEM_OBJECT_ALLOCATION_FAILURE))
    }

    fn clEnqueueNDRangeKernel(
        queue: Object, kernel: Object, axes: u32, offset: Object, global: *const usize, local: Object,
        count: u32, list: Object, event: *mut Object
    ) {
        // The probe, which has 1024 threads, is spared.
        (scenario("dying") && *global != 1024).then(|| fail_later(queue, event, OUT_OF_RESOURCES))
    }
}
