//! The long checks of memory safety and of wake-ups, which `docs/soundness.md` describes.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Each fuzz target, and the longest input that is worth giving it.
const TARGETS: [(&str, &str); 5] =
    [("text", "300"), ("values", "300"), ("cache", "100"), ("jit", "16"), ("builder", "150")];

/// What the corpus of `values` starts from.
const VALUES: [&[u8]; 4] = [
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
    let found = cmd!(sh, "cargo fuzz --version").ignore_stderr().read();
    found.context("cargo-fuzz is missing: run `cargo install --locked cargo-fuzz`")?;
    seed(sh)?;
    // Sanitizers need a nightly compiler, and cannot see generated code, which guard pages watch.
    let build = ["--sanitizer", "none", "--codegen-units", "16"];
    let _level = sh.push_env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1");
    for (target, len) in targets {
        let limits = [format!("-max_total_time={seconds}"), format!("-max_len={len}")];
        cmd!(sh, "cargo fuzz run {build...} {target} -- {limits...} -print_final_stats=1").run()?;
    }
    Ok(())
}

/// Gives the targets that read text something valid to start from.
fn seed(sh: &Shell) -> Result<()> {
    let answers = sh.read_file("crates/gpubridge-ir/src/text/tests/answers.txt")?;
    let formulas = answers.lines().filter_map(|line| line.strip_prefix("= ")?.split('\t').next());
    let formulas = formulas.map(|formula| ("text", formula.as_bytes()));
    for (i, (target, input)) in
        VALUES.map(|value| ("values", value)).into_iter().chain(formulas).enumerate()
    {
        sh.write_file(format!("fuzz/corpus/{target}/seed-{i}"), input)?;
    }
    Ok(())
}

/// Runs the CPU back end's own tests, and those of its conformance suite that `args` select.
pub(crate) fn valgrind(sh: &Shell, args: &[String]) -> Result<()> {
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    let found = cmd!(sh, "valgrind --version").read();
    found.context("Valgrind is missing: run `apt install valgrind`")?;
    let runner = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    // Valgrind's processor has AVX2 and no AVX-512. Its threads take turns, so none may spin for
    // long. Code pages are reused, which it has to be told to look out for.
    let options = "--error-exitcode=1 --fair-sched=yes --smc-check=all-non-file --leak-check=full \
                   --show-leak-kinds=definite --errors-for-leak-kinds=definite";
    // Cargo runs tests in their package's folder.
    let known = "--suppressions=../../xtask/valgrind.supp";
    let _runner = sh.push_env(runner, format!("valgrind {options} {known}"));
    let _required = sh.push_env("GPUBRIDGE_REQUIRE", "avx2");
    let test = ["test", "--locked", "-p", "gpubridge-cpu"];
    let default = ["avx2::".to_owned()];
    if args.is_empty() {
        cmd!(sh, "cargo {test...} --lib").run()?;
    }
    let args = if args.is_empty() { &default } else { args };
    Ok(cmd!(sh, "cargo {test...} --test conformance -- {args...}").run()?)
}

/// Runs the scenarios of `gpubridge-model` under `shuttle`.
pub(crate) fn model(sh: &Shell, args: &[String]) -> Result<()> {
    let _flags = sh.push_env("RUSTFLAGS", "--cfg shuttle");
    let folder = Path::new("target").join("model");
    let run = cmd!(sh, "cargo run --locked --target-dir {folder} -p gpubridge-model");
    Ok(run.arg("--").args(args).run()?)
}
