//! What a `for` runs over.

use gpubridge_syntax::{self as tree, Iter};
use quote::quote_spanned;
use syn::{Expr, ExprMethodCall, Result};

use super::Body;
use super::expressions::mutability;
use crate::tokens::{Spanning, bare_mut, refuse};

/// The standard methods that can stand in the head of a `for`. They have no twins.
#[derive(Clone, Copy)]
pub(super) enum Adapter {
    Iter { mutable: bool },
    IntoIter,
    Rev,
    Enumerate,
    StepBy,
    Zip,
}

impl Adapter {
    pub(super) fn of(call: &ExprMethodCall) -> Option<Self> {
        Some(match (&*call.method.to_string(), call.args.len()) {
            ("iter", 0) => Self::Iter { mutable: false },
            ("iter_mut", 0) => Self::Iter { mutable: true },
            ("into_iter", 0) => Self::IntoIter,
            ("rev", 0) => Self::Rev,
            ("enumerate", 0) => Self::Enumerate,
            ("step_by", 1) => Self::StepBy,
            ("zip", 1) => Self::Zip,
            _ => return None,
        })
    }
}

impl Body {
    pub(super) fn iterator(&mut self, expr: &mut Expr) -> Result<Iter> {
        let expr = bare_mut(expr);
        let (adapter, call) = match expr {
            Expr::Range(range) if range.end.is_none() => {
                return refuse(range, "a range without an end", "give it one, or write `loop`");
            }
            Expr::Range(range) => return self.range(range).map(Iter::Range),
            Expr::MethodCall(call) => match Adapter::of(call) {
                Some(adapter) => (adapter, call),
                None => {
                    refuse_adapter(call)?;
                    return self.expr(expr).map(Iter::Elements);
                }
            },
            _ => return self.expr(expr).map(Iter::Elements),
        };
        let mut inner = |body: &mut Self| body.iterator(&mut call.receiver).map(Box::new);
        let tree = match adapter {
            Adapter::Iter { mutable } => {
                let array = self.boxed(&mut call.receiver)?;
                let probe = if mutable { "iter_mut" } else { "iter" };
                *expr = Expr::Verbatim(Spanning::new(expr).call(probe, None));
                return Ok(Iter::Elements(tree::Expr::Borrow(mutability(mutable), array)));
            }
            Adapter::IntoIter => return inner(self).map(|inner| *inner),
            Adapter::Rev => Iter::Rev(inner(self)?),
            Adapter::Enumerate => Iter::Enumerate(inner(self)?),
            Adapter::StepBy => Iter::StepBy(inner(self)?, self.expr(&mut call.args[0])?),
            Adapter::Zip => Iter::Zip(inner(self)?, Box::new(self.iterator(&mut call.args[0])?)),
        };
        // By its full path, the method is the standard one and no other of that name.
        let ExprMethodCall { receiver, method, args, .. } = call;
        *expr = Expr::Verbatim(
            quote_spanned!(method.span()=> ::core::iter::Iterator::#method(#receiver, #args)),
        );
        Ok(tree)
    }
}

fn refuse_adapter(call: &ExprMethodCall) -> Result<()> {
    let others = ["map", "filter", "skip", "take", "chain", "copied", "cloned"];
    if others.iter().any(|name| call.method == name) {
        let instead = "do it in the loop; `rev`, `step_by`, `zip` and `enumerate` work";
        return refuse(&call.method, "this adapter", instead);
    }
    Ok(())
}
