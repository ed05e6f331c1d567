//! Watching the interpreter run a case, with threads that run on after a fault as they do on a GPU.

use std::collections::BTreeSet;
use std::ops::Range;

use gpubridge_ir::Fault;
use gpubridge_ir::interpret::{Arg, Event, Host, Interpreter};

use super::Case;

impl Case {
    /// The first fault of each thread that has one, without repeats. Threads run in any order, so a
    /// device may report any of them.
    pub fn faults(&self) -> Vec<Fault> {
        let (mut failed, mut faults) = (BTreeSet::new(), Vec::new());
        self.observe(self.units(), |event| match event {
            Event::Start { .. } => failed.clear(),
            Event::Fault { lane, fault, .. } if failed.insert(lane) && !faults.contains(fault) => {
                faults.push(fault.clone());
            }
            _ => {}
        });
        faults
    }

    /// All the blocks of the launch or, if the kernel has none, all its threads.
    pub(super) fn units(&self) -> Range<u64> {
        0..self.kernel.grid(self.threads).iter().product()
    }

    /// Runs some `units` on a copy of the arguments, and shows each event to `observer`.
    pub(super) fn observe(&self, units: Range<u64>, observer: impl FnMut(Event<'_>)) {
        let mut host = Observed { args: &mut self.args.clone(), observer };
        let outcome = Interpreter::new(&self.kernel).run(&mut host, self.threads, units);
        outcome.expect("this host runs on after every fault");
    }
}

struct Observed<'a, F> {
    args: &'a mut [Arg],
    observer: F,
}

impl<F: FnMut(Event<'_>)> Host for Observed<'_, F> {
    type Error = Fault;

    fn arg(&self, param: usize) -> u64 {
        self.args.arg(param)
    }

    fn read(&mut self, param: usize, index: u64) -> u64 {
        self.args.read(param, index)
    }

    fn write(&mut self, param: usize, index: u64, bits: u64) {
        self.args.write(param, index, bits);
    }

    fn runs_on(&self) -> bool {
        true
    }

    fn observe(&mut self, event: Event<'_>) -> Result<(), Fault> {
        (self.observer)(event);
        Ok(())
    }
}
