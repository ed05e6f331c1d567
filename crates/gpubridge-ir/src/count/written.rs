//! Which elements of an output a launch is sure to write.
//!
//! As for the counts, a box of threads is followed through the kernel, and halved where a guard
//! parts its threads. Here an integer is known exactly or not at all, so that a store which the whole
//! box makes covers a known lattice. What depends on data counts only if both branches do it.

use std::array::from_fn;
use std::ops::Range;

use super::fact::Axes;
use super::{BUDGET, Stop, halve, whole_launch};
use crate::interval::Interval;
use crate::{BinaryOp, Index, Inst, Kernel, Label, Pure, Region, Scalar, Space, Type, Value};

/// An integer's step along each of a box's six coordinates, and last its value in the first thread.
type Line = [i128; 7];

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Known(Scalar),
    Linear(Line),
    /// A condition that a box which is smaller along these coordinates may decide.
    Divided(Axes),
    Unknown,
}

impl Fact {
    fn known(self) -> Option<Scalar> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    fn line(self) -> Option<Line> {
        match self {
            Self::Known(value) if value.ty().is_int() => Some([0, 0, 0, 0, 0, 0, value.integer()]),
            Self::Linear(line) => Some(line),
            _ => None,
        }
    }
}

/// A jump's label and arguments.
type Jump = (Label, Vec<Fact>);

impl Kernel {
    /// Runs of the output at position `param` that a launch which does not fail writes, whatever its
    /// buffers hold. It may write more. `args` has each scalar's value and each buffer's length.
    #[doc(hidden)]
    pub fn surely_written(
        &self,
        param: usize,
        threads: [u64; 3],
        args: &[Scalar],
    ) -> Vec<Range<u64>> {
        let block = self.block().unwrap_or([1; 3]).map(u64::from);
        let mut tracer = Tracer {
            kernel: self,
            target: Space::Buffer(param as u32),
            args,
            threads,
            block,
            region: [[0; 2]; 6],
            facts: vec![Fact::Unknown; self.value_count()],
            stores: Vec::new(),
            budget: BUDGET / 64,
        };
        let (mut boxes, mut lattices) = (Vec::from_iter(whole_launch(threads, block)), Vec::new());
        while let Some(region) = boxes.pop() {
            tracer.region = region;
            tracer.stores.clear();
            match tracer.follow(self.body()) {
                Err(Stop::Exhausted) => break,
                Err(Stop::Divided(axes)) => boxes.extend(halve(region, axes, block)),
                _ => lattices.extend(tracer.stores.iter().map(|line| Lattice::new(line, region))),
            }
        }
        Lattice::runs(lattices)
    }
}

/// Copies of a run of elements, as many as each count and as far apart as each step.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lattice {
    /// Steps and counts, the longest step first.
    copies: Vec<(u64, u64)>,
    run: [u64; 2],
}

impl Lattice {
    fn new(index: &Line, region: [[u64; 2]; 6]) -> Self {
        let axes = index.iter().zip(region).filter(|(step, _)| **step != 0);
        let copies = axes.map(|(step, [low, high])| (step.unsigned_abs() as u64, high - low + 1));
        let mut copies: Vec<_> = copies.collect();
        copies.sort_unstable_by(|a, b| b.cmp(a));
        let first = span(index, region).low as u64;
        Self { copies, run: [first, first.saturating_add(1)] }
    }

    /// Joins neighbours of one shape, and closes up copies that touch, until neither helps.
    fn runs(mut lattices: Vec<Self>) -> Vec<Range<u64>> {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            lattices.sort_unstable();
            lattices.dedup_by(|next, kept| {
                let joins = next.copies == kept.copies && next.run[0] <= kept.run[1];
                kept.run[1] = if joins { kept.run[1].max(next.run[1]) } else { kept.run[1] };
                joins
            });
            for Self { copies, run: [start, end] } in &mut lattices {
                while let Some((step, count)) = copies.pop_if(|(step, _)| *step <= *end - *start) {
                    (*end, changed) = (end.saturating_add(step * (count - 1)), true);
                }
            }
        }
        let whole = lattices.into_iter().filter(|lattice| lattice.copies.is_empty());
        whole.map(|Self { run: [start, end], .. }| start..end).collect()
    }
}

/// The least and the greatest value in a box.
fn span(line: &Line, region: [[u64; 2]; 6]) -> Interval {
    line.iter().zip(region).fold(Interval::point(line[6]), |span, (step, [low, high])| {
        let reach = step.saturating_mul((high - low).into());
        Interval::new(span.low.saturating_add(reach.min(0)), span.high.saturating_add(reach.max(0)))
    })
}

struct Tracer<'a> {
    kernel: &'a Kernel,
    target: Space,
    args: &'a [Scalar],
    threads: [u64; 3],
    block: [u64; 3],
    region: [[u64; 2]; 6],
    facts: Vec<Fact>,
    /// The indices at which every thread of the box has stored to the target.
    stores: Vec<Line>,
    budget: u64,
}

impl Tracer<'_> {
    fn fact(&self, value: Value) -> Fact {
        self.facts[value.index()]
    }

    fn jump(&self, label: Label, args: &[Value]) -> Jump {
        (label, args.iter().map(|&arg| self.fact(arg)).collect())
    }

    /// Gives a label's parameters their facts. Those that get none are unknown.
    fn arrive(&mut self, (label, facts): Jump) {
        for (i, param) in self.kernel.label(label).iter().enumerate() {
            self.facts[param.index()] = facts.get(i).copied().unwrap_or(Fact::Unknown);
        }
    }

    /// The index at which `inst` stores to the target, if it does.
    fn store(&self, inst: &Inst) -> Option<Value> {
        let Inst::Store { at, .. } = inst else { return None };
        (self.kernel.memory(at.memory).space == self.target).then_some(at.index)
    }

    fn follow(&mut self, region: &Region) -> Result<Jump, Stop> {
        self.budget =
            self.budget.checked_sub(region.insts.len() as u64 + 1).ok_or(Stop::Exhausted)?;
        for inst in &region.insts {
            if let Inst::Let(result, op) = inst {
                self.facts[result.index()] = self.evaluate(op, self.kernel.ty(*result));
            }
            self.stores.extend(self.store(inst).and_then(|index| self.fact(index).line()));
            let Some(end) = inst.end() else { continue };
            match self.enter(inst) {
                Ok(jump) if jump.0 == end => self.arrive(jump),
                Err(Stop::Unknown) if inst.escapes().is_empty() => self.arrive((end, Vec::new())),
                other => return other,
            }
        }
        Ok(self.jump(region.target, &region.args))
    }

    fn enter(&mut self, construct: &Inst) -> Result<Jump, Stop> {
        match construct {
            Inst::If { condition, then, otherwise, .. } => match self.fact(*condition) {
                Fact::Known(truth) => self.follow(if truth.bits() != 0 { then } else { otherwise }),
                Fact::Divided(axes) => Err(Stop::Divided(axes)),
                _ => self.follow_both([then, otherwise]),
            },
            Inst::Loop { head, init, body, .. } => {
                let mut stores = false;
                body.walk(&mut |inst| stores |= self.store(inst).is_some());
                if !stores {
                    return Err(Stop::Unknown);
                }
                let mut jump = self.jump(*head, init);
                while jump.0 == *head {
                    self.arrive(jump);
                    jump = self.follow(body)?;
                }
                Ok(jump)
            }
            Inst::Block { body, .. } => self.follow(body),
            _ => unreachable!("only constructs have ends"),
        }
    }

    /// Keeps what two arms have in common.
    fn follow_both(&mut self, arms: [&Region; 2]) -> Result<Jump, Stop> {
        let before = self.stores.len();
        let [(first, one), (second, mut other)] =
            arms.map(|arm| (self.follow(arm), self.stores.split_off(before)));
        other.sort_unstable();
        self.stores.extend(one.into_iter().filter(|index| other.binary_search(index).is_ok()));
        match (first, second) {
            (Ok((label, one)), Ok((same, other))) if label == same => {
                let common = |(a, b)| if a == b { a } else { Fact::Unknown };
                Ok((label, one.into_iter().zip(other).map(common).collect()))
            }
            (Err(stop @ (Stop::Divided(_) | Stop::Exhausted)), _) | (_, Err(stop)) => Err(stop),
            _ => Err(Stop::Unknown),
        }
    }

    fn evaluate(&self, op: &Pure, ty: Type) -> Fact {
        if let Some(value) = op.evaluate(|value| self.fact(value).known()) {
            return Fact::Known(value);
        }
        let is = |value, truth: bool| self.fact(value) == Fact::Known(truth.into());
        let fact = match *op {
            Pure::Arg(param) => Some(Fact::Known(self.args[param as usize])),
            Pure::Len(memory) => match self.kernel.memory(memory).space {
                Space::Buffer(param) => Some(Fact::Known(self.args[param as usize])),
                _ => None,
            },
            Pure::Select(test, yes, _) if is(test, true) => Some(self.fact(yes)),
            Pure::Select(test, _, no) if is(test, false) => Some(self.fact(no)),
            Pure::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) if ty == Type::Bool => {
                let decisive = op == BinaryOp::Or;
                (is(a, decisive) || is(b, decisive)).then(|| Fact::Known(decisive.into()))
            }
            Pure::Compare(op, a, b) => self.combine(BinaryOp::Sub, a, b).map(|gap| {
                let axes = (0..6).fold(0, |axes, i| axes | Axes::from(gap[i] != 0) << i);
                match Interval::compare(op, span(&gap, self.region), Interval::point(0)) {
                    Interval { low, high } if low == high => Fact::Known((low == 1).into()),
                    _ => Fact::Divided(axes),
                }
            }),
            _ => self.line(op).filter(|_| ty.is_int()).and_then(|line| {
                let (span, all) = (span(&line, self.region), Interval::all(ty));
                (span.join(all) == all).then(|| match span.low == span.high {
                    true => Fact::Known(Scalar::from_bits(ty, span.low as u64)),
                    false => Fact::Linear(line),
                })
            }),
        };
        fact.unwrap_or_else(|| {
            let mut axes = 0;
            op.operands(|&value| {
                if let (Fact::Divided(more), Type::Bool) = (self.fact(value), ty) {
                    axes |= more;
                }
            });
            if axes == 0 { Fact::Unknown } else { Fact::Divided(axes) }
        })
    }

    /// The result of an operation on integers, before any wrapping.
    fn line(&self, op: &Pure) -> Option<Line> {
        match *op {
            Pure::Index(index, axis) => {
                let (axis, mut line) = (axis as usize, [0; 7]);
                let scales = match index {
                    Index::GlobalSize => return Fact::Known(self.threads[axis].into()).line(),
                    Index::Global => [self.block[axis], 1],
                    Index::Block => [1, 0],
                    Index::Local => [0, 1],
                };
                for (i, scale) in [axis, axis + 3].into_iter().zip(scales) {
                    let [low, high] = self.region[i];
                    line[i] = if low < high { scale.into() } else { 0 };
                    line[6] += i128::from(low * scale);
                }
                Some(line)
            }
            Pure::Cast(_, a) | Pure::Bitcast(_, a) => self.fact(a).line(),
            Pure::Binary(op, a, b) => self.combine(op, a, b),
            _ => None,
        }
    }

    fn combine(&self, op: BinaryOp, a: Value, b: Value) -> Option<Line> {
        let bits = self.kernel.ty(a).bits().into();
        let (a, b) = (self.fact(a).line()?, self.fact(b).line()?);
        let is_fixed = |line: Line| line[..6] == [0; 6];
        let scale = |line: Line, by: i128| Some(line.map(|n| n.saturating_mul(by)));
        match op {
            BinaryOp::Add => Some(from_fn(|i| a[i] + b[i])),
            BinaryOp::Sub => Some(from_fn(|i| a[i] - b[i])),
            BinaryOp::Mul if is_fixed(a) => scale(b, a[6]),
            BinaryOp::Mul if is_fixed(b) => scale(a, b[6]),
            BinaryOp::Shl if is_fixed(b) && (0..bits).contains(&b[6]) => scale(a, 1 << b[6]),
            _ => None,
        }
    }
}
