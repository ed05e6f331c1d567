//! What jobs cost at a usual size and at ten times that, each in a capped process of its own.
//!
//! It only reports: times depend on the machine. A job whose work is linear should take about ten
//! times as long.

use std::task::{Context, Wake, Waker};

use anyhow::{Context as _, Result};
use gpubridge_core::ir::text::{Binding, Formula};
use gpubridge_core::ir::{BinaryOp, Builder, Comparison, Kernel, Memory};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, GenerationContext, Type};

use super::limits::{cap, cpu};
use super::{Options, census, drivers, in_child};

type Job = fn(usize) -> Result<()>;

/// Each job, and its usual size.
const JOBS: &[(&str, usize, Job)] = &[
    ("live buffers", 100_000, |n| {
        let stream = cpu()?;
        Ok((0..n).map(|i| stream.upload(&[i as u32])).collect::<Result<Vec<_>, _>>().map(drop)?)
    }),
    ("sizes of buffer", 300, |n| {
        let stream = cpu()?;
        Ok((0..n)
            .try_for_each(|i| stream.upload(&vec![0u8; 40_000 + i * 7919 % 999_983]).map(drop))?)
    }),
    ("slices on two streams", 10_000, |n| fill_slices(n, false)),
    ("failed slices", 10_000, |n| fill_slices(n, true)),
    ("streams", 100, |n| {
        let device = cpu()?.device().clone();
        let streams = (0..n).map(|_| device.create_stream()).collect::<Result<Vec<_>, _>>()?;
        let mut x = streams[0].zeros::<u8>(1)?;
        streams.iter().try_for_each(|stream| stream.fill(&mut x, 1).map(drop))?;
        Ok(streams[n - 1].synchronize()?)
    }),
    ("tasks that await one event", 3000, |n| {
        struct Task;
        impl Wake for Task {
            fn wake(self: std::sync::Arc<Self>) {}
        }
        let (stream, go) = (cpu()?.with_cancel(&CancelToken::new()), Signal::new());
        stream.wait_event(&go.event())?;
        let mut futures = vec![stream.callback(|| ())?; n];
        for future in &mut futures {
            let waker = Waker::from(std::sync::Arc::new(Task));
            _ = std::pin::Pin::new(future).poll(&mut Context::from_waker(&waker));
        }
        go.signal();
        Ok(stream.synchronize()?)
    }),
    ("outputs of a launch", 1000, |n| {
        let (stream, mut b) = (cpu()?, Builder::new("wide"));
        (0..n).for_each(|_| _ = b.output("y", Type::U8));
        let (kernel, mut y) = (stream.compile(&b.finish()?)?, stream.zeros::<u8>(n)?);
        Ok(stream.launch(1, kernel.call().args(y.chunks_mut(1)?))?.wait()?)
    }),
    ("inputs of an expression", 1000, |n| {
        let stream = cpu()?;
        let inputs = (0..n).map(|_| stream.upload(&[1u32])).collect::<Result<Vec<_>, _>>()?;
        evaluate(&stream, inputs.iter().fold(Expr::scalar(0), |sum, x| sum + x.expr()))
    }),
    ("terms of an expression", 3000, |n| {
        let stream = cpu()?;
        let x = stream.upload(&[1f32])?.expr();
        evaluate(&stream, (0..n).fold(x.clone(), |sum, _| sum * &x + &x))
    }),
    ("values that are live at once", 1000, |n| {
        let stream = cpu()?;
        let x = stream.upload(&[1f32])?.expr();
        let powers = Vec::from_iter(
            std::iter::successors(Some(x.clone()), |power| Some(power * &x)).take(n),
        );
        evaluate(&stream, powers.iter().rev().fold(x, |sum, power| sum + power))
    }),
    ("math functions", 100, |n| {
        let stream = cpu()?;
        evaluate(&stream, (0..n).fold(stream.upload(&[1f32])?.expr(), |x, _| x.sin()))
    }),
    ("reductions side by side", 100, |n| {
        let stream = cpu()?;
        let x = stream.upload(&[1f32; 9])?;
        evaluate(&stream, (0..n).fold(x.expr(), |sum, _| sum + gpubridge_ops::sum(&x)))
    }),
    ("operators in text", 9000, |n| {
        let formula = Formula::parse(&String::from_iter((0..n / 2).map(|i| format!("-x*{i}"))))?;
        Ok(formula.lower([("x", Binding::Array(Type::F32))]).map(drop)?)
    }),
    ("branches, to machine code", 200, |n| Ok(cpu()?.compile(&repeat(n, branch)?).map(drop)?)),
    ("loops, to machine code", 100, |n| Ok(cpu()?.compile(&repeat(n, spin)?).map(drop)?)),
    ("barriers, to machine code", 100, |n| Ok(cpu()?.compile(&repeat(n, barrier)?).map(drop)?)),
    ("branches, to PTX", 200, |n| generate("cuda", &repeat(n, branch)?)),
    ("loops, to PTX", 100, |n| generate("cuda", &repeat(n, spin)?)),
    ("barriers, to PTX", 100, |n| generate("cuda", &repeat(n, barrier)?)),
    ("branches, to OpenCL C", 200, |n| generate("opencl", &repeat(n, branch)?)),
    ("loops, to OpenCL C", 100, |n| generate("opencl", &repeat(n, spin)?)),
    ("barriers, to OpenCL C", 100, |n| generate("opencl", &repeat(n, barrier)?)),
];

fn evaluate<T: Element>(stream: &Stream, expr: Expr<T>) -> Result<()> {
    Ok(stream.download(&stream.eval(expr)?).wait().map(drop)?)
}

fn fill_slices(n: usize, cancelled: bool) -> Result<()> {
    let one = cpu()?;
    let (streams, mut x) = ([one.device().create_stream()?, one.clone()], one.zeros::<u8>(n)?);
    let (token, mut bad) = (CancelToken::new(), one.zeros::<u8>(1)?);
    if cancelled {
        let go = Signal::new();
        one.wait_event(&go.event())?;
        one.with_cancel(&token).fill(&mut bad, 1)?;
        token.cancel();
    }
    for (slice, stream) in x.chunks_mut(1)?.zip(streams.iter().cycle()) {
        stream.copy(slice, &bad)?;
    }
    Ok(streams.iter().try_for_each(Stream::synchronize)?)
}

fn generate(provider: &str, kernel: &Kernel) -> Result<()> {
    let (runtime, options) = (drivers::runtime(Config::default()), CompileOptions::default());
    Ok(runtime.generate(provider, kernel, &GenerationContext::default(), &options).map(drop)?)
}

/// A kernel of `n` parts, one after another.
fn repeat(n: usize, part: fn(&mut Builder, Memory, u32)) -> Result<Kernel> {
    let mut b = Builder::new("long");
    b.set_block([64, 1, 1]);
    let y = b.output("y", Type::U32);
    (0..n as u32).for_each(|i| part(&mut b, y, i));
    Ok(b.finish()?)
}

fn branch(b: &mut Builder, y: Memory, i: u32) {
    let value = b.load_element(y);
    let (matches, next) = (b.compare_with(Comparison::Eq, value, i), b.constant(i + 1));
    b.if_(matches, |b| b.store_element(y, next));
}

fn spin(b: &mut Builder, y: Memory, i: u32) {
    b.loop_(|b, _, end| {
        let value = b.load_element(y);
        let done = b.compare_with(Comparison::Gt, value, i);
        b.jump_if(done, end);
        let next = b.binary_with(BinaryOp::Add, value, 1);
        b.store_element(y, next);
    });
}

fn barrier(b: &mut Builder, y: Memory, i: u32) {
    branch(b, y, i);
    b.barrier();
}

pub(super) fn run(options: &Options) -> Result<()> {
    for (name, usual, _) in JOBS.iter().filter(|(name, ..)| name.contains(&options.only)) {
        let measure = |n: usize| -> Result<(f64, u64)> {
            let text = in_child("scaling", format!("{name} {n}")).context(*name)?;
            let (seconds, memory) = text.trim().split_once(' ').context("two figures")?;
            Ok((seconds.parse()?, memory.parse()?))
        };
        let ((small, least), (large, most)) = (measure(*usual)?, measure(10 * usual)?);
        let ratio = large / small;
        println!(
            "{usual} {name}: {small:.3} s, {least} MiB; ten times: {large:.3} s ({ratio:.0}x), {most} MiB"
        );
    }
    Ok(())
}

/// Runs `JOB SIZE`, and prints its seconds and its peak of memory.
pub(super) fn run_case(case: &str) -> Result<()> {
    let (name, size) = case.rsplit_once(' ').context("a case is a job and its size")?;
    let (.., job) = JOBS.iter().find(|(known, ..)| *known == name).context("no such job")?;
    cap(8 << 30, 60)?;
    let start = census::cpu_seconds();
    job(size.parse()?)?;
    println!("{} {}", census::cpu_seconds() - start, census::status("VmHWM:") >> 10);
    Ok(())
}
