//! Shuffles and selections that follow from the lane's number, which a compiler can work out ahead.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::Tests;
use crate::Fixture;
use crate::kit::read;

const PATTERNS: usize = 12;

/// The lane that a thread reads. The later patterns differ from vector to vector, or from warp to warp.
#[kernel]
fn source(pattern: usize, thread: usize) -> usize {
    let lane = thread % 32;
    match pattern {
        0 => lane & !1,
        1 => lane ^ 3,
        2 => (lane | 3) & !4,
        3 => (lane | 15) & !16,
        4 => 31 - lane,
        5 => thread | 2,
        6 => (lane + 5) % 32,
        7 => lane / 2,
        8 => lane * 7,
        9 => lane ^ (lane >> 3),
        10 => (thread & 32) / 8,
        _ => thread / 2,
    }
}

/// Whether a thread takes what it has read.
#[kernel]
fn takes(pattern: usize, thread: usize) -> bool {
    match pattern % 4 {
        0 => true,
        1 => thread & 6 != 2,
        2 => thread % 32 % 3 != 0,
        _ => thread & 33 != 1,
    }
}

#[kernel]
fn exchange<T: Element>(x: &[T], y: &mut [T]) {
    let thread = thread::local_x();
    #[unroll]
    for pattern in 0..PATTERNS {
        let other = warp::shuffle(x[thread], source(pattern, thread));
        y[pattern * x.len() + thread] = if takes(pattern, thread) { other } else { x[thread] };
    }
}

fn check<T: Element>(t: &Fixture, threads: usize, value: fn(usize) -> T) -> Result<()> {
    let stream = t.stream()?;
    let x = stream.upload(&Vec::from_iter((0..threads).map(value)))?;
    let mut y = stream.alloc(PATTERNS * threads)?;
    stream.launch(Grid::blocks(1).block(threads), exchange(&x, &mut y))?;
    for (at, found) in read(&stream, &y)?.into_iter().enumerate() {
        let (pattern, thread) = (at / threads, at % threads);
        let other = thread / 32 * 32 + source(pattern, thread) % 32;
        let expected =
            value(if takes(pattern, thread) && other < threads { other } else { thread });
        assert!(found == expected, "pattern {pattern} in thread {thread} of {threads}");
    }
    Ok(())
}

fn each_lane_reads_the_one_that_it_names(t: &Fixture) -> Result<()> {
    for threads in [96, 32, 45].into_iter().take(t.scaled(20)) {
        check(t, threads, |i| i as u32 * 3 + 1)?;
        check(t, threads, |i| ((i as u64 + 1) << 40) + 7 * i as u64)?;
    }
    check(t, 64, |i| -(i as i8))
}

pub(crate) const TESTS: Tests = tests![each_lane_reads_the_one_that_it_names];
