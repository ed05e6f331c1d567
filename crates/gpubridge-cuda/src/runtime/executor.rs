//! Launching kernels.

use std::sync::Arc;

use gpubridge_abstractions::ir::{Param, ParamKind, Scalar};
use gpubridge_abstractions::{
    Error, Executable, Executor, Launch, LaunchError, Limits, RawArg, RawStream, Receipt, Result,
    downcast,
};

use super::compiler::{Convention, Program};
use super::memory::address;
use super::schedule::Schedule;
use super::status::Status;
use super::stream::{CudaStream, synchronize};
use super::{CudaArg, LaunchConfig, native};
use crate::codegen::{Layout, Word};

pub(super) struct CudaExecutor;

/// A [`Launch`] whose buffers are addresses.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) threads: [u64; 3],
    pub(super) block: Option<[u32; 3]>,
    pub(super) shared_bytes: u32,
    pub(super) args: &'a [CudaArg],
    pub(super) limits: &'a Limits,
}

// SAFETY: a launch is calls on the stream, and code without checks runs only where they would pass.
unsafe impl Executor for CudaExecutor {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        let (stream, program) =
            (downcast::<CudaStream>(&*stream)?, downcast::<Program>(executable)?);
        let resolve = |arg: &RawArg<'_>| match *arg {
            RawArg::Scalar(value) => Ok(CudaArg::Scalar(value)),
            RawArg::Buffer { len: 0, .. } => Ok(CudaArg::Buffer { address: 0, len: 0 }),
            RawArg::Buffer { span, len } => Ok(CudaArg::Buffer { address: address(span)?, len }),
        };
        let args = &launch.args.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let Launch { threads, block, shared_bytes, limits, .. } = *launch;
        // SAFETY: the caller's guarantees are the same.
        let status = unsafe {
            submit(stream, program, &Request { threads, block, shared_bytes, args, limits })
        }?;
        Ok(status.map(|status| Box::new(status) as _))
    }
}

/// Enqueues a launch. It gives what will tell how that ended, if it can fault or print.
///
/// # Safety
/// As for [`Executor::launch`].
pub(super) unsafe fn submit(
    stream: &CudaStream,
    program: &Program,
    request: &Request<'_>,
) -> Result<Option<Status>> {
    let info = |primary: &super::handle::Primary| primary.device.info.id.as_str().into();
    let (owner, user) = (&program.context.primary, &stream.context.primary);
    if !std::ptr::eq(owner.device, user.device) {
        return Err(Error::WrongDevice {
            what: "a CUDA kernel",
            owner: info(owner),
            user: info(user),
        });
    }
    // SAFETY: the caller's guarantees are the same.
    unsafe {
        match &program.convention {
            Convention::Native(sizes) => {
                native::launch(stream, program, sizes.as_deref(), request).map(|()| None)
            }
            Convention::Generated(layout, proofs) => {
                check_arguments(program, layout.kernel.params(), request.args)?;
                let schedule = Schedule::new(program, layout, proofs, request)?;
                generated(stream, program, layout, &schedule, request.args)
            }
        }
    }
}

/// Core has done this, unless the kernel comes by way of a `CudaCompiledKernel`.
fn check_arguments(program: &Program, params: &[Param], args: &[CudaArg]) -> Result<()> {
    let suits = |(param, arg): (&Param, &CudaArg)| match arg {
        CudaArg::Scalar(value) => param.kind == ParamKind::Scalar && param.ty == value.ty(),
        CudaArg::Buffer { .. } => param.kind != ParamKind::Scalar,
    };
    if params.len() == args.len() && params.iter().zip(args).all(suits) {
        return Ok(());
    }
    let spell = |param: &Param| match param.kind {
        ParamKind::Scalar => param.ty.to_string(),
        _ => format!("[{}]", param.ty),
    };
    let (name, params) = (&program.name, params.iter().map(spell).collect::<Vec<_>>().join(", "));
    Err(Error::invalid(format!("kernel `{name}` takes ({params}), but was given {args:?}")))
}

/// # Safety
/// As for [`Executor::launch`], and the schedule is for these arguments.
unsafe fn generated(
    stream: &CudaStream,
    program: &Program,
    layout: &Arc<Layout>,
    schedule: &Schedule,
    args: &[CudaArg],
) -> Result<Option<Status>> {
    let status = layout.reports(schedule.variant).then(|| Status::new(&stream.context, layout));
    let status = status.transpose()?;
    let function = &program.module.functions[schedule.variant as usize];
    let extended = |value: Scalar| value.extended() as u64;
    for (count, piece) in schedule.plan.pieces().enumerate() {
        let value = |word: &Word| match *word {
            Word::Scalar(i) | Word::Address(i) | Word::Len(i) => match args[i] {
                CudaArg::Scalar(value) => extended(value),
                CudaArg::Buffer { len, .. } if *word == Word::Len(i) => len,
                CudaArg::Buffer { address, .. } => address,
            },
            Word::Size(axis) => schedule.size[axis],
            Word::First(axis) => piece.first[axis],
            Word::Vectors => schedule.vectors,
            Word::Record => status.as_ref().map_or(0, Status::record),
            Word::Bell => status.as_ref().map_or(0, Status::bell),
        };
        let words: Vec<_> = layout.words.iter().map(value).collect();
        let config =
            LaunchConfig::new(piece.blocks.map(|blocks| blocks as u32), schedule.plan.block);
        let config = config.shared_bytes(layout.dynamic_shared() as u32);
        // SAFETY: the words follow the layout, and the caller keeps the buffers alive.
        let launched = unsafe { stream.launch(function, config, &words) };
        if launched.is_err() && count > 0 {
            // An operation that fails must not be running.
            synchronize(&stream.handle)?;
        }
        launched?;
    }
    Ok(status)
}
