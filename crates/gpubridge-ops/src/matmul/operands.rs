//! A product's operands, as the planner and the kernels see them.
//!
//! The two are described alike. A *line* is a row of `a` or a column of `b`, and has `k` *steps*. So
//! exchanging them gives the transposed product, with the same bits, and each kernel needs only one
//! orientation: its lanes lie along the lines of `b`.

use gpubridge_core::expr::{Placed, Production};
use gpubridge_core::operation::Schedule;
use gpubridge_core::prelude::*;
use gpubridge_core::{Call, DeviceInfo, OnDevice, Result};

use super::Shapes;
use crate::arrays::Dynamic;
use crate::products::Product;

/// How many axes with strides of their own a stack can have. With more, the operands are copied.
const STACK_AXES: usize = 3;

/// Where the elements of an operand lie. Strides wrap, so they can be negative.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Layout {
    start: usize,
    stack: [usize; STACK_AXES],
    line: usize,
    step: usize,
    /// Whether those two strides are 1. A kernel is compiled for the values of its flags.
    pub(super) has_adjacent_lines: bool,
    pub(super) has_adjacent_steps: bool,
    /// Whether its elements are stored in another type than that of the sums.
    pub(super) is_converted: bool,
}

#[kernel]
impl Layout {
    /// The position of a line's first element, in the matrix that starts at `matrix`.
    pub(super) fn line(&self, matrix: usize, line: usize) -> usize {
        matrix + if self.has_adjacent_lines { line } else { line * self.line }
    }

    /// The distance from there to this step.
    pub(super) fn step(&self, step: usize) -> usize {
        if self.has_adjacent_steps { step } else { step * self.step }
    }
}

/// A stack of products, of `m` × `k` by `k` × `n` matrices.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) m: usize,
    pub(super) k: usize,
    pub(super) n: usize,
    /// The sizes of the stack, from its last axis.
    stack: [usize; STACK_AXES],
    pub(super) a: Layout,
    pub(super) b: Layout,
    /// Whether the operands have been exchanged.
    is_transposed: bool,
}

#[kernel]
impl Sizes {
    /// Where the matrices of `a` and `b` start, for product `z` of the stack.
    pub(super) fn starts(&self, z: usize) -> (usize, usize) {
        let (mut a, mut b, mut rest) = (self.a.start, self.b.start, z);
        #[unroll]
        for axis in 0..STACK_AXES {
            let index = if axis + 1 < STACK_AXES { rest % self.stack[axis] } else { rest };
            a += index * self.a.stack[axis];
            b += index * self.b.stack[axis];
            rest /= self.stack[axis];
        }
        (a, b)
    }
}

/// The first parameter of every kernel. Its slices are placeholders, which [`Production::launch`] replaces.
#[kernel]
pub(super) struct Operands<'a, T> {
    pub(super) a: &'a [T],
    pub(super) b: &'a [T],
    place: &'a mut [usize],
    result: &'a mut [T],
    pub(super) sizes: Sizes,
}

#[kernel]
impl<T: Product> Operands<'_, T> {
    /// Hands on a finished sum. The tail may read what it overwrites, so each is given exactly once.
    pub(super) fn give(&mut self, z: usize, row: usize, column: usize, sum: T) {
        let (row, column) = if self.sizes.is_transposed { (column, row) } else { (row, column) };
        self.place[0] = z;
        self.place[1] = row;
        self.place[2] = column;
        self.result[0] = sum;
    }
}

/// A product that is being planned.
pub(super) struct Job<'a> {
    production: Production<'a>,
    placed: [Placed; 2],
    pub(super) sizes: Sizes,
}

/// A size, and the strides of `a` and `b` along it.
type Axis = (usize, [isize; 2]);

/// The axes of the stack and then the rows, without those of size 1, and joined where both operands allow.
fn outer_axes(
    shapes: &Shapes<'_>,
    operands: &[Dynamic; 2],
    placed: &[Placed; 2],
) -> Result<Vec<Axis>> {
    let stacks = [operands[0].shape()?, operands[1].shape()?]
        .map(|shape| &shape[..shape.len().saturating_sub(2)]);
    let stride = |operand: usize, axis: usize| {
        let own = (axis + stacks[operand].len()).checked_sub(shapes.stack.len());
        let own = own.filter(|&own| stacks[operand][own] > 1);
        own.map_or(0, |own| placed[operand].strides()[own])
    };
    let stack = shapes.stack.iter().enumerate();
    let stack = stack.map(|(axis, &size)| (size, [stride(0, axis), stride(1, axis)]));
    let rows = shapes.rows.iter().map(|&size| (size, [placed[0].strides()[stacks[0].len()], 0]));

    let mut axes = Vec::<Axis>::new();
    for (size, strides) in stack.chain(rows).filter(|&(size, _)| size > 1) {
        match axes.last_mut() {
            Some(outer) if outer.1 == strides.map(|stride| stride * size as isize) => {
                *outer = (outer.0 * size, strides);
            }
            _ => axes.push((size, strides)),
        }
    }
    Ok(axes)
}

impl<'a> Job<'a> {
    pub(super) fn new(mut production: Production<'a>, operands: &[Dynamic; 2]) -> Result<Self> {
        let shapes = Shapes::of(operands[0].shape()?, operands[1].shape()?)?;
        let placed = [production.place(&operands[0])?, production.place(&operands[1])?];
        let mut axes = outer_axes(&shapes, operands, &placed)?;
        // Any last axis along which `b` stays the same serves as the rows, so that a stack times one
        // matrix is one tall product.
        let (m, [row, _]) = axes.pop_if(|(_, [_, b])| *b == 0).unwrap_or((1, [0; 2]));
        let (k, n) = (shapes.k, shapes.columns.iter().product());
        if axes.len() > STACK_AXES {
            let joined = |operand: &Dynamic, matrix: [usize; 2]| {
                let whole = operand.broadcast([&shapes.stack[..], &matrix].concat());
                whole.reshape([shapes.stack.iter().product(), matrix[0], matrix[1]])
            };
            let [a, b] = operands;
            let b = if shapes.columns.is_empty() { b.insert_axis(-1) } else { b.clone() };
            let a = joined(a, [shapes.rows.iter().product(), k]);
            return Self::new(production, &[a, joined(&b, [k, n])]);
        }

        axes.reverse();
        axes.resize(STACK_AXES, (1, [0; 2]));
        let layout = |operand: usize, lines: usize, line: isize, step: isize| Layout {
            start: placed[operand].start(),
            stack: std::array::from_fn(|axis| axes[axis].1[operand].cast_unsigned()),
            line: line.cast_unsigned(),
            step: step.cast_unsigned(),
            has_adjacent_lines: line == 1 || lines == 1,
            has_adjacent_steps: step == 1 || k == 1,
            is_converted: placed[operand].is_converted(),
        };
        let from_end = |operand: usize, axis: usize| {
            let strides = placed[operand].strides();
            strides[strides.len() - 1 - axis]
        };
        let sizes = Sizes {
            m,
            k,
            n,
            stack: std::array::from_fn(|axis| axes[axis].0),
            a: layout(0, m, row, from_end(0, 0)),
            b: layout(1, n, from_end(1, 0), from_end(1, shapes.columns.len())),
            is_transposed: false,
        };
        Ok(Self { production, placed, sizes })
    }

    pub(super) fn device(&self) -> &'a DeviceInfo {
        self.production.device()
    }

    /// The device's cores or multiprocessors.
    pub(super) fn units(&self) -> usize {
        self.device().compute_units.unwrap_or(1) as usize
    }

    pub(super) fn schedule(&self) -> Schedule {
        self.production.schedule()
    }

    /// How many products there are.
    pub(super) fn count(&self) -> usize {
        self.sizes.stack.iter().product()
    }

    /// Exchanges the operands.
    pub(super) fn transpose(&mut self) {
        let Sizes { m, n, a, b, is_transposed, .. } = self.sizes;
        self.sizes = Sizes { m: n, n: m, a: b, b: a, is_transposed: !is_transposed, ..self.sizes };
        self.placed.reverse();
    }

    /// See [`Production::compile_in_numbers_up_to`].
    pub(super) fn compile_in_numbers_up_to(&mut self, most: usize) {
        self.production.compile_in_numbers_up_to(most);
    }

    /// Adds the launch of the call that `call` makes.
    pub(super) fn launch<T: Product>(
        self,
        grid: impl Into<Grid>,
        call: impl for<'b> FnOnce(OnDevice<'b, Operands<'b, T>>) -> Call<'b>,
    ) -> Result<()> {
        let Sizes { m, n, is_transposed, .. } = self.sizes;
        let shape = if is_transposed { [self.count(), n, m] } else { [self.count(), m, n] };
        let Self { production, placed: [a, b], sizes } = self;
        let (input, mut result) = (production.placeholder::<T>()?, production.placeholder::<T>()?);
        let mut place = production.placeholder::<usize>()?;
        let operands = Operands::on_device(&input, &input, &mut place, &mut result, sizes);
        production.launch(grid, call(operands), [&a, &b], shape)
    }
}
