//! The probe's kernel, and what each of its wrong results is put down to.

use std::fmt;

use gpubridge_abstractions::ir::interpret::{self, Arg};
use gpubridge_abstractions::ir::{
    AtomicOp, Axis, BinaryOp, Builder, Comparison, Index, Kernel, Memory, Scalar, Type, UnaryOp,
    Value,
};
use gpubridge_abstractions::{Capabilities, DeviceInfo, Result};

use super::operands::{self, ORDINARY, THREADS};

/// What a result tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Subject {
    /// Operations that all hardware is expected to have right, unless a compiler has changed them.
    Basics,
    Fused,
    Division,
    /// Conversions between the two widths.
    Widths,
    Barriers,
    Atomics,
}

/// One result of each thread.
#[derive(Clone, Copy)]
struct Row {
    subject: Subject,
    name: &'static str,
    /// The type that is under test, and that of the result.
    ty: Type,
    result: Type,
}

/// A kernel for what a device is believed to have, with its arguments.
pub(super) struct Trial {
    pub(super) kernel: Kernel,
    /// The operands, the results by row, and the totals of the atomics of each width.
    pub(super) args: Vec<Arg>,
    rows: Vec<Row>,
}

/// The number of operands that a thread has.
const OPERANDS: usize = 7;

/// The atomics that are tried, each on a total of its own. None depends on the order.
const ATOMICS: [AtomicOp; 3] = [AtomicOp::Add, AtomicOp::Max, AtomicOp::Xor];

struct Writer {
    b: Builder,
    operands: Memory,
    results: Memory,
    rows: Vec<Row>,
}

impl Trial {
    pub(super) fn new(device: &DeviceInfo) -> Result<Self> {
        let mut b = Builder::new("probe");
        let threads = device.limits.block_threads.min(device.limits.block[0]).clamp(1, 64);
        let block = 1 << threads.ilog2();
        b.set_block([block, 1, 1]);
        let (operands, results) = (b.input("operands", Type::U64), b.output("results", Type::U64));
        let mut writer = Writer { b, operands, results, rows: Vec::new() };
        writer.barrier(block);
        writer.arithmetic(Type::F32);
        if device.capabilities.f64 {
            writer.arithmetic(Type::F64);
        }
        let widths = &[Type::U32, Type::U64][..1 + usize::from(device.capabilities.atomics64)];
        widths.iter().for_each(|&ty| writer.atomics(ty));

        let operand = |at: usize| match (at / THREADS, at % THREADS) {
            (0, thread) => operands::integer(thread),
            (row @ 1..4, thread) => operands::float(Type::F32, thread, row - 1),
            (row, thread) => operands::float(Type::F64, thread, row - 4),
        };
        let mut args = vec![
            Arg::Buffer((0..OPERANDS * THREADS).map(operand).collect()),
            Arg::Buffer(vec![0; writer.rows.len() * THREADS]),
        ];
        args.extend(widths.iter().map(|_| Arg::Buffer(vec![0; ATOMICS.len()])));
        Ok(Self { kernel: writer.b.finish()?, args, rows: writer.rows })
    }

    pub(super) fn threads(&self) -> u64 {
        THREADS as u64
    }

    /// How the arguments that a device has left differ from the interpreter's.
    pub(super) fn failures(&self, found: &[Arg]) -> Vec<Failure> {
        let mut expected = self.args.clone();
        interpret::run(&self.kernel, [self.threads(), 1, 1], &mut expected)
            .expect("the probe's indices are in bounds");
        let first_difference = |row: Row, found: &[u64], expected: &[u64]| {
            let scalars = |(&a, &b)| [a, b].map(|bits| Scalar::from_bits(row.result, bits));
            let mut pairs = found.iter().zip(expected).map(scalars).enumerate();
            let (at, [found, expected]) =
                pairs.find(|&(_, [a, b])| a != b && !(a.is_nan() && b.is_nan()))?;
            Some(Failure { row, only_subnormals: at >= ORDINARY, found, expected })
        };
        let [found, expected] = [found, &expected]
            .map(|args| args[1..].iter().map(Arg::to_vec::<u64>).collect::<Vec<_>>());
        let results = found[0].chunks(THREADS).zip(expected[0].chunks(THREADS));
        let rows = self.rows.iter().zip(results).map(|(&row, (a, b))| first_difference(row, a, b));
        let totals = [Type::U32, Type::U64].into_iter().zip(found.iter().zip(&expected).skip(1));
        let totals = totals.map(|(ty, (found, expected))| {
            first_difference(
                Row { subject: Subject::Atomics, name: "atomics", ty, result: ty },
                found,
                expected,
            )
        });
        rows.chain(totals).flatten().collect()
    }
}

impl Writer {
    /// The place of this thread in a row of the operands or the results.
    fn place(&mut self, row: usize) -> Value {
        let thread = self.b.index(Index::Global, Axis::X);
        self.b.binary_with(BinaryOp::Add, thread, (row * THREADS) as u64)
    }

    fn operand(&mut self, row: usize, ty: Type) -> Value {
        let at = self.place(row);
        let word = self.b.load(self.operands, at);
        let bits = self.b.cast(ty.unsigned(), word);
        self.b.bitcast(ty, bits)
    }

    /// Adds a row, of what `compute` gives.
    fn row(
        &mut self,
        subject: Subject,
        name: &'static str,
        ty: Type,
        compute: impl FnOnce(&mut Builder) -> Value,
    ) {
        let value = compute(&mut self.b);
        let result = self.b.ty(value);
        let bits = if result.is_float() { self.b.bitcast(result.unsigned(), value) } else { value };
        let (at, word) = (self.place(self.rows.len()), self.b.cast(Type::U64, bits));
        self.b.store(self.results, at, word);
        self.rows.push(Row { subject, name, ty, result });
    }

    fn arithmetic(&mut self, ty: Type) {
        use BinaryOp::{Add, Div, Max, Minimum, Mul, Sub};
        use Subject::{Basics, Division, Fused, Widths};
        let first = if ty == Type::F32 { 1 } else { 4 };
        let [x, y, z] = [0, 1, 2].map(|i| self.operand(first + i, ty));

        self.row(Basics, "products", ty, |b| b.binary(Mul, x, y));
        self.row(Basics, "sums in order", ty, |b| {
            let sum = b.binary(Add, x, y);
            b.binary(Sub, sum, x)
        });
        self.row(Basics, "products in order", ty, |b| {
            let product = b.binary_with(Mul, x, 0.1);
            b.binary_with(Mul, product, 0.3)
        });
        // No other row has this product, since a compiler may fuse only those with one use.
        self.row(Basics, "unfused multiply-adds", ty, |b| {
            let product = b.binary(Mul, y, z);
            b.binary(Add, product, x)
        });
        self.row(Fused, "fused multiply-adds", ty, |b| b.mul_add(x, y, z));

        self.row(Division, "division", ty, |b| b.binary(Div, x, y));
        self.row(Division, "division by a constant", ty, |b| b.binary_with(Div, x, 3.0));
        self.row(Division, "square roots", ty, |b| b.unary(UnaryOp::Sqrt, x));

        for op in [Add, Mul] {
            self.row(Basics, "signed zeros", ty, |b| b.binary_with(op, x, 0.0));
        }
        self.row(Basics, "infinities", ty, |b| b.binary(Sub, x, x));
        self.row(Basics, "negation", ty, |b| b.unary(UnaryOp::Neg, x));
        for op in [Max, Minimum] {
            self.row(Basics, "minima and maxima", ty, |b| b.binary(op, x, y));
        }
        self.row(Basics, "comparisons", ty, |b| b.compare(Comparison::Lt, x, y));
        self.row(Basics, "NaNs", ty, |b| b.compare(Comparison::Ne, x, x));

        for op in [UnaryOp::Floor, UnaryOp::Ceil, UnaryOp::Trunc, UnaryOp::RoundEven] {
            self.row(Basics, op.name(), ty, |b| b.unary(op, x));
        }
        for integer in [Type::I32, Type::U32, Type::I64, Type::U64] {
            let whole = self.operand(0, integer);
            self.row(Basics, "conversions from integers", ty, |b| b.cast(ty, whole));
            self.row(Basics, "conversions to integers", ty, |b| b.cast(integer, x));
        }
        if ty == Type::F64 {
            // The product is exact, and it is subnormal as an `f32` where the other's would be.
            let [a, c] = [1, 2].map(|row| self.operand(row, Type::F32));
            self.row(Widths, "conversions to and from f64", Type::F32, |b| {
                let [a, c] = [a, c].map(|single| b.cast(ty, single));
                let product = b.binary(Mul, a, c);
                b.cast(Type::F32, product)
            });
        }
    }

    /// Each thread reads what the one opposite it in the block has written.
    fn barrier(&mut self, block: u32) {
        let own = self.operand(0, Type::U32);
        self.row(Subject::Barriers, "barriers", Type::U32, |b| {
            let (shared, thread) = (b.shared("shared", Type::U32, block), b.local_index());
            b.store(shared, thread, own);
            b.barrier();
            let opposite = b.binary_with(BinaryOp::Xor, thread, block - 1);
            b.load(shared, opposite)
        });
    }

    fn atomics(&mut self, ty: Type) {
        let (totals, term) = (self.b.output("totals", ty), self.operand(0, ty));
        for (at, op) in (0u64..).zip(ATOMICS) {
            let at = self.b.constant(at);
            self.b.atomic(op, totals, at, term);
        }
    }
}

/// The first wrong result of a row.
pub(super) struct Failure {
    row: Row,
    /// Whether the row is right for all the ordinary operands.
    only_subnormals: bool,
    found: Scalar,
    expected: Scalar,
}

impl Failure {
    /// Takes away the capability that is to blame, if there is one among those that the trial `had`.
    pub(super) fn withdraw(&self, had: Capabilities, capabilities: &mut Capabilities) {
        let Capabilities { f64, exact_division, fma, subnormals, atomics64, strict_math, .. } =
            capabilities;
        let blamed = match (self.row.subject, self.row.ty) {
            (_, Type::F64) => f64,
            (Subject::Atomics, Type::U64) => atomics64,
            (_, Type::F32) if self.only_subnormals && had.subnormals => subnormals,
            (Subject::Widths, _) => f64,
            (Subject::Basics, _) => strict_math,
            (Subject::Fused, _) => fma,
            (Subject::Division, _) => exact_division,
            _ => return,
        };
        *blamed = false;
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row: Row { name, ty, .. }, found, expected, .. } = self;
        let operands = if self.only_subnormals { "subnormal " } else { "" };
        write!(f, "exact {name} on {operands}{ty} (it gave {found} for {expected})")
    }
}
