//! Each test starts this same program under `mpirun`, on this machine alone, and judges how it ends.

#[path = "../../examples/heat_ranks.rs"]
#[allow(dead_code, reason = "its `main` is not called")]
mod example;
mod failures;
mod hosts;
mod transfers;

use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use gpubridge::group::Group;
use gpubridge::prelude::*;
use gpubridge_mpi::{Options, World};
use libtest_mimic::{Arguments, Trial};

use self::example::{Plate, bits};

/// Names the scenario that a rank is to run.
const SCENARIO: &str = "GPUBRIDGE_TEST_SCENARIO";

/// No band of it starts at a boundary of the sum's tree.
const PLATE: Plate = Plate { width: 211, height: 67, steps: 25 };

/// What every rank runs.
type Scenario = fn() -> Result<()>;

/// How the job must end.
#[derive(Clone, Copy)]
enum End {
    /// Every rank passes its scenario's checks.
    Passing,
    /// It fails by itself, with these words among its output.
    Failing(&'static str),
}

macro_rules! jobs {
    ($($scenario:path, $sizes:expr, $end:expr;)*) => { &[$((stringify!($scenario), $scenario, &$sizes, $end)),*] };
}

const JOBS: &[(&str, Scenario, &[usize], End)] = jobs! {
    stencil, [1, 2, 4], End::Passing;
    transfers::all, [1, 2, 4], End::Passing;
    transfers::past_32_bit_counts, [2], End::Passing;
    failures::reach_every_rank, [2, 4], End::Passing;
    failures::no_device, [4], End::Passing;
    failures::early_return, [4], End::Passing;
    failures::panic, [4], End::Passing;
    failures::panic_within_a_call, [4], End::Failing("rank 1 is ending the job: it panicked");
    failures::sudden_exit, [4], End::Failing("rank 1 exits");
    failures::stuck, [2], End::Failing("rank 1 did not answer");
    hosts::first_world_dropped, [2], End::Passing;
    hosts::second_thread, [2], End::Passing;
    hosts::funneled_host, [2], End::Passing;
    hosts::serialized_host, [2], End::Passing;
    hosts::threaded_host, [2], End::Passing;
    hosts::host_ends_mpi_first, [2], End::Passing;
    hosts::errors_return, [1], End::Passing;
    hosts::errors_return, [2], End::Failing("rank 1 is ending the job: MPI_Isend failed");
};

/// Joins on the CPU, with chunks so small that every call takes many.
fn join() -> Result<World> {
    Ok(World::join_with(Options::default().chunk_bytes(1000), |_| gpubridge::device("cpu"))?)
}

fn reference() -> Result<(Vec<f32>, f32)> {
    PLATE.on_one_device(&gpubridge::device("cpu")?.default_stream())
}

fn stencil() -> Result<()> {
    let total = PLATE.on_ranks(&mut World::join(gpubridge::runtime())?)?;
    ensure!(total.to_bits() == reference()?.1.to_bits(), "this rank's sum is {total}");
    Ok(())
}

fn stencil_on_a_mixed_group() -> Result<()> {
    let devices = ["cpu", "opencl", "cpu:checked"].map(gpubridge::device);
    let group = Group::new(devices.into_iter().collect::<Result<Vec<_>, _>>()?)?;
    let bands = PLATE.bands(group.size())?;
    let (mut old, mut new) = (group.zeros(&bands)?, group.zeros(&bands)?);
    group.for_each(&mut old, |stream, band| PLATE.start(stream, band))?;
    for _ in 0..PLATE.steps {
        group.exchange_halos(&mut old)?;
        group.for_each(&mut new, |stream, band| PLATE.step(stream, &old[band.part()], band))?;
        std::mem::swap(&mut old, &mut new);
    }
    let found = (group.download(&old)?, group.sum(&old)?);
    ensure!(bits(&found) == bits(&reference()?), "one device disagrees");
    println!("{group:?}: total heat {} ({:#x})", found.1, found.1.to_bits());
    Ok(())
}

/// The settings are Open MPI's, or else MPICH's. Each ignores the other's.
fn mpirun(scenario: &str, ranks: usize) -> Result<Output> {
    let mut command = Command::new("mpirun");
    command.args(["-n", &ranks.to_string()]).arg(std::env::current_exe()?).envs([
        (SCENARIO, scenario),
        ("MPIEXEC_TIMEOUT", "300"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("HYDRA_IFACE", "lo"),
    ]);
    // SAFETY: it has no requirements.
    #[cfg(unix)]
    if unsafe { libc::geteuid() } == 0 {
        command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    }
    command.output().context("`mpirun` could not be started")
}

fn judge(scenario: &str, ranks: usize, end: End) -> Result<()> {
    let Output { status, stdout, stderr } = mpirun(scenario, ranks)?;
    let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    let as_expected = match end {
        End::Passing => status.success() && text.matches("[passed]").count() == ranks,
        End::Failing(words) => {
            let timed_out = text.contains("time limit") || text.contains("TIMED OUT");
            !status.success() && text.contains(words) && !timed_out
        }
    };
    ensure!(as_expected, "the job ended with {status}:\n{text}");
    text.lines().filter(|line| line.contains("total heat")).for_each(|line| println!("{line}"));
    Ok(())
}

fn main() -> Result<()> {
    if let Ok(name) = std::env::var(SCENARIO) {
        let (_, scenario, ..) =
            JOBS.iter().find(|job| job.0 == name).context("no such scenario")?;
        return scenario().map(|()| println!("[passed]"));
    }
    let trial = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
    };
    let required = std::env::var("GPUBRIDGE_REQUIRE").is_ok_and(|names| names.contains("opencl"));
    let mixed = trial("stencil_on_a_mixed_group".into(), Box::new(stencil_on_a_mixed_group));
    let mut trials =
        vec![mixed.with_ignored_flag(!required && gpubridge::device("opencl").is_err())];
    for &(name, _, sizes, end) in JOBS {
        trials.extend(sizes.iter().map(|&ranks| {
            trial(format!("{name}::on_{ranks}"), Box::new(move || judge(name, ranks, end)))
        }));
    }
    // The ranks of one job are enough to fill the cores.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit()
}
