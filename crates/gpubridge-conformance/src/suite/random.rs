//! Random kernels against the interpreter, and each family's first few against golden hashes.

use gpubridge_core::{AnyBuffer, Error, Result, Stream, Type};
use gpubridge_ir::{Fault, ParamKind, interpret::Arg};

use super::{Kind, Test};
use crate::Fixture;
use crate::random::{Case, Family};

pub(super) fn tests() -> impl Iterator<Item = Test> {
    let operations = Family::operations().into_iter().map(|family| ("operations", family));
    operations.chain(Family::PROGRAMS.iter().map(|&family| ("programs", family))).map(
        |(module, family)| {
            Test::new(format!("{module}::{family}"), Kind::Kernel, move |t| test(t, family))
        },
    )
}

fn test(t: &Fixture, family: Family) -> Result<()> {
    let (stream, has_f64) = (t.stream()?, t.device().info().capabilities.f64);
    let make = |seed, size| match has_f64 {
        true => family.case(seed, size),
        false => family.case_without_f64(seed, size),
    };
    let (count, sizes): (usize, &[u32]) = match family {
        // Fast paths and proofs are for a whole kernel, so most of these have just one statement.
        Family::Loops | Family::Rows | Family::Overruns => {
            (96, &[1, 1, 1, 1, 1, 1, 1, 6, 1, 1, 1, 1, 1, 1, 1, 20])
        }
        _ if Family::PROGRAMS.contains(&family) => (32, &[4, 8, 12, 16, 24, 32, 48]),
        _ => (2, &[16, 64, 8, 8, 8, 8, 8]),
    };
    let extra = t.scaled(count) as u64 - 1;
    let (mut ran, mut excuse) = (false, None);

    let more = (0..extra).map(|i| (100 + i, sizes[i as usize % sizes.len()], None));
    let golden = family.golden().map(|(seed, size, hash)| (seed, size, has_f64.then_some(hash)));
    for (seed, size, hash) in golden.chain(more) {
        let case = make(seed, size);
        match difference(&stream, &case, hash) {
            Ok(None) => ran = true,
            Ok(Some(found)) => {
                let smaller =
                    (0..size).find_map(|size| difference(&stream, &make(seed, size), None).ok()?);
                panic!("{}", smaller.unwrap_or(found));
            }
            Err(error) if t.excuses(&error) => excuse = Some(error),
            Err(error) => panic!("{}: {error}", case.kernel.name()),
        }
    }
    excuse.filter(|_| !ran).map_or(Ok(()), Err)
}

/// Runs a case, and says how its outcome is wrong, if it is.
fn difference(stream: &Stream, case: &Case, golden: Option<u64>) -> Result<Option<String>> {
    let expected = case.expected();
    let is_a_right_fault = |error: &Error, first: &Fault| {
        describes(error, case, first) || case.faults().iter().any(|it| describes(error, case, it))
    };
    let outcome = match (launch(stream, case), &expected) {
        (Ok(args), _) => Ok(args),
        (Err(error), Err(first)) if is_a_right_fault(&error, first) => Err(first.clone()),
        (
            Err(
                error @ (Error::OutOfBounds { .. } | Error::Assertion { .. } | Error::Check { .. }),
            ),
            _,
        ) => {
            return Ok(Some(format!("{error}\n  expected {}", case.summary(&expected))));
        }
        (Err(error), _) => return Err(error),
    };
    Ok(match case.compare(&expected, &outcome) {
        Err(difference) => Some(difference.to_string()),
        Ok(()) if golden.is_some_and(|hash| hash != case.hash(&outcome)) => Some(format!(
            "{} agrees with the interpreter, but not with its golden hash",
            case.kernel.name()
        )),
        Ok(()) => None,
    })
}

/// Whether `error` names everything about `fault`.
fn describes(error: &Error, case: &Case, fault: &Fault) -> bool {
    let site = case.kernel.site(fault.site());
    let overrun = match *fault {
        Fault::OutOfBounds { memory, index, .. } => {
            let info = case.kernel.memory(memory);
            let len = info.len(|param| case.args[param].to_vec::<u64>().len() as u64);
            Some((&info.name, index, len))
        }
        Fault::Assert { ref values, .. } if site.indexes => {
            Some((&site.text, values[0].bits(), values[1].bits()))
        }
        _ => None,
    };
    let (kernel, place, agrees) = match (error, fault) {
        (Error::Assertion { kernel, message, place, .. }, Fault::Assert { values, .. }) => {
            (kernel, place, overrun.is_none() && **message == site.format(values))
        }
        (Error::OutOfBounds { kernel, argument, index, len, place, .. }, _) => {
            (kernel, place, overrun == Some((argument, *index, *len)))
        }
        _ => return false,
    };
    let location = case.kernel.location_or_unknown(fault.site());
    let placed = place.as_ref().is_some_and(|place| place.starts_with(&location));
    agrees && placed && **kernel == *case.kernel.name()
}

fn launch(stream: &Stream, case: &Case) -> Result<Vec<Arg>> {
    let (kernel, params) = (stream.compile(&case.kernel)?, case.kernel.params());
    let mut buffers = Vec::new();
    for (param, arg) in params.iter().zip(&case.args) {
        let Arg::Buffer(bits) = arg else { continue };
        buffers.push(upload(stream, param.ty, bits)?);
    }

    let (mut call, mut next) = (kernel.call(), buffers.iter_mut());
    for (param, arg) in params.iter().zip(&case.args) {
        match (arg, param.kind) {
            (&Arg::Scalar(value), _) => call.push(gpubridge_core::Arg::scalar(value)),
            (_, ParamKind::Input) => call = call.args(next.next().map(|buffer| &*buffer)),
            _ => call = call.args(next.next()),
        }
    }
    stream.launch(case.threads.map(|count| count as usize), call)?.wait()?;

    let mut args = case.args.clone();
    for (arg, buffer) in args.iter_mut().filter(|arg| matches!(arg, Arg::Buffer(_))).zip(&buffers) {
        *arg = Arg::Buffer(download(stream, buffer)?);
    }
    Ok(args)
}

fn upload(stream: &Stream, ty: Type, bits: &[u64]) -> Result<AnyBuffer> {
    stream.upload_bytes_with(ty, bits.len(), |bytes| {
        for (element, bits) in bytes.chunks_mut(ty.size()).zip(bits) {
            element.copy_from_slice(&bits.to_le_bytes()[..ty.size()]);
        }
        Ok(())
    })
}

fn download(stream: &Stream, buffer: &AnyBuffer) -> Result<Vec<u64>> {
    let bits = |element: &[u8]| {
        let mut word = [0; 8];
        word[..element.len()].copy_from_slice(element);
        u64::from_le_bytes(word)
    };
    stream.read_bytes_with(buffer, |bytes| bytes.chunks(buffer.ty().size()).map(bits).collect())
}
