//! Results that other runtimes have got wrong, stated outright, so that they do not rest on the
//! interpreter. Each is computed from buffers, from arguments and from constants.

use gpubridge_core::{Element, Result, Scalar, bf16, f16};
use gpubridge_ir::{BinaryOp, Builder, Comparison, MathFn, UnaryOp, Value, math};

use super::Tests;
use crate::Fixture;
use crate::kit::read;
use crate::random::rng::Rng;

/// More than two vectors of any width, and a tail.
const LEN: usize = 67;

/// Whether two elements have the same bits, or are both NaN.
fn same<T: Element>(a: T, b: T) -> bool {
    let [a, b] = [a, b].map(Scalar::from);
    a == b || (a.is_nan() && b.is_nan())
}

/// Checks that `op` makes each row's result from its operands.
fn check<T: Element, R: Element, const N: usize>(
    t: &Fixture,
    rows: &[([T; N], R)],
    op: impl Fn(&mut Builder, [Value; N]) -> Value,
) -> Result<()> {
    let stream = t.stream()?;
    let mut b = Builder::new("semantics");
    let inputs = [(); N].map(|()| b.input("x", T::TYPE));
    let (varying, fixed) = (b.output("varying", R::TYPE), b.output("fixed", R::TYPE));
    let operands = inputs.map(|input| b.load_element(input));
    let result = op(&mut b, operands);
    b.store_element(varying, result);
    let thread = b.index(gpubridge_ir::Index::Global, gpubridge_ir::Axis::X);
    let is_first = b.compare_with(Comparison::Eq, thread, 0u8);
    b.if_(is_first, |b| {
        for (i, (operands, _)) in rows.iter().enumerate() {
            let sources =
                [operands.map(|_| b.scalar("a", T::TYPE)), operands.map(|x| b.constant(x))];
            for (j, operands) in sources.into_iter().enumerate() {
                let (result, index) = (op(b, operands), b.constant(2 * i + j));
                b.store(fixed, index, result);
            }
        }
    });
    let kernel = stream.compile(&b.finish()?)?;

    let column = |j: usize| (0..LEN).map(|i| rows[i % rows.len()].0[j]).collect::<Vec<_>>();
    let inputs = (0..N).map(|j| stream.upload(&column(j))).collect::<Result<Vec<_>>>()?;
    let (mut varying, mut fixed) = (stream.alloc::<R>(LEN)?, stream.alloc::<R>(2 * rows.len())?);
    let call = kernel.call().args(&inputs).arg(&mut varying).arg(&mut fixed);
    stream.launch(LEN, call.args(rows.iter().flat_map(|row| row.0)))?;

    let varying = read(&stream, &varying)?.into_iter().zip(rows.iter().cycle());
    let fixed = read(&stream, &fixed)?.into_iter().zip(rows.iter().flat_map(|row| [row, row]));
    let sources =
        ["buffers"; LEN].into_iter().chain(["arguments", "constants"].into_iter().cycle());
    for ((got, (operands, wanted)), source) in varying.chain(fixed).zip(sources) {
        assert!(same(got, *wanted), "{operands:?} from {source} gave {got:?}, not {wanted:?}");
    }
    Ok(())
}

fn binary<T: Element>(t: &Fixture, op: BinaryOp, rows: &[([T; 2], T)]) -> Result<()> {
    check(t, rows, |b, [x, y]| b.binary(op, x, y))
}

fn cast<T: Element, R: Element>(t: &Fixture, rows: &[(T, R)]) -> Result<()> {
    let rows: Vec<_> = rows.iter().map(|&(from, to)| ([from], to)).collect();
    check(t, &rows, |b, [x]| b.cast(R::TYPE, x))
}

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

fn comparisons_with_nan_are_never_inverted(t: &Fixture) -> Result<()> {
    check(t, &[([NAN], 0b1010u32), ([0.0], 0b0001), ([1.0], 0b1110)], |b, [x]| {
        let below = b.compare_with(Comparison::Lt, x, 1u8);
        let tests = [
            b.compare_with(Comparison::Eq, x, 0u8),
            b.compare_with(Comparison::Ne, x, 0u8),
            b.compare_with(Comparison::Ge, x, 1u8),
            b.unary(UnaryOp::Not, below),
        ];
        let zero = b.constant(0u32);
        (0..).zip(tests).fold(zero, |bits, (i, test)| {
            let set = b.binary_with(BinaryOp::Or, bits, 1u32 << i);
            b.select(test, set, bits)
        })
    })
}

fn integer_division_truncates_and_never_traps(t: &Fixture) -> Result<()> {
    let (min, wide) = (i32::MIN, i64::MIN);
    let remainders =
        [([-1, 3], -1), ([-7, 3], -1), ([7, -3], 1), ([-7, -3], -1), ([min, -1], 0), ([5, 0], 0)];
    binary(t, BinaryOp::Rem, &remainders)?;
    binary(t, BinaryOp::Div, &[([-7, 2], -3), ([min, -1], min), ([5, 0], 0)])?;
    binary(t, BinaryOp::Rem, &[([wide, -1], 0), ([5, 0], 0)])?;
    binary(t, BinaryOp::Div, &[([wide, -1], wide), ([5, 0], 0)])
}

fn integers_wrap(t: &Fixture) -> Result<()> {
    // A C compiler would fold this to true.
    check(t, &[([i32::MAX], false), ([0], true)], |b, [x]| {
        let next = b.binary_with(BinaryOp::Add, x, 1);
        b.compare(Comparison::Gt, next, x)
    })?;
    binary(t, BinaryOp::Mul, &[([u16::MAX, u16::MAX], 1), ([256, 256], 0)])
}

fn shift_counts_are_masked(t: &Fixture) -> Result<()> {
    binary(t, BinaryOp::Shl, &[([1, 32], 1), ([1, 33], 2), ([1, -1], i32::MIN)])?;
    binary(t, BinaryOp::Shr, &[([-128i8, 9], -64), ([-128, 7], -1)])
}

fn casts_to_integers_saturate(t: &Fixture) -> Result<()> {
    cast(t, &[(-1.0, 0), (NAN, 0), (5e9, u32::MAX)])?;
    cast(t, &[(3e9, i32::MAX), (-INF, i32::MIN), (NAN, 0), (-1.9, -1)])?;
    cast(t, &[(NAN, 0), (1e19, i64::MAX)])
}

fn halves_round_to_nearest_even(t: &Fixture) -> Result<()> {
    let tiny = 1.0 / (1 << 25) as f32;
    let rows = [(2049.0, 0x6800), (2051.0, 0x6802), (65520.0, 0x7c00), (tiny, 0), (3.0 * tiny, 2)];
    cast(t, &rows.map(|(x, bits)| (x, f16::from_bits(bits))))?;
    let rows = [(257.0, 0x4380), (259.0, 0x4382), (f32::MAX, 0x7f80), (NAN, 0x7fc0)];
    cast(t, &rows.map(|(x, bits)| (x, bf16::from_bits(bits))))
}

fn min_ignores_nan_and_minimum_keeps_it(t: &Fixture) -> Result<()> {
    binary(t, BinaryOp::Min, &[([NAN, 1.0], 1.0), ([1.0, NAN], 1.0), ([0.0, -0.0], -0.0)])?;
    binary(t, BinaryOp::Max, &[([NAN, 1.0], 1.0), ([0.0, -0.0], 0.0), ([-0.0, 0.0], 0.0)])?;
    binary(t, BinaryOp::Minimum, &[([NAN, 1.0], NAN), ([1.0, NAN], NAN), ([-0.0, 0.0], -0.0)])?;
    binary(t, BinaryOp::Maximum, &[([NAN, 1.0], NAN), ([1.0, NAN], NAN), ([-0.0, 0.0], 0.0)])
}

fn subnormals_are_kept(t: &Fixture) -> Result<()> {
    binary(t, BinaryOp::Mul, &[([f32::from_bits(0x0080_0000), 0.5], f32::from_bits(0x0040_0000))])
}

fn only_mul_add_is_fused(t: &Fixture) -> Result<()> {
    let ulp = |k: u32| 1.0 / (1u32 << k) as f32;
    let operands = [1.0 + ulp(12), 1.0 + ulp(12), -(1.0 + ulp(11))];
    check(t, &[(operands, 0.0f32)], |b, [x, y, z]| {
        let product = b.binary(BinaryOp::Mul, x, y);
        b.binary(BinaryOp::Add, product, z)
    })?;
    check(t, &[(operands, ulp(24))], |b, [x, y, z]| b.mul_add(x, y, z))
}

fn math_has_the_special_cases_of_c(t: &Fixture) -> Result<()> {
    let powers =
        [([-1.0, 2.0], 1.0), ([-2.0, 3.0], -8.0), ([-4.0, 1.5], NAN), ([0.0f32, 0.0], 1.0)];
    check(t, &powers, |b, args| b.math(MathFn::Pow, &args))?;
    check(t, &[([89.0f32], INF), ([-104.0], 0.0)], |b, args| b.math(MathFn::Exp, &args))
}

/// Every function, against the host's, on values of every size.
fn math_matches_the_host<T: math::Float>(t: &Fixture) -> Result<()> {
    macro_rules! host {
        ($($name:ident $args:tt),*) => { [$((stringify!($name), host!(@call $name $args))),*] };
        (@call $name:ident (x)) => { (|x, _| math::$name(x)) as fn(T, T) -> T };
        (@call $name:ident (x, y)) => { math::$name as fn(T, T) -> T };
    }
    #[rustfmt::skip]
    let host = host!(
        exp(x), exp2(x), expm1(x), log(x), log2(x), log10(x), log1p(x), sin(x), cos(x), tan(x),
        asin(x), acos(x), atan(x), sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x), cbrt(x),
        erf(x), round(x), hypot(x, y), atan2(x, y), pow(x, y), fmod(x, y)
    );
    assert!(host.iter().map(|entry| entry.0).eq(MathFn::ALL.iter().map(|f| f.name())));

    let (stream, len, mut rng) = (t.stream()?, 100 + t.scaled(2000), Rng::new(1));
    let mut b = Builder::new("math");
    let inputs = [b.input("x", T::TYPE), b.input("y", T::TYPE)].map(|input| b.load_element(input));
    for &function in MathFn::ALL {
        let output = b.output(function.name(), T::TYPE);
        let result = b.math(function, &inputs[..function.arity()]);
        b.store_element(output, result);
    }
    let kernel = stream.compile(&b.finish()?)?;
    let mut values = || rng.wild(T::TYPE, len as u64).into_iter().filter_map(Scalar::get).collect();
    let (x, y): (Vec<T>, Vec<T>) = (values(), values());
    let (inputs, mut all) =
        ([stream.upload(&x)?, stream.upload(&y)?], stream.alloc::<T>(host.len() * len)?);
    stream.launch(len, kernel.call().args(&inputs).args(all.chunks_mut(len)?))?;

    for ((name, function), results) in host.iter().zip(read(&stream, &all)?.chunks(len)) {
        for ((&x, &y), &got) in x.iter().zip(&y).zip(results) {
            let wanted = function(x, y);
            assert!(same(got, wanted), "{name} of x = {x:?}, y = {y:?} is {got:?}, not {wanted:?}");
        }
    }
    Ok(())
}

fn f32_math_has_the_host_s_bits(t: &Fixture) -> Result<()> {
    math_matches_the_host::<f32>(t)
}

fn f64_math_has_the_host_s_bits(t: &Fixture) -> Result<()> {
    math_matches_the_host::<f64>(t)
}

pub(super) const TESTS: Tests = tests![
    comparisons_with_nan_are_never_inverted,
    integer_division_truncates_and_never_traps,
    integers_wrap,
    shift_counts_are_masked,
    casts_to_integers_saturate,
    halves_round_to_nearest_even,
    min_ignores_nan_and_minimum_keeps_it,
    subnormals_are_kept,
    only_mul_add_is_fused,
    math_has_the_special_cases_of_c,
    f32_math_has_the_host_s_bits,
    f64_math_has_the_host_s_bits,
];
