//! The machine's layout and its injected faults, as `key=value` words.

use std::str::FromStr;
use std::time::Duration;

use super::device::{self, Device};
use crate::status::{Code, SUCCESS};

/// Ordered pairs of devices.
#[derive(Clone, Default)]
pub(crate) struct Pairs {
    all: bool,
    listed: Vec<(usize, usize)>,
}

impl Pairs {
    fn parse(text: &str) -> Option<Self> {
        let mut pairs = Self { all: text == "all", listed: Vec::new() };
        for pair in list(text).filter(|_| text != "all") {
            let (from, to) = pair.split_once(['>', '-'])?;
            let (from, to) = (from.parse().ok()?, to.parse().ok()?);
            pairs.listed.push((from, to));
            pairs.listed.extend(pair.contains('-').then_some((to, from)));
        }
        Some(pairs)
    }

    pub(crate) fn contains(&self, (from, to): (usize, usize)) -> bool {
        from != to && (self.all || self.listed.contains(&(from, to)))
    }
}

/// An error code to inject: once, when the countdown runs out, or every time if there is none.
#[derive(Clone, Copy)]
struct Trigger {
    code: Code,
    countdown: Option<u64>,
}

impl Trigger {
    fn parse(text: &str) -> Option<Self> {
        let (code, countdown) = match text.split_once('@') {
            Some((code, nth)) => (code, Some(positive(nth)?)),
            None => (text, None),
        };
        Some(Self { code: positive(code)?, countdown })
    }

    fn fires(&mut self) -> Option<Code> {
        let due = self.countdown.is_none_or(|left| left == 1);
        self.countdown = self.countdown.map(|left| left.saturating_sub(1));
        due.then_some(self.code)
    }
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) devices: Vec<Device>,
    /// The devices that say that they have a watchdog, and that they are integrated.
    pub(crate) watchdog: Vec<usize>,
    pub(crate) integrated: Vec<usize>,
    pub(crate) seed: u64,
    pub(crate) latency: Duration,
    pub(crate) memory: u64,
    pub(crate) max_grid: u32,
    pub(crate) driver: u32,
    pub(crate) init: Code,
    pub(crate) links: Pairs,
    pub(crate) nvlink: Pairs,
    pub(crate) lossy: Pairs,
    pub(crate) hang: Pairs,
    pub(crate) enabled: Pairs,
    failures: Vec<(String, Trigger)>,
    crashes: Vec<Trigger>,
    pub(crate) explicit_rounding: bool,
    pub(crate) report: Option<String>,
    pub(crate) dump: Option<String>,
    pub(crate) exit_code: i32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            devices: ["sm_90", "sm_70"].into_iter().filter_map(device::named).collect(),
            watchdog: Vec::new(),
            integrated: Vec::new(),
            seed: 0,
            latency: Duration::from_micros(300),
            memory: 8 << 30,
            max_grid: i32::MAX as u32,
            driver: 12090,
            init: SUCCESS,
            links: Pairs { all: true, listed: Vec::new() },
            nvlink: Pairs::default(),
            lossy: Pairs::default(),
            hang: Pairs::default(),
            enabled: Pairs::default(),
            failures: Vec::new(),
            crashes: Vec::new(),
            explicit_rounding: false,
            report: None,
            dump: None,
            exit_code: 0,
        }
    }
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(move |_| text != "none")
}

fn ordinals(text: &str) -> Option<Vec<usize>> {
    list(text).map(|ordinal| ordinal.parse().ok()).collect()
}

fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> Option<T> {
    text.parse().ok().filter(|number| *number > T::default())
}

fn size(text: &str) -> Option<u64> {
    let units = [("K", 10), ("M", 20), ("G", 30), ("", 0)];
    let (digits, shift) =
        units.iter().find_map(|&(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

impl Settings {
    pub(crate) fn apply(&mut self, text: &str) -> Result<(), String> {
        text.split_whitespace().try_for_each(|word| {
            let applied = word.split_once('=').and_then(|(key, value)| self.set(key, value));
            applied.ok_or_else(|| format!("`{word}` is not a valid setting"))
        })
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "devices" => self.devices = list(value).map(device::named).collect::<Option<_>>()?,
            "watchdog" => self.watchdog = ordinals(value)?,
            "integrated" => self.integrated = ordinals(value)?,
            "seed" => self.seed = value.parse().ok()?,
            "latency_us" => self.latency = Duration::from_micros(value.parse::<u32>().ok()?.into()),
            "memory" => self.memory = size(value)?,
            "max_grid" => self.max_grid = positive::<i32>(value)? as u32,
            "driver" => self.driver = value.parse().ok().filter(|version| *version >= 10_000)?,
            "init" => self.init = value.parse().ok()?,
            "links" => self.links = Pairs::parse(value)?,
            "nvlink" => self.nvlink = Pairs::parse(value)?,
            "lossy" => self.lossy = Pairs::parse(value)?,
            "hang" => self.hang = Pairs::parse(value)?,
            "enabled" => self.enabled = Pairs::parse(value)?,
            "fail" => {
                let failure = |text: &str| {
                    let (entry, trigger) = text.split_once(':')?;
                    Some((entry.to_owned(), Trigger::parse(trigger)?))
                };
                self.failures = list(value).map(failure).collect::<Option<_>>()?;
            }
            "crash" => self.crashes = list(value).map(Trigger::parse).collect::<Option<_>>()?,
            "rounding" if matches!(value, "explicit" | "any") => {
                self.explicit_rounding = value == "explicit"
            }
            "report" => self.report = Some(value.into()),
            "dump" => self.dump = Some(value.into()),
            "exit_code" => self.exit_code = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }

    /// The error that this call of an entry point must return.
    pub(super) fn injected(&mut self, entry: &str) -> Option<Code> {
        let triggers = self.failures.iter_mut().filter(|(name, _)| name == entry);
        triggers.fold(None, |code, (_, trigger)| code.or(trigger.fires()))
    }

    /// The fatal error that this launch must end in.
    pub(crate) fn crash(&mut self) -> Option<Code> {
        self.crashes.iter_mut().fold(None, |code, trigger| code.or(trigger.fires()))
    }

    /// The newest PTX that this version of the driver reads: 88 for 8.8.
    pub(crate) fn newest_ptx(&self) -> u32 {
        match (self.driver / 1000, self.driver % 1000 / 10) {
            (10, minor) => 63 + minor,
            (12, minor @ 6..) => 79 + minor,
            (major, minor) => (major - 4) * 10 + minor,
        }
    }
}
