//! A caching allocator over a driver's.
//!
//! Small blocks are cut from slabs, in size classes; a large one is an allocation of its own. A
//! block comes back when its lease is dropped. Queued work holds the lease too, so by then every
//! stream is done with it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpubridge_abstractions::{
    ALIGNMENT, Allocation, Allocator, Context, Counters, Placement, Provider, Span,
};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// The largest block that is cut from a slab.
const SMALL: u64 = 32 << 10;

/// Large blocks are multiples of this.
const PAGE: u64 = 4 << 10;

/// Idle memory that is never worth returning unasked.
const SLACK: u64 = 64 << 20;

struct Chunk {
    allocation: Box<dyn Allocation>,
    bytes: u64,
}

struct Block {
    chunk: Arc<Chunk>,
    offset: u64,
    bytes: u64,
    /// Whether its last lease was for a launch's scratch memory, so that it holds no buffer's data.
    was_scratch: bool,
}

#[derive(Default)]
struct Shelves {
    /// Idle blocks by size. The last to come back is the first to go, while it is still cached.
    idle: BTreeMap<u64, Vec<Block>>,
    reserved: u64,
    in_use: u64,
    peak: u64,
}

pub(crate) struct Pool {
    shelves: Mutex<Shelves>,
    /// Written only under the lock of `shelves`.
    returns: AtomicU64,
    allocator: Arc<dyn Allocator>,
    context: Arc<dyn Context>,
    provider: Arc<dyn Provider>,
    placement: Placement,
    limit: u64,
}

/// A block, for as long as this lives.
pub(crate) struct Lease {
    block: Option<Block>,
    is_scratch: bool,
    pool: Arc<Pool>,
}

/// The size of the block that holds `bytes`. Small ones have four classes to each doubling.
fn block_size(bytes: u64) -> u64 {
    let step = if bytes <= SMALL { (bytes.next_power_of_two() / 8).max(ALIGNMENT) } else { PAGE };
    bytes.max(1).next_multiple_of(step)
}

impl Pool {
    pub(crate) fn new(
        provider: &Arc<dyn Provider>,
        context: &Arc<dyn Context>,
        placement: Placement,
        limit: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            shelves: Mutex::default(),
            returns: AtomicU64::new(0),
            allocator: provider.allocator(),
            context: context.clone(),
            provider: provider.clone(),
            placement,
            limit: limit.min(isize::MAX as u64),
        })
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// How many blocks have come back so far.
    pub(crate) fn returns(&self) -> u64 {
        self.returns.load(Relaxed)
    }

    /// The error for a request that does not fit.
    pub(crate) fn exhausted(&self, requested: u128) -> Error {
        Error::OutOfMemory { requested, available: Some(self.limit - self.shelves.lock().in_use) }
    }

    /// Leases at least `bytes`, with any contents.
    pub(crate) fn lease(self: &Arc<Self>, bytes: u64) -> Result<Lease> {
        if bytes > self.limit {
            return Err(self.exhausted(bytes.into()));
        }
        let size = block_size(bytes);
        let block = match self.reuse(size) {
            Some(block) => block,
            None => self.grow(size, bytes).or_else(|error| match error {
                Error::OutOfMemory { .. } => {
                    self.trim();
                    self.grow(size, bytes)
                }
                error => Err(error),
            })?,
        };
        Ok(Lease { block: Some(block), is_scratch: false, pool: self.clone() })
    }

    fn reuse(&self, size: u64) -> Option<Block> {
        let mut shelves = self.shelves.lock();
        let block = if size <= SMALL {
            shelves.idle.get_mut(&size)?.pop()?
        } else {
            shelves.idle.range_mut(size..=size + size / 8).find_map(|(_, blocks)| blocks.pop())?
        };
        self.lend(&mut shelves, block.bytes);
        Some(block)
    }

    fn grow(&self, size: u64, requested: u64) -> Result<Block> {
        let mut shelves = self.shelves.lock();
        // A program whose sizes keep changing would otherwise hoard every block it ever had.
        if shelves.reserved - shelves.in_use > shelves.peak.max(SLACK) {
            drop(shelves);
            self.trim();
            shelves = self.shelves.lock();
        }
        let room = self.limit - shelves.reserved;
        let count = if size <= SMALL { ((64 << 10) / size).max(16) } else { 1 }.min(room / size);
        let bytes = count * size;
        shelves.reserved += bytes;
        drop(shelves);
        if count == 0 {
            return Err(self.exhausted(requested.into()));
        }

        let allocation = self.allocator.allocate(&*self.context, bytes, self.placement);
        let mut shelves = self.shelves.lock();
        let allocation = allocation.inspect_err(|_| shelves.reserved -= bytes)?;
        let chunk = Arc::new(Chunk { allocation, bytes });
        let block =
            |i| Block { chunk: chunk.clone(), offset: i * size, bytes: size, was_scratch: false };
        shelves.idle.entry(size).or_default().extend((1..count).rev().map(block));
        self.count(|counters| _ = counters.bytes_reserved.fetch_add(bytes, Relaxed));
        self.lend(&mut shelves, size);
        Ok(block(0))
    }

    fn lend(&self, shelves: &mut Shelves, bytes: u64) {
        shelves.in_use += bytes;
        shelves.peak = shelves.peak.max(shelves.in_use);
        self.count(|counters| {
            let in_use = counters.bytes_in_use.fetch_add(bytes, Relaxed) + bytes;
            if in_use > counters.peak_bytes.load(Relaxed) {
                counters.peak_bytes.fetch_max(in_use, Relaxed);
            }
        });
    }

    /// Gives the driver back every chunk that is wholly idle, and says how many bytes that was.
    pub(crate) fn trim(&self) -> u64 {
        let mut shelves = self.shelves.lock();
        let mut idle = FxHashMap::<*const Chunk, u64>::default();
        for block in shelves.idle.values().flatten() {
            *idle.entry(Arc::as_ptr(&block.chunk)).or_default() += block.bytes;
        }
        let mut released = Vec::new();
        shelves.idle.retain(|_, blocks| {
            let whole = |block: &mut Block| idle[&Arc::as_ptr(&block.chunk)] == block.chunk.bytes;
            released.extend(blocks.extract_if(.., whole));
            !blocks.is_empty()
        });
        let bytes = released.iter().map(|block| block.bytes).sum();
        shelves.reserved -= bytes;
        drop(shelves);
        self.count(|counters| _ = counters.bytes_reserved.fetch_sub(bytes, Relaxed));
        bytes
    }

    fn count(&self, update: impl FnOnce(&Counters)) {
        if self.placement == Placement::Device {
            update(self.provider.counters());
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.trim();
    }
}

impl Lease {
    /// Makes the block a launch's scratch memory, which a kernel may read before it writes it. If
    /// it may hold a buffer's old data, `zero` is called on all of it first. Repeated launches get
    /// the same block, so they seldom pay for that.
    pub(crate) fn make_scratch(&mut self, zero: impl FnOnce(Span<'_>) -> Result<()>) -> Result<()> {
        if let Some(block) = self.block.as_ref().filter(|block| !block.was_scratch) {
            zero(self.span(0, block.bytes))?;
        }
        self.is_scratch = true;
        Ok(())
    }

    /// A part of the block.
    #[inline]
    pub(crate) fn span(&self, offset: u64, bytes: u64) -> Span<'_> {
        let block = self.block.as_ref().expect("only the drop takes the block");
        assert!(offset + bytes <= block.bytes, "a view lies within its block");
        Span { allocation: &*block.chunk.allocation, offset: block.offset + offset, bytes }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut block) = self.block.take() else { return };
        block.was_scratch = self.is_scratch;
        self.pool.count(|counters| _ = counters.bytes_in_use.fetch_sub(block.bytes, Relaxed));
        let mut shelves = self.pool.shelves.lock();
        shelves.in_use -= block.bytes;
        self.pool.returns.store(self.pool.returns() + 1, Relaxed);
        shelves.idle.entry(block.bytes).or_default().push(block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_waste_little() {
        for bytes in (0..200_000).step_by(7) {
            let size = block_size(bytes);
            assert!(size >= bytes && size <= (bytes + bytes / 4).max(bytes + ALIGNMENT), "{bytes}");
            assert_eq!((size % ALIGNMENT, block_size(size)), (0, size));
        }
    }
}
