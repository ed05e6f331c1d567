//! Which schedules are tried.

use shuttle::scheduler::{PctScheduler, RandomScheduler, Schedule, Scheduler, Task, TaskId};
use shuttle::{Config, Runner};

const SEED: u64 = 1;

/// Never wakes a parked thread for no reason, as a system may: that would hide a lost wake-up.
struct Strict<S>(S);

impl<S: Scheduler> Scheduler for Strict<S> {
    fn new_execution(&mut self) -> Option<Schedule> {
        self.0.new_execution()
    }

    fn next_task(&mut self, tasks: &[&Task], now: Option<TaskId>, yields: bool) -> Option<TaskId> {
        let awake: Vec<_> = tasks.iter().copied().filter(|task| task.runnable()).collect();
        self.0.next_task(&awake, now, yields)
    }

    fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }
}

/// Runs `scenario` under about `count` schedules, and says how many. Half switch threads at random.
/// The others go by priorities that change at a few random steps, which finds the races in which one
/// thread has to stand still for long.
pub(crate) fn explore(count: usize, scenario: impl Fn() + Copy + Send + Sync + 'static) -> usize {
    let run = |scheduler: Box<dyn Scheduler + Send>| {
        let mut config = Config::new();
        config.stack_size = 1 << 20;
        Runner::new(Strict(scheduler), config).run(scenario)
    };
    let by_priority = |changes| PctScheduler::new_from_seed(SEED, changes, count.div_ceil(6));
    run(Box::new(RandomScheduler::new_from_seed(SEED, count.div_ceil(2))))
        + [3, 6, 12].map(|changes| run(Box::new(by_priority(changes)))).iter().sum::<usize>()
}
