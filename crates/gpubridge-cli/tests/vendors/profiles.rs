//! What each vendor's OpenCL driver reports. The capabilities follow the drivers' sources and published
//! `clinfo` output, and the sizes are those of a typical model.

/// The bits of `CL_DEVICE_SINGLE_FP_CONFIG`. Every device has the first: infinities, and rounding to nearest.
const BASIC: u64 = 2 | 4;
const SUBNORMALS: u64 = 1;
const FMA: u64 = 1 << 5;
const EXACT_DIVISION: u64 = 1 << 7;
const EXACT: u64 = BASIC | SUBNORMALS | FMA | EXACT_DIVISION;

const ATOMICS64: &str = "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics";
const F64: &str = "cl_khr_fp64";
pub(crate) const AMD_QUERIES: &str = "cl_amd_device_attribute_query";
pub(crate) const NVIDIA_QUERIES: &str = "cl_nv_device_attribute_query";

#[derive(Clone, Copy)]
pub(crate) struct Profile {
    pub(crate) name: &'static str,
    pub(crate) vendor: &'static str,
    pub(crate) extensions: &'static [&'static str],
    pub(crate) floats: u64,
    pub(crate) compute_units: u32,
    /// The answer to the standard query, which for AMD is not the limit.
    pub(crate) group_size: u64,
    pub(crate) local_kib: u64,
    pub(crate) allocation_mib: u64,
    pub(crate) shares_memory: bool,
    /// The answer to NVIDIA's query.
    pub(crate) has_timeout: bool,
}

const VEGA: Profile = Profile {
    name: "vega",
    vendor: "Advanced Micro Devices, Inc.",
    extensions: &[AMD_QUERIES, ATOMICS64, F64],
    floats: EXACT,
    compute_units: 64,
    group_size: 256,
    local_kib: 64,
    allocation_mib: 6900,
    shares_memory: false,
    has_timeout: false,
};

const ARC_B: Profile = Profile {
    name: "arc-b",
    vendor: "Intel(R) Corporation",
    extensions: &[ATOMICS64, F64],
    compute_units: 160,
    group_size: 1024,
    local_kib: 128,
    ..VEGA
};

const ARC_A: Profile = Profile {
    name: "arc-a",
    extensions: &[ATOMICS64],
    compute_units: 512,
    local_kib: 64,
    allocation_mib: 4095,
    ..ARC_B
};

const MALI: Profile = Profile {
    name: "mali",
    vendor: "ARM",
    floats: BASIC | SUBNORMALS | FMA,
    compute_units: 4,
    local_kib: 32,
    shares_memory: true,
    ..ARC_A
};

const NVIDIA: Profile = Profile {
    name: "nvidia",
    vendor: "NVIDIA Corporation",
    extensions: &[NVIDIA_QUERIES, ATOMICS64, F64],
    compute_units: 46,
    local_kib: 48,
    has_timeout: true,
    ..ARC_B
};

pub(crate) const PROFILES: &[Profile] = &[
    VEGA,
    Profile { name: "polaris", floats: EXACT & !SUBNORMALS, compute_units: 36, ..VEGA },
    ARC_A,
    ARC_B,
    Profile { name: "meteor-lake", compute_units: 128, shares_memory: true, ..ARC_B },
    Profile {
        name: "iris-xe",
        floats: EXACT & !EXACT_DIVISION,
        compute_units: 96,
        group_size: 512,
        shares_memory: true,
        ..ARC_A
    },
    MALI,
    Profile {
        name: "apple",
        vendor: "Apple",
        extensions: &[],
        floats: EXACT & !SUBNORMALS,
        compute_units: 8,
        group_size: 256,
        ..MALI
    },
    Profile { name: "adreno", vendor: "QUALCOMM", extensions: &[], floats: BASIC, ..MALI },
    Profile {
        name: "rusticl",
        vendor: "AMD",
        extensions: &[],
        floats: BASIC,
        compute_units: 32,
        allocation_mib: 2047,
        ..ARC_A
    },
    NVIDIA,
    Profile { name: "nvidia-headless", has_timeout: false, ..NVIDIA },
    // No vendor's: a GPU whose buffers a test can outgrow.
    Profile { name: "cramped", allocation_mib: 4, ..ARC_B },
];
