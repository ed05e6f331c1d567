//! Calls and closures.

use gpubridge_syntax as tree;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::{Expr, ExprClosure, ExprMethodCall, ExprPath, Ident, Result, Token};

use super::expressions::{refuse_variant, unsupported};
use super::flow::Kind;
use super::slots::prefix;
use super::{Body, at};
use crate::function::twin;
use crate::tokens::{Spanning, bare_mut, capitalised, line, refuse};

const NUMBERS: [&str; 15] = [
    "bool", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize", "f16", "bf16",
    "f32", "f64",
];

/// The standard library's types that own memory.
const ALLOCATING: [&str; 7] = ["Vec", "VecDeque", "Box", "String", "HashMap", "Rc", "Arc"];

/// The standard library's ways to start an iterator.
const ITERATING: [&str; 7] =
    ["iter", "iter_mut", "into_iter", "chunks", "chunks_exact", "chunks_mut", "windows"];

impl Body {
    pub(super) fn method_call(&mut self, call: &mut ExprMethodCall) -> Result<tree::Expr> {
        let name = call.method.clone();
        if let Expr::Range(range) = bare_mut(&mut call.receiver) {
            return match call.args.first_mut() {
                Some(value) if name == "contains" => {
                    Ok(tree::Expr::Contains(self.range(range)?, self.boxed(value)?))
                }
                _ => refuse(name, "this method of a range", "write a `for` loop"),
            };
        }
        refuse_method(&name)?;
        let args = self.list(std::iter::once(&mut *call.receiver).chain(&mut call.args))?;
        let (slot, callee) = self.slots.add();
        redirect(&mut call.method, &mut call.args, quote!(#slot));
        Ok(at(name.span(), tree::Expr::Method(callee, args)))
    }

    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<tree::Expr> {
        let Expr::Call(call) = expr else { return unsupported(expr) };
        let path = match bare_mut(&mut call.func) {
            Expr::Path(path) if !self.names_a_variable(path) => path,
            closure => {
                let closure = self.boxed(closure)?;
                let tree = tree::Expr::Apply(closure, self.list(&mut call.args)?);
                return Ok(at(call.paren_token.span.open(), tree));
            }
        };
        let Some(name) = path.path.segments.last().map(|last| last.ident.clone()) else {
            return unsupported(expr);
        };
        if capitalised(&name) {
            let path = path.path.clone();
            refuse_variant(&path)?;
            let tree = self.tuple(&mut call.args)?;
            self.guard_struct(expr, path, quote!((..)));
            return Ok(tree);
        }
        refuse_function(path)?;
        let args = self.list(&mut call.args)?;
        let (slot, callee) = self.slots.add();
        if let Some(name) = associated_function(path) {
            redirect(name, &mut call.args, quote!(#slot));
        } else {
            let function = Spanning::new(path);
            let arguments = function.parenthesised(quote!(#slot, #path));
            *call.func = Expr::Verbatim(quote_spanned! {function.first=>
                (__k::a_kernel_can_call_only_functions_marked_kernel!(#path)) #arguments
            });
        }
        Ok(at(name.span(), tree::Expr::Call(callee, args)))
    }

    fn names_a_variable(&self, path: &ExprPath) -> bool {
        path.qself.is_none() && path.path.get_ident().is_some_and(|name| self.names.has(name))
    }

    pub(super) fn closure(&mut self, closure: &mut ExprClosure) -> Result<tree::Expr> {
        if let Some(keyword) = closure.asyncness {
            return refuse(keyword, "`async` code", "write a plain closure");
        }
        if let Some(keyword) = closure.capture {
            return refuse(keyword, "`move` closures", "remove `move`");
        }
        self.has_closures = true;
        self.names.begin_closure();
        let mut probes = Vec::new();
        let ((params, body), opening) = self.group(|body| {
            body.scoped(|body| {
                let params = closure.inputs.iter_mut().map(|pat| body.pattern(pat, &mut probes));
                let params = params.collect::<Result<_>>()?;
                Ok((
                    params,
                    body.labelled(Kind::Closure, None, |body| body.expr(&mut closure.body))?,
                ))
            })
        })?;
        // A closure is a body of its own, which must be unreachable too.
        prefix(&mut closure.body, quote!(loop {} #opening #(#probes)*));
        let (line, captures) = (line(closure.inputs_begin.span), self.names.end_closure());
        Ok(tree::Expr::Closure(Box::new(tree::Closure { line, captures, params, body })))
    }
}

/// Turns the call of the method `name` into one of its twin.
pub(super) fn redirect(
    name: &mut Ident,
    args: &mut Punctuated<Expr, Token![,]>,
    slot: TokenStream,
) {
    *name = twin(name);
    args.push(Expr::Verbatim(slot));
}

/// The last name of `path`, if the path is that of a function of a type or a trait.
pub(super) fn associated_function(path: &mut ExprPath) -> Option<&mut Ident> {
    let mut names = path.path.segments.iter_mut().rev().map(|segment| &mut segment.ident);
    let name = names.next().filter(|name| !capitalised(name))?;
    let is_type = |parent: &mut Ident| capitalised(parent) || is_one_of(parent, &NUMBERS);
    (path.qself.is_some() || names.next().is_some_and(is_type)).then_some(name)
}

fn is_one_of(name: &Ident, list: &[&str]) -> bool {
    list.contains(&&*name.to_string())
}

/// Refuses the standard functions that people reach for, with better advice than rustc could give.
fn refuse_function(path: &ExprPath) -> Result<()> {
    let mut parents = path.path.segments.iter().rev().skip(1).map(|segment| &segment.ident);
    if parents.clone().next().is_some_and(|parent| is_one_of(parent, &ALLOCATING)) {
        return refuse(path, "the heap", "use an array such as `[0.0; 8]`, or a slice argument");
    }
    if parents.next_back().is_some_and(|root| is_one_of(root, &["std", "core"])) {
        let instead = "use a method such as `a.min(b)`, or swap with `(a, b) = (b, a)`";
        return refuse(path, "the standard library's functions", instead);
    }
    Ok(())
}

/// Likewise for methods.
fn refuse_method(name: &Ident) -> Result<()> {
    let text = name.to_string();
    let (what, instead) = if ITERATING.contains(&&*text) {
        ("this iterator", "write a `for` loop over a range, `.iter()` or `.iter_mut()`")
    } else if text.starts_with("checked_") || text == "partial_cmp" {
        ("methods that return an `Option`", "compare the operands first")
    } else if text.starts_with("get_unchecked") {
        ("unchecked indexing", "index with `[]`: checks that cannot fail are removed")
    } else {
        return Ok(());
    };
    refuse(name, what, instead)
}
