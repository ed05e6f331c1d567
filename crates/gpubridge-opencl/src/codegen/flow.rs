//! One variant of a kernel as a C function: its signature, and its control flow.
//!
//! A thread that faults runs on, with 0 for a bad load, so that it still reaches every barrier.
//! It leaves each loop at the start of the next trip.

use gpubridge_abstractions::ir::proof::Variant;
use gpubridge_abstractions::ir::races::steering_loads;
use gpubridge_abstractions::ir::{Inst, Kernel, Label, Pure, Region, Scalar, Space, Value};

use super::Layout;
use super::expr::c_type;
use super::lockstep::Block;

/// Appends a line of C, written as for `format!`.
macro_rules! emit {
    ($function:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $function.line(&line)
    }};
}
pub(super) use emit;

/// A function that is being written.
pub(super) struct Function<'a> {
    pub(super) layout: &'a Layout,
    pub(super) kernel: &'a Kernel,
    pub(super) variant: Variant,
    pub(super) can_fault: bool,
    pub(super) line_info: bool,
    /// For each memory, whether it holds floats as integers, for atomics or in a shared table.
    pub(super) as_bits: Vec<bool>,
    /// For each value, whether it is a load that must not look the same for the whole block.
    pub(super) steering: Vec<bool>,
    pub(super) block: Block,
    definitions: Vec<Option<&'a Pure>>,
    /// For each label, whether a `goto` names it.
    named: Vec<bool>,
    /// The labels that `continue` and `break` go to.
    innermost: [Option<Label>; 2],
    text: String,
    depth: usize,
}

impl<'a> Function<'a> {
    pub(super) fn emit(
        layout: &'a Layout,
        variant: Variant,
        reports: bool,
        line_info: bool,
    ) -> String {
        let (kernel, can_fault) = (&*layout.kernel, layout.can_fault(variant));
        let mut function = Self {
            layout,
            kernel,
            variant,
            can_fault,
            line_info,
            as_bits: super::effects::held_as_bits(kernel),
            steering: steering_loads(kernel),
            block: Block::new(kernel, can_fault, layout.flattened),
            definitions: kernel.definitions(),
            named: vec![false; kernel.label_count()],
            innermost: [None; 2],
            text: String::from("\n"),
            depth: 0,
        };
        function.signature(reports);
        function.declare_memories();
        if can_fault {
            function.line("bool failed = false;");
        }
        function.declare_block();
        if function.block.lockstep {
            function.lockstep_region(kernel.body());
        } else {
            function.region(kernel.body(), Some(Label::RETURN));
        }
        function.line("}");
        function.text
    }

    /// Appends a line, indented by its braces.
    pub(super) fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    pub(super) fn constant(&self, value: Value) -> Option<Scalar> {
        match self.definitions[value.index()] {
            Some(&Pure::Const(constant)) => Some(constant),
            _ => None,
        }
    }

    fn signature(&mut self, reports: bool) {
        let (kernel, spilled) = (self.kernel, self.layout.spilled);
        // A compiler may move accesses through a `restrict` pointer across a barrier.
        let restrict = if kernel.is_collective() { "" } else { "restrict " };
        let mut params = Vec::new();
        for (memory, info) in kernel.memories() {
            if let Space::Buffer(_) = info.space {
                let access = if kernel.is_read_only(memory) { "const " } else { "" };
                let ty = self.element(memory);
                params.push(format!("global {access}{ty} *{restrict}{memory:?}"));
            }
        }
        params.push(if spilled { "global const Launch *spilled" } else { "Launch launch" }.into());
        params.extend(reports.then(|| "global Status *status".into()));
        if let Some([x, y, z]) = kernel.block() {
            emit!(self, "__attribute__((reqd_work_group_size({x}, {y}, {z})))");
        }
        emit!(self, "kernel void {}(\n    {}\n) {{", self.variant.entry(), params.join(",\n    "));
        if spilled {
            self.line("const Launch launch = *spilled;");
        }
        if kernel.block().is_none() && self.variant != Variant::Interior {
            let past = [0, 1, 2]
                .map(|i| format!("(launch.first[{i}] + get_global_id({i}) >= launch.size[{i}])"));
            emit!(self, "if ({}) return;", past.join(" |\n        "));
        }
    }

    /// Writes a region, after which control runs on to the label `next`.
    fn region(&mut self, region: &Region, next: Option<Label>) {
        region.insts.iter().for_each(|inst| self.inst(inst));
        self.jump(region, next);
    }

    /// Writes the jump that ends a region.
    pub(super) fn jump(&mut self, region: &Region, next: Option<Label>) {
        let target = region.target;
        self.pass(target, &region.args);
        match self.innermost {
            _ if self.block.parks_at(target) => self.park(target),
            _ if Some(target) == next => {}
            _ if target == Label::RETURN => self.line("return;"),
            [Some(head), _] if target == head => self.line("continue;"),
            [_, Some(end)] if target == end => self.line("break;"),
            _ => {
                self.named[target.index()] = true;
                emit!(self, "goto {target:?};");
            }
        }
    }

    /// Assigns `args` to a label's parameters, all at once.
    pub(super) fn pass(&mut self, label: Label, args: &[Value]) {
        let params = self.kernel.label(label);
        let moves = || params.iter().zip(args).filter(|(param, arg)| param != arg);
        let mut saved: Vec<_> =
            moves().map(|(_, arg)| *arg).filter(|a| params.contains(a)).collect();
        saved.sort();
        saved.dedup();
        for &arg in &saved {
            emit!(self, "const {} old_{arg:?} = {arg:?};", c_type(self.kernel.ty(arg)));
        }
        for (param, &arg) in moves() {
            let old = if saved.contains(&arg) { "old_" } else { "" };
            emit!(self, "{param:?} = {old}{};", self.name(arg));
        }
    }

    pub(super) fn declare(&mut self, values: &[Value]) {
        for &value in values {
            emit!(self, "{} {value:?} = 0;", c_type(self.kernel.ty(value)));
        }
    }

    /// Gives a value its one definition.
    pub(super) fn define(&mut self, value: Value, expression: &str) {
        if self.block.is_declared(value) {
            emit!(self, "{value:?} = {expression};");
        } else {
            emit!(self, "const {} {value:?} = {expression};", c_type(self.kernel.ty(value)));
        }
    }

    /// The condition of an `if`. In the interior, the host has proven which way a guard goes.
    pub(super) fn condition(&self, condition: Value, end: Label) -> String {
        match self.layout.claims.guard(end) {
            Some(way) if self.variant == Variant::Interior => way.to_string(),
            _ => self.name(condition),
        }
    }

    pub(super) fn inst(&mut self, inst: &Inst) {
        match *inst {
            Inst::Let(_, Pure::Const(_)) => {}
            Inst::Let(value, ref op) => self.define(value, &self.expression(op)),
            Inst::If { end, .. } | Inst::Loop { end, .. } | Inst::Block { end, .. } => {
                self.construct(inst, end);
            }
            Inst::Barrier { .. } | Inst::Shuffle { .. } | Inst::Ballot { .. } => {
                self.collective(inst);
            }
            _ => self.effect(inst),
        }
    }

    fn construct(&mut self, inst: &Inst, end: Label) {
        let results = self.kernel.label(end);
        if !results.iter().all(|&result| self.block.is_declared(result)) {
            self.declare(results);
        }
        match inst {
            Inst::If { condition, then, otherwise, .. } => {
                emit!(self, "if ({}) {{", self.condition(*condition, end));
                self.region(then, Some(end));
                if !(otherwise.insts.is_empty() && otherwise.target == end && results.is_empty()) {
                    self.line("} else {");
                    self.region(otherwise, Some(end));
                }
            }
            Inst::Loop { head, init, body, .. } => {
                for (&param, &init) in self.kernel.label(*head).iter().zip(init) {
                    let ty = self.kernel.ty(param);
                    emit!(self, "{} {param:?} = {};", c_type(ty), self.name(init));
                }
                let together = inst.is_collective();
                let votes = self.can_fault && together;
                self.line(if self.can_fault && !votes {
                    "while (!failed) {"
                } else {
                    "for (;;) {"
                });
                if votes {
                    self.vote();
                }
                let labels = [(!together).then_some(*head), Some(end)];
                let outer = std::mem::replace(&mut self.innermost, labels);
                self.region(body, Some(*head));
                self.innermost = outer;
                self.label(*head);
                if together {
                    self.line("END_OF_TRIP;");
                }
            }
            _ => {
                self.line("{");
                inst.regions().for_each(|body| self.region(body, Some(end)));
            }
        }
        self.line("}");
        self.label(end);
    }

    fn label(&mut self, label: Label) {
        if self.named[label.index()] {
            emit!(self, "{label:?}:;");
        }
    }
}
