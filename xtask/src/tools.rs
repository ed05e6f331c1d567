//! Finds the programs that tasks start.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// Each program of this name on `PATH`, in order.
pub(crate) fn on_path(name: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(name)).filter(|file| file.is_file()).collect()
}

/// The first of those. If there is none, the error names the Debian `packages` to install.
pub(crate) fn find(name: &str, packages: &str) -> Result<PathBuf> {
    let missing = || format!("`{name}` is not on PATH: install it with `apt install {packages}`");
    on_path(name).into_iter().next().with_context(missing)
}
