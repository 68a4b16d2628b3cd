//! How work is cut up: a batch's rows among replicas, and a gradient's elements among devices.

use core::ops::Range;

use crate::data::dataset::LINE;

/// A range cut into contiguous runs that differ by at most one, longer ones first.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    start: u32,
    pub(crate) len: u32,
    /// No run is empty, so this can be fewer than were asked for.
    pub(crate) parts: u32,
}

impl Cut {
    /// Needs a range that is not empty and at least one part.
    pub fn new(range: Range<u32>, parts: u32) -> Self {
        let len = range.end - range.start;
        Self { start: range.start, len, parts: parts.min(len) }
    }

    /// Each run, in order.
    pub fn runs(self) -> impl Iterator<Item = Range<u32>> {
        (0..self.parts).map(move |index| self.part(index))
    }

    pub(crate) fn part(self, index: u32) -> Range<u32> {
        let start = self.start + index * (self.len / self.parts) + index.min(self.len % self.parts);
        start..start + self.rows(index)
    }

    /// The length of a part.
    pub(crate) fn rows(&self, index: u32) -> u32 {
        self.len / self.parts + u32::from(index < self.len % self.parts)
    }
}

/// Which rows each replica has in each step. Nothing here depends on the devices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batches {
    pub(crate) rows: u32,
    /// At least 1 and at most `rows`.
    pub(crate) batch: u32,
    pub(crate) replicas: u32,
}

impl Batches {
    pub(crate) fn steps_per_epoch(self) -> u32 {
        self.rows.div_ceil(self.batch)
    }

    pub(crate) fn epoch(self, step: u32) -> u32 {
        step / self.steps_per_epoch()
    }

    /// The step's positions in its epoch's shuffle, cut among the replicas that have any.
    pub(crate) fn cut(self, step: u32) -> Cut {
        let start = step % self.steps_per_epoch() * self.batch;
        Cut::new(start..start + self.batch.min(self.rows - start), self.replicas)
    }
}

/// Less than this is quicker done than handed to another device.
const SMALLEST_SHARE: usize = 4096;

/// Elementwise work on the flat gradient, cut up so that every device can help.
pub(crate) struct Shares {
    /// Counted in cache lines.
    cut: Cut,
    len: usize,
    unclaimed: u64,
    unfinished: u32,
}

impl Shares {
    /// Cuts `0..len` for so many devices. There is always at least one share.
    pub(crate) fn new(len: usize, devices: u32) -> Self {
        let count = devices.min(u64::BITS).min(len.div_ceil(SMALLEST_SHARE).max(1) as u32);
        let cut = Cut::new(0..len.div_ceil(LINE).max(1) as u32, count);
        Self { cut, len, unclaimed: u64::MAX >> (u64::BITS - cut.parts), unfinished: cut.parts }
    }

    /// A device gets the same share in every step, which is then still in its cache. If that has
    /// gone it takes another, so a device that is slow to ask holds nobody up.
    pub(crate) fn claim(&mut self, device: u32) -> Option<Range<usize>> {
        let own = self.unclaimed.checked_shr(device).is_some_and(|bits| bits & 1 == 1);
        let index = if own { device } else { self.unclaimed.checked_ilog2()? };
        self.unclaimed &= !(1 << index);
        let lines = self.cut.part(index);
        Some(lines.start as usize * LINE..(lines.end as usize * LINE).min(self.len))
    }

    pub(crate) fn any_unclaimed(&self) -> bool {
        self.unclaimed != 0
    }

    pub(crate) fn finish_one(&mut self) {
        self.unfinished -= 1;
    }

    pub(crate) fn all_finished(&self) -> bool {
        self.unfinished == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn longer_runs_come_first_and_empty_replicas_sit_out() {
        let batches = Batches { rows: 12, batch: 10, replicas: 4 };
        let runs = |cut: Cut| cut.runs().collect::<Vec<_>>();
        assert_eq!(runs(batches.cut(0)), [0..3, 3..6, 6..8, 8..10]);
        assert_eq!(runs(batches.cut(3)), [10..11, 11..12]);
        assert_eq!(batches.epoch(3), 1);
    }
}
