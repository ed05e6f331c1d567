//! Loops. The assembler leaves it to its caller to load once what no trip changes.

use gpubridge_abstractions::OptLevel;
use gpubridge_abstractions::ir::{Inst, Label, Region, Value};

use super::function::Function;

/// The most loads that are moved ahead of a loop, each of which then holds a register.
const MAX_HOISTED: usize = 8;

impl Function<'_> {
    pub(super) fn repeat(&mut self, inst: &Inst) {
        let Inst::Loop { head, init, body, .. } = inst else { return };
        let top = self.declare(*head, "loop");
        let init = self.arguments(*head, init);
        self.pass(*head, &init);
        let (brake, known) = (self.brake(inst), self.known.len());
        let optimizes = self.module.options.optimization != OptLevel::None;
        let inner = self.defined_in(*head, body);
        if optimizes {
            self.hoist(body, &inner);
        }
        self.marks[head.index()] = Some(brake.as_ref().map_or(top, |brake| brake.mark));
        let counter = self.counter(*head, body, &inner).filter(|_| optimizes && brake.is_none());
        counter.into_iter().for_each(|counter| self.unroll(*head, body, &counter, &inner));
        self.w.place(top);
        self.region(body);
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
}
