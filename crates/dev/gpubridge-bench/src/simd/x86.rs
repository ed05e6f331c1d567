//! The vector types are private, so only the functions that enable their instructions can name them.

use std::arch::x86_64::*;
use std::ops::{Add, BitAnd, BitXor, Div, Mul, Sub};

use super::{Vector, Work};

/// The bits of the widest vectors.
pub(super) fn detect() -> Option<u32> {
    let avx512 = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
    let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    if avx512 { Some(512) } else { avx2.then_some(256) }
}

#[target_feature(enable = "avx2,fma")]
pub(super) fn avx2(work: impl Work) {
    work.run::<Ymm>();
    _mm_sfence();
}

#[target_feature(enable = "avx512f,avx512dq")]
pub(super) fn avx512(work: impl Work) {
    work.run::<Zmm>();
    _mm_sfence();
}

macro_rules! methods {
    ($($name:ident($($params:tt)*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($params)*) $(-> $result)? {
            // SAFETY: the type is only used where its instructions exist. Memory is reached through
            // slices cut to a whole vector, and streamed stores are aligned, and fenced afterwards.
            unsafe { $body }
        }
    )*};
}

macro_rules! operators {
    ($vector:ident: $($operator:ident $name:ident $intrinsic:ident),*) => {$(
        impl $operator for $vector {
            type Output = Self;
            methods!($name(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)););
        }
    )*};
}

#[inline(always)]
fn aligned<V>(to: &mut [f32]) -> *mut f32 {
    let pointer = to[..size_of::<V>() / 4].as_mut_ptr();
    assert!(pointer.cast::<V>().is_aligned());
    pointer
}

#[derive(Clone, Copy)]
struct Ymm(__m256);

operators!(Ymm: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps);
operators!(Ymm: Div div _mm256_div_ps, BitAnd bitand _mm256_and_ps, BitXor bitxor _mm256_xor_ps);

impl Vector for Ymm {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    type Mask = __m256;

    methods! {
        splat(x: f32) -> Self = Self(_mm256_set1_ps(x));
        load(from: &[f32]) -> Self = Self(_mm256_loadu_ps(from[..8].as_ptr()));
        store(self, to: &mut [f32]) = _mm256_storeu_ps(to[..8].as_mut_ptr(), self.0);
        stream(self, to: &mut [f32]) = _mm256_stream_ps(aligned::<Self>(to), self.0);
        mul_add(self, b: Self, c: Self) -> Self = Self(_mm256_fmadd_ps(self.0, b.0, c.0));
        sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        add_bits(self, other: Self) -> Self = Self(_mm256_castsi256_ps(
            _mm256_add_epi32(_mm256_castps_si256(self.0), _mm256_castps_si256(other.0)),
        ));
        shift_left(self, count: u32) -> Self = Self(_mm256_castsi256_ps(
            _mm256_sllv_epi32(_mm256_castps_si256(self.0), _mm256_set1_epi32(count as i32)),
        ));
        exponent(self) -> Self =
            Self(_mm256_cvtepi32_ps(_mm256_srai_epi32::<23>(_mm256_castps_si256(self.0))));
        at_most(self, other: Self) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0);
        add_where(self, mask: __m256, other: Self) -> Self =
            Self(_mm256_add_ps(self.0, _mm256_and_ps(mask, other.0)));
        lanes(mask: __m256) -> u32 = _mm256_movemask_ps(mask) as u32;
    }
}

#[derive(Clone, Copy)]
struct Zmm(__m512);

operators!(Zmm: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps);
operators!(Zmm: Div div _mm512_div_ps, BitAnd bitand _mm512_and_ps, BitXor bitxor _mm512_xor_ps);

impl Vector for Zmm {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    type Mask = __mmask16;

    methods! {
        splat(x: f32) -> Self = Self(_mm512_set1_ps(x));
        load(from: &[f32]) -> Self = Self(_mm512_loadu_ps(from[..16].as_ptr()));
        store(self, to: &mut [f32]) = _mm512_storeu_ps(to[..16].as_mut_ptr(), self.0);
        stream(self, to: &mut [f32]) = _mm512_stream_ps(aligned::<Self>(to), self.0);
        mul_add(self, b: Self, c: Self) -> Self = Self(_mm512_fmadd_ps(self.0, b.0, c.0));
        sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        add_bits(self, other: Self) -> Self = Self(_mm512_castsi512_ps(
            _mm512_add_epi32(_mm512_castps_si512(self.0), _mm512_castps_si512(other.0)),
        ));
        shift_left(self, count: u32) -> Self = Self(_mm512_castsi512_ps(
            _mm512_sllv_epi32(_mm512_castps_si512(self.0), _mm512_set1_epi32(count as i32)),
        ));
        exponent(self) -> Self =
            Self(_mm512_cvtepi32_ps(_mm512_srai_epi32::<23>(_mm512_castps_si512(self.0))));
        at_most(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0);
        add_where(self, mask: __mmask16, other: Self) -> Self =
            Self(_mm512_mask_add_ps(self.0, mask, self.0, other.0));
        lanes(mask: __mmask16) -> u32 = _cvtmask16_u32(mask);
    }
}
