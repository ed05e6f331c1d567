//! The kernels and the few moves that the suite's tests share, for a back end's own tests too.

use std::any::TypeId;
use std::time::Duration;

use gpubridge_core::ir::{Axis, BinaryOp, Builder, Index, Kernel};
use gpubridge_core::{ArrayRef, ArrayView, Call, Error, Result, Signal, Storable, Stream, Type};

use crate::Fixture;
pub use crate::suite::recorded::check_recorded;

/// A wait that is meant to run out.
pub const MOMENT: Duration = Duration::from_millis(20);

/// A wait that is not.
pub const AGES: Duration = Duration::from_secs(300);

/// Downloads, and waits.
pub fn read<'a, T: Storable>(stream: &Stream, from: impl Into<ArrayView<'a, T>>) -> Result<Vec<T>> {
    stream.download(from).wait()
}

/// Blocks a stream until the signal is given or dropped.
pub fn hold(stream: &Stream) -> Signal {
    let signal = Signal::new();
    stream.wait_event(&signal.event()).unwrap();
    signal
}

/// Two new streams.
pub fn two_streams(t: &Fixture) -> Result<[Stream; 2]> {
    Ok([t.stream()?, t.stream()?])
}

/// The message of the error that a call must give.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string()
}

/// Whether a kernel indexed past an end.
pub fn is_out_of_bounds<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::OutOfBounds { .. }))
}

/// `y[i] = x[i + by]`, for each thread `i`.
pub fn shift<'a>(by: u64, x: impl Into<ArrayView<'a, u32>>, y: &'a mut ArrayRef<u32>) -> Call<'a> {
    struct Shift;
    let call = Call::new(TypeId::of::<Shift>(), |_| {
        let mut b = Builder::new("shift");
        let (by, x, y) =
            (b.scalar("by", Type::U64), b.input("x", Type::U32), b.output("y", Type::U32));
        let index = b.index(Index::Global, Axis::X);
        let index = b.binary(BinaryOp::Add, index, by);
        b.at("shift.rs", 7);
        let value = b.load(x, index);
        b.store_element(y, value);
        b.finish()
    });
    call.arg(by).arg(x.into()).arg(y)
}

/// `y[i] *= literal`, for each thread `i`.
pub fn scale_by(literal: f32) -> Kernel {
    let mut b = Builder::new("scale");
    let y = b.output("y", Type::F32);
    let value = b.load_element(y);
    let value = b.binary_with(BinaryOp::Mul, value, literal);
    b.store_element(y, value);
    b.finish().unwrap()
}
