//! Barriers and warp collectives.

use super::line::WORDS;
use super::memory::update;
use super::{Decoder, Line, Result};
use crate::program::{Collective, Op, Reg, Shuffle, Vote};
use crate::ptx::{Operand, Type};

impl<'a> Decoder<'a> {
    pub(super) fn barrier(&mut self, line: &mut Line<'a>) -> Result {
        if line.name == "bar" && line.flag("warp") {
            line.one_of(&["sync"])?;
            self.require(60, 30)?;
            let [members] = line.exactly()?;
            let members = self.source(members, Type::B32)?;
            let (dst, flag, src) = (Reg::SINK, Reg::SINK, Reg::ZERO);
            self.emit(Op::Collective { kind: Collective::Sync, dst, flag, src, members });
            return Ok(());
        }
        if line.name == "barrier" {
            self.require(60, 30)?;
            line.flag("aligned");
        }
        if line.flag("cta") {
            self.require(78, 30)?;
        }
        let op = match (line.one_of(&["sync", "red"])?, line.operands) {
            ("sync", [Operand::Integer(..16)]) => {
                Op::Barrier { vote: None, dst: Reg::SINK, src: Reg::ZERO }
            }
            ("red", [dst, Operand::Integer(..16), src]) => {
                let (vote, ty) = match line.one_of(&["popc", "and", "or"])? {
                    "popc" => (Vote::Count, Type::U32),
                    "and" => (Vote::All, Type::PRED),
                    _ => (Vote::Any, Type::PRED),
                };
                line.ty(&[&[ty]])?;
                let src = self.source(src, Type::PRED)?;
                Op::Barrier { vote: Some(vote), dst: self.target(dst, ty, false)?, src }
            }
            _ => return Err("only whole blocks can wait, on a literal barrier below 16".into()),
        };
        self.emit(op);
        Ok(())
    }

    pub(super) fn collective(&mut self, line: &mut Line<'a>) -> Result {
        line.one_of(&["sync"])?;
        self.require(60, 30)?;
        let [dst, src, extra @ .., members] = line.operands else {
            return Err("has too few operands".into());
        };
        let (kind, result, ty) = match (line.name, extra) {
            ("shfl", [lane, bounds]) => {
                let mode = match line.one_of(&["up", "down", "bfly", "idx"])? {
                    "up" => Shuffle::Up,
                    "down" => Shuffle::Down,
                    "bfly" => Shuffle::Butterfly,
                    _ => Shuffle::Index,
                };
                let ty = line.ty(&[&[Type::B32]])?;
                let (lane, bounds) = (self.source(lane, ty)?, self.source(bounds, ty)?);
                (Collective::Shuffle { mode, lane, bounds }, ty, ty)
            }
            ("vote", []) => {
                let (vote, result) = match line.one_of(&["all", "any", "uni", "ballot"])? {
                    "all" => (Vote::All, Type::PRED),
                    "any" => (Vote::Any, Type::PRED),
                    "uni" => (Vote::Uniform, Type::PRED),
                    _ => (Vote::Ballot, Type::B32),
                };
                (Collective::Vote(vote), line.ty(&[&[result]])?, Type::PRED)
            }
            ("match", []) => {
                self.require(60, 70)?;
                let any = line.one_of(&["any", "all"])? == "any";
                (
                    if any { Collective::MatchAny } else { Collective::MatchAll },
                    Type::B32,
                    line.ty(&[WORDS])?,
                )
            }
            ("redux", []) => {
                self.require(70, 80)?;
                let operation = line.one_of(&["add", "min", "max", "and", "or", "xor"])?;
                let bitwise = matches!(operation, "and" | "or" | "xor");
                let ty =
                    line.ty(&[if bitwise { &[Type::B32] } else { &[Type::U32, Type::S32] }])?;
                (Collective::Reduce(update(operation, ty)), ty, ty)
            }
            _ => return Err("has the wrong number of operands".into()),
        };
        let (src, members) = (self.source(src, ty)?, self.source(members, Type::B32)?);
        let (dst, flag) = match kind {
            Collective::Shuffle { .. } | Collective::MatchAll => self.target_pair(dst, result)?,
            _ => (self.target(dst, result, false)?, Reg::SINK),
        };
        self.emit(Op::Collective { kind, dst, flag, src, members });
        Ok(())
    }
}
