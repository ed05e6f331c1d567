//! Simulated machines with several GPUs, some of whose links lie.

use std::time::Duration;

use gpubridge_conformance::check_pair;
use gpubridge_conformance::kit::{read, refusal};
use gpubridge_core::p2p::{LinkKind, Method};
use gpubridge_core::{Config, Device, Error, Result, Runtime, block_on};
use gpubridge_cpu::CpuProvider;
use gpubridge_cuda::CudaProvider;

use crate::simulator::{SETTINGS, Scenario, configure, count, scenario};

pub(crate) const SCENARIOS: &[Scenario] = &[
    scenario!(all_linked, (SETTINGS, "devices=sm_90,sm_90,sm_70 nvlink=0-1")),
    scenario!(two_islands, (SETTINGS, "devices=sm_80,sm_80,sm_80,sm_80 links=0-1,2-3")),
    scenario!(a_one_way_link, (SETTINGS, "devices=sm_80,sm_80 links=0>1")),
    scenario!(no_links, (SETTINGS, "links=none")),
    scenario!(a_link_that_loses_data, (SETTINGS, "devices=sm_80,sm_80 lossy=0>1")),
    scenario!(a_link_that_hangs, (SETTINGS, "devices=sm_80,sm_80 hang=0>1")),
    scenario!(a_link_that_hangs_later),
    scenario!(a_link_that_is_refused_later),
    scenario!(a_kind_of_link_is_not_guessed, ("GPUBRIDGE_NVML", "/nowhere/libnvidia-ml.so.1")),
    scenario!(switched_off_in_code, (SETTINGS, "hang=all")),
    scenario!(switched_off, ("GPUBRIDGE_P2P", "off")),
    scenario!(access_is_counted_across_runtimes),
    scenario!(access_that_was_enabled_is_left_so, (SETTINGS, "enabled=0>1")),
    scenario!(a_lost_peer_does_not_take_the_other_along),
    scenario!(copies_to_and_from_the_cpu),
];

/// A limit that is meant to run out.
const SHORT: Duration = Duration::from_millis(300);

fn machine(config: Config) -> (Runtime, Vec<Device>) {
    let runtime = Runtime::with_config(config).with(CudaProvider::new());
    let gpus = runtime.p2p().devices();
    (runtime, gpus)
}

fn arrives_whole(from: &Device, to: &Device) -> Result<()> {
    let (target, data) = (to.default_stream(), Vec::from_iter(0..7001u32));
    let y = target.import(&from.default_stream().upload(&data)?)?;
    assert!(read(&target, &y)? == data, "from {from:?} to {to:?}");
    Ok(())
}

/// A word for each device, with `+` for each that it reaches directly. Copies work regardless.
fn check_layout(runtime: &Runtime, expected: &str) -> Result<()> {
    let mut rows = Vec::new();
    for (i, from) in runtime.p2p().devices().iter().enumerate() {
        let mut row = String::new();
        for (to, way) in runtime.p2p().device_capability(from)?.peers {
            let before = count("peer_copies");
            arrives_whole(from, &to)?;
            assert!(way.direct.is_ok() || count("peer_copies") == before);
            row.push(if way.direct.is_ok() { '+' } else { '-' });
        }
        row.insert(i, '.');
        rows.push(row);
    }
    assert_eq!(rows.join(" "), expected);
    Ok(())
}

fn all_linked() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    check_layout(&runtime, ".++ +.+ ++.")?;
    let link =
        |to| runtime.p2p().capability(&gpus[0], to)?.direct.map(|l| (l.kind, l.native_atomics));
    assert_eq!(link(&gpus[1])?, (Some(LinkKind::NvLink), Some(true)));
    assert_eq!(link(&gpus[2])?, (Some(LinkKind::Pcie), Some(false)));
    Ok(())
}

fn two_islands() -> Result<()> {
    check_layout(&machine(Config::default()).0, ".+-- +.-- --.+ --+.")
}

fn a_one_way_link() -> Result<()> {
    check_layout(&machine(Config::default()).0, ".+ -.")
}

fn no_links() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    let before = count("pageable_copies");
    check_pair(&gpus[0], &gpus[1])?;
    // Buffers pass through pinned memory. The one exception is the record of the checks' one fault.
    assert_eq!(count("pageable_copies") - before, 1);
    check_layout(&runtime, ".-- -.- --.")
}

fn a_link_that_loses_data() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    check_layout(&runtime, ".- +.")?;
    let strategy = runtime.p2p().strategy(&gpus[0], &gpus[1], 4096)?;
    assert_eq!(strategy.method, Method::Staged);
    assert!(strategy.reason.contains("of a test pattern did not arrive"), "{strategy:?}");
    Ok(())
}

fn a_link_that_hangs() -> Result<()> {
    let (runtime, gpus) = machine(Config::default().p2p_timeout(SHORT));
    assert_eq!(runtime.p2p().enable(&gpus[0], &gpus[1]), Err(Error::Timeout(SHORT)));
    check_layout(&runtime, ".- +.")?;
    configure("hang=none");
    Ok(())
}

fn a_link_that_hangs_later() -> Result<()> {
    let (runtime, gpus) = machine(Config::default().p2p_timeout(SHORT));
    let (source, target) = (gpus[0].default_stream(), gpus[1].default_stream());
    let (x, mut y) = (source.upload(&[1, 2])?, target.zeros(2)?);
    target.copy_by(Method::Direct, &mut y, &x)?.wait()?;
    configure("hang=0>1");
    let late = Err(Error::Timeout(SHORT));
    assert_eq!(target.copy_by(Method::Direct, &mut y, &x)?.wait(), late);
    // The copy could still land on anything written there.
    assert_eq!((target.fill(&mut y, 0)?.wait(), read(&target, &y).map(drop)), (late.clone(), late));
    drop((x, y));
    check_layout(&runtime, ".-+ +.+ ++.")?;
    configure("hang=none");
    Ok(())
}

fn a_link_that_is_refused_later() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    runtime.p2p().strategy(&gpus[0], &gpus[1], 28_004)?;
    runtime.p2p().capability(&gpus[0], &gpus[2])?.direct?;
    configure("fail=cuMemcpyPeerAsync:217");
    // The first has been measured, and the second only tested.
    arrives_whole(&gpus[0], &gpus[1]).and(arrives_whole(&gpus[0], &gpus[2]))?;
    assert!(refusal(runtime.p2p().capability(&gpus[0], &gpus[2])?.direct).contains("code 217"));
    Ok(())
}

fn a_kind_of_link_is_not_guessed() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    assert_eq!(runtime.p2p().capability(&gpus[0], &gpus[1])?.direct?.kind, None);
    Ok(())
}

fn check_off(config: Config) -> Result<()> {
    let (runtime, gpus) = machine(config);
    check_layout(&runtime, ".-- -.- --.")?;
    assert!(refusal(runtime.p2p().enable(&gpus[0], &gpus[1])).contains("switched off"));
    let calls = ["cuDeviceCanAccessPeer", "cuDeviceGetP2PAttribute", "cuCtxEnablePeerAccess"];
    assert_eq!((calls.map(count), count("cuMemcpyPeerAsync")), ([0; 3], 0));
    Ok(())
}

fn switched_off_in_code() -> Result<()> {
    check_off(Config::default().p2p(false))
}

fn switched_off() -> Result<()> {
    check_off(Config::default())
}

fn access_is_counted_across_runtimes() -> Result<()> {
    let [(first, a), (second, b)] = [(); 2].map(|()| machine(Config::default()));
    first.p2p().enable(&a[0], &a[1]).and(first.p2p().enable(&a[0], &a[1]))?;
    second.p2p().enable(&b[0], &b[1])?;
    first.p2p().disable(&a[0], &a[1]).and(second.p2p().disable(&b[0], &b[1]))?;
    assert_eq!(count("peer_mappings"), 1);
    first.p2p().disable(&a[0], &a[1])?;
    assert_eq!(count("peer_mappings"), 0);

    arrives_whole(&a[0], &a[1]).and(arrives_whole(&b[1], &b[0]))?;
    assert_eq!(count("peer_mappings"), 2);
    first.p2p().shutdown();
    assert_eq!(count("peer_mappings"), 1);
    block_on(b[0].shutdown(Duration::MAX))?;
    assert_eq!(count("peer_mappings"), 0);
    Ok(())
}

fn access_that_was_enabled_is_left_so() -> Result<()> {
    let (runtime, gpus) = machine(Config::default());
    runtime.p2p().enable(&gpus[0], &gpus[1])?;
    arrives_whole(&gpus[0], &gpus[1])?;
    runtime.p2p().disable(&gpus[0], &gpus[1])?;
    block_on(runtime.shutdown(Duration::MAX))?;
    assert!(count("peer_copies") > 0 && count("cuCtxDisablePeerAccess") == 0);
    Ok(())
}

fn a_lost_peer_does_not_take_the_other_along() -> Result<()> {
    let (_runtime, gpus) = machine(Config::default());
    let (source, target) = (gpus[0].default_stream(), gpus[1].default_stream());
    let (x, mut y) = (source.upload(&[1, 2])?, target.zeros(2)?);
    configure("fail=cuMemcpyDtoHAsync_v2:719@1");
    let error = target.copy_by(Method::Staged, &mut y, &x)?.wait().unwrap_err();
    assert!(matches!(&error, Error::PeerLost { device, .. } if &**device == "cuda:0"), "{error}");
    assert_eq!(
        (read(&target, &y).unwrap_err(), target.import(&x).unwrap_err()),
        (error.clone(), error)
    );
    arrives_whole(&gpus[1], &gpus[2])
}

fn copies_to_and_from_the_cpu() -> Result<()> {
    let pairs = [["cpu", "cuda:0"], ["cuda:0", "cpu"], ["cpu:checked", "cuda:0"]];
    pairs.into_iter().try_for_each(|[from, to]| {
        let runtime = Runtime::new().with(CudaProvider::new()).with(CpuProvider::new());
        check_pair(&runtime.device(from)?, &runtime.device(to)?)
    })
}
