//! `mov` and `cvt`.

use super::float::{Mode, ROUNDINGS};
use super::line::{BITS, BYTES, FLOATS, HALVES, INTEGERS};
use super::{Decoder, Line, Result};
use crate::program::Reg;
use crate::ptx::{Operand, Space, Type};
use crate::softfloat::{Exact, F32, Format, Rounding};

type Integral = fn(f64) -> f64;

const INTEGRAL: [(&str, Integral); 4] =
    [("rni", f64::round_ties_even), ("rzi", f64::trunc), ("rmi", f64::floor), ("rpi", f64::ceil)];

/// The type of each of `count` parts of `whole`.
fn part_type(whole: Type, count: usize) -> Result<Type> {
    let bits =
        if matches!(count, 2 | 4) && BITS.contains(&whole) { whole.bits / count as u32 } else { 0 };
    if bits >= 8 {
        Ok(Type { bits, ..whole })
    } else {
        Err(format!("{whole} has no {count} parts"))
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn mov(&mut self, line: &mut Line<'a>) -> Result {
        let ty = line.ty(&[BITS, INTEGERS, FLOATS, &[Type::PRED]])?;
        match line.exactly()? {
            [Operand::Vector(parts), whole] => {
                let (part, whole) = (part_type(ty, parts.len())?, self.source(whole, ty)?);
                let parts = self.vector(parts, part, false, Self::target_or_sink)?;
                for (shift, dst) in (0..).step_by(part.bits as usize).zip(parts) {
                    self.compute(dst, [whole], move |[whole]| whole >> shift);
                }
            }
            [whole, Operand::Vector(parts)] => {
                let part = part_type(ty, parts.len())?;
                let mut src = [Reg::ZERO; 4];
                src[..parts.len()].copy_from_slice(&self.vector(
                    parts,
                    part,
                    false,
                    Self::value,
                )?);
                let dst = self.target(whole, ty, false)?;
                self.compute(dst, src, move |parts| {
                    parts.iter().rfold(0, |high, low| high << part.bits | low)
                });
            }
            [dst, src] => {
                let src = match self.place(src) {
                    Some(place) => {
                        let short =
                            matches!(place.space, Space::Shared | Space::Local | Space::Param);
                        if !(ty.accepts(Type::U64, false) || short && ty.accepts(Type::U32, false))
                        {
                            return Err(format!("the address does not fit {ty}"));
                        }
                        self.constant(place.address)
                    }
                    None => self.any_source(src, ty, false)?,
                };
                let dst = self.target(dst, ty, false)?;
                self.compute(dst, [src], |[value]| value);
            }
        }
        Ok(())
    }

    pub(super) fn cvt(&mut self, line: &mut Line<'a>) -> Result {
        let to = line.ty(&[BYTES, INTEGERS, FLOATS, HALVES])?;
        let from = line.ty(&[BYTES, INTEGERS, FLOATS, &[Type::F16, Type::BF16]])?;
        match (to, from) {
            (Type::BF16 | Type::BF16X2 | Type::F16X2, Type::F32) => self.require(70, 80)?,
            (Type::F32, Type::BF16) => self.require(71, 80)?,
            _ if to.is_packed() => return Err(format!("does not take {from}")),
            (Type::BF16, _) | (_, Type::BF16) => self.require(78, 90)?,
            _ => {}
        }
        let flush = (to == Type::F32 || from == Type::F32) && !to.is_packed() && line.flag("ftz");
        let saturate = ![to, from].contains(&Type::BF16) && !to.is_packed() && line.flag("sat");
        let mode = |format: Format| Mode { format, flush: flush && format == F32, saturate };
        let (input, output) = (from.format().map(mode), to.format().map(mode));
        let needs_rounding = || "needs a rounding mode".to_string();
        if let (Some(output), true) = (output, to.is_packed()) {
            let rounding = line.choice(&ROUNDINGS[..2]).ok_or_else(needs_rounding)?;
            let narrow = move |bits| output.format.narrow(F32.widen(bits), rounding);
            return self
                .map(line, to, [from; 2], move |[high, low]| narrow(high) << 16 | narrow(low));
        }
        let [dst, src] = line.exactly()?;
        let (src, dst) = ([self.any_source(src, from, true)?], self.target(dst, to, true)?);
        match (input, output) {
            (None, None) if saturate => {
                let extremes =
                    [i128::MIN, i128::MAX].map(|limit| from.integer(from.saturate(limit)));
                if extremes.iter().all(|&value| to.integer(to.saturate(value)) == value) {
                    return Err("cannot saturate".into());
                }
                self.compute(dst, src, move |[a]| to.saturate(from.integer(a)));
            }
            (None, None) => self.compute(dst, src, move |[a]| to.extend(from.extend(a))),
            (None, Some(output)) => {
                let rounding = line.choice(&ROUNDINGS).ok_or_else(needs_rounding)?;
                self.compute(dst, src, move |[a]| {
                    output.finish(match i32::try_from(from.integer(a)) {
                        Ok(small) => output.format.narrow(small.into(), rounding),
                        Err(_) => output.format.round(Exact::integer(from.integer(a)), rounding),
                    })
                });
            }
            (Some(input), None) => {
                let integral = line.choice(&INTEGRAL).ok_or("needs .rni, .rzi, .rmi or .rpi")?;
                let nan = to.extend(u64::from(from == Type::F64 || to.bits == 64) << (to.bits - 1));
                self.compute(dst, src, move |[a]| match input.read(a & from.mask()) {
                    value if value.is_nan() => nan,
                    value => to.saturate(integral(value) as i128),
                });
            }
            (Some(input), Some(output)) => {
                let integral = if to == from { line.choice(&INTEGRAL) } else { None };
                let rounding = match to != from && to.bits <= from.bits {
                    true => line.choice(&ROUNDINGS).ok_or_else(needs_rounding)?,
                    false => Rounding::Nearest,
                };
                self.compute(dst, src, move |[a]| {
                    let value = input.read(a & from.mask());
                    output.finish(
                        output.format.narrow(integral.map_or(value, |f| f(value)), rounding),
                    )
                });
            }
        }
        Ok(())
    }
}
