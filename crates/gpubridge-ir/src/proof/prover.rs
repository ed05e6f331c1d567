//! Follows intervals through a kernel, for one box of one launch's threads.
//!
//! The walk knows the conditions of the branches that it is within, and works out a value only when
//! a check asks for it, so a condition also narrows what was computed ahead of its branch. A loop's
//! variables start as their first values, and each side that a trip crosses is given up; the walk
//! repeats until none is. Loads, floats and a loop's results can be anything, which covers all that
//! an earlier fault can do to a thread. So can every argument that the claims do not depend on, and
//! nothing is learned of a value that a [race](crate::races) can make differ between threads.

use crate::{
    BinaryOp, Index, Inst, Kernel, Label, Memory, Pure, Region, Scalar, Space, Type, UnaryOp, Value,
};

use super::{Claims, Variant, Width};
use crate::interval::Interval;

/// How many operations back the prover looks.
const DEPTH: u32 = 48;

/// What is known of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// For each parameter, a scalar's bits or a buffer's length.
    pub args: &'a [u64],
    /// The threads of the whole launch.
    pub size: [u64; 3],
    /// The first of the threads in question, along each axis.
    pub from: [u64; 3],
    /// The one past their last.
    pub to: [u64; 3],
}

/// The leanest variant whose claims all hold.
pub fn prove(kernel: &Kernel, claims: &Claims, facts: &Facts<'_>) -> Variant {
    let values = kernel.value_count();
    let mut prover = Prover {
        kernel,
        claims,
        facts,
        definitions: kernel.definitions(),
        params: vec![Interval::EMPTY; values],
        known: vec![Interval::ANY; values],
        undo: Vec::new(),
        memo: vec![(0, Interval::ANY); values],
        epoch: 1,
        heads: vec![false; kernel.label_count()],
        reached: vec![false; kernel.label_count()],
        best: Variant::Interior,
        again: true,
    };
    while std::mem::take(&mut prover.again) && prover.best > Variant::Checked {
        prover.region(kernel.body());
    }
    prover.best
}

struct Prover<'a> {
    kernel: &'a Kernel,
    claims: &'a Claims,
    facts: &'a Facts<'a>,
    definitions: Vec<Option<&'a Pure>>,
    /// For each parameter of a label, the hull of all that has been passed for it.
    params: Vec<Interval>,
    /// What the enclosing conditions say of each value, and what they said before.
    known: Vec<Interval>,
    undo: Vec<(Value, Interval)>,
    /// Each value's interval, which is current if it has the number `epoch`.
    memo: Vec<(u64, Interval)>,
    epoch: u64,
    /// For each label, whether it is the head of a loop, and whether any jump to it can run.
    heads: Vec<bool>,
    reached: Vec<bool>,
    best: Variant,
    again: bool,
}

impl Prover<'_> {
    fn region(&mut self, region: &Region) {
        let mark = self.undo.len();
        if region.insts.iter().all(|inst| self.inst(inst)) {
            self.pass(region.target, &region.args, self.heads[region.target.index()]);
        }
        self.forget(mark);
    }

    /// Visits an instruction, and says whether control can run on after it.
    fn inst(&mut self, inst: &Inst) -> bool {
        match *inst {
            Inst::Let(value, _) => self.check_width(value, value),
            Inst::If { condition, ref then, ref otherwise, end } => {
                for (arm, way) in [(then, true), (otherwise, false)] {
                    let mark = self.undo.len();
                    if self.assume(condition, way, DEPTH) {
                        if self.claims.guard(end) == Some(!way) {
                            self.best = self.best.min(Variant::Proven);
                        }
                        self.region(arm);
                    }
                    self.forget(mark);
                }
                let arms = [(then, false), (otherwise, true)];
                let only = arms.into_iter().find(|(arm, _)| arm.jumps_to(end) == 0);
                return self.reached[end.index()]
                    && only.is_none_or(|(_, way)| self.assume(condition, way, DEPTH));
            }
            Inst::Loop { head, ref init, ref body, end } => {
                self.heads[head.index()] = true;
                self.pass(head, init, false);
                self.region(body);
                for &result in self.kernel.label(end) {
                    self.params[result.index()] = Interval::ANY;
                }
            }
            Inst::Block { ref body, end } => {
                self.region(body);
                return self.reached[end.index()];
            }
            _ if self.claims.covers(inst) && !self.passes(inst) => self.best = Variant::Checked,
            _ => {}
        }
        self.best > Variant::Checked
    }

    fn passes(&mut self, check: &Inst) -> bool {
        match (check, check.access()) {
            (&Inst::Assert { condition, .. }, _) => self.range(condition, DEPTH).low > 0,
            (_, Some(at)) => self.range(at.index, DEPTH).high < self.len(at.memory).low,
            _ => false,
        }
    }

    /// Holds `value` to what is claimed of the width of `holder`.
    fn check_width(&mut self, holder: Value, value: Value) {
        let room = self.room(holder);
        if room != Interval::ANY && self.range(value, DEPTH).high > room.high {
            self.best = Variant::Checked;
        }
    }

    /// What a value is claimed to fit in.
    fn room(&self, value: Value) -> Interval {
        match self.claims.widths[value.index()] {
            Width::Claimed => Interval::all(Type::U32),
            Width::Whole | Width::Low => Interval::ANY,
        }
    }

    /// Adds `args` to what a label's parameters can be. A loop's next trip widens them at once.
    fn pass(&mut self, label: Label, args: &[Value], widen: bool) {
        self.reached[label.index()] = true;
        for (&param, &arg) in self.kernel.label(label).iter().zip(args) {
            self.check_width(param, arg);
            let (old, new) = (self.params[param.index()], self.range(arg, DEPTH));
            let mut hull = old.join(new);
            if new.is_empty() || hull == old {
                continue;
            }
            if widen {
                hull.low = if hull.low < old.low { i128::MIN } else { old.low };
                hull.high = if hull.high > old.high { i128::MAX } else { old.high };
            }
            self.params[param.index()] = hull;
            self.again |= widen;
            self.epoch += 1;
        }
    }

    /// Learns that `condition` is `way`, and says whether it can be.
    fn assume(&mut self, condition: Value, way: bool, depth: u32) -> bool {
        let range = self.range(condition, DEPTH);
        if range.low == range.high || depth == 0 || self.claims.contested[condition.index()] {
            return !range.meet(Interval::point(way)).is_empty();
        }
        self.narrow(condition, Interval::point(way));
        match self.definitions[condition.index()] {
            Some(&Pure::Unary(UnaryOp::Not, a)) => self.assume(a, !way, depth - 1),
            Some(&Pure::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b))
                if way == (op == BinaryOp::And) =>
            {
                self.assume(a, way, depth - 1) && self.assume(b, way, depth - 1)
            }
            Some(&Pure::Compare(op, a, b)) if self.kernel.ty(a).is_int() => {
                let op = if way { op } else { op.inverted() };
                let [x, y] = [a, b].map(|value| self.range(value, DEPTH));
                if x.is_empty() || y.is_empty() {
                    return false;
                }
                self.narrow(a, x.given(op, y));
                self.narrow(b, y.given(op.swapped(), x));
                true
            }
            _ => true,
        }
    }

    fn narrow(&mut self, value: Value, to: Interval) {
        if self.claims.contested[value.index()] {
            return;
        }
        let known = &mut self.known[value.index()];
        self.undo.push((value, std::mem::replace(known, known.meet(to))));
        self.epoch += 1;
        // A cast that changes none of its operand's values passes the knowledge on.
        if let Some(&Pure::Cast(ty, a)) = self.definitions[value.index()]
            && ty.is_int()
            && self.kernel.ty(a).is_int()
            && self.range(a, DEPTH).join(Interval::all(ty)) == Interval::all(ty)
        {
            let known = &mut self.known[a.index()];
            self.undo.push((a, std::mem::replace(known, known.meet(to))));
            self.epoch += 1;
        }
    }

    fn forget(&mut self, mark: usize) {
        for (value, before) in self.undo.drain(mark..).rev() {
            self.known[value.index()] = before;
            self.epoch += 1;
        }
    }

    /// What a scalar argument of type `ty`, or a buffer's length, can be.
    fn argument(&self, param: u32, ty: Type) -> Interval {
        match self.claims.depends_on(param as usize) {
            true => Interval::of(Scalar::from_bits(ty, self.facts.args[param as usize])),
            false => Interval::all(ty),
        }
    }

    fn len(&self, memory: Memory) -> Interval {
        let info = self.kernel.memory(memory);
        match info.space {
            Space::Buffer(param) => self.argument(param, Type::U64),
            _ => Interval::point(info.fixed_len().unwrap_or(0)),
        }
    }

    /// What a value can be here. It is empty only where control cannot get.
    fn range(&mut self, value: Value, depth: u32) -> Interval {
        let ty = self.kernel.ty(value);
        if ty.is_float() || ty.is_half() {
            return Interval::ANY;
        }
        if self.memo[value.index()].0 != self.epoch {
            let derived = match self.definitions[value.index()] {
                Some(op) if depth > 0 => self.derive(op, ty, depth - 1),
                // All that is passed for it is held to its claim.
                None if !self.params[value.index()].is_empty() => {
                    self.params[value.index()].meet(self.room(value))
                }
                _ => Interval::ANY,
            };
            let range = derived.meet(Interval::all(ty)).meet(self.known[value.index()]);
            self.memo[value.index()] = (self.epoch, range);
        }
        self.memo[value.index()].1
    }

    fn derive(&mut self, op: &Pure, ty: Type, depth: u32) -> Interval {
        let (mut operands, mut count) = ([Interval::ANY; 3], 0);
        let mut integers = true;
        op.operands(|&operand| {
            integers &= self.kernel.ty(operand).is_int() || self.kernel.ty(operand) == Type::Bool;
            operands[count] = self.range(operand, depth);
            count += 1;
        });
        let [a, b, c] = operands;
        match *op {
            _ if !integers => Interval::ANY,
            _ if operands.iter().any(|operand| operand.is_empty()) => Interval::EMPTY,
            Pure::Const(constant) => Interval::of(constant),
            Pure::Arg(i) => self.argument(i, ty),
            Pure::Len(memory) => self.len(memory),
            Pure::Index(index, axis) => self.coordinate(index, axis as usize),
            Pure::Unary(UnaryOp::Not, _) => Interval::new(!a.high, !a.low).wrap(ty),
            Pure::Unary(UnaryOp::Neg, _) => Interval::new(-a.high, -a.low).wrap(ty),
            Pure::Unary(UnaryOp::Abs, _) => Interval::new(0, a.high.max(-a.low)).wrap(ty),
            Pure::Unary(UnaryOp::LeadingZeros | UnaryOp::CountOnes, _) => {
                Interval::new(0, ty.bits().into())
            }
            Pure::Binary(op, ..) => Interval::binary(op, ty, a, b),
            Pure::Compare(op, ..) => Interval::compare(op, a, b),
            Pure::Select(..) if a.low == a.high => [c, b][a.low as usize],
            Pure::Select(..) => b.join(c),
            Pure::Cast(..) | Pure::Bitcast(..) if ty.is_int() => a.wrap(ty),
            _ => Interval::ANY,
        }
    }

    fn coordinate(&self, index: Index, axis: usize) -> Interval {
        let extent = self.kernel.block().map_or(1, |block| i128::from(block[axis]));
        let (low, high) = (i128::from(self.facts.from[axis]), i128::from(self.facts.to[axis]) - 1);
        match index {
            Index::Global => Interval::new(low, high),
            Index::GlobalSize => Interval::point(self.facts.size[axis]),
            Index::Local => Interval::new(0, extent - 1),
            Index::Block => Interval::new(low / extent, high / extent),
        }
    }
}
