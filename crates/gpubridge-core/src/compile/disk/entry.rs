//! What an entry is called, and what is in its file. `docs/cache.md` describes the format.

use std::fmt::Debug;

use sha2::{Digest, Sha256};

const MAGIC: &[u8; 8] = b"GPUBRDGE";
const FORMAT: u32 = 1;

/// The extensions of the files for binaries, and for the verdicts of probes.
pub(super) const KERNEL: &str = ".kernel";
pub(super) const VERDICT: &str = ".verdict";

/// The hash of all that a binary was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key([u8; 32]);

impl Key {
    /// The key for `text`, compiled in these `circumstances`. Their debug form has every field, and
    /// quotes every string, so a field that is added later cannot be left out.
    pub(crate) fn new(circumstances: &dyn Debug, text: &str) -> Self {
        let head = format!("{} {circumstances:?}\n", env!("CARGO_PKG_VERSION"));
        Self(Sha256::new().chain_update(head).chain_update(text).finalize().into())
    }

    pub(super) fn file_name(&self, extension: &str) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).chain([extension.into()]).collect()
    }

    fn header(&self, binary: &[u8]) -> Vec<u8> {
        let checksum = Sha256::new().chain_update(self.0).chain_update(binary).finalize();
        [&MAGIC[..], &FORMAT.to_le_bytes(), &checksum].concat()
    }

    /// The contents of the file for `binary`.
    pub(super) fn seal(&self, binary: &[u8]) -> Vec<u8> {
        [&self.header(binary), binary].concat()
    }

    /// The binary in a file, if that is whole, of this format and for this key.
    pub(super) fn unseal<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        let (header, binary) = file.split_at_checked(MAGIC.len() + 4 + 32)?;
        (header == self.header(binary)).then_some(binary)
    }
}

/// Whether some key has this file name.
pub(super) fn is_file_name(name: &str, extension: &str) -> bool {
    let is_digit = |c| matches!(c, b'0'..=b'9' | b'a'..=b'f');
    name.strip_suffix(extension).is_some_and(|hex| hex.len() == 64 && hex.bytes().all(is_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Other releases share the folder, so a change to these bytes needs a new `FORMAT`.
    #[test]
    fn format_1_is_as_documented() {
        let file = Key([7; 32]).seal(b"code");
        assert_eq!((&file[..12], &file[44..]), (&b"GPUBRDGE\x01\0\0\0"[..], &b"code"[..]));
        let checksum: String = file[12..44].iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(checksum, "c2f765f1b22678e14ce4ba9ccfdbbf51a734117dee95dd43f24ffa6e8abd3d37");
    }
}
