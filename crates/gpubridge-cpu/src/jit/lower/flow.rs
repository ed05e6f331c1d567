//! Control flow: real jumps where the lanes agree, and masks where they do not.
//!
//! Lanes that jump to a label that *gathers* leave their values there and wait. Control then goes
//! to the innermost place where other lanes may be waiting, and from there outwards until it finds
//! some. A label that does not gather is reached by all its lanes at once, with a real jump.

use gpubridge_ir::{BinaryOp::*, Inst, Kernel, Label, Pure, Region, Type, UnaryOp, Value};

use super::Lowerer;
use crate::jit::gang::{Form, Val};
use crate::jit::lir::{self, Op, Regs, Test};
use crate::jit::shape::Shape;

/// An arm with at most this many pure instructions is run even if no lane takes it.
const UNTESTED_ARM: usize = 4;

/// A label around the code being lowered, or the end of an arm that only some lanes take.
pub(super) struct Scope {
    label: Option<Label>,
    code: lir::Label,
    gathers: bool,
    is_loop: bool,
    /// The label's parameters and, last, its mask if it needs one.
    params: Vec<Val>,
    /// The mask that it has otherwise: every lane that entered gets there.
    entry: Option<Val>,
    /// Whether any lane can be waiting yet.
    occupied: bool,
}

impl Lowerer<'_> {
    pub(super) fn body(&mut self) {
        self.open(Label::RETURN, Some(self.mask), Shape::Varying, false);
        self.region(self.kernel.body());
        let scope = self.scopes.pop().expect("just opened");
        self.g.bind(scope.code);
    }

    pub(super) fn region(&mut self, region: &Region) {
        if region.insts.iter().all(|inst| self.inst(inst)) {
            self.mark(region.site);
            self.jump(region, self.mask);
        }
    }

    /// Lowers an instruction, and says whether any lane can get past it.
    pub(super) fn inst(&mut self, inst: &Inst) -> bool {
        let Some(end) = inst.end() else {
            self.step(inst);
            return true;
        };
        match (inst, as_guard(self.kernel, inst)) {
            (_, Some((condition, arm))) => {
                let reasons = if arm.insts.is_empty() {
                    self.reasons(condition, true)
                } else {
                    vec![(condition, true)]
                };
                reasons.into_iter().for_each(|(reason, truth)| self.guard(reason, truth, arm));
            }
            (Inst::If { condition, then, otherwise, .. }, _) => {
                self.branch(inst, *condition, [then, otherwise], end)
            }
            (Inst::Loop { head, init, body, .. }, _) => self.repeat(inst, *head, init, body, end),
            _ => {
                self.open_end(inst, end, true);
                inst.regions().for_each(|body| self.region(body));
                self.close();
            }
        }
        let reached = inst.regions().any(|region| region.jumps_to(end) > 0);
        if !reached {
            // The code must still go somewhere.
            self.pass_on();
        }
        reached
    }

    /// Whether lanes can leave `inst` early for a label outside it, or for `also`, while others stay.
    fn leaks(&self, inst: &Inst, also: Option<Label>) -> bool {
        let mut leaks = false;
        inst.regions().for_each(|region| {
            region.walk_regions(&mut |region| {
                let outside = Some(region.target) == also
                    || self.scopes.iter().any(|scope| scope.label == Some(region.target));
                leaks |= outside && self.shapes.gathers(region.target);
            });
        });
        leaks
    }

    /// The form for masks within `inst`: bits, unless vector comparisons decide its branches.
    fn mask_shape(&self, inst: &Inst) -> Shape {
        let by_vectors = |inst: &Inst| matches!(inst, Inst::If { condition, .. } if self.shapes.of(*condition) == Shape::Varying);
        let mut any = by_vectors(inst) || matches!(self.mask.form, Form::Vector(_));
        inst.regions().for_each(|region| region.walk(&mut |inst| any |= by_vectors(inst)));
        if any { Shape::Varying } else { Shape::Bits }
    }

    pub(super) fn fresh_params(&mut self, label: Label, mask: Option<Shape>) -> Vec<Val> {
        let params = self
            .kernel
            .label(label)
            .iter()
            .map(|&param| (self.kernel.ty(param), self.shapes.of(param)));
        params
            .chain(mask.map(|shape| (Type::Bool, shape)))
            .map(|(ty, shape)| self.g.fresh(ty, shape))
            .collect()
    }

    fn open_end(&mut self, inst: &Inst, end: Label, clear: bool) {
        let entry = (!self.leaks(inst, None)).then_some(self.mask);
        self.open(end, entry, self.mask_shape(inst), clear);
    }

    /// Begins the scope of a label. `clear` gives its parameters a value, which they need unless
    /// the first jump to it is sure to run.
    fn open(&mut self, label: Label, entry: Option<Val>, mask: Shape, clear: bool) {
        let gathers = self.shapes.gathers(label);
        let params = self.fresh_params(label, entry.is_none().then_some(mask));
        let code = self.g.label(if gathers { &[] } else { &params });
        for &param in params.iter().filter(|_| gathers && clear) {
            self.assign(param, Val { ty: param.ty, form: Form::Const(0) });
        }
        self.scopes.push(Scope {
            label: Some(label),
            code,
            gathers,
            is_loop: false,
            params,
            entry,
            occupied: false,
        });
    }

    fn assign(&mut self, to: Val, value: Val) {
        let sources = self.g.registers_as(value, to);
        for (to, source) in self.g.registers_as(to, to).into_iter().zip(sources) {
            self.g.lir.push(Op::Copy, Some(to), &[source]);
        }
    }

    /// Ends the innermost scope, places its label, and gives the values there.
    fn arrive(&mut self) -> (Label, Vec<Val>) {
        let Scope { label, code, gathers, mut params, entry, .. } =
            self.scopes.pop().expect("one is open");
        let label = label.expect("arms close themselves");
        self.g.bind(code);
        if gathers {
            // Fresh registers, which unlike these are written once.
            let copies = params
                .iter()
                .map(|param| (param.ty, shape_of(param.form)))
                .map(|(ty, shape)| self.g.fresh(ty, shape));
            let copies: Vec<Val> = copies.collect();
            copies.iter().zip(&params).for_each(|(&copy, &param)| self.assign(copy, param));
            params = copies;
        }
        self.mask = entry.or_else(|| params.pop()).expect("it has one or the other");
        if gathers && entry.is_none() {
            self.pass_on_if_idle();
        }
        (label, params)
    }

    fn close(&mut self) {
        let (label, values) = self.arrive();
        self.bind_params(label, &values);
    }

    pub(super) fn bind_params(&mut self, label: Label, values: &[Val]) {
        self.kernel
            .label(label)
            .iter()
            .zip(values)
            .for_each(|(param, &value)| self.values[param.index()] = value);
    }

    /// The innermost place where lanes may be waiting.
    fn waiting(&self) -> lir::Label {
        self.scopes.iter().rfind(|scope| scope.gathers).unwrap_or(&self.scopes[0]).code
    }

    fn pass_on(&mut self) {
        self.g.jump(self.waiting(), &[], &[]);
    }

    fn pass_on_if_idle(&mut self) {
        let idle = self.g.test_lanes(false, self.mask);
        self.g.branch(idle, self.waiting(), &[]);
    }

    fn scope_of(&self, label: Label) -> usize {
        self.scopes.iter().rposition(|scope| scope.label == Some(label)).expect("verified")
    }

    /// What a region's jump passes: its arguments, and the mask if the label takes one.
    fn passed(&self, region: &Region) -> Vec<Val> {
        let mask = self.scopes[self.scope_of(region.target)].entry.is_none().then_some(self.mask);
        region.args.iter().map(|&arg| self.value(arg)).chain(mask).collect()
    }

    /// Lowers a region's jump. Values may be left at the label for more lanes than take the jump,
    /// namely `cover`, as long as none of those has arrived yet.
    fn jump(&mut self, region: &Region, cover: Val) {
        let scope = &self.scopes[self.scope_of(region.target)];
        if scope.gathers {
            self.deposit(region, cover);
            return self.pass_on();
        }
        self.g.jump(scope.code, &self.passed(region), &scope.params);
    }

    fn deposit(&mut self, region: &Region, cover: Val) {
        let depth = self.scope_of(region.target);
        let repeats = self.scopes[depth + 1..].iter().any(|scope| scope.is_loop);
        let occupied = std::mem::replace(&mut self.scopes[depth].occupied, true) || repeats;
        let params = self.scopes[depth].params.clone();
        for (i, (param, value)) in params.into_iter().zip(self.passed(region)).enumerate() {
            match param.form {
                _ if !occupied => self.assign(param, value),
                _ if i == region.args.len() => {
                    self.merge(param, Op::Binary(Or, Type::Bool), None, value)
                }
                Form::Vector(_) if param.ty != Type::Bool && cover != Val::TRUE => {
                    self.merge(param, Op::Select(param.ty), Some(cover), value);
                }
                _ => {
                    let merged =
                        if param.is_uniform() { value } else { self.g.select(cover, value, param) };
                    self.assign(param, merged);
                }
            }
        }
    }

    /// Sets `param` to `op(mask, value, param)` in place, which keeps it in one register in a loop.
    fn merge(&mut self, param: Val, op: Op, mask: Option<Val>, value: Val) {
        let mask = mask.map(|mask| self.g.spread_mask(mask, param.ty.size() == 8));
        let values = self.g.registers_as(value, param);
        for (i, (own, value)) in
            self.g.registers_as(param, param).into_iter().zip(values).enumerate()
        {
            let args: Regs = match mask {
                Some(mask) => [mask.part(i), value, own].into_iter().collect(),
                None => [own, value].into_iter().collect(),
            };
            self.g.lir.push(op, Some(own), &args);
        }
    }

    /// The test of whether `condition` has this truth in any running lane.
    pub(super) fn test_where(&mut self, condition: Value, truth: bool) -> (Test, Regs) {
        if self.value(condition).is_uniform() {
            return self.g.test_lanes(truth, self.value(condition));
        }
        let lanes = self.lanes_where(condition, truth);
        self.g.test_lanes(true, lanes)
    }

    /// The running lanes in which `condition` has this truth.
    pub(super) fn lanes_where(&mut self, condition: Value, truth: bool) -> Val {
        match self.definitions[condition.index()] {
            Some(&Pure::Unary(UnaryOp::Not, inner)) => self.lanes_where(inner, !truth),
            _ if truth => self.g.binary(And, self.mask, self.value(condition)),
            _ => self.g.and_not(self.mask, self.value(condition)),
        }
    }

    fn branch(
        &mut self,
        inst: &Inst,
        condition: Value,
        arms @ [then, otherwise]: [&Region; 2],
        end: Label,
    ) {
        let entry = self.mask;
        if self.shapes.of(condition) != Shape::Uniform {
            let masks = [true, false].map(|truth| self.lanes_where(condition, truth));
            // An empty arm goes first: it only sets the values that the other may replace.
            let first = usize::from(otherwise.insts.is_empty());
            let sure = arms[first].target == end && !self.needs_test(arms[first], masks[first]);
            self.open_end(inst, end, !sure);
            self.arm(arms[first], masks[first], Some(entry));
            self.arm(arms[1 - first], masks[1 - first], None);
            self.pass_on();
        } else if let [Inst::Assert { condition: never, ref args, site }] = otherwise.insts[..]
            && self.definitions[never.index()] == Some(&Pure::Const(false.into()))
        {
            // An arm that only panics need not be jumped over.
            self.assert(condition, args, site);
            self.open_end(inst, end, true);
            self.region(then);
        } else {
            self.open_end(inst, end, true);
            let (second, test) = (self.g.label(&[]), self.test_where(condition, false));
            self.g.branch(test, second, &[]);
            self.region(then);
            self.g.bind(second);
            self.mask = entry;
            self.region(otherwise);
        }
        self.close();
    }

    /// Splits "`condition` has this truth" into reasons of which any one is enough, where that sets
    /// apart one that all lanes share, and so needs no mask.
    pub(super) fn reasons(&self, mut condition: Value, mut truth: bool) -> Vec<(Value, bool)> {
        let is_uniform = |value| self.shapes.of(value) == Shape::Uniform;
        let mut reasons = Vec::new();
        loop {
            match self.definitions[condition.index()] {
                Some(&Pure::Unary(UnaryOp::Not, inner)) => (condition, truth) = (inner, !truth),
                Some(&Pure::Binary(op @ (And | Or), a, b))
                    if truth == (op == Or) && (is_uniform(a) || is_uniform(b)) =>
                {
                    let (shared, other) = if is_uniform(b) { (b, a) } else { (a, b) };
                    reasons.push((shared, truth));
                    condition = other;
                }
                _ => return [reasons, vec![(condition, truth)]].concat(),
            }
        }
    }

    /// Sends the lanes in which `condition` has this truth through `arm`, which leaves.
    fn guard(&mut self, condition: Value, truth: bool, arm: &Region) {
        let entry = self.mask;
        match self.shapes.of(condition) {
            shape if shape != Shape::Uniform => {
                let [leaving, staying] =
                    [truth, !truth].map(|truth| self.lanes_where(condition, truth));
                self.arm(arm, leaving, Some(entry));
                self.mask = staying;
                self.pass_on_if_idle();
            }
            _ if arm.insts.is_empty() && !self.shapes.gathers(arm.target) => {
                let scope = &self.scopes[self.scope_of(arm.target)];
                let (code, args) = (scope.code, self.g.arguments(&self.passed(arm), &scope.params));
                let test = self.test_where(condition, truth);
                self.g.branch(test, code, &args);
            }
            _ => {
                let (after, test) = (self.g.label(&[]), self.test_where(condition, !truth));
                self.g.branch(test, after, &[]);
                self.region(arm);
                self.g.bind(after);
                self.mask = entry;
            }
        }
    }

    /// Whether an arm must be skipped, or is worth skipping, when no lane takes it.
    fn needs_test(&self, arm: &Region, mask: Val) -> bool {
        let is_cheap = |inst: &Inst| matches!(inst, Inst::Let(_, op) if !matches!(op, Pure::Binary(Div | Rem, ..) | Pure::Unary(UnaryOp::Sqrt, _)));
        let blends_by_bits = matches!(mask.form, Form::Bits(_))
            && !arm.args.is_empty()
            && self.scopes.last().is_some_and(|scope| scope.is_loop);
        arm.insts.len() > UNTESTED_ARM || !arm.insts.iter().all(is_cheap) || blends_by_bits
    }

    /// Lowers an arm that only the lanes of `mask` take. The first of two may `cover` both's lanes.
    fn arm(&mut self, arm: &Region, mask: Val, cover: Option<Val>) {
        self.mask = mask;
        if !self.needs_test(arm, mask) {
            arm.insts.iter().for_each(|inst| self.step(inst));
            return self.deposit(arm, cover.unwrap_or(mask));
        }
        let code = self.g.label(&[]);
        self.scopes.push(Scope {
            label: None,
            code,
            gathers: true,
            is_loop: false,
            params: Vec::new(),
            entry: None,
            occupied: false,
        });
        self.pass_on_if_idle();
        self.region(arm);
        self.scopes.pop();
        self.g.bind(code);
    }

    fn repeat(&mut self, inst: &Inst, head: Label, init: &[Value], body: &Region, end: Label) {
        let (thins, shape) = (self.leaks(inst, Some(end)), self.mask_shape(inst));
        self.open_end(inst, end, true);
        let params = self.fresh_params(head, thins.then_some(shape));
        let args: Vec<Val> = init.iter().map(|&arg| self.value(arg)).chain([self.mask]).collect();
        let top = self.g.label(&params);
        if let Some(trip) = thins.then(|| self.plan_trip(head, body)).flatten() {
            self.coherent_trips(&trip, (head, body), &args, (top, &params));
        } else if let Some(count) = self.plan_count(head, body).filter(|_| !thins) {
            self.counted_trips(&count, (head, body), &args, (top, &params));
        } else {
            self.g.jump(top, &args, &params);
        }
        self.g.bind(top);
        self.bind_params(head, &params);
        if thins {
            self.mask = params[init.len()];
        }
        // Jumps to the head meet at the bottom, from where one goes back up.
        self.open(head, (!thins).then_some(self.mask), shape, true);
        self.scopes.last_mut().expect("just opened").is_loop = true;
        self.region(body);
        let (_, mut args) = self.arrive();
        args.push(self.mask);
        super::units::stop_if_asked(self.g);
        self.g.jump(top, &args, &params);
        self.close();
    }
}

/// The condition and the arm of an `if` whose first arm leaves, and whose second does nothing.
pub(super) fn as_guard<'k>(kernel: &Kernel, inst: &'k Inst) -> Option<(Value, &'k Region)> {
    let Inst::If { condition, then, otherwise, end } = inst else { return None };
    let idle =
        otherwise.insts.is_empty() && otherwise.target == *end && kernel.label(*end).is_empty();
    (idle && then.jumps_to(*end) == 0).then_some((*condition, then))
}

pub(super) fn shape_of(form: Form) -> Shape {
    match form {
        Form::Const(_) | Form::Scalar(_) | Form::Splat(_) => Shape::Uniform,
        Form::Linear(_, stride) => Shape::Linear(stride),
        Form::Bits(_) => Shape::Bits,
        Form::Vector(_) => Shape::Varying,
    }
}
