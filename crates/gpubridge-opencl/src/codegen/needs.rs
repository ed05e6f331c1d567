//! What a kernel needs of a device, and what can be supplied in its place.

use gpubridge_abstractions::ir::{AtomicOp, Emulation, Inst, Kernel, Space, Type};
use gpubridge_abstractions::{Capabilities, CompileOptions, DeviceInfo, Error, GridPlan, Result};

/// What has to be supplied for the same bits on a device that `has` these capabilities.
pub(super) fn emulation(has: Capabilities, options: &CompileOptions) -> Emulation {
    let mut emulation = Emulation::default();
    if !options.fast_math {
        emulation.division = !has.exact_division;
        emulation.fma = !has.fma;
        emulation.subnormals = !has.subnormals;
        // With subnormals emulated, every operation is a call. The probe sees what a compiler does to it
        // only where that is inlined, which may differ from kernel to kernel.
        emulation.strict_math = !has.strict_math || !has.subnormals;
    }
    emulation
}

/// The capabilities without which the kernel would not compile.
pub(super) fn capabilities(kernel: &Kernel) -> Capabilities {
    // Tables are declared as integers.
    let declares_f64 = kernel.params().iter().any(|param| param.ty == Type::F64)
        || (kernel.memories())
            .any(|(_, info)| info.ty == Type::F64 && !matches!(info.space, Space::Table(_)));
    let is_f64 = |inst: &Inst| inst.result().is_some_and(|value| kernel.ty(value) == Type::F64);
    Capabilities::default()
        .f64(declares_f64 || kernel.any(is_f64))
        .atomics64(kernel.any(|inst| is_atomic64(kernel, inst)))
}

fn is_atomic64(kernel: &Kernel, inst: &Inst) -> bool {
    matches!(*inst, Inst::Atomic { result, .. } | Inst::CompareSwap { result, .. }
        if kernel.ty(result).size() == 8)
}

/// Whether all its 64-bit atomics are integer additions whose results are not used, as an accumulator's
/// are. Nothing then sees an element between the updates of its halves.
pub(super) fn can_split_atomics(kernel: &Kernel) -> bool {
    let mut used = vec![false; kernel.value_count()];
    kernel.body().walk_regions(&mut |region| {
        region.insts.iter().for_each(|inst| inst.operands(|value| used[value.index()] = true));
        region.args.iter().for_each(|value| used[value.index()] = true);
    });
    let only_adds = |inst: &Inst| {
        matches!(*inst, Inst::Atomic { result, op: AtomicOp::Add, .. }
            if kernel.ty(result).is_int() && !used[result.index()])
    };
    // The halves are taken in little-endian order.
    cfg!(target_endian = "little")
        && !kernel.any(|inst| is_atomic64(kernel, inst) && !only_adds(inst))
}

/// Refuses a kernel that `device` cannot run as the IR defines it.
pub(super) fn check(
    kernel: &Kernel,
    needs: Capabilities,
    device: &DeviceInfo,
    options: &CompileOptions,
) -> Result<()> {
    let refuse = |feature: String| {
        Err(Error::Unsupported { device: device.id.as_str().into(), feature: feature.into() })
    };
    if let Some(architecture) = &options.architecture {
        return refuse(format!("the architecture `{architecture}`: its driver chooses the target"));
    }
    let absent = device.capabilities.missing(needs).join(", ");
    if !absent.is_empty() {
        return refuse(format!("{absent}, which kernel `{}` needs", kernel.name()));
    }
    kernel.block().map_or(Ok(()), |block| GridPlan::check_block(block, &device.limits))
}
