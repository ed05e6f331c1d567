//! A list that the threads of a kernel append to, and whose order does not depend on their timing.
//!
//! A thread takes a slot from an atomic counter, and stores its own number beside the item. Its later
//! items get later slots, so a stable sort by those numbers gives the order of a serial loop.

use gpubridge_core::prelude::*;
use gpubridge_core::{Error, OnDevice, Result};

use crate::prelude::Sort;

/// The low bits of a key number the thread, and the others the launch.
const THREAD_BITS: u32 = 44;

/// A list that kernels append to. Its items are in the order of the launches, then of the threads with
/// x varying fastest, and then of each thread's own calls.
///
/// ```
/// use gpubridge_core::prelude::*;
/// use gpubridge_ops::{AppendList, Appender};
///
/// #[kernel]
/// fn divisors(mut found: Appender<'_, (u32, u32)>) {
///     let n = thread::global_x() as u32;
///     for divisor in (2..n).filter(|&divisor| n % divisor == 0) {
///         found.push((n, divisor));
///     }
/// }
///
/// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
/// let mut list = AppendList::with_capacity(&stream, 100)?;
/// stream.launch(7, divisors(list.appender()))?;
/// assert_eq!(stream.download(&list.finish()?).wait()?, [(4, 2), (6, 2), (6, 3)]);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
#[derive(Debug)]
pub struct AppendList<T> {
    items: Buffer<T>,
    keys: Buffer<u64>,
    /// How many items have been pushed, with those for which there was no room. The lower half comes
    /// first. They are apart because some devices lack 64-bit atomics.
    count: Buffer<u32>,
    launches: u64,
    stream: Stream,
}

/// The parameter through which a kernel appends to an [`AppendList`].
#[kernel]
#[derive(Debug)]
pub struct Appender<'a, T> {
    items: &'a mut [T],
    keys: &'a mut [u64],
    count: &'a mut [u32],
    launch: u64,
}

#[kernel]
impl<T: Storable> Appender<'_, T> {
    /// Appends an item. If the list is full, [`AppendList::finish`] says how much room it needs.
    pub fn push(&mut self, item: T) {
        let row = thread::global_z() * thread::count_y() + thread::global_y();
        let number = (row * thread::count_x() + thread::global_x()) as u64;
        assert!(number >> THREAD_BITS == 0, "a launch that appends has at most 2^44 threads");
        let slot = atomic::add(&mut self.count[0], 1) as usize;
        if slot == u32::MAX as usize {
            atomic::add(&mut self.count[1], 1);
        }
        if slot < self.items.len() {
            self.items[slot] = item;
            self.keys[slot] = self.launch << THREAD_BITS | number;
        }
    }
}

#[kernel]
fn reorder<T: Storable>(items: &[T], slots: &[u64], ordered: &mut [T]) {
    let i = thread::global_x();
    ordered[i] = items[slots[i] as usize];
}

impl<T: Storable> AppendList<T> {
    /// An empty list with room for `capacity` items, each of which takes 8 bytes more than its size.
    /// The capacity is at most 2³².
    pub fn with_capacity(stream: &Stream, capacity: usize) -> Result<Self> {
        Error::check_limit("items that a list has room for", capacity as u64, 1 << 32)?;
        Ok(Self {
            items: stream.alloc(capacity)?,
            keys: stream.alloc(capacity)?,
            count: stream.zeros(2)?,
            launches: 0,
            stream: stream.clone(),
        })
    }

    /// The argument for one launch.
    pub fn appender<'k>(&mut self) -> OnDevice<'_, Appender<'k, T>> {
        let launch = self.launches;
        self.launches += 1;
        Appender::on_device(&mut self.items, &mut self.keys, &mut self.count, launch)
    }

    /// Blocks until the number of items is known, and gives them in order. If they did not fit, the
    /// error is an [`Error::Limit`] with that number.
    pub fn finish(self) -> Result<Buffer<T>> {
        let Self { items, keys, count, launches, stream } = self;
        Error::check_limit("launches that append to a list", launches, 1 << (64 - THREAD_BITS))?;
        let halves = stream.download(&count).wait()?;
        let count = u64::from(halves[1]) << 32 | u64::from(halves[0]);
        Error::check_limit("items in a list", count, items.len() as u64)?;
        let len = count as usize;
        let (_, slots) = stream.sort_pairs(keys.slice(..len)?, Expr::index().broadcast(len))?;
        let mut ordered = stream.alloc(len)?;
        stream.launch(len, reorder(&items, &slots, &mut ordered))?;
        Ok(ordered)
    }
}
