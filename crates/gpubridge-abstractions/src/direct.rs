//! Running a kernel through a back end's own parts, without core, to test a device.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpubridge_ir::interpret::Arg;
use gpubridge_ir::{Kernel, Passes};

use crate::{
    CompileOptions, Context, DeviceInfo, Error, GenerationContext, Launch, LaunchError, Placement,
    Provider, RawArg, Result, Span,
};

/// Does on a device what the [interpreter](gpubridge_ir::interpret::run) does on the host, for a kernel
/// that never faults, and whose parameters are buffers that are not empty.
///
/// # Safety
/// The context is the provider's, and is open on `device`.
#[doc(hidden)]
pub unsafe fn run_directly<P: Provider + ?Sized>(
    provider: &P,
    context: &dyn Context,
    device: &Arc<DeviceInfo>,
    kernel: &Kernel,
    threads: u64,
    args: &mut [Arg],
) -> Result<()> {
    let kernel = Arc::new(kernel.optimize(&Passes::default()));
    let generation = GenerationContext::default().device(device.clone());
    let options = CompileOptions::default();
    let source = provider.generator().generate(&kernel, &generation, &options)?;
    let executable = provider.compiler().compile(context, &source, &generation, &options)?;

    assert_eq!(args.len(), kernel.params().len(), "each parameter has an argument");
    let allocate = |bytes| provider.allocator().allocate(context, bytes, Placement::Device);
    let widths = kernel.params().iter().map(|param| param.ty.size());
    let pack = |(arg, width): (&Arg, usize)| -> Vec<u8> {
        let elements = arg.to_vec::<u64>().into_iter();
        elements.flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect()
    };
    let mut hosts: Vec<_> = args.iter().zip(widths.clone()).map(pack).collect();
    let memories = hosts.iter().map(|host| allocate(host.len() as u64));
    let memories = memories.collect::<Result<Vec<_>>>()?;
    let spans: Vec<_> = (memories.iter().zip(&hosts))
        .map(|(memory, host)| Span { allocation: &**memory, offset: 0, bytes: host.len() as u64 })
        .collect();
    let raw: Vec<_> = (spans.iter().zip(widths.clone()))
        .map(|(&span, width)| RawArg::Buffer { span, len: span.bytes / width as u64 })
        .collect();

    let room = executable.scratch_bytes([threads, 1, 1]);
    let scratch = (room > 0).then(|| allocate(room)).transpose()?;
    let stop = AtomicBool::new(false);
    let mut launch = Launch::new([threads, 1, 1], &raw, &device.limits, &stop);
    launch.scratch =
        scratch.as_deref().map(|allocation| Span { allocation, offset: 0, bytes: room });

    let mut stream = context.create_stream()?;
    let submitted = (|| -> Result<_, LaunchError> {
        // SAFETY: all of it is this provider's, on one context, and the arguments match the kernel.
        // They outlive the wait below.
        unsafe {
            for (&span, host) in spans.iter().zip(&hosts) {
                stream.write(span, host.as_ptr())?;
            }
            let receipt = provider.executor().launch(&mut *stream, &*executable, &launch)?;
            let mut reads = spans.iter().zip(&mut hosts);
            Ok((receipt, reads.try_for_each(|(&span, host)| stream.read(host.as_mut_ptr(), span))))
        }
    })();
    stream.synchronize()?;
    let ended = submitted.and_then(|(receipt, read)| {
        receipt.map_or(Ok(()), |receipt| receipt.redeem()).and(read.map_err(LaunchError::Other))
    });
    ended.map_err(|error| match error {
        LaunchError::Other(error) => error,
        LaunchError::Fault(fault) => {
            Error::unavailable(device.id.as_str(), format!("a sound kernel faulted: {fault}"))
        }
    })?;

    let unpack = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    for ((arg, host), width) in args.iter_mut().zip(hosts).zip(widths) {
        *arg = Arg::Buffer(host.chunks(width).map(unpack).collect());
    }
    Ok(())
}
