//! The generators, and the optimiser against them.

use gpubridge_conformance::random::{Case, Family};
use gpubridge_ir::proof::{Claims, Facts, Variant, prove};
use gpubridge_ir::{Fault, Passes, Space, Type, interpret, interpret::Arg};
use proptest::{prelude::*, test_runner::RngSeed};

fn check_optimized(case: &Case) {
    let mut args = case.args.clone();
    let kernel = case.kernel.optimize(&Passes::default());
    let outcome = interpret::run(&kernel, case.threads, &mut args).map(|()| args);
    case.check(&outcome).unwrap();
}

#[test]
fn optimizing_keeps_every_operation() {
    for family in Family::operations() {
        let case = family.case(1, 16);
        assert!(case.expected().is_ok(), "{family}");
        check_optimized(&case);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn optimizing_keeps_every_program(
        family in prop::sample::select(Family::PROGRAMS),
        seed in any::<u32>().no_shrink(),
        size in 1..60u32,
    ) {
        let case = family.case(seed.into(), size);
        prop_assert_eq!(case.expected().is_err(), family == Family::Faults, "{}", case.kernel.name());
        check_optimized(&case);
    }
}

#[test]
fn a_difference_names_the_operation_and_its_operands() {
    let case = Family::Arithmetic(Type::I32).case(0, 0);
    let mut args = case.expected().unwrap();
    let Arg::Buffer(bits) = &mut args[3] else { panic!("the first output") };
    let row = case.threads[0] as usize;
    bits[row + 16] = 5;
    let text = case.check(&Ok(args)).unwrap_err().to_string();
    assert!(text.contains("is 5i32 (0x5), not -1i32"), "{text}");
    assert!(text.contains("thread 16 at neg(in0)") && text.contains("in0[16] was 1i32"), "{text}");
}

#[test]
fn all_nans_are_equal_but_the_two_zeros_are_not() {
    let case = Family::Arithmetic(Type::F32).case(0, 0);
    let expected = case.expected();
    let with_sign_flipped = |flip: fn(f32) -> bool| {
        let mut args = expected.clone().unwrap();
        let flipped = args[3].to_vec().into_iter().map(|x: f32| if flip(x) { -x } else { x });
        args[3] = Arg::buffer(&flipped.collect::<Vec<_>>());
        let outcome = Ok(args);
        assert_ne!(outcome, expected);
        (case.check(&outcome).is_ok(), case.hash(&outcome) == case.hash(&expected))
    };
    assert_eq!(with_sign_flipped(f32::is_nan), (true, true));
    assert_eq!(with_sign_flipped(|x| x == 0.0), (false, false));
}

#[test]
fn cases_without_f64_have_none() {
    for family in Family::PROGRAMS.iter().copied().chain([Family::Conversions(Type::I64)]) {
        for seed in 0..20 {
            let kernel = family.case_without_f64(seed, 12).kernel.optimize(&Passes::default());
            let is_f64 = |value| kernel.ty(value) == Type::F64;
            assert!(!kernel.any(|inst| inst.result().is_some_and(is_f64)), "{}", kernel.name());
        }
    }
}

/// After a deliberate change to a generator or to a result, set `GPUBRIDGE_BLESS` to record it.
#[test]
fn golden_hashes_hold() {
    let operations = Family::operations().into_iter().map(|family| (family, 0, 1));
    let programs =
        Family::PROGRAMS.iter().map(|&family| [(family, 0, 6), (family, 1, 12), (family, 2, 24)]);
    let mut lines = String::new();
    for (family, seed, size) in operations.chain(programs.flatten()) {
        let case = family.case(seed, size);
        let hash = case.hash(&case.expected());
        lines += &format!("{family} {seed} {size} {hash:016x}\n");
        if std::env::var_os("GPUBRIDGE_BLESS").is_none() {
            assert!(family.golden().any(|it| it == (seed, size, hash)), "{}", case.kernel.name());
        }
    }
    if std::env::var_os("GPUBRIDGE_BLESS").is_some() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/random/golden.txt");
        std::fs::write(path, lines).unwrap();
    }
}

/// Cuts each buffer to the least length at which the host still proves the launch. The interpreter
/// must then find no fault in a check that the proof leaves out.
#[test]
fn a_proven_check_never_fails() {
    let mut proofs = 0;
    for (family, seed) in Family::PROGRAMS[2..].iter().flat_map(|&f| (0..40).map(move |s| (f, s))) {
        let Case { kernel, threads, args, .. } = family.case(seed, 12);
        let kernel = kernel.optimize(&Passes::default());
        let claims = Claims::new(&kernel);
        let proven = |args: &[u64]| {
            let facts = Facts { args, size: threads, from: [0; 3], to: threads };
            prove(&kernel, &claims, &facts) > Variant::Checked
        };
        let word = |arg: &Arg| match arg {
            Arg::Scalar(value) => value.bits(),
            Arg::Buffer(bits) => bits.len() as u64,
        };
        let (mut args, mut words) = (args.clone(), Vec::from_iter(args.iter().map(word)));
        if !proven(&words) {
            continue;
        }
        proofs += 1;
        let mut kept = Vec::new();
        kernel.body().walk(&mut |inst| {
            kept.extend(
                (inst.is_check() && !claims.covers(inst))
                    .then(|| inst.access().map(|at| at.memory)),
            );
        });
        for (memory, info) in kernel.memories() {
            let Space::Buffer(param) = info.space else { continue };
            let (param, Arg::Buffer(bits)) = (param as usize, &mut args[param as usize]) else {
                continue;
            };
            for step in (0..16).rev().filter(|_| !kept.contains(&Some(memory))) {
                words[param] = bits.len().saturating_sub(1 << step) as u64;
                if proven(&words) {
                    bits.truncate(words[param] as usize);
                }
            }
            words[param] = bits.len() as u64;
        }
        let blamed = match interpret::run(&kernel, threads, &mut args) {
            Ok(()) => continue,
            Err(Fault::OutOfBounds { memory, .. }) => Some(memory),
            Err(_) => None,
        };
        assert!(kept.contains(&blamed), "{}", kernel.name());
    }
    assert!(proofs > 50, "only {proofs} launches were proven");
}
