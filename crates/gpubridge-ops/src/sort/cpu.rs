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

/// Keys that are handled together.
const GROUP: usize = 4;

/// Calls `visit` with the start and the length of each group of this block's keys, and with the pass.
/// The length and whether the keys are floats are constants there, which leaves no branches.
#[kernel(helper)]
fn groups<K: Integer>(pass: Pass<K>, len: usize, mut visit: impl FnMut(Pass<K>, usize, usize)) {
    let start = block::id_x() * pass.part;
    let end = len.min(start + pass.part);
    let rest = end - (end - start) % (4 * GROUP);
    let mut all = |pass: Pass<K>| {
        for i in (start..rest).step_by(4 * GROUP) {
            #[unroll]
            for group in 0..4 {
                visit(pass, i + group * GROUP, GROUP);
            }
        }
    };
    if pass.infinity != K::ZERO {
        all(pass);
    } else {
        all(Pass { infinity: K::ZERO, ..pass });
    }
    for i in rest..end {
        visit(pass, i, 1);
    }
}

#[kernel(block = 1)]
fn count<K: Integer>(pass: Pass<K>, keys: &[K], counts: &mut [usize]) {
    // Neighbours count apart, so that equal digits do not wait for each other.
    let own = block::shared::<[[usize; DIGITS]; GROUP]>();
    for table in own.iter_mut() {
        table.fill(0);
    }
    groups(pass, keys.len(), |pass, start, len| {
        let mut digits = [0; GROUP];
        #[unroll]
        for i in 0..len {
            digits[i] = pass.digit(keys[start + i]);
        }
        #[unroll]
        for i in 0..len {
            own[i][digits[i]] += 1;
        }
    });
    for digit in 0..DIGITS {
        let mut sum = 0;
        for table in own.iter() {
            sum += table[digit];
        }
        counts[block::id_x() * DIGITS + digit] = sum;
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
    let mut all = |pairs: bool| {
        groups(pass, keys.len(), |pass, start, len| {
            let (mut group, mut places) = ([K::ZERO; GROUP], [0; GROUP]);
            #[unroll]
            for i in 0..len {
                group[i] = keys[start + i];
            }
            #[unroll]
            for i in 0..len {
                let digit = pass.digit(group[i]);
                places[i] = next[digit];
                next[digit] = places[i] + 1;
            }
            #[unroll]
            for i in 0..len {
                to_keys[places[i]] = group[i];
                if pairs {
                    to_values[places[i]] = values[start + i];
                }
            }
        });
    };
    if values.is_empty() { all(false) } else { all(true) }
}
