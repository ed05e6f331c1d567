//! A pass over the array, which does some stages of the transform. Both schedules are made of this.
//!
//! The array has the shape `[rows, len, inner]`, and the transform goes along its middle axis. It is
//! Stockham's form of decimation in time. After stages whose radices multiply to `done`, a row is a list
//! of finished transforms of `done` points each. A stage joins `radix` of those, evenly spaced, into one:
//! for each *phase* below `done`, it turns their points of that phase by twiddle factors, and gives them
//! to a butterfly.
//!
//! Stages whose radices multiply to `points` mix only so many points, which make a *column*. So a pass
//! can read a column once, work on it in shared memory, and write it once. How the stages are divided
//! among passes, and the columns among threads, changes no butterfly and no factor, and so no bit.
//!
//! Within a column, each butterfly overwrites its own points. That leaves the results in the order of
//! their reversed digits, which [`Pass::place`] undoes.
//!
//! A kernel is compiled for its [`Pass`], so all the sizes here are constants.

use gpubridge_core::prelude::*;

use super::butterfly::Butterfly;
use super::radices::Radices;
use super::tables;
use crate::complex::Complex;

/// How memory holds the numbers.
#[kernel]
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// Each real part is followed by its imaginary part.
    Pairs,
    /// The imaginary parts are an array of their own. In an output, they are the second half.
    Planes,
    /// There are only real parts.
    Real,
}

#[kernel]
impl Format {
    /// How many numbers a point has side by side.
    pub(super) fn step(self) -> usize {
        if matches!(self, Self::Pairs) { 2 } else { 1 }
    }

    /// How many arrays hold those.
    pub(super) fn planes(self) -> usize {
        if matches!(self, Self::Planes) { 2 } else { 1 }
    }

    pub(super) fn parts(self) -> usize {
        self.step() * self.planes()
    }
}

/// What a pass reads, or what it writes.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) format: Format,
    /// The length of the axis in memory.
    pub(super) pitch: usize,
    /// How many of those points take part. Later ones are read as zeros, and are not written.
    pub(super) len: usize,
    /// Whether the points are multiplied by [`Inputs::before`] or [`Inputs::after`].
    pub(super) is_scaled: bool,
    /// Whether they are multiplied by their window, which for an output is conjugated.
    pub(super) is_windowed: bool,
    /// Unless it is 0, the points are the spectrum of so many real numbers. An input has only its first half.
    pub(super) real_len: usize,
    /// Unless it is 0, the columns of the pass that reads it lie in strips of this width, one after another.
    pub(super) strip: usize,
}

#[kernel]
impl Side {
    /// Whether this is the first or the middle point of a real signal's spectrum. Those are their own
    /// mirror images, and so are real too.
    fn is_real_at(self, point: usize) -> bool {
        self.real_len > 0 && (point == 0 || 2 * point == self.real_len)
    }
}

impl Side {
    /// Whole rows, as they are.
    pub(super) fn plain(format: Format, len: usize) -> Self {
        Self {
            format,
            pitch: len,
            len,
            is_scaled: false,
            is_windowed: false,
            real_len: 0,
            strip: 0,
        }
    }
}

#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Pass {
    /// The length of the whole transform.
    pub(super) len: usize,
    pub(super) inner: usize,
    /// The product of the radices of the earlier passes.
    pub(super) done: usize,
    pub(super) radices: Radices,
    /// The product of those.
    pub(super) points: usize,
    /// How many twiddle factors the table has.
    pub(super) tabulated: usize,
    pub(super) input: Side,
    pub(super) output: Side,
    /// Whether the schedule moves the points between the array and the tile itself. Otherwise the first
    /// stage reads the array, and the last one writes it.
    pub(super) input_is_staged: bool,
    pub(super) output_is_staged: bool,
    /// The free places in the tile after each share of the first radix. They spread a butterfly's
    /// points over a GPU's banks, or over the sets of a CPU's cache.
    pub(super) gap: usize,
}

/// All that a pass reads.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a, T> {
    /// The array. Unless it has two planes, these are the same.
    pub(super) re: &'a [T],
    pub(super) im: &'a [T],
    pub(super) twiddles: &'a [T],
    /// A table of factors for the points that are read, and one for those that are written.
    pub(super) input_window: &'a [T],
    pub(super) output_window: &'a [T],
    /// Factors for each part, which conjugate and normalise.
    pub(super) before: Complex<T>,
    pub(super) after: Complex<T>,
}

/// Where a column lies in the array.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub(super) row: usize,
    /// Its position along the last axis.
    pub(super) inner: usize,
    /// The first point that it reads. The others follow at even distances to the end of the row.
    pub(super) source: usize,
    pub(super) phase: usize,
    /// The first point that it writes. The others follow `done` apart.
    pub(super) target: usize,
}

/// Where a column lies in shared memory.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) first: usize,
    /// The distance from one place to the next, and that from a real part to its imaginary part.
    pub(super) step: usize,
    pub(super) part: usize,
}

#[kernel]
impl Slots {
    pub(super) fn index(self, place: usize, part: usize) -> usize {
        self.first + place * self.step + part * self.part
    }

    pub(super) fn get<T: Float>(self, tile: &[T], place: usize) -> Complex<T> {
        Complex { re: tile[self.index(place, 0)], im: tile[self.index(place, 1)] }
    }
}

#[kernel]
impl Pass {
    /// How many columns begin along the middle axis.
    pub(super) fn sources(&self) -> usize {
        self.len / self.points
    }

    pub(super) fn column(&self, row: usize, source: usize, inner: usize) -> Column {
        let (phase, group) = (source % self.done, source / self.done);
        Column { row, inner, source, phase, target: group * self.done * self.points + phase }
    }

    /// How many rows an output of so many numbers has.
    pub(super) fn rows(&self, numbers: usize) -> usize {
        numbers / (self.output.format.parts() * self.output.pitch * self.inner)
    }

    /// The index of the first number of a point, within its plane.
    pub(super) fn index(&self, side: Side, column: Column, point: usize) -> usize {
        ((column.row * side.pitch + point) * self.inner + column.inner) * side.format.step()
    }

    /// How many places a column takes in the tile.
    pub(super) fn places(&self) -> usize {
        self.points + self.gap * self.radices.get(0)
    }

    /// The distance in the tile between the points of a butterfly of this stage.
    fn spacing(&self, stage: usize) -> usize {
        self.points / self.radices.product(stage + 1) + if stage == 0 { self.gap } else { 0 }
    }

    /// The place of a column's point before the first stage.
    pub(super) fn first_place(&self, point: usize) -> usize {
        point + point / (self.points / self.radices.get(0)) * self.gap
    }

    /// The place of a point of the first transform that so many `stages` have finished.
    pub(super) fn place(&self, point: usize, stages: usize) -> usize {
        let mut place = 0;
        #[unroll]
        for stage in 0..stages {
            let digit = point / self.radices.product(stage) % self.radices.get(stage);
            place += digit * self.spacing(stage);
        }
        place
    }

    /// Does one butterfly of a stage in a column. There are `points / radix` of them, and those with
    /// neighbouring numbers read neighbouring points of the array, or write them.
    #[allow(clippy::too_many_arguments, reason = "a kernel's function is inlined")]
    pub(super) fn butterfly<T: Float>(
        &self,
        stage: usize,
        number: usize,
        column: Column,
        x: &Inputs<'_, T>,
        tile: &mut [T],
        slots: Slots,
        y: &mut [T],
    ) {
        let (radix, done) = (self.radices.get(stage), self.radices.product(stage));
        let (phase, transform) = (number % done, number / done);
        let (first, spacing) = (self.place(phase, stage) + transform, self.spacing(stage));
        let butterfly = Butterfly::new(radix);
        let mut points = butterfly.begin(|r| {
            let z = if stage > 0 {
                slots.get(tile, first + r * spacing)
            } else {
                let apart = if self.input.strip > 0 { self.input.strip } else { self.sources() };
                let point = column.source + (number + r * (self.points / radix)) * apart;
                self.read(x, column, point, tile, slots.index(first + r * spacing, 0), slots.part)
            };
            if r == 0 || self.done * done == 1 {
                return z;
            }
            let (phase, done) = (phase * self.done + column.phase, done * self.done);
            z * if done < self.tabulated {
                tables::get(x.twiddles, self.tabulated, r * done + phase)
            } else {
                tables::twiddle(r, phase, done * radix)
            }
        });
        butterfly.finish(&mut points, |r, mut z| {
            let is_last = stage + 1 == self.radices.count;
            let point = column.target + (phase + r * done) * self.done;
            if is_last && !self.has(self.output, point) {
                return;
            } else if is_last {
                z = self.finished(x, point, z);
            }
            if is_last && !self.output_is_staged {
                self.write(y, column, point, z);
            } else {
                tile[slots.index(first + r * spacing, 0)] = z.re;
                tile[slots.index(first + r * spacing, 1)] = z.im;
            }
        });
    }

    /// Whether a point takes part. That is a constant if all do.
    pub(super) fn has(&self, side: Side, point: usize) -> bool {
        side.len == self.len || point < side.len
    }

    /// A point of the input, ready for the first stage. If it is staged, it is at `slot` in the tile.
    fn read<T: Float>(
        &self,
        x: &Inputs<'_, T>,
        column: Column,
        point: usize,
        tile: &[T],
        slot: usize,
        part: usize,
    ) -> Complex<T> {
        let side = self.input;
        if !self.has(side, point) {
            return Complex::zero();
        }
        let at = self.index(side, column, point);
        let re = if self.input_is_staged { tile[slot] } else { x.re[at] };
        let im = match side.format {
            Format::Real => T::ZERO,
            _ if self.input_is_staged => tile[slot + part],
            Format::Pairs => x.re[at + 1],
            Format::Planes => x.im[at],
        };
        let mut z = Complex { re, im };
        // `irfft` transforms only half of the spectrum, and doubles the real part of the result. That would
        // count the points without a mirror image twice, so they are halved.
        if side.is_real_at(point) {
            z = Complex { re: re * 0.5f32.cast(), im: T::ZERO };
        }
        if side.is_scaled {
            z = z.scale(x.before);
        }
        if side.is_windowed { z * tables::get(x.input_window, self.len, point) } else { z }
    }

    /// What to write for a result of the last stage.
    fn finished<T: Float>(&self, x: &Inputs<'_, T>, point: usize, mut z: Complex<T>) -> Complex<T> {
        if self.output.is_windowed {
            z = z * tables::get(x.output_window, self.len, point).conj();
        }
        if self.output.is_scaled {
            z = z.scale(x.after);
        }
        if self.output.is_real_at(point) { Complex { re: z.re, im: T::ZERO } } else { z }
    }

    pub(super) fn write<T: Float>(&self, y: &mut [T], column: Column, point: usize, z: Complex<T>) {
        let at = self.index(self.output, column, point);
        y[at] = z.re;
        match self.output.format {
            Format::Pairs => y[at + 1] = z.im,
            Format::Planes => y[y.len() / 2 + at] = z.im,
            Format::Real => {}
        }
    }
}
