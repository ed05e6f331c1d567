//! Where a wrong element should have come from, found by running its case again in the interpreter.

use std::fmt::Write;

use gpubridge_ir::interpret::{Arg, Event, Host, Interpreter, Touch};
use gpubridge_ir::{Fault, Kernel, Memory, Site, Space};

use super::case::{Case, elements, show};

impl Case {
    /// Which statement of which thread should have written an element, and from what.
    pub(super) fn origin(&self, param: usize, index: u64) -> String {
        let mut args = self.args.clone();
        let mut trace = Trace {
            args: &mut args,
            kernel: &self.kernel,
            watched: (Space::Buffer(param as u32), index),
            unit: 0,
            reads: Vec::new(),
            writer: None,
        };
        let units = self.kernel.grid(self.threads).iter().product();
        let _ = Interpreter::new(&self.kernel).run(&mut trace, self.threads, 0..units);
        let Some(Writer { unit, lane, site, reads }) = trace.writer else {
            return "no thread should write it".into();
        };
        let thread = match self.kernel.block() {
            Some(_) => format!("thread {lane} of block {unit}"),
            None => format!("thread {}", unit + u64::from(lane)),
        };
        let mut text = format!("from {thread} at {}", self.kernel.location_or_unknown(site));
        for (memory, index) in reads {
            let info = self.kernel.memory(memory);
            if let Space::Buffer(param) = info.space {
                let value = show(info.ty, elements(&self.args[param as usize])[index as usize]);
                let _ = write!(text, "; {}[{index}] was {value}", info.name);
            }
        }
        text
    }
}

struct Writer {
    unit: u64,
    lane: u32,
    site: Site,
    /// The last few elements of buffers that it read.
    reads: Vec<(Memory, u64)>,
}

/// A host that finds the last writer of one element.
struct Trace<'a> {
    args: &'a mut [Arg],
    kernel: &'a Kernel,
    watched: (Space, u64),
    unit: u64,
    reads: Vec<(u32, Memory, u64)>,
    writer: Option<Writer>,
}

impl Host for Trace<'_> {
    type Error = Fault;

    fn arg(&self, param: usize) -> u64 {
        self.args.arg(param)
    }

    fn read(&mut self, param: usize, index: u64) -> u64 {
        self.args.read(param, index)
    }

    fn write(&mut self, param: usize, index: u64, bits: u64) {
        self.args.write(param, index, bits);
    }

    fn observe(&mut self, event: Event<'_>) -> Result<(), Fault> {
        match event {
            Event::Start { unit } => {
                self.unit = unit;
                self.reads.clear();
            }
            Event::Access { lane, at, index, touch: Touch::Read } => {
                self.reads.push((lane, at.memory, index));
            }
            Event::Access { lane, at, index, .. }
                if index == self.watched.1
                    && self.kernel.memory(at.memory).space == self.watched.0 =>
            {
                let own = self.reads.iter().filter(|read| read.0 == lane);
                let mut reads: Vec<_> = own.map(|&(_, memory, index)| (memory, index)).collect();
                reads.drain(..reads.len().saturating_sub(3));
                self.writer = Some(Writer { unit: self.unit, lane, site: at.site, reads });
            }
            _ => {}
        }
        Ok(())
    }
}
