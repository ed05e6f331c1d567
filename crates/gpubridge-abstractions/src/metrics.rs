//! What a provider has done so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! metrics {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Totals over a provider's devices, at one moment.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Metrics {
            $($(#[$doc])* pub $field: u64,)*
        }

        /// The live counters behind [`Metrics`]. A provider owns them, and core keeps them current.
        #[derive(Debug, Default)]
        #[non_exhaustive]
        pub struct Counters {
            $(#[doc(hidden)] pub $field: AtomicU64,)*
        }

        impl Counters {
            /// Their present values.
            pub fn snapshot(&self) -> Metrics {
                Metrics { $($field: self.$field.load(Relaxed),)* }
            }
        }
    };
}

metrics! {
    /// Bytes of device memory that buffers occupy.
    bytes_in_use,
    /// Bytes of device memory held from the driver: in use, or idle in a pool.
    bytes_reserved,
    /// The most that was ever in use.
    peak_bytes,
    /// Kernels launched.
    launches,
    /// Bytes copied from the host.
    bytes_uploaded,
    /// Bytes copied to the host.
    bytes_downloaded,
    /// Bytes copied within a device.
    bytes_copied,
    /// Operations that failed, not counting those that only inherited a failure.
    failures,
}

impl Metrics {
    /// Bytes of device memory that are idle in a pool.
    pub fn bytes_pooled(&self) -> u64 {
        self.bytes_reserved.saturating_sub(self.bytes_in_use)
    }
}
