//! Calls, which are all inlined, and the functions that the builder provides.

use std::rc::Rc;

use crate::ir::{Axis, Index, MAX_BLOCK, Memory, Space, Value, WARP};

use super::items::Item;
use super::memory::Home;
use super::{Frame, Stage, Staged};
use crate::lang::support::{Callee, Definition, Expr, Hole, Native, Pat};

/// Deeper calls than this are taken for a recursion that never ends.
const DEEPEST: usize = 32;

impl Stage {
    /// Whether an operator's hole holds an overload.
    pub(super) fn is_call(&self, hole: usize) -> bool {
        matches!(self.frame.holes[hole], Hole::Callee(Some(_)))
    }

    pub(super) fn callee(&self, hole: usize) -> Callee {
        match self.frame.holes[hole] {
            Hole::Callee(Some(callee)) => callee(),
            _ => unreachable!("the macro pairs holes with expressions"),
        }
    }

    pub(super) fn call_hole(&mut self, hole: usize, args: Vec<Item>) -> Staged {
        self.call(self.callee(hole), args)
    }

    pub(super) fn method(&mut self, hole: usize, args: &'static [Expr]) -> Staged {
        let (callee, receiver) = (self.callee(hole), self.place(&args[0])?.referent());
        let borrows = match &callee {
            Callee::Defined(definition) => definition.source.borrows,
            Callee::Native(native) => {
                matches!(native, Native::Len | Native::SplitAt).then_some(false)
            }
        };
        let mut items = vec![match borrows {
            Some(mutable) => self.settle(self.naming, receiver, mutable)?.borrowed(),
            None => self.load(&receiver),
        }];
        items.extend(self.values(&args[1..])?);
        self.call(callee, items)
    }

    pub(super) fn apply(&mut self, closure: &'static Expr, args: &'static [Expr]) -> Staged {
        let Item::Closure(params, body, frame) = self.place(closure)?.referent() else {
            return self.overloaded();
        };
        let args = self.values(args)?;
        self.inline(frame, |stage| stage.run(params, args, body))
    }

    pub(super) fn call(&mut self, callee: Callee, args: Vec<Item>) -> Staged {
        let Definition { source, holes } = match callee {
            Callee::Defined(definition) => definition,
            Callee::Native(native) => return self.native(native, args),
        };
        let frame = Rc::new(Frame { file: source.file, holes, locals: Default::default() });
        let result = self.inline(Rc::clone(&frame), |stage| {
            stage.at(source.line, |stage| stage.run(source.params, args, &source.body))
        });
        // A closure in a variable of its own frame would keep the frame for ever.
        frame.locals.take();
        result
    }

    fn inline(&mut self, frame: Rc<Frame>, inside: impl FnOnce(&mut Self) -> Staged) -> Staged {
        if self.depth == DEEPEST {
            return self.refuse(&format!(
                "calls are nested over {DEEPEST} deep; kernels cannot recurse, so write a loop"
            ));
        }
        let caller = std::mem::replace(&mut self.frame, frame);
        self.depth += 1;
        let result = self.scoped(inside);
        self.depth -= 1;
        self.frame = caller;
        result
    }

    fn run(&mut self, params: &'static [Pat], args: Vec<Item>, body: &'static Expr) -> Staged {
        params.iter().zip(args).try_for_each(|(pat, arg)| self.bind(pat, arg))?;
        self.value(body)
    }

    /// The functions that take or give more than numbers.
    fn native(&mut self, native: Native, args: Vec<Item>) -> Staged {
        let mut args = args.into_iter();
        let subject = match native {
            Native::Barrier => {
                self.b.barrier();
                return Ok(Item::UNIT);
            }
            Native::Len | Native::SplitAt | Native::PerWarp | Native::Shuffle(_) => args.next(),
            Native::Atomic(_) | Native::CompareSwap => args.next(),
            _ => None,
        };
        let subject = subject.unwrap_or(Item::UNIT);
        let numbers = args.map(|arg| self.number(arg)).collect::<Staged<Vec<_>>>()?;
        Ok(match (native, &numbers[..]) {
            (Native::Len, _) => Item::Value(self.array(subject)?.len),
            (Native::SplitAt, &[middle]) => {
                let (array, zero) = (self.array(subject)?, self.b.constant(0u64));
                let front = self.slice(&array, zero, middle);
                Item::pair(front.borrowed(), self.slice(&array, middle, array.len).borrowed())
            }
            (Native::Shared(like), _) => {
                let like = self.constant(&like);
                self.allocate(self.naming, Home::Shared, &like).borrowed()
            }
            (Native::PerWarp, _) => {
                let threads = self.b.block_shape().map_or(1, |shape| {
                    shape.into_iter().fold(1, u32::saturating_mul).min(MAX_BLOCK)
                });
                let like = Item::List(vec![subject; threads.div_ceil(WARP) as usize]);
                self.allocate("a collective's scratch", Home::Shared, &like).borrowed()
            }
            (Native::Shuffle(_), _) if subject.numbers().is_none() => {
                return self.refuse("a reference cannot pass between threads; pass an index");
            }
            (Native::Shuffle(mode), &[lane]) => {
                subject.map_numbers(|v| self.b.shuffle(mode, v, lane))
            }
            (Native::Atomic(op), &[value]) => {
                let (memory, index) = self.contended(subject)?;
                Item::Value(self.b.atomic(op, memory, index, value))
            }
            (Native::CompareSwap, &[expected, value]) => {
                let (memory, index) = self.contended(subject)?;
                Item::Value(self.b.compare_swap(memory, index, expected, value))
            }
            (native, numbers) => Item::Value(self.compute(&native, numbers)),
        })
    }

    fn compute(&mut self, native: &Native, args: &[Value]) -> Value {
        let b = &mut self.b;
        match (native, args) {
            (&Native::Unary(op), &[x]) => b.unary(op, x),
            (&Native::Binary(op), &[x, y]) => b.binary(crate::lang::methods::on(op, b.ty(x)), x, y),
            (Native::MulAdd, &[x, y, z]) => b.mul_add(x, y, z),
            (&Native::Math(function), _) => b.math(function, args),
            (&Native::Cast(ty), &[x]) => b.cast(ty, x),
            (&Native::Bitcast(ty), &[x]) => b.bitcast(ty, x),
            (Native::IsConstant, &[x]) => b.constant(b.known(x).is_some()),
            (&Native::Index(index, axis), _) => b.index(index, axis),
            (Native::LocalIndex, _) => b.local_index(),
            (&Native::BlockSize(axis), _) => match b.block_shape() {
                Some(shape) => b.constant(u64::from(shape[axis as usize])),
                None => {
                    // This makes the verifier ask for a block size.
                    b.index(Index::Block, Axis::X);
                    b.constant(1u64)
                }
            },
            (Native::Ballot, &[condition]) => b.ballot(condition),
            _ => unreachable!("the library declares each native with its arguments"),
        }
    }

    /// The element that an atomic operation updates.
    fn contended(&mut self, reference: Item) -> Staged<(Memory, Value)> {
        match reference.referent() {
            Item::Element(memory, index)
                if !matches!(self.b.memory(memory).space, Space::Local(_)) =>
            {
                Ok((memory, index))
            }
            _ => self.refuse("an atomic needs an element of a buffer or of shared memory"),
        }
    }
}
