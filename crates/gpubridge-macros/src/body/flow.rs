//! Branches, loops and jumps.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Attribute, Block, Expr, ExprMatch, Label, Lifetime, Result};

use super::{Body, at, bare_mut, ends, optional, refuse, unit};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Function,
    Closure,
    Loop,
    Block,
}

/// A construct that can be jumped out of.
pub(super) struct Target {
    kind: Kind,
    name: Option<Lifetime>,
    label: usize,
    left: bool,
    continued: bool,
}

impl Body {
    /// Translates the body of a function or of a closure.
    pub(super) fn function(
        &mut self,
        closure: bool,
        inside: impl FnOnce(&mut Self) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        self.labelled(if closure { Kind::Closure } else { Kind::Function }, None, inside)
    }

    pub(super) fn flow(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        Ok(match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&mut block.block)?,
            Expr::Block(block) => self
                .labelled(Kind::Block, block.label.as_ref(), |body| body.block(&mut block.block))?,
            Expr::If(branch) => {
                let condition = self.boxed(&mut branch.cond)?;
                let then = self.block(&mut branch.then_branch)?;
                let otherwise = self.or_unit(branch.else_branch.as_mut().map(|(_, e)| &mut **e))?;
                at(branch.if_token.span, quote!(__k::Expr::If(#condition, &#then, &#otherwise)))
            }
            Expr::Match(choice) => self.choice(choice)?,
            Expr::Loop(it) => {
                let head = |_: &mut Self| Ok(quote!(Forever));
                self.repetition(&mut it.attrs, it.label.as_ref(), head, &mut it.body)?
            }
            Expr::While(it) => {
                let head = |body: &mut Self| body.boxed(&mut it.cond).map(|c| quote!(While(#c)));
                self.repetition(&mut it.attrs, it.label.as_ref(), head, &mut it.body)?
            }
            Expr::ForLoop(it) => {
                let items = self.iterator(&mut it.expr)?;
                let head = |body: &mut Self| body.pattern(&it.pat).map(|p| quote!(For(#p, #items)));
                self.repetition(&mut it.attrs, it.label.as_ref(), head, &mut it.body)?
            }
            Expr::Break(jump) => {
                let value = self.or_unit(jump.expr.as_deref_mut())?;
                let target = self.enclosing(jump.label.as_ref(), jump.break_token)?;
                target.left = true;
                let label = target.label;
                quote!(__k::Expr::Break(#label, &#value))
            }
            Expr::Continue(jump) => {
                let target = self.enclosing(jump.label.as_ref(), jump.continue_token)?;
                target.continued = true;
                let label = target.label + 1;
                quote!(__k::Expr::Break(#label, &__k::Expr::UNIT))
            }
            Expr::Return(jump) => {
                let value = self.or_unit(jump.expr.as_deref_mut())?;
                let is_body =
                    |target: &&mut Target| matches!(target.kind, Kind::Function | Kind::Closure);
                let Some(target) = self.targets.iter_mut().rfind(is_body) else {
                    return Self::unsupported(expr);
                };
                target.left = true;
                if target.kind == Kind::Function {
                    let result = jump.expr.take().map_or(quote!(()), ToTokens::into_token_stream);
                    let result = quote_spanned!(jump.return_token.span=> __k::Ok(#result));
                    jump.expr = Some(Box::new(Expr::Verbatim(result)));
                }
                let label = target.label;
                quote!(__k::Expr::Break(#label, &#value))
            }
            _ => Self::unsupported(expr)?,
        })
    }

    fn or_unit(&mut self, expr: Option<&mut Expr>) -> Result<TokenStream> {
        expr.map_or_else(|| Ok(unit()), |expr| self.expr(expr))
    }

    /// Runs `inside` within a new target, whose label is followed by the one for `continue`.
    fn within<T>(
        &mut self,
        kind: Kind,
        name: Option<&Label>,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Target)> {
        let (name, label) = (name.map(|label| label.name.clone()), self.labels);
        self.labels += 2;
        self.targets.push(Target { kind, name, label, left: false, continued: false });
        let result = self.scoped(inside)?;
        Ok((result, self.targets.remove(self.targets.len() - 1)))
    }

    fn labelled(
        &mut self,
        kind: Kind,
        name: Option<&Label>,
        inside: impl FnOnce(&mut Self) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let (tree, target) = self.within(kind, name, inside)?;
        Ok(label_if(target.left, target.label, tree))
    }

    fn enclosing(&mut self, name: Option<&Lifetime>, jump: impl ToTokens) -> Result<&mut Target> {
        let wanted = |target: &&mut Target| match name {
            Some(_) => target.name.as_ref() == name,
            None => target.kind == Kind::Loop,
        };
        let missing = || syn::Error::new_spanned(jump, "there is no such loop around this");
        self.targets.iter_mut().rfind(wanted).ok_or_else(missing)
    }

    fn repetition(
        &mut self,
        attributes: &mut Vec<Attribute>,
        name: Option<&Label>,
        head: impl FnOnce(&mut Self) -> Result<TokenStream>,
        block: &mut Block,
    ) -> Result<TokenStream> {
        let unroll = attributes.extract_if(.., |a| a.path().is_ident("unroll")).last();
        let ((head, tree), target) =
            self.within(Kind::Loop, name, |body| Ok((head(body)?, body.block(block)?)))?;
        if let Some(unroll) = &unroll {
            unroll.meta.require_path_only()?;
            if !head.to_string().starts_with("For") {
                return refuse(unroll, "`#[unroll]` here", "write a `for` over a constant range");
            }
        }
        let Target { label, left, continued, .. } = target;
        let (tree, unroll) = (label_if(continued, label + 1, tree), unroll.is_some());
        Ok(quote!(__k::Expr::Loop(&__k::Loop {
            head: __k::Head::#head,
            body: #tree,
            label: #label,
            left: #left,
            unroll: #unroll,
        })))
    }

    /// Translates what a `for` runs over. Its methods stay Rust's own in the typed body.
    fn iterator(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let tree = match bare_mut(expr) {
            Expr::Range(range) if range.end.is_none() => {
                return refuse(range, "a range without an end", "give it one, or write `loop`");
            }
            Expr::Range(range) => {
                let range = self.range(range)?;
                quote!(Range(#range))
            }
            Expr::MethodCall(call) => {
                let (name, inner) = (call.method.to_string(), &mut *call.receiver);
                match (&*name, call.args.first_mut()) {
                    ("iter" | "iter_mut", None) => {
                        let (array, mutable) = (self.boxed(inner)?, name == "iter_mut");
                        quote!(Elements(&__k::Expr::Borrow(#array, #mutable)))
                    }
                    ("into_iter", None) => return self.iterator(inner),
                    ("rev", None) => self.iterator(inner).map(|it| quote!(Rev(&#it)))?,
                    ("enumerate", None) => {
                        self.iterator(inner).map(|it| quote!(Enumerate(&#it)))?
                    }
                    ("step_by", Some(step)) => {
                        let (inner, step) = (self.iterator(inner)?, self.boxed(step)?);
                        quote!(StepBy(&#inner, #step))
                    }
                    ("zip", Some(other)) => {
                        let (inner, other) = (self.iterator(inner)?, self.iterator(other)?);
                        quote!(Zip(&#inner, &#other))
                    }
                    ("map" | "filter" | "skip" | "take" | "chain" | "copied" | "cloned", _) => {
                        let instead =
                            "do it in the loop; `rev`, `step_by`, `zip` and `enumerate` work";
                        return refuse(&call.method, "this adapter", instead);
                    }
                    _ => self.boxed(expr).map(|array| quote!(Elements(#array)))?,
                }
            }
            _ => self.boxed(expr).map(|array| quote!(Elements(#array)))?,
        };
        Ok(quote!(__k::Iter::#tree))
    }

    pub(super) fn choice(&mut self, choice: &mut ExprMatch) -> Result<TokenStream> {
        let value = self.boxed(&mut choice.expr)?;
        let arms = choice.arms.iter_mut().map(|arm| {
            // An edited body may need the comma that a block did not.
            arm.comma.get_or_insert_default();
            self.scoped(|body| {
                let pattern = body.arm_pattern(&arm.pat)?;
                let guard = match &mut arm.pat {
                    syn::Pat::Guard(guarded) => Some(body.boxed(&mut guarded.guard)?),
                    _ => None,
                };
                let (guard, tree) =
                    (optional(guard), at(ends(&arm.body).0, body.expr(&mut arm.body)?));
                Ok(quote!(__k::Arm { pattern: #pattern, guard: #guard, body: #tree }))
            })
        });
        let arms = arms.collect::<Result<Vec<_>>>()?;
        Ok(quote!(__k::Expr::Match(#value, &[#(#arms),*])))
    }
}

/// Only a construct that is jumped out of needs a label, and a region in the IR.
fn label_if(needed: bool, label: usize, tree: TokenStream) -> TokenStream {
    if needed { quote!(__k::Expr::Labelled(#label, &#tree)) } else { tree }
}
