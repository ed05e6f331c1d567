//! The calling convention: what the generator tells the compiler and the executor.

use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant, is_check};
use gpubridge_abstractions::ir::{
    Index, Inst, Kernel, Memory, ParamKind, Pure, Site, Space, Type, Value,
};

use super::wide::Wide;

/// The most shared memory that a function can declare. More has to be asked for at each launch.
const STATIC_SHARED_BYTES: u64 = 48 << 10;

/// The furthest, in elements, that an access can be from the address that it names.
pub(super) const MAX_STEPS: u64 = 1 << 20;

/// The longest buffer that [`Variant::Proven`] can be given, as its indices have 32 bits and a sign.
pub(crate) const SHORT_LEN: u64 = i32::MAX as u64 - MAX_STEPS;

/// The 64-bit words that a launch writes its first fault to, on the device.
pub(crate) mod record {
    /// 0, or one more than a position in [`Layout::checks`](super::Layout::checks).
    pub(crate) const CHECK: usize = 0;
    /// The index that was out of bounds.
    pub(crate) const INDEX: usize = 1;
    /// How many lines were printed.
    pub(crate) const LINES: usize = 2;
    /// Where the log starts, for a kernel that prints. Each line in it is a position in
    /// [`Layout::prints`](super::Layout::prints), and then the bits of the values.
    pub(crate) const WORDS: usize = 4;
    pub(crate) const LOG_WORDS: usize = 1 << 17;
}

/// One parameter of a generated function. The numbers are axes, or positions of the kernel's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    /// A scalar, extended to at least 32 bits.
    Scalar(usize),
    /// A buffer's first element.
    Address(usize),
    /// Its number of elements.
    Len(usize),
    /// The threads of the whole launch.
    Size(usize),
    /// The first block of this piece of the launch.
    First(usize),
    /// How many threads run a whole vector of elements each.
    Vectors,
    /// The launch's [`record`], filled with zeros.
    Record,
    /// A `u32` in the host's memory, which is set when the record gets a fault.
    Bell,
}

/// A kernel, and what its generated functions expect of a launch.
#[derive(Debug)]
pub(crate) struct Layout {
    /// The kernel as it was emitted, which is what proofs are about.
    pub(crate) kernel: Arc<Kernel>,
    /// What the variant [`Variant::Proven`] takes for granted, if there is one.
    pub(crate) claims: Option<Claims>,
    pub(crate) wide: Option<Wide>,
    /// The parameters of both variants.
    pub(crate) words: Vec<Word>,
    /// Along which axes the kernel can tell threads apart. Blocks are flat along the others.
    pub(crate) axes: [bool; 3],
    /// Each place that can fault, and the memory that it indexes unless it is an assertion.
    pub(crate) checks: Vec<(Site, Option<Memory>)>,
    /// Each place that prints, and the types of its values.
    pub(crate) prints: Vec<(Site, Vec<Type>)>,
    proven_can_fault: bool,
}

impl Layout {
    pub(super) fn new(kernel: Arc<Kernel>, claims: Option<Claims>, wide: Option<Wide>) -> Self {
        let (mut checks, mut prints) = (Vec::new(), Vec::new());
        let mut axes = [true, kernel.block().is_some(), kernel.block().is_some()];
        kernel.body().walk(&mut |inst| match inst {
            Inst::Let(_, Pure::Index(Index::Global | Index::GlobalSize, axis)) => {
                axes[*axis as usize] = true;
            }
            Inst::Print { args, site } => prints.push((*site, types(&kernel, args))),
            _ => checks.extend(check(inst)),
        });
        checks.sort_unstable();
        checks.dedup();
        prints.sort_unstable();
        prints.dedup();

        let mut words = Vec::new();
        for (i, param) in kernel.params().iter().enumerate() {
            match param.kind {
                ParamKind::Scalar => words.push(Word::Scalar(i)),
                _ => words.extend([Word::Address(i), Word::Len(i)]),
            }
        }
        words.extend((0..3).filter(|&a| axes[a]).flat_map(|a| [Word::Size(a), Word::First(a)]));
        words.extend(wide.as_ref().map(|_| Word::Vectors));
        if !(checks.is_empty() && prints.is_empty()) {
            words.extend([Word::Record, Word::Bell]);
        }
        let unproven = |inst: &Inst| is_check(inst) && !claims.iter().any(|c| c.covers(inst));
        let proven_can_fault = kernel.any(unproven);
        Self { kernel, claims, wide, words, axes, checks, prints, proven_can_fault }
    }

    /// The functions of the module.
    pub(crate) fn variants(&self) -> impl Iterator<Item = Variant> {
        [Variant::Checked].into_iter().chain(self.claims.as_ref().map(|_| Variant::Proven))
    }

    /// Whether `variant` tests this instruction's index or condition.
    pub(super) fn tests(&self, variant: Variant, inst: &Inst) -> bool {
        let claims = self.claims.as_ref().filter(|_| variant > Variant::Checked);
        is_check(inst) && !claims.is_some_and(|claims| claims.covers(inst))
    }

    pub(super) fn can_fault(&self, variant: Variant) -> bool {
        if variant == Variant::Checked { !self.checks.is_empty() } else { self.proven_can_fault }
    }

    /// Whether a launch of `variant` needs a [`record`].
    pub(crate) fn reports(&self, variant: Variant) -> bool {
        self.can_fault(variant) || !self.prints.is_empty()
    }

    /// The words of each line of the log.
    pub(crate) fn line_words(&self) -> usize {
        1 + self.prints.iter().map(|(_, types)| types.len()).max().unwrap_or(0)
    }

    /// The bytes of shared memory that a launch has to ask for.
    pub(crate) fn dynamic_shared(&self) -> u64 {
        Some(self.kernel.shared_bytes()).filter(|&bytes| bytes > STATIC_SHARED_BYTES).unwrap_or(0)
    }

    /// Where each shared array starts among the block's, and each local one among the thread's; and
    /// the bytes of the local ones.
    pub(super) fn offsets(&self) -> (Vec<u64>, u64) {
        let mut ends = [0, 0];
        let offsets = self.kernel.memories().map(|(_, info)| {
            let (end, len) = match info.space {
                Space::Shared(len) => (&mut ends[0], len),
                Space::Local(len) => (&mut ends[1], len),
                _ => return 0,
            };
            let bytes = (u64::from(len) * info.ty.size() as u64).next_multiple_of(16);
            std::mem::replace(end, *end + bytes)
        });
        (offsets.collect(), ends[1])
    }
}

pub(super) fn types(kernel: &Kernel, values: &[Value]) -> Vec<Type> {
    values.iter().map(|&value| kernel.ty(value)).collect()
}

/// An instruction's entry in [`Layout::checks`], if it can fault.
pub(super) fn check(inst: &Inst) -> Option<(Site, Option<Memory>)> {
    match *inst {
        Inst::Assert { site, .. } => Some((site, None)),
        _ => inst.access().filter(|at| at.checked).map(|at| (at.site, Some(at.memory))),
    }
}
