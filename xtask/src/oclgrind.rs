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

/// The named operations' sizes follow their tiles, not the scale, and take minutes here.
const NAMED: &str = "named::";

/// The tests that CI leaves out. Their sizes do not follow the scale either, and together they take several
/// times as long as all the others. The rest of their modules still runs.
const SLOW: [&str; 8] = [
    "groups::sums_have_the_bits_of_one_device",
    "kernels::a_gpus_sort_and_scan_run_on_any_driver",
    "launches::chunks_of_one_buffer_are_launched_apart",
    "memory::the_pool_is_trimmed_to_make_room",
    "replay::a_replay_does_what_the_same_calls_would",
    "replay::a_replay_plans_and_allocates_nothing",
    "reuse::a_loop_that_is_far_ahead_needs_two_buffers",
    "reuse::the_scratch_memory_of_operations_is_reused_too",
];

/// The step of CI.
pub(crate) fn sample(sh: &Shell) -> Result<()> {
    let skips = SLOW.into_iter().chain([NAMED]).flat_map(|name| ["--skip", name]);
    run(sh, &Vec::from_iter(skips.map(String::from)))
}

/// Runs the tests that `args` select, and fails if Oclgrind reports anything.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let library = library().context("Oclgrind is missing: run `apt install oclgrind`")?;
    let test = ["test", "--locked", "--workspace", "--test", "opencl"];
    cmd!(sh, "cargo {test...} --no-run").run()?;
    let default = ["--skip", NAMED].map(String::from);
    let args = if args.is_empty() { &default } else { args };
    // Oclgrind runs one call at a time, so parallel tests would only make each other wait. It
    // would rightly report the one test whose build is meant to fail, and those that race on purpose.
    // The lying drivers and the model of poor hardware do not run on Oclgrind at all.
    let skipped = ["a_build_error", "::races::", "::lying_drivers", "model::"];
    let skip = skipped.into_iter().flat_map(|name| ["--skip", name]);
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
