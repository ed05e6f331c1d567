//! Copies between two devices.

use super::Stream;
use crate::memory::{Mode, View};
use crate::p2p::Method;
use crate::queue::{Bound, Work};
use crate::{Buffer, Completion, Error, Result, Slice, SliceMut};

impl Stream {
    /// A new buffer on this stream's device, with a [copy](Self::copy) of one on any device.
    pub fn import<'a, T: 'a>(&self, from: impl Into<Slice<'a, T>>) -> Result<Buffer<T>> {
        self.admit()?;
        let from = from.into().view();
        let to = View::allocate(&self.device, from.ty, from.len)?;
        self.enqueue_copy((to.clone(), Mode::Init), from, None).map(|_| Buffer::new(to))
    }

    /// [`copy`](Self::copy), by this method and no other. Within one device it makes no difference.
    pub fn copy_by<'a, T: 'a>(
        &self,
        method: Method,
        to: impl Into<SliceMut<'a, T>>,
        from: impl Into<Slice<'a, T>>,
    ) -> Result<Completion> {
        if method == (Method::Pipelined { chunk: 0 }) {
            return Err(Error::invalid("a chunk needs at least one byte"));
        }
        self.admit()?;
        self.enqueue_copy((to.into().view(), Mode::Overwrite), from.into().view(), Some(method))
    }

    pub(super) fn enqueue_copy(
        &self,
        (to, mode): (View, Mode),
        from: View,
        method: Option<Method>,
    ) -> Result<Completion> {
        to.check_type("the target of a copy", from.ty)?;
        to.check_len("the target of a copy", from.len)?;
        // Borrowing rules this out, except for the slice that a plan has of an expression.
        if to.overlaps(&from) {
            return Err(Error::invalid("the target of a copy overlaps its source"));
        }
        if to.device() == from.device() {
            let args = vec![Bound::Buffer(to, mode), Bound::Buffer(from, Mode::Read)];
            return self.enqueue(Work::Copy, args);
        }
        let other = if *from.device() == self.device { &to } else { &from }.device();
        if other == from.device() {
            to.check_device(&self.device)?;
        }
        other.backend().check().map_err(|error| other.backend().as_peer(error))?;
        let args = vec![Bound::Buffer(to, mode), Bound::Buffer(from, Mode::Read)];
        self.queue.enqueue(Work::Transfer(method), args, None, &self.owner, self.cancel.as_ref())
    }
}
