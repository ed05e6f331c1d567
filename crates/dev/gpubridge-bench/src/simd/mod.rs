//! One name for each intrinsic that the workloads use, so that each is written once for AVX2 and
//! AVX-512. Nothing is left to the vectoriser.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_variables))]

#[cfg(target_arch = "x86_64")]
mod x86;

use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitXor, Div, Mul, Sub};

use gpubridge::Device;
use rayon::prelude::*;

/// Elements that one thread takes at a time in [`Isa::zip`].
const CHUNK: usize = 1 << 16;

/// A register of `f32` lanes.
pub(crate) trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitXor<Output = Self>
{
    const LANES: usize;
    /// How many registers there are.
    const REGISTERS: usize;
    type Mask: Copy;

    fn splat(x: f32) -> Self;
    /// Reads the slice's first elements.
    fn load(from: &[f32]) -> Self;
    fn store(self, to: &mut [f32]);
    /// Stores past the caches, to an aligned place.
    fn stream(self, to: &mut [f32]);
    /// `self * b + c`.
    fn mul_add(self, b: Self, c: Self) -> Self;
    fn sqrt(self) -> Self;
    /// Adds the lanes' bits, as integers.
    fn add_bits(self, other: Self) -> Self;
    fn shift_left(self, count: u32) -> Self;
    /// The bits from the exponent's up, as a signed integer, converted to a float.
    fn exponent(self) -> Self;
    fn at_most(self, other: Self) -> Self::Mask;
    fn add_where(self, mask: Self::Mask, other: Self) -> Self;
    /// A bit for each lane.
    fn lanes(mask: Self::Mask) -> u32;
}

/// Work that is written for any [`Vector`]. `run` and all that it calls must be `#[inline(always)]`,
/// or they are compiled without the instructions.
pub(crate) trait Work {
    fn run<V: Vector>(self);
}

/// [`Work`] that makes each element from those of two inputs.
pub(crate) trait Zip {
    fn run<V: Vector>(out: &mut [f32], x: &[f32], y: &[f32]);
}

struct Chunk<'a, Z>((&'a mut [f32], &'a [f32], &'a [f32]), PhantomData<Z>);

impl<Z: Zip> Work for Chunk<'_, Z> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (out, x, y) = self.0;
        Z::run::<V>(out, x, y);
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa {
    vector_bits: u32,
}

impl Isa {
    fn best() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return x86::detect().map(|vector_bits| Self { vector_bits });
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// The best, or AVX2 if the device has been held to that.
    pub(crate) fn beside(device: &Device) -> Option<Self> {
        let is_avx2 = device.info().architecture.as_deref() == Some("avx2");
        Self::best().map(|best| if is_avx2 { Self { vector_bits: 256 } } else { best })
    }

    pub(crate) fn vector_bits(self) -> u32 {
        self.vector_bits
    }

    /// Runs `Z` on all cores.
    pub(crate) fn zip<Z: Zip>(self, out: &mut [f32], x: &[f32], y: &[f32]) {
        let chunks = (out.par_chunks_mut(CHUNK), x.par_chunks(CHUNK), y.par_chunks(CHUNK));
        chunks.into_par_iter().for_each(|chunk| self.run(Chunk::<Z>(chunk, PhantomData)));
    }

    pub(crate) fn run(self, work: impl Work) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: `best` has detected these instructions, or wider ones that include them.
        unsafe {
            if self.vector_bits == 512 { x86::avx512(work) } else { x86::avx2(work) }
        }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// Compares each operation with the scalar one, lane by lane.
    struct Check;

    impl Work for Check {
        fn run<V: Vector>(self) {
            let input: [f32; 16] = std::array::from_fn(|lane| 0.3 + lane as f32);
            let check = |vector: V, scalar: fn(f32) -> f32| {
                let mut out = [0.0; 16];
                vector.store(&mut out);
                assert_eq!(out[..V::LANES], input.map(scalar)[..V::LANES]);
            };
            let (x, three) = (V::load(&input), V::splat(3.0));
            check((x + three) * x / (x - three), |x| (x + 3.0) * x / (x - 3.0));
            check(x.mul_add(x, three).sqrt(), |x| x.mul_add(x, 3.0).sqrt());
            check((x & three) ^ V::splat(-0.0), |x| -f32::from_bits(x.to_bits() & 3f32.to_bits()));
            check(x.add_bits(V::splat(f32::from_bits(1))), f32::next_up);
            check(x.shift_left(1), |x| f32::from_bits(x.to_bits() << 1));
            check(x.exponent(), |x| x.log2().floor() + 127.0);
            check(x.add_where(x.at_most(three), x), |x| if x <= 3.0 { x + x } else { x });
            assert_eq!(V::lanes(x.at_most(three)), 0b111);
        }
    }

    #[test]
    #[ignore = "needs AVX2; `cargo xtask emulate` runs it with AVX-512"]
    fn vectors_compute_as_scalars_do() {
        let isa = Isa::best().expect("the benchmarks' limit needs AVX2");
        println!("{isa:?}");
        isa.run(Check);
    }
}
