//! Removes what no effect depends on. A load that may be out of bounds is an effect.

use super::params::{incoming, retain_params};
use crate::{Inst, Kernel, Region, Value};

fn has_effect(inst: &Inst) -> bool {
    match inst {
        Inst::Let(..) | Inst::Shuffle { .. } | Inst::Ballot { .. } => false,
        Inst::Load { at, .. } => at.checked,
        _ => true,
    }
}

pub(super) fn remove(kernel: &mut Kernel) {
    let mut definition = vec![None; kernel.value_count()];
    let mut work: Vec<Value> = Vec::new();
    kernel.body.walk(&mut |inst| match inst.result() {
        Some(result) if !has_effect(inst) => definition[result.index()] = Some(inst),
        _ if matches!(inst, Inst::Loop { .. }) => {}
        _ => inst.operands(|&operand| work.push(operand)),
    });
    let mut position = vec![None; kernel.value_count()];
    for (label, params) in kernel.labels.iter().enumerate() {
        params.iter().enumerate().for_each(|(i, param)| position[param.index()] = Some((label, i)));
    }

    let incoming = incoming(kernel);
    let mut live = vec![false; kernel.value_count()];
    while let Some(value) = work.pop() {
        if std::mem::replace(&mut live[value.index()], true) {
            continue;
        }
        if let Some(inst) = definition[value.index()] {
            inst.operands(|&operand| work.push(operand));
        } else if let Some((label, i)) = position[value.index()] {
            work.extend(incoming[label].iter().map(|args| args[i]));
        }
    }

    retain_params(kernel, |param| live[param.index()]);
    sweep(&mut kernel.body, &live);
}

fn sweep(region: &mut Region, live: &[bool]) {
    region.insts.retain_mut(|inst| {
        inst.regions_mut().for_each(|region| sweep(region, live));
        let idle =
            |r: &Region| r.insts.is_empty() && r.args.is_empty() && Some(r.target) == inst.end();
        match inst.result() {
            Some(result) => live[result.index()] || has_effect(inst),
            None => inst.end().is_none() || !inst.regions().all(idle),
        }
    });
}
