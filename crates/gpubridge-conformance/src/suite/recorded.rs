//! Every formula and operation on `f32` and on integers, over random bit patterns, against the hashes
//! that `cpu` gave on Linux. None may be refused, whatever the device lacks.
//!
//! A line of `recorded.txt` is a hash and a case: a formula, or `op`, an operation's name, its inputs and
//! its attributes. `GPUBRIDGE_BLESS` records the hashes anew.

use gpubridge_core::operation::Attribute;
use gpubridge_core::prelude::*;
use gpubridge_core::{AnyBuffer, Arguments, Result, Scalar, Type, Untyped};
use gpubridge_ops::prelude::*;

use super::Tests;
use crate::Fixture;
use crate::random::rng::Rng;

const TABLE: &str = include_str!("recorded.txt");
const SHAPE: [usize; 2] = [40, 48];

type Arrays = Vec<(&'static str, Expr<Untyped>)>;

/// Any `f32`, with more than their share of the edges: zeros, subnormals, infinities and NaNs.
fn any_float(rng: &mut Rng) -> u64 {
    let bits = rng.bits();
    match rng.below(16) {
        0 => bits & 0x8000_0000,
        1 => bits & 0x8000_0000 | 0x7f80_0000,
        2..5 => tiny_float(rng),
        5..10 => moderate_float(rng),
        _ => bits,
    }
}

/// Sums of these are finite, so every rounding in them shows.
fn moderate_float(rng: &mut Rng) -> u64 {
    rng.bits() & 0x807f_ffff | rng.between(120, 130) << 23
}

fn tiny_float(rng: &mut Rng) -> u64 {
    rng.bits() & 0x8000_0000 | (rng.bits() & 0x1ff_ffff) >> rng.below(12)
}

fn arrays(stream: &Stream) -> Result<Arrays> {
    type Draw = fn(&mut Rng) -> u64;
    let integer: Draw = |rng| (rng.bits() as i64 >> rng.below(64)) as u64;
    let kinds: [(&str, Type, Draw); 11] = [
        ("x", Type::F32, any_float),
        ("y", Type::F32, any_float),
        ("u", Type::F32, moderate_float),
        ("v", Type::F32, moderate_float),
        ("t", Type::F32, tiny_float),
        ("h", Type::F16, Rng::bits),
        ("i", Type::I32, integer),
        ("j", Type::I32, integer),
        ("k", Type::U8, Rng::bits),
        ("l", Type::I64, integer),
        ("m", Type::I64, integer),
    ];
    let mut rng = Rng::new(1);
    let upload = |(name, ty, draw): (&'static str, Type, Draw)| {
        let buffer = stream.upload_bytes_with(ty, SHAPE.iter().product(), |bytes| {
            for element in bytes.chunks_mut(ty.size()) {
                element.copy_from_slice(&draw(&mut rng).to_le_bytes()[..ty.size()]);
            }
            Result::<()>::Ok(())
        })?;
        Ok((name, buffer.into_shape(SHAPE)?.expr()))
    };
    kinds.into_iter().map(upload).collect()
}

fn run(stream: &Stream, arrays: &Arrays, case: &str) -> Result<Vec<AnyBuffer>> {
    let formula = |text| stream.formula(text, arrays.iter().cloned());
    let Some((name, rest)) = case.strip_prefix("op ").and_then(|rest| rest.split_once(' ')) else {
        return Ok(vec![stream.eval(formula(case)?)?]);
    };
    let mut arguments = Arguments::new();
    for word in rest.split(' ') {
        arguments = match word.split_once('=') {
            None => arguments.input(formula(word)?),
            Some(("type", ty)) => {
                let named = Type::ALL.iter().find(|known| known.to_string() == ty);
                arguments.output_type(*named.expect("the table names a type"))
            }
            Some((name, value)) => arguments.set(name, Attribute::parse(value)),
        };
    }
    let results = stream.run(stream.device().operation(name)?, arguments)?;
    Ok(results.outputs.into_iter().map(|output| output.buffer).collect())
}

fn hash(stream: &Stream, arrays: &Arrays, case: &str) -> Result<u64> {
    run(stream, arrays, case)?.iter().try_fold(0, |hash, buffer| {
        let ty = buffer.ty();
        let mix = |hash: u64, bytes: &[u8]| {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let is_nan = Scalar::from_bits(ty, bits).is_nan();
            Rng::new(hash ^ if is_nan { ty.mask() } else { bits }).bits()
        };
        stream.read_bytes_with(buffer, |bytes| bytes.chunks(ty.size()).fold(hash, mix))
    })
}

/// Runs about so many hundredths of the cases, evenly spread, and panics if any has another hash.
pub fn check_recorded(stream: &Stream, percent: usize) -> Result<()> {
    let arrays = arrays(stream)?;
    let (mut table, mut wrong) = (String::new(), Vec::new());
    for line in TABLE.lines().step_by(100usize.div_ceil(percent)) {
        let (recorded, case) = line.split_once(' ').expect("a line has a hash");
        match hash(stream, &arrays, case).map(|hash| format!("{hash:016x}")) {
            Ok(hash) if hash == recorded => table += &format!("{line}\n"),
            Ok(hash) => {
                table += &format!("{hash} {case}\n");
                wrong.push(format!("{case}: other bits"));
            }
            Err(error) => wrong.push(format!("{case}: {error}")),
        }
    }
    if std::env::var_os("GPUBRIDGE_BLESS").is_some()
        && table.lines().count() == TABLE.lines().count()
    {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/suite/recorded.txt");
        std::fs::write(path, table).expect("the table can be written");
        return Ok(());
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

fn formulas_and_operations_have_their_bits(t: &Fixture) -> Result<()> {
    check_recorded(&t.stream()?, t.scaled(100))
}

pub(super) const TESTS: Tests = tests![formulas_and_operations_have_their_bits];
