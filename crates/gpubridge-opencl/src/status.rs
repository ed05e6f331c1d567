//! How a launch tells the host of a fault, and what it printed.
//!
//! The device's side is the `Status` of `codegen/support.cl`. A kernel that prints has a log after
//! it: lines of one length, each the number of a print and the bits of its values.

use std::ptr::NonNull;
use std::sync::Arc;

use gpubridge_abstractions::ir::{Fault, Inst, Kernel, Scalar};
use gpubridge_abstractions::{Error, LaunchError, Receipt, Result};

use crate::codegen::Layout;
use crate::context::Shared;
use crate::driver::Handle;
use crate::event::Command;
use crate::stream::OpenClStream;

/// What stands for the memory in the record of a failed assertion.
pub(crate) const NO_MEMORY: u32 = u32::MAX;

/// The size of a launch's log.
const LOG_WORDS: usize = 1 << 17;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Record {
    /// One more than the index of the site of the first fault; 0 if there was none.
    site: u32,
    memory: u32,
    index: u64,
    /// How many lines were printed, and how many the log holds.
    lines: u32,
    capacity: u32,
}

const RECORD_WORDS: usize = size_of::<Record>() / 8;

/// A record on the device, in which nothing has been written.
pub(crate) struct Status(pub(crate) Handle);

impl Status {
    pub(crate) fn new(context: &Shared, layout: &Layout) -> Result<Self> {
        if layout.line_words == 0 {
            let idle = context.idle_statuses.lock().pop();
            return idle.map_or_else(|| context.buffer_of(&[0; RECORD_WORDS]).map(Self), Ok);
        }
        let record =
            Record { capacity: (LOG_WORDS / layout.line_words) as u32, ..Record::default() };
        let mut words = vec![0; RECORD_WORDS + LOG_WORDS];
        // SAFETY: the words have a record's alignment, and more than its size.
        unsafe { words.as_mut_ptr().cast::<Record>().write(record) };
        context.buffer_of(&words).map(Self)
    }

    /// Enqueues the reading of the record, once a launch has been given it.
    pub(crate) fn collect(
        self,
        stream: &mut OpenClStream,
        layout: &Arc<Layout>,
    ) -> Result<Outcome> {
        let landing = Landing(NonNull::from(Box::leak(Box::default())));
        let (to, bytes) = (landing.0.as_ptr().cast(), size_of::<Record>() as u64);
        // SAFETY: the outcome keeps the landing until the command is over.
        let read = unsafe { stream.read_object(&[], to, (&self.0, 0), bytes) }?;
        let (context, layout) = (stream.context.clone(), layout.clone());
        Ok(Outcome { status: Some(self), read, landing, context, layout })
    }
}

/// A record on the heap, behind a raw pointer since the driver writes it.
struct Landing(NonNull<Record>);

// SAFETY: it owns the record.
unsafe impl Send for Landing {}

impl Drop for Landing {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// A record on its way to the host.
pub(crate) struct Outcome {
    status: Option<Status>,
    read: Arc<Command>,
    landing: Landing,
    context: Arc<Shared>,
    layout: Arc<Layout>,
}

impl Outcome {
    fn print(&self, status: &Status, record: Record) -> Result<()> {
        let (kernel, line_words) = (&self.layout.kernel, self.layout.line_words);
        let mut log = vec![0u64; record.lines.min(record.capacity) as usize * line_words];
        if !log.is_empty() {
            let mut service = OpenClStream::new(self.context.clone(), self.context.service.clone());
            let (from, bytes) = ((&status.0, size_of::<Record>() as u64), 8 * log.len() as u64);
            // SAFETY: the wait ends before the log is used or dropped.
            unsafe { service.read_object(&[], log.as_mut_ptr().cast(), from, bytes) }?.wait()?;
        }
        lines(kernel, &log, line_words).for_each(|line| println!("{line}"));
        if let lost @ 1.. = record.lines.saturating_sub(record.capacity) {
            eprintln!(
                "kernel `{}` printed {lost} more lines than a launch has room for",
                kernel.name()
            );
        }
        Ok(())
    }
}

/// The text of each line of a log.
fn lines<'a>(
    kernel: &'a Kernel,
    log: &'a [u64],
    words: usize,
) -> impl Iterator<Item = String> + 'a {
    let mut prints = Vec::new();
    kernel.body().walk(&mut |inst| {
        if let Inst::Print { args, site } = inst {
            prints.push((args, kernel.site(*site)));
        }
    });
    log.chunks_exact(words).filter_map(move |line| {
        let (args, site) = prints.get(line[0] as usize)?;
        let values = args.iter().zip(&line[1..]);
        let values: Vec<_> =
            values.map(|(&arg, &bits)| Scalar::from_bits(kernel.ty(arg), bits)).collect();
        Some(site.format(&values))
    })
}

fn fault(kernel: &Kernel, record: Record) -> Option<Fault> {
    let site = kernel.site_at(record.site as usize - 1)?;
    if record.memory == NO_MEMORY {
        return Some(Fault::Assert { site });
    }
    let (memory, _) = kernel.memories().nth(record.memory as usize)?;
    Some(Fault::OutOfBounds { memory, index: record.index, site })
}

impl Receipt for Outcome {
    fn redeem(mut self: Box<Self>) -> Result<(), LaunchError> {
        self.read.wait()?;
        // SAFETY: the driver has finished writing it.
        let record = unsafe { self.landing.0.read() };
        match self.status.take() {
            Some(status) if self.layout.line_words > 0 => self.print(&status, record)?,
            Some(status) if record.site == 0 => self.context.idle_statuses.lock().push(status),
            _ => {}
        }
        if record.site == 0 {
            return Ok(());
        }
        let garbled =
            || Error::invalid("the device reported a fault at no place in the kernel").into();
        Err(fault(&self.layout.kernel, record).map_or_else(garbled, LaunchError::Fault))
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if self.status.is_some() {
            _ = self.read.wait();
        }
    }
}
