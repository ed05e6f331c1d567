//! What generated code looks like. To accept a change, run with `GPUBRIDGE_BLESS=1`.

use gpubridge_conformance::{Fixture, Tests, tests};
use gpubridge_core::prelude::*;
use gpubridge_core::{CompileOptions, OptLevel, Result};

pub(crate) const TESTS: Tests =
    tests![saxpy_is_as_recorded, a_proof_leaves_no_check, an_empty_if_leaves_no_branch];

const SAXPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/saxpy.ptx");

fn saxpy_is_as_recorded(t: &Fixture) -> Result<()> {
    #[kernel]
    fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
        let i = thread::global_x();
        if i < y.len() {
            y[i] += a * x[i];
        }
    }
    let stream = t.stream()?;
    let text = stream.compile(&saxpy(2.0, &stream.zeros(0)?, &mut stream.zeros(0)?))?.listing();
    if std::env::var_os("GPUBRIDGE_BLESS").is_some() {
        std::fs::write(SAXPY, &text).unwrap();
    }
    assert!(text.lines().eq(std::fs::read_to_string(SAXPY).unwrap().lines()), "it is now:\n{text}");
    Ok(())
}

fn a_proof_leaves_no_check(t: &Fixture) -> Result<()> {
    #[kernel]
    fn blur(x: &[f32], y: &mut [f32]) {
        let i = thread::global_x();
        y[i] = x[i] + x[i + 1] + x[i + 2];
    }
    let stream = t.stream()?;
    let text = stream.compile(&blur(&stream.zeros(0)?, &mut stream.zeros(0)?))?.listing();
    let (checked, proven) = text.split_once(".entry proven").unwrap();
    assert_eq!((checked.matches("bra $fault").count(), proven.matches("bra").count()), (4, 0));
    assert!(proven.contains("ld.global.nc.u32") && proven.contains("+8]"), "{proven}");
    Ok(())
}

/// NVIDIA's assembler can crash on a branch to the next instruction.
fn an_empty_if_leaves_no_branch(t: &Fixture) -> Result<()> {
    #[kernel]
    #[allow(clippy::if_same_then_else)]
    fn idle(n: u32) {
        let _same = if n > 1 { n } else { n };
    }
    let stream = t.stream()?.with_options(CompileOptions::default().optimization(OptLevel::None));
    let text = stream.compile(&idle(0))?.listing();
    assert!(text.contains("setp") && !text.contains("bra"), "{text}");
    Ok(())
}
