//! The ways to load and store: one scalar access for a uniform index, whole vectors for consecutive
//! ones, and otherwise a gather or a loop over the lanes. Each checks its bounds.

use gpubridge_ir::{BinaryOp::*, Comparison::*, Type, UnaryOp};

use crate::jit::gang::{Form, Gang, Val};
use crate::jit::lir::{Address, Op, Reg, Regs, Test};
use crate::jit::shape::Shape;

/// The longest stride at which loading all the elements between is quicker than a gather.
const MAX_SIEVED: i64 = 4;

/// An array, ready to be indexed.
#[derive(Clone, Copy)]
pub(super) struct Array {
    pub(super) base: Reg,
    pub(super) at: Address,
    pub(super) len: Val,
    /// The code to exit with for an index past the end, unless there can be none.
    pub(super) fault: Option<u32>,
}

impl Array {
    fn check(self, g: &mut Gang, index: Val) {
        if let Some(code) = self.fault {
            let (test, args) = g.test(Ge, index, self.len);
            g.lir.push(Op::ExitIf(test, code), None, &args);
        }
    }

    /// Checks a uniform index, and gives the registers that address its element.
    pub(super) fn element(self, g: &mut Gang, index: Val) -> [Reg; 2] {
        self.check(g, index.retyped(Type::U64));
        [self.base, g.int(index)]
    }
}

/// What a store writes, or none for a load.
pub(super) type Stored = Option<Val>;

/// An access by the lanes of `mask`. Each method gives what a load reads. An index may have any
/// integer type, and means the `u64` that `as` makes of it.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub(super) array: Array,
    pub(super) mask: Val,
    pub(super) stored: Stored,
}

impl Touch {
    fn loaded(self) -> Option<Type> {
        self.stored.is_none().then_some(self.array.at.ty)
    }

    fn unchecked(self) -> Self {
        Self { array: Array { fault: None, ..self.array }, ..self }
    }

    fn unmasked(self) -> Self {
        Self { mask: Val::TRUE, ..self }
    }

    fn either(
        self,
        g: &mut Gang,
        test: (Test, Regs),
        arm: impl FnMut(&mut Gang, bool) -> Option<Val>,
    ) -> Option<Val> {
        g.either(test, self.loaded().map(|ty| (ty, Shape::Varying)), arm)
    }

    pub(super) fn one(self, g: &mut Gang, index: Val) -> Option<Val> {
        let place = self.array.element(g, index);
        match self.stored {
            Some(value) => g.store_one(self.array.at, place, value),
            None => return Some(g.load_one(self.array.at, place)),
        }
        None
    }

    pub(super) fn lane_by_lane(self, g: &mut Gang, index: Val) -> Option<Val> {
        // Floats go as integers, which scalar instructions move.
        let ty = self.array.at.ty;
        let bits = if ty.is_float() { ty.unsigned() } else { ty };
        let array = Array { at: Address { ty: bits, ..self.array.at }, ..self.array };
        let stored = self.stored.map(|x| if ty.is_float() { g.bitcast(bits, x) } else { x });
        let args: Vec<Val> = [index].into_iter().chain(stored.map(|x| g.settle(x))).collect();
        let body = |g: &mut Gang, own: &[Val]| {
            Self { array, stored: own.get(1).copied(), ..self }.one(g, own[0])
        };
        let (loaded, is_plain) = (self.loaded().and(Some(bits)), array.fault.is_none());
        let result = if is_plain && self.unrolls(g) {
            g.unrolled(&args, loaded, body)
        } else {
            g.per_lane(self.mask, &args, loaded, body)
        };
        result.map(|x| if ty.is_float() { g.bitcast(ty, x) } else { x })
    }

    /// Whether it would go lane by lane without a loop, once its bounds were checked.
    fn unrolls(self, g: &Gang) -> bool {
        self.mask == Val::TRUE && g.unrolls && !g.is_single
    }

    /// The elements from `first` on, where every lane's is in bounds: reading too many does no harm.
    pub(super) fn inside(self, g: &mut Gang, first: Val) -> Option<Val> {
        if self.stored.is_none() {
            self.unmasked().vectors(g, first)
        } else {
            self.unchecked().consecutive(g, first)
        }
    }

    /// The elements from `first` on, unchecked.
    fn vectors(self, g: &mut Gang, first: Val) -> Option<Val> {
        let (at, place) = (self.array.at, [self.array.base, g.int(first)]);
        let mask = (self.mask != Val::TRUE).then_some(self.mask);
        match self.stored {
            _ if mask.is_some() && at.ty.size() < 4 && !g.features.mask_registers => self
                .unchecked()
                .lane_by_lane(g, Val { ty: Type::U64, form: Form::Linear(place[1], 1) }),
            Some(value) => {
                g.store_vectors(at, place, value, mask, Op::Store);
                None
            }
            None => Some(g.load_vectors(at, place, mask)),
        }
    }

    /// The elements from `first` on. The mask is left out when it makes no difference.
    fn consecutive(self, g: &mut Gang, first: Val) -> Option<Val> {
        let index = Val { ty: Type::U64, form: Form::Linear(g.int(first), 1) };
        let plainly = |touch: Self, g: &mut Gang| {
            touch.check_ends(g, index);
            touch.vectors(g, first)
        };
        if self.mask == Val::TRUE || (g.features.mask_registers && self.array.fault.is_none()) {
            return plainly(self, g);
        }
        let (needs_mask, whole) = if self.stored.is_none() {
            let last = g.binary_with(Add, first, g.lanes() - 1);
            let highest = g.binary(Max, first, last);
            (g.test(Ge, highest, self.array.len), self.unmasked().unchecked())
        } else {
            let bits = g.bits(self.mask);
            (g.test(Ne, bits, g.all_bits()), self.unmasked())
        };
        self.either(g, needs_mask, |g, needs_mask| {
            plainly(if needs_mask { self } else { whole }, g)
        })
    }

    /// With a linear index, the lanes between two that are in bounds are too.
    fn check_ends(self, g: &mut Gang, index: Val) {
        let mut ends = [0, g.lanes() - 1].map(Val::constant);
        if self.mask != Val::TRUE {
            let bits = g.bits(self.mask);
            let above = g.unary(UnaryOp::LeadingZeros, bits);
            ends =
                [g.scalar_op(Op::TrailingZeros, Type::U64, &[bits]), g.binary_with(Xor, above, 63)];
        }
        let [first, last] = ends.map(|lane| g.lane_of(index, lane));
        self.array.check(g, first);
        let (Some(code), Form::Linear(_, 1)) = (self.array.fault, index.form) else {
            return self.array.check(g, last);
        };
        // An exit reports its first operand. That is the lowest index to overrun, so that the error
        // does not depend on how wide a gang is.
        let len = self.array.len.retyped(Type::U64);
        let (test, args) = if self.mask == Val::TRUE {
            g.test(Le, len, last)
        } else {
            let room = g.binary(Sub, len, index.first());
            let bits = [g.bits(self.mask), g.first_bits(room)];
            let outside = g.scalar_op(Op::AndNot, Type::U64, &bits);
            let lane = g.scalar_op(Op::TrailingZeros, Type::U64, &[outside]);
            let [found, none] = [lane, lane.like(64)].map(|lane| g.lane_of(index, lane));
            g.test(Ne, found, none)
        };
        g.lir.push(Op::ExitIf(test, code), None, &args);
    }

    pub(super) fn linear(self, g: &mut Gang, index: Val) -> Option<Val> {
        let (Form::Linear(_, stride), ty) = (index.form, self.array.at.ty) else {
            unreachable!("it is linear")
        };
        let wide = index.retyped(Type::U64);
        let by_lanes = stride != 1 && (self.stored.is_some() || ty.size() < 4);
        if by_lanes && !self.unrolls(g) {
            return self.lane_by_lane(g, index);
        }
        // A narrow index is still linear when widened, unless it wraps within the gang.
        if index.ty.size() < 8 {
            let last = Val::constant(g.lanes() - 1);
            let [unwrapped, wrapped] =
                [wide, index].map(|index| g.lane_of(index, last).retyped(Type::U64));
            let wraps = g.test(Ne, unwrapped, wrapped);
            return self.either(g, wraps, |g, wraps| {
                if wraps { self.lane_by_lane(g, index) } else { self.linear(g, wide) }
            });
        }
        if stride == 1 {
            return self.consecutive(g, wide.first());
        }
        self.check_ends(g, wide);
        if by_lanes {
            return self.unchecked().lane_by_lane(g, wide);
        }
        if self.mask == Val::TRUE && (2..=MAX_SIEVED).contains(&stride) {
            let place = [self.array.base, g.int(wide)];
            return Some(g.load_strided(self.array.at, place, stride as usize));
        }
        let bytes = g.binary_with(Mul, wide.first(), ty.size());
        let first = g.binary(Add, Val::scalar(Type::U64, self.array.base), bytes);
        let steps = Val { ty: ty.signed(), form: Form::Linear(g.lir.immediate(0), stride) };
        Some(Self { array: Array { base: g.int(first), ..self.array }, ..self }.gather(g, steps))
    }

    pub(super) fn scattered(self, g: &mut Gang, index: Val) -> Option<Val> {
        let size = self.array.at.ty.size();
        let by_lanes = self.stored.is_some() || size < 4;
        if by_lanes && (self.array.fault.is_none() || !self.unrolls(g)) {
            return self.lane_by_lane(g, index);
        }
        // Gathers take signed indices, and are quicker with 32 bits.
        let is_short = self.array.len.known().is_some_and(|len| len < 1 << 31);
        let is_narrow = index.ty.size() < 8;
        let gather = |g: &mut Gang| {
            if by_lanes {
                return self.unchecked().lane_by_lane(g, index);
            }
            let index = g.cast(
                if size == 4 && (is_short || is_narrow) { Type::I32 } else { Type::I64 },
                index,
            );
            Some(self.gather(g, index))
        };
        if self.array.fault.is_none() && (is_short || !is_narrow) {
            return gather(g);
        }
        let (ty, most) = if is_narrow { (Type::U32, 1 << 31) } else { (Type::U64, u64::MAX) };
        let bound = g.binary_with(Min, self.array.len, most);
        let unsigned = g.spread(index).retyped(ty);
        let inside = g.compare(Lt, unsigned, bound.retyped(ty));
        let outside = g.and_not(self.mask, inside);
        let any = g.test_lanes(true, outside);
        self.either(g, any, |g, any| if any { self.lane_by_lane(g, index) } else { gather(g) })
    }

    fn gather(self, g: &mut Gang, index: Val) -> Val {
        let Array { base, at, .. } = self.array;
        let (mask, index) = (g.spread_mask(self.mask, at.ty.size() == 8), g.spread(index));
        let in_halves = index.ty.size() > at.ty.size();
        g.each_part(at.ty, Op::Gather { at, index: index.ty }, |i| match in_halves {
            true => {
                Regs::from_slice(&[base, index.part(2 * i), mask.part(i), index.part(2 * i + 1)])
            }
            false => Regs::from_slice(&[base, index.part(i), mask.part(i)]),
        })
    }

    /// An element of each lane's own array. These lie with one element for all the lanes, then the next.
    pub(super) fn local(self, g: &mut Gang, index: Val) -> Option<Val> {
        if index.is_uniform() {
            self.array.check(g, index);
            let first = g.binary_with(Mul, index, g.lanes());
            return self.inside(g, first);
        }
        if self.array.fault.is_some() {
            let inside = g.compare(Lt, index, self.array.len);
            let outside = g.and_not(self.mask, inside);
            let any = g.test_lanes(true, outside);
            g.either(any, None, |g, any| {
                any.then(|| Self { mask: outside, ..self }.report(g, index))?
            });
        }
        let narrow = g.cast(Type::U32, index);
        let row = g.binary_with(Mul, narrow, g.lanes());
        let lane = Val { ty: Type::U32, form: Form::Linear(g.lir.immediate(0), 1) };
        let index = g.binary(Add, row, lane);
        self.unchecked().scattered(g, index)
    }

    /// Fails for the first lane that is out of bounds.
    fn report(self, g: &mut Gang, index: Val) -> Option<Val> {
        g.per_lane(self.mask, &[index], None, |g, own| {
            self.array.check(g, own[0]);
            None
        })
    }
}
