//! Where the IR's values are.
//!
//! A `u64` may be in a register of 32 bits: because it was made from no more, or because the
//! launch's [claims](gpubridge_abstractions::ir::proof::Claims::narrow) say that so much is enough.
//! Where it is used whole, its upper half is then 0.

use gpubridge_abstractions::ir::proof::Variant;
use gpubridge_abstractions::ir::{Label, Type, Value};

use super::function::Function;
use super::writer::Operand;

impl Function<'_> {
    /// The type that has room for all that this function uses of a value.
    pub(super) fn kept_as(&self, value: Value) -> Type {
        match &self.module.layout.claims {
            Some(claims) if self.variant > Variant::Checked => claims.kept_as(self.kernel, value),
            _ => self.kernel.ty(value),
        }
    }

    /// A value, in whichever width it has.
    pub(super) fn held(&self, value: Value) -> Operand {
        self.values[value.index()].expect("a verified kernel defines a value before it uses it")
    }

    pub(super) fn set(&mut self, value: Value, operand: Operand) {
        self.values[value.index()] = Some(operand);
    }

    /// A value, in its own type.
    pub(super) fn get(&mut self, value: Value) -> Operand {
        self.get_as(self.kernel.ty(value), value)
    }

    /// A value in its own type or, for a `u64`, perhaps as a `u32`.
    pub(super) fn get_as(&mut self, ty: Type, value: Value) -> Operand {
        match self.kernel.ty(value) {
            Type::U64 => self.resize(ty, self.held(value)),
            _ => self.held(value),
        }
    }

    /// An unsigned integer of 32 or 64 bits, as a `u32` or a `u64`.
    pub(super) fn resize(&mut self, to: Type, operand: Operand) -> Operand {
        self.convert(if operand.is_long() { Type::U64 } else { Type::U32 }, to, operand)
    }

    /// The narrowest type for these values, which have one type and are used whole.
    pub(super) fn narrowest(&self, values: &[Value]) -> Type {
        match self.kernel.ty(values[0]) {
            Type::U64 if values.iter().all(|&value| self.held(value).is_short()) => Type::U32,
            ty => ty,
        }
    }

    /// Whether `limit` is a constant that `value`, for lack of bits, cannot reach.
    pub(super) fn is_beyond(&self, value: Value, limit: Value) -> bool {
        let (short, limit) = (self.held(value), self.held(limit));
        let is_far = matches!(limit, Operand::Literal(_)) && !limit.is_short();
        self.kernel.ty(value) == Type::U64 && short.is_short() && is_far
    }

    /// The integer that holds a value in memory.
    pub(super) fn bits(&mut self, value: Value) -> Operand {
        let operand = self.get(value);
        self.w.encode(self.kernel.ty(value), operand)
    }

    /// Values as a label's parameters keep them.
    pub(super) fn arguments(&mut self, label: Label, args: &[Value]) -> Vec<Operand> {
        let pairs = self.kernel.label(label).iter().zip(args);
        pairs.map(|(&param, &arg)| self.get_as(self.kept_as(param), arg)).collect()
    }
}
