//! An expression as a flat list of steps, apart from its arguments.
//!
//! The steps are the cache's key, and all that is needed to build the kernel. Recording them takes
//! time linear in the number of distinct nodes, and no recursion.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Node, Operator, Term};
use crate::ir::{Axis, Builder, Index, Kernel, Type, Value};
use crate::kernel::{Compiled, Identity, Recipe};
use crate::memory::{Mode, View};
use crate::queue::{Bound, Bounds, USUAL_ARGS};
use crate::{Result, Stream};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Action {
    /// The next parameter, a buffer.
    Input,
    /// The next parameter, a number.
    Scalar,
    /// What the output held.
    Output,
    Apply(Operator),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Step {
    action: Action,
    ty: Type,
    /// Earlier steps. Those past the operator's arity are 0.
    operands: [u32; 3],
}

impl Hash for Step {
    /// The derived hash would treat the operands as a string of bytes, which is slower.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b, c] = self.operands.map(u64::from);
        self.action.hash(state);
        state.write_u64(self.ty as u64 ^ a << 4 ^ b << 24 ^ c << 44);
    }
}

/// The steps in the order of evaluation. The last is the result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Steps(Vec<Step>);

/// The step that each shared node or buffer became. Hashing pays only when there are many.
#[derive(Default)]
struct Seen {
    few: SmallVec<[([usize; 3], u32); 8]>,
    many: FxHashMap<[usize; 3], u32>,
}

impl Seen {
    fn get(&self, identity: [usize; 3]) -> Option<u32> {
        let early = self.few.iter().find(|(known, _)| *known == identity);
        early.map(|(_, step)| *step).or_else(|| self.many.get(&identity).copied())
    }

    fn insert(&mut self, identity: [usize; 3], step: u32) {
        if self.few.len() < self.few.inline_size() {
            self.few.push((identity, step));
        } else {
            self.many.insert(identity, step);
        }
    }
}

/// A node being recorded, with the steps of the operands that are done, and their number.
type Open<'a> = (&'a Arc<Node>, [u32; 3], usize);

/// A node's identity, if it can be reached in more than one way.
fn shared(node: &Arc<Node>) -> Option<[usize; 3]> {
    (Arc::strong_count(node) > 1).then(|| [Arc::as_ptr(node).addr(), 0, 0])
}

pub(crate) struct Tape {
    pub(crate) steps: Steps,
    pub(crate) args: Bounds,
    pub(crate) reads_output: bool,
}

impl Tape {
    /// Flattens `root`. A buffer that is exactly `output` is read through that, not passed again.
    pub(crate) fn record(root: &Term, output: Option<&View>) -> Self {
        let (steps, args) =
            (Steps(Vec::with_capacity(2 * USUAL_ARGS)), Vec::with_capacity(USUAL_ARGS));
        let (mut tape, mut seen) = (Self { steps, args, reads_output: false }, Seen::default());
        let mut open = SmallVec::<[Open<'_>; 8]>::new();
        let mut next = root;
        loop {
            let mut done = match next {
                Term::Scalar(value) => {
                    tape.args.push(Bound::Scalar(*value));
                    Some(tape.push(Action::Scalar, value.ty(), [0; 3]))
                }
                Term::Buffer(view) => Some(seen.get(view.identity()).unwrap_or_else(|| {
                    let step = tape.push_buffer(view, output);
                    seen.insert(view.identity(), step);
                    step
                })),
                Term::Node(node) => {
                    let known = shared(node).and_then(|identity| seen.get(identity));
                    if known.is_none() {
                        open.push((node, [0; 3], 0));
                    }
                    known
                }
            };
            next = loop {
                let Some((node, operands, count)) = open.last_mut() else { return tape };
                if let Some(step) = done {
                    operands[*count] = step;
                    *count += 1;
                }
                let node = *node;
                if let Some(Some(operand)) = node.operands.get(*count) {
                    break operand;
                }
                let step = tape.push(Action::Apply(node.operator), node.ty, *operands);
                shared(node).into_iter().for_each(|identity| seen.insert(identity, step));
                open.pop();
                done = Some(step);
            };
        }
    }

    fn push_buffer(&mut self, view: &View, output: Option<&View>) -> u32 {
        if output.is_some_and(|output| output.identity() == view.identity()) {
            self.reads_output = true;
            return self.push(Action::Output, view.ty, [0; 3]);
        }
        self.args.push(Bound::Buffer(view.clone(), Mode::Read));
        self.push(Action::Input, view.ty, [0; 3])
    }

    #[inline]
    fn push(&mut self, action: Action, ty: Type, operands: [u32; 3]) -> u32 {
        self.steps.0.push(Step { action, ty, operands });
        self.steps.0.len() as u32 - 1
    }

    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        let mut inputs = self.args.iter().filter_map(Bound::buffer);
        inputs.try_for_each(|(view, _)| view.check_len("a buffer in the expression", len))
    }
}

impl Steps {
    /// Finds their kernel in the cache, or starts compiling it.
    #[inline]
    pub(crate) fn request(self, stream: &Stream) -> Result<Arc<Compiled>> {
        stream.request(Identity::Expr(self), |identity| match identity {
            Identity::Expr(steps) => steps.build().map(Recipe::Ir),
            _ => unreachable!("the cache hands back the identity that it was given"),
        })
    }

    fn build(&self) -> Result<Kernel> {
        let mut b = Builder::new("expression");
        let result = self.0.last().expect("an expression has a step").ty;
        // The output is the last parameter, yet may be read first: so all are declared beforehand.
        let (mut inputs, mut scalars) = (Vec::new(), Vec::new());
        for Step { action, ty, .. } in &self.0 {
            match action {
                Action::Input => inputs.push(b.input(&format!("x{}", inputs.len()), *ty)),
                Action::Scalar => scalars.push(b.scalar(&format!("c{}", scalars.len()), *ty)),
                _ => {}
            }
        }
        let output = b.output("result", result);

        let (mut inputs, mut scalars) = (inputs.into_iter(), scalars.into_iter());
        let mut values: Vec<Value> = Vec::with_capacity(self.0.len());
        for &Step { action, ty, operands } in &self.0 {
            let operand = |i: usize| values[operands[i] as usize];
            let value = match action {
                Action::Input => b.load_element(inputs.next().expect("it was declared")),
                Action::Scalar => scalars.next().expect("it was declared"),
                Action::Output => b.load_element(output),
                Action::Apply(Operator::Index) => b.index(Index::Global, Axis::X),
                Action::Apply(Operator::Unary(op)) => b.unary(op, operand(0)),
                Action::Apply(Operator::Binary(op)) => b.binary(op, operand(0), operand(1)),
                Action::Apply(Operator::Compare(op)) => b.compare(op, operand(0), operand(1)),
                Action::Apply(Operator::Math(f)) => {
                    b.math(f, &[operand(0), operand(1)][..f.arity()])
                }
                Action::Apply(Operator::MulAdd) => b.mul_add(operand(0), operand(1), operand(2)),
                Action::Apply(Operator::Select) => b.select(operand(0), operand(1), operand(2)),
                Action::Apply(Operator::Cast) => b.cast(ty, operand(0)),
                Action::Apply(Operator::Bitcast) => b.bitcast(ty, operand(0)),
            };
            values.push(value);
        }
        b.store_element(output, values[values.len() - 1]);
        Ok(b.finish()?)
    }
}
