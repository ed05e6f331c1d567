//! SplitMix64. It is ours because golden hashes depend on every number that it gives.

#[derive(Clone, Debug)]
pub(crate) struct Rng(u64);

impl Rng {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub(crate) fn below(&mut self, bound: u64) -> u64 {
        self.bits() % bound
    }

    /// From `low` to `high`, both included.
    pub(crate) fn between(&mut self, low: u64, high: u64) -> u64 {
        low + self.below(high - low + 1)
    }

    pub(crate) fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    /// One of the `items` that pass `test`, if any does.
    pub(crate) fn find<T: Copy>(&mut self, items: &[T], test: impl Fn(&T) -> bool) -> Option<T> {
        let passed: Vec<T> = items.iter().copied().filter(test).collect();
        (!passed.is_empty()).then(|| self.pick(&passed))
    }

    /// At most `count` of the `items`, in any order.
    pub(crate) fn sample<T>(&mut self, items: impl IntoIterator<Item = T>, count: u64) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        for i in 1..items.len() {
            items.swap(i, self.between(0, i as u64) as usize);
        }
        items.truncate(count as usize);
        items
    }
}
