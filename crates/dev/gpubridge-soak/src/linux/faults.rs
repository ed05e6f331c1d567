//! Fails each call that each stage of the workload makes, one to a process.
//!
//! A run passes if the stage gives the right result or an error; if it then succeeds when it is tried
//! again, unless the fault was one that loses the device; and if nothing is left in the end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gpubridge_core::{Error, block_on};
use parking_lot::Mutex;

use super::inject::{self, Fault};
use super::workload::{Rig, STAGES};
use super::{Options, census, drivers, eventually, in_child, start_watchdog};

/// A way in which calls fail.
struct Kind {
    name: &'static str,
    devices: [&'static str; 2],
    verdict: i32,
    applies: fn(&str) -> bool,
    is_fatal: bool,
}

const CUDA: [&str; 2] = ["cuda:0", "cuda:1"];
const OPENCL: [&str; 2] = ["opencl:0", "cpu"];

fn is_command(call: &str) -> bool {
    call.starts_with("clEnqueue") && !call.contains("WaitList")
}

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    Kind { name: "cpu-refuses", devices: ["cpu", "cpu:checked"], verdict: libc::ENOMEM, applies: |_| true, is_fatal: false },
    Kind { name: "cuda-refuses", devices: CUDA, verdict: 2, applies: |_| true, is_fatal: false },
    // Dying between a push and the call that it is for is dying in that call.
    Kind { name: "cuda-dies", devices: CUDA, verdict: -719, applies: |call| !call.contains("Current"), is_fatal: true },
    Kind { name: "opencl-refuses", devices: OPENCL, verdict: -6, applies: |_| true, is_fatal: false },
    Kind { name: "opencl-fails-later", devices: OPENCL, verdict: 4, applies: is_command, is_fatal: false },
    Kind { name: "opencl-dies", devices: OPENCL, verdict: 5, applies: is_command, is_fatal: true },
];

/// The faults of each kind in a short run.
const SAMPLE: usize = 10;

pub(super) fn run(options: &Options) -> Result<()> {
    let (has_opencl, mut failures) = (drivers::has_opencl()?, 0);
    let mut random = fastrand::Rng::with_seed(options.seed);
    // A short run lists the calls of only some stages, since that takes a run of each.
    let mut stages = Vec::from_iter(STAGES.iter().map(|(stage, _)| *stage));
    for kind in KINDS.iter().filter(|kind| has_opencl || kind.devices != OPENCL) {
        let mut cases = Vec::new();
        random.shuffle(&mut stages);
        for stage in &stages[..if options.short { 2 } else { stages.len() }] {
            let run = format!("{} {stage}", kind.name);
            if !run.contains(&options.only) {
                continue;
            }
            let tally =
                in_child("faults", &run).with_context(|| format!("`{run}`, with no fault"))?;
            for line in tally.lines().filter_map(|line| line.strip_prefix("calls ")) {
                let (call, count) = line.split_once(' ').context("a line of the tally")?;
                let count = if (kind.applies)(call) { count.parse()? } else { 0 };
                cases.extend((1..=count).map(|nth: u64| format!("{run} {call} {nth}")));
            }
        }
        if options.short {
            cases = random.choose_multiple(cases, SAMPLE);
        }
        if cases.is_empty() {
            continue;
        }
        let outcomes = run_all(&cases);
        failures += outcomes.get("FAILED").unwrap_or(&0);
        println!("{}: {} runs, {outcomes:?}", kind.name, cases.len());
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

/// Counts the cases by how they ended.
fn run_all(cases: &[String]) -> BTreeMap<String, usize> {
    let (next, outcomes) = (AtomicUsize::new(0), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some(case) = cases.get(next.fetch_add(1, Relaxed)) {
            let outcome = in_child("faults", case).unwrap_or_else(|error| {
                eprintln!("cargo xtask soak faults --case '{case}'\n    {error:#}");
                "FAILED".into()
            });
            let outcome = outcome.lines().last().unwrap_or_default().to_owned();
            *outcomes.lock().entry(outcome).or_default() += 1;
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    outcomes.into_inner()
}

/// Runs `KIND STAGE CALL NTH` and prints how it ended; or runs `KIND STAGE` and prints its calls.
pub(super) fn run_case(case: &str) -> Result<()> {
    let words = Vec::from_iter(case.split(' '));
    let kind = KINDS.iter().find(|kind| kind.name == words[0]).context("no such kind of fault")?;
    let stage = STAGES.iter().find(|(name, _)| words.get(1) == Some(name));
    let &(name, stage) = stage.context("no such stage")?;
    let fault = match words[2..] {
        [] => None,
        [call, nth] => Some(Fault { call: call.into(), nth: nth.parse()?, verdict: kind.verdict }),
        _ => bail!("a case is `KIND STAGE`, or `KIND STAGE CALL NTH`"),
    };
    if kind.devices == OPENCL {
        // SAFETY: the first other thread starts below.
        unsafe { drivers::intercept_opencl() };
    }
    start_watchdog();
    match kind.devices {
        CUDA => drivers::intercept_cuda(),
        OPENCL => {}
        _ => inject::intercept_system(),
    }

    let rig = Rig::new(kind.devices)?;
    if name != "open" {
        rig.devices()?;
    }
    let (result, tally) = inject::with(fault.clone(), || stage(&rig));
    if let Some(Fault { call, nth, .. }) = fault {
        // How often a wait asks the driver differs between runs.
        let struck = tally.get(&*call).is_some_and(|&count| count >= nth);
        match stage(&rig) {
            Err(Error::DeviceLost(_) | Error::PeerLost { .. }) if kind.is_fatal => {}
            // A driver's list of devices is made once, and a shutdown is for good.
            Err(Error::Unavailable { .. }) if name == "open" => {}
            Err(Error::ShutDown(_)) if name == "shutdown" => {}
            again => again.with_context(|| format!("a second try, after {result:?}"))?,
        }
        let outcome = if result.is_ok() { "right result" } else { "typed error" };
        println!("{}", if struck { outcome } else { "call not reached" });
    } else {
        result?;
        tally.iter().for_each(|(call, count)| println!("calls {call} {count}"));
    }

    let late = block_on(rig.runtime.shutdown(Duration::from_secs(100)));
    ensure!(!matches!(late, Err(Error::Timeout(_))), "work is still pending");
    drop(rig);
    let left = || {
        let objects = match kind.devices {
            CUDA => drivers::cuda_count(c"live") + drivers::cuda_count(c"contexts"),
            OPENCL => drivers::opencl_objects().unsigned_abs(),
            _ => inject::mappings() as u64,
        };
        (objects, census::runtime_threads())
    };
    ensure!(eventually(|| left() == (0, 0)), "objects and threads are left: {:?}", left());
    ensure!(kind.devices != CUDA || drivers::cuda_count(c"violations") == 0, "see above");
    Ok(())
}
