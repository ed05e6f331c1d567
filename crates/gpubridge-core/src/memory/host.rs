//! Ordinary host memory for transfers.

use crate::{Error, Result};

/// An empty vector with room for `len` elements, all of which are about to be written.
pub(crate) fn host_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut vec = Vec::<T>::new();
    let requested = len as u128 * size_of::<T>() as u128;
    vec.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { requested, available: None })?;

    // Faulting a large vector in by small pages takes several times as long as filling it.
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = vec.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = (requested as usize).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the pages are the vector's own, and the advice does not change what they hold.
            unsafe { libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
    Ok(vec)
}
