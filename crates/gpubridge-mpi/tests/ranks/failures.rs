//! Rank 1 fails in each way that it can. No rank may be left waiting.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::Result;
use gpubridge::Error;
use gpubridge::group::{Partition, Shard};
use gpubridge::prelude::*;
use gpubridge_mpi::{Options, World};

use crate::join;

const LEN: usize = 3000;

#[kernel]
fn fail(x: &mut [f32]) {
    assert!(x.is_empty(), "a bad cell");
    x[0] = 1.0;
}

#[track_caller]
fn expect<R: Debug>(result: gpubridge::Result<R>, words: &str) {
    let error = result.expect_err(words);
    assert!(error.to_string().contains(words), "`{error}` lacks `{words}`");
}

/// Rank 1 gets its own error, and the others get its words.
#[track_caller]
fn expect_from_rank_1<R: Debug>(rank: usize, result: gpubridge::Result<R>, words: &str) {
    assert_eq!(matches!(result, Err(Error::Rank { rank: 1, .. })), rank != 1, "{result:?}");
    expect(result, words);
}

pub(crate) fn reach_every_rank() -> Result<()> {
    let mut world = join()?;
    let (stream, rank, size) = (world.stream().clone(), world.rank(), world.size());

    // The failure is in the middle of the buffer, so chunks have crossed before it shows.
    let spoiled = || {
        let mut x = stream.full(LEN, 1.0f32)?;
        if rank == 1 {
            _ = stream.launch(1, fail(x.slice_mut(2000..2001)?))?.wait();
        }
        anyhow::Ok(x)
    };
    expect_from_rank_1(rank, world.all_reduce(&mut spoiled()?, |a, b| a + b), "a bad cell");
    expect_from_rank_1(rank, world.broadcast(&mut spoiled()?, 1), "a bad cell");
    expect_from_rank_1(rank, world.gather(&spoiled()?, 0), "a bad cell");
    expect_from_rank_1(rank, world.all_gather(&spoiled()?), "a bad cell");
    match rank {
        0 => expect_from_rank_1(rank, world.receive(&mut spoiled()?, 1), "a bad cell"),
        1 => expect_from_rank_1(rank, world.send(&spoiled()?, 0), "a bad cell"),
        _ => {}
    }
    let mut shard = Shard::zeros(&stream, &Partition::even(LEN * size, size)?, rank)?;
    stream.copy(shard.owned_mut(), &spoiled()?)?;
    expect_from_rank_1(rank, world.sum(&shard), "a bad cell");

    let elsewhere = gpubridge::device(if rank == 1 { "cpu:checked" } else { "cpu" })?;
    let mut x = elsewhere.default_stream().zeros::<f32>(LEN)?;
    expect_from_rank_1(rank, world.broadcast(&mut x, 0), "belongs to `cpu:checked`");
    let opened = if rank == 1 { Err(Error::invalid("é".repeat(5000))) } else { Ok(()) };
    expect_from_rank_1(rank, world.agree(opened), "ééé");

    let mut x = stream.full(LEN, 1.0f32)?;
    let shorter = x.slice_mut(usize::from(rank == 1)..)?;
    expect(world.all_reduce(shorter, |a, b| a + b), "an all-reduce of 2999 f32");
    expect(if rank == 1 { world.barrier() } else { world.broadcast(&mut x, 0) }, "in a barrier");
    expect(world.broadcast(&mut x, size), "there is no rank");
    expect(world.gather(&x, usize::MAX), "there is no rank");
    expect(world.send(&x, size), "there is no rank");
    match rank {
        0 => {
            expect(world.receive(x.slice_mut(..5)?, 1), "sends 3000 elements, but rank 0 expects 5")
        }
        1 => expect(world.send(&x, 0), "sends 3000 elements, but rank 0 expects 5"),
        _ => {}
    }

    // None of that has left a message behind.
    let mut x = stream.full(LEN, 1.0f32)?;
    world.all_reduce(&mut x, |a, b| a + b)?;
    assert_eq!(stream.download(&x).wait()?, [size as f32; LEN]);
    Ok(())
}

pub(crate) fn no_device() -> Result<()> {
    let name = |rank| if rank == 1 { "abacus" } else { "cpu" };
    let world = World::join_with(Options::default(), |place| gpubridge::device(name(place.rank)));
    expect(world, "there is no device `abacus`");
    Ok(())
}

/// Rank 3 is no neighbour of rank 1, and learns the cause from rank 2.
pub(crate) fn early_return() -> Result<()> {
    let mut world = join()?;
    let (rank, bands) = (world.rank(), Partition::even(LEN, world.size())?.with_halo(1)?);
    let mut shard = Shard::<f32>::zeros(world.stream(), &bands, rank)?;
    world.exchange_halos(&mut shard)?;
    if rank != 1 {
        let result = (0..3).try_for_each(|_| world.exchange_halos(&mut shard));
        expect_from_rank_1(rank, result, "it left the job");
    }
    Ok(())
}

pub(crate) fn panic() -> Result<()> {
    let ended = std::panic::catch_unwind(|| {
        let mut world = join()?;
        assert_ne!(world.rank(), 1);
        let mut x = world.stream().zeros::<f32>(LEN)?;
        anyhow::Ok([world.all_reduce(&mut x, |a, b| a + b), world.barrier()])
    });
    for result in ended.into_iter().collect::<Result<Vec<_>>>()?.concat() {
        assert_eq!(result, Err(Error::Rank { rank: 1, message: "it panicked".into() }));
    }
    Ok(())
}

pub(crate) fn panic_within_a_call() -> Result<()> {
    let mut world = join()?;
    let (rank, mut x) = (world.rank(), world.stream().zeros::<f32>(LEN)?);
    Ok(world.all_reduce(&mut x, |a, b| if rank == 1 { panic!("a bug") } else { a + b })?)
}

pub(crate) fn sudden_exit() -> Result<()> {
    let mut world = join()?;
    if world.rank() == 1 {
        eprintln!("rank 1 exits");
        std::process::exit(3);
    }
    Ok(world.barrier()?)
}

pub(crate) fn stuck() -> Result<()> {
    let mut world = World::join_with(Options::default().timeout(Duration::from_secs(2)), |_| {
        gpubridge::device("cpu")
    })?;
    if world.rank() == 1 {
        loop {
            std::thread::park();
        }
    }
    Ok(world.barrier()?)
}
