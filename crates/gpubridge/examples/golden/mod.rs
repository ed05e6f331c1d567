//! Holds the examples' tests to the same bits on every device.

use anyhow::{Result, ensure};
use gpubridge::{Device, Element};

/// Runs an example on the checking device and on the default one. The FNV-1a hash of each result's
/// bits must be the recorded one.
pub(crate) fn check<T: Element>(
    recorded: u64,
    run: impl Fn(&Device) -> Result<Vec<T>>,
) -> Result<()> {
    for device in [gpubridge::device("cpu:checked")?, gpubridge::default_device()?] {
        let bytes = run(&device)?.into_iter().flat_map(|element| element.to_raw().to_le_bytes());
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, mix);
        ensure!(hash == recorded, "on {}, the result's hash is {hash:#018x}", device.id());
    }
    Ok(())
}
