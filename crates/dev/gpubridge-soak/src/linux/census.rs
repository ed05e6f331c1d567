//! What the process holds, and whether that stays flat.

use std::{fmt, fs};

use anyhow::{Result, ensure};

/// Each thing that is counted, and how much it may grow without being a leak. The heap has caches
/// that fill at their own pace, and the allocator holds on to some pages.
const ITEMS: [(&str, u64); 7] = [
    ("heap KiB", 512),
    ("resident KiB", 16 << 10),
    ("threads", 0),
    ("files", 0),
    ("code KiB", 512),
    ("mappings", 200),
    ("CUDA objects", 40),
];

pub(super) struct Census([u64; ITEMS.len()]);

fn entries(folder: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).expect("`/proc` is mounted").flatten()
}

/// The threads that gpubridge has started.
pub(super) fn runtime_threads() -> usize {
    let names = entries("/proc/self/task").flat_map(|task| fs::read(task.path().join("comm")));
    names.filter(|name| name.starts_with(b"gpubridge-") && name != b"gpubridge-soak\n").count()
}

/// A line of the process's status that is in KiB.
pub(super) fn status(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").expect("`/proc` is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    line.and_then(|line| line.trim().parse().ok()).expect("the status has that field")
}

/// The seconds for which the process's threads have run.
pub(super) fn cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes the time.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

impl Census {
    pub(super) fn take() -> Self {
        // SAFETY: neither has preconditions. They cover the drivers' allocations too.
        let heap = unsafe { (libc::malloc_trim(0), libc::mallinfo()).1 };
        let maps = fs::read_to_string("/proc/self/maps").expect("`/proc` is mounted");
        // Executable pages that belong to no file.
        let code = maps.lines().filter_map(|line| {
            let [range, "r-xp", _, _, _] = Vec::from_iter(line.split_whitespace())[..] else {
                return None;
            };
            let (start, end) = range.split_once('-')?;
            Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
        });
        Self([
            (heap.uordblks as u32 as u64 + heap.hblkhd as u32 as u64) >> 10,
            status("VmRSS:"),
            entries("/proc/self/task").count() as u64,
            entries("/proc/self/fd").count() as u64,
            code.sum::<u64>() >> 10,
            maps.lines().count() as u64,
            super::drivers::cuda_count(c"live"),
        ])
    }

    /// Succeeds if the last of these, taken at even intervals, is no higher than the first half was.
    pub(super) fn check_flat(all: &[Self]) -> Result<()> {
        for (i, (name, slack)) in ITEMS.into_iter().enumerate() {
            let early = all[..all.len() / 2].iter().map(|census| census.0[i]).max().unwrap_or(0);
            let last = all.last().map_or(0, |census| census.0[i]);
            ensure!(last <= early + slack, "{name} grew from {early} to {last}");
        }
        Ok(())
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = ITEMS.iter().zip(self.0).map(|((name, _), count)| format!("{count} {name}"));
        f.write_str(&Vec::from_iter(items).join(", "))
    }
}
