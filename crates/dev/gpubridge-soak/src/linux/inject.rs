//! Counting calls and failing one, and the system's calls that the CPU back end depends on.
//!
//! This program defines those under the C library's names, so the linker sends the Rust code in it
//! here. The C library's own calls do not pass through.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

/// The `nth` call of one name, from 1, and what the hook is to give for it.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) call: String,
    pub(super) nth: u64,
    pub(super) verdict: i32,
}

pub(super) type Tally = BTreeMap<&'static str, u64>;

static ARMED: Mutex<Option<(Tally, Option<Fault>)>> = Mutex::new(None);

/// Runs `work` with this fault, and also gives the calls that it made.
pub(super) fn with<R>(fault: Option<Fault>, work: impl FnOnce() -> R) -> (R, Tally) {
    *ARMED.lock() = Some((Tally::new(), fault));
    let result = work();
    (result, ARMED.lock().take().unwrap_or_default().0)
}

/// Counts a call, and gives 0 unless it is to fail.
pub(super) fn verdict(call: &'static str) -> i32 {
    let Some((tally, fault)) = &mut *ARMED.lock() else { return 0 };
    let nth = *tally.entry(call).and_modify(|count| *count += 1).or_insert(1);
    fault.as_ref().filter(|fault| fault.call == call && fault.nth == nth).map_or(0, |f| f.verdict)
}

static SYSTEM: AtomicBool = AtomicBool::new(false);

/// The mappings that have been made since the system's calls were intercepted, and not unmapped.
static MAPPED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub(super) fn intercept_system() {
    SYSTEM.store(true, SeqCst);
}

pub(super) fn mappings() -> usize {
    MAPPED.lock().len()
}

/// Whether a call of the system is to fail, in which case `errno` is set.
fn refuses(call: &'static str) -> bool {
    let code = if SYSTEM.load(SeqCst) { verdict(call) } else { 0 };
    if code != 0 {
        // SAFETY: it is this thread's own.
        unsafe { libc::__errno_location().write(code) };
    }
    code != 0
}

/// The C library's function, which has the type `T`.
unsafe fn next<T>(name: &CStr) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: usize,
    len: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    // The standard library panics if a new thread gets no stack for signals.
    let is_ours = SYSTEM.load(SeqCst) && flags & libc::MAP_STACK == 0;
    if is_ours && refuses("mmap") {
        return libc::MAP_FAILED;
    }
    // SAFETY: the caller's promises are the same.
    let address = unsafe { libc::mmap(at as _, len, access, flags, file, offset as _) };
    if is_ours && address != libc::MAP_FAILED {
        MAPPED.lock().insert(address as usize);
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, len: usize) -> c_int {
    if SYSTEM.load(SeqCst) {
        MAPPED.lock().remove(&address);
    }
    // SAFETY: the caller's promises are the same.
    unsafe { libc::syscall(libc::SYS_munmap, address, len) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(address: usize, len: usize, access: c_int) -> c_int {
    if access & libc::PROT_EXEC != 0 && refuses("mprotect") {
        return -1;
    }
    // SAFETY: the caller's promises are the same.
    unsafe { libc::syscall(libc::SYS_mprotect, address, len, access) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    id: usize,
    attributes: usize,
    start: usize,
    data: usize,
) -> c_int {
    if refuses("pthread_create") {
        return libc::EAGAIN;
    }
    type Create = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;
    // SAFETY: the caller's promises are the same.
    unsafe { next::<Create>(c"pthread_create")(id, attributes, start, data) }
}

/// Rust ends the process when an ordinary allocation fails. Those this large hold users' data.
pub(super) const LARGE: usize = 4 << 20;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: it fails, or does what the system's allocator does.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE && refuses("malloc") {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: likewise.
        unsafe { System.realloc(address, layout, size) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: likewise.
        unsafe { System.dealloc(address, layout) }
    }
}
