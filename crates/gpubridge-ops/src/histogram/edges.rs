//! The edges of a histogram's bins.

use gpubridge_core::operation::{Attribute, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Result, Scalar};

use crate::types::exact;
use crate::{MAX, MIN};

/// The attributes `low` and `high`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    ends: [f64; 2],
    /// Each end without rounding, if it is an integer of up to 100 bits.
    integers: [Option<i128>; 2],
}

impl Range {
    const UNIT: Self = Self { ends: [0.0, 1.0], integers: [Some(0), Some(1)] };

    /// The range that the caller gave, if any.
    pub(super) fn of(plan: &Plan<'_>) -> Result<Option<Self>> {
        let integer = |name, end: f64| match plan.attribute(name) {
            Some(&Attribute::Number(number)) if number.ty().is_int() => Some(exact(number)),
            _ => (end.fract() == 0.0 && end.abs() < 2f64.powi(100)).then_some(end as i128),
        };
        match (plan.number("low")?, plan.number("high")?) {
            (Some(low), Some(high)) => {
                let integers = [integer("low", low), integer("high", high)];
                Ok(Some(Self { ends: [low, high], integers }))
            }
            (None, None) => Ok(None),
            _ => Err(plan.error("takes both `low` and `high`, or neither")),
        }
    }

    /// Whether it reaches integers that an `f64` cannot tell from their neighbours.
    pub(super) fn exceeds_exact_floats(self) -> bool {
        self.ends.iter().any(|end| end.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64)
    }

    /// NumPy's `bins + 1` edges, rounded to `V`. Each is above the one before.
    pub(super) fn edges<V: Float>(self, plan: &Plan<'_>, bins: usize) -> Result<Vec<V>> {
        let [low, high] = self.ends;
        let narrow = |edge: f64| V::from_raw(Scalar::from(edge).cast(V::TYPE).bits());
        if !(low < high && narrow(high) - narrow(low) < V::INFINITY) {
            let wanted = "a finite range with `low` below `high`";
            return Err(plan.error(format_args!("takes {wanted}, not {low:?} to {high:?}")));
        }
        let inner = (0..bins).map(|i| i as f64 * ((high - low) / bins as f64) + low);
        let edges: Vec<V> = inner.chain([high]).map(narrow).collect();
        if !edges.is_sorted_by(|a, b| a < b) {
            return Err(plan.error(format_args!(
                "cannot cut {low:?} to {high:?} into {bins} bins, which are too fine for {}; \
                 give fewer `bins`, or a wider range",
                V::TYPE
            )));
        }
        Ok(edges)
    }

    /// The bits of the least 64-bit integer of each bin, and then of the greatest in the range.
    /// An empty bin repeats the next one's, and bins above the greatest are left out.
    pub(super) fn integer_edges(
        self,
        plan: &mut Plan<'_>,
        bins: usize,
        is_signed: bool,
    ) -> Result<Buffer<u64>> {
        let mut starts: Vec<i128>;
        if let [Some(low), Some(high)] = self.integers
            && low < high
            && self.exceeds_exact_floats()
        {
            let parts = bins as i128;
            starts = (0..parts).map(|i| low + (i * (high - low) + parts - 1) / parts).collect();
        } else {
            let edges = self.edges::<f64>(plan, bins)?;
            starts = edges[..bins].iter().map(|edge| edge.ceil() as i128).collect();
            starts[0] = self.integers[0].unwrap_or(starts[0]);
        }
        let least = if is_signed { i64::MIN.into() } else { 0 };
        let high = self.integers[1].unwrap_or(self.ends[1].floor() as i128);
        let greatest = high.min(least + i128::from(u64::MAX));
        let starts = starts.into_iter().map(|start| start.max(least));
        let edges = starts.take_while(|&start| start <= greatest).chain([greatest]);
        plan.upload(&edges.map(|edge| edge as u64).collect::<Vec<_>>())
    }
}

/// Spreads the edges evenly from the least element to the greatest, or around them if they are equal.
#[kernel]
fn spread_edges<V: Float>(least: &[V], greatest: &[V], edges: &mut [V]) {
    let (i, bins) = (thread::global_x(), edges.len() - 1);
    let margin = if least[0] == greatest[0] { 0.5.cast() } else { V::ZERO };
    let (low, high) = (least[0] - margin, greatest[0] + margin);
    assert!(
        (high - low).is_finite(),
        "`histogram`: the elements' range is not finite; give `low` and `high`"
    );
    let step = (high - low) / bins.cast();
    let edge = |i: usize| if i == bins { high } else { i.cast::<V>() * step + low };
    assert!(
        i == bins || edge(i) < edge(i + 1),
        "`histogram`: {bins} bins are too fine for floats from {low} to {high}; \
         give fewer `bins`, or a wider `low` and `high`"
    );
    edges[i] = edge(i);
}

/// The edges of bins that span the elements, which the device finds.
pub(super) fn spanning_edges<V: Float>(plan: &mut Plan<'_>, bins: usize) -> Result<Buffer<V>> {
    if plan.len(0) == 0 {
        return plan.upload(&Range::UNIT.edges(plan, bins)?);
    }
    let mut extreme = |operation| {
        let arguments = Arguments::new().shaped(plan.expr(0), &[plan.len(0)]);
        plan.run(operation, arguments.output_type(V::TYPE))?.remove(0).typed::<V>()
    };
    let (least, greatest, mut edges) = (extreme(&MIN)?, extreme(&MAX)?, plan.scratch(bins + 1)?);
    plan.launch(bins + 1, spread_edges(&least, &greatest, &mut edges))?;
    Ok(edges)
}
