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
//!
//! # Figures
//!
//! On the virtual clock of `tests/tests/wire/links.rs`, from 2 KB/s to 1 MB/s and with up to 2 s of delay,
//! a transfer takes at most 1.3 times its bytes over the rate, plus six round trips for the first and three
//! after that. It moves at most 1.14 times its bytes.
//!
//! These are single rounds through Mosquitto and a relay that limits the rate, from
//! `cargo test -p tallygrad-cli --test mqtt links -- --include-ignored --nocapture`.
//!
//! | Model | Link | The round | Its bytes alone would take | Bytes moved, over those needed |
//! |---|---|--:|--:|--:|
//! | 420 KB | 100 KB/s | 8.6 s | 8.4 s | 1.02 |
//! | 420 KB, 16 workers | The coordinator's 10 Mbit/s | 10.8 s | 10.8 s | 1.02 |
//! | 38 KB | 20 KB/s, 200 ms | 5.5 s | 3.8 s | 1.08 |
//! | 38 KB | 2 KB/s, 2 s | 55.3 s | 38.4 s | 1.13 |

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
