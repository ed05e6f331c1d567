//! Random numbers within kernels.

use gpubridge_core::Result;
use gpubridge_core::prelude::*;
use gpubridge_ops::prelude::*;

use crate::kit::*;
use crate::{Fixture, Tests};

type Draws = (u32, u64, [f32; 3], (i8, u64), bool);

/// Streams take different numbers of words, so that a warp's threads refill at different times.
#[kernel]
fn draws(rng: &mut Rng, skipped: usize) -> Draws {
    for _ in 0..skipped {
        rng.next_u32();
    }
    let floats = [rng.uniform(), rng.between(-3e38, 3e38), rng.normal()];
    let integers = (rng.between(-100, 100), rng.between(5, u64::MAX));
    (rng.next_u32(), rng.next_u64(), floats, integers, rng.chance(0.25f32))
}

#[kernel]
fn draw(generators: &mut [Rng], out: &mut [Draws]) {
    let i = thread::global_x();
    out[i] = draws(&mut generators[i], i % 7);
}

fn streams_continue_across_launches_as_on_the_host(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    let mut on_host = Vec::from_iter((0..70).map(|i| Rng::new(!3, i << 28)));
    let (mut generators, mut out) = (s.upload(&on_host)?, s.alloc(70)?);
    for _ in 0..2 {
        s.launch(70, draw(&mut generators, &mut out))?;
        let expected = on_host.iter_mut().enumerate().map(|(i, rng)| draws(rng, i % 7));
        assert_eq!(read(s, &out)?, Vec::from_iter(expected));
    }
    Ok(())
}

fn it_is_the_generator_of_uniform(t: &Fixture) -> Result<()> {
    // These are known answers of Philox4x32-10, from Random123.
    assert_eq!(Rng::block(0, 0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(Rng::block(!0, !0, !0), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let mut rng = Rng::new(1, 2);
    let words = [0, 1].map(|_| [0; 4].map(|_| rng.next_u32()));
    assert_eq!(words, [0, 1].map(|index| Rng::block(1, 2, index)));

    let s = &t.stream()?;
    let firsts = (0..32).map(|stream| Rng::new(9, stream).uniform::<f32>());
    assert_eq!(read(s, &s.uniform(32, 0.0..1.0, 9)?)?, Vec::from_iter(firsts));

    let (mut faces, mut moments) = ([0i32; 6], [0.0; 2]);
    for _ in 0..6000 {
        faces[(rng.between(-3i8, 3) + 3) as usize] += 1;
        let (x, y) = rng.normal_pair::<f64>();
        moments = [moments[0] + x + y, moments[1] + x * x + y * y];
    }
    assert!(faces.iter().all(|count| (count - 1000).abs() < 120), "{faces:?}");
    assert!(moments[0].abs() < 440.0 && (moments[1] - 12_000.0).abs() < 620.0, "{moments:?}");
    Ok(())
}

#[kernel]
fn pick(high: u32, out: &mut [u32]) {
    out[0] = Rng::new(0, 0).between(4, high);
}

fn an_empty_range_fails_the_launch(t: &Fixture) -> Result<()> {
    let s = &t.stream()?;
    assert!(
        refusal(s.launch(1, pick(4, &mut s.alloc(1)?))?.wait()).contains("4..4, which is empty")
    );
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    streams_continue_across_launches_as_on_the_host,
    it_is_the_generator_of_uniform,
    an_empty_range_fails_the_launch,
];
