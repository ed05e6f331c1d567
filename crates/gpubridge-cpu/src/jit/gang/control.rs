//! Small pieces of control flow that the whole gang takes together, and the loop over its lanes
//! that does whatever vectors cannot.

use gpubridge_ir::{BinaryOp::*, Comparison, Type};

use super::{Form, Gang, Val};
use crate::jit::lir::{Address, Class, Label, Op, Place, Reg, Regs, Test};
use crate::jit::shape::Shape;

impl Gang {
    /// A label whose parameters are the registers of these [fresh](Self::fresh) values.
    pub(in crate::jit) fn label(&mut self, params: &[Val]) -> Label {
        let regs = self.arguments(params, params);
        self.lir.label(regs)
    }

    /// The registers that pass `args` to a label with these `params`.
    pub(in crate::jit) fn arguments(&mut self, args: &[Val], params: &[Val]) -> Regs {
        args.iter().zip(params).flat_map(|(&arg, &param)| self.registers_as(arg, param)).collect()
    }

    pub(in crate::jit) fn jump(&mut self, label: Label, args: &[Val], params: &[Val]) {
        let args = self.arguments(args, params);
        self.lir.push(Op::Jump(label), None, &args);
    }

    pub(in crate::jit) fn bind(&mut self, label: Label) {
        self.lir.push(Op::Label(label), None, &[]);
    }

    /// Jumps to `label`, and places it.
    pub(in crate::jit) fn enter(&mut self, label: Label, args: &[Val], params: &[Val]) {
        self.jump(label, args, params);
        self.bind(label);
    }

    /// The test of two scalars.
    pub(in crate::jit) fn test(&mut self, op: Comparison, a: Val, b: Val) -> (Test, Regs) {
        (Test::Compare(op, a.ty), [a, b].into_iter().map(|x| self.int(x)).collect())
    }

    /// The test of whether a condition holds in `any` lane, or else in none.
    pub(in crate::jit) fn test_lanes(&mut self, any: bool, condition: Val) -> (Test, Regs) {
        if let Form::Scalar(reg) = condition.form
            && let Some(&(Test::Compare(op, ty), operands)) = self.comparisons.get(&reg)
        {
            return (
                Test::Compare(if any { op } else { op.inverted() }, ty),
                Regs::from_slice(&operands),
            );
        }
        if !matches!(condition.form, Form::Vector(_)) {
            return self.test(
                if any { Comparison::Ne } else { Comparison::Eq },
                condition,
                Val::constant(0u64),
            );
        }
        let mut masks = self.registers_as(condition, condition);
        while masks.len() > 1 {
            let pair = [masks.remove(0), masks.remove(0)];
            masks.push(self.lir.compute(Op::Binary(Or, Type::Bool), self.class(Type::Bool), &pair));
        }
        (Test::Lanes { any, wide: self.wide_masks }, masks)
    }

    /// Jumps to `label`, passing `args`, if the test holds.
    pub(in crate::jit) fn branch(
        &mut self,
        (test, mut operands): (Test, Regs),
        label: Label,
        args: &[Reg],
    ) {
        operands.extend_from_slice(args);
        self.lir.push(Op::Branch(test, label), None, &operands);
    }

    /// Runs `arm(true)` if the test holds, which should be the rarer case, and else `arm(false)`.
    /// Each gives a value if there is a `kind` of result.
    pub(in crate::jit) fn either(
        &mut self,
        test: (Test, Regs),
        kind: Option<(Type, Shape)>,
        mut arm: impl FnMut(&mut Self, bool) -> Option<Val>,
    ) -> Option<Val> {
        let result = kind.map(|(ty, shape)| self.fresh(ty, shape));
        let (taken, join) = (self.label(&[]), self.label(result.as_slice()));
        self.branch(test, taken, &[]);
        for (holds, next) in [(false, taken), (true, join)] {
            let value = arm(self, holds);
            self.jump(join, value.as_slice(), result.as_slice());
            self.bind(next);
        }
        result
    }

    /// Takes so many bytes of the frame, until `frame_used` is set back, and gives their offset.
    pub(in crate::jit) fn reserve(&mut self, bytes: usize) -> u32 {
        let offset = self.frame_used;
        self.frame_used += bytes.next_multiple_of(64) as u32;
        self.frame_size = self.frame_size.max(self.frame_used);
        offset
    }

    pub(in crate::jit) fn frame(&mut self) -> Reg {
        self.lir.homed(Class::Int, Place::FrameAddress)
    }

    /// Room in the frame for a value of each lane, as a vector holds it.
    fn lane_array(&mut self, ty: Type) -> Address {
        let ty = match ty.size() {
            4 | 8 => ty,
            _ if ty.is_signed() => Type::I32,
            _ => Type::U32,
        };
        Address {
            ty,
            scale: ty.size() as u8,
            offset: self.reserve(self.lanes() * ty.size()) as i32,
        }
    }

    /// Writes the lanes of a value to the frame, where they can be indexed.
    pub(in crate::jit) fn stage(&mut self, value: Val) -> Address {
        let value = if value.ty == Type::Bool { self.cast(Type::U32, value) } else { value };
        let (at, start) = (self.lane_array(value.ty), [self.frame(), self.lir.immediate(0)]);
        self.store_vectors(at, start, value, None, Op::Store);
        at
    }

    fn part_address(&self, at: Address, i: usize) -> Address {
        let bytes = self.lanes() / (self.vectors << (at.ty.size() / 8)) * at.ty.size();
        Address { offset: at.offset + (i * bytes) as i32, ..at }
    }

    /// Loads consecutive elements. With a mask, those of the other lanes are not touched.
    pub(in crate::jit) fn load_vectors(
        &mut self,
        at: Address,
        [base, index]: [Reg; 2],
        mask: Option<Val>,
    ) -> Val {
        let mask = mask.map(|mask| self.spread_mask(mask, at.ty.size() == 8));
        let places: Vec<Address> =
            (0..self.parts(at.ty)).map(|i| self.part_address(at, i)).collect();
        let inst = |i: usize| {
            (
                Op::Load(places[i]),
                [base, index].into_iter().chain(mask.map(|mask| mask.part(i))).collect::<Regs>(),
            )
        };
        Val { ty: at.ty, form: Form::Vector(self.repeat(Class::Vector, places.len(), inst)) }
    }

    /// Stores consecutive elements, as [`load_vectors`](Self::load_vectors) loads them.
    pub(in crate::jit) fn store_vectors(
        &mut self,
        at: Address,
        [base, index]: [Reg; 2],
        value: Val,
        mask: Option<Val>,
        op: fn(Address) -> Op,
    ) {
        let (value, mask) =
            (self.spread(value), mask.map(|mask| self.spread_mask(mask, at.ty.size() == 8)));
        for i in 0..self.parts(at.ty) {
            let args: Regs = [base, index, value.part(i)]
                .into_iter()
                .chain(mask.map(|mask| mask.part(i)))
                .collect();
            self.lir.push(op(self.part_address(at, i)), None, &args);
        }
    }

    /// Loads one element, for all lanes.
    pub(in crate::jit) fn load_one(&mut self, at: Address, place: [Reg; 2]) -> Val {
        match at.ty.is_float() {
            true => Val {
                ty: at.ty,
                form: Form::Splat(self.lir.compute(Op::LoadSplat(at), Class::Vector, &place)),
            },
            false => Val::scalar(at.ty, self.lir.compute(Op::Load(at), Class::Int, &place)),
        }
    }

    /// Stores a uniform value as one element.
    pub(in crate::jit) fn store_one(&mut self, at: Address, [base, index]: [Reg; 2], value: Val) {
        let bits =
            if value.ty.is_float() { self.bitcast(value.ty.unsigned(), value) } else { value };
        let args = [base, index, self.int(bits)];
        self.lir.push(Op::Store(at), None, &args);
    }

    /// Runs `body` for each lane of `mask`, which has some, in order. It gets that lane's `args`
    /// as uniform values and, if there is a type, gives that lane of the result.
    pub(in crate::jit) fn per_lane(
        &mut self,
        mask: Val,
        args: &[Val],
        ty: Option<Type>,
        body: impl FnOnce(&mut Self, &[Val]) -> Option<Val>,
    ) -> Option<Val> {
        if self.is_single {
            return body(self, args);
        }
        let (used, frame) = (self.frame_used, self.frame());
        let needs_staging = |arg: Val| matches!(arg.form, Form::Vector(_) | Form::Bits(_));
        let staged: Vec<_> =
            args.iter().map(|&arg| needs_staging(arg).then(|| self.stage(arg))).collect();
        let results = ty.map(|ty| self.lane_array(ty));

        let (all, left) = (self.bits(mask), self.fresh(Type::U64, Shape::Uniform));
        let head = self.label(&[left]);
        self.enter(head, &[all], &[left]);
        let lane = self.scalar_op(Op::TrailingZeros, Type::U64, &[left]);
        let place = [frame, self.int(lane)];
        let own = args.iter().zip(staged).map(|(&arg, staged)| match (staged, arg.form) {
            (Some(at), _) => self.load_one(at, place).retyped(arg.ty),
            (_, Form::Linear(..)) => self.lane_of(arg, lane),
            _ => arg,
        });
        let own: Vec<Val> = own.collect();
        if let Some((value, at)) = body(self, &own).zip(results) {
            self.store_one(at, place, value);
        }
        let lower = self.binary_with(Sub, left, 1);
        let rest = self.binary(And, left, lower);
        let (more, rest) = (self.test_lanes(true, rest), self.int(rest));
        self.branch(more, head, &[rest]);

        self.frame_used = used;
        let start = [frame, self.lir.immediate(0)];
        results.zip(ty).map(|(at, ty)| self.load_vectors(at, start, None).retyped(ty))
    }

    /// A linear value in the lane with this number.
    pub(in crate::jit) fn lane_of(&mut self, value: Val, lane: Val) -> Val {
        let Form::Linear(_, stride) = value.form else { return value };
        let offset = match lane.known() {
            Some(lane) => value.like(lane * stride),
            None => self.binary_with(Mul, lane.retyped(value.ty), stride),
        };
        self.binary(Add, value.first(), offset)
    }
}
