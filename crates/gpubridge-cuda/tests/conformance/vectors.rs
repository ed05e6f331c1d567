//! Element-wise kernels give the same whether or not a launch lets them use vectors.

use gpubridge_conformance::kit::read;
use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::prelude::*;
use gpubridge_core::{Error, Result};

pub(crate) const TESTS: Tests = tests![
    every_alignment_and_tail,
    a_guard_keeps_what_it_skips,
    a_short_buffer_is_a_fault,
    rows_of_a_launch_are_not_vectors,
];

#[kernel]
fn mix(count: usize, small: &[i8], flags: &[bool], wide: &mut [f64], narrow: &mut [u16]) {
    let i = thread::global_x();
    if i >= count {
        return;
    }
    wide[i] = small[i] as f64 + i as f64;
    if flags[i] {
        narrow[i] = small[i] as u16;
    }
}

fn every_alignment_and_tail(t: &Fixture) -> Result<()> {
    #[kernel]
    fn negate(x: &[i8], y: &mut [i8]) {
        let i = thread::global_x();
        y[i] = y[i] / 2 - x[i];
    }
    let stream = t.stream()?;
    assert!(
        stream
            .compile(&negate(&stream.zeros(0)?, &mut stream.zeros(0)?))?
            .listing()
            .contains(".v4")
    );
    let numbers = Vec::from_iter(-60..60i8);
    let x = stream.upload(&numbers)?;
    for (from, to) in [(0, 0), (16, 32), (1, 0), (0, 8), (3, 3)] {
        for len in [1, 15, 16, 17, 47, 80] {
            let mut y = stream.full(120, -7i8)?;
            stream.launch(len, negate(x.slice(from..)?, y.slice_mut(to..)?))?;
            let mut expected = [-7; 120];
            (0..len).for_each(|i| expected[to + i] = -3 - numbers[from + i]);
            assert_eq!(read(&stream, &y)?, expected, "{len} from {from} to {to}");
        }
    }
    Ok(())
}

fn a_guard_keeps_what_it_skips(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let small = stream.upload(&Vec::from_iter(-50..50i8))?;
    let flags = stream.upload(&Vec::from_iter((0..100).map(|i| i % 3 == 0)))?;
    for count in [0, 1, 37, 100] {
        let (mut wide, mut narrow) = (stream.full(100, -1.0)?, stream.full(100, 9u16)?);
        stream.launch(128, mix(count, &small, &flags, &mut wide, &mut narrow))?;
        let sums = (0..100).map(|i| if i < count { 2.0 * i as f64 - 50.0 } else { -1.0 });
        let copies =
            (0..100).map(|i| if i < count && i % 3 == 0 { (i as i8 - 50) as u16 } else { 9 });
        assert_eq!(read(&stream, &wide)?, Vec::from_iter(sums));
        assert_eq!(read(&stream, &narrow)?, Vec::from_iter(copies));
    }
    Ok(())
}

fn a_short_buffer_is_a_fault(t: &Fixture) -> Result<()> {
    let stream = t.stream()?;
    let (small, flags) = (stream.zeros(64)?, stream.zeros(63)?);
    let (mut wide, mut narrow) = (stream.zeros(64)?, stream.zeros(0)?);
    let error = stream.launch(64, mix(64, &small, &flags, &mut wide, &mut narrow))?.wait();
    assert!(matches!(error, Err(Error::OutOfBounds { index: 63, len: 63, .. })), "{error:?}");
    Ok(())
}

fn rows_of_a_launch_are_not_vectors(t: &Fixture) -> Result<()> {
    #[kernel]
    fn number(y: &mut [u32]) {
        y[thread::global_x()] = thread::global_x() as u32;
    }
    let stream = t.stream()?;
    let mut y = stream.full(20, 99)?;
    stream.launch([9, 3], number(&mut y))?;
    assert_eq!(read(&stream, &y)?, Vec::from_iter((0..9).chain([99; 11])));
    Ok(())
}
