//! Compiling before kernels are needed.

use std::thread;

use parking_lot::Mutex;

use crate::{CompiledKernel, KernelSource, Result, Stream};

impl Stream {
    /// Starts compiling a kernel with this handle's options, and does not wait for a driver's
    /// compiler. A later launch finds it in the cache, or meets the compiler's error.
    pub fn precompile<'a>(&self, source: impl Into<KernelSource<'a>>) -> Result<()> {
        self.check()?;
        source.into().request(self).map(drop)
    }

    /// [Compiles](Self::compile) kernels in parallel, and gives them in order, or the first one's error.
    ///
    /// ```
    /// # let stream = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?.default_stream();
    /// let x = stream.zeros::<f32>(0)?; // only the type matters
    /// let kernels = stream.compile_all(&[x.expr().exp(), x.expr().sin(), x.expr().tanh()])?;
    /// assert_eq!(kernels.len(), 3);
    /// # Ok::<(), gpubridge_core::Error>(())
    /// ```
    pub fn compile_all<'a>(
        &self,
        sources: impl IntoIterator<Item: Into<KernelSource<'a>>>,
    ) -> Result<Vec<CompiledKernel>> {
        let mut jobs: Vec<_> = sources.into_iter().map(|source| (source.into(), None)).collect();
        let threads = self.device.backend().compiler_threads().min(jobs.len());
        let queue = Mutex::new(jobs.iter_mut());
        let next = || queue.lock().next();
        let work = || {
            while let Some((source, result)) = next() {
                *result = Some(self.compile(*source));
            }
        };
        thread::scope(|scope| {
            // This thread does the share of any that cannot be started.
            (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
            work();
        });
        jobs.into_iter().filter_map(|(_, result)| result).collect()
    }
}
