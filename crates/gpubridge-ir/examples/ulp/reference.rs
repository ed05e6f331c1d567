//! The true values of the functions. They share no method or constant with the library: they come
//! from Taylor series, and from Newton steps on the standard library's results.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2};
use std::sync::LazyLock;

use gpubridge_ir::MathFn::{self, *};
use num_bigint::BigInt;

use crate::wide::{Wide, exponent, scale};

/// A real number: a [`Wide`] times a power of two, which may be far outside the range of `f64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact(pub Wide, pub i32);

impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        Self(value.into(), 0)
    }
}

/// The function in `f64`, to a few of its ULPs, with C99's special cases.
pub(crate) fn double(function: MathFn, x: f64, y: f64) -> f64 {
    match function {
        Exp => x.exp(),
        Exp2 => x.exp2(),
        Expm1 => x.exp_m1(),
        Log => x.ln(),
        Log2 => x.log2(),
        Log10 => x.log10(),
        Log1p => x.ln_1p(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Asin => x.asin(),
        Acos => x.acos(),
        Atan => x.atan(),
        Atan2 => x.atan2(y),
        Sinh => x.sinh(),
        Cosh => x.cosh(),
        Tanh => x.tanh(),
        // Here the standard library overflows, or loses digits, at the ends of the domain.
        Asinh | Acosh if x > 1e20 => x.ln() + LN_2,
        Asinh if x < 0.0 => -double(Asinh, -x, y),
        Asinh => x.asinh(),
        Acosh if x < 1.0 => f64::NAN,
        Acosh => (x - 1.0 + ((x - 1.0) * (x + 1.0)).sqrt()).ln_1p(),
        Atanh => x.abs().atanh().copysign(x),
        Pow => x.powf(y),
        Erf if x.abs() > 1e-9 => erf(x.abs()).0.copysign(x),
        Erf => x * FRAC_2_SQRT_PI,
        Cbrt => x.cbrt(),
        Hypot => x.hypot(y),
        Round => x.round(),
        Fmod => x % y,
        _ => panic!("`{}` has no reference", function.name()),
    }
}

/// The function to at least 70 bits.
pub(crate) fn exact(function: MathFn, x: f64, y: f64) -> Exact {
    let rough = double(function, x, y);
    let special = |value: f64| value == 0.0 || !value.is_finite();
    let pole = matches!(function, Log1p | Atanh) && rough.is_infinite();
    let on_axis = special(x) || function.arity() == 2 && special(y);
    if on_axis || pole || rough.is_nan() || matches!(function, Round | Fmod) {
        return rough.into();
    }
    // Where the function is odd or even, only the positive half is computed.
    let symmetric = !matches!(function, Exp | Exp2 | Expm1 | Log1p | Acos | Sin | Cos | Tan);
    let Exact(value, power) = regular(function, if symmetric { x.abs() } else { x }, y);
    Exact(
        if value.0.is_sign_negative() == rough.is_sign_negative() { value } else { -value },
        power,
    )
}

fn regular(function: MathFn, x: f64, y: f64) -> Exact {
    let (wide, one, tiny) = (Wide::from(x), Wide::from(1.0), x.abs() < 1e-30);
    let normal = |x: f64| Wide::from(scale(x, -exponent(x)));
    let complement = || ((one - x) * (one + x)).sqrt();
    let value = match function {
        Expm1 | Log1p | Sin | Tan | Asin | Atan | Sinh | Tanh | Asinh | Atanh if tiny => wide,
        Exp => return exp(wide),
        Exp2 => return exp(*LN_TWO * x.clamp(-2e3, 2e3)),
        Expm1 if x > 100.0 => return exp(wide),
        Expm1 => expm1(wide),
        Log => log(wide),
        Log2 => log(wide) / *LN_TWO,
        Log10 => log(wide) / log(10.0.into()),
        Log1p => log1p(wide),
        Sin => sin_cos(x).0,
        Cos => sin_cos(x).1,
        Tan => {
            let (sin, cos) = sin_cos(x);
            sin / cos
        }
        Asin => atan2(wide, complement()),
        Acos => atan2(complement(), wide),
        Atan => atan2(wide, one),
        Atan2 if y > 0.0 && x / y < 1e-30 => {
            return Exact(normal(x) / normal(y), exponent(x) - exponent(y));
        }
        Atan2 => atan2(wide, y.into()),
        Sinh | Cosh if x > 100.0 => return Exact(exp(wide).0 / 2.0, exp(wide).1),
        Sinh => (expm1(wide) - expm1(-wide)) / 2.0,
        Cosh => (expm1(wide) + expm1(-wide)) / 2.0 + 1.0,
        Tanh => one / (Wide::from(2.0) / expm1((2.0 * x.min(50.0)).into()) + 1.0),
        Asinh | Acosh if x > 1e20 => log(wide) + *LN_TWO,
        Asinh => log1p(wide * x / ((wide * x + 1.0).sqrt() + 1.0) + x),
        Acosh => log1p(wide - 1.0 + (wide * x - 1.0).sqrt()),
        Atanh => log1p(wide * 2.0 / (one - x)) / 2.0,
        Pow => return exp(log(wide) * y.clamp(-1e30, 1e30)),
        Erf if tiny => return Exact(normal(x) * 2.0 / PI.sqrt(), exponent(x)),
        Erf => erf(x),
        Cbrt => {
            let third = exponent(x) / 3;
            let x = scale(x, -3 * third);
            let root = Wide::from(x.cbrt());
            return Exact(root - (root * root * root - x) / (root * root * 3.0), third);
        }
        Hypot => {
            let power = exponent(x.max(y.abs()));
            let [x, y] = [x, y].map(|side| Wide::from(side).scale(-power));
            return Exact((x * x + y * y).sqrt(), power);
        }
        _ => unreachable!("`exact` handles the rest"),
    };
    Exact(value, 0)
}

/// 2 atanh(1/3).
static LN_TWO: LazyLock<Wide> = LazyLock::new(|| {
    Wide::series(Wide::from(2.0) / 3.0, |term, k| term * (2.0 * k - 1.0) / (18.0 * k + 9.0))
});

/// eˣ − 1, for small x.
fn expm1_series(x: Wide) -> Wide {
    Wide::series(x, |term, k| term * x / (k + 1.0))
}

fn exp(x: Wide) -> Exact {
    let x = if x.0.abs() > 1e3 { 1e3f64.copysign(x.0).into() } else { x };
    let n = (x.0 / LN_2).round();
    Exact(expm1_series(x - *LN_TWO * n) + 1.0, n as i32)
}

fn expm1(x: Wide) -> Wide {
    if x.0.abs() < 0.5 {
        return expm1_series(x);
    }
    let Exact(mantissa, power) = exp(x);
    mantissa.scale(power) - 1.0
}

fn log1p(x: Wide) -> Wide {
    if x.0.abs() > 0.5 {
        return log(x + 1.0);
    }
    let guess = x.0.ln_1p();
    let back = expm1(guess.into());
    (x - back) / (back + 1.0) + guess
}

fn log(x: Wide) -> Wide {
    let power = x.0.log2().round();
    log1p(x.scale(-power as i32) - 1.0) + *LN_TWO * power
}

/// Bits after the point of the fixed-point numbers that reduce angles.
const POINT: i32 = 1216;

/// By Euler's π/4 = atan(1/2) + atan(1/3).
static HALF_PI: LazyLock<BigInt> = LazyLock::new(|| {
    let term = |n: u32, k: u32| (BigInt::from(2) << POINT) / BigInt::from(n).pow(k) / k;
    let pair = |k: u32| term(2, k) + term(3, k);
    (1..POINT as u32).step_by(4).map(|k| pair(k) - pair(k + 2)).sum()
});

static PI: LazyLock<Wide> = LazyLock::new(|| from_fixed(&HALF_PI) * 2.0);

fn from_fixed(fixed: &BigInt) -> Wide {
    let dropped = fixed.bits() as i32 - 110;
    let leading = i128::try_from(fixed >> dropped).expect("it has 110 bits");
    Wide::sum(leading as f64, (leading - leading as f64 as i128) as f64).scale(dropped - POINT)
}

fn sin_cos(x: f64) -> (Wide, Wide) {
    let (mut r, mut quadrant) = (Wide::from(x), 0);
    if x.abs() > 0.75 {
        let last_bit = exponent(x) - 52;
        let fixed = BigInt::from(scale(x.abs(), -last_bit) as u64) << (POINT + last_bit);
        let n: BigInt = (&fixed + (&*HALF_PI >> 1)) / &*HALF_PI;
        quadrant = u8::from(n.bit(0)) + 2 * u8::from(n.bit(1));
        r = from_fixed(&(fixed - n * &*HALF_PI));
        if x < 0.0 {
            (r, quadrant) = (-r, 4 - quadrant);
        }
    }
    let square = -(r * r);
    let sin = Wide::series(r, |term, k| term * square / (2.0 * k * (2.0 * k + 1.0)));
    let cos = (-(sin * sin) + 1.0).sqrt();
    [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][usize::from(quadrant % 4)]
}

fn atan2(y: Wide, x: Wide) -> Wide {
    let power = exponent(x.0.abs().max(y.0.abs()));
    let (y, x) = (y.scale(-power), x.scale(-power));
    let guess = y.0.atan2(x.0);
    let (sin, cos) = sin_cos(guess);
    (y * cos - x * sin) / (x * cos + y * sin) + guess
}

/// For positive `x`, by the series whose terms are all positive.
fn erf(x: f64) -> Wide {
    if x > 7.5 {
        return 1.0.into();
    }
    let square = Wide::from(x) * x;
    let sum = Wide::series(x.into(), |term, k| term * square / (k + 0.5));
    let Exact(mantissa, power) = exp(-square);
    sum * mantissa.scale(power) * 2.0 / PI.sqrt()
}
