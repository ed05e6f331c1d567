//! The work in a launch, counted without running it.
//!
//! The kernel is followed for a whole box of threads at once. Where they would part ways, the box
//! is halved and each half followed again, so `if i < n` costs a few dozen passes whatever `n` is.
//! Where data decides the way, whatever is in the construct that it governs becomes unknown.

mod fact;
mod written;

use smallvec::SmallVec;

use self::fact::{Axes, Fact};
use crate::interval::Interval;
use crate::{
    Builder, Index, Inst, Kernel, Label, MathFn, Passes, Pure, Region, Scalar, Space, Type,
    UnaryOp, Value,
};

/// The most instructions to follow, some tenths of a second's worth, before giving up.
const BUDGET: u64 = 1 << 24;

/// What a launch does. A count is `None` if it depends on data, or would take too long to find.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Bytes of buffers that are read, plus those that are written. For each buffer it is the
    /// accesses or the span of their indices, whichever is less: a reread is left to caches.
    pub bytes: Option<u64>,
    /// Floating-point operations. A multiply-add is two, and a math function those of its usual path.
    pub flops: Option<u64>,
    /// Arithmetic instructions, integer ones too: those on `f64`, and the rest. Arithmetic on
    /// 64-bit indices is left out.
    #[doc(hidden)]
    pub instructions: Option<[u64; 2]>,
}

impl Kernel {
    /// Counts the work of so many `threads`, in whole blocks if it states one. `args` has each
    /// scalar's value, and each buffer's length as a `u64`.
    pub fn count(&self, threads: [u64; 3], args: &[Scalar]) -> Counts {
        if args.len() != self.params().len() {
            return Counts::default();
        }
        let kernel = &self.rewrite(|_, _| None);
        let block = kernel.block().unwrap_or([1; 3]).map(u64::from);
        let mut counter = Counter {
            kernel,
            args,
            threads,
            block,
            facts: vec![Fact::Data; kernel.value_count()],
            region: [[0; 2]; 6],
            tally: Tally::new(args.len()),
            math: Vec::new(),
            budget: BUDGET,
        };
        let mut total = Tally::new(args.len());
        let mut boxes = Vec::from_iter(whole_launch(threads, block));
        while let Some(region) = boxes.pop() {
            (counter.region, counter.tally) = (region, Tally::new(args.len()));
            match counter.follow(kernel.body()) {
                Err(Stop::Exhausted) => return Counts::default(),
                Err(Stop::Divided(axes)) => {
                    boxes.extend(halve(region, axes, block));
                    continue;
                }
                Err(Stop::Unknown) => counter.forget(kernel.body()),
                Ok(_) => {}
            }
            total.add(&counter.tally, region.iter().map(|[low, high]| high - low + 1).product());
        }
        let size = |(param, uses): (&crate::Param, &[Uses; 2])| {
            Some((uses[0].distinct()? + uses[1].distinct()?) * param.ty.size() as u64)
        };
        let Cost { flops, instructions } = total.cost;
        Counts {
            bytes: kernel.params().iter().zip(&total.uses).map(size).sum(),
            flops: (!total.unknown_flops).then_some(flops),
            instructions: (!total.unknown_instructions).then_some(instructions),
        }
    }
}

/// The box of all of a launch's threads, if it has any.
fn whole_launch(threads: [u64; 3], block: [u64; 3]) -> Option<[[u64; 2]; 6]> {
    let sizes = std::array::from_fn(|i| if i < 3 { threads[i] / block[i] } else { block[i - 3] });
    (!sizes.contains(&0)).then(|| sizes.map(|n: u64| [0, n - 1]))
}

/// Halves a box along whichever of `axes` spans the most threads.
fn halve(region: [[u64; 2]; 6], axes: Axes, block: [u64; 3]) -> [[[u64; 2]; 6]; 2] {
    let reach = |&i: &usize| (region[i][1] - region[i][0]) * block.get(i).unwrap_or(&1);
    let axis = (0..6).filter(|i| axes >> i & 1 == 1).max_by_key(reach).unwrap_or(0);
    let ([low, high], mut halves) = (region[axis], [region; 2]);
    let middle = low.midpoint(high);
    (halves[0][axis], halves[1][axis]) = ([low, middle], [middle + 1, high]);
    halves
}

#[derive(Clone, Copy, Default)]
struct Cost {
    flops: u64,
    instructions: [u64; 2],
}

impl Cost {
    fn add(&mut self, other: Self, times: u64) {
        let add = |sum: &mut u64, n: u64| *sum = sum.saturating_add(n.saturating_mul(times));
        add(&mut self.flops, other.flops);
        (0..2).for_each(|i| add(&mut self.instructions[i], other.instructions[i]));
    }
}

/// The reads, or the writes, of one buffer.
#[derive(Clone, Copy)]
struct Uses {
    count: Option<u64>,
    first: u64,
    end: u64,
}

impl Uses {
    fn add(&mut self, other: Self, times: u64) {
        let more = other.count.map(|count| count.saturating_mul(times));
        self.count = self.count.zip(more).map(|(count, more)| count.saturating_add(more));
        (self.first, self.end) = (self.first.min(other.first), self.end.max(other.end));
    }

    fn distinct(&self) -> Option<u64> {
        Some(self.count?.min(self.end.saturating_sub(self.first)))
    }
}

struct Tally {
    cost: Cost,
    unknown_flops: bool,
    unknown_instructions: bool,
    /// For each parameter, its reads and its writes.
    uses: Vec<[Uses; 2]>,
}

impl Tally {
    fn new(params: usize) -> Self {
        let uses = vec![[Uses { count: Some(0), first: u64::MAX, end: 0 }; 2]; params];
        Self { cost: Cost::default(), unknown_flops: false, unknown_instructions: false, uses }
    }

    fn add(&mut self, other: &Self, times: u64) {
        self.cost.add(other.cost, times);
        self.unknown_flops |= other.unknown_flops;
        self.unknown_instructions |= other.unknown_instructions;
        let pairs = self.uses.as_flattened_mut().iter_mut().zip(other.uses.as_flattened());
        pairs.for_each(|(uses, more)| uses.add(*more, times));
    }
}

/// Why a box cannot be followed further.
enum Stop {
    /// Its threads part ways, by these coordinates.
    Divided(Axes),
    /// Data decides the way. The first construct around that no jump leaves takes the blame.
    Unknown,
    Exhausted,
}

struct Counter<'a> {
    kernel: &'a Kernel,
    args: &'a [Scalar],
    threads: [u64; 3],
    block: [u64; 3],
    facts: Vec<Fact>,
    /// The box: the first and the last of each coordinate.
    region: [[u64; 2]; 6],
    /// What each of its threads has done.
    tally: Tally,
    math: Vec<((MathFn, Type), Cost)>,
    budget: u64,
}

impl Counter<'_> {
    /// Follows a region, and gives the label that it jumps to.
    fn follow(&mut self, region: &Region) -> Result<Label, Stop> {
        self.budget =
            self.budget.checked_sub(region.insts.len() as u64 + 1).ok_or(Stop::Exhausted)?;
        for inst in &region.insts {
            let Some(end) = inst.end() else {
                self.step(inst, true);
                continue;
            };
            match self.enter(inst) {
                Ok(target) if target == end => {}
                Err(Stop::Unknown) if inst.escapes().is_empty() => {
                    inst.regions().for_each(|region| self.forget(region));
                    self.kernel.label(end).iter().for_each(|v| self.facts[v.index()] = Fact::Data);
                }
                other => return other,
            }
        }
        self.pass(region.target, &region.args);
        Ok(region.target)
    }

    fn enter(&mut self, construct: &Inst) -> Result<Label, Stop> {
        match construct {
            Inst::If { condition, then, otherwise, .. } => match self.facts[condition.index()] {
                Fact::Known(truth) => self.follow(if truth.bits() != 0 { then } else { otherwise }),
                Fact::Varying(axes, _) => Err(Stop::Divided(axes)),
                Fact::Data => Err(Stop::Unknown),
            },
            Inst::Loop { head, init, body, .. } => {
                self.pass(*head, init);
                loop {
                    match self.follow(body)? {
                        target if target == *head => {}
                        target => return Ok(target),
                    }
                }
            }
            Inst::Block { body, .. } => self.follow(body),
            _ => unreachable!("only constructs have ends"),
        }
    }

    fn pass(&mut self, label: Label, args: &[Value]) {
        let facts: SmallVec<[Fact; 8]> = args.iter().map(|arg| self.facts[arg.index()]).collect();
        let params = self.kernel.label(label).iter();
        params.zip(facts).for_each(|(param, fact)| self.facts[param.index()] = fact);
    }

    /// Notes that `region` runs an unknown number of times.
    fn forget(&mut self, region: &Region) {
        region.walk(&mut |inst| self.step(inst, false));
    }

    /// Counts an instruction, which runs once if it is `certain`.
    fn step(&mut self, inst: &Inst, certain: bool) {
        let fact = match inst {
            Inst::Let(result, op) if certain => self.evaluate(*result, op),
            _ => Fact::Data,
        };
        if let Some(result) = inst.result() {
            self.facts[result.index()] = fact;
        }
        if let Inst::Let(result, op) = inst {
            let cost = self.cost(*result, op, certain && matches!(fact, Fact::Data));
            self.tally.cost.add(cost, 1);
            self.tally.unknown_flops |= !certain && cost.flops > 0;
            self.tally.unknown_instructions |= !certain && cost.instructions != [0; 2];
        }
        if let Some(at) = inst.access()
            && let Space::Buffer(param) = self.kernel.memory(at.memory).space
        {
            let len = self.args[param as usize].bits();
            let span = self.facts[at.index.index()].span();
            let [first, last] = span.map_or([0, len], |span| [span.low as u64, span.high as u64]);
            let count = certain.then_some(1);
            let access = Uses { count, first, end: len.min(last.saturating_add(1)) };
            let [reads, writes] = &mut self.tally.uses[param as usize];
            if !matches!(inst, Inst::Store { .. }) {
                reads.add(access, 1);
            }
            if !matches!(inst, Inst::Load { .. }) {
                writes.add(access, 1);
            }
        }
    }

    fn evaluate(&self, result: Value, op: &Pure) -> Fact {
        match *op {
            Pure::Arg(param) => Fact::Known(self.args[param as usize]),
            Pure::Len(memory) => {
                Fact::Known(self.kernel.memory(memory).len(|param| self.args[param].bits()).into())
            }
            Pure::Index(index, axis) => {
                let i = axis as usize;
                let [per_block, per_thread] = match index {
                    Index::GlobalSize => return Fact::Known(self.threads[i].into()),
                    Index::Global => [self.block[i], 1],
                    Index::Block => [1, 0],
                    Index::Local => [0, 1],
                };
                let (blocks, threads) = (self.region[i], self.region[i + 3]);
                let varies = |[low, high]: [u64; 2], scale| Axes::from(scale > 0 && low < high);
                let axes = varies(blocks, per_block) << i | varies(threads, per_thread) << (i + 3);
                let at = |end: usize| (blocks[end] * per_block + threads[end] * per_thread).into();
                Fact::within(Type::U64, axes, Interval::new(at(0), at(1)))
            }
            _ => Fact::of(op, self.kernel.ty(result), |value| self.facts[value.index()]),
        }
    }

    fn cost(&mut self, result: Value, op: &Pure, on_data: bool) -> Cost {
        let ty = self.kernel.ty(result);
        let &Pure::Math(function, _) = op else { return simple_cost(self.kernel, ty, op, on_data) };
        let known = self.math.iter().find(|(key, _)| *key == (function, ty)).map(|(_, cost)| *cost);
        known.unwrap_or_else(|| {
            let cost = math_cost(function, ty);
            self.math.push(((function, ty), cost));
            cost
        })
    }
}

fn simple_cost(kernel: &Kernel, ty: Type, op: &Pure, on_data: bool) -> Cost {
    let (ty, flops) = match *op {
        Pure::MulAdd(..) => (ty, 2),
        Pure::Unary(UnaryOp::Neg | UnaryOp::Abs, _) | Pure::Select(..) | Pure::Cast(..) => (ty, 0),
        Pure::Unary(..) | Pure::Binary(..) => (ty, u64::from(ty.is_float())),
        Pure::Compare(_, a, _) => (kernel.ty(a), 0),
        _ => return Cost::default(),
    };
    let counts = ty.is_float() || on_data || ty.is_int() && ty != Type::U64;
    Cost { flops, instructions: [ty == Type::F64, counts && ty != Type::F64].map(u64::from) }
}

/// The cost of what a math function runs for every argument. Rare ones take branches besides.
fn math_cost(function: MathFn, ty: Type) -> Cost {
    let mut b = Builder::new("math");
    let mut argument = |_| {
        let input = b.input("x", ty);
        b.load_element(input)
    };
    let args: Vec<_> = (0..function.arity()).map(&mut argument).collect();
    let (result, output) = (b.math(function, &args), b.output("y", ty));
    b.store_element(output, result);
    let kernel = b.finish().expect("it was valid in another kernel").optimize(&Passes::default());
    let mut total = Cost::default();
    for inst in &kernel.body().insts {
        if let Inst::Let(result, op) = inst {
            total.add(simple_cost(&kernel, kernel.ty(*result), op, true), 1);
        }
    }
    total
}
