//! Comparison and selection.

use super::float::Mode;
use super::line::{BITS, FLOATS, HALVES, INTEGERS};
use super::{Decoder, Line, Result};
use crate::program::{Op, Reg};
use crate::ptx::{Kind, Type};
use crate::softfloat::{BF16, F16, F32, Rounding};

// A comparison is the set of outcomes for which it holds.
const LT: u64 = 1;
const EQ: u64 = 2;
const GT: u64 = 4;
const NAN: u64 = 8;

#[rustfmt::skip]
const ORDERED: [(&str, u64); 6] =
    [("eq", EQ), ("ne", LT | GT), ("lt", LT), ("le", LT | EQ), ("gt", GT), ("ge", GT | EQ)];
const UNSIGNED: [(&str, u64); 4] = [("lo", LT), ("ls", LT | EQ), ("hi", GT), ("hs", GT | EQ)];
#[rustfmt::skip]
const UNORDERED: [(&str, u64); 8] = [
    ("equ", NAN | EQ), ("neu", NAN | LT | GT), ("ltu", NAN | LT), ("leu", NAN | LT | EQ),
    ("gtu", NAN | GT), ("geu", NAN | GT | EQ), ("num", LT | EQ | GT), ("nan", NAN),
];

#[inline]
fn holds<T: PartialOrd>(outcomes: u64, a: T, b: T) -> u64 {
    let outcome = (u64::from(a < b) * LT) | (u64::from(a == b) * EQ) | (u64::from(a > b) * GT);
    (outcomes & if outcome == 0 { NAN } else { outcome } != 0).into()
}

impl<'a> Decoder<'a> {
    pub(super) fn compare(&mut self, line: &mut Line<'a>) -> Result {
        let result = match line.name {
            "set" => line.ty(&[&[
                Type::U32,
                Type::S32,
                Type::F32,
                Type::F16,
                Type::F16X2,
                Type::BF16X2,
            ]])?,
            _ => Type::PRED,
        };
        let ty = match result {
            Type::PRED => line.ty(&[BITS, INTEGERS, FLOATS, HALVES])?,
            Type::F32 => line.ty(&[BITS, INTEGERS, FLOATS])?,
            _ if result.is_half() => line.ty(&[&[result]])?,
            _ => line.ty(&[BITS, INTEGERS, FLOATS, &[Type::F16X2, Type::BF16X2]])?,
        };
        let outcomes = match ty.kind {
            Kind::Bits => line.choice(&ORDERED[..2]),
            Kind::Unsigned => line.choice(&ORDERED).or_else(|| line.choice(&UNSIGNED)),
            Kind::Float(_) => line.choice(&ORDERED).or_else(|| line.choice(&UNORDERED)),
            _ => line.choice(&ORDERED),
        };
        let outcomes = outcomes.ok_or_else(|| format!("needs a comparison that suits {ty}"))?;
        // Truth tables, indexed by the comparison plus twice the third operand.
        let combine = line.choice(&[("and", 0b1000), ("or", 0b1110), ("xor", 0b0110)]);
        let (dst, a, b, other) = match combine {
            Some(_) => line.exactly().map(|[dst, a, b, c]| (dst, a, b, Some(c)))?,
            None => line.exactly().map(|[dst, a, b]| (dst, a, b, None))?,
        };
        let src = [self.source(a, ty)?, self.source(b, ty)?];
        let other = other.map_or(Ok(Reg::ZERO), |other| self.source(other, Type::PRED))?;
        let (dst, second) = match result {
            Type::PRED if ty.bits != 16 || !ty.is_half() => self.target_pair(dst, result)?,
            _ => (self.target(dst, result, false)?, Reg::SINK),
        };
        // Bit 0 is the comparison. Bit 1 is its inverse, or for pairs that of the upper halves.
        let plain = result == Type::PRED && combine.is_none() && second == Reg::SINK;
        let compared = if plain { dst } else { self.temporary(Type::B8) };
        if let Some(format) = ty.format() {
            match format {
                F16 => self.require(
                    if result.format().is_some() || result == Type::PRED { 42 } else { 65 },
                    53,
                )?,
                BF16 => self.require(78, 90)?,
                _ => {}
            }
            let flush = matches!(format, F16 | F32) && line.flag("ftz");
            let mode = Mode { format, flush, saturate: false };
            let test = move |a, b| holds(outcomes, mode.read(a), mode.read(b));
            if ty.is_packed() {
                self.compute(compared, src, move |[a, b]| {
                    test(a & 0xffff, b & 0xffff) | test(a >> 16, b >> 16) << 1
                });
            } else {
                self.compute(compared, src, move |[a, b]| 2 - test(a, b));
            }
        } else {
            let bias = u64::from(ty.kind == Kind::Signed) << (ty.bits - 1);
            self.compute(compared, src, move |[a, b]| 2 - holds(outcomes, a ^ bias, b ^ bias));
        }
        if plain {
            return Ok(());
        }
        let table: u64 = combine.unwrap_or(0b1010);
        let combined = move |bit: u64, other: u64| table >> ((bit & 1) + 2 * (other & 1)) & 1;
        let truth =
            result.format().map_or(u64::MAX, |format| format.narrow(1.0, Rounding::Nearest));
        let (low, high) = if ty.is_packed() { (truth & 0xffff, truth << 16) } else { (truth, 0) };
        let src = [compared, self.snapshot(other)];
        if let Some(mut guard) = self.guard.take() {
            guard.predicate = self.snapshot(guard.predicate);
            self.guard = Some(guard);
        }
        self.compute(dst, src, move |[p, c]| (combined(p, c) * low) | (combined(p >> 1, c) * high));
        self.compute(second, src, move |[p, c]| combined(p >> 1, c));
        Ok(())
    }

    pub(super) fn select(&mut self, line: &mut Line<'a>) -> Result {
        let ty = line.ty(&[BITS, INTEGERS, FLOATS])?;
        let (dst, [a, b, condition]) = self.signature(line, ty, [ty, ty, Type::PRED])?;
        self.emit(Op::Select { dst, src: [a, b], condition });
        Ok(())
    }
}
