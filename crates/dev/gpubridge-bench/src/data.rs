//! Host arrays for the sides that do not go through gpubridge.

use std::ops::{Deref, DerefMut, Range};

use anyhow::Result;
use memmap2::MmapMut;

/// Elements in the large workloads.
pub(crate) const N: usize = 1 << 24;

/// Floats that start on a page, in huge pages where there are any, as NumPy's large arrays do.
pub(crate) struct Floats(MmapMut);

impl Floats {
    pub(crate) fn zeros(len: usize) -> Result<Self> {
        let map = MmapMut::map_anon(len * size_of::<f32>())?;
        // Only advice: a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self(map))
    }

    /// Values spread evenly over `range`, the same for the same `seed`.
    pub(crate) fn uniform(len: usize, range: Range<f32>, seed: u64) -> Result<Self> {
        let mut floats = Self::zeros(len)?;
        let mut state = seed;
        floats.fill_with(|| {
            // Knuth's linear congruential generator; its top bits are the good ones.
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            range.start + (range.end - range.start) * ((state >> 40) as f32 / (1 << 24) as f32)
        });
        Ok(floats)
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
