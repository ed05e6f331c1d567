//! A loaded kernel's attributes and occupancy.

use super::{Handle, put};
use crate::driver::module::Function;
use crate::driver::{Call, enter, find};
use crate::heap::Kind;
use crate::status::{Code, INVALID_VALUE, Result, ensure};

const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;

pub(super) fn bound_function(call: &mut Call, handle: Handle) -> Result<Function> {
    let function = find(&mut call.functions, handle, "function")?.clone();
    call.check_bound(function.context, "function")?;
    call.healthy(function.context).map(|()| function)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuFuncGetAttribute(
    value: Option<&mut i32>,
    attribute: u32,
    function: Handle,
) -> Code {
    enter("cuFuncGetAttribute", |call| {
        let function = bound_function(call, function)?;
        let constants = call.modules[&function.module]
            .variables
            .values()
            .filter(|block| block.kind == Kind::Constant);
        let answer = match attribute {
            0 => function.max_threads(),
            1 => function.kernel.shared.bytes as u32,
            2 => constants.map(|block| block.len as u32).sum(),
            3 => function.kernel.local.bytes as u32,
            4 => function.registers,
            5 => function.kernel.level.arch, // "PTX version" is the virtual architecture
            6 => call.device_of(function.context).arch,
            7 => 0, // cache mode
            MAX_DYNAMIC_SHARED => function.max_dynamic_shared,
            CARVEOUT => u32::MAX,
            _ => return Err(INVALID_VALUE.into()),
        };
        put(value, answer as i32)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuFuncSetAttribute(handle: Handle, attribute: u32, value: i32) -> Code {
    enter("cuFuncSetAttribute", |call| {
        let function = bound_function(call, handle)?;
        if attribute == CARVEOUT {
            return ensure((-1..=100).contains(&value), INVALID_VALUE);
        }
        let room =
            call.device_of(function.context).opt_in_shared() - function.kernel.shared.bytes as u32;
        ensure(attribute == MAX_DYNAMIC_SHARED && value as u32 <= room, INVALID_VALUE)?;
        find(&mut call.functions, handle, "function")?.max_dynamic_shared = value as u32;
        Ok(())
    })
}

fn resident_blocks(call: &Call, function: &Function, threads: u32, dynamic_shared: usize) -> u32 {
    if threads > function.max_threads() || dynamic_shared > function.max_dynamic_shared as usize {
        return 0;
    }
    let shared = (function.kernel.shared.bytes + dynamic_shared) as u32;
    call.device_of(function.context).occupancy(threads, function.registers, shared)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Option<&mut i32>,
    function: Handle,
    threads: i32,
    dynamic_shared: usize,
) -> Code {
    enter("cuOccupancyMaxActiveBlocksPerMultiprocessor", |call| {
        let function = bound_function(call, function)?;
        ensure(threads > 0, INVALID_VALUE)?;
        put(blocks, resident_blocks(call, &function, threads as u32, dynamic_shared) as i32)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuOccupancyMaxPotentialBlockSize(
    min_grid: Option<&mut i32>,
    block: Option<&mut i32>,
    function: Handle,
    shared_for: Option<unsafe extern "C" fn(i32) -> usize>,
    dynamic_shared: usize,
    limit: i32,
) -> Code {
    enter("cuOccupancyMaxPotentialBlockSize", |call| {
        let function = bound_function(call, function)?;
        ensure(limit >= 0, INVALID_VALUE)?;
        let limit = function.max_threads().min(if limit == 0 { u32::MAX } else { limit as u32 });
        let candidates =
            (1..=limit.div_ceil(32)).map(|warps| (warps * 32).min(limit)).map(|threads| {
                // SAFETY: the caller gave a function of the block's size.
                let shared = shared_for
                    .map_or(dynamic_shared, |f| call.unlocked(|| unsafe { f(threads as i32) }));
                (resident_blocks(call, &function, threads, shared), threads)
            });
        let best = candidates
            .filter(|&(blocks, _)| blocks > 0)
            .max_by_key(|&(blocks, threads)| blocks * threads);
        let (blocks, threads) = best.unwrap_or_default();
        put(min_grid, (blocks * call.device_of(function.context).processors) as i32)
            .and(put(block, threads as i32))
    })
}
