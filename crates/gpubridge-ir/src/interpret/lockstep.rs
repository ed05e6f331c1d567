//! Runs a group of threads together. A jump parks its threads at the label, and the end of a
//! construct takes up those parked there, so threads that part ways meet again as soon as they can.

use std::{mem, ops::Range};

use super::{Event, Host, Touch};
use crate::*;

/// Runs launches of one kernel, reusing its storage.
#[derive(Debug)]
pub struct Interpreter<'k> {
    kernel: &'k Kernel,
    /// Threads in a group.
    width: usize,
    /// The bits of each value, for each thread.
    values: Vec<u64>,
    /// The elements of each shared and local memory.
    arrays: Vec<Vec<u64>>,
    /// The threads that wait at each label.
    parked: Vec<Vec<u32>>,
    threads: [u64; 3],
    /// The first unit of the running group.
    unit: u64,
}

/// The coordinates of `position` in a box of this `shape`.
fn unflatten(position: u64, shape: [u64; 3]) -> [u64; 3] {
    [position % shape[0], position / shape[0] % shape[1], position / shape[0] / shape[1]]
}

impl<'k> Interpreter<'k> {
    /// Prepares to run `kernel`.
    pub fn new(kernel: &'k Kernel) -> Self {
        let width = match kernel.block {
            Some(shape) => shape.iter().product::<u32>() as usize,
            None => ((1 << 16) / kernel.value_count().max(1)).clamp(8, 64),
        };
        let array = |info: &MemoryInfo| match info.space {
            Space::Shared(len) => vec![0; len as usize],
            Space::Local(len) => vec![0; len as usize * width],
            Space::Buffer(_) | Space::Table(_) => Vec::new(),
        };
        Self {
            kernel,
            width,
            values: vec![0; kernel.value_count() * width],
            arrays: kernel.memories.iter().map(array).collect(),
            parked: vec![Vec::new(); kernel.label_count()],
            threads: [0; 3],
            unit: 0,
        }
    }

    /// Runs some `units` (see [`Kernel::grid`]) of a launch of so many `threads`.
    pub fn run<H: Host>(
        &mut self,
        host: &mut H,
        threads: [u64; 3],
        units: Range<u64>,
    ) -> Result<(), H::Error> {
        self.threads = threads;
        let by_count = self.kernel.block.is_none();
        for unit in units.clone().step_by(if by_count { self.width } else { 1 }) {
            if host.stopped() {
                break;
            }
            self.unit = unit;
            self.parked.iter_mut().for_each(Vec::clear);
            host.observe(Event::Start { unit })?;
            let present = if by_count { units.end - unit } else { u64::MAX }.min(self.width as u64);
            self.region(host, &self.kernel.body, (0..present as u32).collect())?;
        }
        Ok(())
    }

    #[inline]
    fn get(&self, value: Value, lane: u32) -> Scalar {
        Scalar::from_bits(
            self.kernel.ty(value),
            self.values[value.index() * self.width + lane as usize],
        )
    }

    #[inline]
    fn set(&mut self, value: Value, lane: u32, bits: u64) {
        self.values[value.index() * self.width + lane as usize] = bits;
    }

    fn region<H: Host>(
        &mut self,
        host: &mut H,
        region: &Region,
        mut lanes: Vec<u32>,
    ) -> Result<(), H::Error> {
        for inst in &region.insts {
            if lanes.is_empty() {
                return Ok(());
            }
            match inst {
                Inst::If { condition, then, otherwise, .. } => {
                    let (yes, no) =
                        lanes.iter().partition(|&&lane| self.get(*condition, lane).bits() != 0);
                    self.region(host, then, yes)?;
                    self.region(host, otherwise, no)?;
                }
                Inst::Loop { head, init, body, .. } => {
                    self.jump(*head, init, &lanes);
                    while !self.parked[head.index()].is_empty() {
                        let lanes = self.resume(*head);
                        if !host.stopped() {
                            self.region(host, body, lanes)?;
                        }
                    }
                }
                Inst::Block { body, .. } => self.region(host, body, mem::take(&mut lanes))?,
                _ => self.step(host, inst, &lanes)?,
            }
            if let Some(end) = inst.end() {
                lanes = self.resume(end);
            }
        }
        self.jump(region.target, &region.args, &lanes);
        Ok(())
    }

    fn jump(&mut self, label: Label, args: &[Value], lanes: &[u32]) {
        // All are read before any is written, since a loop's parameters can be its own arguments.
        let mut bits = Vec::with_capacity(args.len());
        for &lane in lanes.iter().filter(|_| !args.is_empty()) {
            bits.extend(args.iter().map(|&arg| self.get(arg, lane).bits()));
            let params = self.kernel.label(label);
            params
                .iter()
                .zip(bits.drain(..))
                .for_each(|(&param, bits)| self.set(param, lane, bits));
        }
        self.parked[label.index()].extend(lanes);
    }

    fn resume(&mut self, label: Label) -> Vec<u32> {
        let mut lanes = mem::take(&mut self.parked[label.index()]);
        lanes.sort();
        lanes
    }

    fn step<H: Host>(&mut self, host: &mut H, inst: &Inst, lanes: &[u32]) -> Result<(), H::Error> {
        match *inst {
            Inst::Let(result, ref op) => {
                for &lane in lanes {
                    let known = op.evaluate(|operand| Some(self.get(operand, lane)));
                    self.set(
                        result,
                        lane,
                        known.map_or_else(|| self.given(host, op, lane), Scalar::bits),
                    );
                }
            }
            Inst::Barrier { .. } => host.observe(Event::Barrier)?,
            Inst::Shuffle { result, mode, value, lane: operand, .. } => {
                for &lane in lanes {
                    let (own, operand) = (lane % WARP, self.get(operand, lane).bits() as u32);
                    let other = match mode {
                        Shuffle::Index => Some(operand % WARP),
                        Shuffle::Xor => Some(own ^ operand),
                        Shuffle::Up => own.checked_sub(operand),
                        Shuffle::Down => own.checked_add(operand),
                    };
                    let other = other.filter(|&other| other < WARP).map(|other| lane - own + other);
                    let source =
                        other.filter(|&other| (other as usize) < self.width).unwrap_or(lane);
                    self.set(result, lane, self.get(value, source).bits());
                }
            }
            Inst::Ballot { result, condition, .. } => {
                for warp in lanes.chunk_by(|a, b| a / WARP == b / WARP) {
                    let bits = warp
                        .iter()
                        .map(|&lane| self.get(condition, lane).bits() << (lane % WARP))
                        .sum();
                    warp.iter().for_each(|&lane| self.set(result, lane, bits));
                }
            }
            Inst::Assert { condition, site } => {
                if let Some(&lane) =
                    lanes.iter().find(|&&lane| self.get(condition, lane).bits() == 0)
                {
                    return fail(host, lane, Fault::Assert { site });
                }
            }
            Inst::Print { ref args, site } => {
                for &lane in lanes {
                    let args: Vec<Scalar> = args.iter().map(|&arg| self.get(arg, lane)).collect();
                    host.print(&self.kernel.site(site).format(&args));
                }
            }
            _ => lanes.iter().try_for_each(|&lane| self.access(host, inst, lane))?,
        }
        Ok(())
    }

    /// The value of an operation that the launch determines.
    fn given(&self, host: &impl Host, op: &Pure, lane: u32) -> u64 {
        let (index, axis) = match *op {
            Pure::Arg(param) => return host.arg(param as usize),
            Pure::Len(memory) => return self.len(host, memory),
            Pure::Index(index, axis) => (index, axis as usize),
            _ => unreachable!("`evaluate` knows the rest"),
        };
        let grid = self.kernel.grid(self.threads);
        let (shape, block, local) = match self.kernel.block.map(|shape| shape.map(u64::from)) {
            Some(shape) => (shape, unflatten(self.unit, grid), unflatten(lane.into(), shape)),
            None => ([1; 3], unflatten(self.unit + u64::from(lane), grid), [0; 3]),
        };
        match index {
            Index::Global => block[axis] * shape[axis] + local[axis],
            Index::GlobalSize => grid[axis] * shape[axis],
            Index::Local => local[axis],
            Index::Block => block[axis],
        }
    }

    fn len(&self, host: &impl Host, memory: Memory) -> u64 {
        let info = self.kernel.memory(memory);
        match info.space {
            Space::Buffer(param) => host.arg(param as usize),
            _ => info.fixed_len().unwrap_or(0),
        }
    }

    fn access<H: Host>(&mut self, host: &mut H, inst: &Inst, lane: u32) -> Result<(), H::Error> {
        let at = inst.access().expect("`step` does all else");
        let index = self.get(at.index, lane).bits();
        if index >= self.len(host, at.memory) {
            return fail(
                host,
                lane,
                Fault::OutOfBounds { memory: at.memory, index, site: at.site },
            );
        }
        let info = self.kernel.memory(at.memory);
        let zero = Scalar::zero(info.ty);
        let (touch, expected, value) = match *inst {
            Inst::Store { value, .. } => (Touch::Write, zero, self.get(value, lane)),
            Inst::Atomic { value, .. } => (Touch::Atomic, zero, self.get(value, lane)),
            Inst::CompareSwap { expected, value, .. } => {
                (Touch::Atomic, self.get(expected, lane), self.get(value, lane))
            }
            _ => (Touch::Read, zero, zero),
        };
        host.observe(Event::Access { lane, at, index, touch })?;
        let change = |old: u64| match *inst {
            Inst::Load { .. } => old,
            Inst::CompareSwap { .. } if old != expected.bits() => old,
            Inst::Atomic { op, .. } => op
                .binary()
                .map_or(value, |op| op.apply(Scalar::from_bits(info.ty, old), value))
                .bits(),
            _ => value.bits(),
        };
        let old = match (&info.space, touch) {
            (&Space::Buffer(param), Touch::Read) => host.read(param as usize, index),
            (&Space::Buffer(param), Touch::Atomic) => host.update(param as usize, index, change),
            (&Space::Buffer(param), Touch::Write) => {
                host.write(param as usize, index, value.bits());
                return Ok(());
            }
            (Space::Table(bits), _) => bits[index as usize],
            (space, _) => {
                let local = matches!(space, Space::Local(_));
                let slot = if local {
                    index as usize * self.width + lane as usize
                } else {
                    index as usize
                };
                let slot = &mut self.arrays[at.memory.index()][slot];
                mem::replace(slot, change(*slot))
            }
        };
        if let Some(result) = inst.result() {
            self.set(result, lane, if info.ty == Type::Bool { (old != 0).into() } else { old });
        }
        Ok(())
    }
}

fn fail<H: Host>(host: &mut H, lane: u32, fault: Fault) -> Result<(), H::Error> {
    host.observe(Event::Fault { lane, fault })?;
    Err(fault.into())
}
