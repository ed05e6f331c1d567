//! Launches that run in pieces, as on a GPU with a watchdog. A kernel's first launch always does, so
//! nothing here depends on how long it takes.

use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Error, Result};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

/// A stream on which no kernel has been measured, and a count of 256 threads that is several pieces.
fn watched(t: &Fixture) -> Result<(Stream, usize)> {
    let device = t.fresh(Config::default().watchdog(true))?;
    Ok((device.default_stream(), 7 * device.info().compute_units.unwrap_or(1) as usize + 1))
}

/// Adds, so that a thread that ran twice shows.
#[kernel]
fn add_place(trips: u32, [width, height]: [usize; 2], y: &mut [u32]) {
    let i = thread::global_x() + width * (thread::global_y() + height * thread::global_z());
    for _ in 0..trips {
        y[i] += i as u32;
    }
}

#[kernel(block = 32)]
fn add_block(trips: u32, y: &mut [u32]) {
    for _ in 0..trips {
        y[thread::global_x()] += (32 * block::id_x() + thread::local_x()) as u32;
    }
}

fn holds_multiples(stream: &Stream, y: &Buffer<u32>, factor: u32) -> Result<bool> {
    Ok(read(stream, y)?.into_iter().eq((0..y.len() as u32).map(|i| factor * i)))
}

fn each_thread_runs_once(t: &Fixture) -> Result<()> {
    let (_, n) = watched(t)?;
    for count in [[256 * n - 3, 1, 1], [130, 2 * n, 1], [70, 5, n]] {
        let (stream, _) = watched(t)?;
        let mut y = stream.zeros(count.iter().product::<usize>())?;
        for _ in 0..3 {
            stream.launch(count, add_place(2, [count[0], count[1]], &mut y))?;
        }
        assert!(holds_multiples(&stream, &y, 6)?, "{count:?}");
    }
    Ok(())
}

fn a_block_knows_its_place_in_a_replay_too(t: &Fixture) -> Result<()> {
    let (stream, n) = watched(t)?;
    let (mut y, recorder) = (stream.zeros(256 * n)?, stream.recorder());
    recorder.launch(y.len(), add_block(1, &mut y))?;
    let recording = recorder.finish()?;
    for _ in 0..3 {
        stream.replay(&recording)?;
    }
    assert!(holds_multiples(&stream, &y, 3)?);
    Ok(())
}

fn a_fault_in_the_last_piece_fails_the_launch(t: &Fixture) -> Result<()> {
    let (stream, n) = watched(t)?;
    let mut y = stream.zeros(256 * n - 1)?;
    let ended = stream.launch(256 * n, add_place(1, [0, 0], &mut y))?.wait();
    assert!(matches!(ended, Err(Error::OutOfBounds { index, .. }) if index == y.len() as u64));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    each_thread_runs_once,
    a_block_knows_its_place_in_a_replay_too,
    a_fault_in_the_last_piece_fails_the_launch
];
