//! The consumers that items can be sent to, each with the arrays that its items have.

use core::ops::Range;

use super::{HEADER_BYTES, WhenFull};
use crate::{
    error::{Error, Result},
    table::{Fixed, Table, Tables},
    tensor::TensorType,
};

/// What has become of one consumer's items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// Those that were queued.
    pub queued: u64,
    /// Those that a reader has received.
    pub delivered: u64,
    /// Those that were dropped because the outfeed was full.
    pub dropped: u64,
}

pub(super) struct Consumer {
    pub(super) id: u32,
    arrays: Range<usize>,
    /// The size of an item, with its header.
    pub(super) bytes: usize,
    pub(super) when_full: WhenFull,
    pub(super) counters: Counters,
}

pub(super) struct Consumers<S: Tables> {
    pub(super) list: S::Of<Consumer>,
    arrays: S::Of<TensorType>,
}

impl<const N: usize> Consumers<Fixed<N>> {
    pub(super) const fn new() -> Self {
        Self { list: heapless::Vec::new(), arrays: heapless::Vec::new() }
    }
}

impl<S: Tables> Consumers<S> {
    #[inline(always)]
    pub(super) fn sized_for(arrays: usize) -> Self {
        Self { list: Table::sized_for(arrays), arrays: Table::sized_for(arrays) }
    }

    pub(super) fn heap_bytes(arrays: usize) -> usize {
        S::heap_bytes::<Consumer>(arrays) + S::heap_bytes::<TensorType>(arrays)
    }

    pub(super) fn find(&self, id: u32) -> Result<usize> {
        let index = self.list.iter().position(|consumer| consumer.id == id);
        index.ok_or_else(|| Error::invalid("consumer {} is not registered").numbers([id]))
    }

    pub(super) fn arrays(&self, index: usize) -> &[TensorType] {
        &self.arrays[self.list[index].arrays.clone()]
    }

    pub(super) fn register(
        &mut self,
        id: u32,
        arrays: &[TensorType],
        when_full: WhenFull,
        limit: usize,
    ) -> Result<()> {
        if id == 0 {
            return Err(Error::invalid("consumer 0 is reserved for shutdown"));
        }
        if let Ok(index) = self.find(id) {
            if self.arrays(index) == arrays && self.list[index].when_full == when_full {
                return Ok(());
            }
            return Err(
                Error::invalid("consumer {} is already registered differently").numbers([id])
            );
        }
        let bytes = arrays.iter().try_fold(HEADER_BYTES, |bytes, ty| {
            ty.shape.len().map(|len| bytes.saturating_add(len.saturating_mul(4)))
        })?;
        if bytes > limit {
            return Err(Error::exhausted("an item of {} bytes can never fit in an outfeed of {}")
                .numbers([bytes, limit]));
        }
        let range = self.arrays.len()..self.arrays.len() + arrays.len();
        let consumer =
            Consumer { id, arrays: range, bytes, when_full, counters: Counters::default() };
        let end = consumer.arrays.end;
        if end > self.arrays.capacity() || self.list.try_push(consumer).is_err() {
            return Err(Error::exhausted("the outfeed has room for {} consumers with {} arrays")
                .numbers([self.list.capacity(), self.arrays.capacity()]));
        }
        for &ty in arrays {
            // There is room, as checked above.
            let _ = self.arrays.try_push(ty);
        }
        Ok(())
    }
}
