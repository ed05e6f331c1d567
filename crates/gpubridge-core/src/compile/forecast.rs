//! Whether a launch may last long enough to wake a GPU's watchdog.
//!
//! A kernel without loops or atomics takes a time that follows from its size. Any other has to be measured,
//! and a measurement then stands for later launches, unless their sizes or integer arguments are much
//! larger. The data can change too, so it stands for only so much work.

use std::collections::VecDeque;
use std::time::Duration;

use gpubridge_abstractions::Pacer;
use gpubridge_abstractions::ir::{Inst, Kernel};
use parking_lot::Mutex;

/// The instructions, over all threads, that even a small integrated GPU runs within the time of a piece.
const SHORT_INSTRUCTIONS: u64 = 1 << 30;

/// The seconds of launches that run on the word of one measurement.
const TRUSTED_SECONDS: f64 = 2.0;

/// How many measurements a kernel keeps. One step of a program may launch it in several ways.
const KEPT: usize = 8;

/// What is expected of a launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Length {
    /// It can run in one call, with nobody watching.
    Short,
    /// It needs a [`Pacer`]. This is the time that it should take at most, if there is a measurement.
    MaybeLong(Option<Duration>),
}

/// What is known of the times of one kernel's launches. A launch is described by its number of threads,
/// and by its *sizes*: the length of each buffer, and the magnitude of each integer argument.
pub(crate) struct Forecast {
    /// The most instructions that a thread runs, if the kernel's text shows that.
    instructions: Option<u64>,
    measured: Mutex<VecDeque<Measurement>>,
}

struct Measurement {
    threads: u64,
    sizes: Vec<u64>,
    seconds: f64,
    /// What is left of [`TRUSTED_SECONDS`].
    trust: f64,
}

impl Measurement {
    /// The seconds that another launch should take at most. Any size may bound two nested loops, so its
    /// growth counts twice. Nothing is gained by shrinking, since a size may bound none.
    fn scale(&self, threads: u64, sizes: impl Iterator<Item = u64>) -> f64 {
        let growth =
            |new: u64, old: u64| if new > old { new as f64 / old.max(1) as f64 } else { 1.0 };
        let of_sizes: f64 = sizes.zip(&self.sizes).map(|(new, &old)| growth(new, old)).product();
        self.seconds * growth(threads, self.threads) * of_sizes * of_sizes
    }
}

impl Forecast {
    pub(crate) fn new(kernel: &Kernel) -> Self {
        // An atomic takes as long as the other threads make it wait.
        let is_unbounded = |inst: &Inst| {
            matches!(inst, Inst::Loop { .. } | Inst::Atomic { .. } | Inst::CompareSwap { .. })
        };
        let instructions = (!kernel.any(is_unbounded)).then(|| kernel.size() as u64);
        Self { instructions, measured: Mutex::default() }
    }

    pub(crate) fn length(&self, threads: u64, sizes: impl Iterator<Item = u64> + Clone) -> Length {
        if self.instructions.is_some_and(|each| each.saturating_mul(threads) <= SHORT_INSTRUCTIONS)
        {
            return Length::Short;
        }
        let mut measured = self.measured.lock();
        let scaled = measured.iter_mut().map(|known| (known.scale(threads, sizes.clone()), known));
        let Some((seconds, nearest)) = scaled.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Length::MaybeLong(None);
        };
        if seconds <= Pacer::PIECE_TIME.as_secs_f64() && nearest.trust > 0.0 {
            nearest.trust -= seconds;
            return Length::Short;
        }
        Length::MaybeLong(Duration::try_from_secs_f64(seconds).ok())
    }

    /// Notes the time of a launch, and forgets the measurements that promised less.
    pub(crate) fn record(&self, threads: u64, sizes: impl Iterator<Item = u64>, time: Duration) {
        let sizes = Vec::from_iter(sizes);
        // A time of zero would promise the same of every launch.
        let seconds = time.max(Duration::from_micros(1)).as_secs_f64();
        let mut measured = self.measured.lock();
        measured.retain(|known| {
            known.trust > 0.0 && known.scale(threads, sizes.iter().copied()) >= seconds
        });
        measured.truncate(KEPT - 1);
        measured.push_front(Measurement { threads, sizes, seconds, trust: TRUSTED_SECONDS });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn forecast(instructions: Option<u64>) -> Forecast {
        Forecast { instructions, measured: Mutex::default() }
    }

    #[test]
    fn a_kernel_without_loops_is_measured_only_when_it_is_huge() {
        let length = |threads| forecast(Some(16)).length(threads, [].into_iter());
        assert_eq!([1 << 26, 1 << 27].map(length), [Length::Short, Length::MaybeLong(None)]);
    }

    #[test]
    fn a_measurement_stands_for_launches_that_are_not_much_larger() {
        let forecast = forecast(None);
        let length = |threads, trips| forecast.length(threads, [trips].into_iter());
        assert_eq!(length(1000, 10), Length::MaybeLong(None));
        forecast.record(1000, [10].into_iter(), MILLISECOND);
        for (threads, trips) in [(1000, 10), (1, 0), (50_000, 10), (1000, 50)] {
            assert_eq!(length(threads, trips), Length::Short);
        }
        assert_eq!(length(1_000_000, 10), Length::MaybeLong(Some(Duration::from_secs(1))));
        assert_eq!(length(1000, 1000), Length::MaybeLong(Some(Duration::from_secs(10))));
        assert_eq!(length(u64::MAX, u64::MAX), Length::MaybeLong(None));
    }

    #[test]
    fn a_kernel_is_measured_again_now_and_then_and_may_have_become_long() {
        let forecast = forecast(None);
        let length = || forecast.length(1000, [10].into_iter());
        forecast.record(1000, [10].into_iter(), MILLISECOND);
        let unwatched = (0..3000).take_while(|_| length() == Length::Short).count();
        assert!((1999..=2001).contains(&unwatched), "{unwatched}");
        assert_eq!(length(), Length::MaybeLong(Some(MILLISECOND)));
        forecast.record(1000, [10].into_iter(), 500 * MILLISECOND);
        assert_eq!(length(), Length::MaybeLong(Some(500 * MILLISECOND)));
    }

    #[test]
    fn a_counter_among_the_arguments_seldom_needs_a_measurement() {
        let (forecast, mut measurements) = (forecast(None), 0);
        for step in 0..10_000 {
            if forecast.length(1000, [step].into_iter()) != Length::Short {
                forecast.record(1000, [step].into_iter(), MILLISECOND / 10);
                measurements += 1;
            }
        }
        assert!(measurements < 10, "{measurements}");
    }
}
