//! Shuffles. A gang is a warp here, so they move values between its lanes.

use gpubridge_ir::{BinaryOp::*, Comparison::Lt, Shuffle, Type, WARP};

use super::Lowerer;
use crate::jit::gang::{Form, Val};
use crate::jit::lir::{Class, Op, Regs};
use crate::jit::shape::Shape;

impl Lowerer<'_> {
    pub(super) fn shuffle(&mut self, shape: Shape, mode: Shuffle, value: Val, operand: Val) -> Val {
        if value.is_uniform() {
            return value;
        }
        let threads: u32 = self.kernel.block().unwrap_or([1; 3]).iter().product();
        let value = self.g.spread(value);
        if let Some(operand) = operand.known().filter(|_| threads.is_multiple_of(WARP)) {
            let moved = self.permute(value, |own| match mode {
                Shuffle::Index => operand % i64::from(WARP),
                Shuffle::Xor => own ^ operand,
                Shuffle::Up => own - operand,
                Shuffle::Down => own + operand,
            });
            let form =
                if shape == Shape::Uniform { Form::Splat(moved.part(0)) } else { moved.form };
            return Val { form, ..moved };
        }
        let g = &mut *self.g;
        let (used, staged, frame) = (g.frame_used, g.stage(value), g.frame());
        g.frame_used = used;
        let own = Val { ty: Type::U32, form: Form::Linear(g.lir.immediate(0), 1) };
        // Any distance of a warp or more is as good as another, and this one cannot wrap back.
        let distance = g.binary_with(Min, operand, WARP);
        let source = match mode {
            Shuffle::Index => g.binary_with(And, operand, WARP - 1),
            Shuffle::Xor => g.binary(Xor, own, distance),
            Shuffle::Up => g.binary(Sub, own, distance),
            Shuffle::Down => g.binary(Add, own, distance),
        };
        if shape == Shape::Uniform {
            let place = [frame, g.int(source)];
            return g.load_one(staged, place);
        }
        let present = g.binary(Sub, self.thread.like(threads), self.thread);
        let present = g.binary_with(Min, present, WARP).retyped(Type::U32);
        let exists = g.compare(Lt, source, present);
        let source = g.select(exists, source, own);
        let (index, all) = (value.ty.signed(), g.spread(Val::TRUE).part(0));
        let source = g.cast(index, source);
        g.each_part(value.ty, Op::Gather { at: staged, index }, |i| [frame, source.part(i), all])
    }

    /// Gives each lane the value of the one that `source` names, or its own if there is no such
    /// lane. It moves 32-bit words, and in the same order within every vector.
    fn permute(&mut self, value: Val, source: impl Fn(i64) -> i64) -> Val {
        let (g, words) = (&mut *self.g, value.ty.size() as i64 / 4);
        let (width, parts) = (g.features.width, g.parts(value.ty));
        let from = |word: usize| source(word as i64 / words) * words + word as i64 % words;
        let within = |word: usize| from(word).rem_euclid(width as i64);
        let mut moved = value;
        if (0..width).any(|word| within(word) != word as i64) {
            let order = g.vector_constant(Type::I32, within);
            moved = g.each_part(value.ty, Op::Permute, |i| [order, value.part(i)]);
        }
        let merged = (0..parts).map(|part| {
            let origin = |word: usize| match usize::try_from(from(part * width + word)) {
                Ok(from) if from < parts * width => moved.part(from / width),
                _ => value.part(part),
            };
            let mut origins: Regs = (0..width).map(origin).collect();
            origins.sort_unstable_by_key(|reg| reg.0);
            origins.dedup();
            let merged = origins.into_iter().reduce(|merged, next| {
                let taken = (0..width).map(|word| u16::from(origin(word) == next) << word).sum();
                g.lir.compute(Op::Blend(taken), Class::Vector, &[merged, next])
            });
            merged.expect("a vector has lanes")
        });
        let merged: Regs = merged.collect();
        g.each_part(value.ty, Op::Copy, |i| [merged[i]])
    }
}
