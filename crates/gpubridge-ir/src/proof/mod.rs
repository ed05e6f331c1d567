//! Proofs, made on the host for each launch, that let it run without checks.
//!
//! A check costs little on a GPU, but its outcome has to be read back, and on a CPU it keeps the
//! driver from vectorising. Most indices depend only on coordinates, lengths and scalars, which the
//! host knows. So when code is generated, [`Claims`] picks the checks and branches that are likely to
//! be provable, and the lean variants leave them out; at a launch, interval arithmetic decides
//! whether those variants may run. A poor pick costs speed, and never safety.

mod dependencies;
mod prover;
mod widths;

use crate::{BinaryOp, Comparison, Index, Inst, Kernel, Label, Pure, Region, Type, UnaryOp, Value};

use self::dependencies::Dependencies;
pub use self::prover::{Facts, prove};
use self::widths::Width;
pub use self::widths::is_modular;

/// One of the functions that a back end generates for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variant {
    /// Right for every launch.
    Checked,
    /// Leaves out the checks that the host can prove.
    Proven,
    /// Also leaves out the tests for the edges of the launch and of the data.
    Interior,
}

impl Variant {
    /// Its name in generated code.
    pub fn entry(self) -> &'static str {
        ["checked", "proven", "interior"][self as usize]
    }
}

/// What the lean variants of a kernel take for granted.
#[derive(Debug)]
pub struct Claims {
    /// For each value, whether the launch's numbers are likely to bound it.
    bounded: Vec<bool>,
    /// For the end of each `if` that tests for an edge, its condition away from the edges.
    guards: Vec<Option<bool>>,
    /// For each `u64` value, how much of it is kept.
    widths: Vec<Width>,
    /// For each value, whether a [race](crate::races) can make it differ between threads.
    contested: Vec<bool>,
    /// For each parameter, whether the prover may look at its argument.
    relevant: Vec<bool>,
}

impl Claims {
    /// Picks the claims for an optimised kernel.
    pub fn new(kernel: &Kernel) -> Self {
        Self::pick(kernel, false)
    }

    /// [`new`](Self::new), for a back end that counts in 32 bits where it can. Its lean variants
    /// must only be given buffers of under 2³¹ elements.
    pub fn narrow(kernel: &Kernel) -> Self {
        Self::pick(kernel, true)
    }

    fn pick(kernel: &Kernel, narrow: bool) -> Self {
        let mut claims = Self {
            bounded: vec![true; kernel.value_count()],
            guards: vec![None; kernel.label_count()],
            widths: vec![Width::Whole; kernel.value_count()],
            contested: crate::races::contested(kernel),
            relevant: Vec::new(),
        };
        let definitions = kernel.definitions();
        claims.find_bounded(kernel, &definitions);
        claims.find_guards(kernel.body(), &definitions, &placed(kernel));
        let mut dependencies = Dependencies::new(kernel, &definitions, &claims);
        if narrow {
            claims.widths = widths::choose(kernel, &claims, &definitions, &mut dependencies);
        }
        Self { relevant: dependencies.params, ..claims }
    }

    /// Whether a proof can depend on the scalar, or the buffer's length, at this position. The
    /// prover never looks at the other arguments, so its answer can be kept while they change.
    pub fn depends_on(&self, param: usize) -> bool {
        self.relevant[param]
    }

    /// The type in which the lean variants keep a value: for some of `u64`, that is `u32`.
    pub fn kept_as(&self, kernel: &Kernel, value: Value) -> Type {
        match kernel.ty(value) {
            Type::U64 if self.widths[value.index()] != Width::Whole => Type::U32,
            ty => ty,
        }
    }

    /// Whether this is a check that the lean variants leave out.
    pub fn covers(&self, inst: &Inst) -> bool {
        match *inst {
            Inst::Assert { condition, .. } => self.bounded[condition.index()],
            _ => inst.access().is_some_and(|at| at.checked && self.bounded[at.index.index()]),
        }
    }

    /// Which way the `if` that has this end goes in the interior of a launch, if that is claimed.
    pub fn guard(&self, end: Label) -> Option<bool> {
        self.guards[end.index()]
    }

    /// Whether it claims the way of any `if`.
    pub fn has_guards(&self) -> bool {
        self.guards.iter().any(Option::is_some)
    }

    /// Starts from every value, and strikes out those that data or a loop can take anywhere.
    fn find_bounded(&mut self, kernel: &Kernel, definitions: &[Option<&Pure>]) {
        let limits = limits(kernel, definitions, &self.contested);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut limit = |bounded: &mut [bool], value: Value, holds: bool| {
                changed |= bounded[value.index()] && !holds;
                bounded[value.index()] &= holds;
            };
            kernel.body().walk(&mut |inst| {
                let bounded = &mut self.bounded;
                if let Some(result) = inst.result() {
                    let holds = is_bounded(kernel, bounded, inst, result);
                    limit(bounded, result, holds);
                }
                if let Inst::Loop { head, init, end, .. } = inst {
                    for (&param, init) in kernel.label(*head).iter().zip(init) {
                        let is_limited = limits[param.index()].iter().any(|l| bounded[l.index()]);
                        let holds = is_limited && bounded[init.index()];
                        limit(bounded, param, holds);
                    }
                    kernel.label(*end).iter().for_each(|&result| limit(bounded, result, false));
                }
            });
            kernel.body().walk_regions(&mut |region| {
                for (&param, arg) in kernel.label(region.target).iter().zip(&region.args) {
                    let holds = self.bounded[arg.index()];
                    limit(&mut self.bounded, param, holds);
                }
            });
        }
    }

    /// A guard is an `if` outside loops that depends on the thread's place, and skips work.
    fn find_guards(&mut self, region: &Region, definitions: &[Option<&Pure>], placed: &[bool]) {
        for inst in region.insts.iter().filter(|inst| !matches!(inst, Inst::Loop { .. })) {
            if let Inst::If { condition, ref then, ref otherwise, end } = *inst {
                let way = then.jumps_to(end) > 0 && then.insts.len() > otherwise.insts.len();
                let provable = self.bounded[condition.index()] && placed[condition.index()];
                if provable && is_usually(definitions, condition, way, 8) {
                    self.guards[end.index()] = Some(way);
                }
            }
            inst.regions().for_each(|region| self.find_guards(region, definitions, placed));
        }
    }
}

/// What each value is compared with, as it is or after a step. Nothing else limits a loop's variable.
fn limits(kernel: &Kernel, definitions: &[Option<&Pure>], contested: &[bool]) -> Vec<Vec<Value>> {
    let mut limits = vec![Vec::new(); kernel.value_count()];
    for (op, &contested) in definitions.iter().zip(contested) {
        let Some(&Pure::Compare(_, a, b)) = op.filter(|_| !contested) else { continue };
        for (value, limit) in [(a, b), (b, a)] {
            limits[value.index()].push(limit);
            let step = definitions[value.index()].into_iter();
            step.for_each(|step| step.operands(|from| limits[from.index()].push(limit)));
        }
    }
    limits
}

/// Whether `result`, which `inst` defines, is likely to be bounded, given its operands.
fn is_bounded(kernel: &Kernel, bounded: &[bool], inst: &Inst, result: Value) -> bool {
    let of = |value: Value| bounded[value.index()];
    let ty = kernel.ty(result);
    match *inst {
        _ if ty.is_float() || ty.is_half() => false,
        Inst::Let(_, Pure::Binary(BinaryOp::And | BinaryOp::Min, a, b)) if ty.is_int() => {
            of(a) || of(b)
        }
        Inst::Let(_, Pure::Binary(BinaryOp::Rem, _, b)) => of(b),
        Inst::Let(_, Pure::Select(_, yes, no)) if ty.is_int() => of(yes) && of(no),
        Inst::Let(_, ref op) => {
            let mut all = true;
            op.operands(|&operand| all &= of(operand));
            all
        }
        _ => false,
    }
}

/// For each value, whether it follows the thread's place in the launch without repeating itself.
fn placed(kernel: &Kernel) -> Vec<bool> {
    let mut placed = vec![false; kernel.value_count()];
    kernel.body().walk(&mut |inst| {
        let Inst::Let(value, op) = inst else { return };
        let mut follows = matches!(op, Pure::Index(Index::Global | Index::Block, _));
        op.operands(|operand| follows |= placed[operand.index()]);
        let repeats = matches!(op, Pure::Binary(BinaryOp::Rem | BinaryOp::And | BinaryOp::Xor, ..));
        placed[value.index()] = follows && !(repeats && kernel.ty(*value).is_int());
    });
    placed
}

/// Whether `condition` could be `way` for nearly all threads, which an equality cannot.
fn is_usually(definitions: &[Option<&Pure>], condition: Value, way: bool, depth: u32) -> bool {
    let of = |value, way| depth > 0 && is_usually(definitions, value, way, depth - 1);
    match definitions[condition.index()] {
        Some(&Pure::Unary(UnaryOp::Not, a)) => of(a, !way),
        Some(&Pure::Binary(BinaryOp::And | BinaryOp::Or, a, b)) => of(a, way) && of(b, way),
        Some(&Pure::Compare(op, ..)) => op != if way { Comparison::Eq } else { Comparison::Ne },
        _ => false,
    }
}
