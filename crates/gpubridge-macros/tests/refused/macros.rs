use gpubridge_core::prelude::*;

#[allow(unused_macros)]
macro_rules! matches {
    ($($anything:tt)*) => {
        false
    };
}

#[kernel]
fn own_macro(x: u32) -> bool {
    matches!(x, 0)
}

fn main() {}
