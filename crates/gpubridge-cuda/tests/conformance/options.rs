//! Each compile option changes the PTX, which still runs.

use gpubridge_conformance::kit::{read, refusal};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::ir::{BinaryOp, Builder, Kernel, Type, UnaryOp};
use gpubridge_core::prelude::*;
use gpubridge_core::{CompileOptions, GenerationContext, OptLevel, Result, Stream};

pub(crate) const TESTS: Tests = tests![
    each_option_takes_effect,
    an_architecture_must_be_known_and_fit,
    a_block_can_have_all_the_shared_memory,
    a_register_cap_leaves_room_for_the_block,
    mixed_toolchains_are_refused,
];

/// `y = sqrt(y * y + y) / y`, from a file with an awkward name.
fn formula() -> Result<Kernel> {
    let mut b = Builder::new("a \"name\"");
    let y = b.output("secret", Type::F32);
    b.at("C:\\my \"src\"\n/é.rs", 12);
    let value = b.load_element(y);
    let square = b.binary(BinaryOp::Mul, value, value);
    let sum = b.binary(BinaryOp::Add, square, value);
    let root = b.unary(UnaryOp::Sqrt, sum);
    let ratio = b.binary(BinaryOp::Div, root, value);
    b.store_element(y, ratio);
    Ok(b.finish()?)
}

/// The PTX of the formula, once it has been seen to work.
fn run(stream: &Stream) -> Result<String> {
    let (kernel, mut y) = (stream.compile(&formula()?)?, stream.full(50, 0.125f32)?);
    stream.launch(50, kernel.call().arg(&mut y))?;
    assert!(read(stream, &y)?.iter().all(|value| (value - 3.0).abs() < 1e-5));
    Ok(kernel.listing())
}

fn each_option_takes_effect(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let plain = run(&stream)?;
    assert!(!plain.contains("secret") && !plain.contains("name"));
    let with =
        |set: fn(CompileOptions) -> CompileOptions| stream.with_options(set(Default::default()));
    let context = GenerationContext::default();
    let cases = [
        (with(|o| o.optimization(OptLevel::None)), ".v4"),
        (with(|o| o.contract(true)), "fma.rn.f32"),
        (with(|o| o.fast_math(true)), "sqrt.approx.f32"),
        (with(|o| o.line_info(true)), ".file 1 \"C:/my _src__/_.rs\"\n"),
        (with(|o| o.line_info(true)), ".loc 1 12 0"),
        (with(|o| o.architecture("sm_52".into())), ".target sm_52"),
        (with(|o| o.max_registers(24)), ".maxnreg 24"),
        (stream.with_context(context.clone().block([96, 1, 1])), ".maxntid 96"),
        (stream.with_context(context.vector_access(false)), ".v4"),
    ];
    for (stream, sign) in cases {
        assert_ne!(run(&stream)?.contains(sign), plain.contains(sign), "{sign}");
    }
    Ok(())
}

fn an_architecture_must_be_known_and_fit(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let on =
        |name: &str| run(&stream.with_options(CompileOptions::default().architecture(name.into())));
    assert!(refusal(on("avx2")).contains("`avx2` is not a CUDA architecture: sm_50, "));
    assert!(refusal(on("sm_35")).contains("not a CUDA architecture"));
    if !t.device().info().architecture.as_deref().unwrap().starts_with("sm_12") {
        assert!(refusal(on("sm_120")).contains("does not support code for sm_120"));
    }
    Ok(())
}

fn a_block_can_have_all_the_shared_memory(t: &Fixture) -> Result<()> {
    let len = t.device().info().limits.shared_bytes / 4;
    let mut b = Builder::new("ends");
    b.set_block([1, 1, 1]);
    let (y, tile) = (b.output("y", Type::U32), b.shared("tile", Type::U32, len as u32));
    let (value, last) = (b.load_element(y), b.constant(len - 1));
    b.store(tile, last, value);
    b.barrier();
    let value = b.load(tile, last);
    let value = b.binary_with(BinaryOp::Add, value, 1);
    b.store_element(y, value);

    let stream = t.stream()?;
    let mut y = stream.upload(&[4u32, 6])?;
    stream.launch(2, stream.compile(&b.finish()?)?.call().arg(&mut y))?;
    assert_eq!(read(&stream, &y)?, [5, 7]);
    Ok(())
}

fn a_register_cap_leaves_room_for_the_block(t: &Fixture) -> Result<()> {
    #[kernel(block = 1024)]
    fn count(y: &mut [u32]) {
        y[thread::global_x()] = block::sum(1u32);
    }
    let stream = t.stream()?.with_options(CompileOptions::default().max_registers(200));
    let mut y = stream.zeros(1024)?;
    assert!(stream.compile(&count(&mut y))?.listing().contains(".maxnreg 64"));
    stream.launch(1024, count(&mut y))?;
    assert_eq!(read(&stream, &y)?, [1024; 1024]);
    Ok(())
}

/// Safe code cannot write a generator, a compiler or an executor, but it can register another back end's.
fn mixed_toolchains_are_refused(t: &Fixture) -> Result<()> {
    let runtime = t.runtime(Default::default()).with(gpubridge_cpu::CpuProvider::new());
    let devices = [runtime.device(t.device().id())?, runtime.device("cpu")?];
    for (own, other) in [(&devices[0], &devices[1]), (&devices[1], &devices[0])] {
        for foreign in (0..8).rev() {
            let part = |bit: u8| if foreign & bit == 0 { own.provider() } else { other.provider() };
            own.register_generator(own.info().kind, part(1).generator());
            own.register_compiler(own.info().kind, part(2).compiler());
            own.register_executor(own.info().kind, part(4).executor());
            match run(&own.create_stream()?) {
                Ok(_) => assert_eq!(foreign, 0),
                Err(error) => assert!(foreign > 0 && !error.to_string().contains("panicked")),
            }
        }
    }
    Ok(())
}
