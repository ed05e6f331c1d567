//! The checks of memory safety and of wake-ups, which `docs/verification.md` describes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::cuda::Artifacts;

/// The fuzz targets' package, which also holds their corpus and their findings.
const FUZZ: &str = "crates/dev/gpubridge-fuzz";

/// Each fuzz target, and the longest input that is worth giving it.
const TARGETS: [(&str, &str); 5] =
    [("text", "300"), ("values", "300"), ("cache", "100"), ("jit", "16"), ("builder", "150")];

/// Cargo's options for the quickest build: the tests' profile, less what is slow to compile.
const QUICK: &str =
    "--config profile.dev.debug=false --config profile.dev.package.gpubridge-ir.opt-level=0";

/// What the corpus of `values` starts from.
const VALUES: [&[u8]; 5] = [
    b"[[1, 2j], [3. -4.j]]",
    b"[1.5, -2e3, nan]",
    b"0xff\tTrue;7",
    b"\x93NUMPY\x01\x00\x35\x00{'descr': '>i2', 'fortran_order': True,'shape':(2,3)}abcdefghijkl",
    b"\x93NUMPY\x02\x00\x35\x00\x00\x00{'descr':'<f4','fortran_order': False,'shape':(3L,),}abcdefghijkl",
];

/// Runs the named targets, or all, one after the other.
pub(crate) fn fuzz(sh: &Shell, args: &[String]) -> Result<()> {
    let (seconds, names) = match args {
        [flag, seconds, names @ ..] if flag == "--seconds" => {
            (seconds.parse().context("--seconds takes a whole number")?, names)
        }
        names => (600u32, names),
    };
    let targets = crate::select("target", &TARGETS, names)?;
    fuzz_targets(sh, &targets, "--profile emulate", seconds, &Path::new(FUZZ).join("corpus"), "0")
}

/// The step of `ci`: a few seconds of each target, unoptimised, from the same start every time.
pub(crate) fn short_fuzz(sh: &Shell) -> Result<()> {
    let corpus = sh.create_temp_dir()?;
    fuzz_targets(sh, &Vec::from_iter(&TARGETS), QUICK, 4, corpus.path(), "1")
}

/// libFuzzer takes a `random_seed` of 0 to mean any. There is no sanitizer: those need a nightly
/// compiler, and cannot see generated code, which guard pages watch.
fn fuzz_targets(
    sh: &Shell,
    targets: &[&(&str, &str)],
    profile: &str,
    seconds: u32,
    corpus: &Path,
    random_seed: &str,
) -> Result<()> {
    let names = Vec::from_iter(targets.iter().map(|(name, _)| *name));
    let programs = build(sh, "fuzzing", profile, "gpubridge-fuzz", &names)?;
    seed(sh, corpus)?;
    for ((target, len), program) in targets.iter().zip(programs) {
        let inputs = sh.create_dir(corpus.join(target))?;
        let findings = sh.create_dir(format!("{FUZZ}/artifacts/{target}"))?;
        let seconds = seconds.to_string();
        cmd!(sh, "{program} {inputs} -artifact_prefix={findings}/ -max_total_time={seconds} -max_len={len} -seed={random_seed} -verbosity=0 -print_funcs=0 -print_final_stats=1").run()?;
    }
    Ok(())
}

/// Builds programs of the package in `folder`, through the script of `xtask/rustc` for this `cfg`.
///
/// Cargo keeps what it builds through such a wrapper apart, but uses it only for the workspace's own
/// crates. So the dependencies that the tests have built serve again, as they would not with `RUSTFLAGS`.
fn build(
    sh: &Shell,
    cfg: &str,
    profile: &str,
    folder: &str,
    names: &[&str],
) -> Result<Vec<PathBuf>> {
    let wrapper = sh.current_dir().join(format!("xtask/rustc/{cfg}.sh"));
    let _wrapper = sh.push_env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    let programs = names.join(" --bin ");
    let args = format!("--locked --workspace {profile} --bin {programs}");
    let built = Artifacts::build(sh, &args)?;
    names.iter().map(|name| built.find(folder, name)).collect()
}

/// Gives the targets that read text something valid to start from.
fn seed(sh: &Shell, corpus: &Path) -> Result<()> {
    let answers = sh.read_file("crates/gpubridge-formula/tests/formula/answers.txt")?;
    let formulas = answers.lines().filter_map(|line| line.strip_prefix("= ")?.split('\t').next());
    let chains = sh.read_file("crates/gpubridge-cli/tests/cli/chains.txt")?;
    let formulas = formulas.chain(chains.lines().filter_map(|line| line.split('\t').next()));
    let formulas = formulas.map(|formula| ("text", formula.as_bytes()));
    for (i, (target, input)) in
        VALUES.map(|value| ("values", value)).into_iter().chain(formulas).enumerate()
    {
        sh.write_file(corpus.join(format!("{target}/seed-{i}")), input)?;
    }
    Ok(())
}

/// Runs the CPU back end's own tests and its conformance suite, or the part of that which `args` select.
pub(crate) fn valgrind(sh: &Shell, args: &[String]) -> Result<()> {
    let found = cmd!(sh, "valgrind --version").read();
    found.context("Valgrind is missing: run `apt install valgrind`")?;
    let _required = sh.push_env("GPUBRIDGE_REQUIRE", "avx2");
    let suite = ["--test", "conformance", "--"].map(String::from);
    if args.is_empty() {
        memcheck(sh, &["--lib".into()])?;
        return memcheck(sh, &[&suite[..], &["avx2::".into()]].concat());
    }
    memcheck(sh, &[&suite, args].concat())
}

/// Fails on any report. Valgrind gets a few float results wrong, so the processor judges those.
fn memcheck(sh: &Shell, tests: &[String]) -> Result<()> {
    let test = || cmd!(sh, "cargo test --locked -p gpubridge-cpu {tests...}");
    test().run()?;

    let (host, logs) = (cmd!(sh, "rustc --print host-tuple").read()?, sh.create_temp_dir()?);
    let runner = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    // Valgrind's processor has AVX2 and no AVX-512. Its threads take turns, so none may spin for
    // long. Code pages are reused, which it has to be told to look out for. A forked child loses
    // whatever the other threads held. Cargo runs tests in their package's folder.
    let valgrind = "valgrind --quiet --fair-sched=yes --smc-check=all-non-file --leak-check=full \
                    --show-leak-kinds=definite --suppressions=../../xtask/valgrind.supp \
                    --child-silent-after-fork=yes --log-file=%q{GPUBRIDGE_LOGS}/%p";
    let passed = test().env(runner, valgrind).env("GPUBRIDGE_LOGS", logs.path()).run().is_ok();
    let logs = sh.read_dir(logs.path())?.into_iter().map(|log| sh.read_file(log));
    let logs = logs.collect::<Result<Vec<_>, _>>()?;
    ensure!(!logs.is_empty(), "Valgrind did not start");
    ensure!(logs.iter().all(String::is_empty), "Valgrind reports:\n{}", logs.concat());
    if !passed {
        tracing::warn!(
            "Valgrind reports nothing; the tests that failed on it pass on the processor"
        );
    }
    Ok(())
}

/// Runs the scenarios of `gpubridge-model` under `shuttle`.
pub(crate) fn model(sh: &Shell, args: &[String]) -> Result<()> {
    let program = &build(sh, "shuttle", QUICK, "gpubridge-model", &["gpubridge-model"])?[0];
    Ok(cmd!(sh, "{program} {args...}").run()?)
}

/// The step of `ci`.
pub(crate) fn short_model(sh: &Shell) -> Result<()> {
    model(sh, &["120".into()])
}
