//! Which floats cannot be NaNs. A running `max` from a constant is one, and x86 finds the greater of
//! two such in less than half the instructions.

use gpubridge_ir::{BinaryOp::*, Inst, Kernel, Pure};

/// For each value, whether it is sure to be a number.
pub(super) fn find(kernel: &Kernel, definitions: &[Option<&Pure>]) -> Vec<bool> {
    let mut numbers = vec![false; kernel.value_count()];
    kernel.body().walk(&mut |inst| match *inst {
        Inst::Let(value, ref op) => {
            numbers[value.index()] = match *op {
                Pure::Const(constant) => !constant.is_nan(),
                Pure::Binary(Min | Max, a, b) => numbers[a.index()] || numbers[b.index()],
                _ => false,
            }
        }
        Inst::Loop { head, ref init, ref body, .. }
            if body.target == head && body.jumps_to(head) == 1 =>
        {
            for ((&param, first), next) in kernel.label(head).iter().zip(init).zip(&body.args) {
                numbers[param.index()] = numbers[first.index()]
                    && matches!(definitions[next.index()],
                        Some(&Pure::Binary(Min | Max, a, b)) if a == param || b == param);
            }
        }
        _ => {}
    });
    numbers
}
