//! Comparison and selection.

use super::float::Mode;
use super::line::{BITS, FLOATS, INTEGERS};
use super::{Decoder, Line, Result};
use crate::program::{Op, Reg};
use crate::ptx::{Kind, Type};
use crate::softfloat::{BF16, F16, F32};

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
            "set" => line.ty(&[&[Type::U32, Type::S32, Type::F32]])?,
            _ => Type::PRED,
        };
        let halves: &[Type] = if result == Type::PRED { &[Type::F16, Type::BF16] } else { &[] };
        let ty = line.ty(&[BITS, INTEGERS, FLOATS, halves])?;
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
        let (dst, inverse) = self.target_pair(dst, result)?;
        let plain = result == Type::PRED && combine.is_none() && inverse == Reg::SINK;
        let compared = if plain { dst } else { self.temporary(Type::PRED) };
        match ty.format() {
            Some(format) => {
                match format {
                    F16 => self.require(42, 53)?,
                    BF16 => self.require(78, 90)?,
                    _ => {}
                }
                let flush = matches!(format, F16 | F32) && line.flag("ftz");
                let mode = Mode { format, flush, saturate: false };
                self.compute(compared, src, move |[a, b]| {
                    holds(outcomes, mode.read(a), mode.read(b))
                });
            }
            None => {
                let bias = u64::from(ty.kind == Kind::Signed) << (ty.bits - 1);
                self.compute(compared, src, move |[a, b]| holds(outcomes, a ^ bias, b ^ bias));
            }
        }
        if !plain {
            let table: u64 = combine.unwrap_or(0b1010);
            let truth = if result == Type::F32 { 1f32.to_bits().into() } else { u64::MAX };
            let src = [compared, self.snapshot(other)];
            if let Some(mut guard) = self.guard.take() {
                guard.predicate = self.snapshot(guard.predicate);
                self.guard = Some(guard);
            }
            self.compute(dst, src, move |[p, c]| truth * (table >> ((p + 2 * c) & 3) & 1));
            self.compute(inverse, src, move |[p, c]| table >> (((p ^ 1) + 2 * c) & 3) & 1);
        }
        Ok(())
    }

    pub(super) fn select(&mut self, line: &mut Line<'a>) -> Result {
        let ty = line.ty(&[BITS, INTEGERS, FLOATS])?;
        let (dst, [a, b, condition]) = self.signature(line, ty, [ty, ty, Type::PRED])?;
        self.emit(Op::Select { dst, src: [a, b], condition });
        Ok(())
    }
}
