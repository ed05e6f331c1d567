//! Runs a case through the JIT, between pages that fault, and holds it to the interpreter.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpubridge_abstractions::{
    Allocation, CompileOptions, Error, GenerationContext, Launch, LaunchError, Limits, Placement,
    Provider, RawArg, Span,
};
use gpubridge_conformance::random::Case;
use gpubridge_cpu::{CpuProvider, Isa};
use gpubridge_ir::interpret::Arg;
use gpubridge_ir::{Kernel, Passes};
use memmap2::{MmapOptions, MmapRaw};

use crate::choices::Choices;

/// A multiple of every system's page size.
const PAGE: usize = 64 << 10;

/// How far each guard reaches: past where an index of 32 bits could.
const GUARD: usize = 1 << 35;

/// What fills the rest of a buffer's pages.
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
        options.architecture = (flag(0b1000) && Isa::Avx2.is_available()).then(|| "avx2".into());
        let generation = GenerationContext::default().vector_access(!flag(0b111_0000));
        Self { passes, generation, options, at_end: !flag(0x80) }
    }

    /// Panics if the JIT strays from a buffer, or differs from the interpreter on a case that has
    /// one right outcome. Of several faults, any is right.
    pub(crate) fn check(&self, case: &Case) {
        let expected = case.expected();
        let difference =
            match (self.run(case, &case.kernel.optimize(&self.passes), false), &expected) {
                (Err(LaunchError::Other(error)), _) => panic!("{error}\n{}", case.kernel),
                (Err(LaunchError::Fault(_)), Err(_)) => return,
                (Err(LaunchError::Fault(fault)), _) => case.compare(&expected, &Err(fault)),
                (Ok(args), _) => case.compare(&expected, &Ok(args)),
            };
        let Err(difference) = difference else { return };
        let mut plain = Passes::default();
        plain.simplify = false;
        let checked = self.run(case, &case.kernel.optimize(&plain), true);
        let is_undefined = matches!(checked, Err(LaunchError::Other(Error::Check { .. })));
        assert!(is_undefined, "{difference}\n{self:?}\n{}\n{:x?}", case.kernel, case.args);
    }

    /// Runs on `cpu` or, to find races and unwritten memory, on `cpu:checked`.
    fn run(&self, case: &Case, kernel: &Kernel, checked: bool) -> Result<Vec<Arg>, LaunchError> {
        let Self { generation, options, at_end, .. } = self;
        let cpu = CpuProvider::new().threads(1);
        let context = cpu.create_context(checked.into())?;
        let source = cpu.generator().generate(&Arc::new(kernel.clone()), generation, options)?;
        let executable = cpu.compiler().compile(&*context, &source, generation, options)?;

        // For each argument its memory, what that holds, and where in it the buffer lies.
        let mut memories = Vec::new();
        for (arg, param) in case.args.iter().zip(kernel.params()) {
            let elements = arg.to_vec::<u64>().into_iter();
            let data: Vec<u8> =
                elements.flat_map(|x| x.to_le_bytes().into_iter().take(param.ty.size())).collect();
            let len = data.len().next_multiple_of(PAGE).max(PAGE);
            let memory = match checked {
                true => cpu.allocator().allocate(&*context, len as u64, Placement::Device)?,
                false => Box::new(Fenced::new(len)),
            };
            let margin = (len - data.len()).min(256);
            let mut image = vec![CANARY; margin + data.len()];
            let (start, lead) = if *at_end { (len - image.len(), margin) } else { (0, 0) };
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
        let (args, limits, stop) = (Vec::from_iter(raw), Limits::default(), AtomicBool::new(false));
        let mut launch = Launch::new(case.threads, &args, &limits, &stop);
        launch.block = kernel.block();

        let mut stream = context.create_stream()?;
        for (memory, start, image, _) in &memories {
            // SAFETY: the span lies in its memory, and the CPU's streams are done on return.
            unsafe { stream.write(span(&**memory, *start, image.len()), image.as_ptr())? };
        }
        // SAFETY: likewise, and the arguments were made for the parameters.
        let launched = unsafe { cpu.executor().launch(&mut *stream, &*executable, &launch) };
        let mut results = Vec::new();
        for ((memory, start, image, data), (arg, param)) in
            memories.iter().zip(case.args.iter().zip(kernel.params()))
        {
            let mut after = image.clone();
            // SAFETY: as for the write.
            unsafe { stream.read(after.as_mut_ptr(), span(&**memory, *start, image.len()))? };
            let bytes: Vec<u8> = after.drain(data.clone()).collect();
            assert!(after.iter().all(|&byte| byte == CANARY), "a stray store\n{self:?}\n{kernel}");
            let word = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &x| sum << 8 | u64::from(x));
            results.push(match arg {
                Arg::Scalar(_) => arg.clone(),
                Arg::Buffer(_) => Arg::Buffer(bytes.chunks(param.ty.size()).map(word).collect()),
            });
        }
        launched.map(|_| results)
    }
}
