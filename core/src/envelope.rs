//! What every stored format has: a magic word, a version, a length and a checksum, around
//! little-endian 32-bit words. Nothing needs to be aligned, so flash can be read in place.

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

pub(crate) const HEAD: usize = 16;
pub(crate) const CHECKSUM: usize = 32;

/// A stored format, with its errors.
pub(crate) struct Envelope {
    pub(crate) magic: [u8; 4],
    pub(crate) version: u32,
    pub(crate) foreign: &'static str,
}

impl Envelope {
    /// The bytes that a body of so many words takes when sealed.
    pub(crate) const fn sealed_len(words: usize) -> usize {
        HEAD + 4 * words + CHECKSUM
    }

    /// Passes the sealed form of `body`, which has `words` words, to `write` in small pieces.
    pub(crate) fn seal<E>(
        &self,
        words: usize,
        mut body: impl Iterator<Item = u32>,
        mut write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut head, mut hash, mut piece) =
            (self.head(words).into_iter(), Sha256::new(), [[0; 4]; 64]);
        loop {
            let mut len = 0;
            while len < piece.len()
                && let Some(word) = head.next().or_else(|| body.next())
            {
                (piece[len], len) = (word.to_le_bytes(), len + 1);
            }
            if len == 0 {
                return write(&hash.finalize());
            }
            hash.update(piece[..len].as_flattened());
            write(piece[..len].as_flattened())?;
        }
    }

    /// The sealed form of `body`, which has `words` words.
    #[cfg(feature = "alloc")]
    pub(crate) fn sealed(
        &self,
        words: usize,
        body: impl Iterator<Item = u32>,
    ) -> alloc::vec::Vec<u8> {
        let mut bytes = alloc::vec::Vec::with_capacity(Self::sealed_len(words));
        let mut write = |word: u32| bytes.extend_from_slice(&word.to_le_bytes());
        self.head(words).iter().copied().for_each(&mut write);
        body.for_each(write);
        bytes.extend_from_slice(&checksum(&bytes));
        bytes
    }

    fn head(&self, words: usize) -> [u32; HEAD / 4] {
        let [low, high] = halves(Self::sealed_len(words) as u64);
        [u32::from_le_bytes(self.magic), self.version, low, high]
    }

    /// A word of the body, unverified, or 0 if the bytes are too few or not of this format.
    pub(crate) const fn peek(&self, bytes: &[u8], index: usize) -> u32 {
        match (bytes, bytes.split_at_checked(HEAD + 4 * index)) {
            (&[a, b, c, d, ..], Some((_, &[e, f, g, h, ..])))
                if u32::from_le_bytes([a, b, c, d]) == u32::from_le_bytes(self.magic) =>
            {
                u32::from_le_bytes([e, f, g, h])
            }
            _ => 0,
        }
    }

    /// Checks the magic word and, if the head is all there, the version.
    pub(crate) fn check_head(&self, bytes: &[u8]) -> Result<()> {
        if !bytes.starts_with(&self.magic) {
            return Err(Error::invalid(self.foreign));
        }
        let [_, version] = Words(bytes).record(0);
        if bytes.len() >= HEAD && version != self.version {
            return Err(Error::invalid(
                "the file has format version {}, but this release reads {}",
            )
            .numbers([version, self.version]));
        }
        Ok(())
    }

    /// The body, if it is whole. Bytes after the checksum are ignored, as erased flash follows it.
    pub(crate) fn open<'a>(&self, bytes: &'a [u8]) -> Result<Words<'a>> {
        self.check_head(bytes)?;
        let len = whole(Words(bytes).record(2)).max(Self::sealed_len(0) as u64);
        if len > bytes.len() as u64 {
            return Err(Error::invalid("the file is truncated: it has {} of {} bytes")
                .numbers([bytes.len() as u64, len]));
        }
        let (sealed, stored) = bytes[..len as usize].split_at(len as usize - CHECKSUM);
        if checksum(sealed) != *stored {
            return Err(Error::invalid("the file is damaged: its checksum does not match"));
        }
        Ok(Words(&sealed[HEAD..]))
    }

    /// The body of bytes that have been opened before, and whatever follows it.
    pub(crate) fn body(bytes: &[u8]) -> Words<'_> {
        Words(bytes.get(HEAD..).unwrap_or_default())
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM] {
    Sha256::digest(bytes).into()
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// Takes so many words off the front, if there are enough.
    pub(crate) fn split_off(&mut self, words: usize) -> Option<Self> {
        self.0.split_off(..words.checked_mul(4)?).map(Self)
    }

    /// Reads as many `f32`s as both sides have.
    pub(crate) fn copy_to(self, out: &mut [f32]) {
        out.iter_mut().zip(self.iter(0)).for_each(|(out, word)| *out = f32::from_bits(word));
    }

    pub(crate) fn len(self) -> usize {
        self.0.len() / 4
    }

    /// The words from `start` on.
    pub(crate) fn iter(self, start: usize) -> impl Iterator<Item = u32> + 'a {
        self.0
            .as_chunks()
            .0
            .get(start..)
            .unwrap_or_default()
            .iter()
            .map(|&word| u32::from_le_bytes(word))
    }

    /// `N` words from `start` on. Those past the end are zeros.
    pub(crate) fn record<const N: usize>(self, start: usize) -> [u32; N] {
        let mut record = [0; N];
        record.iter_mut().zip(self.iter(start)).for_each(|(to, word)| *to = word);
        record
    }
}

pub(crate) fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

pub(crate) fn whole([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
