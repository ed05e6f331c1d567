//! The tables that a transform reads. Each has its real parts, and then its imaginary ones.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::radices::Radices;
use crate::complex::Complex;

/// The most twiddle factors in a table. Those of a larger one would take longer to load than to compute.
const MAX_TWIDDLES: usize = 1 << 16;

/// The first stages, whose twiddle factors are in the table.
pub(super) fn tabulated(radices: Radices) -> Radices {
    let fits = |count: &usize| radices.product(*count) <= MAX_TWIDDLES;
    radices.slice(0..(1..=radices.count).rfind(fits).unwrap_or(1))
}

/// The twiddle factors of those stages. If the radices before a stage multiply to `done`, then entry
/// `r * done + phase` is that of `twiddle`. Since `r` starts at 1, the stages follow each other.
pub(super) fn twiddles<T: Float>(plan: &mut Plan<'_>, radices: Radices) -> Result<Buffer<T>> {
    let radices = tabulated(radices);
    let mut table = plan.scratch(2 * radices.len())?;
    if radices.count > 1 {
        plan.launch(radices.product(radices.count - 1), fill_twiddles(radices, &mut table))?;
    }
    Ok(table)
}

/// The factor of point `r` of a butterfly with this `phase`, in the stage that finishes transforms of
/// `len` points.
#[kernel]
pub(super) fn twiddle<T: Float>(r: usize, phase: usize, len: usize) -> Complex<T> {
    Complex::root(r as u32 * phase as u32, len as u32)
}

/// The first stage needs no factors. Its entries are filled all the same, so that none is left unwritten.
#[kernel]
fn fill_twiddles<T: Float>(radices: Radices, table: &mut [T]) {
    let (phase, mut done) = (thread::global_x(), 1);
    for stage in 0..radices.count {
        let radix = radices.get(stage);
        if phase < done {
            for r in usize::from(stage > 0)..radix {
                set(table, r * done + phase, twiddle(r, phase, done * radix));
            }
        }
        done *= radix;
    }
}

/// Bluestein's chirp exp(−πi j² / `len`), for each j between −`len` and `len`, in a circle of `padded`
/// points. The rest of those are zeros.
pub(super) fn chirp<T: Float>(plan: &mut Plan<'_>, len: usize, padded: usize) -> Result<Buffer<T>> {
    let mut table = plan.scratch(2 * padded)?;
    plan.launch(padded, fill_chirp(len, &mut table))?;
    Ok(table)
}

#[kernel]
fn fill_chirp<T: Float>(len: usize, table: &mut [T]) {
    let point = thread::global_x();
    let j = point.min(thread::count_x() - point);
    let root = Complex::root((j * j % (2 * len)) as u32, 2 * len as u32);
    set(table, point, if j < len { root } else { Complex::zero() });
}

#[kernel(helper)]
fn set<T: Float>(table: &mut [T], entry: usize, z: Complex<T>) {
    table[entry] = z.re;
    table[table.len() / 2 + entry] = z.im;
}

/// An entry of a table that has `len` of them.
#[kernel]
pub(super) fn get<T: Float>(table: &[T], len: usize, entry: usize) -> Complex<T> {
    Complex { re: table[entry], im: table[len + entry] }
}
