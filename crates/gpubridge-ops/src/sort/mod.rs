//! Stable radix sorts.
//!
//! Keys and values move as plain bits. `cpu` sorts [`spans`] that fit its caches, which are rows or the
//! [`buckets`] of a long row. A [`survey`] chooses those, and finds any common keys to [`sift`] out. The
//! other schedules go a byte at a time, and a GPU builds [`rows`] on that.

mod buckets;
mod cpu;
mod gpu;
mod rows;
mod serial;
mod sift;
mod spans;
mod survey;

use gpubridge_core::ir::Scalar;
use gpubridge_core::operation::{Input, Plan, Schedule};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Operation, Result, Type, Untyped};

use self::rows::{SHORT, sort_short};
use crate::arrays::moving::take_along;
use crate::arrays::named::{LAST_AXIS, give, last_axis};
use crate::elementwise::same_shape;
use crate::types::{is_real, with_bits};

/// Sorts keys, and any values along with them.
pub static SORT: Operation =
    Operation::new("sort", "Keys in ascending order, and values with them; stable", sort)
        .writes_everything()
        .inputs(&["keys", "values"])
        .optional(1)
        .attributes(&[LAST_AXIS]);

/// The positions that sort the keys.
pub static ARGSORT: Operation =
    Operation::new("argsort", "The places that sort the keys; stable", |plan| {
        let columns = columns_along(plan)?;
        give(plan, Ok(columns.cast::<i64>().untyped()))
    })
    .writes_everything()
    .inputs(&["keys"])
    .attributes(&[LAST_AXIS]);

/// The order of keys whose bits are a `K`.
#[kernel]
#[derive(Clone, Copy)]
struct Order<K> {
    /// The sign bit, if the keys have one.
    sign: K,
    /// The bits of +∞ if they are floats, else 0.
    infinity: K,
}

impl<K: Integer> Order<K> {
    /// That of a type with the size of `K`.
    fn of(ty: Type) -> Self {
        let bits = |bits| Scalar::from_bits(K::TYPE, bits).get::<K>().expect("it has that type");
        Self {
            sign: bits(u64::from(is_real(ty) || ty.is_signed()) << (K::BITS - 1)),
            infinity: bits(if is_real(ty) {
                Scalar::from(f32::INFINITY).cast(ty).bits()
            } else {
                0
            }),
        }
    }
}

#[kernel]
impl<K: Integer> Order<K> {
    fn is_float(self) -> bool {
        self.infinity != K::ZERO
    }

    /// A number that orders as the key does.
    fn rank(self, key: K) -> K {
        if self.is_float() { self.float_rank(key) } else { key ^ self.sign }
    }

    /// The zeros are equal, and NaNs are last.
    fn float_rank(self, key: K) -> K {
        let sign = K::ONE << (K::BITS - 1);
        let rank = if key > sign { !key } else { key | sign };
        if key & !sign > self.infinity { K::GREATEST } else { rank }
    }
}

/// Calls `visit` with each position in `start..end`, its element, and its place among the four that
/// are loaded together. A loop's own steps would otherwise be a third of a radix pass.
#[kernel(helper)]
fn in_fours<T: Copy>(x: &[T], start: usize, end: usize, mut visit: impl FnMut(usize, T, usize)) {
    let rest = end - (end - start) % 4;
    for first in (start..rest).step_by(4) {
        let four = [x[first], x[first + 1], x[first + 2], x[first + 3]];
        #[unroll]
        for i in 0..4 {
            visit(first + i, four[i], i);
        }
    }
    for i in rest..end {
        visit(i, x[i], 0);
    }
}

/// Keys, and a value for each or none at all.
type Pairs<'a, K, V> = (Slice<'a, K>, Slice<'a, V>);
type PairsMut<'a, K, V> = (SliceMut<'a, K>, SliceMut<'a, V>);

/// Whether the keys take one of the sorts for CPUs, in which places have 32 bits.
fn is_for_cpu(plan: &Plan<'_>) -> bool {
    matches!(plan.schedule(), Schedule::Cpu | Schedule::Serial)
        && u32::try_from(plan.len(0)).is_ok()
}

fn chosen_axis(plan: &Plan<'_>) -> Result<usize> {
    let axis = Axis::of(plan.shape(0), last_axis(plan)?);
    Ok(axis.map_err(|error| plan.error(format_args!("cannot run, since {error}")))?.0)
}

/// Where along the chosen axis each of the sorted keys comes from.
fn columns_along(plan: &mut Plan<'_>) -> Result<Expr<u64>> {
    let axis = chosen_axis(plan)?;
    let (len, keys) = (plan.shape(0)[axis], plan.array(0).swap_axes(axis, -1));
    let columns = if is_for_cpu(plan) {
        let columns = Expr::index().cast::<u32>().broadcast(len).broadcast(keys.shape()?);
        let mut outputs = plan.run(&SORT, Arguments::new().input(keys).input(columns))?;
        outputs.remove(1).typed::<u32>()?.expr().cast()
    } else {
        rows::columns(plan, &keys)?
    };
    Ok(columns.swap_axes(axis, -1))
}

fn sort(plan: &mut Plan<'_>) -> Result<()> {
    let (shape, axis) = (plan.shape(0), chosen_axis(plan)?);
    let (len, has_values) = (shape[axis], plan.input_count() == 2);
    if has_values {
        same_shape(plan)?;
    }
    if shape.len() > 1 && !is_for_cpu(plan) {
        let columns = columns_along(plan)?.untyped();
        return (0..plan.input_count()).try_for_each(|input| {
            plan.result(take_along(&plan.array(input), &columns, axis as isize)?)
        });
    }
    if axis + 1 < shape.len() {
        let rows = (0..plan.input_count()).map(|input| plan.array(input).swap_axes(axis, -1));
        let rows = rows.fold(Arguments::new(), Arguments::input);
        let mut sorted = plan.run(&SORT, rows)?.into_iter();
        return sorted.try_for_each(|it| plan.result(it.buffer.expr().swap_axes(axis, -1)));
    }
    let to_keys = plan.output(plan.ty(0), shape)?;
    if has_values {
        let output = (to_keys, plan.output(plan.ty(1), shape)?);
        with_bits!(plan.ty(0), K => with_bits!(plan.ty(1), V => {
            sort_rows::<K, V, true>(plan, len, output)
        }))
    } else {
        let mut none = plan.scratch_untyped(Type::U32, 0)?;
        with_bits!(plan.ty(0), K => {
            sort_rows::<K, u32, false>(plan, len, (to_keys, none.as_mut_slice()))
        })
    }
}

/// Sorts each row of `len` keys, and the values too if there are `PAIRS`. A GPU gets only one row.
fn sort_rows<K: Integer, V: Element, const PAIRS: bool>(
    plan: &mut Plan<'_>,
    len: usize,
    output: PairsMut<'_, Untyped, Untyped>,
) -> Result<()> {
    if output.0.is_empty() {
        return Ok(());
    }
    let (order, rows) = (Order::<K>::of(plan.ty(0)), plan.len(0) / len);
    let is_short = len <= SHORT && rows >= warp::SIZE;
    if is_for_cpu(plan) && plan.schedule() == Schedule::Cpu && !is_short {
        return cpu::sort::<K, V, PAIRS>(plan, len, output);
    }
    let (keys, values) = inputs::<V, PAIRS>(plan)?;
    let input @ (keys, values) = (keys.reinterpret()?, values);
    let output = (output.0.reinterpret()?, output.1.reinterpret()?);
    if is_short {
        plan.launch(rows, sort_short::<K, V, PAIRS>(order, len, keys, values, output.0, output.1))
    } else if is_for_cpu(plan) {
        serial::sort(plan, order, len, input, output)
    } else {
        gpu::sort(plan, order, input, output)
    }
}

/// Has `pass` sort by the byte at each shift in turn, to and fro between the output and one copy.
fn each_byte<K: Integer, V: Element>(
    plan: &mut Plan<'_>,
    input: Pairs<'_, K, V>,
    output: PairsMut<'_, K, V>,
    mut pass: impl FnMut(
        &mut Plan<'_>,
        u32,
        (ArrayView<'_, K>, ArrayView<'_, V>),
        PairsMut<'_, K, V>,
    ) -> Result<()>,
) -> Result<()> {
    let mut spare = (plan.scratch(input.0.len())?, plan.scratch(input.1.len())?);
    let spare = (spare.0.as_mut_slice(), spare.1.as_mut_slice());
    // The last pass must write the output.
    let (mut from, mut to) = if size_of::<K>() == 1 { (spare, output) } else { (output, spare) };
    for shift in (0..K::BITS).step_by(8) {
        let source = if shift == 0 {
            (input.0.view(), input.1.view())
        } else {
            (from.0.view(), from.1.view())
        };
        pass(plan, shift, source, (&mut *to.0, &mut *to.1))?;
        std::mem::swap(&mut from, &mut to);
    }
    Ok(())
}

/// The keys in memory, and the values if there are `PAIRS`.
fn inputs<'a, V: Element, const PAIRS: bool>(plan: &mut Plan<'a>) -> Result<Pairs<'a, Untyped, V>> {
    Ok((plan.input(0)?, if PAIRS { plan.input(1)?.reinterpret()? } else { plan.placeholder()? }))
}

/// Stable sorting in ascending order along the last axis, into new buffers. The two zeros are equal, and NaNs come last.
pub trait Sort: crate::sealed::Sealed {
    /// The keys, in order.
    fn sort<'a, K: Element>(&self, keys: impl Into<Input<'a, K>>) -> Result<Buffer<K>>;

    /// The keys in order, and the value that came with each.
    ///
    /// ```
    /// # use gpubridge_ops::prelude::*;
    /// # let device = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?;
    /// # let stream = device.default_stream();
    /// let (ages, ids) = (stream.upload(&[41.0, 7.5, 41.0])?, stream.upload(&[0, 1, 2])?);
    /// let (_, youngest_first) = stream.sort_pairs(&ages, &ids)?;
    /// assert_eq!(stream.download(&youngest_first).wait()?, [1, 0, 2]);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    fn sort_pairs<'a, K: Element, V: Element>(
        &self,
        keys: impl Into<Input<'a, K>>,
        values: impl Into<Input<'a, V>>,
    ) -> Result<(Buffer<K>, Buffer<V>)>;
}

impl Sort for Stream {
    fn sort<'a, K: Element>(&self, keys: impl Into<Input<'a, K>>) -> Result<Buffer<K>> {
        self.run(&SORT, Arguments::new().input(keys))?.take()
    }

    fn sort_pairs<'a, K: Element, V: Element>(
        &self,
        keys: impl Into<Input<'a, K>>,
        values: impl Into<Input<'a, V>>,
    ) -> Result<(Buffer<K>, Buffer<V>)> {
        let mut results = self.run(&SORT, Arguments::new().input(keys).input(values))?;
        Ok((results.take()?, results.take()?))
    }
}
