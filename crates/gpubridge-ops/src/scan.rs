//! Running sums.
//!
//! The segments are summed, those sums are scanned in the same way, and then each segment is scanned
//! from its offset. That reads the input twice, but no block waits for another.

use gpubridge_core::ir::text::Reduction;
use gpubridge_core::operation::{Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Completion, Operation, Result, Schedule, Type, Untyped};

use crate::Reducible;
use crate::reduce::{Fold, partials};
use crate::segments::{BY_ROW, Rows, global_warp, loads_ahead, warps};
use crate::types::is_real;

/// The running sums.
pub static SCAN: Operation = Operation::new("scan", "The running sums", scan)
    .inputs(&["x"])
    .attributes(&[("exclusive", "true to leave each element out of its own sum"), BY_ROW]);

/// A warp scans each segment, `RUNS` runs of 32 at a time, and stores the sums `shift` places on.
/// `totals` has the sum of a row up to the end of each segment. With `PEEL`, whole runs have a loop
/// of their own, which needs no masks.
#[kernel]
fn scan_segments<A: Number, R: Element, const RUNS: usize, const PEEL: bool>(
    x: &[A],
    rows: Rows,
    totals: &[A],
    shift: usize,
    y: &mut [R],
) {
    let position = global_warp();
    if position >= rows.all_segments() {
        return;
    }
    let segment = rows.segment(position);
    let is_first = segment.start == segment.row_start;
    if is_first && warp::lane() < shift {
        y[segment.start] = A::ZERO.cast();
    }
    // Adding −0 changes nothing, where +0 would change −0.
    let nothing: A = (-0.0f32).cast();
    // The second test never decides. It lets the host prove the launch.
    let offset =
        if is_first || position - 1 >= totals.len() { nothing } else { totals[position - 1] };
    let end = segment.end.min(segment.row_start + rows.len - shift);
    let mut carry = nothing;
    let mut scan_runs = |at: usize, is_whole: bool| {
        let mut runs = [nothing; RUNS];
        #[unroll]
        for run in 0..RUNS {
            let i = at + run * warp::SIZE + warp::lane();
            if is_whole || i < end {
                runs[run] = x[i];
            }
        }
        #[unroll]
        for run in 0..RUNS {
            let (i, sums) = (at + run * warp::SIZE + warp::lane(), warp::inclusive_sum(runs[run]));
            if is_whole || i < end {
                y[i + shift] = (offset + (carry + sums)).cast();
            }
            carry += warp::shuffle(sums, warp::SIZE - 1);
        }
    };
    let (step, mut rest) = (RUNS * warp::SIZE, segment.start);
    if PEEL {
        rest = end - (end - rest) % step;
        for at in (segment.start..rest).step_by(step) {
            scan_runs(at, true);
        }
    }
    for at in (rest..end).step_by(step) {
        scan_runs(at, false);
    }
}

fn scan(plan: &mut Plan<'_>) -> Result<()> {
    let (rows, outer) = Rows::of(plan)?;
    let shift = usize::from(plan.number("exclusive")?.unwrap_or(false));
    let ty = plan.output_type(Reduction::Sum.result_type(plan.ty(0)), |ty| ty != Type::Bool)?;
    let (x, y) = (&plan.expr(0).cast_to(ty), plan.output(ty, &[outer, &[rows.len]].concat())?);
    match if is_real(ty) { ty } else { ty.unsigned() } {
        Type::U8 => scan_rows::<u32, u8>(plan, x, rows, shift, y.reinterpret()?),
        Type::U16 => scan_rows::<u32, u16>(plan, x, rows, shift, y.reinterpret()?),
        Type::U32 => scan_rows::<u32, u32>(plan, x, rows, shift, y.reinterpret()?),
        Type::F16 => scan_rows::<f32, f16>(plan, x, rows, shift, y.typed()?),
        Type::BF16 => scan_rows::<f32, bf16>(plan, x, rows, shift, y.typed()?),
        Type::F32 => scan_rows::<f32, f32>(plan, x, rows, shift, y.typed()?),
        Type::F64 => scan_rows::<f64, f64>(plan, x, rows, shift, y.typed()?),
        _ => scan_rows::<u64, u64>(plan, x, rows, shift, y.reinterpret()?),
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

fn scan_rows<A: Number, R: Element>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
    shift: usize,
    y: SliceMut<'_, R>,
) -> Result<()> {
    let totals = if rows.segments > 1 {
        let sums = partials::<A>(plan, Fold::Sum, x, rows)?;
        segment_totals(plan, &sums.expr().untyped(), rows)?
    } else {
        plan.scratch(0)?
    };
    let source = plan.placeholder::<A>()?;
    let call = match plan.schedule() {
        Schedule::Cpu => scan_segments::<A, R, 1, true>(source, rows, &totals, shift, y),
        _ if loads_ahead(plan) => scan_segments::<A, R, 8, false>(source, rows, &totals, shift, y),
        _ => scan_segments::<A, R, 1, false>(source, rows, &totals, shift, y),
    };
    plan.launch_fused(warps(plan, rows.all_segments()), call, x)
}

/// Running sums of a buffer, a slice or an expression. [`SCAN`] also works by row.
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
        to: impl Into<SliceMut<'a, R>>,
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
        to: impl Into<SliceMut<'a, R>>,
        x: impl Into<Input<'a, T>>,
    ) -> Result<Completion> {
        Ok(self.run(&SCAN, Arguments::new().input(x).output(to))?.completion)
    }
}
