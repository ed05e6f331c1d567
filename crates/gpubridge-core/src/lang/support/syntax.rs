//! The tree that `#[kernel]` makes of a function. It is a constant, and has no types: rustc has
//! checked the function, and what only rustc knows comes in [`Hole`]s.

use crate::ir::{AtomicOp, Axis, BinaryOp, Comparison, Index, MathFn, Shuffle, Type, UnaryOp};

use super::{Data, Overload};

type Sub = &'static Expr;
type Fields<T> = &'static [(&'static str, T)];

/// An expression or a statement. A bare number is that of a hole, a variable or a label.
pub enum Expr {
    /// Says on which line an expression stands.
    At(u32, Sub),
    Constant(usize),
    Local(usize),
    Not(Sub),
    Neg(Sub, usize),
    Binary(BinaryOp, Sub, Sub, usize),
    Compare(Comparison, Sub, Sub),
    And(Sub, Sub),
    Or(Sub, Sub),
    Cast(Sub, usize),
    Contains(Range, Sub),
    Assign(Sub, Sub),
    /// `+=` and its like.
    Update(BinaryOp, Sub, Sub, usize),
    /// A tuple or a struct, and the source of the fields that it leaves out.
    Record(Fields<Expr>, Option<Sub>),
    Array(&'static [Expr]),
    Repeat(Sub, usize),
    Field(Sub, &'static str),
    Index(Sub, Sub),
    Slice(Sub, Range),
    /// `&`, or with `true`, `&mut`.
    Borrow(Sub, bool),
    Deref(Sub),
    Call(usize, &'static [Expr]),
    /// A call whose first argument is borrowed or dereferenced as needed.
    Method(usize, &'static [Expr]),
    Closure(&'static [Pat], Sub),
    Apply(Sub, &'static [Expr]),
    /// Statements, the last of which gives the value.
    Block(&'static [Expr]),
    Let(&'static Pat, Sub),
    If(Sub, Sub, Sub),
    Match(Sub, &'static [Arm]),
    Loop(&'static Loop),
    Labelled(usize, Sub),
    /// Leaves a labelled expression or a loop with a value. `continue` and `return` do too.
    Break(usize, Sub),
    Assert(Sub, Message),
    Panic(Message),
    Print(Message),
}

/// A format, and a value for each `{}` in it.
pub struct Message(pub &'static str, pub &'static [Expr]);

impl Expr {
    pub const UNIT: Self = Self::Record(&[], None);
}

pub struct Range {
    pub start: Option<Sub>,
    pub end: Option<Sub>,
    pub inclusive: bool,
}

pub enum Pat {
    Any,
    Bind {
        local: usize,
        name: &'static str,
        mutable: bool,
        inner: &'static Pat,
    },
    Deref(&'static Pat),
    /// Parts of a struct, a tuple or an array.
    Fields(Fields<Pat>),
    Equal(Sub),
    Range(Range),
    Or(&'static [Pat]),
}

pub struct Arm {
    pub pattern: Pat,
    pub guard: Option<Sub>,
    pub body: Expr,
}

pub struct Loop {
    pub head: Head,
    pub body: Expr,
    pub label: usize,
    /// Whether a `break` leaves it.
    pub left: bool,
    pub unroll: bool,
}

pub enum Head {
    Forever,
    While(Sub),
    For(Pat, Iter),
}

/// What a `for` runs over.
pub enum Iter {
    Range(Range),
    Elements(Sub),
    Rev(&'static Iter),
    Enumerate(&'static Iter),
    StepBy(&'static Iter, Sub),
    Zip(&'static Iter, &'static Iter),
}

/// A function, apart from its generic arguments.
pub struct Source {
    pub name: &'static str,
    /// `None` for the language's library, whose lines would mean nothing to a user.
    pub file: Option<&'static str>,
    pub line: u32,
    /// Whether the first parameter is a `&mut`, if it is a reference.
    pub borrows: Option<bool>,
    pub params: &'static [Pat],
    pub body: Expr,
}

/// A function, with its generic arguments.
pub struct Definition {
    pub source: &'static Source,
    pub holes: Vec<Hole>,
}

/// What rustc worked out for one place in a tree.
pub enum Hole {
    /// A value, and its name for messages.
    Constant {
        name: &'static str,
        data: Data,
        borrowed: bool,
    },
    Type(Type),
    Length(usize),
    /// What is called. An operator on numbers calls nothing.
    Callee(Overload),
}

pub enum Callee {
    Defined(Definition),
    Native(Native),
}

/// A function that the IR's builder provides.
pub enum Native {
    Unary(UnaryOp),
    Binary(BinaryOp),
    MulAdd,
    Math(MathFn),
    Cast(Type),
    Bitcast(Type),
    /// Whether the argument is known before the launch.
    IsConstant,
    Len,
    SplitAt,
    Index(Index, Axis),
    LocalIndex,
    BlockSize(Axis),
    Barrier,
    /// New shared memory for a value like this one.
    Shared(Data),
    /// New shared memory for one value like the argument for each warp.
    PerWarp,
    Shuffle(Shuffle),
    Ballot,
    Atomic(AtomicOp),
    CompareSwap,
}
