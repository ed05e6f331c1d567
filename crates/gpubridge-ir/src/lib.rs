//! The kernel IR of gpubridge: one typed SSA form with structured control flow, in the GPU's model.
//!
//! Front ends call a [`Builder`], which gives a verified [`Kernel`]. [`Kernel::optimize`] expands
//! the [`math`] library and simplifies; back ends compile the result. The [interpreter](interpret)
//! defines what a kernel means. The passes and the back ends share one [`analysis`] of each kind, and a
//! back end can drop checks on the strength of a [`proof`] that it makes at each launch.
//!
//! ```
//! use gpubridge_ir::{BinaryOp, Builder, Type, interpret::{self, Arg}};
//!
//! let mut b = Builder::new("square");
//! let (x, y) = (b.input("x", Type::U32), b.output("y", Type::U32));
//! let value = b.load_element(x);
//! let square = b.binary(BinaryOp::Mul, value, value);
//! b.store_element(y, square);
//! let kernel = b.finish()?;
//!
//! let mut args = [Arg::buffer(&[1u32, 2, 3]), Arg::buffer(&[0u32; 3])];
//! interpret::run(&kernel, [3, 1, 1], &mut args)?;
//! assert_eq!(args[1], Arg::buffer(&[1u32, 4, 9]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

pub mod analysis;
mod builder;
mod count;
mod error;
mod eval;
mod inst;
pub mod interpret;
mod kernel;
pub mod math;
mod message;
mod op;
mod passes;
pub mod plain;
mod print;
pub mod proof;
pub mod races;
mod reports;
mod types;
mod values;
mod verify;

pub use builder::{Builder, Var};
pub use count::Counts;
pub use error::{Error, Fault};
pub use half::{bf16, f16};
pub use inst::*;
pub use kernel::*;
#[doc(hidden)]
pub use message::format_message;
pub use op::*;
pub use passes::{Emulation, Passes};
pub use print::Fingerprint;
pub use reports::Reports;
pub use types::*;
pub use values::Values;
