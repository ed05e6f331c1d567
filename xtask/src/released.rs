//! The step of `ci` that runs each released manual's samples against today's crates.
//!
//! The pages come from git's history. Their programs run as doctests, as they did at the release,
//! and their sessions go through the test that runs today's.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::cuda::Artifacts;

/// Each release's version and commit.
const RELEASES: &[(&str, &str)] = &[("0.1.0", "58ffec90002cac331a4aca23757a20b5473504c0")];

/// The pages for contributors, which promise nothing.
const UNPROMISED: [&str; 7] = [
    "architecture.md",
    "back-ends.md",
    "contributing.md",
    "emulation.md",
    "gpu-internals.md",
    "simulated-cuda.md",
    "verification.md",
];

/// Output that a released session shows, and that was wrong. `CHANGELOG.md` explains each.
const CORRECTIONS: &[Correction] = &[];

/// The crates that the manual's programs may name.
const CRATES: [&str; 3] = ["gpubridge", "gpubridge_core", "gpubridge_cpu"];

struct Correction {
    version: &'static str,
    page: &'static str,
    /// Whole lines, which stand once on that page.
    shown: &'static str,
    right: &'static str,
}

/// Whether this clone has the commit of every release.
pub(crate) fn has_history(sh: &Shell) -> bool {
    let has = |commit| cmd!(sh, "git cat-file -e {commit}").quiet().ignore_stderr().run().is_ok();
    RELEASES.iter().all(|(_, commit)| has(commit))
}

pub(crate) fn run(sh: &Shell) -> Result<()> {
    ensure!(has_history(sh), "the released commits are missing: run `git fetch --unshallow`");
    // With the tests' choice of packages, this reuses all that they have built.
    let built = Artifacts::build(sh, "--locked --workspace --test cli")?;
    let folder = sh.create_temp_dir()?;
    let mut programs = String::new();
    for &(version, commit) in RELEASES {
        let manual = folder.path().join(version);
        for (page, text) in pages(sh, version, commit)? {
            sh.write_file(manual.join(&page), &text)?;
            if text.lines().any(|line| line == "```rust") {
                let name = format!("{version}/{page}");
                let module = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
                programs += &format!("#[doc = include_str!({name:?})]\nmod v{module} {{}}\n");
            }
        }
        let test = "test --locked --workspace --test cli manual::sessions".split(' ');
        let sessions = cmd!(sh, "cargo {test...}").env("GPUBRIDGE_MANUAL", manual);
        expect_tests(sessions).with_context(|| format!("{version}'s sessions"))?;
    }
    let library = folder.path().join("released.rs");
    sh.write_file(&library, programs)?;
    run_doctests(sh, &built, &library).context("the released programs")
}

/// The path and the corrected text of each page that a release had for its users.
fn pages(sh: &Shell, version: &str, commit: &str) -> Result<Vec<(String, String)>> {
    let files = cmd!(sh, "git ls-tree -r --name-only {commit}").quiet().read()?;
    let is_for_users = |path: &&str| match path.strip_prefix("docs/") {
        Some(name) => name.ends_with(".md") && !UNPROMISED.contains(&name),
        None => path.ends_with("README.md"),
    };
    let read = |path: &str| {
        Ok((path.to_owned(), cmd!(sh, "git show {commit}:{path}").quiet().read()? + "\n"))
    };
    let mut pages = files.lines().filter(is_for_users).map(read).collect::<Result<Vec<_>>>()?;
    for correction in CORRECTIONS.iter().filter(|correction| correction.version == version) {
        correction.apply(&mut pages)?;
    }
    Ok(pages)
}

impl Correction {
    fn apply(&self, pages: &mut [(String, String)]) -> Result<()> {
        let [shown, right] = [self.shown, self.right].map(|lines| format!("\n{lines}\n"));
        let has_it = |(path, text): &&mut (String, String)| {
            path == self.page && text.matches(&shown).count() == 1
        };
        let missing = || format!("{} of {} does not show {shown:?} once", self.page, self.version);
        let (_, text) = pages.iter_mut().find(has_it).with_context(missing)?;
        *text = text.replace(&shown, &right);
        Ok(())
    }
}

/// Rustdoc builds all the doctests as one program, and runs each in a process of its own.
fn run_doctests(sh: &Shell, built: &Artifacts, library: &Path) -> Result<()> {
    let mut externs = Vec::new();
    for name in CRATES {
        let rlib = built.library(name)?;
        let folder = rlib.parent().context("a library is in a folder")?;
        externs.push(format!("--extern={name}={}", rlib.display()));
        externs.push(format!("-Ldependency={}", folder.display()));
    }
    expect_tests(cmd!(sh, "rustdoc --test --edition 2024 {externs...} {library}"))
}

/// Runs a test harness, which must find tests and pass them.
fn expect_tests(harness: Cmd<'_>) -> Result<()> {
    let output = harness.ignore_status().output()?;
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    eprint!("{log}{report}");
    ensure!(
        output.status.success(),
        "a sample fails; `docs/compatibility.md` says what may change"
    );
    ensure!(report.contains(" ... ok"), "no test ran");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_replaces_whole_lines_that_stand_once() {
        let mut pages = [("a.md".to_owned(), "$ one\n30\n$ two\n300\n".to_owned())];
        let correction = Correction { version: "0.1.0", page: "a.md", shown: "30", right: "7" };
        correction.apply(&mut pages).unwrap();
        assert_eq!(pages[0].1, "$ one\n7\n$ two\n300\n");
        assert!(correction.apply(&mut pages).is_err());
    }
}
