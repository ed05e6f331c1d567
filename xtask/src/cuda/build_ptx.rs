//! `cargo xtask build-ptx`: writes PTX, assembles it, and says what each kernel takes.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use super::nvrtc::Nvrtc;
use super::ptxas::Ptxas;
use super::{ARCHITECTURES, Artifacts, REFERENCE, files};

/// The first versions of PTX that some generations of drivers read.
const VERSIONS: [&str; 6] = ["6.0", "6.3", "7.0", "7.8", "8.0", "8.4"];

pub(super) struct Options {
    pub(super) architectures: Vec<u32>,
    pub(super) out: PathBuf,
    /// Where the `.cu` files are.
    pub(super) folder: PathBuf,
    pub(super) deny_spills: bool,
}

impl Options {
    pub(super) fn new(sh: &Shell) -> Self {
        let (out, folder) = (sh.current_dir().join("target/ptx"), sh.current_dir().join(REFERENCE));
        Self { architectures: ARCHITECTURES.into(), out, folder, deny_spills: false }
    }
}

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let (mut options, mut args) = (Options::new(sh), args.iter());
    while let Some(arg) = args.next() {
        let mut value = || args.next().with_context(|| format!("{arg} needs a value"));
        match arg.as_str() {
            "--arch" => {
                let number = |name: &str| name.strip_prefix("sm_")?.parse().ok();
                let numbers = value()?.split(',').map(number).collect::<Option<_>>();
                options.architectures =
                    numbers.context("--arch takes a list such as sm_70,sm_90")?;
            }
            "--out" => options.out = absolute(value()?)?,
            "--deny-spills" => options.deny_spills = true,
            option if option.starts_with('-') => bail!("unknown option `{option}`"),
            folder => options.folder = absolute(folder)?,
        }
    }
    // Before a build that takes minutes.
    Ptxas::find(sh).and(Nvrtc::find(sh))?;
    ensure!(options.folder.is_dir(), "{} is not a folder", options.folder.display());
    let built = Artifacts::build(sh, "--package gpubridge-bench")?;
    build(sh, &built.find("gpubridge-bench", "gpubridge-bench")?, &options)
}

/// Does the task, given the benchmarks' program, which knows the shipped kernels.
pub(super) fn build(sh: &Shell, bench: &Path, options: &Options) -> Result<()> {
    let Options { architectures, out, folder, deny_spills } = options;
    let (ptxas, oldest) =
        (Ptxas::find(sh)?, *architectures.iter().min().context("no architecture")?);
    sh.create_dir(out)?;
    let mut written = Vec::new();
    for source in files(sh, folder, "cu")? {
        written.push(compile(sh, &ptxas, &source, out, oldest)?);
    }
    let target = format!("sm_{oldest}");
    let shipped = cmd!(sh, "{bench} --write-ptx {out} --architecture {target}").read()?;
    written.extend(shipped.lines().map(|name| out.join(name)));

    let jobs =
        written.iter().flat_map(|file| architectures.iter().map(|&arch| (file.as_path(), arch)));
    let results = ptxas.assemble_all(&jobs.collect::<Vec<_>>())?;
    let heads: String =
        architectures.iter().map(|arch| format!("{:>20}", format!("sm_{arch}"))).collect();
    println!(
        "{:44}{heads}\n{:44}{}",
        "",
        "kernel",
        "  regs shared spills".repeat(architectures.len())
    );
    let mut spilling = Vec::new();
    for (file, results) in written.iter().zip(results.chunks(architectures.len())) {
        for entry in results[0].iter().map(|usage| &usage.entry) {
            let name = format!("{} {entry}", file.file_stem().unwrap_or_default().display());
            let usages = || results.iter().flatten().filter(|usage| usage.entry == *entry);
            let cells = usages().map(|u| format!("{:6}{:7}{:7}", u.registers, u.shared, u.spills));
            println!("{name:44}{}", cells.collect::<String>());
            let spills = usages().any(|usage| usage.spills > 0);
            spilling.extend(spills.then_some(name));
        }
    }
    tracing::info!("wrote {} files to {}", written.len(), out.display());
    ensure!(!deny_spills || spilling.is_empty(), "these spill: {}", spilling.join(", "));
    Ok(())
}

/// Compiles a file of CUDA C into the folder `out`, and gives the new file.
pub(super) fn compile(
    sh: &Shell,
    ptxas: &Ptxas,
    source: &Path,
    out: &Path,
    architecture: u32,
) -> Result<PathBuf> {
    let ptx = Nvrtc::find(sh)?.compile(source, architecture)?;
    let file = out.join(source.file_name().unwrap_or_default()).with_extension("ptx");
    // NVRTC stamps its own version, which older drivers refuse. The assembler knows which is needed.
    let stamp =
        ptx.lines().find(|line| line.starts_with(".version ")).context("NVRTC gave no PTX")?;
    for version in VERSIONS {
        sh.write_file(&file, ptx.replacen(stamp, &format!(".version {version}"), 1))?;
        if ptxas.assemble(&file, architecture).is_ok() {
            return Ok(file);
        }
    }
    sh.write_file(&file, ptx)?;
    Ok(file)
}
