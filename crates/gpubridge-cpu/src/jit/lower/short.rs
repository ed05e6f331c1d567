//! Lanes of 16 bits, which double the work of each instruction, for kernels on bytes.
//!
//! It is the values' ranges that count, not their types: a filter that sums pixels in a `u32` fits.
//! A value here has half as many parts as usual, and is always exact in its lanes.

use gpubridge_ir::{Access, BinaryOp, BinaryOp::*, Inst, Pure, Type, Value};

use super::Lowerer;
use crate::jit::gang::{Form, Val};
use crate::jit::lir::{Address, Class, Op};
use crate::jit::shape::Shape;

const MOST: u64 = u16::MAX as u64;

/// The most that `op` can give before it wraps, from the most that its operands can be.
fn ceiling(op: BinaryOp, a: u64, b: u64) -> Option<u64> {
    Some(match op {
        Add => a + b,
        Sub => u64::MAX,
        Mul => a * b,
        And | Min => a.min(b),
        Max => a.max(b),
        Or | Xor => (a.max(b) + 1).next_power_of_two() - 1,
        Shl => a << b.min(32),
        Shr => a >> b.min(32),
        _ => return None,
    })
}

impl Lowerer<'_> {
    /// Whether the instruction needs vectors.
    pub(super) fn is_varying(&self, inst: &Inst) -> bool {
        let varies = |value: Value| matches!(self.shapes.of(value), Shape::Varying | Shape::Bits);
        if self.segment.decides(inst) {
            return false;
        }
        let is_pure = matches!(inst, Inst::Let(..));
        let mut any = inst.result().is_some_and(varies);
        inst.operands(|&operand| any |= !is_pure && self.shapes.of(operand) != Shape::Uniform);
        any
    }

    /// The most that each value can be, if all that vary fit and have such instructions.
    pub(super) fn plan_short(&self) -> Option<Vec<u64>> {
        let kernel = self.kernel;
        let mut most = vec![u64::MAX; kernel.value_count()];
        let mut fits = self.g.vectors.is_multiple_of(2) && self.target.vector_access;
        kernel.body().walk_regions(&mut |region| {
            fits &= region.args.iter().all(|&arg| self.shapes.of(arg) == Shape::Uniform)
        });
        kernel.body().walk(&mut |inst| {
            let known = self.short_ceiling(inst, &most).filter(|&most| most <= MOST);
            if self.is_varying(inst) {
                fits &= known.is_some();
            }
            if let Some(value) =
                inst.result().filter(|&value| !matches!(self.shapes.of(value), Shape::Linear(_)))
            {
                let ty = kernel.ty(value);
                most[value.index()] =
                    known.unwrap_or(if ty.is_unsigned() { ty.mask() } else { u64::MAX });
            }
        });
        fits.then_some(most)
    }

    fn short_ceiling(&self, inst: &Inst, most: &[u64]) -> Option<u64> {
        let of = |value: Value| Some(most[value.index()]).filter(|&most| most <= MOST);
        let plain = |at: &Access| {
            let ty = self.kernel.memory(at.memory).ty;
            (ty.is_unsigned() && self.pointers.contains_key(&(at.memory, at.index)))
                .then_some(ty.mask())
        };
        let (value, exact) = match *inst {
            Inst::Load { ref at, .. } => return plain(at),
            Inst::Store { ref at, value } => return of(value).and(plain(at)),
            Inst::Let(value, Pure::Const(constant)) => (value, constant.extended() as u64),
            Inst::Let(value, Pure::Cast(_, a)) => (value, of(a)?),
            Inst::Let(value, Pure::Binary(op, a, b)) => {
                let is_count = matches!(self.definitions[b.index()], Some(Pure::Const(_)))
                    && of(b)? < self.kernel.ty(a).bits().min(16).into();
                (
                    value,
                    ceiling(op, of(a)?, of(b)?).filter(|_| is_count || !matches!(op, Shl | Shr))?,
                )
            }
            _ => return None,
        };
        match self.kernel.ty(value) {
            ty if ty.is_unsigned() => Some(exact.min(ty.mask())),
            ty => Some(exact).filter(|&exact| ty.is_int() && exact <= ty.mask() >> 1),
        }
    }

    /// An operand in vectors: a uniform one fills both halves of each 32 bits.
    fn short(&mut self, value: Value) -> Val {
        let value = self.value(value);
        if !value.is_scalar() {
            return value;
        }
        let both = self.g.binary_with(Mul, value.retyped(Type::U32), 0x1_0001);
        self.g.spread(both)
    }

    fn each_short(&mut self, op: Op, args: [Val; 2]) -> Val {
        let first =
            self.g.repeat(Class::Vector, self.g.vectors / 2, |i| (op, args.map(|arg| arg.part(i))));
        Val { ty: Type::U16, form: Form::Vector(first) }
    }

    pub(super) fn step_short(&mut self, inst: &Inst) {
        let most =
            |value: Value| self.ceilings.as_ref().map_or(u64::MAX, |most| most[value.index()]);
        let (result, exact) = match *inst {
            Inst::Let(_, Pure::Cast(_, a)) => (self.value(a), most(a)),
            Inst::Let(_, Pure::Binary(op, a, b)) => {
                let exact = ceiling(op, most(a), most(b)).expect("it was planned");
                let second = match (op, self.value(b).known()) {
                    (Shl | Shr, Some(count)) => {
                        Val { ty: Type::U16, form: Form::Splat(self.g.lir.immediate(count)) }
                    }
                    _ => self.short(b),
                };
                let op = if matches!(op, And | Or | Xor) {
                    Op::Binary(op, Type::U32)
                } else {
                    Op::Short(op)
                };
                let args = [self.short(a), second];
                (self.each_short(op, args), exact)
            }
            _ => return self.access_short(inst),
        };
        let value = inst.result().expect("it is pure");
        self.values[value.index()] = if self.kernel.ty(value) == Type::U8 && exact > 0xff {
            let low = self.g.spread(Val::constant(0x00ff_00ffu32));
            self.each_short(Op::Binary(And, Type::U32), [result, low])
        } else {
            result
        };
    }

    fn access_short(&mut self, inst: &Inst) {
        let at = inst.access().expect("it was planned");
        let (size, pointer) =
            (self.kernel.memory(at.memory).ty.size(), self.pointers[&(at.memory, at.index)].base);
        let (place, step) =
            ([self.g.int(pointer), self.g.int(self.thread)], 2 * self.g.features.width * size);
        // Two-byte elements fill the lanes as they are, so they move as whole vectors.
        let part =
            |i: usize| Address { ty: Type::U32, scale: size as u8, offset: (i * step) as i32 };
        let [load, store]: [fn(Address) -> Op; 2] =
            if size == 1 { [Op::LoadBytes, Op::StoreBytes] } else { [Op::Load, Op::Store] };
        if let Inst::Store { value, .. } = *inst {
            let value = self.short(value);
            (0..self.g.vectors / 2).for_each(|i| {
                self.g.lir.push(store(part(i)), None, &[place[0], place[1], value.part(i)])
            });
        } else if let Some(result) = inst.result() {
            let first =
                self.g.repeat(Class::Vector, self.g.vectors / 2, |i| (load(part(i)), place));
            self.values[result.index()] = Val { ty: Type::U16, form: Form::Vector(first) };
        }
    }
}
