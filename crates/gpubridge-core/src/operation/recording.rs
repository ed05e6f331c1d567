//! Work that has been checked and compiled, but not yet enqueued.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Arguments, Array, Operation, plan};
use crate::expr::{Node, Tape, Term};
use crate::ir::Type;
use crate::kernel::Callee;
use crate::memory::{Mode, View};
use crate::queue::{Bound, Bounds, Work};
use crate::{Call, Completion, DeviceClass, Error, Expr, Grid, Result, Stream, Untyped};

/// How deep operations, and so reductions within reductions, can nest. Planning them recurses.
const MAX_DEPTH: u64 = 64;

#[derive(Default)]
pub(crate) struct Recording {
    pub(crate) steps: Vec<(Work, Bounds)>,
    /// The result of each reduction so far, by the address of its node, which is kept alive.
    reduced: FxHashMap<usize, (Arc<Node>, View)>,
    depth: u64,
}

impl Recording {
    pub(super) fn push(&mut self, work: Work, args: Bounds) {
        self.steps.push((work, args));
    }

    /// Memory that the function of the operation `holder` gets hold of.
    ///
    /// A user's function can read it at once, or keep it when the plan fails, so for one of those it
    /// is zeroed now and not as a step. Otherwise it is cleared only for a device that reports reading it.
    pub(super) fn allocate(
        &mut self,
        stream: &Stream,
        holder: &Operation,
        ty: Type,
        len: usize,
    ) -> Result<View> {
        let view = View::allocate(stream.device(), ty, len)?;
        let args = vec![Bound::Buffer(view.clone(), Mode::Init)];
        if !holder.writes_everything {
            stream.enqueue(Work::Clear, args)?;
        } else if stream.device().info().class == DeviceClass::Debug {
            self.push(Work::Clear, args);
        } else {
            self.push(Work::Nothing, args);
        }
        Ok(view)
    }

    pub(super) fn launch(&mut self, stream: &Stream, grid: Grid, call: Call<'_>) -> Result<()> {
        let (launch, args) = stream.prepare(grid, call, false)?;
        self.push(Work::Launch(launch), args);
        Ok(())
    }

    /// Plans a run, which may be part of the plan of `caller`. Gives its new outputs, and all its
    /// outputs.
    pub(super) fn run(
        &mut self,
        stream: &Stream,
        caller: Option<&Operation>,
        operation: &Operation,
        arguments: Arguments<'_>,
    ) -> Result<(Vec<Array>, Vec<View>)> {
        Error::check_limit("operations within each other", self.depth + 1, MAX_DEPTH)?;
        self.depth += 1;
        let outputs = plan::plan(stream, self, caller, operation, arguments);
        self.depth -= 1;
        outputs
    }

    /// Plans the reductions that `tape` waits for, and gives it their results as arguments.
    pub(crate) fn reduce(&mut self, stream: &Stream, tape: &mut Tape) -> Result<()> {
        for (position, node) in std::mem::take(&mut tape.reductions) {
            let address = Arc::as_ptr(&node).addr();
            if !self.reduced.contains_key(&address) {
                let (operation, inputs) =
                    node.reduction().expect("the tape has seen that it is one");
                let arguments = inputs.iter().fold(Arguments::new(), |arguments, input| {
                    arguments.input(Expr::<Untyped>::new(input.clone()))
                });
                let (_, mut outputs) =
                    self.run(stream, None, operation, arguments.output_type(node.ty))?;
                let result =
                    outputs.drain(..).next().ok_or_else(|| operation.error("has no output"))?;
                result.check_len("the result of a reduction", 1)?;
                self.reduced.insert(address, (node, result));
            }
            tape.args[position] = Bound::Buffer(self.reduced[&address].1.clone(), Mode::Read);
        }
        Ok(())
    }

    pub(crate) fn eval(&mut self, stream: &Stream, to: View, from: &Term) -> Result<()> {
        let mut tape = Tape::record(from, Some(&to));
        tape.check_len(to.len)?;
        if tape.overlaps(&to) {
            return Err(Error::invalid("an expression in a plan overlaps its target"));
        }
        self.reduce(stream, &mut tape)?;
        let mode = if tape.reads_output { Mode::Update } else { Mode::Overwrite };
        let (launch, args) = stream.prepare_tape(tape, to, mode)?;
        self.push(Work::Launch(launch), args);
        Ok(())
    }

    /// The call, reading `elements` in place of its first argument.
    pub(super) fn fuse<'a>(
        &mut self,
        stream: &Stream,
        mut call: Call<'a>,
        elements: &Term,
    ) -> Result<Call<'a>> {
        let (&Callee::Function(key, build), Some(Bound::Buffer(first, Mode::Read))) =
            (&call.callee, call.args.first_mut())
        else {
            return Err(Error::invalid(
                "only a `#[kernel]` that begins with an input can be fused",
            ));
        };
        match elements {
            Term::Buffer(view) if view.ty == first.ty => *first = view.clone(),
            _ => {
                let mut tape = Tape::record(elements, None);
                self.reduce(stream, &mut tape)?;
                call.args.extend(tape.args);
                call.callee = Callee::Fused(key, build, Box::new(tape.steps));
            }
        }
        Ok(call)
    }

    /// Enqueues it all, once it is known that nothing in it is another device's. A completion that
    /// `each` keeps costs an event of the driver's.
    pub(crate) fn submit(self, stream: &Stream, mut each: impl FnMut(Completion)) -> Result<()> {
        let mut buffers = self.steps.iter().flat_map(|(_, args)| args).filter_map(Bound::buffer);
        buffers.try_for_each(|(view, _)| view.check_device(stream.device()))?;
        self.steps
            .into_iter()
            .try_for_each(|(work, args)| stream.enqueue(work, args).map(&mut each))
    }
}
