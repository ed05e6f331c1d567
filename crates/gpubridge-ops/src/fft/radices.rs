//! The factors of a length, which alone decide the arithmetic of its transform.

use gpubridge_core::prelude::*;

/// The most points in a butterfly.
pub(super) const MAX_RADIX: usize = 16;

/// A radix for each of up to 16 stages.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Radices {
    /// Each radix minus 1, in four bits. The first stage has the lowest bits.
    digits: u64,
    pub(super) count: usize,
}

#[kernel]
impl Radices {
    pub(super) fn get(self, stage: usize) -> usize {
        (self.digits >> (4 * stage) & 15) as usize + 1
    }

    /// The product of the first `count`.
    pub(super) fn product(self, count: usize) -> usize {
        let mut product = 1;
        #[unroll]
        for stage in 0..count {
            product *= self.get(stage);
        }
        product
    }
}

impl Radices {
    /// Splits `len`, which is from 1 to 2³¹, into few factors of similar size, the greatest first. That
    /// fails if it has a prime factor over 13.
    pub(super) fn of(len: usize) -> Option<Self> {
        let (mut primes, mut rest) = (Vec::new(), len);
        for prime in [13, 11, 7, 5, 3, 2] {
            while rest.is_multiple_of(prime) {
                primes.push(prime);
                rest /= prime;
            }
        }
        // Deals the primes to `count` radices, each to the least so far, and checks that those stay small.
        let deal = |count: usize| {
            let mut radices = vec![1; count];
            for prime in &primes {
                *radices.iter_mut().min()? *= prime;
            }
            radices.sort_unstable();
            let digits = radices.iter().fold(0, |digits, &radix| digits << 4 | (radix as u64 - 1));
            (radices[count - 1] <= MAX_RADIX).then_some(Self { digits, count })
        };
        (1..=16).take_while(|_| rest == 1).find_map(deal)
    }

    /// The radices of the least length from `len` up that is quick to transform: a power of two, times 1, 3 or 5.
    pub(super) fn at_least(len: usize) -> Self {
        let lens = [1, 3, 5].map(|odd| odd * len.div_ceil(odd).next_power_of_two());
        lens.into_iter().min().and_then(Self::of).expect("its factors are small")
    }

    pub(super) fn len(self) -> usize {
        self.product(self.count)
    }

    /// The radices of some stages.
    pub(super) fn slice(self, stages: std::ops::Range<usize>) -> Self {
        let kept = u64::MAX >> (64 - 4 * stages.len());
        Self { digits: self.digits >> (4 * stages.start) & kept, count: stages.len() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(len: usize) -> Option<Vec<usize>> {
        Radices::of(len).map(|it| (0..it.count).map(|stage| it.get(stage)).collect())
    }

    #[test]
    fn lengths_have_few_factors_of_similar_size() {
        assert_eq!(list(1), Some(vec![1]));
        assert_eq!(list(1000), Some(vec![10, 10, 10]));
        assert_eq!(list(1024), Some(vec![16, 8, 8]));
        assert_eq!(list(2 * 17), None);
        for len in [1 << 31, 3usize.pow(19), 5usize.pow(13), 11usize.pow(8), 720_720] {
            assert_eq!(Radices::of(len).map(Radices::len), Some(len));
        }
        assert_eq!([33, 2017, 2049].map(|len| Radices::at_least(len).len()), [40, 2048, 2560]);
    }
}
