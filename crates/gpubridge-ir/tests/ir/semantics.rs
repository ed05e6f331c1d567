use gpubridge_ir::interpret::{self, Arg};
use gpubridge_ir::{BinaryOp::*, *};

/// The result of `build`, which must be the same from buffers as from folded literals.
fn compute<A: Element, R: Element>(
    inputs: &[A],
    build: impl Fn(&mut Builder, &[Value]) -> Value,
) -> R {
    let results = [false, true].map(|literal| {
        let mut b = Builder::new("k");
        let (x, out) = (b.input("x", A::TYPE), b.output("out", R::TYPE));
        let operand = |(i, &input)| {
            let index = b.constant(i as u64);
            if literal { b.constant(input) } else { b.load(x, index) }
        };
        let operands: Vec<_> = inputs.iter().enumerate().map(operand).collect();
        let result = build(&mut b, &operands);
        b.store_element(out, result);
        let kernel = b.finish().unwrap().optimize(&Passes::default());
        assert!(!literal || kernel.size() <= 3, "not folded:\n{kernel}");
        let mut args = [Arg::buffer(inputs), Arg::Buffer(vec![0])];
        interpret::run(&kernel, [1; 3], &mut args).unwrap();
        args[1].to_vec::<R>()[0]
    });
    assert_eq!(Scalar::from(results[0]), Scalar::from(results[1]));
    results[0]
}

fn binary<T: Element>(op: BinaryOp, a: T, b: T) -> T {
    compute(&[a, b], |b, x| b.binary(op, x[0], x[1]))
}

fn cast<A: Element, R: Element>(a: A) -> R {
    compute(&[a], |b, x| b.cast(R::TYPE, x[0]))
}

#[test]
fn integers_wrap_and_never_trap() {
    assert_eq!(
        [(-1, 3), (-7, 3), (7, -3), (-7, -3)].map(|(a, b)| binary(Rem, a, b)),
        [-1, -1, 1, -1]
    );
    assert_eq!(
        [binary(Rem, i64::MIN, -1), binary(Div, i64::MIN, -1), binary(Div, 5, 0)],
        [0, i64::MIN, 0]
    );
    assert_eq!([binary(Shl, 1, 32), binary(Shr, -8, 33), binary(MulHigh, -1, 1)], [1, -4, -1]);
    assert_eq!(binary(MulHigh, u64::MAX, u64::MAX), u64::MAX - 1);
    assert_eq!(binary(Add, 200u8, 100), 44);
}

#[test]
fn extremes_order_zeros_and_treat_nan_as_named() {
    for (a, b) in [(0.0f32, -0.0), (-0.0, 0.0)] {
        let negative = [Min, Minimum, Max, Maximum].map(|op| binary(op, a, b).is_sign_negative());
        assert_eq!(negative, [true, true, false, false]);
    }
    for (a, b) in [(f64::NAN, 2.0), (2.0, f64::NAN)] {
        assert_eq!([Min, Max].map(|op| binary(op, a, b)), [2.0; 2]);
        assert!([Minimum, Maximum].iter().all(|&op| binary(op, a, b).is_nan()));
    }
}

#[test]
fn a_negated_float_comparison_is_not_inverted() {
    assert!(compute::<_, bool>(&[f32::NAN], |b, x| {
        let less = b.compare_with(Comparison::Lt, x[0], 1);
        b.unary(UnaryOp::Not, less)
    }));
}

#[test]
fn casts_saturate_and_round_once() {
    assert_eq!([-1.0, f32::NAN, 5e9].map(cast::<_, u32>), [0, 0, u32::MAX]);
    assert_eq!(
        [3e9, f32::NEG_INFINITY, f32::NAN, -1.9].map(cast::<_, i32>),
        [i32::MAX, i32::MIN, 0, -1]
    );
    // Just above a tie between two halves, by less than an `f32` can hold.
    assert_eq!(cast::<_, f16>(1.0 + 2f64.powi(-11) + 2f64.powi(-40)).to_bits(), 0x3c01);
    assert_eq!(cast::<_, bf16>((1 << 30) + (1 << 22) + 1).to_bits(), 0x4e81);
}

#[test]
fn emulated_half_casts_agree_with_the_real_ones() {
    let halves = 0..=u64::from(u16::MAX);
    let near_ties = halves
        .clone()
        .step_by(7)
        .flat_map(|h| [0, 0xfff, 0x1000, 0x1001, 0x3000, 0x8000].map(|low| h << 16 | low));
    for half in [Type::F16, Type::BF16] {
        for (from, to, inputs) in [
            (half, Type::F32, Vec::from_iter(halves.clone())),
            (Type::F32, half, near_ties.clone().collect()),
        ] {
            let mut b = Builder::new("k");
            let (x, y) = (b.input("x", from), b.output("y", to));
            let value = b.load_element(x);
            let result = b.emulate_half_cast(to, value).unwrap();
            b.store_element(y, result);
            let mut args = [Arg::Buffer(inputs.clone()), Arg::Buffer(inputs.clone())];
            interpret::run(&b.finish().unwrap(), [inputs.len() as u64, 1, 1], &mut args).unwrap();
            for (input, got) in inputs.into_iter().zip(args[1].to_vec::<u64>()) {
                let (want, got) =
                    (Scalar::from_bits(from, input).cast(to), Scalar::from_bits(to, got));
                assert!(
                    want == got || (want.is_nan() && got.is_nan()),
                    "{from} {input:#x}: {got:?}, not {want:?}"
                );
            }
        }
    }
}

#[test]
fn threads_meet_again_after_a_divergent_loop() {
    let mut b = Builder::new("k");
    b.set_block([40, 1, 1]);
    let (out, tile) = (b.output("out", Type::U64), b.shared("tile", Type::U64, 40));
    let (me, zero, last) = (b.local_index(), b.constant(0u64), b.constant(39u64));
    let sum = b.var(zero);
    crate::repeat(&mut b, me, |b, i| {
        let next = b.binary(Add, b.get(sum), i);
        b.set(sum, next);
    });
    b.store(tile, me, b.get(sum));
    b.barrier();
    let opposite = b.binary(Sub, last, me);
    let (theirs, one) = (b.load(tile, opposite), b.constant(1u32));
    let shifted = b.shuffle(Shuffle::Down, theirs, one);
    b.store_element(out, shifted);
    let mut args = [Arg::Buffer(vec![0; 80])];
    interpret::run(&b.finish().unwrap(), [80, 1, 1], &mut args).unwrap();
    let source = |i: u64| if i == 31 || i == 39 { i } else { i + 1 };
    let want: Vec<u64> = (0..80).map(|i| (0..39 - source(i % 40)).sum()).collect();
    assert_eq!(args[0].to_vec::<u64>(), want);
}

#[test]
fn an_overrun_names_its_index() {
    let mut b = Builder::new("k");
    let x = b.input("x", Type::F32);
    b.load_element(x);
    let kernel = b.finish().unwrap().optimize(&Passes::default());
    let fault = interpret::run(&kernel, [4, 1, 1], &mut [Arg::buffer(&[0f32; 3])]).unwrap_err();
    assert!(matches!(fault, Fault::OutOfBounds { memory, index: 3, .. } if memory == x));
}
