//! Places: making them, finding their parts, reading and writing them.

use crate::ir::{BinaryOp, Builder, Comparison, Memory, Type, Value};

use super::items::{Array, Extent, Item};
use super::{Stage, Staged, Stop};

/// Longer arrays are filled by a loop. They are too large for registers anyway.
const LONGEST_UNROLLED_FILL: usize = 128;

/// Where a new array goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Local,
    Shared,
    Table,
}

impl Stage {
    pub(super) fn buffer(&mut self, name: &'static str, memory: Memory) -> Item {
        let first = Box::new(Item::Element(memory, self.b.constant(0u64)));
        Item::Array(Array { name, first, len: self.b.len(memory), extent: Extent::Flat })
    }

    /// The value in a place.
    pub(super) fn load(&mut self, place: &Item) -> Item {
        place.map(&mut |leaf| match *leaf {
            Item::Var(var) => Item::Value(self.b.get(var)),
            Item::Element(memory, index) => Item::Value(self.b.load(memory, index)),
            Item::Array(ref array) => {
                // Rust moves no slice, so the length is a constant.
                let elements = (0..self.known(array.len).unwrap_or(0)).map(|i| {
                    let position = self.b.constant(i);
                    let element = self.advance(&array.first, position);
                    self.load(&element)
                });
                Item::List(elements.collect())
            }
            ref value => value.clone(),
        })
    }

    /// The number that `item` is, holds or refers to.
    pub(super) fn number(&mut self, item: Item) -> Staged<Value> {
        match self.load(&item.referent()) {
            Item::Value(value) => Ok(value),
            _ => self.overloaded(),
        }
    }

    pub(super) fn store(&mut self, place: &Item, value: &Item) -> Staged<()> {
        match (place, value) {
            (Item::Var(var), Item::Value(value)) => self.b.set(*var, *value),
            (Item::Element(memory, index), Item::Value(v)) => self.b.store(*memory, *index, *v),
            (Item::Record(places), Item::Record(values)) => {
                for ((_, place), (_, value)) in places.iter().zip(values) {
                    self.store(place, value)?;
                }
            }
            (Item::Array(array), Item::List(values)) => self.store_all(array, values)?,
            // Rust dropped a `&` here, by coercion.
            (Item::Ref(place), Item::Value(_) | Item::Record(_) | Item::List(_)) => {
                self.store(place, value)?;
            }
            _ => return self.refuse("a reference cannot be reassigned; keep an index instead"),
        }
        Ok(())
    }

    fn store_all(&mut self, array: &Array, values: &[Item]) -> Staged<()> {
        if values.len() > LONGEST_UNROLLED_FILL
            && values.windows(2).all(|pair| pair[0].numbers() == pair[1].numbers())
        {
            return self.count(array.len, |stage, position| {
                let element = stage.advance(&array.first, position);
                stage.store(&element, &values[0])
            });
        }
        values.iter().zip(0u64..).try_for_each(|(value, i)| {
            let position = self.b.constant(i);
            let element = self.advance(&array.first, position);
            self.store(&element, value)
        })
    }

    /// Gives a home to the parts of `item` that need one: to arrays, so that they can be indexed,
    /// and if it is `mutable` to numbers. Parts that are places already stay where they are.
    pub(super) fn settle(&mut self, name: &'static str, item: Item, mutable: bool) -> Staged {
        Ok(match item {
            Item::Value(value) if mutable => Item::Var(self.b.var(value)),
            Item::Record(fields) => {
                let settle = |(key, field)| Ok((key, self.settle(name, field, mutable)?));
                Item::Record(fields.into_iter().map(settle).collect::<Staged<_>>()?)
            }
            Item::List(_) => match item.numbers() {
                Some(numbers) if !mutable && numbers.iter().all(|&n| self.known(n).is_some()) => {
                    self.allocate(name, Home::Table, &item)
                }
                Some(_) => {
                    let place = self.allocate(name, Home::Local, &item);
                    self.store(&place, &item)?;
                    place
                }
                None => item,
            },
            item => item,
        })
    }

    /// New memory for a value like `like`. Only a table takes its contents too.
    pub(super) fn allocate(&mut self, name: &'static str, home: Home, like: &Item) -> Item {
        self.lay_out(name, home, &[like])
    }

    /// The place of the first of `items`, which have one shape, in new memory for them all.
    fn lay_out(&mut self, name: &'static str, home: Home, items: &[&Item]) -> Item {
        match items.first() {
            Some(Item::Value(first)) => {
                let (ty, len) = (self.b.ty(*first), items.len() as u32);
                let memory = match home {
                    Home::Local => self.b.local(name, ty, len),
                    Home::Shared => self.b.shared(name, ty, len),
                    Home::Table => table(&mut self.b, name, ty, items),
                };
                Item::Element(memory, self.b.constant(0u64))
            }
            Some(Item::Record(fields)) => {
                let column = |(i, &(key, _)): (usize, &(&'static str, Item))| {
                    let field = items.iter().filter_map(|item| match item {
                        Item::Record(fields) => Some(&fields[i].1),
                        _ => None,
                    });
                    (key, self.lay_out(name, home, &Vec::from_iter(field)))
                };
                Item::Record(fields.iter().enumerate().map(column).collect())
            }
            Some(Item::List(row)) => {
                let elements = items.iter().flat_map(|item| match item {
                    Item::List(row) => &row[..],
                    _ => &[],
                });
                let first = Box::new(self.lay_out(name, home, &Vec::from_iter(elements)));
                let extent = match items {
                    [_, _, ..] => Extent::Part,
                    _ if row.is_empty() || first.has_array() => Extent::Nested,
                    _ => Extent::Flat,
                };
                Item::Array(Array { name, first, len: self.b.constant(row.len() as u64), extent })
            }
            _ => Item::UNIT,
        }
    }

    /// The place `steps` elements after `element`.
    pub(super) fn advance(&mut self, element: &Item, steps: Value) -> Item {
        element.map(&mut |leaf| match *leaf {
            Item::Element(memory, at) => {
                Item::Element(memory, self.b.binary(BinaryOp::Add, at, steps))
            }
            Item::Array(ref row) => {
                let steps = self.b.binary(BinaryOp::Mul, steps, row.len);
                Item::Array(Array { first: Box::new(self.advance(&row.first, steps)), ..*row })
            }
            ref other => other.clone(),
        })
    }

    /// The array that `item` is or refers to, in memory.
    pub(super) fn array(&mut self, item: Item) -> Staged<Array> {
        match self.settle("an array", item.referent(), false)? {
            Item::Array(array) => Ok(array),
            Item::List(_) => self.refuse("only a constant can index an array of references"),
            _ => self.overloaded(),
        }
    }

    pub(super) fn index(&mut self, base: Item, position: Value) -> Staged {
        let array = match (base.referent(), self.known(position)) {
            (Item::List(mut list), Some(i)) if i < list.len() as u64 => {
                return Ok(list.swap_remove(i as usize));
            }
            (base, _) => self.array(base)?,
        };
        if array.extent != Extent::Flat {
            self.b.check_index(&array.title(), position, array.len);
        }
        if self.known(array.len) == Some(0) {
            return Err(Stop::Diverged);
        }
        Ok(self.advance(&array.first, position))
    }

    /// The elements from `start` up to `end`.
    pub(super) fn slice(&mut self, array: &Array, start: Value, end: Value) -> Item {
        if self.known(start) == Some(0) && end == array.len {
            return Item::Array(array.clone());
        }
        let ordered = self.b.compare(Comparison::Le, start, end);
        let within = self.b.compare(Comparison::Le, end, array.len);
        let inside = self.b.binary(BinaryOp::And, ordered, within);
        let name = array.title();
        let format = format!("the range {{}}..{{}} is out of bounds in `{name}`, of length {{}}");
        self.b.assert_with(inside, &format, &[start, end, array.len]);
        let first = Box::new(self.advance(&array.first, start));
        let len = self.b.binary(BinaryOp::Sub, end, start);
        Item::Array(Array { name: array.name, first, len, extent: Extent::Part })
    }

    /// A field of a struct or a tuple, or an element of an array that a pattern takes apart.
    pub(super) fn field(&mut self, base: Item, name: &str) -> Staged {
        match (base.referent(), name.parse::<u64>()) {
            (Item::Record(fields), _) => match fields.into_iter().find(|&(key, _)| key == name) {
                Some((_, field)) => Ok(field),
                None => self.overloaded(),
            },
            (array, Ok(position)) => {
                let position = self.b.constant(position);
                self.index(array, position)
            }
            _ => self.overloaded(),
        }
    }
}

fn table(b: &mut Builder, name: &str, ty: Type, items: &[&Item]) -> Memory {
    let bits = items.iter().filter_map(|item| match item {
        Item::Value(value) => b.known(*value).map(|constant| constant.bits()),
        _ => None,
    });
    b.table_of(name, ty, bits.collect())
}
