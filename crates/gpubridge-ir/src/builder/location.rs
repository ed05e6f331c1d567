//! Where each instruction was written, with the chain of inlined calls that leads there.
//!
//! A [`Site`] points to the site of its caller, so a chain takes one entry for each call, however
//! many instructions share it. A location gets an entry only when an instruction needs it, and
//! inlined arithmetic needs none.

use std::sync::Arc;

use super::Builder;
use crate::{Site, SiteInfo};

/// A line of the source, within some of the calls that are being inlined.
#[derive(Clone, Debug, Default)]
pub(super) struct Location {
    file: Arc<str>,
    line: u32,
    /// How many calls were open when it was set. The innermost of those is its caller.
    depth: usize,
    /// Its entry among the kernel's sites, once it has one.
    site: Option<Site>,
}

impl Builder {
    /// Says where the instructions that follow were written.
    pub fn at(&mut self, file: &str, line: u32) {
        let last = &self.location.file;
        let file = if **last == *file { Arc::clone(last) } else { file.into() };
        self.location = Location { file, line, depth: self.calls.len(), site: None };
    }

    /// Begins an inlined call. The current location becomes the caller of every location that is set
    /// before the matching [`leave_call`](Self::leave_call), and errors give the whole chain. Until
    /// [`at`](Self::at) is called, instructions still belong to the line of the call.
    ///
    /// ```
    /// use gpubridge_ir::{Builder, interpret};
    ///
    /// let mut b = Builder::new("fails");
    /// b.at("a.rs", 9);
    /// b.enter_call();
    /// b.at("a.rs", 3);
    /// let never = b.constant(false);
    /// b.assert(never, "no");
    /// b.leave_call();
    /// let kernel = b.finish()?;
    ///
    /// let fault = interpret::run(&kernel, [1, 1, 1], &mut []).unwrap_err();
    /// assert_eq!(kernel.location(fault.site()).unwrap(), "a.rs:3, called from a.rs:9");
    /// # Ok::<(), gpubridge_ir::Error>(())
    /// ```
    pub fn enter_call(&mut self) {
        self.calls.push(self.location.clone());
    }

    /// Ends the innermost inlined call, and returns to the location at which it began.
    pub fn leave_call(&mut self) {
        match self.calls.pop() {
            Some(location) => self.location = location,
            None => _ = self.misuse.get_or_insert("there is no call to leave"),
        }
    }

    /// Moves to a site that the kernel already has.
    pub(crate) fn at_site(&mut self, site: Site) {
        self.location.site = Some(site);
    }

    /// The site of the current location.
    pub(super) fn site(&mut self) -> Site {
        if let Some(site) = self.location.site {
            return site;
        }
        // A site comes after its caller's, so find the callers that have none, outermost last.
        let mut missing = Vec::new();
        let mut depth = self.location.depth;
        while let Some(call) = depth.checked_sub(1).filter(|&i| self.calls[i].site.is_none()) {
            missing.push(call);
            depth = self.calls[call].depth;
        }
        for call in missing.into_iter().rev() {
            self.calls[call].site = Some(self.site_of(self.calls[call].clone()));
        }
        let site = self.site_of(self.location.clone());
        *self.location.site.insert(site)
    }

    /// The site of a location whose caller has one. A location with no file counts as its caller.
    fn site_of(&mut self, Location { file, line, depth, .. }: Location) -> Site {
        let caller = depth.checked_sub(1).and_then(|call| self.calls[call].site);
        if file.is_empty() {
            return caller.unwrap_or(Site::UNKNOWN);
        }
        let caller = caller.filter(|&caller| caller != Site::UNKNOWN);
        self.intern(SiteInfo { file, line, caller, ..SiteInfo::default() })
    }

    /// The site of an assertion or a print at the current location.
    pub(super) fn site_with(&mut self, text: &str, indexes: bool) -> Site {
        let site = self.site();
        self.intern(SiteInfo { text: text.into(), indexes, ..self.kernel.site(site).clone() })
    }

    pub(crate) fn intern(&mut self, info: SiteInfo) -> Site {
        *self.sites.entry(info).or_insert_with_key(|info| {
            self.kernel.sites.push(info.clone());
            Site(self.kernel.sites.len() as u32 - 1)
        })
    }
}
