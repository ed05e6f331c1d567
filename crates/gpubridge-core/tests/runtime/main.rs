//! The runtime over a mock of an asynchronous driver: the conformance suite, and what needs a hold
//! on the driver.

mod deferred;
mod driver;
mod registry;

use std::sync::Arc;

use gpubridge_conformance::Target;

fn main() {
    let mock = Target::new("mock", "mock:0", || deferred::Deferred::new("mock", Arc::default()));
    let mock = mock.scale(0.05).tests("driver", driver::TESTS).tests("registry", registry::TESTS);
    gpubridge_conformance::main([mock])
}
