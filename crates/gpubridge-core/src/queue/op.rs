//! One operation of a stream, and how it is handed to a back end.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpubridge_abstractions::task::catch;
use gpubridge_abstractions::{Launch, LaunchError, RawEvent, RawStream, Receipt};
use smallvec::SmallVec;

use super::{Bound, Bounds, Failure, Launching, Outcome, Point, Queue, USUAL_ARGS, Work};
use crate::backend::Backend;
use crate::ir::{Inst, Scalar, Type};
use crate::memory::{Lease, Mode, View};
use crate::p2p::Pair;
use crate::timeline::Traced;
use crate::{CancelToken, Error, Result};

/// The most instructions, or bytes moved, that an enqueuer runs itself: a few microseconds' worth.
const TINY: u64 = 1 << 16;

pub(super) struct Op {
    pub(super) seq: u64,
    pub(super) work: Work,
    pub(super) args: Bounds,
    /// Work of other queues that comes first.
    pub(super) after: Vec<Point>,
    pub(super) cancel: Option<CancelToken>,
    /// Bytes that were allocated for it.
    pub(super) weight: u64,
    pub(super) outcome: Arc<Outcome>,
    /// Why it was not submitted, or what went wrong when it was.
    pub(super) error: Option<Error>,
    pub(super) traced: Option<Box<Traced>>,
    receipt: Option<Box<dyn Receipt>>,
    scratch: Option<Lease>,
    started: Option<Arc<dyn RawEvent>>,
    queue: Arc<Queue>,
}

impl Op {
    pub(super) fn new(
        queue: &Arc<Queue>,
        work: Work,
        args: Bounds,
        cancel: Option<&CancelToken>,
    ) -> Box<Self> {
        let staged = matches!(work, Work::Write(_) | Work::Read(..));
        let buffers = args.iter().filter_map(Bound::buffer);
        let new = buffers.filter(|&(_, mode)| staged || mode == Mode::Init);
        Box::new(Self {
            seq: 0,
            traced: if queue.backend.watch.is_on() {
                Some(Traced::new(&queue.backend.info.id, queue.id, &work, &args))
            } else {
                None
            },
            weight: new.map(|(view, _)| view.bytes()).sum(),
            work,
            args,
            after: Vec::new(),
            cancel: cancel.cloned(),
            outcome: Arc::default(),
            error: None,
            receipt: None,
            scratch: None,
            started: None,
            queue: queue.clone(),
        })
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = (&View, Mode)> {
        self.args.iter().filter_map(Bound::buffer)
    }

    /// The bytes of its first buffer.
    fn bytes(&self) -> u64 {
        self.buffers().next().map_or(0, |(view, _)| view.bytes())
    }

    /// The other device, if it is a transfer.
    pub(super) fn peer(&self) -> Option<&Arc<Backend>> {
        let Work::Transfer(_) = self.work else { return None };
        let mut backends = self.buffers().map(|(view, _)| view.device().backend());
        backends.find(|backend| !Arc::ptr_eq(backend, &self.queue.backend))
    }

    /// Carries out a transfer.
    pub(super) fn transfer(&mut self) -> Result<()> {
        let (Work::Transfer(method), [Bound::Buffer(to, _), Bound::Buffer(from, _)], Some(peer)) =
            (&self.work, &self.args[..], self.peer())
        else {
            return Ok(());
        };
        let copy = || Pair::transfer(to, from, *method, self.cancel.as_ref());
        let start = std::time::Instant::now();
        let result = catch("a back end", copy).flatten().map_err(|error| peer.as_peer(error));
        if let Some(traced) = &mut self.traced {
            traced.ran_since(start);
        }
        self.queue.backend.check_alive().and(result)
    }

    /// The failure of something that it reads.
    pub(super) fn inherited(&self) -> Option<Failure> {
        self.buffers().filter(|(_, mode)| mode.reads()).find_map(|(view, _)| view.failure())
    }

    /// Whether running it is quicker than asking another thread to.
    pub(super) fn is_tiny(&self) -> bool {
        match &self.work {
            Work::Nothing => true,
            Work::Launch(launch) => launch
                .kernel
                .cost()
                .is_some_and(|cost| launch.count().saturating_mul(cost.max(1)) <= TINY),
            _ => self.bytes() <= TINY,
        }
    }

    /// Hands it to the back end. Nothing that is empty gets there.
    pub(super) fn submit(&mut self, raw: &mut dyn RawStream) -> Result<()> {
        let mut spans = self.args.iter().filter_map(Bound::buffer).map(|(view, _)| view.span());
        // SAFETY: the stream checked that the buffers are this device's, that a launch's arguments
        // match its kernel and that a transfer's lengths agree. The queue has put this operation
        // after all that conflict with it, and keeps it, with all that it owns, until it is done.
        unsafe {
            match (&mut self.work, spans.next().filter(|span| span.bytes > 0), spans.next()) {
                (Work::Copy, Some(to), Some(from)) => raw.copy(to, from),
                (Work::Fill(value), Some(to), _) => raw.fill(to, *value),
                (Work::Clear, Some(to), _) => raw.clear(to),
                (Work::Write(staging), Some(to), _) => raw.write(to, staging.address()),
                (Work::Read(_, Some(staging)), Some(from), _) => raw.read(staging.address(), from),
                (Work::Read(landing, None), Some(from), _) => raw.read(landing.address(), from),
                (Work::Record, ..) => self.stamp(raw),
                (Work::Launch(launch), ..) => {
                    let code = launch.kernel.code()?;
                    if launch.threads.contains(&0) {
                        return Ok(());
                    }
                    let Queue { backend, abandoned, is_async, .. } = &*self.queue;
                    let (timed, bytes) =
                        (launch.timed, code.executable.scratch_bytes(launch.threads));
                    if bytes > 0 {
                        let lease = self.scratch.insert(backend.memory.lease(bytes)?);
                        lease.make_scratch(|block| raw.fill(block, Scalar::zero(Type::U8)))?;
                    }
                    let own = self.cancel.as_ref().filter(|_| !is_async);
                    let either = own.map(|own| CancelToken::either([own, abandoned]));
                    self.started = timed.then(|| raw.record(true)).transpose()?;
                    let mut args = SmallVec::<[_; USUAL_ARGS]>::new();
                    self.args.iter().for_each(|arg| args.push(arg.raw()));
                    let stop = either.as_ref().map_or(abandoned, |(either, _)| either).flag();
                    let mut raw_launch =
                        Launch::new(launch.threads, &args, &backend.info.limits, stop);
                    (raw_launch.block, raw_launch.shared_bytes) =
                        (launch.block, launch.shared_bytes);
                    raw_launch.scratch = self.scratch.as_ref().map(|lease| lease.span(0, bytes));
                    let launched = code.executor.launch(raw, &*code.executable, &raw_launch);
                    self.receipt = launched.map_err(|error| self.explain(error))?;
                    if timed { self.stamp(raw) } else { Ok(()) }
                }
                _ => Ok(()),
            }
        }
    }

    fn stamp(&self, raw: &mut dyn RawStream) -> Result<()> {
        raw.record(true).map(|event| _ = self.outcome.stamp.set(event))
    }

    /// Zeroes the new buffers that it will now never fill. Its failure hides them from the host,
    /// but later kernels on an asynchronous stream still run, and must not be led by old data.
    pub(super) fn scrub(&self, raw: &mut dyn RawStream) {
        for (view, _) in self.buffers().filter(|&(view, mode)| mode == Mode::Init && view.len > 0) {
            // SAFETY: as in `submit`.
            _ = unsafe { raw.fill(view.span(), Scalar::zero(Type::U8)) };
        }
    }

    /// Keeps a launch that has read a failed buffer from printing. A synchronous stream would not
    /// have run it, and the buffer may still hold another's old data.
    #[cold]
    pub(super) fn discard_lines(&mut self) {
        let Work::Launch(launch) = &self.work else { return };
        self.receipt.take_if(|_| {
            let kernel = launch.kernel.code().ok().and_then(|code| code.kernel.as_ref());
            kernel.is_some_and(|kernel| kernel.any(|inst| matches!(inst, Inst::Print { .. })))
        });
    }

    /// Collects the results of an operation that the device has finished.
    pub(super) fn collect(&mut self) -> Result<()> {
        if let Some(receipt) = self.receipt.take() {
            receipt.redeem().map_err(|error| self.explain(error))?;
        }
        let (backend, bytes) = (&self.queue.backend, self.bytes());
        let counters = backend.provider.counters();
        match &mut self.work {
            Work::Launch(launch) if !launch.threads.contains(&0) => {
                if let (Some(start), Some(end)) = (&self.started, self.outcome.stamp.get()) {
                    end.wait()?;
                    _ = self.outcome.elapsed.set(end.elapsed_since(&**start)?);
                }
                launch.kernel.count_run(self.outcome.elapsed.get().copied());
                counters.launches.fetch_add(1, Relaxed);
            }
            Work::Copy | Work::Transfer(_) => _ = counters.bytes_copied.fetch_add(bytes, Relaxed),
            Work::Write(_) => backend.count_upload(bytes),
            Work::Read(landing, staging) => {
                if let Some(staging) = staging {
                    let (to, from) = (landing.address(), staging.address());
                    // SAFETY: both have room for the buffer's bytes, and the device has let go.
                    unsafe { backend.context.copy_host(to, from, bytes as usize) };
                }
                counters.bytes_downloaded.fetch_add(bytes, Relaxed);
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives its outputs its `failure`, or lifts theirs from the elements that it has replaced.
    #[inline]
    pub(super) fn mark_outputs(&self, failure: Option<&Failure>) {
        for (position, arg) in self.args.iter().enumerate() {
            match arg {
                Bound::Buffer(view, mode) if mode.writes() && failure.is_some() => {
                    view.mark(failure)
                }
                Bound::Buffer(view, Mode::Overwrite) => view.mark(None),
                Bound::Buffer(view, Mode::Write) if view.failure().is_some() => {
                    self.lift(position, view)
                }
                _ => {}
            }
        }
    }

    /// Lifts failures from what a launch is sure to have written of the argument at `position`.
    #[cold]
    fn lift(&self, position: usize, view: &View) {
        let Work::Launch(Launching { kernel, threads, .. }) = &self.work else { return };
        let Some(kernel) = kernel.code().ok().and_then(|code| code.kernel.as_ref()) else { return };
        let args: Vec<_> = self.args.iter().map(Bound::number).collect();
        for run in kernel.surely_written(position, *threads, &args) {
            view.part(run.start as usize, (run.end - run.start) as usize, view.ty).mark(None);
        }
    }

    fn explain(&self, error: LaunchError) -> Error {
        match (error, &self.work) {
            (LaunchError::Other(error), _) => error,
            (LaunchError::Fault(fault), Work::Launch(launch)) => {
                launch.kernel.explain(fault, &self.args)
            }
            (LaunchError::Fault(fault), _) => Error::invalid(fault.to_string()),
        }
    }
}
