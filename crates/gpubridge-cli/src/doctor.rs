//! `gpubridge doctor`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpubridge::{DeviceInfo, Error, Runtime};
use indicatif::BinaryBytes;

/// Fails if a device that was found does not work, or if there is no default device. A back end
/// without a driver is only explained.
pub(crate) fn run(out: &mut impl Write) -> Result<()> {
    let runtime = gpubridge::runtime();
    let mut unhealthy = Vec::new();
    for provider in runtime.providers() {
        writeln!(out, "{} (gpubridge {})", provider.display_name(), provider.version())?;
        let needs = provider.looks_for().unwrap_or_else(|| "nothing: it is built in".into());
        field(out, 2, "looked for", &needs)?;
        match runtime.devices_of(provider.id()) {
            Ok(devices) => {
                for info in devices {
                    if !examine(out, runtime, &info)? {
                        unhealthy.push(info.id);
                    }
                }
            }
            Err(Error::Unavailable { reason, .. }) => field(out, 2, "not usable", &reason)?,
            Err(error) => field(out, 2, "not usable", &error.to_string())?,
        }
        writeln!(out)?;
    }
    if !cfg!(feature = "cuda") {
        writeln!(out, "CUDA")?;
        field(out, 2, "not built", "install with `--features cuda`; no toolkit is needed")?;
        writeln!(out)?;
    }
    let default = runtime.default_device().context("there is no default device")?;
    writeln!(out, "The default device is {}.", default.id())?;
    out.flush()?;
    ensure!(unhealthy.is_empty(), "the health check failed on {}", unhealthy.join(", "));
    Ok(())
}

/// Describes a device, and says whether it is healthy.
fn examine(out: &mut impl Write, runtime: &Runtime, info: &DeviceInfo) -> Result<bool> {
    field(out, 2, "found", &format!("{}, {}", info.id, info.name))?;
    let lacks: Vec<_> =
        info.capabilities.list().filter(|&(_, has)| !has).map(|(name, _)| name).collect();
    let details = [
        ("vendor", info.vendor.clone()),
        ("driver", info.driver.clone()),
        ("code", info.architecture.clone()),
        ("memory", info.limits.memory.map(|bytes| BinaryBytes(bytes).to_string())),
        ("blocks", Some(format!("up to {} threads", info.limits.block_threads))),
        ("lacks", (!lacks.is_empty()).then(|| lacks.join(", "))),
    ];
    for (name, value) in details {
        value.map_or(Ok(()), |value| field(out, 4, name, &value))?;
    }
    let start = Instant::now();
    let health = runtime.device(&info.id).and_then(|device| device.health_check());
    let verdict = match &health {
        Ok(()) => format!("ok: a kernel was compiled, run and checked in {:.1?}", start.elapsed()),
        Err(error) => format!("FAILED: {error}"),
    };
    field(out, 4, "health", &verdict)?;
    Ok(health.is_ok())
}

/// Writes a line at once, so that the last one shows where a driver hung or crashed.
fn field(out: &mut impl Write, indent: usize, name: &str, value: &str) -> Result<()> {
    let value = value.replace(char::is_control, " ");
    writeln!(out, "{:indent$}{name:1$}{value}", "", 14 - indent)?;
    Ok(out.flush()?)
}
