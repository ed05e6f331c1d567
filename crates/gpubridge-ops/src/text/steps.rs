//! What each step of a formula does, in terms of the views and operations of an expression.

use gpubridge_core::ir::text::{self, Argument, Join, Operation, Reduce, Step};
use gpubridge_core::ir::{Kernel, Scalar, Type};
use gpubridge_core::{Arguments, Axes, Axis, Error, Expr, Result, SliceElem, Stream, keep};

use super::{Arrays, Term, Terms, indexing};
use crate::arrays::reducing::{self, Nan, Statistic};
use crate::prelude::ArrayOps;
use crate::{HISTOGRAM, SCATTER_ADD};

impl<A: Arrays> Terms<'_, A> {
    /// The term for the step at `position`. An error about its shape may be kept within it.
    pub(super) fn operate(
        &mut self,
        step: &Step,
        position: usize,
        operands: &[Term],
    ) -> Result<Term> {
        let x = match (&step.operation, operands) {
            (Operation::Map(kernels), _) => return map(kernels, operands),
            (Operation::Count(len), _) => return Ok(indexing::positions(*len)),
            (Operation::Constant { shape, values }, _) => {
                return upload(self.stream("a list of numbers")?, step.dtype.part(), shape, values);
            }
            (Operation::Join(how), _) => return join(*how, operands),
            (_, operands) => &operands[0],
        };
        let shape = x.shape()?;
        let term = match step.operation {
            Operation::Map(_)
            | Operation::Count(_)
            | Operation::Constant { .. }
            | Operation::Join(_) => {
                unreachable!("these have returned")
            }
            Operation::Index(ref subscripts) => {
                indexing::subscript(x, subscripts, &operands[1..], |mask| self.count(mask))?
            }
            Operation::Take { axis } => x.take(&operands[1], axis),
            Operation::TakeAlongAxis { axis } => x.take_along_axis(&operands[1], axis),
            Operation::Reshape(ref sizes) => x.reshape(sizes),
            Operation::BroadcastTo(ref sizes) if sizes.len() < shape.len() => {
                return Err(Error::invalid(format!(
                    "the shape {shape:?} cannot be broadcast to {sizes:?}"
                )));
            }
            Operation::BroadcastTo(ref sizes) => x.broadcast(sizes),
            Operation::Transpose(None) => x.t(),
            Operation::Transpose(Some(ref order)) => x.permuted_axes(order),
            Operation::SwapAxes(a, b) => x.swap_axes(a, b),
            Operation::MoveAxis { source, destination } => {
                let mut order = Vec::from_iter(0..shape.len());
                let moved = order.remove(Axis::of(shape, source)?.0);
                order.insert(Axis::of(shape, destination)?.0, moved);
                x.permuted_axes(order)
            }
            Operation::ExpandDims(ref axes) => {
                let is_new = chosen(shape.len() + axes.len(), axes)?;
                x.slice(Vec::from_iter(
                    is_new
                        .into_iter()
                        .map(|is_new| if is_new { SliceElem::NewAxis } else { (..).into() }),
                ))
            }
            Operation::Squeeze(ref axes) => squeeze(x, axes.as_deref())?,
            Operation::Flip(ref axes) => {
                let is_flipped = axes
                    .as_ref()
                    .map_or(Ok(vec![true; shape.len()]), |axes| chosen(shape.len(), axes))?;
                let whole = |flips| SliceElem::stepped(.., if flips { -1 } else { 1 });
                x.slice(Vec::from_iter(is_flipped.into_iter().map(whole)))
            }
            Operation::Roll { shift, axis: Some(axis) } => x.roll(shift, axis),
            Operation::Roll { shift, axis: None } => x.flatten().roll(shift, 0).reshape(shape),
            Operation::Reduce(ref reduction) => reduce(x, reduction)?,
            Operation::CumSum { axis } => x.cumsum(axis),
            Operation::Diff { n, axis } => x.diff(n, axis),
            Operation::Sort { axis } => x.sort_axis(axis),
            Operation::ArgSort { axis } => x.argsort_axis(axis).untyped(),
            Operation::TopK { k, axis } => {
                let (values, places) = x.top_k(k, axis);
                self.places.insert(Argument::Step(position), places.untyped());
                values
            }
            Operation::TopPlaces => self.places[&step.operands[0]].clone(),
            Operation::BinCount { minlength } => self.bincount(x, operands.get(1), minlength)?,
            Operation::Softmax(ref axes) => x.softmax(or_all(axes, shape)),
            Operation::MatMul => x.dot(&operands[1]),
            Operation::Dot => dot(x, &operands[1])?,
            Operation::Fourier { transform, ref axes, ref lens, norm } => {
                crate::fft::term(x, transform, &or_all(axes, shape), lens, norm)?
            }
        };
        Ok(if term.is_complex() { term } else { term.cast_to(step.dtype.part()) })
    }

    /// NumPy's `bincount`. The greatest element decides its length, and so is found at once.
    fn bincount(&self, x: &Term, weights: Option<&Term>, minlength: usize) -> Result<Term> {
        let refuse = |problem: String| Err(Error::invalid(format!("`bincount` {problem}")));
        let shape = x.shape()?;
        if shape.len() != 1 {
            return refuse(format!("takes an array with one axis, but the shape is {shape:?}"));
        }
        let x = x.clone().cast::<i64>();
        let mut len = minlength;
        if shape[0] > 0 && self.assumes_full_masks {
            len = len.max(1);
        } else if shape[0] > 0 {
            // Read as unsigned, a negative element is greater than any other.
            let greatest = self.stream("`bincount`")?.item(crate::max(x.clone().cast::<u64>()))?;
            if (greatest as i64) < 0 {
                return refuse(format!("counts from 0, but an element is {}", greatest as i64));
            }
            len = len.max(greatest as usize + 1);
        }
        let arguments = Arguments::new().input(x);
        Ok(match weights {
            Some(weights) if weights.shape()? != shape => {
                let (count, given) = (shape[0], weights.shape()?);
                return refuse(format!("has {count} elements, but weights of the shape {given:?}"));
            }
            Some(weights) => {
                let arguments = arguments.input(weights.clone()).set("len", len as u64);
                Expr::operation(&SCATTER_ADD, arguments, Type::F64, &[len])
            }
            None if len == 0 => indexing::positions(0),
            None => {
                Expr::operation(&HISTOGRAM, arguments.set("bins", len as u64), Type::I64, &[len])
            }
        })
    }

    /// How many elements a mask selects.
    fn count(&self, mask: &Term) -> Result<usize> {
        if self.assumes_full_masks {
            return Ok(mask.shape()?.iter().product());
        }
        let total = mask.sum_axis(..).typed::<i64>()?;
        Ok(self.stream("a mask")?.item(total)? as usize)
    }
}

/// Applies a kernel for each part of the result to all the parts of the operands.
fn map(kernels: &[Kernel], operands: &[Term]) -> Result<Term> {
    let parts = |x: &Term| if x.is_complex() { vec![x.re(), x.im()] } else { vec![x.clone()] };
    let parts = Vec::from_iter(operands.iter().flat_map(parts));
    let apply = |kernel: &Kernel| Expr::map(kernel.clone(), parts.iter().cloned());
    match kernels {
        [real, imaginary] => Ok(Term::complex(apply(real)?, apply(imaginary)?)),
        _ => apply(&kernels[0]),
    }
}

fn upload(stream: &Stream, ty: Type, shape: &[usize], values: &[Scalar]) -> Result<Term> {
    let buffer = stream.upload_bytes_with(ty, values.len(), |bytes| {
        for (element, value) in bytes.chunks_mut(ty.size()).zip(values) {
            let unused = if cfg!(target_endian = "big") { 8 - ty.size() } else { 0 };
            element.copy_from_slice(&value.bits().to_ne_bytes()[unused..][..ty.size()]);
        }
        Ok::<_, Error>(())
    })?;
    Ok(buffer.into_shape(shape)?.expr())
}

/// For each of `ndim` axes, whether it is among `axes`.
fn chosen(ndim: usize, axes: &[isize]) -> Result<Vec<bool>> {
    let mut chosen = vec![false; ndim];
    for &axis in axes {
        let position = if axis < 0 { ndim.checked_add_signed(axis) } else { Some(axis as usize) };
        match position.and_then(|position| chosen.get_mut(position)) {
            Some(is_chosen @ false) => *is_chosen = true,
            Some(true) => return Err(Error::invalid(format!("the axis {axis} is named twice"))),
            None => return Err(Error::invalid(format!("there is no axis {axis} among {ndim}"))),
        }
    }
    Ok(chosen)
}

fn squeeze(x: &Term, axes: Option<&[isize]>) -> Result<Term> {
    let shape = x.shape()?;
    let is_dropped = match axes {
        Some(axes) => chosen(shape.len(), axes)?,
        None => shape.iter().map(|&size| size == 1).collect(),
    };
    let element = |(axis, is_dropped)| match (is_dropped, shape[axis]) {
        (false, _) => Ok(SliceElem::from(..)),
        (true, 1) => Ok(SliceElem::Index(0)),
        _ => {
            Err(Error::invalid(format!("axis {axis} of the shape {shape:?} does not have size 1")))
        }
    };
    Ok(x.slice(is_dropped.into_iter().enumerate().map(element).collect::<Result<Vec<_>>>()?))
}

fn join(how: Join, parts: &[Term]) -> Result<Term> {
    // NumPy first gives each part at least so many axes, by inserting them at `place`.
    let padded = |ndim: usize, place: isize| {
        let pad =
            |x: &Term| Ok((x.shape()?.len()..ndim).fold(x.clone(), |x, _| x.insert_axis(place)));
        parts.iter().map(pad).collect::<Result<Vec<_>>>()
    };
    Ok(match how {
        Join::Stack(axis) => crate::stack(axis, parts),
        Join::Concatenate(axis) => crate::concatenate(axis, parts),
        Join::HStack => crate::concatenate(usize::from(parts[0].shape()?.len() > 1), padded(1, 0)?),
        Join::VStack => crate::concatenate(0, padded(2, 0)?),
        Join::ColumnStack => crate::concatenate(1, padded(2, -1)?),
    })
}

/// These axes, or all those of a shape. Naming each makes the mean of nothing NaN, as in NumPy.
fn or_all(axes: &Option<Vec<isize>>, shape: &[usize]) -> Axes {
    axes.as_ref().map_or_else(|| Vec::from_iter(0..shape.len()).into(), Axes::from)
}

fn reduce(x: &Term, reduction: &Reduce) -> Result<Term> {
    let axes = or_all(&reduction.axes, x.shape()?);
    let axes = if reduction.keepdims { keep(axes) } else { axes };
    let ddof = reduction.ddof.get().unwrap_or_default();
    let statistic = match reduction.statistic {
        text::Statistic::Plain(plain) => Statistic::Plain(plain),
        text::Statistic::Product => Statistic::Product,
        text::Statistic::Variance => Statistic::Variance { ddof },
        text::Statistic::Deviation => Statistic::Deviation { ddof },
    };
    let nan = if reduction.skips_nan { Nan::IsSkipped } else { Nan::Propagates };
    reducing::statistic(x, statistic, nan, &axes)
}

/// NumPy's `dot`. It differs from `@` for an operand without axes, and in pairing each matrix of `a`
/// with each of `b`.
fn dot(a: &Term, b: &Term) -> Result<Term> {
    let (a_shape, b_shape) = (a.shape()?, b.shape()?);
    let (a_ndim, b_ndim) = (a_shape.len(), b_shape.len());
    if a_ndim > 0 && b_ndim > 0 && a_shape[a_ndim - 1] != b_shape[b_ndim.saturating_sub(2)] {
        return Err(Error::invalid(format!(
            "a dot product takes as many columns in `a` as rows in `b`, not {a_shape:?} and {b_shape:?}"
        )));
    }
    Ok(match (a_ndim, b_ndim) {
        // That is a product of a column of one element, and a row of one.
        (0, _) | (_, 0) => a
            .insert_axis(-1)
            .insert_axis(-1)
            .dot(b.insert_axis(-1).insert_axis(-1))
            .index_axis(-1, 0)
            .index_axis(-1, 0),
        (1, _) | (_, 1 | 2) => a.dot(b),
        _ => (1..b_ndim).fold(a.clone(), |rows, _| rows.insert_axis(-2)).dot(b).index_axis(-2, 0),
    })
}
