//! One variant of a kernel as a C function: its signature, and its control flow.
//!
//! A thread that faults runs on, with 0 for a bad load, so that it still reaches every barrier.
//! It leaves each loop at the start of the next trip.

use gpubridge_abstractions::ir::analysis::Definitions;
use gpubridge_abstractions::ir::proof::Variant;
use gpubridge_abstractions::ir::races::steering_loads;
use gpubridge_abstractions::ir::{Inst, Kernel, Label, Pure, Region, Space, Value};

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
    pub(super) can_fault: bool,
    pub(super) line_info: bool,
    /// Whether it is one of the [routines](super::routines), and not a variant.
    pub(super) is_routine: bool,
    /// For each memory, whether its floats are declared as integers.
    pub(super) as_bits: Vec<bool>,
    /// For each value, whether it is one of the [`steering_loads`], which must not look uniform to PoCL.
    pub(super) steering: Vec<bool>,
    pub(super) block: Block,
    pub(super) definitions: Definitions<'a>,
    /// For each label, whether a `goto` names it.
    named: Vec<bool>,
    /// The labels that `continue` and `break` go to.
    innermost: [Option<Label>; 2],
    text: String,
    depth: usize,
}

impl<'a> Function<'a> {
    /// A function with no text yet.
    pub(super) fn new(layout: &'a Layout, kernel: &'a Kernel, force_lockstep: bool) -> Self {
        let can_fault = kernel.can_fault();
        Self {
            layout,
            kernel,
            can_fault,
            line_info: false,
            is_routine: false,
            as_bits: super::effects::held_as_bits(kernel),
            steering: steering_loads(kernel),
            block: Block::new(kernel, can_fault, force_lockstep),
            definitions: Definitions::new(kernel),
            named: vec![false; kernel.label_count()],
            innermost: [None; 2],
            text: String::from("\n"),
            depth: 0,
        }
    }

    pub(super) fn emit(
        layout: &'a Layout,
        variant: Variant,
        kernel: &'a Kernel,
        force_lockstep: bool,
        line_info: bool,
    ) -> String {
        let mut function = Self { line_info, ..Self::new(layout, kernel, force_lockstep) };
        function.signature(variant);
        function.declare_memories();
        if function.can_fault {
            function.line("bool failed = false;");
        }
        function.declare_block();
        if function.block.lockstep {
            function.lockstep_region(kernel.body());
        } else {
            function.region(kernel.body(), Some(Label::RETURN));
        }
        function.finish()
    }

    /// Closes the function, and gives its text.
    pub(super) fn finish(mut self) -> String {
        self.line("}");
        self.text
    }

    /// Appends a line, indented by its braces.
    pub(super) fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
        self.depth += usize::from(line.ends_with('{'));
    }

    fn signature(&mut self, variant: Variant) {
        let kernel = self.kernel;
        let in_buffer = self.layout.launch_in_buffer;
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
        params.push(
            if in_buffer { "global const Launch *in_buffer" } else { "Launch launch" }.into(),
        );
        let reports = self.can_fault || self.layout.reports.prints();
        params.extend(reports.then(|| "global Status *status".into()));
        if let Some([x, y, z]) = kernel.block() {
            emit!(self, "__attribute__((reqd_work_group_size({x}, {y}, {z})))");
        }
        emit!(self, "kernel void {}(\n    {}\n) {{", variant.entry(), params.join(",\n    "));
        if in_buffer {
            self.line("const Launch launch = *in_buffer;");
        }
        if kernel.block().is_none() && variant != Variant::Interior {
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
        self.assign_params(target, &region.args);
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
    pub(super) fn assign_params(&mut self, label: Label, args: &[Value]) {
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

    #[deny(clippy::wildcard_enum_match_arm, reason = "a new instruction must not be dropped")]
    pub(super) fn inst(&mut self, inst: &Inst) {
        match *inst {
            Inst::Let(_, Pure::Const(_)) => {}
            Inst::Let(value, ref op) => self.define(value, &self.expression(op)),
            Inst::Load { result, ref at } => self.load(inst, at, result),
            Inst::Store { ref at, value } => self.store(inst, at, value),
            Inst::Atomic { result, op, ref at, value } => self.atomic(inst, op, at, value, result),
            Inst::CompareSwap { result, ref at, expected, value } => {
                self.compare_swap(inst, at, [expected, value], result);
            }
            Inst::Barrier { .. } => {
                self.line("BARRIER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            }
            Inst::Shuffle { result, mode, value, lane, site } => {
                self.note_line(site);
                self.shuffle(result, mode, value, lane);
            }
            Inst::Ballot { result, condition, site } => {
                self.note_line(site);
                self.ballot(result, condition);
            }
            Inst::Assert { condition, site, .. } => self.assert(inst, condition, site),
            Inst::Print { site, .. } => self.print(inst, site),
            Inst::If { condition, ref then, ref otherwise, end } => {
                self.construct(end, |this| this.if_else(condition, then, otherwise, end));
            }
            Inst::Loop { head, ref init, ref body, end } => {
                self.construct(end, |this| this.loop_(head, init, body, end));
            }
            Inst::Block { ref body, end } => self.construct(end, |this| {
                this.line("{");
                this.region(body, Some(end));
            }),
        }
    }

    /// Writes a construct, of which `open` writes all but the last brace.
    fn construct(&mut self, end: Label, open: impl FnOnce(&mut Self)) {
        let results = self.kernel.label(end);
        if !results.iter().all(|&result| self.block.is_declared(result)) {
            self.declare(results);
        }
        open(self);
        self.line("}");
        self.label(end);
    }

    fn if_else(&mut self, condition: Value, then: &Region, otherwise: &Region, end: Label) {
        emit!(self, "if ({}) {{", self.name(condition));
        self.region(then, Some(end));
        if !(otherwise.insts.is_empty() && otherwise.target == end && otherwise.args.is_empty()) {
            self.line("} else {");
            self.region(otherwise, Some(end));
        }
    }

    fn loop_(&mut self, head: Label, init: &[Value], body: &Region, end: Label) {
        for (&param, &init) in self.kernel.label(head).iter().zip(init) {
            emit!(self, "{} {param:?} = {};", c_type(self.kernel.ty(param)), self.name(init));
        }
        let is_collective = body.insts.iter().any(Inst::is_collective);
        self.line(if self.can_fault && !is_collective {
            "while (!failed) {"
        } else {
            "for (;;) {"
        });
        if self.can_fault && is_collective {
            self.vote();
        }
        // `continue` would skip the `END_OF_TRIP`.
        let labels = [(!is_collective).then_some(head), Some(end)];
        let outer = std::mem::replace(&mut self.innermost, labels);
        self.region(body, Some(head));
        self.innermost = outer;
        self.label(head);
        if is_collective {
            self.line("END_OF_TRIP;");
        }
    }

    fn label(&mut self, label: Label) {
        if self.named[label.index()] {
            emit!(self, "{label:?}:;");
        }
    }
}
