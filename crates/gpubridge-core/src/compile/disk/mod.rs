//! Drivers' binaries, kept in a folder that any number of processes share.
//!
//! Readers wait for nobody: an entry appears whole, by a rename, and carries a checksum. Writers
//! take turns, so the cap is exact and a killed one leaves at most one file, which the next replaces.
//! Nothing here fails a kernel: whatever goes wrong is a miss.

mod entry;
mod ledger;
mod private;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gpubridge_abstractions::{Config, Error, Result};

pub(super) use self::entry::Key;
use self::entry::{KERNEL, VERDICT};
use self::ledger::{Counts, Ledger};
use super::CacheStats;
use crate::environment::variable;

const DEFAULT_LIMIT: u64 = 1 << 30;

/// The file that an entry is written to before it gets its name.
const PENDING: &str = "gpubridge.pending";

/// The folder in which compiled kernels outlive a process.
///
/// ```no_run
/// use gpubridge_core::{Config, DiskCache};
///
/// let cache = DiskCache::new(&Config::default())?;
/// println!("{} holds {} kernels", cache.dir().display(), cache.stats()?.entries);
/// # Ok::<(), gpubridge_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DiskCache {
    dir: PathBuf,
    limit: u64,
}

struct Listed {
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

impl DiskCache {
    /// The cache that a runtime with these settings uses. Nothing is created until it is written to.
    pub fn new(config: &Config) -> Result<Self> {
        let dir = config.cache_dir.clone().or_else(|| path_variable("GPUBRIDGE_CACHE_DIR"));
        let dir = dir.or_else(|| Some(platform_dir()?.join("gpubridge"))).ok_or_else(|| {
            Error::unavailable("the disk cache", "there is no home folder; set GPUBRIDGE_CACHE_DIR")
        })?;
        let limit = match (config.disk_cache_limit, variable("GPUBRIDGE_CACHE_SIZE")) {
            (Some(limit), _) => limit,
            (None, None) => DEFAULT_LIMIT,
            (None, Some(text)) => text.to_str().and_then(parse_size).ok_or_else(|| {
                Error::invalid(format!("GPUBRIDGE_CACHE_SIZE is {text:?}, not a size such as 500M"))
            })?,
        };
        // The process may change its directory later.
        Ok(Self { dir: std::path::absolute(&dir).unwrap_or(dir), limit })
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The most bytes that its entries may take. With 0, it is switched off.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// What it holds, and how it has fared in all processes since it was last cleared.
    pub fn stats(&self) -> Result<CacheStats> {
        let entries = self.list(KERNEL).map_err(|error| self.in_context(error))?;
        let Counts { hits, misses, evictions, compile_nanoseconds, .. } = Counts::peek(&self.dir);
        Ok(CacheStats {
            entries: entries.len(),
            bytes: entries.iter().map(|entry| entry.bytes).sum(),
            hits,
            misses,
            evictions,
            compile_time: Duration::from_nanos(compile_nanoseconds),
        })
    }

    /// Removes its entries and the verdicts on devices, resets its counts, and says how many entries there were. Other files in
    /// the folder stay, and kernels that any process has loaded go on working.
    pub fn clear(&self) -> Result<usize> {
        let clear = || {
            let (mut ledger, entries) = (Ledger::lock(&self.dir)?, self.list(KERNEL)?);
            entries.iter().chain(&self.list(VERDICT)?).try_for_each(|entry| remove(&entry.path))?;
            remove(&self.dir.join(PENDING))?;
            ledger.counts = Counts::default();
            ledger.save().map(|()| entries.len())
        };
        if self.dir.exists() { clear().map_err(|error| self.in_context(error)) } else { Ok(0) }
    }

    /// What `accept` makes of the binary for `key`, if there is an intact one.
    pub(crate) fn load<T>(&self, key: &Key, accept: impl FnOnce(&[u8]) -> Result<T>) -> Option<T> {
        let path = self.dir.join(key.file_name(KERNEL));
        let load = || accept(&self.read(key, &path)?).map_err(io::Error::other);
        let loaded = load().inspect_err(|reason| {
            if reason.kind() != io::ErrorKind::NotFound {
                tracing::info!(?path, %reason, "passing over a cached kernel");
            }
        });
        let loaded = loaded.ok()?;
        self.write(|ledger| {
            ledger.counts.hits = ledger.counts.hits.saturating_add(1);
            ledger.save()?;
            private::open(&path, File::options().write(true))?.set_modified(SystemTime::now())
        });
        Some(loaded)
    }

    /// Counts a compile that a miss led to.
    pub(crate) fn count_miss(&self, time: Duration) {
        self.write(|ledger| {
            let Counts { misses, compile_nanoseconds, .. } = &mut ledger.counts;
            *misses = misses.saturating_add(1);
            *compile_nanoseconds = compile_nanoseconds.saturating_add(time.as_nanos() as u64);
            ledger.save()
        });
    }

    /// Keeps `binary`, in place of whatever `key` had.
    pub(crate) fn store(&self, key: &Key, binary: &[u8]) {
        let contents = key.seal(binary);
        let Some(room) = self.limit.checked_sub(contents.len() as u64) else { return };
        self.write(|ledger| {
            if ledger.counts.bytes > room {
                self.evict(&mut ledger.counts, room)?;
            }
            // It is counted first, so that a kill can only make the count too high.
            ledger.counts.bytes += contents.len() as u64;
            ledger.save()?;
            self.replace(&key.file_name(KERNEL), &contents)
        });
    }

    /// What a probe found of a `device`, if that is intact and was under the same `conditions`.
    pub(crate) fn load_verdict(&self, device: &Key, conditions: &Key) -> Option<String> {
        let path = self.dir.join(device.file_name(VERDICT));
        String::from_utf8(self.read(conditions, &path).ok()?).ok()
    }

    /// Keeps a verdict. A device has one, which is small, so they are neither counted nor evicted.
    pub(crate) fn store_verdict(&self, device: &Key, conditions: &Key, verdict: &str) {
        let contents = conditions.seal(verdict.as_bytes());
        self.write(|_| self.replace(&device.file_name(VERDICT), &contents));
    }

    /// What was sealed with `key` in a file.
    fn read(&self, key: &Key, path: &Path) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (private::open(path, File::options().read(true))?, Vec::new());
        file.take(self.limit).read_to_end(&mut bytes)?;
        Ok(key.unseal(&bytes).ok_or(io::ErrorKind::InvalidData)?.to_vec())
    }

    /// Makes a file appear whole. The caller has locked the ledger.
    fn replace(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let pending = self.dir.join(PENDING);
        remove(&pending)?;
        let mut file = private::open(&pending, File::options().write(true).create_new(true))?;
        let written = file.write_all(contents).and_then(|()| {
            // The system's own stamps are too coarse to order entries by.
            _ = file.set_modified(SystemTime::now());
            fs::rename(&pending, self.dir.join(name))
        });
        written.inspect_err(|_| _ = remove(&pending))
    }

    fn write(&self, change: impl FnOnce(&mut Ledger) -> io::Result<()>) {
        if let Err(reason) = Ledger::lock(&self.dir).and_then(|mut ledger| change(&mut ledger)) {
            tracing::info!(dir = ?self.dir, %reason, "the disk cache cannot be written");
        }
    }

    /// Recounts the entries. If they take more than `room`, it removes those used longest ago, and
    /// an eighth more than it must, so that many stores share the cost of listing the folder.
    fn evict(&self, counts: &mut Counts, room: u64) -> io::Result<()> {
        let mut entries = self.list(KERNEL)?;
        counts.bytes = entries.iter().map(|entry| entry.bytes).sum();
        let goal = if counts.bytes > room { room - room / 8 } else { room };
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.used));
        while let Some(oldest) = entries.pop_if(|_| counts.bytes > goal) {
            remove(&oldest.path)?;
            counts.bytes -= oldest.bytes;
            counts.evictions = counts.evictions.saturating_add(1);
        }
        Ok(())
    }

    fn list(&self, extension: &str) -> io::Result<Vec<Listed>> {
        let files = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?.flatten(),
        };
        let is_ours = |name: &str| entry::is_file_name(name, extension);
        let ours = files.filter(|file| file.file_name().to_str().is_some_and(is_ours));
        let listed = ours.filter_map(|file| {
            let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
            let used = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            Some(Listed { used, bytes: metadata.len(), path: file.path() })
        });
        Ok(listed.collect())
    }

    fn in_context(&self, error: io::Error) -> Error {
        Error::unavailable(format!("the disk cache in {:?}", self.dir), error)
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    variable(name).map(PathBuf::from)
}

fn platform_dir() -> Option<PathBuf> {
    let home = |folder| Some(std::env::home_dir().filter(|home| home.is_absolute())?.join(folder));
    if cfg!(windows) {
        path_variable("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        home("Library/Caches")
    } else {
        path_variable("XDG_CACHE_HOME").filter(|dir| dir.is_absolute()).or_else(|| home(".cache"))
    }
}

/// Reads a number of bytes, or of KiB, MiB or GiB if `K`, `M` or `G` follows it.
fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let mut units = [('K', 10), ('M', 20), ('G', 30)].into_iter();
    let unit = units.find_map(|(letter, shift)| Some((text.strip_suffix(letter)?, shift)));
    let (digits, shift) = unit.unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}
