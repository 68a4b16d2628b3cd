//! Bytes in a circle, addressed by how many were written before them.

use crate::{buffer::Buffer, kernel::SMALL};

pub(super) struct Ring<B> {
    buffer: B,
    /// The position of the oldest byte that is still held.
    pub(super) head: u64,
    /// The position that the next byte will have.
    pub(super) tail: u64,
    /// Where in the buffer the head is, which would otherwise take a division to find.
    start: usize,
}

impl<B> Ring<B> {
    #[inline(always)]
    pub(super) const fn new(buffer: B) -> Self {
        Self { buffer, head: 0, tail: 0, start: 0 }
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
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let start = self.locate(self.tail);
        self.tail += bytes.len() as u64;
        let (front, back) = self.buffer.as_mut().split_at_mut(start);
        // In one piece, a header is a single move.
        if !SMALL && bytes.len() <= back.len() {
            return back[..bytes.len()].copy_from_slice(bytes);
        }
        let (first, second) = bytes.split_at(bytes.len().min(back.len()));
        back[..first.len()].copy_from_slice(first);
        front[..second.len()].copy_from_slice(second);
    }

    /// Copies bytes that it holds, from `position` on.
    #[cfg_attr(not(target_os = "none"), inline(always))]
    pub(super) fn read(&self, position: u64, out: &mut [u8]) {
        let (front, back) = self.buffer.as_ref().split_at(self.locate(position));
        if !SMALL && out.len() <= back.len() {
            return out.copy_from_slice(&back[..out.len()]);
        }
        let (first, second) = out.split_at_mut(out.len().min(back.len()));
        first.copy_from_slice(&back[..first.len()]);
        second.copy_from_slice(&front[..second.len()]);
    }

    pub(super) fn free_before(&mut self, position: u64) {
        (self.start, self.head) = (self.locate(position), position);
    }

    /// Where in the buffer a position from the head to the tail is.
    fn locate(&self, position: u64) -> usize {
        let unwrapped = self.start + (position - self.head) as usize;
        unwrapped.checked_sub(self.capacity()).unwrap_or(unwrapped)
    }
}
