//! Passes: each makes a kernel from a kernel, with the same signature, memories and sites.

mod bounds;
mod contract;
mod dead;
mod edit;
mod emulate;
mod facts;
mod fuse;
mod halves;
mod hoist;
mod implied;
mod legalize;
mod narrow;
mod params;
mod repeated;
mod rewrite;
mod specialize;
mod thread;
mod together;
mod unroll;
mod unroll_partly;

pub use self::emulate::Emulation;
pub(crate) use self::params::forward_params;
use crate::{BinaryOp, Builder, Kernel, Pure, Value, math, verify};

/// What [`Kernel::optimize`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Passes {
    /// Fold constants, share and hoist values, drop dead code and needless bounds checks. No
    /// result changes. On by default.
    pub simplify: bool,
    /// Fuse a product into the sum that alone uses it. Results change, alike on every back end.
    pub contract: bool,
    /// Let the math library skip rare inputs, and multiply in place of dividing by a constant.
    pub fast_math: bool,
}

impl Default for Passes {
    fn default() -> Self {
        Self { simplify: true, contract: false, fast_math: false }
    }
}

impl Kernel {
    /// Prepares the kernel for a back end: the result has no [`Pure::Math`], and lacks only the
    /// bounds checks that this call has proved needless.
    pub fn optimize(&self, passes: &Passes) -> Self {
        // This comes first, so that the same products are fused at every level of optimisation.
        let contracted = passes.contract.then(|| contract::contract(self));
        let mut kernel = contracted.unwrap_or_else(|| self.clone());
        bounds::restore(&mut kernel.body);
        if passes.simplify {
            kernel = kernel.simplify();
        }
        if passes.fast_math {
            kernel = kernel.rewrite(|b, op| match *op {
                Pure::Binary(BinaryOp::Div, x, y) if b.ty(x).is_float() && b.known(y).is_some() => {
                    let one = b.constant_like(x, 1u8);
                    let reciprocal = b.binary(BinaryOp::Div, one, y);
                    Some(b.binary(BinaryOp::Mul, x, reciprocal))
                }
                _ => None,
            });
        }
        if kernel.any(|inst| matches!(inst, crate::Inst::Let(_, Pure::Math(..)))) {
            kernel = rewrite::rewrite(&kernel, passes.simplify, &mut |b, op| match op {
                Pure::Math(function, args) => {
                    Some(math::expand(b, *function, args, passes.fast_math))
                }
                _ => None,
            });
        }
        if passes.simplify {
            bounds::remove_needless(&mut kernel);
        }
        kernel
    }

    /// Simplifies again and again, until the kernel stops changing in size.
    fn simplify(&self) -> Self {
        let mut kernel = self.rewrite(|_, _| None);
        // Straight code needs only that round. Otherwise each round can make more branches, variables
        // and indices constant, for the next one to remove.
        for _ in 0..8 {
            let size = kernel.size();
            if kernel.any(|inst| inst.end().is_some() || rewrite::is_local(&kernel, inst)) {
                params::merge_equal_params(&mut kernel);
                let threaded = thread::thread_jumps(&kernel);
                kernel = threaded.as_ref().unwrap_or(&kernel).rewrite(|_, _| None);
                if threaded.is_some() {
                    continue;
                }
            }
            if kernel.size() == size {
                break;
            }
        }
        kernel
    }

    /// Replaces operations that a back end lacks, and simplifies. `lower` sees each pure operation,
    /// and may build an equal value in its place; what it builds is not shown to it again.
    ///
    /// # Panics
    ///
    /// If `lower` builds invalid code.
    pub fn rewrite(&self, mut lower: impl FnMut(&mut Builder, &Pure) -> Option<Value>) -> Self {
        rewrite::rewrite(self, true, &mut lower)
    }
}

/// Removes the needless parameters of what a pass has built, and its dead code if it may `simplify`,
/// and verifies it.
fn seal(mut kernel: Kernel, simplify: bool) -> Kernel {
    forward_params(&mut kernel);
    if simplify {
        dead::remove(&mut kernel);
    }
    verified(kernel)
}

fn verified(kernel: Kernel) -> Kernel {
    if let Err(error) = verify::verify(&kernel) {
        panic!("a pass broke the IR: {error}");
    }
    kernel
}
