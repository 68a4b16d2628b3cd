//! Training across machines, over any transport that carries frames and may lose, repeat, reorder
//! or damage them.
//!
//! A `Server` (with the feature `alloc`) coordinates a run, and each [`Client`] is one worker. A host
//! gives each the frames that arrive and the time, and sends what `poll_transmit` writes. The
//! transport must say which worker a frame is from. [`Topics`] does that for MQTT, and a
//! [`Dialer`] says when to connect to the broker.
//!
//! `docs/wire.md` specifies the protocol. To test it, `tests/src/simulation` runs real servers and clients
//! on a virtual clock. A seed chooses the mode, the model, the workers and their limits. Links have a rate,
//! a delay and a queue. Frames are dropped, repeated, delayed, reordered and damaged, and both sides are
//! partitioned, frozen and crashed. A run fails if it hangs, counts an update twice or in part, leaks a
//! handle, shows an update that it should hide or, if synchronous, misses the hash of a local run.
//! `cargo test` runs 1,000 seeds.
//!
//! ```text
//! cargo run --release -p tallygrad-tests --bin simulate -- 0 100000   # the first seed, and how many
//! cargo run --release -p tallygrad-tests --bin simulate -- 4711       # replays one
//! ```

#[cfg(feature = "alloc")]
mod annex;
mod client;
mod dialer;
mod frame;
mod message;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
mod server;
mod topics;
mod transfer;

#[cfg(feature = "alloc")]
pub use self::client::Site;
#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
pub use self::server::{
    Contributor, Event, Federation, Member, MemberState, Run, Server, Step, Transmit,
};
pub use self::{
    client::{Client, ClientState, Departure, Membership, Plan},
    dialer::{Dialer, Fault},
    topics::{MAX_NAME, Topic, Topics},
};
pub use crate::federation::Compression;
#[cfg(feature = "alloc")]
pub use crate::federation::{Aggregate, Fit, Update};

/// The smallest limit on frames that a transport can have.
pub const MIN_FRAME: usize = 128;
/// The largest frame that is ever sent.
pub const MAX_FRAME: usize = 1 << 16;

/// A member is lost after this many heartbeats of silence.
const SILENCE: u32 = 10;

fn clamp_limit(limit: usize) -> u32 {
    limit.clamp(MIN_FRAME, MAX_FRAME) as u32
}
