//! Users' own OpenCL C.

use gpubridge_conformance::kit::{read, refusal};
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::{CompiledKernel, Error, Grid, Language, Result, Source, Stream};

const REVERSE: &str = "
    kernel void reverse(global const int *x, global int *y, short bias, local int *tile) {
        tile[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] += tile[get_local_size(0) - 1 - get_local_id(0)] + bias;
    }";

fn compile(stream: &Stream, entry: &str, text: &str) -> Result<CompiledKernel> {
    stream.compile(&Source::native(Language::OpenClC, entry, text))
}

/// The manual shows this.
fn a_kernel_of_one_line_runs(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let text = "kernel void scale(global float *y, float a) { y[get_global_id(0)] *= a; }";
    let scale = stream.compile(&Source::native(Language::OpenClC, "scale", text))?;
    let mut y = stream.upload(&[1.0f32, 2.0])?;
    // SAFETY: the arguments match the source, and each thread has an element.
    unsafe { stream.launch_unchecked(2, scale.call().arg(&mut y).arg(3.0f32)) }?;
    assert_eq!(stream.download(&y).wait()?, [3.0, 6.0]);
    Ok(())
}

fn slices_at_any_offset_are_bare_pointers(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let kernel = compile(&stream, "reverse", REVERSE)?;
    assert_eq!(kernel.listing(), REVERSE);
    let x = stream.upload(&Vec::from_iter(0..300))?;
    // Whatever the buffers' own offsets, some of these suit a sub-buffer and some do not.
    for start in (0..256).step_by(16).chain([1, 7]) {
        let (mut y, range) = (stream.full(300, 1000)?, start..start + 8);
        let call = kernel.call().arg(x.slice(range.clone())?).arg(y.slice_mut(range.clone())?);
        let grid = Grid::threads(8).block(4).shared_bytes(16);
        // SAFETY: the arguments are those of the source, and each thread has an element of each.
        unsafe { stream.launch_unchecked(grid, call.arg(-5i16)) }?;
        let mut expected = vec![1000; 300];
        range.for_each(|i| expected[i] += (start + ((i - start) ^ 3)) as i32 - 5);
        assert_eq!(read(&stream, &y)?, expected, "from {start}");
    }
    Ok(())
}

fn arguments_that_do_not_fit_are_refused(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let kernel = compile(&stream, "reverse", REVERSE)?;
    let (x, mut y) = (stream.zeros::<i32>(4)?, stream.zeros::<i32>(4)?);
    let mut launch = |grid: Grid| {
        let call = kernel.call().arg(&x).arg(&mut y).arg(1i16);
        // SAFETY: the buffers cover the one block, should it ever run.
        refusal(unsafe { stream.launch_unchecked(grid, call) }.and_then(|done| done.wait()))
    };
    let block = Grid::threads(4).block(4);
    assert!(launch(block).contains("takes 4 arguments, but was given 3"));
    let limit = t.device().info().limits.shared_bytes;
    assert!(launch(block.shared_bytes(u32::MAX)).contains(&limit.to_string()));
    Ok(())
}

fn a_build_error_has_the_driver_s_log(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let error =
        compile(&stream, "k", "kernel void k(global int *y) { *y = misspelt; }").unwrap_err();
    let Error::Compile { kernel, code: Some(-11), log } = &error else { panic!("{error}") };
    assert!(&**kernel == "k" && log.contains("misspelt"), "{error}");
    assert!(refusal(compile(&stream, "k\0", REVERSE)).contains(r#"no kernel named "k\0""#));
    let ptx = stream.compile(&Source::native(Language::Ptx, "k", ".version 7.0"));
    assert!(matches!(ptx, Err(Error::Unsupported { .. })));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    a_kernel_of_one_line_runs,
    slices_at_any_offset_are_bare_pointers,
    arguments_that_do_not_fit_are_refused,
    a_build_error_has_the_driver_s_log,
];
