//! The format and the arguments of `println!`, `assert!` and `panic!`.

use quote::ToTokens;
use syn::{Error, Expr, ExprLit, Lit, LitStr, Result};

use super::{bare, refuse};

/// Values, and the texts before, between and after them, whose braces are doubled.
pub(super) struct Message {
    pub(super) texts: Vec<String>,
    pub(super) values: Vec<Expr>,
}

impl Message {
    /// Reads a format and its arguments. Without a format, the message is `default`.
    pub(super) fn parse(arguments: &[Expr], default: &str) -> Result<Self> {
        let Some((format, given)) = arguments.split_first() else {
            let text = default.replace('{', "{{").replace('}', "}}");
            return Ok(Self { texts: vec![text], values: Vec::new() });
        };
        let Expr::Lit(ExprLit { lit: Lit::Str(format), .. }) = bare(format) else {
            return Err(Error::new_spanned(format, "expected a string literal"));
        };
        let (texts, placeholders) = split(format)?;
        let mut positions = 0..;
        let find = |placeholder: &String| {
            let position =
                if placeholder.is_empty() { positions.next() } else { placeholder.parse().ok() };
            let value = match position {
                Some(position) => given.get::<usize>(position).cloned(),
                None => named(given, placeholder)
                    .or_else(|| LitStr::new(placeholder, format.span()).parse().ok()),
            };
            value.ok_or_else(|| {
                Error::new(format.span(), format!("nothing to print for `{{{placeholder}}}`"))
            })
        };
        let values = placeholders.iter().map(find).collect::<Result<Vec<_>>>()?;
        match given.get(values.len()) {
            Some(unused) => Err(Error::new_spanned(unused, "this has no `{}` in the format")),
            None => Ok(Self { texts, values }),
        }
    }
}

/// The value of the argument `name = value`.
fn named(arguments: &[Expr], name: &str) -> Option<Expr> {
    arguments.iter().find_map(|argument| match argument {
        Expr::Assign(assign) if assign.left.to_token_stream().to_string() == name => {
            Some((*assign.right).clone())
        }
        _ => None,
    })
}

/// The texts of a format, and the names or numbers in the placeholders between them.
fn split(format: &LitStr) -> Result<(Vec<String>, Vec<String>)> {
    let (mut texts, mut placeholders, mut text) = (Vec::new(), Vec::new(), String::new());
    let source = format.value();
    let mut rest = &*source;
    while let Some(brace) = rest.find(['{', '}']) {
        text += &rest[..brace];
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            text += &rest[..2];
            rest = &rest[2..];
            continue;
        }
        let Some((inside, after)) = rest.strip_prefix('{').and_then(|r| r.split_once('}')) else {
            return Err(Error::new(format.span(), "unmatched brace; write two to print one"));
        };
        let name = inside.strip_suffix(":?").unwrap_or(inside);
        if name.contains(':') {
            return refuse(format, "widths or precisions in a format", "write a plain `{}`");
        }
        texts.push(std::mem::take(&mut text));
        placeholders.push(name.trim().to_owned());
        rest = after;
    }
    texts.push(text + rest);
    Ok((texts, placeholders))
}
