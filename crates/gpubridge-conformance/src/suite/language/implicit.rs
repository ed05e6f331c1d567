//! What rustc does with no syntax to show it: coercions, dispatch, temporaries, the order of
//! evaluation, captures and the types of literals.

use std::ops::{AddAssign, Mul, Not};

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::Tests;
use crate::Fixture;

#[kernel]
fn digits(n: &u32) -> u32 {
    let mut rest = *n;
    let mut count = 0;
    while rest > 0 {
        rest /= 10;
        count += 1;
    }
    count
}

fn a_copy_from_a_coerced_reference_is_a_copy(t: &Fixture) -> Result<()> {
    #[kernel]
    fn count(y: &mut [u32]) {
        y[1] = digits(&&y[0]);
    }

    #[kernel]
    fn count_all(values: &mut [u32], total: &mut [u32]) {
        for v in values.iter() {
            total[0] += digits(&v);
        }
    }

    let stream = t.stream()?;
    let (mut y, mut total) = (stream.upload(&[1234, 0])?, stream.zeros(1)?);
    stream.launch(1, count(&mut y))?;
    assert_eq!(stream.download(&y).wait()?, [1234, 4]);
    stream.launch(1, count_all(&mut y, &mut total))?;
    assert_eq!(stream.download(&y).wait()?, [1234, 4]);
    assert_eq!(stream.download(&total).wait()?, [5]);
    Ok(())
}

fn references_coerce_wherever_rust_allows(t: &Fixture) -> Result<()> {
    struct Holder<'a> {
        value: &'a u32,
    }

    #[kernel]
    fn copy<T: Copy>(from: &T) -> T {
        *from
    }

    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let mut source = n;
        let annotated: &u32 = &&mut &source;
        let mut a = *annotated;
        let mut b = *Holder { value: &&&source }.value;
        let mut c = *[&source, &&source][1];
        let mut d = (|value: &u32| *value)(&&source);
        let mut e = *copy(&&source);
        let mut f = copy::<u32>(&&source);
        (a, b, c, d, e, f) = (a + 1, b + 2, c + 3, d + 4, e + 5, f + 6);
        let target: &mut u32 = &mut &mut source;
        let before = (*target, {
            *target += 100;
        });
        a + b + c + d + e + f + before.0 * 7 + source
    });
    Ok(())
}

#[kernel]
trait Shape {
    fn side(&self) -> u32;

    fn area(&self) -> u32 {
        self.side() * self.side()
    }

    fn volume<const DEPTH: u32>(&self) -> u32 {
        self.area() * DEPTH
    }
}

#[derive(Clone, Copy)]
struct Square(u32);
struct Triangle(u32);

#[kernel]
impl Shape for Square {
    fn side(&self) -> u32 {
        self.0
    }

    #[cfg(any())]
    fn area(&self) -> u32 {
        0
    }
}

#[kernel]
impl Shape for Triangle {
    fn side(&self) -> u32 {
        self.0
    }

    fn area(&self) -> u32 {
        self.0 * self.0 / 2
    }
}

#[kernel]
impl Triangle {
    fn side(&self) -> u32 {
        1000
    }
}

#[kernel]
impl Square {
    fn sides(&self) -> &[u32; 2] {
        &[1, 2]
    }

    fn grown(mut self) -> u32 {
        self.0 += 50;
        self.0
    }
}

#[kernel]
impl Not for Square {
    type Output = u32;

    fn not(self) -> u32 {
        self.0 + 9
    }
}

#[kernel]
impl AddAssign<u32> for Square {
    fn add_assign(&mut self, more: u32) {
        self.0 += more;
    }
}

fn an_override_replaces_a_provided_method(t: &Fixture) -> Result<()> {
    #[kernel]
    fn generic(shape: &Triangle, other: &Square) -> u32 {
        volume_of(shape) * 100 + volume_of(other)
    }

    #[kernel]
    fn volume_of<S: Shape>(shape: &S) -> u32 {
        shape.volume::<2>() + shape.side()
    }

    assert_eq!(generic(&Triangle(4), &Square(4)), 2036);
    means_the_same!(t, 0..5, |n: u32| -> u32 {
        let (triangle, square) = (Triangle(n), Square(n));
        let direct = triangle.area() + Shape::area(&triangle) + <Square as Shape>::area(&square);
        direct + triangle.side() + Shape::side(&triangle) + generic(&triangle, &square)
    });
    Ok(())
}

fn a_receiver_is_adjusted_to_its_self(t: &Fixture) -> Result<()> {
    #[kernel]
    trait Bump {
        fn bump(self) -> u32;
    }

    #[kernel]
    impl Bump for &mut Square {
        fn bump(self) -> u32 {
            self.0 += 1;
            self.0
        }
    }

    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let mut square = Square(n);
        let bumped = square.bump() + (&mut &mut square).bump() + Square(7).bump();
        let sides: &[u32] = square.sides();
        bumped + (&&square).grown() + sides[1] + !square
    });
    Ok(())
}

fn a_trait_is_in_scope_within_its_impl(t: &Fixture) -> Result<()> {
    mod vectors {
        #[gpubridge_core::lang::kernel]
        pub(super) trait Vector {
            fn len(&self) -> usize;
            fn twice(&self) -> usize;
        }
    }

    #[kernel]
    impl vectors::Vector for [usize; 2] {
        fn len(&self) -> usize {
            self[0] + self[1]
        }

        fn twice(&self) -> usize {
            self.len() * 2
        }
    }

    #[kernel]
    fn twice<V: vectors::Vector>(vector: V) -> usize {
        vector.twice()
    }
    assert_eq!(twice([3, 5]), 16);
    agree!(t, [3], |n: usize| -> usize { twice([n, 5]) });
    Ok(())
}

fn operators_take_generic_and_borrowed_operands(t: &Fixture) -> Result<()> {
    #[derive(Clone, Copy)]
    struct Length<T>(T);

    #[kernel]
    impl<T: Number> Mul<T> for Length<T> {
        type Output = Self;

        fn mul(self, factor: T) -> Self {
            Self(self.0 * factor)
        }
    }

    #[kernel]
    impl AddAssign<&Self> for Length<u32> {
        fn add_assign(&mut self, other: &Self) {
            self.0 += other.0;
        }
    }

    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let mut length = Length(n) * 3;
        length += &&Length(4);
        length.0
    });
    Ok(())
}

fn an_empty_array_has_no_items(t: &Fixture) -> Result<()> {
    const NONE: [(u32, u32); 0] = [];
    means_the_same!(t, 1..3, |n: usize| -> u32 {
        let (mut sum, values) = (7, [1, 2, 3]);
        let rows: [&[u32]; 2] = [&values; 2];
        for ((a, b), c) in NONE.iter().zip(&rows[1][..n]) {
            sum += a * b * c;
        }
        for (a, _) in NONE[..n / 5].iter().step_by(n) {
            sum += a;
        }
        sum
    });
    Ok(())
}

#[allow(const_item_mutation)]
fn a_temporary_can_be_written(t: &Fixture) -> Result<()> {
    #[kernel]
    fn zero_first(values: &mut [u32]) -> u32 {
        values[0] = 0;
        values[0] + values[1]
    }

    const TABLE: [u32; 2] = [5, 6];
    means_the_same!(t, 0..2, |n: usize| -> u32 {
        [1, 2][n] += 1;
        let x = 3;
        let mut mixed = [(&x, 1), (&x, 2)];
        let second = &mut mixed[1].1;
        *second += 10;
        zero_first(&mut TABLE) + zero_first(&mut [7, 8]) + TABLE[n] + mixed[1].1 + mixed[0].0
    });
    Ok(())
}

fn operands_are_evaluated_in_rusts_order(t: &Fixture) -> Result<()> {
    #[kernel]
    fn next(counter: &mut usize) -> usize {
        *counter += 1;
        *counter - 1
    }

    // Only an operator on two primitive types evaluates its right side first.
    #[kernel(helper)]
    fn generic<T: Number>(values: &mut [T; 2], from: [T; 2]) {
        let mut counter = 0;
        values[next(&mut counter)] += from[next(&mut counter)];
    }

    means_the_same!(t, [3], |n: u32| -> u32 {
        let (mut numbers, mut squares, from) = ([0; 6], [Square(0); 6], [n, 10, 20, 30, 40, 50]);
        let mut counter = 0;
        numbers[next(&mut counter)] += from[next(&mut counter)];
        squares[next(&mut counter)] += from[next(&mut counter)];
        numbers[next(&mut counter)] += &from[next(&mut counter)];
        let mut pair = [0, 0];
        generic(&mut pair, [n, 100]);
        assert!(counter == 6 || next(&mut counter) == 0, "{0} {0}", next(&mut counter));
        numbers[1] + squares[2].0 * 2 + numbers[4] * 3 + pair[0] * 5 + counter as u32
    });

    let mut pair = [0, 0];
    generic(&mut pair, [3, 100]);
    assert_eq!(pair, [100, 0]);
    Ok(())
}

fn each_call_of_a_closure_has_its_own_variables(t: &Fixture) -> Result<()> {
    means_the_same!(t, 0..3, |n: u32| -> u32 {
        let apply = |f: &dyn Fn(u32) -> u32, x: u32| f(x) * 10 + x;
        apply(&|y| apply(&|z| z + n, y + 1), 5)
    });
    Ok(())
}

fn a_literal_has_the_type_that_rustc_gives_it(t: &Fixture) -> Result<()> {
    means_the_same!(t, [0, 1], |n: u64| -> u64 {
        let fallback = 1 << 31;
        let inferred = 1 << 31;
        let wide = 3_000_000_000 as u64 + !0 as u64 % 1000 + (!0 << 1) as u64 % 999;
        let rounded_once = 1.000_000_059_604_644_776 as f32;
        let rounded_twice = (1.000_000_059_604_644_776 + 0.0) as f32;
        let floats = rounded_once.to_bits() - rounded_twice.to_bits();
        (fallback as u64 >> 40) + (inferred + n) + wide + floats as u64 + -128i8 as u8 as u64
    });
    Ok(())
}

fn labels_and_variables_keep_their_hygiene(t: &Fixture) -> Result<()> {
    macro_rules! twice {
        ($outer:lifetime, $count:ident, $inner:expr) => {
            means_the_same!(t, [0], |n: u32| -> u32 {
                let mut $count = n;
                $outer: for _ in 0..3 {
                    let count = 100;
                    'rows: for _ in 0..2 {
                        let mut add = || $count += count;
                        add();
                        if $count > 1000 {
                            break 'rows;
                        }
                        $inner;
                    }
                }
                $count
            })
        };
    }
    twice!('rows, count, if count > 0 { break 'rows });
    Ok(())
}

fn functions_share_a_large_constant(t: &Fixture) -> Result<()> {
    static TABLE: [u32; 1 << 16] = {
        let mut table = [0; 1 << 16];
        table[159] = 7;
        table[65535] = 9;
        table
    };

    #[kernel]
    fn look_up(i: usize) -> u32 {
        TABLE[i]
    }
    agree!(t, [0, 65535 - 159], |n: usize| -> u32 {
        let mut sum = 0;
        #[unroll]
        for i in 0..160 {
            sum += TABLE[n + i] + look_up(n + i);
        }
        sum
    });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    a_copy_from_a_coerced_reference_is_a_copy,
    references_coerce_wherever_rust_allows,
    an_override_replaces_a_provided_method,
    a_receiver_is_adjusted_to_its_self,
    a_trait_is_in_scope_within_its_impl,
    operators_take_generic_and_borrowed_operands,
    an_empty_array_has_no_items,
    a_temporary_can_be_written,
    operands_are_evaluated_in_rusts_order,
    each_call_of_a_closure_has_its_own_variables,
    a_literal_has_the_type_that_rustc_gives_it,
    labels_and_variables_keep_their_hygiene,
    functions_share_a_large_constant
];
