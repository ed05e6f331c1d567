//! Control flow. A label's parameters are registers, which each jump to it assigns.

use gpubridge_abstractions::ir::{Inst, Kernel, Label, Region, Value};

use super::function::Function;
use super::writer::{Mark, Operand, emit};

impl<'a> Function<'a> {
    /// Writes what one thread runs. It then goes on at `next`, or ends.
    pub(super) fn body(&mut self, kernel: &'a Kernel, next: Option<Mark>) {
        self.begin(kernel);
        self.marks[Label::RETURN.index()] = next;
        let insts = &kernel.body().insts;
        let (together, alone) =
            insts.split_at(insts.iter().rposition(Inst::is_collective).map_or(0, |last| last + 1));
        self.watch_faults(together);
        together.iter().for_each(|inst| self.inst(inst));
        self.part_ways();
        alone.iter().for_each(|inst| self.inst(inst));
        self.jump(Label::RETURN, &[]);
    }

    pub(super) fn region(&mut self, region: &Region) {
        region.insts.iter().for_each(|inst| self.inst(inst));
        self.locate(region.site);
        self.jump(region.target, &region.args);
    }

    pub(super) fn inst(&mut self, inst: &Inst) {
        if let Some(&(result, value)) =
            self.known.iter().find(|known| inst.result() == Some(known.0))
        {
            self.set(result, value);
            return self.guarded(inst, |_| {});
        }
        match *inst {
            Inst::Let(result, ref op) => {
                let value = self.pure(result, op);
                self.set(result, value);
            }
            Inst::If { end, .. } | Inst::Loop { end, .. } | Inst::Block { end, .. } => {
                let after = self.declare(end, "end");
                self.construct(inst);
                self.w.place(after);
            }
            Inst::Barrier { site } => {
                self.locate(site);
                emit!(self.w, "bar.sync 0");
            }
            Inst::Shuffle { result, mode, value, lane, site } => {
                self.locate(site);
                let other = self.shuffle(mode, value, lane);
                self.set(result, other);
            }
            Inst::Ballot { result, condition, site } => {
                self.locate(site);
                let votes = self.ballot(self.held(condition));
                self.set(result, votes);
            }
            Inst::Assert { .. } => self.guarded(inst, |_| {}),
            Inst::Print { site, .. } => self.print(inst, site),
            _ => self.access(inst),
        }
    }

    fn construct(&mut self, inst: &Inst) {
        match inst {
            Inst::If { condition, then, otherwise, .. } => {
                let condition = self.held(*condition);
                let is_bare = |arm: &Region| arm.insts.is_empty() && arm.args.is_empty();
                let arms = [(then, "", otherwise), (otherwise, "!", then)];
                if let Some((bare, not, other)) = arms.into_iter().find(|(arm, ..)| is_bare(arm)) {
                    self.locate(bare.site);
                    let leave = self.branch(bare.target);
                    emit!(self.w, "@{not}{condition} {leave}");
                    return self.region(other);
                }
                let second = self.w.mark("else");
                emit!(self.w, "@!{condition} bra {second}");
                self.region(then);
                self.w.place(second);
                self.region(otherwise);
            }
            Inst::Loop { .. } => self.repeat(inst),
            _ => inst.regions().for_each(|body| self.region(body)),
        }
    }

    /// Gives a label its mark, and its parameters their registers.
    pub(super) fn declare(&mut self, label: Label, name: &'static str) -> Mark {
        for &param in self.kernel.label(label) {
            let register = self.w.register(self.kept_as(param));
            self.set(param, register);
        }
        *self.marks[label.index()].insert(self.w.mark(name))
    }

    /// Assigns all of a label's parameters at once.
    pub(super) fn pass(&mut self, label: Label, args: &[Operand]) {
        let params = self.kernel.label(label).iter();
        let (types, to): (Vec<_>, Vec<_>) =
            params.map(|&p| (self.kept_as(p), self.held(p))).unzip();
        self.w.assign_all(&types, &to, args);
    }

    /// The instruction that goes to a label.
    fn branch(&self, label: Label) -> String {
        self.marks[label.index()].map_or("ret".into(), |mark| format!("bra {mark}"))
    }

    pub(super) fn jump(&mut self, label: Label, args: &[Value]) {
        let args = self.arguments(label, args);
        self.pass(label, &args);
        let branch = self.branch(label);
        emit!(self.w, "{branch}");
    }
}
