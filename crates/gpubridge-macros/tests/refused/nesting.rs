use gpubridge_core::prelude::*;

macro_rules! doubled {
    ([] $($sum:tt)*) => {
        #[kernel]
        fn long_sum() -> u32 {
            0 $($sum)*
        }
    };
    ([$_:tt $($rest:tt)*] $($sum:tt)*) => {
        doubled!([$($rest)*] $($sum)* $($sum)*);
    };
}

// 2¹⁰ terms.
doubled!([. . . . . . . . . .] + 1);

fn main() {}
