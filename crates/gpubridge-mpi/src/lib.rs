//! Device buffers across machines, over MPI. `docs/multi-device.md` is the guide.
//!
//! Everything here needs the feature `mpi`, and building that needs an MPI and libclang.
//!
#![cfg_attr(feature = "mpi", doc = "```no_run")]
#![cfg_attr(not(feature = "mpi"), doc = "```ignore")]
//! use gpubridge_mpi::World;
//!
//! let mut world = World::join(gpubridge::runtime())?;
//! let mut x = world.stream().full(1 << 20, world.rank() as f32)?;
//! world.all_reduce(&mut x, |a, b| a + b)?;
//! # Ok::<(), gpubridge::Error>(())
//! ```

#![cfg(feature = "mpi")]

mod collectives;
mod link;
mod pipeline;
mod protocol;
mod session;
mod world;

pub use self::world::{Options, Place, World};
