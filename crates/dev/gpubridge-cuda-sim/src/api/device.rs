//! Initialisation, errors and device queries.

use std::ffi::{CStr, c_char};

use super::{check_flags, put, put_string};
use crate::driver::{enter, enter_uninitialised};
use crate::status::{self, Code, INVALID_VALUE, SUCCESS, ensure};

fn put_description(out: Option<&mut *const c_char>, text: Option<&CStr>) -> Code {
    let stored = put(out, text.map_or(std::ptr::null(), CStr::as_ptr));
    if stored.is_ok() && text.is_some() { SUCCESS } else { INVALID_VALUE }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGetErrorName(code: Code, name: Option<&mut *const c_char>) -> Code {
    put_description(name, status::describe(code).map(|(name, _)| name))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGetErrorString(code: Code, text: Option<&mut *const c_char>) -> Code {
    put_description(text, status::describe(code).map(|(_, text)| text))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(flags: u32) -> Code {
    enter_uninitialised("cuInit", |call| {
        check_flags(flags, 0)?;
        ensure(call.settings.init == SUCCESS, call.settings.init)?;
        ensure(!call.settings.devices.is_empty(), status::NO_DEVICE)?;
        call.initialised = true;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(version: Option<&mut i32>) -> Code {
    enter_uninitialised("cuDriverGetVersion", |call| put(version, call.settings.driver as i32))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetCount(count: Option<&mut i32>) -> Code {
    enter("cuDeviceGetCount", |call| put(count, call.settings.devices.len() as i32))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(device: Option<&mut i32>, ordinal: i32) -> Code {
    enter("cuDeviceGet", |call| put(device, call.ordinal(ordinal)? as i32))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32) -> Code {
    enter("cuDeviceGetName", |call| {
        let text =
            format!("Simulated GPU sm_{}", call.settings.devices[call.ordinal(device)?].arch);
        // SAFETY: the caller gives that much room.
        ensure(unsafe { put_string(name, capacity.max(0) as usize, &text) } > 0, INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetPCIBusId(id: *mut c_char, capacity: i32, device: i32) -> Code {
    enter("cuDeviceGetPCIBusId", |call| {
        let text = format!("0000:{:02X}:00.0", call.ordinal(device)? + 1);
        // SAFETY: the caller gives that much room.
        ensure(unsafe { put_string(id, capacity.max(0) as usize, &text) } > 0, INVALID_VALUE)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetUuid(uuid: Option<&mut [u8; 16]>, device: i32) -> Code {
    enter("cuDeviceGetUuid", |call| {
        let base = u128::from_be_bytes(*b"simulated-gpu\0\0\0");
        put(uuid, (base + call.ordinal(device)? as u128).to_be_bytes())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceTotalMem_v2(bytes: Option<&mut usize>, device: i32) -> Code {
    enter("cuDeviceTotalMem_v2", |call| {
        call.ordinal(device).and_then(|_| put(bytes, call.settings.memory as usize))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(
    value: Option<&mut i32>,
    attribute: u32,
    device: i32,
) -> Code {
    enter("cuDeviceGetAttribute", |call| {
        put(value, call.attribute(call.ordinal(device)?, attribute).ok_or(INVALID_VALUE)? as i32)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceCanAccessPeer(can: Option<&mut i32>, device: i32, peer: i32) -> Code {
    enter("cuDeviceCanAccessPeer", |call| {
        put(can, call.settings.links.contains((call.ordinal(device)?, call.ordinal(peer)?)).into())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetP2PAttribute(
    value: Option<&mut i32>,
    attribute: u32,
    from: i32,
    to: i32,
) -> Code {
    enter("cuDeviceGetP2PAttribute", |call| {
        let (from, to) = (call.ordinal(from)?, call.ordinal(to)?);
        ensure(from != to, status::INVALID_DEVICE)?;
        let linked = call.settings.links.contains((from, to));
        let alike = call.settings.devices[from] == call.settings.devices[to];
        let answer = match attribute {
            1 => !alike,          // performance rank, where lower is better
            2 => linked,          // access
            3 => linked && alike, // native atomics
            4 => false,           // arrays
            _ => return Err(INVALID_VALUE.into()),
        };
        put(value, answer.into())
    })
}
