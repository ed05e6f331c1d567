//! GPUs that drive a display, or that are part of the processor.

use std::sync::Arc;

use gpubridge_abstractions::{
    Executable, Executor, Launch, LaunchError, Pacer, RawStream, Receipt,
};
use gpubridge_conformance::kit::{read, refusal};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Result};
use gpubridge_cuda::CudaProvider;

use crate::simulator::{SETTINGS, Scenario, configure, count, function, open, scenario};

pub(crate) const SCENARIOS: &[Scenario] = &[
    scenario!(a_discrete_gpu_is_preferred, (SETTINGS, "integrated=0")),
    scenario!(only_a_launch_that_may_be_long_is_divided, (SETTINGS, "watchdog=0")),
    scenario!(enqueuing_does_not_wait_for_the_pieces, (SETTINGS, "watchdog=0")),
    scenario!(vector_code_runs_in_pieces, (SETTINGS, "watchdog=0")),
    scenario!(a_piece_that_is_refused_fails_only_its_launch, (SETTINGS, "watchdog=0")),
];

/// 64 blocks of 256 threads. The first GPU has four multiprocessors, so its pieces have 4 to 32 such blocks.
const THREADS: usize = 1 << 14;

fn runtime(config: Config) -> Runtime {
    Runtime::with_config(config.device(String::new())).with(CudaProvider::new())
}

fn a_discrete_gpu_is_preferred() -> Result<()> {
    let runtime = runtime(Config::default());
    let ids = Vec::from_iter(runtime.devices().into_iter().map(|info| info.id));
    assert_eq!(ids, ["cuda:1", "cuda:2", "cuda:0"]);
    assert_eq!(runtime.default_device()?.id(), "cuda:1");
    for (worker, id) in ["cuda:1", "cuda:2", "cuda:1"].into_iter().enumerate() {
        assert_eq!(runtime.default_device_for(worker)?.id(), id);
    }
    Ok(())
}

#[kernel]
fn add_up(trips: u32, y: &mut [u32]) {
    for trip in 0..trips {
        y[thread::global_x()] += trip;
    }
}

/// The grids that the driver is given for the first launch of `add_up` on a device.
fn grids(device: &Device, threads: usize) -> Result<u64> {
    let (stream, before) = (device.default_stream(), count("launches"));
    let mut y = stream.zeros(threads)?;
    stream.launch(threads, add_up(4, &mut y))?;
    assert!(read(&stream, &y)? == vec![6; threads]);
    Ok(count("launches") - before)
}

fn only_a_launch_that_may_be_long_is_divided() -> Result<()> {
    let device = open()?;
    assert_eq!(grids(&device, 1024)?, 1);
    let pieces = grids(&device, THREADS)?;
    assert!((4..=16).contains(&pieces), "{pieces}");

    let (stream, before) = (device.default_stream(), count("launches"));
    stream.eval(stream.zeros::<f32>(THREADS)?.expr().sqrt())?;
    stream.synchronize()?;
    assert_eq!(count("launches") - before, 1);

    assert_eq!(grids(&runtime(Config::default()).device("cuda:1")?, THREADS)?, 1);
    assert_eq!(grids(&runtime(Config::default().watchdog(false)).device("cuda:0")?, THREADS)?, 1);
    Ok(())
}

fn enqueuing_does_not_wait_for_the_pieces() -> Result<()> {
    let stream = open()?.default_stream();
    let mut y = stream.zeros(THREADS)?;
    let kernel = stream.compile(&add_up(4, &mut y))?;
    stream.synchronize()?;
    // SAFETY: that is its signature.
    let hold = unsafe { function::<extern "C" fn(usize, i32) -> i32>("cusimHold") };
    let handle = stream.native_handle().unwrap().0;
    assert_eq!(hold(handle, 1), 0);
    let launch = stream.launch(THREADS, add_up(4, &mut y))?;
    let download = stream.download(&y);
    assert!(!launch.is_completed());
    assert_eq!(hold(handle, 0), 0);
    assert!(download.wait()? == [6; THREADS]);
    assert_eq!(kernel.run_count(), 1);
    Ok(())
}

/// Runs every launch in pieces. Core would do so with a kernel that has no loop only if it were far too
/// large for the simulator.
struct AlwaysPaced(Arc<dyn Executor>);

// SAFETY: the launch is the back end's own, and a pacer does not change what that does.
unsafe impl Executor for AlwaysPaced {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        let (pacer, mut launch) = (Pacer::new(None, 1, launch.stop), *launch);
        launch.pacer = Some(&pacer);
        // SAFETY: the caller's guarantees are the same.
        unsafe { self.0.launch(stream, executable, &launch) }
    }
}

/// The second GPU has no watchdog, so only the checked code of its kernels can run in pieces.
fn vector_code_runs_in_pieces() -> Result<()> {
    for name in ["cuda:0", "cuda:1"] {
        let device = runtime(Config::default()).device(name)?;
        let paced = AlwaysPaced(device.provider().executor());
        device.register_executor(device.info().kind, Arc::new(paced));
        let (stream, numbers) = (device.default_stream(), 0..THREADS as u32 + 3);
        let (x, before) = (stream.upload(&Vec::from_iter(numbers.clone()))?, count("launches"));
        let y = stream.eval(x.expr() * 3)?;
        assert!(read(&stream, &y)?.into_iter().eq(numbers.map(|x| 3 * x)));
        assert!(count("launches") - before > 1);
        assert!(grids(&device, THREADS)? > 1);
    }
    Ok(())
}

fn a_piece_that_is_refused_fails_only_its_launch() -> Result<()> {
    let device = open()?;
    let stream = device.default_stream();
    let mut y = stream.zeros(THREADS)?;
    configure("fail=cuLaunchKernel:701@3");
    assert!(refusal(stream.launch(THREADS, add_up(4, &mut y))?.wait()).contains("code 701"));
    assert!(grids(&device, THREADS)? > 1);
    Ok(())
}
