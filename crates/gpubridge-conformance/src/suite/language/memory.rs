//! Blocks, shared memory and atomics.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, generate, run};
use crate::Fixture;

fn no_block_sees_anothers_shared_memory(t: &Fixture) -> Result<()> {
    #[kernel(block = N)]
    fn reverse<const N: usize>(y: &mut [usize]) {
        let (tile, count) = (block::shared::<[(u8, usize); N]>(), block::shared::<usize>());
        tile[thread::local_x()] = (1, thread::global_x());
        if thread::local_x() == 0 {
            *count = block::count_x() + block::id_x();
        }
        block::barrier();
        let (one, other) = tile[N - 1 - thread::local_x()];
        y[thread::global_x()] = other * one as usize + *count * 10_000;
    }
    let expected = (0..70 * 50).map(|i| i / 70 * 70 + 69 - i % 70 + (50 + i / 70) * 10_000);
    assert_eq!(generate(t, 3500, 3500, |y| reverse::<70>(y))?, Vec::from_iter(expected));
    Ok(())
}

fn tiles_have_two_dimensions(t: &Fixture) -> Result<()> {
    #[kernel(block = [4, 4])]
    fn transpose(width: usize, x: &[u16], y: &mut [u16]) {
        let tile = block::shared::<[[u16; 5]; 4]>();
        let (i, j) = (thread::local_x(), thread::local_y());
        tile[j][i] = x[thread::global_y() * width + thread::global_x()];
        block::barrier();
        let (row, column) = (block::id_x() * 4 + j, block::id_y() * 4 + i);
        y[row * thread::count_y() + column] = tile[i][j];
    }
    let x = Vec::from_iter(0..96);
    let y = run(t, [12, 8], &x, 96, |x, y| transpose(12, x, y))?;
    assert_eq!(y, Vec::from_iter((0..96).map(|i| i % 8 * 12 + i / 8)));
    Ok(())
}

fn a_launch_can_give_the_block(t: &Fixture) -> Result<()> {
    #[kernel]
    fn describe(y: &mut [usize]) {
        y[thread::global_x()] = block::size() * 100 + block::id_x() * 10 + thread::local_index();
    }
    let with_block = |size: usize| generate(t, Grid::threads(6).block(size), 6, |y| describe(y));
    assert_eq!(with_block(2)?, [200, 201, 210, 211, 220, 221]);
    assert_eq!(with_block(3)?, [300, 301, 302, 310, 311, 312]);
    Ok(())
}

fn atomics_lose_no_update(t: &Fixture) -> Result<()> {
    #[kernel]
    fn contend(y: &mut [i64]) {
        let i = thread::global_x() as i64;
        atomic::add(&mut y[0], i);
        atomic::sub(&mut y[1], 2);
        atomic::min(&mut y[2], -i);
        atomic::max(&mut y[3], i);
        atomic::or(&mut y[4], 1 << (i % 8));
        atomic::xor(&mut y[5], i);
        atomic::and(&mut y[6], i);
        let first = atomic::swap(&mut y[7], 1) == 0;
        atomic::add(&mut y[8], first as i64);
        let mut seen = atomic::load(&mut y[9]);
        loop {
            let found = atomic::compare_swap(&mut y[9], seen, seen + 3);
            if found == seen {
                break;
            }
            seen = found;
        }
    }
    let expected = [299 * 298 / 2, -598, -298, 298, 255, 299, 0, 1, 1, 897];
    assert_eq!(generate(t, 299, 10, |y| contend(y))?, expected);
    Ok(())
}

fn atomics_work_on_shared_memory_and_floats(t: &Fixture) -> Result<()> {
    #[kernel(block = 48)]
    fn histogram(y: &mut [f32]) {
        let (bins, me) = (block::shared::<[u32; 3]>(), thread::local_x());
        if me < 3 {
            bins[me] = 0;
        }
        block::barrier();
        atomic::add(&mut bins[me * me % 3], 1);
        block::barrier();
        if me < 3 {
            atomic::add(&mut y[me], bins[me] as f32);
        }
    }
    assert_eq!(generate(t, 480, 3, |y| histogram(y))?, [160.0, 320.0, 0.0]);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    no_block_sees_anothers_shared_memory,
    tiles_have_two_dimensions,
    a_launch_can_give_the_block,
    atomics_lose_no_update,
    atomics_work_on_shared_memory_and_floats
];
