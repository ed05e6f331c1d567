//! The math library.

use crate::{Builder, MathFn, Scalar, Value};

pub(crate) fn expand(_: &mut Builder, function: MathFn, _: &[Value], _fast: bool) -> Value {
    panic!("`{}` is not in the library", function.name())
}

pub(crate) fn eval(function: MathFn, _: &[Scalar]) -> Scalar {
    panic!("`{}` is not in the library", function.name())
}
