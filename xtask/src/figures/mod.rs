//! `cargo xtask figures`: installs the peers, times gpubridge beside them, and writes the results into
//! the manual, so that no figure is typed by hand.
//!
//! A page marks each place for a table with `<!-- NAME -->` and `<!-- end -->`.

mod arrays;
mod chart;
mod language;
mod programs;
mod shaped;
mod tables;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;
use crate::peers;

const PAGE: &str = "docs/performance.md";
const README: &str = "README.md";

/// A package, and the function that times its binary and writes the tables. That is also given the
/// machine's description.
type Part = (&'static str, fn(&Shell, &Path, &str) -> Result<()>);

const PARTS: &[(&str, Part)] = &[
    ("programs", ("gpubridge-programs", programs::write)),
    ("arrays", ("gpubridge-bench", arrays::write)),
    ("shaped", ("gpubridge-bench", shaped::write)),
    ("language", ("gpubridge-bench", language::write)),
];

/// With `--prepare` it only installs and builds, which needs no idle machine.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let only_prepares = args.iter().any(|arg| arg == "--prepare");
    let names = Vec::from_iter(args.iter().filter(|&arg| arg != "--prepare").cloned());
    let parts = crate::select("part", PARTS, &names)?;
    peers::install_python(sh)?;
    if parts.iter().any(|(name, _)| *name == "programs") {
        peers::install_ispc(sh)?;
        peers::build(sh)?;
    }
    // Always both, since cargo would rebuild what they share for another choice of packages.
    let built = Artifacts::build(sh, "--release -p gpubridge-programs -p gpubridge-bench")?;
    if only_prepares {
        return Ok(());
    }
    let _device = sh.push_env("GPUBRIDGE_DEVICE", "cpu");
    let machine = machine(sh)?;
    for (name, (package, write)) in parts {
        let start = Instant::now();
        write(sh, &built.find(package, package)?, &machine)?;
        tracing::info!("{name}: written, after {} s", start.elapsed().as_secs());
    }
    Ok(())
}

/// What a benchmark prints for `--json`.
fn json_lines(text: &str) -> Result<Vec<Value>> {
    let parse = |line: &str| line.parse().with_context(|| format!("`{line}` is not JSON"));
    text.lines().map(parse).collect()
}

/// Puts `text` in the place that `page` has for the table `name`.
fn fill(sh: &Shell, page: &str, name: &str, text: &str) -> Result<()> {
    let filled = filled(&sh.read_file(page)?, name, text);
    Ok(sh.write_file(page, filled.with_context(|| format!("{page} has no place for `{name}`"))?)?)
}

fn filled(page: &str, name: &str, text: &str) -> Option<String> {
    let start = format!("<!-- {name} -->\n");
    let page = page.replace("\r\n", "\n");
    let (before, rest) = page.split_once(&start)?;
    let after = &rest[rest.find("<!-- end -->")?..];
    Some(format!("{before}{start}{}\n\n{after}", text.trim_end()))
}

/// Such as `AMD EPYC (znver3), 2 cores with AVX2`. A virtual machine often hides the processor's
/// model, so LLVM's name for its design is added.
fn machine(sh: &Shell) -> Result<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let name = name.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let designs = cmd!(sh, "rustc --print target-cpus").read()?;
    let design = designs.split_once("(currently ").and_then(|(_, rest)| rest.split_once(')'));
    let (design, _) = design.context("rustc does not name this processor")?;
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{name} ({design}), {cores} cores with {}", peers::instruction_set()))
}

/// The first number with a point that a tool prints for `--version`.
fn version(sh: &Shell, tool: &Path) -> Result<String> {
    let text = cmd!(sh, "{tool} --version").read()?;
    let is_version = |word: &&str| word.starts_with(char::is_numeric) && word.contains('.');
    let version = text.split_whitespace().find(is_version);
    Ok(version.with_context(|| format!("no version in `{text}`"))?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_place_is_filled() {
        let page = "a\n<!-- x -->\nold\n<!-- end -->\n<!-- y -->\nold\n<!-- end -->\nb\n";
        let expected = "a\n<!-- x -->\nnew\n\n<!-- end -->\n<!-- y -->\nold\n<!-- end -->\nb\n";
        assert_eq!(filled(page, "x", "new\n").as_deref(), Some(expected));
        assert_eq!(filled(expected, "x", "new").as_deref(), Some(expected));
        assert_eq!(filled(page, "z", "new"), None);
    }

    #[test]
    fn the_manual_has_each_place() {
        let page = include_str!("../../../docs/performance.md");
        let readme = include_str!("../../../README.md");
        let places = [
            (page, "programs"),
            (page, "formulas"),
            (page, "arrays"),
            (page, "shaped"),
            (page, "language"),
            (readme, "programs"),
            (readme, "arrays"),
        ];
        for (page, name) in places {
            assert!(filled(page, name, "").is_some(), "{name}");
        }
    }
}
