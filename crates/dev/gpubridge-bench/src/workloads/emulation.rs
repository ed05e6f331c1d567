//! What emulating each `f32` operation costs, beside the device's own. No operand is subnormal.

use anyhow::Result;
use gpubridge::ir::{BinaryOp, Builder, Emulation, Kernel, Type, UnaryOp, Value};
use gpubridge::prelude::*;

use crate::data::Floats;
use crate::measure::Bench;

const LEN: usize = 1 << 16;

/// Each thread repeats the operation so many times, which makes its loads and its store count for little.
const REPEATS: usize = 16;

/// An operation on the running value and a factor near 1.
type Operation = fn(&mut Builder, Value, Value) -> Value;

fn chain(operation: Operation) -> Result<Kernel> {
    let mut b = Builder::new("chain");
    let (x, y) = (b.input("x", Type::F32), b.output("y", Type::F32));
    let factor = b.load_element(x);
    let last = (0..REPEATS).fold(factor, |value, _| operation(&mut b, value, factor));
    b.store_element(y, last);
    Ok(b.finish()?)
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let add: Operation = |b, x, y| b.binary(BinaryOp::Add, x, y);
    let multiply: Operation = |b, x, y| b.binary(BinaryOp::Mul, x, y);
    let divide: Operation = |b, x, y| b.binary(BinaryOp::Div, x, y);
    let sqrt: Operation = |b, x, _| b.unary(UnaryOp::Sqrt, x);
    let mul_add: Operation = |b, x, y| b.mul_add(x, y, y);
    let [mut division, mut fma, mut subnormals, mut strict] = [Emulation::default(); 4];
    (division.division, fma.fma, subnormals.subnormals, strict.strict_math) =
        (true, true, true, true);
    let cases = [
        ("exact-div", divide, division),
        ("exact-sqrt", sqrt, division),
        ("exact-fma", mul_add, fma),
        ("subnormal-add", add, subnormals),
        ("subnormal-mul", multiply, subnormals),
        ("subnormal-div", divide, subnormals),
        ("subnormal-sqrt", sqrt, subnormals),
        ("subnormal-fma", mul_add, subnormals),
        ("strict-mul", multiply, strict),
    ];

    let stream = bench.device.default_stream();
    let x = stream.upload(&Floats::uniform(LEN, 0.9..1.1, 1)?)?;
    for (workload, operation, emulation) in cases {
        let native = chain(operation)?;
        let emulated = native.emulate(emulation).expect("the operation needs it");
        let (native, emulated) = (stream.compile(&native)?, stream.compile(&emulated)?);
        let [mut ours, mut theirs] = [stream.zeros::<f32>(LEN)?, stream.zeros(LEN)?];
        let run = |kernel: &gpubridge::CompiledKernel, y: &mut Buffer<f32>| {
            stream.launch(LEN, kernel.call().arg(&x).arg(y))?.wait()
        };
        run(&native, &mut ours).and(run(&emulated, &mut theirs))?;
        let agree = stream.download(&ours).wait()? == stream.download(&theirs).wait()?;
        anyhow::ensure!(agree, "{workload} gives other bits");
        Bench { workload, device: bench.device.clone(), ..*bench }.report_ratio::<f32>(
            "emulated",
            0,
            |_| run(&native, &mut ours),
            || Ok(run(&emulated, &mut theirs)?),
        )?;
    }
    Ok(())
}
