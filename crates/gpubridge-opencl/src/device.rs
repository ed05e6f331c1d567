//! Finding devices, and asking what they can do.

use std::path::Path;
use std::{env, fs};

use gpubridge_abstractions::ir::MAX_BLOCK;
use gpubridge_abstractions::{
    AcceleratorKind, Capabilities, DeviceClass, DeviceInfo, Error, Limits, Result,
};
use opencl3::device::{
    self as cl, CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_DENORM, CL_FP_FMA,
};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::Platform;

use crate::driver::{self, call, text};
use crate::stack;

/// The loader that `opencl3` opens.
pub(crate) const LOADER: &str = if cfg!(windows) {
    "OpenCL.dll"
} else if cfg!(target_os = "macos") {
    "OpenCL.framework"
} else {
    "libOpenCL.so.1"
};

/// The names of the platforms whose faults are worked around.
pub(crate) const POCL: &str = "Portable Computing Language";
pub(crate) const OCLGRIND: &str = "Oclgrind";
pub(crate) const NVIDIA: &str = "NVIDIA CUDA";

/// The node through which Linux reaches a GPU that belongs to Windows.
const WSL_GPU: &str = "/dev/dxg";

const INSTALL_VENDOR: &str = "install your GPU's OpenCL driver, or PoCL to run OpenCL on the CPU \
    (Debian and Ubuntu: `apt install pocl-opencl-icd ocl-icd-libopencl1`)";

/// The most work-groups in one call. The specification's only limit is `size_t`, which may have 32
/// bits. These numbers also fit the hardware that has limits of its own.
const GRID: [u64; 3] = [1 << 21, 65535, 65535];

/// A device that gpubridge can use.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) raw: cl::Device,
    pub(crate) info: DeviceInfo,
    pub(crate) platform: String,
    /// The bytes to which the start of a sub-buffer must be aligned.
    pub(crate) alignment: u64,
    /// The bytes of one kernel's arguments.
    pub(crate) argument_bytes: u64,
    pub(crate) pointer_bytes: u64,
    /// Whether its compiler has an option for correctly rounded `f32` division.
    pub(crate) rounds_division: bool,
    /// Whether its compiler has an option that caps registers.
    pub(crate) caps_registers: bool,
    /// The bytes of [`stack`] that a work-group has, if it is PoCL's CPU device.
    pub(crate) pocl_stack: Option<u64>,
}

/// Whether the loader would find only PoCL, on a machine with no GPU for it to drive. Starting PoCL
/// takes tens of megabytes and of milliseconds, which a program that ends up on `cpu` can save.
pub(crate) fn only_cpus() -> bool {
    let redirects =
        |name: &str| ["OCL_ICD_", "OPENCL_"].iter().any(|start| name.starts_with(start));
    let redirected = env::vars_os().any(|(name, _)| name.to_str().is_some_and(redirects));
    let has_gpu =
        ["/dev/dri", "/dev/nvidiactl", WSL_GPU].iter().any(|node| Path::new(node).exists());
    let Ok(vendors) = fs::read_dir("/etc/OpenCL/vendors") else { return false };
    let libraries = vendors.map(|file| fs::read_to_string(file?.path()));
    let pocl: Vec<_> =
        libraries.map(|name| name.is_ok_and(|name| name.contains("libpocl"))).collect();
    !redirected && !has_gpu && !pocl.is_empty() && !pocl.contains(&false)
}

/// Every usable device, in the loader's order. If there is none, the error says what to install.
pub(crate) fn discover() -> Result<Vec<Device>> {
    let absent = |reason: String| Error::unavailable("OpenCL", reason);
    let platforms = match crate::loader::platforms() {
        Ok(platforms) if !platforms.is_empty() => platforms,
        Ok(_) | Err(CL_PLATFORM_NOT_FOUND_KHR) => {
            return Err(absent(format!(
                "the loader {LOADER} was found, but no vendor's driver is registered with it \
                 (code {CL_PLATFORM_NOT_FOUND_KHR}); {INSTALL_VENDOR}"
            )));
        }
        Err(DLOPEN_RUNTIME_LOAD_FAILED) => {
            return Err(absent(format!(
                "the loader {LOADER} was not found, or could not be loaded; {INSTALL_VENDOR}, \
                 which brings a loader, or set OPENCL_DYLIB_PATH to the path of one"
            )));
        }
        Err(code) => {
            let error = driver::error("clGetPlatformIDs", code);
            return Err(absent(format!(
                "{LOADER} is not a working loader ({error}); reinstall it"
            )));
        }
    };

    // One broken platform must not hide the others.
    let (mut devices, mut refusals) = (Vec::new(), Vec::new());
    for platform in platforms {
        let vendor = platform.name().map_or_else(|_| "a platform".into(), text);
        if vendor == OCLGRIND {
            driver::serialize_calls();
        }
        let ids = call("clGetDeviceIDs", || cl::get_device_ids(platform.id(), CL_DEVICE_TYPE_ALL));
        match ids {
            Ok(ids) if ids.is_empty() => refusals.push(format!("{vendor} has no device")),
            Ok(ids) => {
                for raw in ids.into_iter().map(cl::Device::new) {
                    match call("clGetDeviceInfo", || probe(platform, raw).map_err(|e| e.0)) {
                        Ok(Ok(device)) => devices.push(device),
                        Ok(Err(reason)) => refusals.push(format!("{vendor}: {reason}")),
                        Err(error) => refusals.push(format!("{vendor}: {error}")),
                    }
                }
            }
            Err(error) => refusals.push(format!("{vendor}: {error}")),
        }
    }
    if devices.is_empty() {
        return Err(absent(format!("{}; {INSTALL_VENDOR}", refusals.join("; "))));
    }
    refusals.iter().for_each(|reason| tracing::info!(reason, "an OpenCL device is left out"));
    for (index, device) in devices.iter_mut().enumerate() {
        device.info.id = format!("opencl:{index}");
    }
    Ok(devices)
}

/// Describes a device, or says why it cannot be used.
fn probe(platform: Platform, raw: cl::Device) -> opencl3::Result<Result<Device, String>> {
    let (name, extensions) = (text(raw.name()?), text(raw.extensions()?));
    let has = |extension| extensions.split_whitespace().any(|known| known == extension);
    let (language, full) = (text(raw.opencl_c_version()?), text(raw.profile()?) == "FULL_PROFILE");
    let requirements = [
        (raw.available()?, "is not available"),
        (raw.compiler_available()?, "has no compiler"),
        (language.as_str() >= "OpenCL C 1.2", "is older than OpenCL C 1.2"),
        (full || has("cles_khr_int64"), "has no 64-bit integers"),
        (raw.endian_little()? == cfg!(target_endian = "little"), "has another byte order"),
    ];
    if let Some((_, reason)) = requirements.iter().find(|(met, _)| !met) {
        return Ok(Err(format!("{name} {reason}")));
    }

    let single = raw.single_fp_config()?;
    let rounds_division = single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
    let capabilities = Capabilities::default()
        .f64(has("cl_khr_fp64"))
        .exact_division(rounds_division)
        // The full profile's `fma` is correctly rounded, in software if need be. But if that software
        // may flush, emulating it all takes less code than correcting it.
        .fma(single & CL_FP_FMA != 0 || full && single & CL_FP_DENORM != 0)
        // Generated code switches contraction off, and asks for no liberties.
        .strict_math(true)
        .subnormals(single & CL_FP_DENORM != 0)
        .atomics64(has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"));

    let threads = |limit: usize| limit.min(MAX_BLOCK as usize) as u32;
    let axes = raw.max_work_item_sizes()?;
    // AMD answers the standard query with the size that it prefers. A kernel that states a larger block
    // is compiled for that, up to this limit.
    let is_amd = has("cl_amd_device_attribute_query");
    let amd_limit = is_amd.then(|| raw.max_work_group_size_amd().ok()).flatten();
    let limits = Limits::default()
        .block_threads(threads(raw.max_work_group_size()?.max(amd_limit.unwrap_or(0))))
        .block([0, 1, 2].map(|axis| axes.get(axis).map_or(1, |&limit| threads(limit))))
        .grid(GRID)
        .shared_bytes(raw.local_mem_size()?)
        .allocation(raw.max_mem_alloc_size()?.min(isize::MAX as u64))
        .memory(raw.global_mem_size()?);

    let kind = raw.dev_type()?;
    let class = match (kind & CL_DEVICE_TYPE_GPU != 0, kind & CL_DEVICE_TYPE_CPU != 0) {
        // Only a simulator claims to be both.
        (true, true) => DeviceClass::Debug,
        (true, false) => DeviceClass::Gpu,
        (false, true) => DeviceClass::Cpu,
        (false, false) => DeviceClass::Other,
    };
    let platform = text(platform.name()?);
    let is_pocl_cpu = platform == POCL && class == DeviceClass::Cpu;
    let pocl_stack = is_pocl_cpu.then(|| stack::size(&name));
    let mut info = DeviceInfo::default()
        .kind(AcceleratorKind::OpenCl)
        .class(class)
        .name(name)
        .vendor(text(raw.vendor()?))
        .driver(format!("{platform} {}", text(raw.driver_version()?)))
        .compute_units(raw.max_compute_units()?)
        .capabilities(capabilities)
        .limits(limits);
    if class == DeviceClass::Gpu {
        // The query is deprecated since OpenCL 2.0, so a driver may refuse it.
        info.integrated = raw.host_unified_memory().ok();
        info.watchdog = if has("cl_nv_device_attribute_query") {
            !matches!(raw.compute_kernel_exec_timeout_nv(), Ok(0))
        } else {
            // No other driver tells. Windows, also beneath WSL, and macOS limit every GPU, and so do Linux's
            // graphics drivers. ROCm has queues of its own there, which have no limit.
            !(is_amd && cfg!(target_os = "linux") && !Path::new(WSL_GPU).exists())
        };
    }
    Ok(Ok(Device {
        raw,
        info,
        platform,
        alignment: u64::from(raw.mem_base_addr_align()? / 8).max(1),
        argument_bytes: raw.max_parameter_size()? as u64,
        pointer_bytes: u64::from(raw.address_bits()? / 8),
        rounds_division,
        caps_registers: has("cl_nv_compiler_options"),
        pocl_stack,
    }))
}
