//! Patterns. They need no editing: a literal in one takes the type of the value that it tests.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Expr, Lit, Pat, Result, UnOp};

use super::expressions::range_tree;
use super::{Body, bare, capitalised, field_name, refuse, refuse_variant};

impl Body {
    /// [`pattern`](Self::pattern), for an arm of a `match`.
    pub(super) fn arm_pattern(&mut self, pat: &Pat) -> Result<TokenStream> {
        self.refutable = true;
        let tree = self.pattern(pat);
        self.refutable = false;
        tree
    }

    /// Translates `pat`, and brings its variables into scope.
    pub(super) fn pattern(&mut self, pat: &Pat) -> Result<TokenStream> {
        let tree = match pat {
            Pat::Paren(inner) => return self.pattern(&inner.pat),
            Pat::Type(inner) => return self.pattern(&inner.pat),
            Pat::Guard(guarded) => return self.pattern(&guarded.pat),
            Pat::Wild(_) => quote!(Any),
            Pat::Ident(name) if name.by_ref.is_some() => {
                return refuse(name.by_ref, "`ref`", "borrow the value with `&` instead");
            }
            Pat::Ident(name) if self.refutable && capitalised(&name.ident) => {
                let constant = self.constant(&name.ident);
                quote!(Equal(&#constant))
            }
            Pat::Ident(name) => {
                let inner = match &name.subpat {
                    Some((_, inner)) => self.pattern(inner)?,
                    None => quote!(__k::Pat::Any),
                };
                let (local, text) = (self.declare(&name.ident), name.ident.unraw().to_string());
                let mutable = name.mutability.is_some();
                quote!(Bind { local: #local, name: #text, mutable: #mutable, inner: &#inner })
            }
            Pat::Reference(borrow) => self.pattern(&borrow.pat).map(|p| quote!(Deref(&#p)))?,
            Pat::Tuple(tuple) => self.positions(&tuple.elems)?,
            Pat::Slice(array) => self.positions(&array.elems)?,
            Pat::TupleStruct(tuple) => {
                refuse_variant(&tuple.path)?;
                self.positions(&tuple.elems)?
            }
            Pat::Struct(structure) => {
                refuse_variant(&structure.path)?;
                self.fields(structure.fields.iter().map(|f| (field_name(&f.member), &*f.pat)))?
            }
            Pat::Lit(lit) => self.bound(&Expr::Lit(lit.clone())).map(|b| quote!(Equal(#b)))?,
            Pat::Path(path) => self.bound(&Expr::Path(path.clone())).map(|b| quote!(Equal(#b)))?,
            Pat::Range(range) => {
                let start = range.start.as_ref().map(|start| self.bound(start)).transpose()?;
                let end = range.end.as_ref().map(|end| self.bound(end)).transpose()?;
                let range = range_tree(start, end, range);
                quote!(Range(#range))
            }
            Pat::Or(or) => {
                let locals = self.locals;
                let cases = or.cases.iter().map(|case| self.pattern(case));
                let cases = cases.collect::<Result<Vec<_>>>()?;
                if self.locals > locals {
                    return refuse(or, "variables in alternatives", "write an arm for each");
                }
                quote!(Or(&[#(#cases),*]))
            }
            _ => return refuse(pat, "this pattern", "name every part, or put a bare `..` last"),
        };
        Ok(quote!(__k::Pat::#tree))
    }

    fn positions<'a>(&mut self, pats: impl IntoIterator<Item = &'a Pat>) -> Result<TokenStream> {
        let mut pats: Vec<_> = pats.into_iter().collect();
        pats.pop_if(|last| matches!(last, Pat::Rest(_)));
        self.fields(pats.into_iter().enumerate().map(|(i, pat)| (i.to_string(), pat)))
    }

    fn fields<'a>(
        &mut self,
        fields: impl Iterator<Item = (String, &'a Pat)>,
    ) -> Result<TokenStream> {
        let fields = fields.map(|(name, pat)| self.pattern(pat).map(|tree| quote!((#name, #tree))));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        Ok(quote!(Fields(&[#(#fields),*])))
    }

    /// A reference to the tree of a literal or a constant in a pattern.
    fn bound(&mut self, expr: &Expr) -> Result<TokenStream> {
        let tree = match bare(expr) {
            Expr::Path(path) => self.constant(path),
            literal => self.constant(&(integer(literal)? as i64)),
        };
        Ok(quote!(&#tree))
    }
}

fn integer(expr: &Expr) -> Result<i128> {
    match expr {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => Ok(-integer(&unary.expr)?),
        Expr::Lit(syn::ExprLit { lit: Lit::Int(int), .. }) => int.base10_parse(),
        Expr::Lit(syn::ExprLit { lit: Lit::Byte(byte), .. }) => Ok(byte.value().into()),
        Expr::Lit(syn::ExprLit { lit: Lit::Bool(truth), .. }) => Ok(truth.value.into()),
        _ => refuse(expr, "this pattern", "`match` on integers and `bool`s, and compare the rest"),
    }
}
