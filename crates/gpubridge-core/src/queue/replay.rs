//! A command list that runs many times, as one graph of the driver's where there is such a thing.

use std::sync::Arc;

use gpubridge_abstractions::ir::{Scalar, Type};
use gpubridge_abstractions::task::catch;
use gpubridge_abstractions::{Node, RawArg, RawGraph, RawStream, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::execute::{Leftovers, Submitted};
use super::job::{Job, are_tiny};
use crate::command::{Action, Argument, Command, CommandList};
use crate::memory::View;

/// Repeatable commands whose kernels have compiled. A pending job holds the version that was
/// replayed, so a change is made to a clone, which shares the graph.
#[derive(Clone)]
pub(crate) struct Replay {
    commands: CommandList,
    /// Each distinct use of a buffer, which is all that finding hazards needs.
    accesses: Vec<Argument>,
    /// How often each command has been changed.
    versions: Vec<u64>,
    is_tiny: bool,
    graph: Arc<Mutex<Graph>>,
}

#[derive(Default)]
struct Graph {
    /// It stays after it has failed, since earlier launches of it may still be running.
    raw: Option<Box<dyn RawGraph>>,
    /// For each node, its command and the version of that which the driver has.
    nodes: Vec<(usize, u64)>,
    is_unavailable: bool,
}

impl Replay {
    pub(crate) fn new(commands: CommandList) -> Self {
        let mut seen = FxHashSet::default();
        let distinct =
            commands.buffers().filter(|(view, mode)| seen.insert((view.identity(), mode.writes())));
        Self {
            accesses: distinct.map(|(view, mode)| Argument::Buffer(view.clone(), mode)).collect(),
            versions: vec![0; commands.len()],
            is_tiny: are_tiny(&commands),
            graph: Arc::default(),
            commands,
        }
    }

    #[inline]
    pub(crate) fn commands(&self) -> &CommandList {
        &self.commands
    }

    #[inline]
    pub(crate) fn accesses(&self) -> &[Argument] {
        &self.accesses
    }

    #[inline]
    pub(super) fn is_tiny(&self) -> bool {
        self.is_tiny
    }

    /// Changes the scalar at this position among a command's arguments to a value of the same type.
    pub(crate) fn set_scalar(&mut self, command: usize, position: usize, value: Scalar) {
        if let Argument::Scalar(old, _) = &mut self.commands[command].args[position] {
            self.versions[command] += u64::from(*old != value);
            *old = value;
        }
    }

    /// Replaces each view by what `moved` gives for it. The caller has checked that the commands
    /// stay valid: the new view has the old one's type, length and device, and makes no overlap.
    pub(crate) fn move_views(&mut self, moved: impl Fn(&View) -> Option<View>) {
        let apply = |args: &mut [Argument]| {
            let mut changes = 0;
            for arg in args {
                if let Argument::Buffer(view, _) = arg
                    && let Some(new) = moved(view)
                {
                    *view = new;
                    changes += 1;
                }
            }
            changes
        };
        apply(&mut self.accesses);
        for (command, version) in self.commands.iter_mut().zip(&mut self.versions) {
            *version += apply(&mut command.args);
        }
    }

    /// Submits all the commands in one call, and gives what they left behind. It gives nothing if
    /// they have to be submitted one by one: to be timed, traced, paced or refused, or because the
    /// driver has no graph or would not launch it.
    pub(super) fn submit(
        &self,
        job: &Job,
        stream: &mut dyn RawStream,
    ) -> Option<Vec<(usize, Submitted)>> {
        let is_plain = !job.work.timed && job.traced.is_none() && !job.is_paced.get();
        if !is_plain || self.commands.iter().any(|command| job.check(command).is_err()) {
            return None;
        }
        let graph = &mut *self.graph.lock();
        if graph.is_unavailable {
            return None;
        }
        let prepared = catch("a back end", || self.prepare(graph, job, stream)).flatten();
        if let Err(reason) = job.queue.device.note_loss(prepared) {
            tracing::info!(%reason, "a recording is replayed without a graph");
            graph.is_unavailable = true;
        }
        let raw = graph.raw.as_mut().filter(|_| !graph.is_unavailable)?;
        let mut submitted = Vec::new();
        let mut keep = |node: usize, receipt| {
            let mut left = Box::<Leftovers>::default();
            left.receipt = Some(receipt);
            submitted.push((graph.nodes[node].0, Some(left)));
        };
        // SAFETY: the nodes are this job's commands, which it owns, and the queue has ordered it.
        let launched = catch("a back end", || unsafe { raw.launch(stream, &mut keep) }).flatten();
        job.queue.device.note_loss(launched).ok().map(|()| submitted)
    }

    /// Makes the graph, or brings the nodes of commands that have changed up to date.
    fn prepare(&self, graph: &mut Graph, job: &Job, stream: &mut dyn RawStream) -> Result<()> {
        if let Some(raw) = &mut graph.raw {
            for (index, (at, version)) in graph.nodes.iter_mut().enumerate() {
                if std::mem::replace(version, self.versions[*at]) != *version {
                    let command = &self.commands[*at];
                    let args = raw_args(command);
                    let node = node(job, command, &args)?.expect("it has the same lengths");
                    // SAFETY: the command was checked when it was made, and when it was changed.
                    unsafe { raw.update(index, &node) }?;
                }
            }
            return Ok(());
        }
        let args: Vec<_> = self.commands.iter().map(raw_args).collect();
        let mut nodes = Vec::new();
        for (at, (command, args)) in self.commands.iter().zip(&args).enumerate() {
            if let Some(node) = node(job, command, args)? {
                nodes.push(node);
                graph.nodes.push((at, self.versions[at]));
            }
        }
        if !nodes.is_empty() && self.commands.launches().all(fits_a_graph) {
            // SAFETY: the commands were checked when they were made.
            graph.raw = unsafe { stream.create_graph(&nodes) }?;
        }
        graph.is_unavailable = graph.raw.is_none();
        Ok(())
    }
}

fn fits_a_graph(launch: &crate::command::Launch) -> bool {
    let Ok(code) = launch.kernel.code() else { return false };
    code.has_own_executor && code.executable.scratch_bytes(launch.threads) == 0
}

fn raw_args(command: &Command) -> Vec<RawArg<'_>> {
    command.args.iter().map(Argument::raw).collect()
}

/// A command with these raw arguments as a node, unless it has nothing to do.
fn node<'a>(
    job: &'a Job,
    command: &'a Command,
    args: &'a [RawArg<'a>],
) -> Result<Option<Node<'a>>> {
    let mut spans = command.buffers().map(|(view, _)| view.span()).filter(|span| span.bytes > 0);
    Ok(match &command.action {
        Action::Launch(launch) if launch.count() > 0 => {
            Some(Node::Launch(&*launch.kernel.code()?.executable, job.raw_launch(launch, args)))
        }
        Action::Copy => spans.next().zip(spans.next()).map(|(to, from)| Node::Copy { to, from }),
        Action::Fill(value) => spans.next().map(|to| Node::Fill { to, value: *value }),
        Action::Clear => spans.next().map(|to| Node::Fill { to, value: Scalar::zero(Type::U8) }),
        Action::Launch(_) | Action::Nothing => None,
        Action::Upload(_) | Action::Download(..) | Action::Timestamp => {
            unreachable!("a recording holds only repeatable commands")
        }
    })
}
