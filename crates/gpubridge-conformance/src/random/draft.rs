//! A case in the making: each parameter is added together with its argument.

use gpubridge_ir::{
    Axis, BinaryOp, Builder, Comparison, Index, Memory, Scalar, Type, Value, interpret::Arg,
};

use super::{Case, rng::Rng};

pub(super) struct Draft {
    pub(super) b: Builder,
    pub(super) rng: Rng,
    pub(super) size: u64,
    /// The types that the kernel may use.
    pub(super) types: Vec<Type>,
    args: Vec<Arg>,
}

impl Draft {
    pub(super) fn new(name: &str, seed: u64, size: u32, f64: bool) -> Self {
        Self {
            b: Builder::new(name),
            rng: Rng::new(seed),
            size: size.into(),
            types: Type::ALL.iter().copied().filter(|&ty| f64 || ty != Type::F64).collect(),
            args: Vec::new(),
        }
    }

    /// Takes the next argument, and gives a name for its parameter.
    fn push(&mut self, stem: &str, arg: Arg) -> String {
        self.args.push(arg);
        format!("{stem}{}", self.args.len() - 1)
    }

    pub(super) fn scalar(&mut self, value: impl Into<Scalar>) -> Value {
        let value = value.into();
        let name = self.push("arg", Arg::Scalar(value));
        self.b.scalar(&name, value.ty())
    }

    pub(super) fn input(&mut self, values: &[Scalar]) -> Memory {
        let name = self.push("in", Arg::Buffer(values.iter().map(|x| x.bits()).collect()));
        self.b.input(&name, values[0].ty())
    }

    pub(super) fn output(&mut self, values: &[Scalar]) -> Memory {
        let name = self.push("out", Arg::Buffer(values.iter().map(|x| x.bits()).collect()));
        self.b.output(&name, values[0].ty())
    }

    /// An output of arbitrary bits, in which a store that is missing or astray shows.
    pub(super) fn blank(&mut self, ty: Type, len: u64) -> Memory {
        let name = self.push("out", Arg::Buffer(Vec::new()));
        let memory = self.b.output(&name, ty);
        self.grow(memory, len);
        memory
    }

    /// Lengthens a [`blank`](Self::blank) output, and gives the index of the first new element.
    pub(super) fn grow(&mut self, memory: Memory, extra: u64) -> u64 {
        let info = self.b.memory(memory);
        let gpubridge_ir::Space::Buffer(param) = info.space else { unreachable!("an output") };
        let Arg::Buffer(bits) = &mut self.args[param as usize] else { unreachable!("a buffer") };
        let start = bits.len();
        bits.resize(start + extra as usize, 0x5a5a_5a5a_5a5a_5a5a & info.ty.mask());
        start as u64
    }

    pub(super) fn global(&mut self, axis: Axis) -> Value {
        self.b.index(Index::Global, axis)
    }

    /// A cast that needs `f64` only where that is allowed.
    pub(super) fn cast(&mut self, to: Type, mut value: Value) -> Value {
        if to.is_half() && !self.types.contains(&Type::F64) {
            value = self.b.cast(Type::F32, value);
        }
        self.b.cast(to, value)
    }

    /// A bit cast that gives the same for every NaN.
    pub(super) fn bitcast(&mut self, to: Type, value: Value) -> Value {
        let b = &mut self.b;
        let (from, bits) = (b.ty(value), b.bitcast(to, value));
        if !from.is_float() && !from.is_half() {
            return bits;
        }
        let number = if from.is_half() { b.cast(Type::F32, value) } else { value };
        let is_nan = b.compare(Comparison::Ne, number, number);
        let instead = b.constant_like(bits, 77u8);
        b.select(is_nan, instead, bits)
    }

    /// Builds `for i in (start..end).step_by(step) { body }`.
    pub(super) fn repeat(
        &mut self,
        start: Value,
        end: u64,
        step: u64,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let vars = self.b.var_count();
        let counter = self.b.var(start);
        let (_, exit) = self.b.begin_loop();
        let i = self.b.get(counter);
        let done = self.b.compare_with(Comparison::Ge, i, end);
        self.b.jump_if(done, exit);
        body(self, i);
        let next = self.b.binary_with(BinaryOp::Add, i, step);
        self.b.set(counter, next);
        self.b.end();
        self.b.end_vars(vars);
    }

    pub(super) fn finish(self, threads: [u64; 3]) -> Case {
        let kernel =
            self.b.finish().unwrap_or_else(|error| panic!("a generator is wrong: {error}"));
        Case { kernel, threads, args: self.args }
    }
}
