//! What coordinator and worker say to each other.
//!
//! Each side states where it stands, again and again, and the receiver of a tensor asks for what it
//! lacks. So no message has to arrive, to arrive once, or to arrive in order.

#![expect(clippy::large_enum_variant, reason = "there may be no allocator to box a reason with")]

use core::{
    fmt::{self, Write},
    num::NonZeroU32,
};

use crate::{
    error::{Code, Error, Result},
    train::{Order, WeightsHash},
};

/// The version of the frames that this release writes and reads.
pub(super) const VERSION: u8 = 1;

/// How far a worker's leases have come: twice the latest op, plus one once that has been released.
/// It only grows within a context, so a message that was overtaken is known by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stamp(pub(super) u64);

impl Stamp {
    pub(super) const START: Self = Self(1);

    pub(super) fn leased(op: u64) -> Self {
        Self(op << 1)
    }

    pub(super) fn released(op: u64) -> Self {
        Self(op << 1 | 1)
    }

    pub(super) fn op(self) -> u64 {
        self.0 >> 1
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Message<'a> {
    /// From a worker, at each change and each heartbeat.
    Status {
        connection: u32,
        limit: u32,
        stamp: Stamp,
        activity: Activity,
    },
    /// A worker's last will, which the broker sends if that connection breaks.
    Will {
        connection: u32,
    },
    /// From a worker that has finished for good.
    Leave(Option<Reason>),
    /// From the coordinator, at each change and in answer to the three above. `counted` is the
    /// worker's latest op whose result was accepted.
    Standing {
        terms: Terms,
        stamp: Stamp,
        counted: u64,
        duty: Duty,
    },
    /// From the coordinator, to a worker that cannot be a member.
    Refusal(Reason),
    Fetch(Fetch),
    Data {
        op: Op,
        offset: u32,
        bytes: &'a [u8],
    },
    /// Follows the last chunk of a fetch.
    Sent {
        op: Op,
        serial: u32,
    },
    /// From a worker that has found its coordinator, and from the coordinator in answer.
    Greeting(Greeting),
    /// One of a kind that a later release has added, which is skipped.
    Unknown,
}

/// What a worker has made of its latest order.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Activity {
    /// It has yet to accept the plan.
    Joining,
    /// It is idle, or at work.
    Member,
    Ready(Delivery),
    Failed(Reason),
}

/// What a worker says of a result that can be fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Delivery {
    pub(super) loss: f32,
    /// The rows behind a federated update. The coordinator knows those of a replica.
    pub(super) rows: u32,
}

/// What is the same for every worker, throughout a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Terms {
    /// The largest frame that the coordinator sends or takes, which can change.
    pub(super) limit: u32,
    pub(super) heartbeat_ms: u32,
    pub(super) plan: PlanId,
}

/// What a worker must know of the plan before it fetches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PlanId {
    pub(super) checksum: u32,
    pub(super) export_len: u32,
    pub(super) schema_len: u32,
    pub(super) work: Work,
}

/// What an order asks of a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// The gradient of one replica of a synchronous step.
    Replica { most_rows: u32 },
    /// A federated round of so many steps, or else of the export's epochs.
    Round { local_steps: Option<NonZeroU32> },
}

/// What the coordinator wants of a worker.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Duty {
    Rest,
    /// Run a replica, or train for a round. Its id is the stamp's op.
    Work(Order),
    Finished {
        steps: u32,
        loss: f32,
        hash: WeightsHash,
    },
    Failed(Reason),
    /// Another worker has the name, and is still heard from.
    NameTaken,
    /// The worker's leave has been heard.
    Farewell,
}

/// Asks for the chunks from `offset` on whose bits are set. It acknowledges all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fetch {
    pub(super) op: Op,
    pub(super) serial: u32,
    pub(super) offset: u32,
    pub(super) chunk: u32,
    pub(super) wanted: u64,
}

/// Names the bytes of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    /// The export, and then the schema.
    Plan,
    /// The arguments of the order with this id, or its result.
    Order(u64, Extent),
    /// The weights of a finished run.
    Final(Extent),
}

/// Which weights a transfer has. Its receiver chooses, so the two sides can never disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// Only the trained and state tensors, for a receiver that has the frozen ones.
    Lean,
}

/// What a peer can do. One that has not said can do nothing beyond version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Greeting {
    /// The oldest and the newest version of frames that it speaks.
    pub(super) oldest: u8,
    pub(super) newest: u8,
    /// A bit for each thing that it can be asked for. Those that a release does not know mean nothing.
    pub(super) capabilities: u16,
}

impl Greeting {
    /// The capability to send [`Extent::Lean`].
    pub(super) const LEAN: u16 = 1;

    pub(super) fn offering(capabilities: u16) -> Self {
        Self { oldest: VERSION, newest: VERSION, capabilities }
    }

    /// The least of the weights that this peer can be asked for. Fails if no version is shared.
    pub(super) fn agree(self) -> Result<Extent> {
        let Self { oldest, newest, capabilities } = self;
        if !(oldest..=newest).contains(&VERSION) {
            let message = "it speaks versions {} to {}, but this release speaks {}";
            return Err(Error::out_of_turn(message).numbers([oldest, newest, VERSION]));
        }
        Ok(if capabilities & Self::LEAN == 0 { Extent::Whole } else { Extent::Lean })
    }
}

/// An error as it crosses the wire: its code and the start of its text.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reason {
    pub(super) code: Code,
    /// It has no control characters, so a peer cannot write escape codes to a terminal through it.
    text: heapless::String<{ Reason::MOST }>,
}

impl Reason {
    /// The most bytes of its text.
    const MOST: usize = 240;

    pub(super) fn of(error: &Error) -> Self {
        Self::new(error.code(), error)
    }

    pub(super) fn new(code: Code, text: impl fmt::Display) -> Self {
        let mut reason = Self { code, text: heapless::String::new() };
        // It fails only by running out of room, and then the start will do.
        let _ = write!(reason, "{text}");
        reason
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The error, after `whose`. With no allocator for the text, it has only the code and `whose`.
    pub(super) fn into_error(self, whose: &'static str) -> Error {
        #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
        return Error::with_cause(self.code, alloc::format!("{whose}: {}", self.text));
        #[cfg(not(all(feature = "alloc", target_has_atomic = "ptr")))]
        return Error::new(self.code, whose);
    }

    /// The error, as the peer put it.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(super) fn quoted(&self) -> Error {
        Error::with_cause(self.code, self.text.as_str())
    }
}

impl Write for Reason {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut plain = text.chars().map(|char| if char.is_control() { ' ' } else { char });
        plain.try_for_each(|char| self.text.push(char)).map_err(|_| fmt::Error)
    }
}
