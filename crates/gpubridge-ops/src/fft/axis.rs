//! The launches for a transform along one axis.

use gpubridge_core::operation::{self, Plan};
use gpubridge_core::prelude::*;
use gpubridge_core::{OnDevice, Result};

use super::cpu::Cpu;
use super::gpu::Gpu;
use super::pass::{Format, Inputs, Pass, Side};
use super::radices::Radices;
use super::tables;
use crate::complex::Complex;

/// The real and the imaginary parts of an array. Unless it has two planes, these are the same.
pub(super) type Parts<'a, T> = [Slice<'a, T>; 2];

pub(super) fn parts<T: Float>(x: &Buffer<T>, format: Format) -> Result<Parts<'_, T>> {
    let plane = x.len() / format.planes();
    Ok([x.slice(..plane)?, x.slice(x.len() - plane..)?])
}

/// The twiddle factors, and then the factors by which Bluestein's method multiplies the input and the output.
type Tables<'a, T> = [Slice<'a, T>; 3];

enum Schedule {
    Cpu(Cpu),
    Gpu(Gpu),
}

/// A transform of `len` points along the middle axis of an array of the shape `[rows, _, inner]`. Neither
/// that array's other axes nor the result's are empty.
#[derive(Clone, Copy)]
pub(super) struct Transform {
    pub(super) rows: usize,
    pub(super) len: usize,
    pub(super) inner: usize,
    pub(super) input: Side,
    pub(super) output: Side,
    /// Whether the input is conjugated, and whether the result is. Both make it an inverse transform.
    pub(super) conjugates: [bool; 2],
    /// The factor of the result.
    pub(super) scale: f64,
}

impl Transform {
    pub(super) fn plan<T: Float>(
        self,
        plan: &mut Plan<'_>,
        x: Parts<'_, T>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        if let Schedule::Cpu(cpu) = self.schedule::<T>(plan)
            && cpu.is_too_narrow(self.inner)
        {
            return self.transposed(plan, x, y);
        }
        let Some(radices) = Radices::of(self.len) else { return self.bluestein(plan, x, y) };
        let twiddles = tables::twiddles(plan, radices)?;
        self.launch(plan, radices, [twiddles.as_slice(); 3], x, y)
    }

    /// Scratch memory for rows of `len` points.
    pub(super) fn scratch<T: Float>(
        &self,
        plan: &mut Plan<'_>,
        len: usize,
        format: Format,
    ) -> Result<Buffer<T>> {
        plan.scratch((self.rows * self.inner).saturating_mul(len * format.parts()))
    }

    /// Transforms a transposed copy, for an array whose `inner` axis is too short to fill a vector.
    fn transposed<T: Float>(
        self,
        plan: &mut Plan<'_>,
        x: Parts<'_, T>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let Self { rows, inner, input, output, .. } = self;
        let planar = |side: Side| match side.format {
            Format::Pairs => Side { format: Format::Planes, ..side },
            _ => side,
        };
        let turned = Self {
            rows: rows * inner,
            inner: 1,
            input: planar(input),
            output: planar(output),
            ..self
        };
        let mut from = self.scratch::<T>(plan, input.pitch, input.format)?;
        let plane = from.len() / input.format.parts();
        for (part, x) in x.into_iter().enumerate().take(input.format.parts()) {
            let step = input.format.step();
            let x = x.expr().reshape([rows, input.pitch, inner, step]).index_axis(3, part % step);
            let to = from.slice_mut(part * plane..(part + 1) * plane)?;
            plan.eval(to, x.swap_axes(1, 2).flatten())?;
        }
        let mut to = self.scratch(plan, output.pitch, output.format)?;
        turned.plan(plan, parts(&from, turned.input.format)?, &mut to)?;
        let to = to.expr().reshape([output.format.parts(), rows, inner, output.pitch]);
        let order = if output.format == Format::Pairs { [1, 3, 2, 0] } else { [0, 1, 3, 2] };
        plan.eval(y, to.permuted_axes(order).flatten())
    }

    /// Bluestein's method, for a length with a large prime factor. Since 2jk = j² + k² − (k − j)², the
    /// transform is a convolution with the conjugate of a chirp, between two products with that chirp.
    /// Two transforms of a longer, better length convolve, and do those products as they read and write.
    fn bluestein<T: Float>(
        self,
        plan: &mut Plan<'_>,
        x: Parts<'_, T>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let radices = Radices::at_least(2 * self.len - 1);
        let len = radices.len();
        let (twiddles, chirp) =
            (tables::twiddles(plan, radices)?, tables::chirp(plan, self.len, len)?);
        let (twiddles, whole) = (twiddles.as_slice(), Side::plain(Format::Planes, len));
        let plain =
            Self { len, input: whole, output: whole, conjugates: [false; 2], scale: 1.0, ..self };
        let windowed = |side| Side { is_windowed: true, ..side };

        // The convolution must be divided by `len`. Doing that to the response, and not at the end, keeps
        // the numbers on the way about as large as the result, so that they do not overflow before it does.
        let mut response = plan.scratch(2 * len)?;
        let of_chirp = Self { rows: 1, inner: 1, scale: 1.0 / len as f64, ..plain };
        of_chirp.launch(
            plan,
            radices,
            [twiddles; 3],
            parts(&chirp, whole.format)?,
            &mut response,
        )?;

        // The chirp is even, so the conjugate of the response is the spectrum of the chirp's conjugate.
        let there = Self {
            input: windowed(self.input),
            output: windowed(whole),
            conjugates: [self.conjugates[0], true],
            ..plain
        };
        let back = Self {
            output: windowed(self.output),
            conjugates: [false, !self.conjugates[1]],
            scale: self.scale,
            ..plain
        };
        let tables =
            [&response, &chirp].map(|window| [twiddles, chirp.as_slice(), window.as_slice()]);
        if let Schedule::Cpu(cpu) = self.schedule::<T>(plan)
            && let [Some(first), Some(second)] =
                [there, back].map(|it| cpu.for_one_block(&it.passes::<T>(plan, radices)))
        {
            let inputs = [there.inputs(tables[0], x), back.inputs(tables[1], x)];
            return cpu.launch_convolution(plan, [first, second], inputs, y);
        }
        let mut spectrum = self.scratch(plan, len, whole.format)?;
        there.launch(plan, radices, tables[0], x, &mut spectrum)?;
        back.launch(plan, radices, tables[1], parts(&spectrum, whole.format)?, y)
    }

    fn schedule<T>(&self, plan: &Plan<'_>) -> Schedule {
        match plan.schedule() {
            operation::Schedule::Cpu => Schedule::Cpu(Cpu::new::<T>(plan, self.rows)),
            _ => Schedule::Gpu(Gpu::new::<T>(plan, self.rows)),
        }
    }

    fn inputs<'a, T: Float>(
        &self,
        [twiddles, input_window, output_window]: Tables<'a, T>,
        [re, im]: Parts<'a, T>,
    ) -> OnDevice<'a, Inputs<'a, T>> {
        let before = factors::<T>(self.conjugates[0], 1.0);
        let after = factors::<T>(self.conjugates[1], self.scale);
        Inputs::on_device(re, im, twiddles, input_window, output_window, before, after)
    }

    /// Launches the passes of a length that has these radices.
    fn launch<T: Float>(
        &self,
        plan: &mut Plan<'_>,
        radices: Radices,
        tables: Tables<'_, T>,
        x: Parts<'_, T>,
        y: SliceMut<'_, T>,
    ) -> Result<()> {
        let (schedule, passes) = (self.schedule::<T>(plan), self.passes::<T>(plan, radices));
        if let Schedule::Cpu(cpu) = &schedule
            && let Some(both) = cpu.for_one_block(&passes)
        {
            return cpu.launch_both(plan, both, self.inputs(tables, x), y);
        }
        // Each pass but the last writes to one of two arrays, which take turns.
        let (mut latest, mut spare) = (None, None);
        for (position, &pass) in passes.iter().enumerate() {
            let mut result = match spare.take() {
                _ if position + 1 == passes.len() => None,
                None => Some(self.scratch(plan, self.len, Format::Planes)?),
                spare => spare,
            };
            let from = latest.as_ref().map_or(Ok(x), |latest| parts(latest, Format::Planes))?;
            let to = result.as_mut().map_or(&mut *y, Buffer::as_mut_slice);
            match &schedule {
                Schedule::Cpu(cpu) => cpu.launch(plan, pass, self.inputs(tables, from), to)?,
                Schedule::Gpu(gpu) => gpu.launch(plan, pass, self.inputs(tables, from), to)?,
            }
            spare = std::mem::replace(&mut latest, result);
        }
        Ok(())
    }

    /// The division of the stages among passes that the schedule expects to be quickest.
    fn passes<T>(&self, plan: &Plan<'_>, radices: Radices) -> Vec<Pass> {
        let (schedule, tabulated) = (self.schedule::<T>(plan), tables::tabulated(radices).len());
        let input = Side { is_scaled: self.conjugates[0], ..self.input };
        let output = Side { is_scaled: self.conjugates[1] || self.scale != 1.0, ..self.output };
        let between = Side::plain(Format::Planes, self.len);
        // For each number of stages, the least cost of doing those, and the passes that have it.
        let mut best = vec![(0.0, Vec::new())];
        for end in 1..=radices.count {
            let ways = best.iter().enumerate().filter_map(|(start, (so_far, earlier))| {
                let own = radices.slice(start..end);
                let mut pass = Pass {
                    len: self.len,
                    inner: self.inner,
                    done: radices.product(start),
                    radices: own,
                    points: own.len(),
                    tabulated,
                    input: if start == 0 { input } else { between },
                    output: if end == radices.count { output } else { between },
                    input_is_staged: false,
                    output_is_staged: false,
                    gap: 0,
                };
                let cost: f32 = so_far
                    + match &schedule {
                        Schedule::Cpu(cpu) => cpu.lay_out(&mut pass)?,
                        Schedule::Gpu(gpu) => gpu.lay_out(&mut pass)?,
                    };
                Some((cost, [&earlier[..], &[pass]].concat()))
            });
            let least = ways.min_by(|a, b| a.0.total_cmp(&b.0));
            best.push(least.expect("a pass of one stage always fits"));
        }
        let mut passes = best.swap_remove(radices.count).1;
        if let Schedule::Cpu(cpu) = schedule {
            cpu.join(&mut passes);
        }
        passes
    }
}

/// What to multiply each part by, to scale a number and perhaps conjugate it.
#[kernel]
fn factors<T: Float>(conjugates: bool, by: f64) -> Complex<T> {
    Complex { re: by.cast(), im: (if conjugates { -by } else { by }).cast() }
}
