//! Loads, stores and atomics. The form of the index picks the means: one scalar access for a
//! uniform index, whole vectors for consecutive ones, and otherwise a gather or a loop over lanes.

use std::mem::offset_of;

use gpubridge_ir::{
    Access, AtomicOp, BinaryOp::*, Comparison::*, Inst, Kernel, Memory, Pure, Space, Type,
};

use super::Lowerer;
use crate::jit::abi::{Context, Exit};
use crate::jit::gang::{Form, Gang, Val};
use crate::jit::lir::{Address, Class, Op, Reg, Regs};
use crate::jit::segment::Limit;
use crate::jit::shape::Shape;
use crate::program::Arg;

/// Where the memories that are not buffers lie.
pub(in crate::jit) struct Layout {
    /// Each one's offset in the frame, in the block's shared memory, or in the tables.
    offsets: Vec<u32>,
    /// Whether the kernel reads each memory.
    read: Vec<bool>,
    pub(in crate::jit) shared_size: usize,
    pub(in crate::jit) tables: Vec<u64>,
}

impl Layout {
    /// A local array holds each element for all the lanes, then the next.
    pub(super) fn new(kernel: &Kernel, gang: &mut Gang) -> Self {
        let (mut used, mut read) =
            (vec![false; kernel.memories().len()], vec![false; kernel.memories().len()]);
        kernel.body().walk(&mut |inst| {
            if let Some(at) = inst.access() {
                used[at.memory.index()] = true;
                read[at.memory.index()] |= !matches!(inst, Inst::Store { .. });
            }
        });
        let (mut shared_size, mut tables) = (0, Vec::<u8>::new());
        let offsets = kernel.memories().map(|(memory, info)| match &info.space {
            _ if !used[memory.index()] => 0,
            Space::Buffer(_) => 0,
            Space::Local(len) => gang.reserve(*len as usize * gang.lanes() * info.ty.size()),
            Space::Shared(len) => {
                let end = (shared_size + *len as usize * info.ty.size()).next_multiple_of(64);
                std::mem::replace(&mut shared_size, end) as u32
            }
            Space::Table(bits) => {
                let offset = tables.len();
                tables.extend(
                    bits.iter()
                        .flat_map(|bits| bits.to_le_bytes().into_iter().take(info.ty.size())),
                );
                tables.resize(tables.len().next_multiple_of(8), 0);
                offset as u32
            }
        });
        let offsets = offsets.collect();
        let tables = tables.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        Self { offsets, read, shared_size, tables }
    }
}

/// An array, ready to be indexed.
#[derive(Clone, Copy)]
struct Array {
    base: Reg,
    at: Address,
    /// The length, and the code to exit with, unless the index is known to be below it.
    check: Option<(Val, u32)>,
}

impl Array {
    fn check(self, g: &mut Gang, index: Val) {
        if let Some((len, code)) = self.check {
            let (test, args) = g.test(Ge, index, len);
            g.lir.push(Op::ExitIf(test, code), None, &args);
        }
    }

    /// Checks a uniform index, and gives the registers that address its element.
    fn element(self, g: &mut Gang, index: Val) -> [Reg; 2] {
        self.check(g, index);
        [self.base, g.int(index)]
    }
}

/// What a store writes, or none for a load.
type Stored = Option<Val>;

impl Lowerer<'_> {
    /// The type of a memory's elements, with bytes for `bool`.
    fn element_type(&self, memory: Memory) -> Type {
        let ty = self.kernel.memory(memory).ty;
        if ty == Type::Bool { Type::U8 } else { ty }
    }

    fn base(&mut self, memory: Memory) -> Val {
        match self.kernel.memory(memory).space {
            Space::Buffer(param) => self.arg(param, offset_of!(Arg, word)),
            Space::Shared(_) => self.field(offset_of!(Context, shared)),
            Space::Table(_) => self.field(offset_of!(Context, tables)),
            Space::Local(_) => Val::scalar(Type::U64, self.g.frame()),
        }
    }

    fn array(&mut self, at: &Access, checked: bool) -> Array {
        let (ty, base) = (self.element_type(at.memory), self.base(at.memory));
        let check = checked
            .then(|| (self.len(at.memory), self.code(Exit::OutOfBounds(at.memory, at.site))));
        let at = Address {
            ty,
            scale: ty.size() as u8,
            offset: self.layout.offsets[at.memory.index()] as i32,
        };
        Array { base: self.g.int(base), at, check }
    }

    pub(super) fn hoist_pointers(&mut self) {
        for &limit in &self.segment.limits {
            if let Limit::InBounds(index, memory) = limit {
                let (base, offset) = (self.base(memory), self.offsets[&index]);
                let bytes = if offset.known().is_some() {
                    offset
                } else {
                    self.g.binary_with(Mul, offset, self.element_type(memory).size())
                };
                self.pointers.insert((memory, index), self.g.binary(Add, base, bytes));
            }
        }
    }

    pub(super) fn load(&mut self, at: &Access) -> Val {
        let value = self.access(at, None).expect("a load has a result");
        self.g.cast(self.kernel.memory(at.memory).ty, value)
    }

    pub(super) fn store(&mut self, at: &Access, value: Val) {
        let value = self.g.cast(self.element_type(at.memory), value);
        self.access(at, Some(value));
    }

    fn access(&mut self, at: &Access, stored: Stored) -> Option<Val> {
        let (index, mask) = (self.value(at.index), self.mask);
        let pointer = self.pointers.get(&(at.memory, at.index)).copied();
        let mut array = self.array(at, at.checked && pointer.is_none());
        match (pointer, index.form) {
            _ if matches!(self.kernel.memory(at.memory).space, Space::Local(_)) => {
                self.local(array, index, stored)
            }
            _ if index.is_uniform() && stored.is_none_or(Val::is_uniform) => {
                one(self.g, array, index, stored)
            }
            _ if !self.target.vector_access => lane_by_lane(self.g, mask, array, index, stored),
            (Some(pointer), _) => {
                array.base = self.g.int(pointer);
                match stored {
                    Some(value)
                        if mask == Val::TRUE
                            && !self.layout.read[at.memory.index()]
                            && value.ty.size() >= 4 =>
                    {
                        self.stream(array, value)
                    }
                    // Every lane's element is there, so reading too many does no harm.
                    _ => consecutive(
                        self.g,
                        if stored.is_none() { Val::TRUE } else { mask },
                        array,
                        self.thread,
                        stored,
                    ),
                }
            }
            (_, Form::Linear(..)) => linear(self.g, mask, array, index, stored),
            _ => match self.definitions[at.index.index()] {
                Some(&Pure::Cast(_, narrow))
                    if matches!(self.shapes.of(narrow), Shape::Linear(_)) =>
                {
                    widened(self.g, mask, array, self.values[narrow.index()], stored)
                }
                _ => scattered(self.g, mask, array, index, stored),
            },
        }
    }

    /// Stores a whole gang's elements, past the caches if the launch wants that and they are aligned.
    fn stream(&mut self, array: Array, value: Val) -> Option<Val> {
        let (cached, g) = (self.field(offset_of!(Context, cached)), &mut *self.g);
        let value = g.spread(value);
        let bytes = g.binary_with(Mul, self.thread, array.at.scale);
        let address = g.binary(Add, Val::scalar(Type::U64, array.base), bytes);
        let excuse = g.binary(Or, address, cached);
        let excuse = g.binary_with(And, excuse, 4 * g.features.width - 1);
        let (test, place) = (g.test_lanes(false, excuse), [array.base, g.int(self.thread)]);
        g.either(test, None, |g, stream| {
            g.store_vectors(
                array.at,
                place,
                value,
                None,
                if stream { Op::Stream } else { Op::Store },
            );
            None
        })
    }

    fn local(&mut self, array: Array, index: Val, stored: Stored) -> Option<Val> {
        let (g, mask, unchecked) = (&mut *self.g, self.mask, Array { check: None, ..array });
        if index.is_uniform() {
            array.check(g, index);
            let first = g.binary_with(Mul, index, g.lanes());
            return consecutive(
                g,
                if stored.is_none() { Val::TRUE } else { mask },
                unchecked,
                first,
                stored,
            );
        }
        check_lanes(g, mask, array, index);
        let row = g.binary_with(Mul, index, g.lanes());
        let lane = Val { ty: Type::U64, form: Form::Linear(g.lir.immediate(0), 1) };
        let index = g.binary(Add, row, lane);
        scattered(g, mask, unchecked, index, stored)
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, at: &Access, value: Val) -> Val {
        let combine = |g: &mut Gang, old: Val, args: &[Val]| {
            op.binary().map_or(args[0], |op| g.binary(op, old, args[0]))
        };
        self.update(at, &[value], combine, |g, at, [base, index], args| {
            let (ty, bits) = (at.ty, at.ty.unsigned());
            if op == AtomicOp::Add && ty.is_int() {
                let operands = [base, index, g.int(args[0])];
                return Val::scalar(bits, g.lir.compute(Op::AtomicAdd(at), Class::Int, &operands));
            }
            let (guess, old) = (
                g.load_one(Address { ty: bits, ..at }, [base, index]),
                g.fresh(bits, Shape::Uniform),
            );
            let retry = g.label(&[old]);
            g.enter(retry, &[guess], &[old]);
            let current = g.bitcast(ty, old);
            let new = combine(g, current, args);
            let new = g.bitcast(bits, new);
            let found = swap_if(g, at, [base, index], [old, new]);
            let (lost, again) = (g.test(Ne, found, old), [g.int(found)]);
            g.branch(lost, retry, &again);
            found
        })
    }

    pub(super) fn compare_swap(&mut self, at: &Access, args: [Val; 2]) -> Val {
        let combine = |g: &mut Gang, old: Val, args: &[Val]| {
            let matches = g.compare(Eq, old, args[0]);
            g.select(matches, args[1], old)
        };
        self.update(at, &args, combine, |g, at, place, args| {
            swap_if(g, at, place, [args[0], args[1]])
        })
    }

    /// Updates each lane's element in turn, and gives the old values. One core runs a whole block,
    /// so shared memory just gets what `combine` makes; a buffer needs `locked`, which gives bits.
    fn update(
        &mut self,
        at: &Access,
        args: &[Val],
        combine: impl Fn(&mut Gang, Val, &[Val]) -> Val,
        locked: impl Fn(&mut Gang, Address, [Reg; 2], &[Val]) -> Val,
    ) -> Val {
        let shared = matches!(self.kernel.memory(at.memory).space, Space::Shared(_));
        let array = self.array(at, at.checked);
        let args = [&[self.value(at.index)], args].concat();
        let old = self.g.per_lane(self.mask, &args, Some(array.at.ty), |g, args| {
            let place = array.element(g, args[0]);
            if !shared {
                return Some(locked(g, array.at, place, &args[1..]));
            }
            let old = g.load_one(array.at, place);
            let new = combine(g, old, &args[1..]);
            g.store_one(array.at, place, new);
            Some(old)
        });
        old.expect("it has a type")
    }
}

fn swap_if(g: &mut Gang, at: Address, [base, index]: [Reg; 2], [expected, new]: [Val; 2]) -> Val {
    let operands = [base, index, g.int(expected), g.int(new)];
    Val::scalar(at.ty.unsigned(), g.lir.compute(Op::CompareSwap(at), Class::Int, &operands))
}

fn one(g: &mut Gang, array: Array, index: Val, stored: Stored) -> Option<Val> {
    let place = array.element(g, index);
    match stored {
        Some(value) => g.store_one(array.at, place, value),
        None => return Some(g.load_one(array.at, place)),
    }
    None
}

fn result_type(array: Array, stored: Stored) -> Option<Type> {
    stored.is_none().then_some(array.at.ty)
}

fn lane_by_lane(g: &mut Gang, mask: Val, array: Array, index: Val, stored: Stored) -> Option<Val> {
    let args: Vec<Val> = [index].into_iter().chain(stored).collect();
    g.per_lane(mask, &args, result_type(array, stored), |g, args| {
        one(g, array, args[0], args.get(1).copied())
    })
}

/// Touches the elements from `first` on, which are in bounds in the lanes of `mask`.
fn consecutive(g: &mut Gang, mask: Val, array: Array, first: Val, stored: Stored) -> Option<Val> {
    let place = [array.base, g.int(first)];
    let vectors = |g: &mut Gang, mask| match stored {
        Some(value) => {
            g.store_vectors(array.at, place, value, mask, Op::Store);
            None
        }
        None => Some(g.load_vectors(array.at, place, mask)),
    };
    let can_mask = array.at.ty.size() >= 4;
    if mask == Val::TRUE {
        return vectors(g, None);
    }
    if g.features.mask_registers
        || (can_mask && stored.is_none() && matches!(mask.form, Form::Vector(_)))
    {
        return vectors(g, Some(mask));
    }
    let bits = g.bits(mask);
    let partial = g.test(Ne, bits, g.all_bits());
    g.either(partial, result_type(array, stored), |g, partial| match partial {
        true if !can_mask => {
            let index = Val { ty: Type::U64, form: Form::Linear(place[1], 1) };
            lane_by_lane(g, mask, Array { check: None, ..array }, index, stored)
        }
        _ => vectors(g, partial.then_some(mask)),
    })
}

/// The numbers of the first and the last lane of `mask`.
fn extent(g: &mut Gang, mask: Val) -> [Val; 2] {
    if mask == Val::TRUE {
        return [0, g.lanes() - 1].map(Val::constant);
    }
    let bits = g.bits(mask);
    let above = g.unary(gpubridge_ir::UnaryOp::LeadingZeros, bits);
    [g.scalar_op(Op::TrailingZeros, Type::U64, &[bits]), g.binary_with(Xor, above, 63)]
}

/// With a linear index, the lanes between two that are in bounds are too.
fn linear(g: &mut Gang, mask: Val, array: Array, index: Val, stored: Stored) -> Option<Val> {
    let (Form::Linear(base, stride), ty) = (index.form, array.at.ty) else {
        unreachable!("it is linear")
    };
    if stride != 1 && (stored.is_some() || ty.size() < 4) {
        return lane_by_lane(g, mask, array, index, stored);
    }
    for lane in extent(g, mask) {
        let index = g.lane_of(index, lane);
        array.check(g, index);
    }
    if stride == 1 {
        return consecutive(g, mask, array, index.first(), stored);
    }
    let bytes = g.binary_with(Mul, Val::scalar(Type::U64, base), ty.size());
    let first = g.binary(Add, Val::scalar(Type::U64, array.base), bytes);
    let (lane, parts, lanes) = (ty.signed(), g.parts(ty), g.lanes());
    let steps: Regs = (0..parts)
        .map(|i| g.vector_constant(lane, |j| (i * lanes / parts + j) as i64 * stride))
        .collect();
    let array = Array { base: g.int(first), ..array };
    Some(gather(g, mask, array, lane, |i| [steps[i]].into_iter().collect()))
}

/// A narrow linear index is still linear when widened, unless it wraps within the gang.
fn widened(g: &mut Gang, mask: Val, array: Array, narrow: Val, stored: Stored) -> Option<Val> {
    let Form::Linear(base, stride) = narrow.form else { unreachable!("it is linear") };
    let (wide, last) =
        (Val { ty: Type::U64, form: Form::Linear(base, stride) }, Val::constant(g.lanes() - 1));
    let [unwrapped, wrapped] =
        [wide, narrow].map(|index| g.lane_of(index, last).retyped(Type::U64));
    let wraps = g.test(Ne, unwrapped, wrapped);
    g.either(wraps, result_type(array, stored), |g, wraps| match wraps {
        true => {
            let args: Vec<Val> = [narrow].into_iter().chain(stored).collect();
            g.per_lane(mask, &args, result_type(array, stored), |g, args| {
                one(g, array, args[0].retyped(Type::U64), args.get(1).copied())
            })
        }
        false => linear(g, mask, array, wide, stored),
    })
}

/// Checks a vector of indices at once, and looks for the culprit only if there is one.
fn check_lanes(g: &mut Gang, mask: Val, array: Array, index: Val) {
    let Some((len, _)) = array.check else { return };
    let inside = g.compare(Lt, index, len);
    let outside = g.and_not(mask, inside);
    let (none, fine) = (g.test_lanes(false, outside), g.label(&[]));
    g.branch(none, fine, &[]);
    g.per_lane(outside, &[index], None, |g, args| {
        array.check(g, args[0]);
        None
    });
    g.enter(fine, &[], &[]);
}

fn scattered(g: &mut Gang, mask: Val, array: Array, index: Val, stored: Stored) -> Option<Val> {
    let size = array.at.ty.size();
    if stored.is_some() || size < 4 {
        return lane_by_lane(g, mask, array, index, stored);
    }
    check_lanes(g, mask, array, index);
    let (index, per_part) = (g.spread(index), 8 / size);
    Some(gather(g, mask, array, Type::I64, |i| {
        (0..per_part).map(|j| index.part(i * per_part + j)).collect()
    }))
}

/// Loads each part of the result from the one or two vectors of indices that `indices` gives for it.
fn gather(
    g: &mut Gang,
    mask: Val,
    array: Array,
    index: Type,
    indices: impl Fn(usize) -> Regs,
) -> Val {
    let ty = array.at.ty;
    let mask = g.spread_mask(mask, ty.size() == 8);
    g.each_part(ty, Op::Gather { at: array.at, index }, |i| {
        let mut args = indices(i);
        args.insert(0, array.base);
        args.insert(2, mask.part(i));
        args
    })
}
