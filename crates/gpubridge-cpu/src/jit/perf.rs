//! Names for generated code in Linux's `perf`, if `GPUBRIDGE_PERF_MAP` is set.

use std::fs::File;
use std::io::Write;
use std::sync::LazyLock;

/// `perf` looks for the map at this fixed path. The file must be new, since anyone can write to
/// the folder.
static MAP: LazyLock<Option<File>> = LazyLock::new(|| {
    std::env::var_os("GPUBRIDGE_PERF_MAP")
        .filter(|value| cfg!(target_os = "linux") && value != "0")?;
    File::options()
        .append(true)
        .create_new(true)
        .open(format!("/tmp/perf-{}.map", std::process::id()))
        .ok()
});

pub(super) fn record(code: &[u8], name: &str) {
    if let Some(mut map) = MAP.as_ref() {
        let line = format!(
            "{:x} {:x} gpubridge::{}\n",
            code.as_ptr().addr(),
            code.len(),
            name.escape_debug()
        );
        // A profile without a name is no reason to fail a kernel.
        _ = map.write_all(line.as_bytes());
    }
}
