//! Programs that must not hang. In most, a thread waits for the runtime while it holds something that the work needs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;

use gpubridge_core::lang::kernel;
use gpubridge_core::{Config, Result, Stream, block_on};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

/// Runs `program` on another thread, so that a hang fails the test.
fn must_end(program: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || (program(), drop(running)).0);
    assert_eq!(ended.recv_timeout(AGES / 5), Err(RecvTimeoutError::Disconnected), "it hangs");
    thread.join().unwrap()
}

/// Enqueues 2,000 fills, which is past the default cap. Then it drops `held`, and checks the result.
fn fill_past_the_cap<H>(s: &Stream, held: H, before_each: fn(&Stream) -> Result<()>) -> Result<()> {
    let mut x = s.zeros(4)?;
    for value in 1..=2000u32 {
        before_each(s)?;
        s.fill(&mut x, value)?;
    }
    drop(held);
    assert_eq!(read(s, &x)?, [2000; 4]);
    Ok(())
}

fn a_producer_can_signal_after_filling_the_stream(t: &Fixture) -> Result<()> {
    let s = t.stream()?;
    must_end(move || fill_past_the_cap(&s, hold(&s), |_| Ok(())))
}

fn so_can_one_that_awaits_room(t: &Fixture) -> Result<()> {
    let s = t.stream()?;
    must_end(move || fill_past_the_cap(&s, hold(&s), |s| block_on(s.ready())))
}

fn the_signal_can_hold_up_the_stream_through_another(t: &Fixture) -> Result<()> {
    let (leader, follower) = (t.fresh(Config::default())?.default_stream(), t.stream()?);
    must_end(move || {
        let signal = hold(&leader);
        follower.wait_event(&leader.record_event()?)?;
        fill_past_the_cap(&follower, signal, |_| Ok(()))
    })
}

fn a_producer_can_fill_the_stream_with_a_callback_s_lock_held(t: &Fixture) -> Result<()> {
    let (s, lock) = (t.stream()?, Arc::new(Mutex::new(())));
    must_end(move || {
        let (locked, wanted) = (lock.lock().unwrap(), lock.clone());
        s.callback(move || drop(wanted.lock()))?;
        fill_past_the_cap(&s, locked, |_| Ok(()))
    })
}

fn a_producer_can_signal_after_allocating_past_the_cap(t: &Fixture) -> Result<()> {
    let s = t.fresh(Config::default().pool_limit(8 << 20))?.default_stream();
    must_end(move || {
        let signal = hold(&s);
        let mut large = s.full(4 << 20, 1u8)?;
        let small = [s.full(100, 2u8)?, s.full(100, 3)?];
        s.copy(large.slice_mut(..100)?, &small[1])?;
        signal.signal();
        assert_eq!(read(&s, large.slice(99..101)?)?, [3, 1]);
        Ok(())
    })
}

fn a_kernel_prints_while_its_waiter_has_standard_output_locked(t: &Fixture) -> Result<()> {
    #[kernel]
    fn blank_line() {
        println!("");
    }
    let s = t.stream()?;
    let (_locked, signal) = (std::io::stdout().lock(), hold(&s));
    let launch = s.launch(1, blank_line())?;
    signal.signal();
    // A wait with a time-out leaves the work to other threads.
    launch.wait_timeout(AGES / 5)
}

fn a_kernel_does_not_loop_on_what_a_failed_one_left(t: &Fixture) -> Result<()> {
    #[kernel]
    fn walk(next: &[u32], steps: &mut [u32]) {
        let mut node = 0;
        while node != u32::MAX {
            node = next[node as usize];
            steps[0] = steps[0].wrapping_add(1);
        }
    }
    let [s, other] = two_streams(t)?;
    must_end(move || {
        for (walker, waits) in [(&s, true), (&s, false), (&other, false)] {
            // The failed launch leaves a zero, which is a cycle.
            let (mut next, mut steps) = (s.zeros(1)?, s.zeros(1)?);
            let linked = s.launch(1, shift(1, &s.zeros(1)?, &mut next))?;
            assert!(!waits || is_out_of_bounds(linked.wait()));
            assert!(is_out_of_bounds(walker.launch(1, walk(&next, &mut steps))?.wait()));
        }
        Ok(())
    })
}

pub(super) const TESTS: Tests = tests![
    a_producer_can_signal_after_filling_the_stream,
    so_can_one_that_awaits_room,
    the_signal_can_hold_up_the_stream_through_another,
    a_producer_can_fill_the_stream_with_a_callback_s_lock_held,
    a_producer_can_signal_after_allocating_past_the_cap,
    a_kernel_prints_while_its_waiter_has_standard_output_locked,
    a_kernel_does_not_loop_on_what_a_failed_one_left,
];
