//! Everything that text can call, by name.
//!
//! A function that is a short formula of others is defined by its text. It runs in a scope of its own,
//! which holds only its parameters. No definition leads back to itself, so they nest only a few deep.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::Reduction::{All, Any, ArgMax, ArgMin, Max, Mean, Min, Sum};
use crate::Statistic::{self, Deviation, Plain, Product, Variance};
use crate::arrays::Primitive;
use crate::error::{Problem, quote};
use crate::function::{self, Function};
use crate::signature::Parameter;
use crate::{Join, Transform};

/// A function, with its parameters.
#[derive(Debug)]
pub(crate) struct Callee {
    pub(crate) signature: &'static str,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Body,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Body {
    Elementwise(Function),
    Primitive(Primitive),
    Text(&'static str),
}

const TOTAL: &str = "a, axis=None, dtype=None, *, keepdims=False";
const SPREAD: &str = "a, axis=None, dtype=None, *, ddof|correction=0, keepdims=False";
/// The sort is always stable, which suits every value of the last two.
const SORTING: &str = "a, axis=-1, kind=None, *, stable=None";
const CHOICE: &str = "a, axis=None, *, keepdims=False";
const FFT: &str = "a, n=None, axis=-1, norm=None";
const FFT_2: &str = "a, s=None, axes=(-2,-1), norm=None";
const FFT_N: &str = "a, s=None, axes=None, norm=None";

/// The reductions. Each but the last two has a twin that skips NaNs.
const REDUCTIONS: &[(&str, &str, &str, Statistic)] = &[
    ("sum", "nansum", TOTAL, Plain(Sum)),
    ("prod", "nanprod", TOTAL, Product),
    ("mean", "nanmean", TOTAL, Plain(Mean)),
    ("var", "nanvar", SPREAD, Variance),
    ("std", "nanstd", SPREAD, Deviation),
    ("min amin", "nanmin", CHOICE, Plain(Min)),
    ("max amax", "nanmax", CHOICE, Plain(Max)),
    ("argmin", "nanargmin", CHOICE, Plain(ArgMin)),
    ("argmax", "nanargmax", CHOICE, Plain(ArgMax)),
    ("any", "", CHOICE, Plain(Any)),
    ("all", "", CHOICE, Plain(All)),
];

/// The functions that become steps, or ask about one: their names, parameters and meaning.
const PRIMITIVES: &[(&str, &str, Primitive)] = &[
    ("array asarray", "object, dtype=None", Primitive::Array),
    ("astype", "x, dtype", Primitive::Array),
    ("result_type", "a", Primitive::Dtype),
    ("shape", "a", Primitive::Shape),
    ("ndim", "a", Primitive::Ndim),
    ("size", "a", Primitive::Size),
    ("len", "a", Primitive::Len),
    ("arange", "start, stop=None, step=1, dtype=None", Primitive::Arange),
    ("linspace", "start, stop, num=50, endpoint=True, *, dtype=None", Primitive::Linspace),
    ("reshape", "a, shape", Primitive::Reshape),
    ("broadcast_to", "array, shape", Primitive::BroadcastTo),
    ("transpose permute_dims", "a, axes=None", Primitive::Transpose),
    ("swapaxes", "a, axis1, axis2", Primitive::SwapAxes),
    ("moveaxis", "a, source, destination", Primitive::MoveAxis),
    ("expand_dims", "a, axis", Primitive::ExpandDims),
    ("squeeze", "a, axis=None", Primitive::Squeeze),
    ("flip", "m, axis=None", Primitive::Flip),
    ("roll", "a, shift, axis=None", Primitive::Roll),
    ("take", "a, indices, axis=None", Primitive::Take),
    ("take_along_axis", "arr, indices, axis=-1", Primitive::TakeAlongAxis),
    ("concatenate concat", "arrays, axis=0", Primitive::Concatenate),
    ("stack", "arrays, axis=0", Primitive::Stack),
    ("hstack", "tup", Primitive::Join(Join::HStack)),
    ("vstack", "tup", Primitive::Join(Join::VStack)),
    ("column_stack", "tup", Primitive::Join(Join::ColumnStack)),
    ("cumsum", "a, axis=None, dtype=None", Primitive::CumSum),
    ("diff", "a, n=1, axis=-1", Primitive::Diff),
    ("sort", SORTING, Primitive::Sort),
    ("argsort", SORTING, Primitive::ArgSort),
    ("top_k topk", "a, k, axis=-1", Primitive::TopK),
    ("bincount", "x, weights=None, minlength=0", Primitive::BinCount),
    ("softmax", "x, axis=None", Primitive::Softmax),
    ("matmul", "x1, x2", Primitive::MatMul),
    ("dot", "a, b", Primitive::Dot),
    ("fft", FFT, Primitive::Fourier(Transform::Forward, false)),
    ("ifft", FFT, Primitive::Fourier(Transform::Inverse, false)),
    ("rfft", FFT, Primitive::Fourier(Transform::FromReal, false)),
    ("irfft", FFT, Primitive::Fourier(Transform::ToReal, false)),
    ("fft2", FFT_2, Primitive::Fourier(Transform::Forward, true)),
    ("ifft2", FFT_2, Primitive::Fourier(Transform::Inverse, true)),
    ("rfft2", FFT_2, Primitive::Fourier(Transform::FromReal, true)),
    ("irfft2", FFT_2, Primitive::Fourier(Transform::ToReal, true)),
    ("fftn", FFT_N, Primitive::Fourier(Transform::Forward, true)),
    ("ifftn", FFT_N, Primitive::Fourier(Transform::Inverse, true)),
    ("rfftn", FFT_N, Primitive::Fourier(Transform::FromReal, true)),
    ("irfftn", FFT_N, Primitive::Fourier(Transform::ToReal, true)),
];

/// The functions that are formulas: their names, parameters and text.
#[rustfmt::skip]
const DEFINITIONS: &[(&str, &str, &str)] = &[
    ("copy", "a", "array(a)"),
    ("ravel flatten", "a", "reshape(a, -1)"),
    ("matrix_transpose", "x", "swapaxes(x, -1, -2)"),
    ("append", "arr, values, axis=None", "concatenate((arr, values), axis)"),
    ("full", "shape, fill_value, dtype=None", "broadcast_to(array(fill_value, dtype), shape)"),
    ("zeros", "shape, dtype=float64", "full(shape, 0, dtype)"),
    ("ones", "shape, dtype=float64", "full(shape, 1, dtype)"),
    ("full_like", "a, fill_value, dtype=a.dtype", "astype(where(True, astype(fill_value, dtype), astype(a, dtype)), dtype)"),
    ("zeros_like", "a, dtype=None", "full_like(a, 0, dtype)"),
    ("ones_like", "a, dtype=None", "full_like(a, 1, dtype)"),
    ("eye identity", "N, M=N, k=0, dtype=float64", "astype(arange(N)[:, None] + k == arange(M), dtype)"),
    ("flatnonzero", "a", "arange(size(a))[ravel(a) != 0]"),
    ("count_nonzero", CHOICE, "sum(bool(a), axis, keepdims=keepdims)"),
    ("ptp", CHOICE, "max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)"),
    ("norm", "x, *, axis=None, keepdims=False", "x = array(x) / 1; sqrt(sum((x * conj(x)).real, axis, keepdims=keepdims))"),
    ("outer", "a, b", "ravel(a)[:, None] * ravel(b)"),
    ("vdot", "a, b", "a = ravel(a); dot(astype(conj(a), a.dtype), ravel(b))"),
    // The broadcasts only refuse an `n` that is no length.
    ("fftfreq", "n, d=1.0", "broadcast_to((arange(n) + n // 2) % n - n // 2, n) * (1.0 / (n * d))"),
    ("rfftfreq", "n, d=1.0", "broadcast_to(arange(n // 2 + 1), n // 2 + 1) * (1.0 / (n * d))"),
    ("isclose", CLOSE, "b = b * 1.0; less_equal(abs(a - b), atol + rtol * abs(b)) & isfinite(b) | equal(a, b)"),
    ("allclose", CLOSE, "all(isclose(a, b, rtol, atol))"),
];

const CLOSE: &str = "a, b, rtol=1e-5, atol=1e-8";

/// The functions that are also methods of an array.
const METHODS: &str = "all any argmax argmin argsort astype clip conj conjugate copy cumsum dot flatten \
    max mean min prod ravel reshape round squeeze std sum swapaxes take transpose var";

/// The attributes of an array, and the functions that give them.
const ATTRIBUTES: &[(&str, &str)] = &[
    ("T", "transpose"),
    ("mT", "matrix_transpose"),
    ("real", "real"),
    ("imag", "imag"),
    ("shape", "shape"),
    ("ndim", "ndim"),
    ("size", "size"),
    ("dtype", "result_type"),
];

/// Names that are no misspellings, and what to write for them.
#[rustfmt::skip]
const ADVICE: &[(&str, &str)] = &[
    ("ln", "the natural logarithm is `log`"),
    ("int", "name the width, as in `int64(x)`"),
    ("float double", "name the width, as in `float64(x)`"),
    ("range", "write `arange`"),
    ("sorted", "write `sort`"),
    ("product", "write `prod`"),
    ("cat", "write `concatenate`"),
    ("average avg", "write `mean(x)`, or `sum(w * x) / sum(w)`"),
    ("median percentile quantile partition", "subscript the sorted array, as in `sort(x)[len(x) // 2]`"),
    ("argpartition", "write `top_k(x, k)[1]`"),
    ("nonzero argwhere", "`flatnonzero(x)` gives the places in the flattened array"),
    ("compress extract", "subscript with the mask, as in `x[x > 0]`"),
    ("repeat tile", "subscript with the places, as in `x[arange(2 * len(x)) // 2]`"),
    ("diag diagonal trace", "the diagonal is `i = arange(len(x)); x[i, i]`"),
    ("tril triu", "write `i = arange(len(x)); where(i[:, None] >= i, x, 0)` for the lower triangle"),
    ("meshgrid", "`x[None, :]` and `y[:, None]` are broadcast against each other"),
    ("einsum tensordot inner", "write `a @ b`, or `sum(a * b, axis=...)`"),
    ("fftshift", "write `roll(x, x.shape[axis] // 2, axis)` for each axis"),
    ("ifftshift", "write `roll(x, -(x.shape[axis] // 2), axis)` for each axis"),
    ("hfft", "write `irfft(conj(x), n, norm='forward')`"),
    ("ihfft", "write `conj(rfft(x, norm='forward'))`"),
    ("relu", "write `maximum(x, 0)`"),
    ("sigmoid expit", "write `1 / (1 + exp(-x))`"),
    ("convolve histogram scatter_add normal uniform", "that is a named operation, which `gpubridge op` runs"),
    ("cumprod cov corrcoef cross det inv solve interp pad unique searchsorted sinc erfc gcd lcm frexp ldexp modf split rand",
        "it is not among the functions that text has"),
];

/// Each name and its function, in the order of the tables.
fn entries() -> impl Iterator<Item = (&'static str, &'static str, Body)> {
    let elementwise =
        function::names().map(|(name, f)| (name, f.signature(), Body::Elementwise(f)));
    let reductions = REDUCTIONS.iter().flat_map(|&(names, nan_name, signature, statistic)| {
        let reduce = |skips_nan| Body::Primitive(Primitive::Reduce(statistic, skips_nan));
        [(names, signature, reduce(false)), (nan_name, signature, reduce(true))]
    });
    let primitives =
        PRIMITIVES.iter().map(|&(names, signature, p)| (names, signature, Body::Primitive(p)));
    let defined =
        DEFINITIONS.iter().map(|&(names, signature, text)| (names, signature, Body::Text(text)));
    let all = elementwise.chain(reductions).chain(primitives).chain(defined);
    all.flat_map(|(names, signature, body)| {
        names.split_whitespace().map(move |name| (name, signature, body))
    })
}

static CALLEES: LazyLock<HashMap<&str, Callee>> = LazyLock::new(|| {
    let callee = |(name, signature, body)| {
        (name, Callee { signature, parameters: Parameter::list(signature), body })
    };
    entries().map(callee).collect()
});

pub(crate) fn is_function(name: &str) -> bool {
    CALLEES.contains_key(name)
}

/// The function that `@` stands for.
pub(crate) fn matmul() -> &'static Callee {
    &CALLEES["matmul"]
}

pub(crate) fn function(name: &str) -> Result<&'static Callee, Problem> {
    CALLEES.get(name).ok_or_else(|| {
        let unknown = Problem::new(format!("unknown function {}", quote(name)));
        advise(unknown, name, entries().map(|(name, ..)| name))
    })
}

/// The function that `x.name` stands for, or `x.name(...)` if it `is_called`.
pub(crate) fn member(name: &str, is_called: bool) -> Result<&'static Callee, Problem> {
    let is_method = METHODS.split_whitespace().any(|method| method == name);
    let attribute = ATTRIBUTES.iter().find(|(known, _)| *known == name);
    let kind = if is_called { "method" } else { "attribute" };
    let unknown = Problem::new(format!("an array has no {kind} {}", quote(name)));
    match attribute {
        None if is_method && is_called => function(name),
        Some((_, getter)) if !is_called => function(getter),
        Some(_) => Err(unknown.hint(format!("write `x.{name}`, without parentheses"))),
        None if is_method => Err(unknown.hint(format!("to call the method, write `x.{name}()`"))),
        None if is_function(name) => Err(unknown.hint(format!("write `{name}(x)`"))),
        None => {
            let members =
                METHODS.split_whitespace().chain(ATTRIBUTES.iter().map(|(name, _)| *name));
            Err(advise(unknown, name, members))
        }
    }
}

/// Adds what to write instead of `name`: the advice for it, or else the nearest of the `known` names.
fn advise<'a>(unknown: Problem, name: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    match ADVICE.iter().find(|(names, _)| names.split(' ').any(|advised| advised == name)) {
        Some((_, advice)) => unknown.hint(*advice),
        None => unknown.suggest(name, known),
    }
}
