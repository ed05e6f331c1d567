//! The standard macros that kernels understand.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, Lit, LitStr, Macro, Pat, Result, Token, parse_quote_spanned};

use super::{Body, bare, refuse, wrap};

/// The tree of a macro call, and its typed form.
type Expansion = Result<(TokenStream, TokenStream)>;

impl Body {
    pub(super) fn macro_call(&mut self, call: &Macro) -> Expansion {
        let name = call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        let arguments = || {
            call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
                .map(Vec::from_iter)
        };
        match name.strip_prefix("debug_").unwrap_or(&name) {
            "assert" | "assert_eq" | "assert_ne" => self.assertion(call, &name, arguments()?),
            "panic" | "unreachable" => {
                let text = message(&arguments()?)?.unwrap_or_else(|| format!("reached `{name}!`"));
                Ok((quote!(__k::Expr::Panic(#text)), call.to_token_stream()))
            }
            "println" => self.print(call, arguments()?),
            "cfg" => Ok((self.constant(call), call.to_token_stream())),
            "matches" => {
                let mut choice = call.parse_body_with(|input: ParseStream<'_>| {
                    let (value, _) = (input.parse::<Expr>()?, input.parse::<Token![,]>()?);
                    let pat = Pat::parse_multi_with_leading_vert(input)?;
                    let guard = input.parse::<Option<Token![if]>>()?;
                    let condition = guard.map(|_| input.parse::<Expr>()).transpose()?;
                    input.parse::<Option<Token![,]>>()?;
                    Ok(parse_quote_spanned! {call.span()=>
                        match #value { #pat #guard #condition => true, _ => false }
                    })
                })?;
                Ok((self.choice(&mut choice)?, quote!(__k::identity(#choice))))
            }
            "vec" => refuse(call, "the heap", "write an array such as `[0.0; 8]`"),
            "print" | "eprint" | "eprintln" | "dbg" | "format" => {
                refuse(&call.path, &format!("`{name}!`"), "write `println!`")
            }
            _ => refuse(&call.path, &format!("`{name}!`"), "write a `#[kernel]` helper function"),
        }
    }

    fn assertion(&mut self, call: &Macro, name: &str, arguments: Vec<Expr>) -> Expansion {
        let span = call.path.span();
        let (mut condition, rest): (Expr, _) = match (name.rsplit('_').next(), &arguments[..]) {
            (Some("assert"), [condition, rest @ ..]) => (condition.clone(), rest),
            (Some("eq"), [a, b, rest @ ..]) => (parse_quote_spanned!(span=> (#a) == (#b)), rest),
            (Some("ne"), [a, b, rest @ ..]) => (parse_quote_spanned!(span=> (#a) != (#b)), rest),
            _ => return Err(Error::new_spanned(call, format!("`{name}!` needs more arguments"))),
        };
        let text = message(rest)?.unwrap_or_else(|| format!("{name}!({})", call.tokens));
        let tested = self.boxed(&mut condition)?;
        let tree = quote!(__k::Expr::Assert(#tested, #text));
        if name.starts_with("debug_") {
            let enabled = self.constant(&quote!(::core::cfg!(debug_assertions)));
            let typed = quote_spanned!(span=> ::core::debug_assert!(#condition, "{}", #text));
            return Ok((quote!(__k::Expr::If(&#enabled, &#tree, &__k::Expr::UNIT)), typed));
        }
        Ok((tree, quote_spanned!(span=> ::core::assert!(#condition, "{}", #text))))
    }

    fn print(&mut self, call: &Macro, arguments: Vec<Expr>) -> Expansion {
        let (format, given) = match arguments.split_first() {
            Some((format, given)) => (string(format)?, given),
            None => (LitStr::new("", call.span()), &[][..]),
        };
        let (texts, placeholders) = split(&format)?;
        let mut positions = 0..;
        let mut values = Vec::new();
        for placeholder in &placeholders {
            let named = |argument: &Expr| match argument {
                Expr::Assign(assign)
                    if assign.left.to_token_stream().to_string() == *placeholder =>
                {
                    Some((*assign.right).clone())
                }
                _ => None,
            };
            let position =
                if placeholder.is_empty() { positions.next() } else { placeholder.parse().ok() };
            let value = match position {
                Some(position) => given.get::<usize>(position).cloned(),
                None => given
                    .iter()
                    .find_map(named)
                    .or(LitStr::new(placeholder, format.span()).parse().ok()),
            };
            let missing =
                || Error::new(format.span(), format!("nothing to print for `{{{placeholder}}}`"));
            values.push(value.ok_or_else(missing)?);
        }
        if let Some(unused) = given.get(values.len()) {
            return Err(Error::new_spanned(unused, "this has no `{}` in the format"));
        }
        let trees = self.list(&mut values)?;
        values.iter_mut().for_each(|value| wrap(value, quote!(__k::scalar)));
        let escaped = texts.iter().map(|text| text.replace('{', "{{").replace('}', "}}"));
        let escaped: Vec<_> = escaped.collect();
        let (text, host) = (escaped.join("{}"), escaped.join("{:?}"));
        Ok((quote!(__k::Expr::Print(#text, #trees)), quote!(::std::println!(#host #(, #values)*))))
    }
}

fn string(expr: &Expr) -> Result<LitStr> {
    match bare(expr) {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Ok(text.clone()),
        _ => Err(Error::new_spanned(expr, "expected a string literal")),
    }
}

/// The message among the last arguments of an assertion or a panic.
fn message(arguments: &[Expr]) -> Result<Option<String>> {
    let Some(format) = arguments.first().map(string).transpose()? else { return Ok(None) };
    match split(&format)? {
        (texts, placeholders) if placeholders.is_empty() && arguments.len() == 1 => {
            Ok(Some(texts.concat()))
        }
        _ => refuse(format, "values in a failure's message", "show them with `println!` first"),
    }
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
            text += &rest[..1];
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
