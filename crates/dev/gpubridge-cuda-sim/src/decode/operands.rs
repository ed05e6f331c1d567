//! Names, literals and their types.

use super::{Decoder, Line, Place, Result, Symbol};
use crate::program::{Guard, Op, Reg, Register, Special};
use crate::ptx::{Kind, Operand, Space, Type};
use crate::softfloat::{F32, Rounding};

/// The bits of a literal, if it suits the type.
pub(crate) fn literal(operand: &Operand<'_>, ty: Type) -> Option<u64> {
    match (operand, ty) {
        (&Operand::Integer(value), Type::PRED) => Some((value != 0).into()),
        (&Operand::Integer(value), _) if ty.format().is_none() => Some(value & ty.mask()),
        (&Operand::Single(bits), Type::F32 | Type::B32) => Some(bits.into()),
        (&Operand::Double(bits), Type::F64 | Type::B64) => Some(bits),
        (&Operand::Double(bits), Type::F32) => {
            Some(F32.narrow(f64::from_bits(bits), Rounding::Nearest))
        }
        _ => None,
    }
}

fn special(name: &str) -> Option<Special> {
    if let Some((vector, axis)) = name.split_once('.') {
        let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
        return match vector {
            "%tid" => Some(Special::Thread(axis)),
            "%ntid" => Some(Special::BlockSize(axis)),
            "%ctaid" => Some(Special::Block(axis)),
            "%nctaid" => Some(Special::GridSize(axis)),
            _ => None,
        };
    }
    match name {
        "%laneid" => Some(Special::Lane),
        "%warpid" => Some(Special::Warp),
        "%lanemask_lt" => Some(Special::LaneMask([true, false, false])),
        "%lanemask_le" => Some(Special::LaneMask([true, true, false])),
        "%lanemask_eq" => Some(Special::LaneMask([false, true, false])),
        "%lanemask_ge" => Some(Special::LaneMask([false, true, true])),
        "%lanemask_gt" => Some(Special::LaneMask([false, false, true])),
        "%dynamic_smem_size" => Some(Special::DynamicShared),
        _ => None,
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn register(&mut self, name: &str, ty: Type) -> Reg {
        self.kernel.registers.push(Register { name: name.into(), ty });
        self.uses.push(None);
        Reg(self.kernel.registers.len() as u32 - 1)
    }

    pub(super) fn temporary(&mut self, ty: Type) -> Reg {
        self.register("", ty)
    }

    pub(super) fn constant(&mut self, value: u64) -> Reg {
        if let Some(&register) = self.constants.get(&value) {
            return register;
        }
        let register = self.temporary(Type::B64);
        self.constants.insert(value, register);
        self.kernel.constants.push((register, value));
        register
    }

    pub(super) fn lookup(&mut self, name: &'a str) -> Result<Symbol> {
        let (prefix, digits) =
            name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        for depth in (0..self.frame.scopes.len()).rev() {
            let scope = &self.frame.scopes[depth];
            if let Some(&symbol) = scope.names.get(name) {
                return Ok(symbol);
            }
            if let Some(&(count, ty)) = scope.ranges.get(prefix)
                && digits.parse().is_ok_and(|index: u32| index < count)
            {
                let symbol = Symbol::Register(self.register(name, ty));
                self.frame.scopes[depth].names.insert(name, symbol);
                return Ok(symbol);
            }
        }
        let declared = self.frame.module.variables.iter().find(|variable| variable.name == name);
        let variable = declared.ok_or_else(|| format!("unknown symbol `{name}`"))?;
        Ok(Symbol::Variable(match self.unit.addresses.get(name) {
            Some(&(space, address)) => Place { declared: space, space, address, bytes: 0 },
            None if variable.space == Space::Shared => self.allocate(variable, Space::Shared)?,
            None => return Err(format!("`{name}` is not defined")),
        }))
    }

    pub(super) fn label(&mut self, name: &'a str) -> Result<usize> {
        match self.lookup(name)? {
            Symbol::Label(label) => Ok(label),
            _ => Err(format!("`{name}` is not a label")),
        }
    }

    /// The variable that an operand such as `table+8` names, with the offset applied.
    pub(super) fn place(&mut self, operand: &Operand<'a>) -> Option<Place> {
        let (name, offset) = match *operand {
            Operand::Name(name) => (name, 0),
            Operand::Offset(name, offset) => (name, offset),
            _ => return None,
        };
        let Symbol::Variable(place) = self.lookup(name).ok()? else { return None };
        Some(Place { address: place.address.wrapping_add(offset), ..place })
    }

    pub(super) fn named(&mut self, name: &'a str, ty: Type, wider: bool) -> Result<Reg> {
        if special(name).is_some() {
            return Err(format!("only `mov` and `cvt` can read `{name}`"));
        }
        let Symbol::Register(register) = self.lookup(name)? else {
            return Err(format!("`{name}` is not a register"));
        };
        let declared = self.kernel.registers[register.index()].ty;
        // No register is declared as bfloat, so those operands are bits of the exact size.
        if !ty.accepts(declared, wider && !ty.is_half()) {
            return Err(format!("`{name}` is {declared}, where {ty} is needed"));
        }
        let here = self.kernel.code.len();
        self.uses[register.index()].get_or_insert((here, here)).1 = here;
        Ok(register)
    }

    pub(super) fn target(&mut self, operand: &Operand<'a>, ty: Type, wider: bool) -> Result<Reg> {
        match *operand {
            Operand::Name(name) => self.named(name, ty, wider),
            _ => Err("the destination must be a register".into()),
        }
    }

    pub(super) fn target_or_sink(
        &mut self,
        operand: &Operand<'a>,
        ty: Type,
        wider: bool,
    ) -> Result<Reg> {
        if matches!(operand, Operand::Name("_")) {
            Ok(Reg::SINK)
        } else {
            self.target(operand, ty, wider)
        }
    }

    /// The elements of a vector, whose registers must agree in type.
    pub(super) fn vector(
        &mut self,
        elements: &[Operand<'a>],
        ty: Type,
        wider: bool,
        element: fn(&mut Self, &Operand<'a>, Type, bool) -> Result<Reg>,
    ) -> Result<Vec<Reg>> {
        let registers: Vec<_> = elements
            .iter()
            .map(|operand| element(self, operand, ty, wider))
            .collect::<Result<_>>()?;
        let declared = registers.iter().map(|register| &self.kernel.registers[register.index()]);
        let types =
            declared.filter(|register| !register.name.is_empty()).map(|register| register.ty);
        let agree = types.clone().all(|a| types.clone().all(|b| a.accepts(b, false)));
        if agree { Ok(registers) } else { Err("the vector's elements differ in type".into()) }
    }

    /// A destination of the form `d` or `d|p`.
    pub(super) fn target_pair(&mut self, operand: &Operand<'a>, ty: Type) -> Result<(Reg, Reg)> {
        let Operand::Pair(pair) = operand else {
            return Ok((self.target(operand, ty, false)?, Reg::SINK));
        };
        Ok((
            self.target_or_sink(&pair[0], ty, false)?,
            self.target_or_sink(&pair[1], Type::PRED, false)?,
        ))
    }

    pub(super) fn value(&mut self, operand: &Operand<'a>, ty: Type, wider: bool) -> Result<Reg> {
        match *operand {
            Operand::Name(name) => self.named(name, ty, wider),
            Operand::Not(name) if ty.kind == Kind::Predicate => {
                let (predicate, inverse) = (self.named(name, ty, false)?, self.temporary(ty));
                self.compute(inverse, [predicate], |[p]| !p);
                Ok(inverse)
            }
            _ => {
                let bits = literal(operand, ty).ok_or_else(|| format!("an operand is not {ty}"))?;
                Ok(self.constant(bits))
            }
        }
    }

    pub(super) fn source(&mut self, operand: &Operand<'a>, ty: Type) -> Result<Reg> {
        self.value(operand, ty, false)
    }

    /// A source that may also be a special register.
    pub(super) fn any_source(
        &mut self,
        operand: &Operand<'a>,
        ty: Type,
        wider: bool,
    ) -> Result<Reg> {
        let Operand::Name(name) = *operand else { return self.value(operand, ty, wider) };
        let actual = match name {
            "%clock64" | "%globaltimer" => Type::U64,
            _ if name == "%clock" || special(name).is_some() => Type::U32,
            _ => return self.value(operand, ty, wider),
        };
        if !ty.accepts(actual, wider) {
            return Err(format!("`{name}` is {actual}, where {ty} is needed"));
        }
        let register = self.temporary(actual);
        match special(name) {
            Some(special) => self.kernel.specials.push((register, special)),
            None => self.emit(Op::Clock(register)),
        }
        Ok(register)
    }

    pub(super) fn condition(&mut self, operand: &Operand<'a>) -> Result<Guard> {
        let (Operand::Name(name) | Operand::Not(name)) = *operand else {
            return Err("a guard must be a predicate".into());
        };
        let negated = matches!(operand, Operand::Not(_));
        Ok(Guard { predicate: self.named(name, Type::PRED, false)?, negated })
    }

    pub(super) fn signature<const N: usize>(
        &mut self,
        line: &Line<'a>,
        result: Type,
        types: [Type; N],
    ) -> Result<(Reg, [Reg; N])> {
        if line.operands.len() != N + 1 {
            return Err(format!("takes {} operands", N + 1));
        }
        let mut src = [Reg::ZERO; N];
        for ((register, operand), ty) in src.iter_mut().zip(&line.operands[1..]).zip(types) {
            *register = self.source(operand, ty)?;
        }
        Ok((self.target(&line.operands[0], result, false)?, src))
    }
}
