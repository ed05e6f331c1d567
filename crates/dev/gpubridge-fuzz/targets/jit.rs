//! The conformance suite's random programs, some with buffers cut short, through the JIT, the
//! launch prover and the simulated CUDA driver.

#![cfg_attr(fuzzing, no_main)]

mod choices;
mod devices;
mod entry;
mod trial;

use gpubridge_conformance::random::Family;
use gpubridge_ir::interpret::Arg;

use self::choices::Choices;
#[cfg(not(fuzzing))]
use self::entry::main;
use self::trial::Setup;

fn check(input: &[u8]) {
    let choices = &mut Choices(input);
    let (setup, family) = (Setup::choose(choices), choices.pick(Family::PROGRAMS));
    let size = 1 + choices.below(24) as u32;
    let seed = u32::from_le_bytes(std::array::from_fn(|_| choices.byte()));
    let mut case = family.case(seed.into(), size);
    // The programs index within their buffers, so only this tries the checks that were kept.
    while !choices.0.is_empty() {
        let position = choices.below(case.args.len());
        if let Arg::Buffer(elements) = &mut case.args[position] {
            elements.truncate(elements.len().saturating_sub(choices.number() as usize));
        }
    }
    setup.check(&case);
}
