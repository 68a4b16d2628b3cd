//! Elementwise work on the flat gradient, cut up so that every device can help.

use core::ops::Range;

use crate::{data::dataset::LINE, train::batches::Cut};

/// Less than this is quicker done than handed to another device.
const SMALLEST: usize = 4096;

pub(super) struct Shares {
    /// Counted in cache lines.
    cut: Cut,
    len: usize,
    unclaimed: u64,
    unfinished: u32,
}

impl Shares {
    /// Cuts `0..len` for so many devices. There is always at least one share.
    pub(super) fn new(len: usize, devices: u32) -> Self {
        let count = devices.min(u64::BITS).min(len.div_ceil(SMALLEST).max(1) as u32);
        let cut = Cut::new(0..len.div_ceil(LINE).max(1) as u32, count);
        Self { cut, len, unclaimed: u64::MAX >> (u64::BITS - cut.parts), unfinished: cut.parts }
    }

    /// A device gets the same share in every step, which is then still in its cache. If that has
    /// gone it takes another, so a device that is slow to ask holds nobody up.
    pub(super) fn claim(&mut self, device: u32) -> Option<Range<usize>> {
        let own = self.unclaimed.checked_shr(device).is_some_and(|bits| bits & 1 == 1);
        let index = if own { device } else { self.unclaimed.checked_ilog2()? };
        self.unclaimed &= !(1 << index);
        let lines = self.cut.part(index);
        Some(lines.start as usize * LINE..(lines.end as usize * LINE).min(self.len))
    }

    pub(super) fn any_unclaimed(&self) -> bool {
        self.unclaimed != 0
    }

    pub(super) fn finish_one(&mut self) {
        self.unfinished -= 1;
    }

    pub(super) fn all_finished(&self) -> bool {
        self.unfinished == 0
    }
}
