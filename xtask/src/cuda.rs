//! The tasks for GPUs: `build-ptx`, `test-gpu`, and `check-cuda`, which checks both without one.

pub(crate) mod build_ptx;
mod nvrtc;
mod ptxas;
mod sample;
pub(crate) mod test_gpu;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use self::ptxas::Ptxas;
use crate::Coverage;

/// The oldest architecture with independent threads, the H100's, and the newest.
const ARCHITECTURES: [u32; 3] = [70, 90, 120];

/// The CUDA C that the benchmarks compare with.
const REFERENCE: &str = "crates/dev/gpubridge-bench/cuda";

/// The package of the whole programs, and its binary.
const PROGRAMS: &str = "gpubridge-programs";

const INSTALL: &str = "neither needs a GPU. Install CUDA 12's toolkit, or run\n  \
    micromamba create -p ~/cuda -c conda-forge cuda-version=12.9 cuda-nvcc-tools cuda-nvrtc\n\
    and set CUDA_HOME to ~/cuda";

/// The folders that NVIDIA's tools may be installed in, the likeliest first.
fn toolkits(sh: &Shell) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(|name| sh.var_os(name));
    let on_path = crate::tools::on_path(ptxas::NAME).into_iter();
    let on_path = on_path.filter_map(|ptxas| ptxas.ancestors().nth(2).map(Path::to_owned));
    named.map(PathBuf::from).chain(on_path).chain(["/usr/local/cuda".into()]).collect()
}

/// The files of a folder that end in this extension, in order.
pub(crate) fn files(sh: &Shell, folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = sh.read_dir(folder)?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    Ok(files)
}

/// What a run of cargo has built.
pub(crate) struct Artifacts(Vec<Value>);

impl Artifacts {
    pub(crate) fn build(sh: &Shell, args: &str) -> Result<Self> {
        Self::of(sh, "build", args)
    }

    /// Builds `targets` with the packages and features of `cargo test --workspace`, and so reuses all
    /// that it has built.
    pub(crate) fn beside_tests(sh: &Shell, targets: &str) -> Result<Self> {
        // Naming any test turns on the features of the dev-dependencies. `--lib` must not be among the
        // targets: it gives the macros another profile, and so rebuilds every crate that uses them.
        Self::build(sh, &format!("--locked --workspace --test sim {targets}"))
    }

    /// Runs another command of cargo's that builds, such as `rustc`.
    pub(crate) fn of(sh: &Shell, command: &str, args: &str) -> Result<Self> {
        let args = args.split_whitespace();
        let lines = cmd!(sh, "cargo {command} --message-format json-render-diagnostics {args...}")
            .read()?;
        Ok(Self(lines.lines().filter_map(|line| line.parse().ok()).collect()))
    }

    /// The program or the shared library of a target in one of the workspace's crates.
    pub(crate) fn find(&self, package: &str, target: &str) -> Result<PathBuf> {
        let is_ours =
            |manifest: &str| Path::new(manifest).ends_with(format!("{package}/Cargo.toml"));
        let built = self.0.iter().filter(|message| {
            message["target"]["name"] == target
                && message["manifest_path"].as_str().is_some_and(is_ours)
        });
        let files = built.flat_map(|message| {
            let names =
                message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let libraries = names.filter(|name| name.ends_with(std::env::consts::DLL_SUFFIX));
            message["executable"].as_str().into_iter().chain(libraries)
        });
        files.map(PathBuf::from).next().with_context(|| format!("cargo did not build `{target}`"))
    }

    /// The `.rlib` of any crate, by its name in Rust.
    pub(crate) fn library(&self, name: &str) -> Result<PathBuf> {
        let built = self.0.iter().filter(|message| message["target"]["name"] == name);
        let files = built.filter_map(|message| message["filenames"].as_array()).flatten();
        let rlib = files.filter_map(Value::as_str).find(|file| file.ends_with(".rlib"));
        rlib.map(PathBuf::from).with_context(|| format!("cargo did not build `{name}`"))
    }
}

/// Writes the PTX of the benchmarks' CUDA C, and gives its path.
pub(crate) fn reference_ptx(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    let source = sh.current_dir().join(REFERENCE).join("reference.cu");
    build_ptx::compile(sh, &Ptxas::find(sh)?, &source, folder, ARCHITECTURES[0])
}

/// Runs the bundle's script on the simulator, and has that save the modules that the suite loads, random
/// programs included, as each device would get them.
fn record_suite(sh: &Shell, bundle: &Path, folder: &Path, coverage: Coverage) -> Result<()> {
    sh.create_dir(folder)?;
    let script = cmd!(sh, "sh {bundle}/run.sh --simulated").env("GPUBRIDGE_TEST_SCALE", "0.05");
    let tests = cmd!(sh, "{bundle}/cuda-tests --quiet");
    // The tests in `driver` and `compiled` load modules that are wrong on purpose.
    let recorded = match coverage {
        Coverage::All => {
            script.run()?;
            vec![tests.args(["--skip", "driver::"])]
        }
        // The script runs the suite anyway, on the two newer architectures.
        Coverage::Sample => vec![script, tests.arg("sm_50::")],
    };
    for command in recorded {
        let dump = format!("dump={}", folder.display());
        command.args(["--skip", "compiled::"]).env("GPUBRIDGE_CUDA_SIM", dump).run()?;
    }
    Ok(())
}

fn assemble_suite(sh: &Shell, ptxas: &Ptxas, folder: &Path, coverage: Coverage) -> Result<()> {
    let files = files(sh, folder, "ptx")?;
    ensure!(files.len() > 100, "the suite loaded only {} modules", files.len());
    let texts = files.iter().map(|file| sh.read_file(file)).collect::<Result<Vec<_>, _>>()?;
    let mut modules = Vec::from_iter(texts.iter().map(String::as_str).zip(&files));
    if coverage == Coverage::Sample {
        modules = sample::covering(modules);
    }
    let mut jobs = Vec::new();
    for &(text, file) in &modules {
        let architectures = match sample::target(text) {
            Some("sm_80") => &ARCHITECTURES[1..],
            _ => &ARCHITECTURES[..1],
        };
        jobs.extend(architectures.iter().map(|&architecture| (file.as_path(), architecture)));
    }
    ptxas.assemble_all(&jobs)?;
    let (tried, all, runs) = (modules.len(), files.len(), jobs.len());
    tracing::info!("ptxas was given {tried} of {all} modules, and accepts them in {runs} runs");
    Ok(())
}

/// All that can be checked with NVIDIA's tools and the simulated driver.
pub(crate) fn check(sh: &Shell, coverage: Coverage) -> Result<()> {
    let (ptxas, scratch) = (Ptxas::find(sh)?, sh.create_temp_dir()?);
    let [bundle, suite, shipped] =
        ["bundle", "suite", "shipped"].map(|name| scratch.path().join(name));
    let built = test_gpu::build(sh, false)?;
    test_gpu::pack(sh, &built, &bundle, false)?;
    test_gpu::pack_benchmarks(sh, &built, &bundle, false)?;
    record_suite(sh, &bundle, &suite, coverage)?;
    assemble_suite(sh, &ptxas, &suite, coverage)?;

    let options = build_ptx::Options {
        out: shipped.clone(),
        deny_spills: true,
        ..build_ptx::Options::new(sh)
    };
    build_ptx::build(sh, &bundle.join("bench"), &options)?;
    let driver = built.find("gpubridge-cuda-sim", "gpubridge_cuda_sim")?;
    let simulated = sh.push_env("GPUBRIDGE_CUDA_DRIVER", driver);
    let example = built.find("gpubridge-cuda", "own_ptx")?;
    cmd!(sh, "{example} {shipped}/reference.ptx").run()?;
    let example = built.find("gpubridge-cuda", "with_cust")?;
    cmd!(sh, "{example}").run()?;
    // With the same packages and features as that build, only the examples themselves are compiled.
    let examples = ["fluid", "path_tracer", "pricer"].into_iter().flat_map(|it| ["--example", it]);
    let features = test_gpu::FEATURES;
    let tests = cmd!(sh, "cargo test --workspace --features {features} {examples...}");
    tests.env("GPUBRIDGE_DEVICE", "cuda:0").run()?;
    let built = Artifacts::beside_tests(sh, &format!("--features {features} --bin {PROGRAMS}"))?;
    crate::programs::check_hashes(sh, &built.find(PROGRAMS, PROGRAMS)?, &[("cuda:0", 1)])?;
    drop(simulated);

    let dynamic = cmd!(sh, "readelf --dynamic {bundle}/gpubridge").read()?;
    ensure!(!dynamic.contains("libcuda"), "the command cannot start without a driver:\n{dynamic}");

    let forms = cmd!(sh, "cargo test --workspace --test sim -- --ignored");
    Ok(forms.env("PTXAS", &ptxas.0).run()?)
}
