//! A record of what devices and threads did, and when.

mod chrome;
mod environment;
mod watch;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

pub(crate) use self::environment::from_environment;
pub(crate) use self::watch::{Traced, Watch};
use crate::Device;

/// Where a slice is drawn.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Track {
    /// A stream, by its device's name and its id.
    Stream(Arc<str>, u64),
    /// A thread of the host, by its name and a number.
    Thread(Arc<str>, u64),
}

/// One thing that happened.
#[derive(Clone)]
struct Slice {
    track: Track,
    category: &'static str,
    name: Arc<str>,
    start: Instant,
    end: Instant,
    /// Its place in its stream, or 0.
    seq: u64,
    /// The operations of other streams that it had to follow, by stream and place.
    after: Vec<(u64, u64)>,
    /// Its size, and the unit of that.
    size: Option<(&'static str, u64)>,
    failed: bool,
}

struct Log {
    slices: VecDeque<Slice>,
    capacity: usize,
    dropped: u64,
}

/// Compiles, copies, launches and waits, for [Perfetto](https://ui.perfetto.dev) to draw.
///
/// It keeps only the latest ones, so it can watch a program that runs for ever. Clones are the same
/// timeline.
///
/// ```
/// # let device = gpubridge_core::Runtime::new().with(gpubridge_cpu::CpuProvider::new()).default_device()?;
/// let (timeline, stream) = (gpubridge_core::Timeline::new(), device.default_stream());
/// timeline.watch(&device);
/// stream.eval(stream.upload(&[1.0f32, 2.0])?.expr().exp())?;
/// stream.synchronize()?;
/// timeline.unwatch(&device);
///
/// let mut json = Vec::new(); // or a file
/// timeline.write(&mut json)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Timeline {
    origin: Instant,
    log: Arc<Mutex<Log>>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self::with_capacity(1 << 17)
    }
}

impl Timeline {
    /// A timeline of the latest 131,072 slices, which take about 20 MB.
    pub fn new() -> Self {
        Self::default()
    }

    /// A timeline of the latest so many slices.
    pub fn with_capacity(slices: usize) -> Self {
        let log = Log { slices: VecDeque::new(), capacity: slices.max(1), dropped: 0 };
        Self { origin: Instant::now(), log: Arc::new(Mutex::new(log)) }
    }

    /// Records the work that is given to `device` from now on, as it ends. One timeline can watch
    /// several devices, and one device can be watched by several.
    pub fn watch(&self, device: &Device) {
        device.backend().watch.set(self, true);
    }

    /// Records no more of `device`.
    pub fn unwatch(&self, device: &Device) {
        device.backend().watch.set(self, false);
    }

    /// Writes what it holds in Chrome's trace format, which is JSON. Recording goes on.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let log = self.log.lock();
        let (slices, dropped) = (log.slices.iter().cloned().collect(), log.dropped);
        drop(log);
        let mut out = io::BufWriter::new(out);
        chrome::write(&mut out, slices, self.origin, dropped)?;
        out.flush()
    }

    fn push(&self, slice: Slice) {
        let mut log = self.log.lock();
        if log.slices.len() == log.capacity {
            log.slices.pop_front();
            log.dropped += 1;
        }
        log.slices.push_back(slice);
    }
}

impl std::fmt::Debug for Timeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Timeline({} slices)", self.log.lock().slices.len())
    }
}
