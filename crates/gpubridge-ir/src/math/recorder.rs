//! The machine that records operations in a kernel.

use std::cell::RefCell;

use super::format::{DOUBLE, Format, SINGLE};
use super::machine::Machine;
use crate::{BinaryOp, Builder, Comparison, Scalar, Type, UnaryOp, Value};

pub(super) struct Recorder<'a> {
    pub builder: RefCell<&'a mut Builder>,
    /// `f32` or `f64`.
    pub ty: Type,
    pub fast: bool,
}

/// Implements methods that each make one call on the builder.
macro_rules! forward {
    ($($method:ident($($arg:ident: $ty:ty),*) = |$this:pat_param, $b:ident| $call:expr;)*) => {$(
        fn $method(self, $($arg: $ty),*) -> Value {
            let ($this, mut $b) = (self, self.builder.borrow_mut());
            $call
        }
    )*};
}

impl Machine for &Recorder<'_> {
    type Float = Value;
    type Word = Value;
    type Bool = Value;

    fn format(self) -> &'static Format {
        if self.ty == Type::F32 { &SINGLE } else { &DOUBLE }
    }

    fn fast(self) -> bool {
        self.fast
    }

    forward! {
        float(value: f64) = |m, b| b.constant(Scalar::from_bits(m.ty, m.format().bits(value)));
        word(value: u64) = |m, b| b.constant(Scalar::from_bits(m.ty.unsigned(), value));
        unary(op: UnaryOp, x: Value) = |_, b| b.unary(op, x);
        binary(op: BinaryOp, x: Value, y: Value) = |_, b| b.binary(op, x, y);
        logic(op: BinaryOp, x: Value, y: Value) = |_, b| b.binary(op, x, y);
        arithmetic(op: BinaryOp, x: Value, y: Value) = |_, b| b.binary(op, x, y);
        mul_add(x: Value, y: Value, z: Value) = |_, b| b.mul_add(x, y, z);
        compare(op: Comparison, x: Value, y: Value) = |_, b| b.compare(op, x, y);
        select(condition: Value, x: Value, y: Value) = |_, b| b.select(condition, x, y);
        float_as_bits(x: Value) = |m, b| b.bitcast(m.ty.unsigned(), x);
        bits_as_float(x: Value) = |m, b| b.bitcast(m.ty, x);
    }

    fn less(self, x: Value, y: Value) -> Value {
        let mut b = self.builder.borrow_mut();
        let [x, y] = [x, y].map(|value| b.bitcast(self.ty.signed(), value));
        b.compare(Comparison::Lt, x, y)
    }

    fn convert(self, x: Value) -> Value {
        let mut b = self.builder.borrow_mut();
        let signed = b.bitcast(self.ty.signed(), x);
        b.cast(self.ty, signed)
    }

    fn look_up(self, table: &'static [u64], index: Value) -> Value {
        let mut b = self.builder.borrow_mut();
        let memory = match self.ty {
            Type::F32 => b.table("math", &Vec::from_iter(table.iter().map(|&word| word as u32))),
            _ => b.table("math", table),
        };
        b.load(memory, index)
    }

    fn branch<const N: usize>(
        self,
        condition: Value,
        usual: [Value; N],
        arm: impl FnOnce() -> [Value; N],
    ) -> [Value; N] {
        let b = || self.builder.borrow_mut();
        let outer = b().var_count();
        let vars = usual.map(|value| b().var(value));
        b().begin_if(condition);
        for (var, value) in vars.into_iter().zip(arm()) {
            b().set(var, value);
        }
        b().end();
        let results = vars.map(|var| b().get(var));
        b().end_vars(outer);
        results
    }

    fn repeat(
        self,
        value: Value,
        condition: impl Fn(Value) -> Value,
        step: impl Fn(Value) -> Value,
    ) -> Value {
        let b = || self.builder.borrow_mut();
        let var = b().var(value);
        let (_, end) = b().begin_loop();
        let current = b().get(var);
        let done = self.unary(UnaryOp::Not, condition(current));
        b().jump_if(done, end);
        let next = step(current);
        b().set(var, next);
        b().end();
        b().get(var)
    }
}
