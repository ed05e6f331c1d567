//! Transposition, which only moves bits, so that one kernel serves all types of a size.

use gpubridge_core::operation::{Plan, Schedule};
use gpubridge_core::prelude::*;
use gpubridge_core::{Operation, Result};

use crate::types::with_bits;

/// Swaps the last two axes.
pub static TRANSPOSE: Operation = Operation::new("transpose", "Swaps the last two axes", transpose)
    .writes_everything()
    .inputs(&["x"])
    .sample(|_| vec![256, 256], &[]);

const TILE: usize = 32;
/// A matrix with a side shorter than this would leave most of a tile empty.
const THIN: usize = 12;

fn transpose(plan: &mut Plan<'_>) -> Result<()> {
    let shape = plan.shape(0);
    let &[ref stack @ .., rows, columns] = shape else {
        return Err(plan.error(format_args!("takes a matrix or a stack of them, not {shape:?}")));
    };
    let (x, y) = (plan.input(0)?, plan.output(plan.ty(0), &[stack, &[columns, rows]].concat())?);
    let count = stack.iter().product::<usize>();
    with_bits!(x.ty(), T => {
        let (x, y) = (x.reinterpret::<T>()?, y.reinterpret()?);
        if rows.min(columns) < THIN {
            return plan.launch(rows.max(columns) * count, thin(rows, columns, x, y));
        }
        let lines = if plan.schedule() == Schedule::Cpu { 1 } else { 8 };
        let grid = Grid::blocks([columns.div_ceil(TILE), rows.div_ceil(TILE), count]);
        plan.launch(grid.block([TILE, lines]), tiles(rows, columns, x, y))
    })
}

/// Reads along rows and writes along rows, turning each tile in shared memory.
#[kernel]
fn tiles<T: Element>(rows: usize, columns: usize, x: &[T], y: &mut [T]) {
    // The extra column puts the elements of a column in different banks.
    let tile = block::shared::<[[T; TILE + 1]; TILE]>();
    let (top, left, z) = (block::id_y() * TILE, block::id_x() * TILE, block::id_z());
    let (lane, lines) = (thread::local_x(), block::size_y());
    for turn in 0..TILE / lines {
        let line = turn * lines + thread::local_y();
        if top + line < rows && left + lane < columns {
            tile[line][lane] = x[(z * rows + top + line) * columns + left + lane];
        }
    }
    block::barrier();
    for turn in 0..TILE / lines {
        let line = turn * lines + thread::local_y();
        if left + line < columns && top + lane < rows {
            y[(z * columns + left + line) * rows + top + lane] = tile[lane][line];
        }
    }
}

/// A thread for each place on the long side moves the few elements across it.
#[kernel]
fn thin<T: Element>(rows: usize, columns: usize, x: &[T], y: &mut [T]) {
    let (long, short) = (rows.max(columns), rows.min(columns));
    let (matrix, place) = (thread::global_x() / long, thread::global_x() % long);
    let start = matrix * long * short;
    for i in 0..short {
        let (across, along) = (start + place * short + i, start + i * long + place);
        if rows > columns {
            y[along] = x[across];
        } else {
            y[across] = x[along];
        }
    }
}
