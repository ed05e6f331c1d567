//! Choosing the function and the grids that run one launch of a generated kernel.
//!
//! A launch runs in the first of these ways that applies:
//!
//! 1. With 128-bit accesses, if the kernel has a vectorised body and its buffers are aligned.
//! 2. As the proven variant, which has 32-bit indices and lacks the bounds checks that the prover can
//!    decide. That needs a proof for this launch's sizes, lengths and scalars.
//! 3. As the checked variant, split into as many grids as the device's limits require.
//!
//! A launch with a pacer is split further. It can take the first two ways only if the kernel was generated
//! for a GPU with a watchdog.

use std::array::from_fn;
use std::collections::VecDeque;
use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Facts, Variant, prove};
use gpubridge_abstractions::{GridPlan, Launch, Limits, Pacer, Piece, Result};
use parking_lot::Mutex;

use super::CudaArg;
use super::compiler::{Function, Program};
use super::record::RecordAddresses;
use super::work::{LaunchConfig, Work};
use crate::codegen::{Layout, MAX_NARROW_LEN, Parameter};

/// How many proofs a kernel keeps. One iteration of a program may launch it in several ways.
const KEPT_PROOFS: usize = 32;

/// A [`Launch`] whose buffers have been resolved to addresses.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) threads: [u64; 3],
    pub(super) block: Option<[u32; 3]>,
    pub(super) shared_bytes: u32,
    pub(super) args: &'a [CudaArg],
    pub(super) limits: &'a Limits,
    pub(super) pacer: Option<&'a Pacer<'a>>,
}

impl<'a> Request<'a> {
    pub(super) fn new(launch: &Launch<'a>, args: &'a [CudaArg]) -> Self {
        let Launch { threads, block, shared_bytes, limits, pacer, .. } = *launch;
        Self { threads, block, shared_bytes, args, limits, pacer }
    }
}

/// A kernel's latest proofs, since launches tend to repeat. Each is the numbers that it depends on,
/// and whether it succeeded.
#[derive(Default)]
pub(super) struct ProofCache(Mutex<VecDeque<(Vec<u64>, bool)>>);

/// How one launch runs. It is valid only for the arguments that it was made for.
pub(super) struct Dispatch {
    pub(super) layout: Arc<Layout>,
    /// Whether the launch can fault or print.
    pub(super) needs_record: bool,
    function: Function,
    pub(super) plan: GridPlan,
    /// The number of threads that the kernel is told of, along each axis.
    size: [u64; 3],
    /// How many threads take a whole vector of elements each.
    vectors: u64,
}

impl Dispatch {
    /// The proven variant is memory-safe only under three conditions. Its thread ids have 32 bits, so
    /// the launch must be one grid, or pieces that the code places, whose ids fit. So do its indices, and no buffer may be longer than
    /// they reach. And the checks that it lacks must be proved for the very
    /// `size`, lengths and scalars that [`work`](Self::work) passes to it.
    pub(super) fn new(
        program: &Program,
        layout: &Arc<Layout>,
        proofs: &ProofCache,
        request: &Request<'_>,
    ) -> Result<Self> {
        let dispatch = |variant: Variant, plan, size, vectors| {
            let function = program.module.functions[variant as usize];
            let needs_record = layout.reports(variant) && !is_within_buffers(layout, request);
            Ok(Self { layout: layout.clone(), needs_record, function, plan, size, vectors })
        };
        let can_narrow = request.pacer.is_none() || layout.runs_in_pieces;
        let has_32_bit_ids = |plan: &GridPlan| can_narrow && is_one_small_grid(plan);
        if let Some((vectors, threads)) = count_vectors(layout, request) {
            let plan = plan_grid(program, layout, request, [threads, 1, 1])?;
            if has_32_bit_ids(&plan) {
                return dispatch(Variant::Checked, plan, request.threads, vectors);
            }
        }
        let plan = plan_grid(program, layout, request, request.threads)?;
        let size = if layout.kernel.block().is_some() { plan.threads() } else { request.threads };
        let is_proven = has_32_bit_ids(&plan) && proofs.is_proven(layout, request.args, size);
        dispatch(if is_proven { Variant::Proven } else { Variant::Checked }, plan, size, 0)
    }

    /// Whether the launch is split into more than this many grids.
    pub(super) fn has_more_grids_than(&self, count: usize) -> bool {
        self.plan.pieces().nth(count).is_some()
    }

    /// The launch's grids. `args` are those that the dispatch was made for.
    pub(super) fn work(
        &self,
        args: &[CudaArg],
        addresses: RecordAddresses,
    ) -> impl Iterator<Item = Work> {
        self.plan.pieces().map(move |piece| self.grid(piece, args, addresses))
    }

    /// The grid for one piece of its plan.
    pub(super) fn grid(&self, piece: Piece, args: &[CudaArg], addresses: RecordAddresses) -> Work {
        let value = |word: &Parameter| match *word {
            Parameter::Scalar(i) | Parameter::Address(i) | Parameter::Len(i) => match args[i] {
                CudaArg::Scalar(value) => value.extended() as u64,
                CudaArg::Buffer { len, .. } if *word == Parameter::Len(i) => len,
                CudaArg::Buffer { address, .. } => address,
            },
            Parameter::Size(axis) => self.size[axis],
            Parameter::First(axis) => piece.first[axis],
            Parameter::Vectors => self.vectors,
            Parameter::Record => addresses.record,
            Parameter::FaultFlag => addresses.fault_flag,
        };
        let words = self.layout.parameters.iter().map(value).collect();
        let grid = piece.blocks.map(|blocks| blocks as u32);
        let shared_bytes = self.layout.dynamic_shared() as u32;
        let config = LaunchConfig::new(grid, self.plan.block).shared_bytes(shared_bytes);
        Work::Kernel { function: self.function, config, words }
    }
}

/// Whether the kernel is element-wise, and no check of it can fail in this launch. Such a launch is
/// given a null record, and a graph of them needs no collector.
///
/// An element-wise kernel has no loops and does not print, so it uses its record only after a failed
/// check. It indexes buffers only by its thread's x coordinate, and each buffer that it touches is among
/// its limits. If none of those is shorter than the launch, that index is always in bounds.
fn is_within_buffers(layout: &Layout, request: &Request<'_>) -> bool {
    let is_short = |&param: &usize| matches!(request.args[param], CudaArg::Buffer { len, .. } if len < request.threads[0]);
    let vectorized = layout.vectorized.as_ref();
    vectorized.is_some_and(|kernel| !kernel.has_other_checks && !kernel.limits.iter().any(is_short))
}

/// Whether the launch is one grid, in which a thread's position along each axis fits 32 bits.
fn is_one_small_grid(plan: &GridPlan) -> bool {
    plan.pieces().nth(1).is_none() && plan.threads().iter().all(|&n| n <= u32::MAX.into())
}

/// Covers `threads` with blocks that every variant of the kernel can run.
fn plan_grid(
    program: &Program,
    layout: &Layout,
    request: &Request<'_>,
    threads: [u64; 3],
) -> Result<GridPlan> {
    let functions = program.module.functions.iter();
    let function = functions.min_by_key(|f| f.max_threads).unwrap_or(&program.module.functions[0]);
    // A kernel that does not declare its block cannot observe it. So a requested block is ignored if
    // it is too large, and flattened along the axes that the kernel does not read.
    let fits = |block: &[u32; 3]| block.iter().product::<u32>() <= function.max_threads;
    let flatten = |block: [u32; 3]| from_fn(|axis| if layout.axes[axis] { block[axis] } else { 1 });
    let requested = request.block.or(program.block).filter(fits).map(flatten);
    let block = match layout.kernel.block().or(requested) {
        Some(block) => block,
        None => {
            let size = function.block_size(program, GridPlan::count(threads)?);
            let visible = from_fn(|axis| if layout.axes[axis] { threads[axis] } else { 1 });
            GridPlan::choose_block(visible, 1 << size.ilog2(), request.limits)
        }
    };
    GridPlan::new(threads, Some(block), request.limits)
}

/// What a proof knows of an argument: a scalar's bits, or a buffer's length.
fn bits_or_len(arg: &CudaArg) -> u64 {
    match *arg {
        CudaArg::Scalar(value) => value.bits(),
        CudaArg::Buffer { len, .. } => len,
    }
}

/// If the launch can use vector accesses, the number of whole vectors, and the number of threads:
/// one for each vector, and one for each element that is left over.
///
/// A thread that takes a vector makes no bounds checks. That is safe because the vectors end before
/// the least of the launch's size and the lengths and scalars that the kernel compares its index with.
fn count_vectors(layout: &Layout, request: &Request<'_>) -> Option<(u64, u64)> {
    let (vectorized, [elements, 1, 1]) = (layout.vectorized.as_ref()?, request.threads) else {
        return None;
    };
    let lanes = vectorized.lanes as u64;
    let is_aligned = |param: usize| {
        let bytes = lanes * layout.kernel.params()[param].ty.size() as u64;
        matches!(request.args[param], CudaArg::Buffer { address, .. } if address.is_multiple_of(bytes))
    };
    let limits = vectorized.limits.iter().map(|&param| bits_or_len(&request.args[param]));
    let vectors = limits.fold(elements, u64::min) / lanes;
    let aligned = vectorized.buffers.iter().all(|buffer| is_aligned(buffer.param));
    aligned.then_some((vectors, elements - vectors * (lanes - 1)))
}

impl ProofCache {
    /// Whether the checks that the proven variant lacks pass in every thread of this launch, and its
    /// indices reach the end of every buffer.
    ///
    /// The arguments that the claims do not depend on are zeroed in the key, and the prover is given
    /// that key. So a cached answer is the one that the prover would give again.
    fn is_proven(&self, layout: &Layout, args: &[CudaArg], size: [u64; 3]) -> bool {
        let Some(claims) = &layout.claims else { return false };
        if args
            .iter()
            .any(|arg| matches!(*arg, CudaArg::Buffer { len, .. } if len > MAX_NARROW_LEN))
        {
            return false;
        }
        let relevant = |(param, arg)| if claims.depends_on(param) { bits_or_len(arg) } else { 0 };
        let numbers = || args.iter().enumerate().map(relevant).chain(size);
        let is_same = |known: &&(Vec<u64>, bool)| numbers().eq(known.0.iter().copied());
        if let Some(&(_, is_proven)) = self.0.lock().iter().find(is_same) {
            return is_proven;
        }
        let numbers = Vec::from_iter(numbers());
        let facts = Facts { args: &numbers[..args.len()], size, from: [0; 3], to: size };
        let variant = prove(&layout.kernel, claims, &facts).min(Variant::Proven);
        tracing::debug!(kernel = layout.kernel.name(), ?variant, "scheduled");
        let mut kept = self.0.lock();
        kept.truncate(KEPT_PROOFS - 1);
        kept.push_front((numbers, variant == Variant::Proven));
        variant == Variant::Proven
    }
}

#[cfg(test)]
mod tests {
    use gpubridge_abstractions::Generator;
    use gpubridge_abstractions::ir::{Axis, BinaryOp, Builder, Index, Type};

    use super::*;

    #[test]
    fn a_new_seed_needs_no_new_proof() {
        let mut b = Builder::new("seeded");
        let (seed, y) = (b.scalar("seed", Type::U64), b.output("y", Type::U64));
        let (i, key) = (b.index(Index::Global, Axis::X), b.binary_with(BinaryOp::Shr, seed, 32));
        let index = b.binary_with(BinaryOp::Mul, i, 2);
        b.store(y, index, key);
        let (kernel, generator) = (b.finish().unwrap().into(), crate::PtxGenerator);
        let source = generator.generate(&kernel, &Default::default(), &Default::default());
        let layout = source.unwrap().details.unwrap().downcast::<Layout>().unwrap();

        let proofs = ProofCache::default();
        let is_proven = |seed: u64, len| {
            let args = [CudaArg::Scalar(seed.into()), CudaArg::Buffer { address: 0, len }];
            proofs.is_proven(&layout, &args, [100, 1, 1])
        };
        assert!([0, 1, 2, u64::MAX].into_iter().all(|seed| is_proven(seed, 199)));
        assert_eq!(proofs.0.lock().len(), 1);
        assert!(!is_proven(0, 198));
    }
}
