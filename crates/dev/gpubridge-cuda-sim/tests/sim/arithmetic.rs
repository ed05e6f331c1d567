//! NVRTC's code for scalar CUDA C, against the host.

use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::harness::*;

const SCALAR: &str = include_str!("fixtures/scalar.ptx");

/// Runs a kernel on each pair of values, and hands `check` the pair and its `N` results.
fn on_pairs<T: Pod, U: Pod, const N: usize>(
    name: &str,
    [xs, ys]: [&[T]; 2],
    check: impl Fn(T, T, [U; N]),
) {
    let _sim = Sim::new("");
    let pairs = xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y)));
    let (xs, ys): (Vec<_>, Vec<_>) = pairs.clone().unzip();
    let (out, block) = (alloc(xs.len() * size_of::<[U; N]>()), 50);
    assert_eq!(xs.len() % block, 0);
    ok(Launch::new(SCALAR, name, (xs.len() / block) as u32, block as u32).run(&[
        upload(&xs),
        upload(&ys),
        out,
    ]));
    for ((x, y), &results) in pairs.zip(download::<U>(out, xs.len() * N).as_chunks().0) {
        check(x, y, results);
    }
}

/// Equal bits, except that any NaN will do for a NaN.
#[track_caller]
fn same<T: Copy + Debug + Into<f64>>(actual: &[T], expected: &[T], inputs: impl Debug) {
    let bits = |values: &[T]| -> Vec<_> {
        values
            .iter()
            .map(|&value| Some(value.into()).filter(|value| !value.is_nan()).map(f64::to_bits))
            .collect()
    };
    assert!(bits(actual) == bits(expected), "{inputs:?}\n{actual:?}\n{expected:?}");
}

/// Magnitudes from 2⁻²⁰ to 2²⁰, of either sign.
fn moderate(seed: u64, len: usize) -> Vec<f64> {
    let value = |bits: u64| f64::from_bits(bits & !(0x7ff << 52) | (1003 + bits % 41) << 52);
    noise(seed, len).into_iter().map(value).collect()
}

fn awkward_singles() -> Vec<f32> {
    let edges = [
        0.0,
        0.5,
        1.5,
        2.5,
        1e-40,
        3e-8,
        65519.0,
        65520.0,
        3e9,
        5e9,
        1e19,
        f32::MAX,
        f32::INFINITY,
    ];
    let signed = edges.into_iter().flat_map(|x: f32| [x, -x]).chain([f32::NAN]);
    signed.chain(moderate(3, 23).into_iter().map(|x| x as f32)).collect()
}

#[test]
fn integers() {
    let edges = [0, 1, 31, 32, 33, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff, 1 << 63, u64::MAX];
    let values = [&edges[..], &noise(1, 40)].concat();
    on_pairs("integers", [&values; 2], |x: u64, y, results: [u64; 33]| {
        let (a, b) = (x as u32, y as u32);
        let (p, q) = (a as i32, b as i32);
        let word = |value: i32| u64::from(value as u32);
        let (divisible, product) = (q != 0 && q != -1, i64::from(p) * i64::from(q));
        let ([a0, a1, ..], [b0, b1, ..]) = (a.to_le_bytes(), b.to_le_bytes());
        let join = |high: u64, low: u64| u128::from(high) << 64 | u128::from(low);
        let expected = [
            x.wrapping_add(y),
            x.wrapping_sub(y),
            x.wrapping_mul(y),
            ((u128::from(x) * u128::from(y)) >> 64) as u64,
            ((i128::from(x as i64) * i128::from(y as i64)) >> 64) as u64,
            (u64::from(a) * u64::from(b)) >> 32,
            product as u64 >> 32,
            product as u64,
            word((p << 8 >> 8).wrapping_mul(q << 8 >> 8)),
            a.abs_diff(b).wrapping_add(7).into(),
            if divisible { word(p / q) } else { 0 },
            if divisible { word(p % q) } else { 0 },
            x.checked_div(y).unwrap_or(0),
            x.checked_rem(y).unwrap_or(0),
            word(p / 7),
            x << (y & 63),
            (x as i64 >> (y & 63)) as u64,
            (a >> (b & 31)).into(),
            a.rotate_left(b).into(),
            (y << 32 | u64::from(a)) >> b.min(32) & 0xffff_ffff,
            word(p.min(q)),
            x.max(y),
            word((p | 1).abs()),
            x.count_ones().into(),
            a.leading_zeros().into(),
            if x == 0 { 0 } else { u64::from(x.trailing_zeros()) + 1 },
            x.reverse_bits(),
            u32::from_le_bytes([a0, b0, a1, b1]).into(),
            a as i8 as u64,
            (a >> 5) as i16 as u64,
            (a as u16).wrapping_mul(3).wrapping_add(b0.into()).into(),
            u64::from(p < q) + 2 * u64::from(x < y),
            (join(x, y).wrapping_add(join(y, x)) >> 64) as u64,
        ];
        assert_eq!(results, expected, "{x:#x} {y:#x}");
    });
}

/// The four roundings of a number, from the nearest one and the sign of what that leaves over.
macro_rules! modes {
    ($nearest:expr, $remainder:expr) => {{
        let (nearest, side) = ($nearest, $remainder.partial_cmp(&0.0));
        let down = if side == Some(Ordering::Less) { nearest.next_down() } else { nearest };
        let up = if side == Some(Ordering::Greater) { nearest.next_up() } else { nearest };
        [nearest, down, up, if nearest < 0.0 { up } else { down }]
    }};
}

/// Add, multiply, divide and root, whose remainders the host can compute exactly.
macro_rules! basic_modes {
    ($x:ident, $y:ident) => {{
        let (sum, product, quotient, root) = ($x + $y, $x * $y, $x / $y, $x.sqrt());
        let (large, small) = if $x.abs() > $y.abs() { ($x, $y) } else { ($y, $x) };
        [
            modes!(sum, small - (sum - large)),
            modes!(product, $x.mul_add($y, -product)),
            modes!(quotient, (-quotient).mul_add($y, $x) / $y),
            modes!(root, (-root).mul_add(root, $x)),
        ]
        .concat()
    }};
}

#[test]
fn rounding_modes_of_singles() {
    let [xs, ys] =
        [1, 2].map(|seed| moderate(seed, 50).into_iter().map(|x| x as f32).collect::<Vec<_>>());
    on_pairs("single_modes", [&xs, &ys], |x: f32, y, results: [f32; 28]| {
        let (product, fused, integer) =
            (f64::from(x) * f64::from(y), x.mul_add(y, y), x.to_bits() as i32);
        let (large, small) =
            if x.abs() > 1.0 { (product, f64::from(y)) } else { (f64::from(y), product) };
        let others = [
            modes!(fused, large - f64::from(fused) + small),
            modes!(product as f32, product - f64::from(product as f32)),
            modes!(integer as f32, f64::from(integer) - f64::from(integer as f32)),
        ];
        same(&results, &[basic_modes!(x, y), others.concat()].concat(), (x, y));
    });
}

#[test]
fn rounding_modes_of_doubles() {
    on_pairs(
        "double_modes",
        [&moderate(1, 50), &moderate(2, 50)],
        |x: f64, y, results: [f64; 20]| {
            let integer = x.to_bits() as i64;
            let converted = modes!(integer as f64, (integer - integer as f64 as i64) as f64);
            same(&results, &[&basic_modes!(x, y)[..], &converted].concat(), (x, y));
        },
    );
}

#[test]
fn conversions_and_comparisons() {
    on_pairs(
        "conversions",
        [&awkward_singles(); 2].map(|v| &v[..]),
        |x: f32, y, results: [u64; 12]| {
            let float =
                |value: f32| u64::from(if value.is_nan() { 0x7fff_ffff } else { value.to_bits() });
            let numbers = [x, y].into_iter().filter(|value| !value.is_nan());
            let unordered = x.is_nan() || y.is_nan();
            let expected = [
                u64::from(x.round_ties_even() as i32 as u32),
                u64::from(x.floor() as i32 as u32),
                u64::from(x as u32),
                if x.is_nan() { 1 << 63 } else { x.ceil() as i64 as u64 },
                if x.is_nan() { 1 << 31 } else { u64::from(x as i32 as u32) },
                float(x.round_ties_even()),
                float(x.floor()),
                float(numbers.clone().min_by(f32::total_cmp).unwrap_or(x)),
                float(numbers.max_by(f32::total_cmp).unwrap_or(x)),
                float(if x > 0.0 { x.min(1.0) } else { 0.0 }),
                x.copysign(y).to_bits().into(),
                [x < y, x < y || unordered, x != y, x.is_infinite()]
                    .iter()
                    .rfold(0, |sum, &bit| 2 * sum + u64::from(bit)),
            ];
            assert_eq!(results, expected, "{x} {y}");
        },
    );
}

#[test]
fn half_precision() {
    on_pairs("halves", [&awkward_singles(); 2].map(|v| &v[..]), |x: f32, y, results: [f32; 6]| {
        let (half, brain) = (|x| f16::from_f32(x).to_f32(), |x| bf16::from_f32(x).to_f32());
        let (a, b) = (half(x), half(y));
        same(&results, &[a, brain(x), half(a + b), half(a * b), half(b * b), brain(y)], (x, y));
    });
}

#[test]
fn nvidias_math_library() {
    let xs: Vec<_> = moderate(1, 24).into_iter().map(f64::abs).chain([1e12]).collect();
    let ys: Vec<_> = moderate(2, 10).into_iter().map(|y| y % 3.0).collect();
    on_pairs("library", [&xs, &ys], |x: f64, y, results: [f64; 12]| {
        let (a, b) = (f64::from(x as f32), f64::from(y as f32));
        let singles = [b.exp(), a.ln(), a.sin(), a.powf(b), b.tanh(), a.sqrt().recip(), b.atan2(a)];
        let doubles = [y.exp(), x.ln(), x.sin(), x.powf(y), x.cbrt()];
        let expected = singles
            .map(|v| (v, f32::EPSILON.into()))
            .into_iter()
            .chain(doubles.map(|v| (v, f64::EPSILON)));
        for (index, (actual, (expected, epsilon))) in results.into_iter().zip(expected).enumerate()
        {
            assert!(
                (actual / expected - 1.0).abs() <= 4.0 * epsilon,
                "{index}({x}, {y}): {actual} {expected}"
            );
        }
    });
}

/// Cases in the manual that NVRTC does not reach. Each leaves its result in `%r1`.
#[test]
fn corners_of_the_instruction_set() {
    let _sim = Sim::new("");
    let out = alloc(4);
    for (body, expected) in [
        ("shl.b32 %r1, 1, 32;", 0),
        ("shr.s32 %r1, -8, 99;", !0),
        ("div.s32 %r1, 0x80000000, -1;", 0x8000_0000u32),
        ("div.u32 %r1, 5, 0;", !0),
        ("add.sat.s32 %r1, 0x7fffffff, 1;", 0x7fff_ffff),
        ("sub.cc.u32 %r2, 0, 1; subc.u32 %r1, 5, 2;", 2),
        ("mad.lo.cc.u32 %r2, -1, 1, 1; madc.hi.u32 %r1, 0x10000, 0x10000, 5;", 7),
        ("bfe.s32 %r1, 0xf00, 8, 4;", !0),
        ("bfe.s32 %r1, 0x80000000, 28, 8;", 0xffff_fff8),
        ("bfe.u32 %r1, -1, 40, 8;", 0),
        ("bfi.b32 %r1, 0xab, 0x11111111, 28, 8;", 0xb111_1111),
        ("bfind.s32 %r1, -5;", 2),
        ("bfind.shiftamt.u32 %r1, 0;", !0),
        ("prmt.b32 %r1, 0x8011, 0x22, 0x4910;", 0x22ff_8011),
        ("lop3.b32 %r1, 0xf0, 0xcc, 0xaa, 0xca;", 0xca),
        ("dp4a.u32.s32 %r1, 0xff000302, 0xff000504, 1000;", 768),
        (
            "mov.b32 %r2, 0x3c004000; mov.b32 %r3, 0x40003c00; set.lt.f16x2.f16x2 %r1, %r2, %r3;",
            0x3c00_0000,
        ),
        (
            "mov.b32 %r2, 0x7e003c00; setp.eq.f16x2 %p1|%p2, %r2, %r2; selp.u32 %r1, 1, 0, %p1; @%p2 mov.u32 %r1, 2;",
            1,
        ),
        ("cvt.sat.u8.s32 %r1, 300;", 255),
        ("cvt.s8.u32 %r1, 0x180;", 0xffff_ff80),
        ("set.ltu.u32.f32 %r1, 0f7FC00000, 1.0;", !0),
        ("setp.eq.u32 %p1, 1, 1; setp.lt.and.s32 %p1|%p2, 2, 1, %p1; selp.u32 %r1, 7, 8, %p2;", 7),
        ("mul.rn.f32 %r1, 0f00800000, 0.5;", 0x0040_0000),
        ("mul.rn.ftz.f32 %r1, 0f80800000, 0.5;", 0x8000_0000),
        ("sub.rm.f32 %r1, 1.0, 1.0;", 0x8000_0000),
        ("mul.rz.f32 %r1, 0f7F7FFFFF, 2.0;", 0x7f7f_ffff),
        ("div.rn.f32 %r1, 1.0, 3.0;", 0x3eaa_aaab),
        ("div.approx.f32 %r1, 1.0, 3.0;", 0x3eaa_aaaa),
        (
            "st.global.u32 [%rd0], 0; red.global.add.f32 [%rd0], 0f00000001; ld.global.u32 %r1, [%rd0];",
            0,
        ),
        ("st.global.u32 [%rd0], 0x80; ld.global.s8 %r1, [%rd0];", 0xffff_ff80),
        ("mov.b32 {%h0, %h1}, 0x12345678; mov.b32 %r1, {%h1, %h0};", 0x5678_1234),
        ("setp.eq.u32 %p1, 1, 1; add.u32 %r2, %r3, 1; selp.u32 %r1, 4, %r2, %p1;", 4),
    ] {
        ok(Launch::new(&wrap(&format!("{body} st.global.u32 [%rd0], %r1;")), "k", 1, 1)
            .run(&[out]));
        assert_eq!(download::<u32>(out, 1), [expected], "{body}");
    }
}
