//! For how many threads each assumption of a segment holds. Too few is safe, and only slower.

use gpubridge_ir::{BinaryOp::*, Comparison::*, Type, Value};

use super::Lowerer;
use crate::jit::gang::Val;
use crate::jit::segment::Limit;

const NONE: Val = Val { ty: Type::U64, form: crate::jit::gang::Form::Const(0) };

impl Lowerer<'_> {
    pub(super) fn room(&mut self, limit: Limit) -> Val {
        let first = |value: Value| self.values[value.index()].first();
        match limit {
            Limit::NoWrap(x) => self.before_wrap(first(x)),
            Limit::Small(x) => {
                let x = first(x).retyped(Type::U64);
                self.until(x, x.like(1u64 << 31), NONE)
            }
            Limit::InBounds(x, memory) => {
                let (x, len) = (first(x), self.len(memory));
                self.until(x, len, NONE)
            }
            Limit::Compare(op, x, bound) => {
                let (x, bound) = (first(x), first(bound));
                let mut after = self.before_wrap(x);
                if !matches!(op, Lt | Ge) {
                    let at_bound = self.g.compare(Eq, x, bound);
                    after = self.g.select(at_bound, NONE.like(1), after);
                }
                self.until(x, bound, after)
            }
            Limit::Below(x, bound, true) => self.until(first(x), first(bound), NONE),
            Limit::Below(x, bound, false) => {
                let (x, bound) = (first(x), first(bound));
                let (below, after) = (self.g.compare(Lt, x, bound), self.before_wrap(x));
                self.g.select(below, NONE, after)
            }
            Limit::Quotient(x, divisor) => {
                let (x, divisor) = (first(x), first(divisor));
                let rest = self.g.binary(Rem, x, divisor);
                let (negative, room) =
                    (self.g.compare_with(Lt, x, 0), self.until(rest, divisor, NONE));
                self.g.select(negative, NONE, room)
            }
            Limit::HighBits(x, count) => {
                let period = NONE.like(1u64 << count);
                let low = self.g.binary_with(And, first(x).retyped(Type::U64), (1u64 << count) - 1);
                self.g.binary(Sub, period, low)
            }
            Limit::Is(condition, truth) => {
                let rooms = [NONE, NONE.like(u64::MAX)];
                self.g.select(
                    first(condition),
                    rooms[usize::from(truth)],
                    rooms[usize::from(!truth)],
                )
            }
        }
    }

    /// The steps from `x` up to `bound`, or `otherwise` if it is not below that.
    pub(super) fn until(&mut self, x: Val, bound: Val, otherwise: Val) -> Val {
        let below = self.g.compare(Lt, x, bound);
        let distance = self.g.binary(Sub, bound.retyped(Type::U64), x.retyped(Type::U64));
        self.g.select(below, distance, otherwise)
    }

    /// The steps from `x` up to the most that its type holds.
    fn before_wrap(&mut self, x: Val) -> Val {
        self.g.binary(Sub, Val::constant(x.ty.greatest()), x.retyped(Type::U64))
    }
}
