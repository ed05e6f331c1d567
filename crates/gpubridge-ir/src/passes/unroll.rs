//! Finds the loops that are worth unrolling whole, which makes their indices constant.

use crate::{BinaryOp, Inst, Kernel, Label, Pure, Region, Value};

/// The most trips, and the most instructions in all of them together.
const MAX_TRIPS: usize = 32;
const MAX_SIZE: usize = 384;

/// Whether a guard on a constant counter ends the loop after a few trips of little code.
pub(super) fn is_short(
    kernel: &Kernel,
    definitions: &[Option<&Pure>],
    head: Label,
    init: &[Value],
    body: &Region,
) -> bool {
    if body.target != head || body.jumps_to(head) > 1 {
        return false;
    }
    let mut size = 0;
    body.walk(&mut |inst| {
        size += match inst {
            Inst::Loop { .. } => MAX_SIZE + 1,
            Inst::Let(_, Pure::Math(..)) => 64,
            _ => 1,
        }
    });
    let constant = |value: Value| match definitions[value.index()]? {
        Pure::Const(constant) => Some(*constant),
        _ => None,
    };
    let trips = |inst: &Inst| {
        let Inst::If { condition, then, end, .. } = inst else { return None };
        let &Pure::Compare(leaves, counter, bound) = definitions[condition.index()]? else {
            return None;
        };
        let i = kernel.label(head).iter().position(|&param| param == counter)?;
        let &Pure::Binary(BinaryOp::Add, before, step) = definitions[body.args[i].index()]? else {
            return None;
        };
        let (step, bound) = (constant(step)?, constant(bound)?);
        let counts = std::iter::successors(constant(init[i]), |&count| {
            Some(BinaryOp::Add.apply(count, step))
        });
        let trips =
            counts.take(MAX_TRIPS + 1).position(|count| leaves.apply(count, bound).bits() != 0);
        trips.filter(|_| before == counter && then.jumps_to(*end) == 0)
    };
    body.insts.iter().filter_map(trips).any(|trips| trips * size <= MAX_SIZE)
}
