//! Shuffles, votes, reductions and scans, at block sizes that leave partial warps.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;

use super::{Tests, generate, map, run};
use crate::Fixture;

/// Composes the maps `x -> a x + b`, which is associative but does not commute.
#[kernel]
fn compose((a, b): (u32, u32), (c, d): (u32, u32)) -> (u32, u32) {
    (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d))
}

#[kernel]
fn in_order(y: &mut [u32]) {
    let i = block::id_x() * block::size() + thread::local_index();
    let (own, identity) = ((2 * i as u32 + 3, i as u32), (1, 0));
    // Twice, so that each collective meets its own leftovers.
    for _ in 0..2 {
        y[i * 7..][..7].copy_from_slice(&[
            warp::reduce(own, |a, b| compose(a, b)).1,
            warp::inclusive_scan(own, |a, b| compose(a, b)).1,
            warp::exclusive_scan(own, identity, |a, b| compose(a, b)).1,
            block::reduce(own, |a, b| compose(a, b)).1,
            block::inclusive_scan(own, |a, b| compose(a, b)).1,
            block::exclusive_scan(own, identity, |a, b| compose(a, b)).1,
            block::broadcast(own, block::size() / 2).1,
        ]);
    }
}

fn check_order(t: &Fixture, [width, height]: [usize; 2]) -> Result<()> {
    let size = width * height;
    let grid = Grid::threads([2 * width, height]).block([width, height]);
    let fold =
        |start, end| (start as u32..end as u32).map(|i| (2 * i + 3, i)).fold((1, 0), compose).1;
    for (i, got) in generate(t, grid, 14 * size, |y| in_order(y))?.chunks(7).enumerate() {
        let block = i / size * size;
        let warp = block + i % size / 32 * 32;
        let expected = [
            [fold(warp, (warp + 32).min(block + size)), fold(warp, i + 1), fold(warp, i)],
            [fold(block, block + size), fold(block, i + 1), fold(block, i)],
        ];
        assert_eq!(&got[..6], expected.as_flattened(), "thread {i} of blocks of {width}x{height}");
        assert_eq!(got[6] as usize, block + size / 2);
    }
    Ok(())
}

fn pairwise(values: &[f32]) -> f32 {
    match values.split_at(values.len().next_power_of_two() / 2) {
        ([], only) => only[0],
        (front, back) => pairwise(front) + pairwise(back),
    }
}

fn collectives_keep_their_operands_in_order(t: &Fixture) -> Result<()> {
    // Each shape is a kernel with dozens of barriers, which some compilers take seconds over.
    let shapes = [[7, 11], [1, 1], [5, 1], [32, 1], [33, 1], [96, 1], [16, 16], [1000, 1]];
    for shape in shapes.into_iter().take(t.scaled(32)) {
        check_order(t, shape)?;
    }
    Ok(())
}

fn a_block_can_be_as_large_as_the_device_says(t: &Fixture) -> Result<()> {
    #[kernel]
    fn count(y: &mut [u32]) {
        y[thread::global_x()] = block::inclusive_sum(1);
    }
    let size = t.device().info().limits.block_threads;
    let grid = Grid::blocks(1).block(size as usize);
    assert_eq!(generate(t, grid, size as usize, |y| count(y))?, Vec::from_iter(1..=size));
    Ok(())
}

fn float_sums_are_pairwise(t: &Fixture) -> Result<()> {
    #[kernel(block = 77)]
    fn total(x: &[f32], y: &mut [f32]) {
        y[thread::global_x()] = block::sum(x[thread::global_x()]);
    }
    let x = Vec::from_iter((1..=77).map(|i| 1.0 / i as f32 + (i % 5 * 1000) as f32));
    assert_eq!(map(t, &x, |x, y| total(x, y))?, [pairwise(&x); 77]);
    Ok(())
}

fn extremes_propagate_nan(t: &Fixture) -> Result<()> {
    #[kernel(block = 40)]
    fn extremes(x: &[f32], y: &mut [f32]) {
        let value = x[thread::global_x()];
        let (least, greatest) = (block::min(value), block::max(value));
        y[thread::global_x()] = if thread::local_x() == 0 { least } else { greatest };
    }
    let mut x = Vec::from_iter((0..160).map(|i| (i * 7 % 40) as f32));
    (x[40], x[100], x[159]) = (f32::NAN, f32::NAN, f32::NAN);
    let y = map(t, &x, |x, y| extremes(x, y))?;
    assert_eq!(y[..2], [0.0, 39.0]);
    assert!(y[40..].iter().all(|y| y.is_nan()));
    Ok(())
}

fn shuffles_and_votes_see_only_lanes_that_exist(t: &Fixture) -> Result<()> {
    #[kernel(block = 35)]
    fn exchange(y: &mut [u32]) {
        let (i, lane) = (thread::local_x() as u8, warp::lane());
        y[i as usize * 8..][..8].copy_from_slice(&[
            warp::shuffle(i, 34).into(),
            warp::shuffle_xor(i, 1).into(),
            warp::shuffle_up(i, 2).into(),
            warp::shuffle_down([i as f64, 0.0], 2)[0] as u32,
            warp::ballot(lane % 2 == 0),
            warp::all(i > 31) as u32 + 2 * warp::any(i == 3) as u32,
            block::all(i < 35) as u32
                + 2 * block::any(i == 34) as u32
                + 4 * block::all(i > 0) as u32,
            block::exclusive_sum(2) + warp::inclusive_sum(100),
        ]);
    }
    let y = generate(t, 35, 280, |y| exchange(y))?;
    assert_eq!(y[8..16], [2, 0, 1, 3, 0x5555_5555, 2, 3, 202]);
    assert_eq!(y[272..], [34, 34, 32, 34, 0b101, 1, 3, 368]);
    Ok(())
}

fn a_warp_can_leave_early(t: &Fixture) -> Result<()> {
    #[kernel(block = 128)]
    fn row_sums(width: usize, x: &[u32], y: &mut [u32]) {
        let row = thread::global_x() / warp::SIZE;
        if row >= y.len() {
            return;
        }
        let mut sum = 0;
        for i in (warp::lane()..width).step_by(warp::SIZE) {
            sum += x[row * width + i];
        }
        let sum = warp::sum(sum);
        if warp::lane() == 0 {
            y[row] = sum;
        }
    }
    let x = Vec::from_iter(0..350);
    let y = run(t, 5 * 32, &x, 5, |x, y| row_sums(70, x, y))?;
    assert_eq!(y, Vec::from_iter(x.chunks(70).map(|row| row.iter().sum::<u32>())));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    collectives_keep_their_operands_in_order,
    a_block_can_be_as_large_as_the_device_says,
    float_sums_are_pairwise,
    extremes_propagate_nan,
    shuffles_and_votes_see_only_lanes_that_exist,
    a_warp_can_leave_early
];
