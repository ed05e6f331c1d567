//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

pub(crate) enum Output {
    /// Replaces the file on [`Output::commit`].
    Atomic(AtomicWriteFile),
    /// A pipe or a device, which must not be replaced.
    Direct(File),
}

impl Output {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            return AtomicWriteFile::open(path).map(Self::Atomic);
        }
        // Opening it also refuses a directory, or a file that we may not write.
        let file = File::options().write(true).open(path)?;
        if file.metadata()?.is_file() {
            // A link stays one: its target is what gets replaced.
            AtomicWriteFile::open(fs::canonicalize(path)?).map(Self::Atomic)
        } else {
            Ok(Self::Direct(file))
        }
    }

    pub(crate) fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Atomic(file) => file,
            Self::Direct(file) => file,
        }
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        match self {
            Self::Atomic(file) => file.commit(),
            Self::Direct(_) => Ok(()),
        }
    }
}
