//! Events, in streams and from the host.

use std::time::{Duration, Instant};

use gpubridge_core::{Config, Error, Event, Result, Signal, block_on};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn an_event_goes_through_its_states(t: &Fixture) -> Result<()> {
    let (s, event) = (&t.stream()?, Event::new());
    assert!(!event.is_recorded() && !event.is_completed());
    assert!(refusal(event.wait()).contains("not been recorded") && s.wait_event(&event).is_err());
    for _ in 0..2 {
        let signal = hold(s);
        s.record(&event)?;
        assert!(event.is_recorded() && !event.is_completed());
        assert_eq!(event.wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
        assert!(refusal(event.elapsed_since(&event)).contains("not completed"));
        signal.signal();
        block_on(&event)?;
        assert!(event.is_completed());
    }
    Ok(())
}

fn an_event_measures_the_time_between(t: &Fixture) -> Result<()> {
    let (s, clock) = (&t.stream()?, Instant::now());
    let start = s.record_event()?;
    s.callback(|| std::thread::sleep(MOMENT))?;
    let end = s.record_event()?;
    end.wait()?;
    let elapsed = end.elapsed_since(&start)?;
    assert!(MOMENT / 2 <= elapsed && elapsed <= 2 * clock.elapsed(), "{elapsed:?}");
    assert_eq!(start.elapsed_since(&end), Ok(Duration::ZERO));
    Ok(())
}

fn the_host_signals_or_gives_up(t: &Fixture) -> Result<()> {
    let (s, [given, dropped]) = (&t.stream()?, [(); 2].map(|()| Signal::new()));
    let events = [given.event(), dropped.event()];
    events.iter().for_each(|event| s.wait_event(event).unwrap());
    assert_eq!(events[0].wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
    std::thread::spawn(move || (given.signal(), drop(dropped)));
    assert_eq!(events.each_ref().map(Event::wait), [Ok(()), Err(Error::Cancelled)]);
    s.synchronize()?;
    assert!(refusal(events[0].elapsed_since(&events[0])).contains("no time"));
    Ok(())
}

fn an_event_orders_streams_of_any_device(t: &Fixture) -> Result<()> {
    let [here, there] = [(); 2].map(|()| t.fresh(Config::default()).unwrap());
    for follower in [here.create_stream()?, there.default_stream()] {
        let leader = here.default_stream();
        let signal = hold(&leader);
        let event = leader.record_event()?;
        follower.wait_event(&event)?;
        let after = follower.record_event()?;
        assert_eq!(after.wait_timeout(MOMENT), Err(Error::Timeout(MOMENT)));
        signal.signal();
        after.wait()?;
        assert!(event.is_completed());
        assert_eq!(after.elapsed_since(&event).is_ok(), follower.device() == &here);
    }
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    an_event_goes_through_its_states,
    an_event_measures_the_time_between,
    the_host_signals_or_gives_up,
    an_event_orders_streams_of_any_device
];
