//! A library that has PoCL's devices describe themselves as the GPUs that `GPUBRIDGE_TEST_GPUS` lists.
//! `main.rs` builds it. It is linked to the loader, where the functions that it lacks are found.

mod profiles;

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use profiles::{AMD_QUERIES, NVIDIA_QUERIES, PROFILES, Profile};

type Object = *mut c_void;
type GetDeviceInfo = unsafe extern "C" fn(Object, u32, usize, *mut u8, *mut usize) -> i32;

const INVALID_VALUE: i32 = -30;
const DEVICE_PLATFORM: u32 = 0x1031;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Object;
    fn dlsym(library: Object, name: *const c_char) -> GetDeviceInfo;
    fn clGetDeviceIDs(platform: Object, kinds: u64, room: u32, to: *mut Object, _: Object) -> i32;
}

/// The bytes that a device answers with, unless PoCL's own answer will do.
fn answer(profile: &Profile, what: u32) -> Option<Vec<u8>> {
    let (short, long) = (|n: u32| n.to_ne_bytes().to_vec(), |n: u64| n.to_ne_bytes().to_vec());
    // As under Wine, a string's buffer goes on after its terminator.
    let text = |text: &str| format!("{text}\0stale\0").into_bytes();
    let has = |extension| profile.extensions.contains(&extension);
    Some(match what {
        0x1000 => long(4), // the type: a GPU
        0x1002 => short(profile.compute_units),
        0x1004 => long(profile.group_size),
        0x1010 => long(profile.allocation_mib << 20),
        0x101B => long(profile.floats),
        0x1023 => long(profile.local_kib << 10),
        0x102B => text(profile.name),
        0x102C => text(profile.vendor),
        0x1030 => text(&profile.extensions.join(" ")),
        0x1035 => short(profile.shares_memory.into()),
        0x4005 if has(NVIDIA_QUERIES) => short(profile.has_timeout.into()),
        0x4031 if has(AMD_QUERIES) => long(1024), // the true limit of a group
        _ => return None,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetDeviceInfo(
    device: Object,
    what: u32,
    room: usize,
    to: *mut u8,
    needed: *mut usize,
) -> i32 {
    unsafe {
        let real = dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 1), c"clGetDeviceInfo".as_ptr());
        let (mut platform, mut devices): (Object, _) = (null_mut(), [null_mut(); 4]);
        real(device, DEVICE_PLATFORM, size_of::<Object>(), (&raw mut platform).cast(), null_mut());
        clGetDeviceIDs(platform, u32::MAX.into(), 4, devices.as_mut_ptr(), null_mut());
        let position = devices.iter().position(|&known| known == device).unwrap();
        let names = std::env::var("GPUBRIDGE_TEST_GPUS").unwrap();
        let name = names.split(' ').nth(position).unwrap();
        let profile = PROFILES.iter().find(|profile| profile.name == name).unwrap();

        let Some(bytes) = answer(profile, what) else { return real(device, what, room, to, needed) };
        if let Some(needed) = needed.as_mut() {
            *needed = bytes.len();
        }
        if !to.is_null() {
            if room < bytes.len() {
                return INVALID_VALUE;
            }
            to.copy_from(bytes.as_ptr(), bytes.len());
        }
        0
    }
}
