//! NVIDIA's assembler, which is the one that drivers have.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::Shell;

pub(super) const NAME: &str = if cfg!(windows) { "ptxas.exe" } else { "ptxas" };
const NOWHERE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

pub(super) struct Ptxas(pub(super) PathBuf);

/// What one entry point takes of a multiprocessor. Sizes are in bytes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Usage {
    pub(super) entry: String,
    pub(super) registers: u32,
    pub(super) shared: u32,
    /// Stores and loads together.
    pub(super) spills: u32,
}

impl Ptxas {
    pub(super) fn find(sh: &Shell) -> Result<Self> {
        let mut paths = super::toolkits(sh).into_iter().map(|root| root.join("bin").join(NAME));
        let missing =
            || format!("`ptxas` was not found. It comes with NVRTC, and {}", super::INSTALL);
        paths.find(|path| path.is_file()).map(Self).with_context(missing)
    }

    pub(super) fn assemble(&self, file: &Path, architecture: u32) -> Result<Vec<Usage>> {
        let mut command = Command::new(&self.0);
        command.args([
            "--verbose",
            "--output-file",
            NOWHERE,
            &format!("--gpu-name=sm_{architecture}"),
        ]);
        let output = command
            .arg(file)
            .output()
            .with_context(|| format!("cannot run {}", self.0.display()))?;
        let (log, file) = (String::from_utf8_lossy(&output.stderr), file.display());
        let status = output.status;
        ensure!(status.success(), "ptxas refuses {file} for sm_{architecture} ({status}):\n{log}");
        Ok(parse(&log))
    }

    /// Assembles each file for its architecture, on all cores.
    pub(super) fn assemble_all(&self, jobs: &[(&Path, u32)]) -> Result<Vec<Vec<Usage>>> {
        let assemble = |&(file, architecture): &(&Path, u32)| self.assemble(file, architecture);
        crate::cores::map(jobs, assemble).into_iter().collect()
    }
}

fn parse(log: &str) -> Vec<Usage> {
    let usage = |report: &str| {
        let total = |unit: &str| {
            let before = report.match_indices(unit).map(|(at, _)| &report[..at]);
            before.filter_map(|text| text.split_whitespace().last()?.parse::<u32>().ok()).sum()
        };
        Usage {
            entry: report.split('\'').next().unwrap_or_default().into(),
            registers: total(" registers"),
            shared: total(" bytes smem"),
            spills: total(" bytes spill"),
        }
    };
    log.split("Compiling entry function '").skip(1).map(usage).collect()
}

#[test]
fn a_report_is_read() {
    let log = "ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'checked' for 'sm_90'
    16 bytes stack frame, 12 bytes spill stores, 20 bytes spill loads
ptxas info    : Used 24 registers, used 1 barriers, 1024 bytes smem, 400 bytes cmem[0]
ptxas info    : Compiling entry function 'proven' for 'sm_90'
ptxas info    : Used 8 registers";
    let checked = Usage { entry: "checked".into(), registers: 24, shared: 1024, spills: 32 };
    assert_eq!(
        parse(log),
        [checked, Usage { entry: "proven".into(), registers: 8, ..Usage::default() }]
    );
}
