//! The profiler: repeated, timed launches of one call, set against what the device can do.

mod peaks;
mod samples;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use self::peaks::Peaks;
pub use self::samples::Samples;
use crate::cancel::park_on;
use crate::ir::{Counts, Scalar};
use crate::memory::{Mode, View};
use crate::queue::{Bound, Bounds, Launching, Work};
use crate::{Call, Error, Grid, Result, Stream};

/// How often to run a kernel that is profiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// Runs that are not timed; 3 by default.
    pub warm_up: usize,
    /// Runs that are; 100 by default.
    pub iterations: usize,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self { warm_up: 3, iterations: 100 }
    }
}

impl ProfileOptions {
    /// Sets [`warm_up`](field@Self::warm_up).
    #[must_use]
    pub fn warm_up(self, warm_up: usize) -> Self {
        Self { warm_up, ..self }
    }

    /// Sets [`iterations`](field@Self::iterations).
    #[must_use]
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }
}

/// What holds a kernel back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bottleneck {
    /// At the device's peaks, its bytes take longer than its arithmetic.
    Memory,
    /// At the device's peaks, its arithmetic takes longer than its bytes.
    Arithmetic,
    /// It takes less than twice as long as a kernel that does nothing.
    Launch,
}

impl std::fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["memory", "arithmetic", "launch"][*self as usize])
    }
}

/// What the profiler found. Every figure is measured, counted or queried; the rest are `None`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The kernel's name.
    pub name: Arc<str>,
    /// The threads of a launch.
    pub threads: u64,
    /// Each run's time, by the device's clock.
    pub kernel: Samples,
    /// The rest of each run, by the host's: from enqueuing to the start, and from the end to the waiter.
    pub queue: Samples,
    /// What compiling or loading it took, whenever that happened.
    pub compile_time: Duration,
    /// The work in one launch.
    pub counts: Counts,
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// The share of a compute unit's threads that can be resident at once, from 0 to 1.
    pub occupancy: Option<f64>,
    /// The time of a kernel that does nothing.
    pub empty_launch: Duration,
    /// The gigabytes a second that the device streams through as much memory as the kernel moves.
    pub peak_gb_per_s: Option<f64>,
    /// The GFLOP/s of its multiply-adds: on `f64` if the kernel computes in that, else on `f32`.
    pub peak_gflop_per_s: Option<f64>,
    /// What holds the kernel back.
    pub bottleneck: Option<Bottleneck>,
}

impl Profile {
    /// Gigabytes a second, in the median run.
    pub fn gb_per_s(&self) -> Option<f64> {
        rate(self.counts.bytes?, self.kernel.median())
    }

    /// Billions of floating-point operations a second, in the median run.
    pub fn gflop_per_s(&self) -> Option<f64> {
        rate(self.counts.flops?, self.kernel.median())
    }
}

/// Billions a second, unless the clock is too coarse to tell.
fn rate(count: u64, time: Duration) -> Option<f64> {
    (!time.is_zero()).then(|| count as f64 / time.as_nanos() as f64)
}

impl Stream {
    /// Times a call many times, and finds what holds it back. It blocks until it is done.
    ///
    /// No argument changes: each run writes to copies, and starts from the same contents.
    ///
    /// ```
    /// use gpubridge_core::{ProfileOptions, prelude::*};
    ///
    /// #[kernel]
    /// fn double(y: &mut [f32]) {
    ///     y[thread::global_x()] *= 2.0;
    /// }
    /// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
    /// let mut y = stream.full(1000, 1.0f32)?;
    /// let profile = stream.profile(1000, double(&mut y), ProfileOptions::default())?;
    /// println!("{:?}, bound by {:?}", profile.kernel.median(), profile.bottleneck);
    /// assert_eq!((profile.counts.flops, profile.counts.bytes), (Some(1000), Some(8000)));
    /// assert_eq!(stream.download(&y).wait()?, [1.0; 1000]);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    pub fn profile(
        &self,
        grid: impl Into<Grid>,
        call: Call<'_>,
        options: ProfileOptions,
    ) -> Result<Profile> {
        Trial::new(self, grid.into(), call)?.profile(options)
    }
}

/// A launch that can be repeated without a trace in the user's buffers.
pub(crate) struct Trial {
    stream: Stream,
    launch: Launching,
    args: Bounds,
    /// Each copy that the kernel updates, and its original.
    updated: Vec<[View; 2]>,
}

impl Trial {
    pub(crate) fn new(stream: &Stream, grid: Grid, call: Call<'_>) -> Result<Self> {
        stream.check()?;
        let ((launch, mut args), mut updated) = (stream.prepare(grid, call, true)?, Vec::new());
        for arg in &mut args {
            let Bound::Buffer(view, mode) = arg else { continue };
            view.check_device(stream.device())?;
            if mode.writes() {
                // One that the kernel never reads needs no contents.
                let copy = View::allocate(stream.device(), view.ty, view.len)?;
                let original = std::mem::replace(view, copy.clone());
                updated.extend(mode.reads().then_some([copy, original]));
            }
        }
        Ok(Self { stream: stream.clone(), launch, args, updated })
    }

    /// Runs it once, on an idle stream, and gives the device's time and the rest of the host's.
    fn run(&self) -> Result<(Duration, Duration)> {
        self.stream.admit()?;
        for [copy, original] in self.updated.iter().cloned() {
            let args = vec![Bound::Buffer(copy, Mode::Init), Bound::Buffer(original, Mode::Read)];
            self.stream.enqueue(Work::Copy, args)?;
        }
        self.stream.enqueue(Work::Nothing, Bounds::new())?.wait()?;
        let (work, args, start) =
            (Work::Launch(self.launch.clone()), self.args.clone(), Instant::now());
        let completion = self.stream.enqueue(work, args)?;
        completion.wait()?;
        let kernel = completion.outcome.elapsed.get().copied().unwrap_or_default();
        Ok((kernel, start.elapsed().saturating_sub(kernel)))
    }

    fn sample(&self, options: ProfileOptions) -> Result<[Samples; 2]> {
        if options.iterations == 0 {
            return Err(Error::invalid("a profile needs at least one iteration"));
        }
        park_on(None, self.stream.cancel_token(), |waker| self.launch.kernel.poll(waker))?;
        (0..options.warm_up).try_for_each(|_| self.run().map(drop))?;
        let (kernel, queue) = (0..options.iterations).map(|_| self.run()).collect::<Result<_>>()?;
        Ok([kernel, queue].map(Samples::new))
    }

    fn counts(&self) -> Result<Counts> {
        let value = |arg: &Bound| match arg {
            Bound::Scalar(value) => *value,
            Bound::Buffer(view, _) => Scalar::from(view.len as u64),
        };
        let args: Vec<_> = self.args.iter().map(value).collect();
        let code = self.launch.kernel.code()?;
        let kernel = code.with_math.as_deref().or(code.kernel.as_deref());
        Ok(kernel.map(|kernel| kernel.count(self.launch.threads, &args)).unwrap_or_default())
    }

    pub(crate) fn profile(self, options: ProfileOptions) -> Result<Profile> {
        let _span = tracing::debug_span!("profile", kernel = &*self.launch.kernel.name).entered();
        let ([kernel, queue], counts) = (self.sample(options)?, self.counts()?);
        let Self { stream, launch, args, updated } = self;
        // The peaks need their memory.
        drop((args, updated));

        let peaks = &stream.device().backend().peaks;
        let empty_launch = peaks.empty_launch(&stream)?;
        let bandwidth = counts.bytes.map(|bytes| peaks.bandwidth(&stream, bytes));
        let peak_gb_per_s = bandwidth.transpose()?.flatten();
        let wide = counts.instructions.is_some_and(|[wide, _]| wide > 0);
        let single = peaks.arithmetic(&stream, false)?;
        let peak_gflop_per_s = if wide { peaks.arithmetic(&stream, true)? } else { single };

        let compare = || {
            let [wide, rest] = counts.instructions?;
            // A peak counts two operations for each instruction.
            let arithmetic = 2.0 * (wide as f64 / peak_gflop_per_s? + rest as f64 / single?);
            let is_memory = counts.bytes? as f64 / peak_gb_per_s? > arithmetic;
            Some(if is_memory { Bottleneck::Memory } else { Bottleneck::Arithmetic })
        };
        let is_short = kernel.median() < 2 * empty_launch;
        let code = launch.kernel.code()?;
        let resources = code.executable.resources(launch.block);
        Ok(Profile {
            name: launch.kernel.name.clone(),
            threads: launch.threads.iter().product(),
            kernel,
            queue,
            compile_time: code.time,
            counts,
            registers: resources.registers,
            occupancy: resources.occupancy,
            empty_launch,
            peak_gb_per_s,
            peak_gflop_per_s,
            bottleneck: if is_short { Some(Bottleneck::Launch) } else { compare() },
        })
    }
}
