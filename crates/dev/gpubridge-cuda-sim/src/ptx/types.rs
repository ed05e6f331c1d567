//! Fundamental types and state spaces.

use std::fmt;

use crate::softfloat::{self, Format};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    /// One value, or two if the type is twice as wide as the format.
    Float(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub(crate) kind: Kind,
    pub(crate) bits: u32,
}

macro_rules! types {
    ($($constant:ident $name:literal $kind:expr, $bits:literal;)*) => {
        impl Type {
            $(pub(crate) const $constant: Self = Self { kind: $kind, bits: $bits };)*
            const NAMED: &[(&str, Self)] = &[$(($name, Self::$constant)),*];
        }
    };
}

types! {
    PRED "pred" Kind::Predicate, 1;
    B8 "b8" Kind::Bits, 8;
    B16 "b16" Kind::Bits, 16;
    B32 "b32" Kind::Bits, 32;
    B64 "b64" Kind::Bits, 64;
    U8 "u8" Kind::Unsigned, 8;
    U16 "u16" Kind::Unsigned, 16;
    U32 "u32" Kind::Unsigned, 32;
    U64 "u64" Kind::Unsigned, 64;
    S8 "s8" Kind::Signed, 8;
    S16 "s16" Kind::Signed, 16;
    S32 "s32" Kind::Signed, 32;
    S64 "s64" Kind::Signed, 64;
    F16 "f16" Kind::Float(softfloat::F16), 16;
    F16X2 "f16x2" Kind::Float(softfloat::F16), 32;
    BF16 "bf16" Kind::Float(softfloat::BF16), 16;
    BF16X2 "bf16x2" Kind::Float(softfloat::BF16), 32;
    F32 "f32" Kind::Float(softfloat::F32), 32;
    F64 "f64" Kind::Float(softfloat::F64), 64;
}

impl Type {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|&(_, ty)| ty)
    }

    pub(crate) fn bytes(self) -> u64 {
        u64::from(self.bits / 8)
    }

    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    pub(crate) fn format(self) -> Option<Format> {
        if let Kind::Float(format) = self.kind { Some(format) } else { None }
    }

    /// One of the 16-bit float types, or a pair of them.
    pub(crate) fn is_half(self) -> bool {
        matches!(self.format(), Some(softfloat::F16 | softfloat::BF16))
    }

    pub(crate) fn is_packed(self) -> bool {
        self.is_half() && self.bits == 32
    }

    /// The low bits of `value` that this type covers, extended by its signedness.
    #[inline]
    pub(crate) fn extend(self, value: u64) -> u64 {
        let sign = u64::from(self.kind == Kind::Signed) << (self.bits - 1);
        ((value & self.mask()) ^ sign).wrapping_sub(sign)
    }

    /// The number that `value` stands for.
    #[inline]
    pub(crate) fn integer(self, value: u64) -> i128 {
        let value = self.extend(value);
        if self.kind == Kind::Signed { (value as i64).into() } else { value.into() }
    }

    /// The nearest integer that the type can hold.
    pub(crate) fn saturate(self, value: i128) -> u64 {
        let low = if self.kind == Kind::Signed { -1 << (self.bits - 1) } else { 0 };
        value.clamp(low, low + i128::from(self.mask())) as u64
    }

    /// Whether a register can be an operand of this type. `ld`, `st` and `cvt` take `wider` ones.
    pub(crate) fn accepts(self, register: Self, wider: bool) -> bool {
        let fits = register.bits == self.bits || wider && register.bits > self.bits;
        match (self.kind, register.kind) {
            (Kind::Predicate, _) | (_, Kind::Predicate) => self == register,
            (Kind::Bits, _) | (_, Kind::Bits) => fits,
            (Kind::Float(_), _) | (_, Kind::Float(_)) => self == register,
            _ => fits,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = Self::NAMED.iter().find(|(_, ty)| ty == self).map_or("?", |&(name, _)| name);
        write!(f, ".{name}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Generic,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    pub(crate) const NAMED: [(&str, Self); 6] = [
        ("global", Self::Global),
        ("const", Self::Const),
        ("shared", Self::Shared),
        ("shared::cta", Self::Shared),
        ("local", Self::Local),
        ("param", Self::Param),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|&(_, space)| space)
    }
}
