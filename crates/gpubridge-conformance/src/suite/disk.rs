//! The disk cache, with the back end's own binaries.

use std::fs;
use std::path::PathBuf;

use gpubridge_core::lang::{kernel, thread};
use gpubridge_core::{AcceleratorKind, Config, KernelManager, Result};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

struct Folder(PathBuf);

impl Folder {
    fn new(t: &Fixture) -> Result<Self> {
        let name = format!("gpubridge-test-{}-{}", std::process::id(), t.stream()?.id());
        Ok(Self(std::env::temp_dir().join(name)))
    }

    fn config(&self) -> Config {
        Config::default().cache_dir(self.0.clone()).disk_cache_limit(1 << 26)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// A back end need not keep binaries. If it does, they serve the next runtime.
fn a_second_runtime_compiles_nothing(t: &Fixture) -> Result<()> {
    let folder = Folder::new(t)?;
    let run = || -> Result<_> {
        let device = t.fresh(folder.config())?;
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

/// Two builds of one program, whose kernels have the same name and line.
fn an_edited_helper_is_a_miss(t: &Fixture) -> Result<()> {
    let folder = Folder::new(t)?;
    macro_rules! build {
        ($zero:literal) => {{
            #[kernel]
            fn zero() -> f32 {
                $zero
            }
            #[kernel]
            fn clear(y: &mut [f32]) {
                y[thread::global_x()] = zero();
            }
            let s = &t.fresh(folder.config())?.default_stream();
            let mut y = s.full(1, 1.0)?;
            s.launch(1, clear(&mut y))?;
            read(s, &y)?[0].to_bits()
        }};
    }
    assert_eq!([build!(0.0), build!(-0.0)], [0, 1 << 31]);
    Ok(())
}

pub(super) const TESTS: Tests =
    tests![a_second_runtime_compiles_nothing, an_edited_helper_is_a_miss];
