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
        if let Some(operand) =
            operand.known().filter(|_| shape != Shape::Uniform && threads.is_multiple_of(WARP))
        {
            return self.permute(value, |own| {
                let source = match mode {
                    Shuffle::Index => operand % i64::from(WARP),
                    Shuffle::Xor => own as i64 ^ operand,
                    Shuffle::Up => own as i64 - operand,
                    Shuffle::Down => own as i64 + operand,
                };
                usize::try_from(source).ok().filter(|&source| source < WARP as usize).unwrap_or(own)
            });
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

    /// Gives each lane the value of the one that `source` names, by moving 32-bit words.
    fn permute(&mut self, value: Val, source: impl Fn(usize) -> usize) -> Val {
        let (g, words) = (&mut *self.g, value.ty.size() / 4);
        let width = g.features.width;
        let parts = (0..g.parts(value.ty)).map(|part| {
            let from: Vec<usize> = (part * width..)
                .take(width)
                .map(|word| source(word / words) * words + word % words)
                .collect();
            let mut origins: Vec<usize> = from.iter().map(|word| word / width).collect();
            origins.sort_unstable();
            origins.dedup();
            let in_place = from.iter().enumerate().all(|(i, word)| word % width == i);
            let order = g.vector_constant(Type::I32, |i| (from[i] % width) as i64);
            let merged = origins.into_iter().fold(None, |merged, origin| {
                let mut moved = value.part(origin);
                if !in_place {
                    moved = g.lir.compute(Op::Permute, Class::Vector, &[order, moved]);
                }
                let taken = from
                    .iter()
                    .enumerate()
                    .map(|(i, word)| u16::from(word / width == origin) << i)
                    .sum();
                Some(merged.map_or(moved, |merged| {
                    g.lir.compute(Op::Blend(taken), Class::Vector, &[merged, moved])
                }))
            });
            merged.expect("a vector has lanes")
        });
        let parts: Regs = parts.collect();
        g.each_part(value.ty, Op::Copy, |i| [parts[i]])
    }
}
