//! Running kernels and expressions.

use std::sync::Arc;

use super::Stream;
use crate::cancel::park_on;
use crate::expr::Tape;
use crate::kernel::{Compiled, Identity, Recipe};
use crate::memory::{Mode, View};
use crate::operation::Recording;
use crate::queue::{Bound, Bounds, Launching, USUAL_ARGS, Work};
use crate::{
    Buffer, Call, CompiledKernel, Completion, Error, Expr, Grid, KernelSource, Result, SliceMut,
};

impl Stream {
    /// Compiles a kernel with this handle's options, or finds it in the cache. Launching does that
    /// by itself; this is for compiling ahead of need, and blocks until it is done.
    pub fn compile<'a>(&self, source: impl Into<KernelSource<'a>>) -> Result<CompiledKernel> {
        self.check()?;
        let compiled = source.into().request(self)?;
        park_on(None, self.cancel.as_ref(), |waker| compiled.poll(waker))?;
        Ok(CompiledKernel::new(&self.device, compiled))
    }

    #[inline]
    pub(crate) fn request(
        &self,
        identity: Identity,
        recipe: impl FnOnce(&Identity) -> Result<Recipe>,
    ) -> Result<Arc<Compiled>> {
        self.device.kernels().get(identity, self.settings.as_ref(), self.cancel.as_ref(), recipe)
    }

    /// Runs a kernel, with a count of threads (`n`, `[x, y]` or `[x, y, z]`) or a [`Grid`].
    ///
    /// The arguments are borrowed for this call alone; the stream keeps what it needs.
    pub fn launch(&self, grid: impl Into<Grid>, call: Call<'_>) -> Result<Completion> {
        self.launch_checked(grid.into(), call, false)
    }

    pub(crate) fn launch_checked(
        &self,
        grid: Grid,
        call: Call<'_>,
        timed: bool,
    ) -> Result<Completion> {
        self.admit()?;
        let (launch, args) = self.prepare(grid, call, timed)?;
        self.enqueue(Work::Launch(launch), args)
    }

    /// Finds a call's kernel, and checks the call against it.
    #[inline]
    pub(crate) fn prepare(
        &self,
        grid: Grid,
        call: Call<'_>,
        timed: bool,
    ) -> Result<(Launching, Bounds)> {
        let Call { callee, mut args, .. } = call;
        let kernel = KernelSource::callee(&callee, grid.block).request(self)?;
        let launch = self.plan(kernel, grid, timed)?;
        let name = &launch.kernel.name;
        let Some(signature) = &launch.kernel.signature else {
            let message =
                format!("kernel `{name}` is a user's own code, which needs `launch_unchecked`");
            return Err(Error::invalid(message));
        };
        signature.bind(name, &mut args)?;
        check_aliasing(name, &args)?;
        Ok((launch, args))
    }

    /// Runs a user's own PTX or OpenCL C, [compiled](Self::compile) from a [`Source`](crate::Source)
    /// or [imported](crate::Device::import_kernel), in whole blocks.
    ///
    /// The arguments declare how each buffer is used: `&x` is read, `&mut y` is read and written, and
    /// [`Arg::overwrite`](crate::Arg::overwrite) is only written. The stream orders the launch by
    /// that, keeps the buffers alive, and checks the grid against the device.
    ///
    /// # Safety
    /// The kernel was compiled for this device's context. The arguments are those that it takes, with
    /// a pointer for each buffer. On this grid it touches nothing outside them, and uses each only as
    /// declared.
    pub unsafe fn launch_unchecked(
        &self,
        grid: impl Into<Grid>,
        call: Call<'_>,
    ) -> Result<Completion> {
        self.admit()?;
        let grid = grid.into();
        let kernel = KernelSource::callee(&call.callee, grid.block).request(self)?;
        check_aliasing(&kernel.name, &call.args)?;
        self.enqueue(Work::Launch(self.plan(kernel, grid, false)?), call.args)
    }

    /// Evaluates an expression into a new buffer, as one fused kernel after any reductions in it.
    pub fn eval<T>(&self, expr: Expr<T>) -> Result<Buffer<T>> {
        self.admit()?;
        let tape = Tape::record(&expr.term, None);
        let len = tape.len()?;
        tape.check_len(len)?;
        let output = View::allocate(&self.device, expr.ty(), len)?;
        self.run_tape(tape, output.clone(), Mode::Init)?;
        Ok(Buffer::new(output))
    }

    /// Evaluates an expression into a buffer or slice, which it may also read.
    pub fn eval_into<'a, T: 'a>(
        &self,
        to: impl Into<SliceMut<'a, T>>,
        expr: Expr<T>,
    ) -> Result<Completion> {
        self.admit()?;
        let output = to.into().view();
        output.check_type("the target of an expression", expr.ty())?;
        let tape = Tape::record(&expr.term, Some(&output));
        tape.check_len(output.len)?;
        if tape.overlaps(&output) {
            // One thread would read what another writes.
            return self.copy_views(output, self.eval(expr)?.as_slice().view());
        }
        let mode = if tape.reads_output { Mode::Update } else { Mode::Overwrite };
        self.run_tape(tape, output, mode)
    }

    #[inline]
    fn run_tape(&self, mut tape: Tape, output: View, mode: Mode) -> Result<Completion> {
        if !tape.reductions.is_empty() {
            let mut recording = Recording::default();
            recording.reduce(self, &mut tape)?;
            recording.submit(self, drop)?;
        }
        let (launch, args) = self.prepare_tape(tape, output, mode)?;
        self.enqueue(Work::Launch(launch), args)
    }

    #[inline]
    pub(crate) fn prepare_tape(
        &self,
        tape: Tape,
        output: View,
        mode: Mode,
    ) -> Result<(Launching, Bounds)> {
        let launch = self.plan(tape.steps.request(self)?, output.len.into(), false)?;
        let mut args = tape.args;
        args.push(Bound::Buffer(output, mode));
        Ok((launch, args))
    }

    #[inline]
    fn plan(&self, kernel: Arc<Compiled>, grid: Grid, timed: bool) -> Result<Launching> {
        let backend = self.device.backend();
        let stated = kernel.signature.as_ref().and_then(|signature| signature.block);
        let preferred = self.settings.as_ref().and_then(|settings| settings.generation.block);
        let (threads, block) = grid.resolve(stated, preferred, &backend.info.limits)?;
        let timed = timed || backend.config.profiling;
        Ok(Launching { kernel, threads, block, shared_bytes: grid.shared_bytes, timed })
    }
}

/// Borrowing keeps outputs apart from other arguments, except from those of an [`Expr`].
fn check_aliasing(kernel: &str, args: &Bounds) -> Result<()> {
    let buffers = || args.iter().filter_map(Bound::buffer);
    let clashes = if args.len() <= 2 * USUAL_ARGS {
        buffers().filter(|(_, mode)| mode.writes()).any(|(output, _)| {
            buffers().any(|(input, mode)| !mode.writes() && input.overlaps(output))
        })
    } else {
        // In the order of their places, each need only start after those of the other kind end.
        let used = buffers().filter(|(view, _)| view.len > 0);
        let mut places: Vec<_> = used.map(|(view, mode)| (view.ends(), mode.writes())).collect();
        places.sort_unstable();
        let mut reach = [(0, 0); 2];
        places.into_iter().any(|([start, end], writes)| {
            reach[usize::from(writes)] = reach[usize::from(writes)].max(end);
            start < reach[usize::from(!writes)]
        })
    };
    if clashes {
        return Err(Error::invalid(format!("an output of kernel `{kernel}` overlaps an input")));
    }
    Ok(())
}
