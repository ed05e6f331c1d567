//! How a launch tells the host of a fault, and what it printed.
//!
//! A launch that can fault is lent a [`record`] in the device's memory, and a *bell* in the host's.
//! The thread that claims the record rings the bell. So a launch without a fault needs no call
//! besides its own: the host finds the bell silent, and lends both to the next.

use std::sync::Arc;

use cust::sys::{CUdeviceptr, CUstream};
use gpubridge_abstractions::output::print_log;
use gpubridge_abstractions::{Error, LaunchError, Receipt, Result};
use parking_lot::Mutex;

use super::context::Shared;
use super::handle::{Handle, Primary};
use super::memory::{Memory, Pinned};
use super::{driver, stream};
use crate::codegen::{Layout, record};

/// How many records without a log are allocated at once.
const BATCH: usize = 256;

/// How many records with a log are kept for later.
const IDLE_LOGS: usize = 4;

/// The records of a context that are not lent out. They are zeroed, and their bells silent.
pub(super) struct Records {
    /// Those without a log, and those with.
    idle: [Mutex<Vec<Slot>>; 2],
    /// Where they are read and reset, which no user's work holds up.
    service: Handle<CUstream>,
}

/// One record of a batch.
struct Slot {
    batch: Arc<Batch>,
    index: usize,
}

struct Batch {
    records: Memory,
    bells: Pinned,
    /// Where kernels find the bells.
    mapped: CUdeviceptr,
}

impl Records {
    pub(super) fn new(primary: &Arc<Primary>) -> Result<Self> {
        Ok(Self { idle: Default::default(), service: stream::create(primary)? })
    }

    fn lend(&self, prints: bool) -> Result<Slot> {
        let idle = &self.idle[usize::from(prints)];
        if let Some(slot) = idle.lock().pop() {
            return Ok(slot);
        }
        let (count, log_words) = if prints { (1, record::LOG_WORDS) } else { (BATCH, 0) };
        let records = Memory::new(&self.service.primary, 8 * (count * record::WORDS + log_words))?;
        let bells = Pinned::new(&self.service.primary, count * size_of::<u32>())?;
        // SAFETY: both were just made with room for so many.
        unsafe {
            bells.0.raw.cast::<u32>().write_bytes(0, count);
            self.clear(records.0.raw, count)?;
        }
        let batch = Arc::new(Batch { mapped: bells.mapped()?, records, bells });
        idle.lock().extend((1..count).map(|index| Slot { batch: batch.clone(), index }));
        Ok(Slot { batch, index: 0 })
    }

    /// # Safety
    /// So many records start there, and nothing is using them.
    unsafe fn clear(&self, start: CUdeviceptr, count: usize) -> Result<()> {
        let bytes = 8 * record::WORDS * count;
        // SAFETY: the caller's guarantee.
        self.service.with(|on| unsafe { driver::cuMemsetD8Async(start, 0, bytes, on) })?;
        stream::synchronize(&self.service)
    }

    /// # Safety
    /// So many words start there, and nothing is writing them.
    unsafe fn read(&self, start: CUdeviceptr, count: usize) -> Result<Vec<u64>> {
        let mut words = vec![0; count];
        if count > 0 {
            // SAFETY: the caller's guarantee. A copy to memory that is not pinned is done on return.
            self.service.with(|on| unsafe {
                driver::cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), start, 8 * count, on)
            })?;
            stream::synchronize(&self.service)?;
        }
        Ok(words)
    }
}

/// The record of one launch. If it is dropped and not redeemed, it is never lent again.
pub(super) struct Status {
    slot: Slot,
    layout: Arc<Layout>,
    context: Arc<Shared>,
}

impl Status {
    pub(super) fn new(context: &Arc<Shared>, layout: &Arc<Layout>) -> Result<Self> {
        let slot = context.records.lend(layout.prints())?;
        Ok(Self { slot, layout: layout.clone(), context: context.clone() })
    }

    pub(super) fn record(&self) -> CUdeviceptr {
        self.slot.batch.records.0.raw + (8 * record::WORDS * self.slot.index) as u64
    }

    pub(super) fn bell(&self) -> CUdeviceptr {
        self.slot.batch.mapped + (size_of::<u32>() * self.slot.index) as u64
    }

    /// Prints the first of so many lines that the log had room for.
    fn print(&self, lines: u64) -> Result<()> {
        let (kernel, line_words) = (&self.layout.kernel, self.layout.reports.line_words().max(1));
        let kept = lines.min((record::LOG_WORDS / line_words) as u64);
        let start = self.record() + 8 * record::WORDS as u64;
        // SAFETY: the launch is over, and only one that prints has lines, and so a log.
        let log = unsafe { self.context.records.read(start, kept as usize * line_words) }?;
        print_log(&self.layout.reports, kernel, &log, lines);
        Ok(())
    }

    /// Reads what the launch left, and resets it.
    fn collect(&self) -> Result<(), LaunchError> {
        let bell = self.slot.batch.bells.0.raw.cast::<u32>().wrapping_add(self.slot.index);
        // SAFETY: the bell and the record are this launch's, which is over.
        let words = unsafe {
            if bell.read_volatile() == 0 && !self.layout.prints() {
                return Ok(());
            }
            bell.write_volatile(0);
            let words = self.context.records.read(self.record(), record::WORDS)?;
            self.context.records.clear(self.record(), 1)?;
            words
        };
        self.print(words[record::LINES])?;
        let check @ 1.. = words[record::CHECK] else { return Ok(()) };
        Err(match self.layout.reports.fault(check, &words[record::VALUES..]) {
            Some(fault) => fault.into(),
            None => Error::invalid("the record of a launch's faults was overwritten").into(),
        })
    }
}

impl Receipt for Status {
    fn redeem(self: Box<Self>) -> Result<(), LaunchError> {
        let outcome = self.collect();
        let prints = self.layout.prints();
        let mut idle = self.context.records.idle[usize::from(prints)].lock();
        if !(matches!(outcome, Err(LaunchError::Other(_))) || prints && idle.len() >= IDLE_LOGS) {
            idle.push(self.slot);
        }
        outcome
    }
}
