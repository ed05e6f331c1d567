//! Any calls of a builder give an error, or a kernel whose proofs hold, and that the JIT and the
//! simulated CUDA driver run within its buffers.
//!
//! Unlike the conformance suite's programs, these index with anything, race, read unwritten memory
//! and break the builder's rules. Each byte is one decision, so that coverage can steer them.

#![cfg_attr(fuzzing, no_main)]

mod choices;
mod devices;
mod entry;
mod trial;

use gpubridge_conformance::random::Case;
use gpubridge_ir::interpret::Arg;
use gpubridge_ir::*;

use self::choices::Choices;
#[cfg(not(fuzzing))]
use self::entry::main;
use self::trial::Setup;

/// With these two, every kernel ends soon.
const MAX_LOOPS: usize = 2;
const MAX_TRIPS: u64 = 40;

/// What is in scope.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Value>,
    vars: Vec<Var>,
    labels: Vec<Label>,
    loops: usize,
}

struct Caller<'a> {
    b: Builder,
    choices: Choices<'a>,
    args: Vec<Arg>,
    /// Each memory, and whether it can be written.
    memories: Vec<(Memory, bool)>,
    scope: Scope,
    /// The scope around each open construct.
    outer: Vec<Scope>,
    /// Values whose scope has ended.
    stale: Vec<Value>,
}

fn check(input: &[u8]) {
    let mut choices = Choices(input);
    let (setup, mut b) = (Setup::choose(&mut choices), Builder::new("calls"));
    let mut threads = [1 + choices.below(200) as u64, choices.pick(&[1, 1, 1, 3]), 1];
    let block = choices.pick(&[None, None, Some([32, 1, 1]), Some([96, 1, 1]), Some([5, 7, 2])]);
    if let Some(shape) = block {
        b.set_block(shape);
        threads = std::array::from_fn(|axis| threads[axis].next_multiple_of(shape[axis].into()));
    }
    let (args, memories, scope, outer, stale) = Default::default();
    let mut caller = Caller { b, choices, args, memories, scope, outer, stale };
    let id = caller.b.index(Index::Global, Axis::X);
    caller.scope.values.push(id);
    caller.scope.labels.push(Label::RETURN);
    caller.buffer(true);
    while !caller.choices.0.is_empty() {
        caller.call();
    }
    while !caller.outer.is_empty() {
        caller.end();
    }
    if let Ok(kernel) = caller.b.finish() {
        setup.check(&Case::new(kernel, threads, caller.args));
    }
}

impl Caller<'_> {
    fn ty(&mut self) -> Type {
        Type::ALL.get(self.choices.below(20)).copied().unwrap_or(Type::U64)
    }

    /// Counted from the newest, so that a mutation elsewhere leaves it the same.
    fn value(&mut self) -> Value {
        let values = &self.scope.values;
        match (self.choices.byte(), self.stale.last()) {
            (255, Some(&stale)) => stale,
            (age, _) => values[values.len() - 1 - usize::from(age) % values.len()],
        }
    }

    fn value_of(&mut self, ty: Type) -> Value {
        let value = self.value();
        self.b.cast(ty, value)
    }

    fn operands(&mut self) -> [Value; 2] {
        let first = self.value();
        let ty = Some(self.b.ty(first)).filter(|ty| !ty.is_half()).unwrap_or(Type::F32);
        [self.b.cast(ty, first), self.value_of(ty)]
    }

    /// Nearly always one that accepts the operand, since a single mistake ends the whole kernel.
    fn operator<T: Copy>(
        &mut self,
        all: &[T],
        accepts: fn(T, Type) -> bool,
        a: Value,
    ) -> Option<T> {
        let choice = usize::from(self.choices.byte());
        let fit = all.iter().filter(|&&op| choice == 255 || accepts(op, self.b.ty(a)));
        fit.cycle().nth(choice).copied()
    }

    fn elements(&mut self, ty: Type) -> Vec<u64> {
        let (len, first, step) =
            (self.choices.byte(), self.choices.number(), self.choices.number());
        let element = |i: u8| first.wrapping_add(step.wrapping_mul(i.into()));
        (0..len).map(|i| Scalar::from(element(i) as i64).cast(ty).bits()).collect()
    }

    fn buffer(&mut self, writable: bool) {
        let ty = self.ty();
        let elements = self.elements(ty);
        self.args.push(Arg::Buffer(elements));
        let memory = if writable { self.b.output("y", ty) } else { self.b.input("x", ty) };
        self.memories.push((memory, writable));
    }

    fn declare(&mut self) {
        let (kind, ty) = (self.choices.below(6), self.ty());
        let memory = match kind {
            0 | 1 => return self.buffer(kind == 0),
            2 if self.b.block_shape().is_some() => {
                self.b.shared("s", ty, self.choices.byte().into())
            }
            2 | 3 => self.b.local("l", ty, self.choices.below(20) as u32),
            _ => {
                // Some with bits that their type does not have.
                let bits = self.elements(if kind == 4 { ty } else { Type::U64 });
                self.b.table_of("t", ty, bits.into())
            }
        };
        self.memories.push((memory, kind < 4));
    }

    fn call(&mut self) {
        let (memory, writable) = self.choices.pick(&self.memories);
        let held = self.b.memory(memory).ty;
        match self.choices.below(32) {
            0 => self.declare(),
            1..=3 if writable => {
                let (index, value) = (self.value(), self.value_of(held));
                self.b.store(memory, index, value);
            }
            // What an atomic gives depends on the order of the threads, as a sum of floats does.
            4 if writable && held.is_int() && held.size() >= 4 => {
                let (index, value) = (self.value(), self.value_of(held));
                self.b.atomic(AtomicOp::Add, memory, index, value);
            }
            5 => {
                let init = self.value();
                self.scope.vars.push(self.b.var(init));
            }
            6 if !self.scope.vars.is_empty() => {
                let var = self.choices.pick(&self.scope.vars);
                let value = self.value_of(self.b.ty(self.b.get(var)));
                self.b.set(var, value);
            }
            7 | 8 if self.outer.len() < 8 => self.begin(),
            9 if !self.outer.is_empty() => self.end(),
            10 => {
                let (condition, label) =
                    (self.value_of(Type::Bool), self.choices.pick(&self.scope.labels));
                self.b.jump_if(condition, label);
            }
            11 if self.choices.byte() >= 128 => self.rare(),
            12 if self.b.block_shape().is_some() => self.b.barrier(),
            _ => {
                let value = self.compute(memory);
                self.scope.values.push(value);
            }
        }
    }

    fn compute(&mut self, memory: Memory) -> Value {
        match self.choices.below(20) {
            0 | 1 => {
                let constant = Scalar::from(self.choices.number() as i64).cast(self.ty());
                self.b.constant(constant)
            }
            2 => {
                let value = Scalar::from(self.choices.number() as i64).cast(self.ty());
                self.args.push(Arg::Scalar(value));
                self.b.scalar("k", value.ty())
            }
            3 => {
                let known = if self.b.block_shape().is_some() { 4 } else { 2 };
                self.b.index(self.choices.pick(&Index::ALL[..known]), self.choices.pick(Axis::ALL))
            }
            4 => self.b.len(memory),
            5 | 6 => {
                let index = self.value();
                self.b.load(memory, index)
            }
            7 => {
                let ty = self.ty();
                self.value_of(ty)
            }
            8 => {
                let a = self.value();
                let op = self.operator(UnaryOp::ALL, UnaryOp::accepts, a);
                op.map_or(a, |op| self.b.unary(op, a))
            }
            9 | 10 => {
                let [a, b] = self.operands();
                self.b.compare(self.choices.pick(Comparison::ALL), a, b)
            }
            11 => {
                let (condition, [yes, no]) = (self.value_of(Type::Bool), self.operands());
                self.b.select(condition, yes, no)
            }
            12 if !self.scope.vars.is_empty() => self.b.get(self.choices.pick(&self.scope.vars)),
            13 if self.b.block_shape().is_some() => {
                let (value, lane) = (self.value(), self.value());
                self.b.shuffle(self.choices.pick(Shuffle::ALL), value, lane)
            }
            14..=16 => {
                let a = self.value();
                let op = self.operator(BinaryOp::ALL, BinaryOp::accepts, a);
                op.map_or(a, |op| self.b.binary_with(op, a, self.choices.number() as i64))
            }
            _ => {
                let [a, b] = self.operands();
                let op = self.operator(BinaryOp::ALL, BinaryOp::accepts, a);
                op.map_or(a, |op| self.b.binary(op, a, b))
            }
        }
    }

    /// Calls that mostly make the kernel invalid.
    fn rare(&mut self) {
        let (value, label) = (self.value(), self.choices.pick(&self.scope.labels));
        let ty = self.b.ty(value);
        match self.choices.below(8) {
            0 => self.b.barrier(),
            1 => self.b.assert(value, "asserted"),
            2 => self.b.jump(label),
            3 => self.b.jump_with(label, &[value]),
            4 => self.stale.push(self.b.result(label, ty)),
            5 => self.scope.values.push(self.b.pure(Pure::Arg(self.choices.below(8) as u32))),
            6 => self.scope.values.push(self.b.ballot(value)),
            _ => self.b.store(self.choices.pick(&self.memories).0, value, value),
        }
    }

    fn begin(&mut self) {
        let ([start, end], kind) = (self.operands(), self.choices.below(5));
        let outer = self.scope.clone();
        match kind {
            0 => self.scope.labels.push(self.b.begin_block()),
            1 | 2 if self.scope.loops < MAX_LOOPS && self.b.ty(start).is_int() => {
                self.begin_loop(start, end, kind == 1);
            }
            _ => {
                let condition = self.b.compare(self.choices.pick(Comparison::ALL), start, end);
                self.scope.labels.push(self.b.begin_if(condition));
            }
        }
        self.outer.push(outer);
    }

    /// A loop over a counter. One that is `counted` has no other way out, as the JIT likes best.
    fn begin_loop(&mut self, mut start: Value, mut end: Value, counted: bool) {
        let b = &mut self.b;
        if counted {
            [start, end] = [start, end].map(|x| b.binary_with(BinaryOp::And, x, 31));
        }
        let zero = b.constant(0u64);
        let [counter, trips] = [start, zero].map(|init| b.var(init));
        let (head, exit) = b.begin_loop();
        let i = b.get(counter);
        let done = b.compare(Comparison::Ge, i, end);
        b.jump_if(done, exit);
        if !counted {
            let trip = b.binary_with(BinaryOp::Add, b.get(trips), 1);
            let tired = b.compare_with(Comparison::Gt, trip, MAX_TRIPS);
            b.jump_if(tired, exit);
            b.set(trips, trip);
        }
        let step = if counted { 1 + self.choices.below(4) as u64 } else { self.choices.number() };
        let next = b.binary_with(BinaryOp::Add, i, step);
        b.set(counter, next);
        self.scope.values.push(i);
        self.scope.labels.extend([head, exit]);
        self.scope.loops += 1;
    }

    fn end(&mut self) {
        self.b.end();
        self.stale.extend(self.scope.values.last());
        self.scope = self.outer.pop().unwrap_or_default();
    }
}
