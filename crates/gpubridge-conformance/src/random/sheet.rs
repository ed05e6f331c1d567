//! Many single operations in one kernel, since drivers compile slowly.
//!
//! Each operation fills a row of an output, and its site spells it out for the report of a failure.

use std::collections::BTreeMap;

use gpubridge_ir::{Axis, BinaryOp, Comparison, Memory, Scalar, Type, Value};

use super::{Case, Draft, values};

/// Where an operand comes from. Compilers treat each differently.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Buffer,
    Argument,
    Constant,
    Index,
}

const SOURCES: [Source; 4] = [Source::Buffer, Source::Argument, Source::Constant, Source::Index];

/// A value, and how a report names it.
type Operand = (Value, String);

type Build = dyn Fn(&mut Draft, &[Value]) -> Value;

/// One operation: its name, the types of its operands, and how to build it.
pub(super) struct Operation {
    name: String,
    operands: Vec<Type>,
    build: Box<Build>,
}

pub(super) fn operation(
    name: impl Into<String>,
    operands: &[Type],
    build: impl Fn(&mut Draft, &[Value]) -> Value + 'static,
) -> Operation {
    Operation { name: name.into(), operands: operands.into(), build: Box::new(build) }
}

/// A kernel with a column for each thread and a row for each result.
pub(super) struct Sheet {
    pub(super) d: Draft,
    threads: u64,
    /// The column that is being filled.
    pub(super) column: Value,
    inputs: Vec<Memory>,
    /// The inputs' elements in that column.
    loaded: Vec<Value>,
    arguments: BTreeMap<Type, Vec<(Value, Scalar)>>,
    outputs: BTreeMap<Type, Memory>,
}

impl Sheet {
    /// Starts with the `given` elements in each input, and random ones up to `threads`.
    pub(super) fn new(mut d: Draft, ty: Type, given: &[Vec<Scalar>], threads: u64) -> Self {
        let mut inputs = Vec::new();
        for given in given {
            let rest = d.rng.wild(ty, threads - given.len() as u64);
            inputs.push(d.input(&[given, &rest[..]].concat()));
        }
        let column = d.global(Axis::X);
        let (loaded, arguments, outputs) = Default::default();
        let mut sheet = Self { d, threads, column, inputs, loaded, arguments, outputs };
        sheet.load(column);
        sheet
    }

    /// Starts with inputs that hold every pair of corners.
    pub(super) fn of_pairs(d: Draft, ty: Type, inputs: usize) -> Self {
        let corners = values::corners(ty);
        let n = corners.len();
        let picks = [|i, n| i / n, |i, n| i % n, |i, n| (i / n + 3 * i) % n];
        let input =
            |pick: &fn(usize, usize) -> usize| (0..n * n).map(|i| corners[pick(i, n)]).collect();
        let given: Vec<_> = picks[..inputs].iter().map(input).collect();
        let threads = (n * n) as u64 + 37 + 4 * d.size;
        Self::new(d, ty, &given, threads)
    }

    pub(super) fn of_edges(d: Draft, ty: Type) -> Self {
        let edges = values::edges(ty);
        let threads = edges.len() as u64 + 37 + 4 * d.size;
        Self::new(d, ty, &[edges], threads)
    }

    fn load(&mut self, column: Value) {
        self.column = column;
        self.loaded = self.inputs.iter().map(|&input| self.d.b.load(input, column)).collect();
    }

    pub(super) fn operand(&mut self, source: Source, ty: Type, position: usize) -> Operand {
        let d = &mut self.d;
        let any = d.rng.wild(ty, 1)[0];
        match source {
            Source::Buffer => {
                let position = position % self.inputs.len();
                (d.cast(ty, self.loaded[position]), format!("in{position}"))
            }
            Source::Argument => {
                let known = self.arguments.entry(ty).or_default();
                if known.len() < 6 {
                    known.push((d.scalar(any), any));
                }
                let (value, scalar) = d.rng.pick(known);
                (value, format!("argument {scalar:?}"))
            }
            Source::Constant => {
                let corner = d.rng.pick(&values::corners(ty));
                let scalar = d.rng.pick(&[any, corner]);
                (d.b.constant(scalar), format!("{scalar:?}"))
            }
            Source::Index if ty.is_int() => {
                // Starting just short of a corner, it wraps within a vector.
                let corner = d.rng.pick(&values::corners(ty)).bits();
                let start = Scalar::from_bits(ty, corner.wrapping_sub(d.rng.below(12)));
                let step = d.rng.pick(&[1, 1, 1, -1, 2, 3]);
                let i = d.cast(ty, self.column);
                let scaled = d.b.binary_with(BinaryOp::Mul, i, step);
                (d.b.binary_with(BinaryOp::Add, scaled, start), format!("{step} * i + {start:?}"))
            }
            Source::Index => {
                let i = d.cast(Type::I32, self.column);
                let shifted = d.b.binary_with(BinaryOp::Sub, i, 9);
                (d.cast(ty, shifted), format!("(i - 9) as {ty}"))
            }
        }
    }

    /// Names the instructions that follow.
    pub(super) fn label(&mut self, name: &str, operands: &[Operand]) {
        let names: Vec<&str> = operands.iter().map(|operand| &*operand.1).collect();
        self.d.b.at(&format!("{name}({})", names.join(", ")), 1);
    }

    /// Stores a result in a new row.
    pub(super) fn record(&mut self, result: Value) {
        let d = &mut self.d;
        let ty = d.b.ty(result);
        let output = *self.outputs.entry(ty).or_insert_with(|| d.blank(ty, 0));
        let start = d.grow(output, self.threads);
        let index = d.b.binary_with(BinaryOp::Add, self.column, start);
        d.b.store(output, index, result);
    }

    fn row(&mut self, op: &Operation, sources: &[Source], note: &str) {
        let typed = sources.iter().zip(&op.operands).enumerate();
        let operands: Vec<_> =
            typed.map(|(i, (&source, &ty))| self.operand(source, ty, i)).collect();
        self.label(&format!("{note}{}", op.name), &operands);
        let values: Vec<Value> = operands.iter().map(|operand| operand.0).collect();
        let result = (op.build)(&mut self.d, &values);
        self.record(result);
    }

    /// Tries each operation on the inputs, and on at most `mixes` other combinations of sources.
    pub(super) fn fill(mut self, operations: &[Operation], mixes: u64) -> Case {
        for op in operations {
            let arity = op.operands.len();
            let others = self.d.rng.sample(1..1usize << (2 * arity), mixes);
            for code in [0].into_iter().chain(others) {
                let sources: Vec<_> = (0..arity).map(|i| SOURCES[code >> (2 * i) & 3]).collect();
                self.row(op, &sources, "");
            }
        }
        if mixes > 0 {
            self.uniform_rows(operations);
        }
        self.finish()
    }

    /// Has one thread go through all the inputs, so that they reach a SIMD compiler's scalar code.
    fn uniform_rows(&mut self, operations: &[Operation]) {
        let b = &mut self.d.b;
        let others = b.compare_with(Comparison::Ne, self.column, 0u8);
        b.jump_if(others, gpubridge_ir::Label::RETURN);
        let zero = b.constant(0u64);
        let counter = b.var(zero);
        let (_, end) = b.begin_loop();
        let column = b.get(counter);
        self.load(column);
        for op in operations {
            self.row(op, &[Source::Buffer; 3], "uniform ");
        }
        let b = &mut self.d.b;
        let next = b.binary_with(BinaryOp::Add, column, 1u8);
        b.set(counter, next);
        let done = b.compare_with(Comparison::Eq, next, self.threads);
        b.jump_if(done, end);
        b.end();
    }

    pub(super) fn finish(self) -> Case {
        self.d.finish([self.threads, 1, 1])
    }
}
