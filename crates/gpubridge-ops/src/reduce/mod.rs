//! Reductions of whole arrays, or of each row, that lie flat in memory. Any others are folds of core.
//!
//! Each launch folds every segment to one value, until a row has one. An `argmax` then walks back
//! down those levels, and so reads only one segment twice. A few short rows take one launch for all that.

pub(crate) mod api;
pub(crate) mod kernels;
mod serial;

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{Operation, Result, Scalar, Schedule, Type, Untyped};

use self::kernels::{
    BATCH, BRIEF, fold_batches, fold_cached, fold_narrow, fold_segments, fold_short, locate,
    locate_short,
};
use self::serial::{fold_alone, locate_alone, locate_short_alone};
use crate::arrays::named::{AXES, KEEPDIMS, axes, give};
use crate::arrays::reducing::folded;
use crate::elementwise::{apply, same_shape};
use crate::segments::{BY_ROW, NARROW, Rows, SEGMENT, SHORT_SAMPLE, block_for_each_row, warps};
use crate::types::{common_type, is_real, widened, with_type};

macro_rules! operations {
    ($($operation:ident = $name:literal $inputs:tt $reduction:ident, $summary:literal;)*) => {
        $(
            #[doc = concat!($summary, ".")]
            pub static $operation: Operation =
                Operation::new($name, $summary, |plan| reduce(plan, Reduction::$reduction)).writes_everything()
                    .inputs(&$inputs)
                    .attributes(&[AXES, KEEPDIMS, BY_ROW])
                    .short_sample(SHORT_SAMPLE);
        )*

        pub(crate) fn operation(reduction: Reduction) -> &'static Operation {
            match reduction {
                $(Reduction::$reduction => &$operation,)*
                _ => unreachable!("unknown to this release"),
            }
        }
    };
}

operations! {
    SUM = "sum" ["x"] Sum, "The sum";
    MEAN = "mean" ["x"] Mean, "The mean";
    MIN = "min" ["x"] Min, "The least element, or NaN if there is one";
    MAX = "max" ["x"] Max, "The greatest element, or NaN if there is one";
    ARGMIN = "argmin" ["x"] ArgMin, "The place of the first NaN, else of the first least element";
    ARGMAX = "argmax" ["x"] ArgMax, "The place of the first NaN, else of the first greatest element";
    ANY = "any" ["x"] Any, "Whether any element is not zero";
    ALL_OF = "all" ["x"] All, "Whether no element is zero";
    DOT = "dot" ["x", "y"] Dot, "The sum of x * y";
}

/// Segments in each stream that a core reads, where there are many.
pub(crate) const SPAN: usize = 64;

/// How elements are combined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Min,
    Max,
}

/// Evaluates `$body` with `$op` standing for the kernels' constant for a [`Fold`].
macro_rules! with_fold {
    ($fold:expr, $op:ident in [$($variant:ident = $constant:ident),+] => $body:expr) => {
        match $fold {
            $(Fold::$variant => {
                const $op: u8 = kernels::$constant;
                $body
            })+
            #[allow(unreachable_patterns)]
            _ => unreachable!("a sum has no place"),
        }
    };
}

/// Planning a launch plans the reductions within its elements, so this function is on the stack once for
/// each level of those. Its steps are functions of their own, which keeps its frame small.
fn reduce(plan: &mut Plan<'_>, reduction: Reduction) -> Result<()> {
    use Reduction::*;
    let (rows, shape) = Rows::of(plan)?;
    let ty = result_type(plan, reduction, rows, shape)?;
    let has_axes = plan.attribute(AXES.0).is_some();
    let is_flat = (0..plan.input_count()).all(|input| plan.array(input).is_flat());
    let longest_fold = match (reduction, plan.schedule()) {
        // A fold finds the place in one pass, which in short rows beats reading them again.
        (ArgMin | ArgMax, Schedule::Cpu) => SEGMENT,
        (ArgMin | ArgMax, _) => 64,
        // A fold leaves out the lanes that a short row does not reach.
        (_, Schedule::Cpu) if rows.len > 4 => warp::SIZE - 1,
        (_, Schedule::Serial) if rows.len > NARROW => 4 * warp::SIZE,
        _ => 0,
    };
    let is_short = rows.len <= longest_fold && rows.count >= warp::SIZE;
    if has_axes || plan.attribute(KEEPDIMS.0).is_some() || (!is_flat || is_short) && rows.len > 0 {
        return over_axes(plan, reduction, !shape.is_empty(), ty);
    }
    let (fold, x) = elements(plan, reduction, ty)?;
    let output = plan.output(ty, shape)?;
    if rows.len == 0 {
        if !matches!(reduction, Sum | Dot | Any | All) {
            return Err(plan.error("needs at least one element, but got none"));
        }
        plan.fill(output, reduction == All);
        return Ok(());
    }

    let wide = accumulator(fold, x.ty());
    match reduction {
        ArgMin | ArgMax => give_places(plan, fold, &x, rows, output),
        Sum | Min | Max | Dot if ty.size() >= 4 && accumulator(fold, ty) == wide => {
            with_type!(wide, A in [i32, u32, i64, u64, f32, f64] => {
                fold_rows::<A>(plan, fold, &x, rows, output.reinterpret()?)
            })
        }
        _ => give_converted(plan, fold, &x, rows, reduction == Mean, output),
    }
}

/// Checks the arguments, for a result of this `shape`, and gives its type.
fn result_type(plan: &Plan<'_>, reduction: Reduction, rows: Rows, shape: &[usize]) -> Result<Type> {
    use Reduction::*;
    let given = common_type(plan.ty(0), plan.ty(plan.input_count() - 1));
    let ty = plan.output_type(reduction.result_type(given), |ty| match reduction {
        Mean => is_real(ty),
        ArgMin | ArgMax => ty.is_int() && ty.size() >= 4,
        _ => true,
    })?;
    let has_axes = plan.attribute(AXES.0).is_some();
    if has_axes && plan.attribute(BY_ROW.0).is_some() {
        return Err(plan.error("takes `axis` or `by_row`, not both"));
    }
    // Of two matrices, NumPy's `dot` is their product, not the sum over all elements.
    if reduction == Dot && same_shape(plan)?.len() > shape.len() + 1 && !has_axes {
        return Err(plan.error(format_args!(
            "takes arrays of one axis, not of shape {:?}; use `matmul` for a product of matrices, \
             or `by_row` for that of each pair of rows",
            plan.shape(0)
        )));
    }
    if matches!(reduction, ArgMin | ArgMax) {
        let len = if has_axes { axes(plan)?.reduce(plan.shape(0))?.1 } else { rows.len };
        let last = Scalar::from(len.saturating_sub(1) as u64);
        if last.cast(ty).extended() != last.extended() {
            return Err(plan.error(format_args!("cannot give places up to {last} as {ty}")));
        }
    }
    Ok(ty)
}

/// How to fold, and which elements, for a result of type `ty`.
fn elements(plan: &Plan<'_>, reduction: Reduction, ty: Type) -> Result<(Fold, Expr<Untyped>)> {
    use Reduction::*;
    let (fold, x) = match reduction {
        Dot => (Fold::Sum, apply(BinaryOp::Mul, ty, [plan.expr(0), plan.expr(1)])?),
        Sum | Mean => (Fold::Sum, plan.expr(0).cast_to(ty)),
        Min | ArgMin => (Fold::Min, plan.expr(0)),
        Max | ArgMax => (Fold::Max, plan.expr(0)),
        All => (Fold::Min, plan.expr(0).cast_to(Type::Bool)),
        Any => (Fold::Max, plan.expr(0).cast_to(Type::Bool)),
        _ => unreachable!("unknown to this release"),
    };
    // A sum of truths is their `or`, which a count could miss by wrapping.
    let fold = if (fold, ty) == (Fold::Sum, Type::Bool) { Fold::Max } else { fold };
    Ok((fold, x))
}

/// [`find_places`], for an output of any type.
fn give_places(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    output: SliceMut<'_, Untyped>,
) -> Result<()> {
    let find = |plan: &mut Plan<'_>, places: SliceMut<'_, u64>| {
        with_type!(accumulator(fold, x.ty()), A in [i32, u32, i64, u64, f32, f64] => {
            find_places::<A>(plan, fold, x, rows, places)
        })
    };
    if output.ty().size() == 8 {
        return find(plan, output.reinterpret()?);
    }
    let mut places = plan.scratch(rows.count)?;
    find(plan, places.as_mut_slice())?;
    plan.eval(output, places.expr())
}

/// Folds into scratch memory, for a result that is a mean or has another type than the fold.
fn give_converted(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    is_mean: bool,
    output: SliceMut<'_, Untyped>,
) -> Result<()> {
    let wide = accumulator(fold, x.ty());
    let mut folded = plan.scratch_untyped(wide, rows.count)?;
    with_type!(wide, A in [i32, u32, i64, u64, f32, f64] => {
        fold_rows::<A>(plan, fold, x, rows, folded.view_mut().typed()?)?;
    });
    if !is_mean {
        return plan.eval(output, folded.expr());
    }
    let count = Expr::number(Scalar::from(rows.len as u64).cast(wide));
    plan.eval(output, folded.expr().combine(BinaryOp::Div, count)?)
}

/// A reduction over the axes that the attributes name, or over the last.
fn over_axes(plan: &mut Plan<'_>, reduction: Reduction, is_by_row: bool, ty: Type) -> Result<()> {
    let axes = match (is_by_row, plan.number(KEEPDIMS.0)?) {
        (true, Some(true)) => keep(-1),
        (true, _) => (-1).into(),
        (false, _) => axes(plan)?,
    };
    if reduction != Reduction::Dot {
        return give(plan, folded(&plan.array(0), reduction, &axes, ty));
    }
    let products = apply(BinaryOp::Mul, ty, [plan.array(0), plan.array(1)])?;
    // Narrow integers wrap to the same bits at the end, and halves are rounded only then.
    let wide = if ty == Type::Bool { ty } else { products.ty() };
    give(plan, folded(&products, Reduction::Sum, &axes, wide))
}

/// The type in which elements of `ty` are folded. A sum has the same bits, signed or not.
pub(crate) fn accumulator(fold: Fold, ty: Type) -> Type {
    match widened(ty) {
        wide if fold == Fold::Sum && wide.is_int() => wide.unsigned(),
        wide => wide,
    }
}

fn fold_once<A: Number>(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    folded: SliceMut<'_, A>,
) -> Result<()> {
    with_fold!(fold, OP in [Sum = SUM, Min = MIN, Max = MAX] => launch_fold::<A, OP>(plan, x, rows, folded))
}

fn launch_fold<A: Number, const OP: u8>(
    plan: &mut Plan<'_>,
    x: &Expr<Untyped>,
    rows: Rows,
    folded: SliceMut<'_, A>,
) -> Result<()> {
    let (source, segments) = (plan.placeholder::<A>()?, rows.all_segments());
    let (grid, call) = if rows.is_narrow() && (rows.len <= 4 || plan.schedule() == Schedule::Serial)
    {
        let call = match rows.len {
            2 => fold_narrow::<A, OP, 2>(source, 2, folded),
            3 => fold_narrow::<A, OP, 3>(source, 3, folded),
            4 => fold_narrow::<A, OP, 4>(source, 4, folded),
            len => fold_narrow::<A, OP, 0>(source, len, folded),
        };
        (rows.count.into(), call)
    } else if plan.schedule() == Schedule::Serial {
        (Grid::blocks(segments), fold_alone::<A, OP>(source, rows, 1, folded))
    } else if rows.len <= BRIEF && rows.count >= warp::SIZE {
        let batches = if plan.schedule() == Schedule::Cpu { 16 } else { 1 };
        let grid = warps(plan, rows.count.div_ceil(batches * BATCH));
        (grid, fold_batches::<A, OP>(source, rows.len, batches, folded))
    } else if plan.schedule() == Schedule::Cpu && segments >= 16 * SPAN {
        // A core draws more from memory through two distant streams than through one.
        (
            warps(plan, segments.div_ceil(2 * SPAN)),
            fold_segments::<A, OP, 2>(source, rows, SPAN, folded),
        )
    } else if plan.schedule() == Schedule::Cpu {
        (warps(plan, segments), fold_cached::<A, OP>(source, rows, folded))
    } else {
        (warps(plan, segments), fold_segments::<A, OP, 1>(source, rows, 1, folded))
    };
    let is_brief = block_for_each_row(plan, x, rows).is_some();
    plan.launch_fused(if is_brief { grid.brief() } else { grid }, call, x)
}

/// Folds each segment of `x` to one value, in scratch memory.
pub(crate) fn partials<A: Number>(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
) -> Result<Buffer<A>> {
    let mut folded = plan.scratch(rows.all_segments())?;
    fold_once(plan, fold, x, rows, folded.as_mut_slice())?;
    Ok(folded)
}

fn fold_rows<A: Number>(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    folded: SliceMut<'_, A>,
) -> Result<()> {
    if rows.segments == 1 {
        return fold_once(plan, fold, x, rows, folded);
    }
    if let Some(grid) = block_for_each_row(plan, x, rows) {
        let source = plan.placeholder::<A>()?;
        let call = with_fold!(fold, OP in [Sum = SUM, Min = MIN, Max = MAX] => {
            match plan.schedule() {
                Schedule::Serial => fold_alone::<A, OP>(source, rows, rows.segments, folded),
                _ => fold_short::<A, OP>(source, rows.len, folded),
            }
        });
        return plan.launch_fused(grid, call, x);
    }
    let partials = partials::<A>(plan, fold, x, rows)?.expr().untyped();
    fold_rows(plan, fold, &partials, rows.coarser(), folded)
}

/// Finds where each row first has its extreme.
fn find_places<A: Number>(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    places: SliceMut<'_, u64>,
) -> Result<()> {
    let Some(grid) = block_for_each_row(plan, x, rows) else {
        return find::<A>(plan, fold, x, rows, places).map(drop);
    };
    let source = plan.placeholder::<A>()?;
    let call = with_fold!(fold, OP in [Min = MIN, Max = MAX] => {
        match plan.schedule() {
            Schedule::Serial => locate_short_alone::<A, OP>(source, rows, places),
            _ => locate_short::<A, OP>(source, rows.len, places),
        }
    });
    plan.launch_fused(grid, call, x)
}

/// [`find_places`], with a launch for each level on the way up and on the way down. It also gives
/// the extremes.
fn find<A: Number>(
    plan: &mut Plan<'_>,
    fold: Fold,
    x: &Expr<Untyped>,
    rows: Rows,
    places: SliceMut<'_, u64>,
) -> Result<Buffer<A>> {
    let mut extremes = partials::<A>(plan, fold, x, rows)?;
    let mut segments = plan.scratch(if rows.segments > 1 { rows.count } else { 0 })?;
    if rows.segments > 1 {
        let of_segments = extremes.expr().untyped();
        extremes = find(plan, fold, &of_segments, rows.coarser(), segments.as_mut_slice())?;
    }
    let source = plan.placeholder::<A>()?;
    let (grid, call) = if plan.schedule() == Schedule::Serial {
        (Grid::blocks(rows.count), locate_alone(source, rows, &extremes, &segments, places))
    } else {
        (warps(plan, rows.count), locate(source, rows, &extremes, &segments, places))
    };
    plan.launch_fused(grid, call, x)?;
    Ok(extremes)
}
