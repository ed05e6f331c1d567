//! `cargo xtask ci`: everything that a change has to pass.

use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

enum Outcome {
    Passed,
    /// The step could not run here, for this reason.
    Skipped(String),
}

type Step = fn(&Shell) -> Result<Outcome>;

const STEPS: &[(&str, Step)] = &[
    ("neon", neon),
    ("fmt", |sh| cargo(sh, "fmt --all --check")),
    ("clippy", |sh| {
        cargo(sh, "clippy --locked --workspace --all-targets --all-features -- -D warnings")
    }),
    ("test", |sh| {
        let _required = sh.push_env("GPUBRIDGE_REQUIRE", "opencl");
        cargo(sh, "test --locked --workspace --no-fail-fast")
    }),
    ("oclgrind", |sh| crate::oclgrind::sample(sh).map(|()| Outcome::Passed)),
    ("released", released),
    ("checked", |sh| examples(sh, "cpu:checked")),
    ("opencl", |sh| examples(sh, "opencl:0")),
    ("intel", |sh| unless_missing(sh, crate::drivers::sample(sh))),
    ("cuda", |sh| crate::cuda::check(sh, crate::Coverage::Sample).map(|()| Outcome::Passed)),
    ("soak", |sh| crate::soak::short(sh).map(|()| Outcome::Passed)),
    ("programs", |sh| crate::programs::check(sh).map(|()| Outcome::Passed)),
    ("mpi", |sh| {
        let _required = sh.push_env("GPUBRIDGE_REQUIRE", "opencl");
        cargo(sh, "test --locked --workspace --features gpubridge-mpi/mpi --test ranks")
    }),
    ("model", |sh| crate::soundness::short_model(sh).map(|()| Outcome::Passed)),
    ("fuzz", |sh| crate::soundness::short_fuzz(sh).map(|()| Outcome::Passed)),
    ("windows", |sh| unless_missing(sh, crate::cross::windows::sample(sh))),
    ("macos", |sh| {
        unless_missing(sh, crate::cross::macos::check_and_link(sh, crate::Coverage::Sample))
    }),
    ("doc", |sh| {
        let _flags = sh.push_env("RUSTDOCFLAGS", "-D warnings");
        cargo(sh, "doc --locked --workspace --all-features --no-deps")
    }),
    ("package", |sh| crate::package::pack(sh).map(|_| Outcome::Passed)),
    ("deny", |sh| deny(sh, "check bans licenses sources")),
    ("advisories", advisories),
];

/// These take minutes, and run beside the steps after them, which often leave a core idle. Neither
/// holds cargo's lock on the others' folder for long, and each prints only at its end.
const IN_BACKGROUND: [&str; 2] = ["neon", "oclgrind"];

/// Runs the named steps, or all of them. A failure does not stop the later ones.
pub(crate) fn run(sh: &Shell, names: &[String]) -> Result<()> {
    let timed = |sh: &Shell, &(name, step): &(&'static str, Step)| {
        let start = Instant::now();
        (name, step(sh), start.elapsed().as_secs())
    };
    let mut results = Vec::new();
    let mut background = Vec::new();
    for step in crate::select("step", STEPS, names)? {
        if IN_BACKGROUND.contains(&step.0) {
            let own = sh.clone();
            background.push(thread::spawn(move || timed(&own, step)));
        } else {
            results.push(timed(sh, step));
        }
    }
    results.extend(background.into_iter().map(|step| step.join().expect("no step panics")));

    for (name, result, seconds) in &results {
        match result {
            Ok(Outcome::Passed) => tracing::info!("{name}: passed in {seconds} s"),
            Ok(Outcome::Skipped(reason)) => tracing::warn!("{name}: SKIPPED, {reason}"),
            Err(error) => tracing::error!("{name}: FAILED, {error:#}"),
        }
    }
    match results.iter().filter(|(_, result, _)| result.is_err()).count() {
        0 => Ok(()),
        failed => bail!("{failed} of {} steps failed", results.len()),
    }
}

fn cargo(sh: &Shell, line: &str) -> Result<Outcome> {
    let args = line.split(' ');
    cmd!(sh, "cargo {args...}").run()?;
    Ok(Outcome::Passed)
}

/// Skips a step whose tools are missing. On GitHub, where `.ci/run` has installed them, that is a failure.
fn unless_missing(sh: &Shell, result: Result<()>) -> Result<Outcome> {
    match result {
        Err(error) if error.is::<crate::cross::Missing>() && sh.var("GITHUB_ACTIONS").is_err() => {
            Ok(Outcome::Skipped(error.to_string()))
        }
        result => result.map(|()| Outcome::Passed),
    }
}

/// The task runs as a process of its own, so that its output can be held back.
fn neon(sh: &Shell) -> Result<Outcome> {
    let xtask = std::env::current_exe()?;
    let output = cmd!(sh, "{xtask} test-arm").ignore_status().output()?;
    let [report, log] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    eprint!("{log}{report}");
    ensure!(output.status.success(), "`cargo xtask test-arm` failed");
    Ok(Outcome::Passed)
}

fn examples(sh: &Shell, device: &str) -> Result<Outcome> {
    let _device = sh.push_env("GPUBRIDGE_DEVICE", device);
    cargo(sh, "test --locked --workspace --examples")
}

/// GitHub's workflow fetches the whole history, so there this is never skipped.
fn released(sh: &Shell) -> Result<Outcome> {
    if sh.var("GITHUB_ACTIONS").is_err() && !crate::released::has_history(sh) {
        return Ok(Outcome::Skipped("this clone lacks the released commits".into()));
    }
    crate::released::run(sh).map(|()| Outcome::Passed)
}

fn deny(sh: &Shell, line: &str) -> Result<Outcome> {
    require_deny(sh)?;
    cargo(sh, &format!("deny --locked {line}"))
}

fn require_deny(sh: &Shell) -> Result<()> {
    let version = cmd!(sh, "cargo deny --version").ignore_stderr().read();
    version.map(drop).context("cargo-deny is missing: run `cargo install --locked cargo-deny`")
}

/// The one step that needs the internet. GitHub's runners have it, so there it is never skipped.
fn advisories(sh: &Shell) -> Result<Outcome> {
    require_deny(sh)?;
    if sh.var("GITHUB_ACTIONS").is_err() && cmd!(sh, "cargo deny fetch db").run().is_err() {
        return Ok(Outcome::Skipped("the advisory database could not be fetched".into()));
    }
    deny(sh, "check advisories")
}
