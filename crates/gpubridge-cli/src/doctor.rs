//! `gpubridge doctor`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gpubridge::{Capabilities, Device, DeviceInfo, Error, Runtime};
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
        for DeviceInfo { id, name, .. } in runtime.devices().into_iter().filter(has_nvidia_driver) {
            let note = format!("{id}, {name}, runs through OpenCL for want of that feature");
            field(out, 2, "note", &note)?;
        }
        writeln!(out)?;
    }
    let default = explain_default(out, runtime).context("there is no default device")?;
    writeln!(out, "The default device is {}.", default.id())?;
    out.flush()?;
    ensure!(unhealthy.is_empty(), "the health check failed on {}", unhealthy.join(", "));
    Ok(())
}

/// Whether NVIDIA's own driver offers it, and so would through CUDA. Mesa has another name for that vendor.
fn has_nvidia_driver(info: &DeviceInfo) -> bool {
    info.vendor.as_deref() == Some("NVIDIA Corporation")
}

/// Opens the default device, and says why it is none of those that would be preferred.
fn explain_default(out: &mut impl Write, runtime: &Runtime) -> Result<Device> {
    if let Some(named) = runtime.named_device() {
        return Ok(named?);
    }
    let selection = runtime.select(Runtime::default_requirements())?;
    let is_device = |name: &str| runtime.providers().all(|provider| provider.id() != name);
    for (id, reason) in selection.skipped.iter().filter(|(name, _)| is_device(name)) {
        writeln!(out, "Unless it is named, {id} is passed over: {reason}.")?;
    }
    Ok(selection.device)
}

/// Describes a device, and says whether it is healthy.
fn examine(out: &mut impl Write, runtime: &Runtime, info: &DeviceInfo) -> Result<bool> {
    field(out, 2, "found", &format!("{}, {}", info.id, info.name))?;
    let details = [
        ("vendor", info.vendor.clone()),
        ("driver", info.driver.clone()),
        ("code", info.architecture.clone()),
        ("memory", info.limits.memory.map(|bytes| BinaryBytes(bytes).to_string())),
        ("blocks", Some(format!("up to {} threads", info.limits.block_threads))),
        ("watchdog", info.watchdog.then(|| "long launches run in pieces".into())),
    ];
    for (name, value) in details {
        value.map_or(Ok(()), |value| field(out, 4, name, &value))?;
    }
    let start = Instant::now();
    let device = runtime.device(&info.id);
    // Opening a device has probed it.
    let has = device.as_ref().map_or(info.capabilities, |device| device.info().capabilities);
    let shortfalls = [
        ("lacks", has.missing(Capabilities::BASELINE), ""),
        ("probe", has.missing(info.capabilities), "the driver's claim is false for: "),
    ];
    for (name, missing, note) in shortfalls.iter().filter(|(_, missing, _)| !missing.is_empty()) {
        field(out, 4, name, &format!("{note}{}", missing.join(", ")))?;
    }
    let health = device.and_then(|device| device.health_check());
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
