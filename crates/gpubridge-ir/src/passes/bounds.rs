//! Removes the bounds checks and assertions that cannot fail.
//!
//! Two kinds of knowledge suffice for most kernels: a ceiling on each integer's bits, read as
//! unsigned, and facts `a < b` that hold within an arm of an `if` or after a guard. No fact comes
//! from a value that a [race](crate::races) can make differ between threads.

use crate::{BinaryOp::*, Comparison, Index, Inst, Kernel, Pure, Region, Space, UnaryOp, Value};

/// How many operations back a proof may look.
const DEPTH: u32 = 8;

pub(super) fn prove(kernel: &mut Kernel) {
    let mut body = kernel.body.clone();
    let contested = crate::races::contested(kernel);
    Prover { kernel, definitions: kernel.definitions(), contested, facts: Vec::new() }
        .region(&mut body);
    kernel.body = body;
    super::dead::remove(kernel);
}

/// Puts every check back. A proof may not hold once a caller has rewritten, fused or inlined the code.
pub(super) fn restore(region: &mut Region) {
    for inst in &mut region.insts {
        inst.regions_mut().for_each(restore);
        if let Some(at) = inst.access_mut() {
            at.checked = true;
        }
    }
}

/// `low < high`, or `low <= high` if not strict, on unsigned integers.
struct Fact {
    low: Value,
    high: Value,
    strict: bool,
}

struct Prover<'a> {
    kernel: &'a Kernel,
    definitions: Vec<Option<&'a Pure>>,
    contested: Vec<bool>,
    facts: Vec<Fact>,
}

impl Prover<'_> {
    fn region(&mut self, region: &mut Region) {
        let outer = self.facts.len();
        region.insts.retain_mut(|inst| {
            match inst {
                Inst::Assert { condition, .. } => return !self.holds(*condition, DEPTH),
                Inst::Load { at, .. }
                | Inst::Store { at, .. }
                | Inst::Atomic { at, .. }
                | Inst::CompareSwap { at, .. } => {
                    let info = self.kernel.memory(at.memory);
                    at.checked &= !match (&info.space, info.fixed_len()) {
                        (Space::Buffer(_), _) => {
                            self.below(at.index, &Pure::Len(at.memory), true, DEPTH)
                        }
                        (_, len) => Some(self.ceiling(at.index, DEPTH)) < len,
                    };
                }
                Inst::If { condition, then, otherwise, end } => {
                    let before = self.facts.len();
                    for (arm, truth) in [(&mut *then, true), (otherwise, false)] {
                        self.assume(*condition, truth, DEPTH);
                        self.region(arm);
                        self.facts.truncate(before);
                    }
                    if then.jumps_to(*end) == 0 {
                        self.assume(*condition, false, DEPTH);
                    }
                }
                _ => inst.regions_mut().for_each(|region| self.region(region)),
            }
            true
        });
        self.facts.truncate(outer);
    }

    /// Whether a condition is sure to be true. One that is asserted is never assumed in turn: on a
    /// GPU the thread runs on after it fails.
    fn holds(&self, condition: Value, depth: u32) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        let (op, low, high) = match self.definitions[condition.index()] {
            Some(&Pure::Binary(And, a, b)) => return self.holds(a, depth) && self.holds(b, depth),
            Some(&Pure::Compare(op @ (Comparison::Lt | Comparison::Le), a, b)) => (op, a, b),
            Some(&Pure::Compare(op @ (Comparison::Gt | Comparison::Ge), a, b)) => {
                (op.swapped(), b, a)
            }
            _ => return false,
        };
        let strict = op == Comparison::Lt;
        self.kernel.ty(low).is_unsigned()
            && (self.above(low).any(|fact| fact.high == high && (fact.strict || !strict))
                || match self.definitions[high.index()] {
                    Some(Pure::Const(limit)) => op.holds(self.ceiling(low, DEPTH), limit.bits()),
                    Some(limit) => self.below(low, limit, strict, DEPTH),
                    None => false,
                })
    }

    fn assume(&mut self, condition: Value, truth: bool, depth: u32) {
        let Some(depth) = depth.checked_sub(1) else { return };
        let is_contested = |value: Value| self.contested[value.index()];
        match self.definitions[condition.index()] {
            _ if is_contested(condition) => {}
            Some(&Pure::Compare(_, a, b)) if is_contested(a) || is_contested(b) => {}
            Some(&Pure::Unary(UnaryOp::Not, inner)) => self.assume(inner, !truth, depth),
            Some(&Pure::Binary(op @ (And | Or), a, b)) if truth == (op == And) => {
                self.assume(a, truth, depth);
                self.assume(b, truth, depth);
            }
            Some(&Pure::Compare(op, a, b)) if self.kernel.ty(a).is_unsigned() => {
                let (low, high, strict) = match if truth { op } else { op.inverted() } {
                    Comparison::Lt => (a, b, true),
                    Comparison::Le | Comparison::Eq => (a, b, false),
                    Comparison::Gt => (b, a, true),
                    Comparison::Ge => (b, a, false),
                    Comparison::Ne => return,
                };
                self.facts.push(Fact { low, high, strict });
            }
            _ => {}
        }
    }

    /// The latest few facts that bound `value` from above.
    fn above(&self, value: Value) -> impl Iterator<Item = &Fact> {
        self.facts.iter().rev().take(64).filter(move |fact| fact.low == value).take(2)
    }

    /// Whether `value` is below `limit` or, if not `strict`, no greater.
    fn below(&self, value: Value, limit: &Pure, strict: bool, depth: u32) -> bool {
        let Some(depth) = depth.checked_sub(1) else { return false };
        let by_definition = match self.definitions[value.index()] {
            Some(op) if op == limit => !strict,
            Some(&Pure::Binary(Min | And, a, b)) => {
                [a, b].into_iter().any(|x| self.below(x, limit, strict, depth))
            }
            Some(&Pure::Binary(Shr | Div, a, _)) => self.below(a, limit, strict, depth),
            _ => false,
        };
        by_definition
            || self
                .above(value)
                .any(|fact| self.below(fact.high, limit, strict && !fact.strict, depth))
    }

    /// The most that the bits of an integer can be.
    fn ceiling(&self, value: Value, depth: u32) -> u64 {
        let ty = self.kernel.ty(value);
        let Some(depth) = depth.checked_sub(1) else { return ty.mask() };
        let of = |value| self.ceiling(value, depth);
        // The ceiling of a value that cannot be negative.
        let natural = |value| {
            let ty = self.kernel.ty(value);
            Some(of(value)).filter(|&most| most <= ty.greatest())
        };
        let constant = |value: Value| match self.definitions[value.index()] {
            Some(Pure::Const(constant)) => Some(constant.bits()),
            _ => None,
        };
        let by_definition = || match *self.definitions[value.index()]? {
            Pure::Const(constant) => Some(constant.bits()),
            Pure::Index(Index::Local, axis) => {
                Some(u64::from(self.kernel.block?[axis as usize]) - 1)
            }
            Pure::Binary(Add, a, b) => of(a).checked_add(of(b)),
            Pure::Binary(Sub, a, b) => constant(a).filter(|&from| of(b) <= from),
            Pure::Binary(Mul, a, b) => of(a).checked_mul(of(b)),
            Pure::Binary(And, a, b) => Some(of(a).min(of(b))),
            Pure::Binary(Min, a, b) => Some(natural(a)?.min(natural(b)?)),
            Pure::Binary(Or | Xor, a, b) => {
                Some((of(a) | of(b)).checked_add(1)?.checked_next_power_of_two()? - 1)
            }
            Pure::Binary(Shl, a, b) => {
                of(a).checked_mul(1 << (constant(b)? % u64::from(ty.bits())))
            }
            Pure::Binary(Shr, a, b) => {
                Some(natural(a)? >> (constant(b).unwrap_or(0) % u64::from(ty.bits())))
            }
            Pure::Binary(Div, a, b) => {
                natural(b).and(natural(a)?.checked_div(constant(b).unwrap_or(1)))
            }
            Pure::Binary(Rem, a, b) => Some(natural(a)?.min(natural(b)?.saturating_sub(1))),
            Pure::Binary(Max, a, b) | Pure::Select(_, a, b) => Some(of(a).max(of(b))),
            Pure::Cast(_, a) if !self.kernel.ty(a).is_float() => natural(a),
            _ => None,
        };
        let by_facts =
            self.above(value).map(|fact| of(fact.high).saturating_sub(fact.strict.into()));
        by_facts.chain(by_definition()).fold(ty.mask(), u64::min)
    }
}
