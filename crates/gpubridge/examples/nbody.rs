//! Gravity between all pairs of bodies: a struct with its own operators, and a loop in each thread.

use std::ops::{Add, Mul, Sub};

use anyhow::{Result, ensure};
use gpubridge::prelude::*;

const SOFTENING: f32 = 1e-2;
const STEP: f32 = 1e-3;

#[derive(Clone, Copy)]
struct Vector(f32, f32, f32);

#[kernel]
impl Vector {
    /// Vector `i` of a buffer that holds all the x's, then the y's, then the z's. Neighbouring
    /// threads then read neighbouring elements, which every device does fastest.
    fn load(from: &[f32], i: usize) -> Self {
        let count = from.len() / 3;
        Self(from[i], from[count + i], from[2 * count + i])
    }

    fn store(self, to: &mut [f32], i: usize) {
        let count = to.len() / 3;
        (to[i], to[count + i], to[2 * count + i]) = (self.0, self.1, self.2);
    }

    fn norm_squared(self) -> f32 {
        self.0 * self.0 + self.1 * self.1 + self.2 * self.2
    }
}

#[kernel]
impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

#[kernel]
impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1, self.2 - other.2)
    }
}

#[kernel]
impl Mul<f32> for Vector {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor, self.2 * factor)
    }
}

#[kernel]
fn acceleration(body: usize, masses: &[f32], positions: &[f32]) -> Vector {
    let here = Vector::load(positions, body);
    let mut sum = Vector(0.0, 0.0, 0.0);
    for (other, mass) in masses.iter().enumerate() {
        let apart = Vector::load(positions, other) - here;
        let squared = apart.norm_squared() + SOFTENING;
        sum = sum + apart * (mass / (squared * squared.sqrt()));
    }
    sum
}

#[kernel]
fn kick(masses: &[f32], positions: &[f32], velocities: &mut [f32]) {
    let i = thread::global_x();
    let velocity = Vector::load(velocities, i) + acceleration(i, masses, positions) * STEP;
    velocity.store(velocities, i);
}

#[kernel]
fn drift(velocities: &[f32], positions: &mut [f32]) {
    let i = thread::global_x();
    positions[i] += velocities[i] * STEP;
}

fn simulate(device: &Device, bodies: usize, steps: usize) -> Result<Vec<f32>> {
    let scatter = |i: usize| ((i * i) as f64 * 0.618_033_988_75).fract() as f32;
    let masses = Vec::from_iter((0..bodies).map(|i| (0.5 + scatter(i)) / bodies as f32));
    let start = Vec::from_iter((bodies..4 * bodies).map(scatter));

    let stream = device.default_stream();
    let (mass, mut position) = (stream.upload(&masses)?, stream.upload(&start)?);
    let mut velocity = stream.zeros(3 * bodies)?;
    stream.launch(bodies, kick(&mass, &position, &mut velocity))?;
    let first = stream.download(&velocity);
    for _ in 1..steps {
        stream.launch(3 * bodies, drift(&velocity, &mut position))?;
        stream.launch(bodies, kick(&mass, &position, &mut velocity))?;
    }

    let (first, last) = (first.wait()?, stream.download(&velocity).wait()?);
    for i in (0..bodies).step_by(bodies.div_ceil(50)) {
        let error = Vector::load(&first, i) - acceleration(i, &masses, &start) * STEP;
        ensure!(error.norm_squared() == 0.0, "body {i} differs from the host's");
    }
    let momenta = (0..bodies).map(|i| Vector::load(&last, i) * masses[i]);
    let each: f32 = momenta.clone().map(|momentum| momentum.norm_squared().sqrt()).sum();
    let net = momenta.fold(Vector(0.0, 0.0, 0.0), Add::add).norm_squared().sqrt();
    ensure!(net < each * 1e-4, "momentum is not conserved: {net} of {each}");
    println!("{bodies} bodies, {steps} steps: the net momentum is {:.1e} of the total", net / each);
    Ok(last)
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    simulate(&gpubridge::default_device()?, 4096, 50).map(drop)
}

#[cfg(test)]
mod golden;

#[test]
fn a_few_bodies_are_right() -> Result<()> {
    simulate(&gpubridge::default_device()?, 45, 4)?;
    golden::check(0xe79a_7903_841c_77ee, |device| simulate(device, 45, 4))
}
