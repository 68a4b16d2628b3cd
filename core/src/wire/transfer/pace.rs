//! What a receiver has learned of the link from one peer, which outlasts a transfer.
//!
//! It asks for enough to keep the link busy and no more, since what waits in a queue holds up every
//! heartbeat behind it.

use core::time::Duration;

use super::{ASKS, OVERHEAD};
use crate::wire::MIN_FRAME;

/// The slowest link that is allowed for, in bytes a second. A chunk is at least a second of that.
const SLOWEST: u32 = 2048;
const SMALLEST_CHUNK: u32 = MIN_FRAME as u32 - OVERHEAD;
const SMALLEST_WINDOW: u32 = 4 * SLOWEST;
/// How many times larger the window can become in one round trip.
const GROWTH: u32 = 4;
/// A request may wait in queues for this, and for as long again as a round trip takes, up to `DEEPEST`.
const SLACK: Duration = Duration::from_secs(1);
const DEEPEST: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// The bytes to have on their way.
    window: u32,
    /// The shortest time from a request to its first chunk.
    trip: Duration,
    /// The time from a request to its latest chunk.
    delay: Duration,
    /// The largest chunk to ask for. A broker may have a limit that it does not announce, and drop
    /// what is larger.
    ceiling: u32,
    /// The transfers since that last changed.
    calm: u8,
    /// The largest chunk that has arrived.
    proven: u32,
}

impl Pace {
    pub(crate) const UNKNOWN: Self = Self {
        window: SMALLEST_WINDOW,
        trip: Duration::MAX,
        delay: Duration::ZERO,
        ceiling: u32::MAX,
        calm: 0,
        proven: 0,
    };

    /// How old whatever arrives from the peer may be.
    pub(crate) fn delay(&self) -> Duration {
        self.delay
    }

    /// How long one chunk would take if the link fell to its slowest.
    pub(crate) fn worst_chunk(&self, limit: u32) -> Duration {
        Duration::from_secs((self.cut(limit, u32::MAX).0 / SLOWEST).into())
    }

    /// A transfer has been given up, so the link's speed is in doubt. What is known of the largest chunk
    /// stays, since on a long link it can take several turns to find.
    #[cfg(feature = "alloc")]
    pub(crate) fn handle_stall(&mut self) {
        *self = Self { ceiling: self.ceiling, ..Self::UNKNOWN };
    }

    /// Losses can look like a limit, so a larger chunk is tried now and then.
    pub(super) fn begin(&mut self) {
        self.calm = (self.calm + 1) % 9;
        if self.calm == 0 {
            self.ceiling = self.ceiling.saturating_mul(2);
        }
    }

    /// The size of a chunk, the chunks in a request and the window, for frames of up to `limit` bytes
    /// and a window of at `most` so many.
    pub(super) fn cut(&self, limit: u32, most: u32) -> (u32, u32, u32) {
        let window = self.window.min(most);
        let largest = self.ceiling.min(limit.saturating_sub(OVERHEAD)).min(most);
        let chunk = (window / 8).max(SLOWEST).min(largest).max(SMALLEST_CHUNK);
        let each = (window / ASKS as u32).max(2 * SLOWEST).min(most);
        (chunk, (each / chunk).clamp(1, u64::BITS / ASKS as u32), window)
    }

    /// A chunk of `len` bytes has come, so long after it was asked for.
    pub(super) fn handle_chunk(&mut self, len: u32, delay: Duration) {
        (self.trip, self.delay) = (self.trip.min(delay), delay);
        self.proven = self.proven.max(len);
    }

    /// The latest chunk has ended a request. So many `bytes` have come since that was made.
    pub(super) fn handle_answer(&mut self, bytes: u32) {
        let goal = self.trip + self.trip.min(DEEPEST) + SLACK;
        let fitting =
            u64::from(bytes) * goal.as_millis() as u64 / (self.delay.as_millis() as u64 + 1);
        let (fitting, most) = (fitting.min(u32::MAX.into()) as u32, bytes.saturating_mul(GROWTH));
        self.window = if self.delay > goal {
            fitting.max(SMALLEST_WINDOW)
        } else if self.delay < self.trip + self.trip / 4 {
            self.window.max(most)
        } else {
            self.window.max(fitting.min(most))
        };
    }

    /// The small frame that ends an answer has come so many `times` in a row with no `chunk` before it.
    /// Says whether chunks are to be smaller from now on.
    pub(super) fn handle_loss(&mut self, chunk: u32, times: u8) -> bool {
        let is_limit = chunk > SMALLEST_CHUNK && times >= if chunk > self.proven { 2 } else { 6 };
        if is_limit {
            (self.ceiling, self.calm) = (chunk / 2, 0);
            self.proven = self.proven.min(self.ceiling);
        }
        is_limit
    }
}
