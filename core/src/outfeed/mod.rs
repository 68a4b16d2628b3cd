//! Carries values out of running programs, in a fixed number of bytes.
//!
//! Devices send *items*, each for a *consumer*: a number above 0 that has been registered with the
//! types of its arrays. Each device's items are delivered one at a time, in the order they were sent,
//! whatever their consumers. Devices are not ordered against each other.
//!
//! ```
//! use tallygrad_core::{Shape, TensorType, View, outfeed::{Outfeed, Sent, WhenFull}};
//!
//! let mut outfeed = Outfeed::new([0; 256]);
//! outfeed.register(1, &[TensorType::f32(Shape::SCALAR)], WhenFull::Stall)?;
//! assert_eq!(outfeed.send(0, 1, &[View::f32(Shape::SCALAR, &[0.25])?])?, Sent::Queued);
//!
//! let mut buffer = [0.0; 1];
//! let item = outfeed.receive(0, &mut buffer)?.expect("one item was sent");
//! assert_eq!(item.as_f32(), [0.25]);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```
//!
//! # The limit
//!
//! All devices share the bytes, and the limit is hard. An item takes [`HEADER_BYTES`], and 4 for each
//! element. When there is no room, the consumer's [`WhenFull`] decides.
//!
//! Bytes are freed when an item is received, before its callback runs, and from the oldest item on. A
//! device whose reader stalls therefore holds up the others in the end. Give it an outfeed of its own
//! if that matters.
//!
//! # States
//!
//! ```text
//!        shut_down             everything has been delivered
//! Open -------------> Draining -----------------------------> Closed
//!
//! An item:  send --+--> queued -- receive --> being delivered -- finish --> delivered
//!                  +--> stalled: send it again
//!                  +--> dropped and counted
//! ```

mod frame;
mod receive;
mod ring;

use core::{fmt, ops::Range};

use self::ring::Ring;
pub use self::{
    frame::{Framed, write_frame},
    receive::{Barrier, Item},
};
use crate::{
    buffer::Buffer,
    error::{Code, Error, Result, Subject},
    table::{Fixed, Table, Tables},
    tensor::{TensorType, View},
};

/// The bytes that each item takes besides its arrays.
pub const HEADER_BYTES: usize = 8;

/// What happens to a consumer's item when the outfeed has no room for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum WhenFull {
    /// The producer waits. Nothing is lost.
    #[default]
    Stall,
    /// The item is dropped and counted.
    Drop,
}

/// What became of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "a stalled item has to be sent again"]
pub enum Sent {
    /// It will be delivered.
    Queued,
    /// There was no room, and its consumer prefers dropping.
    Dropped,
    /// There was no room. Send it again when something has been received.
    Stalled,
}

/// What an outfeed is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum State {
    /// It accepts items.
    Open,
    /// It has been shut down, and is still delivering what was sent before.
    Draining,
    /// It has been shut down, and everything has been delivered.
    Closed,
}

/// Where an executable sends its items: an outfeed, seen from one device.
pub trait Sink {
    /// As [`Outfeed::send`].
    fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> Result<Sent>;
}

/// The sink of a host that has no reader: it drops every item.
#[derive(Clone, Copy, Debug)]
pub struct Discard;

impl Sink for Discard {
    fn send(&mut self, _: u32, _: &[View<'_>]) -> Result<Sent> {
        Ok(Sent::Dropped)
    }
}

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

struct Consumer {
    id: u32,
    /// Its part of the outfeed's.
    arrays: Range<usize>,
    /// The size of an item, with its header.
    bytes: usize,
    when_full: WhenFull,
    counters: Counters,
}

/// One device's place in the ring, which holds all devices' items in the order they were sent.
#[derive(Clone, Copy, Default)]
struct Lane {
    /// This device's items before here have been received.
    cursor: u64,
    queued: usize,
    /// The position of the item that the reader is still working on.
    delivering: Option<u64>,
    /// Whether the device has sent its last frame.
    ended: bool,
}

/// What comes before an item's arrays in the ring.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ItemHeader {
    /// The consumer's index, and not its id.
    consumer: u32,
    device: u32,
}

/// A queue of items from any number of devices, which never holds more bytes than `B` has.
///
/// `Fixed<N>` tables hold `N` devices, `N` consumers, and `N` arrays between those consumers.
pub struct Outfeed<B, S: Tables = Fixed<4>> {
    ring: Ring<B>,
    consumers: S::Of<Consumer>,
    /// Those of every consumer.
    arrays: S::Of<TensorType>,
    lanes: S::Of<Lane>,
    shut_down: bool,
    /// Someone is waiting for the bytes before here to be delivered.
    awaited: u64,
    /// The position of the latest barrier.
    #[cfg(feature = "alloc")]
    barred: u64,
    /// The last error of a reader, for the next barrier to report.
    failure: Option<Error>,
    /// Whether room has been made or a delivery has ended since `take_progress`.
    progress: bool,
}

impl<B> Outfeed<B> {
    /// An open outfeed with no consumers, whose byte limit is the length of `buffer`.
    pub const fn new(buffer: B) -> Self {
        Self::fixed(buffer)
    }
}

impl<B, const N: usize> Outfeed<B, Fixed<N>> {
    /// Like [`Outfeed::new`], with tables of any size.
    pub const fn fixed(buffer: B) -> Self {
        Self::over(buffer, heapless::Vec::new(), heapless::Vec::new(), heapless::Vec::new())
    }
}

#[cfg(feature = "alloc")]
impl<B> Outfeed<B, crate::Heap> {
    /// Like [`Outfeed::new`], for devices `0..devices` and consumers with `arrays` between them.
    pub fn with_capacity(buffer: B, devices: usize, arrays: usize) -> Self {
        Self::sized_for(buffer, devices, arrays)
    }
}

impl<B, S: Tables> Outfeed<B, S> {
    #[inline(always)]
    pub(crate) fn sized_for(buffer: B, devices: usize, arrays: usize) -> Self {
        Self::over(
            buffer,
            Table::sized_for(arrays),
            Table::sized_for(arrays),
            Table::sized_for(devices),
        )
    }

    pub(crate) fn heap_bytes(devices: usize, arrays: usize) -> usize {
        S::heap_bytes::<Consumer>(arrays)
            + S::heap_bytes::<TensorType>(arrays)
            + S::heap_bytes::<Lane>(devices)
    }

    #[inline(always)]
    const fn over(
        buffer: B,
        consumers: S::Of<Consumer>,
        arrays: S::Of<TensorType>,
        lanes: S::Of<Lane>,
    ) -> Self {
        Self {
            ring: Ring::new(buffer),
            consumers,
            arrays,
            lanes,
            shut_down: false,
            awaited: 0,
            #[cfg(feature = "alloc")]
            barred: 0,
            failure: None,
            progress: false,
        }
    }

    /// What the outfeed is doing.
    pub fn state(&self) -> State {
        match self.shut_down {
            false => State::Open,
            true if self.delivered_before(self.ring.tail) => State::Closed,
            true => State::Draining,
        }
    }

    /// The bytes that it holds, headers included.
    pub fn queued_bytes(&self) -> usize {
        self.ring.len()
    }

    /// What has become of a consumer's items. Fails if it is not registered.
    pub fn counters(&self, consumer: u32) -> Result<Counters> {
        Ok(self.consumers[self.find(consumer)?].counters)
    }

    /// The arrays that a consumer's items have. Fails if it is not registered.
    pub fn arrays(&self, consumer: u32) -> Result<&[TensorType]> {
        Ok(self.arrays_of(self.find(consumer)?))
    }

    /// Whether `device` may send more: neither it nor the outfeed has been shut down.
    pub fn is_open_to(&self, device: u32) -> bool {
        !self.shut_down && self.lanes.get(device as usize).is_none_or(|lane| !lane.ended)
    }

    /// Refuses further items. Those already queued are still delivered. There is no restart.
    pub fn shut_down(&mut self) {
        (self.shut_down, self.progress) = (true, true);
    }

    /// A consumer's index.
    fn find(&self, id: u32) -> Result<usize> {
        let index = self.consumers.iter().position(|consumer| consumer.id == id);
        index.ok_or_else(|| Error::invalid("consumer {} is not registered").numbers([id]))
    }

    fn arrays_of(&self, index: usize) -> &[TensorType] {
        &self.arrays[self.consumers[index].arrays.clone()]
    }

    fn delivered_before(&self, position: u64) -> bool {
        let mut delivering = self.lanes.iter().filter_map(|lane| lane.delivering);
        self.ring.head >= position && delivering.all(|item| item >= position)
    }
}

impl<B: Buffer<Element = u8>, S: Tables> Outfeed<B, S> {
    /// Fixes, for good, the arrays that each item for `consumer` has. The same again is fine.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: the id is 0, a dimension is unknown, or it was registered differently.
    /// - `ResourceExhausted`: one item would be more than the byte limit, or the tables are full.
    pub fn register(
        &mut self,
        consumer: u32,
        arrays: &[TensorType],
        when_full: WhenFull,
    ) -> Result<()> {
        let (id, limit) = (consumer, self.ring.capacity());
        if id == 0 {
            return Err(Error::invalid("consumer 0 is reserved for shutdown"));
        }
        if let Ok(index) = self.find(id) {
            if self.arrays_of(index) == arrays && self.consumers[index].when_full == when_full {
                return Ok(());
            }
            let error = Error::invalid("consumer {} is already registered differently");
            return Err(error.numbers([id]));
        }
        let mut bytes = HEADER_BYTES;
        for ty in arrays {
            bytes = bytes.saturating_add(ty.shape.len()?.saturating_mul(4));
        }
        if bytes > limit {
            return Err(Error::exhausted("an item of {} bytes can never fit in an outfeed of {}")
                .numbers([bytes, limit]));
        }
        let (start, end) = (self.arrays.len(), self.arrays.len() + arrays.len());
        let counters = Counters::default();
        let consumer = Consumer { id, arrays: start..end, bytes, when_full, counters };
        if end > self.arrays.capacity() || self.consumers.try_push(consumer).is_err() {
            return Err(Error::exhausted("the outfeed has room for {} consumers with {} arrays")
                .numbers([self.consumers.capacity(), self.arrays.capacity()]));
        }
        for &ty in arrays {
            // There is room, as checked above.
            let _ = self.arrays.try_push(ty);
        }
        Ok(())
    }

    /// Copies an item from `device` into the queue, if there is room.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: the consumer is not registered, or not with these arrays.
    /// - `ResourceExhausted`: the device's number is more than the tables hold.
    /// - `Closed`: the outfeed has been shut down, or the device has sent its last frame.
    pub fn send(&mut self, device: u32, consumer: u32, arrays: &[View<'_>]) -> Result<Sent> {
        let index = self.find(consumer)?;
        let expected = self.arrays_of(index);
        if expected.len() != arrays.len() {
            return Err(Error::invalid("the consumer takes {} arrays, not {}")
                .numbers([expected.len(), arrays.len()]));
        }
        for (position, (ty, array)) in expected.iter().zip(arrays).enumerate() {
            ty.check(&array.ty()).map_err(|error| error.about(Subject::Tensor, position))?;
        }
        let payload = arrays.iter().map(|array| bytemuck::cast_slice::<_, u8>(array.words()));
        self.push(device, index, payload)
    }

    /// This outfeed as the sink of an executable on `device`.
    pub fn sink(&mut self, device: u32) -> impl Sink + '_ {
        move |consumer: u32, arrays: &[View<'_>]| self.send(device, consumer, arrays)
    }

    /// Whether sending to `consumer` would give anything but [`Sent::Stalled`].
    pub(crate) fn would_answer(&self, consumer: u32) -> bool {
        self.shut_down || self.find(consumer).map_or(true, |index| self.fits(index))
    }

    fn fits(&self, consumer: usize) -> bool {
        self.consumers[consumer].bytes <= self.ring.capacity() - self.ring.len()
    }

    fn lane(&mut self, device: u32) -> Result<&mut Lane> {
        if !self.lanes.extend_to((device as usize).saturating_add(1), Lane::default) {
            return Err(Error::exhausted("the outfeed has no device {}: it has room for {}")
                .numbers([device as usize, self.lanes.capacity()]));
        }
        Ok(&mut self.lanes[device as usize])
    }

    fn push(
        &mut self,
        device: u32,
        index: usize,
        payload: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<Sent> {
        if self.shut_down {
            return Err(Error::new(Code::Closed, "the outfeed has been shut down"));
        }
        if self.lane(device)?.ended {
            return Err(Error::new(Code::Closed, "the device has sent its last frame"));
        }
        let fits = self.fits(index);
        let consumer = &mut self.consumers[index];
        if !fits {
            self.awaited = self.ring.tail;
            if consumer.when_full == WhenFull::Stall {
                return Ok(Sent::Stalled);
            }
            consumer.counters.dropped += 1;
            return Ok(Sent::Dropped);
        }
        consumer.counters.queued += 1;
        let lane = &mut self.lanes[device as usize];
        if lane.queued == 0 {
            lane.cursor = self.ring.tail;
        }
        lane.queued += 1;
        self.ring.push(bytemuck::bytes_of(&ItemHeader { consumer: index as u32, device }));
        payload.for_each(|bytes| self.ring.push(bytes.as_ref()));
        Ok(Sent::Queued)
    }
}

impl<F: FnMut(u32, &[View<'_>]) -> Result<Sent>> Sink for F {
    fn send(&mut self, consumer: u32, arrays: &[View<'_>]) -> Result<Sent> {
        self(consumer, arrays)
    }
}

impl<B, S: Tables> fmt::Debug for Outfeed<B, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outfeed")
            .field("state", &self.state())
            .field("queued_bytes", &self.queued_bytes())
            .finish_non_exhaustive()
    }
}
