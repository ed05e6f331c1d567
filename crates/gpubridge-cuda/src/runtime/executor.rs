//! Checking a launch, and submitting it to a stream.

use gpubridge_abstractions::ir::{Param, ParamKind};
use gpubridge_abstractions::{
    Error, Executable, Executor, Launch, LaunchError, RawArg, RawEvent, RawStream, Receipt, Result,
    downcast,
};

use super::compiler::{Convention, Program};
use super::context::ContextState;
use super::dispatch::{Dispatch, Request};
use super::event::CudaEvent;
use super::memory::address;
use super::record::LaunchRecord;
use super::stream::{CudaStream, synchronize};
use super::work::Work;
use super::{CudaArg, native};

pub(super) struct CudaExecutor;

/// A launch that has been checked, with its function and its grids chosen.
pub(super) enum Prepared {
    Generated(Dispatch),
    /// A user's own kernel, which is one grid and reports nothing.
    Native(Work),
}

// SAFETY: a launch is a series of calls on the stream. A function that lacks bounds checks runs only
// where `Dispatch` has proved that they would pass.
unsafe impl Executor for CudaExecutor {
    unsafe fn launch(
        &self,
        stream: &mut dyn RawStream,
        executable: &dyn Executable,
        launch: &Launch<'_>,
    ) -> Result<Option<Box<dyn Receipt>>, LaunchError> {
        let args = resolve_args(launch)?;
        let request = Request::new(launch, &args);
        // SAFETY: the caller's guarantees are the same.
        let record = unsafe { submit(downcast(stream)?, downcast(executable)?, &request) }?;
        Ok(record.map(|record| Box::new(record) as _))
    }
}

/// A launch's arguments, with an address for each buffer.
pub(super) fn resolve_args(launch: &Launch<'_>) -> Result<Vec<CudaArg>> {
    let resolve = |arg: &RawArg<'_>| match *arg {
        RawArg::Scalar(value) => Ok(CudaArg::Scalar(value)),
        RawArg::Buffer { len: 0, .. } => Ok(CudaArg::Buffer { address: 0, len: 0 }),
        RawArg::Buffer { span, len } => Ok(CudaArg::Buffer { address: address(span)?, len }),
    };
    launch.args.iter().map(resolve).collect()
}

/// Checks that a program can run this request in this context, and works out how.
pub(super) fn prepare(
    context: &ContextState,
    program: &Program,
    request: &Request<'_>,
) -> Result<Prepared> {
    let (owner, user) = (program.context.primary.device, context.primary.device);
    if !std::ptr::eq(owner, user) {
        let [owner, user] = [owner, user].map(|device| device.info.id.as_str().into());
        return Err(Error::WrongDevice { what: "a CUDA kernel", owner, user });
    }
    match &program.convention {
        Convention::Native(sizes) => {
            native::work(program, sizes.as_deref(), request).map(Prepared::Native)
        }
        Convention::Generated(layout, proofs) => {
            check_arguments(program, layout.kernel.params(), request.args)?;
            Dispatch::new(program, layout, proofs, request).map(Prepared::Generated)
        }
    }
}

/// Queues a launch. If that can fault or print, the result is the record that will tell.
///
/// # Safety
/// As for [`Executor::launch`].
pub(super) unsafe fn submit(
    stream: &CudaStream,
    program: &Program,
    request: &Request<'_>,
) -> Result<Option<LaunchRecord>> {
    let dispatch = match prepare(&stream.context, program, request)? {
        // SAFETY: the caller's guarantees are the same.
        Prepared::Native(work) => return unsafe { stream.submit(&work) }.map(|()| None),
        Prepared::Generated(dispatch) => dispatch,
    };
    let record =
        dispatch.needs_record.then(|| LaunchRecord::new(&stream.context, &dispatch.layout));
    let record = record.transpose()?;
    let addresses = record.as_ref().map(LaunchRecord::addresses).unwrap_or_default();
    let mut has_started = false;
    let mut submit = |piece| {
        // SAFETY: the dispatch was made for these arguments, it has a record if it needs one, and
        // the caller keeps the buffers alive.
        unsafe { stream.submit(&dispatch.grid(piece, request.args, addresses)) }
            .inspect(|()| has_started = true)
    };
    let result = match request.pacer {
        None => dispatch.plan.pieces().try_for_each(submit),
        Some(pacer) => pacer.run(&dispatch.plan, |blocks| {
            dispatch.plan.pieces_of(blocks).try_for_each(&mut submit)?;
            CudaEvent::record(&stream.handle, false)?.wait()
        }),
    };
    if result.is_err() && has_started {
        // An operation that returns an error must not be running, so wait for the earlier grids.
        synchronize(&stream.handle)?;
    }
    result.map(|()| record)
}

/// Core has already checked the arguments of its launches, but not those of a `CudaCompiledKernel`.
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
    let name = &program.name;
    let params = params.iter().map(spell).collect::<Vec<_>>().join(", ");
    Err(Error::invalid(format!("kernel `{name}` takes ({params}), but was given {args:?}")))
}
