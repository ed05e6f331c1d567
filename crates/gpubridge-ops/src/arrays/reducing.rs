//! Reductions over axes, with NumPy's types, built from the folds of core.

use gpubridge_core::expr::Fold;
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::ir::{BinaryOp, Comparison, WARP};
use gpubridge_core::{Arguments, Axes, Error, Expr, MAX_AXES, Result, Scalar, Type, keep};

use super::Dynamic;
use super::moving::take_along;
use crate::reduce::operation;
use crate::segments::SEGMENT;
use crate::types::{is_real, mean_type, widened, with_type};

/// With fewer results than this, a thread for each would leave a device idle.
const FEW_RESULTS: usize = 4096;

/// The fewest segments along an axis for which reading one of them again, by gathers, costs little.
const MANY_SEGMENTS: usize = 32;
/// The numbers of columns that are too few to keep vectors full by themselves.
const FEW_COLUMNS: std::ops::RangeInclusive<usize> = 2..=64;

#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Plain(Reduction),
    Product,
    Variance { ddof: f64 },
    Deviation { ddof: f64 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nan {
    Propagates,
    IsSkipped,
}

impl Statistic {
    /// The type that NumPy gives to the result, or to its parts.
    pub(crate) fn result_type(self, given: Type) -> Type {
        match self {
            Self::Plain(reduction) => reduction.result_type(given),
            Self::Product => Reduction::Sum.result_type(given),
            Self::Variance { .. } | Self::Deviation { .. } => mean_type(given),
        }
    }
}

pub(crate) fn number(value: impl Into<Scalar>, ty: Type) -> Dynamic {
    Expr::number(value.into().cast(ty))
}

fn is_nan(x: &Dynamic) -> Result<Expr<bool>> {
    let [re, im] = [x.re(), x.im()].map(|part| part.clone().compare(Comparison::Ne, part));
    if x.is_complex() { Ok(re? | im?) } else { re }
}

pub(crate) fn statistic(
    x: &Dynamic,
    statistic: Statistic,
    nan: Nan,
    axes: &Axes,
) -> Result<Dynamic> {
    statistic_as(x, statistic, nan, axes, statistic.result_type(x.ty()))
}

/// As with NumPy's `dtype`, sums and products are computed in the type `ty` of the result.
pub(crate) fn statistic_as(
    x: &Dynamic,
    statistic: Statistic,
    nan: Nan,
    axes: &Axes,
    ty: Type,
) -> Result<Dynamic> {
    let skips = nan == Nan::IsSkipped && is_real(x.ty());
    match statistic {
        Statistic::Variance { ddof } => {
            Ok(variance(x, skips, axes, ddof, widened(ty))?.cast_to(ty))
        }
        Statistic::Deviation { ddof } => {
            let squared = variance(x, skips, axes, ddof, widened(ty))?;
            Ok(with_type!(widened(ty), F in [f32, f64] => squared.typed::<F>()?.sqrt().cast_to(ty)))
        }
        _ if skips => skipping_nans(&x.clone().cast_to(widened(x.ty())), statistic, axes, ty),
        Statistic::Product if x.is_complex() => complex_product(&x.clone().cast_to(ty), axes),
        Statistic::Product if ty == Type::Bool => reduce(x, Reduction::All, axes, ty),
        Statistic::Product => Ok(x
            .clone()
            .cast_to(ty)
            .cast_to(widened(ty))
            .fold(Fold::Product, axes.clone())
            .cast_to(ty)),
        Statistic::Plain(reduction) => reduce(x, reduction, axes, ty),
    }
}

/// No fold multiplies pairs, so each round multiplies one half of the elements by the other. A
/// concatenation is stored, which keeps a round from computing the one before it again.
fn complex_product(x: &Dynamic, axes: &Axes) -> Result<Dynamic> {
    let (source, (shape, mut len)) = (x.shape()?, axes.reduce(x.shape()?)?);
    if len == 0 {
        return Ok(Expr::complex(number(1, x.ty()), number(0, x.ty())).broadcast(&shape[..]));
    }
    let kept = keep(axes.clone()).reduce(source)?.0;
    let mut order = Vec::from_iter(0..source.len());
    order.sort_by_key(|&axis| kept[axis] != source[axis]);
    let mut rows = x.permuted_axes(order).reshape([shape.iter().product(), len]);
    while len > 1 {
        let half = len / 2;
        let [low, high, odd] =
            [0..half, half..2 * half, 2 * half..len].map(|part| rows.slice_axis(1, part));
        rows = crate::concatenate(1, [low.combine(BinaryOp::Mul, high)?, odd]);
        len -= half;
    }
    Ok(rows.reshape(&shape[..]))
}

/// A reduction of all of a flat expression is an operation, which is tuned for that. Any other is a fold.
pub(crate) fn reduce(x: &Dynamic, reduction: Reduction, axes: &Axes, ty: Type) -> Result<Dynamic> {
    let (shape, len) = axes.reduce(x.shape()?)?;
    let is_whole = shape.iter().all(|&size| size == 1) && (len > 0 || *axes == Axes::from(..));
    if is_whole && x.is_flat() && !x.is_complex() && !x.shape()?.is_empty() {
        return Ok(Expr::operation(operation(reduction), Arguments::new().input(x), ty, &shape));
    }
    folded(x, reduction, axes, ty)
}

pub(crate) fn folded(x: &Dynamic, reduction: Reduction, axes: &Axes, ty: Type) -> Result<Dynamic> {
    use Reduction::*;
    let (shape, len) = axes.reduce(x.shape()?)?;
    let fold = |x: Dynamic, fold| x.clone().cast_to(widened(x.ty())).fold(fold, axes.clone());
    let truths = || match x.is_complex() {
        true => (x.re().cast::<bool>() | x.im().cast::<bool>()).untyped(),
        false => x.clone().cast_to(Type::Bool),
    };
    let result = match reduction {
        Any | All if len == 0 => number(reduction == All, ty).broadcast(&shape[..]),
        // A sum of truths is their `or`, which a count could miss by wrapping.
        Sum if ty == Type::Bool => return folded(x, Any, axes, ty),
        Any => fold(truths(), Fold::Max),
        All => fold(truths(), Fold::Min),
        Sum => fold(x.clone().cast_to(ty), Fold::Sum),
        Mean => {
            let sums = fold(x.clone().cast_to(ty), Fold::Sum);
            sums.combine(BinaryOp::Div, number(len as u64, widened(ty)))?
        }
        Min => fold(x.clone(), Fold::Min),
        Max => fold(x.clone(), Fold::Max),
        ArgMin | ArgMax if len > SEGMENT && shape.iter().product::<usize>() < FEW_RESULTS => {
            let which = if reduction == ArgMin { Fold::Min } else { Fold::Max };
            let x = x.clone().cast_to(widened(x.ty()));
            match long_columns(&x, axes)? {
                Some(axis) => by_segments(&x, which, axis)?.reshape(&shape[..]),
                None => first_extreme(&x, which, axes)?,
            }
        }
        ArgMin => fold(x.clone(), Fold::ArgMin),
        ArgMax => fold(x.clone(), Fold::ArgMax),
        _ => unreachable!("`dot` is a sum by now"),
    };
    Ok(result.cast_to(ty))
}

/// Finds the extremes, and then the least position that has one. Unlike a single pass that keeps a
/// position, both folds can be cut into pieces for many threads.
fn first_extreme(x: &Dynamic, which: Fold, axes: &Axes) -> Result<Dynamic> {
    let extremes = x.fold(which, keep(axes.clone()));
    let sizes = x.shape()?.iter().zip(extremes.shape()?);
    let reduced = Vec::from_iter(sizes.map(|(&size, &left)| if size == left { 1 } else { size }));
    let has_it = x.clone().compare(Comparison::Eq, extremes.clone())? | is_nan(x)?;
    let ty = if u32::try_from(reduced.iter().product::<usize>()).is_ok() {
        Type::U32
    } else {
        Type::U64
    };
    let positions = Expr::index().broadcast(reduced).untyped().cast_to(ty);
    Ok(positions.where_or(has_it, number(u64::MAX, ty))?.fold(Fold::Min, axes.clone()))
}

/// The axis that is reduced, if it runs down a few columns that suit [`by_segments`].
fn long_columns(x: &Dynamic, axes: &Axes) -> Result<Option<usize>> {
    let (shape, (kept, len)) = (x.shape()?, keep(axes.clone()).reduce(x.shape()?)?);
    let only_axis = shape.iter().zip(&kept).position(|sizes| sizes == (&len, &1));
    let suits = len >= MANY_SEGMENTS * SEGMENT && x.is_flat() && shape.len() + 2 <= MAX_AXES;
    Ok(only_axis.filter(|&axis| suits && FEW_COLUMNS.contains(&kept[axis + 1..].iter().product())))
}

/// [`first_extreme`] along one long axis, which it keeps. It finds the extreme of each lane of each segment,
/// and then reads again only the first segment that has the extreme of all. Neighbouring threads so read
/// neighbouring elements, however few the columns are.
fn by_segments(x: &Dynamic, which: Fold, axis: usize) -> Result<Dynamic> {
    const LANES: usize = WARP as usize;
    let (shape, along) = (x.shape()?, keep(axis as isize));
    let (len, whole) = (shape[axis], (shape[axis] - 1) / SEGMENT);
    let with_axis = |sizes: &[usize]| [&shape[..axis], sizes, &shape[axis + 1..]].concat();
    let segments =
        x.slice_axis(axis, ..whole * SEGMENT).reshape(with_axis(&[whole, SEGMENT / LANES, LANES]));
    let early = segments.fold(which, axis as isize + 1).reshape(with_axis(&[whole * LANES]));
    let candidates = crate::concatenate(axis, [early, x.slice_axis(axis, whole * SEGMENT..)]);

    let reduction = if which == Fold::Min { Reduction::ArgMin } else { Reduction::ArgMax };
    let first = |x: &Dynamic| folded(x, reduction, &along, Type::U64)?.typed::<u64>();
    let start = (first(&candidates)? / LANES as u64).min(whole as u64) * SEGMENT as u64;
    let offsets = (axis..shape.len()).map(|own| if own == axis { SEGMENT } else { 1 });
    // Repeating the last element, to fill its segment, changes no first place.
    let places = (&start + Expr::index().broadcast(Vec::from_iter(offsets))).min(len as u64 - 1);
    Ok((start + first(&take_along(x, &places.untyped(), axis as isize)?)?).untyped())
}

/// How many elements are not NaN.
fn count_numbers(x: &Dynamic, axes: &Axes) -> Result<Dynamic> {
    Ok((!is_nan(x)?).cast::<u64>().fold(Fold::Sum, axes.clone()))
}

/// `x` holds `f32` or `f64`.
fn skipping_nans(x: &Dynamic, statistic: Statistic, axes: &Axes, ty: Type) -> Result<Dynamic> {
    use Reduction::*;
    let with_nans_as = |value: f64, statistic, ty| {
        let replaced = number(value, x.ty()).where_or(is_nan(x)?, x.clone())?;
        statistic_as(&replaced, statistic, Nan::Propagates, axes, ty)
    };
    let (far, none) = match statistic {
        Statistic::Plain(Min) => (f64::INFINITY, f64::NAN),
        Statistic::Plain(Max) => (f64::NEG_INFINITY, f64::NAN),
        Statistic::Plain(ArgMin) => (f64::INFINITY, -1.0),
        Statistic::Plain(ArgMax) => (f64::NEG_INFINITY, -1.0),
        Statistic::Plain(Mean) => {
            let sums = with_nans_as(0.0, Statistic::Plain(Sum), widened(ty))?;
            return Ok(sums
                .combine(BinaryOp::Div, count_numbers(x, axes)?.cast_to(widened(ty)))?
                .cast_to(ty));
        }
        Statistic::Product => return with_nans_as(1.0, statistic, ty),
        _ => return with_nans_as(0.0, statistic, ty),
    };
    let are_all_nan = folded(&is_nan(x)?.untyped(), All, axes, Type::Bool)?.typed()?;
    number(none, ty).where_or(are_all_nan, with_nans_as(far, statistic, ty)?)
}

/// It takes the means first, and then the squared distances from them, so nothing cancels.
fn variance(x: &Dynamic, skips: bool, axes: &Axes, ddof: f64, ty: Type) -> Result<Dynamic> {
    let x = x.clone().cast_to(ty);
    let nan = if skips { Nan::IsSkipped } else { Nan::Propagates };
    let len = axes.reduce(x.shape()?)?.1;
    let means = match len {
        0 => number(0, ty),
        _ => statistic_as(&x, Statistic::Plain(Reduction::Mean), nan, &keep(axes.clone()), ty)?,
    };
    let distances = x.clone().combine(BinaryOp::Sub, means)?;
    with_type!(ty, F in [f32, f64] => {
        let [re, im] = [distances.re().typed::<F>()?, distances.im().typed::<F>()?];
        let squares = if x.is_complex() { &re * &re + &im * &im } else { &re * &re };
        let sum = |squares: Expr<F>| reduce(&squares.untyped(), Reduction::Sum, axes, ty)?.typed::<F>();
        if !skips {
            return Ok((sum(squares)? / (len as f64 - ddof).max(0.0) as F).untyped());
        }
        let freedom = count_numbers(&x, axes)?.cast::<F>() - ddof as F;
        let variances = sum(is_nan(&x)?.select(0.0, squares))? / &freedom;
        Ok(freedom.gt(0.0).select(variances, F::NAN).untyped())
    })
}

pub(crate) fn softmax(x: &Dynamic, axes: Axes) -> Result<Dynamic> {
    let (ty, axes) = (mean_type(x.ty()), keep(axes));
    if x.is_complex() {
        return Err(Error::invalid("`softmax` takes real numbers"));
    } else if axes.reduce(x.shape()?)?.1 == 0 {
        return Ok(x.clone().cast_to(ty));
    }
    let (wide, x) = (widened(ty), x.clone().cast_to(widened(ty)));
    let shifted = x.clone().combine(BinaryOp::Sub, reduce(&x, Reduction::Max, &axes, wide)?)?;
    let powers = with_type!(wide, F in [f32, f64] => shifted.typed::<F>()?.exp().untyped());
    let sums = reduce(&powers, Reduction::Sum, &axes, wide)?;
    Ok(powers.combine(BinaryOp::Div, sums)?.cast_to(ty))
}
