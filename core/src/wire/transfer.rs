//! Moving an op's bytes in chunks. The receiver asks for a window of them at a time, and the sender
//! remembers only the latest request.

use core::{ops::Range, time::Duration};

use super::{
    MIN_FRAME,
    frame::{self, Header},
    message::{Extent, Fetch, Message, Op},
};
use crate::{program::Interpreter, time::Instant, train::tensors::trainables};

/// The bytes of a data frame that are not data.
const OVERHEAD: u32 = frame::OVERHEAD as u32 + 12;
const SMALLEST_CHUNK: u32 = MIN_FRAME as u32 - OVERHEAD;

/// Where an op's bytes are in some memory: in one range, and then in another.
#[derive(Clone, Debug)]
pub(super) struct Spans<'a> {
    ranges: [Range<usize>; 2],
    /// If there is one, the first range is its weights, and those that it freezes are left out.
    lean: Option<Interpreter<'a>>,
}

impl<'a> Spans<'a> {
    pub(super) fn bytes(len: usize) -> Self {
        Self { ranges: [0..len, 0..0], lean: None }
    }

    pub(super) fn floats(ranges: [Range<usize>; 2]) -> Self {
        Self { ranges: ranges.map(|range| 4 * range.start..4 * range.end), lean: None }
    }

    /// So much of the `weights` of the `training` program, and then all of some `other` floats.
    pub(super) fn weights(
        training: &Interpreter<'a>,
        extent: Extent,
        [weights, other]: [Range<usize>; 2],
    ) -> Self {
        let lean = (extent == Extent::Lean).then(|| training.clone());
        Self { lean, ..Self::floats([weights, other]) }
    }

    pub(super) fn len(&self) -> u32 {
        u32::try_from(self.iter().map(|span| span.len()).sum::<usize>()).unwrap_or(u32::MAX)
    }

    fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        let [first, second] = self.ranges.clone();
        let (start, parameters) = (first.start, first.len() / 4);
        let trained = self.lean.iter().flat_map(move |training| trainables(training, parameters));
        let trained = trained.map(move |tensor| {
            let byte = |weight: usize| start + 4 * weight.min(parameters);
            byte(tensor.weights.start)..byte(tensor.weights.end)
        });
        trained.chain(self.lean.is_none().then_some(first)).chain([second])
    }

    /// Where the op's `part` is.
    fn locate(&self, part: Range<u32>) -> impl Iterator<Item = Range<usize>> {
        let mut before = 0;
        self.iter().map(move |span| {
            let at =
                |offset: u32| span.start + (offset as usize).saturating_sub(before).min(span.len());
            let range = at(part.start)..at(part.end);
            before += span.len();
            range
        })
    }
}

/// The chunk size that is known to get through from one peer. A broker may have a limit that it
/// does not announce, and drop what is larger.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    chunk: u32,
    /// The transfers since it last changed.
    calm: u8,
}

impl Pace {
    pub(super) const UNLIMITED: Self = Self { chunk: u32::MAX, calm: 0 };
}

/// What a receiver can take from one peer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    /// The largest frame that both can handle.
    pub(super) limit: u32,
    /// The most bytes on their way at once.
    pub(super) window: u32,
    /// How long silence lasts before it asks again.
    pub(super) retry: Duration,
}

/// The receiving end of a transfer.
#[derive(Clone, Debug)]
pub(super) struct Inbound<'a> {
    pub(super) op: Op,
    spans: Spans<'a>,
    len: u32,
    capacity: Capacity,
    /// Everything before it has arrived.
    base: u32,
    chunk: u32,
    /// Which chunks from `base` on have arrived.
    arrived: u64,
    serial: u32,
    /// How many requests in a row have been answered with no data.
    empty: u8,
    /// When to ask again, or `None` to ask at once.
    retry_at: Option<Instant>,
}

impl<'a> Inbound<'a> {
    /// A transfer into `spans`, whose first `skip` bytes are there already.
    pub(super) fn new(
        op: Op,
        spans: Spans<'a>,
        skip: u32,
        capacity: Capacity,
        pace: &mut Pace,
    ) -> Self {
        // Losses can look like a limit, so a larger size is tried now and then.
        *pace = match pace.calm {
            ..8 => Pace { calm: pace.calm + 1, ..*pace },
            _ => Pace { chunk: pace.chunk.saturating_mul(2), calm: 0 },
        };
        let most = capacity.limit.saturating_sub(OVERHEAD).min(capacity.window);
        let chunk = pace.chunk.min(most).max(SMALLEST_CHUNK);
        Self {
            op,
            len: spans.len(),
            spans,
            capacity,
            base: skip,
            chunk,
            arrived: 0,
            serial: 0,
            empty: 0,
            retry_at: None,
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.base >= self.len
    }

    /// Stores a chunk in `memory` if it is one that is lacking, and says whether it was.
    pub(super) fn handle_data(
        &mut self,
        offset: u32,
        mut bytes: &[u8],
        memory: &mut [u8],
        now: Instant,
    ) -> bool {
        // Even a repeat shows that the link is busy, and asking again would only add to that.
        self.retry_at = self.retry_at.map(|_| now + self.capacity.retry);
        let Some(distance) = offset.checked_sub(self.base) else { return false };
        let (index, end) = (distance / self.chunk, offset.saturating_add(self.chunk));
        let part = offset..end.min(self.len);
        let is_lacking = self.lacking().checked_shr(index).is_some_and(|bits| bits & 1 == 1);
        if !is_lacking || distance % self.chunk != 0 || bytes.len() != part.len() {
            return false;
        }
        for range in self.spans.locate(part) {
            let piece = bytes.split_off(..range.len()).unwrap_or_default();
            memory[range].copy_from_slice(piece);
        }
        (self.arrived, self.empty) = (self.arrived | 1 << index, 0);
        let whole = self.arrived.trailing_ones();
        self.base = self.base.saturating_add(whole.saturating_mul(self.chunk));
        self.arrived = self.arrived.checked_shr(whole).unwrap_or(0);
        true
    }

    /// The sender has answered request `serial` in full, so what has not arrived was lost.
    pub(super) fn handle_sent(&mut self, serial: u32, pace: &mut Pace) {
        if serial != self.serial {
            return;
        }
        if self.empty >= 2 {
            // The small frame got through twice, and no large one did.
            if self.chunk == SMALLEST_CHUNK {
                return;
            }
            (self.chunk, self.arrived, self.empty) = ((self.chunk / 2).max(SMALLEST_CHUNK), 0, 0);
            *pace = Pace { chunk: self.chunk, calm: 0 };
        }
        self.retry_at = None;
    }

    pub(super) fn poll_fetch(&mut self, now: Instant) -> Option<Message<'static>> {
        if !self.wants_to_ask() {
            return None;
        }
        (self.serial, self.empty) = (self.serial.wrapping_add(1), self.empty.saturating_add(1));
        self.retry_at = Some(now + self.capacity.retry);
        let Self { op, serial, base: offset, chunk, .. } = *self;
        Some(Message::Fetch(Fetch { op, serial, offset, chunk, wanted: self.lacking() }))
    }

    pub(super) fn wants_to_ask(&self) -> bool {
        self.retry_at.is_none() && !self.is_whole()
    }

    pub(super) fn poll_at(&self) -> Option<Instant> {
        self.retry_at
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if self.retry_at.is_some_and(|at| at <= now) {
            // Silence says nothing about sizes.
            (self.retry_at, self.empty) = (None, self.empty.saturating_sub(1));
        }
    }

    /// The chunks of the window that have yet to arrive.
    fn lacking(&self) -> u64 {
        let left = self.len.saturating_sub(self.base).div_ceil(self.chunk);
        let count = (self.capacity.window / self.chunk).clamp(1, u64::BITS).min(left);
        u64::MAX.checked_shr(u64::BITS - count).unwrap_or(0) & !self.arrived
    }
}

/// Writes the frame that next answers `request`, from an op's bytes in `memory`, and gives its length.
/// The request is `None` after the last.
pub(super) fn answer(
    request: &mut Option<Fetch>,
    spans: &Spans<'_>,
    memory: &[u8],
    header: Header,
    buffer: &mut [u8],
) -> Option<usize> {
    let Fetch { op, serial, offset, chunk, wanted } = (*request)?;
    let start = u64::from(offset) + u64::from(wanted.trailing_zeros()) * u64::from(chunk);
    let end = (start + u64::from(chunk)).min(spans.len().into());
    if wanted == 0 || start >= end || end - start + u64::from(OVERHEAD) > buffer.len() as u64 {
        *request = None;
        return frame::encode(header, &Message::Sent { op, serial }, buffer);
    }
    *request = Some(Fetch { op, serial, offset, chunk, wanted: wanted & (wanted - 1) });
    let data = Message::Data { op, offset: start as u32, bytes: &[] };
    let mut pieces = spans.locate(start as u32..end as u32).map(|range| &memory[range]);
    frame::encode_with(header, &data, &mut pieces, buffer)
}
