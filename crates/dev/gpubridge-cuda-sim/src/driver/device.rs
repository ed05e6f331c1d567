//! The kinds of device. Their limits are those of each compute capability, but they have few
//! multiprocessors, so that launches sized to fill one stay quick.

use super::Machine;
use crate::status::{self, Result};

pub(crate) const MAX_THREADS: u32 = 1024;
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const REGISTERS: u32 = 1 << 16;
/// The shared memory that a block may use without opting in to more.
pub(crate) const SHARED_BYTES: u32 = 48 << 10;
pub(crate) const CONST_BYTES: u32 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Device {
    pub(crate) arch: u32,
    pub(crate) processors: u32,
    // These three limits apply to each multiprocessor.
    pub(crate) threads: u32,
    blocks: u32,
    shared: u32,
}

pub(super) fn named(name: &str) -> Option<Device> {
    let arch = name.strip_prefix("sm_")?.parse().ok()?;
    let (processors, threads, blocks, shared_kib) = match arch {
        50 | 60 => (2, 2048, 32, 64),
        70 => (3, 2048, 32, 96),
        75 => (2, 1024, 16, 64),
        80 => (4, 2048, 32, 164),
        86 => (3, 1536, 16, 100),
        89 | 120 => (5, 1536, 24, 100),
        90 => (4, 2048, 32, 228),
        _ => return None,
    };
    Some(Device { arch, processors, threads, blocks, shared: shared_kib << 10 })
}

/// The warps that fit in a multiprocessor's four banks of registers.
pub(crate) fn warps_for(registers: u32) -> u32 {
    REGISTERS / 4 / (registers.next_multiple_of(8) * 32) * 4
}

impl Device {
    fn reserved_shared(self) -> u32 {
        if self.arch >= 80 { 1024 } else { 0 }
    }

    pub(crate) fn opt_in_shared(self) -> u32 {
        if self.arch >= 70 { self.shared - self.reserved_shared() } else { SHARED_BYTES }
    }

    /// How many such blocks a multiprocessor holds at once.
    pub(crate) fn occupancy(self, threads: u32, registers: u32, shared: u32) -> u32 {
        let by_warps = warps_for(registers).min(self.threads / 32) / threads.div_ceil(32);
        let shared = (shared + self.reserved_shared()).next_multiple_of(if self.arch >= 80 {
            128
        } else {
            256
        });
        by_warps.min(self.blocks).min(self.shared.checked_div(shared).unwrap_or(u32::MAX))
    }
}

impl Machine {
    pub(crate) fn ordinal(&self, device: i32) -> Result<usize> {
        let known =
            usize::try_from(device).ok().filter(|&index| index < self.settings.devices.len());
        known.ok_or_else(|| status::INVALID_DEVICE.into())
    }

    pub(crate) fn max_grid(&self) -> [u32; 3] {
        [u32::MAX, 65535, 65535].map(|limit| limit.min(self.settings.max_grid))
    }

    /// The value of a `CUdevice_attribute`. Features that are not simulated read as 0.
    pub(crate) fn attribute(&self, ordinal: usize, attribute: u32) -> Option<u32> {
        let device = self.settings.devices[ordinal];
        Some(match attribute {
            1 => MAX_THREADS,
            2..=4 => MAX_BLOCK[attribute as usize - 2],
            5..=7 => self.max_grid()[attribute as usize - 5],
            8 => SHARED_BYTES,
            9 => CONST_BYTES,
            10 => 32,              // warp size
            11 => i32::MAX as u32, // pitch
            12 | 82 => REGISTERS,
            13 | 36 => 1_000_000, // core and memory clocks, in kHz
            16 => device.processors,
            17 => self.settings.watchdog.contains(&ordinal).into(),
            18 => self.settings.integrated.contains(&ordinal).into(),
            33 => ordinal as u32 + 1, // PCI bus
            37 => 64,                 // memory bus width
            38 => 1 << 20,            // L2 cache
            39 => device.threads,
            40 => 2, // copy engines
            75 => device.arch / 10,
            76 => device.arch % 10,
            81 => device.shared,
            87 if matches!(device.arch, 60 | 70 | 80 | 90) => 2, // f32 to f64 speed
            87 => 32,
            97 => device.opt_in_shared(),
            106 => device.blocks,
            111 => device.reserved_shared(),
            // Overlap, mapping, concurrent kernels, unified addresses, priorities, L1 caches,
            // registered memory and stream memory operations.
            15 | 19 | 31 | 41 | 78..=80 | 91 | 92 | 99 => 1,
            14..=143 => 0,
            _ => return None,
        })
    }
}
