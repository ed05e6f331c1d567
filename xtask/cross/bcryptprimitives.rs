//! The one function that Rust's standard library imports from `bcryptprimitives.dll`, which Wine 8 lacks.

#![no_std]

#[link(name = "advapi32", kind = "raw-dylib")]
unsafe extern "system" {
    /// Documented as `RtlGenRandom`.
    fn SystemFunction036(to: *mut u8, len: u32) -> u8;
}

#[unsafe(no_mangle)]
unsafe extern "system" fn ProcessPrng(to: *mut u8, len: usize) -> i32 {
    // SAFETY: the caller's promise, that `to` has room for `len` bytes.
    u32::try_from(len).map_or(0, |len| unsafe { SystemFunction036(to, len) }.into())
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
