//! Single operations, many to a kernel, since drivers compile slowly.
//!
//! Each operation fills a row of an output, and its site spells it out for the report of a failure.

use std::collections::BTreeMap;

use gpubridge_ir::{Axis, BinaryOp, Comparison, MathFn, Memory, Scalar, Type, UnaryOp, Value};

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
pub(super) type Operand = (Value, String);

type Build = dyn Fn(&mut Draft, &[Value]) -> Value;

/// One operation: its name, the types of its operands, and how to build it.
struct Operation {
    name: String,
    operands: Vec<Type>,
    build: Box<Build>,
}

fn operation(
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
    fn of_pairs(d: Draft, ty: Type, inputs: usize) -> Self {
        let corners = values::corners(ty);
        let n = corners.len();
        let picks = [|i, n| i / n, |i, n| i % n, |i, n| (i / n + 3 * i) % n];
        let input =
            |pick: &fn(usize, usize) -> usize| (0..n * n).map(|i| corners[pick(i, n)]).collect();
        let given: Vec<_> = picks[..inputs].iter().map(input).collect();
        let threads = (n * n) as u64 + 37 + 4 * d.size;
        Self::new(d, ty, &given, threads)
    }

    fn of_edges(d: Draft, ty: Type) -> Self {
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
    fn fill(mut self, operations: &[Operation], mixes: u64) -> Case {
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

pub(super) fn arithmetic(d: Draft, ty: Type) -> Case {
    let mut all =
        vec![operation("select", &[Type::Bool, ty, ty], |d, x| d.b.select(x[0], x[1], x[2]))];
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty], move |d, x| d.b.unary(op, x[0])));
    }
    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty; 2], move |d, x| d.b.binary(op, x[0], x[1])));
    }
    for &op in Comparison::ALL.iter().filter(|_| !ty.is_half()) {
        all.push(operation(op.name(), &[ty; 2], move |d, x| d.b.compare(op, x[0], x[1])));
    }
    if ty.is_float() {
        all.push(operation("mul_add", &[ty; 3], |d, x| d.b.mul_add(x[0], x[1], x[2])));
        // The rounding error of a product, which is zero unless `mul_add` rounds only once.
        all.push(operation("product_error", &[ty; 2], |d, x| {
            let product = d.b.binary(BinaryOp::Mul, x[0], x[1]);
            let negated = d.b.unary(UnaryOp::Neg, product);
            d.b.mul_add(x[0], x[1], negated)
        }));
        all.push(operation("mul_then_add", &[ty; 3], |d, x| {
            let product = d.b.binary(BinaryOp::Mul, x[0], x[1]);
            d.b.binary(BinaryOp::Add, product, x[2])
        }));
    }
    let mixes = d.size;
    Sheet::of_pairs(d, ty, 3).fill(&all, mixes)
}

pub(super) fn conversions(d: Draft, ty: Type) -> Case {
    let mut all = Vec::new();
    for &to in d.types.iter().filter(|&&to| to != ty) {
        all.push(operation(format!("cast_to_{to}"), &[ty], move |d, x| d.cast(to, x[0])));
        if to.bits() == ty.bits() {
            all.push(operation(format!("bitcast_to_{to}"), &[ty], move |d, x| d.bitcast(to, x[0])));
        }
    }
    // Rounding has its own edges, which pairs of corners do not reach.
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
        all.push(operation(op.name(), &[ty], move |d, x| d.b.unary(op, x[0])));
    }
    let mixes = d.size;
    Sheet::of_edges(d, ty).fill(&all, mixes)
}

pub(super) fn constants(mut d: Draft, ty: Type) -> Case {
    use BinaryOp::{Div, Mul, MulHigh, Rem, Shl, Shr};
    let mut all = Vec::new();
    for op in [Div, Rem, Mul, MulHigh, Shl, Shr] {
        let mut constants = values::corners(ty);
        if matches!(op, Shl | Shr) {
            constants.extend((4..ty.bits().into()).map(|count| Scalar::from_bits(ty, count)));
        } else {
            let usual = [4, 5, 6, 10, 14, 32, 100, 255, 641, 1000, -3, -4, -10, 1_000_000_007];
            constants.extend(usual.map(|x| Scalar::from(x).cast(ty)));
            constants.extend(d.rng.wild(ty, 35));
        }
        for constant in d.rng.sample(constants, 1 + d.size) {
            let name = format!("{}_by_{constant:?}", op.name());
            all.push(operation(name, &[ty], move |d, x| d.b.binary_with(op, x[0], constant)));
        }
    }
    let mixes = d.size.min(1);
    Sheet::of_edges(d, ty).fill(&all, mixes)
}

pub(super) fn math(d: Draft, ty: Type) -> Case {
    let call = |&f: &MathFn| operation(f.name(), &[ty; 2][..f.arity()], move |d, x| d.b.math(f, x));
    let all: Vec<_> = MathFn::ALL.iter().map(call).collect();
    // Each call is a hundred instructions or so.
    let mixes = d.size / 32;
    Sheet::of_pairs(d, ty, 2).fill(&all, mixes)
}
