//! One component of the force among 8192 bodies, over all pairs, with exact `sqrt` and `/`.

use anyhow::Result;
use gpubridge::prelude::*;
use rayon::prelude::*;

use crate::data::Floats;
use crate::measure::{Bench, Reference};
use crate::simd::{Vector, Work};

const BODIES: usize = 8192;
const SOFTENING: f32 = 0.01;

#[kernel]
pub(crate) fn nbody(x: &[f32], y: &[f32], z: &[f32], out: &mut [f32]) {
    let i = thread::global_x();
    let mut total = 0.0f32;
    for j in 0..x.len() {
        let (dx, dy, dz) = (x[j] - x[i], y[j] - y[i], z[j] - z[i]);
        let d = dx * dx + dy * dy + dz * dz + SOFTENING;
        total += dx / (d * d.sqrt());
    }
    out[i] = total;
}

/// The same loop on the host, in the given float type.
macro_rules! force {
    ($float:ty, $axes:expr, $i:expr) => {{
        let [x, y, z] = $axes;
        let (xi, yi, zi) = (x[$i] as $float, y[$i] as $float, z[$i] as $float);
        let mut total = 0.0;
        for ((&x, &y), &z) in x.iter().zip(y).zip(z) {
            let (dx, dy, dz) = (x as $float - xi, y as $float - yi, z as $float - zi);
            let d = dx * dx + dy * dy + dz * dz + SOFTENING as $float;
            total += dx / (d * d.sqrt());
        }
        total
    }};
}

const OPENCL: &str = "
    kernel void k(global float *out, global const float *x, global const float *y, global const float *z) {
        const size_t i = get_global_id(0);
        float total = 0.0f;
        for (int j = 0; j < 8192; j++) {
            const float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            const float d = dx * dx + dy * dy + dz * dz + 0.01f;
            total += dx / (d * sqrt(d));
        }
        out[i] = total;
    }";

pub(super) fn run(bench: &Bench) -> Result<()> {
    let all = Floats::uniform(3 * BODIES, -1.0..1.0, 1)?;
    let axes = [0, 1, 2].map(|axis| &all[axis * BODIES..][..BODIES]);
    let exact = (0..BODIES).into_par_iter().map(|i| force!(f64, axes, i));
    let reference = Reference::new(exact.collect());

    let stream = bench.device.default_stream();
    let (x, y, z) = (stream.upload(axes[0])?, stream.upload(axes[1])?, stream.upload(axes[2])?);
    let ours = |out: &mut Buffer<_>| stream.launch(BODIES, nbody(&x, &y, &z, out))?.wait();
    bench.gpubridge(&reference, ours)?;

    // SAFETY: each array has an element for each body.
    unsafe { bench.opencl(&reference, ours, OPENCL, &[BODIES], &axes) }?;

    bench.rayon(&reference, |out| {
        out.par_iter_mut().enumerate().for_each(|(i, out)| *out = force!(f32, axes, i));
    })?;

    bench.intrinsics(&reference, ours, |isa, out| {
        let groups = out.par_chunks_mut(64).enumerate();
        groups.for_each(|(group, out)| isa.run(Group { out, first: 64 * group, axes }));
    })
}

struct Group<'a> {
    out: &'a mut [f32],
    first: usize,
    axes: [&'a [f32]; 3],
}

impl Work for Group<'_> {
    /// A body in each lane. The divider is the limit, so interleaving would gain nothing.
    #[inline(always)]
    fn run<V: Vector>(self) {
        let [x, y, z] = self.axes;
        for (out, i) in self.out.chunks_exact_mut(V::LANES).zip((self.first..).step_by(V::LANES)) {
            let (xi, yi, zi) = (V::load(&x[i..]), V::load(&y[i..]), V::load(&z[i..]));
            let mut total = V::splat(0.0);
            for ((&x, &y), &z) in x.iter().zip(y).zip(z) {
                let (dx, dy, dz) = (V::splat(x) - xi, V::splat(y) - yi, V::splat(z) - zi);
                let d = dx.mul_add(dx, dy.mul_add(dy, dz.mul_add(dz, V::splat(SOFTENING))));
                total = total + dx / (d * d.sqrt());
            }
            total.store(out);
        }
    }
}
