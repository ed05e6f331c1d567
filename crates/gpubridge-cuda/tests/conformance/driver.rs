//! Drivers that are missing, old or failing, and what the back end asks of one that works.

use std::ffi::c_void;

use gpubridge_abstractions::{Placement, Span};
use gpubridge_conformance::kit::{AGES, hold, is_out_of_bounds, read, refusal, shift};
use gpubridge_core::ir::Scalar;
use gpubridge_core::{Buffer, Config, Error, KernelManager, Language, Result, Runtime, Source};
use gpubridge_cpu::CpuProvider;
use gpubridge_cuda::CudaProvider;

use crate::compiled::AXPY;
use crate::simulator::{
    DRIVER, SETTINGS, Scenario, await_release, configure, count, function, open, scenario,
};

pub(crate) const SCENARIOS: &[Scenario] = &[
    scenario!(no_driver, (DRIVER, "/nowhere/libcuda.so.1")),
    scenario!(a_missing_symbol, (DRIVER, "libc.so.6")),
    scenario!(a_stub_for_linking, (SETTINGS, "init=34")),
    scenario!(a_code_that_cust_does_not_know, (SETTINGS, "init=46")),
    scenario!(no_gpu, (SETTINGS, "init=100")),
    scenario!(threads_list_the_same_devices),
    scenario!(the_oldest_driver, (SETTINGS, "driver=11000 devices=sm_80")),
    scenario!(a_cached_binary_that_the_driver_rejects),
    scenario!(a_full_device, (SETTINGS, "memory=64M")),
    scenario!(a_fatal_error_fails_all_with_its_cause),
    scenario!(a_refused_piece_fails_only_its_launch, (SETTINGS, "max_grid=4")),
    scenario!(a_launch_without_a_fault_is_one_call),
    scenario!(transfers_are_staged_through_pinned_memory),
    scenario!(dropping_releases_everything),
    Scenario { violation: Some("no context is current"), ..scenario!(planted_no_context) },
    Scenario { violation: Some("cuMemFree"), ..scenario!(planted_early_free) },
    Scenario { violation: Some("race"), ..scenario!(planted_missing_event) },
];

fn with_cpu() -> Runtime {
    Runtime::new().with(CudaProvider::new()).with(CpuProvider::new())
}

/// CUDA is refused by name with these words, and passed over by default.
fn falls_back(words: &str) -> Result<()> {
    let runtime = with_cpu();
    let error = runtime.device("cuda:0").unwrap_err();
    assert!(
        matches!(error, Error::Unavailable { .. }) && error.to_string().contains(words),
        "{error}"
    );
    let device = runtime.default_device()?;
    assert_eq!(device.id(), "cpu");
    device.health_check()
}

fn no_driver() -> Result<()> {
    falls_back("/nowhere/libcuda.so.1").and(falls_back("install NVIDIA's driver"))
}

fn a_missing_symbol() -> Result<()> {
    falls_back("lacks the function `cuInit`")
}

fn a_stub_for_linking() -> Result<()> {
    falls_back("cuInit failed with code 34: the library is the toolkit's stub")
}

fn a_code_that_cust_does_not_know() -> Result<()> {
    falls_back("cuInit failed with code 46")
}

fn no_gpu() -> Result<()> {
    falls_back("CUDA_ERROR_NO_DEVICE")
}

fn threads_list_the_same_devices() -> Result<()> {
    let threads: Vec<_> =
        (0..16).map(|_| std::thread::spawn(|| with_cpu().devices_of("cuda"))).collect();
    let lists =
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()?;
    assert!(lists.iter().all(|list| *list == lists[0]));
    let [first, second, _] = &lists[0][..] else { panic!("{:?}", lists[0]) };
    assert_eq!((&*first.id, first.architecture.as_deref()), ("cuda:0", Some("sm_90")));
    assert_eq!((first.limits.shared_bytes, second.limits.shared_bytes), (227 << 10, 96 << 10));
    assert_eq!(with_cpu().default_device()?.id(), "cuda:0");
    Ok(())
}

fn the_oldest_driver() -> Result<()> {
    let device = open()?;
    assert_eq!(device.info().driver.as_deref(), Some("CUDA 11.0"));
    device.health_check()?;
    let recent =
        Source::native(Language::Ptx, "axpy", AXPY.replace(".version 6.0", ".version 7.8"));
    let error = device.compile(&recent).unwrap_err();
    assert!(
        matches!(&error, Error::Compile { code: Some(222), log, .. } if log.contains("7.8")),
        "{error}"
    );
    Ok(())
}

fn a_cached_binary_that_the_driver_rejects() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let run = || -> Result<_> {
        let config = Config::default().cache_dir(dir.path().into()).disk_cache_limit(1 << 20);
        let device = Runtime::with_config(config).with(CudaProvider::new()).device("cuda:0")?;
        let stream = &device.default_stream();
        assert_eq!(read(stream, &stream.eval(stream.full(1, 2)?.expr() * 3)?)?, [6]);
        device.disk_cache().unwrap().stats().map(|stats| (stats.misses, stats.hits))
    };
    assert_eq!([run()?, run()?], [(1, 0), (1, 1)]);
    // The description of the device, and so the key, is still that of the earlier driver.
    configure("driver=12080");
    assert_eq!([run()?, run()?], [(2, 1), (2, 2)]);
    Ok(())
}

fn a_full_device() -> Result<()> {
    let (stream, other) = (open()?.default_stream(), open()?.default_stream());
    // The pool of one runtime knows nothing of the other's, so it is the driver that refuses.
    let held = other.alloc::<u8>(48 << 20)?;
    let error = stream.alloc::<u8>(40 << 20).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { available: Some(..0x100_0001), .. }), "{error}");
    assert_eq!(read(&stream, &stream.full(256, 7u32)?)?, [7; 256]);
    drop(held);
    other.synchronize()?;
    other.alloc::<u8>(40 << 20).and_then(|_| other.synchronize())
}

fn a_fatal_error_fails_all_with_its_cause() -> Result<()> {
    let runtime = with_cpu();
    let device = runtime.device("cuda:0")?;
    let (stream, other) = (device.default_stream(), device.create_stream()?);
    let (x, mut y) = (stream.zeros(64)?, stream.zeros(64)?);
    stream.launch(64, shift(0, &x, &mut y))?.wait()?;
    let held = hold(&stream);
    configure("crash=719@1");
    let pending = [stream.launch(64, shift(0, &x, &mut y))?, stream.fill(&mut y, 1)?];
    let download = other.download(&y);
    drop(held);
    let first = pending[0].wait_timeout(AGES).unwrap_err();
    assert!(matches!(first, Error::DeviceLost(_)) && first.to_string().contains("719"), "{first}");
    assert_eq!(pending[1].wait_timeout(AGES).unwrap_err(), first);
    assert_eq!(download.wait_timeout(AGES).unwrap_err(), first);
    assert_eq!(stream.zeros::<u8>(1).and_then(|_| stream.synchronize()).unwrap_err(), first);
    runtime.device("cuda:1")?.health_check()?;
    runtime.device("cpu")?.health_check()
}

fn a_refused_piece_fails_only_its_launch() -> Result<()> {
    let stream = open()?.default_stream();
    let numbers = Vec::from_iter(0..5001);
    let (x, mut y) = (stream.upload(&numbers)?, stream.zeros(5000)?);
    configure("fail=cuLaunchKernel:701@3");
    assert!(refusal(stream.launch(5000, shift(1, &x, &mut y))?.wait()).contains("code 701"));
    let mut y = stream.zeros(5000)?;
    stream.launch(5000, shift(1, &x, &mut y))?;
    assert_eq!(read(&stream, &y)?, numbers[1..]);
    assert_eq!(read(&stream, &stream.full(50_000, 1u64 << 40)?)?, [1 << 40; 50_000]);
    Ok(())
}

fn a_launch_without_a_fault_is_one_call() -> Result<()> {
    let stream = open()?.default_stream();
    let (x, mut y, mut spoilt) = (stream.zeros(100)?, stream.zeros(100)?, stream.zeros(100)?);
    assert!(is_out_of_bounds(stream.launch(100, shift(1, &x, &mut spoilt))?.wait()));
    let others = ["cuMemAlloc_v2", "cuMemHostAlloc", "cuMemsetD8Async", "cuMemcpyDtoHAsync_v2"];
    let double = |y: &mut Buffer<u32>| stream.eval_into(y, x.expr() * 2)?.wait();
    double(&mut y)?;
    let before = (count("launches"), others.map(count));
    (0..300).try_for_each(|_| double(&mut y))?;
    assert_eq!((count("launches") - 300, others.map(count)), before);
    Ok(())
}

fn transfers_are_staged_through_pinned_memory() -> Result<()> {
    let stream = open()?.default_stream();
    let numbers = Vec::from_iter(0..1u32 << 20);
    assert!(read(&stream, &stream.upload(&numbers)?)? == numbers);
    assert!(count("pinned") > 0 && count("pageable_copies") == 0);
    // The few words that describe a fault are read straight into ordinary memory.
    let (x, mut y) = (stream.zeros(1)?, stream.zeros(1)?);
    assert!(is_out_of_bounds(stream.launch(1, shift(1, &x, &mut y))?.wait()));
    assert_eq!(count("pageable_copies"), 1);
    Ok(())
}

fn dropping_releases_everything() -> Result<()> {
    let stream = open()?.default_stream();
    let x = stream.upload(&[1u32; 100])?;
    let y = stream.eval(x.expr() + 1)?;
    assert!(count("live") > 0);
    // With the work still pending, and on a thread that has never had a context.
    std::thread::spawn(|| drop((stream, x, y))).join().unwrap();
    await_release();
    assert_eq!((count("live"), count("contexts")), (0, 0));
    Ok(())
}

/// A call that does not bind its context. None is current by chance: the back end leaves none behind.
fn planted_no_context() -> Result<()> {
    let stream = open()?.default_stream();
    stream.zeros::<u8>(1).and_then(|_| stream.synchronize())?;
    // SAFETY: that is its signature.
    let query = unsafe { function::<extern "C" fn(*mut c_void) -> i32>("cuStreamQuery") };
    assert_eq!(query(stream.native_handle().unwrap().0 as _), 201);
    Ok(())
}

/// Fills the same memory on so many of the back end's streams, past core, which would order them.
fn fill_unordered(streams: usize, wait: bool) -> Result<()> {
    let device = open()?;
    let context = &**device.context();
    let memory = device.provider().allocator().allocate(context, 64, Placement::Device)?;
    let mut events = Vec::new();
    for _ in 0..streams {
        let mut stream = context.create_stream()?;
        // SAFETY: the driver is simulated, and reports what would be unsound on a real one.
        _ = unsafe {
            stream.fill(Span { allocation: &*memory, offset: 0, bytes: 64 }, Scalar::from(1u8))
        };
        events.extend(stream.record(false));
    }
    events.iter().filter(|_| wait).for_each(|event| _ = event.wait());
    Ok(())
}

fn planted_early_free() -> Result<()> {
    fill_unordered(1, false)
}

fn planted_missing_event() -> Result<()> {
    fill_unordered(2, true)
}
