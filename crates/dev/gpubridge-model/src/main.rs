//! Checks that a stream loses no wake-up, whichever thread runs when.
//!
//! `cargo xtask model` builds this with `--cfg shuttle`. Core's locks, its queues' counters and its
//! threads are then those of the `shuttle` crate, which chooses the next thread at each of their
//! operations. A lost wake-up leaves every thread asleep, and is reported as a deadlock. Built
//! without that, the scenarios run on real threads.

mod device;
mod scenarios;
#[cfg(shuttle)]
mod schedules;

use std::process::ExitCode;

#[cfg(shuttle)]
use self::schedules::explore;

#[cfg(not(shuttle))]
fn explore(count: usize, scenario: impl Fn()) -> usize {
    (0..count).for_each(|_| scenario());
    count
}

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let (count, filter) = (args.next().map_or(Ok(4000), |text| text.parse()), args.next());
    let is_chosen = |name: &str| filter.as_ref().is_none_or(|part| name.contains(part));
    let chosen: Vec<_> = scenarios::ALL.iter().filter(|(name, _)| is_chosen(name)).collect();
    let (Ok(count), [_, ..]) = (count, &chosen[..]) else {
        eprintln!("Usage: cargo xtask model [SCHEDULES [PART OF A SCENARIO'S NAME]]");
        return ExitCode::from(2);
    };
    let mut total = 0;
    for &(name, scenario) in chosen {
        for (kind, is_async) in [("synchronous", false), ("asynchronous", true)] {
            println!("{name}, on a device that is {kind}");
            total += explore(count, move || scenario(is_async).expect("the scenario succeeds"));
        }
    }
    println!("{total} schedules, and no lost wake-up");
    ExitCode::SUCCESS
}
