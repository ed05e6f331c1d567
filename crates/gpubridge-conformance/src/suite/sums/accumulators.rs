//! Accumulators in kernels, and the atomic extremes of floats.

use gpubridge_core::group::Group;
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Result, Type};
use num_bigint::BigInt;

use super::{Rng, *};
use crate::Fixture;
use crate::kit::{read, refusal};

#[kernel]
fn deposit<T: Float>(places: &[u32], terms: &[T], sums: &mut [Accumulator<T>]) {
    let i = thread::global_x();
    sums[places[i] as usize].add(terms[i]);
}

#[kernel]
fn round<T: Float>(sums: &[Accumulator<T>], values: &mut [T]) {
    values[thread::global_x()] = sums[thread::global_x()].value();
}

fn deposited<T: Float>(
    s: &Stream,
    places: &[u32],
    terms: &[T],
    len: usize,
) -> Result<Buffer<Accumulator<T>>> {
    let mut sums = s.zeros(len)?;
    s.launch(terms.len(), deposit(&s.upload(places)?, &s.upload(terms)?, &mut sums))?;
    Ok(sums)
}

fn rounded<T: Float>(s: &Stream, sums: &Buffer<Accumulator<T>>) -> Result<Vec<T>> {
    let mut values = s.alloc(sums.len())?;
    s.launch(sums.len(), round(sums, &mut values))?;
    read(s, &values)
}

fn sums_are_exact_in_any_order(t: &Fixture) -> Result<()> {
    fn check<T: Float>(t: &Fixture) -> Result<()> {
        let (s, rng) = (&t.stream()?, &mut Rng::new(1));
        let terms = hard_sums::<T>(12 + t.scaled(300), rng);
        let expected = Vec::from_iter(terms.iter().map(|terms| true_sum(terms)));
        for _ in 0..2 {
            let (places, shuffled) = shuffled(&terms, rng);
            let sums = deposited(s, &places, &shuffled, terms.len())?;
            assert_sums(&rounded(s, &sums)?, expected.clone(), "the device");
            let on_host = Vec::from_iter(read(s, &sums)?.iter().map(|sum| sum.value()));
            assert_sums(&on_host, expected.clone(), "the host");
        }
        Ok(())
    }
    check::<f32>(t).and_then(|()| check::<f64>(t))
}

fn sums_merge_from_threads_through_blocks(t: &Fixture) -> Result<()> {
    #[kernel(block = 40)]
    fn total(terms: &[f32], sum: &mut [Accumulator<f32>]) {
        let of_block = block::shared::<Accumulator<f32>>();
        if thread::local_x() == 0 {
            *of_block = Accumulator::default();
        }
        block::barrier();
        let mut own = Accumulator::default();
        for i in (thread::global_x()..terms.len()).step_by(thread::count_x()) {
            own.add(terms[i]);
        }
        of_block.merge(&own);
        block::barrier();
        if thread::local_x() == 0 {
            sum[0].merge(of_block);
        }
    }
    let (s, rng) = (&t.stream()?, &mut Rng::new(2));
    let large = Vec::from_iter((0..300).map(|_| f32::from_bits(rng.below(0x7f80_0000) as u32)));
    let terms = large.iter().flat_map(|&x| [x, -x, x.fract() / 1024.0]);
    let terms = rng.sample(terms, u64::MAX);
    let mut sum = s.zeros(1)?;
    s.launch(120, total(&s.upload(&terms)?, &mut sum))?;
    assert_true_sums(&rounded(s, &sum)?, &[terms], "the total");
    Ok(())
}

/// Each merge with itself doubles the number of terms.
fn too_many_terms_are_an_error(t: &Fixture) -> Result<()> {
    let (s, mut sum) = (&t.stream()?, Accumulator::default());
    // This has the greatest digit that a term can have, but for two bits.
    let term = f32::from_bits(3 << 23 | 0x7f_ffff);
    sum.add(term);
    (0..36).for_each(|_| sum.merge(&{ sum }));
    assert_eq!(rounded(s, &s.upload(&[sum])?)?, [term * (1u64 << 36) as f32]);
    sum.merge(&{ sum });
    assert!(refusal(rounded(s, &s.upload(&[sum])?)).contains("more than 2^36 terms"));
    Ok(())
}

/// Both are bounded by 8.
type Bounded = (BoundedAccumulator<f32, 3>, BoundedAccumulator<f64, 3>);

fn bounded_sums(s: &Stream, places: &[u32], terms: &[f64], len: usize) -> Result<Vec<(f32, f64)>> {
    #[kernel]
    fn deposit(places: &[u32], terms: &[f64], sums: &mut [Bounded]) {
        let i = thread::global_x();
        let (single, double) = &mut sums[places[i] as usize];
        single.add(terms[i] as f32);
        double.add(terms[i]);
    }
    #[kernel]
    fn round(sums: &[Bounded], values: &mut [(f32, f64)]) {
        let (single, double) = sums[thread::global_x()];
        values[thread::global_x()] = (single.value(), double.value());
    }
    let (mut sums, mut values) = (s.zeros(len)?, s.alloc(len)?);
    s.launch(terms.len(), deposit(&s.upload(places)?, &s.upload(terms)?, &mut sums))?;
    s.launch(len, round(&sums, &mut values))?;
    read(s, &values)
}

fn bounded_sums_round_each_term_and_then_the_total(t: &Fixture) -> Result<()> {
    fn expected<T: Float>(terms: &[f64]) -> T {
        let unit = (3 - if T::TYPE == Type::F32 { 40 } else { 66 } - LEAST_EXPONENT) as u64;
        let units = terms.iter().map(|&x| shift_to_nearest(&exact(widen(narrow::<T>(x))), unit));
        nearest(&(units.sum::<BigInt>() << unit))
    }
    let (s, rng) = (&t.stream()?, &mut Rng::new(3));
    let mut sums =
        vec![vec![], vec![8.0], vec![-8.0; 500], vec![0.5f64.powi(38), 1.5 * 0.5f64.powi(63)]];
    sums[2].extend([8.0; 499]);
    for _ in 0..12 + t.scaled(200) {
        let scale = 0.5f64.powi(rng.between(66, 130) as i32);
        sums.push((0..rng.between(1, 40)).map(|_| rng.bits() as i64 as f64 * scale).collect());
    }
    let (places, terms) = shuffled(&sums, rng);
    let (singles, doubles): (Vec<_>, Vec<_>) =
        bounded_sums(s, &places, &terms, sums.len())?.into_iter().unzip();
    assert_sums(&singles, sums.iter().map(|terms| expected(terms)), "f32");
    assert_sums(&doubles, sums.iter().map(|terms| expected(terms)), "f64");

    for (terms, place, cause) in [
        (&[1.0, 8.5, -8.0][..], 0, "the term 8.5e0 is beyond its accumulator's bound, 8"),
        (&[1.0, 8.000000001], 0, "the term 8.000000001e0"),
        (&[f64::NAN], 0, "the term NaN"),
        (&[f64::NEG_INFINITY], 0, "the term -inf"),
        (&[-5.0, -4.0], 0, "the sum -9e0 is beyond"),
        (&[8.0, 1e-9], 0, "the sum 8.000000001e0"),
        // The first sum's index fails before the second's term does.
        (&[8.000000001], 1, "at 1, but its length is 1"),
    ] {
        let problem = refusal(bounded_sums(s, &vec![place; terms.len()], terms, 1));
        assert!(problem.contains(cause), "{problem}");
    }
    Ok(())
}

fn extremes_of_floats_skip_nans_and_order_zeros(t: &Fixture) -> Result<()> {
    #[kernel]
    fn extend(places: &[u32], values: &[f32], ranges: &mut [(f32, f64)]) {
        let i = thread::global_x();
        let (least, greatest) = &mut ranges[places[i] as usize];
        atomic::min(least, values[i]);
        atomic::max(greatest, values[i] as f64);
    }
    let (s, nan) = (&t.stream()?, f32::NAN);
    let sets =
        [vec![], vec![nan], vec![0.0, -0.0], vec![-2.0, nan, -3.0], vec![1e-45, f32::INFINITY]];
    let (places, values) =
        shuffled(&sets.map(|set| set.repeat(1 + t.scaled(2000))), &mut Rng::new(4));
    let mut ranges = s.full(5, (nan, f64::NAN))?;
    s.launch(values.len(), extend(&s.upload(&places)?, &s.upload(&values)?, &mut ranges))?;
    let (least, greatest): (Vec<_>, Vec<_>) = read(s, &ranges)?.into_iter().unzip();
    assert_sums(&least, [nan, nan, -0.0, -3.0, 1e-45], "min");
    assert_sums(&greatest, [f64::NAN, f64::NAN, 0.0, -2.0, f64::INFINITY], "max");
    Ok(())
}

fn a_group_merges_to_the_sums_of_one_device(t: &Fixture) -> Result<()> {
    let group = Group::new([t.device().clone(), t.fresh(Config::default())?, t.device().clone()])?;
    let rng = &mut Rng::new(5);
    let sums = hard_sums::<f32>(12, rng);
    let (places, terms) = shuffled(&sums, rng);
    let shares = group.streams().iter().zip([0..7, 7..900, 900..terms.len()]);
    let share = |(s, range): (_, std::ops::Range<usize>)| {
        deposited(s, &places[range.clone()], &terms[range], sums.len())
    };
    let mut buffers = shares.map(share).collect::<Result<Vec<_>>>()?;
    group.all_merge(&mut buffers)?;
    for (s, buffer) in group.streams().iter().zip(&buffers) {
        let values = Vec::from_iter(read(s, buffer)?.iter().map(|sum| sum.value()));
        assert_true_sums(&values, &sums, "a member");
    }

    buffers[1].truncate(3);
    assert!(refusal(group.all_merge(&mut buffers)).contains("a buffer to merge"));
    let mut floats = group.broadcast(&group.streams()[0].upload(&[1f32])?)?;
    assert!(refusal(group.all_merge(&mut floats)).contains("holds f32"));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    sums_are_exact_in_any_order,
    sums_merge_from_threads_through_blocks,
    too_many_terms_are_an_error,
    bounded_sums_round_each_term_and_then_the_total,
    extremes_of_floats_skip_nans_and_order_zeros,
];

pub(super) const GROUP_TESTS: Tests = tests![a_group_merges_to_the_sums_of_one_device];
