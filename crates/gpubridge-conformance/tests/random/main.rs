//! The generators, and the optimiser against them.

use gpubridge_conformance::random::{Case, Family};
use gpubridge_ir::{Passes, Type, interpret, interpret::Arg};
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
        family in prop::sample::select(&Family::PROGRAMS[..]),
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
