//! Calls of functions, methods and closures, which are all inlined.

use std::rc::Rc;

use gpubridge_syntax::{self as syntax, Expr, Hole, Mutability, Pat};
use rustc_hash::FxHashMap;

use super::instance::{Resolved, Target};
use super::items::{Closure, Item};
use super::{Frame, Stage, Staged};

/// Deeper calls than this are taken for a recursion that never ends.
const DEEPEST: usize = 32;

/// The most expressions and instructions in a kernel with every call inlined. It stops calls that
/// double at each level, long before the depth does.
const LARGEST_KERNEL: usize = 1 << 20;

/// What each trip of an `#[unroll]` loop adds to [`LARGEST_KERNEL`]. Those have their own limit.
const ALLOWANCE_PER_TRIP: usize = 256;

impl Stage {
    pub(super) fn callee(&mut self, hole: Hole) -> Rc<Resolved> {
        self.instances.resolve(self.frame.instance.callee(hole))
    }

    /// The user's `impl` of an operator, unless it is the language's own.
    pub(super) fn overload(&mut self, hole: Hole) -> Option<Rc<Resolved>> {
        self.frame.instance.overload(hole).map(|callee| self.instances.resolve(callee))
    }

    pub(super) fn function(&mut self, hole: Hole, args: &'static [Expr]) -> Staged {
        let callee = self.callee(hole);
        self.values(args).and_then(|args| self.call(&callee, args))
    }

    /// A method's receiver is borrowed or dereferenced to fit its `self`.
    pub(super) fn method(&mut self, hole: Hole, args: &'static [Expr]) -> Staged {
        let callee = self.callee(hole);
        let receiver = self.place(&args[0], callee.receiver.unwrap_or(Mutability::Shared))?;
        let mut items = vec![match callee.receiver {
            Some(_) => self.borrow(receiver)?,
            None => self.load(&receiver.referent()),
        }];
        items.extend(self.values(&args[1..])?);
        self.call(&callee, items)
    }

    pub(super) fn closure(&mut self, tree: &'static syntax::Closure) -> Item {
        let captured = tree.captures.iter().map(|&local| (local, self.local(local))).collect();
        let instance = Rc::clone(&self.frame.instance);
        Item::Closure(Rc::new(Closure { tree, instance, captured }))
    }

    pub(super) fn apply(&mut self, closure: &'static Expr, args: &'static [Expr]) -> Staged {
        let Item::Closure(closure) = self.place(closure, Mutability::Shared)?.referent() else {
            return self.overloaded();
        };
        let args = self.values(args)?;
        let locals = closure.captured.iter().cloned().collect();
        let frame = Frame { instance: Rc::clone(&closure.instance), locals };
        self.inline(frame, closure.tree.line, &closure.tree.params, args, &closure.tree.body)
    }

    pub(super) fn call(&mut self, callee: &Resolved, args: Vec<Item>) -> Staged {
        match &callee.target {
            Target::Defined(instance) => {
                let frame = Frame { instance: Rc::clone(instance), locals: FxHashMap::default() };
                let tree = instance.tree;
                self.inline(frame, tree.line, &tree.params, args, &tree.body)
            }
            Target::Native(native) => self.native(native, args),
            Target::Unmarked(name) => self.refuse(&format!(
                "`{name}` is not marked `#[kernel]`, and hides a function of the same name that is"
            )),
        }
    }

    fn inline(
        &mut self,
        frame: Frame,
        line: u32,
        params: &'static [Pat],
        args: Vec<Item>,
        body: &'static Expr,
    ) -> Staged {
        if self.depth == DEEPEST {
            return self.refuse(&format!(
                "calls are nested over {DEEPEST} deep; kernels cannot recurse, so write a loop"
            ));
        }
        self.check_size()?;
        let caller = std::mem::replace(&mut self.frame, frame);
        let call_site = self.site;
        self.depth += 1;
        self.b.enter_call();
        if let Some(file) = &self.frame.instance.tree.file {
            self.site = (file, line);
            self.b.at(file, line);
        }
        let result = self.scoped(|stage| {
            params.iter().zip(args).try_for_each(|(pat, arg)| stage.bind_value(pat, arg))?;
            stage.value(body)
        });
        self.b.leave_call();
        self.depth -= 1;
        self.site = call_site;
        self.frame = caller;
        result
    }

    pub(super) fn check_size(&self) -> Staged<()> {
        if self.steps + self.b.size() <= LARGEST_KERNEL + ALLOWANCE_PER_TRIP * self.unrolled {
            return Ok(());
        }
        self.refuse(&format!(
            "the kernel has over {LARGEST_KERNEL} operations once its calls are inlined; \
             call a large helper from a loop, and not from many places"
        ))
    }
}
