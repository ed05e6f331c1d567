//! Passes on a CPU. A block is one *gang*: the threads that share a vector register, one in each lane.
//! Each lane has a column of its own, so no butterfly crosses lanes.
//!
//! The lanes take columns that are neighbours in memory where there are such. Where each column is
//! instead a run of memory, squares of numbers are transposed on the way. A row that fits the cache is
//! taken through both its passes by one block.

use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{OnDevice, Result};

use super::pass::{Column, Format, Inputs, Pass, Slots};
use crate::matmul::vector_lanes;

/// The most lanes in a gang.
const LANES: usize = 16;
/// How many stores of neighbouring numbers by each lane the JIT makes into stores of whole vectors.
const RUN: usize = 16;
/// The most points in a column, and room for a gang's columns with their gaps.
const MAX_POINTS: usize = 2048;
const TILE: usize = 2 * LANES * (MAX_POINTS + 32);
/// The most points in a row that one block takes through two passes.
const MAX_ROW: usize = 1 << 16;

/// The sizes of the first two caches that most processors have at least.
const CACHES: [usize; 2] = [32 << 10, 256 << 10];

pub(super) struct Cpu {
    lanes: usize,
    cores: usize,
    /// The bytes of a number.
    size: usize,
    rows: usize,
}

impl Cpu {
    pub(super) fn new<T>(plan: &Plan<'_>, rows: usize) -> Self {
        let cores = plan.device().compute_units.unwrap_or(1) as usize;
        Self { lanes: vector_lanes(plan), cores, size: size_of::<T>(), rows }
    }

    /// Whether an array's last axis would leave most lanes idle.
    pub(super) fn is_too_narrow(&self, inner: usize) -> bool {
        (2..self.lanes / 2).contains(&inner)
    }

    /// Fills in the pass's choices, and gives its time for each point in a rough unit, if it can run.
    pub(super) fn lay_out(&self, pass: &mut Pass) -> Option<f32> {
        // The JIT loads numbers that are at most 4 apart by whole vectors.
        pass.input_is_staged = pass.takes_rows() && pass.input.pitch * pass.input.format.step() > 4;
        pass.output_is_staged = pass.done == 1 && pass.inner == 1;
        pass.gap = usize::from(!pass.input_is_staged);

        let tile = 2 * self.lanes * pass.points * self.size;
        let misses = CACHES.iter().filter(|&&cache| tile > cache).count();
        let staged = u8::from(pass.input_is_staged) + u8::from(pass.output_is_staged);
        let memory = if self.suits_one_block(pass) { 1.0 } else { 3.0 };
        let stages = pass.radices.count as f32 * (1.0 + 0.5 * misses as f32);
        let span = if pass.takes_rows() { self.rows } else { pass.span() };
        let waste = span.next_multiple_of(self.lanes) as f32 / span as f32;
        (pass.points <= MAX_POINTS).then_some((memory + stages + f32::from(staged)) * waste)
    }

    /// Whether it is one of two passes, over rows that are short and many.
    fn suits_one_block(&self, pass: &Pass) -> bool {
        let is_one_of_two = (pass.done == 1) != (pass.done * pass.points == pass.len);
        let keeps_cores_busy = self.rows >= 2 * self.cores
            || self.rows.is_multiple_of(self.cores)
            || pass.len <= MAX_POINTS;
        is_one_of_two && pass.inner == 1 && pass.len <= MAX_ROW && keeps_cores_busy
    }

    pub(super) fn launch<T: Float>(
        &self,
        plan: &mut Plan<'_>,
        pass: Pass,
        x: OnDevice<'_, Inputs<'_, T>>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let gangs = match pass.takes_rows() {
            true => [self.rows.div_ceil(self.lanes), 1, 1],
            false => [pass.span().div_ceil(self.lanes), pass.spans(), self.rows],
        };
        plan.launch_specialized(Grid::blocks(gangs).block(self.lanes), fft_pass(pass, x, y))
    }

    /// Lays out the array between two passes so that each gang of the second reads one run of it.
    pub(super) fn join(&self, passes: &mut [Pass]) {
        if let [first, second] = passes
            && first.inner == 1
            && first.points.is_multiple_of(self.lanes)
        {
            (first.output.strip, second.input.strip) = (self.lanes, self.lanes);
        }
    }

    /// The passes, if they are two that suit one block. Each row then lies in the same place between them.
    pub(super) fn for_one_block(&self, passes: &[Pass]) -> Option<[Pass; 2]> {
        let &[mut first, mut second] = passes else { return None };
        (first.output.pitch, second.input.pitch) = (0, 0);
        self.suits_one_block(&first).then_some([first, second])
    }

    /// Launches passes that are [for one block](Self::for_one_block).
    pub(super) fn launch_both<T: Float>(
        &self,
        plan: &mut Plan<'_>,
        [first, second]: [Pass; 2],
        x: OnDevice<'_, Inputs<'_, T>>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let grid = Grid::blocks(self.rows).block(self.lanes);
        plan.launch_specialized(grid, fft_rows((first, second), x, y))
    }

    /// Launches two such transforms, of which the second reads what the first has written.
    pub(super) fn launch_convolution<T: Float>(
        &self,
        plan: &mut Plan<'_>,
        [mut there, mut back]: [[Pass; 2]; 2],
        [x, tables]: [OnDevice<'_, Inputs<'_, T>>; 2],
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        (there[1].output.pitch, back[0].input.pitch) = (0, 0);
        let call = convolve_rows(there.into(), back.into(), x, tables, y);
        plan.launch_specialized(Grid::blocks(self.rows).block(self.lanes), call)
    }
}

#[kernel]
fn fft_pass<T: Float>(pass: Pass, x: Inputs<'_, T>, y: &mut [T]) {
    let (tile, lanes) = (block::shared::<[T; TILE]>(), block::size_x());
    if pass.takes_rows() {
        let row = block::id_x() * lanes;
        let (first, left) = (pass.column(row, 0, 0), pass.rows(y.len()) - row);
        if pass.input_is_staged {
            // All but the last gangs have code of their own, which needs no clamp and no mask.
            match left >= 2 * lanes {
                true => read_rows(&pass, first, None, &x, tile),
                false => read_rows(&pass, first, Some(left), &x, tile),
            }
        }
        transform(&pass, first, lanes.min(left), &x, tile, y);
    } else {
        transform_gang(&pass, [block::id_x(), block::id_y(), block::id_z()], &x, tile, y);
    }
}

#[kernel]
fn fft_rows<T: Float>(passes: (Pass, Pass), x: Inputs<'_, T>, y: &mut [T]) {
    let (tile, between) = (block::shared::<[T; TILE]>(), block::shared::<[T; 2 * MAX_ROW]>());
    transform_row(&passes, &x, tile, between, y);
}

#[kernel]
fn convolve_rows<T: Float>(
    there: (Pass, Pass),
    back: (Pass, Pass),
    x: Inputs<'_, T>,
    tables: Inputs<'_, T>,
    y: &mut [T],
) {
    let (tile, between) = (block::shared::<[T; TILE]>(), block::shared::<[T; 2 * MAX_ROW]>());
    let spectrum = &mut block::shared::<[T; 2 * MAX_ROW]>()[..2 * there.0.len];
    transform_row(&there, &x, tile, between, spectrum);
    block::barrier();
    let (re, im) = spectrum.split_at(there.0.len);
    transform_row(&back, &Inputs { re, im, ..tables }, tile, between, y);
}

/// Takes the block's row through two passes.
#[kernel(helper)]
fn transform_row<T: Float>(
    (first, second): &(Pass, Pass),
    x: &Inputs<'_, T>,
    tile: &mut [T],
    between: &mut [T],
    y: &mut [T],
) {
    let (row, between) = (block::id_x(), &mut between[..2 * first.len]);
    for gang in 0..first.span().div_ceil(block::size_x()) {
        transform_gang(first, [gang, 0, row], x, tile, between);
    }
    block::barrier();
    let (re, im) = between.split_at(first.len);
    for gang in 0..second.span().div_ceil(block::size_x()) {
        transform_gang(second, [gang, 0, row], &Inputs { re, im, ..*x }, tile, y);
    }
}

#[kernel]
impl Pass {
    /// Whether a column is a whole row, so that the lanes take one row each.
    fn takes_rows(&self) -> bool {
        self.len == self.points && self.inner == 1
    }

    /// How many columns of a row lie side by side, with evenly spaced results. A gang stays within those.
    fn span(&self) -> usize {
        if self.inner > 1 {
            self.inner
        } else if self.done > 1 {
            self.done
        } else {
            self.sources()
        }
    }

    /// How many such spans a row has.
    fn spans(&self) -> usize {
        self.sources() * self.inner / self.span()
    }

    /// The column of a `lane`, in a gang whose first lane has this one.
    fn beside(&self, mut column: Column, lane: usize) -> Column {
        if self.takes_rows() {
            column.row += lane;
        } else if self.inner > 1 {
            column.inner += lane;
        } else {
            column.source += lane;
            column.phase += if self.done > 1 { lane } else { 0 };
            column.target += if self.done > 1 { lane } else { lane * self.points };
        }
        column
    }

    /// The numbers of a column lie a gang apart, in the order of the input. A plane has room for all of
    /// the last vector that `read_rows` loads.
    fn slots(&self, lane: usize) -> Slots {
        let lanes = block::size_x();
        match self.input.format {
            Format::Pairs => Slots { first: lane, step: 2 * lanes, part: lanes },
            _ => Slots {
                first: lane,
                step: lanes,
                part: lanes * (self.places().next_multiple_of(lanes) + 1),
            },
        }
    }
}

/// Transforms the columns of one `gang` of one `span` of a `row`.
#[kernel(helper)]
fn transform_gang<T: Float>(
    pass: &Pass,
    [gang, span, row]: [usize; 3],
    x: &Inputs<'_, T>,
    tile: &mut [T],
    y: &mut [T],
) {
    let (lanes, len) = (block::size_x(), pass.span());
    let start =
        if pass.inner > 1 { pass.column(row, span, 0) } else { pass.column(row, span * len, 0) };
    let mut first = pass.beside(start, gang * lanes);
    if pass.input.strip > 0 {
        first.source = gang * lanes * pass.points;
    }
    let count = if len % lanes == 0 { lanes } else { lanes.min(len - gang * lanes) };
    transform(pass, first, count, x, tile, y);
}

/// Transforms `count` columns from the `first` on.
#[kernel(helper)]
#[allow(clippy::if_same_then_else, reason = "one arm is compiled without a mask")]
fn transform<T: Float>(
    pass: &Pass,
    first: Column,
    count: usize,
    x: &Inputs<'_, T>,
    tile: &mut [T],
    y: &mut [T],
) {
    let (lane, lanes) = (thread::local_x(), block::size_x());
    // Spare lanes have a copy of the last row, which spares the butterflies a mask.
    let is_active = pass.input_is_staged || count == lanes || lane < count;
    if is_active {
        let (column, slots) = (pass.beside(first, lane), pass.slots(lane));
        #[unroll]
        for stage in 0..pass.radices.count {
            for number in 0..pass.points / pass.radices.get(stage) {
                pass.butterfly(stage, number, column, x, tile, slots, y);
            }
        }
    }
    // A whole gang has code of its own, which needs no mask.
    if pass.output_is_staged && count == lanes {
        write_run(pass, pass.beside(first, lane), tile, y);
    } else if pass.output_is_staged && lane < count {
        write_run(pass, pass.beside(first, lane), tile, y);
    }
}

/// Copies a row into each lane's column. The lanes load along one row after another, and the JIT turns
/// each lane's stores of neighbouring numbers into a transposition.
///
/// A last vector runs on into the next rows, unless `left` says how few of those there are.
#[kernel(helper)]
fn read_rows<T: Float>(
    pass: &Pass,
    first: Column,
    left: Option<usize>,
    x: &Inputs<'_, T>,
    tile: &mut [T],
) {
    let (lane, lanes, side) = (thread::local_x(), block::size_x(), pass.input);
    let numbers = side.len * side.format.step();
    #[unroll]
    for plane in 0..side.format.planes() {
        let from = if plane == 0 { x.re } else { x.im };
        for square in 0..numbers.div_ceil(lanes) {
            let number = square * lanes + lane;
            #[unroll]
            for turn in 0..lanes {
                let owner = ends_first(turn, lanes);
                let nearest = left.map_or(owner, |left| owner.min(left - 1));
                let row = pass.index(side, pass.beside(first, nearest), 0);
                let exists = left.is_none() || numbers % lanes == 0 || number < numbers;
                let value = if exists { from[row + number] } else { T::ZERO };
                tile[pass.slots(owner).index(0, plane) + number * lanes] = value;
            }
        }
    }
    block::barrier();
}

/// Copies a lane's results to its run of memory. The JIT transposes those stores too.
#[kernel(helper)]
fn write_run<T: Float>(pass: &Pass, column: Column, tile: &[T], y: &mut [T]) {
    let (side, slots) = (pass.output, pass.slots(thread::local_x()));
    let (points, step) = (pass.points.min(side.len), side.format.step());
    let together = if side.strip > 0 { side.strip } else { points.min(RUN / step) };
    #[unroll]
    for plane in 0..side.format.planes() {
        for group in 0..points.div_ceil(together) {
            // A last group that is not whole overlaps the one before.
            let first = group * together;
            let first = if points % together == 0 { first } else { first.min(points - together) };
            let point = match side.strip {
                0 => column.target + first,
                width => first * pass.sources() + column.source * width,
            };
            let at = plane * (y.len() / 2) + pass.index(side, column, point);
            #[unroll]
            for turn in 0..together * step {
                let number = ends_first(turn, together * step);
                let place = pass.place(first + number / step, pass.radices.count);
                y[at + number] = tile[slots.index(place, plane + number % step)];
            }
        }
    }
}

/// Goes through `0..count` from its last and its first, so that the JIT need check no index between them.
#[kernel]
fn ends_first(turn: usize, count: usize) -> usize {
    (turn + count - 1) % count
}
