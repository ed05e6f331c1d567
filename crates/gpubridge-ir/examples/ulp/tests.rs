//! The math library's tests, which share the tool's references and samples.

use gpubridge_ir::interpret::{self, Arg};
use gpubridge_ir::{Builder, Inst, Kernel, MathFn, Passes, Pure, Type, math};

use crate::measure::{Format, bound, error, evaluate};
use crate::reference::{Exact, double, exact};
use crate::wide::Wide;
use crate::{sample, samples};

fn bounds_hold<T: Format>(count: usize) {
    for &function in MathFn::ALL {
        let worst = sample::<T>(function, count);
        assert!(worst.error <= bound(function), "{function:?}: {worst:?}");
    }
}

#[test]
fn f32_is_within_bounds() {
    bounds_hold::<f32>(20_000);
}

#[test]
fn f64_is_within_bounds() {
    bounds_hold::<f64>(5_000);
}

#[test]
fn the_two_references_agree() {
    for &function in MathFn::ALL {
        for [x, y] in samples::random::<f64>(function).take(500) {
            let distance = error(double(function, x, y), exact(function, x, y));
            assert!(distance < 8.0, "{function:?} of {x:e}, {y:e}: {distance}");
        }
    }
}

#[test]
fn errors_are_in_units_of_the_last_place() {
    let (epsilon, nearly_one) = (f64::EPSILON, Exact(Wide(1.0, -f64::EPSILON / 8.0), 0));
    assert_eq!(error(1.0 + 3.0 * epsilon, 1.0.into()), 3.0);
    assert_eq!(error(1.0, nearly_one), 0.25);
    assert_eq!(error(0.0, Exact(3.0.into(), -1076)), 0.75);
    assert_eq!(error(f32::INFINITY, f64::from(f32::MAX).into()), 1.0);
    assert_eq!(error(f32::INFINITY, 1e39.into()), 0.0);
    assert_eq!(error(0.0, (-0.0).into()), f64::INFINITY);
    assert_eq!(error(1.0, f64::NAN.into()), f64::INFINITY);
}

/// The bits, with all NaNs alike.
fn bits<T: Format>(value: T) -> Option<u64> {
    (!value.into().is_nan()).then(|| value.to_raw())
}

fn special_cases<T: Format>() {
    let values = [0.0, 1.0, f64::INFINITY, f64::NAN, 0.5, 2.0, 3.0];
    let values: Vec<f64> = values.iter().flat_map(|&value| [value, -value]).collect();
    for &function in MathFn::ALL {
        for (x, y) in values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y))) {
            let expected = double(function, x, y);
            let special = |value: f64| value.abs() == 1.0 || !value.is_normal();
            let constant = function == MathFn::Atan2 && !(x.is_normal() && y.is_normal());
            if special(expected) || constant {
                let mut got = [T::default()];
                evaluate(function, &[T::nearest(x)], &[T::nearest(y)], &mut got);
                assert_eq!(bits(got[0]), bits(T::nearest(expected)), "{function:?} of {x}, {y}");
            }
        }
    }
}

#[test]
fn special_cases_are_exact() {
    special_cases::<f32>();
    special_cases::<f64>();
}

#[test]
fn familiar_results_are_exact() {
    assert_eq!(
        [math::pow(-1.0, 2.0), math::pow(-2.0, 3.0), math::pow(0.0, 0.0)],
        [1f32, -8.0, 1.0]
    );
    assert_eq!(
        [math::pow(-1.0, 2.0), math::pow(-2.0, 3.0), math::pow(0.0, 0.0)],
        [1f64, -8.0, 1.0]
    );
    assert!(math::pow(-4f32, 1.5).is_nan() && math::pow(-4f64, 1.5).is_nan());
    assert_eq!([math::exp(89f32), math::exp(-104f32)], [f32::INFINITY, 0.0]);
    assert_eq!([math::tanh(10f32), math::erf(4f32)], [1.0; 2]);
    assert_eq!([math::tanh(20f64), math::erf(6f64)], [1.0; 2]);
    assert_eq!((math::hypot(3f32, 4.0), math::hypot(5f64, 12.0)), (5.0, 13.0));
    for n in -149..128i16 {
        let (n, power) = (f32::from(n), 2f64.powi(n.into()) as f32);
        assert_eq!([math::exp2(n), math::pow(2.0, n), math::log2(power)], [power, power, n]);
    }
    for n in 1..=200u8 {
        let (single, double) = (f32::from(n), f64::from(n));
        assert_eq!(math::cbrt(single * single * single), single);
        assert_eq!(math::cbrt(double * double * double), double);
    }
    for n in 0..=22u8 {
        let power = 10u128.pow(n.into());
        assert_eq!((math::log10(power as f32), math::log10(power as f64)), (n.into(), n.into()));
    }
}

fn whole_powers<T: Format>() {
    for base in 2..=5000u128 {
        let fits = |power: &u128| power >> power.trailing_zeros() >> T::DIGITS == 0;
        for (n, power) in (1..).map_while(|n| Some((n, base.checked_pow(n).filter(fits)?))) {
            let [base, n, power] = [base as f64, n.into(), power as f64].map(T::nearest);
            assert_eq!(math::pow(base, n), power, "{base:?} to the {n:?}");
        }
    }
}

#[test]
fn whole_powers_are_exact() {
    whole_powers::<f32>();
    whole_powers::<f64>();
}

fn kernel(function: MathFn, ty: Type) -> Kernel {
    let mut b = Builder::new(function.name());
    let inputs = [b.input("x", ty), b.input("y", ty)];
    let output = b.output("result", ty);
    let args = inputs.map(|input| b.load_element(input));
    let result = b.math(function, &args[..function.arity()]);
    b.store_element(output, result);
    b.finish().expect("it is valid")
}

fn expand(function: MathFn, ty: Type, simplify: bool, fast_math: bool) -> Kernel {
    let mut passes = Passes::default();
    (passes.simplify, passes.fast_math) = (simplify, fast_math);
    kernel(function, ty).optimize(&passes)
}

fn assert_host_bits<T: Format>(function: MathFn, kernel: &Kernel, args: &[[T; 2]]) {
    let (xs, ys): (Vec<T>, Vec<T>) = args.iter().map(|&[x, y]| (x, y)).unzip();
    let mut buffers = [Arg::buffer(&xs), Arg::buffer(&ys), Arg::buffer(&xs)];
    interpret::run(kernel, [xs.len() as u64, 1, 1], &mut buffers).expect("it cannot fault");
    let mut host = xs.clone();
    evaluate(function, &xs, &ys, &mut host);
    for ((got, host), args) in buffers[2].to_vec::<T>().into_iter().zip(host).zip(args) {
        assert_eq!(bits(got), bits(host), "{function:?} of {args:?}");
    }
}

fn kernels_match<T: Format>() {
    for &function in MathFn::ALL {
        let mut args = samples::hard::<T>(function);
        args.extend(samples::random::<T>(function).take(2000));
        assert_host_bits(function, &kernel(function, T::TYPE), &args);
        for simplify in [false, true] {
            assert_host_bits(function, &expand(function, T::TYPE, simplify, false), &args);
        }
        args.retain(|args| args.iter().all(|&x| (1e-30..3e4).contains(&x.into())));
        args.retain(|&[x, y]| double(function, x.into(), y.into()).is_finite());
        assert_host_bits(function, &expand(function, T::TYPE, true, true), &args);
    }
}

#[test]
fn f32_kernels_give_the_host_bits() {
    kernels_match::<f32>();
}

#[test]
fn f64_kernels_give_the_host_bits() {
    kernels_match::<f64>();
}

#[test]
fn f32_expansions_need_no_f64_and_no_bounds_checks() {
    for &function in MathFn::ALL {
        let kernel = expand(function, Type::F32, true, false);
        let wide = |inst: &Inst| inst.result().is_some_and(|value| kernel.ty(value) == Type::F64);
        let checked = |inst: &Inst| {
            inst.access()
                .is_some_and(|at| at.checked && kernel.memory(at.memory).fixed_len().is_some())
        };
        let call = |inst: &Inst| matches!(inst, Inst::Let(_, Pure::Math(..)));
        assert!(!kernel.any(|inst| wide(inst) || checked(inst) || call(inst)), "{function:?}");
    }
}

#[test]
fn fast_math_drops_the_branches() {
    for function in [MathFn::Sin, MathFn::Cos, MathFn::Tan, MathFn::Log, MathFn::Log1p] {
        let branches =
            |fast| expand(function, Type::F32, true, fast).any(|inst| inst.end().is_some());
        assert_eq!((branches(false), branches(true)), (true, false), "{function:?}");
    }
}
