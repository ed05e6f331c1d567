//! Running a long launch in pieces, on a GPU whose system resets it if one call lasts too long.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Acquire};
use std::time::{Duration, Instant};

use crate::{Error, GridPlan, Result};

/// The most by which a piece is larger than the one before it.
const GROWTH: u64 = 4;

/// Blocks that end quickly may be followed by slow ones, as the sky is by the scene in a path tracer. So
/// however quick the pieces have been, they grow to no more than this share of the launch.
const LARGEST_SHARE: u64 = 64;

/// How many of the smallest pieces fill a GPU. Pieces can always grow so far.
const FULL_LOAD: u64 = 8;

/// Divides one launch into runs of blocks, and sizes each run by the time that the one before it took.
/// Blocks do not depend on each other, so the results are those of a single call.
///
/// It reads the host's clock, since not every queue can time its commands and not every driver's clock is
/// right. The host's time is never less than the device's, so a mistake makes pieces smaller.
#[derive(Debug)]
pub struct Pacer<'a> {
    expected: Option<Duration>,
    compute_units: u32,
    stop: &'a AtomicBool,
    elapsed: Cell<Duration>,
}

impl<'a> Pacer<'a> {
    /// How long a piece should take. Linux's i915 driver allows 640 ms, and Windows 2 s.
    pub const PIECE_TIME: Duration = Duration::from_millis(100);

    /// The threads for each compute unit in the smallest piece. A smaller one would leave units idle,
    /// and end no sooner.
    pub const THREADS_PER_UNIT: u64 = 256;

    /// A pacer for a launch that is `expected` to take at most so long, if anything is known of that.
    /// No piece starts once `stop` is set.
    pub fn new(expected: Option<Duration>, compute_units: u32, stop: &'a AtomicBool) -> Self {
        Self { expected, compute_units: compute_units.max(1), stop, elapsed: Cell::default() }
    }

    /// Runs all the blocks of `plan`, in order. `run` submits the [pieces](GridPlan::pieces_of) of a range
    /// of them, and waits until they are done.
    pub fn run(
        &self,
        plan: &GridPlan,
        mut run: impl FnMut(Range<u64>) -> Result<()>,
    ) -> Result<()> {
        self.run_timed(plan, |blocks| {
            let start = Instant::now();
            run(blocks).map(|()| start.elapsed())
        })
    }

    /// The time that all its pieces have taken.
    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    fn run_timed(
        &self,
        plan: &GridPlan,
        mut run: impl FnMut(Range<u64>) -> Result<Duration>,
    ) -> Result<()> {
        let total: u64 = plan.blocks.iter().product();
        let block_threads = plan.block.iter().product::<u32>().into();
        let least = u64::from(self.compute_units) * Self::THREADS_PER_UNIT.div_ceil(block_threads);
        let mut size = self.expected.map_or(0, |time| blocks_that_fit(total, time)).max(least);
        let most = size.max(total / LARGEST_SHARE).max(FULL_LOAD * least);
        let mut done = 0;
        while done < total {
            if self.stop.load(Acquire) {
                return Err(Error::Cancelled);
            }
            size = size.min(total - done);
            let time = run(done..done + size)?;
            self.elapsed.set(self.elapsed() + time);
            done += size;
            size = blocks_that_fit(size, time).min(size.saturating_mul(GROWTH)).clamp(least, most);
        }
        Ok(())
    }
}

/// The blocks for one piece, if so many `blocks` take this `time`.
fn blocks_that_fit(blocks: u64, time: Duration) -> u64 {
    (blocks as f64 * Pacer::PIECE_TIME.div_duration_f64(time)) as u64
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Release;

    use super::*;
    use crate::Limits;

    const UNITS: u32 = 20;
    const LIMIT: Duration = Duration::from_millis(640);

    fn plan(blocks: u64) -> GridPlan {
        GridPlan::new([256 * blocks, 1, 1], None, &Limits::default()).unwrap()
    }

    /// The time of each piece on a model of a GPU, where each block adds its own microseconds.
    fn times(blocks: u64, expected: Option<Duration>, cost: impl Fn(u64) -> u64) -> Vec<Duration> {
        let (stop, mut next, mut times) = (AtomicBool::new(false), 0, Vec::new());
        let pacer = Pacer::new(expected, UNITS, &stop);
        let run = |range: Range<u64>| {
            assert_eq!(std::mem::replace(&mut next, range.end), range.start);
            times.push(Duration::from_micros(range.map(&cost).sum()));
            Ok(times[times.len() - 1])
        };
        pacer.run_timed(&plan(blocks), run).unwrap();
        assert_eq!((next, pacer.elapsed()), (blocks, times.iter().sum()));
        times
    }

    #[test]
    fn a_minute_of_even_work_runs_in_pieces_of_the_wanted_time() {
        let times = times(60_000, None, |_| 1000);
        assert_eq!(times.iter().max(), Some(&Pacer::PIECE_TIME));
        assert!(times.len() < 605, "{}", times.len());
    }

    #[test]
    fn uneven_work_stays_under_the_limit() {
        let idle_start = times(100_000, None, |block| if block < 50_000 { 0 } else { 300 });
        let rising = times(100_000, None, |block| block / 20);
        let underrated = times(100_000, Some(Duration::from_secs(4)), |_| 200);
        for times in [idle_start, rising, underrated] {
            assert!(times.iter().all(|&time| time < LIMIT), "{times:?}");
        }
    }

    #[test]
    fn an_expected_time_saves_the_small_pieces() {
        assert_eq!(times(100_000, Some(Duration::from_millis(90)), |_| 1).len(), 1);
        assert_eq!(times(100_000, Some(Duration::from_millis(400)), |_| 4).len(), 4);
        assert_eq!(times(100_000, Some(Duration::ZERO), |_| 0).len(), 1);
    }

    #[test]
    fn slow_blocks_still_occupy_every_unit() {
        assert_eq!(times(10 * u64::from(UNITS), None, |_| 1_000_000).len(), 10);
    }

    #[test]
    fn no_piece_starts_after_a_cancellation() {
        let (stop, mut pieces) = (AtomicBool::new(false), 0);
        let ended = Pacer::new(None, UNITS, &stop).run(&plan(1000), |_| {
            pieces += 1;
            stop.store(true, Release);
            Ok(())
        });
        assert_eq!((ended, pieces), (Err(Error::Cancelled), 1));
    }
}
