//! A progress bar that appears on a terminal once the work has lasted a while.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{spinner} {wide_bar} {percent:>3}%  {elapsed} so far, {eta} left";

/// Runs `work`, which reports each step towards `total` to the function that it is given.
pub(crate) fn with_progress<R>(total: usize, work: impl FnOnce(&dyn Fn(usize)) -> R) -> R {
    if !stderr().is_terminal() {
        return work(&|_| {});
    }
    let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
    let bar = &ProgressBar::with_draw_target(Some(total as u64), ProgressDrawTarget::hidden());
    bar.set_style(style);
    std::thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            let lasts = |time| finished.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            if lasts(DELAY) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                while lasts(REFRESH) {
                    bar.tick();
                }
                bar.finish_and_clear();
            }
        });
        work(&|step| bar.inc(step as u64))
    })
}
