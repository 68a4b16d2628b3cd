//! A checkpoint's slot in flash, and how to find one in a copy of that flash.
//!
//! The region is two equal slots, each of whole erase blocks, within the flash's first 4 GiB. A slot's
//! first 8 bytes are its number and that number's complement, which are written last. From byte 256 it has
//! a checkpoint, in its envelope.
//!
//! The latest is the one with the higher number, modulo 2^32, whose checksum matches. A slot that cannot
//! be read counts as empty. The flash's read and write sizes must divide 256.

use super::{Checkpoint, checkpoint::ENVELOPE};
use crate::envelope::Words;

/// A slot's first page holds only its number, and the checkpoint follows.
pub(crate) const PAGE: usize = 256;

/// The number in a slot's first `bytes`. An erase only sets bits and a write only clears them, so half
/// of either cannot leave another number beside its complement.
pub(super) fn number(bytes: &[u8]) -> Option<u32> {
    let [number, complement] = Words::of(bytes).record(0);
    (number == !complement).then_some(number)
}

pub(super) fn is_later(number: u32, than: u32) -> bool {
    number.wrapping_sub(than).cast_signed() > 0
}

impl<'a> Checkpoint<'a> {
    /// The bytes from the start of the latest whole checkpoint in a copy of a device's flash, if it has
    /// one. The copy may have more than the checkpoints' region, or only one of its slots.
    pub fn find_in_flash(flash: &'a [u8]) -> Option<&'a [u8]> {
        /// Each is read in full.
        const MOST_SLOTS: usize = 8;
        let starts = (PAGE..flash.len()).filter(|&at| flash[at..].starts_with(&ENVELOPE.magic));
        let slots = starts.filter_map(|at| Some((number(&flash[at - PAGE..])?, &flash[at..])));
        let whole = slots.take(MOST_SLOTS).filter(|(_, bytes)| ENVELOPE.open(bytes).is_ok());
        whole.reduce(|one, other| if is_later(other.0, one.0) { other } else { one }).map(|it| it.1)
    }
}
