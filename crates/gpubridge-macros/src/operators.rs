//! Rust's operators, their traits, and their names in the IR.

use quote::{ToTokens, format_ident};
use syn::{BinOp, Ident, Result};

/// The token, the trait and the IR's name of each arithmetic operator.
const ARITHMETIC: [(&str, &str, &str); 10] = [
    ("+", "Add", "Add"),
    ("-", "Sub", "Sub"),
    ("*", "Mul", "Mul"),
    ("/", "Div", "Div"),
    ("%", "Rem", "Rem"),
    ("&", "BitAnd", "And"),
    ("|", "BitOr", "Or"),
    ("^", "BitXor", "Xor"),
    ("<<", "Shl", "Shl"),
    (">>", "Shr", "Shr"),
];

/// The number that stands for the trait `name` in `Operator`, if kernels can overload it.
pub(crate) fn id(name: &str) -> Option<usize> {
    let traits =
        ARITHMETIC.iter().flat_map(|(_, base, _)| [(*base).into(), format!("{base}Assign")]);
    traits.chain(["Neg".into()]).position(|known| known == name)
}

/// The trait and the IR's name of an arithmetic operator, or of its assigning form.
pub(crate) fn arithmetic(op: BinOp) -> Result<(String, Ident)> {
    let text = op.to_token_stream().to_string();
    let (base, suffix) = text.strip_suffix('=').map_or((&*text, ""), |base| (base, "Assign"));
    match ARITHMETIC.iter().find(|(token, ..)| *token == base) {
        Some((_, name, ir)) => Ok((format!("{name}{suffix}"), format_ident!("{ir}"))),
        None => crate::body::refuse(op, "this operator", "write a helper function"),
    }
}

/// The IR's name of `op`, if it is a comparison.
pub(crate) fn comparison(op: BinOp) -> Option<Ident> {
    let name = match op {
        BinOp::Eq(_) => "Eq",
        BinOp::Ne(_) => "Ne",
        BinOp::Lt(_) => "Lt",
        BinOp::Le(_) => "Le",
        BinOp::Gt(_) => "Gt",
        BinOp::Ge(_) => "Ge",
        _ => return None,
    };
    Some(format_ident!("{name}"))
}
