//! A stable radix sort, from the least significant byte up.
//!
//! Each pass cuts the keys into parts, counts each part's digits, and moves each part's keys to
//! their places. Keys and values move as plain bits, to and fro between the output and one copy.

mod cpu;
mod gpu;

use gpubridge_core::ir::Scalar;
use gpubridge_core::operation::{Input, Plan, Schedule};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Operation, Result, Type, Untyped};

use crate::types::{is_real, with_bits};

/// Sorts keys, and any values along with them.
pub static SORT: Operation =
    Operation::new("sort", "Keys in ascending order, and values with them; stable", sort)
        .inputs(&["keys", "values"])
        .optional(1);

const DIGITS: usize = 256;

/// One pass over keys whose bits are a `K`.
#[kernel]
#[derive(Clone, Copy)]
struct Pass<K> {
    /// The sign bit, if the keys have one.
    sign: K,
    /// The bits of +∞ if they are floats, else 0.
    infinity: K,
    /// Where the digit begins.
    shift: u32,
    /// Keys in each part but the last.
    part: usize,
}

#[kernel]
impl<K: Integer> Pass<K> {
    /// The digit of a number that orders as the key does. The zeros are equal, and NaNs are last.
    fn digit(self, key: K) -> usize {
        let mut rank = key ^ self.sign;
        if self.infinity != K::ZERO {
            let size = key & !self.sign;
            let signed = if key == size { self.sign + size } else { self.sign - size };
            rank = if size > self.infinity { K::GREATEST } else { signed };
        }
        (rank >> self.shift).cast::<usize>() % DIGITS
    }
}

/// What a pass reads and writes. Without values, their slices are empty.
struct Move<'a, K, V> {
    keys: Slice<'a, K>,
    values: Slice<'a, V>,
    to_keys: SliceMut<'a, K>,
    to_values: SliceMut<'a, V>,
}

fn sort(plan: &mut Plan<'_>) -> Result<()> {
    let shape = plan.shape(0);
    if shape.len() != 1 {
        return Err(plan.error(format_args!("takes `keys` of one axis, not {shape:?}")));
    }
    let (keys, to_keys) = (plan.input(0)?, plan.output(plan.ty(0), shape)?);
    let mut none;
    let (values, to_values) = if plan.input_count() == 2 {
        (plan.input(1)?, plan.output(plan.ty(1), crate::elementwise::same_shape(plan)?)?)
    } else {
        none = plan.scratch_untyped(Type::U32, 0)?;
        (plan.placeholder::<u32>()?.untyped(), none.as_mut_slice())
    };
    let all = Move { keys, values, to_keys, to_values };
    with_bits!(keys.ty(), K => with_bits!(values.ty(), V => passes::<K, V>(plan, all)))
}

fn passes<K: Integer, V: Element>(
    plan: &mut Plan<'_>,
    Move { keys, values, to_keys, to_values }: Move<'_, Untyped, Untyped>,
) -> Result<()> {
    let (ty, len, schedule) = (keys.ty(), keys.len(), plan.schedule());
    let bits = |bits| Scalar::from_bits(K::TYPE, bits).get::<K>().expect("it has that type");
    let sign = bits(u64::from(is_real(ty) || ty.is_signed()) << (K::BITS - 1));
    let infinity = bits(if is_real(ty) { Scalar::from(f32::INFINITY).cast(ty).bits() } else { 0 });
    let part = if schedule == Schedule::Cpu { cpu::part(plan, len) } else { gpu::part(len) };
    let mut counts = plan.scratch::<usize>(len.div_ceil(part) * DIGITS + DIGITS)?;

    let spare = |len| if size_of::<K>() > 1 { len } else { 0 };
    let (mut spare_keys, mut spare_values) =
        (plan.scratch::<K>(spare(len))?, plan.scratch::<V>(spare(values.len()))?);
    let mut to = (to_keys.reinterpret()?, to_values.reinterpret()?);
    let mut from = (spare_keys.as_mut_slice(), spare_values.as_mut_slice());
    // The last pass must write the output.
    if size_of::<K>().is_multiple_of(2) {
        std::mem::swap(&mut from, &mut to);
    }
    for shift in (0..K::BITS).step_by(8) {
        let (keys, values) = match shift {
            0 => (keys.reinterpret()?, values.reinterpret()?),
            _ => (from.0.as_slice(), from.1.as_slice()),
        };
        let pass = Pass { sign, infinity, shift, part };
        let data = Move { keys, values, to_keys: (&mut to.0).into(), to_values: (&mut to.1).into() };
        match schedule {
            Schedule::Cpu => cpu::launch(plan, pass, &mut counts, data)?,
            Schedule::Gpu => gpu::launch(plan, pass, &mut counts, data)?,
        }
        std::mem::swap(&mut from, &mut to);
    }
    Ok(())
}

/// Stable sorting in ascending order, into new buffers. The two zeros are equal, and NaNs come last.
pub trait Sort {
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
