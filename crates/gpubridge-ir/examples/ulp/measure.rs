//! Runs the library, and finds its largest error.

use gpubridge_ir::math::{self, Float};
use gpubridge_ir::{MathFn, MathFn::*};

use crate::reference::{self, Exact};
use crate::wide::{exponent, scale};

/// A format under test.
pub(crate) trait Format: Float + Into<f64> {
    /// Significant bits.
    const DIGITS: i32;
    /// The exponent of the first power of two that overflows.
    const OVERFLOW: i32;

    fn nearest(value: f64) -> Self;
}

impl Format for f32 {
    const DIGITS: i32 = 24;
    const OVERFLOW: i32 = 128;

    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Format for f64 {
    const DIGITS: i32 = 53;
    const OVERFLOW: i32 = 1024;

    fn nearest(value: f64) -> Self {
        value
    }
}

/// The error that the library promises to stay within.
pub(crate) fn bound(function: MathFn) -> f64 {
    match function {
        Round | Fmod => 0.0,
        Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p | Sin | Cos | Tanh | Cbrt | Hypot => 2.0,
        _ => 4.0,
    }
}

/// Applies `function` to each pair of `xs` and `ys`, with native multiply-adds if there are any.
pub(crate) fn evaluate<T: Format>(function: MathFn, xs: &[T], ys: &[T], results: &mut [T]) {
    #[inline(always)]
    fn portable<T: Format>(function: MathFn, xs: &[T], ys: &[T], results: &mut [T]) {
        macro_rules! each {
            ($x:ident, $y:ident: $($variant:ident $name:ident $args:tt),*) => {
                match function {
                    $($variant => for ((result, &$x), &$y) in results.iter_mut().zip(xs).zip(ys) {
                        *result = math::$name $args;
                    })*
                    _ => panic!("`{}` is not in this list", function.name()),
                }
            };
        }
        each!(x, _y: Exp exp(x), Exp2 exp2(x), Expm1 expm1(x), Log log(x), Log2 log2(x),
            Log10 log10(x), Log1p log1p(x), Sin sin(x), Cos cos(x), Tan tan(x), Asin asin(x),
            Acos acos(x), Atan atan(x), Sinh sinh(x), Cosh cosh(x), Tanh tanh(x), Asinh asinh(x),
            Acosh acosh(x), Atanh atanh(x), Cbrt cbrt(x), Erf erf(x), Round round(x),
            Hypot hypot(x, _y), Atan2 atan2(x, _y), Pow pow(x, _y), Fmod fmod(x, _y));
    }

    #[cfg(all(target_arch = "x86_64", not(debug_assertions)))]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn native<T: Format>(function: MathFn, xs: &[T], ys: &[T], results: &mut [T]) {
            portable(function, xs, ys, results);
        }
        // SAFETY: the processor has both features.
        return unsafe { native(function, xs, ys, results) };
    }
    portable(function, xs, ys, results);
}

/// How far `got` is from `exact`, in units of the last place of `exact`. An infinity counts as the
/// first power of two that overflows. A wrong sign or a wrong NaN is infinitely far.
pub(crate) fn error<T: Format>(got: T, Exact(value, power): Exact) -> f64 {
    let got: f64 = got.into();
    let right_or_infinite = |right| if right { 0.0 } else { f64::INFINITY };
    if got.is_nan() || value.0.is_nan() {
        return right_or_infinite(got.is_nan() && value.0.is_nan());
    }
    if got.is_sign_negative() != value.0.is_sign_negative() {
        return f64::INFINITY;
    }
    if value.0 == 0.0 || value.0.is_infinite() {
        return right_or_infinite(got == value.0);
    }
    // Just below a power of two, the first part has been rounded up to it.
    let below = if value.0 * value.1.signum() < 0.0 && value.1 != 0.0 { 1.0 - 1e-16 } else { 1.0 };
    let binade = exponent(value.0 * below) + power;
    if binade >= T::OVERFLOW && got.is_infinite() {
        return 0.0;
    }
    let unit = binade.clamp(2 - T::OVERFLOW, T::OVERFLOW - 1) - (T::DIGITS - 1);
    let got =
        if got.is_finite() { scale(got, -unit) } else { scale(got.signum(), T::OVERFLOW - unit) };
    let distance = (value.scale(power - unit) - got).0.abs();
    if distance.is_nan() { f64::INFINITY } else { distance }
}

/// The largest error seen, and its arguments.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Worst<T> {
    pub error: f64,
    pub at: [T; 2],
}

impl<T: Format> Worst<T> {
    /// Judges the result that `function` gave for `at`.
    pub(crate) fn judge(&mut self, function: MathFn, at: [T; 2], got: T) {
        let [x, y] = at.map(Into::into);
        let exact = match T::DIGITS {
            24 => reference::double(function, x, y).into(),
            _ => reference::exact(function, x, y),
        };
        // Passing 1 would break callers such as `acos`, however small the error.
        let overshoots = matches!(function, Sin | Cos | Tanh | Erf) && got.into().abs() > 1.0;
        let error = if overshoots { f64::INFINITY } else { error(got, exact) };
        if error > self.error {
            *self = Self { error, at };
        }
    }

    /// The worst over these arguments.
    pub(crate) fn over(function: MathFn, mut args: impl Iterator<Item = [T; 2]>) -> Self {
        let mut worst = Self::default();
        loop {
            let (xs, ys): (Vec<T>, Vec<T>) = args.by_ref().take(1024).map(|[x, y]| (x, y)).unzip();
            if xs.is_empty() {
                return worst;
            }
            let mut results = xs.clone();
            evaluate(function, &xs, &ys, &mut results);
            for (i, got) in results.into_iter().enumerate() {
                worst.judge(function, [xs[i], ys[i]], got);
            }
        }
    }
}
