//! Rust's operators and their traits.

use gpubridge_syntax::{Binary, Comparison, Unary};
use syn::BinOp;

/// The traits of the operators that kernels can overload. The language's `Operator` trait knows
/// each by its position here.
#[rustfmt::skip]
const TRAITS: [&str; 22] = [
    "Add", "Sub", "Mul", "Div", "Rem", "BitAnd", "BitOr", "BitXor", "Shl", "Shr",
    "AddAssign", "SubAssign", "MulAssign", "DivAssign", "RemAssign",
    "BitAndAssign", "BitOrAssign", "BitXorAssign", "ShlAssign", "ShrAssign",
    "Neg", "Not",
];

/// What a token between two operands does.
pub(crate) enum Infix {
    And,
    Or,
    Compare(Comparison),
    Binary(Binary),
    Update(Binary),
}

impl Infix {
    pub(crate) fn of(op: BinOp) -> Option<Self> {
        Some(match op {
            BinOp::And(_) => Self::And,
            BinOp::Or(_) => Self::Or,
            BinOp::Eq(_) => Self::Compare(Comparison::Eq),
            BinOp::Ne(_) => Self::Compare(Comparison::Ne),
            BinOp::Lt(_) => Self::Compare(Comparison::Lt),
            BinOp::Le(_) => Self::Compare(Comparison::Le),
            BinOp::Gt(_) => Self::Compare(Comparison::Gt),
            BinOp::Ge(_) => Self::Compare(Comparison::Ge),
            BinOp::Add(_) => Self::Binary(Binary::Add),
            BinOp::Sub(_) => Self::Binary(Binary::Sub),
            BinOp::Mul(_) => Self::Binary(Binary::Mul),
            BinOp::Div(_) => Self::Binary(Binary::Div),
            BinOp::Rem(_) => Self::Binary(Binary::Rem),
            BinOp::BitAnd(_) => Self::Binary(Binary::BitAnd),
            BinOp::BitOr(_) => Self::Binary(Binary::BitOr),
            BinOp::BitXor(_) => Self::Binary(Binary::BitXor),
            BinOp::Shl(_) => Self::Binary(Binary::Shl),
            BinOp::Shr(_) => Self::Binary(Binary::Shr),
            BinOp::AddAssign(_) => Self::Update(Binary::Add),
            BinOp::SubAssign(_) => Self::Update(Binary::Sub),
            BinOp::MulAssign(_) => Self::Update(Binary::Mul),
            BinOp::DivAssign(_) => Self::Update(Binary::Div),
            BinOp::RemAssign(_) => Self::Update(Binary::Rem),
            BinOp::BitAndAssign(_) => Self::Update(Binary::BitAnd),
            BinOp::BitOrAssign(_) => Self::Update(Binary::BitOr),
            BinOp::BitXorAssign(_) => Self::Update(Binary::BitXor),
            BinOp::ShlAssign(_) => Self::Update(Binary::Shl),
            BinOp::ShrAssign(_) => Self::Update(Binary::Shr),
            _ => return None,
        })
    }
}

/// The number of the trait `name`, if it is that of an operator that kernels can overload.
pub(crate) fn id(name: &str) -> Option<usize> {
    TRAITS.iter().position(|&known| known == name)
}

pub(crate) fn unary_id(op: Unary) -> Option<usize> {
    id(&format!("{op:?}"))
}

pub(crate) fn binary_id(op: Binary) -> Option<usize> {
    id(&format!("{op:?}"))
}

pub(crate) fn update_id(op: Binary) -> Option<usize> {
    id(&format!("{op:?}Assign"))
}
