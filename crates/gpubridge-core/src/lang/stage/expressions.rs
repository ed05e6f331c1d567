//! Expressions. Operands are evaluated in Rust's order.

use std::rc::Rc;

use crate::ir::{BinaryOp, Comparison, MathFn, Type, UnaryOp, Value};

use super::items::Item;
use super::{Stage, Staged, Stop};
use crate::lang::support::{Expr, Hole, Message, Pat, Range};

/// The most numbers in `[x; N]`.
const LARGEST_ARRAY: usize = 1 << 16;

impl Stage {
    pub(super) fn value(&mut self, expr: &'static Expr) -> Staged {
        if let Expr::At(line, inner) = *expr {
            return self.at(line, |stage| stage.value(inner));
        }
        self.place(expr).map(|place| self.load(&place))
    }

    pub(super) fn values(&mut self, exprs: &'static [Expr]) -> Staged<Vec<Item>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn scalar(&mut self, expr: &'static Expr) -> Staged<Value> {
        self.value(expr).and_then(|item| self.number(item))
    }

    /// The place that `expr` names, or else its value.
    pub(super) fn place(&mut self, expr: &'static Expr) -> Staged {
        match *expr {
            Expr::At(line, inner) => self.at(line, |stage| stage.place(inner)),
            Expr::Local(local) => Ok(self.frame.locals.borrow()[local].clone()),
            Expr::Field(base, name) => self.place(base).and_then(|base| self.field(base, name)),
            Expr::Call(hole, args) => self.values(args).and_then(|args| self.call_hole(hole, args)),
            Expr::Method(hole, args) => self.method(hole, args),
            Expr::Apply(closure, args) => self.apply(closure, args),
            Expr::Block(statements) => self.scoped(|stage| {
                statements.iter().try_fold(Item::UNIT, |_, statement| stage.value(statement))
            }),
            Expr::Let(pat, value) => {
                self.named(pat, value).and_then(|it| self.bind(pat, it)).map(|()| Item::UNIT)
            }
            Expr::If(condition, then, otherwise) => self.conditional(condition, then, otherwise),
            Expr::Match(value, arms) => {
                self.place(value).and_then(|value| self.choose(&value, arms))
            }
            Expr::Loop(repetition) => self.repeat(repetition),
            Expr::Labelled(label, body) => self.labelled(Some(label), |stage| stage.value(body)),
            Expr::Break(label, value) => {
                self.value(value).and_then(|v| self.leave(Some(label), &v))
            }
            Expr::And(left, right) => self.logical(BinaryOp::And, left, right),
            Expr::Or(left, right) => self.logical(BinaryOp::Or, left, right),
            _ => self.operation(expr),
        }
    }

    /// The rest of [`place`](Self::place), apart so that nested calls take little stack.
    fn operation(&mut self, expr: &'static Expr) -> Staged {
        Ok(match *expr {
            Expr::Constant(hole) => match &Rc::clone(&self.frame).holes[hole] {
                Hole::Constant { data, borrowed: false, .. } => self.constant(data),
                Hole::Constant { name, data, .. } => {
                    let elements = self.constant(data);
                    self.settle(name, elements, false)?.borrowed()
                }
                _ => unreachable!("the macro pairs holes with expressions"),
            },
            Expr::Not(operand) => {
                let operand = self.scalar(operand)?;
                Item::Value(self.b.unary(UnaryOp::Not, operand))
            }
            Expr::Neg(operand, hole) if self.is_call(hole) => {
                self.value(operand).and_then(|operand| self.call_hole(hole, vec![operand]))?
            }
            Expr::Neg(operand, _) => {
                let operand = self.scalar(operand)?;
                Item::Value(self.b.unary(UnaryOp::Neg, operand))
            }
            Expr::Binary(op, left, right, hole) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                if self.is_call(hole) {
                    return self.call_hole(hole, vec![left, right]);
                }
                self.arithmetic(op, left, right)?
            }
            Expr::Update(op, place, right, hole) => {
                let (right, place) = (self.value(right)?, self.place(place)?);
                if self.is_call(hole) {
                    return self.call_hole(hole, vec![place.borrowed(), right]);
                }
                let result = self.arithmetic(op, place.clone(), right)?;
                self.store(&place, &result).map(|()| Item::UNIT)?
            }
            Expr::Compare(op, left, right) => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                Item::Value(self.compare(op, left, right))
            }
            Expr::Cast(operand, hole) => match (self.scalar(operand)?, &self.frame.holes[hole]) {
                (operand, &Hole::Type(ty)) => Item::Value(self.b.cast(ty, operand)),
                _ => unreachable!("the macro pairs holes with expressions"),
            },
            Expr::Contains(ref range, value) => {
                let (bounds, value) = (self.bounds(range)?, self.scalar(value)?);
                Item::Value(self.contains(bounds, range.inclusive, value))
            }
            Expr::Assign(place, value) => {
                let value = self.value(value)?;
                self.assign(place, value).map(|()| Item::UNIT)?
            }
            Expr::Record(fields, rest) => self.record(fields, rest)?,
            Expr::Array(elements) => Item::List(self.values(elements)?),
            Expr::Repeat(element, hole) => self.repeated(element, hole)?,
            Expr::Index(base, position) => {
                let (base, position) = (self.indexed(base)?, self.scalar(position)?);
                self.index(base, position)?
            }
            Expr::Slice(base, ref range) => self.subslice(base, range)?,
            Expr::Borrow(place, mutable) => {
                self.place(place).and_then(|it| self.settle(self.naming, it, mutable))?.borrowed()
            }
            Expr::Deref(reference) => match self.place(reference)? {
                Item::Ref(place) => *place,
                _ => return self.overloaded(),
            },
            Expr::Closure(params, body) => Item::Closure(params, body, Rc::clone(&self.frame)),
            _ => self.diagnostic(expr)?,
        })
    }

    fn diagnostic(&mut self, expr: &'static Expr) -> Staged {
        match *expr {
            Expr::Assert(condition, ref message) => {
                let condition = self.scalar(condition)?;
                if message.1.iter().all(|arg| self.is_harmless(arg)) {
                    return self.assert(condition, message);
                }
                // As in Rust, only a thread that fails evaluates the message.
                let fails = self.b.unary(UnaryOp::Not, condition);
                self.branch(fails, |stage| stage.assert(condition, message), |_| Ok(Item::UNIT))
            }
            Expr::Panic(ref message) => {
                let never = self.b.constant(false);
                self.assert(never, message)?;
                Err(Stop::Diverged)
            }
            Expr::Print(Message(format, args)) => {
                let args = self.scalars(args)?;
                self.b.print(format, &args);
                Ok(Item::UNIT)
            }
            _ => unreachable!("`place` and `operation` handle the others"),
        }
    }

    fn assert(&mut self, condition: Value, &Message(format, args): &Message) -> Staged {
        let args = self.scalars(args)?;
        self.b.assert_with(condition, format, &args);
        Ok(Item::UNIT)
    }

    fn scalars(&mut self, exprs: &'static [Expr]) -> Staged<Vec<Value>> {
        exprs.iter().map(|expr| self.scalar(expr)).collect()
    }

    /// Runs `inside`, and ends the variables that it makes unless its result may refer to them.
    pub(super) fn scoped(&mut self, inside: impl FnOnce(&mut Self) -> Staged) -> Staged {
        let vars = self.b.var_count();
        let result = inside(self)?;
        if result.numbers().is_some() {
            self.b.end_vars(vars);
        }
        Ok(result)
    }

    /// [`place`](Self::place), naming any new memory after the variable of `pat` that gets it.
    fn named(&mut self, pat: &Pat, value: &'static Expr) -> Staged {
        match (pat, value) {
            (Pat::Bind { name, .. }, _) if self.frame.file.is_some() => {
                let outer = std::mem::replace(&mut self.naming, name);
                let place = self.place(value);
                self.naming = outer;
                place
            }
            (Pat::Fields(pats), Expr::Record(fields, None)) => {
                let fields = fields.iter().map(|(key, field)| {
                    let pat = pats.iter().find(|(k, _)| k == key).map_or(&Pat::Any, |(_, pat)| pat);
                    self.named(pat, field).map(|place| (*key, self.load(&place)))
                });
                fields.collect::<Staged<Vec<_>>>().map(Item::record)
            }
            _ => self.place(value),
        }
    }

    fn assign(&mut self, place: &'static Expr, value: Item) -> Staged<()> {
        match (place, value) {
            (Expr::Record(places, _), value) => places.iter().try_for_each(|(name, place)| {
                self.field(value.clone(), name).and_then(|field| self.assign(place, field))
            }),
            (Expr::Array(places), Item::List(values)) => {
                places.iter().zip(values).try_for_each(|(place, value)| self.assign(place, value))
            }
            (_, value) => self.place(place).and_then(|place| self.store(&place, &value)),
        }
    }

    fn arithmetic(&mut self, op: BinaryOp, left: Item, right: Item) -> Staged {
        let (left, right) = (self.number(left)?, self.number(right)?);
        let ty = self.b.ty(left);
        if op == BinaryOp::Rem && ty.is_float() {
            return Ok(Item::Value(self.b.math(MathFn::Fmod, &[left, right])));
        }
        // Only a shift's count can have another type.
        let right = self.b.cast(ty, right);
        Ok(Item::Value(self.b.binary(op, left, right)))
    }

    pub(super) fn compare(&mut self, op: Comparison, left: Value, right: Value) -> Value {
        let ty = Some(self.b.ty(left)).filter(|ty| !ty.is_half()).unwrap_or(Type::F32);
        let [left, right] = [left, right].map(|operand| self.b.cast(ty, operand));
        self.b.compare(op, left, right)
    }

    pub(super) fn bounds(&mut self, range: &Range) -> Staged<[Option<Value>; 2]> {
        let start = range.start.map(|start| self.scalar(start)).transpose()?;
        Ok([start, range.end.map(|end| self.scalar(end)).transpose()?])
    }

    pub(super) fn contains(&mut self, bounds: [Option<Value>; 2], closed: bool, x: Value) -> Value {
        let ops = [Comparison::Ge, if closed { Comparison::Le } else { Comparison::Lt }];
        let mut inside = self.b.constant(true);
        for (op, bound) in ops.into_iter().zip(bounds) {
            if let Some(bound) = bound {
                let holds = self.compare(op, x, bound);
                inside = self.b.binary(BinaryOp::And, inside, holds);
            }
        }
        inside
    }

    /// The place of what is indexed. A constant array becomes a table under its own name.
    fn indexed(&mut self, base: &'static Expr) -> Staged {
        let place = self.place(base)?;
        match *base {
            Expr::Constant(hole) => match self.frame.holes[hole] {
                Hole::Constant { name, .. } => self.settle(name, place, false),
                _ => Ok(place),
            },
            _ => Ok(place),
        }
    }

    fn subslice(&mut self, base: &'static Expr, range: &Range) -> Staged {
        let array = self.indexed(base).and_then(|base| self.array(base))?;
        let [start, end] = self.bounds(range)?;
        let start = start.unwrap_or_else(|| self.b.constant(0u64));
        let end = match end {
            Some(last) if range.inclusive => self.successor(last),
            end => end.unwrap_or(array.len),
        };
        Ok(self.slice(&array, start, end))
    }

    fn record(&mut self, given: &'static [(&str, Expr)], rest: Option<&'static Expr>) -> Staged {
        let fields = given.iter().map(|(name, field)| Ok((*name, self.value(field)?)));
        let mut fields = fields.collect::<Staged<Vec<_>>>()?;
        if let Some(Item::Record(rest)) = rest.map(|rest| self.value(rest)).transpose()? {
            fields.extend(rest.into_iter().filter(|(key, _)| given.iter().all(|(k, _)| k != key)));
        }
        Ok(Item::record(fields))
    }

    fn repeated(&mut self, element: &'static Expr, hole: usize) -> Staged {
        let element = self.value(element)?;
        let Hole::Length(len) = self.frame.holes[hole] else {
            unreachable!("the macro pairs holes with expressions")
        };
        if element.numbers().map_or(1, |n| n.len().max(1)).saturating_mul(len) > LARGEST_ARRAY {
            return self
                .refuse(&format!("a local array has over {LARGEST_ARRAY} numbers; use a buffer"));
        }
        Ok(Item::List(vec![element; len]))
    }
}
