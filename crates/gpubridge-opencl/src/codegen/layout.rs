//! The calling convention: what the generator tells the compiler and the executor.

use std::fmt::Write;
use std::sync::Arc;

use gpubridge_abstractions::ir::proof::{Claims, Variant};
use gpubridge_abstractions::ir::{Emulation, Kernel, ParamKind, Reports, Space, Type};

use super::routines::Routines;
use super::{expr, lockstep};

/// The bytes of arguments that every full-profile device takes.
const ARGUMENT_BYTES: usize = 1024;

/// The most elements of a constant array in SPIR-V. With more, Rusticl's compiler ends the process, so
/// they are declared in rows.
const LONGEST_ARRAY: usize = 65532;

/// The words of a `Launch` before those of the parameters: the first thread of this call's grid, and the
/// launch's size.
pub(crate) const GRID_WORDS: usize = 6;

/// A kernel, and what its generated functions expect of a launch.
#[derive(Debug)]
pub(crate) struct Layout {
    /// The legalised kernel, which each variant is made from and which proofs are about.
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) claims: Claims,
    /// The variants that differ from one another, in order, and whether each takes a `Status`.
    pub(crate) variants: Vec<(Variant, bool)>,
    /// The number of pointers that come before the `Launch`.
    pub(crate) buffers: usize,
    /// The words of a `Launch`: one for each scalar, and an offset and a length for each buffer.
    pub(crate) words: usize,
    /// Whether the `Launch` is too large for an argument, and is passed in a buffer.
    pub(crate) launch_in_buffer: bool,
    pub(crate) reports: Reports,
    pub(super) routines: Routines,
    /// Whether its 64-bit atomics, which then only add, are made of 32-bit ones.
    pub(super) splits_atomics: bool,
}

impl Layout {
    /// The layout of a legalised kernel, and the IR of each of its variants.
    pub(crate) fn new(
        kernel: Arc<Kernel>,
        emulation: Emulation,
        splits_atomics: bool,
    ) -> (Self, Vec<Kernel>) {
        let buffers = kernel.params().iter().filter(|p| p.kind != ParamKind::Scalar).count();
        let words = GRID_WORDS + kernel.params().len() + buffers;
        let launch_in_buffer = 8 * (buffers + words + 1) > ARGUMENT_BYTES;
        let reports = Reports::new(&kernel);
        let routines = Routines::new(&kernel, emulation);
        let claims = Claims::new(&kernel);
        let differs = |variant: &Variant| match variant {
            Variant::Checked => true,
            Variant::Proven => kernel.any(|inst| claims.covers(inst)),
            Variant::Interior => kernel.block().is_none() || claims.has_guards(),
        };
        let specialize = |variant| {
            let body = kernel.specialize(&claims, variant);
            ((variant, body.can_fault() || reports.prints()), body)
        };
        let all = [Variant::Checked, Variant::Proven, Variant::Interior];
        let (variants, bodies) = all.into_iter().filter(differs).map(specialize).unzip();
        (
            Self {
                kernel,
                claims,
                variants,
                buffers,
                words,
                launch_in_buffer,
                reports,
                routines,
                splits_atomics,
            },
            bodies,
        )
    }

    /// The declaration of `Launch`, and of the tables.
    pub(super) fn declarations(&self) -> String {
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
                let inner = if elements.len() > LONGEST_ARRAY { "[1024]" } else { "" };
                _ = writeln!(out, "\nconstant {ty} {ty}_tables[]{inner} = {{\n    {rows}\n}};");
            }
        }
        out
    }
}
