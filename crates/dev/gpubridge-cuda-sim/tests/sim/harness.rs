//! A safe, terse client of the C interface.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use bytemuck::Pod;
use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::{Code, SUCCESS};
use parking_lot::{Mutex, MutexGuard};

pub(crate) const KERNELS: &str = include_str!("fixtures/kernels.ptx");

/// There is one machine in a process, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

pub(crate) struct Sim {
    pub(crate) context: Handle,
    _turn: MutexGuard<'static, ()>,
}

#[track_caller]
pub(crate) fn ok(code: Code) {
    assert_eq!(code, SUCCESS, "{}", report());
}

/// The value that a successful call stores.
#[track_caller]
pub(crate) fn get<T: Default>(call: impl FnOnce(Option<&mut T>) -> Code) -> T {
    let mut value = T::default();
    ok(call(Some(&mut value)));
    value
}

pub(crate) fn c(text: &str) -> CString {
    CString::new(text).unwrap()
}

fn text_from(read: unsafe extern "C" fn(*mut std::ffi::c_char, usize) -> usize) -> String {
    let mut buffer = vec![0u8; 1 << 16];
    // SAFETY: the capacity is the buffer's.
    let len = unsafe { read(buffer.as_mut_ptr().cast(), buffer.len()) };
    String::from_utf8_lossy(&buffer[..len]).into()
}

pub(crate) fn report() -> String {
    text_from(cusimReport)
}

pub(crate) fn output() -> String {
    text_from(cusimOutput)
}

pub(crate) fn count(name: &str) -> u64 {
    // SAFETY: a C string.
    unsafe { cusimCount(c(name).as_ptr()) }
}

pub(crate) fn configure(settings: &str) -> Code {
    // SAFETY: a C string.
    unsafe { cusimConfigure(c(settings).as_ptr()) }
}

/// Checks a call's result, and that a violation with these words is on record.
#[track_caller]
pub(crate) fn violates(actual: Code, expected: Code, words: &str) {
    let report = report();
    assert!(
        actual == expected && report.contains(words),
        "{actual}, wanted {expected} and {words:?} in\n{report}"
    );
}

impl Sim {
    pub(crate) fn uninitialised(settings: &str) -> Self {
        let turn = TURN.lock();
        // SAFETY: a C string.
        ok(unsafe { cusimReset(c(settings).as_ptr()) });
        Self { context: 0, _turn: turn }
    }

    /// A new machine, with the first device's context current.
    pub(crate) fn new(settings: &str) -> Self {
        let mut sim = Self::uninitialised(settings);
        ok(cuInit(0));
        sim.context = enter_device(0);
        sim
    }
}

pub(crate) fn enter_device(device: i32) -> Handle {
    let context = get(|out| cuDevicePrimaryCtxRetain(out, device));
    ok(cuCtxSetCurrent(context));
    context
}

pub(crate) fn stream() -> Handle {
    get(|out| cuStreamCreate(out, 1))
}

pub(crate) fn event_on(stream: Handle) -> Handle {
    let event = get(|out| cuEventCreate(out, 0));
    ok(cuEventRecord(event, stream));
    event
}

pub(crate) fn alloc(bytes: usize) -> u64 {
    get(|out| cuMemAlloc_v2(out, bytes))
}

pub(crate) fn upload<T: Pod>(values: &[T]) -> u64 {
    let address = alloc(size_of_val(values));
    // SAFETY: the size is the slice's.
    ok(unsafe { cuMemcpyHtoD_v2(address, values.as_ptr().cast(), size_of_val(values)) });
    ok(cuStreamSynchronize(0));
    address
}

pub(crate) fn download<T: Pod>(address: u64, len: usize) -> Vec<T> {
    let mut values = vec![T::zeroed(); len];
    // SAFETY: the size is the vector's.
    ok(unsafe { cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), address, size_of_val(&values[..])) });
    values
}

pub(crate) fn copy(to: u64, from: u64, bytes: usize, stream: Handle) -> Code {
    // SAFETY: this form takes no pageable memory, so the simulator checks both ends.
    unsafe { cuMemcpyDtoDAsync_v2(to, from, bytes, stream) }
}

/// Loads PTX or a cubin, or returns the code and the error log.
pub(crate) fn try_load(image: impl AsRef<[u8]>) -> Result<Handle, (Code, String)> {
    let (image, mut log, mut module) = ([image.as_ref(), &[0]].concat(), [0u8; 512], 0);
    let mut values = [log.as_mut_ptr().cast(), log.len() as *mut c_void];
    // SAFETY: the image is terminated, and options 5 and 6 are the error log and its size.
    match unsafe {
        cuModuleLoadDataEx(
            Some(&mut module),
            image.as_ptr().cast(),
            2,
            [5, 6].as_ptr(),
            values.as_mut_ptr(),
        )
    } {
        SUCCESS => Ok(module),
        code => Err((code, String::from_utf8_lossy(&log[..values[1] as usize]).into())),
    }
}

/// A module whose kernel `k` runs `body`, with its argument in `%rd0` and `%tid.x` in `%r0`.
pub(crate) fn wrap(body: &str) -> String {
    format!(
        ".version 7.8\n.target sm_70\n.address_size 64\n.visible .entry k(.param .u64 out) {{
        .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .u32 %u<2>; .reg .f32 %f<4>; .reg .f64 %fd<4>;
        ld.param.u64 %rd0, [out]; mov.u32 %r0, %tid.x;\n{body}\nret;\n}}\n"
    )
}

#[derive(Clone, Copy)]
pub(crate) struct Launch {
    pub(crate) function: Handle,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared: u32,
    pub(crate) stream: Handle,
}

impl Launch {
    pub(crate) fn new(ptx: &str, name: &str, grid: u32, block: u32) -> Self {
        Self::loaded(try_load(ptx).unwrap(), name, grid, block)
    }

    pub(crate) fn loaded(module: Handle, name: &str, grid: u32, block: u32) -> Self {
        // SAFETY: a C string.
        let function = get(|out| unsafe { cuModuleGetFunction(out, module, c(name).as_ptr()) });
        Self { function, grid: [grid, 1, 1], block: [block, 1, 1], shared: 0, stream: 0 }
    }

    /// Each argument must be at least as large as its parameter.
    pub(crate) fn queue_bytes(self, arguments: &[&[u8]]) -> Code {
        let Self { function, grid: [gx, gy, gz], block: [bx, by, bz], shared, stream } = self;
        let pointers: Vec<*const c_void> =
            arguments.iter().map(|argument| argument.as_ptr().cast()).collect();
        // SAFETY: the tests give each kernel its arguments.
        unsafe {
            cuLaunchKernel(
                function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared,
                stream,
                pointers.as_ptr(),
                null(),
            )
        }
    }

    /// Smaller parameters take the low bytes.
    pub(crate) fn queue(self, arguments: &[u64]) -> Code {
        self.queue_bytes(&arguments.iter().map(bytemuck::bytes_of).collect::<Vec<_>>())
    }

    pub(crate) fn run(self, arguments: &[u64]) -> Code {
        ok(self.queue(arguments));
        cuStreamSynchronize(self.stream)
    }
}

/// Runs a closure as a host function, if the stream gets that far.
pub(crate) fn host_function(stream: Handle, run: impl FnOnce() + Send + 'static) {
    unsafe extern "C" fn trampoline(data: *mut c_void) {
        // SAFETY: the box below, which is called at most once.
        (unsafe { Box::from_raw(data.cast::<Box<dyn FnOnce()>>()) })();
    }
    let data: Box<Box<dyn FnOnce()>> = Box::new(Box::new(run));
    // SAFETY: the trampoline takes this data.
    ok(unsafe { cuLaunchHostFunc(stream, Some(trampoline), Box::into_raw(data).cast()) });
}

pub(crate) fn pinned(bytes: usize) -> *mut c_void {
    let mut pointer = null_mut();
    ok(cuMemHostAlloc(Some(&mut pointer), bytes, 2));
    pointer
}

/// A fixed, well-mixed sequence.
pub(crate) fn noise(seed: u64, len: usize) -> Vec<u64> {
    let next = |x: &u64| {
        Some(x.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407))
    };
    std::iter::successors(Some(seed), next).skip(1).map(|x| x ^ x >> 29).take(len).collect()
}
