//! What keeps a failure from becoming a hang.
//!
//! In each call, every pair of ranks that it involves holds the same three-step conversation:
//!
//! 1. Both send an opening [`Note`]: what the call is, and how many elements go each way. If the two
//!    do not fit together, both see that, and their conversation ends here.
//! 2. They trade the chunks that the notes announced. A rank that has failed keeps to the schedule,
//!    but sends empty chunks, which tells the receiver that it has failed too.
//! 3. Both send a closing note, with the failure if there was one.
//!
//! A rank that leaves sends everyone a last note, which takes the place of its next opening one. So
//! every message is matched whatever happens, and the ranks can go on after an error.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpubridge_core::{Error, Result};

use crate::link::Link;

/// Small enough for any MPI to send without waiting for the receiver.
const NOTE_BYTES: usize = 1024;

/// Stands for any number of elements.
pub(crate) const ANY: usize = usize::MAX;

/// The elements that a call moves between this rank and one other.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub(crate) sends: usize,
    pub(crate) expects: usize,
}

#[derive(Clone, Default)]
struct Note {
    leaving: bool,
    terms: Terms,
    /// The rank that failed, in which case the text says why. Otherwise it describes the call.
    culprit: Option<usize>,
    text: Arc<str>,
}

impl Note {
    const HEADER: usize = 4 * size_of::<u64>();

    fn of(failure: Option<&Error>, own_rank: usize) -> Self {
        let (culprit, text) = match failure {
            None => return Self::default(),
            Some(Error::Rank { rank, message }) => (*rank, message.clone()),
            Some(own) => (own_rank, own.to_string().into()),
        };
        Self { culprit: Some(culprit), text, ..Self::default() }
    }

    fn failure(&self) -> Option<Error> {
        self.culprit.map(|rank| Error::Rank { rank, message: self.text.clone() })
    }

    fn encode(&self) -> Vec<u8> {
        let Terms { sends, expects } = self.terms;
        let header = [self.leaving.into(), sends, expects, self.culprit.unwrap_or(ANY)];
        let text = &self.text[..self.text.floor_char_boundary(NOTE_BYTES - Self::HEADER)];
        header.iter().flat_map(|&word| (word as u64).to_le_bytes()).chain(text.bytes()).collect()
    }

    fn decode(bytes: &[u8]) -> Self {
        let (header, text) = bytes.split_at(Self::HEADER);
        let word = |at: usize| u64::from_le_bytes(header.as_chunks().0[at]) as usize;
        Self {
            leaving: word(0) != 0,
            terms: Terms { sends: word(1), expects: word(2) },
            culprit: Some(word(3)).filter(|&rank| rank != ANY),
            text: String::from_utf8_lossy(text).into(),
        }
    }
}

/// This rank's side of all its conversations.
pub(crate) struct Peers {
    pub(crate) link: Link,
    /// Why each rank that has left did so.
    gone: BTreeMap<usize, Error>,
    /// How the last call ended. If this rank now leaves, that is most likely why.
    last_failure: Option<Error>,
    in_a_call: bool,
}

impl Peers {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, gone: BTreeMap::new(), last_failure: None, in_a_call: false }
    }

    /// Sends these notes, and receives one from each of `senders`.
    fn confer(&mut self, notes: &[(usize, Note)], senders: &[usize]) -> Result<Vec<Note>> {
        let encoded: Vec<_> = notes.iter().map(|(rank, note)| (*rank, note.encode())).collect();
        let mut rooms = vec![[0; NOTE_BYTES]; senders.len()];
        let lengths = self.link.trade(
            encoded.iter().map(|(rank, bytes)| (*rank, &bytes[..])),
            senders.iter().zip(&mut rooms).map(|(&rank, room)| (rank, &mut room[..])),
        )?;
        let notes = rooms.iter().zip(lengths).map(|(room, len)| Note::decode(&room[..len]));
        let notes: Vec<_> = notes.collect();
        for (&rank, note) in senders.iter().zip(&notes).filter(|(_, note)| note.leaving) {
            let left = Error::Rank { rank, message: "it left the job before this call".into() };
            self.gone.insert(rank, note.failure().unwrap_or(left));
        }
        Ok(notes)
    }

    fn check_settled(&self) {
        if self.in_a_call {
            self.link.abort("it panicked in the middle of a call");
        }
    }

    /// Opens a call with these ranks. `what` describes all that they must agree on.
    pub(crate) fn open(&mut self, what: &str, mut terms: BTreeMap<usize, Terms>) -> Call<'_> {
        self.check_settled();
        self.in_a_call = true;
        let mut failure = terms.keys().find_map(|rank| self.gone.get(rank).cloned());
        terms.retain(|rank, _| !self.gone.contains_key(rank));

        let text: Arc<str> = what.into();
        let note = |terms| Note { terms, text: text.clone(), ..Note::default() };
        let notes: Vec<_> = terms.iter().map(|(&rank, &terms)| (rank, note(terms))).collect();
        let answers = self.confer(&notes, &Vec::from_iter(terms.keys().copied()));
        let answers =
            answers.inspect_err(|error| failure = Some(error.clone())).unwrap_or_default();

        let (own, mut agreed) = (self.link.place.rank, BTreeMap::new());
        for ((rank, ours), theirs) in notes.iter().zip(&answers) {
            let left = self.gone.get(rank).cloned();
            match left.or_else(|| mismatch([(own, ours), (*rank, theirs)])) {
                Some(error) => failure = failure.or(Some(error)),
                None => _ = agreed.insert(*rank, theirs.terms.sends),
            }
        }
        Call { peers: self, agreed, failure, starved: false }
    }
}

/// Why two opening notes do not fit together. Both ranks come to the same answer.
fn mismatch([(a, first), (b, second)]: [(usize, &Note); 2]) -> Option<Error> {
    let counts = |(from, sender): (usize, &Note), (to, receiver): (usize, &Note)| {
        let (sent, expected) = (sender.terms.sends, receiver.terms.expects);
        (expected != ANY && sent != expected)
            .then(|| format!("rank {from} sends {sent} elements, but rank {to} expects {expected}"))
    };
    let (one, other) = (&first.text, &second.text);
    let calls = (one != other).then(|| format!("rank {a} is in {one}, but rank {b} in {other}"));
    let counts = || counts((a, first), (b, second)).or_else(|| counts((b, second), (a, first)));
    calls.or_else(counts).map(Error::invalid)
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.check_settled();
        let (own, size) = (self.link.place.rank, self.link.place.size);
        let panic = std::thread::panicking().then(|| Error::invalid("it panicked"));
        let note =
            Note { leaving: true, ..Note::of(panic.or(self.last_failure.take()).as_ref(), own) };
        let mut notes: Vec<_> = (0..size).map(|rank| (rank, note.clone())).collect();
        // Calls that others opened in the meantime are answered by that note, and need only taking in.
        while !notes.is_empty() || self.gone.len() < size {
            let present: Vec<_> = (0..size).filter(|rank| !self.gone.contains_key(rank)).collect();
            if self.confer(&std::mem::take(&mut notes), &present).is_err() {
                // Either MPI has ended, or the others cannot be told and would wait for ever.
                if let Some(error) = self.link.failure.get().filter(|_| size > 1) {
                    self.link.abort(&error.to_string());
                }
                return;
            }
        }
    }
}

/// A call between its opening and closing notes. Nothing may return early from one.
#[must_use]
pub(crate) struct Call<'a> {
    peers: &'a mut Peers,
    /// The ranks whose notes fitted, and how many elements each sends here.
    agreed: BTreeMap<usize, usize>,
    /// The first failure known here.
    failure: Option<Error>,
    /// Whether an empty chunk has told of a failure, whose cause a closing note will bring.
    starved: bool,
}

impl Call<'_> {
    /// How many elements a rank sends here.
    pub(crate) fn announced(&self, rank: usize) -> usize {
        self.agreed.get(&rank).copied().unwrap_or(0)
    }

    /// Does some of this rank's own work, unless the call has failed. If the work fails, so does it.
    pub(crate) fn attempt<R>(&mut self, work: impl FnOnce() -> Result<R>) -> Option<R> {
        if self.failure.is_some() || self.starved {
            return None;
        }
        work().map_err(|error| self.failure = Some(error)).ok()
    }

    /// Trades one round of chunks, none of which is meant to be empty.
    pub(crate) fn trade<'b>(
        &mut self,
        sends: impl IntoIterator<Item = (usize, &'b [u8])>,
        receives: impl IntoIterator<Item = (usize, &'b mut [u8])>,
    ) {
        let lengths = self.peers.link.trade(
            sends.into_iter().filter(|(rank, _)| self.agreed.contains_key(rank)),
            receives.into_iter().filter(|(rank, _)| self.agreed.contains_key(rank)),
        );
        match lengths {
            Ok(lengths) => self.starved |= lengths.contains(&0),
            Err(error) => self.failure = Some(error),
        }
    }

    /// Whether all has gone well so far.
    pub(crate) fn is_sound(&self) -> bool {
        self.failure.is_none() && !self.starved
    }

    /// Gives this rank's own failure, else the first of another's.
    pub(crate) fn close(self) -> Result<()> {
        let Self { peers, agreed, failure, starved } = self;
        let ranks: Vec<_> = agreed.into_keys().collect();
        let note = Note::of(failure.as_ref(), peers.link.place.rank);
        let notes: Vec<_> = ranks.iter().map(|&rank| (rank, note.clone())).collect();
        let answers = peers.confer(&notes, &ranks);
        // The rank that starved this one may itself have been starved, by one that we never met.
        let unknown = || starved.then(|| Error::invalid("another rank failed, and sent no data"));
        let theirs = || answers.map_or_else(Some, |notes| notes.iter().find_map(Note::failure));
        let failure = failure.or_else(theirs).or_else(unknown);
        (peers.in_a_call, peers.last_failure) = (false, failure.clone());
        failure.map_or(Ok(()), Err)
    }
}
