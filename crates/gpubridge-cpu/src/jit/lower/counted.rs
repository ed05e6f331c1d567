//! The trips of a counted loop on which no index can be out of bounds.
//!
//! An index that is the counter plus something constant stays in bounds for a number of trips that
//! is known on entry. A copy of the body runs those with one test, at the bottom. The loop proper
//! runs whatever is left, which is nothing unless an access is about to fail.

use gpubridge_ir::{BinaryOp::*, Comparison::*, Inst, Label, Memory, Pure, Region, Type, Value};
use rustc_hash::FxHashSet;

use super::Lowerer;
use super::coherent::is_closed;
use super::flow::as_guard;
use crate::jit::gang::Val;
use crate::jit::lir;
use crate::jit::shape::Shape;

/// The most trips of the copy between two looks at the stop flag.
const STRETCH: u64 = 1 << 12;

/// An innermost loop that only `if counter >= bound` leaves.
pub(super) struct Count {
    /// The guard's position in the body, and the counter's among the parameters.
    guard: usize,
    counter: usize,
    bound: Value,
    step: u64,
    /// What the loop defines.
    own: FxHashSet<Value>,
}

impl Lowerer<'_> {
    pub(super) fn plan_count(&self, head: Label, body: &Region) -> Option<Count> {
        let guard = body.insts.iter().position(|inst| !matches!(inst, Inst::Let(..)))?;
        let (condition, _) = as_guard(self.kernel, &body.insts[guard])?;
        let &Pure::Compare(Ge, value, bound) = self.definitions[condition.index()]? else {
            return None;
        };
        let counter = self.kernel.label(head).iter().position(|&param| param == value)?;
        let &Pure::Binary(Add, before, step) = self.definitions[body.args.get(counter)?.index()]?
        else {
            return None;
        };
        let &Pure::Const(step) = self.definitions[step.index()]? else { return None };
        let mut own: FxHashSet<Value> = self.kernel.label(head).iter().copied().collect();
        body.walk(&mut |inst| {
            own.extend(
                inst.result()
                    .iter()
                    .chain(inst.end().iter().flat_map(|&end| self.kernel.label(end))),
            )
        });
        let is_counted = body.target == head
            && before == value
            && !own.contains(&bound)
            && self.shapes.of(condition) == Shape::Uniform
            && self.kernel.ty(value).is_unsigned()
            && (1..1 << 32).contains(&step.bits())
            && self.shapes.of(value) == Shape::Uniform
            && body.insts[guard + 1..].iter().all(is_closed);
        is_counted.then_some(Count { guard, counter, bound, step: step.bits(), own })
    }

    /// The first lane of `index` on the first trip, if it is the counter, which is then `start`, plus
    /// values from outside the loop.
    fn first_index(
        &mut self,
        index: Value,
        count: &Count,
        (counter, start): (Value, Val),
    ) -> Option<Val> {
        match self.definitions[index.index()] {
            _ if index == counter => Some(start),
            Some(&Pure::Cast(Type::U64, narrow)) if narrow == counter => Some(start),
            Some(&Pure::Binary(Add, a, b)) if count.own.contains(&a) != count.own.contains(&b) => {
                let (inner, outer) = if count.own.contains(&a) { (a, b) } else { (b, a) };
                let inner = self.first_index(inner, count, (counter, start))?;
                Some(self.g.binary(Add, inner, self.value(outer).first()))
            }
            _ => None,
        }
    }

    /// Runs such trips from `init`, then jumps to `top`, which takes the loop's `params`.
    pub(super) fn counted_trips(
        &mut self,
        count: &Count,
        (head, body): (Label, &Region),
        init: &[Val],
        (top, params): (lir::Label, &[Val]),
    ) {
        let from = self.fresh_params(head, None);
        let stretch = self.g.label(&from);
        self.g.enter(stretch, init, &from);
        let init = &from[..];
        let (counter, start) =
            (self.kernel.label(head)[count.counter], init[count.counter].retyped(Type::U64));
        let none = start.like(0);
        let (bound, mut room) =
            (self.value(count.bound).retyped(Type::U64), none.like(STRETCH * count.step));
        // The step after the last of these trips must not wrap.
        let mut end = self.g.binary_with(Min, bound, self.kernel.ty(counter).mask() - count.step);
        let mut accesses: Vec<(Memory, Value)> = Vec::new();
        body.walk(&mut |inst| {
            accesses.extend(inst.access().filter(|at| at.checked).map(|at| (at.memory, at.index)))
        });
        for (memory, index) in accesses {
            let spread = match self.shapes.of(index) {
                Shape::Uniform => 0,
                Shape::Linear(1) if !self.is_per_lane(memory) => self.g.lanes() - 1,
                _ => continue,
            };
            if let Some(first) = self
                .first_index(index, count, (counter, start))
                .filter(|_| self.inside.insert((memory, index)))
            {
                let len = self.len(memory);
                let len = if spread == 0 { len } else { self.until(none.like(spread), len, none) };
                if first == start {
                    end = self.g.binary(Min, end, len);
                } else {
                    let trips = self.until(first, len, none);
                    room = self.g.binary(Min, room, trips);
                }
            }
        }
        super::units::stop_if_asked(self.g);
        // If the sum wraps it is below the start, and the loop proper takes over.
        let stop = self.g.binary(Add, start, room);
        let stop = self.g.binary(Min, stop, end);
        let (empty, args) = (self.g.test(Ge, start, stop), self.g.arguments(init, params));
        self.g.branch(empty, top, &args);

        let own = self.fresh_params(head, None);
        let again = self.g.label(&own);
        self.g.enter(again, init, &own);
        self.bind_params(head, &own);
        if body.insts.iter().enumerate().all(|(i, inst)| i == count.guard || self.inst(inst)) {
            let next: Vec<Val> = body.args.iter().map(|&arg| self.value(arg)).collect();
            let (more, args) = (
                self.g.test(Lt, next[count.counter].retyped(Type::U64), stop),
                self.g.arguments(&next, &own),
            );
            self.g.branch(more, again, &args);
            let (more, args) = (
                self.g.test(Lt, next[count.counter].retyped(Type::U64), bound),
                self.g.arguments(&next, init),
            );
            self.g.branch(more, stretch, &args);
            self.g.jump(top, &next, params);
        }
        self.inside.clear();
    }
}
