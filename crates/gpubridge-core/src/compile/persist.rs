//! Compiling by way of the disk cache.

use std::sync::{Arc, Weak};
use std::time::Instant;

use gpubridge_abstractions::task::catch;
use gpubridge_abstractions::{Compiler, DeviceInfo, Executable, Limits, Result, Source};

use super::disk::Key;
use super::{DiskCache, Settings};
use crate::state::DeviceState;

/// A newly compiled kernel, and its place in the disk cache.
#[derive(Clone)]
pub(super) struct Unsaved {
    /// The disk cache of the kernel's device, until that closes.
    pub(super) disk: Weak<DiskCache>,
    key: Key,
    executable: Arc<dyn Executable>,
}

impl Unsaved {
    pub(super) fn save(&self) {
        let Some(disk) = self.disk.upgrade() else { return };
        let _span = tracing::debug_span!("save").entered();
        match catch("a back end", || self.executable.binary()).flatten() {
            Ok(Some(binary)) if !binary.is_empty() => disk.store(&self.key, &binary),
            Ok(_) => {}
            Err(reason) => tracing::info!(%reason, "the driver gave no binary to cache"),
        }
    }
}

/// Loads `source`'s binary, or else compiles it. If the binary will be complete only after the
/// first run, this also gives what to save then.
pub(super) fn load_or_compile<'a>(
    device: &DeviceState,
    disk: impl FnOnce() -> Option<&'a Arc<DiskCache>>,
    compiler: &dyn Compiler,
    source: &Source,
    Settings { generation, options }: &Settings,
) -> Result<(Arc<dyn Executable>, Option<Unsaved>)> {
    let context = &*device.context;
    let compile = || compiler.compile(context, source, generation, options);
    let identity = compiler.identity(context, source, options);
    let Some((disk, identity)) = identity.and_then(|id| Some((disk()?, id))) else {
        return Ok((compile()?, None));
    };

    // The key has the generated text, not the IR: it changes with the generator, and has no names.
    let mut portable = generation.clone();
    let devices = (model(&device.info), portable.device.take().as_deref().map(model));
    let circumstances = (identity, devices, portable, options, source.language, &source.entry);
    let key = Key::new(&circumstances, &source.text);
    // SAFETY: this user's cache had it, whole, under a key with the compiler's identity and input.
    let load = |binary: &_| unsafe { compiler.load(context, source, generation, options, binary) };
    if let Some(executable) = disk.load(&key, load) {
        tracing::debug!("loaded from the disk cache");
        return Ok((executable, None));
    }

    let start = Instant::now();
    let executable = compile()?;
    disk.count_miss(start.elapsed());
    let unsaved = Unsaved { disk: Arc::downgrade(disk), key, executable: executable.clone() };
    if executable.compiles_at_launch() {
        return Ok((executable, Some(unsaved)));
    }
    unsaved.save();
    Ok((executable, None))
}

/// A device without what tells it from another of its model. Some drivers derive their limits on
/// memory from what happens to be free.
pub(super) fn model(info: &DeviceInfo) -> DeviceInfo {
    info.clone().id("").limits(Limits::default())
}
