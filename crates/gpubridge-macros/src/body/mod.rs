//! Translates a function's body.
//!
//! One pass gives two things. The body is edited in place into a *typed* copy, which means the same
//! to rustc but passes each literal, cast, operator and call through a slot whose type rustc then
//! infers. Each method also returns a constant *tree* of what it edited. The tree refers to
//! *holes*, which are filled from the slots when the kernel is first launched.

mod calls;
mod expressions;
mod flow;
mod macros;
mod message;
mod patterns;

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Block, Error, Expr, Ident, Pat, Result, Stmt, Type};

use flow::Target;

/// A body, translated.
pub(crate) struct Translation {
    /// The items of the body and the slots, which `typed` and `callee` both use.
    pub(crate) declarations: TokenStream,
    /// The body, for rustc to check and for the host to run. It returns by `return Ok(..)`.
    pub(crate) typed: Block,
    /// The `Callee` that kernels inline.
    pub(crate) callee: TokenStream,
}

/// The state of one translation.
#[derive(Default)]
struct Body {
    slots: Vec<Ident>,
    holes: Vec<TokenStream>,
    /// The variables in scope, innermost last, with their numbers.
    scope: Vec<(Ident, usize)>,
    locals: usize,
    /// Whether the pattern at hand is that of a `match` arm, where a name can be a constant.
    refutable: bool,
    /// What `break`, `continue` and `return` can reach, innermost last.
    targets: Vec<Target>,
    labels: usize,
}

/// Translates `block`, in which `params` are bound. `file` is `None` for library code, which is
/// reported at the line of its caller.
pub(crate) fn translate(
    name: &Ident,
    file: Option<String>,
    params: &[(Pat, Type)],
    mut block: Block,
) -> Result<Translation> {
    let items: Vec<_> = block.stmts.extract_if(.., |stmt| matches!(stmt, Stmt::Item(_))).collect();
    refuse_cfg(block.to_token_stream())?;
    let mut body = Body::default();
    let borrows = optional(match params.first() {
        Some((_, Type::Reference(first))) => Some(first.mutability.is_some()),
        _ => None,
    });
    let params = params.iter().map(|(pat, _)| body.pattern(pat)).collect::<Result<Vec<_>>>()?;
    let tree = body.function(false, |body| body.block(&mut block))?;

    let Body { slots, holes, .. } = body;
    let (line, name) = (line(name.span()), name.unraw().to_string());
    let file = optional(file);
    Ok(Translation {
        declarations: quote! {
            #[allow(unused_imports)]
            use __k::methods::*;
            #(#items)*
            #(let #slots = __k::Slot::new();)*
        },
        typed: block,
        callee: quote! {
            __k::Callee::Defined(__k::Definition {
                source: const {
                    &__k::Source {
                        name: #name,
                        file: #file,
                        line: #line,
                        borrows: #borrows,
                        params: &[#(#params),*],
                        body: #tree,
                    }
                },
                holes: ::std::vec![#(#holes),*],
            })
        },
    })
}

/// A function that kernels know as `native`, and that the host runs as `block`.
pub(crate) fn native(native: &Expr, block: &Block) -> Translation {
    let callee = quote!(__k::Callee::Native(#native));
    Translation { declarations: quote!(), typed: block.clone(), callee }
}

impl Body {
    fn slot(&mut self, span: Span) -> Ident {
        let slot = format_ident!("__slot{}", self.slots.len(), span = span);
        self.slots.push(slot.clone());
        slot
    }

    fn hole(&mut self, filling: TokenStream) -> usize {
        self.holes.push(filling);
        self.holes.len() - 1
    }

    fn declare(&mut self, name: &Ident) -> usize {
        self.scope.push((name.clone(), self.locals));
        self.locals += 1;
        self.locals - 1
    }

    /// The number of the variable that `expr` names, if it names one.
    fn local(&self, expr: &Expr) -> Option<TokenStream> {
        let Expr::Path(path) = bare(expr) else { return None };
        let wanted = path.path.get_ident().filter(|_| path.qself.is_none())?;
        let namesakes = self.scope.iter().filter(|(name, _)| name.unraw() == wanted.unraw());
        let (names, numbers): (Vec<_>, Vec<_>) = namesakes.cloned().unzip();
        match numbers[..] {
            [] => None,
            [only] => Some(quote!(#only)),
            // Within a `macro_rules!`, the innermost may be hidden by hygiene. Only rustc can tell.
            _ => Some(quote!(const { #(#[allow(warnings)] let #names = #numbers;)* #wanted })),
        }
    }

    fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        let result = inside(self);
        self.scope.truncate(outer);
        result
    }

    fn block(&mut self, block: &mut Block) -> Result<TokenStream> {
        let mut trees: Vec<_> = self.scoped(|body| {
            block.stmts.iter_mut().map(|stmt| body.statement(stmt)).collect::<Result<_>>()
        })?;
        if !matches!(block.stmts.last(), Some(Stmt::Expr(_, None))) {
            trees.push(unit());
        }
        Ok(quote!(__k::Expr::Block(&[#(#trees),*])))
    }

    fn statement(&mut self, stmt: &mut Stmt) -> Result<TokenStream> {
        if let Stmt::Macro(call) = stmt {
            let expr = syn::ExprMacro { attrs: call.attrs.clone(), mac: call.mac.clone() };
            *stmt = Stmt::Expr(Expr::Macro(expr), call.semi_token);
        }
        let (first, _) = ends(stmt);
        let tree = match stmt {
            Stmt::Expr(expr, _) => self.expr(expr)?,
            Stmt::Local(syn::Local { pat, init: Some(init), .. }) => {
                if let Some((keyword, _)) = &init.diverge {
                    return refuse(keyword, "`let ... else`", "write a `match`");
                }
                let (value, pat) = (self.boxed(&mut init.expr)?, self.pattern(pat)?);
                quote!(__k::Expr::Let(&#pat, #value))
            }
            Stmt::Local(local) => {
                let (tree, typed) = self.declaration(local)?;
                *stmt = Stmt::Expr(Expr::Verbatim(typed), Some(local.semi_token));
                tree
            }
            item => {
                return refuse(item, "items in inner blocks", "move it to the top of the function");
            }
        };
        Ok(at(first, tree))
    }

    /// The tree and the typed form of `let x;`. The variable starts as zeros, which rustc lets nobody read.
    fn declaration(&mut self, local: &syn::Local) -> Result<(TokenStream, TokenStream)> {
        let untyped = if let Pat::Type(typed) = &local.pat { &typed.pat } else { &local.pat };
        let Pat::Ident(variable) = untyped else {
            return refuse(local, "a pattern without a value", "write a `let` for each name");
        };
        let mutable = syn::PatIdent { mutability: Some(Default::default()), ..variable.clone() };
        let (pat, name) = (self.pattern(&Pat::Ident(mutable))?, &variable.ident);
        let slot = self.slot(name.span());
        let zeros = self.hole(call_at(name, quote!(#slot.zeros), quote!()));
        let typed = quote!(#local let () = if false { #name = #slot.set(); #slot.unset(#name) });
        Ok((quote!(__k::Expr::Let(&#pat, &__k::Expr::Constant(#zeros))), typed))
    }

    /// A reference to the tree of `expr`.
    fn boxed(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        self.expr(expr).map(|tree| quote!(&#tree))
    }

    /// A slice of the trees of `exprs`.
    fn list<'a>(&mut self, exprs: impl IntoIterator<Item = &'a mut Expr>) -> Result<TokenStream> {
        let trees = exprs.into_iter().map(|expr| self.expr(expr)).collect::<Result<Vec<_>>>()?;
        Ok(quote!(&[#(#trees),*]))
    }
}

/// The error for what kernels lack.
pub(crate) fn refuse<T>(place: impl ToTokens, what: &str, instead: &str) -> Result<T> {
    Err(Error::new_spanned(place, format!("kernels cannot use {what}; {instead}")))
}

/// The tree would keep what `#[cfg]` removes from the typed body.
fn refuse_cfg(tokens: TokenStream) -> Result<()> {
    let mut after_hash = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            if after_hash
                && group.stream().into_iter().next().is_some_and(|t| t.to_string() == "cfg")
            {
                return refuse(group, "`#[cfg]` within a body", "write `if cfg!(..)`");
            }
            refuse_cfg(group.stream())?;
        }
        after_hash = matches!(token, TokenTree::Punct(punct) if punct.as_char() == '#');
    }
    Ok(())
}

/// `expr` without the parentheses around it.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

fn bare_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(inner) => bare_mut(&mut inner.expr),
        Expr::Group(inner) => bare_mut(&mut inner.expr),
        _ => expr,
    }
}

/// The spans of the first and the last token.
fn ends(tokens: &impl ToTokens) -> (Span, Span) {
    let mut spans = tokens.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// The call `function(argument)`, spanned so that errors in it underline all of `place`.
fn call_at(place: &impl ToTokens, function: TokenStream, argument: impl ToTokens) -> TokenStream {
    let (first, last) = ends(place);
    let function = function.into_iter().map(|mut token| {
        // A slot keeps its span, without which hygiene could hide it.
        if !token.to_string().starts_with("__slot") {
            token.set_span(first);
        }
        token
    });
    let mut argument = Group::new(Delimiter::Parenthesis, argument.into_token_stream());
    argument.set_span(last);
    quote_spanned!(first=> #(#function)* #argument)
}

/// Replaces `expr` by `function(expr)`.
fn wrap(expr: &mut Expr, function: TokenStream) {
    *expr = Expr::Verbatim(call_at(expr, function, bare(expr)));
}

fn line(span: Span) -> u32 {
    span.unwrap().line() as u32
}

/// Marks `tree` with the line of `span`.
fn at(span: Span, tree: TokenStream) -> TokenStream {
    let line = line(span);
    quote!(__k::Expr::At(#line, &#tree))
}

fn unit() -> TokenStream {
    quote!(__k::Expr::UNIT)
}

/// The expression that builds `value`.
pub(crate) fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// The name of a field in the tree: tuples' fields are named by their positions.
pub(crate) fn field_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// Whether `name` is, by Rust's conventions, that of a type or a constant.
fn capitalised(name: &Ident) -> bool {
    name.unraw().to_string().starts_with(char::is_uppercase)
}

/// Refuses a path that evidently names a variant of an enum.
fn refuse_variant(path: &syn::Path) -> Result<()> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let standard = names.next().is_some_and(|last| ["Some", "Ok", "Err"].iter().any(|v| last == v));
    if standard || names.next().is_some_and(capitalised) {
        return refuse(path, "enums", "use integer constants, or a tuple with a `bool`");
    }
    Ok(())
}
