//! A job: what one call puts in a queue.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gpubridge_abstractions::task::Promise;
use gpubridge_abstractions::{Activity, DeviceInfo, Error, RawEvent, Result};

use super::execute::Submitted;
use super::{Position, Queue, Replay};
use crate::cancel::CancelToken;
use crate::command::{Action, Argument, Command, CommandList};
use crate::compile::{Compiled, Length};
use crate::failure::Failure;
use crate::memory::{Mode, View};

/// The most instructions, and the most bytes moved, of a command that an enqueuer runs itself: a few
/// microseconds' worth.
const TINY_LAUNCH: u64 = 1 << 18;
const TINY_BYTES: u64 = 1 << 16;

/// The most such commands in a job that it runs itself.
const MAX_TINY_COMMANDS: usize = 32;

/// What a job leaves for its completion. It is final once the job has retired.
#[derive(Default)]
pub(crate) struct Outcome {
    /// That of its first command to fail.
    pub(crate) failure: OnceLock<Failure>,
    /// The event that a timestamp recorded.
    pub(crate) timestamp: OnceLock<Arc<dyn RawEvent>>,
    pub(super) nanoseconds: AtomicU64,
}

impl Outcome {
    /// The device's time for all the launches, if the job was timed.
    pub(crate) fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }
}

/// Copies from the second view to the first, which is on another device, and blocks until that is done.
pub(crate) type Transfer = Box<dyn Fn(&View, &View, Option<&CancelToken>) -> Result<()> + Send>;

type Report = Sender<(u64, Activity)>;

/// The part of a job that the host does.
pub(crate) enum HostWork {
    /// Holds the queue until the host signals.
    Await(Arc<Promise<Result<()>>>),
    /// It is taken when it is called.
    Callback(Option<Box<dyn FnOnce() + Send>>),
    /// Stands in for the job's one command, a copy, once all the work before it has retired.
    Transfer(Transfer),
}

pub(crate) enum Commands {
    Once(CommandList),
    Replay(Arc<Replay>),
}

/// What a stream asks of its queue.
pub(crate) struct Work {
    pub(crate) commands: Commands,
    pub(crate) host: Option<HostWork>,
    /// Jobs of other queues that come first. The queue adds those that it has a hazard with.
    pub(crate) after: Vec<Position>,
    /// Whether the device's time for its launches is wanted.
    pub(crate) timed: bool,
    /// Receives what each launch did, after its number of threads, if its kernel can count that.
    pub(crate) report: Option<Box<Report>>,
}

impl Work {
    #[inline]
    pub(crate) fn new(commands: Commands) -> Self {
        Self { commands, host: None, after: Vec::new(), timed: false, report: None }
    }

    #[inline]
    pub(crate) fn once(commands: impl Into<CommandList>) -> Self {
        Self::new(Commands::Once(commands.into()))
    }

    /// Work that only takes its turn.
    pub(crate) fn nothing() -> Self {
        Self::once(Command::bare(Action::Nothing))
    }

    #[inline]
    pub(crate) fn commands(&self) -> &CommandList {
        match &self.commands {
            Commands::Once(commands) => commands,
            Commands::Replay(replay) => replay.commands(),
        }
    }

    /// Whether `test` holds for all the buffers that it uses.
    #[inline(always)]
    pub(super) fn all_buffers(&self, mut test: impl FnMut(&View, Mode) -> bool) -> bool {
        let mut of = |args: &[Argument]| {
            args.iter().filter_map(Argument::buffer).all(|(view, mode)| test(view, mode))
        };
        match &self.commands {
            Commands::Once(commands) => commands.iter().all(|command| of(&command.args)),
            Commands::Replay(replay) => of(replay.accesses()),
        }
    }

    /// The bytes that were allocated for it: its new buffers, and the host's side of its transfers.
    #[inline]
    pub(super) fn allocated(&self) -> u64 {
        let Commands::Once(commands) = &self.commands else { return 0 };
        let allocated = |command: &Command| {
            let is_staged = matches!(command.action, Action::Upload(_) | Action::Download(..));
            let new = command.buffers().filter(|&(_, mode)| is_staged || mode == Mode::Init);
            new.map(|(view, _)| view.bytes()).sum::<u64>()
        };
        commands.iter().map(allocated).sum()
    }

    /// Lets later buffers reuse the memory of those that nobody but queues hold any more. A
    /// recording keeps its own, and so does a transfer, whose target may yet be invalidated.
    #[inline]
    pub(super) fn unclaim(&mut self) {
        let (Commands::Once(commands), None) = (&mut self.commands, &self.host) else { return };
        for arg in commands.iter_mut().flat_map(|command| &mut command.args) {
            if let Argument::Buffer(view, _) = arg {
                view.unclaim();
            }
        }
    }

    /// A kernel of it that is still being compiled.
    #[inline]
    pub(super) fn compiling(&self) -> Option<&Arc<Compiled>> {
        let Commands::Once(commands) = &self.commands else { return None };
        commands.launches().map(|launch| &launch.kernel).find(|kernel| !kernel.is_ready())
    }

    /// Whether a launch of it may last too long for the device's watchdog.
    pub(super) fn may_be_long(&self, device: &DeviceInfo) -> bool {
        self.commands().iter().any(|command| {
            command.launch().is_some_and(|it| it.length(&command.args, device) != Length::Short)
        })
    }

    /// Whether it is one launch, which may never end if an earlier one has failed to write its input.
    pub(super) fn needs_sound_input(&self) -> bool {
        let commands = self.commands();
        commands.len() == 1 && commands.launches().any(|launch| launch.kernel.has_open_loop())
    }

    /// Whether running it is quicker than asking another thread to.
    #[inline]
    pub(super) fn is_tiny(&self) -> bool {
        match &self.commands {
            Commands::Once(commands) => are_tiny(commands),
            Commands::Replay(replay) => replay.is_tiny(),
        }
    }
}

#[inline]
pub(super) fn are_tiny(commands: &[Command]) -> bool {
    commands.len() <= MAX_TINY_COMMANDS
        && commands.iter().all(|command| match &command.action {
            Action::Nothing => true,
            Action::Launch(launch) => {
                let is_tiny = |cost: u64| launch.count().saturating_mul(cost.max(1)) <= TINY_LAUNCH;
                launch.is_brief || launch.kernel.cost().is_some_and(is_tiny)
            }
            _ => command.bytes() <= TINY_BYTES,
        })
}

pub(super) struct Job {
    pub(super) seq: u64,
    pub(super) work: Work,
    pub(super) cancel: Option<CancelToken>,
    /// See [`Work::allocated`].
    pub(super) allocated: u64,
    pub(super) outcome: Arc<Outcome>,
    /// Why none of its commands is submitted.
    pub(super) error: Option<Error>,
    /// Set while it is known that none of its buffers is poisoned or invalid, which spares each
    /// command the checks.
    pub(super) is_clean: Cell<bool>,
    /// Set once it is found to have a launch that must run in pieces. Submitting it then waits for the device.
    pub(super) is_paced: Cell<bool>,
    /// When it was enqueued, if it is traced.
    pub(super) traced: Option<Instant>,
    /// On an asynchronous stream, the commands that left something to collect, by index.
    pub(super) submitted: Vec<(usize, Submitted)>,
    pub(super) queue: Arc<Queue>,
}

impl Job {
    /// Why its next command is not to run.
    #[inline]
    pub(super) fn refusal(&self) -> Result<()> {
        self.queue.device.check_alive()?;
        if self.queue.abandoned.is_cancelled() {
            return Err(Error::ShutDown("stream"));
        }
        self.cancel.as_ref().map_or(Ok(()), CancelToken::check)
    }
}
