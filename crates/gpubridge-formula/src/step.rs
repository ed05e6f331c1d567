//! What a formula becomes: steps that each make an array of earlier ones.
//!
//! A step has a type but no shape, so its axes and indices are as the text gave them, and may be negative
//! or out of range. Whoever runs it checks them.

use std::ops::Range;

use gpubridge_ir::{Kernel, Scalar};

use crate::{Dtype, Norm, Statistic, Transform};

/// A formula whose names have types. `gpubridge_ops::from_text` makes one expression of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lowered {
    /// The text, which the steps' spans refer to.
    pub text: Box<str>,
    /// Each takes only earlier ones, and no two are the same. The result may not need them all.
    pub steps: Vec<Step>,
    /// The position of the step that gives the result.
    pub result: usize,
}

/// An operation on arrays, with its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What it does.
    pub operation: Operation,
    /// What it does that to.
    pub operands: Vec<Argument>,
    /// The type of its result's elements.
    pub dtype: Dtype,
    /// Its place in the text.
    pub span: Range<usize>,
    /// The text of each operand.
    pub operand_spans: Vec<Range<usize>>,
}

/// An operand of a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// The array at this position among the bindings.
    Array(usize),
    /// This value, as an array without axes.
    Scalar(Scalar),
    /// The result of the step at this position.
    Step(usize),
}

/// What a [`Step`] does. Unless it says otherwise, each is NumPy's function of that name, applied to
/// one operand. An absent list of axes means all of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are NumPy's parameters of the same names")]
pub enum Operation {
    /// An element-wise kernel for each part of the result, so one or two. They have the same parameters:
    /// one for each part of each operand, and then the output. The operands are broadcast.
    Map(Vec<Kernel>),
    /// An array of these real values, in row-major order. It has no operands.
    Constant {
        shape: Vec<usize>,
        values: Vec<Scalar>,
    },
    /// The `int64`s from 0 up to this length. It has no operands.
    Count(usize),
    /// Subscripts the first operand. The others are the arrays among the subscripts.
    Index(Vec<Subscript>),
    /// Of an array and its indices.
    Take {
        axis: isize,
    },
    /// Of an array and its indices.
    TakeAlongAxis {
        axis: isize,
    },
    Reshape(Vec<isize>),
    BroadcastTo(Vec<usize>),
    Transpose(Option<Vec<isize>>),
    SwapAxes(isize, isize),
    MoveAxis {
        source: isize,
        destination: isize,
    },
    ExpandDims(Vec<isize>),
    Squeeze(Option<Vec<isize>>),
    Flip(Option<Vec<isize>>),
    /// Rolls the flattened array if there is no axis.
    Roll {
        shift: isize,
        axis: Option<isize>,
    },
    /// Of any number of operands, which have the result's type.
    Join(Join),
    /// Only a sum, a mean or a product has a complex operand.
    Reduce(Reduce),
    CumSum {
        axis: isize,
    },
    Diff {
        n: usize,
        axis: isize,
    },
    Sort {
        axis: isize,
    },
    ArgSort {
        axis: isize,
    },
    /// The `k` greatest elements along the axis, the greatest first.
    TopK {
        k: usize,
        axis: isize,
    },
    /// The places of the elements that its operand chose, which is a `TopK`.
    TopPlaces,
    /// Of integers, and perhaps of `float64` weights.
    BinCount {
        minlength: usize,
    },
    /// SciPy's function, of floats.
    Softmax(Option<Vec<isize>>),
    /// Of two operands, which have the result's type.
    MatMul,
    /// Likewise.
    Dot,
    /// `fftn`, or one of its kin. `lens` is empty for the default lengths. Otherwise it has an entry for
    /// each axis, where `None` stands for that axis's size.
    Fourier {
        transform: Transform,
        axes: Option<Vec<isize>>,
        lens: Vec<Option<usize>>,
        norm: Norm,
    },
}

/// One of the items between the brackets of `x[1:, None, ...]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    /// A position, counted from the end if it is negative.
    Integer(isize),
    /// A range of positions.
    Slice(Slice),
    /// `None`, which inserts an axis of length 1.
    NewAxis,
    /// `...`, which stands for all the axes that are not named.
    Ellipsis,
    /// The step's next operand, which holds positions or is a mask.
    Array,
}

/// Python's `start:stop:step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    pub(crate) start: Option<isize>,
    pub(crate) stop: Option<isize>,
    /// It is not 0.
    pub(crate) step: isize,
}

impl Slice {
    /// The slice `:`.
    pub const ALL: Self = Self { start: None, stop: None, step: 1 };

    /// What it takes from an axis of length `len`: the first position, the number of positions and the
    /// step between them. They all lie on the axis, and without two of them the step is 1.
    pub fn positions(self, len: usize) -> (usize, usize, isize) {
        let (len, step) = (len as i128, self.step as i128);
        // Going down, a slice starts at the last element at most, and stops just before the first.
        let (least, most) = if step > 0 { (0, len) } else { (-1, len - 1) };
        let place = |bound: isize| {
            let from_end = if bound < 0 { len } else { 0 };
            (bound as i128 + from_end).clamp(least, most)
        };
        let start = self.start.map_or(if step > 0 { least } else { most }, place);
        let stop = self.stop.map_or(if step > 0 { most } else { least }, place);
        let distance = ((stop - start) * step.signum()).max(0).unsigned_abs();
        match distance.div_ceil(step.unsigned_abs()) {
            0 => (0, 0, 1),
            1 => (start as usize, 1, 1),
            count => (start as usize, count as usize, self.step),
        }
    }
}

/// A way to join arrays, named as NumPy's function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Join {
    /// Along this axis.
    Concatenate(isize),
    /// Along a new axis at this position.
    Stack(isize),
    /// Along the second axis, or the only one.
    HStack,
    /// Along the first axis, where a vector is a row.
    VStack,
    /// Along the second axis, where a vector is a column.
    ColumnStack,
}

/// A reduction over some axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Reduce {
    /// What it computes.
    pub statistic: Statistic,
    /// Whether it leaves NaNs out, as `nansum` does. That is only so for floats.
    pub skips_nan: bool,
    /// The axes, or `None` for all.
    pub axes: Option<Vec<isize>>,
    /// Whether they stay in the result, with length 1.
    pub keepdims: bool,
    /// The `f64` that a variance takes off the number of elements before it divides by that.
    pub ddof: Scalar,
}
