//! Emulated `f32` operations, against the processor's own.
//!
//! On `cpu`, each is emulated and then run on a model of the worst hardware that the emulation allows.
//! On an OpenCL device, the back end emulates whatever that lacks.

use std::sync::Arc;

use gpubridge_abstractions::ir::{
    BinaryOp, Builder, Comparison, Emulation, Kernel, Pure, Type, UnaryOp, Value,
};
use gpubridge_abstractions::{Generator, Source};
use gpubridge_conformance::kit::{check_recorded, read};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::operation::Schedule;
use gpubridge_core::prelude::*;
use gpubridge_core::{AcceleratorKind, Config, DeviceInfo, GenerationContext, Result, Runtime};
use gpubridge_cpu::CpuProvider;
use gpubridge_opencl::OpenClGenerator;

type Operation = (&'static str, fn(&mut Builder, [Value; 3]) -> Value);

const ADD: Operation = ("add", |b, [x, y, _]| b.binary(BinaryOp::Add, x, y));
const MUL: Operation = ("mul", |b, [x, y, _]| b.binary(BinaryOp::Mul, x, y));
const DIV: Operation = ("div", |b, [x, y, _]| b.binary(BinaryOp::Div, x, y));
const SQRT: Operation = ("sqrt", |b, [x, ..]| b.unary(UnaryOp::Sqrt, x));
const FMA: Operation = ("mul_add", |b, [x, y, z]| b.mul_add(x, y, z));
const OTHERS: [Operation; 13] = [
    ("sub", |b, [x, y, _]| b.binary(BinaryOp::Sub, x, y)),
    ("min", |b, [x, y, _]| b.binary(BinaryOp::Min, x, y)),
    ("max", |b, [x, y, _]| b.binary(BinaryOp::Max, x, y)),
    ("minimum", |b, [x, y, _]| b.binary(BinaryOp::Minimum, x, y)),
    ("maximum", |b, [x, y, _]| b.binary(BinaryOp::Maximum, x, y)),
    ("lt", |b, [x, y, _]| b.compare(Comparison::Lt, x, y)),
    ("eq", |b, [x, y, _]| b.compare(Comparison::Eq, x, y)),
    ("bool", |b, [x, ..]| b.cast(Type::Bool, x)),
    ("neg", |b, [x, ..]| b.unary(UnaryOp::Neg, x)),
    ("abs", |b, [x, ..]| b.unary(UnaryOp::Abs, x)),
    ("floor", |b, [x, ..]| b.unary(UnaryOp::Floor, x)),
    ("ceil", |b, [x, ..]| b.unary(UnaryOp::Ceil, x)),
    ("through f64", |b, [x, y, _]| {
        let [x, y] = [x, y].map(|single| b.cast(Type::F64, single));
        b.binary(BinaryOp::Mul, x, y)
    }),
];

fn emulation(division: bool, fma: bool, subnormals: bool) -> Emulation {
    let mut emulation = Emulation::default();
    (emulation.division, emulation.fma, emulation.subnormals) = (division, fma, subnormals);
    emulation.strict_math = division && fma && subnormals;
    emulation
}

fn kernel_of((name, compute): Operation) -> Kernel {
    let mut b = Builder::new(name);
    let inputs = ["x", "y", "z"].map(|name| b.input(name, Type::F32));
    let output = b.output("result", Type::F32);
    let operands = inputs.map(|input| b.load_element(input));
    let result = compute(&mut b, operands);
    let result = b.cast(Type::F32, result);
    b.store_element(output, result);
    b.finish().unwrap()
}

/// What a kernel does on hardware that lacks all that `lacks` supplies.
fn on_poor_hardware(kernel: &Kernel, lacks: Emulation) -> Kernel {
    let flush = |b: &mut Builder, x: Value| {
        if !lacks.subnormals || b.ty(x) != Type::F32 {
            return x;
        }
        let (size, zero) = (b.unary(UnaryOp::Abs, x), b.binary_with(BinaryOp::Mul, x, 0.0));
        let is_tiny = b.compare_with(Comparison::Lt, size, f32::MIN_POSITIVE);
        b.select(is_tiny, zero, x)
    };
    // This moves a normal result by up to 8 ULP, by its own last bits.
    let loosen = |b: &mut Builder, x: Value| {
        let bits = b.bitcast(Type::U32, x);
        let error = b.binary_with(BinaryOp::Rem, bits, 17);
        let error = b.binary_with(BinaryOp::Sub, error, 8);
        let error = b.cast(Type::I32, error);
        let error = b.cast(Type::F32, error);
        let factor = b.binary_with(BinaryOp::Mul, error, f32::EPSILON / 2.0);
        let factor = b.binary_with(BinaryOp::Add, factor, 1.0);
        b.binary(BinaryOp::Mul, x, factor)
    };
    kernel.rewrite(|b, op| {
        if matches!(op, Pure::Const(_) | Pure::Select(..) | Pure::Bitcast(..)) {
            return None;
        }
        let mut op = op.clone();
        op.operands_mut(|operand| *operand = flush(b, *operand));
        let mut result = b.pure(op.clone());
        match op {
            _ if b.ty(result) != Type::F32 => {}
            Pure::Binary(BinaryOp::Div, ..) | Pure::Unary(UnaryOp::Sqrt, _) if lacks.division => {
                result = loosen(b, result);
            }
            Pure::MulAdd(x, y, z) if lacks.fma => {
                let product = b.binary(BinaryOp::Mul, x, y);
                result = b.binary(BinaryOp::Add, product, z);
            }
            _ => {}
        }
        Some(flush(b, result))
    })
}

#[kernel]
fn noise(case: u64, draw: u64) -> u32 {
    let z = (case * 8 + draw).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
}

/// `bits` with another exponent.
#[kernel]
fn at(exponent: u32, bits: u32) -> u32 {
    bits & 0x807f_ffff | (exponent & 0xff) << 23
}

/// Every triple of these is tried, with either sign.
const EDGES: [u32; 16] = [
    0,
    1,
    2,
    0x003f_ffff,
    0x007f_ffff,
    0x0080_0000,
    0x0080_0001,
    0x0100_0000,
    0x3f00_0000,
    0x3f7f_ffff,
    0x3f80_0000,
    0x3fff_ffff,
    0x7f00_0000,
    0x7f7f_ffff,
    0x7f80_0000,
    0x7fc0_0000,
];

/// The operands of each case from `first` on. After the edges, the cases take eight kinds in turn.
#[kernel]
fn operands(first: u64, every_x: bool, x: &mut [f32], y: &mut [f32], z: &mut [f32]) {
    let i = thread::global_x();
    let case = first + i as u64;
    let (mut a, mut b, mut c) = (noise(case, 0), noise(case, 1), noise(case, 2));
    let (r, s) = (noise(case, 3), noise(case, 4));
    let kind = case / 64 % 8;
    if case < 1 << 15 {
        let edge = |n: u64| EDGES[n as usize % 16] | ((n / 16) as u32) << 31;
        (a, b, c) = (edge(case), edge(case >> 5), edge(case >> 10));
    } else if kind == 1 {
        // Subnormals of any length.
        let tiny = |bits: u32, shift: u32| bits & 1 << 31 | (bits & 0x3ff_ffff) >> (shift % 26);
        (a, c) = (tiny(a, r), tiny(c, r >> 16));
        b = if s % 2 == 0 { tiny(b, r >> 8) } else { b };
    } else if kind == 2 {
        // Products, or quotients, near the least normal number.
        let exponent = r % 128;
        a = at(exponent, a);
        b = at(if s % 2 == 0 { 130 - exponent - (s >> 8) % 30 } else { exponent + 98 + s % 56 }, b);
        c = at(r / 128 % 3, c) & if s & 2 == 0 { 1 << 31 } else { !0 };
    } else if kind == 3 || kind == 4 {
        // Few digits, so that ties are common; and an addend at any distance.
        let short = |bits: u32, shift: u32| bits & !0 << (8 + shift % 16);
        let exponent = if kind == 3 { 100 + s % 56 } else { 50 + s % 20 };
        (a, b) = (at(exponent, short(a, r)), at(exponent, short(b, r >> 4)));
        c = at((2 * exponent + (s >> 8) % 100).wrapping_sub(127 + 70), short(c, r >> 8));
    } else if kind == 5 {
        // Sums that cancel.
        (a, b) = (at(40 + r % 170, a), at(40 + s % 170, b));
        let product = (f32::from_bits(a) * f32::from_bits(b)).to_bits();
        c = (product ^ 1 << 31).wrapping_add(c % 5).wrapping_sub(2);
    } else if kind == 6 {
        // Quotients as near to a tie as can be: q × divisor is ±1 or ±3 from a multiple of 2²⁵.
        let divisor = b & 0x7f_ffff | 0x80_0001;
        let mut inverse = divisor;
        for _ in 0..4 {
            inverse = inverse.wrapping_mul(2u32.wrapping_sub(divisor.wrapping_mul(inverse)));
        }
        let q = inverse.wrapping_mul((r % 4 * 2).wrapping_sub(3)) & 0x1ff_ffff;
        let dividend = (q as u64 * divisor as u64 + (1 << 24)) >> 25;
        (a, b) = ((dividend as f32).to_bits(), b | 1);
    } else if kind == 7 {
        // Small terms of about one size.
        (a, b) = (at(r % 40, a), at((r % 40 + s % 5).saturating_sub(2), b));
        b = if s & 64 == 0 { b } else { (a ^ 1 << 31).wrapping_add(c % 9).wrapping_sub(4) };
    }
    x[i] = f32::from_bits(if every_x { case as u32 } else { a });
    (y[i], z[i]) = (f32::from_bits(b), f32::from_bits(c));
}

#[kernel]
fn first_difference(found: &[f32], expected: &[f32], first: &mut [u32]) {
    let i = thread::global_x();
    if found[i].to_bits() != expected[i].to_bits() && !(found[i].is_nan() && expected[i].is_nan()) {
        atomic::min(&mut first[0], i as u32);
    }
}

/// Runs `kernel` on so many cases, and describes the first in which it differs from the operation.
fn difference(on: &Stream, kernel: &Kernel, op: Operation, cases: u64) -> Result<Option<String>> {
    let host = match on.device().id() {
        "cpu" => on.clone(),
        _ => Runtime::new().with(CpuProvider::new()).device("cpu")?.default_stream(),
    };
    let (tested, reference) = (on.compile(kernel)?, host.compile(&kernel_of(op))?);
    let len = cases.min(1 << 20) as usize;
    let [mut x, mut y, mut z, mut expected] = [(); 4].map(|()| host.zeros::<f32>(len).unwrap());
    let (mut found, mut first) = (on.zeros::<f32>(len)?, host.full(1, u32::MAX)?);
    for start in (0..cases).step_by(len) {
        host.launch(len, operands(start, cases == 1 << 32, &mut x, &mut y, &mut z))?;
        host.launch(len, reference.call().arg(&x).arg(&y).arg(&z).arg(&mut expected))?;
        let copy;
        let found = if on.device() == host.device() {
            on.launch(len, tested.call().arg(&x).arg(&y).arg(&z).arg(&mut found))?;
            &found
        } else {
            let [x, y, z] = [&x, &y, &z].map(|it| on.upload(&read(&host, it).unwrap()).unwrap());
            on.launch(len, tested.call().arg(&x).arg(&y).arg(&z).arg(&mut found))?;
            copy = host.upload(&read(on, &found)?)?;
            &copy
        };
        host.launch(len, first_difference(found, &expected, &mut first))?;
        let at = read(&host, &first)?[0];
        if at != u32::MAX {
            let bits = [&x, &y, &z, found, &expected]
                .map(|buffer| read(&host, buffer).unwrap()[at as usize].to_bits());
            return Ok(Some(format!("{}: x, y, z, found and expected are {bits:08x?}", op.0)));
        }
    }
    Ok(None)
}

fn check(t: &Fixture, op: Operation, lacks: Emulation, cases: u64) -> Result<()> {
    let mut kernel = kernel_of(op);
    if t.device().info().kind == AcceleratorKind::Cpu {
        kernel = on_poor_hardware(&kernel.emulate(lacks).unwrap(), lacks);
    }
    assert_eq!(difference(&t.stream()?, &kernel, op, cases)?, None, "{lacks:?}");
    Ok(())
}

/// What has to be emulated for each operation, alone.
fn needs() -> [(Operation, Emulation); 8] {
    let [division, fma, subnormals] = [0, 1, 2].map(|i| emulation(i == 0, i == 1, i == 2));
    let flushed = [ADD, MUL, DIV, SQRT, FMA].map(|op| (op, subnormals));
    let mut all = [(DIV, division), (SQRT, division), (FMA, fma)].into_iter().chain(flushed);
    std::array::from_fn(|_| all.next().unwrap())
}

fn each_is_exact_on_hard_cases(t: &Fixture) -> Result<()> {
    let everything = [ADD, MUL, DIV, SQRT, FMA].into_iter().chain(OTHERS);
    let has_f64 = t.device().info().capabilities.f64;
    let everything = everything.filter(|(name, _)| has_f64 || !name.contains("f64"));
    let everything = everything.map(|op| (op, emulation(true, true, true)));
    let alone = needs().into_iter().filter(|_| t.device().id() == "cpu");
    alone.chain(everything).try_for_each(|(op, lacks)| check(t, op, lacks, 1 << 19))
}

/// Shows that the test above means something.
fn each_is_wrong_on_the_model_without_emulation(t: &Fixture) -> Result<()> {
    let flushed = OTHERS.map(|op| (op, emulation(false, false, true)));
    for (op, lacks) in needs().into_iter().chain(flushed) {
        let kernel = on_poor_hardware(&kernel_of(op), lacks);
        assert!(difference(&t.stream()?, &kernel, op, 1 << 16)?.is_some(), "{} {lacks:?}", op.0);
    }
    Ok(())
}

fn sqrt_is_exact_for_every_input(t: &Fixture) -> Result<()> {
    check(t, SQRT, emulation(true, true, true), 1 << 32)
}

fn each_is_exact_on_a_billion_cases(t: &Fixture) -> Result<()> {
    let distinct = if t.device().id() == "cpu" { 0 } else { 3 };
    needs()[distinct..].iter().try_for_each(|&(op, lacks)| check(t, op, lacks, 1 << 30))
}

/// Generates each kernel for an OpenCL device with no capability at all, and then for the CPU.
struct Barest(Arc<dyn Generator>);

// SAFETY: it gives what the device's own generator does.
unsafe impl Generator for Barest {
    fn generate(
        &self,
        kernel: &Arc<Kernel>,
        context: &GenerationContext,
        options: &CompileOptions,
    ) -> Result<Source> {
        let barest = GenerationContext::default().device(Arc::new(DeviceInfo::default()));
        // This spares the time of emulating, which refuses nothing.
        OpenClGenerator.generate(kernel, &barest, &options.clone().fast_math(true))?;
        self.0.generate(kernel, context, options)
    }
}

fn no_operation_needs_f64_or_wide_atomics(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let generator = Arc::new(Barest(device.provider().generator()));
    device.register_generator(device.info().kind, generator);
    [Schedule::Gpu, Schedule::Serial].into_iter().try_for_each(|schedule| {
        let context = GenerationContext::default().schedule(schedule);
        check_recorded(&device.default_stream().with_context(context), 100)
    })
}

pub(super) const ON_ANY_DEVICE: Tests = tests![each_is_exact_on_hard_cases];
pub(super) const ON_THE_MODEL: Tests =
    tests![each_is_wrong_on_the_model_without_emulation, no_operation_needs_f64_or_wide_atomics];
pub(super) const LONG: Tests =
    tests![sqrt_is_exact_for_every_input, each_is_exact_on_a_billion_cases];
