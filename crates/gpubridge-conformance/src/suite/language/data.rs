//! Tuples, arrays, structs, slices and constants.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, generate, map};
use crate::Fixture;

#[derive(Clone, Copy)]
struct Point {
    x: i32,
    y: i32,
}

#[derive(Clone, Copy)]
struct Path([Point; 3], bool);

#[kernel]
#[derive(Clone, Copy)]
struct Filter<T, const N: usize> {
    weights: [T; N],
    range: (T, T),
    enabled: bool,
}

fn structs_and_tuples_are_values(t: &Fixture) -> Result<()> {
    agree!(t, 0..9, |n: i32| -> i32 {
        let x = n * 2;
        let mut a = Point { x, y: 1 };
        let b = if n > 4 { Point { y: 5, x: 6 } } else { Point { y: 7, ..a } };
        let before = a;
        (a.x, a.y) = (a.y, a.x);
        let mut path = Path([a, b, before], n % 2 == 0);
        path.0[n as usize % 3].y += 100;
        let Path([first, ..], even) = path;
        let Point { x: last, .. } = &mut path.0[2];
        *last -= 1;
        first.y + path.0[1].y * 3 + path.0[2].x * 5 + path.0[2].y * 7 + even as i32
    });
    Ok(())
}

fn arrays_nest_and_copy(t: &Fixture) -> Result<()> {
    agree!(t, 0..12, |n: usize| -> usize {
        let mut grid = [[1; 4]; 3];
        grid[n / 4][n % 4] = 50;
        let copy = grid;
        grid[n % 3] = [n, 2, 3, 4];
        grid.swap(0, 2);
        let mut large = [(7, 1u8); 300];
        large[n * 20].0 = 9;
        let mut sum = large[40].0 + large[299].1 as usize;
        for (row, old) in grid.iter().zip(copy) {
            for (i, &value) in row.iter().enumerate().rev() {
                sum = sum * 2 + value + old[i];
            }
        }
        sum
    });
    Ok(())
}

fn constants_become_tables(t: &Fixture) -> Result<()> {
    const PRIMES: [u16; 5] = [2, 3, 5, 7, 11];
    const SIGNS: &[f32] = &[1.0, -1.0, 0.5];
    static STEPS: [(i8, [f32; 2]); 2] = [(-1, [0.5, 1.5]), (1, [2.5, 3.5])];
    agree!(t, 0..10, |n: usize| -> f32 {
        use std::f32::consts::PI;
        const SCALE: f32 = 2.0;
        let (sign, pair) = STEPS[n % 2];
        let product = PRIMES[n % PRIMES.len()] as f32 * pair[n / 5] * sign as f32;
        product * SIGNS[n % SIGNS.len()] * SCALE + PI + const { size_of::<u64>() } as f32
    });
    Ok(())
}

fn slices_split_and_iterate(t: &Fixture) -> Result<()> {
    #[kernel]
    fn total(values: &[u32]) -> u32 {
        let mut sum = 0;
        for value in values {
            sum += value;
        }
        sum
    }

    #[kernel]
    fn rows(y: &mut [u32]) {
        let row = &mut y[thread::global_x() * 5..][..5];
        let (front, back) = row.split_at_mut(2);
        front.fill(thread::global_x() as u32 + 1);
        for (i, value) in back.iter_mut().enumerate() {
            *value = total(&front[..i]);
        }
        row[0] = total(&row[1..=3]) + row[5..].is_empty() as u32;
    }
    assert_eq!(generate(t, 2, 11, |y| rows(y))?, [3, 1, 0, 1, 2, 5, 2, 0, 2, 4, 0]);
    Ok(())
}

fn arguments_can_be_structs(t: &Fixture) -> Result<()> {
    #[kernel]
    fn apply(filter: Filter<f32, 3>, (offset, _): (f32, u8), x: &[f32], y: &mut [f32]) {
        let (i, (low, high)) = (thread::global_x(), filter.range);
        if filter.enabled {
            y[i] = (x[i] * filter.weights[i % 3] + offset).clamp(low, high);
        }
    }
    let filter = Filter { weights: [1.0, -2.0, 3.0], range: (-3.0, 8.0), enabled: true };
    let y = map(t, &[1.0, 2.0, 3.0, 4.0], |x, y| apply(filter, (0.5, 0), x, y))?;
    assert_eq!(y, [1.5, -3.0, 8.0, 4.5]);
    Ok(())
}

fn a_struct_can_borrow(t: &Fixture) -> Result<()> {
    struct Matrix<'a> {
        elements: &'a [i32],
        width: usize,
    }

    #[kernel]
    impl Matrix<'_> {
        fn row(&self, row: usize) -> &[i32] {
            &self.elements[row * self.width..][..self.width]
        }
    }

    agree!(t, 0..3, |n: usize| -> i32 {
        let elements = [1, 2, 3, 4, 5, 6];
        Matrix { elements: &elements, width: 2 }.row(n)[1]
    });
    Ok(())
}

fn macros_keep_their_hygiene(t: &Fixture) -> Result<()> {
    macro_rules! tabulate {
        (|$i:ident| $value:expr) => {
            #[kernel]
            fn tabulate(y: &mut [usize]) {
                let $i = thread::global_x();
                let i = 5;
                y[$i] = $value + i;
            }
        };
    }
    tabulate!(|i| i * 100);
    assert_eq!(generate(t, 2, 2, |y| tabulate(y))?, [5, 105]);
    Ok(())
}

fn any_name_will_do(t: &Fixture) -> Result<()> {
    #[kernel]
    #[allow(non_snake_case)]
    fn r#loop(kernel: u32, stream: u32, mut device: u32, r#type: &[u32], call: &mut [u32]) {
        device += 1;
        let (block, thread, N) = (kernel * stream, thread::global_x(), 0);
        call[thread + N] = block + device + r#type[thread];
    }
    assert_eq!(map(t, &[100, 200], |x, y| r#loop(2, 3, 4, x, y))?, [111, 211]);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    structs_and_tuples_are_values,
    arrays_nest_and_copy,
    constants_become_tables,
    slices_split_and_iterate,
    arguments_can_be_structs,
    a_struct_can_borrow,
    macros_keep_their_hygiene,
    any_name_will_do
];
