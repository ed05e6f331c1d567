//! `cargo xtask rustc-time`: what `#[kernel]` adds to a user's build.

use std::time::Instant;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const LINES: [usize; 4] = [250, 500, 1000, 2000];

/// Each figure is the least of so many runs.
const RUNS: usize = 3;

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let sizes = args.iter().map(|lines| lines.parse().context("a size is a number of lines"));
    let sizes = if args.is_empty() { LINES.into() } else { sizes.collect::<Result<Vec<_>>>()? };
    let root = sh.current_dir().canonicalize()?;
    let package = sh.create_temp_dir()?;
    let _folder = sh.push_dir(package.path());
    let _target = sh.push_env("CARGO_TARGET_DIR", root.join("target"));
    let _incremental = sh.push_env("CARGO_INCREMENTAL", "0");
    let core = root.join("crates/gpubridge-core");
    let manifest = "[package]\nname = \"timed\"\nedition = \"2024\"\n[dependencies]\n";
    sh.write_file("Cargo.toml", format!("{manifest}gpubridge-core.path = {core:?}"))?;
    sh.copy_file(root.join("Cargo.lock"), "Cargo.lock")?;

    println!(
        "| Lines | Check | Check, unmarked | Release | Release, unmarked |\n|---|---|---|---|---|"
    );
    for lines in sizes {
        print!("| {lines} |");
        for build in [&["check"][..], &["build", "--release"]] {
            for marked in [true, false] {
                print!(" {:.2} s |", seconds(sh, build, &source(lines, marked))?);
            }
        }
        println!();
    }
    Ok(())
}

/// The time that cargo takes after the source has changed.
fn seconds(sh: &Shell, build: &[&str], source: &str) -> Result<f64> {
    let mut least = f64::INFINITY;
    for _ in 0..RUNS {
        sh.write_file("src/lib.rs", source)?;
        let start = Instant::now();
        cmd!(sh, "cargo {build...} --quiet").quiet().run()?;
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok(least)
}

/// A helper of so many lines. If it is marked, both the host and a kernel can call it.
fn source(lines: usize, marked: bool) -> String {
    let mark = if marked { "#[gpubridge_core::lang::kernel]" } else { "" };
    let body = "v = h(v * 3 + 1, K);\n".repeat(lines);
    let helpers = format!(
        "const K: u32 = 7;
        {mark} fn h(a: u32, b: u32) -> u32 {{ a ^ a >> b }}
        {mark} pub fn long(mut v: u32) -> u32 {{ {body} v }}"
    );
    let kernel = format!(
        "{mark} fn apply(y: &mut [u32]) {{ y[0] = long(y[0]); }}
        pub fn call(y: &mut gpubridge_core::Buffer<u32>) -> gpubridge_core::Call<'_> {{ apply(y) }}"
    );
    if marked { helpers + &kernel } else { helpers }
}
