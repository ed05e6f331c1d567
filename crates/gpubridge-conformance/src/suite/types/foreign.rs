//! The types of glam and num-complex. Each body runs on the device, as a helper on the host, and
//! unmarked, where it calls the crate's own methods.

use glam::*;
use gpubridge_core::ir::Scalar;
use gpubridge_core::prelude::*;
use gpubridge_core::{Capabilities, Result, Type};
use num_complex::Complex;

use crate::kit::*;
use crate::{Fixture, Tests};

/// How far the crate's own results may be from a kernel's, as a share of their size or of 1.
const EXACT: f64 = 0.0;
const CLOSE: f64 = 2e-4;
/// Kernels follow what glam's SIMD types do on x86-64 by default.
const SIMD: f64 =
    if cfg!(all(target_arch = "x86_64", not(target_feature = "fma"))) { EXACT } else { CLOSE };

/// Values whose numbers are spread from -4 to 4, and whose integers are not 0.
fn inputs<T: Storable>() -> Vec<T> {
    let mut rng = Rng::new(5, 0);
    let mut next = |ty: Type| match ty {
        Type::F32 | Type::F64 => Scalar::from(rng.between(-4.0, 4.0)).cast(ty).bits(),
        Type::I32 if rng.chance(0.5) => rng.between(-9i64, 0) as u64,
        _ => rng.between(1, 10),
    };
    (0..20).map(|_| T::from_numbers(&mut next)).collect()
}

#[track_caller]
fn compare<T: Storable>(what: &str, got: T, expected: T, tolerance: f64) {
    let [got, expected] = [got, expected].map(|value| {
        let mut numbers = Vec::new();
        value.numbers(&mut |number| numbers.push(f64::from_bits(number.cast(Type::F64).bits())));
        numbers
    });
    for ((name, got), expected) in T::shape().names(what).iter().zip(got).zip(expected) {
        let is_near = (got - expected).abs() <= tolerance * expected.abs().max(1.0);
        let is_same = got == expected || got.is_nan() && expected.is_nan();
        assert!(is_near || is_same, "{name} is {got}, not {expected}");
    }
}

macro_rules! agree {
    ($t:expr, $tolerance:expr, |$($x:ident: $from:ty),+| -> $to:ty $body:block) => {{
        #[allow(clippy::op_ref, reason = "references are operands too")]
        fn unmarked(($($x,)+): ($($from,)+)) -> $to $body

        #[kernel]
        fn marked(($($x,)+): ($($from,)+)) -> $to $body

        #[kernel]
        fn apply(x: &[($($from,)+)], y: &mut [$to]) {
            y[thread::global_x()] = marked(x[thread::global_x()]);
        }

        let (s, inputs) = (&$t.stream()?, inputs());
        let (x, mut y) = (s.upload(&inputs)?, s.alloc(inputs.len())?);
        s.launch(inputs.len(), apply(&x, &mut y))?;
        for (input, got) in inputs.into_iter().zip(read(s, &y)?) {
            compare(concat!("the device's ", stringify!($to)), got, marked(input), EXACT);
            compare(concat!("the helper's ", stringify!($to)), got, unmarked(input), $tolerance);
        }
    }};
}

/// The methods that all vectors of floats have.
macro_rules! float_vectors {
    ($t:expr, $tolerance:expr, $V:ident of $F:ty) => {
        agree!($t, $tolerance, |a: $V,
                                b: $V,
                                s: $F|
         -> ([$V; 20], [$F; 7], [usize; 2], [bool; 4]) {
            let mut c = a;
            c += b;
            c *= s;
            c.y -= a.x;
            let normal = b.normalize();
            let vectors = [
                c / b % a,
                2.0 * -a - &b / s + (&s - &a),
                a.clamp(-b.abs(), b.abs()).with_x(s),
                a.floor() + b.ceil() * a.round() - b.trunc() * a.signum(),
                a.fract() * b.fract_gl().recip().sqrt().saturate(),
                a.mul_add(b, $V::splat(s)).copysign(a).with_y(s),
                a.rem_euclid(b) + a.div_euclid(b),
                a.map(|lane| lane * s),
                normal,
                (a * s.max(0.0)).normalize_or_zero(),
                (a * s.max(0.0)).normalize_or($V::Y),
                a.clamp_length(2.0, 4.0),
                a.lerp(b, s),
                a.midpoint(b),
                a.project_onto(b),
                a.reject_from(b),
                a.reflect(normal),
                a.normalize().refract(normal, s),
                $V::from_array(a.to_array()),
                $V::from_slice(&[s, 1.0, b.x, 2.0]),
            ];
            let (sum, product) = (a.element_sum(), a.element_product());
            let (least, most) = (a.min_element(), a.max_element());
            let numbers = [a.dot(b), a.length_recip(), a.distance(b), sum, product, least, most];
            let (broken, near) = (a / s.max(0.0), a.abs_diff_eq(b, 4.0));
            let tests = [broken.is_finite(), a.sqrt().is_nan(), normal.is_normalized(), near];
            (vectors, numbers, [a.min_position(), a.max_position()], tests)
        })
    };
}

fn vectors_of_floats(t: &Fixture) -> Result<()> {
    float_vectors!(t, EXACT, Vec3 of f32);
    float_vectors!(t, SIMD, Vec4 of f32);
    agree!(t, SIMD, |a: Vec3A, b: Vec3A| -> (Vec3A, Vec3A, f32) {
        (a.cross(b) * Vec3A::new(1.0, b.z, 3.0), a.normalize(), a.dot(b))
    });
    agree!(t, EXACT, |a: Vec2, b: Vec3| -> ([Vec2; 3], [Vec3; 4], Vec4, f32) {
        let (first, second) = b.normalize().any_orthonormal_pair();
        let mut swizzled = [0.0; 3];
        (b.yzx() * b.zxy() + b.zyx().with_z(a.x)).write_to_slice(&mut swizzled);
        let crossed = a.extend(1.0).cross(Vec3::from_array(swizzled));
        let flat = [a.perp().rotate(b.xz()), b.truncate() + a.yx(), b.xy() * b.yz()];
        (flat, [first, second, crossed, b.extend(2.0).xyz()], b.extend(a.y), a.perp_dot(b.xy()))
    });
    agree!(t, CLOSE, |a: Vec2, s: f32| -> ([Vec2; 4], f32) {
        let (logarithms, waves) = (a.abs().ln() + a.abs().log2(), a.sin() * a.cos());
        (
            [a.exp() + a.exp2(), logarithms + waves, a.abs().powf(s), Vec2::from_angle(s)],
            a.to_angle(),
        )
    });
    Ok(())
}

fn vectors_of_integers_and_masks(t: &Fixture) -> Result<()> {
    agree!(t, EXACT, |a: IVec3,
                      b: IVec3,
                      u: UVec2|
     -> ([IVec3; 5], [UVec2; 2], Vec3, i32, [bool; 3]) {
        let (less, more) = (a.cmplt(b), a.abs().cmpge(b));
        let mut c = a.cross(b) / b % 5 - a.signum();
        c <<= 2u32;
        let signed = [
            c ^ !a & (b | 3) >> 1,
            a.div_euclid(b) * a.rem_euclid(b),
            a.saturating_mul(IVec3::MAX).wrapping_add(b),
            IVec3::select(less ^ !more, a.min(b), 7 - b),
            (a.as_vec3() * 0.7).as_ivec3(),
        ];
        let unsigned = [u * 3 / (u.yx() + 1), a.truncate().as_uvec2().wrapping_sub(u)];
        let tests = [less.any(), (less | more).all(), a.cmpne(b).test(1)];
        (signed, unsigned, a.as_uvec3().as_vec3(), a.distance_squared(b), tests)
    });
    Ok(())
}

macro_rules! rotations {
    ($t:expr, $tolerance:expr, $Q:ident $M2:ident $M3:ident $M4:ident $V2:ident $V3:ident $V4:ident $F:ty) => {
        agree!($t, $tolerance, |p: $Q, q: $Q, v: $V3, s: $F| -> ([$Q; 4], $V3, $M3, $M4) {
            let (mut r, unit) = (p, q.normalize());
            r *= q;
            let mixed = -(p + q.conjugate() * s - p / s);
            let (matrix, moved) =
                ($M3::from_quat(unit), $M4::from_scale_rotation_translation(v, unit, -v));
            ([r, mixed, unit.inverse(), p.normalize().lerp(unit, s)], unit * v, matrix, moved)
        });
        agree!($t, $tolerance, |a: $M2, b: $M3, v: $V3| -> ($M2, $M3, [$V2; 3], $V3, [$F; 2]) {
            let flat = [a * v.xy(), b.col(1).xy(), b.row(2).xy()];
            let mixed = b.inverse() * b.transpose() - 2.0 * $M3::from_diagonal(v) + -b / v.x;
            (a.inverse() * a, mixed, flat, &b * v, [a.determinant(), b.determinant()])
        });
        agree!($t, $tolerance, |m: $M4, v: $V4| -> ($M4, $V4, [$V3; 3]) {
            let placed = m * $M4::from_translation(v.xyz()) * $M4::from_scale(v.truncate());
            let affine = $M4::from_cols(m.x_axis * 0.0, $V4::Y, $V4::Z, v.xyz().extend(1.0));
            let (point, vector) =
                (affine.transform_point3(v.xyz()), affine.transform_vector3(v.xyz()));
            (placed, m * v, [point, vector, m.project_point3(v.xyz())])
        });
        agree!($t, CLOSE, |m: $M4, v: $V3, s: $F| -> ([$Q; 3], $M2, $M3, [$M4; 2], $F) {
            let turns =
                $Q::from_rotation_x(v.x) * $Q::from_rotation_y(v.y) * $Q::from_rotation_z(v.z);
            let (scaled, steady) = ($Q::from_scaled_axis(v), m + $M4::IDENTITY * 16.0);
            let quaternions = [turns, scaled, turns.slerp(scaled, s / 8.0 + 0.5)];
            let three =
                $M3::from_rotation_x(v.x) * $M3::from_rotation_y(v.y) * $M3::from_rotation_z(s);
            let four = [steady.inverse() * 16.0, $M4::from_rotation_y(s)];
            (quaternions, $M2::from_angle(s), three, four, steady.determinant())
        });
    };
}

fn quaternions_and_matrices(t: &Fixture) -> Result<()> {
    rotations!(t, SIMD, Quat Mat2 Mat3 Mat4 Vec2 Vec3 Vec4 f32);
    Ok(())
}

/// glam's own results for these differ between processors, and with its feature `scalar-math`. Its `%`
/// on x86-64 also loses the sign of a quotient of -0, so there the test shows whose operator ran.
fn operators_that_glam_varies(t: &Fixture) -> Result<()> {
    #[kernel]
    fn varied(q: Quat, mut i: usize) -> ([Quat; 2], Vec3A, [Vec4; 3]) {
        let mut turns = [q, q.conjugate()];
        turns[i % 2] *= {
            i += 1;
            turns[i % 2] * turns[0]
        };
        let zero = -Vec4::ZERO;
        let mut rest = zero;
        rest %= rest + Vec4::ONE;
        (turns, q * Vec3A::new(q.w, 0.3, q.x), [zero % Vec4::ONE, zero % 2.0, rest])
    }

    #[kernel]
    fn apply(x: &[Quat], y: &mut [([Quat; 2], Vec3A, [Vec4; 3])]) {
        y[thread::global_x()] = varied(x[thread::global_x()], thread::global_x());
    }

    let (s, inputs) = (&t.stream()?, inputs::<Quat>());
    let (x, mut y) = (s.upload(&inputs)?, s.alloc(inputs.len())?);
    s.launch(inputs.len(), apply(&x, &mut y))?;
    for (i, got) in read(s, &y)?.into_iter().enumerate() {
        assert_eq!(format!("{got:?}"), format!("{:?}", varied(inputs[i], i)));
    }
    Ok(())
}

fn angles_and_arcs(t: &Fixture) -> Result<()> {
    agree!(t, CLOSE, |a: Vec3, b: Vec3, s: f32| -> ([f32; 2], [Vec3; 3], Mat3) {
        let (from, to) = (a.normalize(), b.normalize());
        let angles = [a.angle_between(b), a.xy().angle_to(b.xy())];
        let turned = [to, from, -from].map(|to| Quat::from_rotation_arc(from, to) * a.xzy());
        (angles, turned.map(|it| it.move_towards(b.yxz(), 2.0 * s)), Mat3::from_axis_angle(from, s))
    });
    Ok(())
}

fn affine_transforms(t: &Fixture) -> Result<()> {
    agree!(t, SIMD, |a: Affine3A, q: Quat, v: Vec3| -> ([Affine3A; 2], [Vec3; 3], Vec3A, Mat4) {
        let placed =
            Affine3A::from_scale_rotation_translation(v, q.normalize(), vec3(1.0, 2.0, v.x));
        let moved = Affine3A::from_translation(v) * Affine3A::from_scale(glam::vec3(2.0, v.y, 1.0));
        let linear = Mat3A::from(Mat3::from_mat4(a.into())) * Mat3A::from_diagonal(v);
        let points = [a.transform_point3(v), a.transform_vector3(v), linear * v];
        let wide = a.transform_point3a(v.to_vec3a()) + linear.mul_vec3a(vec3a(v.z, 0.5, 1.0));
        ([placed.inverse() * a, moved * Affine3A::default()], points, wide, Mat4::from(moved) * a)
    });
    agree!(t, CLOSE, |a: Affine2, v: Vec2, s: f32| -> (Affine2, Vec2, Mat3) {
        let placed = Affine2::from_scale_angle_translation(v.abs() + 1.0, s, vec2(s, 1.0));
        (placed.inverse() * a, a.transform_point2(v) + a.transform_vector2(v), placed.into())
    });
    Ok(())
}

fn the_types_of_doubles(t: &Fixture) -> Result<()> {
    t.require(Capabilities::default().f64(true))?;
    agree!(t, EXACT, |m: DMat4, q: DQuat, v: DVec4| -> (DMat4, DQuat, DVec4, f64) {
        (m.inverse(), q * q.conjugate() * q, m * v.normalize(), m.determinant() + v.element_sum())
    });
    Ok(())
}

fn complex_numbers(t: &Fixture) -> Result<()> {
    type Z = Complex<f32>;

    agree!(t, EXACT, |z: Z, w: Z, s: f32, n: i32| -> ([Z; 8], [f32; 2], Complex<i32>) {
        let mut c = z;
        c *= w;
        c /= &z + 1.0;
        let real = (s + z) * (s - w) + s * z - s / w + (z - s) / s;
        let axis = Z { re: s, im: 0.0 }.sqrt() + Z::new(0.0, s).sqrt();
        let all =
            [c, real, -z % w, z.conj().inv() * Z::i(), z.powi(n), z.powu(0), z.scale(s), axis];
        (all, [z.norm_sqr(), w.l1_norm()], -Complex::new(n, 2) * Complex::new(3, n).conj())
    });
    agree!(t, CLOSE, |z: Z, w: Z| -> ([Z; 12], (f32, f32)) {
        let (sines, cosines) = (z.sin() + w.sinh(), z.cos() + w.cosh());
        let [vanishing, endless] = [Z::new(-f32::INFINITY, f32::NAN), Z::new(f32::INFINITY, 0.0)];
        let all = [
            z.exp(),
            z.ln(),
            z.sqrt(),
            z.powf(w.re),
            z.powc(w / 4.0),
            sines,
            cosines,
            z.tan(),
            z.tanh(),
            Z::from_polar(w.re, w.im),
            vanishing.exp(),
            endless.exp(),
        ];
        (all, z.to_polar())
    });
    Ok(())
}

fn the_standard_traits(t: &Fixture) -> Result<()> {
    agree!(t, EXACT, |all: [Vec3; 3],
                      z: Complex<f32>,
                      i: usize|
     -> ([Vec3; 4], Vec4, Mat2, Quat, [bool; 2], Complex<f32>) {
        let mut changed = all[0];
        changed[i % 3] += all[1][(i + 1) % 3];
        let (x, y, _): (f32, f32, f32) = changed.into();
        let made = Vec3::from((Vec2::from([x, y]), 1.0)) + Vec3::default();
        let vectors = [changed, made, all.iter().sum(), Vec3A::from(made).into()];
        let tests = [changed == all[0], made != made.with_x(x)];
        let total = [z, z * z].into_iter().sum::<Complex<f32>>() + Complex::from(x);
        (vectors, Vec4::from((x, y, 2.0, 3.0)), Mat2::default(), Quat::default(), tests, total)
    });
    Ok(())
}

pub(super) const TESTS: Tests = tests![
    vectors_of_floats,
    vectors_of_integers_and_masks,
    quaternions_and_matrices,
    operators_that_glam_varies,
    angles_and_arcs,
    affine_transforms,
    the_types_of_doubles,
    complex_numbers,
    the_standard_traits,
];
