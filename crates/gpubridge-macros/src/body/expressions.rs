//! Literals, names, places and compound values.

use gpubridge_syntax::{self as tree, Mutability};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprIndex, ExprPath, ExprRange, ExprStruct, Ident, Path, Result};

use super::literals::Literal;
use super::names::Resolution;
use super::{Body, at};
use crate::guards;
use crate::tokens::{Spanning, bare_mut, capitalised, field_name, refuse};

impl Body {
    pub(super) fn expr(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        if let Some(literal) = Literal::of(expr) {
            return Ok(self.literal(literal?, expr));
        }
        Ok(match expr {
            Expr::Paren(inner) => self.expr(&mut inner.expr)?,
            Expr::Group(inner) => self.expr(&mut inner.expr)?,
            Expr::Path(path) => match self.variable(path) {
                Some((tree, typed)) => {
                    *expr = typed;
                    tree
                }
                None => tree::Expr::Constant(self.named_constant(path)),
            },
            Expr::Const(_) => self.const_block(expr),
            Expr::Binary(_) | Expr::Unary(_) | Expr::Cast(_) | Expr::Assign(_) => {
                self.operation(expr)?
            }
            Expr::Reference(borrow) => {
                let mutability = mutability(borrow.mutability.is_some());
                tree::Expr::Borrow(mutability, self.boxed(&mut borrow.expr)?)
            }
            Expr::Field(field) => {
                tree::Expr::Field(self.boxed(&mut field.base)?, field_name(&field.member))
            }
            Expr::Index(index) => self.index(index)?,
            Expr::Tuple(tuple) => self.tuple(&mut tuple.elems)?,
            Expr::Struct(literal) => {
                let tree = self.structure(literal)?;
                let path = literal.path.clone();
                self.guard_struct(expr, path, quote!({ .. }));
                tree
            }
            Expr::Array(array) => {
                tree::Expr::Array(self.siblings(&mut array.elems, Self::expr, |it| vec![it])?)
            }
            Expr::Repeat(repeat) => {
                let element = self.boxed(&mut repeat.expr)?;
                let (slot, len) = self.slots.add();
                *expr = Expr::Verbatim(Spanning::new(expr).call("repeat", Some(&slot)));
                tree::Expr::Repeat(element, len)
            }
            Expr::Call(_) => self.call(expr)?,
            Expr::MethodCall(call) => self.method_call(call)?,
            Expr::Closure(closure) => self.closure(closure)?,
            Expr::Macro(call) => {
                let (tree, typed) = self.macro_call(&call.mac)?;
                *expr = typed;
                tree
            }
            _ => self.flow(expr)?,
        })
    }

    pub(super) fn boxed(&mut self, expr: &mut Expr) -> Result<Box<tree::Expr>> {
        self.expr(expr).map(Box::new)
    }

    pub(super) fn list<'a>(
        &mut self,
        exprs: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<Vec<tree::Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn literal(&mut self, literal: Literal, expr: &mut Expr) -> tree::Expr {
        literal.tree(|| {
            let (slot, hole) = self.slots.add();
            let number = Spanning::new(expr);
            *expr = number.value_of(number.call("number", Some(&slot)));
            hole
        })
    }

    /// The tree and the typed form of `path`, if it names a variable.
    pub(super) fn variable(&mut self, path: &ExprPath) -> Option<(tree::Expr, Expr)> {
        let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
        match self.names.resolve(name) {
            Resolution::Item => None,
            Resolution::Local(local) => Some((tree::Expr::Local(local), Expr::Path(path.clone()))),
            // Declare the candidates again, each with a type that names it, and let rustc choose.
            Resolution::Unclear(candidates) => {
                let (slot, hole) = self.slots.add();
                let candidates = candidates
                    .iter()
                    .map(|(name, tree::Local(number))| quote!(let #name = __k::Local::<#number>;));
                let typed = quote_spanned!(name.span()=> (*{
                    { #(#candidates)* __k::variable(#slot, #name); }
                    &#name
                }));
                Some((tree::Expr::Hygienic(hole), Expr::Verbatim(typed)))
            }
        }
    }

    /// A `const` block is evaluated outside the typed copy, but with the type that it has within.
    fn const_block(&mut self, expr: &mut Expr) -> tree::Expr {
        let tie = format_ident!("__tie{}", self.ties.len());
        let block = Spanning::new(expr);
        *expr = block.value_of(block.call("tie", Some(&tie)));
        self.ties.push(tie);
        tree::Expr::Constant(self.constant("a constant", &Spanning::new(expr)))
    }

    fn index(&mut self, index: &mut ExprIndex) -> Result<tree::Expr> {
        let base = self.boxed(&mut index.expr)?;
        let tree = match bare_mut(&mut index.index) {
            Expr::Range(range) => tree::Expr::Slice(base, self.range(range)?),
            position => match Literal::of(position) {
                Some(Ok(Literal::Integer(index))) => {
                    tree::Expr::Index(base, Box::new(tree::Expr::Position(index)))
                }
                _ => tree::Expr::Index(base, self.boxed(position)?),
            },
        };
        Ok(at(index.bracket_token.span.open(), tree))
    }

    pub(super) fn range(&mut self, range: &mut ExprRange) -> Result<tree::Range<Box<tree::Expr>>> {
        let start = range.start.as_mut().map(|start| self.boxed(start)).transpose()?;
        let end = range.end.as_mut().map(|end| self.boxed(end)).transpose()?;
        Ok(tree::Range { start, end, inclusive: is_inclusive(range) })
    }

    pub(super) fn tuple<'a>(
        &mut self,
        fields: impl IntoIterator<Item = &'a mut Expr>,
    ) -> Result<tree::Expr> {
        let fields = self.list(fields)?.into_iter().enumerate();
        Ok(tree::Expr::Record(fields.map(|(i, field)| (i.to_string(), field)).collect(), None))
    }

    fn structure(&mut self, literal: &mut ExprStruct) -> Result<tree::Expr> {
        refuse_variant(&literal.path)?;
        let fields = literal.fields.iter_mut().map(|field| {
            // A shorthand field prints without its expression, which may be edited.
            field.colon_token.get_or_insert_default();
            Ok((field_name(&field.member), self.expr(&mut field.expr)?))
        });
        let fields = fields.collect::<Result<_>>()?;
        let rest = literal.rest.as_mut().map(|rest| self.boxed(rest)).transpose()?;
        Ok(tree::Expr::Record(fields, rest))
    }

    /// Makes `literal` compile only if `path fields` is an irrefutable pattern for it, which rules
    /// out enums and functions, and only if its struct has no implicit calls.
    pub(super) fn guard_struct(
        &mut self,
        literal: &mut Expr,
        mut path: Path,
        fields: impl ToTokens,
    ) {
        if let Some(last) = path.segments.last_mut() {
            last.arguments = syn::PathArguments::None;
        }
        let pattern = quote!(#path #fields);
        if self.needs_guard(pattern.to_string()) {
            let guard = guards::no_implicit_calls(pattern, path.span());
            *literal =
                Expr::Verbatim(quote_spanned!(path.span()=> (if false #guard else { #literal })));
        }
    }
}

/// The error for an expression that nothing translates.
pub(super) fn unsupported<T>(expr: &Expr) -> Result<T> {
    let (what, instead) = match expr {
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

/// Refuses a path that evidently names a variant of an enum.
pub(super) fn refuse_variant(path: &Path) -> Result<()> {
    let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
    let is_standard = |last: &Ident| ["Some", "Ok", "Err"].iter().any(|variant| last == variant);
    if names.next().is_some_and(is_standard) || names.next().is_some_and(capitalised) {
        return refuse(path, "enums", "use integer constants, or a tuple with a `bool`");
    }
    Ok(())
}

pub(super) fn is_inclusive(range: &ExprRange) -> bool {
    matches!(range.limits, syn::RangeLimits::Closed(_))
}

pub(super) fn mutability(mutable: bool) -> Mutability {
    if mutable { Mutability::Mutable } else { Mutability::Shared }
}
