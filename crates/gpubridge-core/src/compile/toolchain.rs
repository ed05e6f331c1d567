//! The steps from a kernel to something that runs, and who does each.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpubridge_abstractions::ir::{Builder, Inst, Kernel, MathFn, Passes, Pure, Type};
use gpubridge_abstractions::{
    AcceleratorKind, Capabilities, CompileOptions, Compiler, DeviceClass, Error, Executor,
    FloatMode, GenerationContext, Generator, GridPlan, OptLevel, Provider, Result, Source,
};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

pub(crate) struct Toolchain {
    pub(super) generator: Arc<dyn Generator>,
    pub(super) compiler: Arc<dyn Compiler>,
    pub(super) executor: Arc<dyn Executor>,
    pub(super) has_own_executor: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Replacements {
    pub(crate) generator: Option<Arc<dyn Generator>>,
    pub(crate) compiler: Option<Arc<dyn Compiler>>,
    pub(crate) executor: Option<Arc<dyn Executor>>,
}

/// What users have put in place of providers' own tools, for all the devices of a runtime.
#[derive(Default)]
pub(crate) struct Toolchains {
    replacements: RwLock<FxHashMap<AcceleratorKind, Replacements>>,
    /// Counts the changes. It is in every key of the cache.
    epoch: AtomicU64,
}

impl Toolchains {
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    pub(crate) fn replace(&self, kind: AcceleratorKind, change: impl FnOnce(&mut Replacements)) {
        change(self.replacements.write().entry(kind).or_default());
        self.epoch.fetch_add(1, Release);
    }

    pub(super) fn get(&self, kind: AcceleratorKind, provider: &dyn Provider) -> Toolchain {
        let own = self.replacements.read().get(&kind).cloned().unwrap_or_default();
        Toolchain {
            has_own_executor: own.executor.is_none(),
            generator: own.generator.unwrap_or_else(|| provider.generator()),
            compiler: own.compiler.unwrap_or_else(|| provider.compiler()),
            executor: own.executor.unwrap_or_else(|| provider.executor()),
        }
    }
}

/// Optimises a kernel, checks it against the target, and generates code. Also gives the optimised kernel.
pub(crate) fn generate(
    generator: &dyn Generator,
    kernel: &Kernel,
    context: &GenerationContext,
    options: &CompileOptions,
) -> Result<(Source, Arc<Kernel>)> {
    let _mode = FloatMode::standard();
    kernel.check_collectives()?;
    // Simplifying would hide some of what a device for debugging looks for, such as dead reads.
    let debugging = context.device.as_ref().is_some_and(|info| info.class == DeviceClass::Debug);
    let mut passes = Passes::default();
    passes.simplify = options.optimization != OptLevel::None && !debugging;
    passes.contract = options.contract;
    passes.fast_math = options.fast_math;
    let check_size =
        |size| Error::check_limit("instructions in a kernel", size, options.max_size as u64);
    // Expanding a kernel that is far too large could take all the memory there is.
    gross_excess(kernel, &passes, options.max_size as u64)?.map_or(Ok(()), check_size)?;
    let kernel = Arc::new(kernel.optimize(&passes));
    check_size(kernel.size() as u64)?;
    check_fit(generator, &kernel, context)?;
    Ok((generator.generate(&kernel, context, options)?, kernel))
}

/// About how many instructions a kernel's math functions will become, if that is over twice `limit`.
fn gross_excess(kernel: &Kernel, passes: &Passes, limit: u64) -> Result<Option<u64>> {
    /// So few calls are quick to expand, whatever the limit.
    const FEW: u64 = 1000;
    let mut calls = FxHashMap::<(MathFn, Type), u64>::default();
    kernel.body().walk(&mut |inst| {
        if let Inst::Let(result, Pure::Math(function, _)) = inst {
            *calls.entry((*function, kernel.ty(*result))).or_default() += 1;
        }
    });
    let mut total = 0;
    for ((function, ty), count) in calls.into_iter().filter(|&(_, count)| count > FEW) {
        let size = |chained: usize| {
            let mut b = Builder::new("math");
            let y = b.output("y", ty);
            let first = b.load_element(y);
            let last =
                (0..chained).fold(first, |x, _| b.math(function, &[x; 2][..function.arity()]));
            b.store_element(y, last);
            b.finish().map(|kernel| kernel.optimize(passes).size() as u64)
        };
        // The first call also brings the constants that all of them share.
        total += count * size(2)?.saturating_sub(size(1)?);
    }
    Ok((total / 2 > limit).then_some(total))
}

fn check_fit(
    generator: &dyn Generator,
    kernel: &Kernel,
    context: &GenerationContext,
) -> Result<()> {
    let shared = kernel.shared_bytes();
    if shared > 0 && !context.shared_memory {
        let name = kernel.name();
        return Err(Error::invalid(format!(
            "kernel `{name}` needs shared memory, which is switched off"
        )));
    }
    let Some(device) = &context.device else { return Ok(()) };
    Error::check_limit("bytes of shared memory", shared, device.limits.shared_bytes)?;
    kernel.block().map_or(Ok(()), |block| GridPlan::check_block(block, &device.limits))?;

    let result = |inst: &Inst| inst.result().map(|value| kernel.ty(value));
    let is_atomic64 = |inst: &Inst| {
        matches!(inst, Inst::Atomic { .. } | Inst::CompareSwap { .. })
            && result(inst).is_some_and(|ty| ty.size() == 8)
    };
    let has = device.capabilities;
    let needs = Capabilities::default()
        .f64(!has.f64 && kernel.any(|inst| result(inst) == Some(Type::F64)))
        .atomics64(
            !has.atomics64 && kernel.any(is_atomic64) && !generator.emulates_atomics64(kernel),
        );
    has.missing(needs).first().map_or(Ok(()), |feature| {
        let feature = format!("{feature}, which kernel `{}` needs", kernel.name()).into();
        Err(Error::Unsupported { device: device.id.as_str().into(), feature })
    })
}
