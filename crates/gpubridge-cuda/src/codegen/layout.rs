//! The calling convention: what the generator tells the compiler and the executor.

use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Index, Inst, Kernel, ParamKind, Pure, Reports, Space};

use super::body::Body;
use super::vector::Vectorized;

/// The most shared memory that a function can declare. More has to be asked for at each launch.
const STATIC_SHARED_BYTES: u64 = 48 << 10;

/// The largest constant, in elements, that an instruction may add to the address in its register.
pub(super) const MAX_OFFSET: u64 = 1 << 20;

/// The longest buffer that [`Variant::Proven`] can be given. Each of its indices, less an offset of up to
/// [`MAX_OFFSET`] either way, must fit an `i32`.
pub(crate) const MAX_NARROW_LEN: u64 = i32::MAX as u64 - MAX_OFFSET;

/// The 64-bit words that a launch writes its first fault to, on the device.
pub(crate) mod record {
    /// 0, or the [number](super::Reports::number) of the check that failed.
    pub(crate) const CHECK: usize = 0;
    /// How many lines were printed.
    pub(crate) const LINES: usize = 1;
    /// The first of the check's [values](super::Reports::values).
    pub(crate) const VALUES: usize = 2;
    /// Where the log of [lines](super::Reports::lines) starts, for a kernel that prints.
    pub(crate) const WORDS: usize = VALUES + gpubridge_abstractions::ir::MAX_SHOWN;
}

/// One parameter of a generated function. The numbers are axes, or positions of the kernel's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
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
    FaultFlag,
}

/// A kernel, and what its generated functions expect of a launch.
#[derive(Debug)]
pub(crate) struct Layout {
    /// The legalised kernel, which each variant is made from and which proofs are about.
    pub(crate) kernel: Arc<Kernel>,
    /// What the variant [`Variant::Proven`] takes for granted, if there is one.
    pub(crate) claims: Option<Claims>,
    pub(crate) vectorized: Option<Vectorized>,
    /// The parameters of both variants.
    pub(crate) parameters: Vec<Parameter>,
    /// Along which axes the kernel can tell threads apart. Blocks are one thread thick along the others.
    pub(crate) axes: [bool; 3],
    /// Whether the code with 32-bit thread ids adds [`Parameter::First`] too, and so can run a launch in
    /// pieces. Only a GPU with a watchdog pays for that addition.
    pub(crate) runs_in_pieces: bool,
    pub(crate) reports: Reports,
    /// Whether `checked` has a check, and whether the last variant has.
    can_fault: [bool; 2],
}

impl Layout {
    pub(super) fn new(
        kernel: Arc<Kernel>,
        claims: Option<Claims>,
        vectorized: Option<Vectorized>,
        bodies: &[Body],
        runs_in_pieces: bool,
    ) -> Self {
        let mut axes = [true, kernel.block().is_some(), kernel.block().is_some()];
        kernel.body().walk(&mut |inst| {
            if let Inst::Let(_, Pure::Index(Index::Global | Index::GlobalSize, axis)) = *inst {
                axes[axis as usize] = true;
            }
        });

        let mut parameters = Vec::new();
        for (i, param) in kernel.params().iter().enumerate() {
            match param.kind {
                ParamKind::Scalar => parameters.push(Parameter::Scalar(i)),
                _ => parameters.extend([Parameter::Address(i), Parameter::Len(i)]),
            }
        }
        parameters.extend(
            (0..3).filter(|&a| axes[a]).flat_map(|a| [Parameter::Size(a), Parameter::First(a)]),
        );
        parameters.extend(vectorized.as_ref().map(|_| Parameter::Vectors));
        let can_fault = [0, bodies.len() - 1].map(|variant| bodies[variant].kernel.can_fault());
        let reports = Reports::new(&kernel);
        if can_fault[0] || reports.prints() {
            parameters.extend([Parameter::Record, Parameter::FaultFlag]);
        }
        Self { kernel, claims, vectorized, parameters, axes, runs_in_pieces, reports, can_fault }
    }

    /// The functions of the module.
    pub(crate) fn variants(&self) -> impl Iterator<Item = Variant> {
        [Variant::Checked].into_iter().chain(self.claims.as_ref().map(|_| Variant::Proven))
    }

    /// Whether a launch of `variant` needs a [`record`].
    pub(crate) fn reports(&self, variant: Variant) -> bool {
        self.can_fault[variant as usize] || self.reports.prints()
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
