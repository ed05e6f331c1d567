//! `cargo xtask test-windows`: checks the workspace for Windows, and runs tests under Wine.
//!
//! The target is MSVC's, which most Rust on Windows uses. Microsoft's libraries cannot be installed
//! from a package, so the files in `xtask/cross` link against MinGW's.

use std::env::consts::ARCH;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::{Cross, FOLDER, Missing, WORKSPACE};
use crate::{Coverage, tools};

const TRIPLE: &str = "x86_64-pc-windows-msvc";
const MINGW: &str = "/usr/x86_64-w64-mingw32/lib";
const GLUE: &str = "xtask/cross";

/// The system's libraries that Rust's standard library and our dependencies name.
const LIBRARIES: [&str; 7] =
    ["advapi32", "bcrypt", "dbghelp", "kernel32", "ntdll", "userenv", "ws2_32"];

/// Runs the command's tests, and the conformance suite on the CPU and on the simulated CUDA driver.
/// `args` go to each of those harnesses.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let windows = prepare(sh, Coverage::All)?;
    test(&windows, &["--test=cli", "--test=conformance"], args)
}

/// The step of `ci`: the command's tests, and the suite on AVX2 at a small scale, but with every hash
/// that was recorded on Linux. The golden cases among those run at any scale.
pub(crate) fn sample(sh: &Shell) -> Result<()> {
    let windows = prepare(sh, Coverage::Sample)?;
    let suite = |filter: &str| test(&windows, &["--test=conformance"], &[filter.into()]);
    test(&windows, &["--test=cli"], &[])?;
    suite("avx2::recorded::")?;
    windows.sh.set_var("GPUBRIDGE_TEST_SCALE", "0.05");
    suite("avx2::").and(suite("sm_90::lent::"))
}

fn test(windows: &Cross, targets: &[&str], args: &[String]) -> Result<()> {
    let cargo = windows.cargo("test").args(WORKSPACE).args(targets);
    Ok(cargo.args(["--no-fail-fast", "--", "--quiet"]).args(args).run()?)
}

/// Checks the workspace, and sets up the linker and Wine.
fn prepare(sh: &Shell, coverage: Coverage) -> Result<Cross> {
    let has_tools = !tools::on_path("wine").is_empty() && Path::new(MINGW).is_dir();
    ensure!(ARCH == "x86_64", Missing("Wine runs these programs only on x86-64".into()));
    ensure!(has_tools, Missing("run `apt install wine wine64 mingw-w64-x86-64-dev`".into()));
    let windows = Cross::new(sh, TRIPLE)?;
    let (sh, libraries) = (&windows.sh, windows.folder("windows-libs")?);
    fill(sh, &libraries)?;
    sh.set_var("GPUBRIDGE_WINDOWS_LIBS", &libraries);
    windows.set("LINKER", sh.current_dir().join(GLUE).join("link-windows.sh"));
    windows.set("RUSTFLAGS", "-Clinker-flavor=msvc");
    // Wine can hang where Windows would end a program, as when its stack overflows.
    windows.set("RUNNER", "timeout 1800 wine");
    windows.check_workspace(coverage)?;

    sh.set_var("WINEPREFIX", windows.folder("wine")?);
    sh.set_var("WINEPATH", &libraries);
    // These keep Wine from writing to standard error, offering downloads, and changing the desktop's menus.
    sh.set_var("WINEDEBUG", "-all");
    sh.set_var("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=");
    // The first program to start makes the prefix, and says so.
    cmd!(sh, "wine cmd /c exit").run()?;
    check_cuda(&windows, &libraries)?;
    Ok(windows)
}

/// Puts in `folder` the libraries that the linker looks for, and the one that Wine lacks.
fn fill(sh: &Shell, folder: &Path) -> Result<()> {
    for (theirs, ours) in LIBRARIES.map(|name| (name, name)).into_iter().chain([("ucrt", "msvcrt")])
    {
        sh.copy_file(format!("{MINGW}/lib{theirs}.a"), folder.join(format!("{ours}.lib")))?;
    }
    // The crate `libc` names this library, and nothing uses it.
    sh.write_file(folder.join("legacy_stdio_definitions.lib"), "!<arch>\n")?;
    let rustc = || cmd!(sh, "rustc --edition=2024 -O --target {TRIPLE} --out-dir {folder}").quiet();
    rustc()
        .args(["--crate-type=lib", "--emit=obj"])
        .arg(format!("{GLUE}/msvc_runtime.rs"))
        .run()?;
    let alone =
        ["-Clto", "-Cpanic=abort", "-Clinker=rust-lld", "-Clink-args=/noentry /nodefaultlib"];
    Ok(rustc()
        .arg("--crate-type=cdylib")
        .args(alone)
        .arg(format!("{GLUE}/bcryptprimitives.rs"))
        .run()?)
}

/// The command must start without NVIDIA's driver, and use one that has the driver's name.
fn check_cuda(windows: &Cross, libraries: &Path) -> Result<()> {
    let tests = ["--no-run", "--test=cli", "--test=conformance"];
    windows.cargo("test").args(WORKSPACE).args(tests).run()?;
    let (sh, built) = (&windows.sh, Path::new(FOLDER).join(TRIPLE).join("debug"));
    let driver = sh.create_temp_dir()?;
    let driver = driver.path();
    sh.copy_file(built.join("deps/gpubridge_cuda_sim.dll"), driver.join("nvcuda.dll"))?;
    let run = || cmd!(sh, "wine {built}/gpubridge.exe run x*x x=2,3 --device cuda:0");
    let refusal = run().ignore_status().read_stderr()?;
    ensure!(refusal.contains("install NVIDIA's driver"), "without a driver it said: {refusal}");
    let path = format!("{};{}", libraries.display(), driver.display());
    let result = run().env("WINEPATH", path).read()?;
    ensure!(result == "[4 9]", "on the simulated driver it printed {result}");
    Ok(())
}
