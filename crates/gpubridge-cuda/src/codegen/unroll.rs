//! Running counted loops several trips at a time. What is left over runs in the plain loop, which follows.

use gpubridge_abstractions::ir::Comparison::{Ge, Lt};
use gpubridge_abstractions::ir::{BinaryOp, Inst, Label, Pure, Region, Scalar, Type, Value};

use super::function::Function;
use super::writer::{Mark, Operand, emit, op, typed};

/// The most instructions in a body that runs four trips at a time. A longer one hides its own overhead.
const MAX_UNROLLED: usize = 48;

/// A variable that each trip raises by one, and the comparison of it with a limit.
pub(super) struct Counter {
    /// Which of the head's parameters it is.
    position: usize,
    limit: Value,
    test: Value,
    /// What the test gives below the limit.
    truth: bool,
    /// How many trips run at a time.
    trips: u64,
}

impl Function<'_> {
    /// The counter of a short, innermost loop that only goes round from its end.
    pub(super) fn counter(&self, head: Label, body: &Region, inner: &[Value]) -> Option<Counter> {
        let mut size = 0;
        body.walk(&mut |inst| {
            let is_plain = !(matches!(inst, Inst::Loop { .. }) || inst.is_collective());
            size += if is_plain { 1 } else { MAX_UNROLLED + 1 };
        });
        if size > MAX_UNROLLED || body.target != head || body.jumps_to(head) > 1 {
            return None;
        }
        let trips = if size <= MAX_UNROLLED / 2 { 8 } else { 4 };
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
            let counter = Counter { position, limit, test, truth: op == Lt, trips };
            (counts(variable, position) && !inner.contains(&limit)).then_some(counter)
        })
    }

    /// Writes a loop of several trips without the counter's test, which runs while all would pass it.
    pub(super) fn unroll(
        &mut self,
        head: Label,
        body: &Region,
        counter: &Counter,
        inner: &[Value],
    ) {
        let params = self.kernel.label(head);
        let variable = params[counter.position];
        let ty = self.narrowest(&[variable, counter.limit]);
        let (suffix, ahead) = (typed(ty), counter.trips - 1);
        // So that taking the trips ahead from the limit cannot wrap.
        let least = Scalar::from_bits(ty, Scalar::from(f64::MIN).cast(ty).bits() + ahead);
        let limit = self.get_as(ty, counter.limit);
        let limit = op!(self.w, ty, "max.{suffix}", limit, Operand::Literal(least));
        let limit = op!(self.w, ty, "sub.{suffix}", limit, ahead);

        let (top, rest) = (self.w.mark("unrolled"), self.w.mark("remainder"));
        let truth = self.w.constant(counter.truth.into());
        self.w.place(top);
        let count = self.get_as(ty, variable);
        let is_near = op!(self.w, Type::Bool, "setp.ge.{suffix}", count, limit);
        emit!(self.w, "@{is_near} bra {rest}");

        let known = self.known.len();
        self.known.push((counter.test, truth));
        let registers = Vec::from_iter(params.iter().map(|&param| self.held(param)));
        let mut values = registers.clone();
        for (trip, early) in self.load_ahead(variable, body, counter, inner).into_iter().enumerate()
        {
            params.iter().zip(&values).for_each(|(&param, &value)| self.set(param, value));
            let before = self.known.len();
            self.known.extend(early);
            if let Some(again) = self.trip(body, counter) {
                let types = Vec::from_iter(params.iter().map(|&param| self.kept_as(param)));
                let (ty, first) = (types[counter.position], registers[counter.position]);
                let suffix = typed(ty);
                self.w.aside(|w| {
                    w.place(again);
                    // Counting afresh here takes the addition out of the trips.
                    values[counter.position] = op!(w, ty, "add.{suffix}", first, trip);
                    w.assign_all(&types, &registers, &values);
                    emit!(w, "bra {rest}");
                });
            }
            self.known.truncate(before);
            values = self.arguments(head, &body.args);
        }
        self.known.truncate(known);
        params.iter().zip(registers).for_each(|(&param, register)| self.set(param, register));
        self.pass(head, &values);
        emit!(self.w, "bra {top}");
        self.w.place(rest);
    }

    /// Writes one trip. A thread that would leave before it has changed anything goes to the mark
    /// that this gives, to start the trip again in the plain loop. With that one way out, the
    /// assembler needs no instruction in each trip to keep track of who has left.
    fn trip(&mut self, body: &Region, counter: &Counter) -> Option<Mark> {
        let (mut again, mut can_repeat) = (None, true);
        for inst in &body.insts {
            match exit(inst).filter(|&(test, _)| can_repeat && test != counter.test) {
                Some((test, leaves)) => {
                    let (not, test) = (if leaves { "" } else { "!" }, self.held(test));
                    let again = *again.get_or_insert_with(|| self.w.mark("again"));
                    emit!(self.w, "@{not}{test} bra {again}");
                }
                None => {
                    self.inst(inst);
                    can_repeat &= !has_effect(inst);
                }
            }
        }
        again
    }

    /// Loads the inputs that each of the trips is sure to, and whose places follow from the counter.
    /// The assembler moves no load past a branch, and exact division and roots have one.
    fn load_ahead(
        &mut self,
        variable: Value,
        body: &Region,
        counter: &Counter,
        inner: &[Value],
    ) -> Vec<Vec<(Value, Operand)>> {
        // Any other way out, even after a load, may be what keeps the next trip's in bounds.
        let is_sure = body.insts.iter().all(|inst| {
            exit(inst) == Some((counter.test, !counter.truth))
                || inst.escapes().is_empty() && !self.holds_test(inst)
        });
        let (mut early, mut found) = (Vec::new(), vec![variable]);
        for inst in &body.insts {
            let mut follows = self.known.iter().all(|known| Some(known.0) != inst.result());
            inst.operands(|value| follows &= found.contains(value) || !inner.contains(value));
            match inst {
                Inst::Let(result, _) if follows => found.push(*result),
                Inst::Load { at, .. }
                    if follows && is_sure && self.kernel.is_read_only(at.memory) => {}
                _ => continue,
            }
            early.push(inst);
        }
        if !early.iter().any(|inst| inst.access().is_some()) {
            return vec![Vec::new(); counter.trips as usize];
        }
        let trip = |_| {
            early.iter().for_each(|inst| self.inst(inst));
            let results = early.iter().filter_map(|inst| inst.result());
            let results = results.map(|result| (result, self.held(result))).collect();
            let next = self.get_as(self.kept_as(variable), body.args[counter.position]);
            self.set(variable, next);
            results
        };
        (0..counter.trips).map(trip).collect()
    }
}

/// If `inst` either leaves or does nothing: its condition, and the value at which it leaves.
fn exit(inst: &Inst) -> Option<(Value, bool)> {
    let Inst::If { condition, ref then, ref otherwise, end } = *inst else { return None };
    let stays = |arm: &Region| arm.insts.is_empty() && arm.args.is_empty() && arm.target == end;
    let arms = [(then, otherwise, true), (otherwise, then, false)];
    let found = arms.into_iter().find(|(arm, other, _)| arm.jumps_to(end) == 0 && stays(other));
    found.map(|(.., way)| (condition, way))
}

fn has_effect(inst: &Inst) -> bool {
    match inst {
        Inst::Let(..) | Inst::Load { .. } | Inst::Assert { .. } => false,
        _ => inst.end().is_none() || inst.regions().flat_map(|arm| &arm.insts).any(has_effect),
    }
}
