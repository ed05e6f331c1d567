//! IEEE 754 arithmetic on integers, for the formats and rounding modes that the host lacks.
//!
//! Each operation forms its result exactly, or to more than enough bits with a sticky lowest
//! bit, and [`Format::round`] rounds it once.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

pub(crate) const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
pub(crate) const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
pub(crate) const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
pub(crate) const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

/// The finite number `±magnitude × 2^exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Exact {
    negative: bool,
    magnitude: u128,
    exponent: i32,
}

impl Exact {
    pub(crate) fn integer(value: i128) -> Self {
        Self { negative: value < 0, magnitude: value.unsigned_abs(), exponent: 0 }
    }

    fn finite(value: f64) -> Self {
        F64.unpack(value.to_bits())
    }

    /// The same number with its leading bit at position `top`.
    fn aligned(self, top: u32) -> Self {
        let shift = self.magnitude.leading_zeros() - (127 - top);
        Self { magnitude: self.magnitude << shift, exponent: self.exponent - shift as i32, ..self }
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let mut sum = match (self.magnitude, other.magnitude) {
            (0, _) => other,
            (_, 0) => self,
            _ => {
                let (a, b) = (self.aligned(125), other.aligned(125));
                let a_leads = (a.exponent, a.magnitude) >= (b.exponent, b.magnitude);
                let (large, small) = if a_leads { (a, b) } else { (b, a) };
                let shift = (large.exponent - small.exponent).min(127);
                let kept = small.magnitude >> shift;
                let addend = kept | u128::from(kept << shift != small.magnitude);
                let magnitude = match large.negative == small.negative {
                    true => large.magnitude + addend,
                    false => large.magnitude - addend,
                };
                Self { magnitude, ..large }
            }
        };
        if sum.magnitude == 0 && self.negative != other.negative {
            sum.negative = rounding == Rounding::Down;
        }
        sum
    }
}

impl Format {
    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    /// The NaN that NVIDIA's hardware produces.
    pub(crate) fn nan(self) -> u64 {
        if self == F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    /// The exponent of the smallest subnormal.
    fn quantum(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - self.fraction_bits as i32
    }

    /// Replaces a subnormal by a zero of the same sign.
    pub(crate) fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    fn unpack(self, bits: u64) -> Exact {
        let biased = ((bits & self.infinity()) >> self.fraction_bits) as i32;
        let fraction = bits & ((1 << self.fraction_bits) - 1);
        Exact {
            negative: bits & self.sign() != 0,
            magnitude: u128::from(fraction | u64::from(biased != 0) << self.fraction_bits),
            exponent: self.quantum() + (biased - 1).max(0),
        }
    }

    pub(crate) fn round(self, value: Exact, rounding: Rounding) -> u64 {
        let sign = if value.negative { self.sign() } else { 0 };
        if value.magnitude == 0 {
            return sign;
        }
        let Exact { negative, magnitude, exponent } = value.aligned(126);
        let unit = (exponent + 126 - self.fraction_bits as i32).max(self.quantum());
        let (kept, rest, half) = match unit - exponent {
            shift @ ..128 => (magnitude >> shift, magnitude & ((1 << shift) - 1), 1 << (shift - 1)),
            _ => (0, 1, 2),
        };
        let outwards = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let nearest = rounding == Rounding::Nearest;
        let up = if nearest { rest + (kept & 1) > half } else { outwards && rest != 0 };
        // The hidden bit, and any carry out of it, count into the exponent field.
        let bits =
            (((unit - self.quantum()) as u128) << self.fraction_bits) + kept + u128::from(up);
        let limit = self.infinity() - u64::from(!(nearest || outwards));
        sign | bits.min(u128::from(limit)) as u64
    }

    /// Every format widens to `f64` exactly.
    #[inline]
    pub(crate) fn widen(self, bits: u64) -> f64 {
        match self {
            F64 => f64::from_bits(bits),
            F32 => f32::from_bits(bits as u32).into(),
            BF16 => f32::from_bits((bits as u32) << 16).into(),
            _ => match bits & (self.sign() - 1) {
                magnitude if magnitude > self.infinity() => f64::NAN,
                magnitude if magnitude < self.infinity() => {
                    f64::from_bits(F64.round(self.unpack(bits), Rounding::Nearest))
                }
                _ if bits & self.sign() != 0 => f64::NEG_INFINITY,
                _ => f64::INFINITY,
            },
        }
    }

    #[inline]
    pub(crate) fn narrow(self, value: f64, rounding: Rounding) -> u64 {
        match self {
            _ if value.is_nan() => self.nan(),
            F64 => value.to_bits(),
            F32 if rounding == Rounding::Nearest => (value as f32).to_bits().into(),
            _ if value.is_finite() => self.round(Exact::finite(value), rounding),
            _ => self.infinity() | if value < 0.0 { self.sign() } else { 0 },
        }
    }

    /// `a × b + c`, rounded once. With `b = 1` it adds; without `c` it multiplies.
    pub(crate) fn fma(self, a: f64, b: f64, c: Option<f64>, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_none_or(f64::is_finite)) {
            return self.narrow(a.mul_add(b, c.unwrap_or(0.0)), rounding);
        }
        let (a, b) = (Exact::finite(a), Exact::finite(b));
        let product = Exact {
            negative: a.negative != b.negative,
            magnitude: a.magnitude * b.magnitude,
            exponent: a.exponent + b.exponent,
        };
        self.round(c.map_or(product, |c| product.plus(Exact::finite(c), rounding)), rounding)
    }

    pub(crate) fn div(self, a: f64, b: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite()) || a == 0.0 || b == 0.0 {
            return self.narrow(a / b, rounding);
        }
        let (a, b) = (Exact::finite(a).aligned(126), Exact::finite(b).aligned(52));
        let quotient = Exact {
            negative: a.negative != b.negative,
            magnitude: (a.magnitude / b.magnitude) | u128::from(a.magnitude % b.magnitude != 0),
            exponent: a.exponent - b.exponent,
        };
        self.round(quotient, rounding)
    }

    pub(crate) fn sqrt(self, a: f64, rounding: Rounding) -> u64 {
        if !(a.is_finite() && a > 0.0) {
            return self.narrow(a.sqrt(), rounding);
        }
        let a = Exact::finite(a).aligned(124);
        let a = a.aligned(124 + (a.exponent & 1) as u32);
        let root = a.magnitude.isqrt();
        let magnitude = root | u128::from(root * root != a.magnitude);
        self.round(Exact { negative: false, magnitude, exponent: a.exponent / 2 }, rounding)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    /// Random bits, often near the edges of the exponent range or with few bits set.
    fn awkward(random: &mut Random, format: Format) -> f64 {
        let fraction = (random.next() << random.below(64)) & ((1 << format.fraction_bits) - 1);
        let top = (1 << format.exponent_bits) - 1;
        let exponent = [0, 1, top, top - 1, top / 2, top / 2 + 1, top / 4, random.below(top)];
        let exponent = exponent[random.below(8) as usize] << format.fraction_bits;
        format.widen(random.next() & format.sign() | exponent | fraction)
    }

    #[test]
    fn nearest_agrees_with_the_host() {
        let mut random = Random(1);
        macro_rules! check {
            ($format:ident, $float:ty) => {
                let [a, b, c] = [(); 3].map(|()| awkward(&mut random, $format));
                let (x, y, z, mode) = (a as $float, b as $float, c as $float, Rounding::Nearest);
                let near = -(x * y);
                for (ours, host) in [
                    ($format.fma(a, 1.0, Some(b), mode), x + y),
                    ($format.fma(a, b, None, mode), x * y),
                    ($format.fma(a, b, Some(c), mode), x.mul_add(y, z)),
                    ($format.fma(a, b, Some(near.into()), mode), x.mul_add(y, near)),
                    ($format.div(a, b, mode), x / y),
                    ($format.sqrt(a, mode), x.sqrt()),
                ] {
                    assert_eq!(ours, $format.narrow(host.into(), mode), "{a:e} {b:e} {c:e}");
                }
            };
        }
        for _ in 0..100_000 {
            check!(F32, f32);
            check!(F64, f64);
        }
    }

    #[test]
    fn directed_modes_bracket_the_value() {
        let mut random = Random(2);
        for format in [F16, BF16, F32] {
            for _ in 0..50_000 {
                let value = awkward(&mut random, F32) * awkward(&mut random, F16);
                if value.is_nan() {
                    continue;
                }
                let [down, up, zero] =
                    [Rounding::Down, Rounding::Up, Rounding::Zero].map(|r| format.narrow(value, r));
                assert!(format.widen(down) <= value && value <= format.widen(up), "{value:e}");
                assert_eq!(down.abs_diff(up), u64::from(format.widen(down) != value));
                assert_eq!(zero, if value < 0.0 { up } else { down });
            }
        }
    }
}
