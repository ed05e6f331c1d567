//! The JIT, which runs threads in the lanes of vectors.
//!
//! | Step | Module |
//! |---|---|
//! | flatten blocks, and choose the gang's size | [`prepare`] |
//! | find what is constant over runs of threads | [`segment`] |
//! | class values as uniform, linear or varying | [`shape`] |
//! | turn control flow into masks, and accesses into vectors | [`lower`], over [`gang`], into [`lir`] |
//! | assign registers, select and encode instructions | [`regalloc`], with [`x86`] |
//! | call the code | [`run`], by the rules of [`abi`] |

mod abi;
mod gang;
mod lir;
mod lower;
mod prepare;
mod regalloc;
mod run;
mod segment;
mod shape;
#[cfg(test)]
mod tests;
mod x86;

use gpubridge_ir::{Kernel, Site};
use memmap2::{Mmap, MmapMut};

pub(crate) use self::run::Scratch;
use crate::program::Target;

/// A kernel as machine code.
#[derive(Debug)]
pub(crate) struct Code {
    pages: Mmap,
    entry: usize,
    start: usize,
    lines: Vec<(usize, Site)>,
    exits: Vec<abi::Exit>,
    tables: Vec<u64>,
    lanes: u64,
    frames: usize,
    frame_size: usize,
    shared_size: usize,
}

impl Code {
    /// Compiles a kernel with no math functions left. It fails only if the system refuses the pages.
    pub(crate) fn compile(kernel: &Kernel, target: Target) -> std::io::Result<Self> {
        let lowered = lower::lower(&prepare::prepare(kernel), target, x86::features(target.isa));
        let image = x86::assemble(&lowered.function, lowered.frame_size, target);
        // The pages are writable, and then executable, but never both.
        let mut pages = MmapMut::map_anon(image.bytes.len())?;
        pages.copy_from_slice(&image.bytes);
        Ok(Self {
            pages: pages.make_exec()?,
            entry: image.entry,
            start: image.start,
            lines: image.lines,
            exits: lowered.exits,
            tables: lowered.layout.tables,
            lanes: lowered.lanes as u64,
            frames: lowered.frames,
            frame_size: image.frame_size,
            shared_size: lowered.layout.shared_size,
        })
    }

    pub(crate) fn listing(&self, kernel: &Kernel) -> String {
        x86::listing(&self.pages, self.entry, &self.lines, kernel)
    }

    pub(crate) fn size(&self) -> usize {
        self.pages.len().next_multiple_of(4096) + size_of_val(&self.tables[..])
    }
}
