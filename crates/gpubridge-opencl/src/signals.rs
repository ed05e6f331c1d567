//! Giving the program its signal handlers back.
//!
//! When PoCL starts, or else when it first builds a program, its LLVM takes over fifteen signals.
//! It swallows `SIGUSR1`, runs ahead of the handlers for `SIGINT` and `SIGTERM`, and replaces the
//! one with which Rust reports a stack overflow. All that it does there is remove its temporary
//! files, so those handlers are simply undone.
//!
//! PoCL's own handler, for `SIGFPE`, steps over an integer division by zero, which OpenCL C allows.
//! It would do that anywhere in the process, so it is given only the faults of kernels.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGFPE, sigaction, siginfo_t};

/// The actions for `SIGFPE`.
struct Arithmetic {
    program: sigaction,
    pocl: sigaction,
}

static ARITHMETIC: OnceLock<Arithmetic> = OnceLock::new();

/// Calls `start_driver`, and undoes the handlers that LLVM or PoCL installed meanwhile. One that
/// another thread of the program installed stays.
pub(crate) fn preserve<T>(start_driver: impl FnOnce() -> T) -> T {
    let before = Vec::from_iter((1..32).map(|signal| (signal, action(signal))));
    let result = start_driver();
    // A driver's handler is there from the start if another thread is in this function too.
    for (signal, program) in before.into_iter().filter(|(_, old)| library(old).is_none()) {
        let current = action(signal);
        match library(&current) {
            Some(POCL) if signal == SIGFPE => {
                ARITHMETIC.get_or_init(|| Arithmetic { program, pocl: current });
                let mut both = program;
                both.sa_sigaction = route_sigfpe as *const () as usize;
                both.sa_flags |= SA_SIGINFO;
                install(signal, &both);
            }
            Some(_) => install(signal, &program),
            None => {}
        }
    }
    result
}

/// Whether the process discards its children's exit status. PoCL runs a linker for each kernel, and
/// ends the process if it cannot wait for that.
pub(crate) fn ignores_children() -> bool {
    let action = action(libc::SIGCHLD);
    action.sa_sigaction == SIG_IGN || action.sa_flags & libc::SA_NOCLDWAIT != 0
}

const POCL: &str = "libpocl";

/// Which of the drivers' libraries has the action's handler, if one does.
fn library(action: &sigaction) -> Option<&'static str> {
    let path = locate(action.sa_sigaction as *const c_void, |place| place.dli_fname)?;
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    [POCL, "libLLVM"].into_iter().find(|name| file.starts_with(name.as_bytes()))
}

/// The name of the file or of the symbol at `address`. It lasts while that file is loaded.
fn locate<'a>(
    address: *const c_void,
    name: fn(libc::Dl_info) -> *const libc::c_char,
) -> Option<&'a CStr> {
    // SAFETY: any address can be looked up, and the names are null or C strings.
    unsafe {
        let mut place = mem::zeroed();
        libc::dladdr(address, &mut place);
        Some(name(place)).filter(|name| !name.is_null()).map(|name| CStr::from_ptr(name))
    }
}

fn action(signal: c_int) -> sigaction {
    // SAFETY: zeros are a valid action, and the call only reads the signal's into it.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

fn install(signal: c_int, action: &sigaction) {
    // SAFETY: the action is one that the signal had before, or `route_sigfpe`.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

extern "C" fn route_sigfpe(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(Arithmetic { program, pocl }) = ARITHMETIC.get() else { return };
    // SAFETY: the system passes a valid `info`, which has an address if its code is positive. Only
    // then is that looked up: the thread has faulted by itself, and was not interrupted in the loader.
    let symbol = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr()) }
        .and_then(|address| locate(address, |place| place.dli_sname));
    let in_kernel = symbol.is_some_and(|name| name.to_bytes().starts_with(b"_pocl_kernel_"));
    let action = if in_kernel { pocl } else { program };
    // SAFETY: the flag says which of the two signatures the handler has.
    unsafe {
        match action.sa_sigaction {
            SIG_DFL | SIG_IGN => {
                install(signal, action);
                libc::raise(signal);
            }
            handler if action.sa_flags & SA_SIGINFO != 0 => {
                type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
