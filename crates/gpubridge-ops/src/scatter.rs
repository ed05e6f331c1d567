//! Adding values at given places, exactly, so that their order does not matter.
//!
//! A whole [`Accumulator`] for each element of a large result would mostly hold digits that no term
//! reaches. So the least and the greatest value are found first, and each sum gets only the digits
//! between them. The host never learns how many those are. It provides memory for ordinary data, and
//! plans as many *passes* over parts of the result as the widest range would need. Those that turn
//! out to be needless end at once.

use gpubridge_core::ir::text::Reduction;
use gpubridge_core::lang::accumulators::digits;
use gpubridge_core::operation::{Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Operation, Result, Type, Untyped};

use crate::Reducible;
use crate::types::{is_real, widened, with_type};

/// For each place, the exact sum of the values whose index it is.
pub static SCATTER_ADD: Operation = Operation::new(
    "scatter_add",
    "For each place, the sum of the values with that index",
    scatter_add,
)
.writes_everything()
.inputs(&["indices", "values"])
.attributes(&[("len", "how many places there are")])
.sample(|_| vec![1 << 16], &[("len", "16384")]);

/// The words of scratch memory for each sum. One pass then takes values within a factor of 2⁷⁸ for
/// `f64`, and 2¹⁰⁴ for `f32`.
const USUAL_WORDS: usize = 8;

/// A short result gets up to this many words. If whole accumulators fit, the values' range is not needed.
const FEW_WORDS: usize = 1 << 17;

/// The shape of the result, as a matrix. Each index names one of its rows.
#[kernel]
#[derive(Clone, Copy)]
struct Places {
    len: usize,
    width: usize,
}

#[kernel]
impl Places {
    /// The element of the result that this thread's value goes to.
    fn target<const HAS_ROWS: bool>(self, indices: &[i64]) -> usize {
        let (i, len) = (thread::global_x(), self.len);
        let width = if HAS_ROWS { self.width } else { 1 };
        let index = indices[i / width];
        assert!(
            (index as usize) < len,
            "`scatter_add`: index {index} is out of range for {len} places"
        );
        index as usize * width + i % width
    }
}

/// The sums that one pass keeps in scratch memory.
#[kernel]
struct Pass {
    /// The element of the result that the first sum is for.
    start: usize,
    /// How many sums fit.
    count: usize,
    /// The lowest digit that any value reaches.
    lowest: u32,
    /// The words in each sum.
    size: usize,
}

#[kernel]
impl Pass {
    /// `range` has the least and the greatest size of a value that is neither zero, infinite nor NaN.
    fn new<T: Float>(number: usize, range: &[T], words: usize) -> Self {
        let lowest = digits::lowest(range[0].min(range[1]));
        let size = digits::words_for(lowest, range[1]);
        let count = words / size;
        Self { start: number * count, count, lowest, size }
    }
}

/// Adds each value whose sum belongs to pass `number`.
///
/// `IS_FIRST` makes the first pass a different kernel from the later ones. Those nearly always end at once,
/// and would otherwise mislead a back end that chooses how to run a kernel by how long it last took.
#[kernel]
fn add_floats<T: Float, const HAS_ROWS: bool, const IS_FIRST: bool>(
    indices: &[i64],
    values: &[T],
    places: Places,
    range: &[T],
    number: usize,
    words: &mut [i64],
) {
    let pass = Pass::new(if IS_FIRST { 0 } else { number }, range, words.len());
    if IS_FIRST || pass.start < places.len * places.width {
        let sum = places.target::<HAS_ROWS>(indices).wrapping_sub(pass.start);
        if sum < pass.count {
            digits::add(&mut words[sum * pass.size..], pass.lowest, values[thread::global_x()]);
        }
    }
}

/// Rounds the sums of a pass, and clears them if another follows.
#[kernel]
fn round_floats<T: Float>(range: &[T], number: usize, words: &mut [i64], sums: &mut [T]) {
    let (pass, sum) = (Pass::new(number, range, words.len()), thread::global_x());
    if pass.start < sums.len() && sum < pass.count.min(sums.len() - pass.start) {
        let own = &mut words[sum * pass.size..][..pass.size];
        sums[pass.start + sum] = digits::round(own, pass.lowest);
        if pass.start + pass.count < sums.len() {
            own.fill(0);
        }
    }
}

#[kernel]
fn add_integers<const HAS_ROWS: bool>(
    indices: &[i64],
    values: &[i64],
    places: Places,
    sums: &mut [i64],
) {
    atomic::add(&mut sums[places.target::<HAS_ROWS>(indices)], values[thread::global_x()]);
}

fn scatter_add(plan: &mut Plan<'_>) -> Result<()> {
    plan.accept(0, Type::is_int)?;
    let Some(row) = plan.shape(1).strip_prefix(plan.shape(0)) else {
        return Err(plan.error(format_args!(
            "takes `values` whose shape begins with that of `indices`, {:?}, but got {:?}",
            plan.shape(0),
            plan.shape(1)
        )));
    };
    let len = plan.number("len")?.ok_or_else(|| plan.error("needs `len`, the number of places"))?;
    // A failed launch would not show in a result that has no elements.
    if len == 0 && plan.len(0) > 0 {
        return Err(plan.error("has indices, but `len` is 0"));
    }
    let natural = Reduction::Sum.result_type(plan.ty(1));
    let ty = plan.output_type(natural, |ty| is_real(ty) || ty.is_int())?;
    let result = plan.output(ty, &[&[len], row].concat())?;
    let places = Places { len, width: row.iter().product() };

    let working = if ty.is_int() { Type::I64 } else { widened(ty) };
    let mut copy = None;
    let values = if plan.ty(1) == working {
        plan.input(1)?
    } else {
        let copy = copy.insert(plan.scratch_untyped(working, plan.len(1))?);
        plan.eval(copy, plan.expr(1))?;
        copy.as_slice()
    };
    if ty == working {
        return add(plan, values, places, result);
    }
    let mut sums = plan.scratch_untyped(working, result.len())?;
    add(plan, values, places, &mut sums)?;
    plan.eval(result, sums.expr())
}

fn add(
    plan: &mut Plan<'_>,
    values: Slice<'_, Untyped>,
    places: Places,
    sums: SliceMut<'_, Untyped>,
) -> Result<()> {
    if values.ty().is_float() {
        return with_type!(values.ty(), T in [f32, f64] => {
            add_exactly::<T>(plan, values.typed()?, places, sums.typed()?)
        });
    }
    plan.fill(sums, 0);
    let kernel = if places.width > 1 { add_integers::<true> } else { add_integers::<false> };
    let call = kernel(plan.placeholder()?, values.typed()?, places, sums.typed()?);
    plan.launch_fused(values.len(), call, &plan.expr(0))
}

fn add_exactly<T: Float + Reducible>(
    plan: &mut Plan<'_>,
    values: Slice<'_, T>,
    places: Places,
    sums: SliceMut<'_, T>,
) -> Result<()> {
    let widest = digits::words_for(0, T::INFINITY);
    let whole = sums.len().saturating_mul(widest);
    let mut words =
        plan.scratch(sums.len().saturating_mul(USUAL_WORDS).max(whole.min(FEW_WORDS)))?;
    plan.fill(&mut words, 0);

    let mut range = plan.scratch::<T>(2)?;
    let (least, greatest) = range.split_at_mut(1)?;
    if words.len() == whole || values.is_empty() {
        plan.fill(least, T::ZERO);
        plan.fill(greatest, if values.is_empty() { T::ZERO } else { T::INFINITY });
    } else {
        let size = values.expr().abs();
        plan.eval(least, crate::min(size.clone().gt(T::ZERO).select(size.clone(), T::INFINITY)))?;
        plan.eval(greatest, crate::max(size.clone().is_finite().select(size, T::ZERO)))?;
    }

    let passes = sums.len().div_ceil((words.len() / widest).max(1)).max(1);
    for number in 0..passes {
        let kernel = match (places.width > 1, number == 0) {
            (false, false) => add_floats::<T, false, false>,
            (false, true) => add_floats::<T, false, true>,
            (true, false) => add_floats::<T, true, false>,
            (true, true) => add_floats::<T, true, true>,
        };
        let call =
            kernel(plan.placeholder()?, values, places, range.as_slice(), number, &mut words);
        plan.launch_fused(values.len(), call, &plan.expr(0))?;
        // Each earlier pass has taken at least as many sums as this one, which bounds its count.
        let threads = sums.len() / (number + 1);
        plan.launch(threads, round_floats(&range, number, &mut words, sums))?;
    }
    Ok(())
}

/// Sums at given places.
pub trait Scatter: crate::sealed::Sealed {
    /// For each of `len` places, the sum of the values whose index it is. Any other index fails the launch.
    ///
    /// A sum of floats is exact until it is rounded, so it has the same bits in any order. If `values`
    /// has more axes than `indices`, each index is for a row, and the result has those axes too.
    ///
    /// ```
    /// # use gpubridge_ops::prelude::*;
    /// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
    /// let indices = stream.upload(&[2u32, 0, 2, 2])?;
    /// let values = stream.upload(&[1e30f32, 5.0, 1.0, -1e30])?;
    /// let sums = stream.scatter_add(&indices, &values, 3)?;
    /// assert_eq!(stream.download(&sums).wait()?, [5.0, 0.0, 1.0]);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    fn scatter_add<'a, I: Integer, T: Reducible>(
        &self,
        indices: impl Into<Input<'a, I>>,
        values: impl Into<Input<'a, T>>,
        len: usize,
    ) -> Result<Buffer<T::Sum>>;
}

impl Scatter for Stream {
    fn scatter_add<'a, I: Integer, T: Reducible>(
        &self,
        indices: impl Into<Input<'a, I>>,
        values: impl Into<Input<'a, T>>,
        len: usize,
    ) -> Result<Buffer<T::Sum>> {
        let arguments = Arguments::new().input(indices).input(values).set("len", len as u64);
        self.run(&SCATTER_ADD, arguments)?.take()
    }
}
