//! Allocation, pinning and pointer queries.

use std::ffi::c_void;
use std::sync::Arc;

use super::{check_flags, non_null, put, put_optional};
use crate::driver::{Call, enter};
use crate::heap::{Block, Kind};
use crate::status::{self, Code, INVALID_VALUE, Result, ensure};

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetInfo_v2(free: Option<&mut usize>, total: Option<&mut usize>) -> Code {
    enter("cuMemGetInfo_v2", |call| {
        let context = call.current()?;
        put(free, call.free_bytes(context) as usize).and(put(total, call.settings.memory as usize))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Option<&mut u64>, bytes: usize) -> Code {
    enter("cuMemAlloc_v2", |call| {
        put(Some(non_null(address)?), call.allocate(Kind::Device, bytes)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> Code {
    enter(
        "cuMemFree_v2",
        |call| if address == 0 { Ok(()) } else { call.free(Kind::Device, address) },
    )
}

fn pin(call: &mut Call, pointer: Option<&mut *mut c_void>, bytes: usize) -> Result {
    put(Some(non_null(pointer)?), call.allocate(Kind::Pinned, bytes)? as *mut c_void)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocHost_v2(pointer: Option<&mut *mut c_void>, bytes: usize) -> Code {
    enter("cuMemAllocHost_v2", |call| pin(call, pointer, bytes))
}

/// With unified addressing all pinned memory is portable and mapped, whatever the flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(
    pointer: Option<&mut *mut c_void>,
    bytes: usize,
    flags: u32,
) -> Code {
    enter("cuMemHostAlloc", |call| check_flags(flags, 7).and_then(|()| pin(call, pointer, bytes)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(pointer: *mut c_void) -> Code {
    enter("cuMemFreeHost", |call| call.free(Kind::Pinned, pointer as u64))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemHostRegister_v2(
    pointer: *mut c_void,
    bytes: usize,
    flags: u32,
) -> Code {
    enter("cuMemHostRegister_v2", |call| {
        let (context, start) = (call.current()?, pointer as u64);
        check_flags(flags, 3)?;
        let end = start
            .checked_add(bytes as u64)
            .filter(|&end| 0 < start && start < end)
            .ok_or(INVALID_VALUE)?;
        let overlaps =
            call.containing(start).is_some() || call.allocations.range(start..end).next().is_some();
        ensure(!overlaps, status::HOST_MEMORY_ALREADY_REGISTERED)?;
        // SAFETY: the caller keeps the range until it is unregistered.
        call.map(context, Arc::new(unsafe { Block::registered(pointer.cast(), bytes as u64) }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostUnregister(pointer: *mut c_void) -> Code {
    enter("cuMemHostUnregister", |call| call.free(Kind::Registered, pointer as u64))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostGetDevicePointer_v2(
    address: Option<&mut u64>,
    pointer: *mut c_void,
    flags: u32,
) -> Code {
    enter("cuMemHostGetDevicePointer_v2", |call| {
        call.current()?;
        check_flags(flags, 0)?;
        ensure(
            call.containing(pointer as u64).is_some_and(|found| found.block.on_host()),
            INVALID_VALUE,
        )?;
        put(address, pointer as u64)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetAddressRange_v2(
    start: Option<&mut u64>,
    bytes: Option<&mut usize>,
    address: u64,
) -> Code {
    enter("cuMemGetAddressRange_v2", |call| {
        call.current()?;
        let block = &call.containing(address).ok_or(status::NOT_FOUND)?.block;
        put_optional(start, block.address).and(put_optional(bytes, block.len as usize))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuPointerGetAttribute(
    value: *mut c_void,
    attribute: u32,
    address: u64,
) -> Code {
    enter("cuPointerGetAttribute", |call| {
        let found = call.containing(address).ok_or(INVALID_VALUE)?;
        // SAFETY: the caller gives room for the attribute's type.
        let (word, int) = (
            || unsafe { value.cast::<u64>().as_mut() },
            || unsafe { value.cast::<u32>().as_mut() },
        );
        match attribute {
            1 => put(word(), found.context as u64),
            2 => put(int(), if found.block.on_host() { 1 } else { 2 }), // memory type
            3 => put(word(), address),                                  // device pointer
            4 if found.block.on_host() => put(word(), address),         // host pointer
            9 => put(int(), call.contexts[&found.context].device as u32),
            11 => put(word(), found.block.address),
            12 => put(word(), found.block.len),
            _ => Err(INVALID_VALUE.into()),
        }
    })
}
