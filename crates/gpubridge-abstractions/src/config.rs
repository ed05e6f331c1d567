//! How a runtime and its providers are set up.

use std::path::PathBuf;

settings! {
    /// The settings of a runtime, which each of its providers is initialised from.
    ///
    /// ```
    /// let config = gpubridge_abstractions::Config::default().pool_limit(64 << 20).concurrency(2);
    /// assert_eq!(config.pool_limit, Some(64 << 20));
    /// ```
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Config {
        /// The name of the default device. `GPUBRIDGE_DEVICE` is read when this is not set.
        device: Option<String> as String = None,
        /// The most bytes that each device's pool holds, in use or idle. By default, the device's
        /// [memory](field@crate::Limits::memory).
        pool_limit: Option<u64> as u64 = None,
        /// Host threads that compute, and that compile. By default, one for each core.
        concurrency: Option<usize> as usize = None,
        /// Times every launch, also where that costs two driver events.
        profiling: bool = false,
        /// Waits for each operation before it submits the next, so that a driver's error is blamed
        /// on the right one, and compiles with line information.
        debug: bool = false,
        /// Operations that a stream holds before enqueuing blocks.
        max_pending: usize = 1024,
        /// Lowers each device's [grid limit](field@crate::Limits::grid).
        max_grid: Option<[u64; 3]> as [u64; 3] = None,
        /// Overrides whether each device is taken to have a [watchdog](field@crate::DeviceInfo::watchdog).
        watchdog: Option<bool> as bool = None,
        /// Whether devices may use peer access. `GPUBRIDGE_P2P` (`on` or `off`) is read when this is
        /// not set, and the default is on.
        p2p: Option<bool> as bool = None,
        /// How long a copy by peer access may take, and as long again for each 256 MiB.
        p2p_timeout: std::time::Duration = std::time::Duration::from_secs(5),
        /// Bytes of compiled kernels that each device keeps in memory.
        cache_limit: usize = 256 << 20,
        /// The disk cache's folder. By default `GPUBRIDGE_CACHE_DIR`, else the platform's.
        cache_dir: Option<PathBuf> as PathBuf = None,
        /// Bytes that the disk cache may take; 0 switches it off. By default
        /// `GPUBRIDGE_CACHE_SIZE`, else 1 GiB.
        disk_cache_limit: Option<u64> as u64 = None,
    }
}
