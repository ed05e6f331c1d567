//! Distinct kernels, each run and checked, through caches that they overflow many times.

use std::sync::atomic::Ordering::Relaxed;

use gpubridge_core::ir::{BinaryOp, Builder, Kernel};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Result, Type};

use super::census::{self, Census};
use super::{Options, PROGRESS, drivers, eventually, start_watchdog};

const ROUNDS: u32 = 10;

/// Small enough to be full within the first round of a short run. A cache sheds an eighth at a time,
/// so that much comes and goes.
const CACHE: usize = 256 << 10;

/// `y[i] ^= literal`.
fn kernel(literal: u32) -> Result<Kernel> {
    let mut b = Builder::new("distinct");
    let y = b.output("y", Type::U32);
    let value = b.load_element(y);
    let value = b.binary_with(BinaryOp::Xor, value, literal);
    b.store_element(y, value);
    Ok(b.finish()?)
}

pub(super) fn run(options: &Options) -> anyhow::Result<()> {
    start_watchdog();
    let count = if options.short { 1000 } else { 100_000 };
    for name in ["cpu", "cuda:0"] {
        let folder = tempfile::tempdir()?;
        let config = Config::default().cache_limit(CACHE).cache_dir(folder.path().into());
        let device = drivers::runtime(config.disk_cache_limit(CACHE as u64)).device(name)?;
        let (stream, mut censuses) = (device.default_stream(), Vec::new());
        let (mut y, mut expected) = (stream.zeros::<u32>(40)?, 0);
        for literal in 1..=count {
            stream.launch(y.len(), stream.compile(&kernel(literal)?)?.call().arg(&mut y))?;
            expected ^= literal;
            anyhow::ensure!(
                stream.download(&y).wait()? == [expected; 40],
                "kernel {literal} is wrong"
            );
            PROGRESS.fetch_add(1, Relaxed);
            if literal % (count / ROUNDS) == 0 {
                // The stream's own stays; the compiler's end when they have no work.
                anyhow::ensure!(eventually(|| census::runtime_threads() <= 1), "threads are left");
                censuses.push(Census::take());
                println!("{literal} kernels on {name}: {}", censuses[censuses.len() - 1]);
            }
        }
        let (stats, disk) = (device.cache_stats(), device.disk_cache().map(|disk| disk.stats()));
        anyhow::ensure!(
            stats.misses == u64::from(count) && stats.bytes <= CACHE as u64,
            "{stats:?}"
        );
        anyhow::ensure!(disk.transpose()?.is_some_and(|disk| disk.bytes <= CACHE as u64));
        Census::check_flat(&censuses)?;
    }
    Ok(())
}
