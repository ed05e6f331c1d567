//! Programs that fail.

use gpubridge_ir::{AtomicOp, BinaryOp, Comparison, Type};

use super::{Focus, Generator, generator, wide_generator};
use crate::random::{Case, Draft, rng::Rng};

/// A program with one planted fault, which is the same whichever thread meets it first.
pub(in crate::random) fn faulty(draft: impl Fn() -> Draft) -> Case {
    failing(draft, |mut d| {
        let (blocks, line) = (d.rng.one_in(2), d.rng.below(d.size.max(1)));
        Generator { faults: vec![line], ..generator(d, blocks) }
    })
}

/// A wide program with some buffers that are too short, and up to three planted faults.
pub(in crate::random) fn overrunning(draft: impl Fn() -> Draft) -> Case {
    failing(draft, |mut d| {
        let (focus, count) = (d.rng.pick(&[Focus::Loops, Focus::Rows]), d.rng.pick(&[0, 0, 2, 3]));
        let mut faults = d.rng.sample(0..d.size, count);
        faults.sort_unstable_by(|a, b| b.cmp(a));
        Generator { faults, overruns: true, ..wide_generator(d, focus) }
    })
}

fn failing(draft: impl Fn() -> Draft, generator: impl Fn(Draft) -> Generator) -> Case {
    let mut seeds = draft().rng;
    // The thread that should fail may never get there: then try another program.
    loop {
        let mut d = draft();
        d.rng = Rng::new(seeds.bits());
        let case = generator(d).program();
        if case.expected().is_err() {
            return case;
        }
    }
}

impl Generator {
    pub(super) fn plant_fault(&mut self) {
        self.d.b.at("planted fault", 1 + self.faults.len() as u32);
        let (count, ty) = (self.count(), self.any_type());
        let victim = self.d.rng.below(count);
        let victim = self.number(Type::U64, victim);
        let is_victim = self.d.b.compare(Comparison::Eq, self.id, victim);
        let value = self.argument(ty);
        let kind = self.d.rng.below(8);
        if kind == 0 {
            let innocent = self.d.b.compare(Comparison::Ne, self.id, victim);
            // Values of every shape: uniform, linear, varying, and masks.
            let (id, own) = (self.id, self.d.cast(ty, self.id));
            return match self.d.size % 3 {
                0 => self.d.b.assert(innocent, "a planted {assertion}"),
                1 => self.d.b.assert_with(innocent, "{} {} {} {}", &[id, own, value, is_victim]),
                _ => {
                    let len = self.d.b.constant(count);
                    let index = self.d.b.select(is_victim, len, id);
                    self.d.b.check_index("a part", index, len);
                }
            };
        }

        // No two threads get the same element of it.
        let (memory, len, own) = match kind {
            1 => (self.d.b.local("overrun", ty, 3), 3, self.d.b.constant(2u64)),
            2 if self.d.b.block_shape().is_some() => {
                let len = self.block_threads();
                (self.d.b.shared("overrun", ty, len as u32), len, self.d.b.local_index())
            }
            _ => (self.d.blank(ty, count), count, self.id),
        };
        let far =
            [len, len + 1, len + 64, 1 << 31, 1 << 32, (1 << 32) + len - 1, 1 << 62, u64::MAX];
        let far = self.d.rng.pick(&far);
        let far = self.number(Type::U64, far);
        let index = match self.d.rng.below(6) {
            0 => self.with(BinaryOp::Add, own, 1),
            1 if kind != 1 => self.with(BinaryOp::Sub, own, 1),
            2 if kind != 1 => {
                let narrow = self.d.cast(Type::I32, own);
                self.with(BinaryOp::Sub, narrow, 1)
            }
            3 => far,
            _ => self.d.b.select(is_victim, far, own),
        };
        match self.d.rng.below(3) {
            0 if kind > 2 => {
                let loaded = self.d.b.load(memory, index);
                self.observe(loaded);
            }
            1 if kind > 1 && AtomicOp::Xor.accepts(ty) => {
                self.d.b.atomic(AtomicOp::Xor, memory, index, value);
            }
            _ => self.d.b.store(memory, index, value),
        }
    }
}
