//! Named operations, against plain references. Those follow the documented order of evaluation, so
//! passing means having the same bits as every other device.

mod array;
pub(super) mod convolve;
pub(super) mod fft;
pub(super) mod framework;
pub(super) mod matrices;
pub(super) mod random;
pub(super) mod reductions;
pub(super) mod scan;
pub(super) mod selection;
pub(super) mod sort;

use gpubridge_core::operation::Output;
use gpubridge_core::{
    AcceleratorKind, AnyBuffer, Error, GenerationContext, Result, Scalar, Schedule, Stream, Type,
};

use crate::Fixture;
use crate::random::rng::Rng;

/// A stream for each schedule that the device can run: the CPU's devices run both.
pub(super) fn streams(t: &Fixture) -> Result<Vec<Stream>> {
    let stream = t.stream()?;
    let with = |schedule| stream.with_context(GenerationContext::default().schedule(schedule));
    Ok(match t.device().info().kind {
        AcceleratorKind::Cpu => vec![with(Schedule::Cpu), with(Schedule::Gpu)],
        _ => vec![stream],
    })
}

/// Whether the target is quick enough for every type, and for a million elements.
pub(super) fn is_thorough(t: &Fixture) -> bool {
    t.scaled(100) >= 100
}

/// Every type on a quick target, and `few` elsewhere.
fn types(t: &Fixture, few: &[Type]) -> Vec<Type> {
    if is_thorough(t) { Type::ALL.to_vec() } else { few.to_vec() }
}

/// Random values: integers over their whole range, and floats of either sign below 4.
pub(super) fn values(ty: Type, len: usize, seed: u64) -> Vec<Scalar> {
    let mut rng = Rng::new(seed);
    let value = |_| match rng.bits() {
        bits if ty.is_float() || ty.is_half() => Scalar::from(bits as i64 as f64 / 2f64.powi(61)),
        bits => Scalar::from_bits(ty, bits),
    };
    (0..len).map(value).map(|value| value.cast(ty)).collect()
}

pub(super) fn upload(stream: &Stream, ty: Type, values: &[Scalar]) -> Result<AnyBuffer> {
    stream.upload_bytes_with(ty, values.len(), |bytes| {
        for (bytes, value) in bytes.chunks_mut(ty.size()).zip(values) {
            bytes.copy_from_slice(&value.bits().to_le_bytes()[..ty.size()]);
        }
        Ok(())
    })
}

fn download(stream: &Stream, Output { buffer, .. }: &Output) -> Result<Vec<Scalar>> {
    let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let value = |bytes| Scalar::from_bits(buffer.ty(), bytes);
    stream.read_bytes_with(buffer, |all| {
        all.chunks(buffer.ty().size()).map(bits).map(value).collect()
    })
}

/// Compares types and bits, but for those of a NaN.
#[track_caller]
pub(super) fn assert_same(found: &[Scalar], expected: &[Scalar], case: std::fmt::Arguments<'_>) {
    assert_eq!(found.len(), expected.len(), "the length of {case}");
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let both_nan = found.is_nan() && expected.is_nan() && found.ty() == expected.ty();
        assert!(found == expected || both_nan, "{case} gave {found:?} at {i}, not {expected:?}");
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} should mention {cause:?}");
}
