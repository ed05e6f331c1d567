//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

use crate::array::Layout;
use crate::bindings::quote;
use crate::npy;

/// A file that is being written. Its errors name it.
pub(crate) struct Output<'a> {
    path: &'a Path,
    sink: Sink,
}

enum Sink {
    /// Replaces the file on [`Output::commit`].
    Atomic(AtomicWriteFile),
    /// A pipe or a device, which must not be replaced.
    Direct(File),
}

impl<'a> Output<'a> {
    pub(crate) fn create(path: &'a Path) -> Result<Self> {
        Ok(Self { path, sink: Sink::open(path).with_context(|| cannot_write(path))? })
    }

    /// A `.npy` file, ready for its elements.
    pub(crate) fn array(path: &'a Path, layout: &Layout) -> Result<Self> {
        let header = npy::header_for(layout).with_context(|| cannot_write(path))?;
        let mut output = Self::create(path)?;
        output.write(&header).map(|()| output)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.sink {
            Sink::Atomic(file) => file.write_all(bytes),
            Sink::Direct(file) => file.write_all(bytes),
        };
        written.with_context(|| cannot_write(self.path))
    }

    pub(crate) fn commit(self) -> Result<()> {
        match self.sink {
            Sink::Atomic(file) => file.commit().with_context(|| cannot_write(self.path)),
            Sink::Direct(_) => Ok(()),
        }
    }
}

impl Sink {
    fn open(path: &Path) -> io::Result<Self> {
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
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", quote(path.as_os_str()))
}
