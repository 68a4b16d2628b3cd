//! The reading side: each device's items in order, and barriers that wait for them.

use core::task::Poll;

use super::{HEADER_BYTES, ItemHeader, Outfeed};
use crate::{
    buffer::Buffer,
    error::{Error, Result},
    kernel::SMALL,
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

/// An item in the ring.
#[derive(Clone, Copy)]
struct Queued {
    header: ItemHeader,
    start: u64,
    /// Its size, with its header.
    bytes: usize,
}

impl Queued {
    /// The position of the next item.
    #[inline]
    fn end(self) -> u64 {
        self.start + self.bytes as u64
    }

    #[inline]
    fn words(self) -> usize {
        (self.bytes - HEADER_BYTES) / 4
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
    #[inline]
    pub(crate) fn item(self, buffer: &[f32]) -> Item<'_> {
        Item { device: self.device, consumer: self.consumer, words: &buffer[..self.words] }
    }
}

/// The receipts of items that were received together, and lie one after another in a buffer.
#[cfg(feature = "alloc")]
pub(crate) struct Run(heapless::Vec<Receipt, 64>);

#[cfg(feature = "alloc")]
impl Run {
    /// The items behind the first have no more than this part of the byte limit between them.
    const SHARE: usize = 64;

    pub(crate) fn items<'a>(&self, mut buffer: &'a [f32]) -> impl Iterator<Item = Item<'a>> {
        self.0.iter().map(move |receipt| {
            let item = receipt.item(buffer);
            buffer = &buffer[receipt.words..];
            item
        })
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
        #[cfg(feature = "alloc")]
        {
            self.barred = self.ring.tail;
        }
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
        let Some(oldest) = self.oldest(device) else { return Ok(None) };
        let (words, room) = (oldest.words(), buffer.len());
        let out = buffer.get_mut(..words).ok_or_else(|| {
            Error::exhausted("the item has {} elements, but the buffer has {}")
                .numbers([words, room])
        })?;
        self.lanes[device as usize].delivering = Some(oldest.start);
        let receipt = self.remove(oldest, out);
        self.free_received();
        Ok(Some(receipt))
    }

    /// Receives a device's oldest item, and small ones behind it. They are finished as one.
    #[cfg(feature = "alloc")]
    pub(crate) fn copy_run(&mut self, device: u32, buffer: &mut [f32]) -> Result<Option<Run>> {
        let Some(first) = self.copy_out(device, buffer)? else { return Ok(None) };
        let (mut run, mut rest) = (heapless::Vec::from_iter([first]), &mut buffer[first.words..]);
        // A barrier must not be made to wait for items that were sent after it.
        let is_barred = self.lanes[device as usize].delivering < Some(self.barred);
        let mut bytes = if is_barred { 0 } else { self.ring.capacity() / Run::SHARE };
        while !run.is_full()
            && let Some(next) = self.oldest(device)
            && let Some(left) = bytes.checked_sub(next.bytes)
            && let Some(out) = rest.split_off_mut(..next.words())
        {
            bytes = left;
            // There is room, as checked above.
            let _ = run.push(self.remove(next, out));
        }
        self.free_received();
        Ok(Some(Run(run)))
    }

    /// The next item that a device's reader is to receive.
    #[inline(always)]
    fn oldest(&self, device: u32) -> Option<Queued> {
        let lane = self.lanes.get(device as usize).filter(|lane| lane.queued > 0)?;
        let mut position = lane.cursor.max(self.ring.head);
        loop {
            match self.item_at(position) {
                item if item.header.device == device => return Some(item),
                item => position = item.end(),
            }
        }
    }

    /// Moves a device's oldest item into `out`, which has its length.
    #[inline(always)]
    fn remove(&mut self, item: Queued, out: &mut [f32]) -> Receipt {
        let ItemHeader { consumer, device } = item.header;
        self.ring.read(item.start + HEADER_BYTES as u64, bytemuck::cast_slice_mut(out));
        let consumer = &mut self.consumers[consumer as usize];
        consumer.counters.delivered += 1;
        let lane = &mut self.lanes[device as usize];
        lane.cursor = item.end();
        lane.queued -= 1;
        // That spares `free_received` a second look at it.
        if !SMALL && item.start == self.ring.head {
            self.ring.free_before(item.end());
            self.progress = true;
        }
        Receipt { device, consumer: consumer.id, words: out.len() }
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
            let item = self.item_at(self.ring.head);
            if self.lanes[item.header.device as usize].cursor < item.end() {
                break;
            }
            self.ring.free_before(item.end());
            self.progress = true;
        }
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn item_at(&self, start: u64) -> Queued {
        let mut header = ItemHeader::default();
        self.ring.read(start, bytemuck::bytes_of_mut(&mut header));
        Queued { header, start, bytes: self.consumers[header.consumer as usize].bytes }
    }
}
