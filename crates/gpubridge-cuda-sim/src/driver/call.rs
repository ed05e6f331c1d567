//! What every entry point does first and last.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use parking_lot::MutexGuard;

use super::{CHANGED, Clock, Handle, MACHINE, Machine};
use crate::status::{self, Code, Result, violation};

thread_local! {
    pub(super) static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// The locked machine, for the length of one call.
pub(crate) struct Call(MutexGuard<'static, Machine>);

impl Deref for Call {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.0
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut Machine {
        &mut self.0
    }
}

impl Call {
    pub(crate) fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        MutexGuard::unlocked(&mut self.0, work)
    }

    pub(crate) fn block_while(&mut self, mut pending: impl FnMut(&Machine) -> bool) {
        let identity = self.identity;
        self.waiters += 1;
        if pending(self) {
            CHANGED.notify_all();
            CHANGED.wait_while(&mut self.0, |machine| {
                machine.identity == identity && pending(machine)
            });
        }
        self.waiters -= usize::from(self.identity == identity);
    }

    /// Waits for work to end, or for its context to die.
    pub(crate) fn wait(&mut self, context: Handle, work: &Clock) -> Result {
        self.block_while(|machine| machine.healthy(context).is_ok() && !machine.done.covers(work));
        self.poll(context, work)
    }
}

pub(crate) fn enter_uninitialised(
    name: &'static str,
    body: impl FnOnce(&mut Call) -> Result,
) -> Code {
    let mut call = Call(MACHINE.lock());
    call.tally(name, 1);
    let result = match call.settings.injected(name) {
        _ if IN_CALLBACK.get() => {
            Err(violation(status::NOT_PERMITTED, "called from a host callback"))
        }
        Some(code) => Err(code.into()),
        None => body(&mut call),
    };
    let Err(failure) = result else { return status::SUCCESS };
    if let Some(message) = failure.violation {
        call.record(format!("{name}: {message}"));
    }
    failure.code
}

pub(crate) fn enter(name: &'static str, body: impl FnOnce(&mut Call) -> Result) -> Code {
    enter_uninitialised(name, |call| match call.initialised {
        true => body(call),
        false => Err(violation(status::NOT_INITIALIZED, "cuInit has not succeeded")),
    })
}
