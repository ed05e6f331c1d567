//! Every `f32`, for a function of one argument.
//!
//! The reference is the costly part. So for each run of neighbouring floats it is first estimated,
//! and only results that the estimate puts near the worst so far are judged in full.

use std::array::from_fn;

use gpubridge_ir::MathFn;

use crate::measure::{Worst, evaluate};
use crate::reference::double;

const RUN: usize = 256;

/// Estimates are good to a hundredth of an ULP. A NaN stands for no estimate.
type Estimates = [f64; RUN];

/// A parabola through the reference, if that is smooth enough for it to fit at two more points.
fn interpolate(reference: impl Fn(usize) -> f64) -> Option<Estimates> {
    let (first, middle, last) = (reference(0), reference(127), reference(254));
    let (slope, bend) =
        ((last - first) / 254.0, (last - 2.0 * middle + first) / (2.0 * 127.0 * 127.0));
    let at = |i: usize| middle + (i as f64 - 127.0) * (slope + (i as f64 - 127.0) * bend);
    let tolerance = first.abs().min(last.abs()) * 2e-10;
    let fits = |i| (at(i) - reference(i)).abs() <= tolerance;
    (first * last > 0.0 && fits(54) && fits(201)).then(|| from_fn(at))
}

/// The sines and cosines of the distances within a run, for the addition formulas.
struct Turns {
    spacing: f64,
    sin_cos: [(f64, f64); RUN],
}

impl Turns {
    fn estimate(&mut self, function: MathFn, xs: &[f32; RUN]) -> Estimates {
        let spacing = f64::from(xs[1] - xs[0]);
        if spacing != self.spacing {
            *self = Self { spacing, sin_cos: from_fn(|i| (i as f64 * spacing).sin_cos()) };
        }
        let (sin, cos) = f64::from(xs[0]).sin_cos();
        self.sin_cos.map(|(s, c)| {
            let (sin, cos) = (sin * c + cos * s, cos * c - sin * s);
            match function {
                _ if (sin * cos).abs() < 1e-5 => f64::NAN, // too much has cancelled
                MathFn::Sin => sin,
                MathFn::Cos => cos,
                _ => sin / cos,
            }
        })
    }
}

/// The worst of `worst` and of all the results of `function`.
pub(crate) fn search(function: MathFn, mut worst: Worst<f32>) -> Worst<f32> {
    let periodic = matches!(function, MathFn::Sin | MathFn::Cos | MathFn::Tan);
    let mut turns = Turns { spacing: 0.0, sin_cos: [(0.0, 1.0); RUN] };
    let mut results = [0.0; RUN];
    for start in (0..=u32::MAX).step_by(RUN) {
        let xs: [f32; RUN] = from_fn(|i| f32::from_bits(start + i as u32));
        evaluate(function, &xs, &xs, &mut results);
        let reference = |i: usize| double(function, xs[i].into(), 0.0);

        // Outside the domain, past overflow and past underflow, the function is flat.
        let (first, last) = (reference(0), reference(RUN - 1));
        let extreme = |y: f64| !(1e-50..1e39).contains(&y.abs());
        let quiet = |y: f32| if y.is_nan() { 1 << 22 } else { y.to_bits() };
        let flat = quiet(first as f32);
        let all_flat = || results.iter().fold(true, |all, &y| all & (quiet(y) == flat));
        if extreme(first) && extreme(last) && quiet(last as f32) == flat && all_flat() {
            continue;
        }

        let estimates = match function {
            MathFn::Round => xs.map(|x| x.round().into()),
            _ if periodic && xs[0].abs() >= 4.0 => turns.estimate(function, &xs),
            _ => interpolate(reference).unwrap_or([f64::NAN; RUN]),
        };
        let allowed = (worst.error - 0.02).max(0.0) * f64::from(f32::EPSILON);
        let fine = |i: usize| {
            // Near a power of two, this takes the smaller of the two ULPs.
            let binade = f64::from_bits((estimates[i] * 0.999_999).to_bits() & 0x7ff << 52);
            let least = f64::from(f32::MIN_POSITIVE);
            let unit = if binade > least { binade } else { least };
            (f64::from(results[i]) - estimates[i]).abs() <= allowed * unit
        };
        if !(0..RUN).fold(true, |all, i| all & fine(i)) {
            (0..RUN)
                .filter(|&i| !fine(i))
                .for_each(|i| worst.judge(function, [xs[i]; 2], results[i]));
        }
    }
    worst
}
