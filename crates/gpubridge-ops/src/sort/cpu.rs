//! The sort on `cpu`, where one thread sorts as many keys as its cache holds: a row, or a bucket of a
//! long row.

use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{Result, Untyped};

use super::spans::{self, Spans};
use super::{Order, Pairs, PairsMut, buckets, inputs};
use crate::segments::cores;

/// A row with more keys than this is dealt into buckets, unless there are rows for every core.
const LONG: usize = 1 << 15;

/// Sorts each row of `len` keys.
pub(super) fn sort<K: Integer, V: Element, const PAIRS: bool>(
    plan: &mut Plan<'_>,
    len: usize,
    (to_keys, to_values): PairsMut<'_, Untyped, Untyped>,
) -> Result<()> {
    let (order, rows) = (Order::<K>::of(to_keys.ty()), to_keys.len() / len);
    if len <= LONG || rows >= 4 * cores(plan) {
        // The inputs go straight to the outputs, even from views and expressions.
        plan.eval(to_keys, plan.expr(0))?;
        if PAIRS {
            plan.eval(to_values, plan.expr(1))?;
        }
        let mut spare = (plan.scratch(to_keys.len())?, plan.scratch(to_values.len())?);
        let spare = (spare.0.as_mut_slice(), spare.1.as_mut_slice());
        let output = (to_keys.reinterpret()?, to_values.reinterpret()?);
        return spans::sort::<K, V, PAIRS>(plan, order, Spans::Rows(len), output, spare);
    }
    let (keys, values) = inputs::<V, PAIRS>(plan)?;
    let mut spare = (plan.scratch(len)?, plan.scratch(if PAIRS { len } else { 0 })?);
    for start in (0..rows).map(|row| row * len) {
        let (row, of_values) = (start..start + len, if PAIRS { start..start + len } else { 0..0 });
        let input: Pairs<'_, K, V> =
            (keys.slice(row.clone())?.reinterpret()?, values.slice(of_values.clone())?);
        let to_keys = to_keys.slice_mut(row)?.reinterpret()?;
        let to_values = to_values.slice_mut(of_values)?.reinterpret()?;
        let output = (&mut *to_keys, &mut *to_values);
        let bounds =
            buckets::deal::<K, V, PAIRS>(plan, order, input, output, spare.0.as_mut_slice())?;
        let (output, spare) =
            ((to_keys, to_values), (spare.0.as_mut_slice(), spare.1.as_mut_slice()));
        spans::sort::<K, V, PAIRS>(plan, order, Spans::Buckets(&bounds), output, spare)?;
    }
    Ok(())
}
