//! Which rows each replica has in each step. Nothing here depends on the devices.

use core::ops::Range;

/// A range cut into contiguous runs that differ by at most one, longer ones first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    start: u32,
    pub(crate) len: u32,
    /// No run is empty, so this can be fewer than were asked for.
    pub(crate) parts: u32,
}

impl Cut {
    /// Needs a range that is not empty and at least one part.
    pub(crate) fn new(range: Range<u32>, parts: u32) -> Self {
        let len = range.end - range.start;
        Self { start: range.start, len, parts: parts.min(len) }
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn longer_runs_come_first_and_empty_replicas_sit_out() {
        let batches = Batches { rows: 12, batch: 10, replicas: 4 };
        let runs = |cut: Cut| (0..cut.parts).map(|index| cut.part(index)).collect::<Vec<_>>();
        assert_eq!(runs(batches.cut(0)), [0..3, 3..6, 6..8, 8..10]);
        assert_eq!(runs(batches.cut(3)), [10..11, 11..12]);
        assert_eq!(batches.epoch(3), 1);
    }
}
