//! The limit on how deeply expressions nest. Each level takes stack, in rustc and at a launch.

use syn::visit_mut::{self, VisitMut};
use syn::{Error, Expr, Item, Result};

const DEEPEST: usize = 512;

/// Refuses an item that nests too deeply, as a sum of very many terms does.
pub(crate) fn check(item: &mut Item) -> Result<()> {
    let mut nesting = Nesting { depth: 0, is_too_deep: false };
    nesting.visit_item_mut(item);
    if nesting.is_too_deep {
        let problem = format!("an expression nests over {DEEPEST} deep; split it with `let`");
        return Err(Error::new(proc_macro2::Span::call_site(), problem));
    }
    Ok(())
}

struct Nesting {
    depth: usize,
    is_too_deep: bool,
}

impl VisitMut for Nesting {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.is_too_deep |= self.depth == DEEPEST;
        if !self.is_too_deep {
            self.depth += 1;
            visit_mut::visit_expr_mut(self, expr);
            self.depth -= 1;
        }
    }
}
