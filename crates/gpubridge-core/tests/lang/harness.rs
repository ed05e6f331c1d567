//! What the tests share.

use gpubridge_core::prelude::*;
use gpubridge_core::{Buffer, Call, Device, Grid, Result};

/// Defines functions of a device, and a test of each on the device under test.
macro_rules! on_device {
    ($(fn $name:ident($device:ident) $body:block)*) => {
        $(fn $name($device: &gpubridge_core::Device) $body)*

        mod on_device {
            $(#[test] fn $name() { super::$name(&crate::device()) })*
        }
    };
}

/// Runs a helper on a device and on the host, where it is plain Rust, for each of some inputs.
macro_rules! agree {
    ($device:expr, $inputs:expr, |$x:ident: $from:ty| -> $to:ty $body:block) => {{
        #[kernel]
        #[allow(clippy::all)]
        fn each($x: $from) -> $to $body

        #[kernel]
        fn apply(x: &[$from], y: &mut [$to]) {
            y[thread::global_x()] = each(x[thread::global_x()]);
        }

        let inputs: Vec<$from> = $inputs.into_iter().collect();
        let got = crate::harness::map($device, &inputs, |x, y| apply(x, y));
        assert_eq!(got, Vec::from_iter(inputs.into_iter().map(each)));
    }};
}

pub(crate) use {agree, on_device};

/// Launches a kernel from `input` to an output of `len` zeros, and gives that output.
pub(crate) fn try_run<T: Element, U: Element>(
    device: &Device,
    grid: impl Into<Grid>,
    input: &[T],
    len: usize,
    call: impl for<'a> FnOnce(&'a Buffer<T>, &'a mut Buffer<U>) -> Call<'a>,
) -> Result<Vec<U>> {
    let stream = device.default_stream();
    let (x, mut y) = (stream.upload(input)?, stream.upload(&vec![U::default(); len])?);
    stream.launch(grid, call(&x, &mut y))?.wait()?;
    stream.download(&y).wait()
}

/// A thread and an output for each input.
pub(crate) fn map<T: Element, U: Element>(
    device: &Device,
    input: &[T],
    call: impl for<'a> FnOnce(&'a Buffer<T>, &'a mut Buffer<U>) -> Call<'a>,
) -> Vec<U> {
    try_run(device, input.len(), input, input.len(), call).unwrap()
}

/// Launches a kernel that has only an output.
pub(crate) fn generate<U: Element>(
    device: &Device,
    grid: impl Into<Grid>,
    len: usize,
    call: impl for<'a> FnOnce(&'a mut Buffer<U>) -> Call<'a>,
) -> Vec<U> {
    try_run(device, grid, &[0u8], len, |_, y| call(y)).unwrap()
}
