//! Patterns, and `match`.

use crate::ir::{BinaryOp, Comparison, Value};

use super::items::Item;
use super::{Stage, Staged, Stop};
use crate::lang::support::{Arm, Pat};

/// The most arms that nest. The IR limits nesting, so those before them jump out of a block.
const LONGEST_CHAIN: usize = 8;

impl Stage {
    /// Gives the variables of `pat` copies of their parts of `item`.
    pub(super) fn bind(&mut self, pat: &'static Pat, item: Item) -> Staged<()> {
        match *pat {
            Pat::Bind { local, name, mutable, inner } => {
                let value = self.load(&item);
                let place = self.settle(name, value, mutable)?;
                let mut locals = self.frame.locals.borrow_mut();
                let len = locals.len().max(local + 1);
                locals.resize(len, Item::UNIT);
                locals[local] = place;
                drop(locals);
                self.bind(inner, item)
            }
            Pat::Deref(inner) => match item {
                Item::Ref(place) => self.bind(inner, *place),
                _ => self.overloaded(),
            },
            Pat::Fields(fields) => fields.iter().try_for_each(|(name, pat)| {
                let field = self.field(item.clone(), name)?;
                // The parts of what is borrowed are borrowed too.
                self.bind(pat, if matches!(item, Item::Ref(_)) { field.borrowed() } else { field })
            }),
            Pat::Any | Pat::Equal(_) | Pat::Range(_) | Pat::Or(_) => Ok(()),
        }
    }

    /// Whether `item` matches `pat`.
    fn test(&mut self, pat: &'static Pat, item: &Item) -> Staged<Value> {
        Ok(match *pat {
            Pat::Any => self.b.constant(true),
            Pat::Bind { inner, .. } | Pat::Deref(inner) => self.test(inner, item)?,
            Pat::Equal(constant) => {
                let (value, constant) = (self.number(item.clone())?, self.scalar(constant)?);
                self.compare(Comparison::Eq, value, constant)
            }
            Pat::Range(ref range) => {
                let (value, bounds) = (self.number(item.clone())?, self.bounds(range)?);
                self.contains(bounds, range.inclusive, value)
            }
            Pat::Or(cases) => cases.iter().try_fold(self.b.constant(false), |any, case| {
                self.test(case, item).map(|matches| self.b.binary(BinaryOp::Or, any, matches))
            })?,
            Pat::Fields(fields) => {
                let mut all = self.b.constant(true);
                for (name, pat) in fields {
                    let matches =
                        self.field(item.clone(), name).and_then(|f| self.test(pat, &f))?;
                    all = self.b.binary(BinaryOp::And, all, matches);
                }
                all
            }
        })
    }

    /// `match`. Short ones are a chain of `if` and `else`, which folds on a constant.
    pub(super) fn choose(&mut self, item: &Item, arms: &'static [Arm]) -> Staged {
        let item = &self.load(item);
        match arms {
            [] => Err(Stop::Diverged),
            // Rust has checked that the last arm takes whatever is left.
            [last] => self.bind(&last.pattern, item.clone()).and_then(|()| self.value(&last.body)),
            [arm, rest @ ..] if arms.len() <= LONGEST_CHAIN => {
                let matches = self.enter(arm, item)?;
                self.branch(
                    matches,
                    |stage| stage.value(&arm.body),
                    |stage| stage.choose(item, rest),
                )
            }
            _ => self.labelled(None, |stage| {
                let (first, rest) = arms.split_at(arms.len() - LONGEST_CHAIN);
                for arm in first {
                    let matches = stage.enter(arm, item)?;
                    let taken = |stage: &mut Self| {
                        stage.value(&arm.body).and_then(|value| stage.leave(None, &value))
                    };
                    stage.branch(matches, taken, |_| Ok(Item::UNIT))?;
                }
                stage.choose(item, rest)
            }),
        }
    }

    /// Binds the variables of `arm`, and gives whether it is taken.
    fn enter(&mut self, arm: &'static Arm, item: &Item) -> Staged<Value> {
        self.bind(&arm.pattern, item.clone())?;
        let matches = self.test(&arm.pattern, item)?;
        let Some(guard) = arm.guard else { return Ok(matches) };
        let no = Item::Value(self.b.constant(false));
        self.branch(matches, |stage| stage.value(guard), |_| Ok(no)).and_then(|it| self.number(it))
    }
}
