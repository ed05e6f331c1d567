//! `cargo xtask package`: the crates as their users get them, built and run outside the checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

type Check = fn(&Outside<'_>) -> Result<()>;

const CHECKS: &[(&str, Check)] = &[("crates", crates), ("git", git), ("features", features)];

/// A crate that is published.
pub(crate) struct Package {
    name: String,
    version: String,
    features: Vec<String>,
}

impl Package {
    fn folder(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }
}

/// The published crates, each of which must have what a registry shows.
fn published(sh: &Shell) -> Result<Vec<Package>> {
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").quiet().read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let all = metadata["packages"].as_array().context("cargo lists no packages")?;
    let package = |json: &Value| {
        let text = |key: &str| json[key].as_str().unwrap_or_default().to_owned();
        let name = text("name");
        for key in ["description", "documentation", "license", "readme", "rust_version"] {
            ensure!(!text(key).is_empty(), "{name} has no {key}");
        }
        for key in ["keywords", "categories"] {
            ensure!(json[key][0].is_string(), "{name} has no {key}");
        }
        let features = json["features"].as_object().into_iter().flat_map(|map| map.keys());
        Ok(Package { name, version: text("version"), features: features.cloned().collect() })
    };
    all.iter().filter(|json| json["publish"].is_null()).map(package).collect()
}

/// Packs each crate into `target/package`, and checks what it holds. This compiles nothing.
pub(crate) fn pack(sh: &Shell) -> Result<Vec<Package>> {
    let packages = published(sh)?;
    let names = packages.iter().flat_map(|package| ["--package", &package.name]);
    cmd!(sh, "cargo package --quiet --no-verify --allow-dirty --target-dir target {names...}")
        .run()?;
    for package in &packages {
        let folder = package.folder();
        let read = |file: &str| {
            cmd!(sh, "tar -xOf target/package/{folder}.crate {folder}/{file}").quiet().read()
        };
        ensure!(!read("README.md")?.is_empty(), "{folder} has an empty README");
        // Where git makes no links, each is a file that holds a path.
        for licence in ["LICENSE-MIT", "LICENSE-APACHE"] {
            let text = sh.read_file(licence)?;
            ensure!(read(licence)?.trim() == text.trim(), "{folder} lacks the text of {licence}");
        }
    }
    Ok(packages)
}

/// Runs the named checks, or all of them.
pub(crate) fn run(sh: &Shell, names: &[String]) -> Result<()> {
    let checks = crate::select("check", CHECKS, names)?;
    let (root, packages) = (sh.current_dir().canonicalize()?, pack(sh)?);
    let temporary = sh.create_temp_dir()?;
    let _folder = sh.push_dir(temporary.path());
    // The checkout's folder, and the profile that it gives dependencies, so that each compiles once.
    let _target = sh.push_env("CARGO_TARGET_DIR", root.join("target"));
    let _debug = sh.push_env("CARGO_PROFILE_DEV_DEBUG", "false");
    let _incremental = sh.push_env("CARGO_INCREMENTAL", "0");

    let mut patches = String::from("[patch.crates-io]\n");
    for package in &packages {
        let folder = package.folder();
        // `-m`, because cargo would take files with the archive's fixed date for unchanged.
        cmd!(sh, "tar -xmf {root}/target/package/{folder}.crate").quiet().run()?;
        patches +=
            &format!("{} = {{ path = {:?} }}\n", package.name, temporary.path().join(folder));
    }
    let outside = Outside { sh, root, packages, patches };
    for (name, check) in checks {
        check(&outside).with_context(|| format!("the check `{name}` failed"))?;
        tracing::info!("{name}: passed");
    }
    Ok(())
}

/// A folder outside the checkout, in which the packages have been unpacked.
struct Outside<'a> {
    sh: &'a Shell,
    root: PathBuf,
    packages: Vec<Package>,
    /// The part of a manifest that puts them in the place of a registry's.
    patches: String,
}

impl Outside<'_> {
    /// The line of a patch that lets `cust` build without NVIDIA's toolkit.
    fn stand_in(&self) -> String {
        format!("find_cuda_helper = {{ path = {:?} }}\n", self.root.join("crates/find-cuda-helper"))
    }

    /// Makes a workspace of the packages.
    fn workspace(&self, more_patches: &str) -> Result<()> {
        let members = Vec::from_iter(self.packages.iter().map(Package::folder));
        let head = format!("[workspace]\nresolver = \"3\"\nmembers = {members:?}\n");
        Ok(self.sh.write_file("Cargo.toml", head + &self.patches + more_patches)?)
    }

    /// Checks that a `gpubridge` command computes, and has CUDA among its back ends.
    fn try_command(&self, command: &Path) -> Result<()> {
        let sh = self.sh;
        cmd!(sh, "{command} run 'sqrt(x*x + y*y)' x=3,5,8 y=4,12,15 -o out.npy").run()?;
        let printed = cmd!(sh, "{command} op sort out.npy").read()?;
        ensure!(printed == "[ 5. 13. 17.]", "the command printed {printed}");
        let report = cmd!(sh, "{command} doctor").ignore_status().read()?;
        ensure!(report.contains("CUDA (gpubridge "), "the command lacks CUDA:\n{report}");
        Ok(sh.remove_path("out.npy")?)
    }

    /// Runs the README's program, which checks its own result, on `gpubridge` from `source`.
    fn try_program(&self, source: &str, patches: &str) -> Result<()> {
        let sh = self.sh;
        let readme = sh.read_file(self.root.join("README.md"))?;
        let program = readme.split("```rust\n").nth(1).and_then(|rest| rest.split("```").next());
        let folder = sh.create_temp_dir()?;
        let _folder = sh.push_dir(folder.path());
        sh.write_file("src/main.rs", program.context("the README has no program")?)?;
        let head = "[package]\nname = \"program\"\nedition = \"2024\"\n[dependencies]";
        let dependency = format!("gpubridge = {{ {source}, features = [\"cuda\"] }}");
        sh.write_file("Cargo.toml", format!("{head}\n{dependency}\n{patches}"))?;
        Ok(cmd!(sh, "cargo run").run()?)
    }
}

/// The command and a program, from the packages. Each gets past `cust` as its README says to.
fn crates(outside: &Outside<'_>) -> Result<()> {
    let sh = outside.sh;
    outside.workspace("")?;
    cmd!(sh, "cargo build --package gpubridge-cli --features cuda").env("DOCS_RS", "1").run()?;
    outside.try_command(&outside.root.join("target/debug/gpubridge"))?;
    outside.try_program("version = \"*\"", &(outside.patches.clone() + &outside.stand_in()))
}

/// The same, from the last commit.
fn git(outside: &Outside<'_>) -> Result<()> {
    let (sh, root) = (outside.sh, &outside.root);
    let url = format!("file://{}", root.display());
    let commit = cmd!(sh, "git -C {root} rev-parse HEAD").quiet().read()?;
    cmd!(sh, "cargo install --debug --root installed --git {url} --rev {commit} gpubridge-cli --features cuda").run()?;
    outside.try_command(&sh.current_dir().join("installed/bin/gpubridge"))?;
    let source = format!("git = {url:?}, rev = {commit:?}");
    outside.try_program(&source, &format!("[patch.crates-io]\nfind_cuda_helper = {{ {source} }}\n"))
}

/// Each package by itself: with no feature, and with each one alone.
fn features(outside: &Outside<'_>) -> Result<()> {
    let sh = outside.sh;
    outside.workspace(&outside.stand_in())?;
    for Package { name, features, .. } in &outside.packages {
        for feature in [""].into_iter().chain(features.iter().map(String::as_str)) {
            cmd!(
                sh,
                "cargo check --quiet --package {name} --no-default-features --features={feature}"
            )
            .run()?;
        }
    }
    Ok(())
}
