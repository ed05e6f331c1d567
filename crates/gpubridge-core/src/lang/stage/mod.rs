//! Walks a kernel's tree and calls the IR's builder.
//!
//! Only numbers reach the IR. Calls are inlined, structs and tuples fall apart into their fields,
//! and a reference is the place that it names. The builder folds constants as it goes, so an `if`
//! on a constant builds one arm, and `#[unroll]` can count its trips.

mod calls;
mod expressions;
mod flow;
mod items;
mod loops;
mod memory;
mod patterns;

use std::cell::RefCell;
use std::rc::Rc;

use crate::ir::{Builder, Error, Kernel, Scalar, Value};

use self::flow::Join;
use self::items::Item;
use super::support::{Callee, Data, Function, Hole, Parameter};

/// Why an expression has no value.
enum Stop {
    /// It jumped away or panicked. A thread that panics runs on, so that it misses no barrier.
    Diverged,
    /// The kernel cannot be built.
    Refused(String),
}

type Staged<T = Item> = Result<T, Stop>;

/// One inlined call.
#[derive(Default)]
struct Frame {
    file: Option<&'static str>,
    holes: Vec<Hole>,
    locals: RefCell<Vec<Item>>,
}

struct Stage {
    b: Builder,
    frame: Rc<Frame>,
    /// The labels around this point, innermost last.
    joins: Vec<Join>,
    /// The user's file and line.
    site: (&'static str, u32),
    /// The variable that is being initialised, after which new memory is named.
    naming: &'static str,
    /// How many calls are being inlined.
    depth: usize,
    /// Trips unrolled so far.
    unrolled: u64,
}

/// Builds the kernel `F`, whose block its attribute may have `stated` and a launch `given`.
pub fn build<F: Function>(
    stated: Option<[u32; 3]>,
    given: Option<[u32; 3]>,
    params: &[Parameter],
) -> Result<Kernel, Error> {
    build_callee(F::callee(), stated, given, params)
}

fn build_callee(
    callee: Callee,
    stated: Option<[u32; 3]>,
    given: Option<[u32; 3]>,
    params: &[Parameter],
) -> Result<Kernel, Error> {
    let Callee::Defined(definition) = &callee else { unreachable!("no kernel is native") };
    let name = definition.source.name;
    let mut b = Builder::folding(name);
    match (stated, given) {
        (Some(stated), Some(given)) if stated != given => {
            let problem =
                format!("it states a block of {stated:?}, but is launched with {given:?}");
            return Err(Error::invalid(name, problem));
        }
        (Some(shape), _) | (_, Some(shape)) => b.set_block(shape),
        (None, None) => {}
    }
    let (frame, joins) = Default::default();
    let mut stage = Stage { b, frame, joins, site: ("", 0), naming: name, depth: 0, unrolled: 0 };
    let args = params.iter().map(|param| stage.parameter(param)).collect();
    match stage.call(callee, args) {
        Err(Stop::Refused(problem)) => Err(Error::invalid(name, problem)),
        Ok(_) | Err(Stop::Diverged) => stage.b.finish(),
    }
}

impl Stage {
    fn parameter(&mut self, param: &Parameter) -> Item {
        match *param {
            Parameter::Value { name, ref zeros } => self.arguments(name, zeros),
            Parameter::Buffer { name, ty, mutable } => {
                let memory = if mutable { self.b.output(name, ty) } else { self.b.input(name, ty) };
                self.buffer(name, memory).borrowed()
            }
        }
    }

    /// A parameter of the IR for each number in `data`.
    fn arguments(&mut self, name: &str, data: &Data) -> Item {
        match data {
            Data::Scalar(zero) => Item::Value(self.b.scalar(name, zero.ty())),
            Data::Record(fields) => Item::record(
                fields
                    .iter()
                    .map(|(key, data)| (*key, self.arguments(&format!("{name}.{key}"), data))),
            ),
            Data::Array(elements) => {
                let element = |(i, data)| self.arguments(&format!("{name}[{i}]"), data);
                Item::List(elements.iter().enumerate().map(element).collect())
            }
        }
    }

    fn constant(&mut self, data: &Data) -> Item {
        match data {
            Data::Scalar(scalar) => Item::Value(self.b.constant(*scalar)),
            Data::Record(fields) => {
                Item::record(fields.iter().map(|(k, v)| (*k, self.constant(v))))
            }
            Data::Array(elements) => {
                Item::List(elements.iter().map(|e| self.constant(e)).collect())
            }
        }
    }

    /// The bits of `value`, if it is a constant.
    fn known(&self, value: Value) -> Option<u64> {
        self.b.known(value).map(Scalar::bits)
    }

    /// Runs `inside` at a line of the current function.
    fn at<T>(&mut self, line: u32, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.site;
        self.move_to(self.frame.file.map_or(outer, |file| (file, line)));
        let result = inside(self);
        self.move_to(outer);
        result
    }

    fn move_to(&mut self, site: (&'static str, u32)) {
        if std::mem::replace(&mut self.site, site) != site {
            self.b.at(site.0, site.1);
        }
    }

    fn refuse<T>(&self, problem: &str) -> Staged<T> {
        let (file, line) = self.site;
        Err(Stop::Refused(format!("at {file}:{line}, {problem}")))
    }

    /// Rust accepted an operation that the tree has no meaning for.
    fn overloaded<T>(&self) -> Staged<T> {
        self.refuse("a kernel cannot use this type's `Deref`, `Index`, `Not` or iterator")
    }
}
