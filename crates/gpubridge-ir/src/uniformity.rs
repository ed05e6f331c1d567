//! Which values and branches are the same for all the threads of a group.
//!
//! The verifier uses this to refuse barriers that threads could skip, and a SIMD back end to keep
//! values scalar. The walk keeps a frame for each label around it, which says whether some threads
//! may already be waiting there while the others run on. Levels only rise, so repeating the walk
//! reaches a fixed point.

use crate::*;

/// Among which threads something can differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// It is the same for the whole group.
    #[default]
    Uniform,
    /// It is the same within each warp.
    Warp,
    /// It can differ between any two threads.
    Thread,
}

/// The result of the analysis.
#[derive(Debug)]
pub struct Uniformity {
    values: Vec<Level>,
    waits: Vec<Level>,
    arrivals: Vec<Level>,
    collectives: Level,
    /// The first barrier or warp operation that threads could skip, and why.
    skipped: Option<(bool, Site, Site)>,
}

impl Uniformity {
    /// Analyses `kernel` for the threads of a block.
    pub fn in_block(kernel: &Kernel) -> Self {
        Self::in_block_where(kernel, |_| false)
    }

    /// [`in_block`](Self::in_block), supposing that some instructions give each thread another value.
    pub(crate) fn in_block_where(kernel: &Kernel, differs: impl Fn(&Inst) -> bool) -> Self {
        let definitions = kernel.definitions();
        let [width, height, _] = kernel.block.unwrap_or([1; 3]);
        let constant = |value: Value| match definitions[value.index()] {
            Some(Pure::Const(constant)) => Some(constant.bits()),
            _ => None,
        };
        Self::new(kernel, |inst, _| match *inst {
            _ if differs(inst) => Some(Level::Thread),
            Inst::Let(_, Pure::Index(Index::Local | Index::Global, axis)) => {
                let stride = [1, width, width * height][axis as usize];
                Some(match kernel.block {
                    Some(shape) if shape[axis as usize] == 1 => Level::Uniform,
                    _ if stride % WARP == 0 => Level::Warp,
                    _ => Level::Thread,
                })
            }
            Inst::Let(_, Pure::Binary(op @ (BinaryOp::Div | BinaryOp::Shr), a, b)) => {
                let bits = u64::from(kernel.ty(a).bits());
                let divisor =
                    if op == BinaryOp::Shr { 1 << (constant(b)? % bits) } else { constant(b)? };
                let whole = kernel.ty(a).is_unsigned() && divisor % u64::from(WARP) == 0;
                (whole && is_lane_plus_warps(kernel, &definitions, a, 8)).then_some(Level::Warp)
            }
            _ => None,
        })
    }

    /// Analyses `kernel` for a group of the caller's choosing. `source` may give the level of an
    /// instruction's result, seeing the levels so far; it must for the coordinates that differ.
    pub fn new(kernel: &Kernel, source: impl Fn(&Inst, &Self) -> Option<Level>) -> Self {
        let mut jumps = vec![0; kernel.label_count()];
        kernel.body.walk_regions(&mut |region| jumps[region.target.index()] += 1);
        let mut walk = Walk {
            kernel,
            definitions: kernel.definitions(),
            source,
            result: Self {
                values: vec![Level::Uniform; kernel.value_count()],
                waits: vec![Level::Uniform; kernel.label_count()],
                arrivals: vec![Level::Uniform; kernel.label_count()],
                collectives: Level::Uniform,
                skipped: None,
            },
            jumps,
            carried: vec![Vec::new(); kernel.label_count()],
            frames: Vec::new(),
            again: true,
        };
        while std::mem::take(&mut walk.again) {
            walk.frames = vec![Frame::new(Some(Label::RETURN))];
            walk.region(&kernel.body);
        }
        walk.result
    }

    /// The level of a value, among the threads that compute it together.
    pub fn value(&self, value: Value) -> Level {
        self.values[value.index()]
    }

    /// The level at which threads can reach `label` while others are still inside its construct.
    pub fn waits(&self, label: Label) -> Level {
        self.waits[label.index()]
    }

    /// The level at which some threads can arrive without others: at a trip of the loop whose head is
    /// `label`, or at the `if` whose end it is.
    pub fn arrivals(&self, label: Label) -> Level {
        self.arrivals[label.index()]
    }

    /// Whether some threads can skip a barrier or a warp operation that needs them.
    pub(crate) fn skips_a_collective(&self) -> bool {
        self.skipped.is_some()
    }

    /// The level at which some threads can be at a barrier or a warp operation while others are not.
    pub fn collectives(&self) -> Level {
        self.collectives
    }
}

/// Whether, in every warp, `value` is the lane's number plus a multiple of 32 that they share.
fn is_lane_plus_warps(
    kernel: &Kernel,
    definitions: &[Option<&Pure>],
    value: Value,
    depth: u32,
) -> bool {
    /// The factors of x, y and z in the sum, and whether the rest is a shared multiple of 32.
    fn terms(
        kernel: &Kernel,
        definitions: &[Option<&Pure>],
        value: Value,
        depth: u32,
    ) -> Option<([u64; 3], bool)> {
        let of = |value| terms(kernel, definitions, value, depth.checked_sub(1)?);
        let unit = |axis: Axis| std::array::from_fn(|i| u64::from(i == axis as usize));
        let shape = kernel.block?;
        Some(match *definitions[value.index()]? {
            Pure::Const(constant) => ([0; 3], constant.bits() % 32 == 0),
            Pure::Arg(_) | Pure::Len(_) | Pure::Index(Index::Block | Index::GlobalSize, _) => {
                ([0; 3], false)
            }
            Pure::Index(Index::Local, axis) => (unit(axis), true),
            Pure::Index(Index::Global, axis) => (unit(axis), shape[axis as usize] % WARP == 0),
            Pure::Cast(to, a)
                if to.is_int() && kernel.ty(a).is_int() && to.size() <= kernel.ty(a).size() =>
            {
                of(a)?
            }
            Pure::Cast(to, a) if to.is_int() && kernel.ty(a).is_unsigned() => {
                of(a).filter(|_| is_lane_plus_warps(kernel, definitions, a, depth - 1))?
            }
            Pure::Binary(BinaryOp::Add, a, b) => {
                let ((a, whole_a), (b, whole_b)) = (of(a)?, of(b)?);
                (std::array::from_fn(|i| a[i].wrapping_add(b[i])), whole_a && whole_b)
            }
            Pure::Binary(BinaryOp::Mul, a, b) => {
                let (x, c) = [(a, b), (b, a)].into_iter().find_map(|(x, c)| {
                    match definitions[c.index()] {
                        Some(Pure::Const(c)) => Some((x, c.bits())),
                        _ => None,
                    }
                })?;
                let (factors, whole) = of(x)?;
                (factors.map(|factor| factor.wrapping_mul(c)), whole || c % 32 == 0)
            }
            _ => return None,
        })
    }

    let Some((shape, (factors, true))) = kernel.block.zip(terms(kernel, definitions, value, depth))
    else {
        return false;
    };
    let [width, height, _] = shape.map(u64::from);
    let strides = [1, width, width * height];
    // An axis counts lanes as the block's order does, or is the same for the warp.
    (0..3).all(|i| {
        shape[i] == 1 || factors[i] == strides[i] || (strides[i] % 32 == 0 && factors[i] % 32 == 0)
    })
}

/// Refuses a kernel in which threads could skip a barrier or a warp operation.
pub(crate) fn check(kernel: &Kernel) -> Result<(), Error> {
    if !kernel.is_collective() {
        return Ok(());
    }
    // Simplified, so that the same value is seen to be, however it was written.
    let Some((barrier, at, cause)) = Uniformity::in_block(&kernel.rewrite(|_, _| None)).skipped
    else {
        return Ok(());
    };
    let (operation, group) =
        if barrier { ("barrier", "block") } else { ("warp operation", "warp") };
    let [at, cause] = [at, cause].map(|site| kernel.location_or_unknown(site));
    Err(Error::Divergent { kernel: kernel.name().into(), operation, group, at, cause })
}

/// Threads that are set aside: how they differ from the rest, and where they were.
type Waiting = (Level, Site);

#[derive(Clone)]
struct Frame {
    /// None for an arm of an `if`, whose waiting threads are those of the other arm.
    label: Option<Label>,
    is_loop: bool,
    waiting: Waiting,
}

impl Frame {
    fn new(label: Option<Label>) -> Self {
        Self { label, is_loop: false, waiting: (Level::Uniform, Site::UNKNOWN) }
    }
}

struct Walk<'a, F> {
    kernel: &'a Kernel,
    definitions: Vec<Option<&'a Pure>>,
    source: F,
    result: Uniformity,
    /// How many jumps each label has.
    jumps: Vec<u32>,
    /// For each loop's head, who waits in the frames around it after some trip.
    carried: Vec<Vec<Waiting>>,
    frames: Vec<Frame>,
    /// Whether something rose that an earlier part of the walk had read.
    again: bool,
}

impl<F: Fn(&Inst, &Uniformity) -> Option<Level>> Walk<'_, F> {
    fn raise(&mut self, value: Value, level: Level) -> bool {
        let slot = &mut self.result.values[value.index()];
        std::mem::replace(slot, level.max(*slot)) < level
    }

    fn waiting(&self) -> Vec<Waiting> {
        self.frames.iter().map(|frame| frame.waiting).collect()
    }

    fn arrive(&mut self, label: Label) {
        let level = &mut self.result.arrivals[label.index()];
        *level = self.frames.iter().map(|frame| frame.waiting.0).fold(*level, Level::max);
    }

    fn merge(&mut self, other: &[Waiting]) {
        for (frame, &other) in self.frames.iter_mut().zip(other).filter(|(f, o)| f.waiting.0 < o.0)
        {
            frame.waiting = other;
        }
    }

    fn region(&mut self, region: &Region) {
        if !region.insts.iter().all(|inst| self.inst(inst)) {
            return;
        }
        let target = region.target;
        let depth =
            self.frames.iter().rposition(|frame| frame.label == Some(target)).expect("verified");
        let (frame, inner) = self.frames[depth..].split_first_mut().expect("just found");
        let apart = inner.iter().map(|frame| frame.waiting.0).max().unwrap_or_default();
        if frame.waiting.0 < apart {
            frame.waiting = (apart, region.site);
        }
        let waits = &mut self.result.waits[target.index()];
        let is_loop = frame.is_loop;
        self.again |=
            std::mem::replace(waits, apart.max(*waits)) < apart && self.jumps[target.index()] > 1;
        // Threads that arrive apart bring different values, unless all come the same way once.
        let mixes = self.jumps[target.index()] > 1 || inner.iter().any(|frame| frame.is_loop);
        let floor = if mixes { *waits } else { Level::Uniform };
        self.again |= self.pass(&region.args, target, floor) && is_loop;
    }

    fn pass(&mut self, args: &[Value], label: Label, floor: Level) -> bool {
        let pairs = self.kernel.label(label).iter().zip(args);
        pairs.fold(false, |rose, (&param, &arg)| {
            self.raise(param, self.result.value(arg).max(floor)) | rose
        })
    }

    /// Visits an instruction, and says whether control can run on after it.
    fn inst(&mut self, inst: &Inst) -> bool {
        match *inst {
            Inst::Barrier { site } => self.require(Level::Uniform, site),
            Inst::Shuffle { site, .. } | Inst::Ballot { site, .. } => {
                self.require(Level::Warp, site)
            }
            _ => {}
        }
        if let Some(result) = inst.result() {
            let level = (self.source)(inst, &self.result).unwrap_or_else(|| self.derive(inst));
            self.raise(result, level);
        }
        let Some(end) = inst.end() else { return true };
        let outer = self.frames.len();
        self.frames.push(Frame::new(Some(end)));
        match inst {
            Inst::If { condition, then, otherwise, .. } => {
                self.arrive(end);
                let waiting = (self.result.value(*condition), then.site);
                self.frames.push(Frame { waiting, ..Frame::new(None) });
                let before = self.frames.clone();
                self.region(then);
                let after_then = self.waiting();
                self.frames = before;
                self.region(otherwise);
                self.merge(&after_then);
            }
            Inst::Loop { head, init, body, .. } => {
                self.pass(init, *head, Level::Uniform);
                self.merge(&self.carried[head.index()].clone());
                let before = self.waiting();
                self.arrive(*head);
                self.frames.push(Frame { is_loop: true, ..Frame::new(Some(*head)) });
                self.region(body);
                self.frames.pop();
                self.carried[head.index()] = self.waiting();
                self.again |= self.carried[head.index()] != before;
            }
            _ => inst.regions().for_each(|body| self.region(body)),
        }
        self.frames.truncate(outer);
        self.jumps[end.index()] > 0
    }

    fn derive(&self, inst: &Inst) -> Level {
        let mut level = Level::Uniform;
        inst.operands(|&operand| level = level.max(self.result.value(operand)));
        match *inst {
            Inst::Atomic { .. } | Inst::CompareSwap { .. } => Level::Thread,
            Inst::Load { at, .. }
                if matches!(self.kernel.memory(at.memory).space, Space::Local(_)) =>
            {
                Level::Thread
            }
            Inst::Ballot { .. } => Level::Warp,
            Inst::Shuffle { mode, value, lane, .. } => {
                let threads: u32 = self.kernel.block.unwrap_or([1; 3]).iter().product();
                let present = match self.definitions[lane.index()] {
                    _ if threads.is_multiple_of(WARP) => true,
                    Some(Pure::Const(lane)) => (lane.bits() as u32 % WARP) < threads % WARP,
                    _ => false,
                };
                let broadcast =
                    mode == Shuffle::Index && present && self.result.value(lane) <= Level::Warp;
                self.result.value(value).min(if broadcast { Level::Warp } else { Level::Thread })
            }
            _ => level,
        }
    }

    fn require(&mut self, level: Level, site: Site) {
        let apart = self.frames.iter().map(|frame| frame.waiting.0);
        self.result.collectives = apart.fold(self.result.collectives, Level::max);
        if let Some(frame) = self.frames.iter().find(|frame| frame.waiting.0 > level) {
            self.result.skipped.get_or_insert((level == Level::Uniform, site, frame.waiting.1));
        }
    }
}
