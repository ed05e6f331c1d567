//! Probing a device when it is opened, by way of the disk cache.

use std::time::Instant;

use gpubridge_abstractions::{Capabilities, Config, Context, DeviceInfo, Error, Provider, Result};

use super::DiskCache;
use super::disk::Key;
use super::persist::model;

/// Takes from `info` the capabilities that the device only claims. A device that is of no use at all is
/// an error.
///
/// # Safety
/// The context is the provider's, and is open on that device.
pub(crate) unsafe fn probe(
    provider: &dyn Provider,
    context: &dyn Context,
    info: &mut DeviceInfo,
    config: &Config,
) -> Result<()> {
    let Some(probe) = provider.probe() else { return Ok(()) };
    let start = Instant::now();
    let disk = DiskCache::new(config).ok().filter(|disk| disk.limit() > 0);
    let [device, conditions] = ["", &probe.identity()].map(|text| Key::new(&model(info), text));
    let known =
        disk.as_ref().and_then(|disk| decode(&disk.load_verdict(&device, &conditions)?, info));
    let verdict = known.unwrap_or_else(|| {
        // SAFETY: the caller's guarantees are the same.
        let verdict = unsafe { probe.run(context, info) };
        if let Some((disk, text)) = disk.zip(encode(&verdict)) {
            disk.store_verdict(&device, &conditions, &text);
        }
        verdict
    });
    tracing::debug!(device = info.id, time = ?start.elapsed(), "probed");
    info.capabilities = verdict?;
    Ok(())
}

/// `has` and a line for each capability, or `lacks` and what makes the device useless. Any other error
/// may pass, so it is not kept.
fn encode(verdict: &Result<Capabilities>) -> Option<String> {
    match verdict {
        Ok(capabilities) => {
            let present = capabilities.list().filter(|&(_, has)| has);
            Some(present.fold("has".into(), |text, (name, _)| text + "\n" + name))
        }
        Err(Error::Unsupported { feature, .. }) => Some(format!("lacks\n{feature}")),
        Err(_) => None,
    }
}

fn decode(text: &str, info: &DeviceInfo) -> Option<Result<Capabilities>> {
    if let Some(feature) = text.strip_prefix("lacks\n") {
        let device = info.id.as_str().into();
        return Some(Err(Error::Unsupported { device, feature: feature.into() }));
    }
    let names = text.strip_prefix("has")?;
    Some(Ok(Capabilities::named(|name| names.lines().any(|line| line == name))))
}
