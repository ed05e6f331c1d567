//! Which queued work touches which bytes of a buffer, and which bytes hold a failure.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::queue::{Failure, Point, Queue};

/// How an operation uses a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    /// Reads and writes.
    Update,
    /// Writes some of it, and reads none.
    Write,
    /// Writes all of it, and reads none.
    Overwrite,
    /// Overwrites a new buffer, which holds another's old data until then.
    Init,
}

impl Mode {
    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

struct Touch {
    seq: u64,
    range: Range<u64>,
    writes: bool,
}

/// One stream's touches, oldest first. A stream never looks at its own, so work that stays on one
/// stream costs the same however many slices it uses.
struct Lane {
    queue: Weak<Queue>,
    older: VecDeque<Touch>,
    latest: Touch,
}

#[derive(Default)]
pub(super) struct Usage {
    lanes: SmallVec<[Lane; 1]>,
    /// Disjoint ranges by their ends, each with its start and the failure that reading it gives.
    poison: BTreeMap<u64, (u64, Failure)>,
}

impl Usage {
    /// Notes that operation `seq` of `queue` touches `range`, and adds to `after` the work of other
    /// streams that it must follow.
    pub(super) fn touch(
        &mut self,
        (queue, seq): (&Arc<Queue>, u64),
        range: Range<u64>,
        writes: bool,
        after: &mut Vec<Point>,
    ) {
        let is_own = |lane: &Lane| lane.queue.as_ptr() == Arc::as_ptr(queue);
        self.lanes.retain(|lane| {
            is_own(lane)
                || lane.busy().is_some_and(|other| {
                    let retired = other.retired();
                    let conflict = std::iter::once(&lane.latest)
                        .chain(lane.older.iter().rev())
                        .take_while(|touch| touch.seq > retired)
                        .find(|touch| (writes || touch.writes) && overlap(&touch.range, &range));
                    if let Some(touch) = conflict {
                        Point { queue: other, seq: touch.seq }.merge_into(after);
                    }
                    true
                })
        });

        let touch = Touch { seq, range, writes };
        let Some(lane) = self.lanes.iter_mut().find(|lane| is_own(lane)) else {
            let queue = Arc::downgrade(queue);
            return self.lanes.push(Lane { queue, older: VecDeque::new(), latest: touch });
        };
        let retired = queue.retired();
        while lane.older.pop_front_if(|touch| touch.seq <= retired).is_some() {}
        let last = std::mem::replace(&mut lane.latest, touch);
        if last.seq > retired && (last.range != lane.latest.range || last.writes != writes) {
            lane.older.push_back(last);
        }
    }

    /// Whether no queued work touches the buffer.
    pub(super) fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.busy().is_none())
    }

    pub(super) fn is_poisoned(&self) -> bool {
        !self.poison.is_empty()
    }

    /// The first bad range that overlaps `range`, and its failure.
    fn first_bad(&self, range: &Range<u64>) -> Option<(Range<u64>, Failure)> {
        let (&end, (start, failure)) = self.poison.range(range.start + 1..).next()?;
        overlap(&(*start..end), range).then(|| (*start..end, failure.clone()))
    }

    pub(super) fn failure(&self, range: &Range<u64>) -> Option<Failure> {
        self.first_bad(range).map(|(_, failure)| failure)
    }

    /// Makes `range` give `failure` when it is read, or its data again.
    pub(super) fn mark(&mut self, range: Range<u64>, failure: Option<&Failure>) {
        while let Some((bad, old)) = self.first_bad(&range) {
            self.poison.remove(&bad.end);
            self.spoil(bad.start..range.start, &old);
            self.spoil(range.end..bad.end, &old);
        }
        failure.inspect(|failure| self.spoil(range, failure));
    }

    fn spoil(&mut self, range: Range<u64>, failure: &Failure) {
        if !range.is_empty() {
            self.poison.insert(range.end, (range.start, failure.clone()));
        }
    }
}

impl Lane {
    /// Its queue, if that has yet to finish with the buffer. Pending work keeps a queue alive.
    fn busy(&self) -> Option<Arc<Queue>> {
        self.queue.upgrade().filter(|queue| queue.retired() < self.latest.seq)
    }
}
