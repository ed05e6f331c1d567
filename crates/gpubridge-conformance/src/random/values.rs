//! The values that break arithmetic, and random ones.

use gpubridge_ir::{Scalar, Type};

use super::rng::Rng;

/// The few values that are worth trying against each other.
pub(super) fn corners(ty: Type) -> Vec<Scalar> {
    let bits = |bits| Scalar::from_bits(ty, bits);
    let (width, sign) = (u64::from(ty.bits()), 1 << (ty.bits() - 1));
    if ty == Type::Bool {
        vec![false.into(), true.into()]
    } else if ty.is_int() {
        let small = [0, 1, 2, 3, 7, -1, -2, -7].map(|x: i64| x as u64);
        let large = [width - 1, width, width + 1, 1 << (width / 2), sign - 1, sign, sign + 1];
        small.into_iter().chain(large).map(bits).collect()
    } else {
        let number = |x: f64| Scalar::from(x).cast(ty).bits();
        let infinity = number(f64::INFINITY);
        let normal = 1 << infinity.trailing_zeros();
        let signed = [0, 1, normal, number(0.5), number(1.0), number(3.0), infinity - 1, infinity];
        let nans = [infinity | normal >> 1, sign | infinity | 1];
        signed.into_iter().flat_map(|x| [x, x | sign]).chain(nans).map(bits).collect()
    }
}

/// The corners, and the neighbours of each place where rounding or saturation changes.
pub(super) fn edges(ty: Type) -> Vec<Scalar> {
    let mut centres = Vec::new();
    if ty.is_int() {
        centres.extend((0..ty.bits()).map(|k| 1u64 << k));
        // Halfway between two neighbours in `bf16`, `f16`, `f32` and `f64`.
        for precision in [8, 11, 24, 53].into_iter().filter(|&precision| precision < ty.bits() - 1)
        {
            for top in [precision, ty.bits() - 2, ty.bits() - 1] {
                centres.extend([1, 3].map(|odd| 1 << top | odd << (top - precision)));
            }
        }
    } else if ty != Type::Bool {
        let power = |k: i32| f64::from_bits(((1023 + k) as u64) << 52);
        let limits = [-150, -149, -126, -25, -24, -14, 0, 7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64];
        let ties = [8, 11, 24].map(|k| [1.0 + power(-k), 1.0 + 3.0 * power(-k)]);
        let others = [0.5, 1.5, 2.5, 127.5, 129.0, 255.5, 32769.0, 65520.0, f32::MAX.into()];
        let all = limits.map(power).into_iter().chain(ties.into_iter().flatten()).chain(others);
        centres.extend(all.map(|x| Scalar::from(x).cast(ty).bits()));
    }
    let negate = |x: u64| if ty.is_int() { x.wrapping_neg() } else { x ^ 1 << (ty.bits() - 1) };
    let near = centres.into_iter().flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]);
    let mut edges = corners(ty);
    edges.extend(near.flat_map(|x| [x, negate(x)]).map(|x| Scalar::from_bits(ty, x)));
    edges
}

impl Rng {
    /// Values of any size, among them edges and plain random bits.
    pub(crate) fn wild(&mut self, ty: Type, count: u64) -> Vec<Scalar> {
        let (corners, edges) = (corners(ty), edges(ty));
        let one = |_| match self.below(6) {
            0 => self.pick(&corners),
            1 => self.pick(&edges),
            2 if ty.is_int() => Scalar::from_bits(ty, self.bits() >> self.below(64)),
            2 | 3 => self.moderate(ty),
            _ => Scalar::from_bits(ty, self.bits()),
        };
        (0..count).map(one).collect()
    }

    /// Mostly values that survive a chain of operations, without becoming all NaN or all zero.
    pub(crate) fn tame(&mut self, ty: Type, count: u64) -> Vec<Scalar> {
        let odds = if ty.is_int() { 2 } else { 8 };
        let wild = self.wild(ty, count).into_iter();
        wild.map(|wild| if self.one_in(odds) { wild } else { self.moderate(ty) }).collect()
    }

    fn moderate(&mut self, ty: Type) -> Scalar {
        match ty {
            Type::Bool => self.one_in(2).into(),
            _ if ty.is_unsigned() => Scalar::from_bits(ty, self.below(40)),
            _ if ty.is_signed() || self.one_in(4) => {
                Scalar::from(self.below(40) as i64 - 12).cast(ty)
            }
            _ => Scalar::from(self.bits() as i64 as f64 / (1u64 << 60) as f64).cast(ty),
        }
    }
}
