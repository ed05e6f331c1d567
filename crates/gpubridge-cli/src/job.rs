//! A formula with its values, and how it is evaluated.
//!
//! Where a formula ends in element-wise work on large files, that work is done a block at a time. This
//! keeps memory use small however large the files are, and a block stays in the cache between reading,
//! computing and writing. Whatever else that work needs is computed first, and held whole.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use anyhow::Result;
use gpubridge::ir::text::{Argument, Formula, Lowered, Operation};
use gpubridge::npy::{self, Header, Order};
use gpubridge::ops::text::{Arrays, Terms};
use gpubridge::{Error, Expr, Scalar, SliceElem, Stream, Untyped};

use crate::array::{self, Array};
use crate::bindings::Value;
use crate::choice::is_beyond_device;

/// The size of one block, summed over all the arrays.
const BLOCK_BYTES: usize = 4 << 20;
/// The fewest elements that are worth a launch.
const MIN_BLOCK: usize = 1024;

/// The values, by their positions among the bindings.
struct Inputs<'a> {
    values: &'a [(String, Value)],
    stream: &'a Stream,
}

impl<'a> Inputs<'a> {
    fn get(&self, position: usize) -> &'a Array {
        match &self.values[position].1 {
            Value::Array(array) => array,
            _ => unreachable!("only an array is bound as one, and all that are named are read"),
        }
    }

    /// Names the array in an error about its data.
    fn name(&self, position: usize, error: Error) -> Error {
        if is_beyond_device(self.stream.device(), &error) {
            return error;
        }
        Error::invalid(format!("`{}`: {error}", self.values[position].0))
    }
}

impl Arrays for Inputs<'_> {
    fn array(&mut self, position: usize) -> gpubridge::Result<Expr<Untyped>> {
        self.get(position).upload(self.stream).map_err(|error| self.name(position, error))
    }

    fn shape(&self, position: usize) -> Option<Vec<usize>> {
        Some(self.get(position).header.shape().to_vec())
    }
}

pub(crate) struct Job<'a> {
    lowered: Lowered,
    terms: Terms<'a, Inputs<'a>>,
    stream: &'a Stream,
}

/// How a job makes its result.
pub(crate) struct Plan {
    /// The result's type, shape and order.
    pub(crate) header: Header,
    /// The element-wise steps that only each other and the result use, in order.
    tail: Vec<usize>,
    /// The bound arrays that are read in blocks.
    streamed: HashSet<usize>,
}

impl<'a> Job<'a> {
    /// `has_data` tells whether the arrays' elements are real, and so can decide what a mask selects.
    pub(crate) fn new(
        formula: &'a Formula,
        values: &'a [(String, Value)],
        stream: &'a Stream,
        has_data: bool,
    ) -> Result<Self> {
        let mut terms = Terms::new(formula.text(), Some(stream), Inputs { values, stream });
        terms.assumes_full_masks = !has_data;
        let lowered =
            terms.lower(formula, values.iter().map(|(name, value)| (&**name, value.binding())))?;
        Ok(Self { lowered, terms, stream })
    }

    /// The whole formula, over whole arrays.
    pub(crate) fn expr(&mut self) -> Result<Expr<Untyped>> {
        Ok(self.terms.get(&self.lowered.steps, Argument::Step(self.lowered.result))?)
    }

    pub(crate) fn plan(&mut self) -> Result<Plan> {
        let Lowered { steps, result, .. } = &self.lowered;
        // What the tail uses, and what is needed whole because another kind of step uses it.
        let (mut used, mut whole) = (HashSet::from([Argument::Step(*result)]), HashSet::new());
        let mut tail = Vec::new();
        for (position, step) in steps.iter().enumerate().rev() {
            let own = Argument::Step(position);
            if used.contains(&own)
                && !whole.contains(&own)
                && matches!(step.operation, Operation::Map(_))
            {
                tail.push(position);
                used.extend(&step.operands);
            } else if used.contains(&own) || whole.contains(&own) {
                whole.extend(&step.operands);
            }
        }
        tail.reverse();
        let dtype = steps[*result].dtype;
        let files = used.difference(&whole).filter_map(|argument| match *argument {
            Argument::Array(position) => Some((position, &self.terms.arrays.get(position).header)),
            _ => None,
        });
        let files: HashMap<_, _> = files.collect();

        // The shapes are checked with stand-ins for the files, so nothing is read from those yet.
        let stand_in = |job: &mut Self, argument| match argument {
            Argument::Array(position) if files.contains_key(&position) => {
                Ok(zeros(files[&position]))
            }
            _ => Ok(job.terms.get(&job.lowered.steps, argument)?),
        };
        let shape = self.apply(&tail, stand_in)?.shape()?.to_vec();

        let has_order =
            |header: &&&Header| header.shape().iter().filter(|&&size| size > 1).count() > 1;
        let orders = || files.values().filter(has_order).map(|header| header.order());
        let is_fortran = orders().next().is_some() && orders().all(|order| order == Order::Fortran);
        let header =
            Header::new(dtype, &shape, if is_fortran { Order::Fortran } else { Order::C })?;
        // A small array that is broadcast would be read again for each block.
        let len = |header: &Header| header.shape().iter().product::<usize>();
        let streams = |file: &Header| {
            let is_in_order = !has_order(&&file) || file.order() == header.order();
            is_in_order && (len(file) == len(&header) || file.bytes() > BLOCK_BYTES)
        };
        let streamed =
            files.iter().filter(|(_, file)| streams(file)).map(|(&position, _)| position);
        let streamed = streamed.collect();
        Ok(Plan { header, tail, streamed })
    }

    /// The result of the steps in `tail`, where `operand` gives each of their other operands.
    fn apply(
        &mut self,
        tail: &[usize],
        mut operand: impl FnMut(&mut Self, Argument) -> Result<Expr<Untyped>>,
    ) -> Result<Expr<Untyped>> {
        let mut known: HashMap<Argument, Expr<Untyped>> = HashMap::new();
        for &position in tail {
            let mut operands = Vec::new();
            for argument in self.lowered.steps[position].operands.clone() {
                let term =
                    known.get(&argument).cloned().map_or_else(|| operand(self, argument), Ok)?;
                operands.push(term.clone());
                known.insert(argument, term);
            }
            known.insert(
                Argument::Step(position),
                self.terms.apply(&self.lowered.steps, position, operands)?,
            );
        }
        known.remove(&Argument::Step(self.lowered.result)).map_or_else(|| self.expr(), Ok)
    }

    /// Gives the bytes of the result to `sink`, in order.
    pub(crate) fn run(
        &mut self,
        plan: &Plan,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (stream, header) = (self.stream, &plan.header);
        let sizes = plan
            .streamed
            .iter()
            .map(|&position| self.terms.arrays.get(position).header.dtype().size());
        let most = (BLOCK_BYTES / (sizes.sum::<usize>() + header.dtype().size())).max(MIN_BLOCK);
        if plan.streamed.is_empty() || header.shape().iter().product::<usize>() <= most {
            let result = stream.eval(npy::stored(&self.expr()?, header.order()))?;
            return stream.read_bytes_with(&result, sink)?;
        }

        // The device computes each block while the one before it is written and the next is read.
        let reader = stream.device().create_stream()?;
        let (mut held, mut previous) = (HashMap::new(), None);
        for block in blocks(header, most) {
            let result = self.apply(&plan.tail, |job, argument| match argument {
                Argument::Scalar(value) => Ok(Expr::number(value)),
                Argument::Array(position) if plan.streamed.contains(&position) => {
                    job.read(position, &block)
                }
                _ => {
                    let whole = match held.entry(argument) {
                        Entry::Occupied(entry) => entry.into_mut(),
                        Entry::Vacant(entry) => entry.insert(job.hold(argument)?),
                    };
                    Ok(whole.slice(Vec::from_iter(
                        own_block(whole.shape()?, &block).map(SliceElem::from),
                    )))
                }
            })?;
            let computed = stream.eval(npy::stored(&result, header.order()))?;
            if let Some(earlier) = previous.replace(computed) {
                reader.read_bytes_with(&earlier, &mut sink)??;
            }
        }
        previous.map_or(Ok(()), |last| reader.read_bytes_with(&last, sink)?)
    }

    /// Computes an operand that every block takes a part of.
    fn hold(&mut self, argument: Argument) -> Result<Expr<Untyped>> {
        let term = self.terms.get(&self.lowered.steps, argument)?;
        if let Argument::Array(_) = argument {
            return Ok(term);
        }
        let stored = self.stream.eval(npy::stored(&term, Order::C))?.expr();
        Ok(match term.is_complex() {
            true => Expr::<Untyped>::complex(stored.index_axis(-1, 0), stored.index_axis(-1, 1)),
            false => stored,
        })
    }

    /// Uploads the part of a bound array that a block of the result needs.
    fn read(&self, position: usize, block: &[Range<usize>]) -> Result<Expr<Untyped>> {
        let inputs = &self.terms.arrays;
        let array = inputs.get(position);
        let ranges = Vec::from_iter(own_block(array.header.shape(), block));
        let strides = array::axes(&array.header).into_iter().map(|(_, stride)| stride);
        let first = ranges.iter().zip(strides).map(|(range, stride)| range.start * stride).sum();
        let shape = Vec::from_iter(ranges.iter().map(Range::len));
        Ok(array
            .upload_block(self.stream, first, &shape)
            .map_err(|error| inputs.name(position, error))?)
    }
}

/// An array of this type and shape that takes no memory.
fn zeros(header: &Header) -> Expr<Untyped> {
    let part = Expr::number(Scalar::zero(header.dtype().part())).broadcast(header.shape());
    if header.dtype().is_complex() { Expr::<Untyped>::complex(part.clone(), part) } else { part }
}

/// Cuts an array into blocks of at most `most` elements, in the order in which it is stored. Each is a
/// range on every axis: one position on the slow axes, some on the next, and all on the fast ones. So a
/// block has no gaps, and neither has its part of an operand that is stored in the same order.
fn blocks(header: &Header, most: usize) -> impl Iterator<Item = Vec<Range<usize>>> + use<> {
    let axes = array::axes(header);
    let len: usize = header.shape().iter().product();
    let mut first = 0;
    std::iter::from_fn(move || {
        let range = |&(size, stride): &(usize, usize)| {
            let start = first / stride % size;
            start..size.min(start + (most / stride).max(1))
        };
        let block = (first < len).then(|| Vec::from_iter(axes.iter().map(range)))?;
        first += block.iter().map(Range::len).product::<usize>();
        Some(block)
    })
}

/// The part of an operand of this shape that is broadcast to a block of the result.
fn own_block(shape: &[usize], block: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let ranges = block[block.len() - shape.len()..].iter();
    shape.iter().zip(ranges).map(|(&size, range)| if size == 1 { 0..1 } else { range.clone() })
}

#[cfg(test)]
mod tests {
    use gpubridge::Type;

    use super::*;

    #[test]
    fn blocks_cover_an_array_in_the_order_in_which_it_is_stored() {
        for order in [Order::C, Order::Fortran] {
            let header = Header::new(Type::U8, &[3, 1, 5, 4], order).unwrap();
            for most in 1..=61 {
                let mut next = 0;
                for block in blocks(&header, most) {
                    let axes = block.iter().zip(array::axes(&header));
                    let ends = axes.map(|(range, (_, stride))| {
                        [range.start * stride, (range.end - 1) * stride]
                    });
                    let [first, last] =
                        ends.fold([0, 0], |sum, ends| [sum[0] + ends[0], sum[1] + ends[1]]);
                    let len: usize = block.iter().map(Range::len).product();
                    assert!(first == next && last == first + len - 1 && len <= most, "{block:?}");
                    next += len;
                }
                assert_eq!(next, 60);
            }
        }
    }
}
