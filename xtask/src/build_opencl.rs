//! `cargo xtask build-opencl`: compiles the OpenCL C of the shipped kernels with AMD's and Intel's own
//! compilers, and says which kernels spill. Neither compiler needs a GPU.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;
use crate::{cores, tools};

#[derive(Clone, Copy)]
enum Vendor {
    Amd,
    Intel,
}

/// Each GPU's name for its compiler, its vendor, and the capabilities that its driver does not report.
const GPUS: &[(&str, (Vendor, &[&str]))] = &[
    ("gfx803", (Vendor::Amd, &["subnormals"])), // Polaris
    ("gfx1030", (Vendor::Amd, &[])),            // RDNA 2
    ("tgllp", (Vendor::Intel, &["f64", "exact division"])), // Iris Xe
    ("dg2", (Vendor::Intel, &["f64"])),         // Arc A
];

/// The packages of Debian 12 that are unpacked. Installing them would register a driver with the system.
const PACKAGES: &str = "rocm-device-libs intel-opencl-icd libigc1 libigdfcl1 libigdgmm12 \
    libopencl-clang14 libllvmspirvlib14 libclang-cpp14 libllvm14";

/// AMD's libraries in that release are bitcode of this version.
const CLANG: &str = "clang-15";

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// A function of a program, and what it spills.
type Spill = (String, String);

pub(crate) fn run(sh: &Shell, args: &[String]) -> Result<()> {
    let (prefix, names) = match args {
        [flag, prefix, names @ ..] if flag == "--only" => (prefix.as_str(), names),
        names => ("", names),
    };
    let gpus = crate::select("GPU", GPUS, names)?;
    let folder = sh.current_dir().join("target/opencl");
    let compilers = Compilers::fetch(sh, &folder)?;
    let built = Artifacts::beside_tests(sh, "--bin gpubridge-bench")?;
    let bench = built.find("gpubridge-bench", "gpubridge-bench")?;

    let mut failures = 0;
    for &(gpu, (vendor, lacks)) in gpus {
        let out = folder.join(gpu);
        sh.remove_path(&out)?;
        sh.create_dir(&out)?;
        let options = lacks.iter().flat_map(|&name| ["--lacks", name]);
        let written = cmd!(sh, "{bench} --write-opencl {out} {options...}").read()?;
        let files = Vec::from_iter(written.lines().filter(|name| name.starts_with(prefix)));
        ensure!(!files.is_empty(), "no program's name begins with `{prefix}`");

        let rounds_division = !lacks.contains(&"exact division");
        let compile =
            |name: &&str| compilers.compile(vendor, gpu, rounds_division, &out.join(name));
        let (mut compiled, mut spilling) = (0, 0);
        for (name, result) in files.iter().zip(cores::map(&files, compile)) {
            let Ok(spills) =
                result.inspect_err(|error| tracing::error!("{gpu}, {name}: {error:#}"))
            else {
                continue;
            };
            compiled += 1;
            spilling += usize::from(!spills.is_empty());
            for (entry, amount) in spills {
                println!("{gpu:9}{name:28}{entry:10}spills {amount}");
            }
        }
        println!("{gpu}: {compiled} of {} programs compile, and {spilling} spill", files.len());
        failures += files.len() - compiled;
    }
    ensure!(failures == 0, "{failures} programs do not compile; they are in {}", folder.display());
    Ok(())
}

struct Compilers {
    clang: PathBuf,
    /// Where the packages are unpacked.
    root: PathBuf,
}

impl Compilers {
    fn fetch(sh: &Shell, folder: &Path) -> Result<Self> {
        let (clang, root) = (tools::find(CLANG, CLANG)?, folder.join("tools"));
        if !root.exists() {
            let downloads = sh.create_dir(folder.join("downloads"))?;
            let _inside = sh.push_dir(&downloads);
            let packages = PACKAGES.split_whitespace();
            let download = cmd!(sh, "apt-get download --quiet {packages...}");
            download.run().context("the compilers are packages of Debian 12 for x86-64")?;
            for package in crate::cuda::files(sh, &downloads, "deb")? {
                cmd!(sh, "dpkg --extract {package} unpacked").quiet().run()?;
            }
            // The tools get their name last, so that an interrupted run is done again.
            std::fs::rename(downloads.join("unpacked"), &root)?;
            sh.remove_path(&downloads)?;
        }
        Ok(Self { clang, root })
    }

    /// Compiles a program with the options that the back end gives a driver.
    fn compile(
        &self,
        vendor: Vendor,
        gpu: &str,
        rounds_division: bool,
        file: &Path,
    ) -> Result<Vec<Spill>> {
        let rounding = rounds_division.then_some("-cl-fp32-correctly-rounded-divide-sqrt");
        let options = Vec::from_iter(["-cl-std=CL1.2"].into_iter().chain(rounding));
        let libraries = self.root.join(LIBRARIES);
        match vendor {
            Vendor::Amd => {
                let mut clang = Command::new(&self.clang);
                clang.args(["-target", "amdgcn-amd-amdhsa", "-O3", "-S", "-o", "-"]).args(options);
                clang.arg(format!("-mcpu={gpu}")).arg(file);
                clang.arg(format!("--rocm-device-lib-path={}/amdgcn/bitcode", libraries.display()));
                amd_spills(&output_of(clang)?)
            }
            Vendor::Intel => {
                let mut ocloc = Command::new(self.root.join("usr/bin/ocloc"));
                ocloc.args(["compile", "-device", gpu, "-options", &options.join(" ")]);
                ocloc.arg("-file").arg(file).arg("-out_dir").arg(file.with_file_name("binaries"));
                ocloc.env("LD_LIBRARY_PATH", libraries);
                Ok(intel_spills(&output_of(ocloc)?))
            }
        }
    }
}

fn output_of(mut command: Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if !output.status.success() {
        bail!("the compiler failed ({}):\n{errors}{text}", output.status);
    }
    Ok(text.into())
}

/// Reads the metadata at the end of AMD's assembly. Scalar registers spill into vector ones, which costs
/// little, so only the vector registers that go to memory count.
fn amd_spills(assembly: &str) -> Result<Vec<Spill>> {
    let (_, kernels) = assembly.split_once("amdhsa.kernels:").context("there is no kernel")?;
    let kernels = kernels.split("\namdhsa.").next().unwrap_or(kernels);
    let mut spills = Vec::new();
    for kernel in kernels.split("\n  - ").skip(1) {
        let field = |key: &str| {
            // The fields of its arguments are indented further.
            let value =
                kernel.lines().find_map(|line| line.strip_prefix("    .")?.strip_prefix(key));
            value.map(str::trim).with_context(|| format!("a kernel has no `{key}`"))
        };
        let registers = field("vgpr_spill_count:")?;
        if registers != "0" {
            let bytes = field("private_segment_fixed_size:")?;
            let amount = format!("{registers} registers, with {bytes} bytes of stack a thread");
            spills.push((field("name:")?.into(), amount));
        }
    }
    Ok(spills)
}

/// Reads the warnings of Intel's compiler.
fn intel_spills(log: &str) -> Vec<Spill> {
    let spill = |line: &str| {
        let (before, registers) = line.split_once("spilled around ")?;
        let mut words = before.split_once("kernel ")?.1.split_whitespace();
        let (entry, width) = (words.next()?, words.find(|word| word.starts_with("SIMD"))?);
        Some((entry.into(), format!("about {} registers, as {width}", registers.trim())))
    };
    log.lines().filter_map(spill).collect()
}

#[test]
fn both_compilers_reports_are_read() {
    let assembly = "amdhsa.kernels:
  - .args:
      - .name: x
    .name:           checked
    .private_segment_fixed_size: 48
    .vgpr_spill_count: 11
  - .args:
    .name:           proven
    .vgpr_spill_count: 0
amdhsa.version:
  - 1";
    let amount = "11 registers, with 48 bytes of stack a thread";
    assert_eq!(amd_spills(assembly).unwrap(), [("checked".into(), amount.into())]);
    assert!(amd_spills("").is_err());

    let log = "warning: kernel checked  compiled SIMD8 allocated 128 regs and spilled around 285

Build succeeded.";
    assert_eq!(intel_spills(log), [("checked".into(), "about 285 registers, as SIMD8".into())]);
}
