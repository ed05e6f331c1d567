//! Work that can be repeated and timed, without a trace in the user's buffers.

use std::time::{Duration, Instant};

use super::{ProfileOptions, Samples};
use crate::cancel::park_on;
use crate::expr::{Tape, Term};
use crate::ir::Counts;
use crate::memory::{Mode, View};
use crate::operation::Recording;
use crate::queue::{Bound, Bounds, Launching, Work};
use crate::{Call, Completion, Error, Grid, Result, Stream, Type};

pub(crate) struct Trial {
    pub(super) stream: Stream,
    /// What each run starts from. It is not timed.
    setup: Vec<(Work, Bounds)>,
    steps: Vec<(Work, Bounds)>,
}

impl Trial {
    /// A call, as it is.
    pub(super) fn in_place(stream: &Stream, grid: Grid, call: Call<'_>) -> Result<Self> {
        stream.check()?;
        let (launch, args) = stream.prepare(grid, call, true)?;
        let mut buffers = args.iter().filter_map(Bound::buffer);
        buffers.try_for_each(|(view, _)| view.check_device(stream.device()))?;
        let steps = vec![(Work::Launch(launch), args)];
        Ok(Self { stream: stream.clone(), setup: Vec::new(), steps })
    }

    /// A call, with copies in place of its outputs.
    pub(crate) fn new(stream: &Stream, grid: Grid, call: Call<'_>) -> Result<Self> {
        let mut trial = Self::in_place(stream, grid, call)?;
        for arg in &mut trial.steps[0].1 {
            let Bound::Buffer(view, mode) = arg else { continue };
            if mode.writes() {
                let copy = View::allocate(stream.device(), view.ty, view.len)?;
                let original = Bound::Buffer(std::mem::replace(view, copy.clone()), Mode::Read);
                // One that the kernel never reads needs no contents.
                let restore = (Work::Copy, vec![Bound::Buffer(copy, Mode::Init), original]);
                trial.setup.extend(mode.reads().then_some(restore));
            }
        }
        Ok(trial)
    }

    pub(super) fn of_expr(stream: &Stream, term: &Term, ty: Type) -> Result<Self> {
        stream.check()?;
        let output = View::allocate(stream.device(), ty, Tape::record(term, None).len()?)?;
        let mut recording = Recording::default();
        recording.eval(stream, output, term)?;
        Ok(Self { stream: stream.clone(), setup: Vec::new(), steps: recording.steps })
    }

    pub(super) fn launches(&self) -> impl Iterator<Item = (&Launching, &Bounds)> {
        self.steps.iter().filter_map(|(work, args)| match work {
            Work::Launch(launch) => Some((launch, args)),
            _ => None,
        })
    }

    fn enqueue(&self, steps: &[(Work, Bounds)]) -> Result<Vec<Completion>> {
        let again = |(work, args): &(Work, Bounds)| {
            let work = match work {
                Work::Launch(launch) => Work::Launch(Launching { timed: true, ..launch.clone() }),
                Work::Nothing => Work::Nothing,
                Work::Copy => Work::Copy,
                Work::Clear => Work::Clear,
                Work::Fill(value) => Work::Fill(*value),
                _ => return Err(Error::invalid("work with steps on the host cannot be profiled")),
            };
            self.stream.enqueue(work, args.clone())
        };
        steps.iter().map(again).collect()
    }

    /// Runs it once, on an idle stream, and gives the device's time and the rest of the host's.
    fn run(&self) -> Result<(Duration, Duration)> {
        self.stream.admit()?;
        self.enqueue(&self.setup)?;
        self.stream.enqueue(Work::Nothing, Bounds::new())?.wait()?;
        let start = Instant::now();
        let completions = self.enqueue(&self.steps)?;
        completions.iter().try_for_each(Completion::wait)?;
        let kernel = completions.iter().filter_map(|done| done.outcome.elapsed.get()).sum();
        Ok((kernel, start.elapsed().saturating_sub(kernel)))
    }

    /// The times on the device, and those off it.
    pub(super) fn sample(&self, options: ProfileOptions) -> Result<[Samples; 2]> {
        if options.iterations == 0 {
            return Err(Error::invalid("a profile needs at least one iteration"));
        }
        for (launch, _) in self.launches() {
            park_on(None, self.stream.cancel_token(), |waker| launch.kernel.poll(waker))?;
        }
        (0..options.warm_up).try_for_each(|_| self.run().map(drop))?;
        let (kernel, queue) = (0..options.iterations).map(|_| self.run()).collect::<Result<_>>()?;
        Ok([kernel, queue].map(Samples::new))
    }

    pub(super) fn counts(&self) -> Result<Counts> {
        let mut all = Vec::new();
        for (launch, args) in self.launches() {
            let (code, args) =
                (launch.kernel.code()?, Vec::from_iter(args.iter().map(Bound::number)));
            let kernel = code.with_math.as_deref().or(code.kernel.as_deref());
            all.push(kernel.map(|kernel| kernel.count(launch.threads, &args)).unwrap_or_default());
        }
        let (mut total, sum) = (Counts::default(), |sum: [u64; 2], more: Counts| {
            more.instructions.map(|[wide, rest]| [sum[0] + wide, sum[1] + rest])
        });
        total.bytes = all.iter().map(|counts| counts.bytes).sum();
        total.flops = all.iter().map(|counts| counts.flops).sum();
        total.instructions = all.into_iter().try_fold([0; 2], sum);
        Ok(total)
    }
}
