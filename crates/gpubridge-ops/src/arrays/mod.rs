//! Operations on arrays with shapes, as terms of expressions.
//!
//! Most are themselves expressions, and so fuse with what is around them. The others name an
//! [`Operation`](gpubridge_core::Operation), which runs first. The work is done on untyped expressions, and
//! this file only gives the results their types.

mod building;
pub(crate) mod moving;
pub(crate) mod named;
pub(crate) mod reducing;

use gpubridge_core::expr::{Computable, Input, Position};
use gpubridge_core::ir::text::Reduction;
use gpubridge_core::{ArrayRef, ArrayView, Axes, Expr, IntoIndex, Result, Slice, Untyped};

pub use self::building::{arange, concatenate, linspace, stack};
use self::reducing::{Nan, Statistic};
use crate::Reducible;

/// An expression whose type is known only at run time.
pub(crate) type Dynamic = Expr<Untyped>;

/// An element type of expressions, with the types that NumPy gives to what is computed from it.
pub trait ResultTypes: Computable {
    /// That of a sum or a product: 64 bits for `bool` and integers.
    type Total: Computable;
    /// That of a mean: `f64` for `bool` and integers.
    type Average: Computable;
    /// That of a variance: as for a mean, but real.
    type Spread: Computable;
}

impl<T: Reducible> ResultTypes for T {
    type Total = T::Sum;
    type Average = T::Mean;
    type Spread = T::Mean;
}

impl ResultTypes for Untyped {
    type Total = Self;
    type Average = Self;
    type Spread = Self;
}

#[cfg(feature = "num-complex")]
impl<T: gpubridge_core::lang::Float> ResultTypes for num_complex::Complex<T> {
    type Total = Self;
    type Average = Self;
    type Spread = T;
}

/// Applies a function of untyped expressions. The result keeps any error.
pub(crate) fn apply<T, U: Computable>(
    x: Expr<T>,
    function: impl FnOnce(&Expr<Untyped>) -> Result<Expr<Untyped>>,
) -> Expr<U> {
    let x = x.untyped();
    x.try_with(x.ty(), function).assume()
}

macro_rules! reductions {
    ($($doc:literal $name:ident $(, $skipping:ident)? = $statistic:expr => $result:ty;)*) => {$(
        #[doc = $doc]
        fn $name(&self, axes: impl Into<Axes>) -> Expr<$result> {
            apply(self.to_expr(), |x| reducing::statistic(x, $statistic, Nan::Propagates, &axes.into()))
        }
        $(
            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), ignoring NaNs.")]
            fn $skipping(&self, axes: impl Into<Axes>) -> Expr<$result> {
                apply(self.to_expr(), |x| reducing::statistic(x, $statistic, Nan::IsSkipped, &axes.into()))
            }
        )?
    )*};
}

macro_rules! spreads {
    ($($doc:literal $name:ident = $statistic:ident, $nan:ident;)*) => {$(
        #[doc = $doc]
        fn $name(&self, axes: impl Into<Axes>, ddof: f64) -> Expr<T::Spread> {
            let statistic = Statistic::$statistic { ddof };
            apply(self.to_expr(), |x| reducing::statistic(x, statistic, Nan::$nan, &axes.into()))
        }
    )*};
}

/// Operations on an array, a view or an expression. Each gives an expression, with NumPy's type and shape,
/// which computes nothing until a stream evaluates it, and which keeps any error until then.
///
/// Axes are `1`, `-1`, `Axis(1)`, `[0, 2]` or `..` for all. In [`keep`](gpubridge_core::keep), they stay
/// in the shape with a size of 1.
///
/// ```
/// use gpubridge_core::prelude::*;
/// use gpubridge_ops::prelude::*;
/// # let stream = Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
/// let x = stream.upload(&[1.0f32, 2.0, 6.0, 4.0, 4.0, 7.0])?.into_shape([2, 3])?;
/// let centred = &x - x.mean_axis(keep(1));
/// let spread = stream.eval((&centred * &centred).sum_axis(0))?;
/// assert_eq!(stream.download(&spread).wait()?, [5.0, 2.0, 13.0]);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
pub trait ArrayOps<T: ResultTypes> {
    /// Its elements, as an expression.
    fn to_expr(&self) -> Expr<T>;

    reductions! {
        "The sums. That of floats is a tree, of one shape everywhere."
        sum_axis, nansum_axis = Statistic::Plain(Reduction::Sum) => T::Total;
        "The products, in the order of a sum."
        product_axis, nanproduct_axis = Statistic::Product => T::Total;
        "The sums, divided by the number of elements."
        mean_axis, nanmean_axis = Statistic::Plain(Reduction::Mean) => T::Average;
        "The least elements, or NaN where there is one."
        min_axis, nanmin_axis = Statistic::Plain(Reduction::Min) => T;
        "The greatest elements, or NaN where there is one."
        max_axis, nanmax_axis = Statistic::Plain(Reduction::Max) => T;
        "The positions of the first NaN, else of the first least element."
        argmin_axis, nanargmin_axis = Statistic::Plain(Reduction::ArgMin) => i64;
        "The positions of the first NaN, else of the first greatest element."
        argmax_axis, nanargmax_axis = Statistic::Plain(Reduction::ArgMax) => i64;
        "Whether any element is not zero."
        any_axis = Statistic::Plain(Reduction::Any) => bool;
        "Whether no element is zero."
        all_axis = Statistic::Plain(Reduction::All) => bool;
    }

    spreads! {
        "The sums of the squared distances from the means, divided by the number of elements less `ddof`."
        var_axis = Variance, Propagates;
        "The square roots of [`var_axis`](Self::var_axis)."
        std_axis = Deviation, Propagates;
        "[`var_axis`](Self::var_axis), ignoring NaNs."
        nanvar_axis = Variance, IsSkipped;
        "[`std_axis`](Self::std_axis), ignoring NaNs."
        nanstd_axis = Deviation, IsSkipped;
    }

    /// The sum of all the elements.
    fn sum(&self) -> Expr<T::Total> {
        self.sum_axis(..)
    }

    /// The product of all the elements.
    fn product(&self) -> Expr<T::Total> {
        self.product_axis(..)
    }

    /// The mean of all the elements.
    fn mean(&self) -> Expr<T::Average> {
        self.mean_axis(..)
    }

    /// The variance of all the elements.
    fn var(&self, ddof: f64) -> Expr<T::Spread> {
        self.var_axis(.., ddof)
    }

    /// The standard deviation of all the elements.
    fn std(&self, ddof: f64) -> Expr<T::Spread> {
        self.std_axis(.., ddof)
    }

    /// eˣ over its sum along the axes. The greatest element is subtracted first, so that none overflows.
    fn softmax(&self, axes: impl Into<Axes>) -> Expr<T::Average> {
        apply(self.to_expr(), |x| reducing::softmax(x, axes.into()))
    }

    /// The running sums along an axis, in the order of [`SCAN`](crate::SCAN).
    fn cumsum(&self, axis: impl IntoIndex) -> Expr<T::Total> {
        let ty = Reduction::Sum.result_type(self.to_expr().ty());
        apply(self.to_expr(), |x| moving::running_sums(x, axis.into_index(), false, ty))
    }

    /// Each element less the one before it along an axis, taken `n` times.
    fn diff(&self, n: usize, axis: impl IntoIndex) -> Expr<T> {
        apply(self.to_expr(), |x| moving::diff(x, n, axis.into_index()))
    }

    /// Its elements, moved `shift` places on along an axis. Those that pass the end come in at the start.
    fn roll(&self, shift: impl IntoIndex, axis: impl IntoIndex) -> Expr<T> {
        apply(self.to_expr(), |x| moving::roll(x, shift.into_index(), axis.into_index()))
    }

    /// Its elements in ascending order along an axis. The two zeros are equal, and NaNs come last.
    fn sort_axis(&self, axis: impl IntoIndex) -> Expr<T> {
        apply(self.to_expr(), |x| moving::sorted(x, axis.into_index()))
    }

    /// The positions that [sort](Self::sort_axis) it along an axis. Equal elements keep their order.
    fn argsort_axis(&self, axis: impl IntoIndex) -> Expr<i64> {
        apply(self.to_expr(), |x| moving::argsort(x, axis.into_index()))
    }

    /// The `k` greatest elements along an axis, from the greatest, and their positions. A NaN is the
    /// greatest, and of equal elements the first comes first.
    fn top_k(&self, k: usize, axis: impl IntoIndex) -> (Expr<T>, Expr<i64>) {
        let places: Expr<i64> =
            apply(self.to_expr(), |x| moving::top_places(x, k, axis.into_index()));
        (self.take_along_axis(&places, axis), places)
    }

    /// Its elements at these positions along an axis. See [`Expr::take`].
    fn take<'a, I: Position>(
        &self,
        indices: impl Into<Input<'a, I>>,
        axis: impl IntoIndex,
    ) -> Expr<T> {
        Expr::take(&self.to_expr(), indices, axis)
    }

    /// For each element of `indices`, which has as many axes, the element at that position along an axis.
    fn take_along_axis<'a, I: Position>(
        &self,
        indices: impl Into<Input<'a, I>>,
        axis: impl IntoIndex,
    ) -> Expr<T> {
        let indices = indices.into().into_expr().untyped();
        apply(self.to_expr(), |x| moving::take_along(x, &indices, axis.into_index()))
    }

    /// The first `count` of the elements, or of the rows, at which `mask` is true. The mask has the shape
    /// of its first axes. [`select`](crate::prelude::Filtering::select) finds the count itself.
    fn compress<'a>(&self, mask: impl Into<Input<'a, bool>>, count: usize) -> Expr<T> {
        apply(self.to_expr(), |x| moving::compress(x, &mask.into().into_expr(), count))
    }

    /// The [matrix product](crate::MATMUL), as NumPy's `@` gives it. Of two vectors, it is the reduction
    /// [`dot`](crate::dot).
    fn dot<'a>(&self, other: impl Into<Input<'a, T>>) -> Expr<T> {
        apply(self.to_expr(), |a| crate::matmul::product(a, &other.into().into_expr().untyped()))
    }
}

impl<T: ResultTypes> ArrayOps<T> for Expr<T> {
    fn to_expr(&self) -> Self {
        self.clone()
    }
}

macro_rules! arrays {
    ($($array:ty),*) => {$(
        impl<T: ResultTypes> ArrayOps<T> for $array {
            fn to_expr(&self) -> Expr<T> {
                self.expr()
            }
        }
    )*};
}

arrays!(ArrayRef<T>, ArrayView<'_, T>, Slice<'_, T>);
