//! The health check: a kernel through every part of a back end.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpubridge_ir::{Axis, BinaryOp, Builder, Index, Passes, Type};

use crate::{
    CompileOptions, Context, DeviceInfo, Error, GenerationContext, Launch, LaunchError, Placement,
    Provider, RawArg, Result, Span,
};

/// More than a block, and not a whole number of vectors.
const THREADS: usize = 301;

pub(crate) fn check<P: Provider + ?Sized>(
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
    let kernel = Arc::new(b.finish()?.optimize(&Passes::default()));

    let generation = GenerationContext::default().device(device.clone());
    let options = CompileOptions::default();
    let source = provider.generator().generate(&kernel, &generation, &options)?;
    let executable = provider.compiler().compile(context, &source, &generation, &options)?;
    let (len, bytes) = (THREADS as u64, 4 * THREADS as u64);
    let allocate = |bytes| provider.allocator().allocate(context, bytes, Placement::Device);
    let memory = allocate(bytes)?;
    let span = Span { allocation: &*memory, offset: 0, bytes };
    let room = executable.scratch_bytes([len, 1, 1]);
    let scratch = (room > 0).then(|| allocate(room)).transpose()?;
    let (args, stop) = ([RawArg::Buffer { span, len }], AtomicBool::new(false));
    let mut launch = Launch::new([len, 1, 1], &args, &device.limits, &stop);
    launch.scratch =
        scratch.as_deref().map(|allocation| Span { allocation, offset: 0, bytes: room });

    let mut stream = context.create_stream()?;
    let mut host = vec![3u32; THREADS];
    let address = host.as_mut_ptr().cast();
    let submitted = (|| -> Result<_, LaunchError> {
        // SAFETY: all of it is this provider's, on one context, and the argument matches the kernel.
        // It outlives the wait below.
        unsafe {
            stream.write(span, address)?;
            let receipt = provider.executor().launch(&mut *stream, &*executable, &launch)?;
            Ok((receipt, stream.read(address, span)))
        }
    })();
    stream.synchronize()?;

    let sick = |reason: String| Error::unavailable(device.id.as_str(), reason);
    let ended = submitted.and_then(|(receipt, read)| {
        receipt.map_or(Ok(()), |receipt| receipt.redeem()).and(read.map_err(LaunchError::Other))
    });
    match ended {
        Err(LaunchError::Other(error)) => Err(error),
        Err(LaunchError::Fault(fault)) => Err(sick(format!("a sound kernel faulted: {fault}"))),
        Ok(()) => {
            (0..).zip(host).find(|&(i, value)| value != 3 * i).map_or(Ok(()), |(i, value)| {
                Err(sick(format!("a test kernel computed 3 * {i} as {value}")))
            })
        }
    }
}
