//! Choosing a device.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gpubridge_core::{
    AcceleratorKind, Capabilities, Config, DeviceClass, DeviceInfo, Error, Language, Provider,
    Result, Runtime, block_on,
};
use gpubridge_cpu::CpuProvider;

use crate::deferred::{Controls, Deferred};
use gpubridge_conformance::kit::*;
use gpubridge_conformance::{Fixture, Tests, tests};

fn mock(id: &'static str, change: impl FnOnce(DeviceInfo) -> DeviceInfo) -> Deferred {
    let mut provider = Deferred::new(id, Arc::default());
    provider.info = provider.info.map(change);
    provider
}

/// A runtime whose default is `device`; an empty name means that the environment's is ignored too.
fn crowded(device: &str) -> Runtime {
    let controls = Arc::<Controls>::default();
    controls.broken.store(true, SeqCst);
    let mut sick = Deferred::new("sick", controls);
    sick.info = sick.info.map(|info| info.kind(AcceleratorKind::Cuda));
    let mut absent = mock("absent", |info| info);
    absent.info = Err(Error::unavailable("absent", "no driver is installed"));
    let narrow = Capabilities::BASELINE.f64(false);
    Runtime::with_config(Config::default().device(device.into()))
        .with(mock("debug", |info| info.class(DeviceClass::Debug)))
        .with(mock("host", |info| info.kind(AcceleratorKind::OpenCl).class(DeviceClass::Cpu)))
        .with(CpuProvider::new())
        .with(mock("narrow", |info| info.kind(AcceleratorKind::OpenCl).capabilities(narrow)))
        .with(absent)
        .with(sick)
}

fn gpus_come_first_and_reasons_are_kept(_: &Fixture) -> Result<()> {
    let runtime = crowded("");
    let devices = runtime.devices().into_iter().filter(|info| info.class != DeviceClass::Debug);
    assert_eq!(
        Vec::from_iter(devices.map(|info| info.id)),
        ["sick:0", "narrow:0", "cpu", "host:0"]
    );
    assert_eq!(runtime.default_device()?.id(), "narrow:0");
    let choice = runtime.select(Capabilities::default().f64(true))?;
    assert_eq!(choice.device.id(), "cpu");
    assert_eq!(
        Vec::from_iter(choice.skipped.iter().map(|(_, reason)| reason.to_string())),
        [
            "absent is not available: no driver is installed",
            "sick:0 is not available: a test kernel computed 3 * 0 as 3",
            "`narrow:0` does not support f64",
        ]
    );
    let only_debug = Runtime::with_config(Config::default().device(String::new()));
    let only_debug = only_debug.with(mock("debug", |info| info.class(DeviceClass::Debug)));
    assert!(matches!(only_debug.default_device(), Err(Error::Unavailable { .. })));
    Ok(())
}

fn workers_take_the_best_gpus_in_turn(_: &Fixture) -> Result<()> {
    let of_kind = |id, kind| mock(id, |info| info.kind(kind));
    let cpu =
        || Runtime::with_config(Config::default().device(String::new())).with(CpuProvider::new());
    let gpus = cpu()
        .with(of_kind("other", AcceleratorKind::OpenCl))
        .with(of_kind("a", AcceleratorKind::Cuda))
        .with(of_kind("b", AcceleratorKind::Cuda));
    for (worker, id) in ["a:0", "b:0", "a:0"].into_iter().enumerate() {
        assert_eq!(gpus.default_device_for(worker)?.id(), id);
    }
    assert_eq!(cpu().default_device_for(3)?.id(), "cpu");
    assert_eq!(crowded("host").default_device_for(1)?.id(), "host:0");
    assert!(refusal(crowded("").default_device_for(0)).contains("sick:0 is not available"));
    Ok(())
}

fn a_named_device_is_never_replaced(_: &Fixture) -> Result<()> {
    assert_eq!(crowded("debug").default_device()?.id(), "debug:0");
    assert!(refusal(crowded("absent:0").default_device()).contains("no driver is installed"));
    let required = Capabilities::default().f64(true);
    assert!(matches!(crowded("narrow:0").select(required), Err(Error::Unsupported { .. })));
    for name in ["host:1", "hos", "hostile"] {
        let start = format!("there is no device `{name}`; the devices are: sick:0, narrow:0, cpu");
        assert!(refusal(crowded(name).default_device()).starts_with(&start));
    }
    Ok(())
}

fn many_threads_see_the_same_devices(_: &Fixture) -> Result<()> {
    let runtime = crowded("");
    let look = || (runtime.devices(), runtime.default_device().unwrap());
    let seen =
        std::thread::scope(|scope| [(); 16].map(|()| scope.spawn(look)).map(|t| t.join().unwrap()));
    assert!(seen.iter().all(|one| *one == seen[0]));
    Ok(())
}

fn providers_answer_without_a_device(_: &Fixture) -> Result<()> {
    let runtime = crowded("");
    let provider = |id| runtime.providers().find(|provider| provider.id() == id).unwrap().clone();
    assert_eq!(block_on(provider("cpu").availability_async()), Ok(()));
    assert_eq!(
        block_on(provider("absent").availability_async()),
        runtime.devices_of("absent").map(drop)
    );
    assert_eq!(Provider::capabilities(&*provider("narrow")), Ok(Capabilities::BASELINE.f64(false)));
    let (context, options) = Default::default();
    let source = runtime.generate("absent", &scale_by(2.0), &context, &options)?;
    assert_eq!((&*source.name, source.language), ("scale", Language::Ir));
    Ok(())
}

fn shutdown_closes_every_device(_: &Fixture) -> Result<()> {
    let runtime = crowded("");
    let streams =
        ["cpu", "host"].map(|name| runtime.device(name).unwrap().create_stream().unwrap());
    let downloads = streams.each_ref().map(|s| s.download(&s.full(1 << 18, 1u8).unwrap()));
    block_on(runtime.shutdown(AGES))?;
    for (s, download) in streams.iter().zip(downloads) {
        assert!(download.is_completed() && s.device().provider().metrics().bytes_reserved == 0);
        assert_eq!(s.device().create_stream().unwrap_err(), Error::ShutDown("device"));
    }
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    gpus_come_first_and_reasons_are_kept,
    workers_take_the_best_gpus_in_turn,
    a_named_device_is_never_replaced,
    many_threads_see_the_same_devices,
    providers_answer_without_a_device,
    shutdown_closes_every_device
];
