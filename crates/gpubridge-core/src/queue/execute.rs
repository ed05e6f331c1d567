//! Handing a job's commands to a back end, and collecting how each ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gpubridge_abstractions::ir::{Inst, Kernel, Scalar, Type};
use gpubridge_abstractions::task::catch;
use gpubridge_abstractions::{
    self as raw, Error, Pacer, RawArg, RawEvent, RawStream, Receipt, Result,
};
use smallvec::SmallVec;

use super::Position;
use super::job::{HostWork, Job};
use super::traced::Traced;
use crate::cancel::CancelToken;
use crate::command::{Action, Argument, Command, Launch, USUAL_ARGS};
use crate::compile::Length;
use crate::failure::Failure;
use crate::memory::{HostMemory, Lease, Mode, View};
use crate::state::Progress;

/// What a command leaves behind from when it is submitted until it is done. Most leave nothing.
pub(super) type Submitted = Option<Box<Leftovers>>;

#[derive(Default)]
pub(super) struct Leftovers {
    /// Why it was not submitted, or what went wrong when it was.
    error: Option<Error>,
    pub(super) receipt: Option<Box<dyn Receipt>>,
    scratch: Option<Lease>,
    /// The events around a launch that is timed.
    events: Option<[Arc<dyn RawEvent>; 2]>,
    traced: Option<Traced>,
}

impl Job {
    /// Submits one command; on a synchronous stream, that runs it.
    #[inline]
    pub(super) fn submit(&self, command: &Command, stream: &mut dyn RawStream) -> Submitted {
        let mut left = self.traced.and_then(|enqueued| self.traced_since(enqueued, command));
        match self.check(command) {
            // The order matters: poison that is seen before the earlier jobs have retired may yet be cleared.
            Ok(())
                if !self.is_clean.get()
                    && self.sees_final_poison()
                    && command.inherited_failure().is_some() =>
            {
                self.zero_new_buffers(command, stream);
            }
            checked => {
                let call = || self.call_back_end(command, stream, &mut left);
                if let Err(error) = checked.and_then(|()| catch("a back end", call)?) {
                    left.get_or_insert_default().error = Some(self.queue.device.first_cause(error));
                    self.zero_new_buffers(command, stream);
                }
                if let Some(traced) = left.as_mut().and_then(|left| left.traced.as_mut()) {
                    traced.end(stream);
                }
            }
        }
        left
    }

    /// Whether all the work before its next command has marked its outputs, so that the poison of that
    /// command's inputs is final. An asynchronous stream marks them only when their job retires.
    #[inline]
    fn sees_final_poison(&self) -> bool {
        !self.queue.is_async
            || self.queue.retired() + 1 == self.seq
                && self.work.commands().len() == 1
                && self.work.after.iter().all(Position::is_done)
    }

    #[cold]
    fn traced_since(&self, start: Instant, command: &Command) -> Submitted {
        let traced = Some(Traced::new(self, command, start)?);
        Some(Box::new(Leftovers { traced, ..Leftovers::default() }))
    }

    /// Zeroes the new buffers that a failed command will now never fill. Poison hides them from the host,
    /// but later kernels on an asynchronous stream still run, and must not be led by old data.
    #[cold]
    fn zero_new_buffers(&self, command: &Command, stream: &mut dyn RawStream) {
        for (view, mode) in command.buffers() {
            if mode == Mode::Init && view.len > 0 && self.queue.device.check_alive().is_ok() {
                // SAFETY: as in `call_back_end`.
                _ = unsafe { stream.fill(view.span(), Scalar::zero(Type::U8)) };
            }
        }
    }

    /// Succeeds if a command may be submitted.
    #[inline]
    pub(super) fn check(&self, command: &Command) -> Result<()> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        // A callback has been called by now, so it is too late to refuse it.
        if !matches!(self.work.host, Some(HostWork::Callback(_))) {
            self.refusal()?;
        }
        if self.is_clean.get() {
            return Ok(());
        }
        command.buffers().try_for_each(|(view, _)| view.check_valid())
    }

    /// Makes the call that a command stands for. An empty span or grid never reaches the back end.
    #[inline]
    fn call_back_end(
        &self,
        command: &Command,
        stream: &mut dyn RawStream,
        left: &mut Submitted,
    ) -> Result<()> {
        if let Some(traced) = left.as_mut().and_then(|left| left.traced.as_mut()) {
            traced.begin(&self.queue.device, stream);
        }
        if let Action::Launch(launch) = &command.action {
            return self.launch(launch, &command.args, stream, left);
        }
        let mut spans = command.buffers().map(|(view, _)| view.span());
        // SAFETY: the stream checked that the buffers are this device's, and the command that their
        // lengths agree. The queue has put this job after all that it has a hazard with, and keeps
        // it, with all that it owns, until it is done.
        unsafe {
            match (&command.action, spans.next().filter(|span| span.bytes > 0), spans.next()) {
                (Action::Copy, Some(to), Some(from)) => stream.copy(to, from),
                (Action::Fill(value), Some(to), _) => stream.fill(to, *value),
                (Action::Clear, Some(to), _) => stream.clear(to),
                (Action::Upload(from), Some(to), _) => stream.write(to, from.address()),
                (Action::Download(_, Some(to)), Some(from), _) => stream.read(to.address(), from),
                (Action::Download(to, None), Some(from), _) => stream.read(to.address(), from),
                (Action::Timestamp, ..) => {
                    stream.record(true).map(|event| _ = self.outcome.timestamp.set(event))
                }
                (Action::Nothing | Action::Launch(_), ..) | (_, None, _) => Ok(()),
                (Action::Copy, _, None) => unreachable!("a copy has a source"),
            }
        }
    }

    #[inline]
    fn launch(
        &self,
        launch: &Launch,
        args: &[Argument],
        stream: &mut dyn RawStream,
        left: &mut Submitted,
    ) -> Result<()> {
        let queue = &*self.queue;
        let code = launch.kernel.code()?;
        if launch.count() == 0 {
            return Ok(());
        }
        let scratch_bytes = code.executable.scratch_bytes(launch.threads);
        if scratch_bytes > 0 {
            let lease = queue.memory.pool.lease(scratch_bytes)?;
            let lease = left.get_or_insert_default().scratch.insert(lease);
            // SAFETY: the block is this job's until it retires.
            lease.make_scratch(|block| unsafe { stream.fill(block, Scalar::zero(Type::U8)) })?;
        }
        // A kernel that is running stops only on a synchronous back end, or between two pieces.
        let either;
        let stop = match &self.cancel {
            Some(own) if !queue.is_async || self.is_paced.get() => {
                either = CancelToken::either([own, &queue.abandoned]);
                &either.0
            }
            _ => &queue.abandoned,
        };
        let mut raw_args = SmallVec::<[_; USUAL_ARGS]>::new();
        args.iter().for_each(|arg| raw_args.push(arg.raw()));
        let report = self.work.report.as_deref().filter(|_| code.executable.counts_activity());
        let report = report.map(|to| move |activity| _ = to.send((launch.count(), activity)));
        let pacer = self.is_paced.get().then(|| self.pacer(launch, args, stream, stop)).flatten();
        let mut raw = self.raw_launch(launch, &raw_args);
        raw.pacer = pacer.as_ref();
        raw.report = report.as_ref().map(|report| report as _);
        raw.stop = stop.flag();
        if let Some(lease) = left.as_ref().and_then(|left| left.scratch.as_ref()) {
            raw.scratch = Some(raw::Span { bytes: scratch_bytes, ..lease.span() });
        }

        let start = self.work.timed.then(|| stream.record(true)).transpose()?;
        // SAFETY: as in `call_back_end`; and the arguments were bound to the kernel's parameters.
        let launched = unsafe { code.executor.launch(stream, &*code.executable, &raw) };
        if let Some(receipt) = launched.map_err(|error| launch.explain(error, args))? {
            left.get_or_insert_default().receipt = Some(receipt);
        }
        if let Some(pacer) = &pacer {
            launch.record_time(args, pacer.elapsed());
        }
        if let Some(start) = start {
            left.get_or_insert_default().events = Some([start, stream.record(true)?]);
        }
        Ok(())
    }

    /// A pacer, if the launch needs one. The stream is then idle, so that only the launch is timed.
    #[cold]
    fn pacer<'a>(
        &self,
        launch: &Launch,
        args: &[Argument],
        stream: &mut dyn RawStream,
        stop: &'a CancelToken,
    ) -> Option<Pacer<'a>> {
        let device = &self.queue.device.info;
        let Length::MaybeLong(expected) = launch.length(args, device) else { return None };
        // A timed event takes no failure away from the one that ends the job.
        _ = stream.record(true).and_then(|event| event.wait());
        Some(Pacer::new(expected, device.compute_units.unwrap_or(1), stop.flag()))
    }

    /// A launch as a back end takes it, without scratch memory.
    #[inline]
    pub(super) fn raw_launch<'a>(
        &'a self,
        launch: &Launch,
        args: &'a [RawArg<'a>],
    ) -> raw::Launch<'a> {
        let limits = &self.queue.device.info.limits;
        let mut raw = raw::Launch::new(launch.threads, args, limits, self.queue.abandoned.flag());
        raw.block = launch.block;
        raw.shared_bytes = launch.shared_bytes;
        raw
    }

    /// Carries out its one command, a copy between two devices.
    pub(super) fn transfer(&self) -> Result<Submitted> {
        let command = &self.work.commands()[0];
        let views = Vec::from_iter(command.buffers().map(|(view, _)| view));
        let (Some(HostWork::Transfer(transfer)), pairs @ [[to, from], ..]) =
            (&self.work.host, views.as_chunks().0)
        else {
            unreachable!("a transfer has a target and a source")
        };
        self.check(command)?;
        let own = &self.queue.device;
        let peer = if Arc::ptr_eq(to.device(), own) { from } else { to }.device();
        let start = Instant::now();
        let copy = |[to, from]: &[&View; 2]| transfer(to, from, self.cancel.as_ref());
        let result = catch("a back end", || pairs.iter().try_for_each(copy)).flatten();
        own.check_alive().and(result.map_err(|error| peer.as_peer(error)))?;
        Ok(self.traced.and_then(|_| self.traced_since(start, command)))
    }

    /// Decides how a command that the device has finished has ended, and passes that on to its
    /// outputs. `status` is that of the event after it.
    pub(super) fn conclude(
        &self,
        command: &Command,
        mut left: Submitted,
        status: &Result<()>,
    ) -> Option<Failure> {
        let inherited = command.inherited_failure();
        let own = status.clone().and_then(|()| match &mut left {
            Some(left) => collect(command, left, inherited.is_some()),
            None => Ok(None),
        });
        let own = own.map(|elapsed| self.succeed(command, elapsed));
        let failure = match (self.queue.device.note_loss(own), inherited) {
            (Err(error @ Error::DeviceLost(_)), _) | (Err(error), None) => Some(self.fail(error)),
            // An error of its own may only come from having read poisoned data.
            (_, inherited) => inherited,
        };
        command.mark_outputs(failure.as_ref());
        if let Some(failure) = &failure {
            _ = self.outcome.failure.set(failure.clone());
        }
        if let Some(traced) = left.and_then(|left| left.traced) {
            traced.finish(self, failure.is_some());
        }
        failure
    }

    /// The failure for a command's own error. One cause that stops several commands is one failure.
    #[cold]
    fn fail(&self, error: Error) -> Failure {
        let known = self.outcome.failure.get().filter(|first| first.report().error == error);
        known.cloned().unwrap_or_else(|| {
            self.queue.device.counters().failures.fetch_add(1, Relaxed);
            Failure::new(error)
        })
    }

    /// Ends a command that has succeeded: counts it, and moves a staged download to its target.
    #[inline]
    pub(super) fn succeed(&self, command: &Command, elapsed: Option<Duration>) {
        let device = &*self.queue.device;
        if let Some(time) = elapsed {
            self.outcome.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        }
        let counters = device.counters();
        let (counter, amount) = match &command.action {
            Action::Launch(launch) if launch.count() > 0 => {
                launch.kernel.count_run(elapsed);
                (&counters.launches, 1)
            }
            Action::Copy => (&counters.bytes_copied, command.bytes()),
            Action::Upload(_) => (&counters.bytes_uploaded, command.bytes()),
            Action::Download(to, staging) => {
                if let Some(from) = staging {
                    let bytes = command.bytes() as usize;
                    // SAFETY: both have room for the buffer's bytes, and the device has finished.
                    unsafe { device.context.copy_host(to.address(), from.address(), bytes) };
                }
                (&counters.bytes_downloaded, command.bytes())
            }
            _ => return,
        };
        counter.fetch_add(amount, Relaxed);
    }
}

/// Takes the results of a command from the back end, and gives its time if it was timed.
fn collect(command: &Command, left: &mut Leftovers, read_poison: bool) -> Result<Option<Duration>> {
    left.error.take().map_or(Ok(()), Err)?;
    if let (Some(receipt), Some(launch)) = (left.receipt.take(), command.launch()) {
        let prints = |kernel: &Kernel| kernel.any(|inst| matches!(inst, Inst::Print { .. }));
        // A synchronous stream would not have run it, and its lines may show old data.
        if !(read_poison && launch.kernel.ir().is_some_and(prints)) {
            receipt.redeem().map_err(|error| launch.explain(error, &command.args))?;
        }
    }
    let Some([start, end]) = &left.events else { return Ok(None) };
    end.wait()?;
    end.elapsed_since(&**start).map(Some)
}
