//! The parts of MSVC's static runtime that Rust's code needs, and that MinGW's libraries lack.

#![no_std]

core::arch::global_asm!(
    // The stack probe. It touches each page of the `rax` bytes below its caller's frame in turn, since
    // Windows grows a stack one guard page at a time. It changes no register.
    ".globl __chkstk, ___chkstk_ms",
    "__chkstk:",
    "___chkstk_ms:",
    "    push rcx",
    "    push rax",
    "    lea rcx, [rsp + 24]",
    "2:  cmp rax, 4096",
    "    jb 3f",
    "    sub rcx, 4096",
    "    test [rcx], rcx",
    "    sub rax, 4096",
    "    jmp 2b",
    "3:  sub rcx, rax",
    "    test [rcx], rcx",
    "    pop rax",
    "    pop rcx",
    "    ret",
);

/// The virtual table of C++'s `type_info`. A panic's type points to it, and nothing calls through it.
#[unsafe(export_name = "\x01??_7type_info@@6B@")]
static TYPE_INFO: usize = 0;

/// Every object that uses floats refers to this.
#[unsafe(export_name = "_fltused")]
static USES_FLOATS: i32 = 0;
