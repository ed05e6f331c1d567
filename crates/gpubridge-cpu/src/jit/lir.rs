//! The low-level IR (LIR): a flat list of instructions over virtual registers of the machine's sizes.
//! It is the same for every architecture, each of which selects its own instructions from it.
//!
//! It is in SSA form, and labels take parameters in place of phi nodes. The exception is a register
//! that collects lanes as they reconverge at a label, which `Copy`, `Select` and `Or` update in place.
//!
//! An integer is held sign- or zero-extended according to its type: to 64 bits in an `Int` register,
//! and to 32 or 64 in a vector's lane. A mask has 32-bit lanes, or 64-bit ones where `lanes_64` is set.

use gpubridge_ir::{BinaryOp, Comparison, Site, Type, UnaryOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reg(pub(super) u32);

impl Reg {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Int,
    Vector,
    /// Only on targets with mask registers; the others keep masks in vectors.
    Mask,
}

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// A machine register of the value's class.
    Register(u8),
    /// At this offset in the gang's frame.
    Frame(u32),
    /// At this offset in the context.
    Context(u32),
    /// At this offset in the pool of vector constants.
    Pool(u32),
    Immediate(i64),
    /// The value is the address of the frame.
    FrameAddress,
}

/// What a conditional instruction tests, on its first arguments.
#[derive(Clone, Copy, Debug)]
pub(super) enum Test {
    /// Compares two `Int` registers as values of this type.
    Compare(Comparison, Type),
    /// Compares the first lanes of two vectors of floats, by `>=` or else `>`. With a NaN the
    /// comparison is false, so that its opposite needs a flag of its own.
    Floats { ty: Type, or_equal: bool, is_negated: bool },
    /// Holds if the launch has been asked to stop.
    Stopped,
    /// Holds if a mask has a lane set or, when `any` is false, if it has none.
    Lanes { any: bool, lanes_64: bool },
}

impl Test {
    pub(super) fn arity(self) -> usize {
        match self {
            Self::Compare(..) | Self::Floats { .. } => 2,
            Self::Lanes { .. } => 1,
            Self::Stopped => 0,
        }
    }

    /// The test that holds exactly when this one of a condition does not.
    pub(super) fn negated(self) -> Self {
        match self {
            Self::Compare(op, ty) => Self::Compare(op.inverted(), ty),
            Self::Floats { ty, or_equal, is_negated } => {
                Self::Floats { ty, or_equal, is_negated: !is_negated }
            }
            Self::Lanes { any, lanes_64 } => Self::Lanes { any: !any, lanes_64 },
            Self::Stopped => unreachable!("it tests no condition"),
        }
    }
}

/// Elements of `ty` at `base + index * scale + offset`, where base and index are the first arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Address {
    pub(super) ty: Type,
    pub(super) scale: u8,
    pub(super) offset: i32,
}

/// The class of the result, or of the arguments, says whether an operation is scalar or vector.
#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    Copy,
    Unary(UnaryOp, Type),
    /// This differs from the IR's operation in three ways. An integer result is not extended. A
    /// shift count must be in range. Without `Features::exact_min_max`, a float `Min` or `Max`
    /// gives its second argument unless the first is strictly lower, or higher.
    Binary(BinaryOp, Type),
    /// Unsigned arithmetic on lanes of 16 bits. Shift counts are constants.
    Binary16(BinaryOp),
    /// `a & !b`.
    AndNot,
    /// The 64-bit products of the low halves of 64-bit lanes.
    WideningMul {
        signed: bool,
    },
    Compare(Comparison, Type),
    Select(
        #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "only x86 needs it"))] Type,
    ),
    /// Takes two scalars after the test's arguments, and gives the first if the test holds.
    SelectIf(Test),
    MulAdd {
        ty: Type,
        negate_product: bool,
        negate_addend: bool,
    },
    /// Extends the low bits of an `Int` register as this type.
    Extend(Type),
    TrailingZeros,
    /// Keeps as many low bits of the first argument as the second says, which is at most 64.
    LowBits,
    /// Converts lanes; floats truncate, and must be in range. To wider lanes it takes the `high` or
    /// the low half of a vector; to narrower ones, two vectors. An `Int` argument fills all lanes.
    Convert {
        from: Type,
        to: Type,
        high: bool,
    },
    /// Converts half of a mask with 32-bit lanes to one with 64-bit lanes.
    WidenMask {
        high: bool,
    },
    /// Joins two masks with 64-bit lanes into one with 32-bit lanes.
    NarrowMask,
    /// Fills a vector with an `Int` register.
    Splat(Type),
    /// A vector's first lane.
    First(Type),
    /// A mask's lanes as bits.
    MaskToBits {
        lanes_64: bool,
    },
    /// Within each 128 bits, the even or the `odd` words of one vector, and then those of another.
    Unzip {
        odd: bool,
    },
    /// Reorders the 32-bit lanes of the second argument by the indices in the first.
    Permute,
    /// Reorders every group of four lanes in the same way, with two bits of `order` for each lane.
    /// It is only for vectors of over 128 bits, where it is quicker than `Permute`.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "only x86 needs it"))]
    PermuteFours {
        lanes_64: bool,
        order: u8,
    },
    /// The 32-bit lanes of the second argument where these bits are set, else of the first.
    Blend(u16),
    /// Within each 128 bits, the lanes of the low or the `high` halves of two vectors, alternately.
    Zip {
        lanes_64: bool,
        high: bool,
    },
    /// The even or the `odd` blocks of 128 bits of one vector, and then those of another. Only vectors
    /// that have several such blocks need it.
    UnzipBlocks {
        #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "only x86 needs it"))]
        odd: bool,
    },

    /// Loads one element, or a vector of them, under the mask if a third argument gives one.
    Load(Address),
    /// Loads one element into every lane.
    LoadSplat(Address),
    /// Loads an element into every lane. The second argument is a vector of `i32` indices, of which
    /// 64-bit elements take the `high` or the low half.
    Gather {
        at: Address,
        high: bool,
    },
    /// Stores the first lane of the third argument.
    StoreFirst(Address),
    /// Stores the third argument, under the mask if a fourth gives one.
    Store(Address),
    /// Loads bytes into 16-bit lanes.
    LoadBytes(Address),
    /// Stores 16-bit lanes as bytes. Each must be below 256.
    StoreBytes(Address),
    /// Stores a vector, bypassing the caches. The address must be a multiple of the vector's size.
    StoreNonTemporal(Address),
    /// Starts to bring a cache line nearer. It never faults, so the address may be anything.
    Prefetch(Address),
    /// Adds the third argument to an integer element.
    AddToMemory(Address),
    /// Adds the third argument atomically, and gives the old element.
    AtomicAdd(Address),
    /// Stores the fourth argument if the element equals the third, and gives the old element.
    CompareSwap(Address),

    /// Control never falls through into a label: the instruction before it is a jump.
    Label(Label),
    Jump(Label),
    /// Jumps if the test holds, with the arguments after the test's own.
    Branch(Test, Label),
    /// If the test holds, ends the launch with this exit code, and reports the test's first argument.
    ExitIf(Test, u32),
    /// Returns this exit code. The next call continues from here.
    Yield(u32),
    /// Suspends this gang, and resumes the block's next one.
    Barrier,
    /// Marks the start of a source line in the listing.
    Line(Site),
}

impl Op {
    /// Whether it must run even if nothing uses its result. Any access but a load must.
    fn writes_memory(self) -> bool {
        use Op::{Gather, Load, LoadBytes, LoadSplat};
        self.address().is_some()
            && !matches!(self, Load(_) | LoadSplat(_) | LoadBytes(_) | Gather { .. })
    }

    /// The memory that it accesses.
    pub(super) fn address(mut self) -> Option<Address> {
        self.address_mut().copied()
    }

    fn address_mut(&mut self) -> Option<&mut Address> {
        match self {
            Self::Load(at)
            | Self::LoadSplat(at)
            | Self::Gather { at, .. }
            | Self::Store(at)
            | Self::StoreFirst(at)
            | Self::LoadBytes(at)
            | Self::StoreBytes(at)
            | Self::StoreNonTemporal(at)
            | Self::Prefetch(at)
            | Self::AddToMemory(at)
            | Self::AtomicAdd(at)
            | Self::CompareSwap(at) => Some(at),
            _ => None,
        }
    }
}

/// Derives the flags that a comparison tests from an architecture's "equal", "less" and "greater".
pub(super) fn condition<F: std::ops::Not<Output = F>>(
    op: Comparison,
    equal: F,
    [less, greater]: [F; 2],
) -> F {
    match op {
        Comparison::Eq => equal,
        Comparison::Ne => !equal,
        Comparison::Lt => less,
        Comparison::Ge => !less,
        Comparison::Gt => greater,
        Comparison::Le => !greater,
    }
}

pub(super) type Regs = SmallVec<[Reg; 4]>;

#[derive(Clone, Debug)]
pub(super) struct Inst {
    pub(super) op: Op,
    pub(super) dst: Option<Reg>,
    pub(super) args: Regs,
}

impl Inst {
    /// The label that it may jump to, and how many arguments precede those that it passes.
    pub(super) fn target(&self) -> Option<(Label, usize)> {
        match self.op {
            Op::Jump(label) => Some((label, 0)),
            Op::Branch(test, label) => Some((label, test.arity())),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RegInfo {
    pub(super) class: Class,
    /// The fixed place of a value that no instruction computes, such as a constant or an argument.
    pub(super) home: Option<Place>,
    /// The position of the instruction that last wrote it.
    defined_at: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Function {
    pub(super) insts: Vec<Inst>,
    pub(super) regs: Vec<RegInfo>,
    /// Each label's parameters.
    pub(super) labels: Vec<Regs>,
    pub(super) pool: Vec<u8>,
    /// Instructions that [`finish`](Self::finish) will insert, each after the given position.
    inserted: Vec<(u32, Inst)>,
    /// The position after which instructions are being inserted, if they are not being appended.
    cursor: Option<u32>,
    /// The most bytes that [`fold_offsets`](Self::fold_offsets) moves at once.
    max_folded_offset: u32,
    fixed: FxHashMap<(Class, Place), Reg>,
    pool_offsets: FxHashMap<Vec<u8>, u32>,
}

impl Function {
    pub(super) fn new(max_folded_offset: u32) -> Self {
        Self { max_folded_offset, ..Self::default() }
    }

    pub(super) fn class(&self, reg: Reg) -> Class {
        self.regs[reg.index()].class
    }

    /// Makes `count` registers with consecutive numbers, and gives the first.
    pub(super) fn fresh(&mut self, class: Class, count: usize) -> Reg {
        let first = self.regs.len();
        self.regs.resize(first + count, RegInfo { class, home: None, defined_at: 0 });
        Reg(first as u32)
    }

    /// The register for a value that is always at `home`.
    pub(super) fn fixed(&mut self, class: Class, home: Place) -> Reg {
        *self.fixed.entry((class, home)).or_insert_with(|| {
            self.regs.push(RegInfo { class, home: Some(home), defined_at: 0 });
            Reg(self.regs.len() as u32 - 1)
        })
    }

    pub(super) fn immediate(&mut self, value: i64) -> Reg {
        self.fixed(Class::Int, Place::Immediate(value))
    }

    pub(super) fn vector_constant(&mut self, bytes: Vec<u8>) -> Reg {
        let offset = *self.pool_offsets.entry(bytes).or_insert_with_key(|bytes| {
            self.pool.extend(bytes);
            (self.pool.len() - bytes.len()) as u32
        });
        self.fixed(Class::Vector, Place::Pool(offset))
    }

    pub(super) fn label(&mut self, params: Regs) -> Label {
        self.labels.push(params);
        Label(self.labels.len() as u32 - 1)
    }

    /// The value of an integer constant.
    pub(super) fn known(&self, reg: Reg) -> Option<i64> {
        if let Some(Place::Immediate(value)) = self.regs[reg.index()].home {
            Some(value)
        } else {
            None
        }
    }

    /// The instruction that computed `reg`, and all that have been appended since.
    pub(super) fn definition(&self, reg: Reg) -> Option<(&Inst, &[Inst])> {
        let insts = &self.insts[self.regs[reg.index()].defined_at as usize..];
        insts.split_first().filter(|(inst, _)| inst.dst == Some(reg))
    }

    /// Moves the constants that were added to an address's base and index into its offset.
    pub(super) fn fold_offsets(&self, at: &mut Address, place: &mut [Reg]) {
        for (reg, scale) in place.iter_mut().zip([1, at.scale]) {
            while let Some((Inst { op: Op::Binary(BinaryOp::Add, _), args, .. }, _)) =
                self.definition(*reg)
                && let Some(steps) = self.known(args[1]).and_then(|n| i32::try_from(n).ok())
                && let Some(bytes) = steps.checked_mul(scale.into())
                && bytes.unsigned_abs() <= self.max_folded_offset
                && let Some(offset) = at.offset.checked_add(bytes)
            {
                (*reg, at.offset) = (args[0], offset);
            }
        }
    }

    pub(super) fn push(&mut self, mut op: Op, dst: Option<Reg>, args: &[Reg]) {
        let mut args = Regs::from_slice(args);
        if let Some(at) = op.address_mut() {
            self.fold_offsets(at, &mut args);
        }
        let position = self.cursor.unwrap_or(self.insts.len() as u32);
        let params =
            if let Op::Label(label) = op { &self.labels[label.0 as usize][..] } else { &[] };
        dst.iter().chain(params).for_each(|reg| self.regs[reg.index()].defined_at = position);
        let inst = Inst { op, dst, args };
        match self.cursor {
            Some(position) => self.inserted.push((position, inst)),
            None => self.insts.push(inst),
        }
    }

    /// Appends an instruction with a new result.
    pub(super) fn compute(&mut self, op: Op, class: Class, args: &[Reg]) -> Reg {
        let dst = self.fresh(class, 1);
        self.push(op, Some(dst), args);
        dst
    }

    /// Runs `emit` with its instructions placed just after the one that defines `reg`, and so
    /// outside any loop that only reads it.
    pub(super) fn after_definition<R>(&mut self, reg: Reg, emit: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.move_cursor(Some(self.defined_at(reg)));
        let result = emit(self);
        self.cursor = outer;
        result
    }

    /// The position of the instruction that last wrote `reg`, or 0 if it has a fixed place.
    pub(super) fn defined_at(&self, reg: Reg) -> u32 {
        self.regs[reg.index()].defined_at
    }

    /// Places the next instructions after the one at `position` or, without one, at the end. Gives
    /// the position that it replaces.
    pub(super) fn move_cursor(&mut self, position: Option<u32>) -> Option<u32> {
        std::mem::replace(&mut self.cursor, position)
    }

    /// Merges in the inserted instructions, and removes dead instructions and label parameters.
    pub(super) fn finish(&mut self) {
        self.inserted.sort_by_key(|&(position, _)| position);
        let mut inserted = std::mem::take(&mut self.inserted).into_iter().peekable();
        for (position, inst) in std::mem::take(&mut self.insts).into_iter().enumerate() {
            self.insts.push(inst);
            while let Some((_, inst)) = inserted.next_if(|&(after, _)| after as usize == position) {
                self.insts.push(inst);
            }
        }

        let mut live = vec![false; self.regs.len()];
        let needed = |inst: &Inst, live: &[bool]| {
            inst.dst.is_none_or(|dst| live[dst.index()]) || inst.op.writes_memory()
        };
        let used = |inst: &Inst, i: usize, live: &[bool]| match inst.target() {
            Some((label, own)) if i >= own => live[self.labels[label.0 as usize][i - own].index()],
            _ => true,
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for inst in self.insts.iter().rev() {
                for (i, arg) in inst.args.iter().enumerate() {
                    if !live[arg.index()] && needed(inst, &live) && used(inst, i, &live) {
                        (live[arg.index()], changed) = (true, true);
                    }
                }
            }
        }
        self.insts.retain(|inst| needed(inst, &live));
        for inst in self.insts.iter_mut().filter(|inst| inst.target().is_some()) {
            inst.args = (0..inst.args.len())
                .filter(|&i| used(inst, i, &live))
                .map(|i| inst.args[i])
                .collect();
        }
        self.labels.iter_mut().for_each(|params| params.retain(|param| live[param.index()]));
    }
}
