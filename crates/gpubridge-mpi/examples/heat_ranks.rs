//! Heat spreading through a plate, of which each rank holds a band of rows.
//!
//! ```text
//! cargo build --release -p gpubridge-mpi --features mpi --example heat_ranks
//! mpirun -n 4 target/release/examples/heat_ranks
//! ```

use anyhow::{Result, ensure};
use gpubridge::group::{Partition, Shard};
use gpubridge::prelude::*;
use gpubridge_mpi::World;

const RATE: f32 = 0.2;

/// The rows above and below a band are its halos. Those outside the plate stay cold, as its sides do.
#[kernel]
fn diffuse(width: usize, padded: &[f32], new: &mut [f32]) {
    let (x, y) = (thread::global_x(), thread::global_y());
    let i = (y + 1) * width + x;
    let left = if x > 0 { padded[i - 1] } else { 0.0 };
    let right = if x + 1 < width { padded[i + 1] } else { 0.0 };
    let around = left + right + padded[i - width] + padded[i + width];
    new[i - width] = padded[i] + RATE * (around - 4.0 * padded[i]);
}

/// A simulation's size.
#[derive(Clone, Copy)]
pub(crate) struct Plate {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) steps: usize,
}

impl Plate {
    pub(crate) fn bands(self, count: usize) -> gpubridge::Result<Partition> {
        Partition::rows([self.height, self.width], count)?.with_halo(self.width)
    }

    /// Gives a band its first temperatures.
    pub(crate) fn start(self, stream: &Stream, band: &mut Shard<f32>) -> gpubridge::Result<()> {
        let cell = (Expr::index() + band.range().start as u64).cast::<f32>();
        stream.eval_into(band.owned_mut(), (cell * 0.01).sin() * 100.0 + 20.0).map(drop)
    }

    pub(crate) fn step(
        self,
        stream: &Stream,
        old: &Shard<f32>,
        new: &mut Shard<f32>,
    ) -> gpubridge::Result<()> {
        let cells = [self.width, old.range().len() / self.width];
        stream.launch(cells, diffuse(self.width, old.padded(), new.owned_mut())).map(drop)
    }

    /// The last temperatures, and their sum.
    pub(crate) fn on_one_device(self, stream: &Stream) -> Result<(Vec<f32>, f32)> {
        let whole = self.bands(1)?;
        let (mut old, mut new) =
            (Shard::zeros(stream, &whole, 0)?, Shard::zeros(stream, &whole, 0)?);
        self.start(stream, &mut old)?;
        for _ in 0..self.steps {
            self.step(stream, &old, &mut new)?;
            std::mem::swap(&mut old, &mut new);
        }
        let total = stream.download(&stream.sum(old.owned())?).wait()?[0];
        Ok((stream.download(old.owned()).wait()?, total))
    }

    /// Runs on all the ranks, and gives the sum. Rank 0 checks the result against its device alone.
    pub(crate) fn on_ranks(self, world: &mut World) -> Result<f32> {
        let (stream, bands) = (world.stream().clone(), self.bands(world.size())?);
        let mut old = Shard::zeros(&stream, &bands, world.rank())?;
        let mut new = Shard::zeros(&stream, &bands, world.rank())?;
        self.start(&stream, &mut old)?;
        for _ in 0..self.steps {
            world.exchange_halos(&mut old)?;
            self.step(&stream, &old, &mut new)?;
            std::mem::swap(&mut old, &mut new);
        }

        let total = world.sum(&old)?;
        if let Some(plate) = world.gather(old.owned(), 0)? {
            let found = (stream.download(&plate).wait()?, total);
            ensure!(bits(&found) == bits(&self.on_one_device(&stream)?), "one device disagrees");
            println!(
                "{} ranks: total heat {total} ({:#x}), as on one device",
                world.size(),
                total.to_bits()
            );
        }
        Ok(total)
    }
}

pub(crate) fn bits((cells, total): &(Vec<f32>, f32)) -> Vec<u32> {
    cells.iter().chain([total]).map(|x| x.to_bits()).collect()
}

fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    let plate = Plate { width: 1000, height: 750, steps: 200 };
    plate.on_ranks(&mut World::join(gpubridge::runtime())?).map(drop)
}
