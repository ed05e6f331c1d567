//! The operations. `docs/semantics.md` states their results, and `eval` defines them.

use crate::{Label, Memory, Region, Scalar, Site, Type, Value, Values};

/// Declares a set of operators together with the names that they print as.
macro_rules! operators {
    ($(#[$meta:meta])* $set:ident { $($(#[$doc:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $set {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
        }

        impl $set {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that it prints as.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

operators! {
    /// An operation on one value, whose type the result keeps.
    UnaryOp {
        /// Integers wrap; floats flip the sign bit.
        Neg = "neg",
        /// Flips every bit of an integer or a `bool`.
        Not = "not",
        /// Integers wrap; floats clear the sign bit.
        Abs = "abs",
        /// Correctly rounded.
        Sqrt = "sqrt",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        /// To the nearest integer, ties to even.
        RoundEven = "round_even",
        /// The width, for zero.
        LeadingZeros = "leading_zeros",
        CountOnes = "count_ones",
    }
}

operators! {
    /// An operation on two values of one type, which the result keeps. Integers wrap.
    BinaryOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// Integers truncate, give 0 for a zero divisor, and `MIN` for `MIN / -1`.
        Div = "div",
        /// Integers only; 0 for a zero divisor. Floats use [`MathFn::Fmod`].
        Rem = "rem",
        /// The upper half of the double-width integer product.
        MulHigh = "mul_high",
        And = "and",
        Or = "or",
        Xor = "xor",
        /// The count is masked to the width.
        Shl = "shl",
        /// Arithmetic for signed types. The count is masked to the width.
        Shr = "shr",
        /// Ignores a NaN operand; −0 is below +0.
        Min = "min",
        /// Ignores a NaN operand; −0 is below +0.
        Max = "max",
        /// Floats only. Propagates NaN; −0 is below +0.
        Minimum = "minimum",
        /// Floats only. Propagates NaN; −0 is below +0.
        Maximum = "maximum",
    }
}

operators! {
    /// A comparison of two values of one type. With a NaN, only `ne` is true.
    Comparison {
        Eq = "eq",
        Ne = "ne",
        Lt = "lt",
        Le = "le",
        Gt = "gt",
        Ge = "ge",
    }
}

operators! {
    /// A function of the math library, on `f32` or `f64`. Back ends never see these: they are
    /// expanded into exact operations first.
    #[non_exhaustive]
    MathFn {
        Exp = "exp",
        Exp2 = "exp2",
        Expm1 = "expm1",
        Log = "log",
        Log2 = "log2",
        Log10 = "log10",
        Log1p = "log1p",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Asin = "asin",
        Acos = "acos",
        Atan = "atan",
        Sinh = "sinh",
        Cosh = "cosh",
        Tanh = "tanh",
        Asinh = "asinh",
        Acosh = "acosh",
        Atanh = "atanh",
        Cbrt = "cbrt",
        Erf = "erf",
        /// To the nearest integer, ties away from zero.
        Round = "round",
        Hypot = "hypot",
        Atan2 = "atan2",
        Pow = "pow",
        /// The exact remainder with the dividend's sign: Rust's `%`.
        Fmod = "fmod",
    }
}

operators! {
    /// A coordinate of the running thread or a size of the launch, along one axis, as a `u64`.
    Index {
        /// The thread's place in the whole launch.
        Global = "global",
        /// Threads in the whole launch.
        GlobalSize = "global_size",
        /// The thread's place in its block.
        Local = "local",
        /// The block's place in the grid.
        Block = "block",
    }
}

operators! {
    /// An axis of a launch.
    Axis {
        X = "x",
        Y = "y",
        Z = "z",
    }
}

operators! {
    /// An indivisible, relaxed update of a 32- or 64-bit element, which gives the old value.
    /// Floats have `add` and `swap` only.
    AtomicOp {
        Add = "add",
        Min = "min",
        Max = "max",
        And = "and",
        Or = "or",
        Xor = "xor",
        Swap = "swap",
    }
}

operators! {
    /// How a shuffle's `u32` operand names the lane to read. A thread keeps its own value when
    /// that lane is outside 0..32 or past the end of the block.
    Shuffle {
        /// The operand, modulo 32.
        Index = "index",
        /// The own lane, exclusive-or the operand.
        Xor = "xor",
        /// The own lane less the operand.
        Up = "up",
        /// The own lane plus the operand.
        Down = "down",
    }
}

impl UnaryOp {
    /// Whether it is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Neg | Self::Abs => ty.is_int() || ty.is_float(),
            Self::Not => ty.is_int() || matches!(ty, Type::Bool),
            Self::LeadingZeros | Self::CountOnes => ty.is_int(),
            Self::Sqrt | Self::Floor | Self::Ceil | Self::Trunc | Self::RoundEven => ty.is_float(),
        }
    }
}

impl BinaryOp {
    /// Whether it is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Min | Self::Max => {
                ty.is_int() || ty.is_float()
            }
            Self::Rem | Self::MulHigh | Self::Shl | Self::Shr => ty.is_int(),
            Self::And | Self::Or | Self::Xor => ty.is_int() || matches!(ty, Type::Bool),
            Self::Minimum | Self::Maximum => ty.is_float(),
        }
    }

    /// Whether its operands can change places.
    pub const fn commutes(self) -> bool {
        !matches!(self, Self::Sub | Self::Div | Self::Rem | Self::Shl | Self::Shr)
    }
}

impl Comparison {
    /// Its operator in Rust and in C.
    pub const fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }

    /// The comparison that gives the same result with the operands exchanged.
    pub const fn swapped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    /// The comparison that gives the opposite result on integers. Floats have none.
    pub const fn inverted(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }
}

impl MathFn {
    /// How many arguments it takes.
    pub const fn arity(self) -> usize {
        if matches!(self, Self::Hypot | Self::Atan2 | Self::Pow | Self::Fmod) { 2 } else { 1 }
    }
}

impl AtomicOp {
    /// Whether it is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        ty.size() >= 4 && (ty.is_int() || matches!(self, Self::Add | Self::Swap))
    }
}

/// An operation whose result depends on its operands, the arguments and the thread alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pure {
    /// A constant.
    Const(Scalar),
    /// The scalar parameter at this position.
    Arg(u32),
    /// The number of elements of a buffer, as a `u64`.
    Len(Memory),
    /// A coordinate or size.
    Index(Index, Axis),
    /// See [`UnaryOp`].
    Unary(UnaryOp, Value),
    /// See [`BinaryOp`].
    Binary(BinaryOp, Value, Value),
    /// See [`Comparison`]. It takes every type but `f16` and `bf16`.
    Compare(Comparison, Value, Value),
    /// `a * b + c` on floats, rounded once.
    MulAdd(Value, Value, Value),
    /// The second operand if the first is true, else the third.
    Select(Value, Value, Value),
    /// Rust's `as`. A cast to `bool` tests for non-zero. `f16` and `bf16` are cast to and from
    /// `f32` only.
    Cast(Type, Value),
    /// The same bits, as another type of the same width.
    Bitcast(Type, Value),
    /// See [`MathFn`].
    Math(MathFn, Values),
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The memory.
    pub memory: Memory,
    /// The element, as a `u64`.
    pub index: Value,
    /// Whether the index may be out of bounds. Only the optimiser, with a proof, clears this.
    pub checked: bool,
    /// Where the access was written.
    pub site: Site,
}

/// One step of a region.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant describes its fields")]
#[non_exhaustive]
pub enum Inst {
    /// Computes a value.
    Let(Value, Pure),
    /// Reads an element into `result`. Out of bounds, it gives 0 and the launch fails.
    Load { result: Value, at: Access },
    /// Writes `value`. Out of bounds, it is dropped and the launch fails.
    Store { at: Access, value: Value },
    /// Updates an element of a buffer or of shared memory with `value`; `result` is the old one.
    Atomic { result: Value, op: AtomicOp, at: Access, value: Value },
    /// Atomically stores the integer `value` if the element is `expected`; `result` is the old one.
    CompareSwap { result: Value, at: Access, expected: Value, value: Value },
    /// Waits for the whole block, and makes its writes visible to all its threads.
    Barrier { site: Site },
    /// Reads the 32- or 64-bit `value` of another lane of the warp.
    Shuffle { result: Value, mode: Shuffle, value: Value, lane: Value, site: Site },
    /// Gathers `condition` from each lane of the warp into the bits of a `u32`.
    Ballot { result: Value, condition: Value, site: Site },
    /// Fails the launch, with the site's text, unless `condition` holds.
    Assert { condition: Value, site: Site },
    /// Prints a line: the site's text, with `args` in place of each `{}`.
    Print { args: Values, site: Site },
    /// Runs one of two regions. A jump to `end` continues after it.
    If { condition: Value, then: Region, otherwise: Region, end: Label },
    /// Runs `body`, with `init` for the parameters of `head`. A jump to `head` runs it again, and
    /// one to `end` continues after it.
    Loop { head: Label, init: Values, body: Region, end: Label },
    /// Runs `body` once. A jump to `end` continues after it.
    Block { body: Region, end: Label },
}

/// Implements the shared and the mutable walk over operands from one list.
macro_rules! operands {
    ($name:ident, $($mutable:tt)?) => {
        impl Pure {
            /// Calls `f` on each operand.
            pub fn $name(&$($mutable)? self, mut f: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Self::Const(_) | Self::Arg(_) | Self::Len(_) | Self::Index(..) => {}
                    Self::Unary(_, a) | Self::Cast(_, a) | Self::Bitcast(_, a) => f(a),
                    Self::Binary(_, a, b) | Self::Compare(_, a, b) => [a, b].into_iter().for_each(f),
                    Self::MulAdd(a, b, c) | Self::Select(a, b, c) => [a, b, c].into_iter().for_each(f),
                    Self::Math(_, args) => IntoIterator::into_iter(args).for_each(f),
                }
            }
        }

        impl Inst {
            /// Calls `f` on each operand, but not on those within its regions.
            pub fn $name(&$($mutable)? self, mut f: impl FnMut(&$($mutable)? Value)) {
                match self {
                    Self::Let(_, op) => op.$name(f),
                    Self::Load { at: Access { index, .. }, .. } => f(index),
                    Self::Store { at: Access { index, .. }, value }
                    | Self::Atomic { at: Access { index, .. }, value, .. } => {
                        [index, value].into_iter().for_each(f)
                    }
                    Self::CompareSwap { at: Access { index, .. }, expected, value, .. } => {
                        [index, expected, value].into_iter().for_each(f)
                    }
                    Self::Shuffle { value, lane, .. } => [value, lane].into_iter().for_each(f),
                    Self::Ballot { condition, .. }
                    | Self::Assert { condition, .. }
                    | Self::If { condition, .. } => f(condition),
                    Self::Print { args, .. } | Self::Loop { init: args, .. } => {
                        IntoIterator::into_iter(args).for_each(f)
                    }
                    Self::Barrier { .. } | Self::Block { .. } => {}
                }
            }
        }
    };
}

operands!(operands,);
operands!(operands_mut, mut);

impl Inst {
    /// The value that it defines. Constructs have none: their results are their labels' parameters.
    pub fn result(&self) -> Option<Value> {
        match self {
            Self::Let(result, _)
            | Self::Load { result, .. }
            | Self::Atomic { result, .. }
            | Self::CompareSwap { result, .. }
            | Self::Shuffle { result, .. }
            | Self::Ballot { result, .. } => Some(*result),
            _ => None,
        }
    }

    /// The place in memory that it touches.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::Load { at, .. }
            | Self::Store { at, .. }
            | Self::Atomic { at, .. }
            | Self::CompareSwap { at, .. } => Some(at),
            _ => None,
        }
    }

    pub(crate) fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Self::Load { at, .. }
            | Self::Store { at, .. }
            | Self::Atomic { at, .. }
            | Self::CompareSwap { at, .. } => Some(at),
            _ => None,
        }
    }

    /// The label after it, if it is a construct.
    pub fn end(&self) -> Option<Label> {
        match self {
            Self::If { end, .. } | Self::Loop { end, .. } | Self::Block { end, .. } => Some(*end),
            _ => None,
        }
    }

    /// The regions directly within it.
    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Loop { body, .. } | Self::Block { body, .. } => [Some(body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    pub(crate) fn regions_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        match self {
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Loop { body, .. } | Self::Block { body, .. } => [Some(body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}
