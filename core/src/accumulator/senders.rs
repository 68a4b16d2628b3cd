//! Who has contributed to the round, and who is expected to: two bits for each sender.

use crate::{
    error::{Error, Result},
    table::{Fixed, Table, Tables},
};

/// Thirty-two senders.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    seen: u32,
    present: u32,
}

pub(super) struct Senders<S: Tables> {
    groups: S::Of<Group>,
    /// Senders below this are expected even if they have never been seen.
    pub(super) roster: u32,
}

impl<const N: usize> Senders<Fixed<N>> {
    pub(super) const fn new() -> Self {
        Self { groups: heapless::Vec::new(), roster: 0 }
    }
}

impl<S: Tables> Senders<S> {
    #[inline(always)]
    pub(super) fn sized_for(senders: usize) -> Self {
        Self { groups: Table::sized_for(senders.div_ceil(32)), roster: 0 }
    }

    pub(super) fn heap_bytes(senders: usize) -> usize {
        S::heap_bytes::<Group>(senders.div_ceil(32))
    }

    /// Marks `sender` as present, and says whether that is news.
    pub(super) fn arrive(&mut self, sender: u32) -> Result<bool> {
        if !self.groups.extend_to(sender as usize / 32 + 1, Group::default) {
            return Err(Error::exhausted("sender {} is too large: there is room for {} senders")
                .numbers([u64::from(sender), self.groups.capacity() as u64 * 32]));
        }
        let (group, bit) = self.locate(sender);
        let news = group.present & bit == 0;
        group.present |= bit;
        Ok(news)
    }

    /// Undoes [`Senders::arrive`].
    pub(super) fn leave(&mut self, sender: u32) {
        let (group, bit) = self.locate(sender);
        group.present &= !bit;
    }

    /// Marks a sender that has arrived before as present, and expects it from now on.
    pub(super) fn record(&mut self, sender: u32) {
        let (group, bit) = self.locate(sender);
        group.present |= bit;
        group.seen |= bit;
    }

    pub(super) fn start_round(&mut self) {
        self.groups.iter_mut().for_each(|group| group.present = 0);
    }

    pub(super) fn missing(&self) -> impl Iterator<Item = u32> + '_ {
        let room = self.groups.capacity().saturating_mul(32);
        let end = (self.groups.len().saturating_mul(32)).max(room.min(self.roster as usize));
        (0..end).map(|sender| sender as u32).filter(|&sender| {
            let group = self.groups.get(sender as usize / 32).copied().unwrap_or_default();
            let bit = 1 << (sender % 32);
            (sender < self.roster || group.seen & bit != 0) && group.present & bit == 0
        })
    }

    fn locate(&mut self, sender: u32) -> (&mut Group, u32) {
        (&mut self.groups[sender as usize / 32], 1 << (sender % 32))
    }
}
