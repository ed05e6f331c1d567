//! Draws the Mandelbrot set: a 2-D launch, a struct as an argument, and a helper that the host
//! calls too. Writes `mandelbrot.ppm`, or the file named on the command line.

use anyhow::{Context, Result, ensure};
use gpubridge::prelude::*;

const LIMIT: u32 = 256;

/// A rectangle of the complex plane, in pixels.
#[kernel]
#[derive(Clone, Copy)]
struct View {
    corner: (f32, f32),
    step: f32,
    width: usize,
    height: usize,
}

#[kernel]
impl View {
    /// The steps that this pixel's orbit takes to escape.
    fn escape(self, column: usize, row: usize) -> u32 {
        let (left, top) = self.corner;
        let (cx, cy) = (left + column as f32 * self.step, top - row as f32 * self.step);
        let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
        while steps < LIMIT && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
            steps += 1;
        }
        steps
    }
}

#[kernel]
fn colour(steps: u32) -> [u8; 3] {
    let shade = if steps == LIMIT { 0.0 } else { (steps as f32 / LIMIT as f32).sqrt() };
    [(shade * shade * 600.0) as u8, (shade * 330.0) as u8, (shade.sqrt() * 300.0) as u8]
}

#[kernel]
fn draw(view: View, pixels: &mut [u8]) {
    let (column, row) = (thread::global_x(), thread::global_y());
    let pixel = &mut pixels[(row * view.width + column) * 3..][..3];
    pixel.copy_from_slice(&colour(view.escape(column, row)));
}

/// The picture, as a PPM file.
fn picture(device: &Device, width: usize, height: usize) -> Result<Vec<u8>> {
    let view = View { corner: (-2.2, 1.2), step: 2.4 / height as f32, width, height };
    let stream = device.default_stream();
    let mut pixels = stream.alloc(width * height * 3)?;
    stream.launch([view.width, view.height], draw(view, &mut pixels))?;
    let pixels = stream.download(&pixels).wait()?;

    // Every device gives the host's bits, so even the chaotic edge must agree.
    for (i, pixel) in pixels.chunks(3).enumerate().step_by(7) {
        ensure!(pixel == colour(view.escape(i % width, i / width)), "pixel {i} differs");
    }
    Ok([format!("P6\n{width} {height}\n255\n").into_bytes(), pixels].concat())
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    let path = std::env::args().nth(1).unwrap_or("mandelbrot.ppm".into());
    let picture = picture(&gpubridge::default_device()?, 1280, 960)?;
    std::fs::write(&path, picture).with_context(|| format!("cannot write {path}"))?;
    println!("wrote {path}");
    Ok(())
}

#[cfg(test)]
mod golden;

#[test]
fn a_small_picture_is_right() -> Result<()> {
    golden::check(0x156e_7865_c8b3_c97e, |device| picture(device, 37, 29))
}
