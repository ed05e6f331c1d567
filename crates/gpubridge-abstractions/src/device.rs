//! What is known about a device. Every figure is queried; what is not known is `None`.

use std::fmt;

use gpubridge_ir::MAX_BLOCK;

/// A family of devices that share a toolchain. The order is that in which they are preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum AcceleratorKind {
    /// NVIDIA's driver.
    Cuda,
    /// Any OpenCL platform.
    OpenCl,
    /// A back end from another project.
    Other(&'static str),
    /// The host's own cores.
    Cpu,
}

impl fmt::Display for AcceleratorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Other(name) => name,
            Self::Cpu => "cpu",
        })
    }
}

/// What sort of hardware a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceClass {
    /// A graphics processor.
    Gpu,
    /// The host's processor, through whichever back end.
    Cpu,
    /// Some other accelerator.
    Other,
    /// A device for finding bugs, which is only ever chosen by name.
    Debug,
}

/// A driver's own handle for something, as an integer, for use with other libraries. It is valid
/// while its owner lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NativeHandle(pub usize);

settings! {
    /// What a device can do, or what a program requires of one. The default is nothing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Capabilities {
        /// Arithmetic on `f64`.
        f64: bool = false,
        /// Correctly rounded `f32` division and square root.
        exact_division: bool = false,
        /// An `f32` multiply-add that rounds once.
        fma: bool = false,
        /// Subnormal `f32` values are kept.
        subnormals: bool = false,
        /// Atomics on 64-bit elements.
        atomics64: bool = false,
        /// Its compiler leaves `f32` operations as they are: unfused, in order, and with signed zeros and NaNs.
        strict_math: bool = false,
    }
}

const NAMES: [&str; 6] =
    ["f64", "exact division", "fused multiply-add", "subnormals", "64-bit atomics", "strict math"];

impl Capabilities {
    /// What the `cpu` device has: every type and operation of the kernel language, with the same
    /// bits as on every other such device. New types and operations stay out of it, so
    /// a back end that states it never claims more than it was written for.
    pub const BASELINE: Self = Self {
        f64: true,
        exact_division: true,
        fma: true,
        subnormals: true,
        atomics64: true,
        strict_math: true,
    };

    /// Each capability's name, and whether it is present.
    pub fn list(self) -> impl Iterator<Item = (&'static str, bool)> {
        let Self { f64, exact_division, fma, subnormals, atomics64, strict_math } = self;
        NAMES.into_iter().zip([f64, exact_division, fma, subnormals, atomics64, strict_math])
    }

    /// Those whose names in the [`list`](Self::list) pass the test.
    #[doc(hidden)]
    pub fn named(test: impl Fn(&str) -> bool) -> Self {
        let [f64, exact_division, fma, subnormals, atomics64, strict_math] = NAMES.map(test);
        Self { f64, exact_division, fma, subnormals, atomics64, strict_math }
    }

    /// The names of those in `required` that are not among these.
    pub fn missing(self, required: Self) -> Vec<&'static str> {
        let pairs = self.list().zip(required.list());
        pairs.filter_map(|((name, have), (_, need))| (need && !have).then_some(name)).collect()
    }

    /// Those that are in either.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self {
            f64: self.f64 | other.f64,
            exact_division: self.exact_division | other.exact_division,
            fma: self.fma | other.fma,
            subnormals: self.subnormals | other.subnormals,
            atomics64: self.atomics64 | other.atomics64,
            strict_math: self.strict_math | other.strict_math,
        }
    }
}

settings! {
    /// The sizes that a device accepts. The default limits only what the IR does.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Limits {
        /// Threads in a block.
        block_threads: u32 = MAX_BLOCK,
        /// Threads in a block, along each axis.
        block: [u32; 3] = [MAX_BLOCK; 3],
        /// Blocks in one call of the driver, along each axis. Larger launches run in pieces.
        grid: [u64; 3] = [u64::MAX; 3],
        /// Bytes of shared memory for a block.
        shared_bytes: u64 = u64::MAX,
        /// Bytes in one allocation.
        allocation: u64 = isize::MAX as u64,
        /// Bytes in all allocations.
        memory: Option<u64> as u64 = None,
    }
}

settings! {
    /// The description of a device.
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    pub struct DeviceInfo {
        /// What users call it: its provider's id, alone or with a colon and more, as in `cuda:0`.
        id: String as impl Into<String> = String::new(),
        /// Its family.
        kind: AcceleratorKind = AcceleratorKind::Cpu,
        /// Its sort of hardware.
        class: DeviceClass = DeviceClass::Other,
        /// Whether it is a GPU that shares the host's memory, rather than a card with its own.
        integrated: Option<bool> as bool = None,
        /// Whether the system may reset it if one call lasts long, as it does a GPU that drives a display.
        /// Long launches then [run in pieces](crate::Pacer).
        watchdog: bool = false,
        /// The product's name.
        name: String as impl Into<String> = String::new(),
        /// Who made it.
        vendor: Option<String> as String = None,
        /// The version of its driver.
        driver: Option<String> as String = None,
        /// What code is generated for, such as `avx2`, `interpreter` or `sm_90`.
        architecture: Option<String> as String = None,
        /// Cores, or streaming multiprocessors.
        compute_units: Option<u32> as u32 = None,
        /// What it can do.
        capabilities: Capabilities = Capabilities::default(),
        /// The sizes that it accepts.
        limits: Limits = Limits::default(),
    }
}
