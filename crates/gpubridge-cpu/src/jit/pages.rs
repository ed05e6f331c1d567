//! Executable memory. No thread can both write and run a page.

use std::io;

#[cfg(not(target_os = "macos"))]
pub(super) use memmap2::Mmap as Pages;

#[cfg(target_os = "macos")]
pub(super) use self::macos::{Pages, executable};

/// An executable copy of `code`.
#[cfg(not(target_os = "macos"))]
pub(super) fn executable(code: &[u8]) -> io::Result<Pages> {
    let mut pages = memmap2::MmapMut::map_anon(code.len())?;
    pages.copy_from_slice(code);
    pages.make_exec()
}

/// The system's error, if it now denies this process executable memory. A lack of memory is not
/// a denial, since it may pass.
pub(crate) fn denial() -> Option<io::Error> {
    // Every kernel has pages of its own, and a macOS app may be entitled to only one such mapping.
    let two = executable(&[0]).and_then(|first| Ok([first, executable(&[0])?]));
    two.err().filter(|error| error.kind() != io::ErrorKind::OutOfMemory)
}

/// The hardened runtime kills a process that runs unsigned code, unless that code is in a mapping
/// made with `MAP_JIT`. Without the entitlement for such mappings, `mmap` merely fails.
#[cfg(target_os = "macos")]
mod macos {
    use std::ops::Deref;
    use std::{io, ptr};

    use libc::{MAP_ANON, MAP_FAILED, MAP_JIT, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

    #[derive(Debug)]
    pub(in crate::jit) struct Pages(*mut [u8]);

    // SAFETY: it owns the mapping, which is never written again.
    unsafe impl Send for Pages {}
    // SAFETY: as above.
    unsafe impl Sync for Pages {}

    /// An executable copy of `code`.
    pub(in crate::jit) fn executable(code: &[u8]) -> io::Result<Pages> {
        let access = PROT_READ | PROT_WRITE | PROT_EXEC;
        let flags = MAP_PRIVATE | MAP_ANON | MAP_JIT;
        // SAFETY: the mapping is new, and has room for the code. While this thread may write to such
        // mappings, it runs nothing that is in one.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), code.len(), access, flags, -1, 0);
            if start == MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            // On Apple silicon each thread may either write or run all such mappings, and `mprotect`
            // cannot change them. A thread starts out able to run them.
            #[cfg(target_arch = "aarch64")]
            libc::pthread_jit_write_protect_np(0);
            start.cast::<u8>().copy_from_nonoverlapping(code.as_ptr(), code.len());
            #[cfg(target_arch = "aarch64")]
            libc::pthread_jit_write_protect_np(1);
            // Intel's processors have no such switch. If this fails, the code still runs.
            #[cfg(target_arch = "x86_64")]
            libc::mprotect(start, code.len(), PROT_READ | PROT_EXEC);
            Ok(Pages(ptr::slice_from_raw_parts_mut(start.cast(), code.len())))
        }
    }

    impl Deref for Pages {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: the mapping is readable for as long as this lives.
            unsafe { &*self.0 }
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            // SAFETY: this owns the mapping, and nothing borrows it any more.
            unsafe { libc::munmap(self.0.cast(), self.0.len()) };
        }
    }
}
