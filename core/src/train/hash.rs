//! The fingerprint by which runs on different hosts are compared.

use core::fmt;

use sha2::{Digest, Sha256};

/// The SHA-256 of a model's weights as little-endian `f32`s in name order. It displays as hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WeightsHash(pub [u8; 32]);

impl WeightsHash {
    /// Hashes a flat vector. Every NaN counts as `0x7fc00000`, since targets make different ones.
    pub fn of(weights: &[f32]) -> Self {
        Self::of_pieces([weights])
    }

    /// The same for a vector that lies in several places, given in order.
    pub fn of_pieces<'a>(pieces: impl IntoIterator<Item = &'a [f32]>) -> Self {
        let mut hash = Sha256::new();
        for weight in pieces.into_iter().flatten() {
            let bits = if weight.is_nan() { 0x7fc0_0000 } else { weight.to_bits() };
            hash.update(bits.to_le_bytes());
        }
        Self(hash.finalize().into())
    }
}

impl fmt::Display for WeightsHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for WeightsHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
