//! Ordering, progress and lifetimes of queued work.

use std::collections::HashSet;
use std::sync::mpsc::channel;

use gpubridge_cuda_sim::api::*;
use gpubridge_cuda_sim::status::*;

use crate::harness::*;

#[test]
fn the_seed_chooses_among_legal_orders() {
    let order = |seed: u64| {
        let _sim = Sim::new(&format!("seed={seed} latency_us=0"));
        let (gate, streams, (log, order)) = (stream(), [stream(), stream(), stream()], channel());
        ok(cusimHold(gate, 1));
        let start = event_on(gate);
        streams.iter().for_each(|&stream| ok(cuStreamWaitEvent(stream, start, 0)));
        for job in 0..9 {
            let log = log.clone();
            host_function(streams[job / 3], move || log.send(job).unwrap());
        }
        ok(cusimHold(gate, 0));
        ok(cuCtxSynchronize());
        order.try_iter().collect::<Vec<_>>()
    };
    let orders: HashSet<_> = (0..8).map(order).collect();
    assert!(orders.len() > 4, "{orders:?}");
    for mut order in orders {
        order.sort_by_key(|job| job / 3);
        assert_eq!(order, Vec::from_iter(0..9));
    }
}

#[test]
fn work_is_late_until_somebody_waits() {
    let _sim = Sim::new("latency_us=4000000000");
    let (stream, host, device) = (stream(), pinned(4), upload(&[0u32]));
    let word = host.cast::<u32>();
    // SAFETY: four bytes are pinned, and the copy does not run before the wait.
    unsafe {
        word.write(1);
        ok(cuMemcpyHtoDAsync_v2(device, host, 4, stream));
        word.write(2);
    }
    assert_eq!(cuStreamQuery(stream), NOT_READY);
    ok(cuStreamSynchronize(stream));
    assert_eq!(download::<u32>(device, 1), [2]);
}

#[test]
fn polling_and_callbacks_make_progress_and_count_as_seeing() {
    let _sim = Sim::new("");
    let (stream, [a, b], (signal, signalled)) = (stream(), [alloc(4), alloc(4)], channel());
    ok(cuMemsetD8Async(a, 1, 4, stream));
    let event = event_on(stream);
    while cuEventQuery(event) == NOT_READY {
        std::thread::yield_now();
    }
    ok(cuMemFree_v2(a));
    ok(cuMemsetD8Async(b, 1, 4, stream));
    host_function(stream, move || signal.send(()).unwrap());
    signalled.recv().unwrap();
    ok(cuMemFree_v2(b));
}

#[test]
fn an_early_release_fails_even_if_the_work_has_ended() {
    type Release = fn(u64, Handle) -> Code;
    let releases: [Release; 2] =
        [|buffer, _| cuMemFree_v2(buffer), |_, module| cuModuleUnload(module)];
    for release in releases {
        let _sim = Sim::new("latency_us=0");
        let (module, buffer) = (try_load(KERNELS).unwrap(), alloc(4));
        ok(Launch::loaded(module, "greet", 1, 1).queue(&[u64::MAX]));
        ok(cuMemsetD8_v2(buffer, 0, 4));
        while output().is_empty() {
            std::thread::yield_now();
        }
        violates(release(buffer, module), ILLEGAL_ADDRESS, "may still use it");
        assert_eq!(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    }
    let _sim = Sim::new("");
    let buffer = alloc(8);
    ok(Launch::new(KERNELS, "coordinates", 1, 1).queue(&[buffer + 4]));
    violates(cuMemFree_v2(buffer), ILLEGAL_ADDRESS, "may still use it");
}

/// A kernel writes bytes 0..256 on one stream, and another stream copies from `offset`.
fn write_then_read(seed: u64, offset: u64, order: fn(Handle, Handle)) -> (Sim, Code) {
    let sim = Sim::new(&format!("seed={seed}"));
    let ([first, second], buffer) = ([stream(), stream()], alloc(512));
    ok(Launch { stream: first, ..Launch::new(KERNELS, "coordinates", 2, 32) }.queue(&[buffer]));
    order(first, second);
    ok(copy(alloc(4), buffer + offset, 4, second));
    (sim, cuCtxSynchronize())
}

#[test]
fn a_missing_event_is_found_in_either_order() {
    for seed in 0..4 {
        let (sim, code) = write_then_read(seed, 252, |_, _| ());
        violates(code, LAUNCH_FAILED, "no event orders their streams");
        drop(sim);
        ok(write_then_read(seed, 256, |_, _| ()).1);
        ok(write_then_read(seed, 0, |first, second| {
            ok(cuStreamWaitEvent(second, event_on(first), 0))
        })
        .1);
        ok(write_then_read(seed, 0, |first, _| ok(cuStreamSynchronize(first))).1);
    }
}

#[test]
fn the_host_can_order_streams_through_a_flag() {
    let _sim = Sim::new("");
    let ([first, second], [a, b], flag) = ([stream(), stream()], [alloc(4), alloc(4)], pinned(4));
    ok(cuStreamWaitValue32(second, flag as u64, 1, 1));
    ok(copy(b, a, 4, second));
    ok(cuMemsetD32Async(a, 7, 1, first));
    ok(cuStreamSynchronize(first));
    assert_eq!(cuStreamQuery(second), NOT_READY);
    // SAFETY: four bytes are pinned.
    unsafe { flag.cast::<u32>().write_volatile(1) };
    ok(cuStreamSynchronize(second));
    assert_eq!(download::<u32>(b, 1), [7]);
}

#[test]
fn only_blocking_streams_follow_the_default_stream() {
    for (flags, expected) in [(0, SUCCESS), (1, LAUNCH_FAILED)] {
        let _sim = Sim::new("");
        let (stream, [a, b]) = (get(|out| cuStreamCreate(out, flags)), [alloc(4), alloc(4)]);
        // SAFETY: the array has four bytes.
        ok(unsafe { cuMemcpyHtoD_v2(a, [1u32].as_ptr().cast(), 4) });
        ok(copy(b, a, 4, stream));
        assert_eq!(cuCtxSynchronize(), expected);
    }
}

#[test]
fn callbacks_cannot_call_the_driver() {
    let _sim = Sim::new("");
    let (send, receive) = channel();
    host_function(0, move || send.send(cuCtxSynchronize()).unwrap());
    violates(receive.recv().unwrap(), NOT_PERMITTED, "from a host callback");
}

#[test]
fn events_measure_time() {
    let _sim = Sim::new("");
    let (stream, untimed) = (stream(), get(|out| cuEventCreate(out, 2)));
    ok(cusimHold(stream, 1));
    let start = event_on(stream);
    host_function(stream, || std::thread::sleep(std::time::Duration::from_millis(5)));
    ok(cuEventRecord(untimed, stream));
    let end = event_on(stream);
    assert_eq!(cuEventElapsedTime(Some(&mut 0.0), start, end), NOT_READY);
    ok(cuStreamDestroy_v2(stream));
    ok(cuEventSynchronize(end));
    assert!(get(|out| cuEventElapsedTime(out, start, end)) >= 5.0);
    assert_eq!(cuEventElapsedTime(Some(&mut 0.0), start, untimed), INVALID_HANDLE);
}

#[test]
fn releasing_a_context_ends_an_endless_kernel() {
    let _sim = Sim::new("");
    let flag = pinned(4);
    ok(Launch::new(&wrap("st.global.u32 [%rd0], 1; A: bra A;"), "k", 1, 1).queue(&[flag as u64]));
    // SAFETY: four bytes are pinned.
    while unsafe { flag.cast::<u32>().read_volatile() } != 1 {
        std::thread::yield_now();
    }
    ok(cuDevicePrimaryCtxRelease_v2(0));
    enter_device(0);
    assert_eq!(download::<u8>(upload(&[5u8]), 1), [5]);
}
