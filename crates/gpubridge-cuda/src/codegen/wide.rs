//! 128-bit accesses, for kernels that touch buffers only at their own thread's place.
//!
//! The first threads of such a launch each do the work of several: they load a vector from each
//! buffer, run the body once for each of its elements, which are then registers, and store the
//! vectors. The host counts only the vectors that lie within every buffer, so none of that is
//! checked. The threads after them run the rest of the launch in the ordinary way.

use gpubridge_abstractions::ir::{
    Axis, Builder, Comparison, Index, Inst, Kernel, Label, Memory, ParamKind, Pure, Space, Type,
    Value,
};

use super::effects::space;
use super::function::Function;
use super::layout::Word;
use super::writer::{Operand, emit, op, word};

const VECTOR_BYTES: usize = 16;

/// The most instructions in all the copies of a body. Memory is not the limit of a longer one.
const MAX_SIZE: usize = 1024;

#[derive(Debug)]
pub(crate) struct Wide {
    /// Elements in a vector.
    pub(crate) lanes: usize,
    /// The parameters whose length or value every element of a vector has to be below.
    pub(crate) limits: Vec<usize>,
    pub(crate) buffers: Vec<Buffer>,
    /// The kernel, for the threads that are below those limits.
    kernel: Kernel,
}

/// How the body uses a buffer.
#[derive(Debug)]
pub(crate) struct Buffer {
    pub(crate) param: usize,
    memory: Memory,
    /// Whether it is read, or is not written on every path and has to keep its elements.
    loads: bool,
    stores: bool,
}

impl Wide {
    pub(super) fn new(kernel: &Kernel) -> Option<Self> {
        let definitions = kernel.definitions();
        let is_own =
            |index: Value| definitions[index.index()] == Some(&Pure::Index(Index::Global, Axis::X));
        let is_buffer = |memory| matches!(kernel.memory(memory).space, Space::Buffer(_));
        let unsuited = kernel.any(|inst| match inst {
            Inst::Load { at, .. } | Inst::Store { at, .. } => {
                is_buffer(at.memory) && !is_own(at.index)
            }
            Inst::Let(_, Pure::Index(_, axis)) => *axis != Axis::X,
            // With a loop, more threads are worth more than wider accesses.
            Inst::Atomic { .. }
            | Inst::CompareSwap { .. }
            | Inst::Print { .. }
            | Inst::Loop { .. } => true,
            _ => false,
        });
        if unsuited || kernel.block().is_some() || kernel.size() > MAX_SIZE {
            return None;
        }

        let mut limits = Vec::new();
        let inside = kernel.rewrite(|b, op| {
            let (param, truth) = edge_test(kernel, b, op)?;
            limits.push(param);
            Some(b.constant(truth))
        });
        let buffers: Vec<_> =
            kernel.memories().filter_map(|(memory, _)| Buffer::new(&inside, memory)).collect();
        let lanes =
            VECTOR_BYTES / buffers.iter().map(|b| kernel.memory(b.memory).ty.size()).max()?;
        // An access whose value goes unused can still be out of bounds.
        kernel.body().walk(&mut |inst| {
            if let Some(&Space::Buffer(i)) = inst.access().map(|at| &kernel.memory(at.memory).space)
            {
                limits.push(i as usize);
            }
        });
        limits.sort_unstable();
        limits.dedup();
        (lanes * inside.size() <= MAX_SIZE).then_some(Self {
            lanes,
            limits,
            buffers,
            kernel: inside,
        })
    }
}

/// If `op` compares the thread's place with a length or a scalar: the parameter, and the result for
/// a thread that is below it.
fn edge_test(kernel: &Kernel, b: &mut Builder, op: &Pure) -> Option<(usize, bool)> {
    let &Pure::Compare(op, x, y) = op else { return None };
    let (place, limit, truth) = match op {
        Comparison::Lt => (x, y, true),
        Comparison::Gt => (y, x, true),
        Comparison::Ge => (x, y, false),
        Comparison::Le => (y, x, false),
        Comparison::Eq | Comparison::Ne => return None,
    };
    // The builder gives the same value for the same operation.
    if place != b.index(Index::Global, Axis::X) {
        return None;
    }
    let lengths = kernel.memories().filter_map(|(memory, info)| match info.space {
        Space::Buffer(i) => Some((i as usize, Pure::Len(memory))),
        _ => None,
    });
    let scalars = kernel.params().iter().enumerate().filter(|(_, p)| p.kind == ParamKind::Scalar);
    let mut candidates = lengths.chain(scalars.map(|(i, _)| (i, Pure::Arg(i as u32))));
    candidates.find(|(_, op)| b.pure(op.clone()) == limit).map(|(param, _)| (param, truth))
}

impl Buffer {
    fn new(kernel: &Kernel, memory: Memory) -> Option<Self> {
        let Space::Buffer(param) = kernel.memory(memory).space else { return None };
        let reads = |inst: &Inst| matches!(inst, Inst::Load { at, .. } if at.memory == memory);
        let writes = |inst: &Inst| matches!(inst, Inst::Store { at, .. } if at.memory == memory);
        let stays = |inst: &&Inst| inst.regions().all(|region| region.jumps_to(Label::RETURN) == 0);
        let always_writes = kernel.body().insts.iter().take_while(stays).any(writes);
        let stores = kernel.any(writes);
        let loads = kernel.any(reads) || stores && !always_writes;
        (loads || stores).then_some(Self { param: param as usize, memory, loads, stores })
    }
}

impl<'a> Function<'a> {
    /// Writes the code of the threads that have a vector. For the others, it gives how far ahead of
    /// their own place the vectors have put their element.
    pub(super) fn vector(&mut self, wide: &'a Wide) -> Operand {
        let (lanes, rest) = (wide.lanes, self.w.mark("rest"));
        let (place, vectors) = (self.short_place(0), self.word(Word::Vectors));
        let is_past = op!(self.w, Type::Bool, "setp.ge.u32", place, vectors);
        emit!(self.w, "@{is_past} bra {rest}");

        let mut held = Vec::new();
        for buffer in &wide.buffers {
            let (ty, base) = (self.kernel.memory(buffer.memory).ty, self.base(buffer.memory));
            // The assembler makes one instruction of these two, and four of a `mad.wide`.
            let offset = op!(self.w, Type::U64, "mul.wide.u32", place, lanes * ty.size());
            let address = op!(self.w, Type::U64, "add.u64", base, offset);
            let cells = match buffer.loads {
                true => self.load_vector(buffer.memory, lanes, address),
                false => (0..lanes).map(|_| self.w.register(word(ty))).collect(),
            };
            held.push((buffer, address, cells));
        }
        let first = op!(self.w, Type::U64, "mul.wide.u32", place, lanes);
        self.cells = vec![None; self.kernel.memories().len()];
        for lane in 0..lanes {
            held.iter().for_each(|(b, _, cells)| self.cells[b.memory.index()] = Some(cells[lane]));
            self.global[0] = op!(self.w, Type::U64, "add.u64", first, lane);
            let next = self.w.mark("next");
            self.body(&wide.kernel, Some(next));
            self.w.place(next);
        }
        self.cells.clear();
        for (buffer, address, cells) in held.iter().filter(|(buffer, ..)| buffer.stores) {
            self.store_vector(self.kernel.memory(buffer.memory).ty, cells, *address);
        }
        emit!(self.w, "ret");

        self.w.place(rest);
        op!(self.w, Type::U64, "mul.wide.u32", vectors, lanes - 1)
    }

    fn load_vector(&mut self, memory: Memory, lanes: usize, address: Operand) -> Vec<Operand> {
        let (ty, space) = (self.kernel.memory(memory).ty, space(self.kernel, memory));
        let packed = packed(ty, lanes);
        let words: Vec<_> = (0..lanes / packed).map(|_| self.w.register(word(ty))).collect();
        let (suffix, list) = spell(&words, packed * ty.size());
        emit!(self.w, "ld.{space}{suffix} {list}, [{address}]");
        if packed == 1 {
            return words;
        }
        let (sign, bits) = (if ty.is_signed() { 's' } else { 'u' }, 8 * ty.size());
        let unpack = |lane| {
            op!(self.w, Type::U32, "bfe.{sign}32", words[lane / packed], lane % packed * bits, bits)
        };
        (0..lanes).map(unpack).collect()
    }

    fn store_vector(&mut self, ty: Type, cells: &[Operand], address: Operand) {
        let (packed, bits) = (packed(ty, cells.len()), 8 * ty.size());
        let pack = |cells: &[Operand]| {
            let insert =
                |word, (i, cell)| op!(self.w, Type::U32, "bfi.b32", cell, word, i * bits, bits);
            cells.iter().enumerate().skip(1).fold(cells[0], insert)
        };
        let words: Vec<_> = cells.chunks(packed).map(pack).collect();
        let (suffix, list) = spell(&words, packed * ty.size());
        emit!(self.w, "st.global{suffix} [{address}], {list}");
    }
}

/// How many elements of a vector travel in one register.
fn packed(ty: Type, lanes: usize) -> usize {
    (4 / ty.size()).clamp(1, lanes)
}

/// The suffix and the operand of an access to these registers, of so many bytes each.
fn spell(words: &[Operand], bytes: usize) -> (String, String) {
    let (bits, names) = (8 * bytes, words.iter().map(Operand::to_string).collect::<Vec<_>>());
    match names.len() {
        1 => (format!(".u{bits}"), names.concat()),
        count => (format!(".v{count}.u{bits}"), format!("{{{}}}", names.join(", "))),
    }
}
