//! Branches, loops and jumps, against what Rust makes of the same source.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, generate};
use crate::Fixture;

fn branches_are_expressions(t: &Fixture) -> Result<()> {
    agree!(t, -20..20, |x: i32| -> i32 {
        let (a, b) = if x < -5 {
            (1, x)
        } else if x % 2 == 0 {
            (x, 2)
        } else {
            (3, 4)
        };
        let c = 'found: {
            if x > 10 {
                break 'found 7;
            }
            if x == 3 { return -1 } else { 9 }
        };
        a * 100 + b * 10 + c
    });
    Ok(())
}

fn a_variable_can_get_its_value_later(t: &Fixture) -> Result<()> {
    agree!(t, 0..40, |x: u32| -> u32 {
        let pair;
        let mut table: [u32; 2];
        if x % 3 == 0 {
            (pair, table) = ((x, 0.5), [1, 2]);
        } else {
            pair = (7, x as f32);
            table = [x, 4];
        }
        let root;
        let mut guess = 0;
        loop {
            if guess * guess >= x {
                root = guess;
                break;
            }
            guess += 1;
        }
        table[x as usize % 2] += 100 * root;
        pair.0 + (pair.1 * 2.0) as u32 + 3 * table[0] + table[1]
    });
    Ok(())
}

fn logic_short_circuits(t: &Fixture) -> Result<()> {
    agree!(t, 0..12, |x: usize| -> u32 {
        let (table, mut calls) = ([5, 0, 7, 0], 0);
        let mut count = |result| {
            calls += 1;
            result
        };
        let both = x < 4 && table[x] > 0 && count(true);
        let either = x >= 4 || table[x] == 0 || count(false);
        if x > 1 && x < 4 && table[x] == 7 {
            calls += 50;
        }
        calls * 4 + both as u32 * 2 + either as u32
    });
    Ok(())
}

fn match_takes_the_first_arm_that_fits(t: &Fixture) -> Result<()> {
    const SEVEN: i64 = 7;
    agree!(t, (-12..40).chain([i64::MIN, i64::MAX]), |x: i64| -> i64 {
        let long = match x {
            i64::MIN => 1,
            ..-10 => 2,
            -1 | 1 => 3,
            SEVEN => 4,
            n @ 2..=9 if n % 2 == 0 => n,
            10 => return 99,
            11 => 5,
            12 => 6,
            13..20 => 7,
            20 => 8,
            30.. => 9,
            other => -other,
        };
        let pair = match (x > 0, x as u8) {
            (true, b' ') => 100,
            (false, 255) => 200,
            _ => 300,
        };
        long + pair + matches!(x, 3 | 4) as i64 + (2..5).contains(&x) as i64
    });
    Ok(())
}

fn loops_break_and_continue(t: &Fixture) -> Result<()> {
    agree!(t, 1..60, |x: u32| -> u32 {
        let (mut n, mut steps) = (x, 0);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        'rows: for i in 0..x {
            for j in i..x {
                if j % 5 == 4 {
                    continue;
                } else if i * j > 300 {
                    break 'rows;
                } else if j > i + 6 {
                    continue 'rows;
                }
                steps += j;
            }
        }
        loop {
            n *= 3;
            if n > x {
                break n + steps;
            }
        }
    });
    Ok(())
}

fn ranges_reach_the_ends_of_their_types(t: &Fixture) -> Result<()> {
    agree!(t, [i8::MIN, -127, -100, -1, 0, 1, 100, 126, i8::MAX], |x: i8| -> u64 {
        let mut hash = 0u64;
        let mut see = |i: i64| hash = hash.wrapping_mul(31).wrapping_add(i as u64 ^ 1);
        for i in x..=i8::MAX {
            see(i.into());
        }
        for i in (i8::MIN..=x).rev() {
            see(i.into());
        }
        for i in (x..i8::MAX).step_by(100) {
            see(i.into());
        }
        for i in (-100..x).step_by(300) {
            see(i.into());
        }
        for i in (x..20).step_by(7) {
            see(i.into());
        }
        for i in (x..=i8::MAX).step_by(9).rev() {
            see(i.into());
        }
        for (n, i) in (0..x).rev().step_by(11).enumerate() {
            see(n as i64 * i as i64);
        }
        for i in (u64::MAX - 300..u64::MAX).step_by(x as u8 as usize + 1) {
            see(i as i64);
        }
        for i in (0..=u64::MAX).rev() {
            see(i as i64);
            if i < u64::MAX - 2 {
                break;
            }
        }
        hash
    });
    Ok(())
}

fn unrolled_loops_mean_the_same(t: &Fixture) -> Result<()> {
    agree!(t, 0..20, |x: usize| -> usize {
        let mut sum = 0;
        #[unroll]
        'rows: for i in 0..6 {
            #[unroll]
            for j in (0..=i).rev() {
                if j == x {
                    continue 'rows;
                } else if i + j == x {
                    break 'rows;
                } else if j == 2 {
                    continue;
                }
                sum = sum * 2 + j;
            }
        }
        sum
    });
    Ok(())
}

fn a_launch_runs_exactly_its_threads(t: &Fixture) -> Result<()> {
    #[kernel]
    fn coordinates(y: &mut [usize]) {
        let (i, j, k) = (thread::global_x(), thread::global_y(), thread::global_z());
        if j == 1 {
            return;
        }
        y[(k * thread::count_y() + j) * thread::count_x() + i] = 1000 + 100 * k + 10 * j + i;
    }
    assert_eq!(generate(t, 5, 7, |y| coordinates(y))?, [1000, 1001, 1002, 1003, 1004, 0, 0]);
    let expected = [1000, 1001, 0, 0, 1020, 1021, 1100, 1101, 0, 0, 1120, 1121];
    assert_eq!(generate(t, [2, 3, 2], 12, |y| coordinates(y))?, expected);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    branches_are_expressions,
    a_variable_can_get_its_value_later,
    logic_short_circuits,
    match_takes_the_first_arm_that_fits,
    loops_break_and_continue,
    ranges_reach_the_ends_of_their_types,
    unrolled_loops_mean_the_same,
    a_launch_runs_exactly_its_threads
];
