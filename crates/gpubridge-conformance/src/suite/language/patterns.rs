//! Patterns, and what rustc decides about their names and references.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, run};
use crate::Fixture;

fn a_slice_pattern_tests_the_length(t: &Fixture) -> Result<()> {
    #[kernel]
    fn first(row: &[u32], y: &mut [u32]) {
        y[0] = match row {
            [] => 0,
            [first, ..] => *first,
        };
    }
    assert_eq!(run(t, 1, &[10, 20], 1, |x, y| first(x, y))?, [10]);

    means_the_same!(t, 0..7, |len: usize| -> u32 {
        let values = [3, 1, 4, 1, 5, 9];
        match &values[..len] {
            [] => 100,
            [only] => *only,
            [3, .., 4] => 200,
            &[a, b] => a * 10 + b,
            [_, middle @ .., 1] => middle[1] * 1000 + middle.len() as u32,
            [.., before, last] if *last > 5 => before + last,
            [a, b, rest @ ..] => a + b + rest[rest.len() - 1],
        }
    });
    Ok(())
}

fn dots_can_stand_anywhere(t: &Fixture) -> Result<()> {
    struct Triple(u32, u32, u32);

    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let (a, .., z) = (n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, n + 11);
        let Triple(.., y, x) = Triple(1, n, 7);
        let Triple(w, ..) = Triple(n * 2, 0, 0);
        let mut values = [n, 2, 3, 4];
        let [head, mut copied @ .., _] = values;
        copied[n as usize % 2] = 50;
        let [_, borrowed @ ..] = &mut values;
        borrowed[n as usize] = 60;
        a + z * 2 + y * 3 + x * 5 + w * 7 + head + copied[0] * 11 + values[1] * 13 + values[3]
    });
    Ok(())
}

fn binding_modes_borrow_or_copy(t: &Fixture) -> Result<()> {
    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let mut pair = (n, (1, [2, 3]));
        let (a, (_, [_, b])) = &mut pair;
        *a += 10;
        *b += 20;
        let (ref mut c, (mut d, _)) = pair;
        *c += 100;
        d += 1000;
        let (x, y) = (5, 6);
        let &(&(mut e), ref f) = &(&x, &y);
        e += **f;
        let ref mut temporary = (n, 0);
        temporary.1 = 7;
        let whole @ (g, _) = (n, 4);
        match pair.1.1[n as usize % 2] {
            ref mut small @ 0..=2 => *small = 9,
            _ => {}
        }
        pair.0
            + pair.1.0 * 2
            + pair.1.1[0] * 3
            + pair.1.1[1]
            + d
            + e
            + x
            + temporary.1
            + whole.1
            + g
    });
    Ok(())
}

fn a_constant_in_a_pattern_is_no_variable(t: &Fixture) -> Result<()> {
    const _BOX: u32 = 5;
    means_the_same!(t, [5, 7], |n: u32| -> u32 {
        match n {
            _BOX => 1,
            _other => 2,
        }
    });
    Ok(())
}

fn alternatives_bind_and_each_runs_the_guard(t: &Fixture) -> Result<()> {
    means_the_same!(t, 0..6, |n: u32| -> u32 {
        let mut tries = 0;
        let chosen = match (n, n % 3) {
            (0, x) | (x, 1) => x + 10,
            (2..=4 | 3..=5, 0 | _)
                if {
                    tries += 1;
                    tries > 2
                } =>
            {
                20
            }
            _ => 30,
        };
        chosen + tries * 100
    });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    a_slice_pattern_tests_the_length,
    dots_can_stand_anywhere,
    binding_modes_borrow_or_copy,
    a_constant_in_a_pattern_is_no_variable,
    alternatives_bind_and_each_runs_the_guard
];
