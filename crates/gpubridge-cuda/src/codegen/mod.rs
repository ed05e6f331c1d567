//! PTX from the IR.
//!
//! A kernel becomes the function `checked`, which is right for every launch, and often also `proven`,
//! which leaves out the checks that the host can [prove](gpubridge_abstractions::ir::proof) and
//! counts threads and elements in 32 bits. Both take the parameters that the [`Layout`] lists.
//!
//! The IR's passes make the final [`Body`] of each. This module then only selects instructions, and adds
//! the code for [faults](fault) and for [vector accesses](vector). Allocating registers and scheduling are
//! left to the driver's assembler.

mod body;
mod cast;
mod effects;
mod expr;
mod fault;
mod flow;
mod function;
mod layout;
mod target;
mod values;
mod vector;
mod warp;
mod writer;

use std::fmt::Write;
use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Kernel, Space, Type};
use gpubridge_abstractions::{
    CompileOptions, Error, GenerationContext, Generator, Language, OptLevel, Result, Source,
};

use self::body::Body;
use self::function::Function;
#[cfg(feature = "driver")]
pub(crate) use self::layout::{MAX_NARROW_LEN, Parameter, record};
use self::vector::Vectorized;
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
        let legal = kernel.legalize(|_, to| to == Type::BF16 && target < Target::AMPERE);
        let optimize = options.optimization != OptLevel::None;
        let vectorized = (optimize && context.vector_access).then(|| Vectorized::new(&legal));
        let (vectorized, element) = vectorized.flatten().unzip();
        // An element-wise kernel has next to nothing left to prove.
        let claims = (optimize && vectorized.is_none())
            .then(|| Claims::narrow(&legal))
            .filter(|claims| legal.any(|inst| claims.covers(inst)) && fault::keeps_proofs(&legal));

        let element = element.map(|kernel| Body::new(kernel, None, optimize));
        let mut bodies = vec![Body::new(Kernel::clone(&legal), None, optimize)];
        bodies.extend(claims.as_ref().map(|claims| {
            Body::new(legal.specialize(claims, Variant::Proven), Some(claims), optimize)
        }));
        let has_watchdog = context.device.as_ref().is_some_and(|device| device.watchdog);
        let layout = Layout::new(legal, claims, vectorized, &bodies, has_watchdog);
        let bytes = 8 * layout.parameters.len() as u64;
        Error::check_limit("bytes of arguments", bytes, PARAMETER_BYTES)?;

        let files = if options.line_info { source_files(&layout.kernel) } else { Vec::new() };
        let module = Module { layout: &layout, target, context, options, files, element };
        let mut text = module.declarations();
        for (variant, body) in layout.variants().zip(&bodies) {
            text += &Function::emit(&module, variant, body);
        }
        let mut source = Source::generated(kernel, Language::Ptx, Variant::Checked.entry(), text);
        source.details = Some(Arc::new(layout));
        Ok(source)
    }
}

/// The files that a kernel's sites are in, in order.
fn source_files(kernel: &Kernel) -> Vec<&str> {
    let sites = (0..).map_while(|i| kernel.site_at(i));
    let mut files: Vec<_> = sites.map(|site| &*kernel.site(site).file).collect();
    files.retain(|file| !file.is_empty());
    files.sort_unstable();
    files.dedup();
    files
}

/// What all the functions of a kernel are generated from.
struct Module<'a> {
    layout: &'a Layout,
    target: Target,
    context: &'a GenerationContext,
    options: &'a CompileOptions,
    /// The source files that lines refer to, from 1.
    files: Vec<&'a str>,
    /// What a thread runs for each element of its vector, if the kernel is [`Vectorized`].
    element: Option<Body>,
}

impl Module<'_> {
    /// All that comes before the functions.
    fn declarations(&self) -> String {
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
        out
    }
}
