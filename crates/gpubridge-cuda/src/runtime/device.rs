//! Finding the GPUs, and asking what each can do.

use cust::sys::CUdevice_attribute::{self, *};
use cust::{CudaApiVersion, CudaFlags};
use gpubridge_abstractions::{
    AcceleratorKind, Capabilities, DeviceClass, DeviceInfo, Error, Limits, Result,
};

use super::driver::{self, from_cust};
use crate::codegen::Target;

pub(super) struct Device {
    pub(super) raw: cust::device::Device,
    pub(super) target: Target,
    pub(super) info: DeviceInfo,
    /// The major version of CUDA that the driver implements.
    pub(super) driver_major: i32,
}

/// The devices, in the driver's order. There is at least one.
pub(super) fn discover() -> Result<Vec<Device>> {
    let list = || {
        from_cust(cust::init(CudaFlags::empty()))?;
        let version = from_cust(CudaApiVersion::get())?;
        let devices = from_cust(cust::device::Device::devices())?.enumerate();
        devices.map(|(i, raw)| describe(i, from_cust(raw)?, version)).collect::<Result<Vec<_>>>()
    };
    match list() {
        Ok(devices) if devices.is_empty() => Err(Error::unavailable("CUDA", "there is no GPU")),
        Err(Error::DeviceLost(cause)) => Err(Error::unavailable("CUDA", cause)),
        Err(error @ Error::Driver { .. }) => Err(Error::unavailable("CUDA", error)),
        other => other,
    }
}

fn describe(index: usize, raw: cust::device::Device, version: CudaApiVersion) -> Result<Device> {
    let ask = |which: CUdevice_attribute| {
        let mut value = 0;
        // `cust`'s safe layer lacks some of these attributes.
        // SAFETY: the call writes only the value.
        unsafe { driver::cuDeviceGetAttribute(&mut value, which, raw.as_raw()) }?;
        Ok::<_, Error>(value as u32)
    };
    let ask_axes = |[x, y, z]: [CUdevice_attribute; 3]| Ok::<_, Error>([ask(x)?, ask(y)?, ask(z)?]);
    let target = Target::new(
        ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let block = ask_axes([
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
    ])?;
    let grid = ask_axes([
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
    ])?;
    // The opt-in limit is 0 on a device that offers no more than the default.
    let shared_bytes = ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?
        .max(ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?);
    let memory = from_cust(raw.total_memory())? as u64;
    let limits = Limits::default()
        .block_threads(ask(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?)
        .block(block)
        .grid(grid.map(u64::from))
        .shared_bytes(shared_bytes.into())
        .allocation(memory)
        .memory(memory);
    // Every architecture that the generator supports has all the baseline capabilities.
    let capabilities =
        if target >= Target::OLDEST { Capabilities::BASELINE } else { Default::default() };
    let info = DeviceInfo::default()
        .id(format!("cuda:{index}"))
        .kind(AcceleratorKind::Cuda)
        .class(DeviceClass::Gpu)
        .integrated(ask(CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0)
        .watchdog(ask(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0)
        .name(from_cust(raw.name())?)
        .vendor("NVIDIA".into())
        .driver(format!("CUDA {}.{}", version.major(), version.minor()))
        .architecture(target.to_string())
        .compute_units(ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?)
        .capabilities(capabilities)
        .limits(limits);
    Ok(Device { raw, target, info, driver_major: version.major() })
}
