//! Holds the examples' tests to the same bits on every device.

use anyhow::{Result, ensure};
use gpubridge::Element;

/// Succeeds if the FNV-1a hash of the elements' bits is the recorded one.
pub(crate) fn check<T: Element>(elements: &[T], recorded: u64) -> Result<()> {
    let bytes = elements.iter().flat_map(|element| element.to_raw().to_le_bytes());
    let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325, mix);
    ensure!(hash == recorded, "the result's hash is {hash:#018x}, not {recorded:#018x}");
    Ok(())
}
