//! The reading side: each device's items in order, and barriers that wait for them.

use core::task::Poll;

use super::{HEADER_BYTES, ItemHeader, Outfeed};
use crate::{
    buffer::Buffer,
    error::{Error, Result},
    table::Tables,
    tensor::{TensorType, View},
};

/// An item that has been copied into the reader's buffer: its arrays, one after another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Item<'a> {
    /// The device that sent it.
    pub device: u32,
    /// The consumer that it is for.
    pub consumer: u32,
    words: &'a [f32],
}

impl<'a> Item<'a> {
    /// Every element, read as `f32`. Only those of `f32` arrays mean anything.
    pub fn as_f32(&self) -> &'a [f32] {
        self.words
    }

    /// Every element, read as `i32`. Only those of `i32` arrays mean anything.
    pub fn as_i32(&self) -> &'a [i32] {
        bytemuck::cast_slice(self.words)
    }

    /// The arrays, given the types that their consumer was registered with. One that the item is
    /// too short for is `InvalidArgument`.
    pub fn views(&self, types: &[TensorType]) -> impl Iterator<Item = Result<View<'a>>> {
        let mut rest = self.words;
        types.iter().map(move |&ty| {
            let words = rest.split_off(..ty.shape.len()?);
            let words = words.ok_or_else(|| Error::invalid("the item has fewer elements"))?;
            View::from_words(ty, words)
        })
    }
}

/// An item without the borrow of the buffer.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    device: u32,
    consumer: u32,
    words: usize,
}

impl Receipt {
    pub(crate) fn item(self, buffer: &[f32]) -> Item<'_> {
        Item { device: self.device, consumer: self.consumer, words: &buffer[..self.words] }
    }
}

/// Stands for everything that had been sent when it was made.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Barrier(u64);

impl<B, S: Tables> Outfeed<B, S> {
    /// Reports that the reader has finished with the item it last received from `device`. An error
    /// does not stop delivery: the next barrier reports the last one.
    pub fn finish(&mut self, device: u32, outcome: Result<()>) {
        if let Some(lane) = self.lanes.get_mut(device as usize) {
            self.progress |= lane.delivering.take().is_some();
        }
        if let Err(error) = outcome {
            self.failure = Some(error.at(device, None));
        }
    }

    /// A barrier behind every item that has been sent so far.
    pub fn barrier(&mut self) -> Barrier {
        self.awaited = self.ring.tail;
        Barrier(self.ring.tail)
    }

    /// Ready when the readers have finished with every item before the barrier. It then gives the
    /// last error that a reader reported, once.
    pub fn poll_barrier(&mut self, barrier: Barrier) -> Poll<Result<()>> {
        if !self.delivered_before(barrier.0) {
            return Poll::Pending;
        }
        Poll::Ready(self.failure.take().map_or(Ok(()), Err))
    }

    /// The elements in the largest item that any consumer has, which a reader needs room for.
    pub fn largest_item(&self) -> usize {
        let sizes = self.consumers.iter().map(|consumer| consumer.bytes - HEADER_BYTES);
        sizes.max().unwrap_or(0) / 4
    }

    /// The devices that have items waiting.
    pub fn senders(&self) -> impl Iterator<Item = u32> + '_ {
        (0..).zip(self.lanes.iter()).filter(|(_, lane)| lane.queued > 0).map(|(device, _)| device)
    }

    pub(crate) fn has_items(&self, device: u32) -> bool {
        self.lanes.get(device as usize).is_some_and(|lane| lane.queued > 0)
    }

    /// The devices whose readers have something to learn: an item, or that no more will come.
    pub(crate) fn active(&self) -> impl Iterator<Item = u32> + '_ {
        let lanes = (0..).zip(self.lanes.iter());
        lanes.filter(|(_, lane)| lane.queued > 0 || lane.ended).map(|(device, _)| device)
    }

    pub(crate) fn take_progress(&mut self) -> bool {
        core::mem::take(&mut self.progress)
    }
}

impl<B: Buffer<Element = u8>, S: Tables> Outfeed<B, S> {
    /// Copies the oldest item from `device` into `buffer`, and frees its bytes. This also finishes
    /// the device's previous item, if [`Outfeed::finish`] has not.
    ///
    /// Fails with `ResourceExhausted`, and keeps the item, if `buffer` is too short for it.
    pub fn receive<'a>(&mut self, device: u32, buffer: &'a mut [f32]) -> Result<Option<Item<'a>>> {
        Ok(self.copy_out(device, buffer)?.map(|receipt| receipt.item(buffer)))
    }

    pub(crate) fn copy_out(&mut self, device: u32, buffer: &mut [f32]) -> Result<Option<Receipt>> {
        self.finish(device, Ok(()));
        if !self.has_items(device) {
            return Ok(None);
        }
        let mut position = self.lanes[device as usize].cursor.max(self.ring.head);
        let (header, end) = loop {
            match self.item_at(position) {
                (header, end) if header.device == device => break (header, end),
                (_, end) => position = end,
            }
        };
        let consumer = &mut self.consumers[header.consumer as usize];
        let (words, room) = ((consumer.bytes - HEADER_BYTES) / 4, buffer.len());
        let out = buffer.get_mut(..words).ok_or_else(|| {
            Error::exhausted("the item has {} elements, but the buffer has {}")
                .numbers([words, room])
        })?;
        self.ring.read(position + HEADER_BYTES as u64, bytemuck::cast_slice_mut(out));
        consumer.counters.delivered += 1;
        let receipt = Receipt { device, consumer: consumer.id, words };
        let lane = &mut self.lanes[device as usize];
        lane.cursor = end;
        lane.queued -= 1;
        lane.delivering = Some(position);
        self.free_received();
        Ok(Some(receipt))
    }

    /// Whether a reader should stop letting items gather: someone is held up, or soon will be.
    pub(crate) fn is_urgent(&self) -> bool {
        self.shut_down
            || self.ring.head < self.awaited
            || self.ring.len() > self.ring.capacity() / 2
    }

    /// Bytes are freed from the oldest on, so an item that is still waiting holds those behind it.
    fn free_received(&mut self) {
        while self.ring.head < self.ring.tail {
            let (ItemHeader { device, .. }, end) = self.item_at(self.ring.head);
            if self.lanes[device as usize].cursor < end {
                break;
            }
            (self.ring.head, self.progress) = (end, true);
        }
    }

    /// An item's header, and the position of the next item.
    fn item_at(&self, position: u64) -> (ItemHeader, u64) {
        let mut header = ItemHeader::default();
        self.ring.read(position, bytemuck::bytes_of_mut(&mut header));
        (header, position + self.consumers[header.consumer as usize].bytes as u64)
    }
}
