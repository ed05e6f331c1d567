//! Replaces the JIT on processors that it does not support, where kernels are interpreted.

use std::{fmt, io, ops::Range};

use gpubridge_abstractions::Activity;
use gpubridge_ir::{Fault, Kernel};

use crate::invocation::{Invocation, Scratch};
use crate::target::Target;

/// Nothing here asks for executable memory, so nothing is denied.
pub(crate) fn denial() -> Option<io::Error> {
    None
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Variant {}

impl Variant {
    pub(crate) fn lanes(self) -> [u32; 2] {
        match self {}
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

pub(crate) struct Candidates {
    pub(crate) variants: Vec<Variant>,
    pub(crate) is_regular: bool,
}

#[derive(Debug)]
pub(crate) enum Code {}

impl Code {
    pub(crate) fn compile_first(
        _: &Kernel,
        target: Target,
        _: impl FnOnce(&mut Vec<Variant>),
    ) -> io::Result<(Self, Candidates)> {
        Err(io::Error::other(format!("this build has no JIT for {}", target.isa)))
    }

    pub(crate) fn compile(_: &Kernel, _: Target, variant: Variant) -> io::Result<Self> {
        match variant {}
    }

    pub(crate) fn listing(&self, _: &Kernel) -> String {
        match *self {}
    }

    pub(crate) fn activity(&self, _: &Kernel) -> Option<Activity> {
        match *self {}
    }

    pub(crate) fn size(&self) -> usize {
        match *self {}
    }

    pub(crate) fn scratch_bytes(&self, _: &Kernel) -> usize {
        match *self {}
    }

    pub(crate) unsafe fn run(
        &self,
        _: &Kernel,
        _: &Invocation<'_>,
        _: Range<u64>,
        _: &mut Scratch,
    ) -> Result<(), Fault> {
        match *self {}
    }
}
