//! The health check: a kernel through every part of a back end.

use std::sync::Arc;

use gpubridge_ir::interpret::Arg;
use gpubridge_ir::{Axis, BinaryOp, Builder, Index, Type};

use crate::{Context, DeviceInfo, Error, Provider, Result, run_directly};

/// More than a block, and not a whole number of vectors.
const THREADS: usize = 301;

/// # Safety
/// As for [`Provider::health_check`].
pub(crate) unsafe fn check<P: Provider + ?Sized>(
    provider: &P,
    context: &dyn Context,
    device: &Arc<DeviceInfo>,
) -> Result<()> {
    let mut b = Builder::new("health check");
    let data = b.output("data", Type::U32);
    let (value, index) = (b.load_element(data), b.index(Index::Global, Axis::X));
    let index = b.cast(Type::U32, index);
    let product = b.binary(BinaryOp::Mul, value, index);
    b.store_element(data, product);

    let mut args = [Arg::buffer(&[3u32; THREADS])];
    // SAFETY: the caller's guarantees are the same.
    unsafe { run_directly(provider, context, device, &b.finish()?, THREADS as u64, &mut args) }?;
    let wrong = (0..).zip(args[0].to_vec::<u32>()).find(|&(i, value)| value != 3 * i);
    wrong.map_or(Ok(()), |(i, value)| {
        let reason = format!("a test kernel computed 3 * {i} as {value}");
        Err(Error::unavailable(device.id.as_str(), reason))
    })
}
