//! What a back end of gpubridge implements.
//!
//! A back end is thin. `gpubridge-core` validates every argument, orders work across streams, pools
//! memory, caches kernels and keeps each resource alive until the device is done with it. What is
//! left is to talk to a driver:
//!
//! | Trait | Stands for |
//! |---|---|
//! | [`Provider`], [`DeviceManager`] | the driver, and its list of devices |
//! | [`Context`] | one open device |
//! | [`Allocator`], [`Allocation`] | its memory |
//! | [`RawStream`], [`RawEvent`] | an in-order queue, and a point in it |
//! | [`PeerAccess`] | its direct paths to other devices, if it has any |
//! | [`Generator`], [`Compiler`], [`Executable`] | IR to source, and source to machine code |
//! | [`Executor`], [`Receipt`] | a launch, and how it ended |
//! | [`RawGraph`] | recorded work that the driver runs in one call, if it can |
//!
//! Core passes a back end only that back end's own objects, which [`downcast`] recovers. Any method,
//! and any drop, may be called on any thread. None may panic.

// For `cargo xtask model`, every lock is one that the model checker schedules.
#[cfg(shuttle)]
extern crate shuttle_parking_lot as parking_lot;

#[macro_use]
mod settings;

mod activity;
mod compile;
mod config;
mod device;
mod direct;
mod error;
mod float_mode;
mod fork;
mod graph;
mod grid;
mod health;
mod launch;
mod memory;
mod metrics;
pub mod output;
mod pacer;
mod peer;
mod provider;
mod stream;
pub mod task;

pub use activity::*;
pub use async_trait::async_trait;
pub use compile::*;
pub use config::*;
pub use device::*;
pub use direct::*;
pub use error::*;
pub use float_mode::*;
pub use fork::*;
pub use gpubridge_ir as ir;
pub use graph::*;
pub use grid::*;
pub use launch::*;
pub use memory::*;
pub use metrics::*;
pub use pacer::*;
pub use peer::*;
pub use provider::*;
pub use stream::*;
