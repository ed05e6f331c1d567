//! Loops end after a fault, at every level at which threads go round together; and prints.

use gpubridge_conformance::kit::{AGES, is_out_of_bounds, read, refusal};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::prelude::*;
use gpubridge_core::{Buffer, Call, Error, Result};

use crate::simulator::{Scenario, open, scenario};

pub(crate) const TESTS: Tests = tests![
    a_thread_leaves_its_loop_ahead_of_a_barrier,
    a_thread_leaves_a_helpers_loop,
    a_warp_leaves_its_loop,
    a_block_leaves_a_loop_with_barriers,
    a_block_leaves_a_loop_ahead_of_a_barrier,
    a_lock_that_a_faulted_thread_held_stops_nobody,
    the_first_fault_is_reported,
    prints_keep_their_text,
];

pub(crate) const SCENARIOS: &[Scenario] = &[scenario!(print)];

/// Launches two blocks over ones, which are too few for some threads. The device must survive.
fn must_fault(
    t: &Fixture,
    kernel: for<'a> fn(&'a Buffer<u32>, &'a mut Buffer<u32>) -> Call<'a>,
) -> Result<Error> {
    let stream = t.stream()?;
    let (x, mut y) = (stream.full(150, 1u32)?, stream.zeros(160)?);
    let error = stream.launch(160, kernel(&x, &mut y))?.wait_timeout(AGES).unwrap_err();
    assert!(is_out_of_bounds::<()>(Err(error.clone())), "{error}");
    assert_eq!(read(&stream, &x)?, [1; 150]);
    Ok(error)
}

fn a_thread_leaves_its_loop_ahead_of_a_barrier(t: &Fixture) -> Result<()> {
    #[kernel(block = 80)]
    fn search(x: &[u32], y: &mut [u32]) {
        let mut i = thread::global_x();
        while x[i] != 1 {
            i += 1;
        }
        y[thread::global_x()] = block::sum(i as u32);
    }
    must_fault(t, |x, y| search(x, y)).map(drop)
}

fn a_thread_leaves_a_helpers_loop(t: &Fixture) -> Result<()> {
    #[kernel]
    fn find(x: &[u32], mut i: usize) -> u32 {
        loop {
            if x[i] == 1 {
                return i as u32;
            }
            i += 1;
        }
    }
    #[kernel(block = 80)]
    fn search(x: &[u32], y: &mut [u32]) {
        y[thread::global_x()] = block::sum(find(x, thread::global_x()));
    }
    must_fault(t, |x, y| search(x, y)).map(drop)
}

fn a_warp_leaves_its_loop(t: &Fixture) -> Result<()> {
    #[kernel(block = 80)]
    fn search(x: &[u32], y: &mut [u32]) {
        let mut i = thread::global_x();
        while warp::any(x[i] != 1) {
            i += 1;
        }
        y[thread::global_x()] = block::sum(i as u32);
    }
    must_fault(t, |x, y| search(x, y)).map(drop)
}

fn a_block_leaves_a_loop_with_barriers(t: &Fixture) -> Result<()> {
    #[kernel(block = 80)]
    fn search(x: &[u32], y: &mut [u32]) {
        let mut i = thread::global_x();
        while block::sum(x[i]) != 80 {
            i += 1;
        }
        y[thread::global_x()] = i as u32;
    }
    must_fault(t, |x, y| search(x, y)).map(drop)
}

/// Were the threads that fail to leave alone, they would disagree with the rest about `trips`.
fn a_block_leaves_a_loop_ahead_of_a_barrier(t: &Fixture) -> Result<()> {
    #[kernel(block = 80)]
    fn scan(x: &[u32], y: &mut [u32]) {
        let (mut trips, mut total) = (0, 0);
        while trips < x.len() << 50 {
            total += x[thread::global_x() + trips];
            trips += 1;
        }
        if trips > 0 {
            y[thread::global_x()] = block::sum(total);
        }
    }
    must_fault(t, |x, y| scan(x, y)).map(drop)
}

fn a_lock_that_a_faulted_thread_held_stops_nobody(t: &Fixture) -> Result<()> {
    #[kernel(block = 1)]
    fn locked(lock: &mut [u32], y: &mut [u32]) {
        while atomic::swap(&mut lock[0], 1) != 0 {}
        y[thread::global_x()] = 1;
        atomic::swap(&mut lock[0], 0);
    }
    let stream = t.stream()?;
    let (mut lock, mut y) = (stream.zeros(1)?, stream.zeros(0)?);
    assert!(is_out_of_bounds(stream.launch(64, locked(&mut lock, &mut y))?.wait_timeout(AGES)));
    Ok(())
}

fn the_first_fault_is_reported(t: &Fixture) -> Result<()> {
    #[kernel(block = 80)]
    fn twice(x: &[u32], y: &mut [u32]) {
        let value = x[thread::global_x().min(150)];
        assert!(block::sum(value) == 80, "a bad load gave 0");
        y[thread::global_x() + 1000 * (1 - value as usize)] = value;
    }
    let message = refusal::<()>(Err(must_fault(t, |x, y| twice(x, y))?));
    assert!(message.contains("`x` at 150"), "{message}");
    Ok(())
}

fn print() -> Result<()> {
    #[kernel]
    fn chatter(x: &[i8]) {
        let i = thread::global_x();
        println!("100%s \"; }} \\ é {} {} {} {}", i, x[i], i == 0, 0.5f32);
    }
    #[kernel]
    fn flood() {
        println!("{}", thread::global_x() < 1 << 20);
    }
    let stream = open()?.default_stream();
    let x = stream.upload(&[-3i8])?;
    assert!(is_out_of_bounds(stream.launch(2, chatter(&x))?.wait()));
    stream.launch(1, chatter(&x))?.wait()?;
    stream.launch(70_000, flood())?.wait()
}

fn prints_keep_their_text(_: &Fixture) -> Result<()> {
    let output = SCENARIOS[0].output();
    let expected = "100%s \"; } \\ é 0 -3 true 0.5\n".repeat(2) + &"true\n".repeat(65536);
    assert!(
        output.stdout == expected.as_bytes(),
        "{:.200}",
        String::from_utf8_lossy(&output.stdout)
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("printed 4464 more lines"));
    Ok(())
}
