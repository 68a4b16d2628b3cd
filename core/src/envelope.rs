//! What every stored format has: a magic word, a version, a length and a checksum, around
//! little-endian 32-bit words. Nothing needs to be aligned, so flash can be read in place.
//!
//! ```text
//! version 1   head | body |                               checksum
//! later       head | body | sections | the sections' length | checksum
//! ```
//!
//! A format grows in two ways. A section adds something beside the body, and a reader skips those
//! that it does not know, unless they are marked as required. Each format numbers its own tags.
//! A new version changes the body itself.
//!
//! A writer uses the lowest version that holds its content, so older releases read all that they can.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;
use core::ops::Range;

use sha2::{Digest, Sha256};

use crate::error::{Error, Message, Result};

/// The bytes before the body: the magic word, the version and the length of the whole.
pub(crate) const HEAD: usize = 16;
pub(crate) const CHECKSUM: usize = 32;
/// The bit of a section's tag that forbids a reader to skip it.
pub(crate) const REQUIRED: u32 = 1 << 31;
/// The first version that has sections.
const SECTIONED: u32 = 2;

/// A stored format.
pub(crate) struct Envelope {
    pub(crate) magic: [u8; 4],
    /// This release reads every version from 1 to this one.
    pub(crate) newest: u32,
    /// The tags of the sections that this release reads.
    pub(crate) tags: &'static [u32],
    /// The error for another magic word.
    pub(crate) foreign: Message,
    /// The error for another version, which is given that one and `newest`.
    pub(crate) unreadable: Message,
}

/// The sizes of a file, which its head needs before any of its content is written.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    /// The lowest version that can hold it.
    pub(crate) version: u32,
    pub(crate) body_len: usize,
    pub(crate) sections_len: usize,
}

impl Outline {
    /// So many words of a version 1 body, and no sections.
    pub(crate) const fn plain(body_len: usize) -> Self {
        Self { version: 1, body_len, sections_len: 0 }
    }

    /// Makes room after the body for a tag, the length `len`, and so many words.
    pub(crate) fn with_section(self, len: usize) -> Self {
        let sections_len = self.sections_len + 2 + len;
        Self { version: self.version.max(SECTIONED), sections_len, ..self }
    }

    /// The bytes that it takes when sealed.
    pub(crate) fn sealed_len(self) -> usize {
        let words = self.body_len + self.sections_len + usize::from(self.version >= SECTIONED);
        HEAD + 4 * words + CHECKSUM
    }
}

/// Passes a file on in small pieces, as it is given the words of the body and of the sections.
pub(crate) struct Sealer<W> {
    outline: Outline,
    hash: Sha256,
    write: W,
}

impl<E, W: FnMut(&[u8]) -> Result<(), E>> Sealer<W> {
    pub(crate) fn words(&mut self, words: &[u32]) -> Result<(), E> {
        let mut buffer = [[0; 4]; 64];
        for words in words.chunks(buffer.len()) {
            for (bytes, word) in buffer.iter_mut().zip(words) {
                *bytes = word.to_le_bytes();
            }
            let piece = buffer[..words.len()].as_flattened();
            self.hash.update(piece);
            (self.write)(piece)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), E> {
        if self.outline.version >= SECTIONED {
            self.words(&[self.outline.sections_len as u32])?;
        }
        (self.write)(&self.hash.finalize_reset())
    }
}

/// A file whose checksum matches.
#[derive(Clone, Debug)]
pub(crate) struct Opened<'a> {
    pub(crate) body: Words<'a>,
    /// The body and all that follows it, but for the checksum.
    pub(crate) content: Words<'a>,
    pub(crate) sections: Sections,
}

/// The words of a file after its head, in memory or on a device that can fail.
pub(crate) trait Source {
    /// Fills `words` with those from `start` on.
    fn read(&mut self, start: usize, words: &mut [u32]) -> Result<()>;

    fn words<const N: usize>(&mut self, start: usize) -> Result<[u32; N]> {
        let mut words = [0; N];
        self.read(start, &mut words).map(|()| words)
    }
}

impl Source for Words<'_> {
    fn read(&mut self, start: usize, words: &mut [u32]) -> Result<()> {
        words.iter_mut().zip(self.iter(start)).for_each(|(to, word)| *to = word);
        Ok(())
    }
}

/// Where a file's sections are among the words of its [`Source`]. Each is a tag, a length and so many
/// words.
#[derive(Clone, Debug)]
pub(crate) struct Sections(Range<usize>);

impl Sections {
    /// The body is all that comes before them.
    pub(crate) fn body_len(&self) -> usize {
        self.0.start
    }

    /// Where the words of the first section with `tag` are.
    pub(crate) fn find(
        mut self,
        tag: u32,
        source: &mut impl Source,
    ) -> Result<Option<Range<usize>>> {
        while let Some((found, words)) = self.next(source)? {
            if found == tag {
                return Ok(Some(words));
            }
        }
        Ok(None)
    }

    fn next(&mut self, source: &mut impl Source) -> Result<Option<(u32, Range<usize>)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let [tag, len] = source.words(self.0.start)?;
        let start = self.0.start + 2;
        self.0.start = start.saturating_add(len as usize);
        if self.0.start > self.0.end { Err(uneven()) } else { Ok(Some((tag, start..self.0.start))) }
    }
}

fn uneven() -> Error {
    Error::invalid("the file's sections do not add up to its length")
}

impl Envelope {
    /// Passes a file to `write`. `content` gives its words: the body's, and then the sections'.
    pub(crate) fn seal<E, W: FnMut(&[u8]) -> Result<(), E>>(
        &self,
        outline: Outline,
        write: W,
        content: impl FnOnce(&mut Sealer<W>) -> Result<(), E>,
    ) -> Result<(), E> {
        let [low, high] = halves(outline.sealed_len() as u64);
        let mut sealer = Sealer { outline, hash: Sha256::new(), write };
        sealer.words(&[u32::from_le_bytes(self.magic), outline.version, low, high])?;
        content(&mut sealer)?;
        sealer.finish()
    }

    /// The file whose body and sections are `content`.
    #[cfg(feature = "alloc")]
    pub(crate) fn sealed(&self, outline: Outline, content: impl Iterator<Item = u32>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(outline.sealed_len());
        let append = |piece: &[u8]| {
            bytes.extend_from_slice(piece);
            Ok::<_, core::convert::Infallible>(())
        };
        let Ok(()) = self.seal(outline, append, |sealer| sealer.words(&Vec::from_iter(content)));
        bytes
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

    /// Verifies a file. Bytes after the checksum are ignored, as erased flash follows it.
    pub(crate) fn open<'a>(&self, bytes: &'a [u8]) -> Result<Opened<'a>> {
        let version = self.version(bytes)?;
        let len = whole(Words(bytes).record(2)).max((HEAD + CHECKSUM) as u64);
        if len > bytes.len() as u64 {
            return Err(Error::invalid("the file is truncated: it has {} of {} bytes")
                .numbers([bytes.len() as u64, len]));
        }
        let (sealed, checksum) = bytes[..len as usize].split_at(len as usize - CHECKSUM);
        if Sha256::digest(sealed)[..] != *checksum {
            return Err(Error::invalid("the file is damaged: its checksum does not match"));
        }
        let mut content = Self::body(sealed);
        let sections = self.sections(version, content.len(), &mut content)?;
        let body = Words(&content.0[..4 * sections.body_len()]);
        Ok(Opened { body, content, sections })
    }

    /// Checks the magic word and, if the head is all there, the version, which it gives.
    pub(crate) fn version(&self, bytes: &[u8]) -> Result<u32> {
        if !bytes.starts_with(&self.magic) {
            return Err(self.foreign.invalid());
        }
        let version = Words(bytes).get(1);
        if bytes.len() >= HEAD && !(1..=self.newest).contains(&version) {
            return Err(self.unreadable.invalid().numbers([version, self.newest]));
        }
        Ok(version)
    }

    /// Finds and checks the sections among the `len` words between a head and a checksum.
    pub(crate) fn sections(
        &self,
        version: u32,
        len: usize,
        source: &mut impl Source,
    ) -> Result<Sections> {
        if version < SECTIONED {
            return Ok(Sections(len..len));
        }
        let end = len.checked_sub(1).ok_or_else(uneven)?;
        let [sections_len] = source.words(end)?;
        let start = end.checked_sub(sections_len as usize).ok_or_else(uneven)?;
        let mut unread = Sections(start..end);
        while let Some((tag, _)) = unread.next(source)? {
            if tag & REQUIRED != 0 && !self.tags.contains(&tag) {
                let message = "the file needs a later release, which reads its section {}";
                return Err(Error::invalid(message).numbers([tag & !REQUIRED]));
            }
        }
        Ok(Sections(start..end))
    }

    /// The body of bytes that have been opened before, and whatever follows it.
    pub(crate) fn body(bytes: &[u8]) -> Words<'_> {
        Words(bytes.get(HEAD..).unwrap_or_default())
    }
}

/// Little-endian words at any alignment.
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

    /// The words in `range`, or none if it is past the end.
    pub(crate) fn part(self, range: Range<usize>) -> Self {
        Self(self.0.as_chunks::<4>().0.get(range).unwrap_or_default().as_flattened())
    }

    /// The word at `index`, or 0 past the end.
    pub(crate) fn get(self, index: usize) -> u32 {
        self.iter(index).next().unwrap_or(0)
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

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use std::string::ToString;

    use super::*;

    const FORMAT: Envelope = Envelope {
        magic: *b"TEST",
        newest: 3,
        tags: &[1, REQUIRED | 2],
        foreign: Message::new("foreign"),
        unreadable: Message::new("version {} of {}"),
    };

    /// Each section has its tag and its length.
    fn file(version: u32, sections: &[&[u32]]) -> Vec<u8> {
        let plain = Outline { version, ..Outline::plain(2) };
        let outline = sections.iter().fold(plain, |it, words| it.with_section(words.len() - 2));
        FORMAT.sealed(outline, [7, 8].into_iter().chain(sections.concat()))
    }

    #[test]
    fn a_file_has_the_lowest_version_that_holds_it() {
        let section: [&[u32]; _] = [&[1, 0]];
        for (asked, sections, written) in
            [(1, &[][..], 1), (1, &section, 2), (2, &[], 2), (3, &section, 3)]
        {
            let bytes = file(asked, sections);
            let opened = FORMAT.open(&bytes).unwrap();
            assert_eq!(
                (FORMAT.version(&bytes).unwrap(), opened.body.iter(0).collect()),
                (written, Vec::from([7, 8]))
            );
        }
        assert_eq!(FORMAT.open(&file(0, &[])).unwrap_err().to_string(), "version 0 of 3");
        assert_eq!(FORMAT.open(&file(4, &[])).unwrap_err().to_string(), "version 4 of 3");
    }

    #[test]
    fn an_unknown_section_is_skipped_unless_it_is_required() {
        let known = &[REQUIRED | 2, 2, 4, 5];
        let bytes = file(1, &[&[9, 3, REQUIRED | 2, 1, 6], known]);
        let Opened { mut content, sections, .. } = FORMAT.open(&bytes).unwrap();
        assert_eq!(sections.clone().find(REQUIRED | 2, &mut content).unwrap(), Some(9..11));
        assert_eq!(content.record(9), [4, 5]);
        assert_eq!(sections.find(1, &mut content).unwrap(), None);

        let bytes = file(1, &[known, &[REQUIRED | 9, 0]]);
        let error = FORMAT.open(&bytes).unwrap_err().to_string();
        assert_eq!(error, "the file needs a later release, which reads its section 9");
    }

    #[test]
    fn sections_must_add_up() {
        for words in [&[][..], &[1], &[0, 1], &[1, 1, 2], &[1, u32::MAX, 2], &[1, 0, 0, 3]] {
            let bytes = Vec::from_iter(words.iter().copied().flat_map(u32::to_le_bytes));
            let error = FORMAT.sections(2, words.len(), &mut Words(&bytes)).unwrap_err();
            assert_eq!(error.to_string(), "the file's sections do not add up to its length");
        }
    }
}
