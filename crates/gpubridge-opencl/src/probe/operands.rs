//! The operands that the probe's threads try: three floats of each width, and an integer.

use gpubridge_abstractions::ir::{Scalar, Type};

/// The threads of each kind. The first kind never meets a subnormal, and the second often does.
pub(super) const ORDINARY: usize = 512;
pub(super) const THREADS: usize = 2 * ORDINARY;

/// Every pair of these is tried.
const SPECIAL: [f64; 10] =
    [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3e9, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Bits that look random, and are the same on every run.
fn noise(thread: usize, operand: usize) -> u64 {
    let stir = |x: u64| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(stir((8 * thread + operand + 1) as u64)))
}

/// The bits of a thread's first, second or third float.
pub(super) fn float(ty: Type, thread: usize, operand: usize) -> u64 {
    let count = SPECIAL.len();
    if thread < count * count {
        let choices = [thread % count, thread / count, noise(thread, 2) as usize % count];
        return Scalar::from(SPECIAL[choices[operand]]).cast(ty).bits();
    }
    let (digits, bias) = if ty == Type::F32 { (23, 127) } else { (52, 1023) };
    let (bits, choice) = (noise(thread, operand), noise(thread, operand + 4) >> 8);
    let spread = choice >> 8;
    let exponent = match choice % 8 {
        _ if thread < ORDINARY => {
            bias - 12 + spread % if thread.is_multiple_of(4) { 48 } else { 24 }
        }
        0..3 => 0,
        3 => spread % 4,
        // Two of these have a subnormal product.
        4 => bias / 2 - spread % 12,
        5 => 2 * bias - spread % 4,
        _ => bias - 12 + spread % 24,
    };
    (bits >> 63) << (ty.bits() - 1) | exponent << digits | bits >> 8 & ((1 << digits) - 1)
}

/// The bits of a thread's integer. Half are just past a tie for an `f32`, where rounding twice goes wrong.
pub(super) fn integer(thread: usize) -> u64 {
    let bits = noise(thread, 3);
    let near_a_tie = (bits | 1 << 63) >> 41 << 41 | 1 << 39;
    let shift = thread / 4 % 64;
    let magnitude =
        if thread.is_multiple_of(2) { bits >> shift } else { near_a_tie >> (shift % 8) | 1 };
    if thread % 4 < 2 { magnitude } else { magnitude.wrapping_neg() }
}
