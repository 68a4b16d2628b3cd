//! Bytes in a circle, addressed by how many were written before them.

use crate::buffer::Buffer;

pub(super) struct Ring<B> {
    buffer: B,
    /// The position of the oldest byte that is still held.
    pub(super) head: u64,
    /// The position that the next byte will have.
    pub(super) tail: u64,
}

impl<B> Ring<B> {
    pub(super) const fn new(buffer: B) -> Self {
        Self { buffer, head: 0, tail: 0 }
    }

    pub(super) fn len(&self) -> usize {
        (self.tail - self.head) as usize
    }
}

impl<B: Buffer<Element = u8>> Ring<B> {
    pub(super) fn capacity(&self) -> usize {
        self.buffer.as_ref().len()
    }

    /// Appends `bytes`, for which there must be room.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (start, before_wrap) = self.locate(self.tail, bytes.len());
        let (first, second) = bytes.split_at(before_wrap);
        self.buffer.as_mut()[start..][..first.len()].copy_from_slice(first);
        self.buffer.as_mut()[..second.len()].copy_from_slice(second);
        self.tail += bytes.len() as u64;
    }

    pub(super) fn read(&self, position: u64, out: &mut [u8]) {
        let (start, before_wrap) = self.locate(position, out.len());
        let (first, second) = out.split_at_mut(before_wrap);
        first.copy_from_slice(&self.buffer.as_ref()[start..][..first.len()]);
        second.copy_from_slice(&self.buffer.as_ref()[..second.len()]);
    }

    fn locate(&self, position: u64, len: usize) -> (usize, usize) {
        let start = position.checked_rem(self.capacity() as u64).unwrap_or(0) as usize;
        (start, len.min(self.capacity() - start))
    }
}
