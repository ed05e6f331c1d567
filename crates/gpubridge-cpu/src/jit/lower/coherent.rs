//! The trips of a divergent loop on which no lane leaves, which need no masks.
//!
//! If every condition for leaving follows from the loop's parameters alone, a trip can work them
//! out first. While none holds, a copy of the body runs without its guards; the first trip on which
//! one does goes to the loop proper, which runs the rest.

use gpubridge_ir::{Inst, Label, Region, Value};
use rustc_hash::FxHashSet;

use super::Lowerer;
use super::flow::as_guard;
use crate::jit::gang::Val;
use crate::jit::lir;

/// A loop's body, in the order in which the copy runs it.
pub(super) struct Trip<'k> {
    /// What the conditions need.
    early: Vec<&'k Inst>,
    /// The conditions, each with the truth that would end the trip.
    exits: Vec<(Value, bool)>,
    rest: Vec<&'k Inst>,
}

impl Lowerer<'_> {
    /// Takes apart the body of an innermost loop, if only such guards leave it.
    pub(super) fn plan_trip<'k>(&self, head: Label, body: &'k Region) -> Option<Trip<'k>> {
        let mut late: FxHashSet<Value> = FxHashSet::default();
        let (mut exits, mut rest) = (Vec::new(), Vec::new());
        for inst in &body.insts {
            match (inst, as_guard(self.kernel, inst)) {
                (_, Some((condition, _))) if !late.contains(&condition) => {
                    exits.push((condition, true))
                }
                (&Inst::Assert { condition, .. }, _) if !late.contains(&condition) => {
                    exits.push((condition, false))
                }
                _ if !is_closed(inst) => return None,
                _ => {
                    let mut is_late = !matches!(inst, Inst::Let(..));
                    inst.operands(|operand| is_late |= late.contains(operand));
                    late.extend(inst.result().filter(|_| is_late));
                    late.extend(inst.end().iter().flat_map(|&end| self.kernel.label(end)));
                    rest.push(inst);
                }
            }
        }
        let mut needed: FxHashSet<Value> = exits.iter().map(|&(condition, _)| condition).collect();
        let is_needed = |inst: &Inst, needed: &FxHashSet<Value>| {
            inst.result().is_some_and(|result| needed.contains(&result))
        };
        for inst in rest.iter().rev() {
            if is_needed(inst, &needed) {
                inst.operands(|&operand| _ = needed.insert(operand));
            }
        }
        let (early, rest) = rest.into_iter().partition(|inst| is_needed(inst, &needed));
        (body.target == head).then_some(Trip { early, exits, rest })
    }

    /// Runs such trips from `init`, then jumps to `top`, which takes `params`: the loop's, and a mask.
    pub(super) fn coherent_trips(
        &mut self,
        trip: &Trip<'_>,
        (head, body): (Label, &Region),
        init: &[Val],
        (top, params): (lir::Label, &[Val]),
    ) {
        if self.mask != Val::TRUE {
            let idle = self.g.and_not(Val::TRUE, self.mask);
            let (some, args) = (self.g.test_lanes(true, idle), self.g.arguments(init, params));
            self.g.branch(some, top, &args);
        }
        self.mask = Val::TRUE;
        let own = self.fresh_params(head, None);
        let again = self.g.label(&own);
        self.g.enter(again, init, &own);
        self.bind_params(head, &own);
        let passed = self.fresh_params(head, None);
        let (leave, so_far) = (self.g.label(&passed), self.g.arguments(&own, &passed));
        trip.early.iter().for_each(|inst| self.step(inst));
        for &(condition, truth) in &trip.exits {
            for (reason, truth) in self.reasons(condition, truth) {
                let test = self.test_where(reason, truth);
                self.g.branch(test, leave, &so_far);
            }
        }
        if trip.rest.iter().all(|inst| self.inst(inst)) {
            super::units::stop_if_asked(self.g);
            let next: Vec<Val> = body.args.iter().map(|&arg| self.value(arg)).collect();
            self.g.jump(again, &next, &own);
        }
        self.g.bind(leave);
        self.g.jump(top, &[&passed[..], &[Val::TRUE]].concat(), params);
    }
}

/// Whether `inst` has no loop, and no jump out of it.
pub(super) fn is_closed(inst: &Inst) -> bool {
    let mut loops = matches!(inst, Inst::Loop { .. });
    inst.regions().for_each(|region| region.walk(&mut |i| loops |= matches!(i, Inst::Loop { .. })));
    !loops && inst.escapes().is_empty()
}
