//! Another library may have set the calling thread to flush subnormals to zero.

use std::thread;

use gpubridge_core::ir::{BinaryOp, Builder};
use gpubridge_core::{Result, Type};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn the_callers_flush_to_zero_changes_nothing(t: &Fixture) -> Result<()> {
    /// Sets flush-to-zero on this thread.
    #[allow(unsafe_code, reason = "Rust has no safe way to set it")]
    fn flush() {
        // SAFETY: the thread ends soon, and computes with floats only to see that this is in force.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9fc0u32);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) 1u64 << 24);
        }
    }
    let halved = || (std::hint::black_box(f32::MIN_POSITIVE) * 0.5).to_bits();

    let mut b = Builder::new("folded");
    let (y, least) = (b.output("y", Type::F32), b.constant(f32::MIN_POSITIVE));
    let half = b.binary_with(BinaryOp::Mul, least, 0.5f32);
    b.store_element(y, half);
    let folded = b.finish()?;
    let work = || {
        flush();
        assert_eq!(halved(), 0);
        // Threads that start from here on inherit the mode.
        let s = &t.stream().unwrap();
        for len in [1, t.scaled(200_000)] {
            let mut x = s.full(len, f32::MIN_POSITIVE).unwrap();
            let computed = s.eval((x.expr() * 0.5).to_bits()).unwrap();
            s.launch(1, s.compile(&folded).unwrap().call().arg(&mut x)).unwrap();
            assert!(read(s, &computed).unwrap() == vec![0x0040_0000; len]);
            assert_eq!(read(s, x.slice(..1).unwrap()).unwrap()[0].to_bits(), 0x0040_0000);
        }
        assert_eq!(halved(), 0);
    };
    thread::scope(|scope| _ = scope.spawn(work));
    Ok(())
}

/// On other processors the mode is left alone.
pub(super) const TESTS: Tests = match cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
    true => tests![the_callers_flush_to_zero_changes_nothing],
    false => &[],
};
