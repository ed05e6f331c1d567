//! Whatever happens to the files of the disk cache, a compiler is given only its own binary for the
//! source at hand, every kernel compiles, and the cache stays within its limit.

#![cfg_attr(fuzzing, no_main)]

mod choices;
mod entry;

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use gpubridge_abstractions::{Compiler, Context, Executable};
use gpubridge_core::{
    CompileOptions, Config, Device, GenerationContext, KernelManager, Language, Result, Runtime,
    Source,
};
use gpubridge_cpu::CpuProvider;

use self::choices::Choices;
#[cfg(not(fuzzing))]
use self::entry::main;

/// Room for about three entries, so that stores evict.
const LIMIT: u64 = 200;

/// A compiler whose binary is the source's text.
struct Echo;

struct Binary(Vec<u8>);

impl Executable for Binary {
    fn listing(&self) -> String {
        String::from_utf8_lossy(&self.0).into()
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn binary(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone()))
    }
}

// SAFETY: what it makes is never launched.
unsafe impl Compiler for Echo {
    fn is_slow(&self) -> bool {
        false
    }

    fn compile(
        &self,
        _: &dyn Context,
        source: &Source,
        _: &GenerationContext,
        _: &CompileOptions,
    ) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(Binary(source.text.clone().into())))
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
        Ok(Arc::new(Binary(binary.into())))
    }
}

static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    let dir = std::env::temp_dir().join(format!("gpubridge-fuzz-{}", std::process::id()));
    let config = Config::default().cache_dir(dir).disk_cache_limit(LIMIT);
    let device = Runtime::with_config(config).with(CpuProvider::new()).device("cpu").unwrap();
    device.register_compiler(device.info().kind, Arc::new(Echo));
    device
});

fn check(input: &[u8]) {
    let (choices, cache) = (&mut Choices(input), DEVICE.disk_cache().expect("it has a limit"));
    compile(0);
    while !choices.0.is_empty() {
        let files = fs::read_dir(cache.dir()).unwrap().map(|file| file.unwrap().path());
        let mut files: Vec<PathBuf> = files.collect();
        files.sort();
        match choices.below(8) {
            0..=2 => compile(choices.pick(&[0, 1, 2, 3, 4, 60])),
            3 => _ = cache.stats().unwrap(),
            _ if files.is_empty() => {}
            _ => damage(choices, &files),
        }
    }
    // A forged ledger can understate what is there, until it is cleared.
    cache.clear().unwrap();
    (0..4).for_each(compile);
    assert!((1..=LIMIT).contains(&cache.stats().unwrap().bytes));
    fs::remove_dir_all(cache.dir()).unwrap();
}

fn compile(kernel: usize) {
    let text = format!("kernel {kernel}{}", "!".repeat(3 * kernel));
    DEVICE.clear_cache();
    let compiled = DEVICE.compile(&Source::native(Language::Other("echo"), "main", &text));
    assert_eq!(compiled.unwrap().listing(), text);
}

fn damage(choices: &mut Choices<'_>, files: &[PathBuf]) {
    let [path, other] = [(); 2].map(|()| &files[choices.below(files.len())]);
    let mut bytes = fs::read(path).unwrap();
    let at = choices.below(bytes.len() + 1);
    match choices.below(6) {
        0 => return fs::remove_file(path).unwrap(),
        1 => bytes = fs::read(other).unwrap(),
        2 => bytes.truncate(at),
        3 => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= choices.byte()),
        4 => _ = bytes.splice(at..at, (0..choices.byte()).map(|_| choices.byte())),
        // A ledger whose checksum is right, with any counts.
        _ => {
            let counts: [u64; 5] = std::array::from_fn(|_| choices.number());
            let sum = counts.iter().fold(1, |sum: u64, &n| sum.wrapping_mul(31).wrapping_add(n));
            bytes = counts.into_iter().chain([sum]).flat_map(u64::to_le_bytes).collect();
        }
    }
    fs::write(path, bytes).unwrap();
}
