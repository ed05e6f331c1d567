//! The pages of the manual that hold Rust, which runs as doctests.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    arrays = "docs/arrays.md",
    back_ends = "docs/back-ends.md",
    cache = "docs/cache.md",
    cli = "docs/cli.md",
    configuration = "docs/configuration.md",
    expressions = "docs/expressions.md",
    kernels = "docs/kernels.md",
    math = "docs/math.md",
    multi_device = "docs/multi-device.md",
    operations = "docs/operations.md",
    own_memory = "docs/own-memory.md",
    profiling = "docs/profiling.md",
    replay = "docs/replay.md",
    runtime = "docs/runtime.md",
    sums = "docs/sums.md",
    testing = "docs/testing.md",
    topology = "docs/topology.md",
    tutorial = "docs/tutorial.md",
    types = "docs/types.md",
}
