//! x86-64, with AVX2 or AVX-512.
//!
//! | Registers | Use |
//! |---|---|
//! | `rbp` | the frame |
//! | `r15` | the context |
//! | `rax`, `rdx`, the last vector, `k7` | scratch, within one instruction of the low-level IR |
//! | the rest, less `rsp` and `k0` | allocated |
//!
//! The code is preceded by its constants, and starts with the entry and the exit that all calls share.

mod encode;
mod memory;
mod scalar;
mod vector;

use std::mem::offset_of;

use iced_x86::{Code::*, Decoder, Formatter, IntelFormatter, Mnemonic, Register};

use self::encode::{Assembler, CONTEXT, FRAME, Flags, Operand, RAX, dword, qword};
use super::abi::{Context, Frame, Image};
use super::gang::Features;
use super::lir::{Address, Class, Function, Inst, Label, Op, Place, Reg, Test};
use super::regalloc::{self, Allocator, Machine};
use crate::target::{Isa, Target};

type Selector<'a, 'f> = &'a mut Allocator<'f, Assembler>;

/// The registers that the System V convention requires a function to preserve.
const SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// Returns `None` if `isa` is for another architecture.
pub(super) fn features(isa: Isa) -> Option<Features> {
    let is_512 = isa == Isa::Avx512;
    matches!(isa, Isa::Avx512 | Isa::Avx2).then_some(Features {
        width: if is_512 { 16 } else { 8 },
        registers: if is_512 { 31 } else { 15 },
        mask_registers: is_512,
        all_comparisons: is_512,
        multiplies_64: is_512,
        arithmetic_64: is_512,
        all_conversions: is_512,
        exact_min_max: false,
        blends_loads: !is_512,
        non_temporal_stores: true,
        adds_to_memory: true,
        max_folded_offset: u32::MAX,
    })
}

/// x86 keeps its instruction cache coherent with stores, so there is nothing to do.
pub(super) fn flush_instruction_cache(_code: &[u8]) {}

/// The convention is System V's on Windows too. There Rust's side of the call saves `rsi`, `rdi` and
/// `xmm6` to `xmm15`. The code keeps only [`SAVED`] on the stack, so it needs no stack probes.
pub(super) type Entry = unsafe extern "sysv64" fn(*mut Context) -> u32;

/// # Safety
/// `entry` is generated code that this processor can run, and `context` is prepared for it.
pub(super) unsafe fn call(entry: Entry, context: *mut Context) -> u32 {
    // SAFETY: the caller's promise.
    unsafe {
        let code = entry(context);
        if (*context).cached_stores == 0 {
            // Non-temporal stores are not ordered with the release that publishes the results.
            std::arch::x86_64::_mm_sfence();
        }
        code
    }
}

pub(super) fn assemble(function: &Function, frame_size: u32, target: Target) -> Image {
    let mut asm = Assembler::new(target.isa == Isa::Avx512, &function.pool);
    let frame_field = Operand::at(CONTEXT, offset_of!(Context, frame) as i32);
    SAVED.into_iter().for_each(|register| asm.op(Push_r64, [register.into()]));
    asm.op(Mov_r64_rm64, [CONTEXT.into(), Register::RDI.into()]);
    asm.op(Mov_r64_rm64, [FRAME.into(), frame_field]);
    asm.op(Jmp_rm64, [resume_field()]);
    asm.epilogue = asm.offset();
    asm.op(Mov_rm64_r64, [frame_field, FRAME.into()]);
    asm.op(VEX_Vzeroupper, []);
    SAVED.into_iter().rev().for_each(|register| asm.op(Pop_r64, [register.into()]));
    asm.op(Retnq, []);
    regalloc::emit(asm, function, frame_size, target.registers)
}

/// The offset and the text of each instruction from `entry` on.
pub(super) fn disassemble(code: &[u8], entry: usize) -> impl Iterator<Item = (usize, String)> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    Decoder::with_ip(64, &code[entry..], entry as u64, 0).into_iter().map(move |inst| {
        let mut text = String::new();
        formatter.format(&inst, &mut text);
        (inst.ip() as usize, text)
    })
}

/// The offsets of the instructions that access a fixed place in the frame, from `start` on.
pub(super) fn frame_accesses(image: &Image, start: u32) -> Option<Vec<usize>> {
    let insts = Decoder::with_ip(64, &image.bytes[image.entry..], image.entry as u64, 0);
    let accesses = insts.into_iter().filter(|inst| {
        (inst.memory_base(), inst.memory_index()) == (FRAME, Register::None)
            && inst.mnemonic() != Mnemonic::Lea
            && inst.memory_displacement64() >= start.into()
    });
    Some(accesses.map(|inst| inst.ip() as usize).collect())
}

fn resume_field() -> Operand {
    Operand::at(FRAME, offset_of!(Frame, resume) as i32)
}

impl Machine for Assembler {
    type Flags = Flags;

    fn registers(&self, class: Class) -> u32 {
        match class {
            Class::Int => 0b0111_1111_1100_1010,
            Class::Vector => (1 << self.scratch()) - 1,
            Class::Mask => 0b0111_1110,
        }
    }

    fn is_inline(value: i64) -> bool {
        i32::try_from(value).is_ok()
    }

    fn spare(&self, class: Class) -> u8 {
        [RAX, self.scratch(), encode::MASK][class as usize]
    }

    fn slot_size(&self, class: Class) -> u32 {
        if class == Class::Vector { self.vector_size() as u32 } else { 8 }
    }

    fn copy(&mut self, class: Class, to: Place, from: Place) {
        let is_register = |place| matches!(place, Place::Register(_));
        let (target, source) = (self.operand(class, to), self.operand(class, from));
        match (class, from) {
            _ if !is_register(to) && !is_register(from) => {
                let via = Place::Register(self.spare(class));
                self.copy(class, via, from);
                self.copy(class, to, via);
            }
            (Class::Int, Place::Immediate(value)) => self.load_immediate(to, value),
            (Class::Int, _) if is_register(to) => self.op(Mov_r64_rm64, [target, source]),
            (Class::Int, _) => self.op(Mov_rm64_r64, [target, source]),
            (Class::Vector, _) => self.move_vector(target, source),
            (Class::Mask, Place::Immediate(0)) => self.op(VEX_Kxorw_kr_kr_kr, [target; 3]),
            (Class::Mask, Place::Immediate(_)) => {
                self.op(VEX_Kxnorw_kr_kr_kr, [target, Register::K0.into(), Register::K0.into()])
            }
            (Class::Mask, _) if is_register(to) => self.op(VEX_Kmovw_kr_km16, [target, source]),
            (Class::Mask, _) => self.op(VEX_Kmovw_m16_kr, [target, source]),
        }
    }

    fn bind(&mut self, label: Label, aligned: bool) {
        if aligned {
            self.align(32);
        }
        self.place(label);
    }

    fn jump(&mut self, when: Option<Flags>, label: Label) {
        self.branch(when, label);
    }

    fn exit(&mut self, code: u32, report: Option<Place>) {
        if let Some(report) = report {
            self.copy(Class::Int, Place::Context(offset_of!(Context, fault_index) as u32), report);
        }
        self.op(Mov_r32_imm32, [dword(RAX), Operand::Immediate(code.into())]);
        self.jump_to_epilogue();
    }

    fn suspend(&mut self, code: Option<u32>) {
        self.op(Lea_r64_m, [qword(RAX), Operand::at(Register::RIP, 0)]);
        let lea_end = self.offset();
        self.op(Mov_rm64_r64, [resume_field(), qword(RAX)]);
        if let Some(code) = code {
            self.exit(code, None);
        } else {
            self.op(
                Mov_r64_rm64,
                [FRAME.into(), Operand::at(FRAME, offset_of!(Frame, next) as i32)],
            );
            self.op(Jmp_rm64, [resume_field()]);
        }
        self.patch(lea_end, self.offset());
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
        let (any, lanes_64) = match test {
            Test::Compare(op, ty) => return scalar::compare(a, op, ty, args[0], args[1]),
            Test::Floats { ty, or_equal, is_negated } => {
                let [x, y] = [a.register(args[0]), a.reg_or_mem(args[1])];
                let codes = match ty.size() {
                    4 => [VEX_Vucomiss_xmm_xmmm32, EVEX_Vucomiss_xmm_xmmm32_sae],
                    _ => [VEX_Vucomisd_xmm_xmmm64, EVEX_Vucomisd_xmm_xmmm64_sae],
                };
                a.machine.vop(codes, [x, y].map(|it| it.resized(Register::XMM0)));
                // A NaN sets the flags as if the first were both below and equal.
                let holds = if or_equal { !Flags::BELOW } else { Flags::ABOVE };
                return if is_negated { !holds } else { holds };
            }
            Test::Stopped => {
                let flag = Operand::at(CONTEXT, offset_of!(Context, stop) as i32);
                a.machine.op(Mov_r64_rm64, [qword(RAX), flag]);
                a.machine.op(Cmp_rm8_imm8, [Operand::at(Register::RAX, 0), Operand::Byte(0)]);
                return !Flags::EQUAL;
            }
            Test::Lanes { any, lanes_64 } => (any, lanes_64),
        };
        let mask = a.register(args[0]);
        let code = match (a.machine.is_512, lanes_64) {
            (true, true) => VEX_Kortestb_kr_kr,
            (true, false) => VEX_Kortestw_kr_kr,
            (false, _) => VEX_Vtestps_ymm_ymmm256,
        };
        a.machine.op(code, [mask, mask]);
        if any { !Flags::EQUAL } else { Flags::EQUAL }
    }
}

impl Allocator<'_, Assembler> {
    /// An operand, in a register of its class's full size.
    fn register(&mut self, reg: Reg) -> Operand {
        let register = self.read(reg);
        self.machine.operand(self.class(reg), Place::Register(register))
    }

    /// An operand that may be in memory.
    fn reg_or_mem(&mut self, reg: Reg) -> Operand {
        match self.source(reg) {
            Place::Immediate(_) => self.register(reg),
            place => self.machine.operand(self.class(reg), place),
        }
    }

    /// The result, in a register of its class's full size.
    fn result(&mut self, dst: Reg) -> Operand {
        let register = self.write(dst);
        self.machine.operand(self.class(dst), Place::Register(register))
    }
}
