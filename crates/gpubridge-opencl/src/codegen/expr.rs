//! Pure operations as C expressions, none of which has undefined behaviour.
//!
//! Integers of either sign, and storage floats, are held in unsigned variables, where arithmetic
//! wraps. An operation that depends on the sign reinterprets its operands.

use gpubridge_abstractions::ir::{BinaryOp, Index, Pure, Scalar, Type, UnaryOp, Value};

use super::flow::Function;

/// The C type of a variable that holds a `ty`.
pub(super) fn c_type(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::F32 => "float",
        Type::F64 => "double",
        _ => ["uchar", "ushort", "uint", "ulong"][ty.size().ilog2() as usize],
    }
}

/// The C type that gives an integer its own sign.
pub(super) fn numeric_type(ty: Type) -> &'static str {
    &c_type(ty)[usize::from(ty.is_signed())..]
}

/// A `ty` from its bits, which are in an unsigned integer at least as wide.
pub(super) fn from_bits(ty: Type, bits: &str) -> String {
    let (own, raw) = (c_type(ty), c_type(ty.unsigned()));
    if ty.is_float() { format!("as_{own}(({raw}){bits})") } else { format!("({own}){bits}") }
}

/// A constant, with exactly the type of a variable that holds it.
pub(super) fn literal(value: Scalar) -> String {
    let (ty, bits) = (value.ty(), value.bits());
    let digits = if bits < 1 << 16 { bits.to_string() } else { format!("{bits:#x}") };
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::F32 | Type::F64 => float_literal(value),
        _ if ty.size() == 8 => digits + "ul",
        _ if ty.size() == 4 => digits + "u",
        _ => format!("({}){digits}", c_type(ty)),
    }
}

/// C promises to read a hexadecimal fraction exactly, but not a decimal one.
fn float_literal(value: Scalar) -> String {
    let x = f64::from_bits(value.cast(Type::F64).bits());
    let suffix = if value.ty() == Type::F32 { "f" } else { "" };
    let text = if x.fract() == 0.0 && x.abs() < 1e6 {
        format!("{x:.1}{suffix}")
    } else if x.is_normal() {
        let sign = if x < 0.0 { "-" } else { "" };
        let fraction = format!("{:013x}", x.to_bits() << 12 >> 12);
        let exponent = (x.abs().to_bits() >> 52) as i32 - 1023;
        format!("{sign}0x1.{}p{exponent}{suffix}", fraction.trim_end_matches('0'))
    } else {
        let bits = Scalar::from_bits(value.ty().unsigned(), value.bits());
        return format!("as_{}({})", c_type(value.ty()), literal(bits));
    };
    if x.is_sign_negative() { format!("({text})") } else { text }
}

impl Function<'_> {
    /// A value's variable, or its literal.
    pub(super) fn name(&self, value: Value) -> String {
        self.definitions.constant(value).map_or_else(|| format!("{value:?}"), literal)
    }

    /// A value's bits, as an unsigned integer.
    pub(super) fn bits(&self, value: Value) -> String {
        let (ty, name) = (self.kernel.ty(value), self.name(value));
        if ty.is_float() { format!("as_{}({name})", c_type(ty.unsigned())) } else { name }
    }

    /// A value as the number that it stands for.
    pub(super) fn number(&self, value: Value) -> String {
        let (ty, name) = (self.kernel.ty(value), self.name(value));
        if ty.is_signed() { format!("as_{}({name})", numeric_type(ty)) } else { name }
    }

    /// An integer in a type that C will not promote to `int`, whose overflow is undefined.
    fn wrapping(&self, value: Value) -> String {
        let name = self.name(value);
        if self.kernel.ty(value).size() < 4 { format!("(uint){name}") } else { name }
    }

    /// An expression that gives the result of `op` when it is assigned to the result's variable.
    #[deny(clippy::wildcard_enum_match_arm, reason = "a new operation must not be mistaken")]
    pub(super) fn expression(&self, op: &Pure) -> String {
        if let Some(call) = self.call_routine(op) {
            return call;
        }
        let name = |value| self.name(value);
        match *op {
            Pure::Const(constant) => literal(constant),
            Pure::Arg(i) if self.is_routine => format!("x{i}"),
            Pure::Arg(i) => {
                from_bits(self.kernel.params()[i as usize].ty, &format!("launch.arg{i}"))
            }
            Pure::Len(memory) => self.len(memory),
            Pure::Index(index, axis) => self.coordinate(index, axis as usize),
            Pure::Unary(op, a) => self.unary(op, a),
            Pure::Binary(op, a, b) if self.kernel.ty(a).is_float() => self.float_binary(op, a, b),
            Pure::Binary(op, a, b) => self.integer_binary(op, a, b),
            Pure::Compare(op, a, b) => {
                let sign = op.symbol();
                format!("{} {sign} {}", self.number(a), self.number(b))
            }
            Pure::MulAdd(a, b, c) => format!("fma({}, {}, {})", name(a), name(b), name(c)),
            Pure::Select(test, yes, no) => format!("{} ? {} : {}", name(test), name(yes), name(no)),
            Pure::Cast(to, a) => self.cast(to, a),
            Pure::Bitcast(to, a) if to.is_float() => from_bits(to, &self.bits(a)),
            Pure::Bitcast(_, a) => self.bits(a),
            Pure::Math(..) => unreachable!("`legalize` expands math functions"),
        }
    }

    fn coordinate(&self, index: Index, axis: usize) -> String {
        match index {
            Index::Global => format!("launch.first[{axis}] + get_global_id({axis})"),
            Index::GlobalSize if self.is_routine => format!("size.s{axis}"),
            Index::GlobalSize => format!("launch.size[{axis}]"),
            Index::Local => format!("get_local_id({axis})"),
            Index::Block => {
                let extent = self.kernel.block().map_or(1, |block| block[axis]);
                format!("launch.first[{axis}] / {extent} + get_group_id({axis})")
            }
        }
    }

    fn unary(&self, op: UnaryOp, value: Value) -> String {
        let (ty, a) = (self.kernel.ty(value), self.name(value));
        match op {
            UnaryOp::Neg => format!("-{a}"),
            UnaryOp::Not if ty == Type::Bool => format!("!{a}"),
            UnaryOp::Not => format!("~{a}"),
            UnaryOp::Abs if ty.is_float() => format!("fabs({a})"),
            UnaryOp::Abs if ty.is_signed() => format!("{} < 0 ? -{a} : {a}", self.number(value)),
            UnaryOp::Abs => a,
            UnaryOp::Sqrt | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Trunc => {
                format!("{}({a})", op.name())
            }
            UnaryOp::RoundEven => format!("rint({a})"),
            // OpenCL C 1.2 does not say what `clz` gives for zero.
            UnaryOp::LeadingZeros => format!("{a} == 0 ? {} : clz({a})", ty.bits()),
            UnaryOp::CountOnes => format!("popcount({a})"),
        }
    }

    fn float_binary(&self, op: BinaryOp, x: Value, y: Value) -> String {
        let (ty, a, b) = (self.kernel.ty(x), self.name(x), self.name(y));
        match op {
            BinaryOp::Add => format!("{a} + {b}"),
            BinaryOp::Sub => format!("{a} - {b}"),
            BinaryOp::Mul => format!("{a} * {b}"),
            BinaryOp::Div => format!("{a} / {b}"),
            BinaryOp::Min | BinaryOp::Minimum | BinaryOp::Max | BinaryOp::Maximum => {
                float_extreme(op, ty, [&a, &b], [&self.bits(x), &self.bits(y)])
            }
            BinaryOp::Rem
            | BinaryOp::MulHigh
            | BinaryOp::And
            | BinaryOp::Or
            | BinaryOp::Xor
            | BinaryOp::Shl
            | BinaryOp::Shr => unreachable!("the verifier refuses floats"),
        }
    }

    fn integer_binary(&self, op: BinaryOp, x: Value, y: Value) -> String {
        let (ty, a, b) = (self.kernel.ty(x), self.name(x), self.name(y));
        let (p, q) = (self.number(x), self.number(y));
        let count = || match (self.definitions.constant(y), u64::from(ty.bits()) - 1) {
            (Some(count), mask) => (count.bits() & mask).to_string(),
            (None, mask) => format!("({b} & {mask})"),
        };
        match op {
            BinaryOp::Add => format!("{a} + {b}"),
            BinaryOp::Sub => format!("{a} - {b}"),
            BinaryOp::Mul => format!("{} * {b}", self.wrapping(x)),
            BinaryOp::Div | BinaryOp::Rem => {
                let (sign, by_minus_one) =
                    if op == BinaryOp::Div { ("/", format!("-{a}")) } else { ("%", "0".into()) };
                let plain = format!("({})({p} {sign} {q})", c_type(ty));
                match self.definitions.constant(y) {
                    Some(divisor) if divisor.extended() > 0 => plain,
                    _ if ty.is_unsigned() => format!("{b} == 0 ? 0 : {plain}"),
                    _ => format!("{b} == 0 ? 0 : {q} == -1 ? {by_minus_one} : {plain}"),
                }
            }
            BinaryOp::MulHigh if ty.size() == 8 => format!("mul_hi({p}, {q})"),
            BinaryOp::MulHigh => {
                format!("({}){p} * {q} >> {}", &"ulong"[usize::from(ty.is_signed())..], ty.bits())
            }
            BinaryOp::And => format!("{a} & {b}"),
            BinaryOp::Or => format!("{a} | {b}"),
            BinaryOp::Xor => format!("{a} ^ {b}"),
            BinaryOp::Shl => format!("{} << {}", self.wrapping(x), count()),
            BinaryOp::Shr => format!("{p} >> {}", count()),
            BinaryOp::Min | BinaryOp::Minimum => format!("{p} < {q} ? {a} : {b}"),
            BinaryOp::Max | BinaryOp::Maximum => format!("{p} > {q} ? {a} : {b}"),
        }
    }

    fn cast(&self, to: Type, value: Value) -> String {
        let (from, a, own) = (self.kernel.ty(value), self.number(value), c_type(to));
        if to == Type::Bool {
            return format!("{a} != 0");
        }
        if to == Type::F32 && from == Type::I64 {
            return format!("long_to_float({a})");
        }
        if !(from.is_float() && to.is_int()) {
            return format!("({own}){a}");
        }
        // C defines the conversion only for what fits. A NaN fails every test, and gives 0.
        let most = to.greatest();
        let edge = (u128::from(most) + 1) as f64;
        let float = |x: f64| literal(Scalar::from(x).cast(from));
        let [highest, lowest] = [most, !most].map(|bits| literal(Scalar::from_bits(to, bits)));
        let high = format!("{a} >= {} ? {highest}", float(edge));
        if to.is_unsigned() {
            return format!("{high} : {a} > 0 ? ({own}){a} : 0");
        }
        let (low, signed) = (float(-edge), numeric_type(to));
        format!("{high} : {a} > {low} ? ({own})({signed}){a} : {a} < 0 ? {lowest} : 0")
    }
}

/// The lesser or the greater of two floats, which are given both as they are and as their bits.
fn float_extreme(op: BinaryOp, ty: Type, [a, b]: [&str; 2], bits: [&str; 2]) -> String {
    let (order, merge) =
        if matches!(op, BinaryOp::Min | BinaryOp::Minimum) { ("<", "|") } else { (">", "&") };
    // `fmin` and `fmax` may give either zero. Equal operands differ at most in their signs.
    let tie = format!("as_{}({} {merge} {})", c_type(ty), bits[0], bits[1]);
    let nan = if matches!(op, BinaryOp::Min | BinaryOp::Max) { b } else { a };
    format!("{a} == {b} ? {tie} : {a} {order} {b} || {nan} != {nan} ? {a} : {b}")
}
