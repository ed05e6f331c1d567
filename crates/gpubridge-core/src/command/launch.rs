//! A launch, and the checks of its arguments.

use std::sync::Arc;
use std::time::Duration;

use gpubridge_abstractions::ir::{Param, ParamKind};
use gpubridge_abstractions::{DeviceInfo, Error, LaunchError, Pacer, Result};

use super::{Argument, USUAL_ARGS};
use crate::compile::{Compiled, Length, Signature};
use crate::memory::Mode;

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) kernel: Arc<Compiled>,
    pub(crate) threads: [u64; 3],
    pub(crate) block: Option<[u32; 3]>,
    pub(crate) shared_bytes: u32,
    /// Whether a user launched it directly, so that a recording knows its scalars by the names of
    /// the kernel's parameters. Those of expressions and operations mean nothing to the user.
    pub(crate) is_direct: bool,
    /// See [`Grid::brief`](super::Grid::brief).
    pub(crate) is_brief: bool,
}

impl Launch {
    /// Its number of threads.
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.threads.iter().product()
    }

    /// What to expect of it with these arguments, on a device with a watchdog.
    pub(crate) fn length(&self, args: &[Argument], device: &DeviceInfo) -> Length {
        let smallest_piece = u64::from(device.compute_units.unwrap_or(1)) * Pacer::THREADS_PER_UNIT;
        match self.kernel.forecast() {
            Some(forecast) if self.count() > smallest_piece => {
                forecast.length(self.count(), sizes(args))
            }
            _ => Length::Short,
        }
    }

    /// Notes the time that it took with these arguments, for the [`length`](Self::length) of later launches.
    pub(crate) fn record_time(&self, args: &[Argument], time: Duration) {
        if let Some(forecast) = self.kernel.forecast() {
            forecast.record(self.count(), sizes(args), time);
        }
    }

    /// Puts its failure with these arguments in the user's terms.
    #[cold]
    pub(crate) fn explain(&self, error: LaunchError, args: &[Argument]) -> Error {
        let len = |param: usize| args[param].buffer().map_or(0, |(view, _)| view.len as u64);
        match (error, self.kernel.ir()) {
            (LaunchError::Other(error), _) => error,
            (LaunchError::Fault(fault), Some(kernel)) => Error::from_fault(kernel, fault, len),
            (LaunchError::Fault(fault), None) => {
                Error::Check { kernel: self.kernel.name.clone(), report: fault.to_string().into() }
            }
        }
    }
}

/// The numbers among the arguments that a loop is likely to count up to.
fn sizes(args: &[Argument]) -> impl Iterator<Item = u64> + Clone {
    args.iter().filter_map(|arg| match arg {
        Argument::Buffer(view, _) => Some(view.len as u64),
        Argument::Scalar(value, _) if value.ty().is_signed() => {
            Some(value.extended().unsigned_abs())
        }
        Argument::Scalar(value, _) => value.ty().is_unsigned().then(|| value.bits()),
    })
}

/// Checks arguments against a kernel's parameters, and sets the mode of each buffer to how the kernel
/// uses it. Generated code checks its indices against lengths in elements, so a buffer of another
/// type would be overrun.
#[inline]
pub(crate) fn bind(kernel: &str, signature: &Signature, args: &mut [Argument]) -> Result<()> {
    if args.len() != signature.params.len() {
        let (expected, found) = (signature.params.len(), args.len());
        let message = format!("kernel `{kernel}` takes {expected} arguments, but got {found}");
        return Err(Error::invalid(message));
    }
    for ((param, &reads), arg) in signature.params.iter().zip(&signature.reads).zip(args) {
        match (param.kind, &mut *arg) {
            (ParamKind::Scalar, Argument::Scalar(value, _)) if value.ty() == param.ty => {}
            (ParamKind::Input, Argument::Buffer(view, mode)) if view.ty == param.ty => {
                *mode = Mode::Read;
            }
            (ParamKind::Output, Argument::Buffer(view, mode))
                if view.ty == param.ty && mode.writes() =>
            {
                *mode = if reads { Mode::Update } else { Mode::Write };
            }
            (kind, _) => {
                let Param { name, ty, .. } = param;
                let wanted = match kind {
                    ParamKind::Scalar => format!("{ty}"),
                    ParamKind::Input => format!("&[{ty}]"),
                    ParamKind::Output => format!("&mut [{ty}]"),
                };
                return Err(Error::invalid(format!(
                    "kernel `{kernel}` takes `{name}: {wanted}`, but got {arg:?}"
                )));
            }
        }
    }
    Ok(())
}

/// Refuses an output that overlaps another argument, which generated code assumes cannot happen.
/// Borrowing does not rule that out: expressions keep views, and two views can be interleaved.
#[inline]
pub(crate) fn check_aliasing(kernel: &str, args: &[Argument]) -> Result<()> {
    let buffers = || args.iter().filter_map(Argument::buffer);
    let overlaps = if args.len() <= 2 * USUAL_ARGS {
        buffers().filter(|(_, mode)| mode.writes()).any(|(output, _)| {
            buffers().any(|(other, _)| !std::ptr::eq(other, output) && other.overlaps(output))
        })
    } else {
        // Sorted by address, each must start after the furthest end so far of all that it conflicts with.
        let used = buffers().filter(|(view, _)| view.len > 0);
        let mut ranges: Vec<_> = used.map(|(view, mode)| (view.ends(), mode.writes())).collect();
        ranges.sort_unstable();
        let (mut furthest, mut furthest_written) = ((0, 0), (0, 0));
        ranges.into_iter().any(|([start, end], writes)| {
            let overlaps = start < if writes { furthest } else { furthest_written };
            furthest = furthest.max(end);
            if writes {
                furthest_written = furthest_written.max(end);
            }
            overlaps
        })
    };
    if overlaps {
        let problem =
            format!("an output of kernel `{kernel}` overlaps an input, or another output");
        return Err(Error::invalid(problem));
    }
    Ok(())
}
