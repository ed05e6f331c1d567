//! Reduces a kernel to what the lowering knows.

use std::borrow::Cow;

use gpubridge_ir::{Axis, BinaryOp::*, Builder, Index, Inst, Kernel, Pure, Value};

/// Afterwards `global.x` is the thread's place in its row, the only coordinate that differs within
/// one, and `f16` and `bf16` are only moved.
pub(super) fn prepare(kernel: &Kernel) -> Cow<'_, Kernel> {
    let casts_half = |inst: &Inst| matches!(*inst, Inst::Let(_, Pure::Cast(to, a)) if to.is_half() || kernel.ty(a).is_half());
    if kernel.block().is_none() && !kernel.any(casts_half) {
        return Cow::Borrowed(kernel);
    }
    Cow::Owned(kernel.rewrite(|b, op| match (op, kernel.block()) {
        (&Pure::Cast(to, a), _) => b.emulate_half_cast(to, a),
        (&Pure::Index(Index::Local, axis), Some(shape)) => Some(local(b, shape, axis)),
        (&Pure::Index(Index::Global, axis), Some(shape)) => {
            let (block, local) = (b.index(Index::Block, axis), local(b, shape, axis));
            let origin = b.binary_with(Mul, block, shape[axis as usize]);
            Some(b.binary(Add, origin, local))
        }
        _ => None,
    }))
}

fn local(b: &mut Builder, shape: [u32; 3], axis: Axis) -> Value {
    let (before, rest) = shape.split_at(axis as usize);
    if rest[0] == 1 {
        return b.constant(0u64);
    }
    // Division is cheaper in 32 bits, unless it is a shift.
    let mut place = b.index(Index::Global, Axis::X);
    if shape.iter().filter(|&&size| size > 1).count() > 1
        && !(shape[0] * shape[1]).is_power_of_two()
    {
        place = b.cast(gpubridge_ir::Type::U32, place);
    }
    place = b.binary_with(Div, place, before.iter().product::<u32>());
    if rest[1..].iter().any(|&size| size > 1) {
        place = b.binary_with(Rem, place, rest[0]);
    }
    b.cast(gpubridge_ir::Type::U64, place)
}
