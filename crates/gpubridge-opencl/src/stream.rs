//! An in-order command queue.

use std::mem;
use std::ptr::null;
use std::sync::{Arc, OnceLock};

use gpubridge_abstractions::ir::Scalar;
use gpubridge_abstractions::{Error, NativeHandle, RawEvent, RawStream, Result, Span, downcast};
use opencl3::command_queue as cl;
use opencl3::event::release_event;
use opencl3::types::{CL_NON_BLOCKING, cl_command_queue, cl_event};

use crate::context::Shared;
use crate::driver::{Handle, as_out_of_memory, call};
use crate::event::{Command, OpenClEvent};
use crate::memory::Use;

/// The most bytes for one fill. From 2³¹ on, NVIDIA's driver hangs or fills too little.
const MAX_FILL: usize = 1 << 30;

pub(crate) struct OpenClStream {
    pub(crate) context: Arc<Shared>,
    pub(crate) queue: Arc<Handle>,
    /// The commands since the last event that was not timed.
    pending: Vec<Arc<Command>>,
}

/// A value as the device stores it, in the first bytes.
pub(crate) fn scalar_bytes(value: Scalar) -> [u8; 8] {
    let unused = if cfg!(target_endian = "big") { 64 - 8 * value.ty().size() } else { 0 };
    (value.bits() << unused).to_ne_bytes()
}

impl OpenClStream {
    pub(crate) fn new(context: Arc<Shared>, queue: Arc<Handle>) -> Self {
        Self { context, queue, pending: Vec::new() }
    }

    /// Enqueues a command with the call named `name`, after those of other queues that it conflicts
    /// with.
    ///
    /// # Safety
    /// `enqueue` gives the command's event.
    pub(crate) unsafe fn enqueue(
        &mut self,
        name: &'static str,
        uses: &[Use<'_>],
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<Arc<Command>> {
        let _submitting = self.context.handle.submitting.lock();
        let mut conflicts = Vec::new();
        uses.iter().for_each(|using| using.conflicts(&self.queue, &mut conflicts));
        conflicts.iter().try_for_each(|command| self.wait_for(command))?;

        let bytes = uses.iter().map(|using| using.memory.bytes).max().unwrap_or(0);
        // SAFETY: the caller's guarantee.
        let event = unsafe { Handle::new(name, || enqueue(self.queue.raw()), release_event) };
        let event = event.map_err(|error| as_out_of_memory(error, bytes))?;
        let queue = Arc::downgrade(&self.queue);
        let command =
            Arc::new(Command { event, call: name, bytes, queue, compiles: OnceLock::new() });
        uses.iter().for_each(|using| using.record(&self.queue, &command));
        self.pending.push(command.clone());
        Ok(command)
    }

    /// Holds back later commands until one of another queue is over.
    pub(crate) fn wait_for(&self, command: &Command) -> Result<()> {
        command.flush()?;
        let (queue, event) = (self.queue.raw(), command.event.raw());
        // SAFETY: the list is of one event, of the same context, and the call gives a new event.
        let barrier = unsafe {
            let enqueue = || cl::enqueue_barrier_with_wait_list(queue, 1, &event);
            Handle::new("clEnqueueBarrierWithWaitList", enqueue, release_event)
        };
        barrier.map(drop)
    }

    pub(crate) fn flush(&self) -> Result<()> {
        call("clFlush", || cl::flush(self.queue.raw()))
    }

    /// Runs `submit`, which may enqueue several commands. If it fails, none of them is left running.
    pub(crate) fn enqueue_all<T>(
        &mut self,
        submit: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.pending.len();
        submit(self).inspect_err(|_| {
            // The next event reports how they ended.
            self.pending[before..].iter().for_each(|command| _ = command.wait());
        })
    }

    /// Copies `bytes` between two memory objects, each given with an offset.
    ///
    /// # Safety
    /// The ranges are within their objects, and do not overlap.
    pub(crate) unsafe fn copy_objects(
        &mut self,
        uses: &[Use<'_>],
        (to, to_offset): (&Handle, u64),
        (from, from_offset): (&Handle, u64),
        bytes: u64,
    ) -> Result<()> {
        let [to_offset, from_offset, bytes] = [to_offset, from_offset, bytes].map(|n| n as usize);
        let (to, from) = (to.raw(), from.raw());
        // SAFETY: the caller's guarantee.
        unsafe {
            self.enqueue("clEnqueueCopyBuffer", uses, |queue| {
                cl::enqueue_copy_buffer(queue, from, to, from_offset, to_offset, bytes, 0, null())
            })?;
        }
        Ok(())
    }

    /// Copies `bytes` of a memory object to the host.
    ///
    /// # Safety
    /// `to` has room for them until the command is over.
    pub(crate) unsafe fn read_object(
        &mut self,
        uses: &[Use<'_>],
        to: *mut u8,
        (from, offset): (&Handle, u64),
        bytes: u64,
    ) -> Result<Arc<Command>> {
        let (from, offset, bytes, to) = (from.raw(), offset as usize, bytes as usize, to.cast());
        // SAFETY: the caller's guarantee.
        unsafe {
            self.enqueue("clEnqueueReadBuffer", uses, |queue| {
                cl::enqueue_read_buffer(queue, from, CL_NON_BLOCKING, offset, bytes, to, 0, null())
            })
        }
    }

    fn marker(&mut self) -> Result<Arc<Command>> {
        // SAFETY: a marker touches nothing.
        unsafe {
            self.enqueue("clEnqueueMarkerWithWaitList", &[], |queue| {
                cl::enqueue_marker_with_wait_list(queue, 0, null())
            })
        }
    }
}

// SAFETY: the queue is in order, and an event waits for every command before it.
unsafe impl RawStream for OpenClStream {
    fn is_async(&self) -> bool {
        true
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        self.queue.native()
    }

    unsafe fn copy(&mut self, to: Span<'_>, from: Span<'_>) -> Result<()> {
        let uses @ [target, source] = [Use::new(to, true)?, Use::new(from, false)?];
        let target = (&target.memory.handle, to.offset);
        // SAFETY: the caller's guarantees are the same.
        unsafe { self.copy_objects(&uses, target, (&source.memory.handle, from.offset), to.bytes) }
    }

    unsafe fn fill(&mut self, to: Span<'_>, value: Scalar) -> Result<()> {
        let (target, one) = (Use::new(to, true)?, scalar_bytes(value));
        // Drivers store a pattern at a time, so it is as long as they and the span allow.
        let pattern: [u8; 128] = std::array::from_fn(|i| one[i % value.ty().size()]);
        let size = 1 << (to.offset | to.bytes | 128).trailing_zeros();
        let (memory, pattern) = (target.memory.handle.raw(), pattern.as_ptr().cast());
        let end = (to.offset + to.bytes) as usize;
        let fill_from = |stream: &mut Self, at: usize| {
            let bytes = MAX_FILL.min(end - at);
            // SAFETY: that is a whole number of patterns, and the driver copies the pattern at once.
            unsafe {
                stream.enqueue("clEnqueueFillBuffer", &[target], |queue| {
                    cl::enqueue_fill_buffer(queue, memory, pattern, size, at, bytes, 0, null())
                })
            }
        };
        let mut starts = (to.offset as usize..end).step_by(MAX_FILL);
        self.enqueue_all(|stream| starts.try_for_each(|at| fill_from(stream, at).map(drop)))
    }

    unsafe fn write(&mut self, to: Span<'_>, from: *const u8) -> Result<()> {
        let (target, from) = (Use::new(to, true)?, from.cast());
        let (memory, offset, bytes) =
            (target.memory.handle.raw(), to.offset as usize, to.bytes as usize);
        // SAFETY: the caller keeps the host's bytes alive until the command is over.
        let command = unsafe {
            self.enqueue("clEnqueueWriteBuffer", &[target], |queue| {
                cl::enqueue_write_buffer(
                    queue,
                    memory,
                    CL_NON_BLOCKING,
                    offset,
                    bytes,
                    from,
                    0,
                    null(),
                )
            })
        };
        command.map(drop)
    }

    unsafe fn read(&mut self, to: *mut u8, from: Span<'_>) -> Result<()> {
        let source = Use::new(from, false)?;
        let object = (&source.memory.handle, from.offset);
        // SAFETY: the caller's guarantees are the same.
        unsafe { self.read_object(&[source], to, object, from.bytes) }.map(drop)
    }

    fn record(&mut self, timed: bool) -> Result<Arc<dyn RawEvent>> {
        // The last command's own event saves a marker. It may have ended long ago, so it cannot give a time.
        let last = match self.pending.last() {
            Some(last) if !timed => last.clone(),
            _ => self.marker()?,
        };
        self.flush()?;
        let platform = &self.context.device.platform;
        // Core learns how work ended from the events that are not timed, so those keep the commands.
        if timed {
            return Ok(Arc::new(OpenClEvent { earlier: Vec::new(), last, platform }));
        }
        self.pending.pop();
        Ok(Arc::new(OpenClEvent { earlier: mem::take(&mut self.pending), last, platform }))
    }

    fn synchronize(&mut self) -> Result<()> {
        let finished = call("clFinish", || cl::finish(self.queue.raw())).map_err(Error::fatal);
        // Waiting for each command shows the same, and with a more exact error.
        let finished = if self.pending.is_empty() { finished } else { Ok(()) };
        self.pending.drain(..).map(|command| command.wait()).fold(finished, Result::and)
    }

    fn wait_event(&mut self, event: &dyn RawEvent) -> Result<()> {
        let last = &downcast::<OpenClEvent>(event)?.last;
        if last.has_ended() {
            return Ok(());
        }
        // The barrier is not among the pending commands, so a marker makes the next event wait for it.
        self.wait_for(last)?;
        self.marker().map(drop)
    }
}
