//! What an expression stands for while a kernel is built.

use std::rc::Rc;

use crate::ir::{Memory, Value, Var};

use super::Frame;
use crate::lang::support::{Expr, Pat};

/// A value or a place. A value has no `Var`, `Element` or `Array`, except behind a `Ref`.
#[derive(Clone)]
pub(super) enum Item {
    Value(Value),
    Var(Var),
    Element(Memory, Value),
    /// A tuple or a struct, its fields sorted by name.
    Record(Vec<(&'static str, Item)>),
    /// An array that is in no memory, so only constants can index it.
    List(Vec<Item>),
    Array(Array),
    Ref(Box<Item>),
    Closure(&'static [Pat], &'static Expr, Rc<Frame>),
}

/// An array or a slice in memory. Each number in an element has a memory of its own, so an array
/// of structs is a struct of arrays, and an array of arrays is flat.
#[derive(Clone)]
pub(super) struct Array {
    pub(super) name: &'static str,
    /// The place of element 0.
    pub(super) first: Box<Item>,
    pub(super) len: Value,
    pub(super) extent: Extent,
}

/// How much of its memories an array covers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// All, an element for each, so the IR checks its bounds by itself.
    Flat,
    /// All, but its elements are arrays, or it has none.
    Nested,
    /// A row, or a range.
    Part,
}

impl Array {
    /// What messages call it.
    pub(super) fn title(&self) -> String {
        format!("{}{}", self.name, if self.extent == Extent::Part { "[..]" } else { "" })
    }
}

impl Item {
    pub(super) const UNIT: Self = Self::Record(Vec::new());

    pub(super) fn record(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        let mut fields = Vec::from_iter(fields);
        fields.sort_by_key(|&(name, _)| name);
        Self::Record(fields)
    }

    pub(super) fn pair(first: Self, second: Self) -> Self {
        Self::Record(vec![("0", first), ("1", second)])
    }

    pub(super) fn borrowed(self) -> Self {
        Self::Ref(Box::new(self))
    }

    /// What it refers to, through any number of references.
    pub(super) fn referent(self) -> Self {
        match self {
            Self::Ref(place) => place.referent(),
            item => item,
        }
    }

    /// The same shape, with `f` of each part that is neither a record nor a list.
    pub(super) fn map(&self, f: &mut impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::Record(fields) => {
                Self::Record(fields.iter().map(|(name, field)| (*name, field.map(f))).collect())
            }
            Self::List(elements) => Self::List(elements.iter().map(|e| e.map(f)).collect()),
            leaf => f(leaf),
        }
    }

    /// The same shape, with `f` of each number.
    pub(super) fn map_numbers(&self, mut f: impl FnMut(Value) -> Value) -> Self {
        self.map(&mut |leaf| match leaf {
            Self::Value(value) => Self::Value(f(*value)),
            other => other.clone(),
        })
    }

    /// Its numbers in order, if it is made of nothing else.
    pub(super) fn numbers(&self) -> Option<Vec<Value>> {
        let mut numbers = Vec::new();
        self.gather(&mut numbers).then_some(numbers)
    }

    fn gather(&self, numbers: &mut Vec<Value>) -> bool {
        match self {
            Self::Value(value) => numbers.push(*value),
            Self::Record(fields) => return fields.iter().all(|(_, field)| field.gather(numbers)),
            Self::List(elements) => return elements.iter().all(|element| element.gather(numbers)),
            _ => return false,
        }
        true
    }

    /// Whether an element of an array of these spans more than one element of a memory.
    pub(super) fn has_array(&self) -> bool {
        match self {
            Self::Record(fields) => fields.iter().any(|(_, field)| field.has_array()),
            other => matches!(other, Self::Array(_)),
        }
    }
}
