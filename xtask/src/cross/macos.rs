//! `cargo xtask check-macos`: checks the workspace for Apple silicon, and links the command. Nothing is run.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use super::{Cross, Missing, WORKSPACE};
use crate::Coverage;

/// Names `libSystem.tbd`, the list of the symbols in macOS's C library. Apple's SDK has it, and so has Zig.
const LIBRARY: &str = "GPUBRIDGE_MACOS_LIBSYSTEM";

/// Nothing runs, so nothing is worth optimising.
const UNOPTIMISED: &str = "--config=profile.dev.package.gpubridge-ir.opt-level=0";

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    ensure!(args.is_empty(), "`check-macos` takes no arguments");
    check_and_link(sh, Coverage::All)
}

pub(crate) fn check_and_link(sh: &Shell, coverage: Coverage) -> Result<()> {
    let macos = Cross::new(sh, "aarch64-apple-darwin")?;
    let library = sh.var_os(LIBRARY).map(PathBuf::from).filter(|file| file.is_file());
    let library = library.context(Missing(format!("set {LIBRARY} to a `libSystem.tbd`")))?;
    let sdk = macos.folder("macos-sdk")?;
    let folder = sh.create_dir(sdk.join("usr/lib"))?;
    for name in ["System", "c", "m", "iconv"] {
        sh.copy_file(&library, folder.join(format!("lib{name}.tbd")))?;
    }
    macos.sh.set_var("SDKROOT", sdk);
    macos.set("LINKER", "rust-lld");
    // Building the command compiles all the code that differs on macOS, but for the tests'.
    if coverage == Coverage::All {
        macos.check_workspace(coverage)?;
    }
    Ok(macos.cargo("build").args(WORKSPACE).args([UNOPTIMISED, "--bin=gpubridge"]).run()?)
}
