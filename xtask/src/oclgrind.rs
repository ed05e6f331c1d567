//! `cargo xtask oclgrind`: the OpenCL tests on a simulator that checks each access and each call.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// Oclgrind's own launcher preloads this, which a library that is opened at run time never sees.
fn library() -> Option<PathBuf> {
    let places = ["../lib/oclgrind/liboclgrind-rt.so", "../lib/liboclgrind-rt.so"];
    let programs = crate::tools::on_path("oclgrind").into_iter();
    let mut files = programs.flat_map(|program| places.map(|place| program.with_file_name(place)));
    files.find(|file| file.exists())
}

/// Runs the tests that `args` select, and fails if Oclgrind reports anything.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let library = library().context("Oclgrind is missing: run `apt install oclgrind`")?;
    let test = ["test", "--locked", "--workspace", "--test", "opencl"];
    cmd!(sh, "cargo {test...} --no-run").run()?;
    // The named operations' sizes follow their tiles, not the scale, and take minutes here.
    let default = ["--skip", "named::"].map(String::from);
    let args = if args.is_empty() { &default } else { args };
    // Oclgrind runs one call at a time, so parallel tests would only make each other wait. It
    // would rightly report the one test whose build is meant to fail, and those that race on purpose.
    let skip = ["--skip", "a_build_error", "--skip", "::races::"];
    let output = cmd!(sh, "cargo {test...} -- --test-threads=1 {skip...} {args...}")
        .env("OPENCL_DYLIB_PATH", library)
        .envs(["OCLGRIND_CHECK_API", "OCLGRIND_DATA_RACES"].map(|check| (check, "1")))
        .env("GPUBRIDGE_REQUIRE", "opencl")
        .ignore_status()
        .output()?;
    let [results, reports] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    print!("{results}");
    // Cargo's own lines.
    let expected = ["Finished", "Running", "Blocking"];
    let is_expected =
        |line: &str| expected.iter().any(|start| line.trim_start().starts_with(start));
    ensure!(reports.lines().all(is_expected), "Oclgrind was not silent:\n{reports}");
    ensure!(output.status.success(), "the tests failed on Oclgrind");
    Ok(())
}
