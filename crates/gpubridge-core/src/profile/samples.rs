//! Statistics of repeated timings.

use std::time::Duration;

/// The times of one or more runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub(super) fn new(mut times: Vec<Duration>) -> Self {
        times.sort_unstable();
        Self(times)
    }

    /// All of them, shortest first.
    pub fn sorted(&self) -> &[Duration] {
        &self.0
    }

    /// The shortest.
    pub fn min(&self) -> Duration {
        self.percentile(0.0)
    }

    /// The longest.
    pub fn max(&self) -> Duration {
        self.percentile(100.0)
    }

    /// The middle one, or the mean of the middle two.
    pub fn median(&self) -> Duration {
        self.percentile(50.0)
    }

    /// Their mean.
    pub fn mean(&self) -> Duration {
        self.0.iter().sum::<Duration>().div_f64(self.0.len() as f64)
    }

    /// The sample standard deviation, or zero for a single run.
    pub fn deviation(&self) -> Duration {
        let mean = self.mean();
        let squares: f64 = self.0.iter().map(|t| t.abs_diff(mean).as_secs_f64().powi(2)).sum();
        Duration::from_secs_f64((squares / (self.0.len() - 1).max(1) as f64).sqrt())
    }

    /// The time below which `percent` of them lie, from 0 to 100. Between two runs it is
    /// interpolated, as NumPy does.
    pub fn percentile(&self, percent: f64) -> Duration {
        let share = if percent > 0.0 { percent.min(100.0) / 100.0 } else { 0.0 };
        let place = share * (self.0.len() - 1) as f64;
        let [below, above] = [place.floor(), place.ceil()].map(|i| self.0[i as usize]);
        below + (above - below).mul_f64(place.fract())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_follow_their_definitions() {
        let s = Samples::new([9, 2, 4, 4, 7, 5, 4, 5].map(Duration::from_secs).into());
        let figures = [s.min(), s.median(), s.mean(), s.percentile(90.0), s.max(), s.deviation()];
        assert_eq!(
            figures.map(|t| (t.as_micros() + 500) / 1000),
            [2000, 4500, 5000, 7600, 9000, 2138]
        );
        let one = Samples::new(vec![Duration::MAX / 2]);
        assert_eq!((one.percentile(f64::NAN), one.percentile(1e9)), (one.min(), one.min()));
    }
}
