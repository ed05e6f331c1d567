//! `CudaCompiledKernel`, and users' own PTX.

use std::sync::Arc;

use gpubridge_abstractions::task::block_on;
use gpubridge_abstractions::{Generator, LaunchError};
use gpubridge_conformance::kit::{read, refusal, scale_by};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::ir::Fault;
use gpubridge_core::{Buffer, CompileOptions, Error, Grid, Language, Result, Runtime, Source};
use gpubridge_cpu::CpuProvider;
use gpubridge_cuda::{CudaArg, CudaCompiledKernel, LaunchConfig, PtxGenerator};

pub(crate) const TESTS: Tests = tests![
    own_ptx_runs_in_chosen_and_explicit_blocks,
    own_ptx_runs_on_a_stream,
    a_generated_kernel_runs_and_reports_faults,
    the_optimal_configuration_follows_the_function,
    a_configuration_is_held_to_the_limits,
    arguments_are_held_to_the_parameters,
    the_neutral_kernel_converts_back,
    a_refusal_has_the_drivers_code_and_log,
    a_kernel_outlives_a_released_handle,
];

/// `y[i] += a * x[i]`, for each `i` below `n`.
pub(crate) const AXPY: &str = "\
.version 6.0
.target sm_50
.address_size 64
// Not an .entry axpy(.param .u8 decoy)
.visible .entry axpy(.param .u32 n, .param .f32 a, /* in, */ .param .u64 x, .param .u64 y)
{
    .reg .pred %p;
    .reg .b32 %r<4>, %f<3>;
    .reg .b64 %d<2>;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r0, %r0, %r1, %r2;
    ld.param.u32 %r3, [n];
    setp.ge.u32 %p, %r0, %r3;
    @%p ret;
    ld.param.f32 %f0, [a];
    ld.param.u64 %d0, [x];
    ld.param.u64 %d1, [y];
    mad.wide.u32 %d0, %r0, 4, %d0;
    mad.wide.u32 %d1, %r0, 4, %d1;
    ld.f32 %f1, [%d0];
    ld.f32 %f2, [%d1];
    fma.rn.f32 %f2, %f0, %f1, %f2;
    st.f32 [%d1], %f2;
    ret;
}
";

fn load(t: &Fixture, ptx: &str) -> Result<CudaCompiledKernel> {
    let (context, options) = (&**t.device().context(), CompileOptions::default());
    CudaCompiledKernel::new(context, "my axpy", "axpy", ptx.as_bytes(), &options)
}

/// The same kernel, for blocks of at most 64 threads.
fn load_bounded(t: &Fixture) -> Result<CudaCompiledKernel> {
    load(t, &AXPY.replace(")\n{", ")\n.maxntid 64, 1, 1\n{"))
}

fn arg(buffer: &Buffer<f32>) -> CudaArg {
    CudaArg::buffer(buffer.native_handle().unwrap(), buffer.len())
}

fn own_ptx_runs_in_chosen_and_explicit_blocks(t: &Fixture) -> Result<()> {
    let (kernel, stream) = (load(t, AXPY)?, t.stream()?);
    assert_eq!((kernel.name(), kernel.ptx()), ("my axpy", AXPY));
    let (x, y) = (stream.full(1000, 2.0)?, stream.full(1000, 1.0)?);
    stream.synchronize()?;
    let args = [1000u32.into(), 3f32.into(), arg(&x), arg(&y)];
    // SAFETY: these are its arguments, and the stream is idle.
    unsafe {
        assert!(!kernel.execute(1000, &args).unwrap().is_zero());
        kernel.execute(0, &args).unwrap();
        kernel.execute_with(&LaunchConfig::new([3, 1, 1], [100, 1, 1]), &args).unwrap();
    }
    assert_eq!(read(&stream, &y)?, [&[13.0; 300][..], &[7.0; 700]].concat());
    Ok(())
}

fn own_ptx_runs_on_a_stream(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let compiled = stream.compile(&Source::native(Language::Ptx, "axpy", AXPY))?;
    let imported = t.device().import_kernel("axpy", load(t, AXPY)?.to_neutral());
    let (x, mut y) = (stream.full(700, 2f32)?, stream.full(701, 1f32)?);
    // All the shared memory that the device has, which is more than a function gets unasked.
    let shared = t.device().info().limits.shared_bytes as u32;
    for (kernel, grid) in
        [(compiled, 700.into()), (imported, Grid::blocks(7).block(100).shared_bytes(shared))]
    {
        let call = kernel.call().arg(700u32).arg(3f32).arg(&x).arg(y.slice_mut(1..)?);
        // SAFETY: these are its arguments.
        unsafe { stream.launch_unchecked(grid, call) }?;
    }
    assert_eq!(read(&stream, &y)?, [&[1.0][..], &[13.0; 700]].concat());
    Ok(())
}

fn a_generated_kernel_runs_and_reports_faults(t: &Fixture) -> Result<()> {
    let (stream, options) = (t.stream()?, CompileOptions::default());
    let source = PtxGenerator.generate(&Arc::new(scale_by(2.0)), &Default::default(), &options)?;
    let built = CudaCompiledKernel::from_source(&**t.device().context(), &source, &options)?;
    let cached =
        CudaCompiledKernel::from_neutral(stream.compile(&scale_by(3.0))?.executable()).unwrap();
    let y = stream.full(70, 1.0)?;
    stream.synchronize()?;
    // SAFETY: it takes one buffer, and the stream is idle.
    unsafe {
        built.execute(69, &[arg(&y)]).unwrap();
        cached.execute_with(&LaunchConfig::new([2, 1, 1], [5, 1, 1]), &[arg(&y)]).unwrap();
        assert_eq!(read(&stream, &y)?, [&[6.0; 10][..], &[2.0; 59], &[1.0]].concat());
        let error = built.execute(71, &[arg(&y)]).unwrap_err();
        assert!(matches!(error, LaunchError::Fault(Fault::OutOfBounds { index: 70, .. })));
        let error = built.execute(1, &[1f32.into()]).unwrap_err();
        assert!(matches!(error, LaunchError::Other(e) if e.to_string().contains("takes ([f32])")));
    }
    Ok(())
}

fn the_optimal_configuration_follows_the_function(t: &Fixture) -> Result<()> {
    let (free, bounded) = (load(t, AXPY)?, load_bounded(t)?);
    for (kernel, elements) in [(&free, 1), (&free, 1000), (&free, 1 << 30), (&bounded, 1 << 30)] {
        let config = kernel.optimal_config(elements)?;
        kernel.check_config(&config)?;
        assert_eq!(u64::from(config.grid[0]), elements.div_ceil(config.block[0].into()));
    }
    assert!(free.optimal_config(1 << 30)?.block[0] >= 256);
    assert!(bounded.optimal_config(1 << 30)?.block[0] <= 64);
    assert_eq!(free.optimal_config(40)?.block, [32, 1, 1]);
    assert!(matches!(free.optimal_config(1 << 60), Err(Error::Limit { .. })));
    Ok(())
}

fn a_configuration_is_held_to_the_limits(t: &Fixture) -> Result<()> {
    let (kernel, one) = (load_bounded(t)?, [1; 3]);
    let refused = [
        (LaunchConfig::new(one, [65, 1, 1]), "of this kernel: 65, and the limit is 64"),
        (LaunchConfig::new(one, [2048, 1, 1]), "2048, and the limit is 1024"),
        (LaunchConfig::new(one, [0, 1, 1]), "no threads"),
        (LaunchConfig::new([1, 0, 1], one), "no blocks"),
        (LaunchConfig::new([1, 65536, 1], one), "65536, and the limit is 65535"),
        (LaunchConfig::new(one, one).shared_bytes(1 << 20), "shared memory"),
    ];
    for (config, words) in refused {
        // SAFETY: it is refused before it runs.
        let Err(LaunchError::Other(error)) = (unsafe { kernel.execute_with(&config, &[]) }) else {
            panic!("{config:?} was accepted")
        };
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}

fn arguments_are_held_to_the_parameters(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let kernel = stream.compile(&Source::native(Language::Ptx, "axpy", AXPY))?;
    let (x, mut y) = (stream.zeros::<f32>(1)?, stream.zeros::<f32>(1)?);
    for call in [kernel.call().arg(1u32), kernel.call().arg(1u64).arg(1f32).arg(&x).arg(&mut y)] {
        // SAFETY: it is refused before it runs.
        let message = refusal(unsafe { stream.launch_unchecked(1, call) }?.wait());
        assert!(message.contains("takes arguments of [4, 4, 8, 8] bytes"), "{message}");
    }
    Ok(())
}

fn the_neutral_kernel_converts_back(t: &Fixture) -> Result<()> {
    let (kernel, twin) = (load(t, AXPY)?, load(t, AXPY)?);
    assert!(kernel.id() != twin.id() && kernel.function() != twin.function());
    let neutral = t.device().import_kernel(kernel.name(), kernel.to_neutral());
    assert_eq!(neutral.native_handle(), Some(kernel.function()));
    assert_eq!(CudaCompiledKernel::from_neutral(neutral.executable()), Some(kernel));

    let cpu = Runtime::new().with(CpuProvider::new()).device("cpu")?;
    assert_eq!(CudaCompiledKernel::from_neutral(cpu.compile(&scale_by(2.0))?.executable()), None);
    let foreign = CudaCompiledKernel::new(&**cpu.context(), "", "", b"", &Default::default());
    assert!(refusal(foreign).contains("another back end's"));
    Ok(())
}

fn a_refusal_has_the_drivers_code_and_log(t: &Fixture) -> Result<()> {
    for (good, bad, code, words) in
        [("fma.rn", "fmx.rn", 218, "fmx"), ("version 6.0", "version 99.0", 222, "99.0")]
    {
        let error = load(t, &AXPY.replace(good, bad)).unwrap_err();
        let Error::Compile { kernel, code: Some(found), log } = &error else { panic!("{error}") };
        assert!(&**kernel == "my axpy" && *found == code && log.contains(words), "{error}");
    }
    assert!(
        refusal(load(t, &AXPY.replace("axpy", "other"))).contains("no entry point named \"axpy\"")
    );
    assert!(refusal(load(t, &AXPY.replace("ret;", "\0"))).contains("zero byte"));
    let binary = CudaCompiledKernel::new(
        &**t.device().context(),
        "",
        "",
        b"\x7fELF\xff",
        &Default::default(),
    );
    assert!(refusal(binary).contains("PTX is text"));
    assert!(
        refusal(t.device().compile(&Source::native(Language::OpenClC, "f", "")))
            .contains("it compiles PTX")
    );
    load(t, &format!("{AXPY}\0")).map(drop)
}

fn a_kernel_outlives_a_released_handle(t: &Fixture) -> Result<()> {
    let kernel = load(t, AXPY)?;
    kernel.clone().release()?;
    let null = CudaArg::Buffer { address: 0, len: 0 };
    // SAFETY: with a count of 0 it touches nothing.
    unsafe { kernel.execute(1, &[0u32.into(), 0f32.into(), null, null]) }.unwrap();
    block_on(kernel.release_async())
}
