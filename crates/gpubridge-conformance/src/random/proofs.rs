//! Holds the optimiser's and the launch prover's proofs to what the interpreter sees.

use gpubridge_ir::Passes;
use gpubridge_ir::interpret::{Arg, Event};
use gpubridge_ir::proof::{Claims, Facts, Variant, prove};

use super::{Case, Difference};

impl Case {
    /// Checks that no thread fails a check, or goes against a guard, that a proof leaves out. Gives the
    /// leanest variant that was proven, for the launch or for its interior.
    ///
    /// Each buffer is first cut to the least length at which the proof still holds, so a proof that is
    /// wrong by one element shows. Threads run on after a fault, which proofs have to allow for.
    #[doc(hidden)]
    pub fn check_proofs(&self) -> Result<Variant, Difference> {
        let kernel = self.kernel.optimize(&Passes::default());
        let (claims, size) = (Claims::new(&kernel), self.threads);
        let (all, width) = (self.units(), kernel.block().map_or(1, |block| block[0].into()));
        // The units of a launch in one dimension, less those at its edges.
        let inner = (size[1..] == [1, 1] && all.end > 2).then(|| all.end / 4 + 1..all.end - 1);
        let mut best = Variant::Checked;
        for units in [all.clone()].into_iter().chain(inner).filter(|units| !units.is_empty()) {
            let (from, to) = match units == all {
                true => ([0; 3], size),
                false => ([units.start * width, 0, 0], [units.end * width, 1, 1]),
            };
            let verdict = |args: &[u64]| prove(&kernel, &claims, &Facts { args, size, from, to });
            let variant = verdict(&self.numbers());
            let mut case = Case { kernel: kernel.clone(), ..self.clone() };
            if variant > Variant::Checked {
                case.shorten(&claims, |args| verdict(args) >= variant);
            }
            let mut broken = None;
            case.observe(units, |event| match event {
                Event::Fault { inst, fault, .. }
                    if !inst.is_check() || variant > Variant::Checked && claims.covers(inst) =>
                {
                    broken.get_or_insert_with(|| case.summary(&Err(fault.clone())));
                }
                Event::Branch { end, way }
                    if variant == Variant::Interior && claims.guard(end) == Some(!way) =>
                {
                    broken.get_or_insert_with(|| format!("the guard of {end:?} is {way}"));
                }
                _ => {}
            });
            if let Some(broken) = broken {
                let (name, args) = (kernel.name(), case.numbers());
                return Err(Difference(format!(
                    "{name} is {variant:?} from {from:?} to {to:?} with {args:?}, but {broken}"
                )));
            }
            best = best.max(variant);
        }
        Ok(best)
    }

    /// For each argument, a scalar's bits or a buffer's length.
    fn numbers(&self) -> Vec<u64> {
        let number = |arg: &Arg| match arg {
            Arg::Scalar(value) => value.bits(),
            Arg::Buffer(bits) => bits.len() as u64,
        };
        self.args.iter().map(number).collect()
    }

    /// Cuts each buffer that a proof depends on to the least length at which it `holds`.
    fn shorten(&mut self, claims: &Claims, holds: impl Fn(&[u64]) -> bool) {
        let mut numbers = self.numbers();
        for (param, arg) in self.args.iter_mut().enumerate() {
            let Arg::Buffer(bits) = arg else { continue };
            let mut try_without = |count: usize| {
                let shorter = bits.len().checked_sub(count).filter(|&shorter| {
                    numbers[param] = shorter as u64;
                    holds(&numbers)
                });
                bits.truncate(shorter.unwrap_or(bits.len()));
                numbers[param] = bits.len() as u64;
                shorter.is_some()
            };
            // Many buffers are as short as they can be, which one try shows.
            if claims.depends_on(param) && try_without(1) {
                (0..16).rev().for_each(|step| _ = try_without(1 << step));
            }
        }
    }
}
