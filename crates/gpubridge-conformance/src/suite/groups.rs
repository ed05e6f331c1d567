//! Groups of three: the device twice, and its twin of another runtime.

use gpubridge_core::group::{Group, Partition};
use gpubridge_core::prelude::*;
use gpubridge_core::{Config, Error, Result};
use gpubridge_ops::Reducible;
use gpubridge_ops::prelude::*;

use super::Tests;
use crate::Fixture;

fn group(t: &Fixture) -> Result<Group> {
    Group::new([t.device().clone(), t.fresh(Config::default())?, t.device().clone()])
}

/// Floats of many sizes, so that the order of a sum shows.
fn values(seed: usize, len: usize) -> Vec<f32> {
    let scales = [1.0, 31.7, 0.013, 977.0, 5.3];
    (seed..seed + len).map(|i| ((i * 7919 % 2003) as f32 - 1001.3) * scales[i % 5]).collect()
}

fn shards_go_out_and_come_back(t: &Fixture) -> Result<()> {
    let (group, stream) = (group(t)?, t.stream()?);
    for len in [0, 2, 1001] {
        let (data, parts) = (values(0, len), Partition::weighted([len, 1], &[1, 3, 2])?);
        let x = group.upload(&data, &parts)?;
        let y = group.scatter(&stream.upload(&data)?, &parts)?;
        let z = group.eval(&parts.with_halo(3)?, |member| x[member].expr() * y[member].expr())?;
        let expected: Vec<_> = data.iter().map(|x| x * x).collect();
        assert_eq!(group.download(&z)?, expected);
        assert_eq!(stream.download(&group.gather(&z, &stream)?).wait()?, expected);
        for (whole, stream) in group.all_gather(&z)?.iter().zip(group.streams()) {
            assert_eq!(stream.download(whole).wait()?, expected);
        }
    }
    Ok(())
}

#[kernel]
fn count_up_and_down(first: usize, up: &mut [usize], down: &mut [usize]) {
    let i = thread::global_x();
    (up[i], down[i]) = (first + i, 4 - first - i);
}

fn a_kernel_writes_two_sharded_arrays(t: &Fixture) -> Result<()> {
    let (group, parts) = (group(t)?, Partition::even(5, 3)?.with_halo(1)?);
    let (mut up, mut down) = (group.zeros(&parts)?, group.zeros(&parts)?);
    group.for_each(&mut up, |stream, up| {
        let down = down[up.part()].owned_mut();
        stream.launch(up.len(), count_up_and_down(up.range().start, up.owned_mut(), down))
    })?;
    assert_eq!(group.download(&up)?, [0, 1, 2, 3, 4]);
    assert_eq!(group.download(&down)?, [4, 3, 2, 1, 0]);
    up.swap(0, 2);
    assert!(matches!(group.download(&up), Err(Error::Invalid(_))));
    Ok(())
}

fn halos_reach_across_thin_shards(t: &Fixture) -> Result<()> {
    let group = group(t)?;
    let parts = Partition::weighted([7, 1], &[3, 1, 3])?.with_halo(2)?;
    let mut x = group.upload(&[1, 2, 3, 4, 5, 6, 7], &parts)?;
    group.exchange_halos(&mut x)?;
    let expected: [&[i32]; 3] = [&[0, 0, 1, 2, 3, 4, 5], &[2, 3, 4, 5, 6], &[3, 4, 5, 6, 7, 0, 0]];
    for (member, stream) in group.streams().iter().enumerate() {
        assert_eq!(stream.download(x[member].padded()).wait()?, expected[member]);
    }
    Ok(())
}

fn all_reduce_keeps_the_members_order(t: &Fixture) -> Result<()> {
    let group = group(t)?;
    for len in [0, 2, 1001] {
        let data = [1, 2, 3].map(|seed| values(seed, len));
        let mut buffers = group.broadcast(&t.stream()?.upload(&data[0])?)?;
        for member in 1..3 {
            assert_eq!(group.streams()[member].download(&buffers[member]).wait()?, data[0]);
            group.streams()[member].write(&mut buffers[member], &data[member])?;
        }
        group.all_reduce(&mut buffers, |a, b| a + b)?;
        let expected: Vec<_> = (0..len).map(|i| data[0][i] + data[1][i] + data[2][i]).collect();
        for (buffer, stream) in buffers.iter().zip(group.streams()) {
            assert_eq!(stream.download(buffer).wait()?, expected);
        }
    }
    Ok(())
}

fn check_sum<T: Reducible>(group: &Group, data: &[T], weights: [u32; 3]) -> Result<()> {
    let stream = &group.streams()[0];
    let expected = stream.download(&stream.sum(&stream.upload(data)?)?).wait()?[0];
    let parts = Partition::weighted([data.len(), 1], &weights)?.with_halo(1)?;
    let found = group.sum(&group.upload(data, &parts)?)?;
    assert_eq!(found.to_raw(), expected.to_raw(), "{found:?} is not {expected:?} for {parts:?}");
    Ok(())
}

fn sums_have_the_bits_of_one_device(t: &Fixture) -> Result<()> {
    let group = group(t)?;
    // At full scale, the longest has a shard that owns a whole node of the tree's third level.
    for len in [0, 1, 1024, 1025, 3072, 9999, t.scaled(2_700_001)] {
        let data = values(len, len);
        check_sum(&group, &data, [1, 8, 1])?;
        if len < 10_000 {
            check_sum(&group, &data, [1, 1, 1])?;
            check_sum(&group, &data, [0, 0, 1])?;
        }
    }
    let data = values(0, 5000);
    check_sum(&group, &[-0.0f32; 5000], [1, 1, 1])?;
    check_sum(&group, &Vec::from_iter(data.iter().map(|&x| f16::from_f32(x / 1e4))), [1, 1, 1])?;
    check_sum(&group, &Vec::from_iter(data.iter().map(|&x| x as i8)), [1, 1, 1])
}

#[kernel]
fn overrun(x: &mut [f32]) {
    x[x.len()] = 1.0;
}

fn a_members_failure_follows_the_data(t: &Fixture) -> Result<()> {
    let group = group(t)?;
    let mut x = group.zeros::<f32>(&Partition::even(9, 3)?.with_halo(1)?)?;
    group.for_each(&mut x, |stream, shard| {
        stream.launch(usize::from(shard.part() == 1), overrun(shard.owned_mut()))
    })?;
    group.exchange_halos(&mut x)?;
    let neighbour = &group.streams()[0];
    assert_eq!(neighbour.download(x[0].owned()).wait()?, [0.0; 3]);
    assert!(matches!(neighbour.download(x[0].padded()).wait(), Err(Error::OutOfBounds { .. })));
    assert!(matches!(group.sum(&x), Err(Error::OutOfBounds { .. })));
    Ok(())
}

fn arguments_that_do_not_fit_are_errors(t: &Fixture) -> Result<()> {
    let (group, other, thirds) = (group(t)?, group(t)?, Partition::even(9, 3)?);
    assert!(matches!(Group::new([]), Err(Error::Invalid(_))));
    assert!(matches!(group.zeros::<u8>(&Partition::even(9, 2)?), Err(Error::Invalid(_))));
    assert!(matches!(group.upload(&[0u8; 8], &thirds), Err(Error::Length { .. })));
    assert!(matches!(group.download(&other.zeros::<u8>(&thirds)?), Err(Error::WrongDevice { .. })));
    let mut buffers = group.broadcast(&t.stream()?.zeros::<u8>(4)?)?;
    buffers[2].truncate(3);
    assert!(matches!(group.all_reduce(&mut buffers, |a, b| a + b), Err(Error::Length { .. })));
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    shards_go_out_and_come_back,
    a_kernel_writes_two_sharded_arrays,
    halos_reach_across_thin_shards,
    all_reduce_keeps_the_members_order,
    sums_have_the_bits_of_one_device,
    a_members_failure_follows_the_data,
    arguments_that_do_not_fit_are_errors,
];
