//! A sparse sum's table of rows: slots in order of arrival, with hash chains through them.

use crate::{
    buffer::Buffer,
    error::{Error, Result},
};

const NONE: u32 = u32::MAX;

/// A [`Sparse`](super::Sparse) sum's bookkeeping for one row.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Row {
    pub(super) index: i64,
    /// The total weight of the gradients that had this row.
    pub(super) weight: f64,
    /// How many of its values in the gradient that is being added are still to come.
    pub(super) hits: u32,
    /// Where those values gather while adding, and where the row's values are while sorting.
    pub(super) place: u32,
    /// The first slot of the hash bucket that has this slot's number.
    bucket: u32,
    next: u32,
}

impl Row {
    /// An unused row, to fill an array with.
    pub const EMPTY: Self = Self { index: 0, weight: 0.0, hits: 0, place: 0, bucket: 0, next: 0 };
}

#[derive(Clone, Debug)]
pub(super) struct Rows<R> {
    pub(super) table: R,
    /// The slots that are in the sum.
    pub(super) len: usize,
    /// Those, and the ones claimed for a gradient that has not been added yet.
    pub(super) claimed: usize,
    /// 0 if the chains have to be built again.
    buckets: usize,
}

impl<R> Rows<R> {
    pub(super) const fn new(table: R) -> Self {
        Self { table, len: 0, claimed: 0, buckets: 0 }
    }

    pub(super) fn clear(&mut self) {
        (self.len, self.claimed, self.buckets) = (0, 0, 0);
    }
}

impl<R: Buffer<Element = Row>> Rows<R> {
    pub(super) fn used(&self) -> &[Row] {
        &self.table.as_ref()[..self.len]
    }

    pub(super) fn at(&mut self, slot: usize) -> &mut Row {
        &mut self.table.as_mut()[slot]
    }

    /// Gives each of `indices` a slot with no hits. An earlier claim that was never added lapses.
    pub(super) fn claim(&mut self, indices: impl ExactSizeIterator<Item = i64>) -> Result<()> {
        let most = self.len.saturating_add(indices.len());
        if self.table.as_ref().len() < most {
            // Doubling keeps rebuilds rare. Fewer will do if some indices are known or repeated.
            self.table.make_room(most.saturating_mul(2));
        }
        let room = self.table.as_ref().len().min(NONE as usize);
        if self.claimed > self.len || self.buckets < most.min(room) {
            self.rebuild(most.saturating_mul(2).min(room));
        }
        for index in indices {
            if let Some(slot) = self.find(index) {
                self.at(slot).hits = 0;
            } else if self.claimed < room {
                let row = self.at(self.claimed);
                (row.index, row.weight, row.hits) = (index, 0.0, 0);
                self.link(self.claimed);
                self.claimed += 1;
            } else {
                return Err(Error::exhausted("there is room for only {} rows").numbers([room]));
            }
        }
        Ok(())
    }

    pub(super) fn find(&self, index: i64) -> Option<usize> {
        let table = self.table.as_ref();
        let mut slot = table[..self.buckets].get(self.bucket(index))?.bucket as usize;
        while table.get(slot)?.index != index {
            slot = table[slot].next as usize;
        }
        Some(slot)
    }

    /// Sorts the rows by index, and calls `swap` so that their values follow.
    pub(super) fn sort(&mut self, mut swap: impl FnMut(usize, usize)) {
        self.buckets = 0;
        let rows = &mut self.table.as_mut()[..self.len];
        rows.iter_mut().zip(0..).for_each(|(row, slot)| row.place = slot);
        rows.sort_unstable_by_key(|row| row.index);
        for start in 0..rows.len() {
            let mut slot = start;
            loop {
                let from = core::mem::replace(&mut rows[slot].place, NONE);
                if from == NONE || from as usize == start {
                    break;
                }
                swap(slot, from as usize);
                slot = from as usize;
            }
        }
    }

    fn rebuild(&mut self, buckets: usize) {
        (self.buckets, self.claimed) = (buckets, self.len);
        self.table.as_mut()[..buckets].iter_mut().for_each(|row| row.bucket = NONE);
        (0..self.len).for_each(|slot| self.link(slot));
    }

    fn link(&mut self, slot: usize) {
        let bucket = self.bucket(self.table.as_ref()[slot].index);
        self.at(slot).next = core::mem::replace(&mut self.at(bucket).bucket, slot as u32);
    }

    fn bucket(&self, index: i64) -> usize {
        let hash = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.buckets as u64) >> 32) as usize
    }
}
