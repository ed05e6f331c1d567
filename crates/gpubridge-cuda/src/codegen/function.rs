//! One function of a module: its signature, and how a thread finds its coordinates.

use std::fmt::Write;

use gpubridge_abstractions::ir::analysis::Definitions;
use gpubridge_abstractions::ir::proof::Variant;
use gpubridge_abstractions::ir::{Axis, Index, Kernel, Memory, Scalar, Site, Space, Type, WARP};

use super::Module;
use super::body::Body;
use super::fault::FaultExits;
use super::layout::Parameter;
use super::writer::{Operand, PtxLabel, Writer, container, emit, op, typed};

/// The registers of a multiprocessor, which a block's threads share, and the most that one can use.
const BLOCK_REGISTERS: u32 = 1 << 16;
const THREAD_REGISTERS: u32 = 255;

pub(super) struct Function<'a> {
    pub(super) module: &'a Module<'a>,
    pub(super) variant: Variant,
    pub(super) w: Writer,
    /// The kernel whose body is being written.
    pub(super) kernel: &'a Kernel,
    pub(super) exits: &'a FaultExits,
    pub(super) definitions: Definitions<'a>,
    pub(super) values: Vec<Option<Operand>>,
    /// Where a jump to each label goes. With `None`, it ends the thread.
    pub(super) labels: Vec<Option<PtxLabel>>,
    /// The parameters, as loaded.
    parameters: Vec<(Parameter, Operand)>,
    /// Where each memory starts.
    bases: Vec<Operand>,
    /// The thread's coordinates in the launch.
    pub(super) global: [Operand; 3],
    /// In the code for one element of a vector, the register that holds that element of each buffer.
    pub(super) elements: Vec<Option<Operand>>,
    /// Whether the thread has failed a check. It exists only while such a thread has to run on.
    pub(super) failed: Option<Operand>,
}

const ZERO: Operand = Operand::Literal(Scalar::zero(Type::U64));

impl<'a> Function<'a> {
    pub(super) fn emit(module: &'a Module<'a>, variant: Variant, body: &'a Body) -> String {
        let mut function = Self {
            module,
            variant,
            w: Writer::default(),
            kernel: &body.kernel,
            exits: &body.exits,
            definitions: Definitions::new(&body.kernel),
            values: Vec::new(),
            labels: Vec::new(),
            parameters: Vec::new(),
            bases: Vec::new(),
            global: [ZERO; 3],
            elements: Vec::new(),
            failed: None,
        };
        let params = function.load_params();
        let arrays = function.declare_arrays();
        let vectorized = module.layout.vectorized.as_ref().zip(module.element.as_ref());
        let skipped = vectorized.map(|(vectorized, element)| function.vector(vectorized, element));
        function.find_coordinates(skipped);
        function.body(body, None);

        let name = variant.entry();
        let bounds = function.bounds();
        let code = function.w.finish();
        format!("\n.visible .entry {name}(\n{params}\n)\n{bounds}{{\n{arrays}{code}}}\n")
    }

    /// Loads the parameters, and gives their declarations.
    fn load_params(&mut self) -> String {
        let mut declarations = Vec::new();
        for &param in &self.module.layout.parameters {
            let (name, ty) = match param {
                Parameter::Scalar(i) => (format!("arg{i}"), container(self.kernel.params()[i].ty)),
                Parameter::Address(i) => (format!("arg{i}"), Type::U64),
                Parameter::Len(i) => (format!("arg{i}_len"), Type::U64),
                Parameter::Size(axis) => (format!("size_{}", Axis::ALL[axis].name()), Type::U64),
                Parameter::First(axis) => (format!("first_{}", Axis::ALL[axis].name()), Type::U64),
                Parameter::Vectors => ("vectors".into(), Type::U32),
                Parameter::Record => ("record".into(), Type::U64),
                Parameter::FaultFlag => ("fault_flag".into(), Type::U64),
            };
            declarations.push(format!("    .param .{ty} {name}"));
            let mut value = op!(self.w, ty, "ld.param.{ty}", format_args!("[{name}]"));
            if matches!(param, Parameter::Address(_) | Parameter::Record | Parameter::FaultFlag) {
                value = op!(self.w, ty, "cvta.to.global.u64", value);
            }
            self.parameters.push((param, value));
        }
        declarations.join(",\n")
    }

    /// Finds where each memory starts, and gives the declarations of those that are the function's.
    fn declare_arrays(&mut self) -> String {
        let (offsets, local_bytes) = self.module.layout.offsets();
        let (mut shared, mut local) = (None, None);
        for ((memory, info), offset) in self.kernel.memories().zip(offsets) {
            let (start, ty, name) = match info.space {
                Space::Buffer(i) => {
                    self.bases.push(self.parameter(Parameter::Address(i as usize)));
                    continue;
                }
                Space::Table(_) => (&mut None, Type::U64, format!("table{}", memory.index())),
                Space::Shared(_) => (&mut shared, Type::U32, "block_arrays".into()),
                Space::Local(_) => (&mut local, Type::U64, "thread_arrays".into()),
            };
            let start = *start.get_or_insert_with(|| op!(self.w, ty, "mov.{ty}", name));
            self.bases.push(match offset {
                0 => start,
                _ => op!(self.w, ty, "add.{ty}", start, offset),
            });
        }
        let mut out = String::new();
        if shared.is_some() && self.module.layout.dynamic_shared() == 0 {
            let bytes = self.kernel.shared_bytes().max(1);
            _ = writeln!(out, "    .shared .align 16 .b8 block_arrays[{bytes}];");
        }
        if local.is_some() {
            _ = writeln!(out, "    .local .align 16 .b8 thread_arrays[{}];", local_bytes.max(1));
        }
        out
    }

    /// The directives that keep the assembler within the registers that a block can have.
    fn bounds(&self) -> String {
        let mut out = String::new();
        let block = self.kernel.block().or(self.module.context.block);
        let threads = block.into_iter().flatten().fold(1, u32::saturating_mul).clamp(1, 1024);
        match (self.kernel.block(), block) {
            (Some([x, y, z]), _) => _ = writeln!(out, ".reqntid {x}, {y}, {z}"),
            (None, Some(_)) => _ = writeln!(out, ".maxntid {threads}, 1, 1"),
            (None, None) => {}
        }
        if let Some(cap) = self.module.options.max_registers {
            // Registers are handed out eight to a thread, for four warps at a time.
            let room = BLOCK_REGISTERS / threads.next_multiple_of(4 * WARP) / 8 * 8;
            _ = writeln!(out, ".maxnreg {}", cap.clamp(1, room.min(THREAD_REGISTERS)));
        } else if block.is_some()
            && self.variant == Variant::Checked
            && self.module.layout.variants().count() > 1
        {
            // Otherwise the assembler spills the checks' registers, to fit one more block on a multiprocessor.
            _ = writeln!(out, ".minnctapersm 1");
        }
        out
    }

    /// The special register `name` along an axis.
    pub(super) fn special(&mut self, name: &str, axis: usize) -> Operand {
        op!(self.w, Type::U32, "mov.u32", format_args!("%{name}.{}", Axis::ALL[axis].name()))
    }

    fn extent(&mut self, axis: usize) -> Operand {
        match self.kernel.block() {
            Some(block) => Operand::Literal(block[axis].into()),
            None => self.special("ntid", axis),
        }
    }

    /// The block's coordinate in a launch with under 2³² threads along the axis. That launch is one grid,
    /// unless the layout runs in pieces.
    fn block_32(&mut self, axis: usize) -> Operand {
        let hardware = self.special("ctaid", axis);
        if !self.module.layout.runs_in_pieces {
            return hardware;
        }
        let first = self.resize(Type::U32, self.parameter(Parameter::First(axis)));
        op!(self.w, Type::U32, "add.u32", hardware, first)
    }

    /// The thread's coordinate in such a launch.
    pub(super) fn global_32(&mut self, axis: usize) -> Operand {
        let (block, extent) = (self.block_32(axis), self.extent(axis));
        let thread = self.special("tid", axis);
        op!(self.w, Type::U32, "mad.lo.u32", block, extent, thread)
    }

    /// Sets [`global`](Self::global), and ends the threads that a launch by count does not have.
    /// `skipped` is added to the x coordinate.
    fn find_coordinates(&mut self, mut skipped: Option<Operand>) {
        for axis in (0..3).filter(|&axis| self.module.layout.axes[axis]) {
            let size = self.parameter(Parameter::Size(axis));
            let (ty, mut global, size) = if self.variant == Variant::Checked {
                let (block, extent) = (self.coordinate(Index::Block, axis), self.extent(axis));
                let extent = self.resize(Type::U64, extent);
                let thread = self.special("tid", axis);
                let thread = self.resize(Type::U64, thread);
                (Type::U64, op!(self.w, Type::U64, "mad.lo.u64", block, extent, thread), size)
            } else {
                (Type::U32, self.global_32(axis), op!(self.w, Type::U32, "cvt.u32.u64", size))
            };
            if let Some(skipped) = skipped.take() {
                global = op!(self.w, ty, "add.u64", global, skipped);
            }
            if self.kernel.block().is_none() {
                let outside = op!(self.w, Type::Bool, "setp.ge.{ty}", global, size);
                emit!(self.w, "@{outside} ret");
            }
            self.global[axis] = global;
        }
    }

    pub(super) fn coordinate(&mut self, index: Index, axis: usize) -> Operand {
        let hardware = match index {
            Index::Global => return self.global[axis],
            Index::GlobalSize => return self.parameter(Parameter::Size(axis)),
            Index::Local => return self.special("tid", axis),
            Index::Block if self.variant > Variant::Checked => return self.block_32(axis),
            Index::Block => self.special("ctaid", axis),
        };
        let (extended, first) =
            (self.resize(Type::U64, hardware), self.parameter(Parameter::First(axis)));
        op!(self.w, Type::U64, "add.u64", extended, first)
    }

    pub(super) fn parameter(&self, parameter: Parameter) -> Operand {
        let found = self.parameters.iter().find(|(known, _)| *known == parameter);
        found.expect("the layout has a parameter for all that the kernel uses").1
    }

    /// The register that stands for a buffer, in the code for one element of a vector.
    pub(super) fn element(&self, memory: Memory) -> Option<Operand> {
        *self.elements.get(memory.index())?
    }

    pub(super) fn base(&self, memory: Memory) -> Operand {
        self.bases[memory.index()]
    }

    /// The length of a memory. `proven` is only given buffers whose lengths fit 32 bits.
    pub(super) fn len(&mut self, memory: Memory) -> Operand {
        let info = self.kernel.memory(memory);
        match info.space {
            Space::Buffer(i) => {
                let ty = if self.variant == Variant::Checked { Type::U64 } else { Type::U32 };
                self.resize(ty, self.parameter(Parameter::Len(i as usize)))
            }
            Space::Shared(_) | Space::Local(_) | Space::Table(_) => {
                Operand::Literal(info.fixed_len().unwrap_or(0).into())
            }
        }
    }

    /// `yes` if `condition` holds, else `no`.
    pub(super) fn select(&mut self, ty: Type, [condition, yes, no]: [Operand; 3]) -> Operand {
        if ty != Type::Bool {
            let suffix = typed(ty);
            return op!(self.w, ty, "selp.{suffix}", yes, no, condition);
        }
        let result = self.w.copy(ty, no);
        emit!(self.w, "@{condition} mov.pred {result}, {yes}");
        result
    }

    pub(super) fn locate(&mut self, site: Site) {
        let site = self.kernel.site(site);
        if let Ok(file) = self.module.files.binary_search(&&*site.file) {
            self.w.locate(file + 1, site.line);
        }
    }
}
