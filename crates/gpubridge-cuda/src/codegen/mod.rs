//! PTX from the IR.
//!
//! A kernel becomes the function `checked`, which is right for every launch, and often also `proven`,
//! which leaves out the checks that the host can [prove](gpubridge_abstractions::ir::proof) and
//! counts threads and elements in 32 bits. Both take the parameters that the [`Layout`] lists. Allocating
//! registers and scheduling are left to the driver's assembler.

mod cast;
mod effects;
mod expr;
mod fault;
mod flow;
mod function;
mod layout;
mod loops;
mod target;
mod unroll;
mod values;
mod warp;
mod wide;
mod writer;

use std::fmt::Write;
use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Inst, Kernel, Pure, Space, Type};
use gpubridge_abstractions::{
    CompileOptions, Error, GenerationContext, Generator, Language, OptLevel, Result, Source,
};

use self::function::Function;
#[cfg(feature = "driver")]
pub(crate) use self::layout::{SHORT_LEN, Word, record};
use self::wide::Wide;
pub(crate) use self::{layout::Layout, target::Target};

/// The bytes of parameters that every device takes.
const PARAMETER_BYTES: u64 = 4096;

/// Generates PTX. It needs no driver.
///
/// ```
/// use gpubridge_abstractions::{Generator, ir::{Builder, Type}};
///
/// let mut b = Builder::new("copy");
/// let (x, y) = (b.input("x", Type::F32), b.output("y", Type::F32));
/// let value = b.load_element(x);
/// b.store_element(y, value);
///
/// let (kernel, generator) = (b.finish()?.into(), gpubridge_cuda::PtxGenerator);
/// let source = generator.generate(&kernel, &Default::default(), &Default::default())?;
/// assert!(source.text.contains("ld.global.nc.v4"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct PtxGenerator;

// SAFETY: `checked` has every check. The executor launches `proven` only with a proof, and passes
// only as many vectors as every buffer has.
unsafe impl Generator for PtxGenerator {
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Source> {
        let target = Target::choose(context, options)?;
        let legal = legalize(kernel, target)?;
        let legal = legal.keep_threads_together().map_or(legal, Arc::new);
        let optimize = options.optimization != OptLevel::None;
        let wide = Wide::new(&legal).filter(|_| optimize && context.vector_access);
        // An element-wise kernel has next to nothing left to prove.
        let claims = (optimize && wide.is_none())
            .then(|| Claims::narrow(&legal))
            .filter(|claims| legal.any(|inst| claims.covers(inst)) && fault::keeps_proofs(&legal));
        let layout = Layout::new(legal, claims, wide);
        let bytes = 8 * layout.words.len() as u64;
        Error::check_limit("bytes of arguments", bytes, PARAMETER_BYTES)?;

        let mut module = Module { layout: &layout, target, context, options, files: Vec::new() };
        module.files = module.files();
        let text = module.text();
        let mut source = Source::generated(kernel, Language::Ptx, Variant::Checked.entry(), text);
        source.details = Some(Arc::new(layout));
        Ok(source)
    }
}

/// Replaces the one operation that older architectures lack.
fn legalize(kernel: &Arc<Kernel>, target: Target) -> Result<Arc<Kernel>> {
    if kernel.any(|inst| matches!(inst, Inst::Let(_, Pure::Math(..)))) {
        return Err(Error::invalid("PTX has no math functions: `Kernel::optimize` expands them"));
    }
    let narrows = kernel.any(|inst| matches!(inst, Inst::Let(_, Pure::Cast(Type::BF16, _))));
    if !narrows || target >= Target::AMPERE {
        return Ok(kernel.clone());
    }
    Ok(Arc::new(kernel.rewrite(|b, op| match *op {
        Pure::Cast(Type::BF16, a) => b.emulate_half_cast(Type::BF16, a),
        _ => None,
    })))
}

/// What all the functions of a kernel are generated from.
struct Module<'a> {
    layout: &'a Layout,
    target: Target,
    context: &'a GenerationContext,
    options: &'a CompileOptions,
    /// The source files that lines refer to, from 1.
    files: Vec<&'a str>,
}

impl<'a> Module<'a> {
    fn files(&self) -> Vec<&'a str> {
        let kernel = &self.layout.kernel;
        let sites = (0..).map_while(|i| kernel.site_at(i)).filter(|_| self.options.line_info);
        let mut files: Vec<_> = sites.map(|site| &*kernel.site(site).file).collect();
        files.retain(|file| !file.is_empty());
        files.sort_unstable();
        files.dedup();
        files
    }

    fn text(&self) -> String {
        let mut out = self.target.header();
        for (i, file) in self.files.iter().enumerate() {
            // A path must not be able to end its string.
            let plain = |c: char| c.is_ascii_alphanumeric() || "/._-: ".contains(c);
            let path = file.replace('\\', "/").replace(|c| !plain(c), "_");
            _ = writeln!(out, ".file {} \"{path}\"", i + 1);
        }
        if self.layout.dynamic_shared() > 0 {
            out.push_str("\n.extern .shared .align 16 .b8 block_arrays[];\n");
        }
        for (memory, info) in self.layout.kernel.memories() {
            let Space::Table(bits) = &info.space else { continue };
            // An array cannot be empty.
            let bits = if bits.is_empty() { &[0] } else { &bits[..] };
            let elements: Vec<_> = bits.iter().map(|bits| format!("{bits:#x}")).collect();
            let rows: Vec<_> = elements.chunks(8).map(|row| row.join(", ")).collect();
            let (ty, i, len) = (info.ty.unsigned(), memory.index(), bits.len());
            let rows = rows.join(",\n    ");
            _ = writeln!(out, "\n.global .align 8 .{ty} table{i}[{len}] = {{\n    {rows}\n}};");
        }
        out.extend(self.layout.variants().map(|variant| Function::emit(self, variant)));
        out
    }
}
