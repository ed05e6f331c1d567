//! The calling convention: what the generator tells the compiler and the executor.

use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Index, Inst, Kernel, ParamKind, Pure, Reports, Space};

use super::wide::Wide;

/// The most shared memory that a function can declare. More has to be asked for at each launch.
const STATIC_SHARED_BYTES: u64 = 48 << 10;

/// The furthest, in elements, that an access can be from the address that it names.
pub(super) const MAX_STEPS: u64 = 1 << 20;

/// The longest buffer that [`Variant::Proven`] can be given, as its indices have 32 bits and a sign.
pub(crate) const SHORT_LEN: u64 = i32::MAX as u64 - MAX_STEPS;

/// The 64-bit words that a launch writes its first fault to, on the device.
pub(crate) mod record {
    /// 0, or the [number](super::Reports::number) of the check that failed.
    pub(crate) const CHECK: usize = 0;
    /// How many lines were printed.
    pub(crate) const LINES: usize = 1;
    /// The first of the check's [values](super::Reports::values).
    pub(crate) const VALUES: usize = 2;
    /// Where the log of [lines](super::Reports::print) starts, for a kernel that prints.
    pub(crate) const WORDS: usize = VALUES + gpubridge_abstractions::ir::MAX_SHOWN;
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
    pub(crate) reports: Reports,
    /// For each variant, whether it has a check.
    can_fault: [bool; 2],
}

impl Layout {
    pub(super) fn new(kernel: Arc<Kernel>, claims: Option<Claims>, wide: Option<Wide>) -> Self {
        let mut axes = [true, kernel.block().is_some(), kernel.block().is_some()];
        kernel.body().walk(&mut |inst| {
            if let Inst::Let(_, Pure::Index(Index::Global | Index::GlobalSize, axis)) = *inst {
                axes[axis as usize] = true;
            }
        });

        let mut words = Vec::new();
        for (i, param) in kernel.params().iter().enumerate() {
            match param.kind {
                ParamKind::Scalar => words.push(Word::Scalar(i)),
                _ => words.extend([Word::Address(i), Word::Len(i)]),
            }
        }
        words.extend((0..3).filter(|&a| axes[a]).flat_map(|a| [Word::Size(a), Word::First(a)]));
        words.extend(wide.as_ref().map(|_| Word::Vectors));
        let unproven = |inst: &Inst| inst.is_check() && !claims.iter().any(|c| c.covers(inst));
        let can_fault = [kernel.any(Inst::is_check), kernel.any(unproven)];
        let reports = Reports::new(&kernel);
        if can_fault[0] || reports.line_words() > 0 {
            words.extend([Word::Record, Word::Bell]);
        }
        Self { kernel, claims, wide, words, axes, reports, can_fault }
    }

    /// The functions of the module.
    pub(crate) fn variants(&self) -> impl Iterator<Item = Variant> {
        [Variant::Checked].into_iter().chain(self.claims.as_ref().map(|_| Variant::Proven))
    }

    /// Whether `variant` tests this instruction's index or condition.
    pub(super) fn tests(&self, variant: Variant, inst: &Inst) -> bool {
        let claims = self.claims.as_ref().filter(|_| variant > Variant::Checked);
        inst.is_check() && !claims.is_some_and(|claims| claims.covers(inst))
    }

    pub(super) fn can_fault(&self, variant: Variant) -> bool {
        self.can_fault[usize::from(variant > Variant::Checked)]
    }

    /// Whether a launch of `variant` needs a [`record`].
    pub(crate) fn reports(&self, variant: Variant) -> bool {
        self.can_fault(variant) || self.prints()
    }

    pub(crate) fn prints(&self) -> bool {
        self.reports.line_words() > 0
    }

    /// The bytes of shared memory that a launch has to ask for.
    pub(crate) fn dynamic_shared(&self) -> u64 {
        Some(self.kernel.shared_bytes()).filter(|&bytes| bytes > STATIC_SHARED_BYTES).unwrap_or(0)
    }

    /// Where each shared array starts among the block's, and each local one among the thread's; and
    /// the bytes of the local ones.
    pub(super) fn offsets(&self) -> (Vec<u64>, u64) {
        let mut ends = [0, 0];
        let mut is_used = vec![false; self.kernel.memories().len()];
        self.kernel.body().walk(&mut |inst| {
            inst.access().into_iter().for_each(|at| is_used[at.memory.index()] = true);
        });
        let offsets = self.kernel.memories().map(|(memory, info)| {
            let (end, len) = match info.space {
                Space::Shared(len) => (&mut ends[0], len),
                // The assembler would give each thread a stack for those that have become registers.
                Space::Local(len) if is_used[memory.index()] => (&mut ends[1], len),
                _ => return 0,
            };
            let bytes = (u64::from(len) * info.ty.size() as u64).next_multiple_of(16);
            std::mem::replace(end, *end + bytes)
        });
        (offsets.collect(), ends[1])
    }
}
