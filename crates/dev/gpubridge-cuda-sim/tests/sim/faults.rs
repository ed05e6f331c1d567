//! Injected faults and peer links.

use std::ffi::c_void;
use std::sync::mpsc::{Sender, channel};

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::*;

use crate::harness::*;

#[test]
fn initialisation_can_fail() {
    for (settings, code) in [("init=34", STUB_LIBRARY), ("devices=none", NO_DEVICE)] {
        let _sim = Sim::uninitialised(settings);
        assert_eq!(cuInit(0), code);
        violates(cuDeviceGetCount(Some(&mut 0)), NOT_INITIALIZED, "cuInit has not succeeded");
    }
}

#[test]
fn bad_settings_change_nothing() {
    let _sim = Sim::new("");
    for bad in
        ["colour=red", "seed", "links=0", "crash=0", "fail=cuInit", "memory=1T", "devices=sm_70"]
    {
        assert_eq!(configure(&format!("memory=1K {bad}")), INVALID_VALUE, "{bad}");
    }
    assert_eq!(get(|out| cuDeviceTotalMem_v2(out, 0)), 8 << 30);
}

#[test]
fn memory_runs_out() {
    let _sim = Sim::new("memory=64M");
    let large = alloc(48 << 20);
    for bytes in [40 << 20, 1 << 50, usize::MAX] {
        assert_eq!(cuMemAlloc_v2(Some(&mut 0), bytes), OUT_OF_MEMORY);
    }
    assert_eq!(cuMemAllocHost_v2(Some(&mut std::ptr::null_mut()), usize::MAX), OUT_OF_MEMORY);
    ok(cuMemFree_v2(large));
    alloc(40 << 20);
    assert_eq!(
        (get(|free| cuMemGetInfo_v2(free, Some(&mut 0))), count("violations")),
        (24 << 20, 0)
    );
}

#[test]
fn any_call_can_be_made_to_fail() {
    let _sim = Sim::new("fail=cuMemAlloc_v2:46@2,cuCtxSynchronize:999");
    assert_eq!([(); 3].map(|()| cuMemAlloc_v2(Some(&mut 0), 1)), [0, 46, 0]);
    assert_eq!([(); 2].map(|()| cuCtxSynchronize()), [999; 2]);
}

#[test]
fn a_fatal_launch_fails_its_context_alone() {
    unsafe extern "C" fn tell(_: Handle, status: Code, sender: *mut c_void) {
        // SAFETY: the box below, which is used once.
        unsafe { Box::from_raw(sender.cast::<Sender<Code>>()) }.send(status).unwrap();
    }
    let sim = Sim::new("crash=700@2");
    let (stream, buffer, (send, receive)) = (stream(), alloc(4), channel());
    let launch = Launch { stream, ..Launch::new(KERNELS, "coordinates", 1, 1) };
    ok(launch.run(&[buffer]));
    ok(cusimHold(stream, 1));
    ok(launch.queue(&[buffer]));
    let (event, skipped) = (event_on(stream), send.clone());
    host_function(stream, move || skipped.send(SUCCESS).unwrap());
    // SAFETY: `tell` takes this data.
    ok(unsafe { cuStreamAddCallback(stream, Some(tell), Box::into_raw(Box::new(send)).cast(), 0) });
    ok(cusimHold(stream, 0));
    assert_eq!(receive.recv(), Ok(700));
    assert_eq!(
        [
            cuEventQuery(event),
            cuStreamSynchronize(stream),
            launch.queue(&[buffer]),
            cuMemFree_v2(buffer)
        ],
        [700; 4]
    );
    assert_eq!((count("allocations"), count("violations")), (0, 0));
    enter_device(1);
    alloc(4);
    ok(cuDevicePrimaryCtxReset_v2(0));
    ok(cuCtxSetCurrent(sim.context));
    alloc(4);
}

#[test]
fn links_have_a_direction() {
    let _sim = Sim::new("devices=sm_90,sm_90,sm_90 links=0>1,1-2");
    let matrix =
        [0, 1, 2].map(|from| [0, 1, 2].map(|to| get(|out| cuDeviceCanAccessPeer(out, from, to))));
    assert_eq!(matrix, [[0, 1, 0], [0, 0, 1], [0, 1, 0]]);
    let (third, second, remote) = (enter_device(2), enter_device(1), alloc(4));
    enter_device(0);
    assert_eq!(cuCtxEnablePeerAccess(third, 0), PEER_ACCESS_UNSUPPORTED);
    assert_eq!(
        [(); 2].map(|()| cuCtxEnablePeerAccess(second, 0)),
        [SUCCESS, PEER_ACCESS_ALREADY_ENABLED]
    );
    let launch = Launch::new(KERNELS, "coordinates", 1, 1);
    ok(launch.run(&[remote]));
    assert_eq!(
        [(); 2].map(|()| cuCtxDisablePeerAccess(second)),
        [SUCCESS, PEER_ACCESS_NOT_ENABLED]
    );
    violates(launch.run(&[remote]), ILLEGAL_ADDRESS, "no peer access");
}

#[test]
fn access_that_another_library_enabled_must_stay() {
    let sim = Sim::new("enabled=1>0");
    enter_device(1);
    assert_eq!(cuCtxEnablePeerAccess(sim.context, 0), PEER_ACCESS_ALREADY_ENABLED);
    violates(cuCtxDisablePeerAccess(sim.context), NOT_PERMITTED, "another library");
}

#[test]
fn peer_copies_arrive_get_lost_or_hang() {
    for (settings, arrives) in
        [("", 7), ("links=none", 7), ("lossy=1>0", 7), ("lossy=0>1", 0), ("hang=0>1", 7)]
    {
        let sim = Sim::new(&format!("latency_us=0 {settings}"));
        let (from, context, to, stream) =
            (upload(&[7u32]), enter_device(1), upload(&[0u32]), stream());
        // SAFETY: both ends are device memory.
        ok(unsafe { cuMemcpyPeerAsync(to, context, from, sim.context, 4, stream) });
        if settings.starts_with("hang") {
            for _ in 0..20 {
                upload(&[0u8]);
                assert_eq!(cuStreamQuery(stream), NOT_READY);
            }
            ok(configure("hang=none"));
        }
        ok(cuStreamSynchronize(stream));
        assert_eq!(
            (download::<u32>(to, 1), count("peer_copies")),
            (vec![arrives], 1),
            "{settings}"
        );
    }
}
