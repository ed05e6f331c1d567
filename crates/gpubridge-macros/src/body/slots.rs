//! The slots of the typed copy, and where each is declared.
//!
//! Inference takes time for every variable whose type is still unknown, at every step. If all the
//! slots were declared at the top, checking a function would be quadratic in its length. So they
//! form a tree of *groups*. A group is one variable until just before its first member is needed,
//! where a `let` opens it into a tuple. The order of the tree's leaves is that of the holes.

use gpubridge_syntax::Hole;
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Expr, Ident, Result, Stmt};

use super::Body;

/// The most members of one tuple.
pub(super) const WIDTH: usize = 8;

/// The most groups that nest. Each costs rustc a few of the levels that its `recursion_limit` allows.
const DEEPEST: usize = 20;

#[derive(Default)]
pub(super) struct Slots {
    /// The slots and groups that belong directly to the innermost group.
    members: Vec<Ident>,
    /// How many groups are open.
    depth: usize,
    names: usize,
    holes: usize,
}

impl Slots {
    /// A new slot, and the hole that it fills.
    pub(super) fn add(&mut self) -> (Ident, Hole) {
        (self.member(), self.extend())
    }

    /// One more hole for the latest slot, whose type must then describe one more fact.
    pub(super) fn extend(&mut self) -> Hole {
        self.holes += 1;
        Hole(self.holes - 1)
    }

    /// The pattern that opens the outermost group.
    pub(super) fn finish(self) -> TokenStream {
        tuple(&self.members)
    }

    fn member(&mut self) -> Ident {
        self.names += 1;
        let name = format_ident!("__slot{}", self.names);
        self.members.push(name.clone());
        name
    }
}

/// The pattern that binds `members`, in nested tuples if there are many.
fn tuple(members: &[impl ToTokens]) -> TokenStream {
    if members.len() <= WIDTH {
        return quote!((#(#members,)*));
    }
    tuple(&Vec::from_iter(members.chunks(WIDTH).map(tuple)))
}

impl Body {
    /// Runs `inside`, and returns the slots and groups that it made.
    fn collect<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<Ident>)> {
        let outer = std::mem::take(&mut self.slots.members);
        self.slots.depth += 1;
        let result = inside(self)?;
        self.slots.depth -= 1;
        Ok((result, std::mem::replace(&mut self.slots.members, outer)))
    }

    /// Runs `inside` in a group of its own. Also gives the statement that opens the group, which
    /// must come before all that `inside` edited. A group of one member is not worth having.
    pub(super) fn group<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Option<Stmt>)> {
        let (result, members) = self.collect(inside)?;
        if members.len() <= 1 || self.slots.depth > DEEPEST {
            self.slots.members.extend(members);
            return Ok((result, None));
        }
        let (pattern, group) = (tuple(&members), self.slots.member());
        Ok((result, Some(verbatim(quote!(let #pattern = #group;)))))
    }

    /// Translates the members of a list, such as the arms of a `match`, between which no statement
    /// can stand. In a long list, many share a group, and each opens only its own part of that.
    /// `translate` gives its result and the expression that holds the member's slots.
    pub(super) fn siblings<'a, S: 'a, T>(
        &mut self,
        list: impl IntoIterator<Item = &'a mut S>,
        mut translate: impl FnMut(&mut Self, &mut S) -> Result<T>,
        holders: fn(&mut S) -> Vec<&mut Expr>,
    ) -> Result<Vec<T>> {
        let mut list = Vec::from_iter(list);
        if list.len() <= WIDTH || self.slots.depth > DEEPEST {
            return list.into_iter().map(|member| translate(self, member)).collect();
        }
        let mut results = Vec::new();
        for run in list.chunks_mut(WIDTH * WIDTH) {
            let (group, len) = (self.slots.member(), run.len());
            for (position, member) in run.iter_mut().enumerate() {
                let (result, slots) = self.collect(|body| translate(body, member))?;
                let pattern = path(tuple(&slots), position, len);
                for holder in holders(member) {
                    prefix(holder, quote!(let #pattern = #group;));
                }
                results.push(result);
            }
        }
        Ok(results)
    }
}

/// The pattern for a group of `len` members that binds only the one at `position`.
fn path(member: TokenStream, position: usize, len: usize) -> TokenStream {
    let among = |member: TokenStream, position: usize, len: usize| {
        let members = (0..len).map(|i| if i == position { member.clone() } else { quote!(_) });
        quote!((#(#members,)*))
    };
    let row = position / WIDTH;
    let member = among(member, position % WIDTH, (len - row * WIDTH).min(WIDTH));
    among(member, row, len.div_ceil(WIDTH))
}

/// Replaces `expr` by a block that runs `statements` first.
pub(super) fn prefix(expr: &mut Expr, statements: TokenStream) {
    *expr = Expr::Verbatim(quote!({ #statements #expr }));
}

/// Complete statements, as one that syn prints unchanged.
pub(super) fn verbatim(statements: TokenStream) -> Stmt {
    Stmt::Item(syn::Item::Verbatim(statements))
}
