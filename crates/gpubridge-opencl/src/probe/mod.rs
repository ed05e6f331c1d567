//! Finding out what a device really does, whatever its driver says.
//!
//! A kernel tries each operation on awkward operands, and the interpreter says what it should give. A
//! wrong result takes a capability away. The kernel is then generated again, with that capability
//! emulated or left out, until it passes. So the emulation is tested on the device too.

mod fills;
mod operands;
mod trial;

use std::collections::BTreeMap;
use std::env;
use std::sync::Arc;

use gpubridge_abstractions::{
    Capabilities, Context, DeviceInfo, Error, Probe, Result, run_directly,
};
use parking_lot::Mutex;

use self::trial::{Failure, Trial};
use crate::OpenClProvider;

/// Changes whenever the probe could come to another verdict, within one version of gpubridge.
const REVISION: u32 = 1;

/// How the names begin of the variables that choose a driver, or change what its compiler does.
const DRIVER_VARIABLES: [&str; 9] = [
    "AMD_OCL_",
    "CL_CONFIG_",
    "GALLIVM_",
    "IGC_",
    "OCLGRIND_",
    "OCL_",
    "OPENCL_",
    "POCL_",
    "RUSTICL_",
];

impl Probe for OpenClProvider {
    fn identity(&self) -> String {
        let is_a_driver_s = |name: &str| DRIVER_VARIABLES.iter().any(|it| name.starts_with(it));
        let variables = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_a_driver_s));
        format!("probe {REVISION} {:?}", BTreeMap::from_iter(variables))
    }

    unsafe fn run(&self, context: &dyn Context, device: &DeviceInfo) -> Result<Capabilities> {
        /// What each device of this process has been found to have.
        static FOUND: Mutex<BTreeMap<String, Capabilities>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock();
        if let Some(&capabilities) = found.get(&device.id) {
            return Ok(capabilities);
        }
        let _span = tracing::debug_span!("probe", device = device.id).entered();
        // SAFETY: the caller's guarantees are the same.
        let capabilities = unsafe { self.examine(context, device.clone()) }?;
        found.insert(device.id.clone(), capabilities);
        Ok(capabilities)
    }
}

impl OpenClProvider {
    /// # Safety
    /// As for [`Probe::run`].
    unsafe fn examine(
        &self,
        context: &dyn Context,
        mut device: DeviceInfo,
    ) -> Result<Capabilities> {
        let id = device.id.clone();
        let useless = |what: String| Error::Unsupported {
            device: id.as_str().into(),
            feature: format!("{what}, whatever its driver says").into(),
        };
        // SAFETY: the caller's guarantees are the same.
        if !unsafe { fills::work(self, context) }? {
            return Err(useless("filling a buffer".into()));
        }
        loop {
            let trial = Trial::new(&device)?;
            let (info, mut results) = (Arc::new(device.clone()), trial.args.clone());
            // SAFETY: as above.
            unsafe {
                run_directly(self, context, &info, &trial.kernel, trial.threads(), &mut results)
            }?;
            let failures = trial.failures(&results);
            if failures.is_empty() {
                return Ok(device.capabilities);
            }
            let had = device.capabilities;
            for failure in &failures {
                tracing::info!(device = id, "the probe finds no {failure}");
                failure.withdraw(had, &mut device.capabilities);
            }
            if device.capabilities == had {
                return Err(useless(
                    Vec::from_iter(failures.iter().map(Failure::to_string)).join(", or "),
                ));
            }
        }
    }
}
