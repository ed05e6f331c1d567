//! A test case, and how a result is compared with the right one.

use std::fmt::{self, Write};

use gpubridge_ir::interpret::{self, Arg};
use gpubridge_ir::{Fault, Kernel, Scalar, Type};

/// The arguments after a launch, or the fault that ended it.
pub type Outcome = Result<Vec<Arg>, Fault>;

/// A launch that has one right result, or that must fail.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// The kernel, not yet optimised. Its name is the call that makes the case again.
    pub kernel: Kernel,
    /// Threads along each axis: whole blocks, if the kernel states their shape.
    pub threads: [u64; 3],
    /// One argument for each parameter. No buffer is empty.
    pub args: Vec<Arg>,
}

/// How an outcome differs from the right one. `Debug` shows the same text as `Display`, so that
/// `unwrap` prints it legibly.
#[derive(Clone)]
pub struct Difference(pub(super) String);

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Difference {}

/// How many wrong elements of a buffer are described.
const SHOWN: usize = 4;

/// The bits of an element, with one pattern for all NaNs.
fn canonical(ty: Type, bits: u64) -> u64 {
    if Scalar::from_bits(ty, bits).is_nan() { ty.mask() } else { bits }
}

pub(super) fn elements(arg: &Arg) -> &[u64] {
    match arg {
        Arg::Buffer(bits) => bits,
        Arg::Scalar(_) => &[],
    }
}

impl Case {
    /// A case of your own.
    pub fn new(kernel: Kernel, threads: [u64; 3], args: Vec<Arg>) -> Self {
        Self { kernel, threads, args }
    }

    /// The right outcome, from the interpreter.
    pub fn expected(&self) -> Outcome {
        let mut args = self.args.clone();
        interpret::run(&self.kernel, self.threads, &mut args).map(|()| args)
    }

    /// Compares an outcome with the right one. All NaNs are equal, and any of the
    /// [`faults`](Self::faults) is right.
    pub fn check(&self, actual: &Outcome) -> Result<(), Difference> {
        self.compare(&self.expected(), actual)
    }

    /// [`check`](Self::check), for one who already has the [`expected`](Self::expected) outcome.
    pub fn compare(&self, expected: &Outcome, actual: &Outcome) -> Result<(), Difference> {
        let problem = match (expected, actual) {
            _ if expected == actual => return Ok(()),
            (Err(_), Err(fault)) if self.faults().contains(fault) => return Ok(()),
            (Ok(expected), Ok(actual)) if expected.len() == actual.len() => {
                let pairs = expected.iter().map(elements).zip(actual.iter().map(elements));
                pairs.enumerate().map(|(param, (e, a))| self.compare_buffer(param, e, a)).collect()
            }
            _ => format!("\n  got {}, not {}", self.summary(actual), self.summary(expected)),
        };
        if problem.is_empty() {
            return Ok(());
        }
        let (name, threads) = (self.kernel.name(), self.threads);
        let block = self.kernel.block().map(|shape| format!(" in blocks of {shape:?}"));
        Err(Difference(format!(
            "{name}, {threads:?} threads{}:{problem}",
            block.unwrap_or_default()
        )))
    }

    /// A hash of an outcome, which is the same on every machine and for all NaNs.
    #[doc(hidden)]
    pub fn hash(&self, outcome: &Outcome) -> u64 {
        let mix = |hash: u64, word| super::rng::Rng::new(hash ^ word).bits();
        match *outcome {
            Ok(ref args) => (self.kernel.params().iter().zip(args))
                .flat_map(|(param, arg)| elements(arg).iter().map(|&x| canonical(param.ty, x)))
                .fold(0, mix),
            Err(Fault::OutOfBounds { index, .. }) => mix(1, index),
            Err(_) => 2,
        }
    }

    pub(crate) fn summary(&self, outcome: &Outcome) -> String {
        match *outcome {
            Ok(ref args) => format!("success with {} arguments", args.len()),
            Err(Fault::Assert { site, ref values }) => {
                format!(
                    "a failed assertion of {values:?} at {}",
                    self.kernel.location_or_unknown(site)
                )
            }
            Err(Fault::OutOfBounds { memory, index, site }) => {
                let (name, site) =
                    (&self.kernel.memory(memory).name, self.kernel.location_or_unknown(site));
                format!("{name}[{index}] out of bounds at {site}")
            }
            Err(ref other) => other.to_string(),
        }
    }

    fn compare_buffer(&self, param: usize, expected: &[u64], actual: &[u64]) -> String {
        let (name, ty) = (&self.kernel.params()[param].name, self.kernel.params()[param].ty);
        if expected.len() != actual.len() {
            return format!("\n  {name} has {} elements, not {}", actual.len(), expected.len());
        }
        let differs = |&i: &usize| {
            expected[i] != actual[i] && canonical(ty, expected[i]) != canonical(ty, actual[i])
        };
        let wrong: Vec<usize> = (0..expected.len()).filter(differs).collect();
        if wrong.is_empty() {
            return String::new();
        }
        let mut text =
            format!("\n  {} of {} elements of {name} are wrong", wrong.len(), actual.len());
        for &index in wrong.iter().step_by(wrong.len().div_ceil(SHOWN)) {
            let [got, wanted] = [actual, expected].map(|bits| show(ty, bits[index]));
            let origin = self.origin(param, index as u64);
            let _ = write!(text, "\n    {name}[{index}] is {got}, not {wanted}\n      {origin}");
        }
        text
    }
}

pub(super) fn show(ty: Type, bits: u64) -> String {
    format!("{:?} ({bits:#x})", Scalar::from_bits(ty, bits))
}
