//! A module once it is loaded, and the resources that its kernels are said to need.

use std::collections::HashMap;
use std::sync::Arc;

use super::device::{self, MAX_THREADS, SHARED_BYTES};
use super::{Clock, Handle};
use crate::exec::volume;
use crate::heap::Block;
use crate::program::Kernel;

const MAX_REGISTERS: u32 = 255;

pub(crate) struct Module {
    pub(crate) context: Handle,
    pub(crate) functions: HashMap<String, Handle>,
    pub(crate) variables: HashMap<String, Arc<Block>>,
    pub(crate) uses: Clock,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) context: Handle,
    pub(crate) module: Handle,
    pub(crate) kernel: Arc<Kernel>,
    /// An estimate: no registers are really allocated.
    pub(crate) registers: u32,
    pub(crate) max_dynamic_shared: u32,
}

/// The most threads in a block, if the kernel states that.
fn stated_threads(kernel: &Kernel) -> Option<u64> {
    kernel.bounds.required_block.or(kernel.bounds.max_block).map(volume)
}

impl Function {
    pub(crate) fn new(context: Handle, module: Handle, kernel: Kernel, cap: Option<u32>) -> Self {
        let cap =
            kernel.bounds.max_registers.or(cap).unwrap_or(MAX_REGISTERS).clamp(16, MAX_REGISTERS);
        let mut registers = (kernel.pressure + 8).min(cap);
        // The assembler spills rather than break a stated bound.
        let promised = stated_threads(&kernel).unwrap_or(0);
        while u64::from(device::warps_for(registers) * 32) < promised.min(MAX_THREADS.into()) {
            registers -= 1;
        }
        let max_dynamic_shared = SHARED_BYTES - kernel.shared.bytes as u32;
        Self { context, module, kernel: Arc::new(kernel), registers, max_dynamic_shared }
    }

    pub(crate) fn max_threads(&self) -> u32 {
        let stated = stated_threads(&self.kernel).unwrap_or(u64::MAX);
        stated.min((device::warps_for(self.registers) * 32).min(MAX_THREADS).into()) as u32
    }
}
