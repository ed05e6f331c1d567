//! The functions of `numpy.fft`.

use gpubridge_ir::Type;

use crate::error::Problem;
use crate::item::{Item, non_negative};
use crate::machine::{Failure, Machine};
use crate::{Dtype, Operation};

/// A kind of Fourier transform.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// `fft`.
    Forward,
    /// `ifft`.
    Inverse,
    /// `rfft`.
    FromReal,
    /// `irfft`.
    ToReal,
}

/// Which direction of a Fourier transform divides by the number of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Norm {
    /// The inverse.
    Backward,
    /// Both, by its square root.
    Ortho,
    /// The forward one.
    Forward,
}

impl Norm {
    /// NumPy's name for each, in the order of their declaration.
    pub const NAMES: [(&str, Self); 3] =
        [("backward", Self::Backward), ("ortho", Self::Ortho), ("forward", Self::Forward)];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|known| known.0 == name).map(|known| known.1)
    }
}

impl Machine<'_> {
    /// The arguments are the array, the lengths, the axes and the norm. Unless the function `is_nd`, there
    /// is one length and one axis.
    pub(crate) fn fourier(
        &mut self,
        transform: Transform,
        is_nd: bool,
        args: &[Item],
    ) -> Result<Item, Failure> {
        let (lens, axes) = if is_nd {
            let lens = args[1].optional("`s`", Item::integers)?;
            let last = lens.as_ref().map(|lens| Vec::from_iter(-(lens.len() as isize)..0));
            // A length of −1 keeps that of the axis.
            let len = |len| (len != -1).then(|| non_negative(len, "a length")).transpose();
            let lens = lens.into_iter().flatten().map(len).collect::<Result<_, _>>()?;
            (lens, args[2].optional("`axes`", Item::integers)?.or(last))
        } else {
            let len = args[1].optional("`n`", Item::count)?;
            (Vec::from_iter(len.map(Some)), Some(vec![args[2].integer("`axis`")?]))
        };
        let norm = match &args[3] {
            Item::None => Norm::Backward,
            &Item::Norm(norm) => norm,
            other => {
                return Err(other.mismatch("`norm`", "'backward', 'ortho' or 'forward'").into());
            }
        };
        let x = self.array(&args[0])?;
        let part = x.dtype.part();
        let dtype = match transform {
            Transform::FromReal if x.dtype.is_complex() => {
                let problem = Problem::new(format!("a real transform cannot take {}", x.dtype));
                return Err(problem.hint("`fft` takes complex numbers").into());
            }
            Transform::ToReal if part.is_half() || part.is_float() => part.into(),
            Transform::ToReal => Type::F64.into(),
            _ if part.is_half() || part == Type::F32 => Dtype::Complex(Type::F32),
            _ => Dtype::Complex(Type::F64),
        };
        Ok(self.step(Operation::Fourier { transform, axes, lens, norm }, &[x], dtype).into())
    }
}
