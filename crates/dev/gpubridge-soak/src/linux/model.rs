//! What a buffer would hold if every operation ran at once, in the order in which it was enqueued.

use std::ops::Range;

use gpubridge_core::{Error, Result};

/// What reading an element gives. Work has the worst fate of all that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Value,
    /// The value, or an error: a token races with the work that it cancels.
    Either,
    Error,
}

#[derive(Clone, Debug)]
pub(super) struct Model {
    pub(super) values: Vec<u32>,
    fates: Vec<Fate>,
}

impl Model {
    pub(super) fn new(values: Vec<u32>, fate: Fate) -> Self {
        Self { fates: vec![fate; values.len()], values }
    }

    pub(super) fn fate(&self) -> Fate {
        self.fates.iter().copied().max().unwrap_or(Fate::Value)
    }

    pub(super) fn slice(&self, range: &Range<usize>) -> Self {
        Self { values: self.values[range.clone()].into(), fates: self.fates[range.clone()].into() }
    }

    /// The result of an element-wise operation, whose own fate is `fate`.
    pub(super) fn map(&self, fate: Fate, mut each: impl FnMut(usize, u32) -> u32) -> Self {
        let values = self.values.iter().enumerate().map(|(i, &value)| each(i, value));
        Self::new(values.collect(), self.fate().max(fate))
    }

    pub(super) fn overwrite(&mut self, start: usize, new: &Self) {
        self.values[start..][..new.values.len()].copy_from_slice(&new.values);
        self.fates[start..][..new.fates.len()].copy_from_slice(&new.fates);
    }

    /// Panics unless `got` is something that reading it may give, and says whether that was an error.
    #[track_caller]
    pub(super) fn check(&self, got: Result<Vec<u32>>) -> bool {
        match (got, self.fate()) {
            (Ok(values), Fate::Value | Fate::Either) if values == self.values => false,
            (Err(Error::Cancelled | Error::OutOfBounds { .. }), Fate::Either | Fate::Error) => true,
            (got, fate) => panic!("got {got:?}, but the model has {fate:?} and {:?}", self.values),
        }
    }
}
