//! Branches, calls, barriers and warp collectives.

use super::line::WORDS;
use super::memory::update;
use super::{Decoder, Frame, Line, Place, Result, Scope, Symbol};
use crate::footprint::Touch;
use crate::program::{Access, Collective, Guard, Op, Reg, Shuffle, Vote};
use crate::ptx::{Function, Operand, Space, Type};

const MAX_CALL_DEPTH: usize = 32;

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

    pub(super) fn call(&mut self, mut line: Line<'a>) -> Result {
        line.flag("uni");
        line.finish()?;
        let (results, name, arguments) = match line.operands {
            [Operand::Name(name)] => (&[][..], *name, &[][..]),
            [Operand::Name(name), Operand::List(arguments)] => (&[][..], *name, &arguments[..]),
            [Operand::List(results), Operand::Name(name)] => (&results[..], *name, &[][..]),
            [Operand::List(results), Operand::Name(name), Operand::List(arguments)] => {
                (&results[..], *name, &arguments[..])
            }
            _ => return Err("only direct calls are supported".into()),
        };
        let named = |function: &&Function<'_>| function.name == name && !function.is_kernel;
        let declared = self.frame.module.functions.iter().find(named);
        let declared = declared.ok_or_else(|| format!("unknown function `{name}`"))?;
        let definition =
            std::iter::once(self.frame.module).chain(self.unit.modules).find_map(|module| {
                Some((module, module.functions.iter().filter(named).find(|f| f.body.is_some())?))
            });
        let function = definition.map_or(declared, |(_, function)| function);
        let mismatch = || format!("the `.param` arguments do not match `{name}`");
        if (results.len(), arguments.len()) != (function.results.len(), function.params.len()) {
            return Err(mismatch());
        }
        let (mut scope, mut places) = (Scope::default(), Vec::new());
        for (actual, formal) in
            results.iter().chain(arguments).zip(function.results.iter().chain(&function.params))
        {
            let fits =
                |place: &Place| place.declared == Space::Param && Some(place.bytes) == formal.bytes;
            let place = self.place(actual).filter(fits).ok_or_else(mismatch)?;
            scope.names.insert(formal.name, Symbol::Variable(place));
            places.push(place);
        }
        let Some((module, function)) = definition else { return self.system_call(name, &places) };
        let is_callee = |frame: &Frame<'a>| std::ptr::eq(frame.function, function);
        let recursive = self.callers.iter().chain([&self.frame]).any(is_callee);
        if self.callers.len() == MAX_CALL_DEPTH || recursive {
            return Err(format!("`{name}` is recursive or called too deeply"));
        }
        let end = self.new_label();
        if let Some(guard) = self.guard {
            self.guard = Some(Guard { negated: !guard.negated, ..guard });
            self.emit(Op::Branch { target: end, uniform: false });
        }
        let callee = Frame { module, function, scopes: vec![scope], end };
        self.callers.push(std::mem::replace(&mut self.frame, callee));
        let source = self.source.take();
        self.body()?;
        self.source = source;
        self.frame = self.callers.pop().expect("pushed above");
        Ok(())
    }

    /// The functions that the driver supplies.
    fn system_call(&mut self, name: &str, places: &[Place]) -> Result {
        match (name, places) {
            ("vprintf", &[result, format, arguments]) => {
                let format = self.argument(format, Type::U64);
                let arguments = self.argument(arguments, Type::U64);
                let dst = self.temporary(Type::S32);
                self.emit(Op::Print { dst, format, arguments });
                let access = self.parameter(result, Type::S32, Touch::Write);
                self.emit(Op::Store { access, src: vec![dst] });
            }
            ("__assertfail", &[message, file, line, _function, _char_size]) => {
                let (message, file) =
                    (self.argument(message, Type::U64), self.argument(file, Type::U64));
                let line = self.argument(line, Type::U32);
                self.emit(Op::AssertFailed { message, file, line });
            }
            _ => return Err(format!("unresolved external function `{name}`")),
        }
        Ok(())
    }

    fn parameter(&mut self, place: Place, ty: Type, touch: Touch) -> Access {
        Access { space: place.space, base: self.constant(place.address), offset: 0, ty, touch }
    }

    fn argument(&mut self, place: Place, ty: Type) -> Reg {
        let (access, value) = (self.parameter(place, ty, Touch::Read), self.temporary(ty));
        self.emit(Op::Load { access, dst: vec![value] });
        value
    }
}
