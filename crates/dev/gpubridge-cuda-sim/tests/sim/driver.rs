//! Contexts, handles and memory.

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::*;

use crate::harness::*;

#[test]
fn devices_differ() {
    let _sim = Sim::new("devices=sm_120,sm_50,sm_86");
    assert_eq!(get(|out| cuDeviceGetCount(out)), 3);
    let attribute =
        |attribute| [0, 1, 2].map(|device| get(|out| cuDeviceGetAttribute(out, attribute, device)));
    assert_eq!(
        [attribute(75), attribute(76), attribute(39)],
        [[12, 5, 8], [0, 0, 6], [1536, 2048, 1536]]
    );
    assert_eq!(cuDeviceGet(Some(&mut 0), 3), INVALID_DEVICE);
}

#[test]
fn calls_need_the_right_context() {
    let sim = Sim::new("");
    let (buffer, stream, launch) = (alloc(4), stream(), Launch::new(&wrap(""), "k", 1, 1));
    let event = event_on(stream);
    let elsewhere = std::thread::spawn(move || cuMemFree_v2(buffer)).join().unwrap();
    violates(elsewhere, INVALID_CONTEXT, "cuMemFree_v2: no context is current");
    enter_device(1);
    violates(cuMemFree_v2(buffer), INVALID_HANDLE, "the allocation belongs");
    violates(cuStreamSynchronize(stream), INVALID_HANDLE, "the stream belongs");
    violates(cuEventQuery(event), INVALID_HANDLE, "the event belongs");
    violates(launch.queue(&[0]), INVALID_HANDLE, "the function belongs");
    violates(cuMemsetD8_v2(buffer, 0, 4), INVALID_VALUE, "no peer access");
    ok(cuStreamWaitEvent(0, event, 0));
    ok(cuCtxPushCurrent_v2(sim.context));
    ok(cuMemFree_v2(buffer));
    assert_eq!(
        (get(|out| cuCtxPopCurrent_v2(out)), get(|out| cuCtxGetDevice(out))),
        (sim.context, 1)
    );
}

#[test]
fn released_things_cannot_be_used() {
    let _sim = Sim::new("");
    let (buffer, stream) = (alloc(4), stream());
    ok(cuMemFree_v2(buffer));
    violates(cuMemFree_v2(buffer), INVALID_VALUE, "not the start of a live");
    violates(cuMemsetD8_v2(buffer, 0, 4), INVALID_VALUE, "freed");
    ok(cuStreamDestroy_v2(stream));
    violates(cuStreamQuery(stream), INVALID_HANDLE, "not a live stream");
    alloc(4);
    violates(
        Launch::new(KERNELS, "collatz", 1, 1).run(&[buffer, 1]),
        ILLEGAL_ADDRESS,
        "kernel `collatz`",
    );
    ok(cuDevicePrimaryCtxRelease_v2(0));
    violates(cuCtxSynchronize(), CONTEXT_IS_DESTROYED, "not a live context");
}

#[test]
fn copies_are_checked() {
    let _sim = Sim::new("");
    let (a, b) = (alloc(100), alloc(200));
    violates(copy(a, b, 101, 0), INVALID_VALUE, "overrun");
    violates(copy(b + 1, b, 2, 0), INVALID_VALUE, "overlap");
    violates(cuMemsetD32_v2(b + 2, 0, 1), INVALID_VALUE, "not aligned");
    // SAFETY: the simulator knows both addresses, and refuses.
    violates(unsafe { cuMemcpyHtoD_v2(a, b as *const _, 4) }, INVALID_VALUE, "not host memory");
    ok(cuMemsetD16_v2(a + 2, 7, 2));
    assert_eq!(download::<u16>(a, 4), [0xcdcd, 7, 7, 0xcdcd]);
}

#[test]
fn kernels_reach_pinned_and_registered_memory_only() {
    let _sim = Sim::new("");
    let (launch, mut own, pinned) =
        (Launch::new(KERNELS, "coordinates", 1, 3), [9u32; 3], pinned(12));
    ok(launch.run(&[get(|out| cuMemHostGetDevicePointer_v2(out, pinned, 0))]));
    // SAFETY: twelve bytes were allocated, and the kernel has ended.
    assert_eq!(unsafe { pinned.cast::<[u32; 3]>().read() }, [0, 1, 2]);
    let pointer = own.as_mut_ptr().cast();
    // SAFETY: the array outlives its registration.
    ok(unsafe { cuMemHostRegister_v2(pointer, 12, 2) });
    ok(launch.run(&[pointer as u64]));
    ok(cuMemHostUnregister(pointer));
    violates(launch.run(&[pointer as u64]), ILLEGAL_ADDRESS, "nor pinned");
    assert_eq!(own, [0, 1, 2]);
}

#[test]
fn live_resources_are_counted() {
    let _sim = Sim::new("");
    let (buffer, host, stream, module) =
        (alloc(10), pinned(10), stream(), try_load(KERNELS).unwrap());
    let event = event_on(stream);
    assert!(
        report()
            .starts_with("violations=0 live=5 allocations=1 pinned=1 streams=1 events=1 modules=1")
    );
    assert_eq!((count("device_bytes"), count("cuMemAlloc_v2")), (10, 1));
    [
        cuMemFree_v2(buffer),
        cuMemFreeHost(host),
        cuStreamDestroy_v2(stream),
        cuEventDestroy_v2(event),
        cuModuleUnload(module),
    ]
    .into_iter()
    .for_each(ok);
    assert_eq!(count("live"), 0);
    alloc(10);
    ok(cuDevicePrimaryCtxRelease_v2(0));
    assert_eq!(["abandoned", "live", "device_bytes", "contexts"].map(count), [1, 1, 0, 0]);
}

/// Runs itself again, as a process that leaks.
#[test]
fn environment_gives_the_settings() {
    if std::env::var("GPUBRIDGE_CUDA_SIM")
        .is_ok_and(|settings| settings.starts_with("exit_code=86"))
    {
        ok(cuInit(0));
        enter_device(2);
        alloc(1);
        return;
    }
    let path = format!("{}/sim-report-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let (folder, file) = path.rsplit_once('/').unwrap();
    let child = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "driver::environment_gives_the_settings"])
        .env("GPUBRIDGE_CUDA_SIM", format!("exit_code=86 devices=sm_70,sm_70,sm_70 report={file}"))
        .current_dir(folder)
        .output();
    assert_eq!(child.unwrap().status.code(), Some(86));
    assert!(
        std::fs::read_to_string(&path).unwrap().starts_with("violations=0 live=1 allocations=1")
    );
    std::fs::remove_file(path).unwrap();
}
