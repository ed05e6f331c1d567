//! Compiles a kernel to executable pages, by running the steps of the JIT in order.

use std::sync::OnceLock;
use std::{fmt::Write, io};

use gpubridge_abstractions::{Activity, Tally};
use gpubridge_ir::analysis::Definitions;
use gpubridge_ir::{Inst, Kernel, MemoryInfo, Site, Space};
use rustc_hash::FxHashMap;

use super::abi::{Image, Interface, Origin};
use super::counters::Counters;
use super::lir::Op;
use super::lower::Lowered;
use super::pages::{self, Pages};
use super::variant::{Candidates, Variant};
use super::{arch, lower, narrow, perf, prepare};
use crate::invocation::Invocation;
use crate::target::Target;

/// Offsets into the tables must fit an instruction's 32 bits.
const MAX_TABLE_BYTES: usize = 1 << 30;

/// A kernel as machine code.
#[derive(Debug)]
pub(crate) struct Code {
    pub(super) pages: Pages,
    /// Its bytes have moved to the pages, and its origins have been dropped.
    pub(super) image: Image,
    pub(super) interface: Interface,
    pub(super) has_loops: bool,
    /// The offsets at which the code of source lines begins.
    lines: Vec<(usize, Site)>,
    /// They are there only if the target counts.
    pub(super) counters: Option<Counters>,
    /// It is there only if this code has been [narrowed](narrow).
    wide: Option<Box<Wide>>,
}

/// The same variant for the launches that narrowed code cannot run. The first of them compiles it.
#[derive(Debug)]
struct Wide {
    target: Target,
    variant: Variant,
    /// It holds `None` if the system refused the pages.
    code: OnceLock<Option<Code>>,
}

impl Code {
    /// Lists the variants of a kernel whose math functions have been expanded, lets `arrange` reorder
    /// or drop some, and compiles the first. It fails if the target is another architecture, or if
    /// the system refuses executable pages.
    pub(crate) fn compile_first(
        kernel: &Kernel,
        target: Target,
        arrange: impl FnOnce(&mut Vec<Variant>),
    ) -> io::Result<(Self, Candidates)> {
        let table = |(_, info): (_, &MemoryInfo)| {
            if let Space::Table(bits) = &info.space { size_of_val(&bits[..]) } else { 0 }
        };
        if kernel.memories().map(table).sum::<usize>() > MAX_TABLE_BYTES {
            return Err(io::Error::other(
                "its constant arrays are too large: pass them as buffers",
            ));
        }
        let prepared = prepare::prepare(kernel);
        let definitions = Definitions::new(&prepared);
        let mut candidates = Candidates::new(&definitions, target)
            .ok_or_else(|| io::Error::other(format!("this build has no JIT for {}", target.isa)))?;
        arrange(&mut candidates.variants);
        Ok((Self::generate(&definitions, target, candidates.variants[0])?, candidates))
    }

    /// Compiles another of the variants that [`compile_first`](Self::compile_first) listed.
    pub(crate) fn compile(kernel: &Kernel, target: Target, variant: Variant) -> io::Result<Self> {
        Self::generate(&Definitions::new(&prepare::prepare(kernel)), target, variant)
    }

    fn generate(
        definitions: &Definitions<'_>,
        target: Target,
        variant: Variant,
    ) -> io::Result<Self> {
        let narrowed = variant.narrows.then(|| narrow::narrow(definitions, variant.features.width));
        if let Some(narrowed) = narrowed.flatten() {
            let variant = Variant { narrows: false, ..variant };
            let code = Self::generate(&Definitions::new(&narrowed), target, variant)?;
            let wide = Wide { target, variant, code: OnceLock::new() };
            return Ok(Self { wide: Some(Box::new(wide)), ..code });
        }
        let kernel = definitions.kernel();
        let target =
            Target { isa: variant.isa, line_info: target.line_info || target.counts, ..target };
        let Lowered { mut function, interface, frame_size, probes } =
            lower::lower(definitions, target, variant);
        let site = kernel.body().site;
        let counters =
            probes.map(|probes| Counters::new(&mut function, probes, frame_size, site, target));
        let mut image = arch::assemble(&function, frame_size, target);
        let line = |origin: Origin| match function.insts[origin.position].op {
            Op::Line(site) => Some((origin.offset, site)),
            _ => None,
        };
        let mut lines = Vec::new();
        lines.extend(std::mem::take(&mut image.origins).into_iter().filter_map(line));
        let pages = pages::executable(&std::mem::take(&mut image.bytes))?;
        arch::flush_instruction_cache(&pages);
        perf::record(&pages, kernel.name());
        let has_loops = kernel.any(|inst| matches!(inst, Inst::Loop { .. }));
        Ok(Self { pages, image, interface, has_loops, lines, counters, wide: None })
    }

    /// Whether this code can run the launch. If not, [`wide`](Self::wide) code can.
    pub(super) fn fits(&self, launch: &Invocation<'_>) -> bool {
        self.wide.is_none() || narrow::fits(launch)
    }

    /// The same variant of `kernel` without narrowing, unless the system refuses it pages.
    pub(super) fn wide(&self, kernel: &Kernel) -> Option<&Self> {
        let Wide { target, variant, code } = self.wide.as_deref()?;
        code.get_or_init(|| Self::compile(kernel, *target, *variant).ok()).as_ref()
    }

    /// The assembly, with the source lines if there are any.
    pub(crate) fn listing(&self, kernel: &Kernel) -> String {
        let mut lines =
            self.lines.iter().filter(|(_, site)| kernel.site(*site).line > 0).peekable();
        let mut text = String::new();
        for (offset, inst) in arch::disassemble(&self.pages, self.image.entry) {
            while let Some((_, site)) = lines.next_if(|(start, _)| *start <= offset) {
                let site = kernel.site(*site);
                _ = writeln!(text, "; {}:{}", site.file.escape_debug(), site.line);
            }
            _ = writeln!(text, "{offset:6x}  {inst}");
        }
        text
    }

    /// What the code has counted in all its runs, if it counts. The variant is left to the caller.
    pub(crate) fn activity(&self, kernel: &Kernel) -> Option<Activity> {
        let mut by_site = FxHashMap::<Site, Tally>::default();
        let wide = self.wide.iter().filter_map(|wide| wide.code.get()?.as_ref()?.counters.as_ref());
        for (site, tally) in wide.chain([self.counters.as_ref()?]).flat_map(Counters::tallies) {
            *by_site.entry(site).or_default() += tally;
        }
        Some(Activity::of_lines(
            by_site.into_iter().map(|(site, tally)| (kernel.location(site), tally)),
        ))
    }

    pub(crate) fn size(&self) -> usize {
        self.pages.len().next_multiple_of(4096) + size_of_val(&self.interface.tables[..])
    }
}
