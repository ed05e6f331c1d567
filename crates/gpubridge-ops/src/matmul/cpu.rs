//! The product on a CPU. A block is one gang, whose lanes lie along a row of the result. Its unfinished
//! sums stay in shared memory, so the result is only written, and only once.
//!
//! The general kernel is in the manner of GotoBLAS. It packs a slab of `b` that stays in the second-level
//! cache, and multiplies that by one strip of `a` after another. With few rows, nothing is used often
//! enough to repay packing, and `b` just streams by.

use gpubridge_core::prelude::*;
use gpubridge_core::{DeviceInfo, Result};

use super::operands::{Job, Layout, Operands, Sizes};
use super::{direct, small};
use crate::products::Product;

/// Steps of `k` in a slab.
const DEPTH: usize = 256;
/// The most columns in a slab.
const WIDTH: usize = 256;
/// Rows of `a` that are packed together. It is a whole number of vectors, and of strips of either height.
const BAND: usize = 48;
/// The most rows whose sums a block keeps from one slab to the next.
const HEIGHT: usize = 512;
/// Rows of an operand that are read together. With so many, the JIT prefetches the next ones.
const STREAMS: usize = 8;
/// The sums that a block keeps while they do.
const SUMS: usize = 1 << 15;
/// The most columns that stream by together, so that the next rows can wait in the second-level cache.
const LONGEST: usize = 8192;
/// Puts the rows of sums in different sets of the cache.
const PADDING: usize = 16;
/// The most rows of `a` for which `b` streams by.
const MOST_STREAMED: usize = 16;

/// The 32-bit lanes in a vector register, or in two of NEON's.
pub(super) fn vector_lanes(device: &DeviceInfo) -> usize {
    if device.architecture.as_deref() == Some("avx512") { 16 } else { 8 }
}

/// What fits the vector registers.
#[derive(Clone, Copy)]
struct Registers {
    /// The lanes of the narrowest gang.
    narrowest: usize,
    /// How many sums of that width fill three quarters of them.
    sums: usize,
}

impl Registers {
    fn of<T>(device: &DeviceInfo) -> Self {
        let narrowest = vector_lanes(device);
        Self { narrowest, sums: 3 * narrowest / 2 * 4 / size_of::<T>() }
    }

    /// The lanes of the widest gang that has room for so many rows of sums.
    fn widest(self, rows: usize) -> usize {
        self.narrowest << (self.sums / rows).clamp(1, 4).ilog2()
    }
}

pub(super) fn launch<T: Product>(mut job: Job<'_>) -> Result<()> {
    if small::suits(&job) {
        return small::launch::<T>(job);
    }
    let registers = Registers::of::<T>(job.device());
    let few = registers.sums.min(MOST_STREAMED);
    let (narrowest, many) = (registers.narrowest, 4 * registers.narrowest);
    // If the rows of a tall `a` lie apart, lanes along them need a transpose. That repays itself only
    // where lanes along the columns would be half idle.
    let Sizes { m, n, a, .. } = job.sizes;
    if m >= many && n <= few && (a.has_adjacent_lines || a.has_adjacent_steps && n <= 8) {
        job.transpose();
    }
    let Sizes { m, k, n, b, .. } = job.sizes;
    let fits_registers = m <= few.min(8);
    let is_deep = registers.sums >= 8 && m <= 2 * MOST_STREAMED && k > DEPTH;
    let lanes = registers.widest(m.next_power_of_two().max(4));
    if b.has_adjacent_lines && fits_registers && (lanes..4 * many).contains(&n) {
        // The rows of `b` are short, so a gang can go straight down them.
        direct::launch_blocks::<T>(job, lanes)
    } else if b.has_adjacent_lines && is_deep && (narrowest..many).contains(&n) {
        // Packing would only copy `b`, and would leave all the work to one core.
        direct::launch_blocks::<T>(
            job,
            if n >= registers.widest(8) { registers.widest(8) } else { narrowest },
        )
    } else if n == 1 && fits_registers {
        // Each chain is scalar code, and waits for nothing but itself.
        direct::launch_blocks::<T>(job, 1)
    } else if b.has_adjacent_lines && m <= few && n >= many {
        match m {
            1 => launch_streamed::<T, 1>(job, registers),
            2 => launch_streamed::<T, 2>(job, registers),
            3..=4 => launch_streamed::<T, 4>(job, registers),
            5..=6 => launch_streamed::<T, 6>(job, registers),
            7..=8 => launch_streamed::<T, 8>(job, registers),
            9..=12 => launch_streamed::<T, 12>(job, registers),
            _ => launch_streamed::<T, MOST_STREAMED>(job, registers),
        }
    } else if b.has_adjacent_steps && fits_registers && n >= narrowest {
        // The JIT reads the lanes' lines in tiles, which it transposes. Memory is quickest with few long
        // lines at a time, but short ones would not repay starting a block.
        if k >= 32 {
            direct::launch_blocks::<T>(job, narrowest)
        } else {
            direct::launch::<T>(job, 8)
        }
    } else {
        // A narrower gang needs more rows to hide the latency of its chains, and pads the columns less.
        let (wide, narrow) = (registers.widest(6), registers.widest(8));
        let narrow = if n <= narrowest { narrowest } else { narrow };
        let work = |rows: usize, lanes: usize| m.next_multiple_of(rows) * n.next_multiple_of(lanes);
        match registers.sums >= 8 && 20 * work(8, narrow) < 19 * work(6, wide) {
            true => launch_packed::<T, 8>(job, narrow),
            false => launch_packed::<T, 6>(job, wide),
        }
    }
}

/// The size of each of so many parts of `len`, in whole units.
fn part(len: usize, parts: usize, unit: usize) -> usize {
    len.div_ceil(parts).next_multiple_of(unit)
}

fn launch_streamed<T: Product, const ROWS: usize>(
    job: Job<'_>,
    registers: Registers,
) -> Result<()> {
    let (n, count, lanes) = (job.sizes.n, job.count(), registers.widest(ROWS));
    let widest = (SUMS / ROWS).min(LONGEST) / lanes * lanes;
    let width = part(n, n.div_ceil(widest).next_multiple_of(job.units().div_ceil(count)), lanes);
    let grid = Grid::blocks([n.div_ceil(width), count]).block(lanes);
    // With so little arithmetic the processor's own prefetcher keeps up, and does best with few streams.
    if ROWS == 1 && !job.sizes.b.is_converted {
        return job.launch(grid, |it| matmul_streamed::<T, 1, { STREAMS / 2 }>(it, width));
    }
    job.launch(grid, |it| matmul_streamed::<T, ROWS, STREAMS>(it, width))
}

fn launch_packed<T: Product, const ROWS: usize>(job: Job<'_>, lanes: usize) -> Result<()> {
    let (Sizes { m, n, .. }, count, cores) = (job.sizes, job.count(), job.units());
    // Each block packs its own slab, which costs about as much as 12 rows do, and fetches its own rows
    // of `a`. So cut no finer than will keep the cores evenly busy.
    let cut = |across: usize| {
        let width = part(n, across, lanes);
        let (across, least) = (n.div_ceil(width), m.div_ceil(HEIGHT / ROWS * ROWS));
        let rounds = (across * least * count).div_ceil(cores);
        let height = part(m, least.max(rounds * cores / (across * count)), ROWS);
        (rounds * (height + 12) * (width + 16), width, height)
    };
    let least = n.div_ceil(WIDTH * 4 / size_of::<T>());
    let (_, width, height) = (least..least + cores).map(cut).min().expect("a device has a core");
    let grid = Grid::blocks([n.div_ceil(width), m.div_ceil(height), count]).block(lanes);
    // Short rows lie too close together for the processor to follow several of them at once.
    let packs_a = job.sizes.k <= DEPTH;
    job.launch(grid, |it| matmul::<T, ROWS>(it, height, width, packs_a))
}

/// Reads `depth` steps from `start` on, of so many adjacent `lines`, which begin at `first`. It hands
/// `put` each step's number among those, the first line of the gang, and the lane's element, or else zero.
#[kernel(helper)]
fn pack_steps<T: Product>(
    from: &[T],
    layout: Layout,
    first: usize,
    lines: usize,
    start: usize,
    depth: usize,
    mut put: impl FnMut(usize, usize, T),
) {
    let lanes = block::size_x();
    let whole = lines / lanes * lanes;
    for group in 0..depth.div_ceil(STREAMS).min(DEPTH / STREAMS) {
        let load = |i: usize, offset: usize| {
            let step = start + (group * STREAMS + i).min(depth - 1);
            from[first + layout.step(step) + offset + thread::local_x()]
        };
        for offset in (0..whole).step_by(lanes) {
            #[unroll]
            for i in 0..STREAMS {
                put(group * STREAMS + i, offset, load(i, offset));
            }
        }
        if whole < lines {
            let is_inside = whole + thread::local_x() < lines;
            #[unroll]
            for i in 0..STREAMS {
                put(group * STREAMS + i, whole, if is_inside { load(i, whole) } else { T::ZERO });
            }
        }
    }
}

/// Copies `depth` steps from `start` on, of the rows of `a` from `top` on, into a row each of `packed`.
/// Beyond the last row any will do.
#[kernel(helper)]
fn pack_rows<T: Product, const ROWS: usize>(
    it: &Operands<'_, T>,
    packed: &mut [[T; DEPTH]; ROWS],
    matrix: usize,
    top: usize,
    start: usize,
    depth: usize,
) {
    let (Sizes { m, a, .. }, lanes) = (it.sizes, block::size_x());
    block::barrier();
    for part in 0..depth.div_ceil(lanes).min(DEPTH / lanes) {
        let step = part * lanes + thread::local_x();
        if step < depth {
            #[unroll]
            for i in 0..ROWS {
                packed[i][step] = it.a[a.line(matrix, (top + i).min(m - 1)) + a.step(start + step)];
            }
        }
    }
    block::barrier();
}

#[kernel]
fn matmul<T: Product, const ROWS: usize>(
    mut it: Operands<'_, T>,
    height: usize,
    width: usize,
    packs_a: bool,
) {
    let Sizes { m, k, n, a, b, .. } = it.sizes;
    let (lane, lanes) = (thread::local_x(), block::size_x());
    // The slab is a run of panels, each as wide as the gang.
    let slab = block::shared::<[T; DEPTH * WIDTH]>();
    let kept = block::shared::<[T; HEIGHT * WIDTH]>();
    // The rows of `a` are read where they lie, if they can be. Otherwise they pass through one of these.
    let band = block::shared::<[T; DEPTH * BAND]>();
    let strip = block::shared::<[[T; DEPTH]; ROWS]>();
    let uses_band = a.has_adjacent_lines && !a.has_adjacent_steps;
    let uses_strip = !uses_band && (packs_a || a.is_converted || !a.has_adjacent_steps);

    let (first, left, z) = (block::id_y() * height, block::id_x() * width, block::id_z());
    let (a_start, b_start) = it.sizes.starts(z);
    let strips = height.min(m - first).div_ceil(ROWS).min(HEIGHT / ROWS);
    let panels = width.min(n - left).div_ceil(lanes).min(WIDTH / lanes);
    let column = |panel: usize| left + panel * lanes + lane;
    let in_slab = |panel: usize, step: usize| (panel * DEPTH + step) * lanes + lane;
    for start in (0..k).step_by(DEPTH) {
        let depth = DEPTH.min(k - start);
        if b.has_adjacent_lines {
            let place = |step: usize, offset: usize| offset * DEPTH + step * lanes + lane;
            let own = width.min(n - left).min(WIDTH);
            pack_steps(it.b, b, b_start + left, own, start, depth, |step, offset, element| {
                slab[place(step, offset)] = element;
            });
        } else {
            // The JIT reads the lanes' lines in tiles, which it transposes.
            for panel in 0..panels {
                let line = b.line(b_start, column(panel).min(n - 1));
                for step in 0..depth {
                    slab[in_slab(panel, step)] = it.b[line + b.step(start + step)];
                }
            }
        }

        for number in 0..strips {
            let (top, in_band) = (first + number * ROWS, number % (BAND / ROWS) * ROWS);
            if uses_strip {
                pack_rows(&it, strip, a_start, top, start, depth);
            } else if uses_band && in_band == 0 {
                block::barrier();
                let own = BAND.min(m - top);
                pack_steps(it.a, a, a_start + top, own, start, depth, |step, offset, element| {
                    if offset + lane < BAND {
                        band[step * BAND + offset + lane] = element;
                    }
                });
                block::barrier();
            }
            // With one slab, every strip can use the same few lines of the cache.
            let own = if k <= DEPTH { 0 } else { number };
            let in_kept =
                |panel: usize, i: usize| own * (ROWS * WIDTH) + panel * lanes + lane + i * WIDTH;
            for panel in 0..panels {
                let mut sums = [T::ZERO; ROWS];
                if start > 0 {
                    #[unroll]
                    for i in 0..ROWS {
                        sums[i] = kept[in_kept(panel, i)];
                    }
                }
                for step in 0..depth {
                    let row = slab[in_slab(panel, step)];
                    #[unroll]
                    for i in 0..ROWS {
                        let factor = if uses_band {
                            band[step * BAND + in_band + i]
                        } else if uses_strip {
                            strip[i][step]
                        } else {
                            it.a[a.line(a_start, (top + i).min(m - 1)) + start + step]
                        };
                        sums[i] = sums[i].add_product(factor, row);
                    }
                }
                #[unroll]
                for i in 0..ROWS {
                    kept[in_kept(panel, i)] = sums[i];
                }
            }
            if start + depth == k {
                for i in 0..ROWS.min(m - top) {
                    for panel in 0..panels {
                        if column(panel) < n {
                            it.give(z, top + i, column(panel), kept[in_kept(panel, i)]);
                        }
                    }
                }
            }
        }
    }
}

/// A block sweeps its columns of `b`, `STEPS` rows at a time, for all the rows of `a`.
#[kernel]
fn matmul_streamed<T: Product, const ROWS: usize, const STEPS: usize>(
    mut it: Operands<'_, T>,
    width: usize,
) {
    let Sizes { m, k, n, b, .. } = it.sizes;
    let (lane, lanes) = (thread::local_x(), block::size_x());
    let kept = block::shared::<[T; SUMS + MOST_STREAMED * PADDING]>();
    let factors = block::shared::<[[T; DEPTH]; ROWS]>();
    let (left, z) = (block::id_x() * width, block::id_y());
    let (a_start, b_start) = it.sizes.starts(z);
    let own = width.min(n - left).min(SUMS / ROWS / lanes * lanes);
    let pitch = SUMS / ROWS / lanes * lanes + PADDING;
    let whole = own / lanes * lanes;

    for offset in (0..own).step_by(lanes) {
        #[unroll]
        for i in 0..ROWS {
            kept[i * pitch + offset + lane] = T::ZERO;
        }
    }
    for start in (0..k).step_by(DEPTH) {
        let depth = DEPTH.min(k - start);
        pack_rows(&it, factors, a_start, 0, start, depth);
        // Adds so many steps, from `first` on, to a gang's sums.
        let mut add = |first: usize, steps: usize, offset: usize, is_inside: bool| {
            let mut sums = [T::ZERO; ROWS];
            #[unroll]
            for i in 0..ROWS {
                sums[i] = kept[i * pitch + offset + lane];
            }
            #[unroll]
            for step in 0..steps {
                let at = b_start + b.step(start + first + step) + left + offset + lane;
                let row = if is_inside { it.b[at] } else { T::ZERO };
                #[unroll]
                for i in 0..ROWS {
                    sums[i] = sums[i].add_product(factors[i][first + step], row);
                }
            }
            #[unroll]
            for i in 0..ROWS {
                kept[i * pitch + offset + lane] = sums[i];
            }
        };
        let mut sweep = |first: usize, steps: usize| {
            for offset in (0..whole).step_by(lanes) {
                add(first, steps, offset, true);
            }
            if whole < own {
                add(first, steps, whole, whole + lane < own);
            }
        };
        for group in 0..depth / STEPS {
            sweep(group * STEPS, STEPS);
        }
        for first in depth / STEPS * STEPS..depth {
            sweep(first, 1);
        }
    }
    for i in 0..m.min(ROWS) {
        for offset in (0..own).step_by(lanes) {
            if offset + lane < own {
                it.give(z, i, left + offset + lane, kept[i * pitch + offset + lane]);
            }
        }
    }
}
