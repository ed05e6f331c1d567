//! Launches whose size is awkward: empty, ragged, or larger than a grid.

use gpubridge_core::{Config, Element, Error, Expr, Grid, Result, Type};
use gpubridge_ir::{Axis, BinaryOp, Builder, Comparison, Index, Kernel};

use super::Tests;
use crate::Fixture;
use crate::kit::read;

/// Each thread adds its coordinates, as `1 + x + 1000 y + 1000000 z`, to its own element.
fn coordinates(block: Option<[u32; 3]>) -> Result<Kernel> {
    let mut b = Builder::new("coordinates");
    block.inspect(|&shape| b.set_block(shape));
    let out = b.output("out", Type::U64);
    let (mut place, mut code) = (b.constant(0u64), b.constant(0u64));
    for axis in [Axis::Z, Axis::Y, Axis::X] {
        let at = block.map_or(b.index(Index::Global, axis), |shape| {
            let [block, local] = [Index::Block, Index::Local].map(|index| b.index(index, axis));
            let first = b.binary_with(BinaryOp::Mul, block, shape[axis as usize]);
            b.binary(BinaryOp::Add, first, local)
        });
        let (global, size) = (b.index(Index::Global, axis), b.index(Index::GlobalSize, axis));
        place = b.binary(BinaryOp::Mul, place, size);
        place = b.binary(BinaryOp::Add, place, global);
        code = b.binary_with(BinaryOp::Mul, code, 1000);
        code = b.binary(BinaryOp::Add, code, at);
    }
    let (old, code) = (b.load(out, place), b.binary_with(BinaryOp::Add, code, 1));
    let new = b.binary(BinaryOp::Add, old, code);
    b.store(out, place, new);
    Ok(b.finish()?)
}

/// Checks that every one of so many threads runs once, and no other.
fn check_coordinates(
    stream: &gpubridge_core::Stream,
    kernel: &Kernel,
    grid: Grid,
    [w, h, d]: [u64; 3],
) -> Result<()> {
    let mut out = stream.zeros::<u64>((w * h * d) as usize + 70)?;
    stream.launch(grid, stream.compile(kernel)?.call().arg(&mut out))?;
    let code = |i| 1 + i % w + 1000 * (i / w % h) + 1_000_000 * (i / w / h);
    let expected: Vec<u64> = (0..w * h * d).map(code).chain([0; 70]).collect();
    assert!(read(stream, &out)? == expected, "{grid:?}");
    Ok(())
}

fn nothing_at_all(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let mut x = stream.upload::<u64>(&[])?;
    assert_eq!(read(&stream, &stream.eval(x.expr() + 1)?)?, []);
    let kernel = stream.compile(&coordinates(None)?)?;
    stream.launch([5, 0], kernel.call().arg(&mut x))?.wait()?;
    // An empty buffer is an argument like any other.
    let error = stream.launch(1, kernel.call().arg(&mut x))?.wait();
    assert!(matches!(error, Err(Error::OutOfBounds { index: 0, len: 0, .. })), "{error:?}");
    check_coordinates(&stream, &coordinates(None)?, 3.into(), [3, 1, 1])
}

fn slices<T: Element>(
    t: &Fixture,
    make: fn(usize) -> T,
    expr: fn(Expr<T>) -> Expr<T>,
    host: fn(T) -> T,
) -> Result<()> {
    let stream = t.stream()?;
    let data: Vec<T> = (0..1100).map(make).collect();
    let input = stream.upload(&data)?;
    for (len, start) in
        [1, 7, 8, 9, 255, 256, 257, 1025].into_iter().zip([3, 0, 1, 16, 5, 2, 64, 7])
    {
        let (mut output, mut expected) = (stream.upload(&data)?, data.clone());
        stream.eval_into(
            output.slice_mut(start..start + len)?,
            expr(input.slice(9..9 + len)?.expr()),
        )?;
        (0..len).for_each(|i| expected[start + i] = host(data[9 + i]));
        assert!(read(&stream, &output)? == expected, "{len} of {} from {start}", T::TYPE);
    }
    Ok(())
}

fn slices_leave_their_neighbours_alone(t: &Fixture) -> Result<()> {
    slices(t, |i| i as u8, |x| x ^ 0x55, |x| x ^ 0x55)?;
    slices(t, |i| i as i16, |x| x * -3, |x| x * -3)?;
    slices(t, |i| i as f32, |x| x + 0.5, |x| x + 0.5)?;
    slices(t, |i| i as u64, |x| x << 33, |x| x << 33)
}

fn a_vector_s_body_and_its_tail_agree(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    for len in 1..=33 {
        let shifted = stream.eval(1 << stream.full(len, 32i32)?.expr())?;
        assert_eq!(read(&stream, &shifted)?, vec![1; len]);
    }
    Ok(())
}

fn exactly_so_many_threads_run(t: &Fixture) -> Result<()> {
    let (stream, kernel) = (t.stream()?, coordinates(None)?);
    for count in [[5, 1, 1], [1, 70, 1], [1, 1, 9], [33, 3, 1], [7, 5, 3], [300, 2, 2]] {
        let grid = Grid::threads(count.map(|n| n as usize));
        check_coordinates(&stream, &kernel, grid, count)?;
        check_coordinates(&stream, &kernel, grid.block([8, 2, 2]), count)?;
    }
    Ok(())
}

fn a_stated_block_rounds_the_count_up(t: &Fixture) -> Result<()> {
    let (stream, kernel) = (t.stream()?, coordinates(Some([5, 3, 2]))?);
    check_coordinates(&stream, &kernel, [11, 3, 3].into(), [15, 3, 4])?;
    check_coordinates(&stream, &kernel, Grid::blocks([2, 3, 4]), [10, 9, 8])
}

fn a_launch_may_exceed_the_grid_limit(t: &Fixture) -> Result<()> {
    let stream = t.fresh(Config::default().max_grid([4, 2, 1]))?.default_stream();
    let (by_count, in_blocks) = (coordinates(None)?, coordinates(Some([16, 2, 1]))?);
    check_coordinates(&stream, &by_count, 5000.into(), [5000, 1, 1])?;
    check_coordinates(&stream, &by_count, Grid::threads([70, 9, 3]).block([8, 2]), [70, 9, 3])?;
    check_coordinates(&stream, &in_blocks, Grid::blocks([9, 5, 2]), [144, 10, 2])
}

fn no_block_sees_another_s_shared_memory(t: &Fixture) -> Result<()> {
    let mut b = Builder::new("own_tile");
    b.set_block([64, 1, 1]);
    let (out, tile) = (b.output("out", Type::U32), b.shared("tile", Type::U64, 64));
    let (local, block) = (b.local_index(), b.index(Index::Block, Axis::X));
    let mut good = b.constant(0u32);
    for round in 1..=4 {
        let mark = b.binary_with(BinaryOp::Mul, block, round);
        b.store(tile, local, mark);
        b.barrier();
        let other = b.binary_with(BinaryOp::Xor, local, 15 * round);
        let seen = b.load(tile, other);
        b.barrier();
        let same = b.compare(Comparison::Eq, seen, mark);
        let same = b.cast(Type::U32, same);
        good = b.binary(BinaryOp::Add, good, same);
    }
    b.store_element(out, good);

    let (stream, len) = (t.stream()?, 64 * (8 + t.scaled(1000)));
    let mut out = stream.alloc::<u32>(len)?;
    stream.launch(len, stream.compile(&b.finish()?)?.call().arg(&mut out))?;
    assert!(read(&stream, &out)?.iter().all(|&good| good == 4));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    nothing_at_all,
    slices_leave_their_neighbours_alone,
    a_vector_s_body_and_its_tail_agree,
    exactly_so_many_threads_run,
    a_stated_block_rounds_the_count_up,
    a_launch_may_exceed_the_grid_limit,
    no_block_sees_another_s_shared_memory,
];
