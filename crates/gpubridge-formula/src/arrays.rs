//! The functions of whole arrays: reads their options, finds their types, and makes their steps.
//!
//! Steps that order their elements take real operands, so for complex ones those functions are formulas
//! of the parts. NumPy orders complex numbers by their real parts, and then by their imaginary ones.

use gpubridge_ir::{Scalar, Type};

use crate::dtype::{computed, float_for};
use crate::error::Problem;
use crate::function::Function;
use crate::item::{Array, Item, Term, non_negative};
use crate::machine::{Failure, Machine};
use crate::{Dtype, Join, Number, Operation, Reduce, Reduction, Statistic, Transform};

/// A function that is neither element-wise nor a formula. [`crate::library`] gives the parameters.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Primitive {
    Array,
    Dtype,
    Shape,
    Ndim,
    Size,
    Len,
    Arange,
    Linspace,
    Reshape,
    BroadcastTo,
    Transpose,
    SwapAxes,
    MoveAxis,
    ExpandDims,
    Squeeze,
    Flip,
    Roll,
    Take,
    TakeAlongAxis,
    Concatenate,
    Stack,
    Join(Join),
    /// A reduction, and whether it skips NaNs.
    Reduce(Statistic, bool),
    CumSum,
    Diff,
    Sort,
    ArgSort,
    TopK,
    BinCount,
    Softmax,
    MatMul,
    Dot,
    /// A Fourier transform, and whether it takes several axes.
    Fourier(Transform, bool),
}

const AXIS: &str = "`axis`";
const DTYPE: &str = "`dtype`";

impl Machine<'_> {
    /// Calls a function with an argument for each of its parameters.
    pub(crate) fn primitive(
        &mut self,
        primitive: Primitive,
        args: &[Item],
    ) -> Result<Item, Failure> {
        use Primitive as P;
        let axes = |position: usize| args[position].optional(AXIS, Item::integers);
        let operation = match primitive {
            P::Array => return self.convert(args[0].clone(), &args[1]),
            P::Dtype => return Ok(Item::Type(self.array(&args[0])?.dtype)),
            P::Shape | P::Ndim | P::Size | P::Len => return self.measure(primitive, &args[0]),
            P::Arange => return self.arange(args),
            P::Linspace => return self.linspace(args),
            P::Roll => return self.roll(args),
            P::Concatenate | P::Stack | P::Join(_) => return self.join_sequence(primitive, args),
            P::Reduce(statistic, skips_nan) => return self.reduce(statistic, skips_nan, args),
            P::Take | P::TakeAlongAxis => return self.take(primitive, args),
            P::CumSum => return self.cumsum(args),
            P::Sort | P::ArgSort => return self.sort(primitive, args),
            P::TopK => return self.top_k(args),
            P::BinCount => return self.bincount(args),
            P::Softmax => return self.softmax(args),
            P::MatMul | P::Dot => return self.product(primitive, args),
            P::Fourier(transform, is_nd) => return self.fourier(transform, is_nd, args),
            P::Reshape => Operation::Reshape(args[1].integers("a length")?),
            P::BroadcastTo => {
                let lengths = args[1].integers("a length")?.into_iter();
                Operation::BroadcastTo(
                    lengths.map(|n| non_negative(n, "a length")).collect::<Result<_, _>>()?,
                )
            }
            P::Transpose => Operation::Transpose(axes(1)?),
            P::SwapAxes => Operation::SwapAxes(args[1].integer(AXIS)?, args[2].integer(AXIS)?),
            P::MoveAxis => Operation::MoveAxis {
                source: args[1].integer(AXIS)?,
                destination: args[2].integer(AXIS)?,
            },
            P::ExpandDims => Operation::ExpandDims(args[1].integers(AXIS)?),
            P::Squeeze => Operation::Squeeze(axes(1)?),
            P::Flip => Operation::Flip(axes(1)?),
            P::Diff => Operation::Diff { n: args[1].count("`n`")?, axis: args[2].integer(AXIS)? },
        };
        let x = self.array(&args[0])?;
        Ok(self.rearrange(operation, x).into())
    }

    /// A step that keeps its operand's type.
    fn rearrange(&mut self, operation: Operation, x: Array) -> Array {
        let dtype = x.dtype;
        self.step(operation, &[x], dtype)
    }

    /// The item as an array, of the given type unless that is `None`.
    fn convert(&mut self, item: Item, dtype: &Item) -> Result<Item, Failure> {
        match (dtype.optional(DTYPE, Item::dtype)?, &item) {
            (Some(dtype), _) => self.defer(Function::Cast(dtype), false, vec![item]),
            (None, Item::Term(Term::Call(_))) => Ok(item),
            (None, _) => Ok(self.array(&item)?.into()),
        }
    }

    /// The array and the axis to work along. Without an axis, that is the only one of the flattened array.
    fn along(&mut self, x: &Item, axis: &Item) -> Result<(Array, isize), Failure> {
        let x = self.array(x)?;
        Ok(match axis.optional(AXIS, Item::integer)? {
            Some(axis) => (x, axis),
            None => (self.rearrange(Operation::Reshape(vec![-1]), x), 0),
        })
    }

    fn measure(&mut self, primitive: Primitive, x: &Item) -> Result<Item, Failure> {
        let number = |n: usize| Item::derived(n as u64);
        if let (Primitive::Len, Item::Sequence(sequence)) = (primitive, x) {
            return Ok(number(sequence.items.len()));
        }
        let x = self.array(x)?;
        let shape = (self.shapes)(&self.steps, x.argument).ok_or_else(|| {
            Problem::new("no shape is known here")
                .hint("`Stream::formula` knows the shapes of its arrays")
        })?;
        Ok(match primitive {
            Primitive::Ndim => number(shape.len()),
            Primitive::Size => number(shape.iter().product()),
            Primitive::Len => number(
                *shape.first().ok_or_else(|| Problem::new("an array without axes has no `len`"))?,
            ),
            _ => self.sequence(shape.into_iter().map(number).collect(), true)?,
        })
    }

    fn count(&mut self, len: usize) -> Item {
        self.step(Operation::Count(len), &[], Type::I64.into()).into()
    }

    fn arange(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let (first, step) = (args[0].number("`start`")?, args[2].number("`step`")?);
        let (start, stop) = match args[1].optional("`stop`", Item::number)? {
            Some(stop) => (first, stop),
            None => (0.into(), first),
        };
        let natural = [&start, &stop, &step]
            .map(Number::dtype)
            .into_iter()
            .fold(Type::I64.into(), Dtype::promote);
        let dtype = args[3].optional(DTYPE, Item::dtype)?.unwrap_or(natural);
        if step.sign() == Some(std::cmp::Ordering::Equal) {
            return Err(Problem::new("the step of `arange` cannot be zero").into());
        }
        let mut names = [("start", start), ("stop", stop), ("step", step)]
            .map(|(name, n)| (name, Item::derived(n)))
            .to_vec();
        let len =
            self.define("(stop - start) / step", &names)?.number("the length")?.float()?.ceil();
        if len.is_nan() || len >= isize::MAX as f64 {
            return Err(Problem::new(format!("`arange` cannot give {len} elements")).into());
        }
        names.extend([("i", self.count(len as usize)), ("dtype", Item::Type(dtype))]);
        // NumPy rounds the first two elements to the type, and goes on by their difference.
        let text = "first = astype(start, dtype); \
            astype(first + astype(i, dtype) * (astype(start + step, dtype) - first), dtype)";
        let exact = "astype(start + i * step, dtype)";
        let is_exact = natural == Type::I64.into() && dtype.part().is_int();
        self.define(if is_exact { exact } else { text }, &names)
    }

    fn linspace(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let num = args[2].count("`num`")?;
        let intervals = if args[3].flag("`endpoint`")? { num.saturating_sub(1) } else { num };
        let names = [
            ("start", args[0].clone()),
            ("stop", args[1].clone()),
            ("i", self.count(num)),
            ("intervals", Item::derived(intervals.max(1) as u64)),
        ];
        // Ends that are arrays give their axes to the result, after its own.
        let text = "dtype = result_type(start * 1.0 + stop); \
            first = astype(start, dtype)[..., None]; \
            last = astype(stop, dtype)[..., None]; \
            values = astype(i, dtype) * ((last - first) / intervals) + first; \
            moveaxis(where(i == intervals, last, values), -1, 0)";
        let values = self.define(text, &names)?;
        let values = match args[4].optional(DTYPE, Item::dtype)? {
            Some(dtype) if dtype.part().is_int() => self.define("floor(x)", &[("x", values)])?,
            _ => values,
        };
        self.convert(values, &args[4])
    }

    fn roll(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let shifts = args[1].integers("`shift`")?;
        let axes = match args[2].optional(AXIS, Item::integers)? {
            Some(axes) => axes.into_iter().map(Some).collect(),
            None => vec![None],
        };
        let count = match (shifts.len(), axes.len()) {
            (1, count) | (count, 1) => count,
            (a, b) if a == b => a,
            (a, b) => {
                return Err(Problem::new(format!("there are {a} shifts, but {b} axes")).into());
            }
        };
        let x = self.array(&args[0])?;
        let rolls = shifts.into_iter().cycle().zip(axes.into_iter().cycle()).take(count);
        Ok(rolls
            .fold(x, |x, (shift, axis)| self.rearrange(Operation::Roll { shift, axis }, x))
            .into())
    }

    fn join_sequence(&mut self, primitive: Primitive, args: &[Item]) -> Result<Item, Failure> {
        let Item::Sequence(sequence) = &args[0] else {
            let problem = args[0].mismatch("the first argument", "a list of arrays");
            return Err(problem.hint("put the arrays in brackets, as in `stack([a, b])`").into());
        };
        let mut parts = sequence.items.clone();
        let join = match (primitive, args.get(1)) {
            (Primitive::Join(join), _) => join,
            (Primitive::Concatenate, Some(Item::None)) => {
                for part in &mut parts {
                    *part = self.along(part, &Item::None)?.0.into();
                }
                Join::Concatenate(0)
            }
            (Primitive::Concatenate, _) => Join::Concatenate(args[1].integer(AXIS)?),
            _ => Join::Stack(args[1].integer(AXIS)?),
        };
        Ok(self.join(join, &parts)?.into())
    }

    fn take(&mut self, primitive: Primitive, args: &[Item]) -> Result<Item, Failure> {
        let (x, axis) = self.along(&args[0], &args[2])?;
        let mut indices = self.indices(&args[1])?;
        let operation = match primitive {
            Primitive::Take if indices.dtype == Type::Bool.into() => {
                indices = self.cast(indices.into(), Type::I64.into())?;
                Operation::Take { axis }
            }
            Primitive::Take => Operation::Take { axis },
            _ => Operation::TakeAlongAxis { axis },
        };
        let dtype = x.dtype;
        Ok(self.step(operation, &[x, indices], dtype).into())
    }

    /// The arguments are the array, `axis`, perhaps `dtype` and then `ddof`, and last `keepdims`.
    fn reduce(
        &mut self,
        statistic: Statistic,
        skips_nan: bool,
        args: &[Item],
    ) -> Result<Item, Failure> {
        use {Reduction::*, Statistic::*};
        let [x, axis, options @ .., keepdims] = args else { unreachable!("each has these three") };
        let (dtype, ddof) = (options.first().unwrap_or(&Item::None), options.get(1));
        let axes = match statistic {
            Plain(ArgMin | ArgMax) => {
                axis.optional(AXIS, Item::integer).map(|axis| axis.map(|axis| vec![axis]))
            }
            Plain(Min | Max) => axis.optional(AXIS, Item::integers).map_err(|problem| {
                problem.hint("`minimum(a, b)` and `maximum(a, b)` work element by element")
            }),
            _ => axis.optional(AXIS, Item::integers),
        }?;
        let x = self.convert(x.clone(), dtype)?;
        let x = self.array(&x)?;
        let ddof = ddof.map_or(Ok(0.0), |ddof| ddof.number("`ddof`")?.float())?;
        let skips_nan = skips_nan && (x.dtype.part().is_float() || x.dtype.part().is_half());
        if let Some(text) = complex_reduction(statistic, skips_nan).filter(|_| x.dtype.is_complex())
        {
            let names = [
                ("a", x.into()),
                ("axis", axis.clone()),
                ("keep", keepdims.clone()),
                ("ddof", Item::derived(ddof)),
            ];
            return self.define(text, &names);
        }
        let keepdims = keepdims.flag("`keepdims`")?;
        let reduce = Reduce { statistic, skips_nan, axes, keepdims, ddof: Scalar::from(ddof) };
        let natural = statistic.result_type(x.dtype);
        let result = self.step(Operation::Reduce(reduce), &[x], natural);
        Ok(self.cast(result.into(), dtype.optional(DTYPE, Item::dtype)?.unwrap_or(natural))?.into())
    }

    fn cumsum(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let x = self.convert(args[0].clone(), &args[2])?;
        let (x, axis) = self.along(&x, &args[1])?;
        let natural = Statistic::Plain(Reduction::Sum).result_type(x.dtype);
        let sums = self.step(Operation::CumSum { axis }, &[x], natural);
        Ok(self.cast(sums.into(), args[2].optional(DTYPE, Item::dtype)?.unwrap_or(natural))?.into())
    }

    fn sort(&mut self, primitive: Primitive, args: &[Item]) -> Result<Item, Failure> {
        let (x, axis) = self.along(&args[0], &args[1])?;
        let text = match (primitive, x.dtype) {
            (Primitive::Sort, Dtype::Real(_)) => {
                return Ok(self.rearrange(Operation::Sort { axis }, x).into());
            }
            (_, Dtype::Real(_)) => {
                return Ok(self.step(Operation::ArgSort { axis }, &[x], Type::I64.into()).into());
            }
            (Primitive::Sort, _) => "take_along_axis(a, argsort(a, axis), axis)",
            // The sort is stable, so the second keeps the order of the first among equal real parts.
            _ => {
                "i = argsort(a.imag, axis); \
                  take_along_axis(i, argsort(take_along_axis(a.real, i, axis), axis), axis)"
            }
        };
        self.define(text, &[("a", x.into()), ("axis", Item::derived(axis as i64))])
    }

    fn top_k(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let (x, axis) = self.along(&args[0], &args[2])?;
        self.refuse_complex(&x)?;
        let values = self.rearrange(Operation::TopK { k: args[1].count("`k`")?, axis }, x);
        let places =
            self.step(Operation::TopPlaces, std::slice::from_ref(&values), Type::I64.into());
        self.sequence(vec![values.into(), places.into()], true)
    }

    fn bincount(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let x = self.indices(&args[0])?;
        let operation = Operation::BinCount { minlength: args[2].count("`minlength`")? };
        if let Item::None = args[1] {
            return Ok(self.step(operation, &[x], Type::I64.into()).into());
        }
        let weights = self.array(&args[1])?;
        self.refuse_complex(&weights)?;
        let weights = self.cast(weights.into(), Type::F64.into())?;
        Ok(self.step(operation, &[x, weights], Type::F64.into()).into())
    }

    fn softmax(&mut self, args: &[Item]) -> Result<Item, Failure> {
        let x = self.array(&args[0])?;
        self.refuse_complex(&x)?;
        let dtype = float_for(x.dtype.part()).into();
        let x = self.cast(x.into(), dtype)?;
        Ok(self.rearrange(Operation::Softmax(args[1].optional(AXIS, Item::integers)?), x).into())
    }

    fn product(&mut self, primitive: Primitive, args: &[Item]) -> Result<Item, Failure> {
        let (a, b) = (self.array(&args[0])?, self.array(&args[1])?);
        let dtype = match a.dtype.promote(b.dtype) {
            Dtype::Real(ty) => computed(ty).into(),
            complex => complex,
        };
        let operands = [self.cast(a.into(), dtype)?, self.cast(b.into(), dtype)?];
        let operation =
            if matches!(primitive, Primitive::Dot) { Operation::Dot } else { Operation::MatMul };
        Ok(self.step(operation, &operands, dtype).into())
    }

    fn refuse_complex(&self, x: &Array) -> Result<(), Problem> {
        let name = &self.text[self.node.span.clone()];
        match x.dtype {
            Dtype::Real(_) => Ok(()),
            dtype => Err(Problem::new(format!("`{name}` is not defined for {dtype}"))),
        }
    }
}

/// The formula for a reduction of a complex array `a`, unless a step can take that as it is.
#[rustfmt::skip]
fn complex_reduction(statistic: Statistic, skips_nan: bool) -> Option<&'static str> {
    use {Reduction::*, Statistic::*};
    Some(match (statistic, skips_nan) {
        (Plain(Sum | Mean) | Product, false) | (Plain(Dot), _) => return None,
        (Plain(Sum), true) => "sum(where(isnan(a), 0, a), axis, keepdims=keep)",
        (Product, true) => "prod(where(isnan(a), 1, a), axis, keepdims=keep)",
        (Plain(Mean), true) => "nansum(a, axis, keepdims=keep) / sum(~isnan(a), axis, a.real.dtype, keepdims=keep)",
        (Variance, false) => "var(a.real, axis, ddof=ddof, keepdims=keep) + var(a.imag, axis, ddof=ddof, keepdims=keep)",
        (Variance, true) => "a = where(isnan(a), complex(nan, nan), a); \
            nanvar(a.real, axis, ddof=ddof, keepdims=keep) + nanvar(a.imag, axis, ddof=ddof, keepdims=keep)",
        (Deviation, false) => "sqrt(var(a, axis, ddof=ddof, keepdims=keep))",
        (Deviation, true) => "sqrt(nanvar(a, axis, ddof=ddof, keepdims=keep))",
        (Plain(Max), false) => "tied = (a.real == max(a.real, axis, keepdims=True)) | isnan(a); \
            complex(max(a.real, axis, keepdims=keep), max(where(tied, a.imag, -inf), axis, keepdims=keep))",
        (Plain(Max), true) => "real = where(isnan(a), nan, a.real); tied = real == nanmax(real, axis, keepdims=True); \
            complex(nanmax(real, axis, keepdims=keep), nanmax(where(tied, a.imag, nan), axis, keepdims=keep))",
        (Plain(Min), false) => "-max(-a, axis, keepdims=keep)",
        (Plain(Min), true) => "-nanmax(-a, axis, keepdims=keep)",
        (Plain(ArgMax), false) => "argmax((a == max(a, axis, keepdims=True)) | isnan(a), axis, keepdims=keep)",
        (Plain(ArgMax), true) => "argmax(a == nanmax(a, axis, keepdims=True), axis, keepdims=keep)",
        (Plain(ArgMin), false) => "argmax(-a, axis, keepdims=keep)",
        (Plain(ArgMin), true) => "nanargmax(-a, axis, keepdims=keep)",
        (Plain(Any), _) => "any(a != 0, axis, keepdims=keep)",
        (Plain(All), _) => "all(a != 0, axis, keepdims=keep)",
    })
}
