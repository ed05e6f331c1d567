//! Memories, and the instructions that touch them, assert or print.

use gpubridge_abstractions::ir::{
    Access, AtomicOp, Inst, Kernel, Memory, Reports, Scalar, Site, Space, Type, Value,
};

use super::expr::{c_type, from_bits, literal, numeric_type};
use super::flow::{Function, emit};

/// For each memory, whether its floats are declared as integers. OpenCL's atomics take integers,
/// and C forbids touching one object as both. Tables are packed into arrays of integers.
pub(super) fn held_as_bits(kernel: &Kernel) -> Vec<bool> {
    let mut as_bits: Vec<_> =
        kernel.memories().map(|(_, info)| matches!(info.space, Space::Table(_))).collect();
    kernel.body().walk(&mut |inst| {
        if let Inst::Atomic { at, .. } = inst {
            as_bits[at.memory.index()] = true;
        }
    });
    as_bits
}

impl Function<'_> {
    /// The C type of a memory's elements.
    pub(super) fn element(&self, memory: Memory) -> &'static str {
        let ty = self.kernel.memory(memory).ty;
        c_type(if ty.is_float() && !self.as_bits[memory.index()] { ty } else { ty.unsigned() })
    }

    pub(super) fn len(&self, memory: Memory) -> String {
        let info = self.kernel.memory(memory);
        match info.space {
            Space::Buffer(i) => format!("launch.len{i}"),
            Space::Shared(_) | Space::Local(_) | Space::Table(_) => {
                literal(Scalar::from(info.fixed_len().unwrap_or(0)))
            }
        }
    }

    pub(super) fn declare_memories(&mut self) {
        let mut table_ends = [0; 4];
        for (memory, info) in self.kernel.memories() {
            let ty = self.element(memory);
            match info.space {
                Space::Buffer(i) => emit!(self, "{memory:?} += launch.offset{i};"),
                Space::Shared(len) => emit!(self, "local {ty} {memory:?}[{}];", len.max(1)),
                // Reading an unwritten element would let the compiler assume anything of it.
                Space::Local(len) => emit!(self, "{ty} {memory:?}[{}] = {{0}};", len.max(1)),
                Space::Table(ref bits) if bits.is_empty() => {
                    emit!(self, "constant {ty} *{memory:?} = 0;");
                }
                Space::Table(ref bits) => {
                    let end = &mut table_ends[info.ty.size().ilog2() as usize];
                    emit!(
                        self,
                        "constant {ty} *{memory:?} = (constant {ty} *){ty}_tables + {end};"
                    );
                    *end += bits.len();
                }
            }
        }
    }

    /// With line information, notes the user's line. File names are the user's text, and stay out.
    pub(super) fn note_line(&mut self, site: Site) {
        let line = self.kernel.site(site).line;
        if self.line_info && line > 0 {
            emit!(self, "// line {line}");
        }
    }

    pub(super) fn assert(&mut self, inst: &Inst, condition: Value, site: Site) {
        self.note_line(site);
        emit!(self, "if (!{}) {{", self.name(condition));
        self.line("failed = true;");
        emit!(self, "if (claim(status, {})) {{", self.report_number(inst));
        self.send_values(inst, "status->values", 0);
    }

    pub(super) fn print(&mut self, inst: &Inst, site: Site) {
        self.note_line(site);
        self.line("{");
        emit!(self, "global ulong *line = log_line(status, {});", self.layout.reports.line_words());
        self.line("if (line) {");
        emit!(self, "line[0] = {};", self.report_number(inst));
        self.send_values(inst, "line", 1);
    }

    fn report_number(&self, inst: &Inst) -> usize {
        self.layout.reports.number(self.kernel, inst)
    }

    /// Stores the values of a report in `words` from `first` on, and closes the report's two braces.
    fn send_values(&mut self, inst: &Inst, words: &str, first: usize) {
        for (i, &value) in (first..).zip(Reports::values(inst)) {
            emit!(self, "{words}[{i}] = {};", self.bits(value));
        }
        self.line("}");
        self.line("}");
    }

    /// Starts an access. Every use of the element must stand under the check, if there is one.
    fn place(&mut self, inst: &Inst, at: &Access) -> Place {
        self.note_line(at.site);
        let (memory, index) = (at.memory, self.name(at.index));
        let ty = self.kernel.memory(memory).ty;
        let check =
            || format!("CHECK({index}, {}, {})", self.len(memory), self.report_number(inst));
        Place {
            element: format!("{memory:?}[{index}]"),
            check: at.checked.then(check),
            as_bits: ty.is_float() && self.as_bits[memory.index()],
            atomic: if ty.size() == 8 { "atom" } else { "atomic" },
        }
    }

    /// A value, as `place` holds it.
    fn stored(&self, place: &Place, value: Value) -> String {
        if place.as_bits { self.bits(value) } else { self.name(value) }
    }

    /// Defines `result` by an expression that reads `place`, or as 0 if the check fails.
    fn define_read(&mut self, result: Value, place: &Place, read: String) {
        let value = match self.kernel.ty(result) {
            Type::Bool => format!("{read} != 0"),
            ty if place.as_bits => from_bits(ty, &read),
            _ => read,
        };
        match &place.check {
            Some(check) => self.define(result, &format!("{check} ? {value} : 0")),
            None => self.define(result, &value),
        }
    }

    pub(super) fn load(&mut self, inst: &Inst, at: &Access, result: Value) {
        let place = self.place(inst, at);
        let read = match self.steering[result.index()] {
            true => format!("{:?}[VARYING({})]", at.memory, self.name(at.index)),
            false => place.element.clone(),
        };
        self.define_read(result, &place, read);
    }

    pub(super) fn store(&mut self, inst: &Inst, at: &Access, value: Value) {
        let place = self.place(inst, at);
        emit!(self, "{}{} = {};", place.if_in_bounds(), place.element, self.stored(&place, value));
    }

    pub(super) fn compare_swap(
        &mut self,
        inst: &Inst,
        at: &Access,
        operands: [Value; 2],
        result: Value,
    ) {
        let place = self.place(inst, at);
        let [expected, value] = operands.map(|operand| self.stored(&place, operand));
        let read = format!("{}_cmpxchg(&{}, {expected}, {value})", place.atomic, place.element);
        self.define_read(result, &place, read);
    }

    pub(super) fn atomic(
        &mut self,
        inst: &Inst,
        op: AtomicOp,
        at: &Access,
        value: Value,
        result: Value,
    ) {
        let place @ Place { element, atomic, .. } = &self.place(inst, at);
        let info = self.kernel.memory(at.memory);
        let space = if matches!(info.space, Space::Shared(_)) { "local" } else { "global" };
        if self.layout.splits_atomics && info.ty.size() == 8 {
            let term = self.name(value);
            return emit!(
                self,
                "{}add_in_halves({space}, &{element}, {term});",
                place.if_in_bounds()
            );
        }
        let call = |name| format!("{atomic}_{name}(&{element}, {})", self.stored(place, value));
        let read = match op {
            AtomicOp::Add | AtomicOp::Min | AtomicOp::Max if place.as_bits => {
                // There is no atomic float arithmetic: guess the old bits until a guess is right.
                let (old, bits) = (format!("old_{result:?}"), self.element(at.memory));
                let (term, term_bits) = (self.name(value), self.bits(value));
                let updated = |from: &str| match op {
                    AtomicOp::Add => format!("as_{bits}({} + {term})", from_bits(info.ty, from)),
                    _ => extreme_of_bits(op, info.ty, [from, &term_bits]),
                };
                emit!(self, "{bits} {old} = 0;");
                emit!(self, "{}for (;;) {{", place.if_in_bounds());
                emit!(self, "const {bits} guess = {old};");
                emit!(self, "{old} = {atomic}_cmpxchg(&{element}, guess, {});", updated("guess"));
                emit!(self, "if ({old} == guess) break;");
                if op != AtomicOp::Add {
                    emit!(self, "if ({old} == {}) break;", updated(&old));
                }
                self.line("}");
                return self.define(result, &from_bits(info.ty, &old));
            }
            AtomicOp::Min | AtomicOp::Max => {
                let pointer = format!("({space} {} *)&{element}", numeric_type(info.ty));
                format!("{atomic}_{}({pointer}, {})", op.name(), self.number(value))
            }
            AtomicOp::Swap => call("xchg"),
            AtomicOp::Add | AtomicOp::And | AtomicOp::Or | AtomicOp::Xor => call(op.name()),
        };
        self.define_read(result, place, read);
    }
}

/// The bits of the lesser or the greater of two floats, or of the one that is not a NaN. It compares
/// integers, since the device may flush subnormals.
fn extreme_of_bits(op: AtomicOp, ty: Type, [a, b]: [&str; 2]) -> String {
    let sign = literal(Scalar::from_bits(ty.unsigned(), 1 << (ty.bits() - 1)));
    let rank = |bits| format!("({bits} & {sign} ? ~{bits} : {bits} | {sign})");
    let is_nan = |bits| format!("isnan({})", from_bits(ty, bits));
    let order = if op == AtomicOp::Min { "<" } else { ">" };
    let a_wins = format!("!{} && {} {order} {}", is_nan(a), rank(a), rank(b));
    format!("({} || ({a_wins}) ? {a} : {b})", is_nan(b))
}

/// The element that an access touches, as C.
struct Place {
    element: String,
    /// An expression that is true if the index is in bounds, and otherwise reports the fault.
    check: Option<String>,
    /// Whether it is a float that is declared as an integer.
    as_bits: bool,
    /// How the names of the atomic functions for its size begin.
    atomic: &'static str,
}

impl Place {
    /// What goes before a statement that uses the element.
    fn if_in_bounds(&self) -> String {
        self.check.as_ref().map(|check| format!("if ({check}) ")).unwrap_or_default()
    }
}
