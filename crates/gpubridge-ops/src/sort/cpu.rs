//! A pass of the sort on a CPU: scalar code, with a few long parts for each core.

use gpubridge_core::Result;
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;

use super::{DIGITS, Move, Pass};

pub(super) fn part(plan: &Plan<'_>, len: usize) -> usize {
    let cores = plan.device().compute_units.unwrap_or(1) as usize;
    len.div_ceil(cores * 4).max(1 << 15)
}

pub(super) fn launch<K: Integer, V: Element>(
    plan: &mut Plan<'_>,
    pass: Pass<K>,
    counts: &mut Buffer<usize>,
    Move { keys, values, to_keys, to_values }: Move<'_, K, V>,
) -> Result<()> {
    let parts = keys.len().div_ceil(pass.part);
    plan.launch(parts, count(pass, keys, &mut *counts))?;
    plan.launch(parts, scatter(pass, &*counts, keys, values, to_keys, to_values))
}

#[kernel(block = 1)]
fn count<K: Integer>(pass: Pass<K>, keys: &[K], counts: &mut [usize]) {
    let own = block::shared::<[usize; DIGITS]>();
    own.fill(0);
    let start = block::id_x() * pass.part;
    for i in start..keys.len().min(start + pass.part) {
        own[pass.digit(keys[i])] += 1;
    }
    for digit in 0..DIGITS {
        counts[block::id_x() * DIGITS + digit] = own[digit];
    }
}

#[kernel(block = 1)]
fn scatter<K: Integer, V: Element>(
    pass: Pass<K>,
    counts: &[usize],
    keys: &[K],
    values: &[V],
    to_keys: &mut [K],
    to_values: &mut [V],
) {
    let next = block::shared::<[usize; DIGITS]>();
    let mut before = 0;
    for digit in 0..DIGITS {
        for part in 0..block::count_x() {
            if part == block::id_x() {
                next[digit] = before;
            }
            before += counts[part * DIGITS + digit];
        }
    }
    let start = block::id_x() * pass.part;
    for i in start..keys.len().min(start + pass.part) {
        let key = keys[i];
        let digit = pass.digit(key);
        let place = next[digit];
        next[digit] = place + 1;
        to_keys[place] = key;
        if !values.is_empty() {
            to_values[place] = values[i];
        }
    }
}
