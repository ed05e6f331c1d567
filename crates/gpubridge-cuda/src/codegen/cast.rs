//! Conversions, with the results of Rust's `as`.

use gpubridge_abstractions::ir::{Comparison, Scalar, Type};

use super::function::Function;
use super::writer::{Operand, op, typed};

impl Function<'_> {
    pub(super) fn convert(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        if let Operand::Literal(value) = a {
            return self.w.constant(value.cast(to));
        }
        let number = |ty, value: u8| Operand::Literal(Scalar::from(value).cast(ty));
        let (source, target) = (typed(from), typed(to));
        match (from, to) {
            _ if from == to => a,
            (Type::Bool, _) => self.select(to, [a, number(to, 1), number(to, 0)]),
            (_, Type::Bool) => self.compare(Comparison::Ne, from, a, number(from, 0)),
            (Type::BF16, _) => {
                let bits = self.w.encode(from, a);
                op!(self.w, to, "shl.b32", bits, 16)
            }
            (Type::F16, _) | (Type::F32, Type::F64) => op!(self.w, to, "cvt.{to}.{from}", a),
            _ if !to.is_int() => op!(self.w, to, "cvt.rn.{to}.{source}", a),
            _ if from.is_float() => self.saturate(from, to, a),
            _ => {
                let resized = match (from.size() == 8, to.size() == 8) {
                    (true, false) | (false, true) => op!(self.w, to, "cvt.{target}.{source}", a),
                    _ => a,
                };
                let fits = from.size() < to.size() && (from.is_unsigned() || to.is_signed());
                if fits { resized } else { self.w.wrap(to, resized) }
            }
        }
    }

    /// From a float to an integer.
    fn saturate(&mut self, from: Type, to: Type, a: Operand) -> Operand {
        let target = typed(to);
        let mut result = op!(self.w, to, "cvt.rzi.{target}.{from}", a);
        if to.size() < 4 {
            let bound = |value: f32| Operand::Literal(Scalar::from(value).cast(to));
            result = op!(self.w, to, "min.{target}", result, bound(f32::MAX));
            if to.is_signed() {
                result = op!(self.w, to, "max.{target}", result, bound(f32::MIN));
            }
        }
        // With 64 bits on either side, the hardware turns a NaN into the top bit and not into 0.
        if from == Type::F64 || to.size() == 8 {
            let is_nan = op!(self.w, Type::Bool, "setp.nan.{from}", a, a);
            result = self.select(to, [is_nan, Operand::Literal(Scalar::zero(to)), result]);
        }
        result
    }
}
