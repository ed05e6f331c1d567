//! 64-bit Arm, with NEON. It needs nothing newer than Armv8.0.
//!
//! | Registers | Use |
//! |---|---|
//! | `x19`, `x20`, `x21` | the frame, the context, the constants |
//! | `x15` to `x17`, `v30`, `v31` | scratch, within one instruction of the low-level IR |
//! | `x18`, `x29`, `x30` | the platform's |
//! | the rest | allocated |
//!
//! The code is preceded by its constants, and starts with the entry and the exit that all calls share.

mod encode;
mod memory;
mod scalar;
mod vector;

use std::mem::offset_of;

use gpubridge_ir::Type;

use self::encode::{Assembler, CONTEXT, FRAME, Flags, POOL, SCRATCH, SP, Transfer, VECTOR, ZERO};
use super::abi::{Context, Frame, Image};
use super::gang::Features;
use super::lir::{Address, Class, Function, Inst, Label, Op, Place, Reg, Test};
use super::regalloc::{self, Allocator, Machine};
use crate::target::{Isa, Target};

/// The offset of a frame's resume address.
const RESUME: i64 = offset_of!(Frame, resume) as i64;

type Selector<'a, 'f> = &'a mut Allocator<'f, Assembler>;

/// Returns `None` if `isa` is for another architecture.
pub(super) fn features(isa: Isa) -> Option<Features> {
    (isa == Isa::Neon).then_some(Features {
        width: 4,
        registers: 30,
        mask_registers: false,
        all_comparisons: true,
        multiplies_64: true,
        arithmetic_64: false,
        all_conversions: true,
        exact_min_max: true,
        blends_loads: false,
        non_temporal_stores: false,
        adds_to_memory: false,
        max_folded_offset: 128,
    })
}

/// Makes new code visible to instruction fetch, whose cache is not coherent with stores.
#[cfg(target_vendor = "apple")]
pub(super) fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: *const u8, len: usize);
    }
    // SAFETY: the range is mapped, and its contents do not change.
    unsafe { sys_icache_invalidate(code.as_ptr(), code.len()) }
}

/// Makes new code visible to instruction fetch, whose cache is not coherent with stores. This is the
/// sequence of Arm's manual. GCC's runtime has it as `__clear_cache`, but musl's targets do not link that.
#[cfg(not(target_vendor = "apple"))]
pub(super) fn flush_instruction_cache(code: &[u8]) {
    use std::arch::asm;

    // SAFETY: the code is mapped and starts at a page, so each address is in a line of it, and its
    // contents do not change. Where the processor hides these instructions, the kernel emulates them.
    unsafe {
        let cache_type: usize;
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags));
        // Each of these fields is the logarithm of the shortest line of a cache, in words.
        let lines = |field: u32| code.chunks(4 << (cache_type >> field & 15)).map(<[u8]>::as_ptr);
        for line in lines(16) {
            asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb ish", options(nostack, preserves_flags));
        for line in lines(0) {
            asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}

pub(super) type Entry = unsafe extern "C" fn(*mut Context) -> u32;

/// # Safety
/// `entry` is generated code, and `context` is prepared for it.
pub(super) unsafe fn call(entry: Entry, context: *mut Context) -> u32 {
    // SAFETY: the caller's promise.
    unsafe {
        // Another core wrote the code, so this one must drop whatever it fetched from there before.
        std::arch::asm!("isb", options(nostack, preserves_flags));
        entry(context)
    }
}

pub(super) fn assemble(function: &Function, frame_size: u32, target: Target) -> Image {
    /// The bytes of the registers that a function must preserve: `x19` to `x28`, and `d8` to `d15`.
    const SAVED: i64 = 144;
    let each_pair = |asm: &mut Assembler, load: u32| {
        let pairs = (19..29)
            .step_by(2)
            .map(|x| (0xa900_0000, x))
            .chain((8..16).step_by(2).map(|d| (0x6d00_0000, d)));
        for ((store, first), slot) in pairs.zip((0..).step_by(2)) {
            asm.op(store | load << 22 | slot << 15 | u32::from(first + 1) << 10, [first, SP, 0]);
        }
    };
    let frame_field = offset_of!(Context, frame) as i64;
    let mut asm = Assembler::new(&function.pool, function.insts.len());
    asm.add_constant(SP, SP, -SAVED);
    each_pair(&mut asm, 0);
    asm.mov(CONTEXT, 0);
    // The constants may be too far back for `adr` to reach.
    let here = asm.offset();
    asm.address_of(POOL);
    asm.add_constant(POOL, POOL, -(here as i64));
    asm.transfer(Transfer::load(Type::U64), FRAME, CONTEXT, frame_field);
    asm.enter_frame();
    asm.epilogue = asm.offset();
    asm.transfer(Transfer::store(Type::U64), FRAME, CONTEXT, frame_field);
    each_pair(&mut asm, 1);
    asm.add_constant(SP, SP, SAVED);
    asm.word(0xd65f_03c0); // ret
    regalloc::emit(asm, function, frame_size, target.registers)
}

/// The offset and the text of each instruction from `entry` on.
pub(super) fn disassemble(code: &[u8], entry: usize) -> impl Iterator<Item = (usize, String)> {
    (entry..).step_by(4).zip(code[entry..].as_chunks().0).map(|(offset, &word)| {
        let mut text = String::new();
        match disarm64::decoder::decode(u32::from_le_bytes(word)) {
            Some(inst) => {
                _ = disarm64::format_insn::format_insn_pc(offset as u64, &mut text, &inst)
            }
            None => text.push_str("(bad)"),
        }
        (offset, text.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}

/// The offsets of the instructions that access a fixed place in the frame, from `start` on. It is
/// `None` for a frame so large that an offset may be in a register.
pub(super) fn frame_accesses(image: &Image, start: u32) -> Option<Vec<usize>> {
    let place = |word: u32| {
        let is_whole_vector = word & 0x0480_0000 == 0x0480_0000;
        match word {
            // `ldr` and `str` have an unsigned offset, in units of their size.
            _ if word & 0x3b00_0000 == 0x3900_0000 => {
                Some((word >> 10 & 0xfff) << if is_whole_vector { 4 } else { word >> 30 })
            }
            // `ldp` and `stp` of vectors, which never have a negative one here.
            _ if word & 0xff80_0000 == 0xad00_0000 => Some((word >> 15 & 0x7f) << 4),
            _ => None,
        }
    };
    let words =
        image.bytes[image.entry..].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let accesses = (image.entry..).step_by(4).zip(words).filter(|&(_, word)| {
        word >> 5 & 31 == u32::from(FRAME) && place(word).is_some_and(|offset| offset >= start)
    });
    (image.frame_size <= 8 << 12).then(|| accesses.map(|(offset, _)| offset).collect())
}

impl Assembler {
    fn enter_frame(&mut self) {
        self.transfer(Transfer::load(Type::U64), SCRATCH[0], FRAME, RESUME);
        self.op(0xd61f_0000, [0, SCRATCH[0], 0]); // br
    }
}

/// The base register and the offset of a place in memory.
fn in_memory(place: Place) -> Option<(u8, i64)> {
    match place {
        Place::Frame(offset) => Some((FRAME, offset.into())),
        Place::Context(offset) => Some((CONTEXT, offset.into())),
        Place::Pool(offset) => Some((POOL, offset.into())),
        Place::Register(_) | Place::Immediate(_) | Place::FrameAddress => None,
    }
}

impl Machine for Assembler {
    type Flags = Flags;

    fn registers(&self, class: Class) -> u32 {
        match class {
            Class::Int => 0b1_1111_1100_0000_0111_1111_1111_1111,
            Class::Vector => (1 << VECTOR[0]) - 1,
            Class::Mask => 0,
        }
    }

    fn is_inline(value: i64) -> bool {
        value.unsigned_abs() < 1 << 12
    }

    fn spare(&self, class: Class) -> u8 {
        if class == Class::Int { SCRATCH[0] } else { VECTOR[1] }
    }

    fn slot_size(&self, class: Class) -> u32 {
        if class == Class::Int { 8 } else { 16 }
    }

    fn copy(&mut self, class: Class, to: Place, from: Place) {
        let [load, store] = if class == Class::Int {
            [Transfer::load(Type::U64), Transfer::store(Type::U64)]
        } else {
            Transfer::vector(16)
        };
        match (to, from, in_memory(to).or(in_memory(from))) {
            (Place::Register(to), _, Some((base, offset))) => self.transfer(load, to, base, offset),
            (_, Place::Register(from), Some((base, offset))) => {
                self.transfer(store, from, base, offset)
            }
            (Place::Register(to), Place::Register(from), _) if class == Class::Int => {
                self.mov(to, from)
            }
            (Place::Register(to), Place::Register(from), _) => self.move_vector(to, from),
            (Place::Register(to), Place::Immediate(value), _) => self.load_immediate(to, value),
            (Place::Register(to), ..) => self.mov(to, FRAME),
            _ => {
                let via = Place::Register(self.spare(class));
                self.copy(class, via, from);
                self.copy(class, to, via);
            }
        }
    }

    fn bind(&mut self, label: Label, _aligned: bool) {
        self.place(label);
    }

    fn jump(&mut self, when: Option<Flags>, label: Label) {
        self.branch(when, label);
    }

    fn exit(&mut self, code: u32, report: Option<Place>) {
        if let Some(report) = report {
            self.copy(Class::Int, Place::Context(offset_of!(Context, fault_index) as u32), report);
        }
        self.load_immediate(0, code.into());
        self.jump_to_epilogue();
    }

    fn suspend(&mut self, code: Option<u32>) {
        let adr = self.offset();
        self.address_of(SCRATCH[0]);
        self.transfer(Transfer::store(Type::U64), SCRATCH[0], FRAME, RESUME);
        if let Some(code) = code {
            self.exit(code, None);
        } else {
            self.transfer(Transfer::load(Type::U64), FRAME, FRAME, offset_of!(Frame, next) as i64);
            self.enter_frame();
        }
        self.patch(adr, self.offset());
    }

    fn offset(&self) -> usize {
        self.bytes.len()
    }

    fn finish(mut self) -> Vec<u8> {
        for (jump, Label(label)) in std::mem::take(&mut self.jumps) {
            self.patch(jump, self.labels[label as usize]);
        }
        self.bytes
    }

    fn memory(a: &mut Allocator<'_, Self>, inst: &Inst, at: Address) {
        memory::select(a, inst, at);
    }

    fn scalar(a: &mut Allocator<'_, Self>, op: Op, dst: Reg, args: &[Reg]) {
        scalar::select(a, op, dst, args);
    }

    fn vector(a: &mut Allocator<'_, Self>, op: Op, dst: Reg, args: &[Reg]) {
        vector::select(a, op, dst, args);
    }

    fn test(a: &mut Allocator<'_, Self>, test: Test, args: &[Reg]) -> Flags {
        match test {
            Test::Compare(op, ty) => scalar::compare(a, op, ty, args[0], args[1]),
            Test::Floats { ty, or_equal, is_negated } => {
                let [x, y] = [args[0], args[1]].map(|reg| a.read(reg));
                a.machine.op(0x1e20_2000 | u32::from(ty.size() == 8) << 22, [0, x, y]); // fcmp
                // A NaN sets the flags as if the first were less.
                let holds = if or_equal { !Flags::LESS } else { Flags::GREATER };
                if is_negated { !holds } else { holds }
            }
            Test::Stopped => {
                let (asm, flag) = (&mut a.machine, SCRATCH[0]);
                asm.transfer(
                    Transfer::load(Type::U64),
                    flag,
                    CONTEXT,
                    offset_of!(Context, stop) as i64,
                );
                asm.transfer(Transfer::load(Type::U8), flag, flag, 0);
                asm.op(scalar::CMP_IMMEDIATE, [ZERO, flag, 0]);
                !Flags::EQUAL
            }
            Test::Lanes { any, .. } => {
                vector::test(a, args[0]);
                if any { !Flags::EQUAL } else { Flags::EQUAL }
            }
        }
    }
}
