//! Layer normalisation with a warp for each row: warp reductions, and `f16` storage.

use anyhow::{Result, ensure};
use gpubridge::ir::math::sin;
use gpubridge::prelude::*;

const EPSILON: f32 = 1e-5;

/// The mean of `f` over a row, which the warp's lanes share out among them.
#[kernel]
fn average(row: &[f16], f: impl Fn(f32) -> f32) -> f32 {
    let mut sum = 0.0;
    for i in (warp::lane()..row.len()).step_by(warp::SIZE) {
        sum += f(row[i].to_f32());
    }
    warp::sum(sum) / row.len() as f32
}

#[kernel(block = 128)]
fn normalise(x: &[f16], scale: &[f32], shift: &[f32], y: &mut [f16]) {
    let width = scale.len();
    let start = thread::global_x() / warp::SIZE * width;
    if start >= x.len() {
        return; // The whole warp leaves together, so the others can still reduce.
    }
    let row = &x[start..][..width];
    let mean = average(row, |x| x);
    let deviation = (average(row, |x| (x - mean).powi(2)) + EPSILON).sqrt();
    for i in (warp::lane()..width).step_by(warp::SIZE) {
        y[start + i] = f16::from_f32((row[i].to_f32() - mean) / deviation * scale[i] + shift[i]);
    }
}

fn check(device: &Device, rows: usize, width: usize) -> Result<Vec<f16>> {
    let input = (0..rows * width).map(|i| sin(i as f32) * 3.0 + (i / width % 7) as f32);
    let x = Vec::from_iter(input.map(f16::from_f32));
    let scale = Vec::from_iter((0..width).map(|i| 1.0 + i as f32 / width as f32));
    let shift = Vec::from_iter((0..width).map(|i| (i % 3) as f32));

    let stream = device.default_stream();
    let (input, mut output) = (stream.upload(&x)?, stream.alloc(x.len())?);
    let (scales, shifts) = (stream.upload(&scale)?, stream.upload(&shift)?);
    stream.launch(rows * warp::SIZE, normalise(&input, &scales, &shifts, &mut output))?;
    let y = stream.download(&output).wait()?;

    for (row, (x, y)) in x.chunks(width).zip(y.chunks(width)).enumerate() {
        let mean = x.iter().map(|x| x.to_f64()).sum::<f64>() / width as f64;
        let variance = x.iter().map(|x| (x.to_f64() - mean).powi(2)).sum::<f64>() / width as f64;
        for i in 0..width {
            let normal = (x[i].to_f64() - mean) / (variance + f64::from(EPSILON)).sqrt();
            let expected = normal as f32 * scale[i] + shift[i];
            ensure!((y[i].to_f32() - expected).abs() < 4e-3, "row {row} is wrong at {i}");
        }
    }
    println!("{rows} rows of {width} agree with a reference in f64");
    Ok(y)
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    check(&gpubridge::default_device()?, 4096, 768).map(drop)
}

#[cfg(test)]
mod golden;

#[test]
fn a_few_odd_rows_are_right() -> Result<()> {
    check(&gpubridge::default_device()?, 7, 75)?;
    golden::check(0x9be6_d14b_76b9_3cc1, |device| check(device, 7, 75))
}
