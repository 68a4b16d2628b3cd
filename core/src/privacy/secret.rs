//! The keys of the sampling and the noise: HMAC-SHA-256 derives them, and ChaCha20 expands them.

use core::fmt;

use chacha20::{ChaCha20Rng, rand_core::SeedableRng};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::Libraries;
use crate::{
    error::{Error, Result},
    federation::secure::Keyring,
};

/// What a private run's randomness comes from. Whoever knows it can take the noise and the masks away.
///
/// A board must have a true random generator for it. Under QEMU, the firmware reads the host's.
#[derive(Clone)]
pub struct Secret(pub(super) [u8; 32]);

impl Secret {
    /// One from `bytes` that nobody can guess, such as the system's random ones. Fails if there are fewer than 32.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        if bytes.len() < 32 {
            return Err(Error::invalid("a secret key needs at least 32 bytes, but this has {}")
                .numbers([bytes.len()]));
        }
        Ok(Self(Sha256::digest(bytes).into()))
    }

    /// An independent secret for each `purpose`.
    pub(super) fn derive(&self, purpose: &[impl bytemuck::Pod]) -> Self {
        // HMAC pads a key with zeros to a block.
        let mut block = [0; 64];
        block[..32].copy_from_slice(&self.0);
        let mac =
            Hmac::<Sha256>::new(&block.into()).chain_update(bytemuck::cast_slice::<_, u8>(purpose));
        Self(mac.finalize().into_bytes().into())
    }

    /// What one `session` of a worker makes its keys for secure sums from.
    pub(crate) fn keyring(&self, session: u64) -> Keyring {
        Keyring { secret: self.derive(b"secure").derive(&[session]).0, primitives: &Libraries }
    }

    /// An independent generator for each `stream`.
    pub(super) fn generator(&self, stream: u64) -> ChaCha20Rng {
        let mut generator = ChaCha20Rng::from_seed(self.0);
        generator.set_stream(stream);
        generator
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}
