//! Building on Linux for other systems and processors.

pub(crate) mod arm;
pub(crate) mod macos;
pub(crate) mod windows;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::Coverage;

/// Names a folder with a `cargo` that has the other targets, where rustup's lacks them.
const TOOLCHAIN: &str = "GPUBRIDGE_CROSS_TOOLCHAIN";

/// All targets build here, and so share their build scripts and procedural macros.
const FOLDER: &str = "target/cross";

/// Every build for Windows or macOS chooses the same packages and features, so that it can reuse the
/// others' work. Optimising the simulated driver would take longer than it runs here.
const WORKSPACE: [&str; 3] = [
    "--workspace",
    "--features=gpubridge-cli/cuda,gpubridge-bench/cuda",
    "--config=profile.dev.package.gpubridge-cuda-sim.opt-level=0",
];

/// What `ci` leaves out of its checks: programs that are slow to check, and have no code for one system.
/// The conformance suite itself is still checked, as a dependency of the back ends' tests.
const SLOW_TO_CHECK: [&str; 4] = [
    "--exclude=gpubridge-conformance",
    "--exclude=gpubridge-peers",
    "--exclude=gpubridge-programs",
    "--exclude=gpubridge-random-rust",
];

/// A task cannot run on this machine, for this reason. `cargo xtask ci` reports its step as skipped.
#[derive(Debug)]
pub(crate) struct Missing(pub(crate) String);

impl std::fmt::Display for Missing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Missing {}

/// A shell whose Rust can build for one target.
struct Cross {
    sh: Shell,
    triple: &'static str,
}

impl Cross {
    fn new(sh: &Shell, triple: &'static str) -> Result<Self> {
        let sh = sh.clone();
        let mut folders: Vec<_> = std::env::split_paths(&sh.var("PATH")?).collect();
        folders.splice(..0, sh.var_os(TOOLCHAIN).map(Into::into));
        sh.set_var("PATH", std::env::join_paths(folders)?);
        let library = cmd!(sh, "rustc --print target-libdir --target {triple}").quiet().read()?;
        let remedy = format!("run `rustup target add {triple}`, or set {TOOLCHAIN}");
        ensure!(Path::new(&library).is_dir(), Missing(format!("Rust lacks the target: {remedy}")));
        Ok(Self { sh, triple })
    }

    /// Sets one of cargo's settings for this target alone, such as `LINKER`.
    fn set(&self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        let triple = self.triple.to_uppercase().replace('-', "_");
        self.sh.set_var(format!("CARGO_TARGET_{triple}_{name}"), value);
    }

    /// A folder for a task's own files, which lasts between runs.
    fn folder(&self, name: &str) -> Result<PathBuf> {
        Ok(self.sh.create_dir(Path::new(FOLDER).join(name))?)
    }

    fn cargo(&self, command: &str) -> Cmd<'_> {
        let triple = self.triple;
        cmd!(self.sh, "cargo {command} --locked --target {triple} --target-dir {FOLDER}")
    }

    /// Checks every crate, test and example, and allows no warning.
    fn check_workspace(&self, coverage: Coverage) -> Result<()> {
        let exclusions = if coverage == Coverage::Sample { &SLOW_TO_CHECK[..] } else { &[] };
        let check = self.cargo("check").args(WORKSPACE).args(["--all-targets", "--keep-going"]);
        Ok(check.args(exclusions).env("RUSTFLAGS", "-Dwarnings").run()?)
    }
}
