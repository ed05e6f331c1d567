//! Operations along one axis that keep it: running sums, differences, and elements in another order.

use gpubridge_core::ir::BinaryOp;
use gpubridge_core::{Arguments, Axis, Error, Expr, Operation, Result, SliceElem, Type};

use super::Dynamic;
use crate::elementwise::apply;
use crate::{ARGSORT, FILTER, SCAN, SORT};

/// The lengths of rows that are too short to fill a few vectors, and how many such rows are worth another
/// form of [`roll`]. That computes each element twice, so it must also cost little.
const SHORT_ROWS: std::ops::Range<usize> = 2..64;
const MANY_ROWS: usize = 1024;
const LITTLE_COST: u32 = 4;

fn size_along(x: &Dynamic, axis: isize) -> Result<usize> {
    Ok(x.shape()?[Axis::of(x.shape()?, axis)?.0])
}

/// What an operation that works along the last axis gives along another.
pub(crate) fn along(
    x: &Dynamic,
    axis: isize,
    operation: &'static Operation,
    with: Arguments<'_>,
    ty: Type,
) -> Result<Dynamic> {
    let rows = x.swap_axes(axis, -1);
    Ok(Expr::operation(operation, with.input(rows.clone()), ty, rows.shape()?).swap_axes(axis, -1))
}

pub(crate) fn running_sums(
    x: &Dynamic,
    axis: isize,
    is_exclusive: bool,
    ty: Type,
) -> Result<Dynamic> {
    size_along(x, axis)?;
    let scan = |part: &Dynamic| {
        let arguments = Arguments::new().set("axis", axis as i64).set("exclusive", is_exclusive);
        Ok(Expr::operation(&SCAN, arguments.input(part.clone()), ty, part.shape()?))
    };
    Ok(x.map_parts(|part| part.try_with(ty, scan)))
}

pub(crate) fn diff(x: &Dynamic, n: usize, axis: isize) -> Result<Dynamic> {
    let (ty, len) = (x.ty(), size_along(x, axis)?);
    if n >= len {
        return Ok(x.slice_axis(axis, 0..0));
    }
    (0..n).try_fold(x.clone(), |x, _| {
        let pair = [x.slice_axis(axis, 1..), x.slice_axis(axis, ..-1)];
        // Of truths, NumPy tells where they change.
        Ok(apply(if ty == Type::Bool { BinaryOp::Xor } else { BinaryOp::Sub }, ty, pair)?
            .cast_to(ty))
    })
}

pub(crate) fn roll(x: &Dynamic, shift: isize, axis: isize) -> Result<Dynamic> {
    let len = size_along(x, axis)?;
    if len == 0 {
        return Ok(x.clone());
    }
    let (shape, shift) = (x.shape()?, shift.rem_euclid(len as isize) as usize);
    let period = shape[Axis::of(shape, axis)?.0..].iter().product::<usize>();
    let all = shape.iter().product::<usize>();
    let has_short_rows = SHORT_ROWS.contains(&period) && all >= MANY_ROWS * period;
    if !(has_short_rows && x.is_flat() && x.cost() <= LITTLE_COST) {
        let back = (len - shift) as u64;
        return Ok(x.take(((Expr::index() + back) % len as u64).broadcast(len), axis));
    }
    // Each element comes from one of two distances in the whole array, which need no gathers.
    let (back, last) = ((shift * (period / len)) as u64, all as u64 - 1);
    let at = |position: Expr<u64>| x.flatten().take(position.broadcast(shape), 0);
    let wrapped = at((Expr::index() + (period as u64 - back)).min(last));
    let wraps = (Expr::index() % period as u64).lt(back).broadcast(shape);
    wrapped.where_or(wraps, at(Expr::index().max(back) - back))
}

pub(crate) fn sorted(x: &Dynamic, axis: isize) -> Result<Dynamic> {
    along(x, axis, &SORT, Arguments::new(), x.ty())
}

pub(crate) fn argsort(x: &Dynamic, axis: isize) -> Result<Dynamic> {
    along(x, axis, &ARGSORT, Arguments::new(), Type::I64)
}

/// Sorting the reversed elements, and reading the result backwards, puts the first of equals first.
pub(crate) fn top_places(x: &Dynamic, k: usize, axis: isize) -> Result<Dynamic> {
    let len = size_along(x, axis)?;
    if k > len {
        return Err(Error::invalid(format!(
            "axis {axis} of the shape {:?} has fewer than {k} elements",
            x.shape()?
        )));
    }
    let ascending = argsort(&x.slice_axis(axis, SliceElem::stepped(.., -1)), axis)?;
    let last = ascending.slice_axis(axis, SliceElem::stepped(len - k.., -1)).typed::<i64>()?;
    Ok((len as i64 - 1 - last).untyped())
}

pub(crate) fn take_along(x: &Dynamic, indices: &Dynamic, axis: isize) -> Result<Dynamic> {
    let (len, shape, picks) = (size_along(x, axis)?, x.shape()?, indices.shape()?);
    if picks.len() != shape.len() {
        let problem =
            format!("indices for the shape {shape:?} have as many axes, unlike {picks:?}");
        return Err(Error::invalid(problem));
    }
    // Taking from the positions themselves checks each index, and makes it count from the start.
    let checked = Expr::index().broadcast(len).take(indices, 0);
    let Axis(axis) = Axis::of(shape, axis)?;
    let first = Expr::index().broadcast(shape).slice_axis(axis, ..len.min(1));
    let stride = shape[axis + 1..].iter().product::<usize>() as u64;
    Ok(x.flatten().take(first + checked * stride, 0))
}

pub(crate) fn compress(x: &Dynamic, mask: &Expr<bool>, count: usize) -> Result<Dynamic> {
    let (shape, marked) = (x.shape()?, mask.shape()?);
    let Some(rest) = shape.strip_prefix(marked) else {
        return Err(Error::invalid(format!(
            "a mask of shape {marked:?} does not fit the shape {shape:?}"
        )));
    };
    let len = marked.iter().product::<usize>();
    let kept = |all: Dynamic| {
        let (ty, arguments) =
            (all.ty(), Arguments::new().input(all).input(mask.broadcast(marked).flatten()));
        Expr::operation(&FILTER, arguments, ty, &[len]).slice_axis(0, ..count)
    };
    if rest.is_empty() {
        return Ok(x.broadcast(shape).flatten().map_parts(kept));
    }
    let rows = kept(Expr::index().broadcast(len).untyped());
    Ok(x.reshape([&[len], rest].concat()).take(rows, 0))
}
