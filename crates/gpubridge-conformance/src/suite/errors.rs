//! Errors follow the data.

use std::thread;

use gpubridge_core::group::Group;
use gpubridge_core::ir::{Axis, BinaryOp, Builder, Comparison, Index};
use gpubridge_core::lang::{kernel, thread as lane};
use gpubridge_core::{
    Buffer, Call, CancelToken, CompileOptions, Completion, Config, Error, Grid, Result, Stream,
    Type, block_on,
};

use super::Tests;
use crate::Fixture;
use crate::kit::*;

fn a_fault_names_its_cause(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (x, mut y) = (s.zeros(100)?, s.zeros(100)?);
    let message = refusal(s.launch(90, shift(1, x.slice(10..)?, &mut y))?.wait());
    assert!(
        message
            .starts_with("kernel `shift` indexed `x` at 90, but its length is 90 (at shift.rs:7"),
        "{message}"
    );

    let mut b = Builder::new("picky");
    let n = b.scalar("n", Type::U32);
    let small = b.compare_with(Comparison::Lt, n, 5);
    b.assert(small, "n < 5");
    let picky = s.compile(&b.finish()?)?;
    let run = |n: u32| s.launch(1, picky.call().arg(n))?.wait();
    let message = refusal(run(5));
    assert!(message.starts_with("kernel `picky` failed an assertion: n < 5"), "{message}");
    run(4)?;
    Ok(())
}

fn a_fault_names_the_calls_that_lead_to_it(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    for (ty, hint) in [
        (Type::U64, "; the index wrapped below zero, to -1"),
        (Type::U32, "; the index may have wrapped below zero in 32 bits, to -1"),
    ] {
        // A helper that reads `x[i - back]` is called twice, and the second call overruns.
        let mut b = Builder::new("previous");
        let (x, y) = (b.input("x", Type::U32), b.output("y", Type::U32));
        let i = b.index(Index::Global, Axis::X);
        let i = b.cast(ty, i);
        for (line, back) in [(8, 0), (9, 1)] {
            b.at("a.rs", line);
            b.enter_call();
            b.at("b.rs", 3);
            let index = b.binary_with(BinaryOp::Sub, i, back);
            let value = b.load(x, index);
            b.leave_call();
            b.store_element(y, value);
        }
        let (x, mut y) = (s.zeros::<u32>(40)?, s.zeros::<u32>(40)?);
        let call = s.compile(&b.finish()?)?.call().arg(&x).arg(&mut y);
        let message = refusal(s.launch(40, call)?.wait());
        assert!(message.contains("its length is 40 (at b.rs:3, called from a.rs:9"), "{message}");
        assert!(message.ends_with(hint), "{message}");
    }
    Ok(())
}

fn a_failure_reaches_what_is_computed_from_it(t: &Fixture) -> Result<()> {
    let [s, other] = &two_streams(t)?;
    let (x, mut y, mut z) = (s.full(9, 1)?, s.zeros(9)?, s.zeros(9)?);
    s.launch(9, shift(1, &x, &mut y))?;
    other.copy(&mut z, &other.eval(y.expr() + 1)?)?;
    let unrelated = s.eval(x.expr() + 1)?;
    assert!(
        is_out_of_bounds(other.download(&z).wait()) && is_out_of_bounds(s.read_with(&y, |_| ()))
    );
    assert_eq!(read(s, &unrelated)?, [2; 9]);
    assert_eq!((s.synchronize(), other.synchronize()), (Ok(()), Ok(())));
    Ok(())
}

/// A character for each element: `x` if reading it fails.
fn soundness(s: &Stream, y: &Buffer<u32>) -> String {
    let mark = |i| s.download(y.slice(i..=i).unwrap()).wait().map_or('x', |_| '.');
    (0..y.len()).map(mark).collect()
}

fn a_failure_lasts_until_it_is_overwritten(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (x, mut y) = (s.full(6, 1)?, s.zeros(8)?);
    s.launch(6, shift(1, &x, y.slice_mut(1..7)?))?;
    let sound = |y: &_| soundness(s, y);
    assert_eq!(sound(&y), ".xxxxxx.");
    s.fill(y.slice_mut(3..4)?, 0)?;
    s.write(y.slice_mut(..2)?, &[0, 0])?;
    assert_eq!(sound(&y), "..x.xxx.");
    // Too few threads to have replaced it all.
    s.launch(2, shift(0, &x, y.slice_mut(4..7)?))?.wait()?;
    assert_eq!(sound(&y), "..x...x.");
    s.launch(3, shift(0, &x, y.slice_mut(4..7)?))?;
    assert_eq!(sound(&y), "..x.....");
    let updated = y.expr() + 1;
    s.eval_into(&mut y, updated)?;
    assert_eq!(sound(&y), "xxxxxxxx");
    Ok(())
}

fn a_kernel_lifts_a_failure_only_where_it_must_write(t: &Fixture) -> Result<()> {
    #[kernel]
    fn below(n: u32, y: &mut [u32]) {
        if lane::global_x() >= n as usize {
            return;
        }
        y[lane::global_x()] = 1;
    }
    #[kernel]
    fn where_set(x: &[u32], y: &mut [u32]) {
        if x[lane::global_x()] != 0 {
            y[lane::global_x()] = 1;
        }
    }
    #[kernel]
    fn either_way(x: &[u32], y: &mut [u32]) {
        let (i, mut steps) = (lane::global_x(), 0);
        while steps < x[i] {
            steps += 1;
        }
        if steps > 0 { y[i] = x[0] } else { y[i] = 2 }
    }
    #[kernel(block = [2, 2])]
    fn interior(width: usize, y: &mut [u32]) {
        let (column, row) = (lane::global_x(), lane::global_y());
        if column < width && row > 0 && row < y.len() / width - 1 {
            y[row * width + column] = 1;
        }
    }
    #[kernel]
    fn records(fields: usize, y: &mut [u32]) {
        for field in 0..fields {
            y[3 * lane::global_x() + field] = 1;
        }
    }
    #[kernel]
    fn backwards(y: &mut [u32]) {
        let mut i = lane::global_x();
        while i < y.len() - 1 {
            y[y.len() - 1 - i] = 1;
            i += lane::count_x();
        }
    }
    type Case = for<'a> fn(&'a Buffer<u32>, &'a mut Buffer<u32>) -> Call<'a>;
    let cases: [(Grid, Case, &str); 7] = [
        (1000.into(), |_, y| below(5, y), ".....xxxxxxx"),
        (12.into(), |x, y| where_set(x, y), "xxxxxxxxxxxx"),
        (12.into(), |x, y| either_way(x, y), "............"),
        ([3, 4].into(), |_, y| interior(3, y), "xxx......xxx"),
        (4.into(), |_, y| records(3, y), "............"),
        (4.into(), |_, y| records(2, y), "xxxxxxxxxxxx"),
        (5.into(), |_, y| backwards(y), "x..........."),
    ];
    let s = &t.stream()?;
    let (x, mut y) = (s.zeros(12)?, s.zeros(12)?);
    for (grid, call, expected) in cases {
        s.launch(12, shift(1, &x, &mut y))?;
        s.launch(grid, call(&x, &mut y))?.wait()?;
        assert_eq!(soundness(s, &y), expected);
    }
    Ok(())
}

fn only_the_thread_at_fault_sees_an_error(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let work = |me: u32| {
        for _ in 0..10 {
            let (x, mut y) = (s.full(70, me).unwrap(), s.alloc(70).unwrap());
            s.launch(70, shift((me == 5).into(), &x, &mut y)).unwrap();
            match s.download(&y).wait() {
                result if me == 5 => assert!(is_out_of_bounds(result)),
                result => assert_eq!(result, Ok(vec![me; 70])),
            }
        }
    };
    thread::scope(|scope| (0..16).for_each(|me| _ = scope.spawn(move || work(me))));
    Ok(())
}

fn synchronize_reports_what_nobody_saw(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let (x, mut y) = (s.zeros(1)?, s.zeros(1)?);
    let launches = [1, 2, 3].map(|by| s.launch(1, shift(by, &x, &mut y)).unwrap());
    launches[1].wait().unwrap_err();
    assert!(matches!(s.synchronize(), Err(Error::OutOfBounds { index: 1, .. })));
    assert!(matches!(block_on(s.synchronize_async()), Err(Error::OutOfBounds { index: 3, .. })));
    assert_eq!(s.synchronize(), Ok(()));
    Ok(())
}

/// Enqueues a launch that reads index `by` of a buffer with one element.
fn overrun(s: &Stream, by: u64) -> Result<Completion> {
    s.launch(1, shift(by, &s.zeros(1)?, &mut s.zeros(1)?))
}

/// The index of the overrun that `synchronize` reports, if any.
fn reported(s: &Stream) -> Option<u64> {
    s.synchronize().err().map(|error| match error {
        Error::OutOfBounds { index, .. } => index,
        other => panic!("{other}"),
    })
}

fn a_failure_goes_to_the_handle_whose_work_failed(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let [a, b] = [(); 2].map(|()| device.default_stream());
    overrun(&a, 1)?;
    assert_eq!([&b, &a, &a].map(reported), [None, Some(1), None]);

    // Handles that are derived from one are the same user, whenever their work runs.
    let signal = hold(&a);
    overrun(&a.with_cancel(&CancelToken::new()), 2)?;
    overrun(&b, 3)?;
    overrun(&a.clone(), 4)?;
    drop(signal);
    assert_eq!(block_on(device.default_stream().synchronize_async()), Ok(()));
    assert_eq!([&b, &b, &a, &a, &a].map(reported), [Some(3), None, Some(2), Some(4), None]);

    overrun(&a, 5)?;
    assert_eq!(block_on(b.shutdown(AGES)), Ok(()));
    assert_eq!(reported(&a), Some(5));
    Ok(())
}

fn a_failure_outlives_its_handle(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let [a, b] = [(); 2].map(|()| device.default_stream());
    let _completion = overrun(&a, 1)?;
    overrun(&device.default_stream(), 2)?;
    assert_eq!([&b, &b].map(reported), [Some(2), None]);
    drop(a);
    assert_eq!([&b, &b].map(reported), [Some(1), None]);
    Ok(())
}

fn many_failures_do_not_crowd_out_another(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let [a, b] = [(); 2].map(|()| device.default_stream());
    let launches = (1..=150).map(|by| overrun(&a, by)).collect::<Result<Vec<_>>>()?;
    overrun(&a, 151)?;
    a.record_event()?.wait()?;
    assert!(launches.iter().all(|launch| is_out_of_bounds(launch.wait())));
    assert_eq!([&a, &a].map(reported), [Some(151), None]);

    (1..=300).try_for_each(|by| overrun(&a, by).map(drop))?;
    overrun(&b, 301)?;
    assert_eq!([&b, &a].map(reported), [Some(301), Some(1)]);
    Ok(())
}

fn a_shutdown_uses_up_only_the_failure_that_it_gives(t: &Fixture) -> Result<()> {
    let device = t.fresh(Config::default())?;
    let [first, second] = [device.default_stream(), device.create_stream()?];
    overrun(&first, 1)?;
    overrun(&second, 2)?;
    assert!(matches!(block_on(device.shutdown(AGES)), Err(Error::OutOfBounds { index: 1, .. })));
    assert_eq!([&first, &second].map(reported), [None, Some(2)]);
    Ok(())
}

fn a_group_reports_each_member_s_failure_in_turn(t: &Fixture) -> Result<()> {
    let group = Group::new([t.device().clone(), t.device().clone()])?;
    overrun(&group.streams()[0], 1)?;
    overrun(&group.streams()[1], 2)?;
    assert_eq!([(); 3].map(|()| is_out_of_bounds(group.synchronize())), [true, true, false]);
    Ok(())
}

fn a_refused_compile_is_an_error(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let x = s.full(3, 1.0f32)?;
    let small = s.with_options(CompileOptions::default().max_size(10));
    let result = small.eval(x.expr().sin()).and_then(|y| s.download(&y).wait());
    assert!(matches!(result, Err(Error::Limit { allowed: 10, .. })), "{result:?}");
    assert_eq!(read(s, &small.eval(-x.expr())?)?, [-1.0; 3]);
    Ok(())
}

fn a_panicking_callback_is_an_error(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let callback = s.callback(|| std::panic::resume_unwind(Box::new("on purpose")))?;
    assert_eq!(refusal(callback.wait()), "a host callback panicked: on purpose");
    s.callback(|| ())?.wait()?;
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    a_fault_names_its_cause,
    a_fault_names_the_calls_that_lead_to_it,
    a_failure_reaches_what_is_computed_from_it,
    a_failure_lasts_until_it_is_overwritten,
    a_kernel_lifts_a_failure_only_where_it_must_write,
    only_the_thread_at_fault_sees_an_error,
    synchronize_reports_what_nobody_saw,
    a_failure_goes_to_the_handle_whose_work_failed,
    a_failure_outlives_its_handle,
    many_failures_do_not_crowd_out_another,
    a_shutdown_uses_up_only_the_failure_that_it_gives,
    a_group_reports_each_member_s_failure_in_turn,
    a_refused_compile_is_an_error,
    a_panicking_callback_is_an_error,
];
