//! Programs that join more than once, or that start and set up MPI themselves.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use anyhow::{Context, Result, ensure};
use gpubridge::Error;
use gpubridge_mpi::World;
use mpi::environment::{Threading, Universe};
use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Request};

use crate::join;

fn count_ranks(world: &mut World) -> Result<()> {
    let mut x = world.stream().full(10, 1u32)?;
    world.all_reduce(&mut x, |a, b| a + b)?;
    ensure!(world.stream().download(&x).wait()? == [world.size() as u32; 10]);
    Ok(())
}

fn is_unavailable<T>(result: Result<T>) -> bool {
    result.is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Unavailable { .. })))
}

fn on_another_thread() -> Result<()> {
    thread::spawn(|| count_ranks(&mut join()?)).join().expect("it does not panic")
}

fn start(threading: Threading) -> Result<Universe> {
    let (universe, provided) = mpi::initialize_with_threading(threading).context("it has begun")?;
    ensure!(provided == threading, "this MPI provides {provided:?}");
    Ok(universe)
}

pub(crate) fn first_world_dropped() -> Result<()> {
    let (first, mut second) = (join()?, join()?);
    drop(first);
    count_ranks(&mut second)?;
    drop(second);
    ensure!(mpi::environment::is_finalized() && is_unavailable(join()));
    Ok(())
}

pub(crate) fn second_thread() -> Result<()> {
    let mut world = join()?;
    ensure!(is_unavailable(on_another_thread()));
    count_ranks(&mut world)
}

pub(crate) fn funneled_host() -> Result<()> {
    let _universe = start(Threading::Funneled)?;
    ensure!(is_unavailable(on_another_thread()));
    count_ranks(&mut join()?)
}

pub(crate) fn serialized_host() -> Result<()> {
    let _universe = start(Threading::Serialized)?;
    on_another_thread()?;
    let _world = join()?;
    ensure!(is_unavailable(on_another_thread()));
    Ok(())
}

pub(crate) fn threaded_host() -> Result<()> {
    let (_universe, mut world) = (start(Threading::Multiple)?, join()?);
    on_another_thread()?;
    count_ranks(&mut world)
}

pub(crate) fn host_ends_mpi_first() -> Result<()> {
    let (universe, mut world) = (start(Threading::Funneled)?, join()?);
    drop(universe);
    ensure!(is_unavailable(count_ranks(&mut world)));
    Ok(())
}

/// Makes the calls below fail. MPI's profiling interface lets a program stand in for any call.
static FAILING: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Comm_dup(old: MPI_Comm, new: *mut MPI_Comm) -> c_int {
    // SAFETY: the caller's arguments, or one that MPI refuses.
    unsafe {
        ffi::PMPI_Comm_dup(if FAILING.load(SeqCst) { ffi::RSMPI_COMM_NULL } else { old }, new)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Isend(
    data: *const c_void,
    count: c_int,
    ty: MPI_Datatype,
    to: c_int,
    tag: c_int,
    communicator: MPI_Comm,
    request: *mut MPI_Request,
) -> c_int {
    let count = if FAILING.load(SeqCst) { -1 } else { count };
    // SAFETY: as above.
    unsafe { ffi::PMPI_Isend(data, count, ty, to, tag, communicator, request) }
}

fn failed_call(result: Result<()>) -> Option<&'static str> {
    match result.err()?.downcast_ref()? {
        Error::Driver { call, .. } => Some(call),
        _ => None,
    }
}

/// Only the last rank's send fails, so any others would wait for it for ever.
pub(crate) fn errors_return() -> Result<()> {
    let _universe = start(Threading::Funneled)?;
    // SAFETY: MPI has started, and both handles are its own.
    unsafe { ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, ffi::RSMPI_ERRORS_RETURN) };
    FAILING.store(true, SeqCst);
    ensure!(failed_call(join().map(drop)) == Some("MPI_Comm_dup"));
    FAILING.store(false, SeqCst);
    let mut world = join()?;
    count_ranks(&mut world)?;

    FAILING.store(world.rank() + 1 == world.size(), SeqCst);
    ensure!(failed_call(count_ranks(&mut world)) == Some("MPI_Isend"));
    FAILING.store(false, SeqCst);
    ensure!(failed_call(count_ranks(&mut world)) == Some("MPI_Isend"), "it forgot the failure");
    Ok(())
}
