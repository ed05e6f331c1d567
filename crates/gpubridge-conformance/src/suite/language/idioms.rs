//! The idioms of numeric libraries: wide integers, conditional code, items and macros within bodies,
//! generic bounds, and iterators of their own.

use std::ops::{Add, Mul, MulAssign, Neg};

use gpubridge_core::prelude::*;
use gpubridge_core::{Capabilities, Result};

use super::Tests;
use crate::Fixture;

/// Numbers with few bits, with many, and at the edges of each half of 64.
fn words() -> impl Iterator<Item = u64> {
    let mixed = (1..40u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (n * 7 % 64));
    mixed.chain([0, 1, 63, 64, 65, 127, 1 << 63, u64::MAX])
}

fn integers_of_128_bits(t: &Fixture) -> Result<()> {
    const MULTIPLIER: u128 = 0xf1e2_d3c4_b5a6_9788_796a_5b4c_3d2e_1f01;
    means_the_same!(t, words(), |x: u64| -> u64 {
        let count = x as u32 & 127;
        let mut state = u128::from(x).wrapping_mul(MULTIPLIER).wrapping_add(!0 << 70);
        state ^= (x as u128 * 0xffff_ffff_ffff_fff1) >> 3;
        let signed = -((state >> 1) as i128) + x as i8 as i128 % 5 - (x as i128 >> 60);
        let divisor = state >> count | 1;
        let results = [
            state << count,
            state / divisor + state % (x as u128 + 1),
            (signed >> count) as u128,
            (signed / (x as i64 as i128 | 2)) as u128,
            (signed % (divisor >> 1 | 1) as i128) as u128,
            state.rotate_right(count) & state.wrapping_neg(),
            (divisor.leading_zeros() * 200 + (state << count).trailing_zeros()) as u128,
            (signed < 0) as u128 | ((state > divisor) as u128) << 1 | ((divisor == 1) as u128) << 2,
            (u128::MAX - 1 >= state) as u128 + state.count_ones() as u128,
        ];
        results.iter().fold(0, |hash, it| hash.rotate_left(7) ^ *it as u64 ^ (it >> 65) as u64)
    });
    Ok(())
}

fn integers_of_128_bits_and_floats(t: &Fixture) -> Result<()> {
    t.require(Capabilities::default().f64(true))?;
    means_the_same!(t, words(), |x: u64| -> u64 {
        // The lone low bit decides a tie in rounding.
        let wide = (x as u128) << (x % 65) | (x >> 5 & 1) as u128;
        let float = f64::from_bits(x << 7 ^ x) % 1e39;
        let halves = [(wide as f32).to_bits(), (wide as i128 as f32).to_bits()];
        let back = [float as u128, float as i128 as u128, (wide as f32 * -1.5) as i128 as u128];
        let limits = [(wide as f64 * 3e19) as u128, (wide as f32) as u128];
        let hash = (wide as f64).to_bits() ^ (halves[0] as u64) << 32 ^ halves[1] as u64;
        let all = back.into_iter().chain(limits);
        all.fold(hash, |hash, it| hash.rotate_left(9) ^ it as u64 ^ (it >> 63) as u64)
    });
    Ok(())
}

fn conditions_and_items_within_bodies(t: &Fixture) -> Result<()> {
    means_the_same!(t, 0..12u32, |x: u32| -> u32 {
        const SCALE: u32 = 100;
        fn twice(x: u32) -> u32 {
            2 * x
        }
        #[cfg(target_os = "none")]
        return unknown!(x);
        let (low, high): (u32, _);
        (low, high) = if x < 6 { (x, 6) } else { (6, x) };
        let arm = match x {
            #[cfg(target_os = "none")]
            0 => 1000,
            #[cfg(not(target_os = "none"))]
            1 => 2000,
            _ => size_of::<[u16; 3]>() as u32,
        };
        let branch = if x < 4 {
            const SCALE: u32 = 3;
            SCALE * x
        } else {
            use std::num::Wrapping as Unused;
            struct Pair(u32, u32);
            const SCALE: u32 = 5 + size_of::<Unused<u8>>() as u32;
            let Pair(a, b) = Pair(SCALE, twice(x));
            a * b
        };
        #[cfg(not(target_os = "none"))]
        {
            arm + branch + SCALE + (high - low) * b"zebra"[x as usize % 5] as u32
        }
    });
    Ok(())
}

fn macros_within_bodies_see_their_variables(t: &Fixture) -> Result<()> {
    means_the_same!(t, 0..9u32, |x: u32| -> u32 {
        let (mut total, step) = (1, x + 1);
        macro_rules! add {
            () => {};
            ($value:expr $(, $rest:expr)*) => {{
                let step = 10;
                total = total * 3 + $value * step + x;
                add!($($rest),*);
            }};
        }
        add!(step, 2);
        total + step
    });
    Ok(())
}

fn a_module_can_have_the_name_of_a_number(t: &Fixture) -> Result<()> {
    #[kernel]
    mod curves {
        pub(super) mod u32 {
            pub(crate) fn gray(x: u32) -> u32 {
                x ^ x >> 1
            }
        }
    }

    means_the_same!(t, 0..5u32, |x: u32| -> u32 { curves::u32::gray(u32::pow(x, 3)) });
    Ok(())
}

fn slices_become_arrays(t: &Fixture) -> Result<()> {
    #[kernel]
    #[allow(unsafe_code, reason = "people write it for speed")]
    fn unchecked(bytes: &[u8], i: usize) -> u8 {
        // SAFETY: the caller's index is within the slice, and a marked body checks it besides.
        unsafe { *bytes.get_unchecked(i) }
    }

    const PRIMES: &[u8; 3] = &[2, 3, 5];
    means_the_same!(t, 0..=8usize, |len: usize| -> u32 {
        let bytes = &[1u8, 2, 3, 4, 5, 6, 7, 8][..len];
        let chunks = bytes.chunks_exact(3);
        let rest = chunks.remainder().iter().fold(0, |sum, &byte| 10 * sum + byte as u32);
        let word = bytes[len / 2..].try_into().map_or(7, u32::from_le_bytes);
        let pair = <&[u8; 2]>::try_from(bytes).map_or(0, |&[a, b]| a + b);
        word ^ rest ^ (pair + unchecked(PRIMES, len % 3)) as u32
    });
    Ok(())
}

#[kernel]
mod generic {
    use super::*;

    #[derive(Clone, Copy)]
    pub(super) struct Metres(pub(super) i32);

    impl Add for Metres {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            Self(self.0 + other.0 + 1)
        }
    }

    impl Mul<i32> for Metres {
        type Output = Self;

        fn mul(self, factor: i32) -> Self {
            Self(self.0 * factor)
        }
    }

    impl From<Metres> for i64 {
        fn from(length: Metres) -> i64 {
            length.0 as i64 * 1000
        }
    }

    pub(super) fn blend<T>(a: T, b: T, share: i32) -> T
    where
        T: Add<Output = T> + Mul<i32, Output = T>,
    {
        a * share + b
    }

    pub(super) trait Ring: Copy + MulAssign + Neg<Output = Self> + From<u8> {}

    impl Ring for i32 {}

    pub(super) fn negated_square<T: Ring>(mut x: T) -> T {
        x *= x;
        x *= T::from(2);
        -x
    }

    pub(super) fn widened(a: impl Into<i64>, b: &(impl Into<i64> + Copy)) -> i64 {
        a.into() + (*b).into()
    }

    pub(super) fn retried<E>(f: impl Fn(i32) -> Result<i32, E>, x: i32) -> Result<i32, E> {
        f(f(x)?)
    }

    pub(super) fn spread<T: Copy + PartialOrd + Default>(values: &[T]) -> (T, bool) {
        let most = values.iter().fold(T::default(), |most, &it| if it > most { it } else { most });
        (most, values[0] == most || values[1].partial_cmp(&most).is_none())
    }

    pub(super) fn median<T: Ord + Clone>(a: &T, b: T, c: T) -> T {
        a.clone().clamp(b.clone().min(c.clone()), b.max(c))
    }

    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
    pub(super) struct Level(pub(super) i32);

    impl TryFrom<i32> for Level {
        type Error = u8;

        fn try_from(height: i32) -> Result<Self, Self::Error> {
            if height < 0 { Err(3) } else { Ok(Self(height)) }
        }
    }

    /// The comparison has a rule, though the function is generic.
    pub(super) fn lower<T>(a: (Level, T), b: (Level, T)) -> T {
        if a.0 < b.0 { a.1 } else { b.1 }
    }

    pub(super) fn count_all<T>(items: impl Iterator<Item = T>) -> usize {
        items.count()
    }
}

fn bounds_by_the_standard_traits(t: &Fixture) -> Result<()> {
    use generic::*;

    means_the_same!(t, -5..5, |x: i32| -> i64 {
        let halved = retried(|x| if x % 2 == 0 { Ok(x / 2) } else { Err(Metres(x)) }, x);
        let length = blend(Metres(x), halved.map_or_else(|error| error, Metres), 3);
        widened(length, &blend(x, negated_square(x), 5)) + count_all((0..x).map(Metres)) as i64
    });
    Ok(())
}

fn bounds_by_the_traits_that_are_derived(t: &Fixture) -> Result<()> {
    use generic::*;

    #[kernel]
    fn of_structs(y: &mut [i32]) {
        y[0] = median(&Level(y[0]), Level(1), Level(2)).0;
    }

    means_the_same!(t, -5..5, |x: i32| -> i32 {
        let (most, is_first) = spread(&[x as f32, -2.0, 1.5]);
        let level = Level::try_from(x).unwrap_or_else(|code| Level(code.into()));
        let chosen = lower((level, &x), (Level(2), &7));
        most as i32 + 10 * is_first as i32 + 100 * median(&x, 2, -1) + 1000 * chosen
    });
    let error = super::generate(t, 1, 1, |y| of_structs(y)).unwrap_err().to_string();
    assert!(error.contains("pass a closure or call a method of a marked trait"), "{error}");
    Ok(())
}

fn bounds_by_num_traits(t: &Fixture) -> Result<()> {
    macro_rules! functions {
        ($module:ident $(, #[$mark:meta])?) => {
            $(#[$mark])?
            mod $module {
                use num_traits::{Float, NumCast, Zero};

                pub(super) fn norm<T: Float>(parts: [T; 2]) -> T {
                    let sum = parts.iter().fold(T::zero(), |sum, &x| sum + x * x);
                    let two = <T as NumCast>::from(1).unwrap() + T::from(1).unwrap();
                    Float::sqrt(sum).max(T::epsilon()).min(T::max_value()) / two
                }

                pub(super) fn cast<A: NumCast, B: NumCast + Zero>(value: A) -> (B, bool) {
                    NumCast::from(value).map_or((Zero::zero(), false), |it| (it, true))
                }
            }
        };
    }
    functions!(marked, #[kernel]);
    functions!(unmarked);

    let edges = [-129.0, -128.9, -1.0, -0.9, 127.9, 128.0, 2147483648.0, -2147483648.0, f32::NAN];
    for x in edges {
        assert_eq!(marked::cast(x), unmarked::cast::<_, i8>(x), "{x}");
        assert_eq!(marked::cast(x), unmarked::cast::<_, u32>(x), "{x}");
        assert_eq!(marked::cast(x), unmarked::cast::<_, i32>(x), "{x}");
        assert_eq!(marked::cast(x as i32), unmarked::cast::<_, u8>(x as i32), "{x}");
        assert_eq!(marked::norm([x, 0.0]), unmarked::norm([x, 0.0]), "{x}");
    }
    agree!(t, edges, |x: f32| -> f32 {
        let ((small, fits), (large, _)) = (marked::cast::<_, i8>(x), marked::cast::<_, i32>(x));
        marked::norm([small as f32 + fits as u8 as f32, large as f32])
    });
    Ok(())
}

#[kernel]
mod sequences {
    /// The terms of Collatz's sequence, and how many it has given.
    #[derive(Clone, Copy)]
    pub(super) struct Hailstones(pub(super) u32, pub(super) u32);

    impl Iterator for Hailstones {
        type Item = u32;

        fn next(&mut self) -> Option<Self::Item> {
            let term = Some(self.0).filter(|&term| term > 1)?;
            *self = Self(if term % 2 == 0 { term / 2 } else { 3 * term + 1 }, self.1 + 1);
            Some(term)
        }

        fn size_hint(&self) -> (usize, Option<usize>) {
            (usize::from(self.0 > 1), None)
        }
    }

    /// Every other item of another iterator.
    pub(super) struct Alternate<I> {
        pub(super) items: I,
    }

    impl<I: Iterator> Iterator for Alternate<I> {
        type Item = I::Item;

        fn next(&mut self) -> Option<I::Item> {
            self.items.nth(1)
        }
    }

    pub(super) fn evens(row: &[u32]) -> impl Iterator<Item = &u32> {
        Alternate { items: row.iter() }
    }
}

fn your_own_iterators(t: &Fixture) -> Result<()> {
    use sequences::*;

    means_the_same!(t, 0..20u32, |x: u32| -> u32 {
        let mut stones = if x % 2 == 0 { Hailstones(x, 0) } else { Hailstones(x + 4, 1) };
        let mut total = stones.next().unwrap_or(7);
        for stone in &mut stones {
            if stone > 20 {
                break;
            }
            total += stone;
        }
        let Hailstones(.., given) = stones;
        let row = [x, 2, 3, 4, 5];
        let pairs = evens(&row).zip(Alternate { items: stones }).map(|(a, b)| a * b);
        let nested = (0..x % 4).flat_map(|start| Hailstones(start + 3, 0)).take(9);
        total + 100 * given + pairs.chain(nested).sum::<u32>() + stones.max().unwrap_or(0)
    });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    integers_of_128_bits,
    integers_of_128_bits_and_floats,
    conditions_and_items_within_bodies,
    macros_within_bodies_see_their_variables,
    a_module_can_have_the_name_of_a_number,
    slices_become_arrays,
    bounds_by_the_standard_traits,
    bounds_by_the_traits_that_are_derived,
    bounds_by_num_traits,
    your_own_iterators,
];
