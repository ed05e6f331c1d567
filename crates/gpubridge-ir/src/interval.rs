//! Interval arithmetic on the IR's integers, as the numbers that they stand for.

use crate::{BinaryOp, Comparison, Scalar, Type};

/// The numbers from `low` to `high`, both included. It is empty if they are out of order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) low: i128,
    pub(crate) high: i128,
}

impl Interval {
    pub(crate) const EMPTY: Self = Self::new(i128::MAX, i128::MIN);
    pub(crate) const ANY: Self = Self::new(i128::MIN, i128::MAX);

    pub(crate) const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub(crate) fn point(value: impl Into<i128>) -> Self {
        let value = value.into();
        Self::new(value, value)
    }

    /// Every value of an integer type or of `bool`.
    pub(crate) fn all(ty: Type) -> Self {
        let high = i128::from(ty.greatest());
        Self::new(if ty.is_signed() { -high - 1 } else { 0 }, high)
    }

    pub(crate) fn of(value: Scalar) -> Self {
        Self::point(value.integer())
    }

    pub(crate) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(crate) fn join(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub(crate) fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// What these numbers become when only as many low bits are kept as `ty` has.
    pub(crate) fn wrap(self, ty: Type) -> Self {
        let all = Self::all(ty);
        let laps = |x: i128| Some(x.checked_sub(all.low)? >> ty.bits());
        match (laps(self.low), laps(self.high)) {
            (Some(low), Some(high)) if low == high => {
                Self::new(self.low - (low << ty.bits()), self.high - (low << ty.bits()))
            }
            _ => all,
        }
    }

    /// Whether all these numbers have one quotient by `period`.
    fn within_one_lap(self, period: i128) -> bool {
        period > 0 && self.low / period == self.high / period
    }

    /// The hull of `f` at the corners, for an `f` that is monotonic in each operand.
    fn corners(self, other: Self, f: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let mut pairs =
            [self.low, self.high].into_iter().flat_map(|x| [(x, other.low), (x, other.high)]);
        pairs.try_fold(Self::EMPTY, |hull, (x, y)| Some(hull.join(Self::point(f(x, y)?))))
    }

    /// The results of `op` on values of `ty` from two intervals that are not empty.
    pub(crate) fn binary(op: BinaryOp, ty: Type, a: Self, b: Self) -> Self {
        let counts = b.low >= 0 && b.high < ty.bits().into();
        let natural = a.low >= 0 && b.low >= 0;
        let exact = match op {
            BinaryOp::Add => a.corners(b, i128::checked_add),
            BinaryOp::Sub => a.corners(b, i128::checked_sub),
            BinaryOp::Mul => a.corners(b, i128::checked_mul),
            BinaryOp::Min => a.corners(b, |x, y| Some(x.min(y))),
            BinaryOp::Max => a.corners(b, |x, y| Some(x.max(y))),
            BinaryOp::Shl if counts => a.corners(b, |x, y| x.checked_mul(1 << y)),
            BinaryOp::Shr if counts => a.corners(b, |x, y| Some(x >> y)),
            BinaryOp::Shr if a.low >= 0 => Some(Self::new(0, a.high)),
            BinaryOp::Div if b.low > 0 => a.corners(b, i128::checked_div),
            BinaryOp::Div if natural => Some(Self::new(0, a.high)),
            BinaryOp::Rem if natural && a.high < b.low => Some(a),
            BinaryOp::Rem if natural && b.low == b.high && a.within_one_lap(b.low) => {
                Some(Self::new(a.low % b.low, a.high % b.low))
            }
            BinaryOp::Rem if natural => Some(Self::new(0, a.high.min(b.high - 1).max(0))),
            BinaryOp::And if ty == Type::Bool => a.corners(b, |x, y| Some(x & y)),
            BinaryOp::And if natural && b.low == b.high && (b.low + 1).count_ones() == 1 => {
                Some(Self::binary(BinaryOp::Rem, ty, a, Self::point(b.low + 1)))
            }
            BinaryOp::And => [a, b]
                .into_iter()
                .filter(|x| x.low >= 0)
                .map(|x| x.high)
                .min()
                .map(|high| Self::new(0, high)),
            BinaryOp::Or | BinaryOp::Xor if natural => {
                let ones = ((a.high | b.high) as u128 + 1).next_power_of_two() as i128 - 1;
                let low = if op == BinaryOp::Or { a.low.max(b.low) } else { 0 };
                Some(Self::new(low, ones.min(a.high + b.high)))
            }
            _ => None,
        };
        exact.map_or(Self::all(ty), |exact| exact.wrap(ty))
    }

    /// Those of these numbers that stand in the relation `op` to some number in `other`.
    pub(crate) fn given(self, op: Comparison, other: Self) -> Self {
        match op {
            Comparison::Eq => self.meet(other),
            Comparison::Ne if other.low == other.high => Self::new(
                self.low + i128::from(self.low == other.low),
                self.high - i128::from(self.high == other.low),
            ),
            Comparison::Ne => self,
            Comparison::Lt => self.meet(Self::new(i128::MIN, other.high - 1)),
            Comparison::Le => self.meet(Self::new(i128::MIN, other.high)),
            Comparison::Gt => self.meet(Self::new(other.low + 1, i128::MAX)),
            Comparison::Ge => self.meet(Self::new(other.low, i128::MAX)),
        }
    }

    /// The results of a comparison, as 0 and 1.
    pub(crate) fn compare(op: Comparison, a: Self, b: Self) -> Self {
        let [never, always] = [op, op.inverted()].map(|op| a.given(op, b).is_empty());
        Self::new(always.into(), (!never).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_lies_in_its_interval() {
        for ty in [Type::U8, Type::I8, Type::U64, Type::I64] {
            let all = Interval::all(ty);
            let starts = [all.low, -9, -1, 0, 1, 6, 7, 62, 63, all.high / 2, all.high - 3];
            let spans =
                starts.into_iter().flat_map(|low| [0, 3].map(|n| Interval::new(low, low + n)));
            let spans: Vec<_> = spans.filter(|span| span.join(all) == all).collect();
            let values = |span: Interval| {
                (span.low..=span.high).map(move |x| Scalar::from_bits(ty, x as u64))
            };
            for (a, b) in spans.iter().flat_map(|&a| spans.iter().map(move |&b| (a, b))) {
                for (x, y) in values(a).flat_map(|x| values(b).map(move |y| (x, y))) {
                    let holds = |hull: Interval, result| hull.join(Interval::of(result)) == hull;
                    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
                        assert!(
                            holds(Interval::binary(op, ty, a, b), op.apply(x, y)),
                            "{op:?} {x:?} {y:?}"
                        );
                    }
                    for &op in Comparison::ALL {
                        assert!(
                            holds(Interval::compare(op, a, b), op.apply(x, y)),
                            "{op:?} {x:?} {y:?}"
                        );
                    }
                }
            }
        }
    }
}
