//! The things that can be compiled.

use std::sync::Arc;

use super::{Callee, Compiled, Identity, Recipe};
use crate::expr::{Tape, Term};
use crate::ir::Kernel;
use crate::{Call, Error, Expr, Result, Source, Stream};

#[derive(Clone, Copy)]
enum Kind<'a> {
    Expr(&'a Term),
    Callee(&'a Callee, Option<[u32; 3]>),
    Ir(&'a Kernel),
    Native(&'a Source),
}

/// Something to compile. It converts from a reference to any of these:
///
/// | From | The kernel's arguments |
/// |---|---|
/// | an [`Expr`] | the expression's [`args`](Expr::args), then the output |
/// | a [`Call`], or an IR [`Kernel`] | its parameters |
/// | a user's own [`Source`] | whatever it takes, through [`Stream::launch_unchecked`] |
#[derive(Clone, Copy)]
pub struct KernelSource<'a>(Kind<'a>);

impl<'a, T> From<&'a Expr<T>> for KernelSource<'a> {
    fn from(expr: &'a Expr<T>) -> Self {
        Self(Kind::Expr(&expr.term))
    }
}

impl<'a> From<&'a Call<'_>> for KernelSource<'a> {
    fn from(call: &'a Call<'_>) -> Self {
        Self::callee(&call.callee, None)
    }
}

impl<'a> From<&'a Kernel> for KernelSource<'a> {
    fn from(kernel: &'a Kernel) -> Self {
        Self(Kind::Ir(kernel))
    }
}

impl<'a> From<&'a Source> for KernelSource<'a> {
    fn from(source: &'a Source) -> Self {
        Self(Kind::Native(source))
    }
}

impl<'a> KernelSource<'a> {
    pub(crate) fn callee(callee: &'a Callee, block: Option<[u32; 3]>) -> Self {
        Self(Kind::Callee(callee, block))
    }

    /// Finds it in the cache, or starts compiling it, as `stream` is set up to.
    #[inline]
    pub(crate) fn request(self, stream: &Stream) -> Result<Arc<Compiled>> {
        match self.0 {
            Kind::Expr(term) => match Tape::record(term, None) {
                tape if tape.reductions.is_empty() => tape.steps.request(stream),
                _ => Err(Error::invalid("an expression with reductions is not a single kernel")),
            },
            Kind::Callee(Callee::Compiled(kernel), _) => {
                kernel.device().check_same("a compiled kernel", stream.device())?;
                Ok(kernel.compiled.clone())
            }
            Kind::Callee(&Callee::Function(key, build), block) => {
                stream.request(Identity::Function(key, block), |_| Ok(Recipe::Ir(build(block)?)))
            }
            Kind::Callee(Callee::Fused(key, build, steps), block) => {
                let identity = Identity::Fused(*key, block, (**steps).clone());
                stream.request(identity, |_| steps.fuse_into(&build(block)?).map(Recipe::Ir))
            }
            Kind::Ir(kernel) => stream
                .request(Identity::Ir(kernel.fingerprint()), |_| Ok(Recipe::Ir(kernel.clone()))),
            Kind::Native(Source { kernel: Some(_), .. }) => {
                Err(Error::invalid("generated source cannot be compiled: compile its kernel"))
            }
            Kind::Native(source) => {
                let text = [&source.entry, &source.text].map(|text| text.as_str().into());
                let identity = Identity::Native(source.language, text);
                stream.request(identity, |_| Ok(Recipe::Native(source.clone())))
            }
        }
    }
}
