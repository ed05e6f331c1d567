//! What a test is given.

use std::sync::Arc;

use gpubridge_core::{Capabilities, Config, Device, Error, Result, Runtime, Stream, ir};

use crate::Target;

/// A test's view of its [`Target`]. Tests run in parallel, and share the device.
///
/// A test fails by panicking or by returning an error. It is reported as ignored if the error says
/// that the device lacks a capability, or has smaller blocks than the test needs.
#[derive(Debug)]
pub struct Fixture {
    target: Arc<Target>,
    device: Device,
}

impl Fixture {
    pub(crate) fn new(target: Arc<Target>, device: Device) -> Self {
        Self { target, device }
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A new stream, which compiles with the target's options.
    pub fn stream(&self) -> Result<Stream> {
        Ok(self.device.create_stream()?.with_options(self.target.options.clone()))
    }

    /// The same device in a new runtime, whose pool and cache no other test uses.
    pub fn fresh(&self, config: Config) -> Result<Device> {
        self.target.open(config)
    }

    /// A new runtime with the target's provider, for its other devices.
    pub fn runtime(&self, config: Config) -> Runtime {
        self.target.runtime(config)
    }

    /// A size or a number of rounds, at the target's scale; at least 1.
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.target.scale) as usize).max(1)
    }

    /// Succeeds if the device has these capabilities. If not, the error has the test ignored.
    pub fn require(&self, capabilities: Capabilities) -> Result<()> {
        match self.device.info().capabilities.missing(capabilities).join(", ") {
            missing if missing.is_empty() => Ok(()),
            missing => {
                Err(Error::Unsupported { device: self.device.id().into(), feature: missing.into() })
            }
        }
    }

    /// Whether `error` follows from what the device says of itself.
    pub(crate) fn excuses(&self, error: &Error) -> bool {
        let info = self.device.info();
        match *error {
            Error::Unsupported { ref feature, .. } => info
                .capabilities
                .missing(Capabilities::BASELINE)
                .iter()
                .any(|&name| feature.contains(name)),
            Error::Limit { requested, allowed, .. } => {
                let mut limits = info.limits.block.into_iter().chain([info.limits.block_threads]);
                requested <= ir::MAX_BLOCK.into() && limits.any(|limit| allowed == limit.into())
            }
            _ => false,
        }
    }
}
