//! Pure operations. Every float instruction names its rounding, which keeps the assembler from
//! fusing it with another.

use gpubridge_abstractions::ir::{BinaryOp, Comparison, Pure, Scalar, Type, UnaryOp};

use super::Target;
use super::function::Function;
use super::layout::{MAX_STEPS, Word};
use super::writer::{Operand, emit, op, typed, untyped};

impl Function<'_> {
    /// Computes an operation whose result is a `ty`.
    pub(super) fn pure(&mut self, op: &Pure, ty: Type) -> Operand {
        match *op {
            Pure::Const(value) => self.w.constant(value),
            Pure::Arg(i) => self.w.decode(ty, self.word(Word::Scalar(i as usize))),
            Pure::Len(memory) => self.len(memory),
            Pure::Index(index, axis) => self.coordinate(index, axis as usize),
            Pure::Unary(op, a) => self.unary(op, ty, self.get(a)),
            Pure::Binary(op, a, b) if ty.is_float() => self.float(op, ty, self.get(a), self.get(b)),
            Pure::Binary(op, a, b) => self.integer(op, ty, self.get(a), self.get(b)),
            Pure::Compare(op, a, b) if self.kernel.ty(a) == Type::Bool => {
                let (a, b) = (self.bits(a), self.bits(b));
                self.compare(op, Type::U32, a, b)
            }
            Pure::Compare(op, a, b) => {
                self.compare(op, self.kernel.ty(a), self.get(a), self.get(b))
            }
            Pure::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|value| self.get(value));
                op!(self.w, ty, "fma.rn.{ty}", a, b, c)
            }
            Pure::Select(condition, yes, no) => {
                self.select(ty, [condition, yes, no].map(|value| self.get(value)))
            }
            Pure::Cast(to, a) => self.convert(self.kernel.ty(a), to, self.get(a)),
            Pure::Bitcast(to, a) => {
                let bits = self.bits(a);
                let bits = self.w.wrap(to, bits);
                self.w.decode(to, bits)
            }
            Pure::Math(..) => unreachable!("the generator refuses math functions"),
            _ => unreachable!("beyond this back end's capabilities"),
        }
    }

    pub(super) fn compare(&mut self, op: Comparison, ty: Type, a: Operand, b: Operand) -> Operand {
        let name = if op == Comparison::Ne && ty.is_float() { "neu" } else { op.name() };
        let suffix = typed(ty);
        op!(self.w, Type::Bool, "setp.{name}.{suffix}", a, b)
    }

    fn approximates(&self, ty: Type) -> bool {
        self.module.options.fast_math && ty == Type::F32
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, a: Operand) -> Operand {
        let (name, bits) = (op.name(), untyped(ty));
        let signed = typed(if ty.is_int() { ty.signed() } else { ty });
        let result = match op {
            UnaryOp::Abs if ty.is_unsigned() => return a,
            UnaryOp::Neg | UnaryOp::Abs => op!(self.w, ty, "{name}.{signed}", a),
            UnaryOp::Not => op!(self.w, ty, "not.{bits}", a),
            UnaryOp::Sqrt if self.approximates(ty) => op!(self.w, ty, "sqrt.approx.f32", a),
            UnaryOp::Sqrt => op!(self.w, ty, "sqrt.rn.{ty}", a),
            UnaryOp::Floor => op!(self.w, ty, "cvt.rmi.{ty}.{ty}", a),
            UnaryOp::Ceil => op!(self.w, ty, "cvt.rpi.{ty}.{ty}", a),
            UnaryOp::Trunc => op!(self.w, ty, "cvt.rzi.{ty}.{ty}", a),
            UnaryOp::RoundEven => op!(self.w, ty, "cvt.rni.{ty}.{ty}", a),
            UnaryOp::LeadingZeros | UnaryOp::CountOnes => {
                let own = self.convert(ty, ty.unsigned(), a);
                let name = if op == UnaryOp::CountOnes { "popc" } else { "clz" };
                let count = op!(self.w, Type::U32, "{name}.{bits}", own);
                return match (op, ty.bits()) {
                    (UnaryOp::LeadingZeros, ..32) => {
                        op!(self.w, ty, "sub.u32", count, 32 - ty.bits())
                    }
                    (_, 64) => self.convert(Type::U32, ty, count),
                    _ => count,
                };
            }
        };
        self.w.wrap(ty, result)
    }

    fn float(&mut self, op: BinaryOp, ty: Type, a: Operand, b: Operand) -> Operand {
        let name = op.name();
        match op {
            BinaryOp::Div if self.approximates(ty) => op!(self.w, ty, "div.full.f32", a, b),
            BinaryOp::Min | BinaryOp::Max => op!(self.w, ty, "{name}.{ty}", a, b),
            BinaryOp::Minimum | BinaryOp::Maximum => {
                let name = &name[..3];
                if ty == Type::F32 && self.module.target >= Target::AMPERE {
                    return op!(self.w, ty, "{name}.NaN.f32", a, b);
                }
                let number = op!(self.w, ty, "{name}.{ty}", a, b);
                let unordered = op!(self.w, Type::Bool, "setp.nan.{ty}", a, b);
                let nan = Operand::Literal(Scalar::from(f64::NAN).cast(ty));
                self.select(ty, [unordered, nan, number])
            }
            _ => op!(self.w, ty, "{name}.rn.{ty}", a, b),
        }
    }

    fn integer(&mut self, op: BinaryOp, ty: Type, a: Operand, b: Operand) -> Operand {
        let (name, suffix, bits) = (op.name(), typed(ty), untyped(ty));
        let result = match op {
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => op!(self.w, ty, "{name}.{bits}", a, b),
            BinaryOp::Mul => op!(self.w, ty, "mul.lo.{suffix}", a, b),
            BinaryOp::MulHigh if ty.size() >= 4 => op!(self.w, ty, "mul.hi.{suffix}", a, b),
            BinaryOp::MulHigh => {
                let product = op!(self.w, ty, "mul.lo.{suffix}", a, b);
                op!(self.w, ty, "shr.{suffix}", product, ty.bits())
            }
            BinaryOp::Shl | BinaryOp::Shr => {
                // The hardware would clamp the count.
                let count = match self.convert(ty, Type::U32, b) {
                    Operand::Literal(n) => Operand::Literal((n.bits() as u32 % ty.bits()).into()),
                    count => op!(self.w, Type::U32, "and.b32", count, ty.bits() - 1),
                };
                let suffix = if op == BinaryOp::Shl { bits } else { suffix };
                op!(self.w, ty, "{name}.{suffix}", a, count)
            }
            BinaryOp::Div | BinaryOp::Rem => self.divide(op, ty, a, b),
            _ => op!(self.w, ty, "{name}.{suffix}", a, b),
        };
        if let (BinaryOp::Add, Type::U64, Operand::Literal(more)) = (op, ty, b) {
            let (start, steps) = self.sums.get(&a).copied().unwrap_or((a, 0));
            let steps = steps.wrapping_add(more.extended());
            self.sums
                .extend((steps.unsigned_abs() <= MAX_STEPS).then_some((result, (start, steps))));
        }
        let can_overflow =
            matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl)
                || op == BinaryOp::Div && ty.is_signed();
        if can_overflow { self.w.wrap(ty, result) } else { result }
    }

    /// Gives a meaning to the divisors for which PTX has none: 0, and -1 with its one overflow.
    fn divide(&mut self, op: BinaryOp, ty: Type, a: Operand, b: Operand) -> Operand {
        let (name, suffix) = (op.name(), typed(ty));
        if matches!(b, Operand::Literal(b) if !matches!(b.extended(), 0 | -1)) {
            return op!(self.w, ty, "{name}.{suffix}", a, b);
        }
        let plain = match ty.size() {
            8 => self.divide_long(name, ty, a, b),
            _ => op!(self.w, ty, "{name}.{suffix}", a, b),
        };
        let zero = Operand::Literal(Scalar::zero(ty));
        let is_special = if ty.is_signed() {
            let (next, unsigned) = (op!(self.w, ty, "add.{suffix}", b, 1), typed(ty.unsigned()));
            op!(self.w, Type::Bool, "setp.le.{unsigned}", next, 1)
        } else {
            self.compare(Comparison::Eq, ty, b, zero)
        };
        let is_product = op == BinaryOp::Div && ty.is_signed();
        let special = if is_product { op!(self.w, ty, "mul.lo.{suffix}", a, b) } else { zero };
        self.select(ty, [is_special, special, plain])
    }

    /// Dividing 64 bits is a long subroutine, and indices nearly always fit in 32.
    fn divide_long(&mut self, name: &str, ty: Type, a: Operand, b: Operand) -> Operand {
        let (long, done, suffix) = (self.w.mark("long"), self.w.mark("divided"), typed(ty));
        let both = op!(self.w, ty, "or.b64", a, b);
        let is_long = op!(self.w, Type::Bool, "setp.gt.u64", both, "0xffffffff");
        emit!(self.w, "@{is_long} bra {long}");
        let [short_a, short_b] = [a, b].map(|operand| self.convert(ty, Type::U32, operand));
        let short = op!(self.w, Type::U32, "{name}.u32", short_a, short_b);
        let result = op!(self.w, ty, "cvt.u64.u32", short);
        emit!(self.w, "bra {done}");
        self.w.place(long);
        emit!(self.w, "{name}.{suffix} {result}, {a}, {b}");
        self.w.place(done);
        result
    }
}
