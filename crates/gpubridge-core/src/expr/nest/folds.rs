//! Choosing who carries out each fold, in how many launches, and which of its inputs are copied first.

use gpubridge_abstractions::Schedule;
use smallvec::SmallVec;

use super::choose::{Chooser, enough_rows};
use super::{FoldLoop, MAX_STAGED, MAX_UNROLLED_COST, SMALL};
use crate::expr::fold::{LANES, Part, SEGMENT};
use crate::expr::space::{ROOT, ROW, Scope};
use crate::expr::tape::MAX_SAVED;
use crate::shape::{Form, Shape};

/// An operand is turned only if its lanes run along so few elements that the copy is read from a cache.
const MAX_TURNED_LANES: usize = 1 << 14;

impl Chooser<'_> {
    /// The patterns of the loads that change within a fold.
    fn loads_along(&self, scope: usize) -> impl Iterator<Item = &Form> {
        let axes = &self.space.scopes[scope].axes;
        let patterns = self.loads().map(|(_, pattern)| pattern);
        patterns.filter(|pattern| pattern.terms.iter().any(|(axis, _)| axes.contains(axis)))
    }

    /// How dear it is for neighbouring lanes to lie along the last of `axes`, in the loads of a fold.
    fn lane_cost(&self, scope: usize, axes: &[usize]) -> usize {
        let Some(&axis) = axes.last() else { return usize::MAX };
        let is_short =
            self.space.count(&axes[axes.len() - self.space.last_run(axes)..]) < LANES / 2;
        let costs =
            self.loads_along(scope).map(|pattern| match pattern.factor(axis).unsigned_abs() {
                _ if is_short => 4,
                stride @ (0 | 1) => stride,
                ..=SMALL => 2,
                _ => 8,
            });
        costs.sum()
    }

    /// Whether the lanes of a warp should share the elements of a fold, rather than each have its own.
    pub(super) fn suits_warp(&self, scope: usize, outer: &[usize]) -> bool {
        if let Part::Segments { is_shared, .. } = self.folding(scope).part {
            return is_shared;
        }
        let own = self.axes_of(scope);
        let is_outermost = self.home(self.space.scopes[scope].parent) == ROOT;
        let has_lanes = self.folding(scope).part == Part::Lanes || self.suits_lanes(scope, outer);
        // Where shuffles are slow, a warp repays itself only by sharing the divisions of several runs.
        let works_alone =
            self.schedule == Schedule::Serial && self.space.last_run(&own) == own.len();
        // Joining the lanes' positions costs as much as a CPU's thread takes to walk along a few runs.
        let is_walked = self.folding(scope).fold.gives_position()
            && self.is_large
            && self.walks_rows(scope, outer);
        let fewest = if is_walked { 3 * LANES } else { LANES };
        if !is_outermost || has_lanes || works_alone || self.space.count(&own) < fewest {
            return false;
        }
        // A thread that loops along a row would write with a stride.
        let writing = 8 * usize::from(self.space.has_row_loop);
        self.space.count(outer) < LANES / 2
            || self.lane_cost(scope, &own) < self.lane_cost(scope, outer).saturating_add(writing)
    }

    /// Whether a long fold goes down the columns of a large array. A thread for each lane of each column
    /// then reads rows from end to end, and stores a thirty-second of what it reads.
    fn suits_lanes(&self, scope: usize, outer: &[usize]) -> bool {
        let Some((node, folding)) = &self.space.scopes[scope].fold else { return false };
        let (own, Some(&column)) = (self.axes_of(scope), outer.last()) else { return false };
        let is_whole_array = |pattern: &Form| {
            pattern.factor(column).unsigned_abs() == 1
                && outer.iter().chain(&own).all(|&axis| pattern.factor(axis) != 0)
        };
        self.is_large
            && (folding.part, folding.fold.gives_position()) == (Part::Whole, false)
            && folding.len >= SEGMENT / 2
            && node.len() == self.space.count(outer)
            && self.space.last_run(&own) == own.len()
            && self.loads_along(scope).any(is_whole_array)
    }

    /// How to cut a fold that would leave the device idle, or jump about in memory.
    pub(super) fn cut(&self, scope: usize, is_shared: bool, outer: &[usize]) -> Option<Part> {
        let (node, folding) = self.space.scopes[scope].fold.as_ref()?;
        let is_outermost = self.home(self.space.scopes[scope].parent) == ROOT;
        if !is_outermost || folding.part != Part::Whole || folding.fold.gives_position() {
            return None;
        }
        let (results, segments) = (node.len(), folding.len.div_ceil(SEGMENT));
        let reach = |axes: &[usize]| {
            let strides =
                self.loads_along(scope).flat_map(|it| axes.iter().map(|&axis| it.factor(axis)));
            strides.map(isize::unsigned_abs).max().unwrap_or(0)
        };
        let pitch = reach(self.axes_of(scope).last().map(std::slice::from_ref)?);
        let by_segments =
            Part::Segments { is_first: !is_shared || pitch >= reach(outer), is_shared };
        if is_shared {
            let work = results.saturating_mul(folding.len);
            return (segments > 1 && !enough_rows(results, work, self.schedule))
                .then_some(by_segments);
        }
        if self.suits_lanes(scope, outer) {
            return Some(Part::Lanes);
        }
        let has_room = results < 4096 || results.saturating_mul(segments) <= 1 << 22;
        (segments > 1 && has_room).then_some(by_segments)
    }

    pub(super) fn fold(&mut self, scope: usize, is_shared: bool, outer: &[usize]) -> FoldLoop {
        let (folding, axes) = (self.folding(scope), self.axes_of(scope));
        let unrolls = self.is_large && self.cost(&|home| home == scope) <= MAX_UNROLLED_COST;
        let is_innermost = self.space.scopes.iter().all(|other| other.parent != scope);
        let len = match is_innermost {
            true => self.size(&axes),
            false => self.give(folding.len as u64),
        };
        let levels = match folding.len {
            _ if folding.part != Part::Whole => 1,
            ..=LANES if self.is_large && !is_shared => 0,
            len => (len - 1).max(1).ilog(SEGMENT) + 1,
        };
        let run = self.space.last_run(&axes);
        let run = (is_shared && run < axes.len()).then(|| self.size(&axes[axes.len() - run..]));
        let staged = self.staged(scope, outer);
        // The JIT transposes the rows of neighbouring threads, if a plain loop walks along them.
        let walks_rows = !is_shared && staged.is_empty() && self.walks_rows(scope, outer);
        let unrolls = unrolls && !walks_rows;
        let Scope { fold, has_own_lanes, .. } = &self.space.scopes[scope];
        let node = fold.as_ref().filter(|_| *has_own_lanes).map(|(node, _)| node);
        let results =
            node.map(|node| self.give(node.shape()[2..].iter().product::<usize>() as u64));
        FoldLoop {
            fold: folding.fold,
            part: folding.part,
            len,
            levels,
            is_shared,
            run,
            unrolls,
            results,
            staged,
        }
    }

    /// Whether, on the CPU, each thread of a fold reads consecutive elements far from its neighbours'.
    fn walks_rows(&self, scope: usize, outer: &[usize]) -> bool {
        let (Some(&lanes), Some(along)) =
            (outer.last(), self.space.scopes[scope].axes.clone().last())
        else {
            return false;
        };
        let is_row = |it: &Form| it.factor(along) == 1 && it.factor(lanes).unsigned_abs() > SMALL;
        self.schedule == Schedule::Cpu && self.loads_along(scope).any(is_row)
    }

    /// See [`FoldLoop::staged`].
    fn staged(&self, scope: usize, outer: &[usize]) -> SmallVec<[(u32, u32); 1]> {
        let scopes = &self.space.scopes;
        let around = std::iter::successors(Some(scope), |&it| Some(scopes[it].parent));
        let outermost = around.take_while(|&it| it > ROW).last().unwrap_or(scope);
        let is_worthwhile = self.is_large
            && self.schedule == Schedule::Cpu
            && outermost != scope
            && self.folding(scope).len <= MAX_STAGED
            && !self.folds().any(|other| self.suits_warp(other, outer));
        let Some(&lanes) = outer.last().filter(|_| is_worthwhile) else { return SmallVec::new() };
        let suits = |&(step, pattern): &(usize, &Form)| {
            let is_own =
                |(axis, _): &(usize, _)| outer.contains(axis) || scopes[scope].axes.contains(axis);
            self.space.homes[step] == scope
                && pattern.terms.iter().all(is_own)
                && pattern.factor(lanes).unsigned_abs() > 1
        };
        self.loads()
            .filter(suits)
            .map(|(step, _)| (step as u32, outermost as u32))
            .take(4)
            .collect()
    }

    /// Whether an input is read so often that a copy repays itself, which has `lanes` as its last axis.
    pub(super) fn repays_turning(&self, step: usize, pattern: &Form, lanes: usize) -> bool {
        let axes = Shape::from_iter(pattern.terms.iter().map(|term| term.0));
        let len =
            axes.iter().fold(1usize, |len, &axis| len.saturating_mul(self.space.axes[axis].size));
        self.is_large
            && self.space.homes[step] > ROW
            && pattern.factor(lanes).unsigned_abs() > 1
            && self.space.axes[lanes].size >= LANES / 2
            && len <= MAX_SAVED
            && self.space.scopes[self.space.homes[step]].runs / len >= 8
            && self.space.axes[lanes].size <= MAX_TURNED_LANES
            && axes.iter().all(|&axis| !self.space.axes[axis].is_picked)
            && self.space.scopes.iter().all(|scope| !scope.has_own_lanes)
    }
}
