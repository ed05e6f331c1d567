//! Kernels that are refused at launch, or that fail as they run.

use gpubridge_core::Grid;
use gpubridge_core::prelude::*;

use crate::harness::{on_device, try_run};

/// Checks that a kernel fails, with a message that has all the `parts`. A number among them is a
/// line, counted from that of the macro's call.
macro_rules! fails {
    ($device:expr, $grid:expr, [$($part:literal),+], $($kernel:tt)*) => {{
        $($kernel)*
        let input = Vec::from_iter(0..64u32);
        let outcome = try_run($device, $grid, &input, 64, |x, y| faulty(x, y));
        let message = outcome.expect_err("the kernel should fail").to_string();
        for part in ["faulty".to_owned(), $($part.to_string()),+] {
            let part = part.parse().map_or(part, |below: u32| format!("failures.rs:{}", line!() + below));
            assert!(message.contains(&part), "`{part}` is not in: {message}");
        }
    }};
}

on_device! {
    fn an_overrun_names_its_place(device) {
        fails!(device, 64, ["`x`", "at 64", "length is 64", 3],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[thread::global_x()] = x[thread::global_x() + 1];
            }
        );
        fails!(device, 1, ["`grid`", "length 4", 4],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                let grid = [[x[1]; 4]; 4];
                y[0] = grid[0][x[4] as usize];
            }
        );
        fails!(device, 1, ["an index", "`y`", 3],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[..x[3] as usize][3] = 1;
            }
        );
        fails!(device, 1, ["a range", "`x`", 3],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[0] = x[60..][..=4].len() as u32;
            }
        );
    }

    fn assertions_and_panics_say_why(device) {
        fails!(device, 64, ["assert_ne!(x[i], 40)", 5],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                let i = thread::global_x();
                assert!(x[i] < 64, "never seen");
                assert_ne!(x[i], 40);
                y[i] = 1;
            }
        );
        fails!(device, 64, ["no such {kind}", 4],
            #[kernel(block = 64)]
            fn faulty(x: &[u32], y: &mut [u32]) {
                let value = match x[thread::global_x()] {
                    63 => panic!("no such {{kind}}"),
                    0..63 => 1,
                    _ => unreachable!(),
                };
                y[thread::global_x()] = block::sum(value);
            }
        );
        fails!(device, 1, ["step of 0", 3],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                for i in (0..4).step_by(x[0] as usize) {
                    y[i] = 1;
                }
            }
        );
    }

    fn a_barrier_that_threads_can_skip_is_refused(device) {
        fails!(device, 64, ["barrier", 4, 6],
            #[kernel(block = 64)]
            fn faulty(x: &[u32], y: &mut [u32]) {
                if x[thread::global_x()] > 9 {
                    return;
                }
                block::barrier();
                y[0] = 1;
            }
        );
        fails!(device, 64, ["barrier", 5, 7],
            #[kernel(block = 64)]
            fn faulty(x: &[u32], y: &mut [u32]) {
                for i in 0..4 {
                    if thread::local_x() == i {
                        continue;
                    }
                    block::barrier();
                }
                y[0] = x[0];
            }
        );
        fails!(device, 64, ["warp", 3, 4],
            #[kernel(block = 64)]
            fn faulty(x: &[u32], y: &mut [u32]) {
                if warp::lane() < 16 {
                    y[thread::global_x()] = warp::sum(x[0]);
                }
            }
        );
    }

    fn a_block_has_exactly_one_size(device) {
        fails!(device, 64, ["needs a block size"],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[0] = x[block::size()];
            }
        );
        fails!(device, Grid::threads(64).block(32), ["[64, 1, 1]", "[32, 1, 1]"],
            #[kernel(block = 64)]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[thread::global_x()] = x[0];
            }
        );
    }

    fn what_only_types_reveal_is_refused_at_launch(device) {
        fails!(device, 1, ["choose an index", 3],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[0] = *if x[0] > 0 { &x[1] } else { &x[2] };
            }
        );
        fails!(device, 1, ["keep an index", 4],
            #[kernel]
            fn faulty(mut x: &[u32], y: &mut [u32]) {
                y[0] = x[0];
                x = &x[1..];
                y[1] = x[0];
            }
        );
        fails!(device, 1, ["`#[unroll]`"],
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                #[unroll]
                for i in 0..x.len() {
                    y[i] = 1;
                }
            }
        );
        fails!(device, 1, ["write a loop"],
            #[kernel]
            fn factorial(n: u32) -> u32 {
                match n {
                    0 => 1,
                    _ => n * factorial(n - 1),
                }
            }
            #[kernel]
            fn faulty(x: &[u32], y: &mut [u32]) {
                y[0] = factorial(x[5]);
            }
        );
    }
}
