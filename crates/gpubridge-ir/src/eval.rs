//! The result of every pure operation. The interpreter and the constant folder both come here.

use half::{bf16, f16};

use crate::{AtomicOp, BinaryOp, Comparison, Element, Pure, Scalar, Type, UnaryOp, Value, math};

/// Evaluates `$body` with the named operands as `f32` or as `f64`, whichever the first is.
macro_rules! on_floats {
    (|$first:ident $(, $rest:ident)*| $body:expr) => {
        if $first.ty() == Type::F32 {
            let $first = f32::from_raw($first.bits());
            $(let $rest = f32::from_raw($rest.bits());)*
            Scalar::from($body)
        } else {
            let $first = f64::from_raw($first.bits());
            $(let $rest = f64::from_raw($rest.bits());)*
            Scalar::from($body)
        }
    };
}

impl Scalar {
    /// The number that an integer or a `bool` stands for.
    #[inline(always)]
    pub fn integer(self) -> i128 {
        if self.ty().is_signed() { self.extended().into() } else { self.bits().into() }
    }

    /// Converts as Rust's `as` does. To `bool`, it tests for non-zero. To `f16` and `bf16`, it
    /// rounds once to nearest-even, from the `f64` that `as` gives.
    #[inline]
    pub fn cast(self, to: Type) -> Self {
        macro_rules! convert {
            ($x:expr, $nonzero:expr) => {
                match to {
                    Type::Bool => $nonzero.into(),
                    Type::I8 => ($x as i8).into(),
                    Type::I16 => ($x as i16).into(),
                    Type::I32 => ($x as i32).into(),
                    Type::I64 => ($x as i64).into(),
                    Type::U8 => ($x as u8).into(),
                    Type::U16 => ($x as u16).into(),
                    Type::U32 => ($x as u32).into(),
                    Type::U64 => ($x as u64).into(),
                    Type::F16 => f16::from_f32(narrow_to_odd($x as f64)).into(),
                    Type::BF16 => bf16::from_f32(narrow_to_odd($x as f64)).into(),
                    Type::F32 => ($x as f32).into(),
                    Type::F64 => ($x as f64).into(),
                }
            };
        }
        let float = match self.ty() {
            from if from == to => return self,
            Type::F16 => f16::from_raw(self.bits()).to_f64(),
            Type::BF16 => bf16::from_raw(self.bits()).to_f64(),
            Type::F32 => f32::from_raw(self.bits()).into(),
            Type::F64 => f64::from_raw(self.bits()),
            from if from.is_signed() => return convert!(self.extended(), self.bits() != 0),
            _ => return convert!(self.bits(), self.bits() != 0),
        };
        convert!(float, float != 0.0)
    }

    /// Whether it is a NaN of any float type.
    pub fn is_nan(self) -> bool {
        f64::from_bits(self.cast(Type::F64).bits()).is_nan()
    }

    /// `self * b + c` on floats of one type, rounded once.
    #[inline]
    pub fn mul_add(self, b: Self, c: Self) -> Self {
        let a = self;
        // A zero adds nothing to a product of non-zero factors. The `fma` of some C libraries, such as
        // Wine's, rounds the product first in that case, and so loses the sign of one that underflows.
        on_floats!(|a, b, c| if c == 0.0 && a != 0.0 && b != 0.0 { a * b } else { a.mul_add(b, c) })
    }
}

/// Rounds as `Builder::narrow_to_odd` does on a device.
fn narrow_to_odd(x: f64) -> f32 {
    let near = x as f32;
    let back = f64::from(near).abs();
    let (grew, shrank) = (u32::from(back > x.abs()), u32::from(back < x.abs()));
    f32::from_bits((near.to_bits() - grew) | grew | shrank)
}

impl UnaryOp {
    /// The result for an operand of a type that it [accepts](Self::accepts).
    #[inline(always)]
    pub fn apply(self, a: Scalar) -> Scalar {
        let ty = a.ty();
        let sign = 1 << (ty.bits() - 1);
        let bits = match self {
            Self::Neg if ty.is_float() => a.bits() ^ sign,
            Self::Abs if ty.is_float() => a.bits() & !sign,
            Self::Neg => a.bits().wrapping_neg(),
            Self::Abs => a.integer().unsigned_abs() as u64,
            Self::Not => !a.bits(),
            Self::LeadingZeros => (a.bits().leading_zeros() - (64 - ty.bits())).into(),
            Self::CountOnes => a.bits().count_ones().into(),
            Self::Sqrt => on_floats!(|a| a.sqrt()).bits(),
            Self::Floor => on_floats!(|a| a.floor()).bits(),
            Self::Ceil => on_floats!(|a| a.ceil()).bits(),
            Self::Trunc => on_floats!(|a| a.trunc()).bits(),
            Self::RoundEven => on_floats!(|a| a.round_ties_even()).bits(),
        };
        Scalar::from_bits(ty, bits)
    }
}

impl BinaryOp {
    /// The result for operands of one type that it [accepts](Self::accepts).
    #[inline(always)]
    pub fn apply(self, a: Scalar, b: Scalar) -> Scalar {
        let ty = a.ty();
        if ty.is_float() {
            let lower = matches!(self, Self::Min | Self::Minimum);
            let propagate = matches!(self, Self::Minimum | Self::Maximum);
            return on_floats!(|a, b| match self {
                Self::Add => a + b,
                Self::Sub => a - b,
                Self::Mul => a * b,
                Self::Div => a / b,
                _ if a.is_nan() || b.is_nan() => [b, a][usize::from(a.is_nan() == propagate)],
                _ => [b, a][usize::from(a.total_cmp(&b).is_lt() == lower)],
            });
        }
        let (x, y) = (a.integer(), b.integer());
        let count = b.bits() as u32 & (ty.bits() - 1);
        let result = match self {
            Self::Add => x + y,
            Self::Sub => x - y,
            Self::Mul => x.wrapping_mul(y),
            Self::Div => x.checked_div(y).unwrap_or(0),
            Self::Rem => x.checked_rem(y).unwrap_or(0),
            Self::MulHigh => x.wrapping_mul(y) >> ty.bits(),
            Self::And => x & y,
            Self::Or => x | y,
            Self::Xor => x ^ y,
            Self::Shl => x << count,
            Self::Shr => x >> count,
            Self::Min | Self::Minimum => x.min(y),
            Self::Max | Self::Maximum => x.max(y),
        };
        Scalar::from_bits(ty, result as u64)
    }
}

impl Comparison {
    /// The `bool` that it gives for operands of one type.
    #[inline(always)]
    pub fn apply(self, a: Scalar, b: Scalar) -> Scalar {
        if a.ty().is_float() {
            on_floats!(|a, b| self.holds(a, b))
        } else {
            self.holds(a.integer(), b.integer()).into()
        }
    }

    #[inline(always)]
    pub(crate) fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }
}

impl AtomicOp {
    /// The operation that makes the new element from the old one and the operand; none for a swap.
    pub const fn binary(self) -> Option<BinaryOp> {
        Some(match self {
            Self::Add => BinaryOp::Add,
            Self::Min => BinaryOp::Min,
            Self::Max => BinaryOp::Max,
            Self::And => BinaryOp::And,
            Self::Or => BinaryOp::Or,
            Self::Xor => BinaryOp::Xor,
            Self::Swap => return None,
        })
    }
}

impl Pure {
    /// Its result, if `operand` knows every operand and it does not depend on the launch.
    #[inline]
    pub(crate) fn evaluate(&self, operand: impl Fn(Value) -> Option<Scalar>) -> Option<Scalar> {
        Some(match *self {
            Self::Const(constant) => constant,
            Self::Arg(_) | Self::Len(_) | Self::Index(..) => return None,
            Self::Unary(op, a) => op.apply(operand(a)?),
            Self::Binary(op, a, b) => op.apply(operand(a)?, operand(b)?),
            Self::Compare(op, a, b) => op.apply(operand(a)?, operand(b)?),
            Self::MulAdd(a, b, c) => operand(a)?.mul_add(operand(b)?, operand(c)?),
            Self::Select(test, yes, no) => {
                operand(if operand(test)?.bits() != 0 { yes } else { no })?
            }
            Self::Cast(to, a) => operand(a)?.cast(to),
            Self::Bitcast(to, a) => Scalar::from_bits(to, operand(a)?.bits()),
            Self::Math(function, ref args) => {
                let both = [operand(args[0])?, operand(args[args.len() - 1])?];
                math::eval(function, &both[..args.len()])
            }
        })
    }
}
