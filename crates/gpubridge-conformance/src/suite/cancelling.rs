//! What a token stops, and what it leaves alone.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::thread;

use gpubridge_core::{CancelToken, Config, Error, Result, block_on};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn cancelling_ends_waits_and_fails_outputs(t: &Fixture) -> Result<()> {
    let (s, token) = (&t.stream()?, CancelToken::new());
    let (cancellable, x) = (s.with_cancel(&token), s.full(4, 1)?);
    let signal = hold(s);
    let (y, z) = (cancellable.eval(x.expr() + 1)?, s.eval(x.expr() + 2)?);
    let (blocking, future) = (cancellable.download(&x), cancellable.download(&x));
    let _never = hold(&cancellable);
    cancellable.callback(|| panic!("a cancelled callback ran"))?;
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(blocking.wait(), Err(Error::Cancelled)));
        scope.spawn(|| assert_eq!(block_on(future), Err(Error::Cancelled)));
        thread::sleep(MOMENT);
        token.cancel();
    });
    assert_eq!(cancellable.upload(&[1]).unwrap_err(), Error::Cancelled);
    signal.signal();
    assert_eq!(s.synchronize(), Ok(()));
    assert_eq!((s.download(&y).wait(), read(s, &z)?), (Err(Error::Cancelled), vec![3; 4]));
    Ok(())
}

fn a_token_wakes_the_waits_that_are_left_and_keeps_no_other(t: &Fixture) -> Result<()> {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
        }
    }
    let ([s, other], token) = (two_streams(t)?, CancelToken::new());
    let (_never, signal) = (hold(&s), hold(&other));
    let [mut stuck, mut brief] = [s, other].map(|s| s.with_cancel(&token).callback(|| ()).unwrap());
    let [task, gone] = [(); 2].map(|()| Arc::new(Woken(false.into())));
    let poll = |future: &mut _, task: &Arc<Woken>| {
        Future::poll(Pin::new(future), &mut Context::from_waker(&Waker::from(task.clone())))
            .is_ready()
    };
    assert!(!poll(&mut stuck, &task) && !poll(&mut brief.clone(), &gone));
    signal.signal();
    while !(gone.0.load(SeqCst) && Arc::strong_count(&gone) == 1) {
        thread::yield_now();
    }
    // One of a task's waits ends, which must not silence its other.
    assert!(poll(&mut brief, &task) && !task.0.load(SeqCst));
    drop(brief);
    token.cancel();
    assert!(task.0.load(SeqCst));
    Ok(())
}

fn cancelling_frees_a_producer_at_the_cap(t: &Fixture) -> Result<()> {
    let (s, token) =
        (t.fresh(Config::default().max_pending(1))?.default_stream(), CancelToken::new());
    let _signal = hold(&s);
    let cancellable = s.with_cancel(&token);
    let producer = thread::spawn(move || cancellable.zeros::<u8>(1).unwrap_err());
    thread::sleep(MOMENT);
    token.cancel();
    assert_eq!(producer.join().unwrap(), Error::Cancelled);
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    cancelling_ends_waits_and_fails_outputs,
    a_token_wakes_the_waits_that_are_left_and_keeps_no_other,
    cancelling_frees_a_producer_at_the_cap,
];
