//! OpenCL C 1.2 from the IR.
//!
//! A kernel becomes up to three [`Variant`]s, of which the executor picks the leanest that it can
//! [prove](gpubridge_abstractions::ir::proof) right for each launch. All take the same arguments: a pointer for each
//! buffer, then a `Launch` with every number, then a `Status` if they can fault or print.

mod effects;
mod expr;
mod flow;
mod lockstep;
mod needs;

use std::fmt::Write;
use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Inst, Kernel, ParamKind, Pure, Reports, Space, Type};
use gpubridge_abstractions::{
    CompileOptions, Error, GenerationContext, Generator, Language, Result, Source,
};

use self::flow::Function;

/// The bytes of arguments that every full-profile device takes.
const ARGUMENT_BYTES: usize = 1024;

/// The words of a `Launch` before those of the parameters: a piece's first thread, and the
/// launch's size.
pub(crate) const GRID_WORDS: usize = 6;

/// What the generator tells the compiler and the executor.
#[derive(Debug)]
pub(crate) struct Layout {
    /// The kernel as it was emitted, which is what proofs are about.
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) claims: Claims,
    /// The variants that differ from one another, in order, and whether each takes a `Status`.
    pub(crate) variants: Vec<(Variant, bool)>,
    /// The number of pointers that come before the `Launch`.
    pub(crate) buffers: usize,
    /// The words of a `Launch`: one for each scalar, and an offset and a length for each buffer.
    pub(crate) words: usize,
    /// Whether the `Launch` is too large for an argument, and is passed in a buffer.
    pub(crate) spilled: bool,
    pub(crate) reports: Reports,
}

impl Layout {
    pub(crate) fn new(kernel: Arc<Kernel>) -> Self {
        let buffers = kernel.params().iter().filter(|p| p.kind != ParamKind::Scalar).count();
        let words = GRID_WORDS + kernel.params().len() + buffers;
        let reports = Reports::new(&kernel);
        let claims = Claims::new(&kernel);
        let prunes_checks = kernel.any(|inst| claims.covers(inst));
        let prunes_edges = kernel.block().is_none() || claims.has_guards();
        let spilled = 8 * (buffers + words + 1) > ARGUMENT_BYTES;
        let mut layout =
            Self { kernel, claims, variants: Vec::new(), buffers, words, spilled, reports };
        layout.variants = [true, prunes_checks, prunes_edges]
            .into_iter()
            .zip([Variant::Checked, Variant::Proven, Variant::Interior])
            .filter(|&(differs, _)| differs)
            .map(|(_, variant)| (variant, layout.prints() || layout.can_fault(variant)))
            .collect();
        layout
    }

    /// Whether `variant` tests this instruction's index or condition.
    fn checks(&self, variant: Variant, inst: &Inst) -> bool {
        inst.is_check() && (variant == Variant::Checked || !self.claims.covers(inst))
    }

    pub(crate) fn prints(&self) -> bool {
        self.reports.line_words() > 0
    }

    fn can_fault(&self, variant: Variant) -> bool {
        self.kernel.any(|inst| self.checks(variant, inst))
    }

    /// The declaration of `Launch`, and of the tables.
    fn declarations(&self) -> String {
        let mut out = String::from("typedef struct {\n    ulong first[3], size[3];\n");
        for (i, param) in self.kernel.params().iter().enumerate() {
            _ = match param.kind {
                ParamKind::Scalar => writeln!(out, "    ulong arg{i};"),
                _ => writeln!(out, "    ulong offset{i}, len{i};"),
            };
        }
        out.push_str("} Launch;\n");
        out.extend(lockstep::lane_type(&self.kernel).map(|ty| format!("typedef {ty} Lane;\n")));
        // Each constant array counts against a limit that may be as low as 8, so tables share them.
        for ty in [Type::U8, Type::U16, Type::U32, Type::U64] {
            let tables = self.kernel.memories().filter_map(|(_, info)| match &info.space {
                Space::Table(bits) if info.ty.unsigned() == ty => Some(bits.iter()),
                _ => None,
            });
            let elements: Vec<_> = tables.flatten().map(|bits| format!("{bits:#x}")).collect();
            if !elements.is_empty() {
                let rows: Vec<_> = elements.chunks(8).map(|row| row.join(", ")).collect();
                let (ty, rows) = (expr::c_type(ty), rows.join(",\n    "));
                _ = writeln!(out, "\nconstant {ty} {ty}_tables[] = {{\n    {rows}\n}};");
            }
        }
        out
    }
}

/// Generates OpenCL C. It needs no driver.
///
/// ```
/// use gpubridge_abstractions::{Generator, ir::{Builder, Type}};
///
/// let mut b = Builder::new("copy");
/// let (x, y) = (b.input("x", Type::F32), b.output("y", Type::F32));
/// let value = b.load_element(x);
/// b.store_element(y, value);
///
/// let (kernel, generator) = (b.finish()?.into(), gpubridge_opencl::OpenClGenerator);
/// let source = generator.generate(&kernel, &Default::default(), &Default::default())?;
/// assert!(source.text.contains("kernel void checked("));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenClGenerator;

// SAFETY: the first variant has every check, and the executor launches another only with a proof.
unsafe impl Generator for OpenClGenerator {
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Source> {
        let layout = Layout::new(legalize(kernel)?);
        let needs = needs::capabilities(&layout.kernel);
        if let Some(device) = &context.device {
            needs::check(&layout.kernel, needs, device, options)?;
        }
        let mut functions = String::new();
        for &(variant, reports) in &layout.variants {
            functions += &Function::emit(&layout, variant, reports, options.line_info);
        }

        let contract = if options.fast_math { "ON" } else { "OFF" };
        // Some drivers write warnings, as for a constant index that is checked, to standard error.
        let mut text = String::from("#pragma clang diagnostic ignored \"-Weverything\"\n");
        _ = writeln!(text, "#pragma OPENCL FP_CONTRACT {contract}");
        let extensions = [
            ("fp64", needs.f64),
            ("int64_base_atomics", needs.atomics64),
            ("int64_extended_atomics", needs.atomics64),
        ];
        for (name, _) in extensions.into_iter().filter(|&(_, needed)| needed) {
            _ = writeln!(text, "#pragma OPENCL EXTENSION cl_khr_{name} : enable");
        }
        _ = write!(text, "\n{}{}{functions}", layout.declarations(), support(&functions));

        let mut source = Source::generated(kernel, Language::OpenClC, "checked", text);
        source.details = Some(Arc::new(layout));
        Ok(source)
    }
}

/// Turns casts of storage floats into integer arithmetic, which rounds alike on every driver.
fn legalize(kernel: &Arc<Kernel>) -> Result<Arc<Kernel>> {
    if kernel.any(|inst| matches!(inst, Inst::Let(_, Pure::Math(..)))) {
        return Err(Error::invalid("math functions must be expanded first, by `Kernel::optimize`"));
    }
    let casts_halves = kernel.any(|inst| {
        matches!(*inst, Inst::Let(_, Pure::Cast(to, a)) if to.is_half() || kernel.ty(a).is_half())
    });
    if !casts_halves {
        return Ok(kernel.clone());
    }
    Ok(Arc::new(kernel.rewrite(|b, op| match *op {
        Pure::Cast(to, a) => b.emulate_half_cast(to, a),
        _ => None,
    })))
}

/// The sections of `support.cl` that `code` refers to.
fn support(code: &str) -> String {
    let sections = include_str!("support.cl").split("\n//# ").skip(1);
    let sections = sections.filter_map(|section| section.split_once('\n'));
    let used = sections.filter(|(names, _)| names.split(' ').any(|name| code.contains(name)));
    used.flat_map(|(_, text)| ["\n", text.trim_end(), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use gpubridge_abstractions::ir::{Axis, BinaryOp, Builder, Comparison, Index};
    use gpubridge_core::Runtime;

    use super::*;

    #[test]
    fn a_guarded_kernel_has_three_variants() {
        let mut b = Builder::new("divide");
        let (a, x) = (b.scalar("a", Type::I32), b.input("x", Type::I32));
        let y = b.output("y", Type::I32);
        let (i, len) = (b.index(Index::Global, Axis::X), b.len(y));
        let inside = b.compare(Comparison::Lt, i, len);
        b.if_(inside, |b| {
            let value = b.load(x, i);
            let quotient = b.binary(BinaryOp::Div, value, a);
            b.store(y, i, quotient);
        });
        let runtime = Runtime::new().with(crate::OpenClProvider::new());
        let (context, options) = (GenerationContext::default(), CompileOptions::default());
        let source = runtime.generate("opencl", &b.finish().unwrap(), &context, &options).unwrap();
        assert!(source.text == include_str!("../../tests/divide.cl"), "{}", source.text);
    }
}
