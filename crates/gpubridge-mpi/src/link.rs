//! Trading messages of bytes over MPI.
//!
//! The `mpi` crate's safe calls drop MPI's status codes, which is sound only under the handler that
//! ends the job. A program may have chosen another, so this makes the calls itself.

use std::cell::OnceCell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use gpubridge_core::{Error, Result};
use mpi::ffi::{self, MPI_Comm, MPI_Request};

use crate::Place;
use crate::session::{Session, check, check_running};

/// A wait that has lasted this long sleeps between polls, and leaves the core to others.
const SPIN: Duration = Duration::from_millis(5);

/// How long MPI gets to let go of a message's memory after a failure.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

/// Makes a call of MPI, and checks its code.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => { check(stringify!($name), ffi::$name($($argument),*)) };
}

/// A communicator of our own, whose calls return their errors.
struct Communicator {
    raw: MPI_Comm,
    /// The thread that made it is the one that its session has checked.
    _thread: PhantomData<*const ()>,
}

impl Communicator {
    /// # Safety
    /// This thread may call MPI, and `create` makes a communicator if it succeeds.
    unsafe fn new(create: impl FnOnce(*mut MPI_Comm) -> Result<()>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            create(&mut raw)?;
            let communicator = Self { raw, _thread: PhantomData };
            call!(MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            Ok(communicator)
        }
    }

    fn rank_and_size(&self) -> Result<(usize, usize)> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: each writes one integer.
        unsafe {
            call!(MPI_Comm_rank(self.raw, &mut rank))?;
            call!(MPI_Comm_size(self.raw, &mut size))?;
        }
        Ok((rank as usize, size as usize))
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        if check_running().is_ok() {
            // SAFETY: it is ours, and is not used again.
            unsafe { ffi::MPI_Comm_free(&mut self.raw) };
        }
    }
}

/// Messages between two ranks arrive in order, so none needs a tag.
pub(crate) struct Link {
    /// A duplicate of the world, so that the program's own messages never match ours.
    communicator: Communicator,
    /// It is dropped after the communicator.
    _session: Arc<Session>,
    timeout: Option<Duration>,
    /// The first error of a trade. Messages may be unmatched since, so no later trade is tried.
    pub(crate) failure: OnceCell<Error>,
    pub(crate) place: Place,
}

impl Link {
    pub(crate) fn open(timeout: Option<Duration>) -> Result<Self> {
        Session::enter(|session| {
            // SAFETY: the session has checked the thread, and both calls make a communicator.
            let (communicator, machine) = unsafe {
                let all = Communicator::new(|new| call!(MPI_Comm_dup(ffi::RSMPI_COMM_WORLD, new)))?;
                // With equal keys, the ranks keep their order.
                let (kind, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
                let split = |new| call!(MPI_Comm_split_type(all.raw, kind, 0, info, new));
                let machine = Communicator::new(split)?;
                (all, machine)
            };
            let (rank, size) = communicator.rank_and_size()?;
            let (local_rank, local_size) = machine.rank_and_size()?;
            let place = Place { rank, size, local_rank, local_size };
            Ok(Self { communicator, _session: session, timeout, failure: OnceCell::new(), place })
        })
    }

    /// The least of the values that the ranks give.
    pub(crate) fn least(&self, value: usize) -> Result<usize> {
        let (value, mut least) = (value as u64, 0u64);
        let (from, to) = ((&raw const value).cast(), (&raw mut least).cast());
        // SAFETY: both point to one number of that type.
        unsafe {
            let (ty, communicator) = (ffi::RSMPI_UINT64_T, self.communicator.raw);
            call!(MPI_Allreduce(from, to, 1, ty, ffi::RSMPI_MIN, communicator))?;
        }
        Ok(least as usize)
    }

    /// Sends and receives a message for each entry, all at once, and gives the received lengths.
    pub(crate) fn trade<'a>(
        &self,
        sends: impl IntoIterator<Item = (usize, &'a [u8])>,
        receives: impl IntoIterator<Item = (usize, &'a mut [u8])>,
    ) -> Result<Vec<usize>> {
        self.failure.get().cloned().map_or_else(check_running, Err)?;
        // The iterators run first, so that nothing can unwind while MPI has the memory.
        let (sends, mut receives) = (Vec::from_iter(sends), Vec::from_iter(receives));
        let mut requests = Vec::with_capacity(sends.len() + receives.len());
        // SAFETY: every request has ended before the memory is given back, and no message has more
        // than 1 GiB.
        let traded = unsafe { self.post(&sends, &mut receives, &mut requests) }.and_then(|()| {
            let wait = |(peer, request): &mut (usize, _)| self.wait(*peer, request, self.timeout);
            requests.iter_mut().map(wait).collect::<Result<Vec<_>>>()
        });
        let mut lengths = traded.inspect_err(|error| self.give_up(error, &mut requests))?;
        lengths.truncate(receives.len());
        Ok(lengths)
    }

    /// Starts the receives and then the sends, and adds each one's peer and request to `requests`.
    ///
    /// # Safety
    /// The memory lasts until its request has ended, and each length fits a `c_int`.
    unsafe fn post(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        requests: &mut Vec<(usize, MPI_Request)>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let (ty, communicator) = (ffi::RSMPI_UINT8_T, self.communicator.raw);
            let mut request = ffi::RSMPI_REQUEST_NULL;
            for (peer, room) in receives {
                let (to, len) = (room.as_mut_ptr().cast(), room.len() as c_int);
                call!(MPI_Irecv(to, len, ty, *peer as c_int, 0, communicator, &mut request))?;
                requests.push((*peer, request));
            }
            for &(peer, bytes) in sends {
                let (from, len) = (bytes.as_ptr().cast(), bytes.len() as c_int);
                call!(MPI_Isend(from, len, ty, peer as c_int, 0, communicator, &mut request))?;
                requests.push((peer, request));
            }
        }
        Ok(())
    }

    /// Waits for a request, and gives the bytes that it received. MPI nulls one that has ended.
    fn wait(
        &self,
        peer: usize,
        request: &mut MPI_Request,
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let start = Instant::now();
        loop {
            // SAFETY: the request is live or null, and zeros are a valid status.
            unsafe {
                let (mut ended, mut status, mut bytes) = (0, mem::zeroed(), 0);
                call!(MPI_Test(request, &mut ended, &mut status))?;
                if ended != 0 {
                    call!(MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut bytes))?;
                    return Ok(bytes as usize);
                }
            }
            match (start.elapsed(), timeout) {
                (waited, Some(timeout)) if waited > timeout => {
                    let late = format!("rank {peer} did not answer within {timeout:?}");
                    self.abort(&self.failure.get().map_or(late, Error::to_string))
                }
                (waited, _) if waited > SPIN => thread::sleep(Duration::from_micros(100)),
                _ => thread::yield_now(),
            }
        }
    }

    /// Notes a failure, and takes back the memory of the requests that are still live. If MPI will
    /// not let go of it, the job has to end.
    fn give_up(&self, error: &Error, requests: &mut [(usize, MPI_Request)]) {
        _ = self.failure.set(error.clone());
        // SAFETY: it is a constant.
        let null = unsafe { ffi::RSMPI_REQUEST_NULL };
        for (peer, request) in requests.iter_mut().filter(|(_, request)| *request != null) {
            // SAFETY: the request is live.
            unsafe { ffi::MPI_Cancel(request) };
            _ = self.wait(*peer, request, Some(CANCEL_PATIENCE));
            if *request != null {
                self.abort(&error.to_string());
            }
        }
    }

    /// Ends every process of the job. MPI has no other way out once messages are left unmatched.
    pub(crate) fn abort(&self, reason: &str) -> ! {
        eprintln!("rank {} is ending the job: {reason}", self.place.rank);
        if check_running().is_ok() {
            // SAFETY: the communicator is live.
            unsafe { ffi::MPI_Abort(self.communicator.raw, 1) };
        }
        std::process::abort()
    }
}
