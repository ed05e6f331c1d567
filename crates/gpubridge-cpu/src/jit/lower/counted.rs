//! The trips of a counted loop on which no index can be out of bounds.
//!
//! An index that is the counter plus something constant stays in bounds for a number of trips that
//! is known on entry. A copy of the body runs those with one test, at the bottom. The loop proper
//! runs whatever is left, which is nothing unless an access is about to fail.

use gpubridge_ir::{BinaryOp::*, Comparison::*, Inst, Label, Pure, Region, Type, Value};
use rustc_hash::FxHashSet;

use super::Lowerer;
use super::coherent::is_closed;
use super::flow::as_guard;
use super::pointers::Run;
use crate::jit::gang::Val;
use crate::jit::lir;
use crate::jit::shape::Shape;

/// The most trips of the copy between two looks at the stop flag.
const STRETCH: u64 = 1 << 12;

/// An innermost loop that only `if counter >= bound` leaves.
pub(super) struct Count<'k> {
    /// What comes before that guard, the guard's arm, and what comes after.
    before: &'k [Inst],
    leave: &'k Region,
    after: Vec<&'k Inst>,
    /// The counter's position among the parameters.
    counter: usize,
    bound: Value,
    step: u64,
    /// What the loop defines.
    own: FxHashSet<Value>,
}

impl Lowerer<'_> {
    pub(super) fn plan_count<'k>(&self, head: Label, body: &'k Region) -> Option<Count<'k>> {
        let guard = body.insts.iter().position(|inst| !matches!(inst, Inst::Let(..)))?;
        let (condition, leave) = as_guard(self.kernel, &body.insts[guard])?;
        let &Pure::Compare(Ge, value, bound) = self.definitions[condition.index()]? else {
            return None;
        };
        let counter = self.kernel.label(head).iter().position(|&param| param == value)?;
        let &Pure::Binary(Add, before, step) = self.definitions[body.args.get(counter)?.index()]?
        else {
            return None;
        };
        let (ty, step) = (self.kernel.ty(value), self.literal(step)?);
        // `step_by` also leaves before its counter would wrap, which it does on none of these trips.
        let guards_wrap = |inst: &Inst| {
            as_guard(self.kernel, inst).is_some_and(|(condition, _)| {
                matches!(self.definitions[condition.index()], Some(&Pure::Compare(Gt, a, most))
                    if a == value && self.literal(most) >= Some(ty.mask() - step))
            })
        };
        let after = Vec::from_iter(body.insts[guard + 1..].iter().filter(|i| !guards_wrap(i)));
        let mut own: FxHashSet<Value> = self.kernel.label(head).iter().copied().collect();
        body.walk(&mut |inst| {
            own.extend(inst.result());
            own.extend(inst.end().iter().flat_map(|&end| self.kernel.label(end)));
        });
        let is_counted = body.target == head
            && before == value
            && !own.contains(&bound)
            && self.shapes.of(condition) == Shape::Uniform
            && ty.is_unsigned()
            && (1..1 << 32).contains(&step)
            && self.shapes.of(value) == Shape::Uniform
            && leave.insts.is_empty()
            && leave.target != head
            && after.iter().all(|inst| is_closed(inst));
        let before = &body.insts[..guard];
        is_counted.then_some(Count { before, leave, after, counter, bound, step, own })
    }

    /// How far the first lane of a run's lowest index is ahead of the counter, if that stays the same.
    fn ahead(&mut self, run: &Run, count: &Count<'_>, counter: Value) -> Option<Val> {
        let (inner, outer): (Vec<Value>, Vec<Value>) =
            run.terms.iter().partition(|term| count.own.contains(term));
        let is_counter = |term: Value| {
            term == counter
                || self.definitions[term.index()] == Some(&Pure::Cast(Type::U64, counter))
        };
        if !matches!(inner[..], [term] if is_counter(term)) {
            return None;
        }
        let sum = outer.into_iter().fold(Val::constant(0u64), |sum, term| {
            self.g.binary(Add, sum, self.value(term).first())
        });
        Some(self.g.binary_with(Add, sum, run.members[0].0))
    }

    /// Gives pointers to the accesses that follow the counter, and finds the count up to which they
    /// all stay in bounds, if they are at `start`.
    fn safe_until(&mut self, count: &Count<'_>, body: &Region, counter: Value, start: Val) -> Val {
        let none = start.like(0);
        let mut end = self.value(count.bound).retyped(Type::U64);
        if count.step > 1 {
            // The step after the last of these trips must not wrap.
            end = self.g.binary_with(Min, end, self.kernel.ty(counter).mask() - count.step);
        }
        let (mut room, mut accesses, mut checked) =
            (none.like(STRETCH * count.step), Vec::new(), FxHashSet::default());
        body.walk(&mut |inst| {
            let Some(at) = inst.access() else { return };
            let shape = self.shapes.of(at.index);
            if shape == Shape::Uniform || shape == Shape::Linear(1) && !self.is_per_lane(at.memory)
            {
                accesses.push((at.memory, at.index));
                checked.extend(at.checked.then_some((at.memory, at.index)));
            }
        });
        for run in self.runs(accesses) {
            let Some(ahead) = self.ahead(&run, count, counter) else { continue };
            self.point(&run, ahead, Some(counter));
            let (lowest, index) = run.members[0];
            let mut len = self.len(run.memory);
            // A proof covers only the lanes that run, and the others are read too.
            if self.shapes.of(index) != Shape::Uniform {
                len = self.until(none.like(self.g.lanes() - 1), len, none);
            } else if !run.members.iter().any(|member| checked.contains(&(run.memory, member.1))) {
                continue;
            }
            for (constant, _) in run.ends() {
                let ahead = self.g.binary_with(Add, ahead, constant - lowest);
                if ahead == none {
                    end = self.g.binary(Min, end, len);
                } else {
                    let first = self.g.binary(Add, start, ahead);
                    let trips = self.until(first, len, none);
                    room = self.g.binary(Min, room, trips);
                }
            }
        }
        // If the sum wraps it is below the start, and the loop proper takes over.
        let stop = self.g.binary(Add, start, room);
        self.g.binary(Min, stop, end)
    }

    /// Runs such trips from `init`. If any others are left, it jumps to `top`, which takes the
    /// loop's `params`.
    pub(super) fn counted_trips(
        &mut self,
        count: &Count<'_>,
        (head, body): (Label, &Region),
        init: &[Val],
        (top, params): (lir::Label, &[Val]),
    ) {
        let from = self.fresh_params(head, None);
        let stretch = self.g.label(&from);
        self.g.enter(stretch, init, &from);
        super::units::stop_if_asked(self.g);
        let wide = |values: &[Val]| values[count.counter].retyped(Type::U64);
        let stop =
            self.safe_until(count, body, self.kernel.label(head)[count.counter], wide(&from));
        let (empty, args) = (self.g.test(Ge, wide(&from), stop), self.g.arguments(&from, params));
        self.g.branch(empty, top, &args);

        // A load that the segment keeps in bounds gives the same on every trip, if nothing writes there.
        let (once, each): (Vec<&Inst>, Vec<&Inst>) = count.after.iter().partition(|inst| {
            matches!(inst, Inst::Load { at, .. } if !count.own.contains(&at.index)
                && self.pointers.contains_key(&(at.memory, at.index))
                && !self.layout.written[at.memory.index()])
        });
        once.into_iter().for_each(|load| self.step(load));

        let own = self.fresh_params(head, None);
        let again = self.g.label(&own);
        self.g.enter(again, &from, &own);
        self.bind_params(head, &own);
        let repeats = count.before.iter().chain(each).all(|inst| self.inst(inst));
        self.pointers.retain(|_, pointer| pointer.counter.is_none());
        if repeats {
            let next: Vec<Val> = body.args.iter().map(|&arg| self.value(arg)).collect();
            let bound = self.value(count.bound).retyped(Type::U64);
            for (below, label, params) in [(stop, again, &own), (bound, stretch, &from)] {
                let more = self.g.test(Lt, wide(&next), below);
                let args = self.g.arguments(&next, params);
                self.g.branch(more, label, &args);
            }
            self.bind_params(head, &next);
            count.before.iter().for_each(|inst| self.step(inst));
            self.region(count.leave);
        }
    }
}
