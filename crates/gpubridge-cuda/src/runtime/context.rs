//! An open device.

use std::sync::Arc;

use gpubridge_abstractions::{
    CompileOptions, Context, Error, Language, NativeHandle, PeerAccess, RawStream, Result, Source,
};

use super::compiler::Module;
use super::device::Device;
use super::handle::Primary;
use super::status::Records;
use super::stream::CudaStream;
use crate::codegen::Target;

pub(super) struct CudaContext(pub(super) Arc<Shared>);

/// What the streams and kernels of one context have in common.
pub(super) struct Shared {
    pub(super) primary: Arc<Primary>,
    pub(super) records: Records,
    /// It is loaded with the context, so that no fill waits for the compiler.
    pub(super) fill: Module,
}

impl CudaContext {
    pub(super) fn open(device: &'static Device) -> Result<Self> {
        if device.target < Target::OLDEST {
            let reason = format!("it is an {}, and {} is needed", device.target, Target::OLDEST);
            return Err(Error::unavailable(device.info.id.as_str(), reason));
        }
        let primary = Primary::retain(device)?;
        let fill = Source::native(Language::Ptx, "fill", include_str!("fill.ptx"));
        let fill = Module::load(&primary, &fill, &CompileOptions::default(), None, None)?;
        Ok(Self(Arc::new(Shared { records: Records::new(&primary)?, primary, fill })))
    }
}

// SAFETY: `copy_host` is the default.
unsafe impl Context for CudaContext {
    fn create_stream(&self) -> Result<Box<dyn RawStream>> {
        Ok(Box::new(CudaStream::new(&self.0)?))
    }

    fn stages_transfers(&self) -> bool {
        true
    }

    fn peer_access(&self) -> Option<&dyn PeerAccess> {
        Some(self)
    }

    fn native_handle(&self) -> Option<NativeHandle> {
        Some(NativeHandle(self.0.primary.raw.as_raw() as usize))
    }
}
