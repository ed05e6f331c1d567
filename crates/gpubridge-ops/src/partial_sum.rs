//! Sums of arrays that are spread over devices or machines, with the bits of a single device.
//!
//! A float sum is a tree: each node is the sum of `SEGMENT` nodes of the level below. A shard sums
//! the nodes that lie wholly within it. What is left over at its two ends, on each level, is its
//! *fringe*. The fringes of all the shards are exactly the rest of the tree, wherever the cuts are.

use std::collections::BTreeMap;
use std::ops::Range;

use gpubridge_core::group::{Group, Partition, Shard, Sharded};
use gpubridge_core::{Arguments, Buffer, Element, Error, Expr, Result, Slice, Stream};

use crate::segments::SEGMENT;
use crate::{Reducible, SUM};

/// Runs of nodes, each with its level: the fringe of the shard that owns the leaves in `owned`.
fn runs(mut owned: Range<usize>) -> Vec<(usize, Range<usize>)> {
    let mut runs = Vec::new();
    for level in 0.. {
        let parents = owned.start.div_ceil(SEGMENT)..owned.end / SEGMENT;
        if parents.is_empty() {
            runs.push((level, owned));
            break;
        }
        runs.push((level, owned.start..parents.start * SEGMENT));
        runs.push((level, parents.end * SEGMENT..owned.end));
        owned = parents;
    }
    runs
}

/// The sum of each run of `SEGMENT` elements.
fn sum_segments<A: Element>(stream: &Stream, x: Expr<A>, count: usize) -> Result<Buffer<A>> {
    let arguments = Arguments::new().shaped(x, &[count, SEGMENT]).set("by_row", true);
    stream.run(&SUM, arguments)?.take()
}

/// A shard's contribution to the sum of the whole array: at most 2,046 numbers for each factor of
/// 1,024 in its length.
pub fn fringe<T: Reducible>(stream: &Stream, shard: &Shard<T>) -> Result<Buffer<T::Partial>> {
    let runs = runs(shard.range());
    let mut fringe = stream.alloc(runs.iter().map(|(_, run)| run.len()).sum())?;
    let (leaves, mut filled) = (shard.owned(), 0);
    // The nodes of the current level, if they are not the leaves, and the position of the first.
    let (mut nodes, mut first) = (None::<Buffer<T::Partial>>, shard.range().start);
    for ends in runs.chunks(2) {
        let read = |range: Range<usize>| {
            let range = range.start - first..range.end - first;
            match &nodes {
                Some(nodes) => nodes.slice(range).map(|x| x.expr()),
                None => leaves.slice(range).map(|x: Slice<'_, T>| x.expr().cast()),
            }
        };
        for (_, run) in ends.iter().filter(|(_, run)| !run.is_empty()) {
            stream.eval_into(fringe.slice_mut(filled..filled + run.len())?, read(run.clone())?)?;
            filled += run.len();
        }
        if let [(_, head), (_, tail)] = ends {
            let count = (tail.start - head.end) / SEGMENT;
            nodes = Some(sum_segments(stream, read(head.end..tail.start)?, count)?);
            first = head.end / SEGMENT;
        }
    }
    Ok(fringe)
}

/// Blocks for the sum of an array, given the [`fringe`]s of all its parts, one after another.
pub fn finish<T: Reducible>(
    stream: &Stream,
    partition: &Partition,
    fringes: &[T::Partial],
) -> Result<T::Sum> {
    let runs = (0..partition.parts()).flat_map(|part| runs(partition.range(part)));
    let places: Vec<_> = runs.flat_map(|(level, run)| run.map(move |at| (level, at))).collect();
    if places.len() != fringes.len() {
        let (what, expected) = ("the list of fringes".into(), places.len());
        return Err(Error::Length { what, expected, found: fringes.len() });
    }

    // The children of each node that is still to be summed. Those past the end of the array stay
    // zero, which changes no bit of a sum that starts from +0.
    type Pending<A> = BTreeMap<(usize, usize), Vec<A>>;
    let insert = |pending: &mut Pending<T::Partial>, (level, at): (usize, usize), value| {
        let children = pending.entry((level + 1, at / SEGMENT));
        children.or_insert_with(|| vec![T::Partial::default(); SEGMENT])[at % SEGMENT] = value;
    };
    let mut pending = Pending::new();
    places.into_iter().zip(fringes).for_each(|(at, &value)| insert(&mut pending, at, value));

    while let Some(&(level, _)) = pending.keys().next() {
        let above = pending.split_off(&(level + 1, 0));
        let (nodes, children): (Vec<_>, Vec<_>) =
            std::mem::replace(&mut pending, above).into_iter().unzip();
        let children = stream.upload(&children.concat())?;
        let sums = sum_segments(stream, children.expr(), nodes.len())?;
        if pending.is_empty() && nodes.len() == 1 {
            return Ok(stream.download(&stream.eval(sums.expr().cast())?).wait()?[0]);
        }
        let sums = nodes.into_iter().zip(stream.download(&sums).wait()?);
        sums.for_each(|(at, value)| insert(&mut pending, at, value));
    }
    Ok(T::Sum::default())
}

/// Reductions over a [`Group`].
pub trait GroupReductions: crate::sealed::Sealed {
    /// Blocks for the sum of a sharded array. However that is split, it has the bits that
    /// [`sum`](crate::prelude::Reductions::sum) gives on one device.
    fn sum<T: Reducible>(&self, x: &Sharded<T>) -> Result<T::Sum>;
}

impl GroupReductions for Group {
    fn sum<T: Reducible>(&self, x: &Sharded<T>) -> Result<T::Sum> {
        self.check(x)?;
        let mut started = Vec::new();
        for (stream, shard) in self.streams().iter().zip(x.iter()) {
            started.push(stream.download(&fringe(stream, shard)?));
        }
        let fringes = started.into_iter().map(|fringe| fringe.wait());
        let fringes = fringes.collect::<Result<Vec<_>>>()?.concat();
        finish::<T>(&self.streams()[0], x.partition(), &fringes)
    }
}
