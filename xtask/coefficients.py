"""Derives the math library's constants, and prints them as Rust. Run by `cargo xtask coefficients`.

Each polynomial is a weighted minimax fit, by Remez's exchange on a fixed grid. The weight turns the
polynomial's error into the function's, so a fit's error reads in units of 2^-24 or 2^-53. All the
arithmetic is mpmath's, so the output is the same on every machine.
"""

from functools import reduce
from itertools import groupby

import mpmath as mp
from mpmath import mpf

mp.mp.prec = 256
GRID = 400
LN2, PI, SQRT2 = mp.log(2), +mp.pi, mp.sqrt(2)


def nearest(value, bits, rounding="n"):
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def parts(value, bits, count, rounding="n"):
    """Floats whose sum is close to `value`."""
    found = []
    for _ in range(count):
        found.append(nearest(value - sum(found), bits, rounding))
    return found


def errors(points, coefficients):
    at = lambda x: reduce(lambda total, c: total * x + c, reversed(coefficients))
    return [w * (y - at(x)) for x, y, w in points]


def remez(points, count):
    """The `count` coefficients that minimise the largest weighted error over (x, y, weight)."""
    chosen = [(2 * i + 1) * len(points) // (2 * count + 2) for i in range(count + 1)]
    while True:
        reference = [points[i] for i in chosen]
        rows = [
            [x**k for k in range(count)] + [(-1) ** i / w] for i, (x, _, w) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(rows, [y for _, y, _ in reference])
        error = errors(points, coefficients)
        size = lambda i: abs(error[i])
        high = [i for i in range(len(points)) if size(i) > abs(level) * 0.999]
        chosen = [max(run, key=size) for _, run in groupby(high, lambda i: error[i] > 0)]
        while len(chosen) > count + 1:
            chosen.pop(0 if size(chosen[0]) < size(chosen[-1]) else -1)
        if max(map(size, chosen)) < abs(level) * 1.01:
            return coefficients


def fit(bits, count, low, high, sample):
    """Fits `sample`, which maps an argument to (x, y, weight). Gives floats, and their error.

    The leading coefficients are rounded one at a time, and the others refitted to make up for it.
    """
    nodes = (mp.cospi(mpf(2 * i + 1) / (2 * GRID)) for i in range(GRID))
    points = [sample((low + high) / 2 + (low - high) / 2 * node) for node in nodes]
    points = [(x, y, abs(w)) for x, y, w in points]
    rest, fixed, fits = points, [], []
    while len(fixed) < min(count, 4):
        free = [nearest(c, bits) for c in remez(rest, count - len(fixed))]
        fits.append((max(map(abs, errors(points, fixed + free))) * 2**bits, fixed + free))
        fixed = fixed + free[:1]
        rest = [(x, (y - free[0]) / x, abs(w * x)) for x, y, w in rest]
    return min(fits)


def per_ulp(y):
    """The weight that measures an error in units of the last place of `y`."""
    return mp.ldexp(1, -mp.frexp(y)[1])


def odd(f):
    """f(r) = r + r^3 P(r^2)."""
    return lambda r: (r * r, (f(r) - r) / r**3, r**3 / f(r))


def even(f):
    """f(r) = 1 + r^2 P(r^2)."""
    return lambda r: (r * r, (f(r) - 1) / r**2, r**2 / f(r))


def low_sine(drop):
    """A sine whose peak is lower by `drop`, so that rounding errors never take it past 1."""
    return lambda r: mp.sin(r) - drop * (2 * r / PI) ** 9


def power(base):
    """base^r = 1 + r P(r)."""
    return lambda r: (r, (base**r - 1) / r, r * per_ulp(base**r))


def expm1(r):
    return r, (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)


def log_direct(f):
    return f, (mp.log1p(f) - f) / f**2, f**2 * per_ulp(mp.log1p(f))


def log_quotient(s):
    return s * s, (2 * mp.atanh(s) - 2 * s) / s**3, s**3 / (2 * mp.atanh(s))


def log_extended(largest):
    """The error counts as in a power whose logarithm is `largest`."""
    return lambda s: (s * s, (2 * mp.atanh(s / 2) - s - s**3 / 12) / s**5, s**4 * largest)


def erf_near(x):
    return x * x, mp.erf(x) / x - 1, x / mp.erf(x)


def erf_far(bits):
    return lambda d: (d, mp.log(mp.erfc(1 + d), 2), LN2 * mp.erfc(1 + d) + mp.ldexp(8, -bits))


def literal(value, bits):
    """The shortest decimal that gives `value` when read as an f64 and rounded to `bits`."""
    texts = (repr(float(f"{float(value):.{digits}e}")) for digits in range(17))
    return next(text for text in texts if nearest(mpf(float(text)), bits) == value)


def field(name, texts, prefix=""):
    print(f"    {name}: {prefix}[")
    step = max(1, 92 // (max(map(len, texts)) + 2))
    for start in range(0, len(texts), step):
        print("        " + " ".join(text + "," for text in texts[start : start + step]))
    print("    ],")


def constants(name, width, bits):
    pick = lambda single, double: single if width == 32 else double
    print(f"\n#[rustfmt::skip]\npub(super) const {name}: Constants = Constants {{")

    for key, value, count, rounding in [
        ("ln_2", LN2, 2, "n"),
        ("log2_e", 1 / LN2, 2, "n"),
        ("log10_e", 1 / mp.log(10), 2, "n"),
        ("log10_2", mp.log10(2), 2, "d"),
        ("twelfth", mpf(1) / 12, 2, "n"),
        ("pi", PI, 3, "n"),
        ("pi_from_below", PI, 3, "d"),
    ]:
        field(key, [literal(part, bits) for part in parts(value, bits, count, rounding)])

    # A reduced argument can pass its interval a little, as the quotient is rounded.
    half_ln2, half_pi = LN2 / 2 * 1.0001, PI / 2 + pick(0.006, 0.0002)
    quotient = (SQRT2 - 1) / (SQRT2 + 1)
    for key, count, low, high, sample in [
        ("exp", pick(5, 11), -half_ln2, half_ln2, power(mp.e)),
        ("exp2", pick(5, 11), mpf(-0.5), mpf(0.5), power(mpf(2))),
        ("expm1", pick(5, 10), -half_ln2, half_ln2, expm1),
        ("sinh", pick(2, 5), 0, half_ln2, odd(mp.sinh)),
        ("cosh", pick(3, 5), 0, half_ln2, even(mp.cosh)),
        ("coth", pick(2, 5), 0, half_ln2 * pick(0.5, 0.6), even(lambda r: r * mp.coth(r))),
        ("log", *pick((8, 1 / SQRT2 - 1, SQRT2 - 1, log_direct), (7, 0, quotient, log_quotient))),
        ("log_extended", pick(3, 7), 0, 2 * quotient, log_extended(pick(104, 745))),
        ("sin", pick(4, 8), 0, half_pi, odd(low_sine(pick(0.2, 0.05) / 2**bits))),
        ("cot", pick(4, 9), 0, half_pi - PI / 4, even(lambda r: r * mp.cot(r))),
        ("asin", pick(5, 12), 0, mpf(0.5), odd(mp.asin)),
        ("atan", pick(8, 19), 0, mpf(1), odd(mp.atan)),
        ("erf_near", pick(6, 12), 0, mpf(1), erf_near),
        ("erf_far", pick(6, 17), 0, mpf(pick(3, 5)), erf_far(bits)),
    ]:
        error, coefficients = fit(bits, count, low, high, sample)
        print(f"    // Error: {float(error):.2f} * 2^-{bits}.")
        field(key, [literal(c, bits) for c in coefficients], "&")

    with mp.workprec(1400):
        count = pick(128, 1024) // 8 + width // 4
        words = [int(mp.ldexp(1 / mp.pi, 8 * i + 1 + width - bits)) % 2**width for i in range(count)]
    field("inverse_pi", [f"{word:#0{width // 4 + 2}x}" for word in words], "&")
    print("};")


print("//! Written by `cargo xtask coefficients`, from `xtask/coefficients.py`. Do not edit.\n")
print('#![allow(clippy::approx_constant, reason = "each is rounded for its own format")]\n')
print("use super::format::Constants;")
constants("SINGLE", 32, 24)
constants("DOUBLE", 64, 53)
