//! Moving an op's bytes in chunks. The receiver keeps a few requests on their way, as many bytes as its
//! [`Pace`] says, and the sender answers them in order.
//!
//! - Nothing is sent unasked, and the smaller side sets the size of a chunk.
//! - The window starts at 8 KiB, and grows until a fetch waits about a round trip and a second in queues.
//!   The waits for a peer grow with the delay that is measured.
//! - Time alone repeats no chunk. After a silence the receiver sends an empty fetch, at growing intervals.
//!   Whatever the end of that answer overtakes was lost, and is asked for again.
//! - A broker may drop large frames in silence. If the small frame that ends an answer arrives twice with
//!   no data before it, or six times for a size that has arrived before, the receiver halves the chunk. It
//!   tries a larger one again after eight transfers.
//! - A result is fetched into a staging buffer, checked, and then added. A buffer that gets nothing new for
//!   ten heartbeats goes to the next in line. In a synchronous run each replica in flight has a buffer of
//!   its own, given out in replica order, so buffers cannot deadlock.

mod inbound;
mod pace;
mod requests;
mod spans;

pub(super) use self::{
    inbound::{Capacity, Inbound},
    pace::Pace,
    requests::Requests,
    spans::Spans,
};
use super::frame;

/// The bytes of a data frame that are not data.
const OVERHEAD: u32 = frame::OVERHEAD as u32 + 12;
/// The most requests for data that are on their way at once.
const ASKS: usize = 4;
