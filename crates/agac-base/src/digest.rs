//! Content hashes, which decide whether stored work can be reused.

use serde::{Deserialize, Serialize};

const DIGEST_BYTES: usize = 16;

/// The first 128 bits of a BLAKE3 hash. Digests are stored, so what is hashed into one is part of
/// the store's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; DIGEST_BYTES]);

/// Builds a [`Digest`] from parts. Each part's length is hashed too, so `ab`+`c` differs from
/// `a`+`bc`.
#[derive(Clone, Default)]
pub struct DigestBuilder(blake3::Hasher);

impl DigestBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_part(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let bytes = bytes.as_ref();
        self.0.update(&(bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
        self
    }

    pub fn finish(&self) -> Digest {
        let mut digest = Digest::default();
        digest.0.copy_from_slice(&self.0.finalize().as_bytes()[..DIGEST_BYTES]);
        digest
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}
