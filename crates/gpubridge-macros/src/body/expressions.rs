//! Expressions that neither call nor jump.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprIndex, ExprRange, ExprStruct, Lit, Result, UnOp};

use super::{
    Body, at, bare, bare_mut, call_at, ends, field_name, optional, refuse, refuse_variant, wrap,
};
use crate::operators;

impl Body {
    pub(super) fn expr(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        if is_literal(expr) || matches!(expr, Expr::Const(_)) {
            let slot = self.slot(expr.span());
            let hole = self.hole(call_at(expr, quote!(#slot.constant), bare(expr)));
            // Through a field, a mismatch is reported at the literal and not as the slot's.
            let (held, last) = (call_at(expr, quote!(#slot.hold), bare(expr)), ends(expr).1);
            *expr = Expr::Verbatim(quote_spanned!(last=> #held.value));
            return Ok(quote!(__k::Expr::Constant(#hole)));
        }
        if let Some(local) = self.local(expr) {
            return Ok(quote!(__k::Expr::Local(#local)));
        }
        Ok(match expr {
            Expr::Paren(inner) => self.expr(&mut inner.expr)?,
            Expr::Group(inner) => self.expr(&mut inner.expr)?,
            Expr::Path(path) => self.constant(path),
            Expr::Binary(binary) => {
                let (tree, typed) = self.binary(binary)?;
                *expr = typed;
                tree
            }
            Expr::Unary(unary) => {
                let operand = self.boxed(&mut unary.expr)?;
                match unary.op {
                    UnOp::Deref(_) => quote!(__k::Expr::Deref(#operand)),
                    UnOp::Not(_) => quote!(__k::Expr::Not(#operand)),
                    _ => {
                        let (slot, hole) = self.operator("Neg", unary.op);
                        wrap(&mut unary.expr, quote!(#slot.only));
                        quote!(__k::Expr::Neg(#operand, #hole))
                    }
                }
            }
            Expr::Cast(cast) => {
                let (operand, slot) = (self.boxed(&mut cast.expr)?, self.slot(cast.ty.span()));
                let hole = self.hole(call_at(&cast.ty, quote!(#slot.ty), quote!()));
                wrap(expr, quote!(#slot.infer));
                quote!(__k::Expr::Cast(#operand, #hole))
            }
            Expr::Assign(assign) => {
                let (place, value) =
                    (self.boxed(&mut assign.left)?, self.boxed(&mut assign.right)?);
                quote!(__k::Expr::Assign(#place, #value))
            }
            Expr::Reference(borrow) => {
                let (place, mutable) = (self.boxed(&mut borrow.expr)?, borrow.mutability.is_some());
                quote!(__k::Expr::Borrow(#place, #mutable))
            }
            Expr::Field(field) => {
                let (base, name) = (self.boxed(&mut field.base)?, field_name(&field.member));
                quote!(__k::Expr::Field(#base, #name))
            }
            Expr::Index(index) => self.index(index)?,
            Expr::Tuple(tuple) => self.tuple(&mut tuple.elems)?,
            Expr::Struct(literal) => {
                let (tree, path) = (self.structure(literal)?, literal.path.clone());
                *expr = only_struct(&path, expr);
                tree
            }
            Expr::Array(array) => {
                let elements = self.list(&mut array.elems)?;
                quote!(__k::Expr::Array(#elements))
            }
            Expr::Repeat(repeat) => {
                let (element, slot) = (self.boxed(&mut repeat.expr)?, self.slot(repeat.span()));
                let hole = self.hole(quote!(#slot.length()));
                wrap(expr, quote!(#slot.infer));
                quote!(__k::Expr::Repeat(#element, #hole))
            }
            Expr::Call(_) | Expr::MethodCall(_) => self.call(expr)?,
            Expr::Closure(closure) => self.closure(closure)?,
            Expr::Macro(call) => {
                let (tree, typed) = self.macro_call(&call.mac)?;
                *expr = Expr::Verbatim(typed);
                tree
            }
            _ => self.flow(expr)?,
        })
    }

    /// The tree of a constant that the host evaluates.
    pub(super) fn constant(&mut self, value: &impl ToTokens) -> TokenStream {
        let name = value.to_token_stream().to_string().replace(' ', "");
        let arguments = quote_spanned!(ends(value).0=> #name, &#value);
        let hole = self.hole(call_at(value, quote!(__k::constant), arguments));
        quote!(__k::Expr::Constant(#hole))
    }

    /// A slot for the operands' types, and a hole for the user's overload of the trait `name`.
    fn operator(&mut self, name: &str, token: impl ToTokens) -> (syn::Ident, usize) {
        let (slot, id) = (self.slot(token.span()), operators::id(name));
        let hole = self.hole(call_at(&token, quote!(#slot.overload::<#id>), quote!()));
        (slot, hole)
    }

    fn binary(&mut self, binary: &mut ExprBinary) -> Result<(TokenStream, Expr)> {
        let (left, right) = (self.boxed(&mut binary.left)?, self.boxed(&mut binary.right)?);
        let token = binary.op;
        let tree = if let BinOp::And(_) = token {
            quote!(__k::Expr::And(#left, #right))
        } else if let BinOp::Or(_) = token {
            quote!(__k::Expr::Or(#left, #right))
        } else if let Some(comparison) = operators::comparison(token) {
            wrap(&mut binary.left, quote!(__k::scalar));
            quote!(__k::Expr::Compare(__k::Comparison::#comparison, #left, #right))
        } else {
            let (name, op) = operators::arithmetic(token)?;
            let (slot, hole) = self.operator(&name, token);
            wrap(&mut binary.right, quote!(#slot.right));
            if name.ends_with("Assign") {
                // The value comes first, as it does for Rust's own numbers.
                let (place, value) = (&binary.left, &binary.right);
                let (first, temporary) = (place.span(), format_ident!("__v", span = value.span()));
                let place =
                    call_at(place, quote!(#slot.place), quote_spanned!(first=> &mut #place));
                let typed = quote_spanned!(first=> {
                    let #temporary = #value;
                    *#place #token #temporary;
                });
                let tree = quote!(__k::Expr::Update(__k::BinaryOp::#op, #left, #right, #hole));
                return Ok((tree, Expr::Verbatim(typed)));
            }
            wrap(&mut binary.left, quote!(#slot.left));
            quote!(__k::Expr::Binary(__k::BinaryOp::#op, #left, #right, #hole))
        };
        Ok((tree, Expr::Binary(binary.clone())))
    }

    fn index(&mut self, index: &mut ExprIndex) -> Result<TokenStream> {
        let base = self.boxed(&mut index.expr)?;
        let tree = if let Expr::Range(range) = bare_mut(&mut index.index) {
            let range = self.range(range)?;
            quote!(__k::Expr::Slice(#base, #range))
        } else {
            let position = self.boxed(&mut index.index)?;
            quote!(__k::Expr::Index(#base, #position))
        };
        Ok(at(index.bracket_token.span.open(), tree))
    }

    pub(super) fn range(&mut self, range: &mut ExprRange) -> Result<TokenStream> {
        let start = range.start.as_mut().map(|start| self.boxed(start)).transpose()?;
        let end = range.end.as_mut().map(|end| self.boxed(end)).transpose()?;
        Ok(range_tree(start, end, range))
    }

    pub(super) fn tuple<'a>(
        &mut self,
        fields: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<TokenStream> {
        self.record(fields.into_iter().enumerate().map(|(i, field)| (i.to_string(), field)), None)
    }

    fn structure(&mut self, literal: &mut ExprStruct) -> Result<TokenStream> {
        refuse_variant(&literal.path)?;
        let fields = literal.fields.iter_mut().map(|field| {
            // A shorthand field prints without its expression, which may be edited.
            field.colon_token.get_or_insert_default();
            (field_name(&field.member), &mut field.expr)
        });
        self.record(fields, literal.rest.as_deref_mut())
    }

    fn record<'a>(
        &mut self,
        fields: impl Iterator<Item = (String, &'a mut Expr)>,
        rest: Option<&mut Expr>,
    ) -> Result<TokenStream> {
        let fields =
            fields.map(|(name, field)| self.expr(field).map(|tree| quote!((#name, #tree))));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let rest = optional(rest.map(|rest| self.boxed(rest)).transpose()?);
        Ok(quote!(__k::Expr::Record(&[#(#fields),*], #rest)))
    }

    /// The error for an expression that no other method translates.
    pub(super) fn unsupported(expr: &Expr) -> Result<TokenStream> {
        let (what, instead) = match expr {
            Expr::Lit(_) => ("text", "use bytes such as `b'a'`; only `println!` takes a string"),
            Expr::Range(_) => ("a range as a value", "write it in the `for` or the index itself"),
            Expr::Let(_) => ("`if let` or `while let`", "write a `match`"),
            Expr::Try(_) => ("`?`", "write `assert!`, or `return` early"),
            Expr::Async(_) | Expr::Await(_) => ("`async` code", "await the launch on the host"),
            Expr::Unsafe(_) | Expr::RawAddr(_) => ("`unsafe` code or pointers", "index a slice"),
            Expr::Infer(_) => ("`_` in an assignment", "destructure with `let`"),
            _ => ("this kind of expression", "compute it on the host and pass it as an argument"),
        };
        refuse(expr, what, instead)
    }
}

pub(super) fn range_tree(
    start: Option<TokenStream>,
    end: Option<TokenStream>,
    range: &ExprRange,
) -> TokenStream {
    let (start, end) = (optional(start), optional(end));
    let inclusive = matches!(range.limits, syn::RangeLimits::Closed(_));
    quote!(__k::Range { start: #start, end: #end, inclusive: #inclusive })
}

/// `value`, which compiles only if `path` names a struct: the tree has no variants.
pub(super) fn only_struct(path: &syn::Path, value: &Expr) -> Expr {
    let span = path.span();
    Expr::Verbatim(quote_spanned!(span=> __k::identity({
        let __v = #value;
        let #path { .. } = __v;
        __v
    })))
}

/// A sign and a cast belong to their literal, since they decide whether it is in range.
fn is_literal(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(lit) => {
            matches!(lit.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_))
        }
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)) && is_literal(&unary.expr),
        Expr::Cast(cast) => is_literal(&cast.expr),
        _ => false,
    }
}
