//! Direct convolution. A signal of one axis is an image of one row.

use gpubridge_core::operation::{Attribute, Input, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Operation, Result};

use crate::products::{Product, Products, sum_products};
use crate::segments::loads_ahead;

/// The convolution of two signals, or of two images.
pub static CONVOLVE: Operation =
    Operation::new("convolve", "The convolution of two signals, or of two images", convolve)
        .writes_everything()
        .inputs(&["x", "taps"])
        .attributes(&[("mode", "full (the default), same or valid")])
        .sample(|input| vec![if input == 0 { 1 << 16 } else { 16 }], &[]);

/// Which part of a convolution to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Wherever the inputs overlap at all.
    #[default]
    Full,
    /// The middle, as large as the longer signal or as the first image.
    Same,
    /// Wherever one input lies wholly within the other.
    Valid,
}

const MODES: [(&str, Mode); 3] =
    [("full", Mode::Full), ("same", Mode::Same), ("valid", Mode::Valid)];

impl From<Mode> for Attribute {
    fn from(mode: Mode) -> Self {
        Self::Word(MODES[mode as usize].0.into())
    }
}

/// The sizes along one axis.
#[kernel]
#[derive(Clone, Copy)]
struct Axis {
    input: usize,
    taps: usize,
    output: usize,
    /// Where the output begins in the full convolution.
    skip: usize,
}

impl Axis {
    fn new(input: usize, taps: usize, mode: Mode) -> Self {
        let (output, skip) = match mode {
            Mode::Full => (input + taps - 1, 0),
            Mode::Same => (input, (taps - 1) / 2),
            Mode::Valid => (input - taps + 1, taps - 1),
        };
        Self { input, taps, output, skip }
    }
}

fn convolve(plan: &mut Plan<'_>) -> Result<()> {
    let mode = plan.choice("mode", &MODES)?.unwrap_or_default();
    let (a, b) = (plan.shape(0), plan.shape(1));
    let refuse = |wanted| Err(plan.error(format_args!("takes {wanted}, not {a:?} and {b:?}")));
    let shapes = match (a, b) {
        _ if plan.len(0) == 0 || plan.len(1) == 0 => return refuse("inputs that are not empty"),
        (&[a], &[b]) => [[1, a], [1, b]],
        (&[a, b], &[c, d]) => [[a, b], [c, d]],
        _ => return refuse("two inputs of one axis, or two of two"),
    };
    let covers = |x: usize, y: usize| (0..2).all(|axis| shapes[x][axis] >= shapes[y][axis]);
    let inputs = match covers(0, 1) {
        false if covers(1, 0) && (a.len() == 1 || mode == Mode::Valid) => [1, 0],
        false if mode == Mode::Valid => return refuse("one image within the other in mode valid"),
        _ => [0, 1],
    };
    let [x, taps] = inputs.map(|input| shapes[input]);
    let axes = [0, 1].map(|axis| Axis::new(x[axis], taps[axis], mode));
    sum_products(plan, inputs, &axes.map(|axis| axis.output)[2 - a.len()..], axes)
}

/// The most outputs of a block.
const TILE: usize = 768;
/// The most taps that are applied to one window.
const CHUNK: usize = 256;

impl Products for [Axis; 2] {
    fn launch<T: Product>(
        self,
        plan: &mut Plan<'_>,
        [x, taps]: [Slice<'_, T>; 2],
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let [down, across] = self;
        let (items, threads, call) = match loads_ahead(plan) {
            true => (8, 64, tiles::<T, 8>(down, across, x, taps, y)),
            // Three sums fill three quarters of AVX2's registers.
            false if across.output > 2 * TILE => (3, 256, tiles::<T, 3>(down, across, x, taps, y)),
            false => (3, 64, tiles::<T, 3>(down, across, x, taps, y)),
        };
        let grid = Grid::blocks([across.output.div_ceil(items * threads), down.output]);
        plan.launch(grid.block(threads), call)
    }
}

/// A block computes a run of one output row, `ITEMS` to a thread. For each chunk of each row of taps, it brings the window
/// of `x` under them into shared memory.
#[kernel]
fn tiles<T: Product, const ITEMS: usize>(
    down: Axis,
    across: Axis,
    x: &[T],
    taps: &[T],
    y: &mut [T],
) {
    let window = block::shared::<[T; TILE + CHUNK]>();
    let (t, threads) = (thread::local_x(), block::size_x());
    let (row, left, tile) = (block::id_y(), block::id_x() * ITEMS * threads, ITEMS * threads);
    // The taps that meet the input, for any of `count` outputs from `first` on.
    let meeting = |axis: Axis, first: usize, count: usize| {
        let first = first + axis.skip;
        ((first + 1).saturating_sub(axis.input), axis.taps.min(first + count))
    };
    let (rows, columns) = (meeting(down, row, 1), meeting(across, left, tile));

    let mut sums = [T::ZERO; ITEMS];
    for i in rows.0..rows.1 {
        // The limit never bites. It lets the host prove the launch.
        let line = (row + down.skip - i).min(down.input - 1) * across.input;
        for start in (columns.0..columns.1).step_by(CHUNK) {
            let stop = columns.1.min(start + CHUNK);
            let last = (stop - 1 - start) % CHUNK;
            // The window's place in its row. Before the row's start it wraps, and so is beyond its end.
            let origin = left + across.skip - (stop - 1);
            let mut fetch = |at: usize| {
                let column = origin + at;
                window[at] = if column < across.input { x[line + column] } else { T::ZERO };
            };
            block::barrier();
            #[unroll]
            for item in 0..ITEMS {
                fetch(item * threads + t);
            }
            for turn in 0..last.div_ceil(threads) {
                fetch(tile + (turn * threads + t) % CHUNK);
            }
            block::barrier();
            let mut apply = |inside: bool| {
                for j in start..stop {
                    let tap = taps[i * across.taps + j];
                    #[unroll]
                    for item in 0..ITEMS {
                        let at = (stop - 1 - j) % CHUNK + t + item * threads;
                        let sum = sums[item].add_product(window[at], tap);
                        sums[item] =
                            if inside || origin + at < across.input { sum } else { sums[item] };
                    }
                }
            };
            if origin < across.input && origin + tile + last <= across.input {
                apply(true);
            } else {
                apply(false);
            }
        }
    }
    #[unroll]
    for item in 0..ITEMS {
        let column = left + item * threads + t;
        if column < across.output {
            y[row * across.output + column] = sums[item];
        }
    }
}

/// Convolution, into a new buffer. The inputs count as zero beyond their edges.
pub trait Convolve: crate::sealed::Sealed {
    /// The convolution of two signals, as NumPy's `convolve`.
    ///
    /// ```
    /// # use gpubridge_ops::{Mode, prelude::*};
    /// # let device = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?;
    /// # let stream = device.default_stream();
    /// let (squares, taps) = (stream.upload(&[1, 4, 9, 16])?, stream.upload(&[1, -1])?);
    /// let differences = stream.convolve(&squares, &taps, Mode::Valid)?;
    /// assert_eq!(stream.download(&differences).wait()?, [3, 5, 7]);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    fn convolve<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        taps: impl Into<Input<'a, T>>,
        mode: Mode,
    ) -> Result<Buffer<T>>;

    /// The convolution of two images, each with its rows and columns, as SciPy's `convolve2d`.
    fn convolve_2d<'a, T: Element>(
        &self,
        x: (impl Into<Input<'a, T>>, [usize; 2]),
        taps: (impl Into<Input<'a, T>>, [usize; 2]),
        mode: Mode,
    ) -> Result<Buffer<T>>;
}

impl Convolve for Stream {
    fn convolve<'a, T: Element>(
        &self,
        x: impl Into<Input<'a, T>>,
        taps: impl Into<Input<'a, T>>,
        mode: Mode,
    ) -> Result<Buffer<T>> {
        self.run(&CONVOLVE, Arguments::new().input(x).input(taps).set("mode", mode))?.take()
    }

    fn convolve_2d<'a, T: Element>(
        &self,
        x: (impl Into<Input<'a, T>>, [usize; 2]),
        taps: (impl Into<Input<'a, T>>, [usize; 2]),
        mode: Mode,
    ) -> Result<Buffer<T>> {
        let arguments = Arguments::new().shaped(x.0, &x.1).shaped(taps.0, &taps.1);
        self.run(&CONVOLVE, arguments.set("mode", mode))?.take()
    }
}
