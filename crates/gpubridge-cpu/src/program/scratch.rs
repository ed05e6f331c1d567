//! The memory that generated code works in: its context, shared memory, local arrays and spills.

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "generated code reads it")] [u8; 64]);

/// One thread's.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    own: Vec<Line>,
    /// The address and the size of what is used instead.
    lent: (usize, usize),
}

impl Scratch {
    /// # Safety
    /// There are so many `bytes` at `address`, aligned to 64, which nothing else uses while this lives.
    pub(crate) unsafe fn lent(address: usize, bytes: usize) -> Self {
        Self { own: Vec::new(), lent: (address, bytes) }
    }

    /// So many bytes, aligned to 64, with any contents.
    #[allow(dead_code, reason = "only a JIT needs any")]
    pub(crate) fn get(&mut self, bytes: usize) -> *mut u8 {
        if bytes <= self.lent.1 {
            return self.lent.0 as *mut u8;
        }
        let lines = bytes.div_ceil(size_of::<Line>());
        self.own.resize(lines.max(self.own.len()), Line([0; 64]));
        self.own.as_mut_ptr().cast()
    }
}
