//! The tests. Each module ends with the list of its own.

/// Lists functions by their names, as [`Tests`]. A name can have a `#[cfg]`.
#[macro_export]
macro_rules! tests {
    ($($(#[$cfg:meta])* $test:ident),* $(,)?) => { &[$($(#[$cfg])* (stringify!($test), $test)),*] };
}

mod arrays;
mod borrowed;
mod cache;
mod callbacks;
mod cancelling;
mod disk;
mod errors;
mod events;
mod expressions;
mod float_mode;
mod groups;
mod hangs;
mod huge;
mod language;
mod launches;
mod memory;
mod named;
mod old_data;
pub(crate) mod peers;
mod profiling;
mod races;
mod random;
pub(crate) mod recorded;
mod replay;
mod reuse;
mod semantics;
mod shuffles;
mod sizes;
mod soundness;
mod streams;
mod sums;
mod text;
mod types;
mod watchdog;

use gpubridge_core::Result;

use crate::Fixture;

/// A module's tests.
pub type Tests = &'static [(&'static str, fn(&Fixture) -> Result<()>)];

type Body = dyn Fn(&Fixture) -> Result<()> + Send + Sync;

/// What a test is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Generated code.
    Kernel,
    /// Streams, events and memory.
    Runtime,
    /// Sizes of gigabytes, or whatever a back end marks as ignored.
    /// It runs only when ignored tests are asked for.
    Huge,
}

pub(crate) struct Test {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) body: Box<Body>,
}

impl Test {
    pub(crate) fn new(
        name: String,
        kind: Kind,
        body: impl Fn(&Fixture) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { name, kind, body: Box::new(body) }
    }
}

const MODULES: &[(&str, Kind, Tests)] = &[
    ("semantics", Kind::Kernel, semantics::TESTS),
    ("shuffles", Kind::Kernel, shuffles::TESTS),
    ("sizes", Kind::Kernel, sizes::TESTS),
    ("borrowed", Kind::Runtime, borrowed::TESTS),
    ("cache", Kind::Runtime, cache::TESTS),
    ("callbacks", Kind::Runtime, callbacks::TESTS),
    ("cancelling", Kind::Runtime, cancelling::TESTS),
    ("disk", Kind::Runtime, disk::TESTS),
    ("errors", Kind::Runtime, errors::TESTS),
    ("events", Kind::Runtime, events::TESTS),
    ("expressions", Kind::Kernel, expressions::TESTS),
    ("groups", Kind::Runtime, groups::TESTS),
    ("hangs", Kind::Runtime, hangs::TESTS),
    ("launches", Kind::Runtime, launches::TESTS),
    ("memory", Kind::Runtime, memory::TESTS),
    ("old_data", Kind::Runtime, old_data::TESTS),
    ("peers", Kind::Runtime, peers::TESTS),
    ("profiling", Kind::Runtime, profiling::TESTS),
    ("races", Kind::Kernel, races::TESTS),
    ("replay", Kind::Runtime, replay::TESTS),
    ("reuse", Kind::Runtime, reuse::TESTS),
    ("soundness", Kind::Runtime, soundness::TESTS),
    ("streams", Kind::Runtime, streams::TESTS),
    ("watchdog", Kind::Runtime, watchdog::TESTS),
    ("float_mode", Kind::Runtime, float_mode::TESTS),
    ("text", Kind::Kernel, text::TESTS),
    ("recorded", Kind::Kernel, recorded::TESTS),
    ("named", Kind::Runtime, named::framework::TESTS),
    ("named::reductions", Kind::Kernel, named::reductions::TESTS),
    ("named::scan", Kind::Kernel, named::scan::TESTS),
    ("named::selection", Kind::Kernel, named::selection::TESTS),
    ("named::convolve", Kind::Kernel, named::convolve::TESTS),
    ("named::fft", Kind::Kernel, named::fft::TESTS),
    ("named::matrices", Kind::Kernel, named::matrices::TESTS),
    ("named::random", Kind::Kernel, named::random::TESTS),
    ("named::sort", Kind::Kernel, named::sort::TESTS),
    ("huge", Kind::Huge, huge::TESTS),
];

pub(crate) fn all() -> Vec<Test> {
    let listed = MODULES
        .iter()
        .chain(language::MODULES)
        .chain(types::MODULES)
        .chain(arrays::MODULES)
        .chain(sums::MODULES)
        .flat_map(|&(module, kind, tests)| {
            tests
                .iter()
                .map(move |&(name, body)| Test::new(format!("{module}::{name}"), kind, body))
        });
    listed.chain(random::tests()).collect()
}
