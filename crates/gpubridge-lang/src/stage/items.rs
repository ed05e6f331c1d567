//! What an expression stands for while a kernel is built.

use std::rc::Rc;

use gpubridge_ir::{Memory, Value, Var};
use gpubridge_syntax::{self as syntax, Local};

use super::instance::Instance;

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
    /// A reference, or a reference to a reference, to any depth. What it holds is never a `Ref`.
    ///
    /// rustc removes layers of references wherever it coerces, and no syntax shows where. A kernel
    /// cannot reassign a reference, so all the layers lead to the same place for as long as they
    /// live, and their number does not matter. Whatever removes a layer asks rustc whether it was
    /// the last.
    Ref(Box<Item>),
    Closure(Rc<Closure>),
}

/// An array or a slice in memory. Each number in an element has a memory of its own, so an array
/// of structs is a struct of arrays, and an array of arrays is flat.
#[derive(Clone)]
pub(super) struct Array {
    pub(super) name: &'static str,
    /// The place of element 0.
    pub(super) first: Box<Item>,
    pub(super) len: Value,
    /// Whether it is only a row or a range of what `name` names.
    pub(super) is_part: bool,
}

/// A closure, with the places that its variables had when it was made.
pub(super) struct Closure {
    pub(super) tree: &'static syntax::Closure,
    pub(super) instance: Rc<Instance>,
    pub(super) captured: Vec<(Local, Item)>,
}

impl Array {
    /// What messages call it.
    pub(super) fn title(&self) -> String {
        format!("{}{}", self.name, if self.is_part { "[..]" } else { "" })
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
        match self {
            Self::Ref(_) => self,
            place => Self::Ref(Box::new(place)),
        }
    }

    /// What it refers to, or itself if it is no reference.
    pub(super) fn referent(self) -> Self {
        match self {
            Self::Ref(place) => *place,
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

    /// Whether it is a value that is made only of numbers.
    pub(super) fn is_numbers(&self) -> bool {
        self.visit_numbers(&mut |_| {})
    }

    /// Its numbers in order, if it is made of nothing else.
    pub(super) fn numbers(&self) -> Option<Vec<Value>> {
        let mut numbers = Vec::new();
        self.visit_numbers(&mut |number| numbers.push(number)).then_some(numbers)
    }

    /// Visits numbers until it meets something else, and says whether it met only numbers.
    fn visit_numbers(&self, visit: &mut impl FnMut(Value)) -> bool {
        match self {
            Self::Value(value) => {
                visit(*value);
                true
            }
            Self::Record(fields) => fields.iter().all(|(_, field)| field.visit_numbers(visit)),
            Self::List(elements) => elements.iter().all(|element| element.visit_numbers(visit)),
            _ => false,
        }
    }
}
