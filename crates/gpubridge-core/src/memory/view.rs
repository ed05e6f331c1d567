//! An owning, untyped reference to a run of a buffer's elements.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use gpubridge_abstractions::Span;
use parking_lot::Mutex;

use super::usage::{Usage, overlap};
use super::{Lease, Mode};
use crate::ir::Type;
use crate::queue::{Failure, Point, Queue};
use crate::{Device, Error, Result};

struct Storage {
    lease: Lease,
    usage: Mutex<Usage>,
    /// Whether `usage` holds a failure, so that sound work need not lock it to find out. Queues
    /// order conflicting operations, and with them the accesses to this.
    poisoned: AtomicBool,
    /// The ranges that the host is reading in place, and whether there are any.
    loans: Mutex<Vec<Range<u64>>>,
    on_loan: AtomicBool,
    /// Why no work may use it any more.
    condemned: OnceLock<Box<Error>>,
    device: Device,
}

#[derive(Clone)]
pub(crate) struct View {
    storage: Arc<Storage>,
    start: usize,
    pub(crate) len: usize,
    pub(crate) ty: Type,
}

/// Keeps new writes away from a view, until it is dropped.
pub(crate) struct Loan<'a>(&'a View);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let (storage, range) = (&self.0.storage, self.0.range());
        let mut loans = storage.loans.lock();
        let own = loans.iter().position(|loan| *loan == range);
        own.map(|position| loans.swap_remove(position));
        storage.on_loan.store(!loans.is_empty(), Release);
    }
}

impl View {
    /// Allocates `len` elements. They hold old data, so the caller must overwrite them all.
    pub(crate) fn allocate(device: &Device, ty: Type, len: usize) -> Result<Self> {
        let lease = device.backend().lease(len as u128 * ty.size() as u128)?;
        Ok(Self::over(lease, device, ty, len))
    }

    /// Allocates bytes that the runtime could do without: at once, and only a small part of the pool.
    pub(crate) fn spare(device: &Device, bytes: u64) -> Result<Self> {
        let backend = device.backend();
        if bytes > (backend.memory.limit() / 4).min(backend.info.limits.allocation) {
            return Err(backend.memory.exhausted(bytes.into()));
        }
        let lease = backend.watch(backend.memory.lease(bytes))?;
        Ok(Self::over(lease, device, Type::U8, bytes as usize))
    }

    fn over(lease: Lease, device: &Device, ty: Type, len: usize) -> Self {
        let (usage, poisoned, loans, on_loan, condemned) = Default::default();
        let device = device.clone();
        let storage = Storage { lease, usage, poisoned, loans, on_loan, condemned, device };
        Self { storage: Arc::new(storage), start: 0, len, ty }
    }

    /// Fails all later work on its whole buffer, which a device may still be writing to.
    pub(crate) fn condemn(&self, error: Error) {
        _ = self.storage.condemned.set(Box::new(error));
    }

    #[inline]
    pub(crate) fn condemned(&self) -> Option<&Error> {
        self.storage.condemned.get().map(|error| &**error)
    }

    /// The elements have the size of those of `ty`, or there are none.
    pub(crate) fn part(&self, start: usize, len: usize, ty: Type) -> Self {
        Self { storage: self.storage.clone(), start: self.start + start, len, ty }
    }

    /// Whether it is the same whatever its type: no elements, at the start of its memory.
    pub(super) fn is_nothing(&self) -> bool {
        (self.start, self.len) == (0, 0)
    }

    pub(crate) fn device(&self) -> &Device {
        &self.storage.device
    }

    #[inline]
    pub(crate) fn check_device(&self, user: &Device) -> Result<()> {
        self.device().check_same("a buffer", user)
    }

    pub(crate) fn check_len(&self, what: &str, expected: usize) -> Result<()> {
        if self.len == expected {
            return Ok(());
        }
        Err(Error::Length { what: what.into(), expected, found: self.len })
    }

    pub(crate) fn check_type(&self, what: &str, expected: Type) -> Result<()> {
        if self.ty == expected {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} holds {}, but {expected} was expected", self.ty)))
    }

    pub(crate) fn bytes(&self) -> u64 {
        (self.len * self.ty.size()) as u64
    }

    fn range(&self) -> Range<u64> {
        let start = (self.start * self.ty.size()) as u64;
        start..start + self.bytes()
    }

    #[inline]
    pub(crate) fn span(&self) -> Span<'_> {
        self.storage.lease.span(self.range().start, self.bytes())
    }

    /// Equal for two live views exactly when they are the same elements.
    pub(crate) fn identity(&self) -> [usize; 3] {
        [
            Arc::as_ptr(&self.storage).addr(),
            self.start,
            self.len * Type::ALL.len() + self.ty as usize,
        ]
    }

    /// Where it starts and ends, in an order in which each buffer's bytes lie together.
    pub(crate) fn ends(&self) -> [(usize, u64); 2] {
        let Range { start, end } = self.range();
        [start, end].map(|offset| (Arc::as_ptr(&self.storage).addr(), offset))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && overlap(&self.range(), &other.range())
    }

    /// See [`Usage::touch`].
    pub(crate) fn touch(&self, by: (&Arc<Queue>, u64), mode: Mode, after: &mut Vec<Point>) {
        self.storage.usage.lock().touch(by, self.range(), mode.writes(), after);
    }

    /// The failure that reading it gives.
    #[inline]
    pub(crate) fn failure(&self) -> Option<Failure> {
        let poisoned = self.storage.poisoned.load(Relaxed);
        poisoned.then(|| self.storage.usage.lock().failure(&self.range()))?
    }

    /// Makes it give `failure` when it is read, or its data again.
    #[inline]
    pub(crate) fn mark(&self, failure: Option<&Failure>) {
        if failure.is_some() || self.storage.poisoned.load(Relaxed) {
            let mut usage = self.storage.usage.lock();
            usage.mark(self.range(), failure);
            self.storage.poisoned.store(usage.is_poisoned(), Relaxed);
        }
    }

    /// Refuses the writes that are enqueued after the next operation on it. Borrowing alone is not
    /// enough: a plan enqueues its work after its borrows have ended, and has slices of the buffers
    /// in expressions, which borrow nothing.
    pub(crate) fn lend(&self) -> Loan<'_> {
        let mut loans = self.storage.loans.lock();
        loans.push(self.range());
        self.storage.on_loan.store(true, Release);
        Loan(self)
    }

    /// Whether any of it is [lent](Self::lend).
    #[inline]
    pub(crate) fn is_lent(&self) -> bool {
        self.storage.on_loan.load(Acquire)
            && self.storage.loans.lock().iter().any(|loan| overlap(loan, &self.range()))
    }

    /// Calls `write` with its address, if the host can reach it, is not reading it, and no queued
    /// work touches the buffer. None is enqueued meanwhile.
    pub(crate) fn write_in_place(&self, write: impl FnOnce(*mut u8)) -> bool {
        let Some(address) = self.span().host_address() else { return false };
        let usage = self.storage.usage.lock();
        let free = usage.is_idle() && !usage.is_poisoned() && !self.is_lent();
        if free {
            write(address);
        }
        free
    }
}
