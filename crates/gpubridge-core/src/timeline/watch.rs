//! A device's end of its timelines: stamping work, and putting the stamps on the host's clock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use gpubridge_abstractions::{RawEvent, RawStream};
use parking_lot::{Mutex, RwLock};

use super::{Slice, Timeline, Track};
use crate::backend::Backend;
use crate::queue::{Bound, Point, Work};
use crate::{Error, Result};

/// How long one reading of both clocks serves. They drift apart, and CUDA's intervals are `f32`.
const ANCHOR_LIFE: Duration = Duration::from_secs(1);

/// One moment, by the device's clock and by the host's.
type Anchor = (Arc<dyn RawEvent>, Instant);

#[derive(Default)]
pub(crate) struct Watch {
    /// Whether there is a timeline: all that untraced work looks at.
    is_on: AtomicBool,
    timelines: RwLock<Vec<Timeline>>,
    /// An idle stream, whose events complete at once, and the latest anchor made on it.
    clock: Mutex<Option<(Box<dyn RawStream>, Anchor)>>,
}

impl Watch {
    pub(crate) fn set(&self, timeline: &Timeline, wanted: bool) {
        let mut timelines = self.timelines.write();
        timelines.retain(|known| !Arc::ptr_eq(&known.log, &timeline.log));
        timelines.extend(wanted.then(|| timeline.clone()));
        self.is_on.store(!timelines.is_empty(), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// The time, if it will be wanted for [`host`](Self::host).
    #[inline(always)]
    pub(crate) fn now(&self) -> Option<Instant> {
        if self.is_on() { Some(Instant::now()) } else { None }
    }

    /// Records what this thread has been doing since `start`.
    #[cold]
    pub(crate) fn host(&self, category: &'static str, name: String, start: Instant, failed: bool) {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static TRACK: Track = Track::Thread(
            std::thread::current().name().unwrap_or("thread").into(),
            THREADS.fetch_add(1, Relaxed),
        ));
        let Ok(track) = TRACK.try_with(Track::clone) else { return };
        let (name, end, after) = (name.into(), Instant::now(), Vec::new());
        self.push(Slice { track, category, name, start, end, seq: 0, after, size: None, failed });
    }

    fn push(&self, slice: Slice) {
        self.timelines.read().iter().for_each(|timeline| timeline.push(slice.clone()));
    }

    fn anchor(&self, backend: &Backend) -> Result<Anchor> {
        let mut clock = self.clock.lock();
        if let Some((_, anchor)) = clock.as_ref().filter(|(_, a)| a.1.elapsed() < ANCHOR_LIFE) {
            return Ok(anchor.clone());
        }
        let idle = clock.take().map(|(stream, _)| stream);
        let mut stream = idle.map_or_else(|| backend.context.create_stream(), Ok)?;
        let mut read = || {
            let (before, event) = (Instant::now(), stream.record(true)?);
            event.wait()?;
            let doubt = before.elapsed() / 2;
            Ok::<_, Error>((doubt, (event, before + doubt)))
        };
        let (first, second) = (read()?, read()?);
        let (_, anchor) = std::cmp::min_by_key(first, second, |(doubt, _)| *doubt);
        Ok(clock.insert((stream, anchor)).1.clone())
    }
}

/// An operation on its way to a timeline.
pub(crate) struct Traced {
    slice: Slice,
    /// Whether its time is spent on the host, before it is submitted.
    on_host: bool,
    /// On an asynchronous stream, the events around it.
    stamps: Vec<Arc<dyn RawEvent>>,
    anchor: Option<Anchor>,
}

impl Traced {
    #[cold]
    pub(crate) fn new(device: &str, stream: u64, work: &Work, args: &[Bound]) -> Box<Self> {
        let bytes = args.iter().find_map(Bound::buffer).map(|(view, _)| ("bytes", view.bytes()));
        let (category, name, size) = match work {
            Work::Launch(launch) => {
                ("launch", launch.kernel.name.clone(), Some(("threads", launch.count())))
            }
            Work::Write(_) => ("copy", "upload".into(), bytes),
            Work::Read(..) => ("copy", "download".into(), bytes),
            Work::Fill(_) | Work::Clear => ("copy", "fill".into(), bytes),
            Work::Record => ("event", "record".into(), None),
            Work::Callback(_) => ("callback", "callback".into(), None),
            Work::Nothing | Work::Await(_) => ("wait", "wait".into(), None),
            Work::Copy => ("copy", "copy".into(), bytes),
            Work::Transfer(_) => ("copy", "copy between devices".into(), bytes),
        };
        let (track, start, after) =
            (Track::Stream(device.into(), stream), Instant::now(), Vec::new());
        let slice =
            Slice { track, category, name, start, end: start, seq: 0, after, size, failed: false };
        let on_host =
            matches!(work, Work::Nothing | Work::Await(_) | Work::Callback(_) | Work::Transfer(_));
        Box::new(Self { slice, on_host, stamps: Vec::new(), anchor: None })
    }

    /// Notes that it is about to be submitted. It runs untimed if the driver refuses a stamp.
    #[cold]
    pub(crate) fn begin(&mut self, backend: &Backend, raw: &mut dyn RawStream) {
        if raw.is_async() {
            self.anchor = backend.watch.anchor(backend).ok();
        }
        if !self.on_host {
            self.slice.start = Instant::now();
        }
        self.stamp(raw);
    }

    /// Notes that it has been submitted, or has run.
    #[cold]
    pub(crate) fn stamp(&mut self, raw: &mut dyn RawStream) {
        self.slice.end = Instant::now();
        if self.anchor.is_some() {
            self.stamps.extend(raw.record(true).ok());
        }
    }

    /// Notes that the host has done its work, from `start` until now.
    #[cold]
    pub(crate) fn ran_since(&mut self, start: Instant) {
        (self.slice.start, self.slice.end) = (start, Instant::now());
    }

    /// Records it, once it is done.
    #[cold]
    pub(crate) fn finish(mut self, watch: &Watch, seq: u64, after: &[Point], failed: bool) {
        if let (Some((anchor, then)), [start, end]) = (&self.anchor, &self.stamps[..]) {
            let time = |stamp: &Arc<dyn RawEvent>| {
                let since = stamp.wait().and_then(|()| stamp.elapsed_since(&**anchor));
                then.checked_add(since.ok()?)
            };
            if let (Some(start), Some(end)) = (time(start), time(end)) {
                self.slice.end = end;
                self.slice.start = if self.on_host { self.slice.start } else { start };
            }
        }
        let after = after.iter().map(|point| (point.queue.id, point.seq)).collect();
        watch.push(Slice { seq, after, failed, ..self.slice });
    }
}
