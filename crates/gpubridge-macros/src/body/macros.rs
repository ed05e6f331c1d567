//! The standard macros that kernels understand.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, Ident, Macro, Pat, Result, Token, parse_quote_spanned};

use super::message::Message;
use super::{Body, refuse, wrap};

/// The tree of a macro call, and its typed form.
type Expansion = Result<(TokenStream, TokenStream)>;

impl Body {
    pub(super) fn macro_call(&mut self, call: &Macro) -> Expansion {
        let name = call.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        let arguments = || {
            call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
                .map(Vec::from_iter)
        };
        let span = call.path.span();
        match &*name {
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => {
                let (name, tokens) = (Ident::new(&name["debug_".len()..], span), &call.tokens);
                self.instead(parse_quote_spanned!(span=> if cfg!(debug_assertions) {
                    #name!(#tokens);
                }))
            }
            "assert" | "assert_eq" | "assert_ne" => self.assertion(call, &name, &arguments()?),
            "panic" | "unreachable" => {
                let message = Message::parse(&arguments()?, &format!("reached `{name}!`"))?;
                let (tree, typed) = self.message(message)?;
                Ok((quote!(__k::Expr::Panic(#tree)), quote_spanned!(span=> ::core::panic!(#typed))))
            }
            "println" => {
                let (tree, typed) = self.message(Message::parse(&arguments()?, "")?)?;
                Ok((quote!(__k::Expr::Print(#tree)), quote!(::std::println!(#typed))))
            }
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

    /// Expands a macro as `expr`, which means the same.
    fn instead(&mut self, mut expr: Expr) -> Expansion {
        Ok((self.expr(&mut expr)?, expr.into_token_stream()))
    }

    fn assertion(&mut self, call: &Macro, name: &str, arguments: &[Expr]) -> Expansion {
        let (span, written) = (call.path.span(), format!("{name}!({})", call.tokens));
        match (name, arguments) {
            ("assert", [condition, rest @ ..]) => {
                let mut condition = condition.clone();
                let tested = self.boxed(&mut condition)?;
                let (tree, typed) = self.message(Message::parse(rest, &written)?)?;
                let typed = quote_spanned!(span=> ::core::assert!(#condition, #typed));
                Ok((quote!(__k::Expr::Assert(#tested, #tree)), typed))
            }
            (_, [left, right, rest @ ..]) => {
                let Message { texts, values } = Message::parse(rest, &written)?;
                let format = texts.join("{}") + " (left: {}, right: {})";
                let op = if name == "assert_eq" { quote!(==) } else { quote!(!=) };
                self.instead(parse_quote_spanned!(span=> {
                    let (__left, __right) = (#left, #right);
                    assert!(__left #op __right, #format, #(#values,)* __left, __right);
                }))
            }
            _ => Err(Error::new_spanned(call, format!("`{name}!` needs more arguments"))),
        }
    }

    /// The tree of a message, and the arguments that format it on the host.
    fn message(&mut self, Message { texts, mut values }: Message) -> Expansion {
        let trees = self.list(&mut values)?;
        values.iter_mut().for_each(|value| wrap(value, quote!(__k::shown)));
        let format = texts.join("{}");
        Ok((quote!(__k::Message(#format, #trees)), quote!(#format #(, #values)*)))
    }
}
