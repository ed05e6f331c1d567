//! What is remembered of an ordered pair of devices, and whether its direct path can be trusted.

use std::sync::{Arc, Weak};

use gpubridge_abstractions::{LinkKind, PeerAccess, PeerGrant, PeerLink};
use parking_lot::Mutex;

use super::lane::Lane;
use super::strategy::{Costs, Method};
use crate::backend::Backend;
use crate::memory::View;
use crate::{CancelToken, Device, Error, Result};

/// The size of the test pattern: many pages, and not a whole number of them.
const PATTERN_BYTES: u64 = (256 << 10) - 8;

/// Lanes that a link keeps for later copies.
const IDLE_LANES: usize = 2;

/// A direct path that can be used.
#[derive(Clone, Copy)]
pub(super) struct Path {
    pub(super) link: PeerLink,
    /// Whether it needs peer access. If not, the host's memory is one of its ends.
    pub(super) is_peer: bool,
}

#[derive(Default)]
pub(super) struct Link {
    /// Locked while the path is tested, so that this happens once.
    path: Mutex<Option<Result<Path>>>,
    pub(super) costs: Mutex<Costs>,
    idle: Mutex<Vec<Lane>>,
    /// One for each call of `enable`.
    pub(super) grants: Mutex<Vec<PeerGrant>>,
}

/// The links that leave a device.
#[derive(Default)]
pub(crate) struct Links {
    outgoing: Mutex<Vec<(Weak<Backend>, Arc<Link>)>>,
    /// The devices that have a link to this one, which keeps this one's context open.
    incoming: Mutex<Vec<Weak<Backend>>>,
}

impl Links {
    /// Drops the links from and to this device.
    pub(crate) fn close(&self) {
        drop(std::mem::take(&mut *self.outgoing.lock()));
        let sources = std::mem::take(&mut *self.incoming.lock());
        // While its device is being dropped, a link's target is gone already.
        let leads_here = |to: &Weak<Backend>| to.upgrade().is_none_or(|to| to.links.is(self));
        for source in sources.iter().filter_map(Weak::upgrade) {
            let known = source.links.outgoing.lock().clone();
            let gone: Vec<_> = known.into_iter().filter(|(to, _)| leads_here(to)).collect();
            let is_gone = |link| gone.iter().any(|(_, gone)| Arc::as_ptr(gone) == link);
            source.links.outgoing.lock().retain(|(_, link)| !is_gone(Arc::as_ptr(link)));
        }
    }

    fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.close();
    }
}

/// A device's peer access, or why it has none.
pub(super) fn peer_access(device: &Device) -> Result<&dyn PeerAccess> {
    let from_env = || match std::env::var_os("GPUBRIDGE_P2P").unwrap_or_default() {
        value if matches!(value.to_str(), Some("" | "1" | "on")) => Ok(true),
        value if matches!(value.to_str(), Some("0" | "off")) => Ok(false),
        value => Err(no_path(format!("GPUBRIDGE_P2P is {value:?}, and must be `on` or `off`"))),
    };
    if !device.backend().config.p2p.map_or_else(from_env, Ok)? {
        return Err(no_path("P2P is switched off"));
    }
    let lacking = || no_path(format!("the back end of `{}` has none", device.id()));
    device.context().peer_access().ok_or_else(lacking)
}

fn no_path(reason: impl ToString) -> Error {
    Error::unavailable("peer access", reason)
}

/// Two devices, and the link from the first to the second.
pub(crate) struct Pair<'a> {
    pub(super) from: &'a Device,
    pub(super) to: &'a Device,
    pub(super) link: Arc<Link>,
}

impl<'a> Pair<'a> {
    pub(super) fn new(from: &'a Device, to: &'a Device) -> Result<Self> {
        from.backend().check().and(to.backend().check())?;
        if from == to {
            return Err(Error::invalid(format!("`{}` is not a peer of itself", from.id())));
        }
        Ok(Self::between(from, to))
    }

    fn between(from: &'a Device, to: &'a Device) -> Self {
        let target = Arc::downgrade(to.backend());
        let mut outgoing = from.backend().links.outgoing.lock();
        if let Some((_, link)) = outgoing.iter().find(|(known, _)| known.ptr_eq(&target)) {
            return Self { from, to, link: link.clone() };
        }
        let link = Arc::<Link>::default();
        outgoing.push((target, link.clone()));
        drop(outgoing);
        let source = Arc::downgrade(from.backend());
        let mut incoming = to.backend().links.incoming.lock();
        incoming.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&source));
        incoming.push(source);
        Self { from, to, link }
    }

    /// Copies between views of two devices, which nothing else is using, and blocks until that is
    /// done. Without a method it takes the best, and stages the data if the driver then refuses.
    pub(crate) fn transfer(
        to: &View,
        from: &View,
        method: Option<Method>,
        cancel: Option<&CancelToken>,
    ) -> Result<()> {
        let pair = Pair::between(from.device(), to.device());
        pair.check_alive()?;
        let bytes = from.bytes();
        if bytes == 0 {
            return Ok(());
        }
        let run = |method| pair.with_lane(|lane| lane.copy(&pair, to, from, method, cancel));
        let Some(method) = method else {
            let method = pair.choose(bytes)?.0;
            return match run(method) {
                Err(Error::Driver { .. } | Error::Unavailable { .. })
                    if method == Method::Direct && pair.path().is_err() =>
                {
                    run(pair.choose(bytes)?.0)
                }
                result => result,
            };
        };
        run(method)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        self.from.backend().check_alive().and(self.to.backend().check_alive())
    }

    /// Lends a lane. One that has failed is not used again.
    pub(super) fn with_lane<T>(&self, work: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        let idle = self.link.idle.lock().pop();
        let mut lane = idle.map_or_else(|| Lane::new(self), Ok)?;
        let value = work(&mut lane)?;
        let mut idle = self.link.idle.lock();
        if idle.len() < IDLE_LANES {
            idle.push(lane);
        }
        Ok(value)
    }

    pub(super) fn grant(&self) -> Result<PeerGrant> {
        self.from.backend().watch(peer_access(self.from)?.enable(&**self.to.context()))
    }

    /// The direct path, or why there is none.
    pub(super) fn path(&self) -> Result<Path> {
        let mut known = self.link.path.lock();
        known.clone().unwrap_or_else(|| match self.discover() {
            // That says nothing of the path.
            shortage @ Err(Error::OutOfMemory { .. }) => shortage,
            path => known.insert(path).clone(),
        })
    }

    /// Stops using the direct path.
    pub(super) fn distrust(&self, reason: &Error) {
        tracing::warn!(from = self.from.id(), to = self.to.id(), %reason, "a direct path failed");
        *self.link.path.lock() = Some(Err(reason.clone()));
    }

    fn discover(&self) -> Result<Path> {
        let on_host = |device| Ok::<_, Error>(View::spare(device, 1)?.span().host_address());
        if on_host(self.from)?.or(on_host(self.to)?).is_some() {
            return Ok(Path {
                link: PeerLink::default().kind(LinkKind::HostMemory),
                is_peer: false,
            });
        }
        if self.from.info().kind != self.to.info().kind {
            return Err(no_path("the devices have different back ends"));
        }
        let access = peer_access(self.to).and(peer_access(self.from))?;
        let link = self.from.backend().watch(access.query(&**self.to.context()))?;
        self.verify().inspect_err(|reason| {
            let (from, to) = (self.from.id(), self.to.id());
            tracing::warn!(from, to, %reason, "the driver's direct path failed its test");
        })?;
        Ok(Path { link, is_peer: true })
    }

    /// Sends a pattern across, onto its complement, and reads it back by the ordinary way.
    fn verify(&self) -> Result<()> {
        let from = View::spare(self.from, PATTERN_BYTES)?;
        let to = View::spare(self.to, PATTERN_BYTES)?;
        let word = |i: u64| (i + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let pattern: Vec<_> = (0..PATTERN_BYTES / 8).map(word).collect();
        let arrived = Lane::new(self)?.try_out(self, &to, &from, &pattern)?;
        match pattern.iter().zip(&arrived).filter(|(sent, arrived)| sent != arrived).count() {
            0 => Ok(()),
            wrong => Err(no_path(format!(
                "the driver offers it, but {wrong} of {} words of a test pattern did not arrive",
                pattern.len()
            ))),
        }
    }
}
