//! The disk cache, with the back end's own binaries.

use std::fs;
use std::path::PathBuf;

use gpubridge_core::{AcceleratorKind, Config, KernelManager, Result};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// A back end need not keep binaries. If it does, they serve the next runtime.
fn a_second_runtime_compiles_nothing(t: &Fixture) -> Result<()> {
    let name = format!("gpubridge-test-{}-{}", std::process::id(), t.stream()?.id());
    let folder = Folder(std::env::temp_dir().join(name));
    let run = || -> Result<_> {
        let config = Config::default().cache_dir(folder.0.clone()).disk_cache_limit(1 << 26);
        let device = t.fresh(config)?;
        let (s, kernel) = (&device.default_stream(), device.compile(&scale_by(2.25))?);
        let mut x = s.upload(&[4.0f32; 100])?;
        s.launch(100, kernel.call().arg(&mut x))?;
        assert_eq!(read(s, &x)?, [9.0; 100]);
        let stats = device.disk_cache().expect("it is switched on").stats()?;
        Ok([stats.entries as u64, stats.misses, stats.hits])
    };
    let cold @ [_, kept, _] = run()?;
    assert!(kept == 1 || t.device().info().kind != AcceleratorKind::Cuda);
    assert_eq!([cold, run()?], [[kept, kept, 0], [kept; 3]]);

    let files = fs::read_dir(&folder.0).into_iter().flatten().map(|file| file.unwrap().path());
    for entry in files.filter(|path| path.extension().is_some_and(|end| end == "kernel")) {
        let whole = fs::read(&entry).unwrap();
        fs::write(entry, &whole[..whole.len() / 2]).unwrap();
    }
    assert_eq!([run()?, run()?], [[kept, 2 * kept, kept], [kept, 2 * kept, 2 * kept]]);
    Ok(())
}

pub(super) const TESTS: Tests = tests![a_second_runtime_compiles_nothing];
