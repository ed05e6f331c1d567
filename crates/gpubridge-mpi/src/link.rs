//! All that touches MPI: starting it, trading messages of bytes, and ending it.

use std::marker::PhantomData;
use std::thread;
use std::time::{Duration, Instant};

use gpubridge_core::{Error, Result};
use mpi::collective::SystemOperation;
use mpi::environment::{self, Threading, Universe};
use mpi::request::{self, Request, Scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Source};

use crate::Place;

/// A wait that has lasted this long sleeps between polls, and leaves the core to others.
const SPIN: Duration = Duration::from_millis(5);

/// Messages between two ranks arrive in order, so none needs a tag.
pub(crate) struct Link {
    /// A duplicate of the world, so that the program's own messages never match ours.
    communicator: SimpleCommunicator,
    /// Ends MPI, if we started it. It is dropped after the communicator.
    _universe: Option<Universe>,
    /// MPI is called only by the thread that started it.
    _thread: PhantomData<*const ()>,
    timeout: Option<Duration>,
    pub(crate) place: Place,
}

impl Link {
    pub(crate) fn open(timeout: Option<Duration>) -> Result<Self> {
        if environment::is_finalized() {
            return Err(Error::unavailable("MPI", "it has ended, and a process can start it once"));
        }
        let universe = mpi::initialize_with_threading(Threading::Funneled);
        let communicator = SimpleCommunicator::world().duplicate();
        let machine = communicator.split_shared(communicator.rank());
        let place = Place {
            rank: communicator.rank() as usize,
            size: communicator.size() as usize,
            local_rank: machine.rank() as usize,
            local_size: machine.size() as usize,
        };
        let _universe = universe.map(|(universe, _)| universe);
        Ok(Self { communicator, _universe, _thread: PhantomData, timeout, place })
    }

    /// The least of the values that the ranks give.
    pub(crate) fn least(&self, value: usize) -> usize {
        let mut least = value;
        self.communicator.all_reduce_into(&value, &mut least, SystemOperation::min());
        least
    }

    /// Sends and receives a message for each entry, all at once, and gives the received lengths.
    pub(crate) fn trade<'a>(
        &self,
        sends: impl IntoIterator<Item = (usize, &'a [u8])>,
        receives: impl IntoIterator<Item = (usize, &'a mut [u8])>,
    ) -> Vec<usize> {
        let process = |rank: usize| self.communicator.process_at_rank(rank as i32);
        request::scope(|scope| {
            let receives: Vec<_> = (receives.into_iter())
                .map(|(rank, room)| (rank, process(rank).immediate_receive_into(scope, room)))
                .collect();
            let sends: Vec<_> = (sends.into_iter())
                .map(|(rank, bytes)| (rank, process(rank).immediate_send(scope, bytes)))
                .collect();
            let received = receives.into_iter().map(|(rank, request)| {
                self.wait(rank, request).count(u8::equivalent_datatype()) as usize
            });
            let lengths = received.collect();
            sends.into_iter().for_each(|(rank, request)| _ = self.wait(rank, request));
            lengths
        })
    }

    fn wait<'a>(
        &self,
        peer: usize,
        mut request: Request<'a, [u8], impl Scope<'a>>,
    ) -> mpi::point_to_point::Status {
        let start = Instant::now();
        loop {
            match request.test() {
                Ok(status) => return status,
                Err(pending) => request = pending,
            }
            match (start.elapsed(), self.timeout) {
                (waited, Some(timeout)) if waited > timeout => {
                    self.abort(&format!("rank {peer} did not answer within {timeout:?}"))
                }
                (waited, _) if waited > SPIN => thread::sleep(Duration::from_micros(100)),
                _ => thread::yield_now(),
            }
        }
    }

    /// Ends every process of the job. MPI has no other way out once messages are left unmatched.
    pub(crate) fn abort(&self, reason: &str) -> ! {
        eprintln!("rank {} is ending the job: {reason}", self.place.rank);
        self.communicator.abort(1)
    }
}
