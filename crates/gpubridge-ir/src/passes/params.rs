//! Removes the parameters of labels that always receive the same value.

use crate::{Inst, Kernel, Label, Region, Value, Values};

/// For each label, the arguments of every way into it.
pub(super) fn incoming(kernel: &Kernel) -> Vec<Vec<&[Value]>> {
    let mut incoming = vec![Vec::new(); kernel.label_count()];
    kernel.body.walk_regions(&mut |region| {
        incoming[region.target.index()].push(&region.args[..]);
        for inst in &region.insts {
            if let Inst::Loop { head, init, .. } = inst {
                incoming[head.index()].push(init);
            }
        }
    });
    incoming
}

pub(crate) fn forward_params(kernel: &mut Kernel) {
    if kernel.labels.iter().all(|params| params.is_empty()) {
        return;
    }
    // A value can stand in for a parameter only if it is in scope there: defined before the
    // label's construct begins.
    let mut defined_at = vec![0; kernel.value_count()];
    let mut begins_at = vec![0; kernel.label_count()];
    let mut clock = 0;
    kernel.body.walk(&mut |inst| {
        clock += 1;
        inst.result().into_iter().for_each(|result| defined_at[result.index()] = clock);
        for label in inst.labels() {
            begins_at[label.index()] = clock;
            kernel.label(label).iter().for_each(|param| defined_at[param.index()] = clock);
        }
    });

    let mut alias: Vec<Value> = (0..kernel.value_count() as u32).map(Value).collect();
    let incoming = incoming(kernel);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (label, params) in kernel.labels.iter().enumerate() {
            for (i, &param) in params.iter().enumerate() {
                if alias[param.index()] != param {
                    continue;
                }
                let args = incoming[label].iter().map(|args| resolve(&alias, args[i]));
                let mut others = args.filter(|&arg| arg != param);
                let only = others.next().filter(|&first| others.all(|arg| arg == first));
                if let Some(only) = only.filter(|only| defined_at[only.index()] < begins_at[label])
                {
                    alias[param.index()] = only;
                    changed = true;
                }
            }
        }
    }

    substitute(&mut kernel.body, &alias);
    retain_params(kernel, |param| alias[param.index()] == param);
}

fn resolve(alias: &[Value], mut value: Value) -> Value {
    while alias[value.index()] != value {
        value = alias[value.index()];
    }
    value
}

fn substitute(region: &mut Region, alias: &[Value]) {
    for inst in &mut region.insts {
        inst.operands_mut(|operand| *operand = resolve(alias, *operand));
        inst.regions_mut().for_each(|region| substitute(region, alias));
    }
    region.args.iter_mut().for_each(|arg| *arg = resolve(alias, *arg));
}

/// Removes the parameters that `keep` refuses, and the arguments passed for them.
pub(super) fn retain_params(kernel: &mut Kernel, keep: impl Fn(Value) -> bool) {
    fn visit(region: &mut Region, trim: &impl Fn(Label, &mut Values)) {
        trim(region.target, &mut region.args);
        for inst in &mut region.insts {
            if let Inst::Loop { head, init, .. } = inst {
                trim(*head, init);
            }
            inst.regions_mut().for_each(|region| visit(region, trim));
        }
    }

    visit(&mut kernel.body, &|label, args| {
        let mut params = kernel.labels[label.index()].iter();
        args.retain(|_| params.next().is_some_and(|&param| keep(param)));
    });
    kernel.labels.iter_mut().for_each(|params| params.retain(|param| keep(*param)));
}
