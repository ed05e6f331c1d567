//! Named operations, written as kernels, so that every back end has them all, with the same bits.
//!
//! The traits of the [`prelude`] add typed methods to a stream, and need no registering.
//! `Runtime::with_operations(gpubridge_ops::ALL)` makes the operations known by name too.
//! `docs/operations.md` gives each one's types, shapes, order of evaluation and scratch memory.
//!
//! ```
//! use gpubridge_core::{Arguments, KernelManager, Runtime};
//! use gpubridge_ops::prelude::*;
//!
//! let runtime = Runtime::new().with(gpubridge_cpu::CpuProvider::new());
//! let device = runtime.with_operations(gpubridge_ops::ALL).default_device()?;
//! let stream = device.default_stream();
//! let x = stream.upload(&[1.0f32, 2.0, 6.0])?;
//!
//! let doubled = stream.scale(&x, 2.0)?;
//! let arguments = Arguments::new().input(&x).input(&doubled);
//! let tripled = stream.run(device.operation("Add")?, arguments)?.take::<f32>()?;
//! assert_eq!(stream.download(&tripled).wait()?, [3.0, 6.0, 18.0]);
//! # Ok::<(), gpubridge_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod complex;
mod convolve;
mod elementwise;
mod fft;
mod matmul;
mod products;
mod random;
mod sort;
mod transpose;
mod types;

use gpubridge_core::Operation;

pub use self::convolve::{CONVOLVE, Mode};
pub use self::elementwise::{ADD, DIVIDE, MULTIPLY, SCALE, SUBTRACT};
pub use self::fft::{FFT, IFFT};
pub use self::matmul::MATMUL;
pub use self::random::{NORMAL, UNIFORM};
pub use self::sort::SORT;
pub use self::transpose::TRANSPOSE;
pub use self::types::Reducible;

/// The traits whose methods run operations on a stream.
pub mod prelude {
    pub use crate::convolve::Convolve;
    pub use crate::elementwise::Elementwise;
    pub use crate::fft::Fourier;
    pub use crate::matmul::Matrices;
    pub use crate::random::Random;
    pub use crate::sort::Sort;
}

/// Every operation, for [`Runtime::with_operations`](gpubridge_core::Runtime::with_operations).
#[rustfmt::skip]
pub static ALL: &[&Operation] = &[
    &ADD, &SUBTRACT, &MULTIPLY, &DIVIDE, &SCALE,
    &SORT, &MATMUL, &TRANSPOSE, &CONVOLVE, &FFT, &IFFT, &UNIFORM, &NORMAL,
];
