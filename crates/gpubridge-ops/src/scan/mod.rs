//! Running sums.
//!
//! The segments are summed, those sums give each segment its offsets, and then each segment is
//! scanned from those. That reads the input twice, but no block waits for another. On the CPU, a
//! few short rows are scanned in one pass.
//!
//! Float sums of non-negative values must never fall, and must stay put at a zero. That holds if, at
//! every level, a part is scanned by itself and then the last result of the part before, to the bit,
//! is added to each of its results. From the smallest up, the parts are:
//!
//! | Part | Holds |
//! |---|---|
//! | a run | 32 elements, in halves, and halves of those, as a warp scans them |
//! | a segment | 32 runs |
//! | a group | 32 segments |
//! | a tier | 32 groups |
//! | a row | any number of tiers |
//!
//! So a segment has three offsets, which cannot be added to each other first, and its sum has to be
//! computed in the very order of its scan.

mod columns;
mod kernels;
mod serial;

use gpubridge_core::ir::text::Reduction;
use gpubridge_core::operation::{Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Completion, Operation, Result, Schedule, Type, Untyped};

use self::columns::Columns;
use self::kernels::{offset_segments, offset_tiers, scan_segments, scan_short, sum_segments};
use self::serial::{scan_alone, scan_along, scan_narrow};
use crate::Reducible;
use crate::arrays::moving::along;
use crate::arrays::named::{ANY_AXIS, give};
use crate::reduce::{Fold, SPAN, partials};
use crate::segments::{BY_ROW, Rows, SEGMENT, SHORT_SAMPLE, block_for_each_row, cores, warps};
use crate::types::is_real;

/// The running sums.
pub static SCAN: Operation = Operation::new("scan", "The running sums", scan)
    .writes_everything()
    .inputs(&["x"])
    .attributes(&[("exclusive", "true to leave each element out of its own sum"), ANY_AXIS, BY_ROW])
    .short_sample(SHORT_SAMPLE);

pub(crate) fn scan(plan: &mut Plan<'_>) -> Result<()> {
    let (rows, outer) = Rows::of(plan)?;
    let shift = usize::from(plan.number("exclusive")?.unwrap_or(false));
    let ty = plan.output_type(Reduction::Sum.result_type(plan.ty(0)), |ty| ty != Type::Bool)?;
    let (lines, shape) = match plan.number(ANY_AXIS.0)? {
        None => (Lines::Rows(rows), [outer, &[rows.len]].concat()),
        Some(axis) => match Lines::along(plan, axis) {
            Some(lines) => (lines, plan.shape(0).to_vec()),
            None => return give(plan, as_rows(&plan.array(0), axis, shift == 1, ty)),
        },
    };
    let (x, y) = (&plan.expr(0).cast_to(ty), plan.output(ty, &shape)?);
    match if is_real(ty) { ty } else { ty.unsigned() } {
        Type::U8 => lines.scan::<u32, u8>(plan, x, shift, y.reinterpret()?),
        Type::U16 => lines.scan::<u32, u16>(plan, x, shift, y.reinterpret()?),
        Type::U32 => lines.scan::<u32, u32>(plan, x, shift, y.reinterpret()?),
        Type::F16 => lines.scan::<f32, f16>(plan, x, shift, y.typed()?),
        Type::BF16 => lines.scan::<f32, bf16>(plan, x, shift, y.typed()?),
        Type::F32 => lines.scan::<f32, f32>(plan, x, shift, y.typed()?),
        Type::F64 => lines.scan::<f64, f64>(plan, x, shift, y.typed()?),
        _ => lines.scan::<u64, u64>(plan, x, shift, y.reinterpret()?),
    }
}

/// The running sums along any axis, by making it the last.
fn as_rows(x: &Expr<Untyped>, axis: isize, is_exclusive: bool, ty: Type) -> Result<Expr<Untyped>> {
    let arguments = Arguments::new().set(BY_ROW.0, true).set("exclusive", is_exclusive);
    along(x, axis, &SCAN, arguments, ty)
}

/// The runs of elements that are scanned apart.
#[derive(Clone, Copy)]
enum Lines {
    Rows(Rows),
    /// The columns of `count` matrices, each with `len` rows of `width` elements.
    Columns {
        count: usize,
        len: usize,
        width: usize,
    },
}

impl Lines {
    /// Those along an axis of the input, unless they are better moved into rows first.
    fn along(plan: &Plan<'_>, axis: isize) -> Option<Self> {
        let (shape, Axis(axis)) = (plan.shape(0), Axis::of(plan.shape(0), axis).ok()?);
        let [count, width] = [&shape[..axis], &shape[axis + 1..]].map(|axes| axes.iter().product());
        let len = shape[axis];
        if width == 1 {
            return Some(Self::Rows(Rows::new(count, len)));
        }
        columns::suits(plan.schedule(), count, len, width).then_some(Self::Columns {
            count,
            len,
            width,
        })
    }

    fn scan<A: Number, R: Element>(
        self,
        plan: &mut Plan<'_>,
        x: &Expr<Untyped>,
        shift: usize,
        y: SliceMut<'_, R>,
    ) -> Result<()> {
        match self {
            Self::Rows(rows) => scan_rows::<A, R>(plan, x, rows, shift, y),
            Self::Columns { count, len, width } => {
                columns::scan::<A, R>(plan, x, count, Columns { len, width, shift }, y)
            }
        }
    }
}

/// The sum of each row up to the end of each of its segments.
pub(crate) fn segment_totals<A: Number>(
    plan: &mut Plan<'_>,
    sums: &Expr<Untyped>,
    rows: Rows,
) -> Result<Buffer<A>> {
    let mut totals = plan.scratch(rows.all_segments())?;
    scan_rows::<A, A>(plan, sums, rows.coarser(), 0, totals.as_mut_slice())?;
    Ok(totals)
}

/// So many rows give every core its own, so that each can be scanned in one pass.
const MANY_ROWS: usize = 128;

fn scan_rows<A: Number, R: Element>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
    shift: usize,
    y: SliceMut<'_, R>,
) -> Result<()> {
    let source = plan.placeholder::<A>()?;
    if plan.schedule() == Schedule::Serial {
        return scan_serially::<A, R>(plan, x, rows, shift, y);
    }
    let is_cpu = plan.schedule() == Schedule::Cpu;
    if is_cpu && (5..warp::SIZE).contains(&rows.len) && rows.count >= warp::SIZE {
        return plan.launch_fused(rows.count, scan_along::<A, R>(source, rows.len, shift, y), x);
    }
    if rows.is_narrow() && rows.len > 0 {
        let call = match (rows.len, shift) {
            (2, 0) => scan_narrow::<A, R, 2>(source, 2, 0, y),
            (3, 0) => scan_narrow::<A, R, 3>(source, 3, 0, y),
            (4, 0) => scan_narrow::<A, R, 4>(source, 4, 0, y),
            (len, _) => scan_narrow::<A, R, 0>(source, len, shift, y),
        };
        return plan.launch_fused(rows.count, call, x);
    }
    if is_cpu && let Some(grid) = block_for_each_row(plan, x, rows) {
        return plan.launch_fused(grid, scan_short::<A, R>(source, rows, 1, shift, y), x);
    }
    if is_cpu && rows.count >= MANY_ROWS && (1..=warp::SIZE).contains(&rows.segments) {
        let each = SEGMENT.div_ceil(rows.len);
        let call = scan_short::<A, R>(source, rows, each, shift, y);
        return plan.launch_fused(warps(plan, rows.count.div_ceil(each)), call, x);
    }
    // Each level of a float's offsets costs an addition for every element.
    if const { A::TYPE.is_int() } || rows.segments > SEGMENT {
        scan_levels::<A, R, 3>(plan, x, rows, shift, y)
    } else if rows.segments > 1 {
        scan_levels::<A, R, 2>(plan, x, rows, shift, y)
    } else {
        scan_levels::<A, R, 0>(plan, x, rows, shift, y)
    }
}

/// A few threads for each core take whole rows if there are enough, and otherwise read them twice.
fn scan_serially<A: Number, R: Element>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
    shift: usize,
    y: SliceMut<'_, R>,
) -> Result<()> {
    let (all, threads) = (rows.all_segments(), 4 * cores(plan));
    if all == 0 {
        return Ok(());
    }
    let shares_rows = rows.count < threads && rows.segments > 1;
    let span = if shares_rows {
        all.div_ceil(threads)
    } else {
        rows.count.div_ceil(threads) * rows.segments
    };
    let (source, mut sums) =
        (plan.placeholder::<A>()?, plan.scratch(if shares_rows { all } else { 0 })?);
    for only_sums in [true, false].into_iter().skip(usize::from(!shares_rows)) {
        let call = scan_alone::<A, R>(source, rows, span, only_sums, &mut sums, shift, &mut *y);
        plan.launch_fused(Grid::blocks(all.div_ceil(span)), call, x)?;
    }
    Ok(())
}

fn scan_levels<A: Number, R: Element, const LEVELS: usize>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
    shift: usize,
    y: SliceMut<'_, R>,
) -> Result<()> {
    let offsets = (rows.segments > 1).then(|| offsets::<A>(plan, x, rows)).transpose()?;
    let source = plan.placeholder::<A>()?;
    let none = plan.scratch::<A>(0)?;
    let [a, b, c] = offsets.as_ref().map_or([&none; 3], |offsets| offsets.each_ref());
    let call = match plan.schedule() {
        Schedule::Cpu => scan_segments::<A, R, LEVELS, 1, true>(source, rows, a, b, c, shift, y),
        // Four loads in flight for each thread keep a GPU's memory busy.
        _ => scan_segments::<A, R, LEVELS, 4, false>(source, rows, a, b, c, shift, y),
    };
    plan.launch_fused(warps(plan, rows.all_segments()), call, x)
}

/// The sum of each segment, in the order of its scan.
fn ordered_sums<A: Number>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
) -> Result<Buffer<A>> {
    let (source, count) = (plan.placeholder::<A>()?, rows.all_segments());
    let mut sums = plan.scratch(count)?;
    let (grid, call) = if plan.schedule() == Schedule::Cpu {
        let span = (count / 16).clamp(1, SPAN);
        (warps(plan, count.div_ceil(2 * span)), sum_segments::<A, 2>(source, rows, span, &mut sums))
    } else {
        (warps(plan, count), sum_segments::<A, 1>(source, rows, 1, &mut sums))
    };
    plan.launch_fused(grid, call, x)?;
    Ok(sums)
}

/// The offset of each segment in its group, of each group in its tier, and of each tier in its row.
fn offsets<A: Number>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
) -> Result<[Buffer<A>; 3]> {
    // Integers have the same sum in any order, so they take the quickest.
    let mut segments = match A::TYPE.is_int() {
        true => partials::<A>(plan, Fold::Sum, x, rows)?,
        false => ordered_sums(plan, x, rows)?,
    };
    let sums = rows.coarser();
    let mut groups = plan.scratch(sums.all_segments() * warp::SIZE)?;
    let mut tiers = plan.scratch(sums.all_segments())?;
    let call = offset_segments(sums, &mut segments, &mut groups, &mut tiers);
    plan.launch(warps(plan, sums.all_segments()), call)?;
    if sums.segments > 1 {
        plan.launch(rows.count, offset_tiers(sums.segments, &mut tiers))?;
    }
    Ok([segments, groups, tiers])
}

/// Running sums of a buffer, a slice or an expression. [`SCAN`] also works by row. The sums of
/// non-negative floats never fall, and a zero leaves them as they are.
///
/// ```
/// # use gpubridge_ops::prelude::*;
/// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
/// let x = stream.upload(&[3u32, 1, 4])?;
/// assert_eq!(stream.download(&stream.scan(&x)?).wait()?, [3u64, 4, 8]);
/// assert_eq!(stream.download(&stream.exclusive_scan(&x)?).wait()?, [0u64, 3, 4]);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
pub trait Scans: crate::sealed::Sealed {
    /// The sum up to and with each element.
    fn scan<'a, T: Reducible>(&self, x: impl Into<Input<'a, T>>) -> Result<Buffer<T::Sum>>;

    /// The sum before each element: 0, and then the bits that [`scan`](Self::scan) gives.
    fn exclusive_scan<'a, T: Reducible>(
        &self,
        x: impl Into<Input<'a, T>>,
    ) -> Result<Buffer<T::Sum>>;

    /// [`scan`](Self::scan) into a buffer or slice, in the type of that.
    fn scan_into<'a, T: Element, R: Element>(
        &self,
        to: &'a mut ArrayRef<R>,
        x: impl Into<Input<'a, T>>,
    ) -> Result<Completion>;
}

impl Scans for Stream {
    fn scan<'a, T: Reducible>(&self, x: impl Into<Input<'a, T>>) -> Result<Buffer<T::Sum>> {
        self.run(&SCAN, Arguments::new().input(x))?.take()
    }

    fn exclusive_scan<'a, T: Reducible>(
        &self,
        x: impl Into<Input<'a, T>>,
    ) -> Result<Buffer<T::Sum>> {
        self.run(&SCAN, Arguments::new().input(x).set("exclusive", true))?.take()
    }

    fn scan_into<'a, T: Element, R: Element>(
        &self,
        to: &'a mut ArrayRef<R>,
        x: impl Into<Input<'a, T>>,
    ) -> Result<Completion> {
        Ok(self.run(&SCAN, Arguments::new().input(x).output(to))?.completion)
    }
}
