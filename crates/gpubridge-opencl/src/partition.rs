//! Divides a launch into boxes of work-groups, and chooses the variant of the kernel that runs each.

use std::array::from_fn;

use gpubridge_abstractions::ir::proof::{Facts, Variant, prove};
use gpubridge_abstractions::{DeviceClass, GridPlan, Limits, Result};
use smallvec::SmallVec;

use crate::codegen::Layout;

/// The size of a work-group, unless the kernel or the launch states one.
const GROUP: u32 = 256;

/// A launch of at least so many threads runs its interior apart from its edges. That takes more calls, but
/// a CPU's driver vectorises only code without guards.
const SPLIT_THREADS: u64 = 1 << 13;

/// A grid of at least so many threads gets groups that divide its width, though that costs a compilation.
const FITTED_THREADS: u64 = 1 << 22;

/// All that a partition depends on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) threads: [u64; 3],
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) limits: Limits,
    /// For each parameter, a scalar's bits or a buffer's length.
    pub(crate) args: SmallVec<[u64; 8]>,
}

/// A box of whole work-groups, and the variant that runs it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    /// The variant's position in the layout.
    pub(crate) entry: usize,
    /// The place of its first work-group in the launch.
    pub(crate) first: [u64; 3],
    pub(crate) plan: GridPlan,
}

/// Parts that together run each thread of a launch once.
#[derive(Debug, Default)]
pub(crate) struct Partition {
    request: Request,
    pub(crate) parts: Vec<Part>,
}

impl Partition {
    /// Whether it is right for `request` too. An argument that no proof looks at, such as a seed, may differ.
    pub(crate) fn is_valid_for(&self, layout: &Layout, request: &Request) -> bool {
        let Request { threads, block, limits, args } = &self.request;
        let agrees = |(param, (a, b))| a == b || !layout.claims.depends_on(param);
        (threads, block, limits) == (&request.threads, &request.block, &request.limits)
            && args.len() == request.args.len()
            && args.iter().zip(&request.args).enumerate().all(agrees)
    }

    /// Each part gets a variant that is proven for a box which contains it. `Interior` does not test for
    /// the edge of the launch, so it also gets only work-groups in which every thread exists.
    pub(crate) fn new(layout: &Layout, request: Request, class: DeviceClass) -> Result<Self> {
        let Request { threads, ref limits, ref args, .. } = request;
        let block = request.block.unwrap_or_else(|| choose_block(threads, limits, class));
        let groups = GridPlan::new(threads, Some(block), limits)?.blocks;
        let scale = |groups: [u64; 3]| from_fn(|axis| groups[axis] * u64::from(block[axis]));
        let proven = |from, to| {
            prove(&layout.kernel, &layout.claims, &Facts { args, size: threads, from, to })
        };
        let mut parts = Vec::new();
        let mut add = |variant, first: [u64; 3], end: [u64; 3]| -> Result<()> {
            let size = from_fn(|axis| end[axis] - first[axis]);
            // A variant that is not listed is the same as the one before it.
            let entry =
                layout.variants.iter().rposition(|&(known, _)| known <= variant).unwrap_or(0);
            if !size.contains(&0) {
                parts.push(Part {
                    entry,
                    first,
                    plan: GridPlan::new(scale(size), Some(block), limits)?,
                });
            }
            Ok(())
        };

        let whole = from_fn(|axis| threads[axis] / u64::from(block[axis]));
        let best = if whole == groups { Variant::Interior } else { Variant::Proven };
        let variant = proven([0; 3], threads).min(best);
        let has_interior =
            layout.variants.last().is_some_and(|&(last, _)| last == Variant::Interior);
        let (mut low, mut high) = ([0; 3], groups);
        let is_worth_splitting =
            class != DeviceClass::Gpu && GridPlan::count(threads)? >= SPLIT_THREADS;
        if variant < Variant::Interior && has_interior && is_worth_splitting {
            // Three boxes are tried for the interior: all the full groups, those less the last along each
            // axis, and those less the first as well.
            let margin = whole.map(|count| u64::from(count > 2));
            let inner = from_fn(|axis| whole[axis] - margin[axis]);
            let interior = [([0; 3], whole), ([0; 3], inner), (margin, inner)].into_iter().find(
                |&(from, to)| {
                    !to.contains(&0) && proven(scale(from), scale(to)) == Variant::Interior
                },
            );
            if let Some((from, to)) = interior {
                for axis in (0..3).rev() {
                    let with = |mut corner: [u64; 3], value| {
                        corner[axis] = value;
                        corner
                    };
                    add(variant, low, with(high, from[axis]))?;
                    add(variant, with(low, to[axis]), high)?;
                    (low[axis], high[axis]) = (from[axis], to[axis]);
                }
                add(Variant::Interior, low, high)?;
                return Ok(Self { request, parts });
            }
        }
        add(variant, low, high)?;
        Ok(Self { request, parts })
    }
}

/// Chooses a work-group's shape. It seldom depends on the launch's exact size, since PoCL compiles once
/// more for each shape.
fn choose_block(threads: [u64; 3], limits: &Limits, class: DeviceClass) -> [u32; 3] {
    if threads[1..] == [1, 1] {
        return GridPlan::choose_block([GROUP.into(), 1, 1], GROUP, limits);
    }
    let coarse = threads.map(|extent| if extent == 1 { 1 } else { extent.max(8) });
    let usual = GridPlan::choose_block(coarse, GROUP, limits);
    // On a CPU, the groups of a ragged edge run down a column, and miss the TLB in each row.
    let is_large = GridPlan::count(threads).is_ok_and(|count| count >= FITTED_THREADS);
    let divides = |width: &u32| threads[0].is_multiple_of((*width).into());
    if class == DeviceClass::Cpu && is_large && !divides(&usual[0]) {
        let mut widths = usual[0]..=limits.block_threads.min(limits.block[0]);
        return widths.rfind(divides).map_or(usual, |width| [width, 1, 1]);
    }
    usual
}

#[cfg(test)]
mod tests {
    use gpubridge_abstractions::ir::{Axis, BinaryOp, Builder, Comparison, Index, Label, Type};

    use super::*;

    /// The variant, the first work-group and the work-groups of each part of a launch of
    /// `if i >= skip { y[i - skip] = i }`.
    fn parts(threads: u64, skip: u64, len: u64, class: DeviceClass) -> Vec<(Variant, u64, u64)> {
        let mut b = Builder::new("count");
        let (first, y) = (b.scalar("skip", Type::U64), b.output("y", Type::U64));
        let i = b.index(Index::Global, Axis::X);
        let skipped = b.compare(Comparison::Lt, i, first);
        b.jump_if(skipped, Label::RETURN);
        let place = b.binary(BinaryOp::Sub, i, first);
        b.store(y, place, i);
        let (layout, _) = Layout::new(b.finish().unwrap().into(), Default::default(), false);
        let request = Request {
            threads: [threads, 1, 1],
            args: [skip, len][..].into(),
            ..Request::default()
        };
        let partition = Partition::new(&layout, request, class).unwrap();
        let describe =
            |part: &Part| (layout.variants[part.entry].0, part.first[0], part.plan.blocks[0]);
        partition.parts.iter().map(describe).collect()
    }

    #[test]
    fn a_new_seed_needs_no_new_partition() {
        let mut b = Builder::new("seeded");
        let (seed, y) = (b.scalar("seed", Type::U64), b.output("y", Type::U64));
        b.store_element(y, seed);
        let (layout, _) = Layout::new(b.finish().unwrap().into(), Default::default(), false);
        let request = |seed, len| Request {
            threads: [100, 1, 1],
            args: [seed, len][..].into(),
            ..Request::default()
        };
        let partition = Partition::new(&layout, request(1, 100), DeviceClass::Cpu).unwrap();
        assert!(partition.is_valid_for(&layout, &request(u64::MAX, 100)));
        assert!(!partition.is_valid_for(&layout, &request(1, 99)));
    }

    #[test]
    fn only_a_large_ragged_grid_on_a_cpu_gets_groups_of_its_own() {
        let limits = Limits::default().block_threads(256);
        let block = |threads, class| choose_block(threads, &limits, class);
        assert_eq!(block([4094, 4094, 1], DeviceClass::Cpu), [178, 1, 1]);
        assert_eq!(block([4094, 4094, 1], DeviceClass::Gpu), [64, 4, 1]);
        for usual in [[4096, 4094, 1], [4094, 100, 1], [4093, 4094, 1]] {
            assert_eq!(block(usual, DeviceClass::Cpu), [64, 4, 1]);
        }
    }

    #[test]
    fn the_variant_with_the_fewest_tests_runs_each_part() {
        use {DeviceClass::*, Variant::*};
        assert_eq!(parts(512, 0, 512, Cpu), [(Interior, 0, 2)]);
        assert_eq!(parts(500, 0, 500, Cpu), [(Proven, 0, 2)]);
        assert_eq!(parts(500, 1, 499, Cpu), [(Proven, 0, 2)]);
        assert_eq!(parts(500, 0, 499, Cpu), [(Checked, 0, 2)]);
        assert_eq!(parts(25601, 0, 25601, Cpu), [(Proven, 100, 1), (Interior, 0, 100)]);
        assert_eq!(parts(25601, 0, 25601, Gpu), [(Proven, 0, 101)]);
        assert_eq!(
            parts(25600, 3, 25596, Cpu),
            [(Checked, 0, 1), (Checked, 99, 1), (Interior, 1, 98)]
        );
    }
}
