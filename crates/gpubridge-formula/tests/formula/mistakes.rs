//! Each mistake is named, at its column, with a hint where one helps.

use gpubridge_formula::*;

use super::{array, lower};

fn error(text: &str) -> Error {
    let inputs =
        [array("x", &[1]), array("u", &[1u8]), array("big", &[1u64]), array("speed", &[1f32])];
    lower(text, &inputs).expect_err(text)
}

#[test]
fn mistakes_are_explained() {
    for (text, column, message, hint) in [
        ("", 1, "empty", ""),
        ("5 < x < 10", 7, "chained", "(a < x) & (x < b)"),
        ("x > 1 & u < 2", 11, "chained", "bind tighter"),
        ("a or b", 3, "found `or`", "logical_or"),
        ("x && u", 3, "found `&&`", "logical_and"),
        ("not x", 1, "found `not`", "~"),
        ("1 if x else 2", 3, "found `if`", "where"),
        ("x = 1", 3, "ends with an assignment", "=="),
        ("x[0] = 1; x", 6, "found `=`", "only a name"),
        ("x; x", 2, "found `;`", "assignments"),
        ("a, b = (1, 2, 3); a", 6, "2 names, but 3 values", ""),
        ("1e", 1, "`1e` is not a number", "exponent"),
        ("x + 1.2.3", 5, "`1.2.3` is not a number", "decimal point"),
        ("2x", 1, "not a number", "`*`"),
        ("2 x", 3, "expected an operator", "`*`"),
        ("1i", 1, "not a number", "`j`"),
        ("1j < 2", 4, "plain complex numbers", ""),
        ("floor(x * 1j)", 1, "not defined for complex128", "z.real"),
        ("017", 1, "not a number", "leading zeros"),
        ("1__0", 1, "not a number", ""),
        ("0x", 1, "not a number", ""),
        ("x * 0,5", 6, "found `,`", "decimal point"),
        ("θ − 1", 3, "found `−`", "ASCII"),
        ("x[0", 2, "bracket is never closed", ""),
        ("x[0)", 4, "expected `]`", ""),
        ("x[]", 3, "expected a value", ""),
        ("x[::0]", 6, "cannot be zero", ""),
        ("x[1:2:3:4]", 8, "found `:`", "two colons"),
        ("x[:1.5]", 7, "plain integer, not a float", ""),
        ("x[speed]", 2, "not float32", "`//`"),
        ("x[..., ...]", 2, "only one `...`", ""),
        ("2 * [1, 2]", 3, "needs an array", "array([1, 2])"),
        ("x.sqrt()", 3, "no method `sqrt`", "`sqrt(x)`"),
        ("x.mean", 3, "no attribute `mean`", "x.mean()"),
        ("x.t", 3, "no attribute `t`", "`T`"),
        ("x.maen()", 3, "no method `maen`", "`mean`"),
        ("x.astype(3)", 3, "must be a type", ""),
        ("math.sin(x)", 1, "unknown name `math`", "leave out"),
        ("sum(x, dim=0)", 8, "no parameter `dim`", "axis=None"),
        ("sum(x, 0, axis=0)", 11, "given twice", ""),
        ("sum(axis=0, x)", 14, "without a keyword", ""),
        ("sum(axis=0)", 1, "lacks its argument `a`", "parameters"),
        ("sum(x, axis=)", 13, "expected a value", ""),
        ("concatenate(x, 0)", 1, "list of arrays", "brackets"),
        ("zeros(-1)", 1, "cannot be negative", ""),
        ("roll(x, 10**30)", 1, "out of range for int64", ""),
        ("arange(0, 1, 0)", 1, "cannot be zero", ""),
        ("[i for i in x]", 4, "found `for`", "whole arrays"),
        ("len(x)", 1, "no shape", "Stream::formula"),
        ("srot(x)", 1, "unknown function", "`sort`"),
        ("median(x)", 1, "unknown function", "sort(x)["),
        ("fft.fftfreq(2.5)", 1, "plain integer, not a float", ""),
        ("fft.fftshift(x)", 1, "unknown function", "roll("),
        ("fft(x, norm='unit')", 13, "unknown string `unit`", "'ortho'"),
        ("cumprod(x)", 1, "unknown function", "not among"),
        ("'x + 1'", 1, "found `'`", "quotation"),
        ("x +", 4, "the expression ends", ""),
        ("2 * (x + 1", 5, "never closed", ""),
        ("x + 1)", 6, "closes nothing", ""),
        ("(,)", 2, "expected a value", "commas"),
        ("sqrt()", 1, "takes 1 argument, not 0", ""),
        ("where(x, 1)", 1, "takes 3 arguments, not 2", ""),
        ("tnah(x)", 1, "unknown function `tnah`", "`tanh`"),
        ("max(x, u)", 1, "`axis` must be", "maximum(a, b)"),
        ("1 + sped", 5, "unknown name `sped`", "`speed`"),
        ("X", 1, "unknown name `X`", "`x`"),
        ("y", 1, "unknown name `y`", ""),
        ("sqrt + 1", 1, "unknown name", "sqrt(...)"),
        ("x + None", 3, "`None`", ""),
        ("9**9**9", 2, "limit of 4096", ""),
        ("1 << 10**100", 3, "limit of 4096", ""),
        ("u + 300", 3, "300 is out of range for uint8", "widen"),
        ("x ** -1", 3, "negative integer power", "-1.0"),
        ("x + 1//0", 6, "division by zero", ""),
        ("speed ^ 2", 7, "not defined for float32", "**"),
        ("x & big", 3, "not defined for float64", "uint64"),
        ("-(x > 0)", 1, "not defined for bool", "~"),
    ] {
        let error = error(text);
        assert_eq!(error.column(), column, "{error}");
        assert!(error.message().contains(message), "{error}");
        assert_eq!(error.hint().is_some(), !hint.is_empty(), "{error}");
        assert!(error.hint().unwrap_or("").contains(hint), "{error}");
    }
}

#[test]
fn text_past_a_limit_is_refused_in_a_short_message() {
    let names: Vec<_> = (0..=MAX_NAMES).map(|i| format!("x{i}")).collect();
    for (text, limit) in [
        ("é".repeat(MAX_LENGTH), MAX_LENGTH),
        ("(".repeat(MAX_DEPTH + 1), MAX_DEPTH),
        ("x+".repeat(MAX_OPERATIONS + 1), MAX_OPERATIONS),
        ("sin(x)+".repeat(MAX_MATH_CALLS) + "exp(x)", MAX_MATH_CALLS),
        ("[".repeat(MAX_AXES + 1) + &"]".repeat(MAX_AXES + 1), MAX_AXES),
        ("a = [1]; ".to_owned() + &"a = [a, a]; ".repeat(60) + "a", MAX_ITEMS),
        (names.join("+"), MAX_NAMES),
        ("9".repeat(MAX_LENGTH), MAX_INT_BITS as usize),
    ] {
        let error = error(&text);
        assert!(error.message().ends_with(&format!(" {limit}")), "{error}");
        assert!(error.to_string().len() < 400, "{error}");
    }
}

#[test]
fn an_error_shows_its_line_without_control_characters() {
    let shown =
        "expected a value, but found `\\u{1b}`, at line 2, column 6\n     x *  [0m\n         ^";
    assert_eq!(error("1 +\r\n\tx * \x1b[0m\r\n+ 2").to_string(), shown);
}
