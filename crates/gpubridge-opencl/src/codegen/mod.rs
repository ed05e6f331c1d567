//! OpenCL C 1.2 from the IR.
//!
//! A kernel becomes up to three [variants](gpubridge_abstractions::ir::proof::Variant), each a
//! [specialised](Kernel::specialize) copy of the IR that is printed as it is. For each launch, the executor
//! picks the one with the fewest tests that it can [prove](gpubridge_abstractions::ir::proof) right. All take
//! the same arguments: a pointer for each buffer, then a `Launch` with every number, then a `Status` if they
//! can fault or print.
//!
//! The passes that narrow, hoist and unroll are not run: unlike an assembler of PTX, an OpenCL driver has a
//! whole optimising compiler, which chooses for its own hardware.

mod effects;
mod expr;
mod flow;
mod layout;
mod lockstep;
mod needs;
mod routines;

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use gpubridge_abstractions::ir::Kernel;
use gpubridge_abstractions::{
    Capabilities, CompileOptions, GenerationContext, Generator, Language, Result, Source,
};

use self::flow::Function;
pub(crate) use self::layout::{GRID_WORDS, Layout};
use crate::device::POCL;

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
        let device = context.device.as_deref();
        let has = device.map_or(Capabilities::BASELINE, |device| device.capabilities);
        // In integer arithmetic, casts of storage floats round alike on every driver.
        let legal = kernel.legalize(|_, _| true);
        let splits_atomics = !has.atomics64 && needs::can_split_atomics(&legal);
        let mut needs = needs::capabilities(&legal);
        needs.atomics64 &= !splits_atomics;
        if let Some(device) = device {
            needs::check(&legal, needs, device, options)?;
        }

        let (layout, bodies) = Layout::new(legal, needs::emulation(has, options), splits_atomics);
        let driver = device.and_then(|device| device.driver.as_deref());
        let is_pocl = driver.is_some_and(|driver| driver.starts_with(POCL));
        let force_lockstep = is_pocl && lockstep::has_optional_barrier(&layout.kernel);
        let mut functions = layout.routines.emit(&layout);
        for (&(variant, _), body) in layout.variants.iter().zip(&bodies) {
            functions += &Function::emit(&layout, variant, body, force_lockstep, options.line_info);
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

    fn emulates_atomics64(&self, kernel: &Kernel) -> bool {
        needs::can_split_atomics(kernel)
    }
}

/// The sections of `support.cl` that `code` refers to.
fn support(code: &str) -> String {
    // Git may have checked the file out with Windows' line ends.
    static SUPPORT: LazyLock<String> =
        LazyLock::new(|| include_str!("support.cl").replace('\r', ""));
    let sections = SUPPORT.split("\n//# ").skip(1);
    let sections = sections.filter_map(|section| section.split_once('\n'));
    let used = sections.filter(|(names, _)| names.split(' ').any(|name| code.contains(name)));
    used.flat_map(|(_, text)| ["\n", text.trim_end(), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use gpubridge_abstractions::ir::{Axis, BinaryOp, Builder, Comparison, Index, Type};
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
        assert!(
            source.text.lines().eq(include_str!("../../tests/divide.cl").lines()),
            "{}",
            source.text
        );
    }
}
