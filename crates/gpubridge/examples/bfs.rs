//! Breadth-first search, a level for each launch: atomics claim vertices and fill the next frontier.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use gpubridge::prelude::*;

const UNSEEN: u32 = u32::MAX;

/// One thread for each vertex of the frontier. The edges of vertex `v` are
/// `targets[starts[v]..starts[v + 1]]`.
#[kernel]
fn expand(
    level: u32,
    starts: &[usize],
    targets: &[u32],
    frontier: &[u32],
    levels: &mut [u32],
    next: &mut [u32],
    next_len: &mut [usize],
) {
    let vertex = frontier[thread::global_x()] as usize;
    for &target in &targets[starts[vertex]..starts[vertex + 1]] {
        // Of all the threads that reach a vertex, exactly one sees it unseen.
        if atomic::compare_swap(&mut levels[target as usize], UNSEEN, level) == UNSEEN {
            next[atomic::add(&mut next_len[0], 1)] = target;
        }
    }
}

/// The distance of each vertex from vertex 0.
fn search(stream: &Stream, starts: &[usize], targets: &[u32]) -> Result<Vec<u32>> {
    let vertices = starts.len() - 1;
    let (starts, targets) = (stream.upload(starts)?, stream.upload(targets)?);
    let mut levels = stream.full(vertices, UNSEEN)?;
    stream.fill(levels.slice_mut(..1)?, 0)?;
    let (mut frontier, mut next) = (stream.zeros(vertices)?, stream.zeros(vertices)?);

    let (mut level, mut len) = (1, 1);
    while len > 0 {
        let mut found = stream.zeros(1)?;
        let call = expand(level, &starts, &targets, &frontier, &mut levels, &mut next, &mut found);
        stream.launch(len, call)?;
        (level, len) = (level + 1, stream.download(&found).wait()?[0]);
        std::mem::swap(&mut frontier, &mut next);
    }
    Ok(stream.download(&levels).wait()?)
}

fn check(device: &Device, vertices: usize) -> Result<Vec<u32>> {
    let (mut starts, mut targets) = (vec![0], Vec::new());
    for vertex in 0..vertices {
        let edges =
            (1..=3 + vertex % 4).map(|edge| (vertex * (2 * edge + 1) + edge * edge) % vertices);
        targets.extend(edges.map(|target| target as u32));
        starts.push(targets.len());
    }
    let levels = search(&device.default_stream(), &starts, &targets)?;

    let (mut expected, mut queue) = (vec![UNSEEN; vertices], VecDeque::from([(0, 0)]));
    while let Some((vertex, level)) = queue.pop_front() {
        if expected[vertex] == UNSEEN {
            expected[vertex] = level;
            let edges = &targets[starts[vertex]..starts[vertex + 1]];
            queue.extend(edges.iter().map(|&target| (target as usize, level + 1)));
        }
    }
    ensure!(levels == expected, "the levels differ from those of a queue on the host");
    let reached = levels.iter().filter(|&&level| level != UNSEEN);
    println!("reached {} of {vertices} vertices", reached.count());
    Ok(levels)
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    check(&gpubridge::default_device()?, 1_000_003).map(drop)
}

#[cfg(test)]
mod golden;

#[test]
fn a_small_graph_is_right() -> Result<()> {
    check(&gpubridge::default_device()?, 503)?;
    golden::check(0xc2a1_aa16_5a64_fce3, |device| check(device, 503))
}
