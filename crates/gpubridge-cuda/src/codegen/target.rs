//! Which architecture code is for, and so which instructions it may use.

use std::fmt;

use gpubridge_abstractions::{CompileOptions, Error, GenerationContext, Result};

/// Each architecture, and the first version of PTX from 6.0 on that knows it, times ten.
#[rustfmt::skip]
const KNOWN: &[(u32, u32)] = &[
    (50, 60), (52, 60), (53, 60), (60, 60), (61, 60), (62, 60), (70, 60), (72, 61), (75, 63),
    (80, 70), (86, 71), (87, 74), (89, 78), (90, 78), (100, 86), (101, 86), (103, 88), (110, 90),
    (120, 87), (121, 88),
];

/// A compute capability, such as 90 for `sm_90`. The driver compiles its PTX for any later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target(u32);

impl Target {
    pub(crate) const OLDEST: Self = Self(50);
    /// Adds `f64` atomically.
    pub(super) const PASCAL: Self = Self(60);
    /// Schedules the threads of a warp independently, but only in code that names it.
    const VOLTA: Self = Self(70);
    /// Converts to `bf16`, and has a minimum that propagates NaN.
    pub(super) const AMPERE: Self = Self(80);

    pub(crate) fn new(major: u32, minor: u32) -> Self {
        Self(10 * major + minor)
    }

    fn parse(name: &str) -> Option<Self> {
        name.strip_prefix("sm_")?.parse().ok().map(Self)
    }

    /// The one that `options` name. Otherwise it is the oldest with all that the generator would
    /// use of the device, so that every driver for that device accepts the code.
    pub(super) fn choose(context: &GenerationContext, options: &CompileOptions) -> Result<Self> {
        let device = context.device.as_ref();
        let own = device.and_then(|device| Self::parse(device.architecture.as_deref()?));
        let Some(name) = &options.architecture else {
            let mut steps = [Self::AMPERE, Self::VOLTA, Self::PASCAL].into_iter();
            return Ok(steps.find(|&step| Some(step) <= own).unwrap_or(Self::OLDEST));
        };
        let target = Self::parse(name).filter(|target| target.version().is_some());
        let target = target.ok_or_else(|| {
            let known: Vec<_> = KNOWN.iter().map(|&(number, _)| Self(number).to_string()).collect();
            Error::invalid(format!("`{name}` is not a CUDA architecture: {}", known.join(", ")))
        })?;
        match device.zip(own) {
            Some((device, own)) if own < target => Err(Error::Unsupported {
                device: device.id.as_str().into(),
                feature: format!("code for {target}, being an {own}").into(),
            }),
            _ => Ok(target),
        }
    }

    fn version(self) -> Option<u32> {
        KNOWN.iter().find(|&&(number, _)| number == self.0).map(|&(_, version)| version)
    }

    /// The directives that begin a module.
    pub(crate) fn header(self) -> String {
        let version = self.version().unwrap_or(KNOWN[0].1);
        format!(".version {}.{}\n.target {self}\n.address_size 64\n", version / 10, version % 10)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}
