//! Finds what can be decided once for a whole run of threads: a *segment*.
//!
//! Take `x = i % w`, `x > 0` and `a[i - 1]`, for a thread's number `i`. Until `x` wraps, it steps
//! along with `i`; until it reaches a boundary, the comparison is constant; until the end of `a`,
//! the access needs no check. At the start of a segment the code works out the values, and for how
//! many threads all such assumptions hold. That many then run with plain branches, loads and
//! stores; the threads around a boundary run the general code, with masks.

use gpubridge_ir::{
    Axis, BinaryOp::*, Comparison, Index, Inst, Kernel, Memory, Pure, Space, Value,
};
use rustc_hash::FxHashSet;

/// How a value behaves over a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trend {
    Constant,
    /// It is one more for each thread.
    Step,
}

/// An assumption, which holds for some number of threads. The first value of each steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Limit {
    /// It does not wrap.
    NoWrap(Value),
    /// It is below 2³¹, so it converts to a float as an `i32` does.
    Small(Value),
    /// It compares with the second value as it does at first.
    Compare(Comparison, Value, Value),
    /// It is below the second value, or else it is not.
    Below(Value, Value, bool),
    /// It is not negative, and its quotient by the second value, which is positive, stays the same.
    Quotient(Value, Value),
    /// Its bits above so many stay the same.
    HighBits(Value, u32),
    InBounds(Value, Memory),
    /// This constant condition has this truth.
    Is(Value, bool),
}

#[derive(Clone, Copy)]
struct Known {
    trend: Trend,
    /// How many low bits are zero for the first thread of every gang.
    zeros: u32,
    /// Whether it repeats in each block. A boundary then does too, and is not worth a segment.
    local: bool,
}

pub(super) struct Segment<'k> {
    kernel: &'k Kernel,
    definitions: &'k [Option<&'k Pure>],
    lanes: u64,
    /// Without this, only what holds for every gang is found, and there are no limits.
    speculate: bool,
    known: Vec<Option<Known>>,
    /// The values with a trend, each after its operands.
    pub(super) values: Vec<Value>,
    pub(super) limits: Vec<Limit>,
    assumed: FxHashSet<Limit>,
}

impl<'k> Segment<'k> {
    pub(super) fn new(
        kernel: &'k Kernel,
        definitions: &'k [Option<&'k Pure>],
        lanes: usize,
        speculate: bool,
    ) -> Self {
        let mut segment = Self {
            kernel,
            definitions,
            lanes: lanes as u64,
            speculate,
            known: vec![None; kernel.value_count()],
            values: Vec::new(),
            limits: Vec::new(),
            assumed: FxHashSet::default(),
        };
        kernel.body().walk(&mut |inst| match (inst, inst.access()) {
            (&Inst::Let(value, ref op), _) => {
                segment.known[value.index()] = segment.classify(value, op);
                segment.values.extend(segment.trend(value).map(|_| value));
            }
            (Inst::Load { .. } | Inst::Store { .. }, Some(at))
                if matches!(kernel.memory(at.memory).space, Space::Buffer(_))
                    && segment.roams(at.index) =>
            {
                segment.assume(Limit::InBounds(at.index, at.memory));
            }
            (&Inst::Assert { condition, ref args, site }, _)
                if kernel.site(site).indexes
                    && segment.roams(args[0])
                    && segment.trend(condition) == Some(Trend::Constant) =>
            {
                segment.assume(Limit::Is(condition, true));
            }
            _ => {}
        });
        segment
    }

    /// Whether this is an assertion that holds for the whole segment.
    pub(super) fn decides(&self, inst: &Inst) -> bool {
        matches!(*inst, Inst::Assert { condition, .. } if self.assumes(Limit::Is(condition, true)))
    }

    pub(super) fn trend(&self, value: Value) -> Option<Trend> {
        self.known[value.index()].map(|known| known.trend)
    }

    /// Whether it is each thread's place in its gang, as a warp's lane is.
    pub(super) fn is_lane(&self, value: Value, op: &Pure) -> bool {
        let (period, is_aligned) = match *op {
            Pure::Index(Index::Global, Axis::X) => {
                (self.kernel.block().map(|shape| shape.iter().product::<u32>().into()), true)
            }
            Pure::Binary(And, a, mask) => {
                (self.literal(mask).and_then(|mask| mask.checked_add(1)), self.is_aligned(a))
            }
            _ => return false,
        };
        period == Some(self.lanes) && is_aligned && self.trend(value) == Some(Trend::Step)
    }

    /// Whether it steps from a multiple of the lanes in every gang, so that its low bits are the lane's.
    pub(super) fn starts_with_gang(&self, value: Value) -> bool {
        self.is_aligned(value) && self.trend(value) == Some(Trend::Step)
    }

    /// Whether it is a multiple of the lanes for the first thread of every gang.
    fn is_aligned(&self, value: Value) -> bool {
        self.known[value.index()].is_some_and(|k| k.zeros >= self.lanes.next_power_of_two().ilog2())
    }

    /// The accesses that it keeps in bounds.
    pub(super) fn accesses(&self) -> impl Iterator<Item = (Memory, Value)> {
        self.limits.iter().filter_map(|&limit| match limit {
            Limit::InBounds(index, memory) => Some((memory, index)),
            _ => None,
        })
    }

    pub(super) fn assumes(&self, limit: Limit) -> bool {
        self.assumed.contains(&limit)
    }

    /// Whether it steps, through different values in each block.
    fn roams(&self, value: Value) -> bool {
        self.known[value.index()].is_some_and(|known| known.trend == Trend::Step && !known.local)
    }

    fn assume(&mut self, limit: Limit) -> Option<()> {
        if self.speculate && self.assumed.insert(limit) {
            self.limits.push(limit);
        }
        self.speculate.then_some(())
    }

    /// Assumes `limit`, which needs no assuming within a gang if `certain`.
    fn assume_unless(&mut self, certain: bool, limit: Limit) -> Option<()> {
        self.assume(limit).or(certain.then_some(()))
    }

    fn literal(&self, value: Value) -> Option<u64> {
        match self.definitions[value.index()]? {
            Pure::Const(constant) => Some(constant.extended() as u64),
            _ => None,
        }
    }

    fn classify(&mut self, value: Value, op: &Pure) -> Option<Known> {
        let (mut all, mut steps, mut local) = (true, 0, true);
        op.operands(|operand| match self.known[operand.index()] {
            Some(known) => {
                (steps, local) =
                    (steps + u32::from(known.trend == Trend::Step), local && known.local)
            }
            None => all = false,
        });
        if !all {
            return None;
        }
        let of = |value: Value| self.known[value.index()].expect("all are known");
        let in_block = self.kernel.block().is_some();
        let zeros = match *op {
            Pure::Const(constant) => constant.bits().trailing_zeros(),
            Pure::Index(Index::Global, Axis::X) => {
                let zeros = if in_block { self.lanes.ilog2() } else { 0 };
                return Some(Known { trend: Trend::Step, zeros, local: in_block });
            }
            Pure::Arg(_) | Pure::Len(_) | Pure::Index(..) => {
                return Some(Known { trend: Trend::Constant, zeros: 0, local: false });
            }
            Pure::Binary(Add | Sub | And | Rem, a, b) => of(a).zeros.min(of(b).zeros),
            Pure::Binary(Mul, a, b) => (of(a).zeros + of(b).zeros).min(64),
            Pure::Cast(_, a) if self.kernel.ty(a).is_int() => of(a).zeros,
            _ => 0,
        };
        let mut known = Known { trend: Trend::Constant, zeros, local };
        if steps > 0 {
            known.trend = self.follow(value, op, steps)?;
        }
        if let Pure::Binary(op @ (And | Rem), a, b) = *op {
            // A mask's own zeros do not matter, and a short period is as good as a block.
            known.zeros = if op == And { self.known[a.index()]?.zeros } else { zeros };
            known.local |= in_block && self.literal(b).is_some_and(|period| period <= 1024);
        }
        Some(known)
    }

    /// The trend of an operation of which `steps` operands step, and the rest are constant.
    fn follow(&mut self, value: Value, op: &Pure, steps: u32) -> Option<Trend> {
        let ty = self.kernel.ty(value);
        let step = |value: Value| self.trend(value) == Some(Trend::Step);
        match *op {
            Pure::Select(_, yes, no) if step(yes) && step(no) => {}
            Pure::Binary(Sub, ..) if steps == 2 => return Some(Trend::Constant),
            _ if steps > 1 => return None,
            Pure::Binary(Add, ..) => {}
            Pure::Binary(Sub, a, _) if step(a) => {}
            Pure::Bitcast(..) if ty.is_int() => {}
            Pure::Cast(_, a) if ty.is_int() && ty.size() <= self.kernel.ty(a).size() => {}
            Pure::Cast(_, a) if ty.is_int() => {
                self.assume_unless(self.is_aligned(a), Limit::NoWrap(a))?
            }
            Pure::Cast(_, a) if ty.is_float() && self.kernel.ty(a).size() == 8 => {
                return self.assume(Limit::Small(a)).and(None);
            }
            Pure::Select(condition, yes, no) if self.roams(yes) || self.roams(no) => {
                self.assume(Limit::Is(condition, step(yes)))?;
            }
            Pure::Binary(op @ (Min | Max), a, b) if self.roams(a) || self.roams(b) => {
                let (a, b) = if step(a) { (a, b) } else { (b, a) };
                self.assume(Limit::Below(a, b, op == Min))?;
            }
            Pure::Compare(op, a, b) if self.roams(a) || self.roams(b) => {
                self.assume(if step(a) {
                    Limit::Compare(op, a, b)
                } else {
                    Limit::Compare(op.swapped(), b, a)
                })?;
                return Some(Trend::Constant);
            }
            Pure::Binary(op @ (Div | Rem | Shr | And), a, b) if step(a) => {
                let (period, limit) = match (op, self.literal(b)) {
                    (Div | Rem, period) => (period, Limit::Quotient(a, b)),
                    (Shr, Some(count)) if count < ty.bits().min(63).into() => {
                        (Some(1 << count), Limit::HighBits(a, count as u32))
                    }
                    (And, Some(mask)) if mask < ty.mask() >> 1 && (mask + 1).is_power_of_two() => {
                        (Some(mask + 1), Limit::HighBits(a, mask.count_ones()))
                    }
                    _ => return None,
                };
                let whole = self.is_aligned(a)
                    && period.is_some_and(|period| period > 0 && period % self.lanes == 0);
                if !whole && period.is_some_and(|period| period < 4 * self.lanes) {
                    return None;
                }
                self.assume_unless(whole && ty.is_unsigned(), limit)?;
                self.assume(Limit::NoWrap(a));
                return Some(if matches!(op, Div | Shr) { Trend::Constant } else { Trend::Step });
            }
            _ => return None,
        }
        Some(Trend::Step)
    }
}
