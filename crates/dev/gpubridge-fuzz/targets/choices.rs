//! An input, read as a run of decisions.

/// The bytes that are left. After the last, every decision is its first alternative.
pub(crate) struct Choices<'a>(pub(crate) &'a [u8]);

impl Choices<'_> {
    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// Mostly a small number, or one close to a power of two.
    pub(crate) fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..160 => small.into(),
            near @ ..224 => {
                (1u64 << (near - 160)).wrapping_add(self.below(9) as u64).wrapping_sub(4)
            }
            negative @ ..248 => u64::from(negative - 223).wrapping_neg(),
            _ => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
        }
    }
}
