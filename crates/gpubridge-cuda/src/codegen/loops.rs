//! Loops, with the two optimisations that the assembler leaves to its caller: loading once what
//! no trip changes, and running counted loops several trips at a time.

use gpubridge_abstractions::OptLevel;
use gpubridge_abstractions::ir::Comparison::{Ge, Lt};
use gpubridge_abstractions::ir::{BinaryOp, Inst, Label, Pure, Region, Scalar, Type, Value};

use super::function::Function;
use super::writer::{Operand, emit, op, typed};

/// The most loads that are moved ahead of a loop, each of which then holds a register.
const MAX_HOISTED: usize = 8;

const UNROLL: u8 = 4;

/// The most instructions in a body that is unrolled. A longer one hides its own overhead.
const MAX_UNROLLED: usize = 48;

/// A variable that each trip raises by one, and the comparison of it with a limit.
struct Counter {
    /// Which of the head's parameters it is.
    position: usize,
    limit: Value,
    test: Value,
    /// What the test gives below the limit.
    truth: bool,
}

impl Function<'_> {
    pub(super) fn repeat(&mut self, inst: &Inst) {
        let Inst::Loop { head, init, body, .. } = inst else { return };
        let top = self.declare(*head, "loop");
        self.pass(*head, &self.operands(init));
        let (brake, known) = (self.brake(inst), self.known.len());
        let optimizes = self.module.options.optimization != OptLevel::None;
        let inner = self.defined_in(*head, body);
        if optimizes {
            self.hoist(body, &inner);
        }
        self.marks[head.index()] = Some(brake.as_ref().map_or(top, |brake| brake.mark));
        let counter = self.counter(*head, body, &inner).filter(|_| optimizes && brake.is_none());
        match counter {
            Some(counter) if self.divides(&counter, init) => {
                self.w.place(top);
                self.trips(*head, body, &counter);
                emit!(self.w, "bra {top}");
            }
            _ => {
                counter.into_iter().for_each(|counter| self.unroll(*head, body, &counter));
                self.w.place(top);
                self.region(body);
            }
        }
        brake.into_iter().for_each(|brake| self.apply(brake, top));
        self.known.truncate(known);
    }

    /// The values that can differ from one trip to the next.
    fn defined_in(&self, head: Label, body: &Region) -> Vec<Value> {
        let mut inner = self.kernel.label(head).to_vec();
        body.walk(&mut |inst| {
            inner.extend(inst.result());
            inner.extend(inst.end().into_iter().flat_map(|end| self.kernel.label(end)));
        });
        inner
    }

    /// Loads what depends on no `inner` value. The loop may never get to such a load, so here one
    /// that is out of bounds is only skipped; its check stays where it was.
    fn hoist(&mut self, body: &Region, inner: &[Value]) {
        let kernel = self.kernel;
        let loads = body.insts.iter().filter_map(|inst| match inst {
            Inst::Load { result, at } => Some((*result, at)),
            _ => None,
        });
        let fixed =
            loads.filter(|(_, at)| kernel.is_read_only(at.memory) && !inner.contains(&at.index));
        for (result, at) in fixed.take(MAX_HOISTED) {
            let value = self.load_if_present(at);
            self.known.push((result, value));
        }
    }

    /// The counter of a short, innermost loop that only goes round from its end.
    fn counter(&self, head: Label, body: &Region, inner: &[Value]) -> Option<Counter> {
        let mut size = 0;
        body.walk(&mut |inst| {
            let is_plain = !(matches!(inst, Inst::Loop { .. }) || inst.is_collective());
            size += if is_plain { 1 } else { MAX_UNROLLED + 1 };
        });
        if size > MAX_UNROLLED || body.target != head || body.jumps_to(head) > 1 {
            return None;
        }
        let definition = |value: Value| self.definitions[value.index()];
        let counts = |variable: Value, position: usize| match definition(body.args[position]) {
            Some(&Pure::Binary(BinaryOp::Add, from, by)) if from == variable => {
                matches!(definition(by), Some(Pure::Const(by)) if by.ty().is_int() && by.bits() == 1)
            }
            _ => false,
        };
        body.insts.iter().find_map(|inst| {
            let &Inst::Let(test, Pure::Compare(op @ (Lt | Ge), variable, limit)) = inst else {
                return None;
            };
            let position = self.kernel.label(head).iter().position(|&param| param == variable)?;
            let counter = Counter { position, limit, test, truth: op == Lt };
            (counts(variable, position) && !inner.contains(&limit)).then_some(counter)
        })
    }

    /// Whether the counter's test can only change at the first of each run of unrolled trips.
    fn divides(&self, counter: &Counter, init: &[Value]) -> bool {
        let ends = [init[counter.position], counter.limit].map(|value| self.get(value));
        let [Operand::Literal(first), Operand::Literal(limit)] = ends else { return false };
        // The place where the counter wraps is a multiple too.
        [first, limit].iter().all(|end| end.bits().is_multiple_of(UNROLL.into()))
    }

    /// Writes a loop of several trips without the counter's test, which runs while all would pass it.
    fn unroll(&mut self, head: Label, body: &Region, counter: &Counter) {
        let ty = self.kernel.ty(counter.limit);
        let (suffix, ahead) = (typed(ty), u64::from(UNROLL - 1));
        // So that taking the trips ahead from the limit cannot wrap.
        let least = Scalar::from_bits(ty, Scalar::from(f64::MIN).cast(ty).bits() + ahead);
        let limit = self.get(counter.limit);
        let limit = op!(self.w, ty, "max.{suffix}", limit, Operand::Literal(least));
        let limit = op!(self.w, ty, "sub.{suffix}", limit, ahead);

        let (top, rest) = (self.w.mark("unrolled"), self.w.mark("remainder"));
        let variable = self.get(self.kernel.label(head)[counter.position]);
        let truth = self.w.constant(counter.truth.into());
        self.w.place(top);
        let is_near = op!(self.w, Type::Bool, "setp.ge.{suffix}", variable, limit);
        emit!(self.w, "@{is_near} bra {rest}");
        self.known.push((counter.test, truth));
        self.trips(head, body, counter);
        self.known.pop();
        emit!(self.w, "bra {top}");
        self.w.place(rest);
    }

    /// Writes the body several times over. The later copies take the counter's test from the first.
    fn trips(&mut self, head: Label, body: &Region, counter: &Counter) {
        let (params, known) = (self.kernel.label(head), self.known.len());
        let registers = self.operands(params);
        let mut values = registers.clone();
        for _ in 0..UNROLL {
            params.iter().zip(values).for_each(|(&param, value)| self.set(param, value));
            body.insts.iter().for_each(|inst| self.inst(inst));
            values = self.operands(&body.args);
            self.known.push((counter.test, self.get(counter.test)));
        }
        self.known.truncate(known);
        params.iter().zip(registers).for_each(|(&param, register)| self.set(param, register));
        self.pass(head, &values);
    }
}
