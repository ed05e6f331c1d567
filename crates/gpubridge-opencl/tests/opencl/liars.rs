//! Drivers that claim exact arithmetic, and lack it. `mock.rs` makes PoCL into each of them.

use std::path::Path;
use std::process::Command;

use gpubridge_conformance::kit::{read, refusal};
use gpubridge_core::prelude::*;
use gpubridge_core::{Capabilities, Error, Result, Runtime};

use crate::drivers::SCENARIO;

const FAULTS: &str = "OCL_MOCK_FAULTS";

/// Each driver's faults, and the capabilities that it is left with or the reason why it is refused.
fn liars() -> [(&'static str, std::result::Result<Capabilities, &'static str>); 6] {
    let all = Capabilities::BASELINE;
    [
        ("fuses", Ok(all.strict_math(false).f64(false))),
        ("flushes", Ok(all.subnormals(false).f64(false))),
        ("divides,splits_fma_f64", Ok(all.exact_division(false).f64(false))),
        ("reorders,splits_fma_f32", Ok(all.strict_math(false).fma(false).f64(false))),
        ("truncates", Err("exact round_even on f32")),
        ("fills", Err("filling a buffer")),
    ]
}

#[kernel]
fn results(a: f32, b: f32) -> [f32; 5] {
    [a * b + a, b.mul_add(b, -a), a / b, a.abs().sqrt(), a.min(b)]
}

#[kernel]
fn compute(x: &[f32], y: &mut [f32]) {
    let i = thread::global_x();
    for (k, result) in results(x[i % x.len()], x[i / x.len()]).into_iter().enumerate() {
        y[5 * i + k] = result;
    }
}

/// In a process of its own, a device is what the table says. If the scenario is `remembered`, the
/// driver can compile nothing.
pub(super) fn scenario(runtime: &Runtime) -> Result<()> {
    let faults = std::env::var(FAULTS).unwrap();
    let (_, expected) = liars().into_iter().find(|(known, _)| *known == faults).unwrap();
    assert_eq!(runtime.devices()[0].capabilities, Capabilities::BASELINE);
    let (left, device) = match (expected, runtime.device("opencl:0")) {
        (Ok(left), device) => (left, device?),
        (Err(reason), device) => {
            assert!(matches!(device, Err(Error::Unsupported { .. })), "{device:?}");
            let message = refusal(device);
            assert!(message.contains(reason), "{message}");
            assert_eq!(runtime.default_device()?.id(), "cpu");
            return Ok(());
        }
    };
    assert_eq!(device.info().capabilities, left);
    if std::env::var(SCENARIO).unwrap() == "remembered" {
        return Ok(());
    }
    assert_eq!(runtime.default_device()? == device, left.fma && left.subnormals);

    let scales = [1.0, -1e-20, 3e-39, 7e30].into_iter().cycle();
    let x = Vec::from_iter((1..64).zip(scales).map(|(i, scale)| scale * (i as f32).sqrt()));
    let expected = x.iter().flat_map(|&b| x.iter().flat_map(move |&a| results(a, b)));
    let stream = device.default_stream();
    let mut y = stream.zeros(5 * x.len() * x.len())?;
    stream.launch(x.len() * x.len(), compute(&stream.upload(&x)?, &mut y))?;
    assert!(read(&stream, &y)?.into_iter().map(f32::to_bits).eq(expected.map(f32::to_bits)));
    Ok(())
}

/// Runs each liar twice, with one disk cache for all.
pub(super) fn check_all(mock: &Path) {
    let cache = tempfile::tempdir().unwrap();
    for (faults, _) in liars() {
        for scenario in ["liar", "remembered"] {
            let output = Command::new(std::env::current_exe().unwrap())
                .envs([(SCENARIO, scenario), (FAULTS, faults)])
                .envs([("OPENCL_DYLIB_PATH", mock), ("GPUBRIDGE_CACHE_DIR", cache.path())])
                .env_remove("GPUBRIDGE_DEVICE")
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{scenario} that {faults}: {errors}");
        }
    }
}
