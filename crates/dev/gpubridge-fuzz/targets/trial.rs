//! Runs a case on each device, and holds it to the interpreter.
//!
//! One end of each buffer is a margin that must not change. At the other end, the JIT has a page that
//! faults, and the simulated CUDA driver has the end of an allocation, which it watches.

use std::cell::LazyCell;
use std::fmt::Display;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpubridge_abstractions::{
    Allocation, CompileOptions, Error, GenerationContext, Launch, LaunchError, OptLevel, Placement,
    RawArg, Span,
};
use gpubridge_conformance::random::Case;
use gpubridge_cpu::Isa;
use gpubridge_ir::interpret::Arg;
use gpubridge_ir::{Kernel, Passes};
use memmap2::{MmapOptions, MmapRaw};

use crate::choices::Choices;
use crate::devices::{DEVICES, Device, Devices};

/// A multiple of every system's page size.
const PAGE: usize = 64 << 10;

/// How far each guard reaches: past where an index of 32 bits could.
const GUARD: usize = 1 << 35;

/// The bytes of a buffer's margin, and what fills them.
const MARGIN: usize = 256;
const CANARY: u8 = 0xa5;

/// Pages between two guards.
struct Fenced(MmapRaw);

impl Fenced {
    fn new(bytes: usize) -> Self {
        let map = MmapOptions::new().len(2 * GUARD + bytes).no_reserve_swap().map_anon();
        let map = MmapRaw::from(map.expect("there are addresses for the guards"));
        #[cfg(unix)]
        for start in [0, GUARD + bytes] {
            let guard = map.as_mut_ptr().wrapping_add(start).cast();
            // SAFETY: the pages are the mapping's own, and nothing refers to them.
            assert_eq!(unsafe { libc::mprotect(guard, GUARD, libc::PROT_NONE) }, 0);
        }
        Self(map)
    }
}

// SAFETY: anonymous pages start as zeros, and stay mapped until the drop.
unsafe impl Allocation for Fenced {
    fn host_address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.as_mut_ptr().wrapping_add(GUARD))
    }
}

/// How to compile and run.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    passes: Passes,
    generation: GenerationContext,
    options: CompileOptions,
    /// Whether to take AVX2 over AVX-512, and the older of the GPUs.
    older: bool,
    /// Whether each buffer ends at a guard. If not, it starts at one.
    at_end: bool,
}

impl Setup {
    pub(crate) fn choose(choices: &mut Choices<'_>) -> Self {
        let (mut passes, mut options) = (Passes::default(), CompileOptions::default());
        let flags = choices.byte();
        let flag = |bits: u8| flags & bits == bits;
        passes.simplify = !flag(0b11);
        options.max_registers = flag(0b100).then_some(0);
        options.optimization = if passes.simplify { OptLevel::Full } else { OptLevel::None };
        let generation = GenerationContext::default().vector_access(!flag(0b111_0000));
        Self { passes, generation, options, older: flag(0b1000), at_end: !flag(0x80) }
    }

    /// Panics if a proof is wrong, if a device strays from a buffer, or if one differs from the
    /// interpreter on a case that is free of races and reads only what was written.
    pub(crate) fn check(&self, case: &Case) {
        let Devices { jit, checker, cuda, opencl } = &*DEVICES;
        let fail = |what: &dyn Display| -> ! {
            panic!("{what}\n{self:?}\n{}\n{:x?}", case.kernel, case.args)
        };
        if let Err(broken) = case.check_proofs() {
            fail(&broken);
        }
        let (expected, kernel) = (case.expected(), Arc::new(case.kernel.optimize(&self.passes)));
        let is_undefined = LazyCell::new(|| {
            let mut plain = Passes::default();
            plain.simplify = false;
            let checked = self.run(checker, case, &Arc::new(case.kernel.optimize(&plain)));
            matches!(checked, Err(LaunchError::Other(Error::Check { .. })))
        });
        for device in [jit, &cuda[usize::from(self.older)]].into_iter().chain(opencl) {
            let id = &device.info.id;
            let outcome = match (self.run(device, case, &kernel), &expected) {
                (Err(LaunchError::Other(error)), _) => fail(&format!("{id}: {error}")),
                // The checker stops at the first fault, so it cannot tell if a race led to another.
                (Err(LaunchError::Fault(_)), Err(_)) => continue,
                (Err(LaunchError::Fault(fault)), _) => Err(fault),
                (Ok(args), _) => Ok(args),
            };
            match case.compare(&expected, &outcome) {
                Err(difference) if !*is_undefined => fail(&format!("{id}: {difference}")),
                _ => {}
            }
        }
    }

    fn run(
        &self,
        device: &Device,
        case: &Case,
        kernel: &Arc<Kernel>,
    ) -> Result<Vec<Arg>, LaunchError> {
        let Device { provider, context, info } = device;
        let is_jit = std::ptr::eq(device, &DEVICES.jit);
        let (generation, mut options) =
            (self.generation.clone().device(info.clone()), self.options.clone());
        options.architecture =
            (is_jit && self.older && Isa::Avx2.is_available()).then(|| "avx2".into());
        options.max_registers = options.max_registers.filter(|_| is_jit);
        let source = provider.generator().generate(kernel, &generation, &options)?;
        let executable = provider.compiler().compile(&**context, &source, &generation, &options)?;

        // For each argument its memory, what that holds, and where in it the buffer lies.
        let mut memories = Vec::new();
        for (arg, param) in case.args.iter().zip(kernel.params()) {
            let elements = arg.to_vec::<u64>().into_iter();
            let data: Vec<u8> =
                elements.flat_map(|x| x.to_le_bytes().into_iter().take(param.ty.size())).collect();
            let mut image = vec![CANARY; MARGIN + data.len()];
            let len = if is_jit { image.len().next_multiple_of(PAGE) } else { image.len() };
            let memory = match is_jit {
                true => Box::new(Fenced::new(len)),
                false => {
                    provider.allocator().allocate(&**context, len as u64, Placement::Device)?
                }
            };
            let (start, lead) = if self.at_end { (len - image.len(), MARGIN) } else { (0, 0) };
            image[lead..][..data.len()].copy_from_slice(&data);
            memories.push((memory, start, image, lead..lead + data.len()));
        }
        let span = |allocation, offset: usize, bytes: usize| Span {
            allocation,
            offset: offset as u64,
            bytes: bytes as u64,
        };
        let raw =
            case.args.iter().zip(&memories).map(|(arg, (memory, start, _, data))| match arg {
                Arg::Scalar(value) => RawArg::Scalar(*value),
                Arg::Buffer(bits) => RawArg::Buffer {
                    span: span(&**memory, start + data.start, data.len()),
                    len: bits.len() as u64,
                },
            });
        let (args, stop) = (Vec::from_iter(raw), AtomicBool::new(false));
        let mut launch = Launch::new(case.threads, &args, &info.limits, &stop);
        launch.block = kernel.block();

        let mut stream = context.create_stream()?;
        for (memory, start, image, _) in &memories {
            // SAFETY: the span lies in its memory, and the image outlives the stream's work.
            unsafe { stream.write(span(&**memory, *start, image.len()), image.as_ptr())? };
        }
        // SAFETY: likewise, and the arguments were made for the parameters.
        let launched = unsafe { provider.executor().launch(&mut *stream, &*executable, &launch) };
        stream.synchronize()?;
        let launched = launched.and_then(|receipt| receipt.map_or(Ok(()), |it| it.redeem()));
        let mut results = Vec::new();
        for ((memory, start, image, data), (arg, param)) in
            memories.iter().zip(case.args.iter().zip(kernel.params()))
        {
            let mut after = image.clone();
            // SAFETY: as for the write.
            unsafe { stream.read(after.as_mut_ptr(), span(&**memory, *start, image.len()))? };
            stream.synchronize()?;
            let bytes: Vec<u8> = after.drain(data.clone()).collect();
            assert!(
                after.iter().all(|&byte| byte == CANARY),
                "{}: a stray store\n{self:?}\n{kernel}",
                info.id
            );
            let word = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &x| sum << 8 | u64::from(x));
            results.push(match arg {
                Arg::Scalar(_) => arg.clone(),
                Arg::Buffer(_) => Arg::Buffer(bytes.chunks(param.ty.size()).map(word).collect()),
            });
        }
        launched.map(|()| results)
    }
}
