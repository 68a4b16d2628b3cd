//! A slice that several devices use at once, locked range by range.
//!
//! The weights are read whole by every replica and then written in shares by every device, which
//! no safe type can express. The coordinator never asks for a conflict; this checks that it does not.

#![expect(unsafe_code, reason = "this is a lock")]

use core::{cell::RefCell, marker::PhantomData, ops::Range, ptr::NonNull};

use embassy_sync::blocking_mutex::Mutex;

use super::RawMutex;
use crate::{
    error::{Code, Error, Result},
    pool::{Id, Pool},
    table::Tables,
    train::{Claim, Slices},
};

/// The `f32`s that a block on the heap may have to skip, to start on a cache line.
const SLACK: usize = 15;

pub(super) struct Block<'a, M: RawMutex, S: Tables> {
    start: NonNull<f32>,
    len: usize,
    claims: Mutex<M, RefCell<Pool<Claim, S, 0>>>,
    borrow: PhantomData<&'a mut [f32]>,
    /// Owns the memory if it is not borrowed. It is not touched while the block lives.
    #[cfg(feature = "alloc")]
    owned: alloc::vec::Vec<f32>,
}

// SAFETY: a block is the only way to its memory, like the `&mut [f32]` or `Vec` it was made from.
unsafe impl<M: RawMutex + Send, S: Tables> Send for Block<'_, M, S> {}
// SAFETY: threads reach the memory only through leases, which `M` keeps from conflicting.
unsafe impl<M: RawMutex + Sync, S: Tables> Sync for Block<'_, M, S> {}

impl<'a, M: RawMutex, S: Tables> Block<'a, M, S> {
    pub(super) fn borrowed(memory: &'a mut [f32], leases: usize) -> Self {
        Self {
            len: memory.len(),
            start: NonNull::from(memory).cast(),
            claims: Mutex::new(RefCell::new(Pool::sized_for(leases, 0))),
            borrow: PhantomData,
            #[cfg(feature = "alloc")]
            owned: alloc::vec::Vec::new(),
        }
    }

    /// Zeros on the heap, starting on a cache line. The system need not provide a page until it is used.
    #[cfg(feature = "alloc")]
    pub(super) fn allocate(len: usize, leases: usize) -> Result<Self> {
        let refused = || Error::exhausted("could not allocate {} bytes").numbers([len as u64 * 4]);
        let mut owned = bytemuck::try_zeroed_vec::<f32>(len + SLACK).map_err(|()| refused())?;
        // Moving a `Vec` leaves its elements, and pointers from `as_mut_ptr`, as they were.
        let first = owned.as_mut_ptr();
        let start = first.wrapping_add(first.align_offset(64).min(SLACK));
        let start = NonNull::new(start).ok_or_else(refused)?;
        Ok(Self { start, len, owned, ..Self::borrowed(&mut [], leases) })
    }

    /// The first `len` elements, in the memory that it had allocated, unless it was borrowed.
    #[cfg(feature = "alloc")]
    pub(super) fn into_start(self, len: usize) -> Option<alloc::vec::Vec<f32>> {
        let mut owned = Some(self.owned).filter(|owned| !owned.is_empty())?;
        let skipped = (self.start.addr().get() - owned.as_ptr().addr()) / 4;
        owned.copy_within(skipped..skipped + len, 0);
        owned.truncate(len);
        owned.shrink_to_fit();
        Some(owned)
    }

    pub(super) fn heap_bytes(leases: usize) -> usize {
        Pool::<Claim, S, 0>::heap_bytes(leases, 0) + S::heap_bytes::<f32>(SLACK)
    }

    pub(super) fn lease(&self, claim: Claim) -> Result<Lease<'_, 'a, M, S>> {
        let Claim { read, writes: [a, b, c] } = &claim;
        let inside =
            [read, a, b, c].iter().all(|range| range.start <= range.end && range.end <= self.len);
        let apart = [(read, a), (read, b), (read, c), (a, b), (a, c), (b, c)]
            .iter()
            .all(|(x, y)| !overlap(x, y));
        if !(inside && apart) {
            return Err(Error::new(Code::Internal, "a task's memory does not fit in the block"));
        }
        let id = self.claims.lock(|claims| {
            let mut claims = claims.borrow_mut();
            let conflicts = |held| writes_into(held, &claim) || writes_into(&claim, held);
            if claims.values().any(conflicts) {
                return None;
            }
            claims.insert(claim.clone()).ok()
        });
        let id = id.ok_or_else(|| Error::new(Code::Busy, "a device is using the memory"))?;
        Ok(Lease { block: self, claim, id })
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn writes_into(writer: &Claim, other: &Claim) -> bool {
    let used = || other.writes.iter().chain([&other.read]);
    writer.writes.iter().any(|written| used().any(|range| overlap(written, range)))
}

pub(super) struct Lease<'b, 'a, M: RawMutex, S: Tables> {
    block: &'b Block<'a, M, S>,
    claim: Claim,
    id: Id,
}

impl<M: RawMutex, S: Tables> Lease<'_, '_, M, S> {
    pub(super) fn slices(&mut self) -> Slices<'_> {
        let Claim { read, writes } = &self.claim;
        // SAFETY: `lease` checked that these ranges are inside the block, that they do not overlap
        // each other, and that no other lease writes to any or reads those that are written. That
        // holds until this lease is dropped, and the slices borrow it exclusively.
        unsafe {
            let slice = |range: &Range<usize>| {
                NonNull::slice_from_raw_parts(self.block.start.add(range.start), range.len())
            };
            Slices {
                read: slice(read).as_ref(),
                writes: writes.each_ref().map(|range| slice(range).as_mut()),
            }
        }
    }
}

impl<M: RawMutex, S: Tables> Drop for Lease<'_, '_, M, S> {
    fn drop(&mut self) {
        self.block.claims.lock(|claims| claims.borrow_mut().remove(self.id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{sync::NoopRawMutex, table::Fixed};

    #[test]
    fn only_readers_share_a_range() {
        let mut memory = [0.0; 10];
        let block = Block::<NoopRawMutex, Fixed<4>>::borrowed(&mut memory, 4);
        let lease = |read, write| block.lease(Claim { read, writes: [0..0, write, 0..0] });
        let code = |read, write| lease(read, write).err().map(|error| error.code());
        let mut first = lease(0..4, 4..6).unwrap();
        first.slices().writes[1].fill(7.0);
        assert_eq!(code(0..4, 6..10), None);
        for (read, write) in [(5..6, 8..9), (8..9, 3..4), (8..9, 5..7)] {
            assert_eq!(code(read, write), Some(Code::Busy));
        }
        for (read, write) in [(6..8, 7..9), (6..8, 9..11)] {
            assert_eq!(code(read, write), Some(Code::Internal));
        }
        drop(first);
        assert_eq!(lease(3..7, 0..0).unwrap().slices().read, [0.0, 7.0, 7.0, 0.0]);
    }
}
