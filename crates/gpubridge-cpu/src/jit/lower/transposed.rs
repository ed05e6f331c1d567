//! Runs a loop in which each lane walks along a row of its own, without gathers or scatters.
//!
//! For a few trips at a time, it loads a vector from each lane's row, and transposes those into a
//! *tile* in the frame, which has a line of lanes for each trip. A copy of the body then works on the
//! tile, and what it has stored goes back the same way. The original loop runs the trips that are left.
//!
//! # Why the rows stay in bounds
//!
//! A row's index is the counter plus an invariant, and the counter steps by 1. So on trip `t` the
//! index is its first value plus `t`, provided that the counter has not wrapped, which it cannot below
//! its limit. The copy runs no more trips than any lane has left before its limit, and no more than
//! there are elements from any lane's first index to the end of that memory. All lanes are active.
//! Tiles move in whole squares, so the second number is rounded down to those. The last square may then
//! load elements that no trip uses.
//!
//! # Why no result changes
//!
//! If the loop writes a memory through a tile, it uses that memory at no other index, and writes
//! it on every trip. So a lane sees its own stores, and only what was stored is written back: a last square
//! is stored under a mask, or left to the original loop. Rows of different lanes that overlap there are a
//! data race. A fault loses a tile, but also poisons its buffer.

use gpubridge_ir::analysis::{Affine, CountedLoop, Loop};
use gpubridge_ir::{Access, BinaryOp::*, Comparison::*, Inst, Memory, Space, Type, Value};

use super::Lowerer;
use super::access::MAX_PERMUTED_STRIDE;
use super::flow::is_self_contained;
use super::prefetch::prefetch;
use super::rows::poll_stop_flag;
use crate::jit::gang::{Form, Gang, Val};
use crate::jit::lir::{Address, Class, Op, Reg, Regs};
use crate::jit::shape::Shape;

/// The most trips that a tile holds. It is a cache line of 32-bit elements, and a multiple of the
/// lanes in any vector.
const TILE_TRIPS: usize = 16;

/// The fewest trips for which loading a whole square is quicker than gathering.
const FEWEST_TRIPS: usize = 3;

/// The most rows that get tiles, which should all stay in the first cache.
const MAX_ROWS: usize = 6;

/// The most bytes of a gang's rows for which the next gang's are prefetched, which the second cache
/// must hold; and otherwise how many bytes ahead in each of its own rows.
const MAX_LOOKAHEAD: u64 = 128 << 10;
const LOOKAHEAD_IN_ROW: usize = 256;

/// The most operations between a loop's variables and an index.
const MAX_DEPTH: u32 = 6;

/// The accesses of a loop to one memory by one index.
#[derive(Clone, Copy)]
struct Row {
    memory: Memory,
    index: Value,
    /// Whether a trip reads it before writing it, and whether it writes it.
    is_loaded: bool,
    is_stored: bool,
}

/// Where the copy of the body finds the elements of a row: in the frame, from this position on.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    at: Address,
    position: Val,
}

/// A row, and its places in the frame.
#[derive(Clone, Copy)]
struct Staged {
    row: Row,
    /// How its own memory is addressed.
    elements: Address,
    /// Each lane's index on the first trip.
    firsts: Address,
    tile: Address,
    /// The bytes from a lane's element to the one that it should prefetch.
    lookahead: Val,
}

/// How far ahead to prefetch. The processor's own prefetcher does not follow so many streams.
///
/// Short rows usually lie one after another, so the next gang's will start where this gang's end. A long
/// row has enough of its own left.
fn lookahead(g: &mut Gang, firsts: Address, size: usize) -> Val {
    let [first, last] = [0, g.lanes() as i64 - 1].map(|lane| {
        let place = [g.frame(), g.lir.immediate(lane)];
        g.load_one(firsts, place)
    });
    let distance = g.binary(Sub, last, first);
    let row = g.binary_with(Div, distance, g.lanes() - 1);
    let bytes = g.binary_with(Mul, row, g.lanes() * size);
    let is_short = g.compare_with(Le, bytes, MAX_LOOKAHEAD);
    let in_row = bytes.like(LOOKAHEAD_IN_ROW);
    g.select(is_short, bytes, in_row)
}

/// Runs `body` for `0, step..` below `end`, which is positive.
fn count_up(g: &mut Gang, end: Val, step: usize, body: impl FnOnce(&mut Gang, Val)) {
    let counter = g.fresh(Type::U64, Shape::Uniform);
    let head = g.label(&[counter]);
    g.enter(head, &[counter.like(0)]);
    body(g, counter);
    let next = g.binary_with(Add, counter, step);
    let more = g.test(Lt, next, end);
    g.branch(more, head, &[next]);
}

impl<'a> Lowerer<'a> {
    /// Runs as many of a loop's first trips as it can on tiles. `values` are those with which the loop
    /// begins, and become those with which it goes on.
    pub(super) fn transposed_trips(&mut self, it: &Loop<'_, 'a>, values: &mut [Val]) {
        let is_possible = self.in_segment && self.mask == Val::TRUE && self.target.vector_access;
        if !is_possible || self.takes_turns {
            return;
        }
        let Some((counted, body)) = self.as_straight_count(it) else { return };
        let rows = self.rows_of(it, counted.counter.variable);
        let sizes = rows.iter().map(|row| self.element_type(row.memory).size().max(4));
        let Some(smallest) = sizes.min() else { return };
        let side = 4 * self.g.features.width / smallest;

        let frame_used = self.g.frame_used;
        let (resume, resumed) = self.header(it.head, None);
        let start = values[counted.counter.position];
        let mut trips = self.fewest_steps(start, self.value(counted.limit));
        let whole_squares = !(side as u64 - 1);
        // Only mask registers store part of a square cheaply.
        if !self.g.features.mask_registers && rows.iter().any(|row| row.is_stored) {
            trips = self.g.binary_with(And, trips, whole_squares);
        }
        let is_short = self.g.test(Lt, trips, trips.like(FEWEST_TRIPS.min(side)));
        self.g.branch(is_short, resume, values);
        self.bind_params(it.head, values);
        let mut staged = Vec::new();
        for row in rows {
            self.evaluate_in_loop(it, row.index);
            let first = self.g.vectorize(self.value(row.index));
            let len = self.len(row.memory);
            let inside = self.fewest_steps(first, len);
            let inside = self.g.binary_with(And, inside, whole_squares);
            trips = self.g.binary(Min, trips, inside);
            let ty = self.element_type(row.memory);
            let elements = Address { ty, scale: ty.size() as u8, offset: 0 };
            // A narrow element has a lane of 32 bits in the tile, as it does in a register.
            let lane = if ty.size() < 4 { Type::U32 } else { ty };
            let offset = self.g.reserve(TILE_TRIPS * self.g.lanes() * lane.size()) as i32;
            let tile = Address { ty: lane, scale: lane.size() as u8, offset };
            let firsts = self.g.store_lanes(first);
            let lookahead = lookahead(self.g, firsts, ty.size());
            staged.push(Staged { row, elements, firsts, tile, lookahead });
        }
        let is_short = self.g.test_lanes(false, trips);
        self.g.branch(is_short, resume, values);

        if let Some(mut last) = self.run_tiles(it, &body, &staged, values, trips) {
            // Unless the body reads a varying counter, the copy then need not step it.
            if let Form::Vector(_) = resumed[counted.counter.position].form {
                let steps = self.g.cast(start.ty, trips);
                last[counted.counter.position] = self.g.binary(Add, start, steps);
            }
            self.g.jump(resume, &last);
        }
        self.g.bind(resume);
        self.g.frame_used = frame_used;
        values[..resumed.len()].copy_from_slice(&resumed);
    }

    /// Runs so many `trips`, which is not 0, from the values `first`.
    /// Returns the values after them, unless no lane can finish a trip.
    fn run_tiles(
        &mut self,
        it: &Loop<'_, 'a>,
        body: &[&'a Inst],
        staged: &[Staged],
        first: &[Val],
        trips: Val,
    ) -> Option<Vec<Val>> {
        let lanes = self.g.lanes();
        let header = |this: &mut Self, values: &[Val]| {
            let (_, mut params) = this.header(it.head, None);
            let count = this.g.fresh(Type::U64, Shape::Uniform);
            let args = [&values[..params.len()], &[count.like(0)]].concat();
            params.push(count);
            let label = this.g.label(&params);
            this.g.enter(label, &args);
            (label, params, count)
        };
        let (next_tile, params, done) = header(self, first);
        poll_stop_flag(self.g);
        let left = self.g.binary(Sub, trips, done);
        let depth = self.g.binary_with(Min, left, TILE_TRIPS);
        for &it in staged.iter().filter(|it| it.row.is_loaded) {
            self.move_tile(it, done, depth, true);
        }

        let end = self.g.binary_with(Mul, depth, lanes);
        let (next_trip, params, position) = header(self, &params);
        self.bind_params(it.head, &params);
        let tile = |it: &Staged| ((it.row.memory, it.row.index), Tile { at: it.tile, position });
        self.tiles.extend(staged.iter().map(tile));
        let reaches_latch = self.insts(body.iter().copied());
        self.tiles.clear();
        if !reaches_latch {
            return None;
        }
        let next = Vec::from_iter(it.body.args.iter().map(|&arg| self.value(arg)));
        let position = self.g.binary_with(Add, position, lanes);
        let more = self.g.test(Lt, position, end);
        self.g.branch(more, next_trip, &[&next[..], &[position]].concat());

        for &it in staged.iter().filter(|it| it.row.is_stored) {
            self.move_tile(it, done, depth, false);
        }
        let done = self.g.binary(Add, done, depth);
        let more = self.g.test(Lt, done, trips);
        self.g.branch(more, next_tile, &[&next[..], &[done]].concat());
        Some(next)
    }

    /// Loads the elements of `depth` trips, from trip `done` on, into a row's tile; or stores them from it.
    fn move_tile(
        &mut self,
        Staged { row, elements, firsts, tile, lookahead }: Staged,
        done: Val,
        depth: Val,
        is_load: bool,
    ) {
        let base = self.base(row.memory);
        let g = &mut *self.g;
        let (size, lanes, frame) = (tile.ty.size(), g.lanes(), g.frame());
        let side = 4 * g.features.width / size;
        let element_size = elements.ty.size();
        let skipped = g.binary_with(Mul, done, element_size);
        let base = g.binary(Add, base, skipped);
        count_up(g, done.like(lanes), side, |g, lane| {
            let first_of = |g: &mut Gang, i: usize| {
                let own = Address { offset: firsts.offset + 8 * i as i32, ..firsts };
                let place = [frame, g.int(lane)];
                let first = g.load_one(own, place);
                g.int(first)
            };
            if is_load || !row.is_loaded {
                let ahead = g.binary(Add, base, lookahead);
                for i in 0..side {
                    let place = [g.int(ahead), first_of(g, i)];
                    prefetch(g, elements, place, 0..TILE_TRIPS * element_size);
                }
            }
            count_up(g, depth, side, |g, trip| {
                let skipped = g.binary_with(Mul, trip, element_size);
                let base = g.binary(Add, base, skipped);
                let line = g.binary_with(Mul, trip, lanes);
                let corner = g.binary(Add, line, lane);
                // The address of a vector of the square, on the side of the tile or of the memory.
                let locate = |g: &mut Gang, in_tile: bool, i: usize| -> (Address, [Reg; 2]) {
                    if in_tile {
                        let offset = tile.offset + (i * lanes * size) as i32;
                        return (Address { offset, ..tile }, [frame, g.int(corner)]);
                    }
                    (elements, [g.int(base), first_of(g, i)])
                };
                let mut square = Vec::from_iter((0..side).map(|i| {
                    let (at, place) = locate(g, !is_load, i);
                    g.lir.compute(Op::Load(at), Class::Vector, &place)
                }));
                g.transpose(&mut square);
                let mask = (!is_load && g.features.mask_registers).then(|| {
                    let left = g.binary(Sub, depth, trip);
                    let bits = g.first_lanes(left);
                    let bits = g.int(bits);
                    g.lir.compute(Op::Splat(Type::I32), Class::Mask, &[bits])
                });
                for (i, vector) in square.into_iter().enumerate() {
                    let (at, [base, index]) = locate(g, is_load, i);
                    let args = Regs::from_iter([base, index, vector].into_iter().chain(mask));
                    g.lir.push(Op::Store(at), None, &args);
                }
            });
        });
    }

    /// Lowers an access to the tile that stands for its row. A store is by all the lanes.
    pub(super) fn access_tile(
        &mut self,
        Tile { at, position }: Tile,
        stored: Option<Val>,
    ) -> Option<Val> {
        let place = [self.g.frame(), self.g.int(position)];
        match stored {
            Some(value) => self.g.store_vectors(at, place, value, None, Op::Store),
            None => return Some(self.g.load_vectors(at, place, None)),
        }
        None
    }

    /// The least distance in any lane from the unsigned `x` up to `bound`, as a scalar `u64`. It is 0
    /// if `x` is not below `bound` in some lane, and is at most 2³⁰.
    fn fewest_steps(&mut self, x: Val, bound: Val) -> Val {
        let g = &mut *self.g;
        let below = g.binary(Min, x, bound);
        let distance = g.binary(Sub, bound, below);
        let distance = g.binary_with(Min, distance, x.ty.mask().min(1 << 30));
        let distance = g.cast(Type::U32, distance);
        g.least_lane(distance).retyped(Type::U64)
    }

    /// If the loop counts up by one, and has no other way out, its count and the rest of its body.
    fn as_straight_count(&self, it: &Loop<'_, 'a>) -> Option<(CountedLoop<'a>, Vec<&'a Inst>)> {
        let counted = it.counted().next()?;
        let CountedLoop { counter, guard, guard_position, overflow_guard, .. } = counted;
        let is_guard = |position| position == guard_position || Some(position) == overflow_guard;
        let body = it.body.insts.iter().enumerate().filter(|&(position, _)| !is_guard(position));
        let body = Vec::from_iter(body.map(|(_, inst)| inst));
        let is_straight = counted.op == Lt
            && self.kernel.ty(counter.variable).is_unsigned()
            && self.definitions.constant(counter.step).is_some_and(|step| step.bits() == 1)
            && guard.is_plain()
            && body.iter().all(|inst| is_self_contained(inst));
        is_straight.then_some((counted, body))
    }

    /// The rows that every trip uses, and that may have tiles.
    fn rows_of(&self, it: &Loop<'_, '_>, counter: Value) -> Vec<Row> {
        let mut rows = Vec::<Row>::new();
        for inst in &it.body.insts {
            let (Inst::Load { at, .. } | Inst::Store { at, .. }) = inst else { continue };
            let is_stored = matches!(inst, Inst::Store { .. });
            match rows.iter_mut().find(|row| (row.memory, row.index) == (at.memory, at.index)) {
                Some(row) => row.is_stored |= is_stored,
                None if self.is_row(it, counter, at) => {
                    rows.push(Row {
                        memory: at.memory,
                        index: at.index,
                        is_loaded: !is_stored,
                        is_stored,
                    });
                }
                None => {}
            }
        }
        for outer in &it.body.insts {
            let mut visit = |inst: &Inst| {
                let Some(at) = inst.access() else { return };
                let is_nested = !std::ptr::eq(inst, outer);
                let is_load = matches!(inst, Inst::Load { .. });
                let is_plain = is_load || (matches!(inst, Inst::Store { .. }) && !is_nested);
                rows.retain_mut(|row| {
                    let is_same = at.index == row.index && is_plain;
                    row.is_loaded |= row.memory == at.memory && is_nested;
                    row.memory != at.memory || is_same || (is_load && !row.is_stored)
                });
            };
            visit(outer);
            outer.regions().for_each(|region| region.walk(&mut visit));
        }
        rows.truncate(MAX_ROWS);
        rows
    }

    /// Whether an access steps with the counter, and its lanes are too far apart for whole vectors.
    fn is_row(&self, it: &Loop<'_, '_>, counter: Value, at: &Access) -> bool {
        let info = self.kernel.memory(at.memory);
        let is_scattered = match self.shapes.of(at.index) {
            Shape::Linear(stride) => !(0..=MAX_PERMUTED_STRIDE).contains(&stride),
            shape => shape == Shape::Varying,
        };
        let is_narrow_output = info.ty.size() < 4 && self.layout.is_written[at.memory.index()];
        if !is_scattered || !matches!(info.space, Space::Buffer(_)) || is_narrow_output {
            return false;
        }
        let form = Affine::expanding(self.definitions, at.index, |term| !it.is_invariant(term));
        let changing = form.terms().iter().filter(|&&(term, _)| !it.is_invariant(term));
        changing.eq(&[(counter, 1)]) && self.is_pure_in_loop(it, at.index, MAX_DEPTH)
    }

    /// Whether a value follows from the loop's variables and invariants, within so many operations.
    fn is_pure_in_loop(&self, it: &Loop<'_, '_>, value: Value, depth: u32) -> bool {
        if it.is_invariant(value)
            || self.definitions.param(value).is_some_and(|(label, _)| label == it.head)
        {
            return true;
        }
        let Some((op, depth)) = self.definitions.pure(value).zip(depth.checked_sub(1)) else {
            return false;
        };
        let mut is_pure = true;
        op.operands(|&operand| is_pure &= self.is_pure_in_loop(it, operand, depth));
        is_pure
    }

    /// Computes such a value from the variables as they are bound now.
    fn evaluate_in_loop(&mut self, it: &Loop<'_, '_>, value: Value) {
        let is_done = it.is_invariant(value) || self.hoisted.contains(&value);
        if let Some(op) = self.definitions.pure(value).filter(|_| !is_done) {
            op.operands(|&operand| self.evaluate_in_loop(it, operand));
            self.pure(value, op);
        }
    }
}
