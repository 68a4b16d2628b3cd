//! A sparse sum's table of rows: slots in order of arrival, with hash chains through them.

use super::slices::Layout;
use crate::error::{Error, Result};

pub(super) const NONE: u32 = u32::MAX;

/// A [`Sparse`](super::Sparse) sum's bookkeeping for one row.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Row {
    pub(super) index: i64,
    /// The total weight of the gradients that had this row.
    pub(super) weight: f64,
    /// How many of its values in the gradient that is being added are still to come.
    pub(super) hits: u32,
    /// While adding, the spare row where those values gather, or `NONE` if there is only one. While
    /// sorting, where the row's values are.
    pub(super) place: u32,
    /// The first slot of the hash bucket that has this slot's number.
    bucket: u32,
    next: u32,
}

impl Row {
    /// An unused row, to fill an array with.
    pub const EMPTY: Self = Self { index: 0, weight: 0.0, hits: 0, place: 0, bucket: 0, next: 0 };
}

/// How much of a table is in use. Each method is given that table.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    /// The slots that are in the sum.
    pub(super) len: usize,
    /// Those, and the ones claimed for a gradient that has not been added yet.
    pub(super) claimed: usize,
    /// 0 if the chains have to be built again.
    buckets: usize,
}

impl Rows {
    pub(super) const EMPTY: Self = Self { len: 0, claimed: 0, buckets: 0 };

    /// Gives each of a gradient's indices a slot with no hits. An earlier claim that was never added lapses.
    pub(super) fn claim(&mut self, table: &mut [Row], gradient: &Layout) -> Result<()> {
        let (most, room) =
            (self.len.saturating_add(gradient.len()), table.len().min(NONE as usize));
        if self.claimed > self.len || self.buckets < most.min(room) {
            (self.buckets, self.claimed) = (most.saturating_mul(2).min(room), 0);
            table[..self.buckets].iter_mut().for_each(|row| row.bucket = NONE);
            (0..self.len).for_each(|_| self.link(table));
        }
        for position in 0..gradient.len() {
            let index = gradient.index(position);
            if let Some(row) = table.get_mut(self.find(table, index)) {
                row.hits = 0;
            } else if self.claimed < room {
                let row = &mut table[self.claimed];
                (row.index, row.weight, row.hits) = (index, 0.0, 0);
                self.link(table);
            } else {
                return Err(Error::exhausted("there is room for only {} rows").numbers([room]));
            }
        }
        Ok(())
    }

    /// Counts each row's hits, and numbers the rows that are repeated. Says how many those are.
    pub(super) fn count_hits(&self, table: &mut [Row], gradient: &Layout) -> usize {
        let mut repeated = 0;
        for position in 0..gradient.len() {
            let row = &mut table[self.find(table, gradient.index(position))];
            row.hits += 1;
            match row.hits {
                1 => row.place = NONE,
                2 => (row.place, repeated) = (repeated, repeated + 1),
                _ => {}
            }
        }
        repeated as usize
    }

    /// The slot of an index, or one past the table's end.
    pub(super) fn find(&self, table: &[Row], index: i64) -> usize {
        let mut slot = table[..self.buckets].get(self.bucket(index)).map_or(NONE, |row| row.bucket);
        while let Some(row) = table.get(slot as usize).filter(|row| row.index != index) {
            slot = row.next;
        }
        slot as usize
    }

    /// Sorts the rows by index, and calls `swap` so that their values follow.
    pub(super) fn sort(&mut self, table: &mut [Row], swap: &mut dyn FnMut(usize, usize)) {
        self.buckets = 0;
        let rows = &mut table[..self.len];
        (0..rows.len()).for_each(|slot| rows[slot].place = slot as u32);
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

    /// Claims the next slot for the index that is in it.
    fn link(&mut self, table: &mut [Row]) {
        let (slot, bucket) = (self.claimed, self.bucket(table[self.claimed].index));
        table[slot].next = core::mem::replace(&mut table[bucket].bucket, slot as u32);
        self.claimed += 1;
    }

    fn bucket(&self, index: i64) -> usize {
        let hash = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.buckets as u64) >> 32) as usize
    }
}
