//! Addresses and bounds that a loop works out before its first trip.
//!
//! Accesses whose indices differ by constants form a *run*. It needs one pointer, and it is in
//! bounds for as long as its two ends are.

use gpubridge_ir::{BinaryOp::*, Memory, Pure, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowerer;
use crate::jit::gang::Val;

/// Larger constants stay terms, so that offsets fit an instruction.
const MAX_CONSTANT: i64 = 1 << 20;
/// How many additions back an index is taken apart.
const DEPTH: u32 = 4;

/// Where an access lies that stays in bounds: so many elements after `base` as a counter says.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) base: Val,
    /// A loop's counter, or none for the gang's first thread.
    pub(super) counter: Option<Value>,
}

pub(super) struct Run {
    pub(super) memory: Memory,
    /// What every index is the sum of, beside its constant.
    pub(super) terms: SmallVec<[Value; 4]>,
    /// The indices with their constants, lowest first.
    pub(super) members: Vec<(i64, Value)>,
}

impl Run {
    /// The lowest member, and the highest if that is another.
    pub(super) fn ends(&self) -> impl Iterator<Item = (i64, Value)> + use<> {
        let (low, high) = (self.members[0], self.members[self.members.len() - 1]);
        [low].into_iter().chain((high.0 > low.0).then_some(high))
    }
}

impl Lowerer<'_> {
    pub(super) fn runs(&self, accesses: impl IntoIterator<Item = (Memory, Value)>) -> Vec<Run> {
        let (mut runs, mut places) = (Vec::new(), FxHashMap::default());
        for (memory, index) in accesses {
            let mut terms = SmallVec::new();
            let constant = self.split(index, DEPTH, &mut terms);
            terms.sort_unstable_by_key(|term| term.index());
            let place = *places.entry((memory, terms.clone())).or_insert_with(|| {
                runs.push(Run { memory, terms, members: Vec::new() });
                runs.len() - 1
            });
            runs[place].members.push((constant, index));
        }
        runs.iter_mut().for_each(|run| run.members.sort_by_key(|&(constant, _)| constant));
        runs
    }

    /// Collects the terms of a sum, and gives its constant.
    fn split(&self, value: Value, depth: u32, terms: &mut SmallVec<[Value; 4]>) -> i64 {
        match self.definitions[value.index()] {
            Some(Pure::Const(c)) if (-MAX_CONSTANT..MAX_CONSTANT).contains(&c.extended()) => {
                c.extended()
            }
            Some(&Pure::Binary(Add, a, b)) if depth > 0 => {
                self.split(a, depth - 1, terms) + self.split(b, depth - 1, terms)
            }
            _ => {
                terms.push(value);
                0
            }
        }
    }

    /// Gives each member of a run its pointer. The lowest is `ahead` of the counter.
    pub(super) fn point(&mut self, run: &Run, ahead: Val, counter: Option<Value>) {
        let (size, start) = (self.kernel.memory(run.memory).ty.size(), self.base(run.memory));
        let bytes = self.g.binary_with(Mul, ahead, size);
        let lowest = self.g.binary(Add, start, bytes);
        for &(constant, index) in &run.members {
            let base = self.g.binary_with(Add, lowest, (constant - run.members[0].0) * size as i64);
            self.pointers.insert((run.memory, index), Pointer { base, counter });
        }
    }
}
