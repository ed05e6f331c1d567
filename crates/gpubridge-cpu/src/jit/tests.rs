//! Random kernels against the interpreter, in the ways that a device never asks for: in ragged
//! pieces, unoptimised, and with every buffer ending at a page that faults.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpubridge_conformance::random::{Case, Family};
use gpubridge_ir::{Passes, interpret::Arg};
use memmap2::MmapMut;
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

use crate::program::{self, Isa, Launch, Program, Scratch, Target};

/// So many bytes, before a page that cannot be touched.
struct Fenced(MmapMut, std::ops::Range<usize>);

impl Fenced {
    fn new(bytes: &[u8]) -> Self {
        let end = bytes.len().next_multiple_of(4096);
        let (mut pages, range) = (MmapMut::map_anon(end + 4096).unwrap(), end - bytes.len()..end);
        pages[range.clone()].copy_from_slice(bytes);
        #[cfg(unix)]
        {
            // SAFETY: the page is ours, and nothing reads it.
            let status = unsafe {
                libc::mprotect(pages.as_mut_ptr().add(end).cast(), 4096, libc::PROT_NONE)
            };
            assert_eq!(status, 0);
        }
        Self(pages, range)
    }
}

fn check(case: &Case, isa: Isa, variant: u32) -> Result<(), String> {
    let mut passes = Passes::default();
    passes.simplify = variant % 8 != 7;
    let target = Target {
        registers: [None, Some(0)][variant as usize % 2],
        scalar: Some(variant % 5 == 4),
        vector_access: variant % 16 != 10,
        ..Target::new(isa)
    };
    let kernel = Arc::new(case.kernel.optimize(&passes));
    let program = Program::compile(&kernel, target)?;
    if variant % 32 < 2 && program.listing().contains("(bad)") {
        return Err("the code does not disassemble".into());
    }
    let sizes = kernel.params().iter().map(|param| param.ty.size());
    let bytes = |(arg, size): (&Arg, usize)| {
        arg.to_vec::<u64>()
            .iter()
            .flat_map(|x| x.to_le_bytes().into_iter().take(size))
            .collect::<Vec<_>>()
    };
    let mut buffers: Vec<Fenced> =
        case.args.iter().zip(sizes.clone()).map(|arg| Fenced::new(&bytes(arg))).collect();
    let raw = case.args.iter().zip(&mut buffers).map(|(arg, Fenced(pages, range))| match arg {
        Arg::Scalar(value) => program::Arg { word: value.bits(), len: 0 },
        Arg::Buffer(bits) => {
            program::Arg { word: pages[range.clone()].as_mut_ptr() as u64, len: bits.len() as u64 }
        }
    });
    let raw: Vec<_> = raw.collect();
    let launch =
        Launch { threads: case.threads, args: &raw, stop: &AtomicBool::new(false), print: &|_| {} };
    let units: u64 = kernel.grid(case.threads).iter().product();
    let cut = u64::from(variant / 16) % units;
    // SAFETY: the arguments were made for the parameters.
    let outcome = [0..cut, cut..units]
        .into_iter()
        .try_for_each(|units| unsafe { program.run(&launch, units, &mut Scratch::default()) });
    let after =
        case.args.iter().zip(&buffers).zip(sizes).map(|((arg, Fenced(pages, range)), size)| {
            match arg {
                Arg::Scalar(_) => arg.clone(),
                Arg::Buffer(_) => Arg::Buffer(
                    pages[range.clone()]
                        .chunks(size)
                        .map(|x| x.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte)))
                        .collect(),
                ),
            }
        });
    case.check(&outcome.map(|()| after.collect())).map_err(|difference| difference.to_string())
}

fn operations(isa: Isa) {
    for (family, variant) in Family::operations().into_iter().zip(0..) {
        check(&family.case(2, 12), isa, variant % 5)
            .unwrap_or_else(|error| panic!("{family}: {error}"));
    }
}

fn programs(isa: Isa) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let cases =
        (prop::sample::select(&Family::PROGRAMS[..]), any::<[u32; 2]>().no_shrink(), 1..60u32);
    let test = |(family, [seed, variant], size): (Family, [u32; 2], u32)| {
        check(&family.case(seed.into(), size), isa, variant).map_err(TestCaseError::fail)
    };
    TestRunner::new(config).run(&cases, test).unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn the_best_target_does_every_operation() {
    operations(Isa::detect());
}

#[test]
fn the_best_target_runs_random_programs() {
    programs(Isa::detect());
}

#[test]
#[ignore = "needs AVX-512, real or emulated"]
fn avx512_agrees_with_the_interpreter() {
    assert!(Isa::Avx512.is_available());
    operations(Isa::Avx512);
    programs(Isa::Avx512);
}
