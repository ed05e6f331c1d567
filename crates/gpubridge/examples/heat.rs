//! Heat spreading through a plate: a stencil, with two buffers that take turns.

use std::f32::consts::PI;

use anyhow::{Result, ensure};
use gpubridge::ir::math::sin;
use gpubridge::prelude::*;

const RATE: f32 = 0.2;

/// One thread for each cell but those of the border, which stays cold.
#[kernel]
fn diffuse(width: usize, old: &[f32], new: &mut [f32]) {
    let i = (thread::global_y() + 1) * width + thread::global_x() + 1;
    let around = old[i - 1] + old[i + 1] + old[i - width] + old[i + width];
    new[i] = old[i] + RATE * (around - 4.0 * old[i]);
}

fn simulate(device: &Device, width: usize, height: usize, steps: i32) -> Result<Vec<f32>> {
    // A product of sines keeps its shape as it cools, so the answer is known.
    let (across, down) = (9.0 * PI / (width - 1) as f32, 5.0 * PI / (height - 1) as f32);
    let wave = |i: usize| sin((i % width) as f32 * across) * sin((i / width) as f32 * down);
    let decay = (1.0 + RATE * (2.0 * across.cos() + 2.0 * down.cos() - 4.0)).powi(steps);

    let stream = device.default_stream();
    let mut old = stream.upload(&Vec::from_iter((0..width * height).map(wave)))?;
    let mut new = stream.zeros(old.len())?;
    for _ in 0..steps {
        stream.launch([width - 2, height - 2], diffuse(width, &old, &mut new))?;
        std::mem::swap(&mut old, &mut new);
    }

    let plate = stream.download(&old).wait()?;
    for (i, heat) in plate.iter().enumerate() {
        let expected = wave(i) * decay;
        ensure!((heat - expected).abs() < 1e-3, "cell {i} is {heat}, not {expected}");
    }
    println!("after {steps} steps, {:.1}% of the wave is left, as predicted", decay * 100.0);
    Ok(plate)
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    simulate(&gpubridge::default_device()?, 1024, 768, 1000).map(drop)
}

#[cfg(test)]
mod golden;

#[test]
fn a_small_plate_is_right() -> Result<()> {
    simulate(&gpubridge::default_device()?, 43, 21, 6)?;
    golden::check(0x01e6_ba7b_74f5_fa7c, |device| simulate(device, 43, 21, 6))
}
