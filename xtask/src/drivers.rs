//! `cargo xtask test-driver`: the conformance suite on Intel's OpenCL runtime for CPUs, or on Mesa's Rusticl.
//!
//! Each is unpacked under `target`, so the system's own list of drivers stays as it is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::cross::Missing;
use crate::cuda::Artifacts;
use crate::tools;

const INTEL: &str = "intel-opencl-rt=2026.2.0";

/// Rusticl is that of Debian 13, since the one of Debian 12 has blocks of only 32 threads.
const DEBIAN: &str = "trixie";

/// What CI runs on Intel's runtime, whose compiler takes about a second for each kernel.
const SAMPLE: [&str; 4] = ["::recorded::", "::semantics::", "::shuffles::", "::kernels::"];

/// Runs the tests that the arguments after the driver's name select.
pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let suite = match args.first().map(String::as_str) {
        Some("intel") => on_intel(sh)?,
        Some("rusticl") => on_rusticl(sh)?,
        _ => bail!("name a driver: `intel` or `rusticl`"),
    };
    Ok(suite.args(&args[1..]).run()?)
}

/// The step of CI.
pub(crate) fn sample(sh: &Shell) -> Result<()> {
    let _scale = sh.push_env("GPUBRIDGE_TEST_SCALE", "0.1");
    SAMPLE.into_iter().try_for_each(|filter| Ok(on_intel(sh)?.args(["--quiet", filter]).run()?))
}

/// Builds the suite, and has it require the first OpenCL device.
fn build(sh: &Shell) -> Result<PathBuf> {
    Artifacts::beside_tests(sh, "--test opencl")?.find("gpubridge-opencl", "opencl")
}

fn on_first_device(suite: Cmd<'_>) -> Cmd<'_> {
    suite.env("GPUBRIDGE_TEST_DEVICE", "opencl:0").env("GPUBRIDGE_REQUIRE", "opencl")
}

fn on_intel(sh: &Shell) -> Result<Cmd<'_>> {
    let prefix = sh.current_dir().join("target/drivers/intel");
    let vendors = prefix.join("etc/OpenCL/vendors");
    if !vendors.exists() {
        let can_install = cfg!(target_arch = "x86_64") && !tools::on_path("micromamba").is_empty();
        ensure!(can_install, Missing("Intel's runtime needs x86-64, and micromamba".into()));
        cmd!(sh, "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge {INTEL}")
            .run()?;
    }
    Ok(on_first_device(sh.cmd(build(sh)?)).env("OCL_ICD_VENDORS", vendors))
}

/// Rusticl needs its release's C library, and files at fixed paths. So it runs in a root of its own.
fn on_rusticl(sh: &Shell) -> Result<Cmd<'_>> {
    let root = sh.current_dir().join("target/drivers/rusticl");
    if !root.exists() {
        unpack_rusticl(sh, &root).context("Rusticl is fetched with Debian's apt")?;
    }
    sh.copy_file(build(sh)?, root.join("suite"))?;
    let suite = cmd!(sh, "unshare --map-root-user --pid --fork --mount-proc --root={root} /suite");
    Ok(on_first_device(suite)
        .env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/rusticl.icd")
        .env("RUSTICL_ENABLE", "llvmpipe"))
}

/// Unpacks it and all that it depends on, with an apt that knows only that release and nothing installed.
fn unpack_rusticl(sh: &Shell, root: &Path) -> Result<()> {
    let work = root.with_extension("partial");
    sh.remove_path(&work)?;
    let _inside = sh.push_dir(sh.create_dir(&work)?);
    for folder in ["lists/partial", "archives/partial", "root/proc", "root/tmp"] {
        sh.create_dir(folder)?;
    }
    // The first entry of the system's list has its mirror and its key.
    let sources = sh.read_file("/etc/apt/sources.list.d/debian.sources")?;
    let lines = sources.lines().take_while(|line| !line.is_empty());
    let entry = Vec::from_iter(lines.filter(|line| !line.starts_with("Suites:"))).join("\n");
    sh.write_file("debian.sources", format!("{entry}\nSuites: {DEBIAN}\n"))?;
    sh.write_file("status", "")?;
    let places = [
        ("Etc::SourceList", "none"),
        ("Etc::SourceParts", ""),
        ("State::Lists", "lists"),
        ("State::status", "status"),
        ("Cache", ""),
    ];
    let options =
        &places.map(|(name, file)| format!("-oDir::{name}={}", work.join(file).display()));
    let apt = || cmd!(sh, "apt-get --quiet --yes {options...} -oDebug::NoLocking=1").quiet();
    apt().arg("update").run()?;
    apt()
        .args(["install", "--download-only", "--no-install-recommends", "mesa-opencl-icd"])
        .run()?;
    for package in crate::cuda::files(sh, &work.join("archives"), "deb")? {
        cmd!(sh, "dpkg --extract {package} root").quiet().run()?;
    }
    cmd!(sh, "ln --symbolic usr/lib usr/lib64 root").run()?;
    // It gets its name last, so that an interrupted run is done again.
    std::fs::rename(work.join("root"), root)?;
    Ok(sh.remove_path(&work)?)
}
