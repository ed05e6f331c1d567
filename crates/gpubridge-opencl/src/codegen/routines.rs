//! Emulated operations, each as one C function.
//!
//! Emulating a whole kernel would put up to a hundred instructions in the place of each of its own, and a
//! driver can take minutes to compile that. With functions, its compiler chooses what to inline.

use std::collections::BTreeMap;

use gpubridge_abstractions::ir::{Builder, Emulation, Inst, Kernel, Pure, Type};

use super::Layout;
use super::expr::c_type;
use super::flow::{Function, emit};

/// What stands in for the operations of one kernel that its device lacks.
#[derive(Debug)]
pub(super) struct Routines {
    /// For each operation that involves an `f32`, its emulation if it needs one. That is a kernel whose
    /// scalars are the operands, and whose last instruction stores the result.
    by_name: BTreeMap<String, Option<Kernel>>,
    /// Whether they read the launch's size, which is then their last parameter.
    take_size: bool,
}

/// The name of an operation's function, if it involves an `f32`.
fn name(kernel: &Kernel, op: &Pure) -> Option<String> {
    let (name, first) = match *op {
        Pure::Unary(op, a) => (op.name(), a),
        Pure::Binary(op, a, _) => (op.name(), a),
        Pure::Compare(op, a, _) => (op.name(), a),
        Pure::MulAdd(a, ..) => ("mul_add", a),
        Pure::Cast(to, a) if [to, kernel.ty(a)].contains(&Type::F32) => {
            return Some(format!("exact_{}_as_{to}", kernel.ty(a)));
        }
        _ => return None,
    };
    (kernel.ty(first) == Type::F32).then(|| format!("exact_{name}"))
}

/// A kernel that does `op` alone.
fn isolate(kernel: &Kernel, op: &Pure) -> Kernel {
    let (mut b, mut op) = (Builder::new("routine"), op.clone());
    op.operands_mut(|operand| *operand = b.scalar("operand", kernel.ty(*operand)));
    let (result, first) = (b.pure(op), b.constant(0u64));
    let output = b.output("result", b.ty(result));
    b.store(output, first, result);
    b.finish().expect("the operation comes from a valid kernel")
}

impl Routines {
    pub(super) fn new(kernel: &Kernel, emulation: Emulation) -> Self {
        let mut by_name = BTreeMap::new();
        if emulation != Emulation::default() {
            kernel.body().walk(&mut |inst| {
                if let Inst::Let(_, op) = inst
                    && let Some(name) = name(kernel, op)
                {
                    by_name.entry(name).or_insert_with(|| isolate(kernel, op).emulate(emulation));
                }
            });
        }
        Self { by_name, take_size: emulation.strict_math }
    }

    /// All their definitions.
    pub(super) fn emit(&self, layout: &Layout) -> String {
        let needed = self.by_name.iter().filter_map(|(name, body)| Some((name, body.as_ref()?)));
        needed.map(|(name, body)| Function::new(layout, body, false).routine(name)).collect()
    }
}

impl Function<'_> {
    fn routine(mut self, name: &str) -> String {
        let kernel = self.kernel;
        let Some((&Inst::Store { value, .. }, body)) = kernel.body().insts.split_last() else {
            unreachable!("a routine ends by storing its result")
        };
        let operands = kernel.params()[..kernel.params().len() - 1].iter().enumerate();
        let mut params = Vec::from_iter(operands.map(|(i, it)| format!("{} x{i}", c_type(it.ty))));
        params.extend(self.layout.routines.take_size.then(|| "ulong3 size".into()));
        self.is_routine = true;
        emit!(self, "static {} {name}({}) {{", c_type(kernel.ty(value)), params.join(", "));
        body.iter().for_each(|inst| self.inst(inst));
        emit!(self, "return {};", self.name(value));
        self.finish()
    }

    /// The call that does `op`, if the device cannot.
    pub(super) fn call_routine(&self, op: &Pure) -> Option<String> {
        let Routines { by_name, take_size } = &self.layout.routines;
        if self.is_routine || by_name.is_empty() {
            return None;
        }
        let name =
            name(self.kernel, op).filter(|name| matches!(by_name.get(name), Some(Some(_))))?;
        let mut args = Vec::new();
        op.operands(|&operand| args.push(self.name(operand)));
        args.extend(take_size.then(|| "LAUNCH_SIZE".into()));
        Some(format!("{name}({})", args.join(", ")))
    }
}
