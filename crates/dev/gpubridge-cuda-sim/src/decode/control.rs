//! Branches, exits and fences.

use super::{Decoder, Line, Result};
use crate::program::Op;
use crate::ptx::{Operand, Type};

impl<'a> Decoder<'a> {
    pub(super) fn control(&mut self, line: &mut Line<'a>) -> Result {
        let op = match (line.name, line.operands) {
            ("bra", &[Operand::Name(label)]) => {
                Op::Branch { target: self.label(label)?, uniform: line.flag("uni") }
            }
            ("ret", []) => match (line.flag("uni"), self.callers.is_empty()) {
                (_, true) => Op::Exit,
                (uniform, false) => Op::Branch { target: self.frame.end, uniform },
            },
            ("exit", []) => Op::Exit,
            ("trap", []) => Op::Trap,
            ("activemask", [dst]) => {
                self.require(62, 30)?;
                let ty = line.ty(&[&[Type::B32]])?;
                Op::ActiveMask(self.target(dst, ty, false)?)
            }
            // Every access is visible at once, so fences and sleeps are only checked.
            ("membar", []) => return line.one_of(&["cta", "gl", "sys"]).map(drop),
            ("fence", []) => {
                line.word(&["sc", "acq_rel"]);
                return line.one_of(&["cta", "gpu", "sys"]).and(self.require(60, 70));
            }
            ("nanosleep", [time]) => {
                let ty = line.ty(&[&[Type::U32]])?;
                return self.source(time, ty).and(self.require(63, 70));
            }
            _ => return Err("has the wrong operands".into()),
        };
        self.emit(op);
        Ok(())
    }
}
