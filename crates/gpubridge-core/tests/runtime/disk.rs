//! The disk cache, between a device and a compiler that has binaries.

use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};

use gpubridge_conformance::kit::*;
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::abstractions::{Compiler, Context, Executable};
use gpubridge_core::{
    CompileOptions, Config, Device, DeviceInfo, Error, GenerationContext, KernelManager, Language,
    Result, Runtime, Source,
};
use tempfile::TempDir;

use crate::deferred::Deferred;

/// A compiler whose binary is the source's text.
#[derive(Default)]
struct Echo {
    compiles: AtomicUsize,
    rejects: AtomicBool,
    /// What each compile waits at.
    meeting: Option<Barrier>,
}

struct Text(String);

impl Executable for Text {
    fn listing(&self) -> String {
        self.0.clone()
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn binary(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone().into()))
    }
}

// SAFETY: what it makes is never launched.
unsafe impl Compiler for Echo {
    fn compile(
        &self,
        _: &dyn Context,
        source: &Source,
        _: &GenerationContext,
        _: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        self.compiles.fetch_add(1, SeqCst);
        self.meeting.as_ref().map(Barrier::wait);
        Ok(Arc::new(Text(source.text.clone())))
    }

    fn identity(&self, _: &dyn Context, _: &Source, _: &CompileOptions) -> Option<String> {
        Some("echo".into())
    }

    unsafe fn load(
        &self,
        _: &dyn Context,
        _: &Source,
        _: &GenerationContext,
        _: &CompileOptions,
        binary: &[u8],
    ) -> Result<Arc<dyn Executable>> {
        if self.rejects.load(SeqCst) {
            return Err(Error::invalid("a binary of another build"));
        }
        Ok(Arc::new(Text(String::from_utf8(binary.into()).unwrap())))
    }
}

fn source(text: &str) -> Source {
    Source::native(Language::Other("echo"), "main", text)
}

fn placed(dir: &Path) -> Config {
    Config::default().cache_dir(dir.into()).disk_cache_limit(1 << 20)
}

impl Echo {
    /// A device as a new process would open it.
    fn open(self: &Arc<Self>, config: Config, change: fn(DeviceInfo) -> DeviceInfo) -> Device {
        let mut driver = Deferred::new("mock", Arc::default());
        driver.info = driver.info.map(change);
        let device = Runtime::with_config(config).with(driver).device("mock").unwrap();
        device.register_compiler(device.info().kind, self.clone());
        device
    }

    /// Whether `device` has to compile `text`. It gets the right code either way.
    fn misses(&self, device: &Device, text: &str, options: CompileOptions) -> bool {
        let (before, stream) = (self.compiles.load(SeqCst), device.default_stream());
        assert_eq!(stream.with_options(options).compile(&source(text)).unwrap().listing(), text);
        self.compiles.load(SeqCst) > before
    }
}

fn the_key_has_all_that_matters(_: &Fixture) -> Result<()> {
    let (dir, echo, plain) =
        (TempDir::new().unwrap(), Arc::<Echo>::default(), CompileOptions::default);
    let misses = |change: fn(_) -> _, text, options| {
        echo.misses(&echo.open(placed(dir.path()), change), text, options)
    };
    for cold in [true, false] {
        assert_eq!(misses(|info| info, "0.0", plain()), cold);
        assert_eq!(misses(|info| info, "-0.0", plain()), cold);
        assert_eq!(misses(|info| info, "0.0", plain().contract(true)), cold);
        assert_eq!(misses(|info| info.driver("2".into()), "0.0", plain()), cold);
        assert_eq!(misses(|info| info.architecture("newer".into()), "0.0", plain()), cold);
        assert_eq!(misses(|info| info.name("another"), "0.0", plain()), cold);
    }
    assert!(!misses(|info| info.id("mock:7"), "0.0", plain().contract(false)));
    let stats = echo.open(placed(dir.path()), |info| info).disk_cache().unwrap().stats()?;
    assert_eq!((stats.entries, stats.misses, stats.hits), (6, 6, 7));
    assert!(stats.bytes > 0 && !stats.compile_time.is_zero());
    Ok(())
}

fn bad_entries_are_replaced(_: &Fixture) -> Result<()> {
    let (dir, echo) = (TempDir::new().unwrap(), Arc::<Echo>::default());
    let misses = || echo.misses(&echo.open(placed(dir.path()), |i| i), "code", Default::default());
    assert!(misses() && !misses());
    for file in fs::read_dir(&dir).unwrap() {
        fs::write(file.unwrap().path(), "damaged").unwrap();
    }
    assert!(misses() && !misses());
    echo.rejects.store(true, SeqCst);
    assert!(misses());
    Ok(())
}

fn kernels_compile_without_a_cache(_: &Fixture) -> Result<()> {
    let (dir, echo) = (TempDir::new().unwrap(), Arc::<Echo>::default());
    // Not even root can make a folder inside a file.
    let file = dir.path().join("file");
    fs::write(&file, "").unwrap();
    for config in [placed(&file.join("cache")), placed(dir.path()).disk_cache_limit(0)] {
        let misses = || echo.misses(&echo.open(config.clone(), |i| i), "code", Default::default());
        assert!(misses() && misses());
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    Ok(())
}

fn kernels_compile_ahead_in_parallel(_: &Fixture) -> Result<()> {
    let echo = Arc::new(Echo { meeting: Some(Barrier::new(3)), ..Echo::default() });
    let device = echo.open(Config::default().disk_cache_limit(0).concurrency(3), |info| info);
    let (s, texts) = (device.default_stream(), ["a", "b", "c", "d", "e", "f"]);
    let sources = texts.map(source);
    sources[..3].iter().try_for_each(|source| s.precompile(source))?;
    assert_eq!(Vec::from_iter(s.compile_all(&sources)?.iter().map(|k| k.listing())), texts);
    assert_eq!(echo.compiles.load(SeqCst), 6);
    let tiny = s.with_options(CompileOptions::default().max_size(1));
    assert!(refusal(tiny.compile_all([&scale_by(2.0)])).contains("too many instructions"));
    Ok(())
}

pub(crate) const TESTS: Tests = tests![
    the_key_has_all_that_matters,
    bad_entries_are_replaced,
    kernels_compile_without_a_cache,
    kernels_compile_ahead_in_parallel
];
