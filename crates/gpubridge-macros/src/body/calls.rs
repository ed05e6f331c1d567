//! Calls and closures.
//!
//! A function that kernels can call has a twin, which also tells the caller's slot where the
//! definition is. The twin of `f` is `f::in_a_kernel`, and that of a method `m` is `m_in_a_kernel`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure, ExprPath, Ident, Result};

use super::expressions::only_struct;
use super::{Body, at, bare_mut, call_at, capitalised, refuse, refuse_variant, wrap};
use crate::function::twin;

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
    pub(super) fn call(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let (name, variant, args) = match expr {
            Expr::MethodCall(call) => {
                let name = call.method.clone();
                if let Expr::Range(range) = bare_mut(&mut call.receiver) {
                    return match call.args.first_mut() {
                        Some(value) if name == "contains" => {
                            let (range, value) = (self.range(range)?, self.boxed(value)?);
                            Ok(quote!(__k::Expr::Contains(#range, #value)))
                        }
                        _ => refuse(name, "this method of a range", "write a `for` loop"),
                    };
                }
                refuse_method(&name)?;
                call.method = twin(&name);
                let args = std::iter::once(&mut *call.receiver).chain(&mut call.args);
                (name, quote!(Method), self.list(args)?)
            }
            Expr::Call(call) => {
                let named = self.local(&call.func).is_none();
                let (true, Expr::Path(callee)) = (named, bare_mut(&mut call.func)) else {
                    let (closure, args) = (self.boxed(&mut call.func)?, self.list(&mut call.args)?);
                    return Ok(quote!(__k::Expr::Apply(#closure, #args)));
                };
                let path = callee.path.clone();
                if path.segments.last().is_some_and(|last| capitalised(&last.ident)) {
                    refuse_variant(&path)?;
                    let tree = self.tuple(&mut call.args)?;
                    *expr = only_struct(&path, expr);
                    return Ok(tree);
                }
                let name;
                (name, *call.func) = redirect(callee.clone())?;
                (name, quote!(Call), self.list(&mut call.args)?)
            }
            _ => return Self::unsupported(expr),
        };
        let slot = self.slot(name.span());
        let hole = self.hole(call_at(&name, quote!(#slot.callee), quote!()));
        wrap(expr, quote!(#slot.call));
        Ok(at(name.span(), quote!(__k::Expr::#variant(#hole, #args))))
    }

    pub(super) fn closure(&mut self, closure: &mut ExprClosure) -> Result<TokenStream> {
        if let Some(keyword) = closure.asyncness {
            return refuse(keyword, "`async` code", "write a plain closure");
        }
        if let Some(keyword) = closure.capture {
            return refuse(keyword, "`move` closures", "remove `move`");
        }
        self.scoped(|body| {
            let params = closure.inputs.iter().map(|pat| body.pattern(pat));
            let params = params.collect::<Result<Vec<_>>>()?;
            let tree = body.function(true, |body| body.expr(&mut closure.body))?;
            Ok(quote!(__k::Expr::Closure(&[#(#params),*], &#tree)))
        })
    }
}

/// The name of a function, and its twin.
fn redirect(mut callee: ExprPath) -> Result<(Ident, Expr)> {
    let names: Vec<_> = callee.path.segments.iter().map(|segment| segment.ident.clone()).collect();
    let Some((name, parents)) = names.split_last() else {
        return Err(syn::Error::new(callee.span(), "expected the name of a function"));
    };
    let is_one_of = |name: &Ident, list: &[&str]| list.iter().any(|known| name == known);
    if parents.last().is_some_and(|parent| is_one_of(parent, &ALLOCATING)) {
        return refuse(callee, "the heap", "use an array such as `[0.0; 8]`, or a slice argument");
    }
    if parents.first().is_some_and(|root| is_one_of(root, &["std", "core"])) {
        let instead = "use a method such as `a.min(b)`, or swap with `(a, b) = (b, a)`";
        return refuse(callee, "the standard library's functions", instead);
    }
    let of_type = |parent: &Ident| capitalised(parent) || is_one_of(parent, &NUMBERS);
    if callee.qself.is_some() || parents.last().is_some_and(of_type) {
        callee.path.segments[parents.len()].ident = twin(name);
        return Ok((name.clone(), Expr::Path(callee)));
    }
    let twin =
        quote_spanned!(name.span()=> __k::a_kernel_can_call_only_functions_marked_kernel!(#callee));
    Ok((name.clone(), Expr::Verbatim(twin)))
}

/// Refuses the standard methods that people reach for, with better advice than rustc could give.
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
