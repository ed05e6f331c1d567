//! Launches, function attributes and occupancy.

use std::ffi::c_void;

use super::{Handle, non_null, put};
use crate::driver::device::{MAX_BLOCK, MAX_THREADS};
use crate::driver::image::Function;
use crate::driver::work::Work;
use crate::driver::{Call, enter, find};
use crate::exec::{Launch, volume};
use crate::heap::{Kind, POISON};
use crate::layout::Layout;
use crate::status::{Code, INVALID_VALUE, LAUNCH_OUT_OF_RESOURCES, Result, ensure, violation};

const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;

fn bound_function(call: &mut Call, handle: Handle) -> Result<Function> {
    let function = find(&mut call.functions, handle, "function")?.clone();
    call.check_bound(function.context, "function")?;
    call.healthy(function.context).map(|()| function)
}

fn check_shape(
    call: &Call,
    function: &Function,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
) -> Result {
    let within = |extent: [u32; 3], limit: [u32; 3]| {
        (0..3).all(|axis| (1..=limit[axis]).contains(&extent[axis]))
    };
    let (bounds, max_grid, threads) = (function.kernel.bounds, call.max_grid(), volume(block));
    let (code, problem) = if !within(grid, max_grid) {
        (INVALID_VALUE, format!("the grid {grid:?} is empty or exceeds {max_grid:?}"))
    } else if !within(block, MAX_BLOCK) || threads > MAX_THREADS.into() {
        (INVALID_VALUE, format!("the block {block:?} is empty or exceeds the device's limits"))
    } else if bounds.required_block.is_some_and(|required| required != block) {
        (INVALID_VALUE, format!("the block {block:?} differs from `.reqntid`"))
    } else if bounds.max_block.is_some_and(|most| threads > volume(most)) {
        (INVALID_VALUE, format!("the block {block:?} exceeds `.maxntid`"))
    } else if shared > function.max_dynamic_shared {
        (
            INVALID_VALUE,
            format!(
                "{shared} bytes of dynamic shared memory exceed {}",
                function.max_dynamic_shared
            ),
        )
    } else if threads > function.max_threads().into() {
        (LAUNCH_OUT_OF_RESOURCES, format!("the block {block:?} needs too many registers"))
    } else {
        return Ok(());
    };
    Err(violation(code, format!("kernel `{}`: {problem}", function.kernel.name)))
}

/// Copies the arguments, given as a pointer to each or, through `extra`, as one buffer.
///
/// # Safety
/// Whichever is not null must be as the manual of `cuLaunchKernel` describes.
unsafe fn arguments(
    layout: &Layout,
    each: *const *const c_void,
    mut extra: *const *const c_void,
) -> Result<Vec<u8>> {
    let mut packed = vec![POISON; layout.bytes];
    if extra.is_null() {
        for (index, param) in layout.segments.iter().enumerate() {
            // SAFETY: the caller gives a pointer for each parameter.
            let from = non_null(
                (!each.is_null())
                    .then(|| unsafe { each.add(index).read() })
                    .filter(|p| !p.is_null()),
            )?;
            // SAFETY: and each points to a value of the parameter's size.
            unsafe { packed.as_mut_ptr().add(param.offset).copy_from(from.cast(), param.len) };
        }
        return Ok(packed);
    }
    let (mut buffer, mut bytes) = (std::ptr::null(), 0);
    // SAFETY: the caller gives pairs of a key and its value, and then a null key.
    unsafe {
        while !extra.read().is_null() {
            match (extra.read() as usize, extra.add(1).read()) {
                (1, value) => buffer = value,
                (2, value) => bytes = *non_null(value.cast::<usize>().as_ref())?,
                (key, _) => {
                    return Err(violation(INVALID_VALUE, format!("unknown key {key} in `extra`")));
                }
            }
            extra = extra.add(2);
        }
    }
    if !each.is_null() || bytes != layout.bytes || buffer.is_null() {
        return Err(violation(
            INVALID_VALUE,
            format!("the arguments must be given once, in {} bytes", layout.bytes),
        ));
    }
    // SAFETY: the caller's buffer has the size that it gave.
    unsafe { packed.as_mut_ptr().copy_from(buffer.cast(), bytes) };
    Ok(packed)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    params: *const *const c_void,
    extra: *const *const c_void,
) -> Code {
    enter("cuLaunchKernel", |call| {
        let (stream, function) = (call.stream(stream)?, bound_function(call, function)?);
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        check_shape(call, &function, grid, block, dynamic_shared)?;
        // SAFETY: the caller's duty.
        let params = unsafe { arguments(&function.kernel.params, params, extra) }?;
        let launch = Launch { kernel: function.kernel, grid, block, dynamic_shared, params };
        let work = call.settings.crash().map_or(Work::Launch(launch), Work::Crash);
        let number = call.submit(stream, work).get(stream.queue);
        call.tally("launches", 1);
        find(&mut call.modules, function.module, "module")?.uses.raise(stream.queue, number);
        Ok(())
    })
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
