//! The math library's tools.

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

const COEFFICIENTS: &str = "crates/gpubridge-ir/src/math/coefficients.rs";

pub(crate) fn ulp(shell: &Shell, args: &[String]) -> Result<()> {
    let run = cmd!(shell, "cargo run --quiet --release --package gpubridge-ir --example ulp");
    Ok(run.arg("--").args(args).quiet().run()?)
}

/// Rewrites the file of constants, or with `--check` only compares it.
pub(crate) fn coefficients(shell: &Shell, args: &[String]) -> Result<()> {
    let check = match args {
        [] => false,
        [flag] if flag == "--check" => true,
        _ => bail!("`coefficients` takes no argument but --check"),
    };
    let python = shell.var_os("PYTHON").unwrap_or_else(|| "python3".into());
    let derived = cmd!(shell, "{python} -X utf8 xtask/coefficients.py")
        .read()
        .context("this needs Python with mpmath; the variable PYTHON names the interpreter")?;
    if check {
        let same = shell.read_file(COEFFICIENTS)?.lines().eq(derived.lines());
        ensure!(same, "{COEFFICIENTS} is not what xtask/coefficients.py derives");
        return Ok(());
    }
    Ok(shell.write_file(COEFFICIENTS, derived + "\n")?)
}
