//! Fourier transforms of any length, along any axes.
//!
//! This file reads what is asked for, and [`axis`] plans each axis. [`pass`] describes the method, which
//! the schedules in [`cpu`] and [`gpu`] share.

mod api;
mod axis;
mod butterfly;
mod cpu;
mod gpu;
mod pass;
mod radices;
mod tables;

use gpubridge_core::ir::text::{Norm, Transform as Kind};
use gpubridge_core::operation::Plan;
use gpubridge_core::prelude::*;
use gpubridge_core::{Arguments, Axes, Error, Operation, Result, Type, Untyped};

pub use self::api::{Fourier, Spectra, Transformable};
use self::axis::{Transform, parts};
use self::pass::{Format, Side};
use crate::arrays::Dynamic;
use crate::types::{mean_type, widened, with_type};

/// The most points along an axis. The orders of all roots of unity then fit 32 bits.
const MAX_LEN: usize = 1 << 31;

const ATTRIBUTES: &[(&str, &str)] = &[
    ("real", "true if the input is real; otherwise its last axis holds the two parts"),
    (
        "axis",
        "an axis, or several such as 0,1, not counting that of the parts; the last by default",
    ),
    ("n", "the length along each, to which the input is cut or padded"),
    ("norm", "backward (the default), ortho or forward"),
];

macro_rules! operations {
    ($($operation:ident $name:literal = $kind:ident, $summary:literal, $attributes:expr, $sample:expr;)*) => {$(
        #[doc = concat!($summary, ".")]
        pub static $operation: Operation =
            Operation::new($name, $summary, |plan| of_pairs(plan, Kind::$kind))
                .writes_everything()
                .inputs(&["x"])
                .attributes($attributes)
                .sample(|_| $sample.to_vec(), &[]);
    )*};
}

operations! {
    FFT "fft" = Forward, "The discrete Fourier transform", ATTRIBUTES, [1 << 16, 2];
    IFFT "ifft" = Inverse, "The inverse of fft", ATTRIBUTES, [1 << 16, 2];
    RFFT "rfft" = FromReal, "The first half of the fft of real numbers", ATTRIBUTES.split_at(1).1, [1 << 16];
    IRFFT "irfft" = ToReal, "The inverse of rfft", ATTRIBUTES, [(1 << 15) + 1, 2];
}

/// The transforms within expressions, where a complex array is two real ones, called *planes*. A complex
/// result holds its planes along a new first axis.
static OF_PLANES: Operation = Operation::new("fft", "A transform in an expression", of_planes)
    .writes_everything()
    .inputs(&["re", "im"])
    .optional(1)
    .attributes(&[("kind", ""), ("axis", ""), ("n", ""), ("norm", "")]);

const KINDS: [(&str, Kind); 4] = [
    ("fft", Kind::Forward),
    ("ifft", Kind::Inverse),
    ("rfft", Kind::FromReal),
    ("irfft", Kind::ToReal),
];

/// The transform along one of the axes.
struct Step {
    kind: Kind,
    axis: usize,
    len: usize,
    /// The length of the axis afterwards.
    result: usize,
}

/// The steps for an array of this shape, in NumPy's order, and the shape of their result. Only the last of
/// the `axes` is real on one side. `lens` is as for [`term`].
fn steps(
    kind: Kind,
    shape: &[usize],
    axes: &Axes,
    lens: &[Option<usize>],
) -> Result<(Vec<Step>, Vec<usize>)> {
    let refuse = |problem: String| Err(Error::invalid(format!("a Fourier transform {problem}")));
    let (axes, mut shape, mut steps) = (axes.of(shape)?, shape.to_vec(), Vec::new());
    if axes.is_empty() {
        return refuse("needs an axis".into());
    } else if !lens.is_empty() && lens.len() != axes.len() {
        let given = lens.len();
        return refuse(format!(
            "takes one length for each of the axes {:?}, but got {given}",
            &axes[..]
        ));
    }
    for (position, &axis) in axes.iter().enumerate() {
        let kind = match kind {
            Kind::FromReal if position + 1 < axes.len() => Kind::Forward,
            Kind::ToReal if position + 1 < axes.len() => Kind::Inverse,
            _ => kind,
        };
        let size = shape[axis];
        let len = match lens.get(position) {
            Some(Some(0)) => return refuse(format!("cannot have the length 0, along axis {axis}")),
            Some(given) => given.unwrap_or(size),
            None if kind == Kind::ToReal && size == 1 => {
                return refuse(format!(
                    "to real numbers needs a length, since axis {axis} has only one point"
                ));
            }
            None if kind == Kind::ToReal => size.saturating_sub(1).saturating_mul(2),
            None => size,
        };
        if len == 0 {
            return refuse(format!("needs a point, but axis {axis} is empty"));
        }
        let most = if len.is_power_of_two() { MAX_LEN } else { MAX_LEN / 2 };
        Error::check_limit("points in a Fourier transform", len as u64, most as u64)?;
        shape[axis] = if kind == Kind::FromReal { len / 2 + 1 } else { len };
        steps.push(Step { kind, axis, len, result: shape[axis] });
    }
    if kind != Kind::ToReal {
        steps.reverse();
    }
    Ok((steps, shape))
}

/// A transform, as a term. `lens` is empty for NumPy's default lengths. Otherwise it has an entry for each
/// axis, where `None` stands for that axis's size.
pub(crate) fn term(
    x: &Dynamic,
    kind: Kind,
    axes: &Axes,
    lens: &[Option<usize>],
    norm: Norm,
) -> Result<Dynamic> {
    if kind == Kind::FromReal && x.is_complex() {
        return Err(Error::invalid("`rfft` takes real numbers; `fft` takes complex ones"));
    }
    let (steps, shape) = steps(kind, x.shape()?, axes, lens)?;
    let axes = axes.of(x.shape()?)?;
    let len = |axis| steps.iter().find(|step| step.axis == axis).map(|step| step.len);
    let lens = Vec::from_iter(axes.iter().copied().filter_map(len));

    let (name, norm) = (KINDS[kind as usize].0, Norm::NAMES[norm as usize].0);
    let mut arguments = Arguments::new().input(x.re());
    if x.is_complex() {
        arguments = arguments.input(x.im());
    }
    let arguments =
        arguments.set("kind", name).set("axis", &axes[..]).set("n", &lens[..]).set("norm", norm);
    let ty = widened(mean_type(x.ty()));
    if kind == Kind::ToReal {
        return Ok(Expr::operation(&OF_PLANES, arguments, ty, &shape));
    }
    let planes = Expr::operation(&OF_PLANES, arguments, ty, &[&[2], &shape[..]].concat());
    Ok(Expr::complex(planes.index_axis(0, 0), planes.index_axis(0, 1)))
}

/// Plans a named operation, whose complex arrays have the two parts along their last axis.
fn of_pairs(plan: &mut Plan<'_>, kind: Kind) -> Result<()> {
    let is_real = kind == Kind::FromReal || plan.number("real")? == Some(true);
    match plan.shape(0) {
        shape @ [_, ..] if is_real => fft(plan, kind, shape, [Format::Real, Format::Pairs]),
        [shape @ .., 2] if !shape.is_empty() => fft(plan, kind, shape, [Format::Pairs; 2]),
        given => {
            let wanted = if is_real { "[.., n]" } else { "[.., n, 2], or [.., n] with real=true" };
            Err(plan.error(format_args!("takes `x` of shape {wanted}, not {given:?}")))
        }
    }
}

fn of_planes(plan: &mut Plan<'_>) -> Result<()> {
    let kind = plan.choice("kind", &KINDS)?.unwrap_or(Kind::Forward);
    let format = if plan.input_count() == 2 { Format::Planes } else { Format::Real };
    fft(plan, kind, plan.shape(0), [format, Format::Planes])
}

/// Plans the transform of an array of points with this `shape`, in the format `from`. If the result is
/// complex, it has the format `to`.
fn fft(plan: &mut Plan<'_>, kind: Kind, shape: &[usize], [from, to]: [Format; 2]) -> Result<()> {
    let axes = plan.axes("axis")?.unwrap_or((-1).into());
    let lens = Vec::from_iter(plan.sizes("n")?.into_iter().flatten().map(Some));
    let norm = plan.choice("norm", &Norm::NAMES)?.unwrap_or(Norm::Backward);
    let (steps, result) = steps(kind, shape, &axes, &lens)
        .map_err(|error| plan.error(format_args!("cannot run, since {error}")))?;
    let ty = plan.output_type(widened(mean_type(plan.ty(0))), Type::is_float)?;
    let to = if kind == Kind::ToReal { Format::Real } else { to };
    let result = match to {
        Format::Pairs => [&result[..], &[2]].concat(),
        Format::Planes => [&[2], &result[..]].concat(),
        Format::Real => result,
    };
    let y = plan.output(ty, &result)?;
    if y.is_empty() || plan.len(0) == 0 {
        plan.fill(y, 0);
        return Ok(());
    }
    with_type!(ty, T in [f32, f64] => each_axis::<T>(plan, &steps, shape, norm, [from, to], y))
}

/// Plans the `steps` in turn. Between them the array is in scratch memory, as planes.
fn each_axis<T: Float>(
    plan: &mut Plan<'_>,
    steps: &[Step],
    shape: &[usize],
    norm: Norm,
    [mut from, last]: [Format; 2],
    y: SliceMut<'_, Untyped>,
) -> Result<()> {
    let mut latest = None;
    let given = if plan.ty(0) == T::TYPE {
        Some([plan.input(0)?.typed()?, plan.input(plan.input_count() - 1)?.typed()?])
    } else {
        // Only real numbers and pairs can have another type, so there is one input.
        let copy = latest.insert(plan.scratch::<T>(plan.len(0))?);
        plan.eval(copy, plan.expr(0))?;
        None
    };
    let (y, mut shape) = (y.typed::<T>()?, shape.to_vec());
    for (position, &Step { kind, axis, len, result }) in steps.iter().enumerate() {
        let is_last = position + 1 == steps.len();
        let is_inverse = matches!(kind, Kind::Inverse | Kind::ToReal);
        let divisor = match (norm, is_inverse) {
            (Norm::Ortho, _) => (len as f64).sqrt(),
            (Norm::Backward, true) | (Norm::Forward, false) => len as f64,
            _ => 1.0,
        };
        let (used, real_len, twice) =
            if kind == Kind::ToReal { (len / 2 + 1, len, 2.0) } else { (len, 0, 1.0) };
        // Rounding would leave imaginary parts where a real signal's spectrum has none. For a power of
        // two it does not, since those points only meet factors of 1.
        let needs_clearing = from == Format::Real && !len.is_power_of_two();
        let to = if is_last { last } else { Format::Planes };
        let transform = Transform {
            rows: shape[..axis].iter().product(),
            len,
            inner: shape[axis + 1..].iter().product(),
            input: Side { len: used.min(shape[axis]), real_len, ..Side::plain(from, shape[axis]) },
            output: Side {
                real_len: if needs_clearing { len } else { 0 },
                ..Side::plain(to, result)
            },
            conjugates: [is_inverse; 2],
            scale: twice / divisor,
        };
        let mut next = (!is_last).then(|| transform.scratch(plan, result, to)).transpose()?;
        let x = match &latest {
            Some(latest) => parts(latest, from)?,
            None => given.expect("the input is one or the other"),
        };
        transform.plan(plan, x, next.as_mut().map_or(&mut *y, Buffer::as_mut_slice))?;
        (latest, from, shape[axis]) = (next, to, result);
    }
    Ok(())
}
