//! Launching generated kernels.

use std::array::from_fn;
use std::ptr;
use std::sync::Arc;

use gpubridge_abstractions::ir::{ParamKind, proof::Variant};
use gpubridge_abstractions::{
    Error, Executable, Executor, Launch, LaunchError, Piece, RawArg, RawStream, Receipt, Result,
    downcast,
};
use opencl3::command_queue::enqueue_nd_range_kernel;
use smallvec::SmallVec;

use crate::codegen::{GRID_WORDS, Layout};
use crate::compiler::{Entry, Program};
use crate::memory::Use;
use crate::native;
use crate::partition::{Part, Partition, Request};
use crate::status::Status;
use crate::stream::OpenClStream;

pub(crate) struct OpenClExecutor;

/// What a program's last launch worked out, and the next can often use again.
#[derive(Default)]
pub(crate) struct LaunchCache {
    partition: Partition,
    /// The arguments that each entry has: a kernel keeps them until they are set again.
    arguments: [Arguments; Variant::Interior as usize + 1],
}

#[derive(Default)]
struct Arguments {
    memories: Vec<u64>,
    words: Vec<u64>,
}

/// Calls `set` to give a kernel new `values`, unless they are the `known` ones that it already has.
fn update(known: &mut Vec<u64>, values: &[u64], set: impl FnOnce() -> Result<()>) -> Result<()> {
    if known != values {
        known.clear();
        set()?;
        known.extend(values);
    }
    Ok(())
}

// SAFETY: a launch is commands of the stream, and a variant without checks runs only with a proof.
unsafe impl Executor for OpenClExecutor {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        let program = downcast::<Program>(executable)?;
        let stream = (stream as &mut dyn std::any::Any).downcast_mut::<OpenClStream>();
        let stream = stream.ok_or_else(|| Error::invalid("the stream is not an OpenCL stream"))?;
        // SAFETY: the caller's guarantees are the same.
        Ok(stream.enqueue_all(|stream| unsafe {
            match &program.layout {
                Some(layout) => generated(stream, program, layout, launch),
                None => native::launch(stream, program, launch).map(|()| None),
            }
        })?)
    }
}

/// # Safety
/// As for [`Executor::launch`], and the layout is the program's.
unsafe fn generated(
    stream: &mut OpenClStream,
    program: &Program,
    layout: &Arc<Layout>,
    launch: &Launch<'_>,
) -> Result<Option<Box<dyn Receipt>>> {
    let mut request = Request {
        threads: launch.threads,
        block: layout.kernel.block().or(launch.block).or(program.block),
        limits: launch.limits.block_threads(launch.limits.block_threads.min(program.block_threads)),
        args: SmallVec::new(),
    };
    let mut words = SmallVec::<[u64; 32]>::from_slice([[0; 3], launch.threads].as_flattened());
    let mut uses = SmallVec::<[Use<'_>; 8]>::new();
    let (mut pointers, mut ids) = (SmallVec::<[_; 8]>::new(), SmallVec::<[u64; 8]>::new());
    for (arg, param) in launch.args.iter().zip(layout.kernel.params()) {
        match *arg {
            RawArg::Scalar(value) => {
                words.push(value.bits());
                request.args.push(value.bits());
            }
            RawArg::Buffer { len: 0, .. } => {
                words.extend([0, 0]);
                request.args.push(0);
                pointers.push(ptr::null_mut());
                ids.push(0);
            }
            RawArg::Buffer { span, len } => {
                let using = Use::new(span, param.kind == ParamKind::Output)?;
                words.extend([span.offset / param.ty.size() as u64, len]);
                request.args.push(len);
                pointers.push(using.memory.handle.raw());
                ids.push(using.memory.id);
                uses.push(using);
            }
        }
    }

    let mut cache = program.launching.lock();
    let LaunchCache { partition, arguments } = &mut *cache;
    if !partition.is_valid_for(layout, &request) {
        *partition = Partition::new(layout, request, stream.context.device.info.class)?;
        let variants = partition.parts.iter().map(|part| layout.variants[part.entry].0);
        tracing::debug!(kernel = &*program.name, variants = ?Vec::from_iter(variants), "scheduled");
    }
    let reports = |entry: usize| layout.variants[entry].1;
    let status = partition.parts.iter().any(|part| reports(part.entry));
    let status = status.then(|| Status::new(&stream.context, layout)).transpose()?;
    // Its `arguments` are those behind the program's lock, so that is held.
    let mut submit = |stream: &mut OpenClStream,
                      arguments: &mut [Arguments],
                      part: &Part,
                      piece: Piece| {
        let (entry, block) = (&program.entries[part.entry], part.plan.block);
        let scale = |groups: [u64; 3]| from_fn(|axis| groups[axis] * u64::from(block[axis]));
        let first: [u64; 3] = scale(from_fn(|axis| part.first[axis] + piece.first[axis]));
        words[..GRID_WORDS / 2].copy_from_slice(&first);
        let buffer =
            layout.launch_in_buffer.then(|| stream.context.buffer_of(&words)).transpose()?;
        // SAFETY: the lock is held, the arguments follow the layout, and the caller keeps the buffers
        // alive. The driver keeps the two that are made here until their commands are over.
        unsafe {
            update(&mut arguments[part.entry].memories, &ids, || {
                pointers.iter().enumerate().try_for_each(|(i, &pointer)| entry.set(i, &[pointer]))
            })?;
            if let Some(status) = status.as_ref().filter(|_| reports(part.entry)) {
                entry.set(layout.buffers + 1, &[status.0.raw()])?;
            }
            match &buffer {
                Some(buffer) => entry.set(layout.buffers, &[buffer.raw()])?,
                None => update(&mut arguments[part.entry].words, &words, || {
                    entry.set(layout.buffers, &words)
                })?,
            }
            enqueue(stream, program, entry, &uses, scale(piece.blocks), Some(block))
        }
    };
    if let Some(pacer) = launch.pacer {
        // Other streams can launch the kernel while this one waits.
        let parts = partition.parts.clone();
        drop(cache);
        for part in &parts {
            pacer.run(&part.plan, |blocks| {
                for piece in part.plan.pieces_of(blocks) {
                    submit(stream, &mut program.launching.lock().arguments, part, piece)?;
                }
                stream.record(true)?.wait()
            })?;
        }
    } else {
        for part in &partition.parts {
            part.plan.pieces().try_for_each(|piece| submit(stream, arguments, part, piece))?;
        }
    }
    let outcome = status.map(|status| status.collect(stream, layout)).transpose()?;
    Ok(outcome.map(|outcome| Box::new(outcome) as _))
}

/// Enqueues so many `threads` of `entry`, in blocks of the driver's choosing if none is given.
///
/// # Safety
/// The entry's arguments are set, and running it is sound.
pub(crate) unsafe fn enqueue(
    stream: &mut OpenClStream,
    program: &Program,
    entry: &Entry,
    uses: &[Use<'_>],
    threads: [u64; 3],
    block: Option<[u32; 3]>,
) -> Result<()> {
    let (kernel, global) = (entry.handle.raw(), threads.map(|extent| extent as usize));
    let local = block.map(|block| block.map(|extent| extent as usize));
    let compiles = program.compiles_at_launch() && entry.is_new_block(block);
    let (global, local) =
        (global.as_ptr(), local.as_ref().map_or(ptr::null(), |local| local.as_ptr()));
    // SAFETY: the caller's guarantee, and the sizes have three axes.
    let enqueue = |queue| unsafe {
        enqueue_nd_range_kernel(queue, kernel, 3, ptr::null(), global, local, 0, ptr::null())
    };
    let launch = |stream: &mut OpenClStream| {
        // SAFETY: the call gives the command's event.
        let command = unsafe { stream.enqueue("clEnqueueNDRangeKernel", uses, enqueue) }?;
        if compiles {
            _ = command.compiles.set(program.name.clone());
        }
        Ok(command)
    };
    match program.exclusion {
        Some(exclusion) => exclusion.launch(stream, launch),
        None => launch(stream).map(drop),
    }
}
