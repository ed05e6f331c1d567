//! Compiling by way of the disk cache.

use std::sync::Arc;
use std::time::Instant;

use gpubridge_abstractions::task::catch;
use gpubridge_abstractions::{Compiler, Executable};

use super::Settings;
use crate::backend::Backend;
use crate::disk::Key;
use crate::{DeviceInfo, DiskCache, Limits, Result, Source};

/// A newly compiled kernel, and its place in the disk cache.
#[derive(Clone)]
pub(super) struct Unsaved {
    /// The disk cache of the kernel's device.
    pub(super) disk: Arc<DiskCache>,
    key: Key,
    executable: Arc<dyn Executable>,
}

impl Unsaved {
    pub(super) fn save(&self) {
        let _span = tracing::debug_span!("save").entered();
        match catch("a back end", || self.executable.binary()).flatten() {
            Ok(Some(binary)) if !binary.is_empty() => self.disk.store(&self.key, &binary),
            Ok(_) => {}
            Err(reason) => tracing::info!(%reason, "the driver gave no binary to cache"),
        }
    }
}

/// Loads `source`'s binary, or else compiles it. What is to be saved after its first run comes too.
pub(super) fn load_or_compile(
    backend: &Backend,
    compiler: &dyn Compiler,
    source: &Source,
    Settings { generation, options }: &Settings,
) -> Result<(Arc<dyn Executable>, Option<Unsaved>)> {
    let context = &*backend.context;
    let compile = || compiler.compile(context, source, generation, options);
    let identity = compiler.identity(context, source, options);
    let Some((disk, identity)) = identity.and_then(|id| Some((backend.disk_cache()?, id))) else {
        return Ok((compile()?, None));
    };

    // The text stands for the IR. Unlike that, it also follows the generator, and ignores names.
    let mut portable = generation.clone();
    let devices = (model(&backend.info), portable.device.take().as_deref().map(model));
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
    let unsaved = Unsaved { disk: disk.clone(), key, executable: executable.clone() };
    if executable.compiles_at_launch() {
        return Ok((executable, Some(unsaved)));
    }
    unsaved.save();
    Ok((executable, None))
}

/// A device without what tells it from another of its model. Some drivers derive their limits on
/// memory from what happens to be free.
fn model(info: &DeviceInfo) -> DeviceInfo {
    info.clone().id("").limits(Limits::default())
}
