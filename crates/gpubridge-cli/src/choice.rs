//! The options that choose a device, and running a job on the best one that can do it.

use anyhow::Result;
use gpubridge::{Capabilities, CompileOptions, Device, DeviceClass, Error, Runtime, Stream};

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// One of the ids that `devices` lists [default: $GPUBRIDGE_DEVICE, else the best that can do the job]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Allows approximate arithmetic, whose bits can differ between devices, and GPUs that have no other
    #[arg(long)]
    fast_math: bool,
    /// Says which device did the job, and why it was not a better one
    #[arg(short, long)]
    verbose: bool,
}

impl Choice {
    /// Runs `job` on the device that was named, or else on the best that can do it.
    ///
    /// Only a job's kernels show all that it needs, so it is started on each device in turn until one does
    /// not refuse it. If it is known that the job `uses_f64`, the devices without that are not even opened.
    pub(crate) fn run<T>(
        &self,
        uses_f64: bool,
        mut job: impl FnMut(&Stream) -> Result<T>,
    ) -> Result<T> {
        let runtime = gpubridge::runtime();
        let options = CompileOptions::default().fast_math(self.fast_math);
        let mut run_on =
            |device: &Device| job(&device.default_stream().with_options(options.clone()));
        let named =
            self.device.as_deref().map(gpubridge::device).or_else(|| runtime.named_device());
        if let Some(device) = named.transpose()? {
            self.explain(&device, &[]);
            return run_on(&device);
        }

        let required =
            if self.fast_math { Capabilities::default() } else { Runtime::default_requirements() };
        let mut outcome = None;
        let selection = runtime.select_with(required.f64(uses_f64), |device| {
            let result = outcome.insert(run_on(device));
            let error = result.as_ref().err().and_then(|error| error.downcast_ref());
            error.filter(|error| is_beyond_device(device, error)).cloned().map_or(Ok(()), Err)
        })?;
        self.explain(&selection.device, &selection.skipped);
        outcome.expect("the chosen device has run the job")
    }

    fn explain(&self, device: &Device, skipped: &[(String, Error)]) {
        if self.verbose {
            for (name, reason) in skipped {
                eprintln!("note: {name} is passed over: {reason}");
            }
            eprintln!("note: the device is {device}");
        }
    }
}

/// Whether an error says that a GPU lacks something, which the next device may have.
pub(crate) fn is_beyond_device(device: &Device, error: &Error) -> bool {
    let is_lack = matches!(
        error,
        Error::Unsupported { .. } | Error::Limit { .. } | Error::OutOfMemory { .. }
    );
    is_lack && device.info().class == DeviceClass::Gpu
}
