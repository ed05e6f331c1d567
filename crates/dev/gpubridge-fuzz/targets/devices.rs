//! The devices that cases run on.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::{Arc, LazyLock};

use gpubridge_abstractions::{Context, DeviceInfo, Provider};
use gpubridge_cpu::CpuProvider;
use gpubridge_cuda::CudaProvider;

/// An open device.
pub(crate) struct Device {
    pub(crate) provider: Box<dyn Provider>,
    pub(crate) context: Arc<dyn Context>,
    pub(crate) info: Arc<DeviceInfo>,
}

pub(crate) struct Devices {
    pub(crate) jit: Device,
    /// `cpu:checked`, which finds races and unwritten memory.
    pub(crate) checker: Device,
    /// A new and an old GPU of the simulated CUDA driver.
    pub(crate) cuda: [Device; 2],
    /// The first OpenCL device, with the feature `opencl`.
    pub(crate) opencl: Option<Device>,
}

pub(crate) static DEVICES: LazyLock<Devices> = LazyLock::new(|| {
    install_simulator();
    Devices {
        jit: open(CpuProvider::new().threads(1), 0),
        checker: open(CpuProvider::new().threads(1), 1),
        cuda: [0, 1].map(|index| open(CudaProvider::new(), index)),
        #[cfg(feature = "opencl")]
        opencl: Some(open(gpubridge_opencl::OpenClProvider::new(), 0)),
        #[cfg(not(feature = "opencl"))]
        opencl: None,
    }
});

fn open(provider: impl Provider, index: usize) -> Device {
    let context = provider.create_context(index).unwrap_or_else(|error| panic!("{error}"));
    let info = provider.device_manager().devices().expect("one is open").swap_remove(index);
    Device { provider: Box::new(provider), context, info: info.into() }
}

/// Has the CUDA back end load the simulator, which cargo builds among this program's dependencies.
fn install_simulator() {
    let program = std::env::current_exe().expect("the program has a path");
    let name = format!("{DLL_PREFIX}gpubridge_cuda_sim{DLL_SUFFIX}");
    let places = [program.with_file_name("deps").join(&name), program.with_file_name(&name)];
    let library = places.iter().find(|place| place.exists());
    let library = library.unwrap_or_else(|| panic!("the simulator is not at {places:?}"));
    // SAFETY: this comes before any thread is started, but for libFuzzer's, which reads no variable.
    unsafe {
        std::env::set_var("GPUBRIDGE_CUDA_DRIVER", library);
        std::env::set_var("GPUBRIDGE_CUDA_SIM", "devices=sm_90,sm_50 rounding=explicit");
    }
}
