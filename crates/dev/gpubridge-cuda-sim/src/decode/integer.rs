//! Integer, logic and bit-field instructions.

use super::line::{BITS, INTEGERS, LONG_INTEGERS, SIGNED, UNKNOWN, WORDS};
use super::{Decoder, Line, Result};
use crate::program::Reg;
use crate::ptx::{Kind, Operand, Type};

/// The whole product, in two's complement.
fn product(ty: Type, a: u64, b: u64) -> u128 {
    ty.integer(a).wrapping_mul(ty.integer(b)) as u128
}

fn low_bits(count: u64) -> u64 {
    1u64.unbounded_shl(count as u32).wrapping_sub(1)
}

impl<'a> Decoder<'a> {
    pub(super) fn integer(&mut self, line: &mut Line<'a>) -> Result {
        match line.name {
            "add" | "sub" | "addc" | "subc" => self.add(line),
            "mul" | "mad" | "madc" => self.multiply(line),
            "div" | "rem" | "min" | "max" | "sad" => {
                let ty = line.ty(&[INTEGERS])?;
                let int = move |value| ty.integer(value);
                // The result of dividing by zero is unspecified; hardware gives all ones.
                match line.name {
                    "div" => self.map(line, ty, [ty; 2], move |[a, b]| {
                        int(a).checked_div(int(b)).unwrap_or(-1) as u64
                    }),
                    "rem" => self.map(line, ty, [ty; 2], move |[a, b]| {
                        int(a).checked_rem(int(b)).unwrap_or(-1) as u64
                    }),
                    "min" => self.map(line, ty, [ty; 2], move |[a, b]| int(a).min(int(b)) as u64),
                    "max" => self.map(line, ty, [ty; 2], move |[a, b]| int(a).max(int(b)) as u64),
                    _ => self.map(line, ty, [ty; 3], move |[a, b, c]| {
                        c.wrapping_add(int(a).abs_diff(int(b)) as u64)
                    }),
                }
            }
            "mul24" | "mad24" => {
                let shift = if line.one_of(&["lo", "hi"])? == "hi" { 16 } else { 0 };
                let ty = line.ty(&[&[Type::U32, Type::S32]])?;
                let part = move |a, b| (product(Type { bits: 24, ..ty }, a, b) >> shift) as u64;
                match line.name {
                    "mul24" => self.map(line, ty, [ty; 2], move |[a, b]| part(a, b)),
                    _ => self.map(line, ty, [ty; 3], move |[a, b, c]| part(a, b).wrapping_add(c)),
                }
            }
            "dp4a" => {
                self.require(50, 61)?;
                let words: &[&[Type]] = &[&[Type::U32, Type::S32]];
                let (left, right) = (line.ty(words)?, line.ty(words)?);
                let byte = |ty: Type, word: u64, at: u32| Type { bits: 8, ..ty }.extend(word >> at);
                self.map(line, left, [left; 3], move |[a, b, c]| {
                    let products =
                        [0, 8, 16, 24].map(|at| byte(left, a, at).wrapping_mul(byte(right, b, at)));
                    products.into_iter().fold(c, u64::wrapping_add)
                })
            }
            "neg" => {
                let ty = line.ty(&[SIGNED])?;
                self.map(line, ty, [ty], |[a]| a.wrapping_neg())
            }
            "abs" => {
                let ty = line.ty(&[SIGNED])?;
                self.map(line, ty, [ty], move |[a]| ty.integer(a).unsigned_abs() as u64)
            }
            "and" | "or" | "xor" | "not" => {
                let ty = line.ty(&[BITS, &[Type::PRED]])?;
                match line.name {
                    "and" => self.map(line, ty, [ty; 2], |[a, b]| a & b),
                    "or" => self.map(line, ty, [ty; 2], |[a, b]| a | b),
                    "xor" => self.map(line, ty, [ty; 2], |[a, b]| a ^ b),
                    _ => self.map(line, ty, [ty], |[a]| !a),
                }
            }
            "cnot" => {
                let ty = line.ty(&[BITS])?;
                self.map(line, ty, [ty], |[a]| (a == 0).into())
            }
            "shl" => {
                let ty = line.ty(&[BITS])?;
                self.map(line, ty, [ty, Type::U32], |[a, by]| a.unbounded_shl(by as u32))
            }
            "shr" => {
                let ty = line.ty(&[BITS, INTEGERS])?;
                self.map(line, ty, [ty, Type::U32], move |[a, by]| match ty.kind {
                    Kind::Signed => (ty.extend(a) as i64 >> by.min(63)) as u64,
                    _ => a.unbounded_shr(by as u32),
                })
            }
            _ => self.bit_field(line),
        }
    }

    fn add(&mut self, line: &mut Line<'a>) -> Result {
        let subtract = line.name.starts_with("sub");
        let (carry_in, carry_out) = (line.name.ends_with('c'), line.flag("cc"));
        if carry_in || carry_out {
            let ty = line.ty(&[LONG_INTEGERS])?;
            let (dst, [a, b]) = self.signature(line, ty, [ty; 2])?;
            self.add_with_carry(dst, [a, b], ty, [subtract, carry_in, carry_out]);
            return Ok(());
        }
        let ty = line.ty(&[INTEGERS])?;
        if ty == Type::S32 && line.flag("sat") {
            let sign = if subtract { -1 } else { 1 };
            self.map(line, ty, [ty; 2], move |[a, b]| {
                ty.saturate(ty.integer(a) + sign * ty.integer(b))
            })
        } else if subtract {
            self.map(line, ty, [ty; 2], |[a, b]| a.wrapping_sub(b))
        } else {
            self.map(line, ty, [ty; 2], |[a, b]| a.wrapping_add(b))
        }
    }

    fn add_with_carry(&mut self, dst: Reg, [a, b]: [Reg; 2], ty: Type, mode: [bool; 3]) {
        let [subtract, carry_in, carry_out] = mode;
        let src = [a, b, if carry_in { self.snapshot(self.carry) } else { Reg::ZERO }];
        let exact = move |values: [u64; 3]| {
            let [a, b, carry] = values.map(i128::from);
            if subtract { a - b - carry } else { a + b + carry }
        };
        if carry_out {
            self.compute(self.carry, src, move |values| (exact(values) >> ty.bits) as u64);
        }
        self.compute(dst, src, move |values| exact(values) as u64);
    }

    fn multiply(&mut self, line: &mut Line<'a>) -> Result {
        let part = line.one_of(&["lo", "hi", "wide"])?;
        let (carry_in, carry_out) = (line.name == "madc", line.name != "mul" && line.flag("cc"));
        let ty = line.ty(&[if carry_in || carry_out { LONG_INTEGERS } else { INTEGERS }])?;
        let result = Type { bits: ty.bits << u32::from(part == "wide"), ..ty };
        if result.bits > 64 || part == "wide" && (carry_in || carry_out) {
            return Err("cannot be .wide".into());
        }
        let (dst, src) = match line.name {
            "mul" => {
                self.signature(line, result, [ty; 2]).map(|(d, [a, b])| (d, [a, b, Reg::ZERO]))?
            }
            _ => self.signature(line, result, [ty, ty, result])?,
        };
        let shift = if part == "hi" { ty.bits } else { 0 };
        let general = move |a, b| (product(ty, a, b) >> shift) as u64;
        if carry_in || carry_out {
            let partial = self.temporary(ty);
            self.compute(partial, [src[0], src[1]], move |[a, b]| general(a, b));
            self.add_with_carry(dst, [partial, src[2]], ty, [false, carry_in, carry_out]);
        } else if part == "hi" {
            self.compute(dst, src, move |[a, b, c]| general(a, b).wrapping_add(c));
        } else {
            self.compute(dst, src, move |[a, b, c]| {
                ty.extend(a).wrapping_mul(ty.extend(b)).wrapping_add(c)
            });
        }
        Ok(())
    }

    fn bit_field(&mut self, line: &mut Line<'a>) -> Result {
        const COUNT: Type = Type::U32;
        match line.name {
            "popc" | "clz" | "brev" => {
                let ty = line.ty(&[WORDS])?;
                let unused = 64 - ty.bits;
                match line.name {
                    "popc" => self.map(line, COUNT, [ty], |[a]| a.count_ones().into()),
                    "clz" => {
                        self.map(line, COUNT, [ty], move |[a]| (a.leading_zeros() - unused).into())
                    }
                    _ => self.map(line, ty, [ty], move |[a]| a.reverse_bits() >> unused),
                }
            }
            "bfind" => {
                let (as_shift, ty) = (line.flag("shiftamt"), line.ty(&[LONG_INTEGERS])?);
                self.map(line, COUNT, [ty], move |[a]| {
                    let value = ty.integer(a);
                    let position = value.max(!value).checked_ilog2();
                    position
                        .map_or(u32::MAX, |at| if as_shift { ty.bits - 1 - at } else { at })
                        .into()
                })
            }
            "bfe" => {
                let ty = line.ty(&[LONG_INTEGERS])?;
                self.map(line, ty, [ty, COUNT, COUNT], move |[a, start, len]| {
                    let shifted = (ty.integer(a) >> (start & 0xff).min(64)) as u64;
                    match (len & 0xff).min(64) as u32 {
                        0 => 0,
                        bits => Type { bits, ..ty }.extend(shifted),
                    }
                })
            }
            "bfi" => {
                let ty = line.ty(&[WORDS])?;
                self.map(line, ty, [ty, ty, COUNT, COUNT], |[field, into, start, len]| {
                    let place = |bits: u64| bits.unbounded_shl(start as u32 & 0xff);
                    let mask = place(low_bits(len & 0xff));
                    into & !mask | place(field) & mask
                })
            }
            "shf" => {
                let left = line.one_of(&["l", "r"])? == "l";
                let clamp = line.one_of(&["clamp", "wrap"])? == "clamp";
                let ty = line.ty(&[&[Type::B32]])?;
                self.map(line, ty, [ty, ty, COUNT], move |[low, high, by]| {
                    let by = if clamp { by.min(32) } else { by & 31 };
                    (high << 32 | low) >> if left { 32 - by } else { by }
                })
            }
            "prmt" => {
                let ty = line.ty(&[&[Type::B32]])?;
                self.map(line, ty, [ty; 3], |[low, high, selectors]| {
                    let bytes = (high << 32 | low).to_le_bytes();
                    let picked = [0, 4, 8, 12].map(|at| {
                        let byte = bytes[(selectors >> at & 7) as usize];
                        if selectors >> at & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
                    });
                    u32::from_le_bytes(picked).into()
                })
            }
            "lop3" => {
                let ty = line.ty(&[&[Type::B32]])?;
                if !matches!(line.operands.last(), Some(Operand::Integer(..256))) {
                    return Err("the table must be a literal byte".into());
                }
                self.map(line, ty, [ty; 4], |[a, b, c, table]| {
                    let literal =
                        |value: u64, wanted: u64| if wanted == 0 { !value } else { value };
                    let rows = (0..8).filter(|row| table >> row & 1 == 1);
                    rows.fold(0, |any, row| {
                        any | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1)
                    })
                })
            }
            _ => Err(UNKNOWN.into()),
        }
    }
}
