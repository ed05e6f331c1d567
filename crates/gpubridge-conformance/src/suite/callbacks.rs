//! Host callbacks: their turn, and the waits that would never end.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

use gpubridge_core::{Completion, Config, Error, Result, block_on};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn callbacks_run_in_their_turn_on_another_thread(t: &Fixture) -> Result<()> {
    let (s, (sender, receiver)) = (t.stream()?, mpsc::channel());
    let mut x = s.zeros::<u32>(1 << 16)?;
    let signal = hold(&s);
    let (before, inner) = (s.fill(&mut x, 1)?, s.clone());
    let after = Arc::new(Mutex::new(None::<Completion>));
    let seen = after.clone();
    let callback = move || {
        let after = seen.lock().unwrap().take().unwrap();
        let turn = before.is_completed() && !after.is_completed();
        sender.send((turn, thread::current().id(), inner.full(1, 5).unwrap())).unwrap();
    };
    s.callback(callback)?;
    *after.lock().unwrap() = Some(s.fill(&mut x, 2)?);
    signal.signal();
    s.synchronize()?;
    let (turn, runner, made) = receiver.recv().unwrap();
    assert!(turn && runner != thread::current().id());
    assert_eq!(read(&s, &made)?, [5]);
    Ok(())
}

fn a_callback_cannot_wait_for_itself(t: &Fixture) -> Result<()> {
    let ([s, other], (sender, receiver)) = (two_streams(t)?, mpsc::channel());
    let own = s.clone();
    let callback = move || {
        let unrelated = other.download(&other.full(1, 1).unwrap()).wait();
        let behind = other.download(&own.full(1, 1).unwrap()).wait().map(drop);
        sender
            .send((unrelated, [own.synchronize(), block_on(own.synchronize_async()), behind]))
            .unwrap();
    };
    s.callback(callback)?.wait()?;
    let (unrelated, stuck) = receiver.recv().unwrap();
    assert_eq!(unrelated, Ok(vec![1]));
    assert!(stuck.iter().all(|result| matches!(result, Err(Error::Deadlock(_)))), "{stuck:?}");
    Ok(())
}

fn callbacks_cannot_wait_for_each_other(t: &Fixture) -> Result<()> {
    for (count, blocking) in [(2, true), (2, false), (3, true)] {
        let streams = (0..count).map(|_| t.stream()).collect::<Result<Vec<_>>>()?;
        let (all_running, (sender, receiver)) = (Arc::new(Barrier::new(count)), mpsc::channel());
        for (i, s) in streams.iter().enumerate() {
            let next = streams[(i + 1) % count].clone();
            let (all_running, sender) = (all_running.clone(), sender.clone());
            s.callback(move || {
                all_running.wait();
                let waited =
                    if blocking { next.synchronize() } else { block_on(next.synchronize_async()) };
                sender.send(waited).unwrap();
            })?;
        }
        let waits = Vec::from_iter((0..count).map(|_| receiver.recv_timeout(AGES).unwrap()));
        let refused = waits.iter().filter_map(|waited| waited.as_ref().err());
        assert!(refused.clone().count() > 0, "{waits:?}");
        assert!({ refused }.all(|error| matches!(error, Error::Deadlock(_))), "{waits:?}");
    }
    Ok(())
}

fn a_callback_can_share_a_lock_with_a_producer(t: &Fixture) -> Result<()> {
    // The second stream reaches its cap while the lock is held.
    let cramped = t.fresh(Config::default().max_pending(2))?.default_stream();
    for (s, rounds, batch) in [(t.stream()?, t.scaled(1000), 1), (cramped, 1, 4)] {
        let count = Arc::new(Mutex::new(0));
        for round in 0..rounds {
            let locked = count.lock().unwrap();
            for _ in 0..batch {
                let (own, count, buffer) = (s.clone(), count.clone(), s.full(10, 1u8)?);
                s.callback(move || {
                    let mut count = count.lock().unwrap();
                    drop((buffer, own.full(10, 2u8).unwrap()));
                    *count += 1;
                })?;
            }
            drop(locked);
            if round % 100 == 99 {
                s.synchronize()?;
            }
        }
        s.synchronize()?;
        assert_eq!(*count.lock().unwrap(), rounds * batch);
    }
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    callbacks_run_in_their_turn_on_another_thread,
    a_callback_cannot_wait_for_itself,
    callbacks_cannot_wait_for_each_other,
    a_callback_can_share_a_lock_with_a_producer,
];
